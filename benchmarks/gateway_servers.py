"""The processes of the gateway benchmark: a provider, and what stands in front of it."""

import asyncio
import functools
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import psutil
import uvloop
from aiohttp import web

from benchmarks.gateway_traffic import MODELS, PATHS, stream

LITELLM = Path(__file__).parents[1] / ".tools/litellm/bin/litellm"
KEY = "sk-benchmark-0123456789"
PACE_SECONDS = 0.001


@dataclass
class Server:
    process: psutil.Popen
    url: str
    key: str = KEY
    leases: list = field(default_factory=list)

    def cpu_seconds(self):
        """From each process's CPU clock, since /proc counts in hundredths of a second."""
        family = [self.process, *self.process.children(recursive=True)]
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in family)

    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def _started(argv, port=None, **options):
    with psutil.Popen([str(word) for word in argv], **options) as process:
        try:
            while port and not _listening(port):
                if process.poll() is not None:
                    sys.exit(f"{argv[0]} did not start.")
                time.sleep(0.1)
            yield Server(process, f"http://127.0.0.1:{port}")
        finally:
            if process.poll() is None:
                process.terminate()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def provider():
    return _started([sys.executable, "-m", __spec__.name, "provider", 9000], 9000)


@contextmanager
def perwin(upstream, folder, trials=1):
    """As in a run: placebo keys, cache isolation, the budget, the journal and transcripts are all on."""
    folder.mkdir()
    argv = [sys.executable, "-m", __spec__.name, "perwin", upstream, folder, trials]
    with _started(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.leases = json.loads(server.process.stdout.readline())
        server.url, server.key = server.leases[0]
        yield server
        server.process.communicate()


def proxy(upstream, folder):
    """The command, with a budget. It writes each row before the caller has the end of its answer."""
    upstreams = [f"--upstream={name}={upstream}" for name in ("anthropic", "openai", "gemini")]
    options = ["--port", 9003, "--log", folder / "usage.jsonl", "--budget", 1e6, *upstreams]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return _started([sys.executable, "-m", "perwin", "proxy", *options], 9003, **quiet)


def nginx(upstream, folder):
    temporary = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} "
        f"http {{ access_log off; {temporary} client_max_body_size 0; client_body_buffer_size 1m; "
        f"upstream provider {{ server {upstream.removeprefix('http://')}; keepalive 8; }} "
        "server { listen 127.0.0.1:9001; location / { proxy_pass http://provider; proxy_http_version 1.1; "
        'proxy_set_header Connection ""; proxy_buffering off; } } }'
    )
    return _started(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"], 9001)


def litellm(upstream, folder):
    """With no database, callbacks or access log."""
    prefixes = {"anthropic": ("anthropic", ""), "gemini": ("gemini", "/v1beta")}
    models = []
    for wire, model in MODELS.items():
        prefix, version = prefixes.get(wire, ("openai", "/v1"))
        settings = {"model": f"{prefix}/{model}", "api_base": upstream + version, "api_key": KEY}
        models.append({"model_name": model, "litellm_params": settings})
    config = {"model_list": models, "general_settings": {"master_key": KEY}}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    env = {"PATH": os.defpath, "HOME": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env |= {"LITELLM_LOG": "ERROR", "LITELLM_TELEMETRY": "False", "LITELLM_MODE": "PRODUCTION"}
    argv = [
        LITELLM,
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        9002,
        "--telemetry",
        "False",
    ]
    return _started(argv, 9002, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _serve_provider(port):
    """One write for each event. The request sets the pace, its own token count, and a crowd to wait for."""
    wires = {path.partition("?")[0]: wire for wire, path in PATHS.items()}
    events = functools.lru_cache(8)(stream)
    crowd = functools.cache(asyncio.Barrier)

    async def handle(request):
        if request.path not in wires:
            return web.Response(status=404)
        body = await request.content.read()
        paced = b"paced-" in body
        together = crowd(int(request.headers.get("x-crowd", 1)))
        await together.wait()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        writes = events(wires[request.path], int(request.headers.get("x-tokens", 50_000)))
        for number, event in enumerate([b"".join(writes)] if b"whole-" in body else writes):
            await response.write(event)
            if paced:
                time.sleep(PACE_SECONDS)
            if number == 400:
                await together.wait()
        return response

    async def serve():
        runner = web.ServerRunner(web.Server(handle, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(port), backlog=4096).start()
        await asyncio.Event().wait()

    uvloop.run(serve())


def _serve_perwin(upstream, folder, trials):
    from perwin.gateway.routing import DEFAULT_URLS, Policy, Upstream
    from perwin.gateway.server import Gateway
    from perwin.pricing.book import PriceBook
    from perwin.store.folder import RunFolder
    from perwin.store.journal import Journal

    run = RunFolder(Path(folder))
    policy = Policy(False, {}, dict.fromkeys(DEFAULT_URLS, Upstream(upstream, KEY)), "isolated")
    with Gateway(PriceBook({}, datetime.now(UTC)), 1e6, Journal(run.journal).append).serving() as gateway:
        leases = [gateway.open(str(n), policy, run.transcript(str(n))) for n in range(int(trials))]
        print(json.dumps([(lease.base_url, lease.key) for lease in leases]), flush=True)
        sys.stdin.read()
        for lease in leases:
            gateway.close(lease)


if __name__ == "__main__":
    {"provider": _serve_provider, "perwin": _serve_perwin}[sys.argv[1]](*sys.argv[2:])
