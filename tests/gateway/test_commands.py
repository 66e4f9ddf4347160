"""The meter, the budget and the cache, through `perwin proxy` and `perwin run` themselves."""

import json
import re
import shlex
import sys
import threading

import msgspec
import pytest
from gateway.rig import SSE, receive, send
from gateway.variations import GEMINI, VARIATIONS
from support.agents import arm, metered, runs
from support.netns import offline

from perwin.demo.provider.script import Reply
from perwin.records.calls import Call

AGENT = """
import json, os, urllib.error, urllib.request
from concurrent.futures import ThreadPoolExecutor

def post(call):
    url = os.environ["ANTHROPIC_BASE_URL"] + call["path"]
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "x-case": call.get("name", "")}
    try:
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(call["body"]).encode(), headers)).read()
    except urllib.error.HTTPError:
        pass

list(ThreadPoolExecutor(AT_ONCE).map(post, CALLS))
"""


def posts(lab, calls, at_once=1, **keys):
    """An arm that makes these calls."""
    (lab.project / "agent.py").write_text(f"CALLS, AT_ONCE = {calls!r}, {at_once}\n{AGENT}")
    return {"cmd": shlex.join([sys.executable, "-IS", "agent.py"]), **keys}


def replaying(line_end):
    def behave(peer):
        case = VARIATIONS[peer.headers["x-case"]]
        peer.reply(case.encoded(line_end), case.status, SSE if isinstance(case.body, list) else "text/json")

    return behave


def check_variations(rows):
    found, expected = {}, {}
    for (name, case), row in zip(VARIATIONS.items(), rows, strict=True):
        call = msgspec.convert(row, Call)
        found[name] = (call.usage, call.complete, call.error, call.cost_usd and round(call.cost_usd * 1e6, 3))
        expected[name] = (case.usage, case.complete, case.error, case.micro_usd and round(case.micro_usd, 3))
    assert found == expected


def test_variations_through_the_proxy_and_its_report(lab, provider):
    provider.behave = replaying("\r\n")
    upstreams = [f"--upstream={name}={provider.url}" for name in ("anthropic", "openai", "gemini")]
    with lab.start("proxy", "--port=0", *upstreams) as proxy:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", proxy.stderr.readline())[0]
            for name, case in VARIATIONS.items():
                assert receive(send(url + case.path, case.request, {"x-case": name})).body == case.encoded(
                    "\r\n"
                )
        finally:
            proxy.terminate()
    check_variations(map(json.loads, (lab.project / "usage.jsonl").read_text().splitlines()))
    total = sum(case.micro_usd or 0 for case in VARIATIONS.values()) / 1e6
    assert f"${total:.2f}" in lab.perwin("report", "usage.jsonl").stdout


def test_variations_through_a_run(lab, provider):
    provider.behave = replaying("\n")
    lab.env |= {name: provider.url for name in lab.env if name.startswith("PERWIN_UPSTREAM")}
    calls = [{"name": name, "path": case.path, "body": case.request} for name, case in VARIATIONS.items()]
    lab.spec(arms={"only": posts(lab, calls)})
    lab.json("run")
    check_variations(lab.calls())
    lab.perwin("verify", lab.folder)


def test_64_calls_in_flight_under_a_rewrite_stay_within_the_budget(lab):
    everyone = threading.Barrier(64)

    def script(conversation):
        if len(lab.provider.log) <= 64:
            everyone.wait(60)
        return Reply("x", output_tokens=100_000)

    lab.script = script
    body = {"model": "claude-haiku-4-5", "max_tokens": 4000, "messages": [{"role": "user", "content": "Go"}]}
    calls = [{"path": "/v1/messages", "body": body}] * 192
    lab.spec(arms={"only": posts(lab, calls, 64, rewrite={"claude-*": "claude-opus-4-7"})}, budgetUsd=10)
    summary = lab.json("run")

    billed = lab.provider.total
    assert not everyone.broken
    assert metered(lab.calls()) == billed
    assert summary["spend_usd"] == pytest.approx((billed.input * 5 + billed.output * 25) / 1e6)
    assert 9.9 < summary["spend_usd"] <= 10
    assert [trial["outcome"] for trial in summary["trials"]] == ["aborted"]


@offline
def test_claude_code_on_opus_uses_most_of_two_dollars(lab):
    lab.script = runs()
    lab.spec(arms={"only": arm("claude-cli", model="claude-opus-4-7")}, budgetUsd=2, k=40, concurrency=2)
    summary = lab.json("run")

    assert summary["ended"] == "budget"
    assert 1.6 <= summary["spend_usd"] <= 2
    assert metered(lab.calls()) == lab.provider.total
    assert {trial["outcome"] for trial in summary["trials"]} == {"passed", "aborted"}


def local_server(name, obeys):
    """It reads from its cache unless it `obeys` llama.cpp's switch."""

    def behave(peer):
        peer.version_string = lambda: name
        off = obeys and peer.body and json.loads(peer.body).get("cache_prompt") is False
        usage = {"prompt_tokens": 90, "completion_tokens": 3, "cached_tokens": 0 if off else 50}
        peer.reply(json.dumps({"choices": [{"finish_reason": "stop"}], "usage": usage}).encode())

    return behave


@pytest.mark.parametrize("obeys", [True, False])
def test_llama_cpp_has_its_cache_disabled_and_a_hit_all_the_same_is_reported(lab, provider, obeys):
    provider.behave = local_server("llama.cpp", obeys)
    calls = [{"path": "/v1/chat/completions", "body": {"model": "smol", "messages": []}}]
    only = posts(lab, calls, upstreams={"openai": provider.url}, rewrite={"*": "smol"})
    lab.spec(arms={"only": only}, cache="disabled")
    said = " ".join(lab.json("run")["statement"])

    assert [call["cache_read_input_tokens"] for call in lab.calls()] == [0 if obeys else 50]
    assert ("was switched off" in said, "1 call read from a cache" in said) == (obeys, not obeys)
    assert ("was to be off" in lab.perwin("report", lab.folder).stdout) != obeys


def test_another_local_server_is_refused_a_disabled_cache_before_any_call(lab, provider):
    provider.behave = local_server("other", obeys=False)
    only = posts(lab, [], upstreams={"openai": provider.url}, rewrite={"*": "smol"})
    lab.spec(arms={"only": only}, cache="disabled")
    assert "cache: isolated" in lab.perwin("run", status=2).stderr
    assert [seen.method for seen in provider.seen] == ["GET"]


@pytest.mark.parametrize("cache", ["isolated", "shared"])
def test_only_a_shared_cache_lets_a_trial_start_warm_on_any_wire(lab, cache):
    rules, user = "Mind the tests. " * 2000, {"role": "user", "content": "Go"}
    marked = [{"type": "text", "text": rules, "cache_control": {"type": "ephemeral"}}]
    bodies = {
        "/v1/messages": {"model": "claude-sonnet-5", "max_tokens": 9, "system": marked, "messages": [user]},
        "/v1/chat/completions": {"model": "gpt-5.5", "messages": [user | {"content": rules}]},
        "/v1/responses": {"model": "gpt-6.2-sol", "instructions": rules, "input": "Go"},
        GEMINI: {"contents": [{"role": "user", "parts": [{"text": rules}]}]},
    }
    lab.script = lambda conversation: Reply("Done.")
    calls = [{"path": path, "body": body} for path, body in bodies.items()] * 2
    lab.spec(arms={"only": posts(lab, calls)}, k=2, cache=cache, budgetUsd=50)
    summary, shared = lab.json("run"), cache == "shared"

    hits = [[call["cache_read_input_tokens"] > 0 for call in row["calls"]] for row in lab.receipt["trials"]]
    assert hits == [[False] * 4 + [True] * 4, [shared] * 4 + [True] * 4]
    assert any("1 trial started warm" in line for line in summary["statement"]) == shared
    assert metered(lab.calls()) == lab.provider.total
