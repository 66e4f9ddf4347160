"""A run's prices, and the checks on the models that its spec names."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from perwin.agents.base import Agent
from perwin.gateway.routing import Policy
from perwin.pricing.book import PriceBook, Unpriced
from perwin.records.rates import RateCard, Rates
from perwin.spec.model import Spec
from perwin.wires.openai.request import can_disable_cache
from perwin.wires.request import no_off_switch


def price_book(spec: Spec, priced_at: str, known: Iterable[RateCard] = ()) -> PriceBook:
    overrides = {glob: Rates(**price.model_dump()) for glob, price in spec.prices.items()}
    return PriceBook(overrides, datetime.fromisoformat(priced_at), known)


def named_cards(spec: Spec, name: str, agent: Agent, policy: Policy, prices: PriceBook) -> Iterator[RateCard]:
    """The rates of the models that an arm names. Refuses one that the gateway would refuse."""
    arm = spec.arms[name]
    models = dict.fromkeys(arm.rewrite.values(), "rewrite")
    if agent.api_model:
        models.setdefault(policy.resolve(agent.api_model), "model")
    upstreams = {p: u for p, u in policy.upstreams.items() if agent.provider in (None, p)}
    any_model = agent.provider == "anthropic" or any(upstream.llama_cpp for upstream in upstreams.values())
    for model, key in models.items():
        if spec.cache == "disabled" and not (any_model or can_disable_cache(model)):
            raise spec.problem("cache", str(no_off_switch(model)))
        refusals = []
        for upstream in upstreams.values():
            try:
                yield prices.card(model, upstream.url)
            except Unpriced as error:
                refusals.append(error)
        if len(refusals) == len(upstreams) and not any(u.local and not u.key for u in upstreams.values()):
            raise arm.problem(key, str(refusals[0]))
