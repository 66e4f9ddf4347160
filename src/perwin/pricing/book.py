"""The prices of one run: the table on one date, under the spec's own lines."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec.structs import replace

from perwin.pricing.ceiling import Ceiling, ceiling
from perwin.pricing.cost import MissingRate, call_cost, list_price, speed_on, steps_of, tier_of
from perwin.pricing.overrides import advice, lines_for, overridden
from perwin.records.calls import Bounds, Call
from perwin.records.errors import InputError
from perwin.records.rates import RateCard, Rates

_AT = " at "
_MAX_UNKNOWN_NAMES = 10_000


class Unpriced(InputError):
    """A rate is not known. The message shows the `prices` line to add."""


class PriceBook:
    """Also remembers how calls were really billed, so that later ceilings allow for the same."""

    def __init__(self, overrides: Mapping[str, Rates], at: datetime, known: Iterable[RateCard] = ()) -> None:
        self._overrides = dict(overrides)
        self._at = at
        self._cards = {card.model: card for card in known}
        self._unknown: set[str] = set()
        self._sellers: dict[str, str | None] = {}
        self._billed: dict[str, set[tuple[str, str | None, str | None]]] = {}
        self._gaps: dict[str, str] = {}

    @property
    def version(self) -> str:
        from importlib.metadata import version

        return f"genai-prices {version('genai-prices')}"

    def card(self, model: str, upstream: str | None = None) -> RateCard:
        """The rates of `model`, or of an earlier card's name. Raises Unpriced.

        The seller follows from `upstream` alone, since any wire can carry any maker's model.
        """
        card = self._find(self._name(model, upstream))
        if card is None:
            raise Unpriced(advice(model.partition(_AT)[0], None))
        return card

    def ceiling(self, model: str, upstream: str | None, bounds: Bounds) -> Ceiling:
        """Raises Unpriced if the call could not be priced once it was made."""
        card = self.card(model, upstream)
        if card.model in self._gaps:
            raise Unpriced(self._gaps[card.model])
        others = [self.card(other, upstream) for other in bounds.other_models]
        try:
            self._check_rates(card, bounds)
            runs = [self._billings(card, bounds)] * bounds.passes
            runs += [self._billings(other, bounds) for other in others]
            return ceiling(bounds, runs, card)
        except MissingRate as gap:
            raise Unpriced(self._advice(gap)) from None

    def price(self, call: Call, upstream: str | None = None) -> tuple[Call, list[RateCard]]:
        """The call with its cost, and the cards that it takes to compute that again."""
        asked = self._name(call.model or call.served_model or "", upstream)
        main = self._billed_name(asked, call, upstream)
        own = call.served_model or call.model
        names = [main if part.model == own else self._name(part.model, upstream) for part in call.parts]
        parts = tuple(
            replace(p, priced_as=None if n == p.model else n) for p, n in zip(call.parts, names, strict=True)
        )
        call = replace(call, priced_as=None if main == call.model else main or None, parts=parts)
        cards = {name: card for name in (main, *names) if (card := self._find(name))}
        call.cost_usd = call_cost(call, cards)
        if call.usage and call.cost_usd is None:
            try:
                list_price(call, cards)
            except MissingRate as gap:
                call.unpriced = self._advice(gap)
                if asked in self._cards:
                    self._gaps[asked] = call.unpriced
        elif call.cost_usd and main in cards and asked in self._cards and call.provider_cost_usd is None:
            self._billed.setdefault(asked, set()).add((main, call.service_tier, call.region))
        return call, list(cards.values())

    def _name(self, model: str, upstream: str | None) -> str:
        if upstream and upstream not in self._sellers:
            from perwin.pricing.table import seller_of

            self._sellers[upstream] = seller_of(upstream)
        seller = upstream and self._sellers[upstream]
        return f"{model}{_AT}{seller}" if seller and model else model

    def _find(self, name: str) -> RateCard | None:
        if name not in self._cards and name not in self._unknown:
            from perwin.pricing.table import look_up

            model, _, seller = name.partition(_AT)
            if name and (
                card := overridden(model, look_up(model, seller or None, self._at), self._overrides)
            ):
                self._cards[name] = replace(card, model=name)
            elif len(self._unknown) < _MAX_UNKNOWN_NAMES:
                self._unknown.add(name)
        return self._cards.get(name)

    def _billed_name(self, asked: str, call: Call, upstream: str | None) -> str:
        """The served model, if it is known to be another and the user did not price the one asked for."""
        if call.served_model in (None, call.model) or call.free:
            return asked
        served, own = self._find(self._name(call.served_model or "", upstream)), self._find(asked)
        if served is None or (own and own.source == served.source):
            return asked
        return asked if lines_for(call.model or "", self._overrides) and not call.parts else served.model

    def _billings(self, card: RateCard, bounds: Bounds) -> list[tuple[RateCard, str]]:
        """Every card and tier that a run of the model may turn out to be billed on."""
        # Until a response shows the account's defaults, they may be the dearest that an account can set.
        if not (possible := self._billed.get(card.model)):
            tiers = [None, *("priority" for step in card.steps if step.tier == "priority" and not step.above)]
            possible = {(card.model, tier, region) for tier in tiers for region in (None, *card.regions)}
        billings = [(card, "")]
        for name, tier, region in {(card.model, None, None), *possible}:
            billed = self._cards[name]
            speed = speed_on(billed, bounds.speed)
            billing = billed, tier_of(bounds.service_tier or tier, speed, bounds.region or region)
            if billing not in billings:
                billings.append(billing)
        return billings

    def _check_rates(self, card: RateCard, bounds: Bounds) -> None:
        """Claude is sure to bill the cache markers that it is sent. Other models may ignore them."""
        tier = tier_of(bounds.service_tier, bounds.speed, bounds.region)
        rates = steps_of(card, tier)[0][1]
        if "claude" in card.model and bounds.cache_write != "none" and not card.model.endswith("openrouter"):
            for rate in ("cache_read", "cache_write_long" if bounds.cache_write == "long" else "cache_write"):
                if getattr(rates, rate) is None:
                    raise MissingRate(card.model, tier, rate)

    def _advice(self, gap: MissingRate) -> str:
        return advice(gap.model.partition(_AT)[0], self._cards.get(gap.model), gap.tier, gap.rate)
