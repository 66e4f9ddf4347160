"""Which headers and keys cross the gateway, and keeping keys out of what comes back."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from secrets import compare_digest
from urllib.parse import quote, unquote

from stringzilla import contains

from perwin.gateway.limits import Refusal
from perwin.gateway.routing import Upstream
from perwin.records.calls import Provider
from perwin.records.text import printable

RUN_HEADER = "x-spendbench-run"

HOP_HEADERS = frozenset(
    ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length")
)
"""Headers that describe one connection."""
_NOT_FORWARDED = HOP_HEADERS | {
    *("host", "expect", "http2-settings", "proxy-authorization", "proxy-connection", "content-encoding"),
    RUN_HEADER,
}
ENCODINGS = ("gzip", "deflate", "br", "zstd")

_KEY_HEADER: dict[Provider, str] = {
    "anthropic": "x-api-key",
    "openai": "authorization",
    "gemini": "x-goog-api-key",
}
_LOGIN_HEADERS = frozenset((*_KEY_HEADER.values(), "api-key", "cookie"))
_LOGIN_PARAMETERS = ("key", "access_token")
_SECRET_NAME = re.compile("auth|key|token|secret|cookie|passw|credential|signature")

_WORD_LENGTH = 12


def maskable(keys: Iterable[str], status: int = 200) -> list[str]:
    """A short key, such as `ollama`, may be a word of the conversation. It is masked only in errors."""
    return [key for key in keys if len(key) >= (4 if status >= 400 else _WORD_LENGTH)]


@lru_cache(maxsize=256)
def _spellings(secrets: tuple[str, ...]) -> list[bytes]:
    """Each as it stands in plain text, a URL, JSON, and JSON inside JSON. The longest come first."""
    found = set()
    for secret in secrets:
        forms = {secret}
        for _ in range(2):
            forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
        found |= forms | {quote(secret, safe="", errors="replace"), secret.replace("/", "\\/")}
    return [form.encode(errors="replace") for form in sorted(found, key=len, reverse=True)]


class Mask:
    """Replaces keys with as many asterisks, also where a key spans two chunks."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = _spellings(tuple(keys))
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for key in self._keys:
            if contains(data, key):
                data = data.replace(key, b"*" * len(key))
        return data

    def text(self, text: str) -> str:
        return self.whole(text.encode(errors="replace")).decode()

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Without those whose names suggest a credential."""
        return {name: self.text(value) for name, value in headers.items() if not _SECRET_NAME.search(name)}

    def feed(self, chunk: bytes) -> bytes:
        """All but an end that could be the start of a key."""
        data = self.whole(self._held + chunk)
        end = len(data)
        for key in self._keys:
            end = min(end, _partial(data, key))
        self._held = data[end:]
        return data[:end]

    def finish(self) -> bytes:
        return self._held


def _partial(data: bytes, key: bytes) -> int:
    start = data.find(key[0], max(0, len(data) - len(key) + 1))
    while start >= 0 and not key.startswith(data[start:]):
        start = data.find(key[0], start + 1)
    return len(data) if start < 0 else start


class Envelope:
    """A request's headers and query, as they go upstream."""

    def __init__(self, headers: Iterable[tuple[str, str]], query: str) -> None:
        self.headers: dict[str, str] = {}
        for name, value in headers:
            if (name := name.lower()) not in _NOT_FORWARDED:
                value = value if value.isascii() else printable(value)
                self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        offered = self.headers.pop("accept-encoding", "").split(",")
        readable = [o.strip() for o in offered if o.partition(";")[0].strip().lower() in ENCODINGS]
        self.headers["accept-encoding"] = ", ".join(readable) or "identity"
        self.query = query.split("&") if query else []
        self._logins = _logins(self.headers, self.query)
        self.keys = list(self._logins.values())
        """The credentials that go upstream."""

    def swap(self, placebo: str, upstream: Upstream, dialect: Provider) -> None:
        """Drop every credential of the client's, and put the real key where the placebo was."""
        places = [at for at, key in self._logins.items() if compare_digest(key.encode(), placebo.encode())]
        for name in _LOGIN_HEADERS:
            self.headers.pop(name, None)
        self.query = [pair for pair in self.query if _name(pair) not in _LOGIN_PARAMETERS]
        self.keys = [upstream.key] if upstream.key else []
        if not upstream.key:
            return
        if not places:
            raise Refusal(
                "The call does not carry this trial's placebo key. Use the key from the arm's environment, "
                "or set `auth: passthrough` for an agent that has its own login.",
                401,
            )
        for place in [_KEY_HEADER[dialect]] if upstream.official else places:
            if place in _LOGIN_PARAMETERS:
                self.query.append(f"{place}={quote(upstream.key, safe='')}")
            else:
                self.headers[place] = f"Bearer {upstream.key}" if place == "authorization" else upstream.key


def _logins(headers: Mapping[str, str], query: Iterable[str]) -> dict[str, str]:
    """The client's credentials, by the header or parameter that holds each."""
    found = {name: headers[name] for name in headers.keys() & _LOGIN_HEADERS}
    found["authorization"] = found.get("authorization", "").rpartition(" ")[2]
    for pair in query:
        if (name := _name(pair)) in _LOGIN_PARAMETERS:
            found[name] = printable(unquote(pair.partition("=")[2]))
    return {place: key for place, key in found.items() if key}


def encoding_of(headers: Mapping[str, str]) -> str | None:
    """A body's encoding. None if it is not one that the gateway decodes."""
    encoding = headers.get("content-encoding", "").lower() or "identity"
    return encoding if encoding in ("identity", *ENCODINGS) else None


def _name(pair: str) -> str:
    return unquote(pair.partition("=")[0])
