"""One trip to the provider: send the request, and pass the response on as it arrives."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from perwin.gateway.connection import Connection
from perwin.gateway.credentials import HOP_HEADERS, Envelope, Mask, maskable
from perwin.gateway.incoming import Failure, Incoming
from perwin.gateway.limits import Limits
from perwin.gateway.outbound import Outbound, Upload
from perwin.gateway.routing import Upstream
from perwin.records.calls import Provider, Usage
from perwin.wires.base import Meter, Reading
from perwin.wires.errors import error_body

_NOT_RETURNED = HOP_HEADERS | {"content-encoding", "alt-svc", "proxy-authenticate"}
_REDIRECTS = (301, 302, 303, 307, 308)
_BATCH_BYTES = 256_000
"""The meter is far quicker on many events at once than on each alone."""
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
"""OpenAI's SDKs stop reading here, and do not wait for the response to end."""
_DONE_TAIL_BYTES = 256
_DONE_SECONDS = 0.1


def error_response(dialect: Provider, status: int, message: str, retry: bool = False) -> web.Response:
    return web.Response(
        status=status,
        body=error_body(dialect, status, f"perwin: {message}"),
        content_type="application/json",
        headers=None if retry else {"x-should-retry": "false"},
    )


class Relay:
    """`run`, then `reading`, then `finish`. The client sees the end at `finish`, or before at `hurry`."""

    def __init__(
        self,
        client: web.BaseRequest,
        upstream: Upstream,
        upload: Upload,
        limits: Limits,
        keep: bool = False,
        holds_done: bool = False,
    ) -> None:
        """With `holds_done`, a stream's `[DONE]` counts as its end, if the real end soon follows."""
        self.status = 0
        self.content_type = ""
        self.kept: list[bytes] = []
        """The response, if `keep` or if it says what was wrong with the request."""
        self._failure: str | None = None
        self._begun = time.monotonic()
        self._connection: Connection | None = None
        self._client = client
        self._upstream = upstream
        self._upload = upload
        self._limits = limits
        self._keep = keep
        self._holds_done = holds_done
        self._meter: Meter | None = None
        self._response: web.StreamResponse | None = None
        self._chunked = False
        self._unmetered: list[bytes] = []
        self._unmetered_bytes = 0
        self._last = b""
        """What the client has yet to get."""

    async def run(
        self, outbound: Outbound, url: str, envelope: Envelope, meter: Callable[[int, str], Meter] | None
    ) -> None:
        """Read the response to its end, whether or not the client is still there."""
        url = f"{url}?{'&'.join(envelope.query)}" if envelope.query else url
        try:
            self._connection = connection = await outbound.connect(self._upstream)
            try:
                got = outbound.send(
                    connection, self._client.method, self._upstream, url, envelope.headers, self._upload
                )
                await got.head()
                self.status, self.content_type = got.status, got.fields.get("content-type", "")
                if got.status in _REDIRECTS:
                    raise Failure("redirect, which is never followed (give the upstream's final URL)")
                self._meter = meter(got.status, self.content_type) if meter else None
                await self._stream(got)
            finally:
                outbound.release(self._upstream, connection)
        except Failure as failure:
            self._failure = str(failure)

    async def hurry(self) -> None:
        """End the response now, unless it failed or the meter may still owe the client some of it."""
        if not (self._failure or self._withholds):
            await self._end()

    def reading(self) -> Reading:
        if self._meter:
            self._catch_up(self._meter)
            owed, reading = self._meter.finish()
            self._last += owed
        elif self._upload.begun and self.status not in _REDIRECTS:
            reading = Reading()
        else:
            reading = Reading(usage=Usage(), complete=True)
        if self._failure and not (self._meter and reading.complete):
            reading.error = reading.error or self._failure
            reading.broken = not reading.throttled and self._failure != "abandoned"
        return reading

    def give_up(self) -> None:
        """`run` was cancelled. That is the provider's fault only if it had fallen silent."""
        heard = self._connection.heard if self._connection else self._begun
        stalled = time.monotonic() - heard > self._limits.drain_seconds / 2
        self._failure = "stalled" if stalled else "abandoned"

    async def finish(self, dialect: Provider) -> web.StreamResponse:
        if self._response is None:
            status = 504 if self._failure == "stalled" else 502
            message = f"The call to {self._upstream.host} failed: {self._failure}."
            return error_response(dialect, status, message, retry=True)
        if not self._failure:
            await self._end()
        elif self._client.transport:
            self._pass()
            # With no final chunk, the client too can tell that the response was cut.
            self._client.transport.close()
        return self._response

    @property
    def _withholds(self) -> bool:
        return self._meter is not None and self._meter.withholds

    async def _end(self) -> None:
        if self._response is not None:
            last, self._last = self._last, b""
            with suppress(ConnectionError):
                await self._response.write_eof(last)

    async def _stream(self, got: Incoming) -> None:
        if got.encoding is None:
            raise Failure("response in an unknown encoding")
        mask = Mask(maskable([self._upstream.key or ""], got.status))
        response = web.StreamResponse(status=got.status)
        for name, value in got.headers:
            if name.lower() not in _NOT_RETURNED and (name + value).isprintable() and mask.text(name) == name:
                response.headers.add(name, mask.text(value))
        length = got.fields.get("content-length")
        if length and got.encoding == "identity" and not self._withholds:
            response.content_length = int(length)
        self._response = response
        if self._client.transport:
            # A client that reads slowly must not keep its call in flight, and others waiting for the budget.
            self._client.transport.set_write_buffer_limits(2 * self._limits.response_bytes)
        with suppress(ConnectionError):
            await response.prepare(self._client)
        self._chunked = "transfer-encoding" in response.headers

        def take(chunk: bytes) -> None:
            self._last += self._read(mask.feed(chunk))
            if got.ended:
                return
            if self._holds_done and _DONE.search(self._last, len(self._last) - _DONE_TAIL_BYTES):
                asyncio.get_running_loop().call_later(_DONE_SECONDS, self._pass)
            else:
                self._pass()

        try:
            await got.pour(take)
        finally:
            if rest := mask.finish():
                self._last += self._read(rest)

    def _read(self, chunk: bytes) -> bytes:
        """Returns what the client is to get."""
        if self._keep or self.status == 400:
            self.kept.append(chunk)
        if self._meter:
            if self._meter.withholds:
                return self._meter.feed(chunk)
            self._unmetered.append(chunk)
            self._unmetered_bytes += len(chunk)
            if self._unmetered_bytes > _BATCH_BYTES:
                self._catch_up(self._meter)
        return chunk

    def _catch_up(self, meter: Meter) -> None:
        if self._unmetered:
            meter.feed(b"".join(self._unmetered))
            self._unmetered, self._unmetered_bytes = [], 0

    def _pass(self) -> None:
        """Straight to the socket, since the response's own `write` can be called only from a task."""
        transport, chunk, self._last = self._client.transport, self._last, b""
        if chunk and transport and not transport.is_closing():
            transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._chunked else chunk)
