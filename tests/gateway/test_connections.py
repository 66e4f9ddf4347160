"""HTTP on the provider's side: every way to frame a response, and when a connection is used again."""

import gzip
import json
import socket
import threading
import zlib
from contextlib import suppress
from urllib.parse import urlsplit

import brotli
import pytest
import zstandard
from gateway.rig import (
    END,
    MESSAGES,
    START,
    RawProvider,
    answer,
    begin,
    call,
    event,
    message,
    policy,
    running,
)
from hypothesis import given, settings
from hypothesis import strategies as st

BODY = START + END
SIZED = b"content-length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"transfer-encoding: chunked\r\n\r\n%x%%s\r\n%s\r\n0\r\n%%s\r\n" % (len(BODY), BODY)
OK = b"HTTP/1.1 200 OK\r\n"


def packed(encoding, data):
    return OK + b"content-encoding: %s\r\ncontent-length: %d\r\n\r\n%s" % (encoding, len(data), data)


FRAMINGS = {
    # name: the bytes, whether the provider then closes, and whether the connection may be used again
    "length": (OK + SIZED, False, True),
    "chunks": (OK + CHUNKED % (b"", b""), False, True),
    "extension and trailer": (OK + CHUNKED % (b";a=b", b"content-encoding: gzip\r\n"), False, True),
    "space after a size": (OK + CHUNKED % (b" ", b""), False, True),
    "until closed": (OK + b"\r\n" + BODY, True, False),
    "1.0": (b"HTTP/1.0 200 OK\r\n" + SIZED, False, False),
    "close": (OK + b"Connection: close\r\n" + SIZED, False, False),
    "no reason": (b"HTTP/1.1 200\r\n" + SIZED, False, True),
    "bare line feeds": (b"HTTP/1.1 200 OK\ncontent-length: %d\n\n%s" % (len(BODY), BODY), False, True),
    "hints": (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hints\r\nlink: a\r\n\r\n" + OK + SIZED, False, True),
    "offer of h2": (OK + b"upgrade: h2\r\nconnection: upgrade\r\n" + SIZED, False, True),
    "odd header": (OK + b"x-a: caf\xe9 \x01\r\nx-b:\r\n" + SIZED, False, True),
    "two responses": (OK + SIZED + OK + SIZED, False, None),
    "bytes past the end": (OK + SIZED + b"junk", False, None),
    "gzip members": (packed(b"gzip", gzip.compress(START) + gzip.compress(END)), False, True),
    "zstd frames": (packed(b"ZSTD", zstandard.compress(START) + zstandard.compress(END)), False, True),
    "bare deflate": (packed(b"deflate", zlib.compress(BODY, wbits=-15)), False, True),
}


def writing(data, close=False, cuts=(), ports=None):
    def behave(peer):
        if ports is not None:
            ports.append(peer.client_address[1])
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            peer.wfile.write(data[start:end])
            threading.Event().wait(0.001 if cuts else 0)
        peer.close_connection = close

    return behave


@pytest.fixture(params=["http", "https"])
def provider(request, monkeypatch):
    tls = request.getfixturevalue("tls") if request.param == "https" else None
    if tls:
        monkeypatch.setenv("SSL_CERT_FILE", str(request.getfixturevalue("certificate")))
    with RawProvider(tls=tls) as server:
        yield server


@pytest.fixture
def lease(provider, gateway, transcript):
    """The provider comes first, since the gateway reads whom to trust as it starts."""
    return gateway.open("trial", policy(provider.url), transcript)


@pytest.fixture(scope="module")
def shared():
    with running(budget=None) as gateway:
        yield gateway


@pytest.mark.parametrize("name", FRAMINGS)
def test_every_framing_is_read_and_only_a_clean_connection_is_used_again(lease, gateway, provider, name):
    data, close, reused = FRAMINGS[name]
    ports = []
    provider.behave = writing(data, close, ports=ports)
    for _ in range(2):
        response = call(lease)
        threading.Event().wait(0.1)  # A connection rests before it is used again.
        assert (response.status, response.body, response.whole) == (200, BODY, True)
        assert response.headers["link"] is None
    assert [(row.output_tokens, row.settled) for row in gateway.close(lease).calls] == [(7, True)] * 2
    assert (ports[0] == ports[1]) == bool(reused)


@settings(max_examples=60)
@given(st.sampled_from([name for name in FRAMINGS if FRAMINGS[name][2] is not None]), st.data())
def test_a_framing_may_be_cut_at_any_bytes(shared, name, data):
    response, close, _ = FRAMINGS[name]
    cuts = sorted(data.draw(st.sets(st.integers(1, len(response) - 1), min_size=1, max_size=6)))
    with RawProvider(writing(response, close, cuts)) as provider:
        lease = shared.open("t", policy(provider.url), None)
        assert call(lease).body == BODY
        assert shared.close(lease).calls[0].output_tokens == 7


@settings(max_examples=200)
@given(st.sampled_from(list(FRAMINGS)), st.data())
def test_no_mangled_response_breaks_the_gateway_or_goes_unrecorded(shared, name, data):
    gateway = shared
    response = bytearray(FRAMINGS[name][0])
    for at, byte in data.draw(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 255)), max_size=3)):
        response[at] = byte
    with RawProvider(writing(bytes(response), close=True)) as provider:
        lease = gateway.open("t", policy(provider.url), None)
        call(lease)
        traffic = gateway.close(lease)
    assert (len(traffic.calls), traffic.refusals, gateway.fault) == (1, (), None)


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (OK + SIZED[:-60], "response cut short or corrupt"),
        (OK + b"x-a: " + b"a" * 2_000_000, "unreadable response"),
        (OK + b"content-length: 1\r\n" + SIZED, "unreadable response"),
        (OK + b"content-length: 1\r\n" + CHUNKED % (b"", b""), "unreadable response"),
        (b"HTTP/1.1 100 Go\r\n\r\n", "connection lost"),
    ],
    ids=["short", "endless header", "two lengths", "length and chunks", "only a hint"],
)
def test_a_response_that_cannot_be_trusted_is_charged_its_ceiling(lease, gateway, provider, data, error):
    provider.behave = writing(data, close=True)
    response = call(lease)
    [row] = gateway.close(lease).calls
    assert response.status == 502 or not response.whole
    assert (row.error, row.charge_usd) == (error, row.ceiling_usd)


@pytest.mark.parametrize("parting", [b"", b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"])
def test_a_connection_that_the_provider_gave_up_while_idle_is_not_used(lease, gateway, provider, parting):
    answered, closed = threading.Event(), threading.Event()

    def behave(peer):
        peer.reply(answer())
        answered.wait(60)
        peer.wfile.write(parting) if parting else peer.connection.shutdown(socket.SHUT_WR)
        with suppress(OSError):
            peer.rfile.read(1)
        closed.set()

    provider.behave = behave
    call(lease)
    answered.set()
    assert closed.wait(60)
    assert call(lease).body == answer()


def test_a_provider_that_closes_after_each_response_unannounced_loses_no_call(
    lease, gateway, provider, monkeypatch
):
    monkeypatch.setattr("perwin.gateway.connection._REST_SECONDS", 10)  # Whatever the machine's pauses.

    def behave(peer):
        peer.reply(answer())
        threading.Event().wait(0.005)
        peer.close_connection = True

    provider.behave = behave
    assert {call(lease).status for _ in range(20)} == {200}
    assert all(row.settled for row in gateway.close(lease).calls)


def test_a_request_with_no_body_may_get_an_answer_with_none(lease, provider):
    provider.behave = writing(b"HTTP/1.1 204 No Content\r\n\r\n")
    for method, path in [("GET", "/v1/models"), ("POST", "/v1/responses/r/cancel")]:
        assert call(lease, b"", path, method=method).status == 204
    assert [seen.headers["content-length"] for seen in provider.seen] == [None, "0"]


def test_calls_at_once_never_share_a_connection_or_an_answer(lease, provider):
    together = threading.Barrier(30)

    def behave(peer):
        together.wait(60)
        peer.reply(answer(json.loads(peer.body)["messages"][0]["content"]))

    provider.behave = behave
    for turn in "ab":
        texts = [f"{turn}{number}" for number in range(30)]
        connections = [begin(lease, message(text=text)) for text in texts]
        assert [each.getresponse().read() for each in connections] == list(map(answer, texts))


def flushing(encoding):
    if encoding == "br":
        packer = brotli.Compressor()
        return lambda data: packer.process(data) + packer.flush()
    packer = zstandard.ZstdCompressor().compressobj() if encoding == "zstd" else zlib.compressobj(wbits=31)
    mode = zstandard.COMPRESSOBJ_FLUSH_BLOCK if encoding == "zstd" else zlib.Z_SYNC_FLUSH
    return lambda data: packer.compress(data) + packer.flush(mode)


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_compressed_stream_is_passed_on_as_it_arrives(lease, gateway, provider, encoding, size):
    arrived, pack = threading.Event(), flushing(encoding)
    first = START + event("content_block_delta", delta={"text": "x" * size})

    def behave(peer):
        peer.begin(headers=[("content-encoding", encoding)])
        peer.chunk(pack(first))
        arrived.wait(60)
        peer.chunk(pack(END))
        peer.chunk(b"")

    provider.behave = behave
    response = begin(lease).getresponse()
    assert zlib.crc32(response.read(len(first))) == zlib.crc32(first)
    arrived.set()
    assert response.read() == END
    assert gateway.close(lease).calls[0].settled


def test_a_long_burst_arrives_whole_and_is_metered(lease, gateway, provider):
    events = [START, *(event("content_block_delta", delta={"text": f"{n:0200}"}) for n in range(4000)), END]

    def behave(peer):
        peer.begin()
        for piece in (*events, b""):
            peer.chunk(piece)

    provider.behave = behave
    assert zlib.crc32(call(lease).body) == zlib.crc32(b"".join(events))
    [row] = gateway.close(lease).calls
    assert (row.input_tokens, row.output_tokens, row.settled) == (30, 7, True)


@pytest.fixture
def pauses(monkeypatch):
    """Every small read counts as part of a burst, whatever the machine's speed."""
    monkeypatch.setattr("perwin.gateway.connection._BURST_GAP_SECONDS", 60)
    monkeypatch.setattr("perwin.gateway.connection._BURST_READS", 1)
    return lambda seconds: monkeypatch.setattr("perwin.gateway.connection._PAUSE_SECONDS", seconds)


@pytest.mark.parametrize("name", ["chunks", "until closed"])
def test_a_burst_that_ends_and_closes_during_its_pause_loses_nothing(lease, gateway, provider, pauses, name):
    pauses(0.1)
    data, begun = FRAMINGS[name][0], threading.Event()
    cut = data.index(END)

    def behave(peer):
        peer.wfile.write(data[:cut])
        begun.wait(60)
        peer.wfile.write(data[cut:])
        peer.close_connection = True

    provider.behave = behave
    response = begin(lease).getresponse()
    begun.set()
    assert response.read() == BODY
    [row] = gateway.close(lease).calls
    assert (row.output_tokens, row.settled, row.error) == (7, True, None)


def test_a_paused_burst_holds_up_no_other_call_and_can_be_given_up(lease, gateway, provider, pauses):
    pauses(3600)
    begun = threading.Event()

    def behave(peer):
        if b"burst" not in peer.body:
            return peer.wfile.write(OK + SIZED)
        peer.begin()
        begun.wait(60)
        peer.chunk(BODY)
        return peer.chunk(b"")

    provider.behave = behave
    paused = begin(lease, message(text="burst")).getresponse()
    begun.set()
    assert call(lease).body == BODY
    gateway.drain(0)
    assert [row.error for row in gateway.close(lease).calls] == [None, "abandoned"]
    paused.close()


def test_a_call_that_never_ends_is_cut_at_its_limit(provider):
    def behave(peer):
        peer.begin()
        while True:
            peer.chunk(event("ping"))
            threading.Event().wait(0.01)

    provider.behave = behave
    with running(call_seconds=0.3) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        assert not call(lease).whole
        assert gateway.close(lease).calls[0].error == "stalled"


@pytest.mark.parametrize("silence", [0.0, 0.8])
def test_the_idle_limit_ends_a_connection_only_between_calls(lease, gateway, provider, monkeypatch, silence):
    monkeypatch.setattr("perwin.gateway.outbound._IDLE_SECONDS", 0.5)
    closed = threading.Event()

    def last(peer):
        threading.Event().wait(silence)
        peer.wfile.write(OK + SIZED)
        with suppress(OSError):
            peer.rfile.read(1)
        peer.close_connection = True
        closed.set()

    for behave in (writing(OK + SIZED), last):
        provider.behave = behave
        assert call(lease).body == BODY
        threading.Event().wait(0.1)  # A connection rests before it is used again.
    assert closed.wait(20)
    assert [row.error for row in gateway.close(lease).calls] == [None, None]


def test_a_provider_that_falls_silent_on_a_used_connection_is_given_up(provider, monkeypatch):
    monkeypatch.setattr("perwin.gateway.outbound._IDLE_SECONDS", 0.5)
    with running(stall_seconds=1) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        for data, status in ((OK + SIZED, 200), (b"", 504)):
            provider.behave = writing(data)
            assert call(lease).status == status
            threading.Event().wait(0.1)
        assert [row.error for row in gateway.close(lease).calls] == [None, "stalled"]


def test_a_refusal_that_comes_before_the_request_is_read_reaches_the_client(gateway):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        lease = gateway.open("t", policy(f"http://127.0.0.1:{listener.getsockname()[1]}"), None)
        for _ in range(2):  # The second call needs a connection of its own.
            connection = begin(lease, message(text="x" * 20_000_000))
            listener.settimeout(60)
            with listener.accept()[0] as peer:
                peer.recv(100)
                peer.sendall(b"HTTP/1.1 413 Too large\r\ncontent-length: 2\r\n\r\n{}")
                assert connection.getresponse().status == 413
    assert [row.charge_usd for row in gateway.close(lease).calls] == [0, 0]


def test_an_old_client_gets_a_stream_with_no_chunks(lease, gateway, provider):
    provider.behave = writing(FRAMINGS["chunks"][0], cuts=[100])
    body, target = json.dumps(message()), urlsplit(lease.base_url).path + MESSAGES
    head = f"POST {target} HTTP/1.0\r\nx-api-key: {lease.key}\r\ncontent-length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as client:
        client.sendall((head + body).encode())
        assert client.makefile("rb").read().partition(b"\r\n\r\n")[2] == BODY
