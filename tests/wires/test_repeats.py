"""A request opens the same whatever came before it."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perwin.wires import repeats
from perwin.wires.routes import WIRES
from perwin.wires.values import MEMBERS

ARRAYS = ("messages", "tools")
ELEMENTS = [
    *(b'{"text":"%s"}' % (letter * 2500) for letter in (b"a", b"b", rb"\"")),
    b'{"tools":[{"text":"%s"},{"text":"%s"}]}' % (b"a" * 2500, b"a" * 2500),
    b'"%s}"' % (b"c" * 5000),
    b"{}",
    b"12",
]
KEYS = [b'"messages"', b'"tools"', b'"tools" ', rb'"\u0074ools"', rb'"x\"tools"', b'"other"']


@st.composite
def bodies(draw):
    """Most arrays start alike, and one body in three is damaged."""
    gap = draw(st.sampled_from([b"", b"", b" "]))
    members = []
    for key in draw(st.lists(st.sampled_from(KEYS), min_size=1, max_size=4)):
        items = ELEMENTS[:1] * draw(st.integers(0, 6)) + draw(st.lists(st.sampled_from(ELEMENTS), max_size=5))
        members.append(b"%s:%s[%s%s]" % (key, gap, b",".join(items), gap))
    body = b"{%s}" % b",".join(members)
    if draw(st.integers(0, 2)) == 0:
        at = draw(st.sampled_from([n for n, byte in enumerate(body) if byte in b"{}[],:12"]))
        body = body[:at] + draw(st.sampled_from([b"", b"3", b",", b"}", b"]", b'"'])) + body[at + 1 :]
    return body


@settings(max_examples=300)
@given(st.lists(bodies(), min_size=2, max_size=5))
def test_members_and_errors_are_those_of_a_plain_parse(sequence):
    for body in sequence * 2:
        try:
            expected = MEMBERS.decode(body)
        except msgspec.DecodeError:
            with pytest.raises(msgspec.DecodeError):
                repeats.open_object(body, ARRAYS)
        else:
            members, remember = repeats.open_object(body, ARRAYS)
            assert list(members.items()) == list(expected.items())
            remember()


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_of_conversations_that_take_turns_only_the_ends_are_parsed(monkeypatch, separators):
    parsed = []

    class Counting:
        def decode(self, data):
            parsed.append(len(data))
            return MEMBERS.decode(data)

    monkeypatch.setattr(repeats, "MEMBERS", Counting())
    tools = [{"name": f"t{n}", "description": "d" * 3000} for n in range(10)]
    histories = [[{"role": "user", "content": "The same task. " * 400}] for _ in range(4)]
    for turn in range(160):
        history = histories[turn % 4]
        history += [{"role": role, "content": f"{turn:04} " * 200} for role in ("assistant", "user")]
        marked = {**history[-1], "cache_control": {"type": "ephemeral"}}
        body = {"model": "m", "messages": [*history[:-1], marked], "tools": tools}
        sent = json.dumps(body, separators=separators).encode()
        request = WIRES["anthropic"].parse("/v1/messages", sent)
        request.set_model("other")
        assert json.loads(request.encode()[1]) == body | {"model": "other"}
        request.release()
    assert len(parsed) == 160
    assert max(parsed[40:]) < 6000 < len(sent) / 15


def test_a_request_nested_to_the_limit_is_released_like_any_other():
    def nested(depth):
        return b'{"messages":[{"a":"%s","b":%s}]}' % (b"x" * 5000, b"[" * depth + b"]" * depth)

    def deeper(frames, work):
        return deeper(frames - 1, work) if frames else work()

    _, remember = repeats.open_object(nested(600), ARRAYS)
    deeper(500, remember)
    assert repeats.open_object(nested(600), ARRAYS)[0] == MEMBERS.decode(nested(600))
