"""What the gateway and the attribution need from an API format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct

from perwin.records.calls import Bounds, CacheMode, Part, Provider, Usage


class BadRequest(ValueError):
    """The request cannot be read, or cannot be metered as it is. The message is for the client."""


class Reading(Struct, kw_only=True):
    """What a response said about its own cost."""

    usage: Usage | None = None
    """Summed over `parts`. None when no count was seen."""
    parts: tuple[Part, ...] = ()
    complete: bool = False
    served_model: str | None = None
    response_id: str | None = None
    stop_reason: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    provider_cost_usd: float | None = None
    error: str | None = None
    throttled: bool = False
    broken: bool = False
    cut: bool = False
    """An output limit stopped the model."""
    unanswered: bool = False
    """The provider ended the stream with an error before the model began, so no output can be billed."""
    pending: bool = False
    """A background response that is still running. A later poll has its counts."""


class Meter(Protocol):
    """Reads one decompressed response as it arrives. It never raises, whatever the bytes."""

    withholds: bool
    """Whether `feed` may return other bytes than it was given."""

    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes, and return those that the client gets now."""

    def finish(self) -> tuple[bytes, Reading]:
        """The bytes still owed to the client, and the reading."""


class Request(Protocol):
    """One parsed call. Edits splice the raw JSON, and leave all else as it came."""

    model: str | None
    effort: str | None
    continues: str | None
    """The id of a stored response whose whole conversation is part of this prompt."""

    def bounds(self) -> Bounds: ...

    def pieces(self) -> Mapping[int, int | None]:
        """By fingerprint, the most tokens that each message, tool and setting can add to the prompt."""

    def overhead(self, new: frozenset[int]) -> int | None:
        """The most tokens that the provider adds by itself, given which pieces it has not seen."""

    def fingerprints(self) -> Sequence[int]:
        """The keys of `pieces`, which outlive `release`."""

    def release(self, learning: bool = True) -> None:
        """Free the body once sent. `meter` still works, and with `learning` so does `Forecast.learn`."""

    def set_model(self, model: str) -> None: ...

    def set_cache(self, mode: CacheMode, nonce: str, llama_cpp: bool = False) -> None: ...

    def limit_output(self, tokens: int) -> None: ...

    def encode(self) -> tuple[str, bytes]:
        """The path and the body to forward."""

    def meter(self, status: int, content_type: str) -> Meter: ...


BlockKind = Literal["system", "tool", "user", "assistant", "reasoning", "tool_call", "tool_result", "media"]


class Block(Struct, frozen=True, kw_only=True):
    """One piece of a conversation. `tool` is a tool's definition."""

    kind: BlockKind
    text: str
    name: str | None = None
    """The tool's name, with its namespace."""
    id: str | None = None
    """Links a `tool_call` and its `tool_result`."""
    is_error: bool = False
    deferred: bool = False
    """A definition that crosses the wire and is not in the prompt."""
    hidden: int = 0
    """Characters of encrypted content that stand for more than `text` shows."""


@dataclass(frozen=True)
class Wire:
    name: str
    """`anthropic`, `openai-chat`, `openai-responses` or `gemini`."""
    provider: Provider
    parse: Callable[[str, bytes], Request]
    """From path and body. Raises BadRequest."""
    request_blocks: Callable[[bytes], list[Block]]
    """In the order in which the provider builds the prompt."""
    response_blocks: Callable[[bytes], list[Block]]
