"""Opening a request without parsing again what an earlier one held.

An agent sends its tools and its whole conversation with every call, and parsing them is the longest step
before a call can go. Hashing is far quicker. So a run of elements that opened an array before is
swapped for a stand-in, and only the rest is parsed. No text is kept.
"""

import secrets
from collections.abc import Callable, Iterable
from functools import lru_cache

import stringzilla
from msgspec import Raw

from perwin.wires.values import ELEMENTS, MEMBERS, attempt

_SHORTEST_RUN = 4096
_UNSETTLED_ELEMENTS = 3
"""Agents move their cache markers among the last few messages."""
_SEED = secrets.randbits(64)
_STAND_IN = b'["%b"' % secrets.token_hex(8).encode()


def open_object(body: bytes, arrays: Iterable[str]) -> tuple[dict[str, Raw], Callable[[], None]]:
    """What `MEMBERS` makes of `body`, and a function that remembers its `arrays` for later calls."""
    view, runs, copied = memoryview(body), {}, 0
    pieces: list[bytes | memoryview] = []
    starts = [(_start(body, key), key) for key in arrays]
    for start, key in sorted(starts):
        if start > copied and (length := _known_run(view[start:])):
            pieces += [view[copied:start], _STAND_IN]
            runs[key], copied = (start, length), start + length
    short = attempt(MEMBERS, b"".join([*pieces, view[copied:]])) if runs else None
    if short is None or not all(_stands_in(short.get(key)) for key in runs):  # A guess may have been wrong.
        short, runs = MEMBERS.decode(body), {}
    members = dict(short)
    for key, (start, length) in runs.items():
        members[key] = Raw(view[start : start + length + len(short[key]) - len(_STAND_IN)])
    found = [(members[key], short[key]) for _, key in starts if key in members]

    def remember() -> None:
        for whole, parsed in found:
            _remember(memoryview(whole), memoryview(parsed))

    return members, remember


def _start(body: bytes, key: str) -> int:
    """A guess at where a member's array starts; -1 for none."""
    place: int = stringzilla.find(body, f'"{key}":'.encode())
    return place if place < 0 else body.find(b"[", place, place + len(key) + 8)


def _stands_in(value: Raw | None) -> bool:
    return value is not None and memoryview(value)[: len(_STAND_IN)] == _STAND_IN


@lru_cache(maxsize=16_384)
def _runs(opening: int) -> list[tuple[int, int]]:
    """By the hash of their first 2**n bytes, the length and hash of runs, the longest first."""
    return []


def _known_run(text: memoryview) -> int:
    size = 1 << len(text).bit_length()
    while (size := size // 2) >= _SHORTEST_RUN:
        for length, digest in _runs(stringzilla.hash(text[:size], _SEED)):
            if stringzilla.hash(text[:length], _SEED) == digest:
                return length
    return 0


def _remember(whole: memoryview, parsed: memoryview) -> None:
    """`parsed` is the same value, perhaps with a stand-in. Only a run that ends with an object is kept."""
    if len(whole) <= _SHORTEST_RUN or parsed == _STAND_IN + b"]":
        return
    items = attempt(ELEMENTS, parsed) or []
    lasts = [memoryview(items[place]) for place in (-1, -1 - _UNSETTLED_ELEMENTS) if -place <= len(items)]
    ends = [len(whole) - len(parsed) + stringzilla.offset_within(item, parsed) + len(item) for item in lasts]
    if ends := [end for end in ends if end >= _SHORTEST_RUN and whole[end - 1] == ord("}")]:
        opening = stringzilla.hash(whole[: 1 << ends[-1].bit_length() - 1], _SEED)
        _runs(opening)[:] = [(end, stringzilla.hash(whole[:end], _SEED)) for end in ends]
