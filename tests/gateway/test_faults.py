"""Providers that break and clients that leave: each call is recorded once, as what it was."""

import asyncio
import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead
from urllib.parse import urlsplit

import pytest
from gateway.rig import (
    CHAT,
    END,
    GEMINI,
    MESSAGES,
    RESPONSES,
    START,
    RawProvider,
    answer,
    begin,
    call,
    event,
    message,
    policy,
    receive,
    running,
    send,
    until,
)
from hypothesis import given
from hypothesis import strategies as st

from perwin.records.outcome import classify, observe
from perwin.records.trials import Grade, Slot, Trial
from perwin.store.transcripts import read_transcript

FAILED = Trial(slot=Slot(id="t", arm="a", task="x", trial=1, pair=0), seconds=1, grade=Grade(passed=False))


def after_start(then):
    def behave(peer):
        peer.begin()
        peer.chunk(START)
        then(peer)

    return behave


def hang_up(peer):
    peer.close_connection = True


def stall(peer):
    peer.rfile.read(1)


def overload(peer):
    peer.chunk(event("content_block_start", content_block={"type": "text"}))
    peer.chunk(event("error", error={"type": "overloaded_error"}))
    hang_up(peer)


def corrupt_gzip(peer):
    peer.reply(gzip.compress(answer())[:20] + b"x" * 50, headers=[("content-encoding", "gzip")])


UPGRADE = b"HTTP/1.1 101 Switching\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n"
FAULTS = {
    # name: behaviour, the client's status (None: a cut response), whether the cost is known, the outcome
    "500": (lambda peer: peer.reply(b"oops", 500), 500, True, "crashed"),
    "429": (lambda peer: peer.reply(b"{}", 429), 429, True, "throttled"),
    "401": (lambda peer: peer.reply(b"{}", 401), 401, True, "crashed"),
    "400": (lambda peer: peer.reply(b"max_tokens is too large", 400), 400, True, "failed"),
    "reset": (lambda peer: peer.reset(), 502, False, "crashed"),
    "closed": (hang_up, 502, False, "crashed"),
    "silence": (stall, 504, False, "crashed"),
    "not http": (lambda peer: peer.wfile.write(b"\x00\xff garbage\r\n\r\n"), 502, False, "crashed"),
    "upgrade": (lambda peer: peer.wfile.write(UPGRADE), 502, False, "crashed"),
    "not json": (lambda peer: peer.reply(b"<html>", content_type="text/html"), 200, False, "crashed"),
    "odd encoding": (lambda p: p.reply(b"x", headers=[("content-encoding", "novel")]), 502, False, "crashed"),
    "corrupt gzip": (corrupt_gzip, None, False, "crashed"),
    "stream closed": (after_start(hang_up), None, False, "crashed"),
    "stream reset": (after_start(lambda peer: peer.reset()), None, False, "crashed"),
    "stream stalled": (after_start(stall), None, False, "crashed"),
    "stream garbled": (after_start(lambda peer: peer.wfile.write(b"zz\r\n")), None, False, "crashed"),
    "stream overloaded": (after_start(overload), None, False, "throttled"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_providers_fault_decides_the_outcome_and_is_never_free_unless_known_to_be(provider, name):
    behave, status, known, outcome = FAULTS[name]
    with running(stall_seconds=1 if name in ("silence", "stream stalled") else 60) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        call(lease)
        provider.behave = behave
        response = call(lease, message(stream=True))
        traffic = gateway.close(lease)
    assert response.status == status if status else not response.whole or response.status == 502
    assert len(provider.seen) == 2, "the gateway never retries"
    row = traffic.calls[1]
    assert (classify(FAILED, traffic.calls), row.settled, traffic.cut_by_budget) == (outcome, known, False)
    assert row.charge_usd == 0 if known else row.charge_usd == row.ceiling_usd > 1000 * 10 / 1e6
    assert (observe(FAILED, traffic.calls).unknown_usd > 0) != known
    assert gateway.spent_usd == sum(c.charge_usd for c in traffic.calls)


def test_a_garbled_chunk_that_comes_late_ends_the_call(gateway, lease, provider):
    heard = threading.Event()
    provider.behave = after_start(lambda peer: (heard.wait(60), peer.wfile.write(b"zz\r\n")))
    response = begin(lease).getresponse()
    assert response.read(len(START)) == START
    heard.set()
    with pytest.raises(IncompleteRead):
        response.read()
    [row] = gateway.close(lease).calls
    assert (row.input_tokens, row.broken, row.error) == (30, True, "response cut short or corrupt")


def test_an_empty_encoding_is_no_encoding(gateway, lease, provider):
    provider.behave = lambda peer: peer.reply(answer(), headers=[("content-encoding", "")])
    assert call(lease, headers={"content-encoding": ""}).body == answer()


def test_what_arrived_before_a_cut_reaches_the_client_and_the_meter(gateway, lease, provider):
    def behave(peer):
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        peer.wfile.write(head + b"%x\r\n%s\r\n" % (len(START), START))
        peer.connection.shutdown(socket.SHUT_WR)

    provider.behave = behave
    assert {call(lease).body for _ in range(30)} == {START}
    assert {row.input_tokens for row in gateway.close(lease).calls} == {30}


def test_a_call_that_never_reached_the_provider_is_complete_at_zero(gateway):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        lease = gateway.open("t", policy(f"http://127.0.0.1:{deaf.getsockname()[1]}"), None)
        response = call(lease)
    assert response.status == 502
    assert "could not connect" in json.loads(response.body)["error"]["message"]
    [row] = gateway.close(lease).calls
    assert (row.status, row.complete, row.cost_usd, row.broken, gateway.spent_usd) == (0, True, 0, True, 0)


@pytest.mark.parametrize("started", [False, True], ids=["before the response", "during it"])
def test_what_is_billed_after_a_hang_up_is_recorded(gateway, lease, provider, started):
    gone = threading.Event()

    def behave(peer):
        if not started:
            gone.wait(60)
        peer.begin()
        peer.chunk(START)
        gone.wait(60)
        for piece in (*[event("ping")] * 50, END, b""):
            peer.chunk(piece)

    provider.behave = behave
    connection = begin(lease, message(stream=True))
    until(lambda: provider.seen)
    if started:
        connection.getresponse().close()
    connection.close()
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(gateway.close, lease)
        until(lambda: call(lease, path="/api/hello", method="HEAD").status == 401)
        gone.set()
        [row] = closing.result().calls
    assert (row.output_tokens, row.settled, row.broken) == (7, True, False)


def trickle(peer):
    while True:
        peer.chunk(event("ping"))
        threading.Event().wait(0.01)


@pytest.mark.parametrize(("then", "broken"), [(stall, True), (trickle, False)])
@pytest.mark.parametrize("how", ["hang-up", "close"])
def test_an_abandoned_call_is_read_only_so_long_and_then_charged_its_ceiling(provider, then, broken, how):
    provider.behave = after_start(then)
    with running(drain_seconds=0.6) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        connection = begin(lease, message(stream=True))
        response = connection.getresponse()
        response.read(len(START))
        if how == "hang-up":
            response.close()
            connection.close()
            until(lambda: gateway.spent_usd)
        [row] = gateway.close(lease).calls
    assert (row.input_tokens, row.complete, row.broken) == (30, False, broken)
    assert gateway.spent_usd == row.ceiling_usd


def test_calls_in_flight_are_recorded_when_the_gateway_stops(provider):
    provider.behave = stall
    with running() as gateway:
        connection = begin(gateway.open("t", policy(provider.url), None))
        until(lambda: provider.seen)
    connection.close()
    row = gateway.entries[-1]
    assert (row.usage, row.complete, row.charge_usd) == (None, False, gateway.entries[0].ceiling_usd)


@given(st.data())
def test_no_mangled_request_breaks_the_gateway(mangled, data):
    gateway, lease = mangled
    body = json.dumps(message(tools=[{"name": "t"}], stream=True)).encode()
    path = urlsplit(lease.base_url).path + data.draw(st.sampled_from([MESSAGES, CHAT, RESPONSES, GEMINI]))
    head = f"POST {path}?a=b HTTP/1.1\r\nhost: x\r\nx-api-key: {lease.key}\r\nx-a: b\r\nconnection: close\r\n"
    request = bytearray(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
    for at, byte in data.draw(
        st.lists(st.tuples(st.integers(40, len(request) - 1), st.integers(0, 255)), max_size=3)
    ):
        request[at] = byte
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=0.5) as client, suppress(OSError):
        client.sendall(request)
        assert client.recv(12)[9:] != b"500"
    assert gateway.fault is None


@pytest.fixture(scope="module")
def mangled(tmp_path_factory):
    with RawProvider() as provider, running() as gateway:
        transcript = tmp_path_factory.mktemp("mangled") / "transcript.zst"
        lease = gateway.open("t", policy(provider.url, cache="isolated"), transcript)
        yield gateway, lease
        assert len(gateway.close(lease).calls) == len(list(read_transcript(transcript))) > 0


def test_a_client_that_does_not_read_does_not_keep_its_call_in_flight(gateway, lease, provider):
    provider.behave = lambda peer: peer.reply(answer("x" * 20_000_000))
    connection = begin(lease)
    until(lambda: gateway.spent_usd)
    assert connection.getresponse().read() == answer("x" * 20_000_000)


def test_a_refused_client_that_never_sends_its_body_leaves_no_task_behind():
    with running() as gateway:
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as client:
            client.sendall(b"POST /t/none/v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n")
            assert client.recv(1000).startswith(b"HTTP/1.1 401")
        receive(send(f"http://127.0.0.1:{gateway.port}/"))
    assert not asyncio.all_tasks(gateway._loop)
