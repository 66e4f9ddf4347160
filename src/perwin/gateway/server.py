"""The gateway: an HTTP server on loopback, on a thread of its own, behind a synchronous interface."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import uvloop
from aiohttp import web

from perwin.gateway.door import identify, split_path
from perwin.gateway.flight import Flight, Services
from perwin.gateway.lease import Lease, Traffic
from perwin.gateway.ledger import Ledger
from perwin.gateway.limits import Limits, Refusal
from perwin.gateway.outbound import Outbound
from perwin.gateway.relay import error_response
from perwin.gateway.routing import Policy
from perwin.gateway.scribe import Scribe
from perwin.pricing.book import PriceBook
from perwin.records.errors import InputError
from perwin.store.journal import Entry
from perwin.store.transcripts import TranscriptWriter
from perwin.wires.routes import route

T = TypeVar("T")

_HOST = "127.0.0.1"


class _Server(web.Server):
    """Says when a client hangs up, where aiohttp could only cancel the call or do nothing."""

    hung_up: Callable[[web.RequestHandler], None]

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self.hung_up(handler)


class Gateway:
    """Any thread may call these methods, inside `serving`.

    `record` gets a CallSent before each call is forwarded, each RateCard before the first Call that
    needs it, and the Call. Once it raises OSError, nothing more is forwarded.
    """

    def __init__(
        self,
        prices: PriceBook,
        budget_usd: float | None,
        record: Callable[[Entry], None],
        spent_usd: float = 0.0,
        limits: Limits | None = None,
    ) -> None:
        self.port = 0
        self._ledger = Ledger(prices, budget_usd, record, spent_usd)
        self._limits = limits or Limits()
        self._leases: dict[str, Lease] = {}
        self._standing: Lease | None = None

    @property
    def spent_usd(self) -> float:
        """The charges of all calls that have ended."""
        return self._ledger.budget.spent_usd

    @property
    def exhausted(self) -> bool:
        """The budget has refused a call or cut one short: start no more trials."""
        return self._ledger.exhausted

    @property
    def fault(self) -> str | None:
        """Why the journal or a transcript could not be written."""
        return self._ledger.fault

    @contextmanager
    def serving(self, port: int = 0, standing: Policy | None = None) -> Iterator["Gateway"]:
        """On the way out, calls that are still in flight are recorded as they stand.

        With a `standing` policy, any program on this machine may call, under a run tag of its own.
        """
        self._loop = uvloop.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever, name="perwin-gateway", daemon=True)
        thread.start()
        opened = AsyncExitStack()
        try:
            self._call(self._start(port, standing, opened))
            yield self
        finally:
            self._call(opened.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    def open(
        self, trial_id: str, policy: Policy, transcript: Path | None, secrets: Sequence[str] = ()
    ) -> Lease:
        """A base URL and a placebo key for one trial. `secrets` are masked in its transcript."""
        lease = self._lease(trial_id, policy, TranscriptWriter(transcript) if transcript else None, secrets)
        self._leases[lease.token] = lease
        return lease

    def close(self, lease: Lease) -> Traffic:
        """End a lease at once. Waits, within the drain limit, for its calls and its transcript."""
        return self._call(self._close(lease))

    def drain(self, seconds: float) -> None:
        """End every lease, and give the calls in flight this long. Any `close` then returns at once."""
        self._call(self._drain(seconds))

    def _lease(
        self,
        trial_id: str | None,
        policy: Policy,
        transcript: TranscriptWriter | None,
        secrets: Sequence[str],
    ) -> Lease:
        for upstream in policy.upstreams.values():
            self._services.outbound.way_to(upstream)
        return Lease(trial_id, policy, f"http://{_HOST}:{self.port}", transcript, secrets)

    def _call(self, work: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, port: int, standing: Policy | None, opened: AsyncExitStack) -> None:
        opened.push_async_callback(_end_other_tasks)
        outbound = Outbound(self._limits)
        opened.push_async_callback(outbound.close)
        scribe = Scribe(self._limits.transcript_backlog_bytes, self._ledger.fail)
        opened.callback(scribe.close)
        self._services = Services(self._ledger, outbound, scribe, self._limits)
        self._standing = self._lease(None, standing, None, ()) if standing else None
        # aiohttp logs a malformed request with its text, which can hold a key.
        silent = logging.Logger("perwin.gateway", logging.CRITICAL)
        server = _Server(
            self._handle,
            access_log=None,
            logger=silent,
            read_bufsize=8192,
            max_field_size=65536,
        )
        server.hung_up = self._hung_up
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        opened.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, _HOST, port, backlog=4096).start()
        except OSError as error:
            raise InputError(f"Port {port} cannot be used ({error.strerror}). Choose another.") from None
        self.port = runner.addresses[0][1]
        opened.push_async_callback(self._drain, 0.0)

    async def _drain(self, seconds: float) -> None:
        leases, self._leases, self._standing = self._leases.values(), {}, None
        await _abandon(list(self._services.flights.values()), seconds)
        for lease in leases:
            self._ledger.close(lease)

    async def _close(self, lease: Lease) -> Traffic:
        self._leases.pop(lease.token, None)
        await _abandon(
            [f for f in self._services.flights.values() if f.lease is lease], self._limits.drain_seconds
        )
        self._ledger.close(lease)
        await self._services.scribe.flush()
        return lease.traffic()

    async def _handle(self, client: web.BaseRequest) -> web.StreamResponse:
        if not client.transport:  # It hung up before there was a flight to tell.
            return web.Response()
        kind, name, path = split_path(client.rel_url.raw_path)
        found = route(client.method, path, client.headers)
        try:
            lease, run_id = identify(client, kind, name, self._leases, self._standing)
        except Refusal as refusal:
            return error_response(found.dialect, refusal.status or 403, str(refusal))
        flights = self._services.flights
        flight = flights[client.protocol] = Flight(self._services, lease, run_id, found, client)
        try:
            return await flight.answer()
        finally:
            del flights[client.protocol]

    def _hung_up(self, connection: web.RequestHandler) -> None:
        if flight := self._services.flights.get(connection):
            flight.abandon(self._limits.drain_seconds)


async def _end_other_tasks() -> None:
    """aiohttp goes on waiting for the body of a refused request, even when its client has gone."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


async def _abandon(flights: list[Flight], drain_seconds: float) -> None:
    for flight in flights:
        flight.abandon(drain_seconds)
    if flights:
        await asyncio.wait([flight.task for flight in flights])
