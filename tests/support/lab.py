"""A project with the demo's fixture, in which the real command runs against a scripted provider."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from perwin.demo import loop
from perwin.demo.fixture_repo import FIX, TEST_ARGUMENTS, create_fixture
from perwin.demo.provider.script import Reply, ToolCall

REAL_KEY = "sk-canary-0f3a9c71e5b24d68"
BIG, SMALL = "claude-opus-4-7", "claude-haiku-4-5"


def loop_cmd(model=SMALL, *more):
    return shlex.join([sys.executable, "-IS", "loop.py", "--model", model, *more])


def does(command, **reply):
    """A script that runs one shell command, and then says that it is done."""

    def script(conversation):
        if conversation.turn:
            return Reply("Done.", **reply)
        return Reply(calls=[ToolCall("bash", {"command": command})], **reply)

    return script


fixes = does(FIX)


class Lab:
    def __init__(self, root, provider):
        self.project, self.provider = root / "project", provider
        self.repo = create_fixture(self.project / "fixture")
        (self.project / "loop.py").write_text(Path(loop.__file__).read_text())
        (root / "home").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "LANG": "C.UTF-8",
            "COLUMNS": "200",
        }
        for name in ("ANTHROPIC", "OPENAI", "GEMINI"):
            self.env |= {f"{name}_API_KEY": REAL_KEY, f"PERWIN_UPSTREAM_{name}": provider.url}

    def spec(self, **keys):
        """Write perwin.yaml: by default, a big and a small model for one pair. None removes a key."""
        spec = {
            "name": "lab",
            "fixture": {"repo": "./fixture", "ref": "main"},
            "task": "Make the tests pass.",
            "arms": {"big": {"cmd": loop_cmd(BIG)}, "small": {"cmd": loop_cmd(SMALL)}},
            "oracle": {"cmd": [sys.executable, *TEST_ARGUMENTS]},
            "k": 1,
            "budgetUsd": 5,
            "seed": 1,
        } | keys
        spec.setdefault("baseline", next(iter(spec["arms"]), None))
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in spec.items() if value is not None]
        (self.project / "perwin.yaml").write_text("".join(lines))

    def start(self, *arguments, **streams):
        return subprocess.Popen(
            [sys.executable, "-m", "perwin", *map(str, arguments)],
            cwd=self.project,
            env=self.env,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def perwin(self, *arguments, status=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.perwin(*arguments, "--json", status=status).stdout)

    @property
    def folder(self):
        """The latest run's."""
        return max((self.project / ".perwin/runs").iterdir(), key=lambda path: path.stat().st_mtime)

    @property
    def receipt(self):
        return json.loads((self.folder / "receipt.json").read_bytes())

    def calls(self):
        return [call for row in self.receipt["trials"] for call in row["calls"]]
