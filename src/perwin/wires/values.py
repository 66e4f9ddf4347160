"""Reading JSON that someone else wrote: any value may be missing, or of the wrong type."""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")

MEMBERS = msgspec.json.Decoder(dict[str, Raw])
ELEMENTS = msgspec.json.Decoder(list[Raw])
MAX_COUNT = 10**9
_MAX_LABEL = 200


class Garbled(ValueError):
    """A count that no provider can mean."""


def load(data: bytes | bytearray | str) -> Any:
    """None for what is not JSON."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        pass
    try:  # Models emit half a surrogate pair or broken UTF-8 now and then, which msgspec refuses.
        return json.loads(data if isinstance(data, str) else data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def attempt(decoder: msgspec.json.Decoder[T], data: bytes | memoryview | Raw) -> T | None:
    """None for what is not JSON of the decoder's shape."""
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        return None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    """A string as it is, nothing as the empty string, and anything else as JSON."""
    if value is None:
        return ""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return str(value if value.isascii() else value.encode(errors="replace").decode())


def label(value: Any) -> str | None:
    """A name or a code, short enough to store."""
    return text(str(value)[:_MAX_LABEL]) or None if type(value) in (str, int) else None


def count(value: Any) -> int:
    """A token count, where absence means zero."""
    if value is None:
        return 0
    if type(value) not in (int, float) or not 0 <= value <= MAX_COUNT or value % 1:
        raise Garbled
    return int(value)


def stated_cost(usage: Any) -> float | None:
    """OpenRouter's charge. With the user's own upstream key, `cost` is only the router's fee."""
    if (cost := at(usage, "cost")) is None:
        return None
    amounts = [cost]
    if at(usage, "is_byok"):
        amounts.append(at(usage, "cost_details", "upstream_inference_cost"))
    if all(type(amount) in (int, float) and 0 <= amount <= MAX_COUNT for amount in amounts):
        return round(float(sum(amounts)), 15)
    return None
