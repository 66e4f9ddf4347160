"""The user's outbound proxy and certificate settings."""

import asyncio
import os
import socket
import threading
from contextlib import suppress

import pytest
from gateway.rig import HOST, KEY, RawProvider, call, policy, running

from perwin.gateway.connection import Connection
from perwin.records.errors import InputError


@pytest.fixture(autouse=True)
def setenv(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.fixture
def secure(tls):
    with RawProvider(tls=tls) as server:
        yield server


def one_call(url, model=None, **settings):
    with running() as gateway:
        lease = gateway.open("t", policy(url, rewrite=model and {"*": model}, **settings), None)
        return call(lease), gateway.close(lease).calls


def tunnel_to(port):
    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def behave(peer):
        peer.close_connection = True
        with socket.create_connection(("127.0.0.1", port)) as far:
            peer.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(far, peer.connection), daemon=True).start()
            copy(peer.connection, far)

    return behave


def test_an_untrusted_certificate_gets_no_key_and_costs_nothing(secure):
    response, [row] = one_call(secure.url)
    assert (response.status, secure.seen, row.settled, row.cost_usd) == (502, [], True, 0)
    assert b"SSL_CERT_FILE" in response.body


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_the_users_ca_is_trusted(secure, certificate, setenv, name):
    setenv(name, str(certificate))
    assert one_call(secure.url)[0].status == 200


def test_https_is_tunnelled_through_the_proxy_which_never_sees_the_key(secure, certificate, provider, setenv):
    provider.behave = tunnel_to(secure.server_port)
    setenv("SSL_CERT_FILE", str(certificate))
    setenv("HTTPS_PROXY", provider.url.replace("//", "//me:pw@"))
    assert one_call(f"https://{HOST}")[0].status == 200
    [connect], [request] = provider.seen, secure.seen
    assert (connect.path, connect.headers["proxy-authorization"]) == (f"{HOST}:443", "Basic bWU6cHc=")
    assert KEY not in str(connect.headers)
    assert (request.headers["x-api-key"], request.headers["proxy-authorization"]) == (KEY, None)


def test_a_proxy_may_itself_be_reached_over_tls(secure, tls, certificate, setenv):
    setenv("SSL_CERT_FILE", str(certificate))
    with RawProvider(tunnel_to(secure.server_port), tls) as proxy:
        setenv("HTTPS_PROXY", proxy.url)
        assert one_call(f"https://{HOST}")[0].status == 200
    assert secure.seen[0].headers["host"] == HOST


def test_a_certificate_for_another_host_gets_no_key(secure, certificate, provider, setenv):
    provider.behave = tunnel_to(secure.server_port)
    setenv("SSL_CERT_FILE", str(certificate))
    setenv("HTTPS_PROXY", provider.url)
    response, [row] = one_call("https://other.test")
    assert (response.status, secure.seen, row.cost_usd) == (502, [], 0)


@pytest.mark.parametrize("wait", [0, 0.05], ids=["handshake first", "server first"])
def test_a_connection_that_fails_says_how_and_costs_nothing(setenv, monkeypatch, wait):
    async def start_tls(*arguments, start=Connection.start_tls):
        await asyncio.sleep(wait)
        await start(*arguments)

    monkeypatch.setattr(Connection, "start_tls", start_tls)

    def fault(url):
        [row] = one_call(url)[1]
        assert (row.settled, row.cost_usd) == (True, 0)
        return row.error

    assert fault(f"https://{'a' * 64}.test") == "host not found"  # No resolver is asked for so long a name.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

        def babble():
            with listener.accept()[0] as peer:
                peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                peer.makefile("rb").read()

        threading.Thread(target=babble, daemon=True).start()
        assert fault(f"https://127.0.0.1:{port}") == "TLS handshake failed"
        with running(connect_seconds=0.2) as gateway:
            lease = gateway.open("t", policy(f"https://127.0.0.1:{port}"), None)
            assert b"could not connect" in call(lease).body
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        setenv("HTTPS_PROXY", f"127.0.0.1:{deaf.getsockname()[1]}")
        assert fault(f"https://{HOST}") == "outbound proxy unreachable"


@pytest.mark.parametrize("after", [b"", b"junk"])
def test_a_tunnel_that_closes_at_once_costs_nothing(provider, setenv, after):
    def behave(peer):
        peer.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + after)
        peer.connection.shutdown(socket.SHUT_RDWR)

    provider.behave = behave
    setenv("HTTPS_PROXY", provider.url)
    with running() as gateway:
        lease = gateway.open("t", policy(f"https://{HOST}"), None)
        assert {call(lease).status for _ in range(100)} == {502}
    assert (gateway.spent_usd, gateway.fault) == (0, None)


def test_a_proxy_that_says_no_costs_nothing_and_its_login_stays_private(provider, setenv):
    provider.behave = lambda peer: peer.reply(b"", 407)
    setenv("HTTPS_PROXY", provider.url.replace("//", "//me:canary@"))
    response, [row] = one_call(f"https://{HOST}")
    assert (row.error, row.settled, row.broken) == ("outbound proxy answered 407", True, True)
    assert b"canary" not in response.body


def test_plain_http_uses_the_proxy_but_loopback_does_not(provider, setenv):
    setenv("http_proxy", provider.url.removeprefix("http://"))
    one_call(f"http://{HOST}")
    one_call(provider.url)
    assert [seen.path for seen in provider.seen] == [f"http://{HOST}/v1/messages", "/v1/messages"]


def test_an_unpriced_call_is_not_free_off_loopback(provider, setenv):
    setenv("http_proxy", provider.url)
    assert one_call(f"http://{HOST}", "my-model", key=None)[0].status == 403
    assert not provider.seen


def test_an_unusable_proxy_is_refused_before_any_call_unless_no_proxy_exempts_the_host(setenv):
    setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    with running() as gateway, pytest.raises(InputError, match="Set HTTPS_PROXY"):
        gateway.open("t", policy(f"https://{HOST}"), None)
    setenv("NO_PROXY", f"other.test,{HOST}")
    with running() as gateway:
        assert gateway.open("t", policy(f"https://{HOST}"), None).key


def test_an_unusable_ca_file_is_refused_at_the_start(setenv, tmp_path):
    setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "none.pem"))
    with pytest.raises(InputError, match="REQUESTS_CA_BUNDLE"), running():
        pass
