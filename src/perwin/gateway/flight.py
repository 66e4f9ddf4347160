"""The life of one request, from the door to the journal."""

import asyncio
import re
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from aiohttp import web

from perwin.gateway.credentials import Envelope, Mask, maskable
from perwin.gateway.door import read_body
from perwin.gateway.lease import Lease
from perwin.gateway.ledger import Ledger, Ticket
from perwin.gateway.limits import Limits, Refusal
from perwin.gateway.outbound import Outbound, Upload
from perwin.gateway.relay import Relay, error_response
from perwin.gateway.routing import KEY_VARIABLES
from perwin.gateway.scribe import Scribe
from perwin.wires.base import BadRequest, Meter, Reading, Request, Wire
from perwin.wires.routes import WIRES, Route, is_subagent, poll_meter, upstream_url

_COUNTS_TOKENS_AS = {"anthropic": "anthropic", "openai": "openai-responses", "gemini": "gemini"}
_CROWD = 16
_WAY_SECONDS = 0.0003
_BLAMES_THE_LIMIT = re.compile(rb"max_?(output|completion)?_?tokens", re.IGNORECASE)


@dataclass(frozen=True)
class Services:
    """What all flights share."""

    ledger: Ledger
    outbound: Outbound
    scribe: Scribe
    limits: Limits
    turnstile: asyncio.Lock = field(default_factory=asyncio.Lock)
    flights: dict[web.RequestHandler, "Flight"] = field(default_factory=dict)
    """By the client's connection."""

    async def take_turn(self) -> None:
        """A crowd enters one call a turn of the loop, so that its bodies wait in the kernel."""
        if len(self.flights) > _CROWD or self.scribe.behind:
            async with self.turnstile:
                while self.scribe.behind:
                    await self.scribe.flush()
                await asyncio.sleep(0)

    def give_way(self) -> None:
        """Let a client that was just answered run first, unless another call is under way.

        Linux wakes it on the writer's core, where it would wait until the call is metered and recorded.
        """
        if len(self.flights) == 1:
            time.sleep(_WAY_SECONDS)


class Flight:
    """Made and answered in its request's task, which outlives a client that hangs up."""

    def __init__(
        self, services: Services, lease: Lease, run_id: str, route: Route, client: web.BaseRequest
    ) -> None:
        self._services = services
        self.lease = lease
        self._run_id = run_id
        self._route = route
        self._client = client
        self._upstream = lease.policy.upstreams[route.provider]
        self._envelope = Envelope(client.headers.items(), client.rel_url.raw_query_string)
        self._billing = False
        self.task = cast("asyncio.Task[object]", asyncio.current_task())

    def abandon(self, drain_seconds: float) -> None:
        """Nobody wants the answer. If it may be billed, keep reading for a while to learn its cost."""
        if self._billing:
            timer = asyncio.get_running_loop().call_later(drain_seconds, self.task.cancel)
            self.task.add_done_callback(lambda _: timer.cancel())
        else:
            self.task.cancel()

    async def answer(self) -> web.StreamResponse:
        route = self._route
        try:
            self._authorise()
            if route.kind == "metered" and route.wire:
                return await self._meter(route.wire)
            return await self._pass()
        except BadRequest as error:
            return self._refuse(Refusal(str(error), 400))
        except Refusal as refusal:
            return self._refuse(refusal)
        except Exception as error:
            return error_response(route.dialect, 500, self._report_bug(error))

    def _refuse(self, refusal: Refusal) -> web.Response:
        if refusal.noted and self._route.kind != "free":
            self.lease.refused(str(refusal))
        status = refusal.status or self.lease.policy.refusal_status
        return error_response(self._route.dialect, status, str(refusal))

    def _report_bug(self, error: Exception) -> str:
        """Without the error's text, which can hold a key. If money may have gone uncounted, all stops."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"The gateway broke ({type(error).__name__} at {Path(place.filename).name}:{place.lineno}). "
            "Please report this as a bug in perwin."
        )
        self.lease.refused(message)
        if self._billing:
            self._services.ledger.fault = message
            if self._client.transport:  # The response may have begun.
                self._client.transport.close()
        return message

    def _authorise(self) -> None:
        route, upstream = self._route, self._upstream
        if "websocket" in self._client.headers.get("upgrade", "").lower():
            raise Refusal("WebSockets cannot be metered. Use HTTP.", 426, noted=False)
        if route.kind == "refused":
            spends = self._client.method == "POST"
            raise Refusal(route.reason or "", None if spends else 404, noted=spends)
        if self.lease.key is None:
            return
        if upstream.official and not upstream.key:
            raise Refusal(
                f"There is no key for {upstream.host}. Set {KEY_VARIABLES[route.provider]} before you "
                "start perwin, or name the variable that holds it in the arm's `keysFrom`."
            )
        self._envelope.swap(self.lease.key, upstream, route.dialect)

    async def _pass(self) -> web.StreamResponse:
        """Forward a request that starts no work."""
        route, limits = self._route, self._services.limits
        path, body = route.path, await read_body(self._client, limits)
        if route.kind == "free" and body and self.lease.policy.rewrite:
            path, body = self._rewritten(WIRES[_COUNTS_TOKENS_AS[route.dialect]], body)[0].encode()
        relay = Relay(self._client, self._upstream, Upload(body), limits)
        await self._run(relay, path, poll_meter if route.kind == "poll" else None)
        if route.response_id:
            self._services.ledger.collect(self.lease, route.response_id, relay.status, relay.reading())
        return await relay.finish(route.dialect)

    async def _meter(self, wire: Wire) -> web.StreamResponse:
        ledger, limits = self._services.ledger, self._services.limits
        await self._services.take_turn()
        request, ticket = self._edit(wire, await read_body(self._client, limits))
        with ExitStack() as afterwards:
            afterwards.callback(ledger.release, ticket)
            await ledger.admit(ticket, request, keyless=not self._envelope.keys)
            upload = self._depart(wire, request, ticket)
            # A trial's calls are read only through this loop, which records this one before it turns.
            # A proxy's log can be read by the caller as soon as it has its answer.
            proxy, keep = self.lease.trial_id is None, self.lease.transcript is not None
            relay = Relay(self._client, self._upstream, upload, limits, keep, holds_done=proxy)
            try:
                await self._run(relay, ticket.path, request.meter)
                if not proxy:
                    await relay.hurry()
                    self._services.give_way()
            except asyncio.CancelledError:
                relay.give_up()
                raise
            finally:
                reading = self._settle(ticket, relay)
                afterwards.callback(self._remember, request, ticket, relay, reading)
                afterwards.callback(upload.close)
            return await relay.finish(self._route.dialect)

    def _rewritten(self, wire: Wire, body: bytes) -> tuple[Request, str | None]:
        """The request for the model that it resolves to, and the model that it asked for."""
        request = wire.parse(self._route.path, body)
        role = request.model
        if role and (model := self.lease.policy.resolve(role)) != role:
            request.set_model(model)
        return request, role

    def _edit(self, wire: Wire, body: bytes) -> tuple[Request, Ticket]:
        request, role = self._rewritten(wire, body)
        request.set_cache(self.lease.policy.cache, self.lease.nonce, self._upstream.llama_cpp)
        return request, Ticket(
            lease=self.lease,
            run_id=self._run_id,
            provider=self._route.provider,
            upstream=self._upstream,
            path=self._route.path,
            role=role,
            model=request.model,
            effort=request.effort,
            subagent=is_subagent(self._client.headers),
        )

    def _depart(self, wire: Wire, request: Request, ticket: Ticket) -> Upload:
        ticket.path, body = request.encode()
        self._services.ledger.send(ticket)
        self._billing = True

        def sent(body: bytes) -> None:
            if transcript := self.lease.transcript:
                mask, headers = self._mask(), self._envelope.headers
                self._services.scribe.write(
                    len(body),
                    lambda: transcript.request(
                        ticket.id, wire.name, ticket.path, mask.headers(headers), mask.whole(body)
                    ),
                )
            request.release(learning=ticket.teaches)

        return Upload(body, sent)

    async def _run(self, relay: Relay, path: str, meter: Callable[[int, str], Meter] | None) -> None:
        await relay.run(
            self._services.outbound, upstream_url(self._upstream.url, path), self._envelope, meter
        )

    def _settle(self, ticket: Ticket, relay: Relay) -> Reading:
        reading = relay.reading()
        if reading.error:
            reading.error = self._mask().text(reading.error)
        if relay.status == 400 and _BLAMES_THE_LIMIT.search(b"".join(relay.kept)):
            reading.cut = True
        self._services.ledger.settle(ticket, relay.status, reading)
        return reading

    def _remember(self, request: Request, ticket: Ticket, relay: Relay, reading: Reading) -> None:
        if ticket.teaches:
            self._services.ledger.forecast.learn(request, reading)
        if transcript := self.lease.transcript:
            status, mask = relay.status, self._mask(relay.status)
            content_type, body = mask.text(relay.content_type), b"".join(relay.kept)
            self._services.scribe.write(
                len(body),
                lambda: transcript.response(ticket.id, status, content_type, mask.whole(body)),
            )

    def _mask(self, status: int = 200) -> Mask:
        """For what is stored."""
        return Mask([*maskable(self._envelope.keys, status), *self.lease.secrets])
