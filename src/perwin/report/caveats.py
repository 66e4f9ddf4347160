"""What a receipt holds that changes how its verdict should be read."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from perwin.records.outcome import EXCLUDED
from perwin.records.receipts import Receipt, TrialRow
from perwin.records.text import counted, dollars
from perwin.records.trials import Observation
from perwin.report.figures import listed, money, one_line

SIMULATED = "SIMULATED: a scripted provider played the models. These figures say nothing about real ones."


def alerts(receipt: Receipt) -> Iterator[str]:
    """What must be read before the verdict."""
    if receipt.run.plan.simulated:
        yield SIMULATED
    ended = receipt.ended
    after = f"after {counted(len(receipt.trials), 'trial')}"
    if ended is None:
        yield f"UNFINISHED: the run has not ended. This is how it stood {after}."
    elif ended.why != "finished":
        cause = {
            "budget": f"the budget of {dollars(receipt.budget_usd)} ran out",
            "interrupt": "the run was interrupted",
            "broken": "the run broke down",
        }[ended.why]
        yield f"CUT SHORT: {cause} {after}. {one_line(ended.detail)}".rstrip()


def untreated(receipt: Receipt) -> Iterator[str]:
    """A clause for each arm with trials in which the tool under test never ran."""
    for pin in receipt.run.plan.arms:
        if missed := receipt.arms[pin.name].untreated_trials:
            arm, tools = one_line(pin.name), " or ".join(map(one_line, pin.uses))
            if missed >= (trials := receipt.analysis.arms[pin.name].trials):
                yield f"{arm} never ran {tools}, so this does not measure its use"
            else:
                yield f"{arm} did not run {tools} in {missed:,} of {counted(trials, 'trial')}"


def undercounted(trials: Iterable[Observation]) -> set[str]:
    """The arms whose figures are lower bounds, since a trial that counts has a call of unknown cost."""
    return {trial.arm for trial in trials if trial.unknown_usd != 0 and trial.outcome not in EXCLUDED}


def footnotes(receipt: Receipt) -> Iterator[str]:
    plan = receipt.run.plan
    unsettled: Counter[str] = Counter()
    warm: Counter[str] = Counter()
    free: Counter[str] = Counter()
    hits: Counter[str] = Counter()
    for row in receipt.trials:
        arm = row.observation.arm
        warm[arm] += row.started_warm
        hits[arm] += row.cache_hits
        unsettled[arm] += sum(not call.settled for call in row.calls)
        free[arm] += sum(call.free for call in row.calls)
    degraded = Counter({arm: totals.degraded_trials for arm, totals in receipt.arms.items()})
    if +unsettled:
        yield f"The cost of {_by_arm(unsettled, 'call')} is not known in full: that spend is a lower bound."
    if +warm:
        yield f"The cache was already warm at the start of {_by_arm(warm, 'trial')}, which lowers the cost."
    if +degraded:
        yield f"In {_by_arm(degraded, 'trial')} the agent went on after a rewritten call was rejected."
    if +free:
        yield f"{_by_arm(free, 'call')} went to a local server with no price, counted as $0."
    if imputed := [one_line(pin.name) for pin in plan.arms if pin.passthrough]:
        yield (
            f"Dollars for {listed(imputed)} are imputed at list price (own login), "
            "and calls made around the gateway cannot be seen."
        )
    if plan.cache == "disabled" and +hits:
        yield f"Caching was to be off, yet {_by_arm(hits, 'call')} read from a cache, which lowers the cost."
    elif plan.cache == "disabled":
        yield "Caching was switched off, so costs are higher than in everyday use and may rank differently."
    if len({totals.efforts for totals in receipt.arms.values() if totals.calls}) > 1:
        efforts = (f"{arm} {'/'.join(totals.efforts) or 'unset'}" for arm, totals in receipt.arms.items())
        yield f"The arms asked for different reasoning effort: {one_line(', '.join(efforts))}."
    if receipt.extended:
        yield f"The run was extended once, from k = {plan.analysis.k} to {receipt.extended.k}."


def exclusions(trials: Iterable[Observation]) -> Iterator[str]:
    by_arm = defaultdict(list)
    for trial in trials:
        if trial.outcome in EXCLUDED:
            by_arm[trial.arm].append(trial)
    for arm, left_out in sorted(by_arm.items()):
        kinds = ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(t.outcome for t in left_out).items())
        spend = money(math.fsum(t.cost_usd for t in left_out), at_least=not all(t.known for t in left_out))
        yield f"Excluded from {one_line(arm)}: {counted(len(left_out), 'trial')} ({kinds}); spend {spend}."


def _by_arm(counts: Counter[str], noun: str) -> str:
    return listed([f"{counted(n, noun)} of {one_line(arm)}" for arm, n in counts.items() if n])


def exclusion_cause(row: TrialRow) -> str | None:
    """Why a trial was excluded, as far as its facts say. None for a trial that counts."""
    trial, outcome = row.facts, row.observation.outcome
    if outcome not in EXCLUDED:
        return None
    causes = (
        trial.aborted and {"budget": "the budget ran out", "interrupt": "interrupted"}[trial.aborted],
        trial.fault,
        trial.signal and f"the agent died of signal {trial.signal}",
        row.calls and row.calls[-1].error and f"the last call ended in {row.calls[-1].error}",
        *trial.refusals,
        "no call was metered" if outcome == "unmetered" else "it was not graded",
    )
    return one_line(str(next(filter(None, causes)))).rstrip(".")
