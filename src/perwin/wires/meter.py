"""Reading a response as it streams past, parsing only the events that can matter."""

from abc import ABC, abstractmethod
from itertools import islice
from typing import Any, ClassVar

from msgspec import Raw
from stringzilla import count, rfind

from perwin.records.calls import Usage
from perwin.wires.base import Reading
from perwin.wires.errors import UNNAMED, note_error
from perwin.wires.framing import BLANK, documents, event_document, is_json, last_event_end, next_event_end
from perwin.wires.splice import elements
from perwin.wires.values import Garbled, load

MAX_HELD_BYTES = 64 << 20
"""The longest event or unstreamed body that is read. A longer one passes through, with unknown counts."""

_NULLS = (b":null", b": null")
_FEW_PLACES = 8
_OUTPUT_LIMITS = ("max_tokens", "length", "max_output_tokens", "MAX_TOKENS")


def _places(data: bytes, marks: tuple[bytes, ...]) -> list[int]:
    """Where each mark stands with no null after it. Counting spares a visit to the many that have one."""
    places = []
    for mark in marks:
        if left := count(data, mark):
            if left > _FEW_PLACES:
                left -= count(data, mark + _NULLS[0]) + count(data, mark + _NULLS[1])
            place = len(data)
            while left > 0 and (place := rfind(data, mark, 0, place)) >= 0:
                if not data.startswith(_NULLS, place + len(mark)):
                    places.append(place)
                    left -= 1
    return sorted(places)


class Tally(ABC):
    """One wire's rules for what the JSON objects of a response say about its cost."""

    telling: ClassVar[tuple[bytes, ...]]
    """Keys, or their ends. An event that sets none of them is not parsed, unless it is the first."""
    running: ClassVar[tuple[bytes, ...]] = ()
    """Marks of a running total: of the events that hold one, only the latest matters."""

    def __init__(self) -> None:
        self.reading = Reading()

    @abstractmethod
    def absorb(self, document: dict[str, Any], streamed: bool) -> None:
        """Update `reading`. Raises Garbled; the counts are then not final until good ones replace them."""

    def is_ours(self, document: dict[str, Any]) -> bool:
        """Whether the event is there only because the gateway asked for it."""
        return False


class ResponseMeter:
    """Frames a response by its first byte, since servers mislabel streams and errors."""

    def __init__(self, tally: Tally, status: int, withholds: bool = False) -> None:
        self.withholds = withholds
        self._tally = tally
        self._status = status
        self._held = bytearray()
        self._streamed: bool | None = None
        self._opened = False
        self._latest = b""
        self._overflowed = False

    def feed(self, chunk: bytes) -> bytes:
        held = self._held
        if self._streamed is None and chunk.lstrip(BLANK):
            self._streamed = not is_json(chunk)
        if self._streamed and not held and chunk.endswith((b"\n\n", b"\r\n\r\n")):
            return self._scan(chunk)
        searched = max(0, len(held) - 2)
        held += chunk
        released = b""
        if self._streamed:
            # A final CR may be half of a CRLF, so the event that it ends waits for one more byte.
            end = last_event_end(held, searched, len(held) - held.endswith(b"\r"))
            released = self._scan(bytes(held[:end]))
            del held[:end]
        if len(held) > MAX_HELD_BYTES:
            released += held
            held.clear()
            self._overflowed = True
        return released if self.withholds else chunk

    def finish(self) -> tuple[bytes, Reading]:
        rest = bytes(self._held)
        self._held.clear()
        answered = False
        if self._streamed:
            if rest and event_document(rest):  # The last event may lack its blank line, or be half an event.
                rest = self._scan(rest)
            self._absorb_latest()
        else:
            array = rest.lstrip(BLANK).startswith(b"[")
            for document in self._telling_elements(rest) if array else documents(rest):
                self._absorb(document, streamed=array)
                answered = not array
        return rest if self.withholds else b"", self._conclude(answered)

    def _scan(self, events: bytes) -> bytes:
        """Read whole events, and return them without those that are withheld."""
        tally, kept, copied, done = self._tally, [], 0, 0
        ahead = iter(_places(events, tally.telling))
        while True:
            position = next((p for p in ahead if p >= done), -1) if self._opened else events.find(b"{", done)
            if position < 0:
                break
            start = max(done, last_event_end(events, done, position))
            self._keep_latest(events[done:start])
            done = next_event_end(events, position)
            document = event_document(events[start:done])
            if isinstance(document, dict):
                self._opened = True
                self._absorb_latest()
                self._absorb(document, streamed=True)
                if self.withholds and tally.is_ours(document):
                    kept.append(events[copied:start])
                    copied = done
        self._keep_latest(events[done:])
        return b"".join([*kept, events[copied:]]) if copied else events

    def _keep_latest(self, skipped: bytes) -> None:
        for mark in self._tally.running:
            if mark in skipped:
                self._latest = skipped
                break

    def _absorb_latest(self) -> None:
        events, self._latest = self._latest, b""
        if events:
            position = max(rfind(events, mark) for mark in self._tally.running)
            event = events[last_event_end(events, 0, position) : next_event_end(events, position)]
            self._absorb(event_document(event), streamed=True)

    def _telling_elements(self, array: bytes) -> list[Any]:
        items = [bytes(item) for item in elements(Raw(array))]
        tally = self._tally
        running = (n for n in reversed(range(len(items))) if any(mark in items[n] for mark in tally.running))
        latest = list(islice(running, 2))
        telling = [load(item) for n, item in enumerate(items) if n in latest or _places(item, tally.telling)]
        return telling if items else documents(array)

    def _absorb(self, document: Any, streamed: bool) -> None:
        try:
            if isinstance(document, dict):
                self._tally.absorb(document, streamed)
        except (Garbled, RecursionError):
            self._tally.reading.complete = False

    def _conclude(self, answered: bool) -> Reading:
        reading = self._tally.reading
        reading.cut = reading.stop_reason in _OUTPUT_LIMITS
        if reading.usage == Usage() and reading.provider_cost_usd is None and not reading.error:
            reading.usage = None  # No answer takes no tokens: the server does not count.
        reading.complete = reading.complete and reading.usage is not None and not self._overflowed
        if self._status >= 300:
            if reading.error in (None, UNNAMED):
                note_error(reading, {"code": self._status})
            reading.throttled = reading.throttled or self._status in (429, 529)
            reading.broken = self._status >= 500 and not reading.throttled
            reading.usage = reading.usage or Usage()
            reading.complete = True
        elif not (answered or reading.complete or reading.stop_reason or reading.error):
            reading.broken = True
        return reading
