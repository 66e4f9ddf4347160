"""What a Gemini response says about its cost."""

from typing import Any

from msgspec.structs import replace

from perwin.records.calls import Usage
from perwin.wires.errors import note_error
from perwin.wires.gemini.keys import either
from perwin.wires.meter import Tally
from perwin.wires.values import count, label, objects

_MAX_QUERIES = 10_000
_KINDS = ("prompt", "cachedContent", "toolUsePrompt", "candidates", "thoughts", "total")


class GeminiTally(Tally):
    telling = (b'"error"', b'eason"', b'ueries"')  # The finish and block reasons, and the search queries.
    running = (b'TokenCount"', b'_token_count"')

    def __init__(self) -> None:
        super().__init__()
        self._queries: set[str] = set()
        self._adds_up = True

    def absorb(self, document: dict[str, Any], streamed: bool) -> None:
        reading = self.reading
        note_error(reading, document.get("error"))
        reading.served_model = label(either(document, "modelVersion")) or reading.served_model
        reading.response_id = label(either(document, "responseId")) or reading.response_id
        stop = label(either(either(document, "promptFeedback"), "blockReason"))
        for candidate in objects(document.get("candidates")):
            if (reason := label(either(candidate, "finishReason"))) != "FINISH_REASON_UNSPECIFIED":
                stop = reason or stop
            queries = either(either(candidate, "groundingMetadata"), "webSearchQueries")
            if isinstance(queries, list) and len(self._queries) < _MAX_QUERIES:
                self._queries.update(filter(None, map(label, queries)))
        reading.stop_reason = stop or reading.stop_reason
        metadata = either(document, "usageMetadata")
        reading.service_tier = _tier(metadata) or reading.service_tier
        counts = [either(metadata, f"{kind}TokenCount") for kind in _KINDS]
        if any(counts):
            self._adds_up = False  # Also if a count is garbled.
            prompt, cached, fetched, answer, thoughts, total = map(count, counts)
            reading.usage = Usage(
                input=max(0, prompt - cached) + fetched,
                cache_read=cached,
                output=answer + thoughts,
                reasoning=thoughts,
            )
            self._adds_up = counts[0] is not None and total <= reading.usage.prompt + reading.usage.output
        if reading.usage and self._queries:
            reading.usage = replace(reading.usage, searches=len(self._queries))
        reading.complete = self._adds_up and bool(reading.stop_reason or not streamed)


def _tier(metadata: Any) -> str | None:
    name = label(either(metadata, "serviceTier") or either(metadata, "trafficType"))
    return name and name.lower().removeprefix("service_tier_").removeprefix("on_demand_")
