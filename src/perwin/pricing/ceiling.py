"""The most that a request can cost, before it is sent."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from perwin.pricing.cost import steps_of
from perwin.records.calls import Bounds
from perwin.records.rates import RateCard, Rates

WIDEST_WINDOW = 2_100_000
"""Stands in for a context window that is not known."""

# The most that a model writes in one call, which the price table does not say. The first match counts.
_OUTPUT_CAPS = (
    (r"gpt-3|gpt-4(?:-|$)", 4096),
    (r"gpt-4o", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"(?:^|/)o\d", 100_000),
    (r"gpt-5-pro", 272_000),
    (r"gpt-[56].*-chat", 16_384),
    (r"gpt-[56]", 128_000),
    (r"gemini-(?:1|2\.0)", 8192),
    (r"gemini-(?:2\.5|3)", 65_536),
    (r"claude-(?:haiku|sonnet|opus)-4[-.]5", 64_000),
    (r"claude-(?:haiku|sonnet|opus)-(?:4[-.][678]|5)", 128_000),
)
_SAFE_LIMIT = 32_768
"""The highest limit to add for any other model, since a provider refuses one above its own."""
_WRITE_FACTORS = {"none": 1.0, "short": 1.25, "long": 2.5}
"""Over the input rate: the dearest cache writes on sale, for a model whose own rate is not known."""
_ROUNDING = 1 + 1e-9


class Ceiling(Struct, frozen=True, kw_only=True):
    prompt_usd: float
    token_usd: float
    """For each token of the output limit."""
    max_output: int
    highest_limit: int
    lowest_limit: int

    def usd(self, limit: int | None = None) -> float:
        """With the request as it is, or with its output limited."""
        tokens = self.max_output if limit is None else min(limit, self.max_output)
        return (self.prompt_usd + tokens * self.token_usd) * _ROUNDING

    def output_for(self, usd: float) -> int | None:
        """The highest output limit that keeps the call within `usd`. None if there is none."""
        if self.usd(self.highest_limit) <= usd:
            return self.highest_limit
        if self.usd(self.lowest_limit) > usd:
            return None
        return max(self.lowest_limit, math.floor((usd / _ROUNDING**2 - self.prompt_usd) / self.token_usd))


def ceiling(bounds: Bounds, runs: Sequence[Iterable[tuple[RateCard, str]]], card: RateCard) -> Ceiling:
    """`runs` has an entry for each time that a model can run: the cards and tiers that may bill it.

    `card` is the requested model's. Raises MissingRate for a tier that a card lacks.
    """
    cap = _output_cap(card.model)
    most = bounds.max_output if bounds.max_output is not None else cap or card.window or WIDEST_WINDOW
    prompt_usd = token_usd = 0.0
    for index, run in enumerate(runs):
        worst = [_worst(bounds, *billing) for billing in run]
        prompt_usd += max(tokens * reading for tokens, reading, _ in worst)
        token_usd += max(writing for _, _, writing in worst) * bounds.choices
        if index:  # A later run also reads what the earlier ones wrote.
            token_usd += index * max(reading for _, reading, _ in worst)
    fixed = bounds.min_output == 0
    highest = most if bounds.max_output is not None or cap or fixed else min(most // 2, _SAFE_LIMIT)
    return Ceiling(
        prompt_usd=prompt_usd,
        token_usd=token_usd,
        max_output=most,
        highest_limit=highest,
        lowest_limit=highest if fixed else min(bounds.min_output, highest),
    )


@lru_cache(maxsize=256)
def _output_cap(model: str) -> int | None:
    return next((cap for pattern, cap in _OUTPUT_CAPS if re.search(pattern, model)), None)


def _worst(bounds: Bounds, card: RateCard, tier: str) -> tuple[int, float, float]:
    """Prompt tokens, and the dearest price of a prompt token and of an output token."""
    steps = steps_of(card, tier)
    # Some models take more than their listed window, at a higher step.
    window = card.window if card.window and card.window > steps[-1][0] else WIDEST_WINDOW
    tokens = window if bounds.prompt_tokens is None else bounds.prompt_tokens
    reached = [rates for above, rates in steps if tokens > above or not above]
    reading = max(_prompt_rate(rates, bounds.cache_write) for rates in reached)
    return tokens, reading / 1e6, max(rates.output for rates in reached) / 1e6


def _prompt_rate(rates: Rates, write: str) -> float:
    dearest = {"none": rates.input, "short": rates.cache_write, "long": rates.cache_write_long}[write]
    if dearest is None:
        dearest = rates.input * _WRITE_FACTORS[write]
    return max(rates.input, rates.cache_read or 0.0, dearest, (write != "none" and rates.cache_write) or 0.0)
