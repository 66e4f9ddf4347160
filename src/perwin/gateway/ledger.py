"""The money side of a call: whether it may go, and what it cost."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from perwin.gateway.budget import Budget, Grant, OutOfBudget
from perwin.gateway.lease import Lease
from perwin.gateway.limits import Refusal
from perwin.gateway.routing import Upstream
from perwin.pricing.book import PriceBook, Unpriced
from perwin.pricing.ceiling import Ceiling
from perwin.records.calls import Bounds, Call, CallSent, Provider
from perwin.store.journal import Entry
from perwin.wires.base import Reading, Request
from perwin.wires.forecast import Forecast


@dataclass(kw_only=True)
class Ticket:
    """One call's entry in the ledger, from before it is forwarded."""

    lease: Lease
    run_id: str
    provider: Provider
    upstream: Upstream
    path: str
    role: str | None
    model: str | None
    effort: str | None
    subagent: bool
    id: str = ""
    started: float = 0.0
    grant: Grant | None = None
    free: bool = False
    teaches: bool = False
    """Whether the forecast is to learn from it, which takes time and helps only near the budget's end."""

    @property
    def ceiling_usd(self) -> float | None:
        return 0.0 if self.free else self.grant.usd if self.grant else None


class Ledger:
    """Used from the gateway's loop; `fail` from any thread."""

    def __init__(
        self, prices: PriceBook, budget_usd: float | None, record: Callable[[Entry], None], spent_usd: float
    ) -> None:
        self.budget = Budget(budget_usd, spent_usd)
        self.forecast = Forecast()
        self.exhausted = False
        self.fault: str | None = None
        self._prices = prices
        self._record = record
        self._cards: set[str] = set()
        self._pending: dict[tuple[Lease, str], tuple[Ticket, Call]] = {}
        """Background responses that are still running. A trial's get their row once, when they end."""

    async def admit(self, ticket: Ticket, request: Request, keyless: bool) -> None:
        """Reserve the call's worst case, lowering its output limit if need be. Raises Refusal."""
        if math.isinf(self.budget.limit_usd):
            return
        if ticket.lease.out_of_budget:
            raise Refusal("The budget is reached, and this trial is over.", noted=False)

        def ceiling(bounds: Bounds) -> Ceiling:
            if ticket.model is None:
                raise Unpriced("The request names no model, so it cannot be priced. Name one.")
            return self._prices.ceiling(ticket.model, ticket.upstream.url, bounds)

        try:
            ticket.grant = await self.budget.reserve(
                ceiling(request.bounds()), lambda: ceiling(self.forecast.bounds(request)), ticket.lease.held
            )
        except Unpriced as error:
            if not (keyless and ticket.upstream.local) or self._has_card(ticket):
                raise Refusal(str(error)) from None
            ticket.free = True
        except OutOfBudget as error:
            self._cut(ticket.lease)
            raise Refusal(str(error), noted=False) from None
        ticket.teaches = ticket.grant is not None and self.budget.is_near(ticket.grant)
        if ticket.grant and ticket.grant.output_limit is not None:
            request.limit_output(ticket.grant.output_limit)

    def send(self, ticket: Ticket) -> None:
        """Journal that the call is about to go. Raises Refusal if that cannot be done."""
        ticket.id, ticket.started = secrets.token_hex(8), time.monotonic()
        if not self.fault:
            self._write(
                CallSent(
                    id=ticket.id,
                    ts=time.time(),
                    run_id=ticket.run_id,
                    provider=ticket.provider,
                    path=ticket.path,
                    role=ticket.role,
                    model=ticket.model,
                    ceiling_usd=ticket.ceiling_usd,
                )
            )
        if self.fault:
            raise Refusal(self.fault, noted=False)

    def settle(self, ticket: Ticket, status: int, reading: Reading) -> None:
        """Price the call, charge it and journal it."""
        call, cards = self._prices.price(_row(ticket, status, reading), ticket.upstream.url)
        if not call.settled:
            call.ceiling_usd = ticket.ceiling_usd
            if reading.unanswered and ticket.grant:
                call.ceiling_usd = ticket.grant.prompt_usd if call.cost_usd is None else call.cost_usd
        self.budget.spent_usd += call.charge_usd
        # Some servers call an answer complete even though it ran into the limit.
        limit = ticket.grant.output_limit if ticket.grant else None
        if limit is not None and (reading.cut or call.output_tokens == limit):
            self._cut(ticket.lease)
        for card in cards:
            if card.model not in self._cards:
                self._cards.add(card.model)
                self._write(card)
        key = (ticket.lease, reading.response_id or "")
        if reading.pending and reading.response_id and key not in self._pending:
            self._pending[key] = (ticket, call)
            if ticket.lease.trial_id is not None:
                return
        self._file(ticket, call)

    def collect(self, lease: Lease, response_id: str, status: int, reading: Reading) -> None:
        """Settle a background response, the first time that a poll shows its usage."""
        if status == 200 and reading.complete and (entry := self._pending.pop((lease, response_id), None)):
            ticket, queued = entry
            if lease.trial_id is None:  # A proxy's log has a row for it already.
                ticket.id = secrets.token_hex(8)
            self.budget.spent_usd -= queued.charge_usd
            self.settle(ticket, status, reading)

    def close(self, lease: Lease) -> None:
        """Journal a trial's background responses whose end was never seen."""
        for key in [key for key in self._pending if key[0] is lease]:
            self._file(*self._pending.pop(key))

    def release(self, ticket: Ticket) -> None:
        if ticket.grant:
            self.budget.release(ticket.grant)

    def fail(self, what: str, error: Exception) -> None:
        cause = (error.strerror or error) if isinstance(error, OSError) else type(error).__name__
        self.fault = self.fault or (
            f"{what} could not be written ({cause}), so no more calls are forwarded. "
            "Check the disk's free space and the folder's permissions."
        )

    def _has_card(self, ticket: Ticket) -> bool:
        """A model that lacks only one rate must not turn free."""
        try:
            self._prices.card(ticket.model or "", ticket.upstream.url)
        except Unpriced:
            return False
        return True

    def _file(self, ticket: Ticket, call: Call) -> None:
        ticket.lease.add(call)
        self._write(call)

    def _cut(self, lease: Lease) -> None:
        self.exhausted = True
        lease.cut()

    def _write(self, entry: Entry) -> None:
        try:
            self._record(entry)
        except OSError as error:
            self.fail("The record of calls", error)


def _row(ticket: Ticket, status: int, reading: Reading) -> Call:
    usage = reading.usage
    return Call(
        id=ticket.id,
        ts=time.time(),
        run_id=ticket.run_id,
        provider=ticket.provider,
        path=ticket.path,
        status=status,
        latency_ms=round((time.monotonic() - ticket.started) * 1000),
        role=ticket.role,
        model=ticket.model,
        served_model=reading.served_model,
        input_tokens=usage.input if usage else None,
        cache_read_input_tokens=usage.cache_read if usage else None,
        cache_creation_input_tokens=usage.cache_write if usage else None,
        cache_creation_long_tokens=usage.cache_write_long if usage else None,
        output_tokens=usage.output if usage else None,
        reasoning_tokens=usage.reasoning if usage else None,
        searches=usage.searches if usage else 0,
        stop_reason=reading.stop_reason,
        complete=reading.complete,
        cost_usd=None,
        parts=reading.parts,
        service_tier=reading.service_tier,
        speed=reading.speed,
        region=reading.region,
        provider_cost_usd=reading.provider_cost_usd,
        free=ticket.free,
        error=reading.error,
        throttled=reading.throttled,
        broken=reading.broken,
        effort=ticket.effort,
        subagent=ticket.subagent,
    )
