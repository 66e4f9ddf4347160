"""`perwin resume` and `perwin extend`."""

import os
import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from support.lab import does, fixes, loop_cmd

from perwin.demo.fixture_repo import FIX
from perwin.demo.provider.script import Reply
from perwin.store.transcripts import read_transcript


@contextmanager
def stalled_run(lab, after_calls, **streams):
    """A run whose provider sits on one call until the block ends."""
    reached, release = threading.Event(), threading.Event()

    def script(conversation):
        if len(lab.provider.log) > after_calls and not reached.is_set():
            reached.set()
            release.wait(120)
            return Reply("Late.")
        return fixes(conversation)

    lab.script = script
    process = lab.start("run", **streams)
    try:
        assert reached.wait(120), process.kill() or process.communicate()
        yield process, release
    finally:
        release.set()
        process.kill()
        process.communicate()


def test_resume_after_kill_loses_no_spend_and_reruns_no_finished_trial(lab):
    lab.spec(k=3)
    with stalled_run(lab, after_calls=7) as (process, _):
        assert "Another process" in lab.perwin("resume", lab.folder, status=2).stderr
        process.kill()
        process.wait()
    with (lab.folder / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"entry":"call","id":"torn')

    result = lab.json("resume", lab.folder.name)

    assert Counter(trial["outcome"] for trial in result["trials"]) == {"passed": 6, "aborted": 1}
    assert result["comparisons"][0]["pairs"] == 3
    calls = lab.calls()
    assert len(calls) == len(lab.provider.log) == 14
    (lost,) = [call for call in calls if call.get("in_flight")]
    assert lost["cost_usd"] is None
    assert lost["ceiling_usd"] > 0
    assert any("in flight when the runner died" in line for line in result["statement"])
    assert lab.json("verify", lab.folder)["ok"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_writes_the_receipt(lab, number):
    lab.spec(k=2)
    with stalled_run(lab, after_calls=3) as (process, _):
        process.send_signal(number)
        stdout, stderr = process.communicate()
    assert process.returncode == 130, stderr
    assert "perwin resume" in stdout
    assert sorted(row["observation"]["outcome"] for row in lab.receipt["trials"]) == ["aborted", "passed"]
    assert "has not ended" in lab.perwin("extend", lab.folder, "--to-k", 5, status=2).stderr

    commit(lab)  # The run goes on with the commit that it pinned.
    assert lab.json("resume", lab.folder)["comparisons"][0]["pairs"] == 2


def test_a_terminal_that_closes_ends_the_run_in_good_order(lab):
    lab.spec(k=2)
    window, terminal = os.openpty()
    reader = subprocess.Popen(["cat"], stdin=window, stdout=subprocess.DEVNULL)
    os.close(window)
    with stalled_run(lab, after_calls=3, stdout=terminal, stderr=terminal) as (process, _):
        os.close(terminal)
        process.send_signal(signal.SIGSTOP)  # So that it meets the closed terminal and the signal together.
        os.waitpid(process.pid, os.WUNTRACED)
        reader.kill()
        reader.wait()
        for number in (signal.SIGHUP, signal.SIGCONT):
            process.send_signal(number)
        with pytest.raises(subprocess.TimeoutExpired):  # It waits for the call in flight.
            process.wait(0.3)
        process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 130
    assert sorted(row["observation"]["outcome"] for row in lab.receipt["trials"]) == ["aborted", "passed"]
    kept = [e for path in lab.folder.glob("trials/*/transcript.zst") for e in read_transcript(path)]
    assert len(kept) == len(lab.calls()) == 4


def test_extend_reuses_trials_once_and_only_unchanged(lab):
    lab.spec(k=1)
    lab.perwin("run")
    receipt = lab.folder / "receipt.json"
    first = lab.receipt["trials"]

    def refusal(*more):
        return lab.perwin("extend", receipt, "--to-k", 3, *more, status=2).stderr

    lab.spec(k=1, arms={"big": {"cmd": loop_cmd()}, "small": {"cmd": loop_cmd()}})
    assert "the spec's text" in refusal()
    lab.spec(k=1)
    commit(lab)
    assert "the fixture of task lab" in refusal()
    subprocess.run(["git", "reset", "-q", "--hard", "HEAD~"], cwd=lab.repo, check=True)
    assert len(lab.provider.log) == 4

    result = lab.json("extend", receipt, "--to-k", 3, "--budget", 2)
    assert result["comparisons"][0]["pairs"] == 3
    assert lab.receipt["trials"][:2] == first
    assert lab.receipt["budget_usd"] == 7
    assert any("extended once, from k = 1 to 3" in line for line in result["statement"])
    assert "extended before" in refusal()


def test_the_printed_extension_runs_as_typed_and_settles_it(lab):
    lab.script = does(FIX, output_tokens=2000)
    lab.spec(k=4, budgetUsd=0.6)
    (line,) = [line for line in lab.perwin("run").stdout.splitlines() if line.startswith("Settle")]
    assert "--budget" in line
    result = lab.json(*line.split()[2:])
    assert (result["ended"], result["comparisons"][0]["cost"]["verdict"]) == ("finished", "lower")


def commit(lab):
    (lab.repo / "later.txt").write_text("later")
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "add", "."], cwd=lab.repo, check=True)
    subprocess.run(["git", *who, "commit", "-qm", "Later"], cwd=lab.repo, check=True)
