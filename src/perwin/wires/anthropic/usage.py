"""What a Messages response says about its cost."""

from functools import reduce
from operator import add
from typing import Any

from msgspec.structs import replace

from perwin.records.calls import Part, Usage
from perwin.wires.errors import note_error
from perwin.wires.meter import Tally
from perwin.wires.values import at, count, label, objects, stated_cost

_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")
"""Categories in which a refusal before any output is not charged."""
_MAX_FALLBACKS = 100


class MessagesTally(Tally):
    telling = (b'"usage"', b'"error"', b'"content_block"', b'"stop_reason"')

    def __init__(self, model: str | None) -> None:
        super().__init__()
        self._asked = model
        self._usage: dict[str, Any] = {}
        self._declined_free: list[bool] = []
        """For each model that handed over to a fallback, in order."""
        self._refused_free = False
        self._output_stated = False
        self._begun = False
        """Even thinking that is not shown opens a content block."""

    def absorb(self, document: dict[str, Any], streamed: bool) -> None:
        reading = self.reading
        note_error(reading, document.get("error"))
        message = document.get("message") if document.get("type") == "message_start" else document
        message = message if isinstance(message, dict) else {}
        reading.served_model = label(message.get("model")) or reading.served_model
        reading.response_id = label(message.get("id")) or reading.response_id
        for block in objects([document.get("content_block"), *objects(message.get("content"))]):
            self._begun = True
            if block.get("type") == "fallback":
                self._note_fallback(block)
        ending = document.get("delta") if streamed else document
        if stop := label(at(ending, "stop_reason")):
            reading.stop_reason = stop
            self._refused_free = (
                stop == "refusal" and at(ending, "stop_details", "category") in _FREE_REFUSALS
            )
        update = message.get("usage")
        self._output_stated |= message is document and at(update, "output_tokens") is not None
        reading.unanswered = streamed and bool(reading.error) and not (self._begun or self._output_stated)
        if update or stop:
            self._merge(update)
            reading.complete = self._output_stated and bool(reading.stop_reason or not streamed)

    def _note_fallback(self, block: dict[str, Any]) -> None:
        self.reading.served_model = label(at(block, "to", "model")) or self.reading.served_model
        if len(self._declined_free) < _MAX_FALLBACKS:
            self._declined_free.append(at(block, "trigger", "category") in _FREE_REFUSALS)

    def _merge(self, update: Any) -> None:
        """Counts are cumulative, and some fields come only at the start: later ones overwrite one by one."""
        usage = self._usage
        if isinstance(update, dict):
            usage |= {key: value for key, value in update.items() if key in _FIELDS and value is not None}
        if "input_tokens" not in usage:
            return
        parts = self._parts(usage)
        reading = self.reading
        reading.usage = reduce(add, [part.usage for part in parts])
        one_piece = len(parts) == 1 and parts[0].billed and parts[0].model == self._model
        reading.parts = () if one_piece else tuple(parts)
        reading.service_tier = label(usage.get("service_tier"))
        reading.speed = label(usage.get("speed"))
        reading.region = label(usage.get("inference_geo"))
        reading.provider_cost_usd = stated_cost(usage)

    @property
    def _model(self) -> str:
        return self.reading.served_model or self._asked or ""

    def _parts(self, usage: dict[str, Any]) -> list[Part]:
        """Only `iterations` has compactions, advisors and declined attempts; the totals omit them."""
        entries = objects(usage.get("iterations")) or [usage]
        # An entry need not split its writes by lifetime. The long ones come first in a prompt.
        unplaced = max(0, _long_writes(usage) - sum(map(_long_writes, entries)))
        attempts: dict[str, int] = {}
        """The models that tried to answer, in order, and how much each wrote."""
        parts = []
        for entry in entries:
            model, tokens, billed = label(entry.get("model")) or self._model, _tokens(entry), True
            if entry.get("type") in (None, "message", "fallback_message"):
                if not entry.get("cache_creation"):
                    tokens = replace(tokens, cache_write_long=min(unplaced, tokens.cache_write))
                    unplaced -= tokens.cache_write_long
                attempts[model] = attempts.get(model, 0) + tokens.output
                # By place, since a fallback block may call the model by an alias.
                declined_free = any(self._declined_free[len(attempts) - 1 : len(attempts)])
                free = self._refused_free if entry is entries[-1] else declined_free
                billed = bool(attempts[model]) or not free
            parts.append(Part(model, tokens, billed))
        # Thinking and searches are stated for the whole call only.
        whole = replace(
            parts[-1].usage,
            reasoning=count(at(usage, "output_tokens_details", "thinking_tokens")),
            searches=count(at(usage, "server_tool_use", "web_search_requests")),
        )
        return [*parts[:-1], replace(parts[-1], usage=whole)]


_FIELDS = {
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"),
    *("output_tokens", "output_tokens_details", "server_tool_use", "iterations"),
    *("service_tier", "speed", "inference_geo", "cost", "is_byok", "cost_details"),
}


def _long_writes(usage: dict[str, Any]) -> int:
    return count(at(usage, "cache_creation", "ephemeral_1h_input_tokens"))


def _tokens(usage: dict[str, Any]) -> Usage:
    long = _long_writes(usage)
    written = usage.get("cache_creation_input_tokens")
    if written is None:
        written = long + count(at(usage, "cache_creation", "ephemeral_5m_input_tokens"))
    return Usage(
        input=count(usage.get("input_tokens")),
        cache_read=count(usage.get("cache_read_input_tokens")),
        cache_write=count(written),
        cache_write_long=min(long, count(written)),
        output=count(usage.get("output_tokens")),
    )
