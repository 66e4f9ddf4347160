"""A provider's response, read from the bytes of its connection.

aiohttp's client runs Python for every chunk of a stream and wakes a task for every read, which took
more time than all the metering. Here llhttp finds the chunks, and a read is passed on in its callback.
"""

import asyncio
from collections.abc import Callable

from aiohttp.compression_utils import (
    BrotliDecompressor,
    DecompressionBaseHandler,
    ZLibDecompressor,
    ZSTDDecompressor,
)
from httptools import HttpParserError, HttpResponseParser

from perwin.gateway.credentials import encoding_of
from perwin.gateway.limits import MB

_MOST_FRAMING_BYTES = MB
"""In a row: headers, trailers and the like."""
_CORRUPT = "response cut short or corrupt"


class Failure(Exception):
    """How a trip to the provider failed. Never another error's text, which can hold a key."""


class Incoming:
    """Its connection calls `feed`, `lost` and `fail`. Its reader awaits `head`, then `pour`."""

    def __init__(self, most_bytes: int) -> None:
        self.status = 0
        self.headers: list[tuple[str, str]] = []
        self.fields: dict[str, str] = {}
        """The headers by lower-case name."""
        self.encoding: str | None = None
        """None if it is not one that can be decoded."""
        self.ended = False
        self.reusable = False
        """Whether the connection can carry another request."""
        self._most_bytes = most_bytes
        self._size = self._framing = 0
        self._parts: list[bytes] = []
        self._decoder: DecompressionBaseHandler | None = None
        self._take: Callable[[bytes], None] | None = None
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None
        self.on_body = self._parts.append
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    async def head(self) -> None:
        """Wait for the status and the headers. Raises Failure."""
        while not self.status:
            await self._change()

    async def pour(self, take: Callable[[bytes], None]) -> None:
        """Give `take` the body, decompressed, as it arrives. Raises Failure, or what `take` raises."""
        self._take = take
        self._deliver()
        while self._error or not self.ended:
            await self._change()

    def feed(self, data: bytes) -> None:
        if self.ended or self._error:
            self.reusable = False
            return
        parts, status = len(self._parts), self.status
        try:
            self._parser.feed_data(data)
        except HttpParserError:
            self.reusable = False
            if not self.ended:
                self.fail(Failure(_CORRUPT if self.status else "unreadable response"))
        self._framing = self._framing + len(data) if len(self._parts) == parts else 0
        if self._framing > _MOST_FRAMING_BYTES:
            self.fail(Failure("unreadable response"))
        self._deliver()
        if self.ended or self.status != status:
            self._wake()

    def lost(self, cleanly: bool) -> None:
        """A response that states no length ends with its connection."""
        if self.ended:
            return
        framed = (
            "content-length" in self.fields or "chunked" in self.fields.get("transfer-encoding", "").lower()
        )
        if not self.status:
            self.fail(Failure("connection lost"))
        elif cleanly and not framed:
            self.ended = True
            self._wake()
        else:
            self.fail(Failure(_CORRUPT))

    def fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._wake()

    def close(self) -> None:
        """The parser and the reader both refer back to this. Without them, memory is freed at once."""
        del self._parser
        self._take = None

    def on_message_begin(self) -> None:
        if self.ended:
            raise HttpParserError("a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Else it is a trailer.
            self.headers.append((name.decode("latin-1"), value.strip().decode(errors="surrogateescape")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status == 101:
            self.fail(Failure("switch to another protocol"))
            raise HttpParserError("no more HTTP follows")
        if status < 200:
            self.headers.clear()
        else:
            self.status = status
            self.fields = {name.lower(): value for name, value in self.headers}
            self.encoding = encoding_of(self.fields)

    def on_message_complete(self) -> None:
        if self.status:
            self.ended, self.reusable = True, self._parser.should_keep_alive()

    def _deliver(self) -> None:
        if not (self._take and self._parts):
            return
        chunk = b"".join(self._parts)
        self._parts.clear()
        try:
            if self.encoding != "identity":
                chunk = self._decode(chunk)
            self._size += len(chunk)
            if self._size > self._most_bytes:
                raise Failure(f"response over {self._most_bytes / MB:g} MB")
            self._take(chunk)
        except Exception as error:
            self.fail(error)

    def _decode(self, data: bytes) -> bytes:
        """Stops once past the limit, however far the data would inflate."""
        if self._decoder is None:
            own = {"br": BrotliDecompressor, "zstd": ZSTDDecompressor}.get(self.encoding or "")
            bare = self.encoding == "deflate" and data[0] & 0xF != 8  # Some servers omit zlib's header.
            self._decoder = own() if own else ZLibDecompressor(self.encoding, bare)
        plain, room = bytearray(), self._most_bytes - self._size + 1
        try:
            while len(plain) < room and (data or self._decoder.data_available):
                plain += self._decoder.decompress_sync(data, room - len(plain))
                data = b""
        except Exception:
            raise Failure(_CORRUPT) from None
        return bytes(plain)

    async def _change(self) -> None:
        if self._error:
            raise self._error
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
