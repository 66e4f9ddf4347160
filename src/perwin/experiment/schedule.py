"""Run what is left of a plan, a few pairs at a time."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from typing import Protocol

from perwin.experiment.desk import RunDesk
from perwin.experiment.estimate import Projection
from perwin.experiment.order import Pair, pairs
from perwin.experiment.plan import Experiment
from perwin.experiment.trial import run_pair
from perwin.gateway.limits import Limits
from perwin.gateway.server import Gateway
from perwin.records.plans import Ended
from perwin.records.trials import Observation
from perwin.store.folder import RunFolder
from perwin.store.history import History
from perwin.store.journal import Journal

_REFRESH_S = 0.25
_DRAIN_S = 5.0
"""After an interrupt, how long calls in flight get to report their usage."""
_SHORTEST_WAIT_S = 20.0
"""After its trial, a call gets as long as the trial had, between this and the gateway's own limit."""


class Watcher(Protocol):
    """Whoever follows a run as it goes."""

    def update(self, trials_done: int, trials_planned: int, spent_usd: float, budget_usd: float) -> None: ...

    def trial(self, observation: Observation) -> None: ...

    def note(self, text: str) -> None: ...


@dataclass(frozen=True)
class Crew:
    """Where pairs run."""

    size: Callable[[], int]
    """How many it can take at once. Asked often, for as long as any pair runs."""
    start: Callable[[Pair], Future[None]]


Hire = Callable[[Experiment, RunDesk], AbstractContextManager[Crew]]


@contextmanager
def local_crew(experiment: Experiment, desk: RunDesk) -> Iterator[Crew]:
    size = experiment.spec.concurrency
    with ThreadPoolExecutor(size, thread_name_prefix="pair") as pool:
        yield Crew(lambda: size, lambda pair: pool.submit(run_pair, experiment.kit, desk, pair))


def carry_out(
    experiment: Experiment, history: History, folder: RunFolder, watcher: Watcher, hire: Hire = local_crew
) -> None:
    """Raises OSError when the run's files cannot be written. The journal is whole even then."""
    plan = experiment.plan
    planned = history.k * len(plan.tasks) * len(plan.arms)
    projection, said = Projection(plan, history), set[str]()
    limits = Limits(
        drain_seconds=min(Limits().drain_seconds, max(_SHORTEST_WAIT_S, experiment.kit.timeout_s))
    )

    def on_trial(observation: Observation, excluded_because: str | None) -> None:
        notes = (excluded_because, projection.add(observation))
        show_progress()
        watcher.trial(observation)
        for note in filter(None, notes):
            if note not in said:
                said.add(note)
                watcher.note(note[0].upper() + note[1:])

    def tick() -> None:
        if desk.interrupted:
            gateway.drain(_DRAIN_S)
        show_progress()

    def show_progress() -> None:
        watcher.update(projection.trials_done, planned, gateway.spent_usd, history.budget_usd)

    with closing(Journal(folder.journal)) as journal:
        gateway = Gateway(experiment.prices, history.budget_usd, journal.append, history.charged_usd, limits)
        desk = RunDesk(experiment, history, folder, journal, gateway, on_trial)
        with gateway.serving(), _interrupts_halt(desk), hire(experiment, desk) as crew:
            try:
                _feed(crew, desk, pairs(plan, history.k), tick)
            except BaseException:
                desk.halt("interrupt")
                raise
        if gateway.fault:
            raise OSError(gateway.fault)
        why, detail = desk.halted or ("finished", "")
        if why != "interrupt" and desk.over(0):  # The halt cost the plan no trial that it needs.
            why = "finished"
        journal.append(Ended(ts=time.time(), why=why, detail=detail))
        journal.sync()


def _feed(crew: Crew, desk: RunDesk, planned: Iterator[Pair], tick: Callable[[], None]) -> None:
    running: set[Future[None]] = set()

    def wait_until(ready: Callable[[int], bool]) -> None:
        while not ready(crew.size()):
            tick()
            for done in wait(running, _REFRESH_S, FIRST_COMPLETED).done:
                running.remove(done)
                done.result()

    for pair in planned:
        wait_until(lambda size: len(running) < max(1, size))
        if desk.halted or desk.over(pair[0].pair):
            break
        if any(desk.wanted(slot) for slot in pair):
            running.add(crew.start(pair))
    wait_until(lambda _: not running)


@contextmanager
def _interrupts_halt(desk: RunDesk) -> Iterator[None]:
    """Ctrl-C, SIGTERM or a hang-up ends the run in good order. The first two, repeated, end it at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    terminals = list(filter(os.isatty, (1, 2)))

    def interrupt(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        desk.halt("interrupt")

    def hang_up(_number: int, _frame: object) -> None:
        """A terminal that closes sends this more than once, and fails every later write."""
        with open(os.devnull, "wb") as nowhere:
            for closed in filterfalse(os.isatty, terminals):
                os.dup2(nowhere.fileno(), closed)
        desk.halt("interrupt")

    handlers = {signal.SIGINT: interrupt, signal.SIGTERM: interrupt, signal.SIGHUP: hang_up}
    before = {n: signal.signal(n, h) for n, h in handlers.items() if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
