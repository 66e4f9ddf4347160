"""Reaching a provider, under the user's proxy and certificate settings."""

import asyncio
import os
import socket
import ssl
import urllib.request
from base64 import b64encode

import aiohappyeyeballs
from yarl import URL

from perwin.gateway.connection import Connection
from perwin.gateway.incoming import Failure
from perwin.gateway.limits import Limits
from perwin.gateway.routing import Upstream
from perwin.records.errors import InputError

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NEXT_ADDRESS_SECONDS = 0.25


class Way:
    """How requests get to one upstream."""

    def __init__(self, upstream: Upstream, trust: ssl.SSLContext, limits: Limits) -> None:
        """Raises InputError for a proxy that cannot be used."""
        self._url = URL(upstream.url)
        self._proxy = _proxy(upstream)
        self._trust = trust
        self._limits = limits
        self._tunnels = self._proxy is not None and self._url.scheme == "https"
        self._login = _login(self._proxy) if self._proxy else {}
        self.headers = {"host": self._url.host_port_subcomponent or ""}
        """For every request."""
        if self._proxy and not self._tunnels:
            self.headers |= self._login

    def target(self, url: str) -> str:
        """As the request's first line names it."""
        return url if self._proxy and not self._tunnels else url[url.index("/", len("https://")) :]

    async def dial(self) -> Connection:
        """Raises Failure."""
        try:
            async with asyncio.timeout(self._limits.connect_seconds):
                return await self._dial()
        except ssl.SSLCertVerificationError:
            raise Failure("certificate not trusted (name your CA's file in SSL_CERT_FILE)") from None
        except ssl.SSLError:
            raise Failure("TLS handshake failed") from None
        except OSError:
            raise Failure("could not connect") from None

    async def _dial(self) -> Connection:
        first = self._proxy or self._url
        connection = await self._connect(first)
        try:
            if first.scheme == "https":
                await connection.start_tls(self._trust, _name(first))
            if self._tunnels:
                await self._tunnel(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _connect(self, url: URL) -> Connection:
        loop = asyncio.get_running_loop()
        try:
            addresses = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
            opened = await aiohappyeyeballs.start_connection(
                addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
            )
        except (OSError, UnicodeError) as error:
            if self._proxy:
                raise Failure("outbound proxy unreachable") from None
            if isinstance(error, socket.gaierror | UnicodeError):
                raise Failure("host not found") from None
            raise
        _, connection = await loop.create_connection(lambda: Connection(self._limits), sock=opened)
        return connection

    async def _tunnel(self, connection: Connection) -> None:
        place = f"{self._url.host_subcomponent}:{self._url.port}"
        answer = connection.request("CONNECT", place, {"host": place} | self._login)
        try:
            await answer.head()
        finally:
            connection.release()
        if answer.status != 200:
            raise Failure(f"outbound proxy answered {answer.status}")
        await connection.start_tls(self._trust, _name(self._url))


def trusted() -> ssl.SSLContext:
    """The system's certificate authorities, and the user's."""
    context = ssl.create_default_context()
    for name in _CA_VARIABLES:
        if path := os.environ.get(name):
            try:
                context.load_verify_locations(path)
            except OSError:
                raise InputError(
                    f"{name} names {path}, which is not a file of PEM certificates. Correct it or unset it."
                ) from None
    return context


def _name(url: URL) -> str:
    """As a certificate has it."""
    return (url.raw_host or "").rstrip(".")


def _login(proxy: URL) -> dict[str, str]:
    if proxy.user is None and proxy.password is None:
        return {}
    login = f"{proxy.user or ''}:{proxy.password or ''}".encode(errors="surrogateescape")
    return {"proxy-authorization": f"Basic {b64encode(login).decode()}"}


def _proxy(upstream: Upstream) -> URL | None:
    url = URL(upstream.url)
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or upstream.local or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https"):
        raise InputError(
            f"The outbound proxy for {upstream.host} is not an HTTP proxy. "
            f"Set {url.scheme.upper()}_PROXY to an http:// address, or add the host to NO_PROXY."
        )
    return proxy
