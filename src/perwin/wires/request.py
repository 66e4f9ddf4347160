"""What the requests of all wires share: their model, their edits and a bound on their prompt."""

import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Raw
from stringzilla import contains

from perwin.records.calls import Bounds, CacheMode
from perwin.wires.base import BadRequest, Meter
from perwin.wires.media import media_tokens
from perwin.wires.repeats import open_object
from perwin.wires.splice import Members, elements, plain, raw, without
from perwin.wires.values import MAX_COUNT, label

OVERHEAD_TOKENS = 1024
"""Covers what a provider adds to any prompt: its chat template, and its instructions on tool use."""

_ESCAPES = re.compile(rb"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")
_MAX_MODEL_NAME = 200
_LONG_ITEM = 1024
_OPENING_ITEMS = 4
_MOST_PARAGRAPHS = 64
_SEAM = 8
"""Tokens for what stands between two pieces."""


def _open_request(body: bytes, arrays: tuple[str, ...]) -> tuple[Members, Callable[[], None]]:
    """An agent that truncates text can leave half a surrogate pair, which is mended if the body is edited."""
    try:
        return open_object(body, arrays)
    except msgspec.DecodeError:
        mended = _ESCAPES.sub(lambda escape: escape[1] or rb"\ufffd", body)
        return open_object(mended, arrays)


class SplicedRequest(ABC):
    conversation: ClassVar[str]
    """The member that holds the messages."""
    media_marks: ClassVar[tuple[bytes, ...]]
    """A message with none of these holds only text."""
    deferring: ClassVar[tuple[bytes, ...]] = ()
    """Words with which a message brings a deferred tool definition into the prompt."""

    def __init__(self, path: str, body: bytes) -> None:
        try:
            self.fields, self._remember = _open_request(body, (self.conversation, "tools", "system"))
        except (ValueError, RecursionError) as error:
            raise BadRequest(f"The request body is not a JSON object that can be read: {error}") from None
        self.path = path
        self.effort: str | None = None
        self.continues: str | None = None
        self.model: str | None = None
        self._body: bytes | None = body
        self._pieces: dict[int, int | None] | None = None
        self._extras: tuple[Any, dict[int, int | None]] | None = None
        self._fingerprints: Sequence[int] | None = None
        model = self.get("model")
        if model is not None and not (isinstance(model, str) and len(model) <= _MAX_MODEL_NAME):
            raise BadRequest(f"`model` must be a string of at most {_MAX_MODEL_NAME} characters.")
        self.model = label(model)

    @abstractmethod
    def bounds(self) -> Bounds: ...

    @abstractmethod
    def limit_output(self, tokens: int) -> None: ...

    @abstractmethod
    def meter(self, status: int, content_type: str) -> Meter: ...

    @abstractmethod
    def isolate(self, mark: str) -> None:
        """Put `mark` ahead of all that the provider can cache."""

    @abstractmethod
    def disable_cache(self) -> None: ...

    @abstractmethod
    def stored_tokens(self) -> int | None:
        """The most that the prompt gains from what the request only names; None if nothing bounds it."""

    def image_tokens(self) -> int:
        """The most that one picture counts as."""
        return 50_000 if "4o-mini" in (self.model or "") else 30_000

    def get(self, key: str) -> Any:
        return plain(self.fields[key]) if key in self.fields else None

    def put(self, key: str, value: Any) -> None:
        """Replace a member. None changes nothing."""
        if value is not None:
            self.fields[key] = value
            self._body = self._pieces = None

    def remove_everywhere(self, key: str, inside: tuple[str, ...]) -> None:
        try:
            self.fields = without(self.fields, key, inside)
        except RecursionError:
            raise BadRequest("The request's content is nested too deeply.") from None
        self._body = self._pieces = None

    def set_model(self, model: str) -> None:
        if model != self.model:
            self.put("model", model)
            self.model = model

    def set_cache(self, mode: CacheMode, nonce: str, llama_cpp: bool = False) -> None:
        if mode == "isolated":
            self.isolate(f"[{nonce}]\n")
        elif mode == "disabled" and llama_cpp:
            self.put("cache_prompt", False)
        elif mode == "disabled":
            self.disable_cache()

    @property
    def body(self) -> bytes:
        if self._body is None:
            self._body = raw(self.fields)
        return self._body

    def encode(self) -> tuple[str, bytes]:
        return self.path, self.body

    def prompt_tokens(self) -> int | None:
        """No tokenizer makes more than one token of a byte."""
        stored = self.stored_tokens()
        if stored is None or self.continues:
            return None
        extras = self._media().values()
        return (
            None if None in extras else OVERHEAD_TOKENS + stored + len(self.body) + sum(filter(None, extras))
        )

    def _media(self) -> dict[int, int | None]:
        """By its place in the conversation, what a message's media add to its size in bytes."""
        turns = self.fields.get(self.conversation)
        if self._extras is None or self._extras[0] is not turns:
            whole = memoryview(turns) if isinstance(turns, Raw) else raw(turns)
            marks = [mark for mark in self.media_marks if contains(whole, mark)]
            messages = map(raw, elements(turns) or [turns]) if marks else ()
            marked = [
                (n, message) for n, message in enumerate(messages) if any(contains(message, m) for m in marks)
            ]
            self._extras = turns, {n: media_tokens(message, self.image_tokens()) for n, message in marked}
        return self._extras[1]

    def pieces(self) -> dict[int, int | None]:
        if self._pieces is None:
            self._pieces = {fingerprint: size for fingerprint, _, size in self._split()}
        return self._pieces

    def overhead(self, new: frozenset[int]) -> int | None:
        stored = self.stored_tokens()
        if stored is None:
            return None
        if self.deferring and contains(self.body, b'"defer_loading"'):
            split = list(self._split())
            if any(word in piece for each, piece, _ in split if each in new for word in self.deferring):
                stored += sum(len(piece) for _, piece, _ in split if b'"defer_loading"' in piece)
        return OVERHEAD_TOKENS + stored

    def fingerprints(self) -> Sequence[int]:
        if self._fingerprints is not None:
            return self._fingerprints
        return array("q", self.pieces())

    def release(self, learning: bool = True) -> None:
        self._fingerprints = self.fingerprints() if learning else ()
        self._remember()
        self.fields, self._remember = {}, lambda: None
        self._body = self._pieces = self._extras = None

    def _split(self) -> Iterator[tuple[int, bytes, int | None]]:
        """Each piece's fingerprint, which tells repeats apart, its bytes, and the most tokens in it."""
        repeats: dict[int, int] = {}
        for key, value in self.fields.items():
            extras = self._media() if key == self.conversation else {}
            for place, item in enumerate(elements(value) or [value]):
                extra, whole = extras.get(place, 0), raw(item)
                opening = place < _OPENING_ITEMS
                uncut = (
                    extra != 0 or len(whole) < _LONG_ITEM or (key == "tools" and b'"defer_loading"' in whole)
                )
                for piece in [whole] if uncut else _paragraphs(whole, _MOST_PARAGRAPHS * opening):
                    content = hash((key, piece))
                    repeats[content] = repeat = repeats.get(content, 0) + 1
                    yield content ^ repeat, piece, None if extra is None else len(piece) + extra + _SEAM


def _paragraphs(item: bytes, cuts: int) -> list[bytes]:
    """Cut so that a nonce at its start, a cache marker at its end or a folder's name in it changes little."""
    head, _, rest = item.partition(rb"\n")
    middle, _, tail = rest.rpartition(rb"\n")
    return [head, *middle.split(rb"\n\n", cuts), tail]


def whole_number(value: Any, name: str) -> int | None:
    """A limit or a count in a request. One that the budget cannot read is not forwarded."""
    if value is None:
        return None
    if type(value) not in (int, float) or not abs(value) <= MAX_COUNT * 10 or value % 1:
        raise BadRequest(f"`{name}` must be a whole number.")
    return int(value) if value >= 0 else None  # Local servers take -1 for no limit.


def no_off_switch(model: str | None) -> BadRequest:
    return BadRequest(
        f"`cache: disabled` cannot be honoured for {model}: its provider has no way to switch caching off. "
        "Use `cache: isolated`. (llama.cpp has a way, if it is running on this machine when the run starts.)"
    )
