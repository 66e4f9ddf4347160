"""One HTTP/1.1 connection, which carries one request at a time and never sends one twice."""

import asyncio
import math
import ssl
import time
from collections.abc import Callable, Mapping
from typing import cast

from perwin.gateway.incoming import Failure, Incoming
from perwin.gateway.limits import Limits

_REST_SECONDS = 0.02
_BURST_READS = 3
_BURST_GAP_SECONDS = 0.0001
_BURST_READ_BYTES = 32_000
_PAUSE_SECONDS = 0.001


class Connection(asyncio.Protocol):
    """`request`, then `release`, then either `rest` or `close`."""

    _transport: asyncio.Transport
    _socket: asyncio.Transport
    """What lies beneath any TLS."""

    def __init__(self, limits: Limits) -> None:
        self.heard = 0.0
        """When the other end last sent anything, or was sent a request."""
        self._limits = limits
        self._loop = asyncio.get_running_loop()
        self._incoming: Incoming | None = None
        self._deadline = math.inf
        """Of the call or the rest."""
        self._timer: asyncio.TimerHandle | None = None
        self._alarm = math.inf
        """When the timer rings."""
        self._gone: Callable[[Connection], object] | None = None
        self._quick_reads = 0
        self._spoke_unasked = False
        self._carried: str | None = None
        """The content type of the last response."""
        self._outlived: str | None = None
        """That of the one before it."""

    @property
    def open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def ready(self) -> bool:
        """Whether it can be trusted with another call.

        Some servers close just after a response or just after a stream, unannounced, and a call that is
        sent meanwhile counts at its ceiling. So a connection rests, until it has outlived such a response.
        """
        return self.open and (
            self._carried == self._outlived or time.monotonic() - self.heard > _REST_SECONDS
        )

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        if not self.open:
            raise ssl.SSLError if self._spoke_unasked else ConnectionResetError
        secured = await self._loop.start_tls(self._transport, self, context, server_hostname=host)
        self._transport, self._carried = cast(asyncio.Transport, secured), None

    def request(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> Incoming:
        """Raises Failure if nothing was sent."""
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items())]
        if body or method == "POST":
            lines.append(f"content-length: {len(body)}")
        head = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
        if not head.count(b"\r") == head.count(b"\n") == len(lines) + 1:
            raise Failure("line break in a header")
        if not self.open:
            raise Failure("connection lost")
        self._transport.writelines((head, body))
        self._incoming, self._gone = Incoming(self._limits.response_bytes), None
        self.heard, self._quick_reads = time.monotonic(), 0
        self._watch(self.heard + self._limits.call_seconds)
        return self._incoming

    def release(self) -> bool:
        """Stop reading the response. Returns whether another request may follow."""
        incoming, self._incoming = self._incoming, None
        if incoming is None:
            return False
        self._outlived, self._carried = self._carried, incoming.fields.get("content-type", "")
        incoming.close()
        return incoming.reusable and self.open and not self._transport.get_write_buffer_size()

    def rest(self, seconds: float, gone: Callable[["Connection"], object]) -> None:
        """Wait this long for another request. `gone` is told if the connection closes first."""
        self._gone = gone
        self._watch(time.monotonic() + seconds)

    def close(self) -> None:
        self._stop_timer()
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._incoming is None:
            self._spoke_unasked = True
            return self.close()
        quick = time.monotonic() - self.heard < _BURST_GAP_SECONDS
        small = len(data) < _BURST_READ_BYTES
        self._quick_reads = self._quick_reads + small if quick else 0
        self._incoming.feed(data)
        if small and self._quick_reads >= _BURST_READS and not self._incoming.ended:
            # Let the burst gather in the kernel, so that one read and one write carry many events.
            self._socket.pause_reading()
            self._loop.call_later(_PAUSE_SECONDS, self._resume)
        self.heard = time.monotonic()
        return None

    def eof_received(self) -> None:
        if self._incoming is None:  # Over TLS it would look open until the other end confirms.
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._incoming:
            self._incoming.lost(cleanly=exc is None)
        elif self._gone:
            self._stop_timer()
            self._gone(self)

    def _resume(self) -> None:
        self.heard = time.monotonic()
        self._socket.resume_reading()

    @property
    def _due(self) -> float:
        return min(self.heard + self._limits.stall_seconds, self._deadline)

    def _watch(self, deadline: float) -> None:
        """A timer that will ring too early is left to do so, which spares most calls a new one."""
        self._deadline = deadline
        if (due := self._due) < self._alarm:
            self._stop_timer()
            self._alarm, self._timer = due, self._loop.call_later(due - time.monotonic(), self._ring)

    def _ring(self) -> None:
        self._stop_timer()
        if time.monotonic() < self._due:
            self._watch(self._deadline)
        elif self._incoming is None:
            self.close()
        elif not self._incoming.ended:
            self._incoming.fail(Failure("stalled"))

    def _stop_timer(self) -> None:
        self._alarm = math.inf
        if self._timer:
            self._timer.cancel()
