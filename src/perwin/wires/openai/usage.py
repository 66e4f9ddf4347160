"""What Chat Completions and Responses say about their cost."""

from typing import Any

from msgspec.structs import replace

from perwin.records.calls import Usage
from perwin.wires.base import Reading
from perwin.wires.errors import note_error
from perwin.wires.meter import Tally
from perwin.wires.values import Garbled, at, count, label, objects, stated_cost

_RUNNING = ("queued", "in_progress")
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_READ_KEYS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens")
_WRITE_KEYS = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


class ChatTally(Tally):
    telling = (b'"usage"', b'"error"', b'"finish_reason"', b'"timings"')

    def __init__(self) -> None:
        super().__init__()
        self._usage: Any = None
        self._timings: Any = None

    def absorb(self, document: dict[str, Any], streamed: bool) -> None:
        reading = self.reading
        _note_identity(reading, document)
        choices = objects(document.get("choices"))
        for choice in choices:
            reading.stop_reason = label(choice.get("finish_reason")) or reading.stop_reason
            note_error(reading, choice.get("error"))
        note_error(reading, document if document.get("object") == "error" else document.get("error"))
        if groq_error := at(document, "x_groq", "error"):
            note_error(reading, {"code": groq_error} if isinstance(groq_error, str) else groq_error)
        holders = (document, document.get("x_groq"), *choices[:1])
        usage = next((usage for holder in holders if _has_counts(usage := at(holder, "usage"))), None)
        timings = document.get("timings")
        if not usage and at(timings, "prompt_n") is None:
            return
        self._usage, self._timings = usage or self._usage, timings or self._timings
        reused = count(at(self._timings, "cache_n"))
        usage = self._usage or {
            "prompt_tokens": reused + count(at(timings, "prompt_n")),
            "completion_tokens": at(timings, "predicted_n"),
        }
        reading.usage, whole = _tokens(usage, "prompt_tokens", "completion_tokens", reused)
        reading.provider_cost_usd = stated_cost(usage)
        # Some servers put a running total on every chunk, or open with the prompt's count.
        ended = not streamed or reading.stop_reason or (not choices and reading.usage.output)
        reading.complete = whole and bool(ended)

    def is_ours(self, document: dict[str, Any]) -> bool:
        return bool(document.get("usage")) and not document.get("choices") and not document.get("error")


class ResponsesTally(Tally):
    telling = (
        b'"usage"',
        b'"error"',
        b'"web_search_call"',
        *(f'"{kind}"'.encode() for kind in _TERMINAL_EVENTS),
    )

    def __init__(self) -> None:
        super().__init__()
        self._searches_streamed = 0
        """The terminal event need not repeat the output."""

    def absorb(self, document: dict[str, Any], streamed: bool) -> None:
        reading = self.reading
        kind = document.get("type")
        if kind == "error":
            note_error(reading, document.get("error") or {"code": document.get("code")})
            return
        if kind == "response.output_item.done":
            self._searches_streamed += _searches([document.get("item")])
        response = document.get("response") if streamed else document
        if not isinstance(response, dict):
            note_error(reading, document.get("error"))
            return
        _note_identity(reading, response)
        note_error(reading, response.get("error"))
        status = label(response.get("status"))
        ended = kind in _TERMINAL_EVENTS or (status not in _RUNNING and bool(status or not streamed))
        reading.pending = not ended and (not streamed or response.get("background") is True)
        if ended:
            reading.stop_reason = label(at(response, "incomplete_details", "reason")) or status
        if usage := response.get("usage"):
            tokens, whole = _tokens(usage, "input_tokens", "output_tokens")
            stated = at(response, "tool_usage", "web_search", "num_requests")
            seen = max(self._searches_streamed, _searches(response.get("output")))
            reading.usage = replace(tokens, searches=seen if stated is None else count(stated))
            reading.provider_cost_usd = stated_cost(usage)
            reading.complete = whole and ended


def _note_identity(reading: Reading, document: dict[str, Any]) -> None:
    reading.served_model = label(document.get("model")) or reading.served_model
    reading.response_id = label(document.get("id")) or reading.response_id
    reading.service_tier = label(document.get("service_tier")) or reading.service_tier


def _has_counts(usage: Any) -> bool:
    """Some servers fill the chunks that have no usage with zeros."""
    counted = any(at(usage, f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    return counted or stated_cost(usage) is not None


def _tokens(usage: Any, prompt_key: str, output_key: str, reused: int = 0) -> tuple[Usage, bool]:
    """The counts, and whether both the prompt's and the output's are known."""
    if at(usage, prompt_key) is None:
        raise Garbled
    prompt, output = count(usage[prompt_key]), count(usage.get(output_key))
    whole = usage.get(output_key) is not None or usage.get("total_tokens") is not None
    details = usage.get(f"{prompt_key}_details")
    read, written = _first(_READ_KEYS, details, usage) or reused, _first(_WRITE_KEYS, details, usage)
    long = at(details, "cache_write_tokens_details", "ttl_12h_tokens") or at(
        details, "cache_creation_token_details", "ephemeral_1h_input_tokens"
    )
    reasoning = _first(("reasoning_tokens",), usage.get(f"{output_key}_details"), usage)
    # Gemini's compatible endpoint, and xAI, leave thinking out of the output count but not out of the total.
    unlisted = max(0, count(usage.get("total_tokens")) - prompt - output)
    if unlisted == read + written > prompt:  # This server's prompt count leaves the cache out.
        prompt, unlisted = prompt + unlisted, 0
    # OpenRouter can report the same tokens as both read and written.
    cached = read + written if read + written <= prompt else max(read, written)
    tokens = Usage(
        input=max(0, prompt - cached),
        cache_read=read,
        cache_write=written,
        cache_write_long=min(written, count(long)),
        output=output + unlisted,
        reasoning=max(reasoning, unlisted if usage.get(output_key) is not None else 0),
    )
    return tokens, whole


def _first(keys: tuple[str, ...], *holders: Any) -> int:
    """A count that servers name and place differently, and that some state twice."""
    return count(next((value for holder in holders for key in keys if (value := at(holder, key))), None))


def _searches(items: Any) -> int:
    calls = [item for item in objects(items) if item.get("type") == "web_search_call"]
    return sum(at(call, "action", "type") in ("search", None) for call in calls)
