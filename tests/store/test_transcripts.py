import json
import random

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from perwin.records.errors import InputError
from perwin.store.transcripts import TranscriptWriter, read_transcript


def write(path, requests):
    writer = TranscriptWriter(path)
    for number, body in enumerate(requests):
        writer.request(str(number), "anthropic", "/v1/messages", {"a": "b"}, body)
        writer.response(str(number), 200, "application/json", b"answer %d" % number)
    return path


def conversations(turns, speakers=1, indent=None):
    """Agents that take turns. The cache marker moves, the first line changes, and many results are equal."""
    draw = random.Random(1)
    tools = [{"name": f"t{n}", "description": draw.randbytes(500).hex()} for n in range(10)]
    histories = [[] for _ in range(speakers)]
    for turn in range(turns):
        history = draw.choice(histories)
        history.append({"role": "assistant", "content": [{"text": draw.randbytes(200).hex()}]})
        history.append({"role": "user", "content": [{"text": "ok " * 300}] * 3})
        marked = {**history[-1], "cache_control": {"type": "ephemeral"}}
        request = {"first": turn * 7919, "messages": [*history[:-1], marked], "tools": tools}
        yield json.dumps(request, indent=indent).encode()


def one_growing_string(turns):
    text = random.Random(1).randbytes(1000 * turns).hex()
    return (json.dumps({"input": text[: 2000 * turn]}).encode() for turn in range(turns))


@given(
    st.lists(
        st.lists(st.sampled_from([b"{", b'{"', b"a" * 400, b"b" * 383, b"\n\xff", b"c" * 17000]), max_size=30)
    )
)
def test_any_requests_come_back_exactly(tmp_path_factory, requests):
    bodies = [b"".join(pieces) for pieces in requests]
    path = write(tmp_path_factory.mktemp("t") / "t.zst", bodies)
    assert [(e.request, e.response) for e in read_transcript(path)] == [
        (body, b"answer %d" % number) for number, body in enumerate(bodies)
    ]


@pytest.mark.parametrize(
    "make",
    [
        conversations,
        lambda n: conversations(n, 5),
        lambda n: conversations(n // 2, indent=1),
        one_growing_string,
    ],
    ids=["one", "interleaved", "indented", "one string"],
)
def test_size_is_linear_in_the_conversation(tmp_path, make):
    short, long = (write(tmp_path / f"{turns}.zst", make(turns)) for turns in (60, 240))
    assert long.stat().st_size < 4.2 * short.stat().st_size
    assert all(e.request == body for e, body in zip(read_transcript(long), make(240), strict=True))


@pytest.mark.parametrize("size", [6000, 40_000])
def test_a_system_prompt_that_follows_a_short_message_is_stored_once(tmp_path, size):
    system = [{"text": random.Random(1).randbytes(size // 2).hex()}]
    messages = [{"role": "user", "content": f"Turn {turn}"} for turn in range(20)]
    bodies = [json.dumps({"messages": messages[:n], "system": system}).encode() for n in range(1, 21)]
    path = write(tmp_path / "t.zst", bodies)
    assert path.stat().st_size < size * 0.7 + 300 * len(bodies)
    assert [exchange.request for exchange in read_transcript(path)] == bodies


def test_a_file_cut_anywhere_reads_up_to_its_last_whole_record(tmp_path):
    bodies = [b'{"a": "%s"}' % (b"x" * 50 * n) for n in range(4)]
    whole = write(tmp_path / "whole.zst", bodies).read_bytes()
    answered = []
    for size in range(len(whole) + 1):
        (tmp_path / "cut.zst").write_bytes(whole[:size])
        exchanges = list(read_transcript(tmp_path / "cut.zst"))
        assert [e.request for e in exchanges] == bodies[: len(exchanges)]
        answered.append(sum(e.status == 200 for e in exchanges))
    assert answered == sorted(answered)
    assert set(answered) == {0, 1, 2, 3, 4}


def test_calls_come_in_the_order_in_which_they_ended(tmp_path):
    writer = TranscriptWriter(tmp_path / "t.zst")
    for name in "abc":
        writer.request(name, "gemini", "/", {}, name.encode())
    for name in "ca":
        writer.response(name, 200, "", b"")
    assert [(e.call_id, e.status) for e in read_transcript(tmp_path / "t.zst")] == [
        ("c", 200),
        ("a", 200),
        ("b", 0),
    ]


def test_a_missing_file_is_empty_and_a_damaged_one_is_named(tmp_path):
    assert list(read_transcript(tmp_path / "none.zst")) == []
    (tmp_path / "bad.zst").write_bytes(b"not a transcript")
    with pytest.raises(InputError, match=r"bad\.zst is damaged"):
        list(read_transcript(tmp_path / "bad.zst"))


@pytest.mark.parametrize("pieces", [[b"x" * 2**20], [b""]], ids=["bytes", "pieces"])
def test_a_small_file_cannot_ask_for_all_memory(tmp_path, pieces):
    def frame(pieces):
        data = msgspec.msgpack.encode([0, "call", "gemini", "/", {}, pieces, []])
        return zstandard.compress(len(data).to_bytes(4) + data)

    runs = [[[0, 0, 1]] * 2000, [[1, 0, 2000]] * 10**5]
    (tmp_path / "t.zst").write_bytes(b"".join(map(frame, [pieces, *runs])))
    with pytest.raises(InputError, match="is damaged"):
        list(read_transcript(tmp_path / "t.zst"))
