"""Usage to dollars, from rate cards alone. The same call and cards always give the same bits."""

import math
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import astuple, replace

from perwin.records.calls import Call, Part, Usage
from perwin.records.rates import RateCard, Rates

Cards = Mapping[str, RateCard]

PER_TOKEN = ("input", "cache_read", "cache_write", "cache_write_long", "output")
_STANDARD = (
    None,
    "standard",
    "default",
    "auto",
    "on_demand",
    "global",
    "not_available",
    "unspecified",
    "traffic_type_unspecified",
)


class MissingRate(LookupError):
    """A card, or one of its tiers or rates, is not known."""

    def __init__(self, model: str, tier: str = "", rate: str | None = None) -> None:
        super().__init__(model, tier, rate)
        self.model, self.tier, self.rate = model, tier, rate


class Breakdown(Struct, frozen=True):
    """Dollars by bucket. `cache_write` holds the shorter lifetime only."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    output: float
    search: float

    @property
    def total(self) -> float:
        return math.fsum(astuple(self))


_NOTHING = Breakdown(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@lru_cache(maxsize=256)
def tier_of(service_tier: str | None, speed: str | None, region: str | None) -> str:
    """As `Step.tier` spells it."""
    return "+".join(name for name in (service_tier, speed, region) if name and name not in _STANDARD)


def steps_of(card: RateCard, tier: str) -> list[tuple[int, Rates]]:
    """A tier's rates, each with the prompt length above which it applies. Raises MissingRate."""
    steps = [(step.above, step.rates) for step in card.steps if step.tier == tier]
    if not tier:
        return [(0, card.rates), *steps]
    if steps:
        return steps
    rest, _, region = tier.rpartition("+")
    if region not in card.regions:
        raise MissingRate(card.model, tier)
    return [(above, scaled(rates, card.regions[region])) for above, rates in steps_of(card, rest)]


def scaled(rates: Rates, factor: float) -> Rates:
    known = {name: rate for name in PER_TOKEN if (rate := getattr(rates, name)) is not None}
    return replace(rates, **{name: round(rate * factor, 10) for name, rate in known.items()})


def billed_parts(call: Call) -> list[Part]:
    whole = Part(call.model or "", call.usage or Usage(), priced_as=call.priced_as)
    return [part for part in call.parts or (whole,) if part.billed and part.usage != Usage()]


def list_price(call: Call, cards: Cards, cached: bool = True) -> Breakdown:
    """What the cards make of a call's counts. Raises MissingRate."""
    priced = [_part_price(call, part, cards, cached) for part in billed_parts(call)] or [_NOTHING]
    return (
        priced[0] if len(priced) == 1 else Breakdown(*map(math.fsum, zip(*map(astuple, priced), strict=True)))
    )


def _part_price(call: Call, part: Part, cards: Cards, cached: bool) -> Breakdown:
    name, usage = part.priced_as or part.model, part.usage
    if (card := cards.get(name)) is None:
        raise MissingRate(name)
    second = call.parts and part.model != (call.served_model or call.model)
    tier = tier_of(call.service_tier, speed_on(card, call.speed) if second else call.speed, call.region)
    rates, prompt = card.rates, usage.prompt
    for above, step in steps_of(card, tier) if tier or card.steps else ():
        rates = step if not above or prompt > above else rates
    if not cached:
        usage = Usage(input=prompt, output=usage.output, searches=usage.searches)

    def dollars(bucket: str, amount: int, per: int = 1_000_000) -> float:
        rate: float | None = getattr(rates, bucket) if amount else 0.0
        if rate is None:
            raise MissingRate(name, tier, bucket)
        return amount * rate / per

    return Breakdown(
        dollars("input", usage.input),
        dollars("cache_read", usage.cache_read),
        dollars("cache_write", usage.cache_write - usage.cache_write_long),
        dollars("cache_write_long", usage.cache_write_long),
        dollars("output", usage.output),
        dollars("search", usage.searches, per=1),
    )


def speed_on(card: RateCard, speed: str | None) -> str | None:
    """For an advisor or a fallback: a model that has no fast mode does not run in it."""
    return speed if speed and any(speed in step.tier.split("+") for step in card.steps) else None


def _listed(call: Call, cards: Cards, cached: bool = True) -> Breakdown | None:
    try:
        return None if call.input_tokens is None else list_price(call, cards, cached)
    except MissingRate:
        return None


def call_cost(call: Call, cards: Cards) -> float | None:
    """The provider's own figure if it stated one. None when counts or rates are missing."""
    if call.provider_cost_usd is not None:
        return call.provider_cost_usd
    if call.free:
        return 0.0
    listed = _listed(call, cards)
    return listed.total if listed else None


def breakdown(call: Call, cards: Cards) -> Breakdown | None:
    """`call_cost` by bucket. A stated charge is split in the proportions of the list price."""
    cost, listed = call_cost(call, cards), _listed(call, cards)
    if cost == 0:
        return _NOTHING
    if cost is None or listed is None or not listed.total:
        return None
    return (
        listed
        if cost == listed.total
        else Breakdown(*(part * cost / listed.total for part in astuple(listed)))
    )


def uncached_cost(call: Call, cards: Cards) -> float | None:
    """The cost with every cached token repriced as plain input."""
    if call.free or not (call.cache_read_input_tokens or call.cache_creation_input_tokens):
        return call_cost(call, cards)
    uncached = _listed(call, cards, cached=False)
    if call.provider_cost_usd is None or uncached is None:
        return uncached.total if uncached else None
    listed = _listed(call, cards)
    return call.provider_cost_usd * uncached.total / listed.total if listed and listed.total else None
