"""A trial's requests and responses, in space that grows with the conversation and not with its square.

The file is a series of zstd frames, each one length-prefixed MessagePack record. A request is cut
into pieces at places that its content decides. What it shares with an earlier request is stored as
a run of that request's pieces, however many other requests lie between the two.
"""

import itertools
import secrets
import threading
from array import array
from collections.abc import Iterator
from functools import lru_cache
from operator import eq
from pathlib import Path

import msgspec
import stringzilla
import zstandard
from msgspec import Struct

from perwin.records.errors import InputError

_SHORTEST_PIECE, _LONGEST_PIECE = 384, 16_384
_LONG_OBJECT = 4096
"""Such an object starts a piece. Else a system prompt is stored again with each short message before it."""
_OBJECT_STARTS = (b'{"', b"{\n", b"{\r", b'{ "')
_SPARE_PIECES = 8
"""A request is superseded by one that holds all but this many of its pieces."""
_INDEXES = 2**32
_LENGTH_BYTES = 4
_LARGEST = 512 << 20
"""No record or request comes near this, but a few bytes of a stranger's file can ask for any amount."""
_MOST_PIECES = _LARGEST // _SHORTEST_PIECE


class Exchange(Struct, kw_only=True):
    """One metered call. If no response was kept, `status` is 0."""

    call_id: str
    wire: str
    path: str
    headers: dict[str, str]
    """The request's, with lower-case names and no credentials."""
    request: bytes
    """As forwarded."""
    status: int = 0
    content_type: str = ""
    response: bytes = b""
    """Decompressed."""


class _Request(Struct, array_like=True, tag=0):
    call_id: str
    wire: str
    path: str
    headers: dict[str, str]
    pieces: list[bytes | list[int]]
    """A new piece, or a run: an earlier request's number, and where in it the run starts and ends."""
    superseded: list[int]
    """Earlier requests that no later run will name."""


class _Response(Struct, array_like=True, tag=1):
    call_id: str
    status: int
    content_type: str
    body: bytes


class TranscriptWriter:
    """Writes one transcript, from one thread at a time. It keeps no text and no open file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._hashes: dict[int, array[int]] = {}
        """Of the pieces of each request that is not superseded, by its number."""
        self._places: dict[int, int] = {}
        """Where the latest request with a piece has it first: the number, then the index."""
        self._seed = secrets.randbits(64)
        self._count = 0
        self._mode = "wb"

    def request(self, call_id: str, wire: str, path: str, headers: dict[str, str], body: bytes) -> None:
        pieces = _cut(body)
        hashes = array("Q", map(stringzilla.hash, pieces, itertools.repeat(self._seed)))
        entries = self._entries(pieces, memoryview(hashes))
        present = set(hashes)
        sources = {entry[0] for entry in entries if isinstance(entry, list)}
        superseded = [n for n in sources if len(set(self._hashes[n]) - present) <= _SPARE_PIECES]
        for number in superseded:
            del self._hashes[number]
        self._hashes[self._count] = hashes
        first = self._count * _INDEXES
        self._places.update(zip(reversed(hashes), reversed(range(first, first + len(hashes))), strict=True))
        self._count += 1
        self._append(_Request(call_id, wire, path, headers, entries, superseded))

    def response(self, call_id: str, status: int, content_type: str, body: bytes) -> None:
        self._append(_Response(call_id, status, content_type, body))

    def _entries(self, pieces: list[memoryview], hashes: memoryview) -> list[bytes | list[int]]:
        entries: list[bytes | list[int]] = []
        at = 0
        while at < len(pieces):
            number, start = divmod(self._places.get(hashes[at], -1), _INDEXES)
            source = memoryview(self._hashes.get(number, b""))
            if same := sum(itertools.takewhile(bool, map(eq, source[start:], hashes[at:]))):
                entries.append([number, start, start + same])
                at += same
            else:
                entries.append(bytes(pieces[at]))
                at += 1
        return entries

    def _append(self, record: _Request | _Response) -> None:
        data = msgspec.msgpack.encode(record)
        frame = _compressor(threading.get_ident()).compress(len(data).to_bytes(_LENGTH_BYTES) + data)
        if self._mode == "wb":
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open(self._mode) as file:
            file.write(frame)
        self._mode = "ab"


@lru_cache(maxsize=1)
def _compressor(thread: int) -> zstandard.ZstdCompressor:
    """It is slow to make, and only one thread may use it."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def _cut(body: bytes) -> list[memoryview]:
    """Each piece ends where a JSON object starts: compactly if many do, else in the commonest spelling."""
    mark = _OBJECT_STARTS[0]
    if stringzilla.count(body, mark) * _LONG_OBJECT < len(body):
        mark = max(_OBJECT_STARTS, key=lambda mark: stringzilla.count(body, mark))
    view, pieces, start = memoryview(body), [], 0
    while start < len(body):
        found = stringzilla.find(body, mark, start + _SHORTEST_PIECE, start + _LONGEST_PIECE)
        end = found if found >= 0 else start + _LONGEST_PIECE
        if end - start > _LONG_OBJECT:
            found = stringzilla.rfind(body, mark, start + 1, start + _SHORTEST_PIECE)
            end = found if found >= 0 else end
        pieces.append(view[start:end])
        start = end
    return pieces


def read_transcript(path: Path) -> Iterator[Exchange]:
    """The calls in the order in which they ended, then those that never did. A missing file is empty."""
    requests: dict[int, list[bytes]] = {}
    numbers = itertools.count()
    unanswered: dict[str, Exchange] = {}
    try:
        for record in _records(path):
            if isinstance(record, _Response):
                yield msgspec.structs.replace(
                    unanswered.pop(record.call_id),
                    status=record.status,
                    content_type=record.content_type,
                    response=record.body,
                )
                continue
            pieces: list[bytes] = []
            for entry in record.pieces:
                pieces += [entry] if isinstance(entry, bytes) else requests[entry[0]][entry[1] : entry[2]]
                if len(pieces) > _MOST_PIECES:
                    raise OverflowError
            if sum(map(len, pieces)) > _LARGEST:
                raise OverflowError
            requests[next(numbers)] = pieces
            for number in record.superseded:
                del requests[number]
            unanswered[record.call_id] = Exchange(
                call_id=record.call_id,
                wire=record.wire,
                path=record.path,
                headers=record.headers,
                request=b"".join(pieces),
            )
    except (zstandard.ZstdError, ValueError, LookupError, OverflowError):
        raise InputError(f"{path} is damaged. Restore it, or delete it to go on without it.") from None
    yield from unanswered.values()


def _records(path: Path) -> Iterator[_Request | _Response]:
    """Every whole record. One that a crash cut short ends the file."""
    if not path.exists():
        return
    decoder: msgspec.msgpack.Decoder[_Request | _Response] = msgspec.msgpack.Decoder(_Request | _Response)
    with zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True) as stream:
        while size := int.from_bytes(stream.read(_LENGTH_BYTES)):
            if size > _LARGEST:
                raise OverflowError
            data = stream.read(size)
            if len(data) < size:
                return
            yield decoder.decode(data)
