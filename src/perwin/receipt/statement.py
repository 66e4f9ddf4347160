"""What a receipt measured, what it estimated and what it cannot show, in sentences."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from perwin.records.outcome import EXCLUDED
from perwin.records.receipts import Receipt
from perwin.records.text import counted, dollars

_CACHE = {
    "isolated": "Prompt caching was on, and a nonce for each trial was meant to start it cold.",
    "disabled": "Prompt caching was switched off, so costs are above what the same work costs with it on.",
    "shared": "Prompt caches were shared: a trial could be made cheaper by an earlier one, of any arm.",
}
_ENDINGS = {
    "budget": "The budget ended the run before its plan did.",
    "interrupt": "The run was interrupted before its plan ended.",
    "broken": "The run was stopped because its trials could not be measured.",
}


def statement(receipt: Receipt) -> list[str]:
    return [*_money(receipt), *_conditions(receipt), *_course(receipt)]


def _names(names: Iterable[str | None]) -> str:
    return ", ".join(sorted({name or "an unnamed model" for name in names}))


def _money(receipt: Receipt) -> Iterator[str]:
    plan = receipt.run.plan
    calls = [call for row in receipt.trials for call in row.calls]
    if plan.simulated:
        yield "This run is simulated: a scripted provider made up the replies, and nothing was billed."
    yield (
        f"Tokens were read from the provider's responses to {counted(len(calls), 'call')} at the gateway. "
        f"Dollars are estimated from those tokens, at the rates of {plan.price_table} on "
        f"{plan.priced_at[:10]} or the spec's own. They are not an invoice, and know nothing of discounts."
    )
    yield (
        "Cost and time per success are an arm's totals, failures included, over its successes. "
        "Their ratios and 95% intervals are estimates from the paired trials."
    )
    if stated := sum(call.provider_cost_usd is not None for call in calls):
        yield f"For {counted(stated, 'call')}, the cost is the charge that the provider itself stated."
    if free := [call.model for call in calls if call.free]:
        yield f"{counted(len(free), 'call')} to a local server ({_names(free)}) had no price: a $0 cost."
    if searches := sum(call.searches for call in calls):
        yield (
            f"The provider ran {counted(searches, 'web search', 'web searches')}. They are priced at list "
            "rates with no free allowance, and the budget cannot bound them in advance."
        )
    if unsettled := [call for call in calls if not call.settled]:
        in_flight = sum(call.in_flight for call in unsettled)
        most = math.fsum(call.charge_usd - (call.cost_usd or 0.0) for call in unsettled)
        bounded = all(call.ceiling_usd is not None for call in unsettled)
        yield (
            f"The cost of {counted(len(unsettled), 'call')} is not known in full"
            + (f" ({in_flight:,} in flight when the runner died)" if in_flight else "")
            + (
                f". The true spend may be up to {dollars(most)} higher."
                if bounded
                else ". The true spend is higher."
            )
        )
    yield from sorted({call.unpriced for call in calls if call.unpriced})[:5]
    for arm in plan.arms:
        if arm.passthrough:
            yield (
                f"Arm {arm.name} used its own login. Its dollars are imputed at list price, "
                "and calls that it made around the gateway cannot be seen."
            )


def _conditions(receipt: Receipt) -> Iterator[str]:
    plan = receipt.run.plan
    if plan.cache == "disabled" and (hits := sum(row.cache_hits for row in receipt.trials)):
        yield f"Prompt caching was to be off, yet {counted(hits, 'call')} read from a cache."
    else:
        yield _CACHE[plan.cache]
    if warm := sum(row.started_warm for row in receipt.trials):
        yield f"{counted(warm, 'trial')} started warm: the first call read from a cache."
    if plan.sandbox == "none":
        yield (
            "No sandbox was used. Agents had a scrubbed environment and their own HOME, "
            "but could read and write whatever the user can, hidden tests included."
        )
    for arm in plan.arms:
        totals = receipt.arms[arm.name]
        if arm.own_config:
            yield f"Arm {arm.name} ran with the user's own configuration, which this receipt does not record."
        if totals.untreated_trials:
            yield (
                f"In {counted(totals.untreated_trials, 'trial')} of arm {arm.name}, a tool that it is meant "
                f"to use ({', '.join(arm.uses)}) never ran."
            )
        if totals.degraded_trials:
            yield (
                f"In {counted(totals.degraded_trials, 'trial')} of arm {arm.name}, the provider rejected a "
                "rewritten request and the agent sent another, probably with features removed."
            )
    refusals = Counter(reason for row in receipt.trials for reason in row.facts.refusals)
    for reason, trials in refusals.most_common(5):
        yield f"The gateway refused calls in {counted(trials, 'trial')}: {reason}"


def _course(receipt: Receipt) -> Iterator[str]:
    if excluded := [row.observation for row in receipt.trials if row.observation.outcome in EXCLUDED]:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in sorted(Counter(o.outcome for o in excluded).items()))
        spend = dollars(math.fsum(o.cost_usd for o in excluded))
        yield f"Excluded from the comparisons, with their pairs: {kinds}. They spent {spend}."
    if receipt.resumed:
        again = sum(row.superseded for row in receipt.trials)
        yield (
            f"The run was resumed {counted(len(receipt.resumed), 'time')}, and "
            f"{counted(again, 'aborted trial')} started again."
        )
    if receipt.extended:
        yield (
            f"After its first result was seen, the run was extended once, from k = "
            f"{receipt.run.plan.analysis.k} to {receipt.extended.k}."
        )
    if added := receipt.budget_usd - receipt.run.plan.budget_usd:
        yield f"The budget was raised by {dollars(added)} after the run began."
    if receipt.ended is None:
        yield "The run has not ended: it is still going, or its runner died."
    elif receipt.ended.why in _ENDINGS:
        yield f"{_ENDINGS[receipt.ended.why]} {receipt.ended.detail}".strip()
