"""Which endpoints pass the gateway: an allow-list, since any other might spend unseen."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from perwin.records.calls import Provider
from perwin.wires.anthropic import content as messages
from perwin.wires.anthropic.request import MessagesRequest
from perwin.wires.base import Meter, Wire
from perwin.wires.gemini import content as gemini
from perwin.wires.gemini.request import GeminiRequest
from perwin.wires.meter import ResponseMeter
from perwin.wires.openai import chat_content as chat
from perwin.wires.openai import responses_content as responses
from perwin.wires.openai.request import ChatRequest, ResponsesRequest
from perwin.wires.openai.usage import ResponsesTally

WIRES = {
    wire.name: wire
    for wire in (
        Wire("anthropic", "anthropic", MessagesRequest, messages.request_blocks, messages.response_blocks),
        Wire("openai-chat", "openai", ChatRequest, chat.request_blocks, chat.response_blocks),
        Wire(
            "openai-responses",
            "openai",
            ResponsesRequest,
            responses.request_blocks,
            responses.response_blocks,
        ),
        Wire("gemini", "gemini", GeminiRequest, gemini.request_blocks, gemini.response_blocks),
    )
}

Kind = Literal["metered", "poll", "free", "refused"]

_MAX_PATH = 1024
_NAME = r"[\w@-][\w.@-]*"
_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?(?:/openai)?"
_VERSIONED = re.compile(rf"((?:/{_NAME})*?{_VERSION})(/.*)", re.ASCII)
_GEMINI_MODEL = rf"(?:/projects/{_NAME}/locations/{_NAME})?(?:/publishers/google)?/models/{_NAME}"

# Method, what follows the version, kind, and the wire or provider. None leaves the provider to the headers.
_ENDPOINTS: list[tuple[str, re.Pattern[str], Kind, str | None]] = [
    ("POST", re.compile("/messages"), "metered", "anthropic"),
    ("POST", re.compile("/chat/completions"), "metered", "openai-chat"),
    ("POST", re.compile("/responses(?:/compact)?"), "metered", "openai-responses"),
    ("POST", re.compile(f"{_GEMINI_MODEL}:(?:g|streamG)enerateContent", re.ASCII), "metered", "gemini"),
    ("POST", re.compile("/messages/count_tokens"), "free", "anthropic"),
    ("POST", re.compile("/responses/input_tokens"), "free", "openai-responses"),
    ("POST", re.compile(f"{_GEMINI_MODEL}:countTokens", re.ASCII), "free", "gemini"),
    ("GET", re.compile(f"/responses/({_NAME})", re.ASCII), "poll", "openai-responses"),
    ("POST", re.compile(f"/responses/({_NAME})/cancel", re.ASCII), "poll", "openai-responses"),
    ("GET", re.compile(f"/responses/{_NAME}/input_items", re.ASCII), "free", "openai-responses"),
    ("GET", re.compile(rf"/models(?:/{_NAME}(?::{_NAME})?){{0,2}}", re.ASCII), "free", None),
]
_SUBAGENT_HEADERS = (
    "x-claude-code-agent-id",
    "x-openai-subagent",
    "x-parent-session-id",
    "x-opencode-parent-session-id",
)


class Route(Struct, frozen=True, kw_only=True):
    kind: Kind
    """A `poll` costs nothing itself, and may report the counts of a background response."""
    provider: Provider
    """Whose upstream and key the call goes to."""
    dialect: Provider
    """Whose key header and error shape the client uses."""
    path: str
    """As the provider expects it: with a version, which some clients leave out."""
    wire: Wire | None = None
    response_id: str | None = None
    reason: str | None = None
    """Why the endpoint is refused."""


def route(method: str, path: str, headers: Mapping[str, str]) -> Route:
    """`path` has no query. `headers` ignores case, or has lower-case keys."""
    anthropic = "anthropic-version" in headers or "x-api-key" in headers
    speaker: Provider | None = "anthropic" if anthropic else "gemini" if "x-goog-api-key" in headers else None
    return _route(method, path[:_MAX_PATH], speaker)


@lru_cache(maxsize=256)
def _route(method: str, path: str, speaker: Provider | None) -> Route:
    """`speaker` is the provider that the headers point to."""
    path = re.sub("/+", "/", path).replace("%3A", ":").removesuffix("/") or "/"
    versioned = _VERSIONED.fullmatch(path)
    root, endpoint = versioned.groups() if versioned else ("", path)
    speaker = speaker or ("gemini" if root.endswith(("beta", "alpha")) else "openai")
    for allowed, pattern, kind, wire_name in _ENDPOINTS:
        if method == allowed and (found := pattern.fullmatch(endpoint)):
            wire = WIRES[wire_name] if wire_name else None
            dialect = wire.provider if wire else speaker
            return Route(
                kind=kind,
                provider="gemini" if root.endswith("/v1beta/openai") else dialect,
                dialect=dialect,
                path=(root or ("/v1beta" if dialect == "gemini" else "/v1")) + endpoint,
                wire=None if kind == "free" else wire,
                response_id=found[1] if kind == "poll" else None,
            )
    reason = (
        f"{method} {path[:200]} is not forwarded, because what it spends cannot be metered. "
        "Use Messages, Chat Completions, Responses or generateContent."
    )
    return Route(kind="refused", provider=speaker, dialect=speaker, path=path, reason=reason)


@lru_cache(maxsize=256)
def upstream_url(base: str, path: str) -> str:
    """Join a route's path to an upstream, which may or may not end in its own prefix and version."""
    base = base.rstrip("/")
    own = urlsplit(base).path
    if re.search(f"{_VERSION}$|/backend-api/codex$", own) and (versioned := _VERSIONED.fullmatch(path)):
        compatible = versioned[1].endswith("/openai") and not own.endswith("/openai")
        return base + "/openai" * compatible + versioned[2]
    return base + (path.removeprefix(own) if path.startswith(f"{own}/") else path)


def poll_meter(status: int, content_type: str) -> Meter:
    """For the answer to a `poll`. An error there says nothing about what the response cost."""
    return ResponseMeter(ResponsesTally(), 200)


def is_subagent(headers: Mapping[str, str]) -> bool:
    """Claude Code, Codex and OpenCode mark the calls of their sub-agents."""
    return any(name in headers for name in _SUBAGENT_HEADERS)
