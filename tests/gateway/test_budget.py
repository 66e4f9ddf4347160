"""The budget is hard, fair, and nearly all usable."""

import asyncio
import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from gateway.rig import (
    CHAT,
    GEMINI,
    KEY,
    MESSAGES,
    RESPONSES,
    SSE,
    START,
    answer,
    begin,
    call,
    event,
    message,
    policy,
    receive,
    running,
    until,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from perwin.demo.provider.script import Reply
from perwin.demo.provider.server import ScriptedProvider
from perwin.gateway.budget import Budget, OutOfBudget
from perwin.pricing.ceiling import Ceiling
from perwin.records.calls import Call
from perwin.records.rates import Rates

ticks = st.integers(0, 30)
wishes = st.tuples(st.floats(0, 1), st.integers(1, 64_000), st.floats(0, 1), ticks, ticks, st.none() | ticks)


@settings(max_examples=150)
@given(st.floats(0.01, 20), st.lists(wishes, min_size=1, max_size=64))
def test_any_schedule_stays_in_budget_ends_and_serves_in_order(limit, calls):
    arrived, served, in_flight = [], [], {}

    async def pause(count):
        for _ in range(count):
            await asyncio.sleep(0)

    async def make(budget, number, prompt_usd, output, used, arrival, duration, patience):
        ceiling = Ceiling(
            prompt_usd=prompt_usd, token_usd=25e-6, max_output=output, highest_limit=output, lowest_limit=1
        )

        async def leave(task):
            await pause(patience)
            if number not in served:
                task.cancel()

        await pause(arrival)
        arrived.append(number)
        leaving = patience is not None and asyncio.create_task(leave(asyncio.current_task()))
        try:
            grant = await budget.reserve(ceiling, lambda: ceiling, nullcontext)
        except OutOfBudget:
            assert not in_flight
            assert budget.spent_usd + ceiling.usd(1) > limit - 1e-8
            return
        finally:
            if leaving:
                leaving.cancel()
        assert grant.output_limit is None or not in_flight
        served.append(number)
        in_flight[number] = ceiling.usd(grant.output_limit)
        assert budget.spent_usd + math.fsum(in_flight.values()) <= limit
        await pause(duration)
        budget.spent_usd += used * in_flight.pop(number)
        budget.release(grant)

    async def run():
        budget = Budget(limit, 0.0)
        tasks = [asyncio.create_task(make(budget, number, *wish)) for number, wish in enumerate(calls)]
        _, stuck = await asyncio.wait(tasks, timeout=60)
        assert not stuck
        assert [task.exception() for task in tasks if not task.cancelled() and task.exception()] == []

    asyncio.run(run())
    assert served == [number for number in arrived if number in served]


@pytest.mark.parametrize(
    ("path", "body", "target"),
    [
        (MESSAGES, message("claude-haiku-4-5", max_tokens=8000), "claude-opus-4-7"),
        (CHAT, {"model": "cheap", "messages": [], "stream": True}, "gpt-5.5"),
        (RESPONSES, {"model": "cheap", "input": "Go", "max_output_tokens": 9000}, "gpt-5.5"),
        (
            GEMINI,
            {"contents": [{"parts": [{"text": "Go"}]}], "generationConfig": {"maxOutputTokens": 9000}},
            "gemini-4-argon",
        ),
    ],
)
def test_64_greedy_callers_under_a_rewrite_spend_most_of_the_budget_and_no_more(path, body, target):
    def trial(number):
        lease = gateway.open(str(number), policy(provider.url, rewrite={"*": target}), None)
        while call(lease, body, path).status == 200:
            pass
        return gateway.close(lease)

    with (
        ScriptedProvider(lambda _: Reply("x", output_tokens=100_000, delay=0.005), KEY) as provider,
        running(budget=20) as gateway,
        ThreadPoolExecutor(64) as pool,
    ):
        trials = list(pool.map(trial, range(64)))
    rows = [row for traffic in trials for row in traffic.calls]
    assert sum(row.output_tokens for row in rows) == provider.total.output
    assert 19 < sum(row.cost_usd for row in rows) <= 20
    assert gateway.exhausted
    assert {(traffic.cut_by_budget, traffic.refusals) for traffic in trials} == {(True, ())}


def test_with_room_64_calls_are_in_flight_at_once_and_untouched(gateway, provider):
    everyone = threading.Barrier(64)
    provider.behave = lambda peer: (everyone.wait(60), peer.reply(answer()))
    leases = [gateway.open(str(number), policy(provider.url), None) for number in range(64)]
    connections = [begin(lease, message(max_tokens=64_000)) for lease in leases]
    assert {receive(connection).status for connection in connections} == {200}
    assert {json.loads(seen.body)["max_tokens"] for seen in provider.seen} == {64_000}
    assert {(len(t.calls), t.held_seconds) for t in map(gateway.close, leases)} == {(1, 0)}


def coding_agent(model, trial):
    """Requests of 88 KB and growing, with moving cache markers and 64,000 output tokens each."""
    draw, mark = random.Random(0), {"cache_control": {"type": "ephemeral"}}

    def prose(size):
        return "\n\n".join(draw.randbytes(100).hex() for _ in range(size // 200))

    tools = [{"name": f"t{n}", "description": prose(4000), "input_schema": {}} for n in range(12)]
    system = [
        {"type": "text", "text": f"{prose(28_000)}\n\nFolder: /work/{trial}\n\n{prose(10_000)}", **mark}
    ]
    draw.seed(trial + 1)
    history = []
    while True:
        result = {"type": "text", "text": prose(2000)}
        yield {
            "model": model,
            "max_tokens": 64_000,
            "stream": True,
            "tools": tools,
            "system": system,
            "messages": [*history, {"role": "user", "content": [result | mark]}],
        }
        history += [{"role": "user", "content": [result]}, {"role": "assistant", "content": prose(600)}]


@pytest.mark.parametrize("model", ["claude-sonnet-5", "claude-opus-4-7"])
@pytest.mark.parametrize(("turns", "at_once"), [(1, 1), (8, 1), (8, 8), (1000, 1)])
def test_two_dollars_are_usable_to_80_percent_by_a_coding_agent(model, turns, at_once):
    numbers = iter(range(1000))

    def work(_):
        while not gateway.exhausted:
            number = next(numbers)
            lease = gateway.open(str(number), policy(provider.url, cache="isolated"), None)
            for _, body in zip(range(turns), coding_agent(model, number), strict=False):
                if call(lease, body).status != 200:
                    break
            gateway.close(lease)

    with (
        ScriptedProvider(lambda _: Reply("x", output_tokens=300), KEY) as provider,
        running(budget=2) as gateway,
        ThreadPoolExecutor(at_once) as pool,
    ):
        list(pool.map(work, range(at_once)))
    assert len(provider.log[0].raw) > 88_000
    assert not any(
        entry.stop_reason == "max_tokens" for entry in gateway.entries[:-1] if isinstance(entry, Call)
    )
    assert 1.6 <= gateway.spent_usd <= 2


@pytest.fixture
def crowded(provider):
    """A gateway whose budget is taken up by a call that ends when the event is set."""
    go = threading.Event()
    provider.behave = lambda peer: (go.wait(60), peer.reply(answer()))
    with running(budget=1) as gateway:
        blocker = begin(gateway.open("blocker", policy(provider.url), None), message(max_tokens=64_000))
        until(lambda: provider.seen)
        yield gateway, gateway.open("held", policy(provider.url), None), go
        go.set()
        blocker.close()


def test_held_calls_go_whole_when_there_is_room_and_overlapping_holds_count_once(crowded, provider):
    gateway, lease, go = crowded
    started = time.monotonic()
    connections = [begin(lease, message(max_tokens=64_000)) for _ in range(5)]
    until(lambda: lease.held_seconds > 0.3)
    assert len(provider.seen) == 1
    go.set()
    assert [receive(connection).status for connection in connections] == [200] * 5
    traffic = gateway.close(lease)
    assert 0.3 < traffic.held_seconds < time.monotonic() - started
    assert traffic.held_seconds == lease.held_seconds
    assert {json.loads(seen.body)["max_tokens"] for seen in provider.seen} == {64_000}


@pytest.mark.parametrize("how", ["hang-up", "close"])
def test_a_held_call_that_nobody_wants_is_never_sent_and_blocks_nobody(crowded, provider, how):
    gateway, lease, _ = crowded
    connection = begin(lease, message(max_tokens=64_000))
    until(lambda: lease.held_seconds)
    behind = begin(gateway.open("small", policy(provider.url), None), message(max_tokens=5))
    connection.close() if how == "hang-up" else gateway.close(lease)
    until(lambda: len(provider.seen) == 2)
    assert json.loads(provider.seen[1].body)["max_tokens"] == 5
    assert gateway.close(lease).calls == ()
    behind.close()


@pytest.mark.parametrize(
    ("reply", "asked", "cut"),
    [
        (Reply("x", output_tokens=500), 64_000, False),
        (Reply("x", output_tokens=60_000), 64_000, True),
        (Reply("x", output_tokens=60_000), 100, False),
        (Reply("max_tokens must be greater than thinking.budget_tokens", status=400), 64_000, True),
    ],
)
def test_a_trial_is_cut_only_when_the_lowered_limit_stopped_it(reply, asked, cut):
    with ScriptedProvider(lambda _: reply) as provider, running(budget=0.1) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        call(lease, message(max_tokens=asked))
        assert provider.log[0].conversation.max_output <= min(asked, 10_000)
        assert gateway.close(lease).cut_by_budget == lease.out_of_budget == cut


def test_an_answer_as_long_as_the_lowered_limit_was_cut_whatever_the_server_says(provider):
    provider.behave = lambda peer: peer.reply(answer(output_tokens=json.loads(peer.body)["max_tokens"]))
    with running(budget=0.1) as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        call(lease, message(max_tokens=64_000))
        assert gateway.close(lease).cut_by_budget


def test_earlier_spend_counts_and_the_refusal_is_the_one_that_stops_the_agent(provider):
    with running(budget=5, spent=5) as gateway:
        response = call(gateway.open("t", policy(provider.url, refusal_status=401), None))
    assert (response.status, response.headers["x-should-retry"], provider.seen) == (401, "false", [])
    assert gateway.exhausted


@pytest.mark.parametrize("settings", [{"key": KEY}, {"passthrough": True}])
def test_an_unpriced_call_with_a_key_is_refused_with_the_line_to_add(gateway, provider, settings):
    lease = gateway.open("t", policy(provider.url, rewrite={"*": "my-model"}, **settings), None)
    assert call(lease, headers={"authorization": "Bearer mine"}).status == 403
    [refusal] = gateway.close(lease).refusals
    assert "my-model" in refusal
    assert "prices" in refusal
    assert not provider.seen


def test_an_unpriced_call_to_a_keyless_local_server_is_a_disclosed_zero(gateway, provider):
    lease = gateway.open("t", policy(provider.url, key=None), None)
    call(lease, message("my-model"))
    [row] = gateway.close(lease).calls
    assert (row.free, row.cost_usd, row.output_tokens) == (True, 0, 7)


def test_a_price_of_the_users_makes_a_local_model_count(provider):
    provider.behave = lambda peer: peer.reply(answer(model="my-model"))
    with running(prices={"my-*": Rates(input=1000, output=2000)}) as gateway:
        call(gateway.open("t", policy(provider.url, key=None), None), message("my-model"))
    assert gateway.spent_usd == pytest.approx(0.044)


def test_a_local_model_that_lacks_one_rate_is_refused_and_does_not_turn_free(provider):
    provider.behave = lambda peer: peer.reply(answer(model="my-model", service_tier="novel"))
    with running(prices={"my-*": Rates(input=1, output=2)}) as gateway:
        lease = gateway.open("t", policy(provider.url, key=None), None)
        assert [call(lease, message("my-model")).status for _ in range(2)] == [200, 403]


def test_an_answer_that_cannot_be_priced_is_charged_its_ceiling_and_stops_that_model(
    gateway, lease, provider
):
    provider.behave = lambda peer: peer.reply(answer(service_tier="novel"))
    assert [call(lease).status for _ in range(2)] == [200, 403]
    traffic = gateway.close(lease)
    [row] = traffic.calls
    assert row.cost_usd is None
    assert gateway.spent_usd == row.ceiling_usd > 0
    assert "novel" in traffic.refusals[0]


def test_a_background_response_is_charged_its_ceiling_until_a_poll_has_its_usage(gateway, lease, provider):
    queued = {"id": "resp_1", "object": "response", "model": "gpt-5.5", "status": "queued", "usage": None}
    done = queued | {"status": "completed", "usage": {"input_tokens": 100, "output_tokens": 10}}
    replies = iter([queued, queued, done, done])
    provider.behave = lambda peer: peer.reply(json.dumps(next(replies)).encode())
    call(lease, {"model": "gpt-5.5", "input": "Go", "background": True}, RESPONSES)
    spent = []
    for _ in range(3):
        call(lease, path=f"{RESPONSES}/resp_1", method="GET")
        spent.append(gateway.spent_usd)
    [row] = gateway.close(lease).calls
    assert spent[0] > 1
    assert spent[1:] == pytest.approx([0.0008] * 2)
    assert (row.id, row.output_tokens, row.settled) == (gateway.entries[0].id, 10, True)


@pytest.mark.parametrize("closed", [True, False])
def test_a_background_response_that_is_never_polled_is_recorded_at_its_ceiling(provider, closed):
    provider.behave = lambda peer: peer.reply(b'{"id": "resp_1", "status": "queued"}')
    with running() as gateway:
        lease = gateway.open("t", policy(provider.url), None)
        for _ in range(2):
            call(lease, {"model": "gpt-5.5", "input": "Go", "background": True}, RESPONSES)
        assert not closed or len(gateway.close(lease).calls) == 2
    rows = [entry for entry in gateway.entries if isinstance(entry, Call)]
    assert [row.complete for row in rows] == [False] * 2
    assert sum(row.charge_usd for row in rows) == gateway.spent_usd > 2


@pytest.mark.parametrize(
    ("before", "least", "most"),
    [
        (b"", 0.002, 0.003),
        (START, 0.00006, 0.00008),
        (START + event("content_block_start", content_block={"type": "thinking"}), 0.64, 0.71),
    ],
)
def test_overload_before_the_model_begins_is_not_charged_for_output(
    gateway, lease, provider, before, least, most
):
    stream = before + event("error", error={"type": "overloaded_error"})
    provider.behave = lambda peer: peer.reply(stream, content_type=SSE)
    call(lease, message(max_tokens=64_000))
    [row] = gateway.close(lease).calls
    assert (row.throttled, row.complete) == (True, False)
    assert least < gateway.spent_usd == row.ceiling_usd < most
