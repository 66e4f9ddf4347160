import contextlib
import json
import urllib.request

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from support.wire_cases import read
from support.wire_requests import BILLING, IDENTITY, MARKER, RULES, SHAPES, body_of, parsed, sent, wire_of

from perwin.demo.provider.server import ScriptedProvider
from perwin.wires.base import BadRequest
from perwin.wires.splice import edit_first

MARK = "[nonce]\n"


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider() as running:
        yield running


def usage_at(provider, request):
    path, body = request.encode()
    post = urllib.request.Request(provider.url + path, body, {"content-type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post) as response:
        return read(request, response.read())[1].usage


def cached(shape, mode, nonce="nonce", **changes):
    request = parsed(shape, **changes)
    request.set_cache(mode, nonce)
    return request


@pytest.mark.parametrize("shape", SHAPES)
def test_a_trial_reads_its_own_cache_and_no_other(provider, shape):
    def reads(mode, nonce):
        return usage_at(provider, cached(shape, mode, nonce)).cache_read

    assert [reads("isolated", shape + nonce) > 0 for nonce in "aabb"] == [False, True, False, True]
    reads("shared", "a")
    assert reads("shared", "b") > 0


@pytest.mark.parametrize("shape", ["claude-code", "messages-bare", "chat", "codex-lite"])
def test_disabled_neither_reads_nor_writes(provider, shape):
    usages = [usage_at(provider, cached(shape, "disabled")) for _ in range(2)]
    assert [usage.prompt - usage.input for usage in usages] == [0, 0]


@pytest.mark.parametrize("shape", ["chat-bare", "codex", "gemini"])
def test_disabled_is_refused_where_there_is_no_switch(shape):
    with pytest.raises(BadRequest, match="cache: isolated"):
        cached(shape, "disabled")


@pytest.mark.parametrize("shape", SHAPES)
def test_isolation_adds_the_mark_and_changes_nothing_else(shape):
    def content(request):
        blocks = wire_of(shape).request_blocks(request.encode()[1])
        texts = (
            b.text.replace(MARK, "").replace(json.dumps(MARK)[1:-1], "")
            for b in blocks
            if b.kind != "tool" or b.name
        )
        return list(filter(None, texts))

    assert content(cached(shape, "isolated")) == content(parsed(shape))


def test_an_unedited_request_keeps_its_bytes_and_an_edited_one_its_unknown_members():
    body = b'{ "model" : "a",\n "later": {"n": 1.00000000000000000001, "s": "\\u00e9"}, "max_tokens": 5 }'
    request = wire_of("claude-code").parse("/v1/messages", body)
    request.set_cache("shared", "nonce")
    request.set_model("a")
    assert request.encode() == ("/v1/messages", body)
    request.set_model("b")
    assert b'"model":"b","later":{"n": 1.00000000000000000001, "s": "\\u00e9"}' in request.encode()[1]


def test_claude_codes_leading_blocks_and_deferred_tools_stay_as_they_are():
    body = sent(cached("claude-code", "isolated"))
    assert body["system"][:3] == [BILLING, IDENTITY | MARKER, {"type": "text", "text": MARK}]
    assert [tool["description"] for tool in body["tools"]] == ["d", MARK + RULES]


def test_with_no_tool_to_carry_it_the_mark_precedes_the_first_marker():
    body = sent(cached("claude-code", "isolated", tools=[{"type": "bash_20250124", "name": "bash"}]))
    assert body["tools"] == [{"type": "bash_20250124", "name": "bash"}]
    assert [block["text"] for block in body["system"][:2]] == [BILLING["text"], MARK]


def test_the_cache_key_is_per_trial_and_goes_only_where_it_is_read():
    keys = {sent(cached("codex", "isolated", nonce))["prompt_cache_key"] for nonce in "aab"}
    assert len(keys) == 2
    assert "prompt_cache_key" not in sent(cached("chat", "isolated", model="llama-4"))


def test_a_stored_conversation_is_not_marked_again():
    assert (
        sent(cached("codex-lite", "isolated", previous_response_id="r"))["input"]
        == body_of("codex-lite")["input"]
    )


def test_disabling_spares_arguments_and_schemas_that_use_the_word():
    call = {"type": "tool_use", "id": "1", "name": "x", "input": MARKER}
    result = {"type": "tool_result", "content": [{"type": "text", "text": "t"} | MARKER]}
    tool = {"name": "x", "input_schema": {"properties": MARKER}}
    request = cached(
        "claude-code", "disabled", tools=[tool | MARKER], messages=[{"content": [call, result]}], **MARKER
    )
    assert sent(request)["tools"] == [tool]
    assert sent(request)["messages"][0]["content"][0] == call
    assert request.encode()[1].count(b"cache_control") == 2


def test_half_a_surrogate_pair_does_not_stop_a_request():
    messages = [{"role": "user", "content": "\N{ROCKET} \\ud83d \ud83d"}]
    assert sent(parsed("chat", messages=messages))["messages"] == messages
    edited = sent(cached("chat", "isolated", messages=messages))
    assert edited["messages"][1]["content"] == "\N{ROCKET} \\ud83d \ufffd"


def test_usage_is_asked_for_in_streams_only():
    assert "stream_options" not in sent(parsed("chat"))
    options = sent(parsed("chat", stream=True, stream_options={"other": 1}))["stream_options"]
    assert options == {"other": 1, "include_usage": True}


def test_geminis_model_is_rewritten_in_the_path():
    request = parsed("gemini")
    request.set_model("models/a/../b?c")
    assert request.encode()[0] == "/v1beta/models/a%2F..%2Fb%3Fc:generateContent"


@pytest.mark.parametrize("shape", SHAPES)
def test_the_provider_sees_a_lowered_limit_and_never_a_raised_one(provider, shape):
    request = parsed(shape)
    request.limit_output(50)
    request.limit_output(70)
    usage_at(provider, request)
    assert provider.log[-1].conversation.max_output == request.bounds().max_output == 50


def test_a_thinking_budget_stays_under_a_lowered_limit():
    request = parsed("claude-code", thinking={"type": "enabled", "budget_tokens": 31999})
    assert (request.effort, request.bounds().min_output) == ("31999", 1025)
    request.limit_output(2000)
    assert sent(request)["thinking"] == {"type": "enabled", "budget_tokens": 1999}


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"model": 3}', b'{"max_tokens": "9"}', b'{"a":' + b"[" * 100_000, b'{"\xff": 1}']
)
def test_what_cannot_be_read_is_a_bad_request(body):
    with pytest.raises(BadRequest):
        wire_of("claude-code").parse("/v1/messages", body)


ODD = st.sampled_from(
    [None, True, 0, -1, 1.5, 1e300, "", "x", [], [None], ["x"], [[]], [{}], {}, {"type": []}]
)
KEYS = [
    *("thinking", "fallbacks", "context_management", "stream_options", "stream", "n", "models", "reasoning"),
    *("generationConfig", "cachedContent", "prompt_cache_options", "service_tier", "system", "instructions"),
]


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places(child)


@settings(max_examples=1500)
@given(st.sampled_from(list(SHAPES)), st.sampled_from(["isolated", "disabled"]), ODD, st.data())
def test_no_value_in_any_place_raises_anything_but_bad_request(shape, mode, value, data):
    body = body_of(shape)
    spots = [*places(body), *((body, key) for key in KEYS)]
    owner, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    owner[key] = value
    wire, raw = wire_of(shape), json.dumps(body).encode()
    wire.request_blocks(raw)
    with contextlib.suppress(BadRequest):
        request = wire.parse(SHAPES[shape][0], raw)
        request.set_cache(mode, "nonce")
        request.bounds()
        request.limit_output(2000)
        assert sent(request).keys() >= body.keys()
        request.release()


@given(
    st.lists(
        st.sampled_from([{}, {"a": [{}, {}]}, {"a": "},{" * 9}, {"take": 1}, {"b": "x" * 99}, 7, [{}, {}]])
    ),
    st.sampled_from([(",", ":"), (", ", ": ")]),
)
def test_the_first_element_that_fits_is_edited_wherever_it_stands(items, separators):
    edited = edit_first(Raw(json.dumps(items, separators=separators)), lambda item: item.pop("take", None))
    if {"take": 1} in items:
        items[items.index({"take": 1})] = {}
        assert json.loads(bytes(edited)) == items
    else:
        assert edited is None
