"""Editing JSON without parsing or rewriting what stays as it is."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw
from stringzilla import find

from perwin.wires.values import ELEMENTS, MEMBERS, attempt, load

Members = dict[str, Any]
"""A JSON object whose members are raw, but for those that an edit replaced."""

_OPENING_GUESSES = 3


def raw(value: Any) -> bytes:
    return msgspec.json.encode(value)


def members(value: Any) -> Members:
    """One level of a JSON object. Empty for any other value, which is the provider's to refuse."""
    return dict(value) if isinstance(value, dict) else _open(value, MEMBERS) or {}


def elements(value: Any) -> list[Any]:
    """One level of a JSON array, likewise."""
    return list(value) if isinstance(value, list) else _open(value, ELEMENTS) or []


def _open(value: Any, decoder: msgspec.json.Decoder[Any]) -> Any:
    return attempt(decoder, value) if isinstance(value, Raw) else None


def plain(value: Any) -> Any:
    """A member, fully parsed."""
    return None if value is None else load(raw(value))


def prefixed(value: Any, prefix: str) -> Raw | None:
    """A JSON string, or null, with `prefix` in front. None for any other value."""
    old = raw(value)
    if old == b"null":
        return Raw(raw(prefix))
    return Raw(raw(prefix)[:-1] + old[1:]) if old.startswith(b'"') else None


def openings(array: Any) -> Iterator[tuple[list[Any], memoryview]]:
    """Ever more of an array's first elements, each time with the text of the rest. The last has them all."""
    text, end = memoryview(array if isinstance(array, Raw) else b""), 0
    for _ in range(_OPENING_GUESSES):
        if (end := find(text, b"},{", 2 * end + 1)) < 0:
            break
        if items := attempt(ELEMENTS, bytes(text[: end + 1]) + b"]"):  # Else the guess was inside an element.
            yield items, text[end + 2 : -1]
    yield elements(array), text[:0]


def rejoined(items: list[Any], rest: memoryview) -> Raw:
    """The array that an opening, perhaps edited, and its rest make."""
    return Raw(raw([*items, Raw(rest)] if rest else items))


def edit_first(array: Any, edit: Callable[[Members], bool]) -> Raw | None:
    """The array, once `edit` has accepted and changed one of its objects. None if it accepts none."""
    refused = 0
    for items, rest in openings(array):
        for index in range(refused, len(items)):
            if (opened := members(items[index])) and edit(opened):
                items[index] = opened
                return rejoined(items, rest)
        refused = len(items)
    return None


def lead(owner: Members, key: str, prefix: str) -> bool:
    """Put `prefix` in front of a string member, which may be absent."""
    if (value := prefixed(owner.get(key), prefix)) is not None:
        owner[key] = value
    return value is not None


def without(value: Any, key: str, inside: tuple[str, ...]) -> Any:
    """Remove `key` from an object or a list of them, and from the members named in `inside`, at any depth.

    Tool schemas and tool arguments may use the same word, and are left alone.
    """
    if key.encode() not in raw(value):
        return value
    if items := elements(value):
        return [without(item, key, inside) for item in items]
    if opened := members(value):
        return {k: without(v, key, inside) if k in inside else v for k, v in opened.items() if k != key}
    return value
