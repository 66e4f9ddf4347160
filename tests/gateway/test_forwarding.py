"""What goes through is what was sent."""

import gzip
import json
import socket
import threading
import zlib
from contextlib import ExitStack, closing, contextmanager

import brotli
import pytest
import zstandard
from gateway.rig import (
    CHAT,
    END,
    GEMINI,
    MESSAGES,
    START,
    answer,
    begin,
    call,
    message,
    policy,
    receive,
    running,
    send,
    until,
)

from perwin.records.calls import Call, CallSent
from perwin.records.rates import RateCard
from perwin.store.transcripts import read_transcript

CODECS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}


def test_bytes_headers_and_query_survive_both_ways(gateway, lease, provider, transcript):
    body = b'{ "model":"claude-sonnet-5", "novel": [1.10, "\\u00e9"],\n"max_tokens":5, "messages":[]}'
    headers = [("x-novel", "a"), ("x-novel", "b"), ("retry-after", "3")]
    provider.behave = lambda peer: peer.reply(answer(), headers=headers)
    response = call(lease, body, f"{MESSAGES}?beta=true&q=a%20b+c", {"Anthropic-Beta": "x,y"})
    [seen] = provider.seen
    assert (seen.body, seen.path) == (body, f"{MESSAGES}?beta=true&q=a%20b+c")
    assert (seen.headers["anthropic-beta"], seen.headers["user-agent"]) == ("x,y", None)
    assert (response.body, response.headers.get_all("x-novel")) == (answer(), ["a", "b"])
    gateway.close(lease)
    [kept] = read_transcript(transcript)
    assert (kept.wire, kept.path, kept.request, kept.response) == ("anthropic", MESSAGES, body, answer())
    assert kept.call_id == gateway.entries[-1].id


def slowly(entries):
    def record(entry):
        threading.Event().wait(0.05)
        entries.append(entry)

    return record


def test_a_call_is_journalled_before_it_goes_and_recorded_before_the_next_one_does(provider):
    entries, at_provider = [], []
    provider.behave = lambda peer: (at_provider.append(list(map(type, entries))), peer.reply(answer()))
    with running(record=slowly(entries)) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        call(lease), call(lease)
        assert len(gateway.close(lease).calls) == 2
        assert gateway.spent_usd == 2 * entries[-1].cost_usd == pytest.approx(2 * (30 * 2 + 7 * 10) / 1e6)
    assert at_provider == [[CallSent], [CallSent, RateCard, Call, CallSent]]


def test_a_proxy_writes_its_row_before_the_caller_has_the_end(provider):
    entries = []
    with running(record=slowly(entries), standing=policy(provider.url, passthrough=True)) as gateway:
        receive(send(f"http://127.0.0.1:{gateway.port}{MESSAGES}", message()))
        assert type(entries[-1]) is Call


TEXT = b'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n'
USAGE = b'data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":7}}\n\n'
DONE = b"data: [DONE]\n\n"


@contextmanager
def chat_through_proxy(provider, record=None, **more):
    body = message("gpt-5.5", stream=True, **more)
    with (
        running(record=record, standing=policy(provider.url, passthrough=True)) as gateway,
        closing(send(f"http://127.0.0.1:{gateway.port}{CHAT}", body)) as connection,
    ):
        yield connection.getresponse()


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("done", [DONE, b"data:[DONE]\r\n\r\n", DONE + b": bye\n\n"])
def test_a_proxy_writes_its_row_before_the_caller_has_the_done_event(provider, monkeypatch, asks, done):
    monkeypatch.setattr("perwin.gateway.relay._DONE_SECONDS", 60)
    entries, expected = [], TEXT + USAGE * asks + done

    def behave(peer):
        peer.begin()
        peer.chunk(TEXT + USAGE + done)
        threading.Event().wait(0.1)
        peer.chunk(b"")

    provider.behave = behave
    with chat_through_proxy(provider, entries.append, stream_options={"include_usage": asks}) as response:
        assert response.read(len(expected)) == expected
        assert (type(entries[-1]), entries[-1].output_tokens) == (Call, 7)


def test_a_proxy_does_not_keep_the_done_event_from_a_response_that_goes_on(provider):
    arrived = threading.Event()

    def behave(peer):
        peer.begin()
        peer.chunk(TEXT + USAGE + DONE)
        peer.chunk(b": seen\n\n" if arrived.wait(20) else b": not seen\n\n")
        peer.chunk(b"")

    provider.behave = behave
    with chat_through_proxy(provider) as response:
        assert response.read(len(TEXT + DONE)) == TEXT + DONE
        arrived.set()
        assert response.read() == b": seen\n\n"


def test_a_stream_is_passed_on_as_it_arrives(lease, provider):
    arrived = threading.Event()

    def behave(peer):
        peer.begin()
        peer.chunk(START)
        arrived.wait(60)
        peer.chunk(END)
        peer.chunk(b"")

    provider.behave = behave
    connection = begin(lease, message(stream=True))
    response = connection.getresponse()
    assert response.read(len(START)) == START
    arrived.set()
    assert response.read() == END


@pytest.mark.parametrize(
    ("asked", "resolved"),
    [("claude-haiku-4-5", "claude-sonnet-5"), ("claude-x", "claude-opus-4-7"), ("gpt-5.5", "gpt-5.5")],
)
def test_rewrite_takes_exact_keys_first_then_wildcards_in_order(gateway, provider, asked, resolved):
    rewrite = {"claude-*": "claude-opus-4-7", "c*": "never", "claude-haiku-4-5": "claude-sonnet-5"}
    lease = gateway.open("t", policy(provider.url, rewrite=rewrite), None)
    call(lease, message(asked), CHAT if asked.startswith("gpt") else MESSAGES)
    [row] = gateway.close(lease).calls
    assert (row.role, row.model, json.loads(provider.seen[0].body)["model"]) == (asked, resolved, resolved)


def test_tokens_are_counted_for_the_model_that_a_rewrite_resolves_to(gateway, provider):
    lease = gateway.open(
        "t", policy(provider.url, rewrite={"big": "claude-opus-4-7"}, cache="isolated"), None
    )
    call(lease, message("big"), f"{MESSAGES}/count_tokens")
    assert json.loads(provider.seen[0].body) == message("claude-opus-4-7")


def test_rewrite_reaches_a_model_in_the_url(gateway, provider):
    lease = gateway.open("t", policy(provider.url, rewrite={"gemini-*": "gemini-4-argon"}), None)
    call(lease, {"contents": []}, GEMINI)
    assert provider.seen[0].path == "/v1beta/models/gemini-4-argon:generateContent"


@pytest.mark.parametrize(
    ("base", "asked", "reached"),
    [
        ("/", MESSAGES, MESSAGES),
        ("/v1", MESSAGES, MESSAGES),
        ("/v1/", "/messages", MESSAGES),
        ("/anthropic", MESSAGES, "/anthropic/v1/messages"),
        ("/api/v1", CHAT, "/api/v1/chat/completions"),
        ("/openai", "/chat/completions", "/openai/v1/chat/completions"),
    ],
)
def test_upstreams_and_base_urls_work_with_or_without_v1(gateway, provider, base, asked, reached):
    model = "gpt-5.5" if "chat" in asked else "claude-sonnet-5"
    call(gateway.open("t", policy(provider.url + base), None), message(model), asked)
    assert provider.seen[0].path == reached


@pytest.mark.parametrize("encoding", CODECS)
def test_compressed_requests_and_responses_are_metered(gateway, lease, provider, encoding):
    compress, headers = CODECS[encoding], {"content-encoding": encoding}
    provider.behave = lambda peer: peer.reply(compress(answer()), headers=headers.items())
    body = json.dumps(message()).encode()
    response = call(lease, compress(body), headers=headers | {"accept-encoding": f"{encoding}, novel"})
    [seen] = provider.seen
    assert (seen.body, seen.headers["content-encoding"]) == (body, None)
    assert seen.headers["accept-encoding"] == encoding
    assert (response.body, response.headers["content-encoding"]) == (answer(), None)
    assert gateway.close(lease).calls[0].output_tokens == 7


@pytest.mark.parametrize("encoding", ["identity", "gzip", "zstd"])
def test_requests_and_responses_past_the_limit_are_refused(provider, encoding):
    huge = CODECS.get(encoding, bytes)(json.dumps(message(text=" " * 5_000_000)).encode())
    provider.behave = lambda peer: peer.reply(huge, headers=[("content-encoding", encoding)])
    with running(request_bytes=1_000_000, response_bytes=1_000_000) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        refused = call(lease, huge, headers={"content-encoding": encoding})
        assert (refused.status, provider.seen) == (413, [])
        assert b"limit of 1 MB" in refused.body
        response = call(lease)
        assert not response.whole
        assert len(response.body) <= 1_000_000
        [row] = gateway.close(lease).calls
    assert (row.broken, row.complete, row.charge_usd) == (True, False, row.ceiling_usd)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"", {}, 400),
        (b"[" * 100_000, {}, 400),
        (b"not gzip", {"content-encoding": "gzip"}, 400),
        (b"{}", {"content-encoding": "novel"}, 415),
    ],
    ids=["cut", "empty", "nested", "corrupt", "unknown"],
)
def test_an_unreadable_request_is_refused_in_the_providers_shape(
    gateway, lease, provider, body, headers, status
):
    response = call(lease, body, headers=headers)
    assert (response.status, json.loads(response.body)["type"], provider.seen) == (status, "error", [])
    assert len(gateway.close(lease).refusals) == 1


def test_a_header_that_is_not_text_does_not_break_the_transcript(gateway, lease, transcript):
    assert call(lease, headers={"x-title": b"caf\xe9"}).status == 200
    gateway.close(lease)
    assert [exchange.status for exchange in read_transcript(transcript)] == [200]


def test_a_client_that_expects_100_continue_gets_it(gateway, lease):
    target = lease.base_url.partition(str(gateway.port))[2] + MESSAGES
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as client:
        head = f"POST {target} HTTP/1.1\r\nhost: x\r\nx-api-key: {lease.key}\r\nexpect: 100-continue\r\n"
        client.sendall(f"{head}content-length: 2\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")


def test_probes_and_free_endpoints_leave_no_call_and_no_refusal(gateway, lease, provider):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    assert call(lease, path="/v1/responses", headers=upgrade, method="GET").status == 426
    assert call(lease, path="/api/hello", method="HEAD").status == 404
    assert call(lease, path=f"{MESSAGES}/count_tokens").status == 200
    assert call(lease, path="/v1/models", method="GET").status == 200
    traffic = gateway.close(lease)
    assert (traffic.calls, traffic.refusals, gateway.entries) == ((), (), [])


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/messages/batches", "/v1beta/interactions"])
def test_an_endpoint_that_cannot_be_metered_is_refused_by_name(gateway, lease, provider, path):
    assert call(lease, path=path).status == 403
    assert path in gateway.close(lease).refusals[0]
    assert not provider.seen


@pytest.mark.parametrize("fails_at", [CallSent, Call])
def test_nothing_is_forwarded_once_the_journal_cannot_be_written(provider, fails_at):
    def record(entry):
        if isinstance(entry, fails_at):
            raise OSError(28, "No space left on device")

    with running(record=record) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        statuses = [call(lease).status for _ in range(2)]
    assert statuses == ([403, 403] if fails_at is CallSent else [200, 403])
    assert len(provider.seen) == statuses.count(200)
    assert "No space left" in gateway.fault


def test_a_transcript_that_cannot_be_written_is_a_fault(gateway, provider, tmp_path):
    lease = gateway.open("t", policy(provider.url), tmp_path)
    assert call(lease).status == 200
    until(lambda: gateway.fault)
    assert call(lease).status == 403


def test_a_transcript_reaches_the_disk_while_its_trial_runs(lease, transcript):
    call(lease)
    until(lambda: [exchange.response for exchange in read_transcript(transcript)] == [answer()])


@pytest.mark.parametrize("ending", ["trial", "gateway"])
def test_an_ending_writes_the_transcripts_that_are_gathering(provider, transcript, monkeypatch, ending):
    monkeypatch.setattr("perwin.gateway.scribe.LINGER_SECONDS", 3600)
    with ExitStack() as serving:
        gateway = serving.enter_context(running())
        lease = gateway.open("t", policy(provider.url), transcript)
        call(lease)
        assert not transcript.exists()
        if ending == "trial":
            gateway.close(lease)
        else:
            serving.close()
        assert [exchange.response for exchange in read_transcript(transcript)] == [answer()]


def test_a_full_transcript_backlog_delays_calls_and_loses_none(provider, transcript):
    with running(transcript_backlog_bytes=1) as gateway:
        lease = gateway.open("t", policy(provider.url), transcript)
        connections = [begin(lease, message(text=str(n) * 20_000)) for n in range(20)]
        assert [connection.getresponse().read() for connection in connections] == [answer()] * 20
        gateway.close(lease)
        assert sorted(e.request for e in read_transcript(transcript)) == sorted(s.body for s in provider.seen)
