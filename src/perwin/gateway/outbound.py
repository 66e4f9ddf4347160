"""Sending requests to providers, on connections that are kept for the next call."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping

from perwin.gateway.connection import Connection
from perwin.gateway.dial import Way, trusted
from perwin.gateway.incoming import Incoming
from perwin.gateway.limits import Limits
from perwin.gateway.routing import Upstream

_IDLE_SECONDS = 15


class Upload:
    """A request's body, which is let go once it is sent."""

    def __init__(self, body: bytes, done: Callable[[bytes], None] = lambda _: None) -> None:
        """`done` is for work on the body that must not delay it. It runs at the first `close`."""
        self.body = body
        self.begun = False
        """Until this is true, the provider can have billed nothing."""
        self._done: Callable[[bytes], None] | None = done

    def close(self) -> None:
        done, body, self._done, self.body = self._done, self.body, None, b""
        if done:
            done(body)


class Outbound:
    """Made and used on the gateway's loop, but for `way_to`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._trust = trusted()
        self._ways: dict[str, Way] = {}
        self._idle: defaultdict[str, dict[Connection, None]] = defaultdict(dict)

    def way_to(self, upstream: Upstream) -> Way:
        """Raises InputError for a proxy that cannot be used."""
        if upstream.url not in self._ways:
            self._ways[upstream.url] = Way(upstream, self._trust, self._limits)
        return self._ways[upstream.url]

    async def connect(self, upstream: Upstream) -> Connection:
        """The one that was used last, or a new one. Raises Failure."""
        idle = self._idle[upstream.url]
        for connection in reversed(idle):
            if connection.ready:
                del idle[connection]
                return connection
        return await self.way_to(upstream).dial()

    def send(
        self,
        connection: Connection,
        method: str,
        upstream: Upstream,
        url: str,
        headers: Mapping[str, str],
        upload: Upload,
    ) -> Incoming:
        way = self.way_to(upstream)
        incoming = connection.request(method, way.target(url), {**way.headers, **headers}, upload.body)
        upload.begun = True
        upload.close()
        return incoming

    def release(self, upstream: Upstream, connection: Connection) -> None:
        if connection.release():
            idle = self._idle[upstream.url]
            idle[connection] = None
            connection.rest(_IDLE_SECONDS, lambda gone: idle.pop(gone, None))
        else:
            connection.close()

    async def close(self) -> None:
        for connection in [connection for idle in self._idle.values() for connection in idle]:
            connection.close()
        await asyncio.sleep(0)  # Sockets close on the loop's next turn.
