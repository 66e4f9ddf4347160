"""The receipt: a run's raw rows, and every figure derived from them."""

from msgspec import Struct

from perwin.records.analysis import Analysis
from perwin.records.calls import Call, Usage
from perwin.records.plans import Ended, Extended, Resumed, Started
from perwin.records.rates import RateCard
from perwin.records.trials import Observation, Outcome, Trial


class TrialRow(Struct, kw_only=True, forbid_unknown_fields=True):
    """One trial. `facts` and `calls` are raw; the rest is derived."""

    facts: Trial
    calls: list[Call]
    observation: Observation
    usage: Usage
    uncached_usd: float | None
    """The cost with every cached token repriced as plain input."""
    started_warm: bool
    superseded: bool = False
    """It was aborted, and run again later. The statistics see only the last attempt."""

    @property
    def cache_hits(self) -> int:
        """How many of its calls read from a cache."""
        return sum(bool(call.cache_read_input_tokens) for call in self.calls)


class ArmTotals(Struct, kw_only=True, forbid_unknown_fields=True):
    """An arm over all its trials, the excluded ones too."""

    outcomes: dict[Outcome, int]
    spend_usd: float
    excluded_spend_usd: float
    uncached_cost_per_success: float | None
    usage: Usage
    calls: int
    efforts: tuple[str, ...]
    """The reasoning efforts that its requests carried."""
    untreated_trials: int
    """Compared trials in which a tool that the arm `uses` never ran."""
    degraded_trials: int
    """Trials in which the provider rejected a rewritten request and the agent carried on."""


class Receipt(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    perwin: str
    """The version that wrote it."""
    run: Started
    extended: Extended | None
    resumed: list[Resumed]
    ended: Ended | None
    rates: list[RateCard]
    trials: list[TrialRow]
    budget_usd: float
    spend_usd: float
    arms: dict[str, ArmTotals]
    analysis: Analysis
    statement: list[str]
    """What was measured, what was estimated, and what the receipt cannot show."""
    sha256: str
    """Over all the rest. It shows an edit; it is not a signature."""
