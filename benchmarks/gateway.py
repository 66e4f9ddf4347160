"""The gateway beside nginx and LiteLLM's proxy, on loopback, on every wire.

    python -m benchmarks.gateway [delay] [crowd] [size]

It needs Linux, nginx, and LiteLLM in a virtual environment of its own:

    uv venv .tools/litellm && uv pip install --python .tools/litellm 'litellm[proxy]==1.108.22'

It moves itself into a network namespace that has only loopback, and exits with 1 if a target is missed.
"""

import asyncio
import http.client
import itertools
import resource
import secrets
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import uvloop

from benchmarks import gateway_servers as servers
from benchmarks.gateway_traffic import EVENTS, LAST_TURN, OPENING, PATHS, WORD, request
from benchmarks.namespace import go_offline
from perwin.gateway.limits import Limits
from perwin.gateway.scribe import LINGER_SECONDS
from perwin.records.calls import Call
from perwin.store.folder import RunFolder
from perwin.store.journal import read_journal
from perwin.store.transcripts import read_transcript

SIZE = 200_000
ROUNDS, CALLS_A_ROUND, PACED_CALLS = 30, 10, 3
KINDS = ("whole", "turn", "first-whole")
TARGETS = (40, 20, 40, 20)
"""Delay and CPU, on a whole stream and event by event."""
CROWD = 1000


class Client:
    def __init__(self, server, wire):
        url = urlsplit(server.url)
        self._connection = http.client.HTTPConnection(url.netloc)
        self._path = url.path + PATHS[wire]
        self._headers = {"authorization": f"Bearer {server.key}", "content-type": "application/json"}
        self._turns = itertools.count()

    def post(self, body, kind="turn"):
        """Seconds to the response's last byte, its status and its body."""
        body = body.replace(LAST_TURN.encode(), f"{kind}-{next(self._turns):08}".encode())
        if kind == "first-whole":
            body = body.replace(OPENING.encode(), secrets.token_hex(8).encode())
        started = time.perf_counter()
        self._connection.request("POST", self._path, body, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        return time.perf_counter() - started, response.status, answer

    def milliseconds(self, body, kind="turn"):
        seconds, status, answer = self.post(body, kind)
        assert status == 200, answer[:500]
        assert answer.count(WORD.encode()) >= EVENTS, answer[-500:]
        time.sleep(0.003)
        return seconds * 1000


def delay(provider, folder):
    print(f"\nA {SIZE // 1000} KB request and {EVENTS} events, one call at a time. Milliseconds per call.")
    print("Delay is the median time to the last byte, less that of a direct call (shown for `direct`).")
    print("The provider writes the stream whole, or event by event with no pause, or paced", end=" ")
    print(f"{servers.PACE_SECONDS * 1000:g} ms apart.")
    print("A request repeats the one before it but for its last message, unless it is a first.")
    print(f"{'':27}{'whole':>18}{'event by event':>18}{'first, whole':>18}{'paced':>9}")
    print(f"{'':27}" + "".join(f"{column:>9}" for column in (*("delay", "CPU") * len(KINDS), "CPU")))
    met = True
    with ExitStack() as stack:
        peers = {
            "direct": provider,
            "nginx": stack.enter_context(servers.nginx(provider.url, folder)),
            "perwin": stack.enter_context(servers.perwin(provider.url, folder / "delay")),
            "proxy": stack.enter_context(servers.proxy(provider.url, folder)),
            "LiteLLM": stack.enter_context(servers.litellm(provider.url, folder)),
        }
        for wire in PATHS:
            body = request(wire, SIZE)
            columns = [column for kind in KINDS for column in _side_by_side(peers, wire, body, kind)]
            columns.append({name: _paced_cpu(peers[name], wire, body) for name in peers if name != "direct"})
            for name in peers:
                cells = (f"{column[name]:9.2f}" if name in column else " " * 9 for column in columns)
                print(f"{wire * (name == 'direct'):18}{name:9}{''.join(cells)}")
            shares = [column["perwin"] / column["LiteLLM"] for column in columns]
            cells = (f"1/{1 / share:.0f}" if share > 0 else "none" for share in shares)
            print(f"{'':18}{'share':9}" + "".join(f"{cell:>9}" for cell in cells))
            met &= all(share <= 1 / target for share, target in zip(shares, TARGETS, strict=False))
    print("The targets for perwin's share of LiteLLM's figure are", *(f"1/{n}" for n in TARGETS), end=", ")
    print("for the first four columns.")
    calls = _calls(folder / "delay")
    assert len(calls) == len(PATHS) * (len(KINDS) * (3 + ROUNDS * CALLS_A_ROUND) + PACED_CALLS)
    assert all(call.settled and call.output_tokens == EVENTS for call in calls)
    return met


def _side_by_side(peers, wire, body, kind):
    """The added delay and the CPU time, each by peer."""
    clients = {name: Client(peer, wire) for name, peer in peers.items()}
    for client in [*clients.values()] * 3:
        client.milliseconds(body, kind)
    times = {name: [] for name in peers}
    before = {name: peer.cpu_seconds() for name, peer in peers.items()}
    for _, name in itertools.product(range(ROUNDS), peers):
        calls = 1 if name == "LiteLLM" else CALLS_A_ROUND
        times[name] += [clients[name].milliseconds(body, kind) for _ in range(calls)]
        _until_idle(peers[name])
    direct = statistics.median(times.pop("direct"))
    return (
        {"direct": direct} | {name: statistics.median(each) - direct for name, each in times.items()},
        {name: (peers[name].cpu_seconds() - before[name]) * 1000 / len(times[name]) for name in times},
    )


def _until_idle(server):
    """So that what a peer does after a call counts as its CPU, and not as the next one's delay."""
    while True:
        before = server.cpu_seconds()
        time.sleep(LINGER_SECONDS + 0.02)
        if server.cpu_seconds() - before < 0.002:
            return


def _paced_cpu(server, wire, body):
    client = Client(server, wire)
    return statistics.mean(_cpu_of(server, client, body, "paced") for _ in range(PACED_CALLS))


def _cpu_of(server, client, body, kind):
    """Milliseconds for one call, and what the server does after it."""
    before = server.cpu_seconds()
    client.milliseconds(body, kind)
    _until_idle(server)
    return (server.cpu_seconds() - before) * 1000


def crowd(provider, folder):
    """The provider answers nobody until all have asked, and ends no stream until all have begun."""
    bodies = {wire: request(wire, SIZE) for wire in PATHS}

    async def trial(session, number, url, key, wire):
        headers = {"authorization": f"Bearer {key}", "x-crowd": str(CROWD), "x-tokens": str(1000 + number)}
        async with session.post(url + PATHS[wire], data=bodies[wire], headers=headers) as response:
            return (await response.read()).count(WORD.encode()) == EVENTS

    async def everyone(leases):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            wires = itertools.cycle(PATHS)
            return await asyncio.gather(
                *(trial(session, n, *each, next(wires)) for n, each in enumerate(leases))
            )

    run = RunFolder(folder / "crowd")
    with servers.perwin(provider.url, run.path, CROWD) as gateway:
        whole = sum(uvloop.run(everyone(gateway.leases)))
        _until_idle(gateway)
        peak = gateway.peak_mb()
    calls = _calls(run.path)
    right = {c.run_id for c in calls if c.settled and c.input_tokens == 1000 + int(c.run_id)}
    kept = sum([e.call_id for e in read_transcript(run.transcript(c.run_id))] == [c.id] for c in calls)
    print(
        f"\n{CROWD:,} streams at once, each a trial of its own with a {SIZE // 1000} KB request, wires mixed:"
    )
    print(f"{whole} delivered whole, {len(right)} billed to the right trial, {kept} in the right transcript.")
    print(f"Peak memory {peak:.0f} MB, target 300.")
    return whole == len(calls) == len(right) == kept == CROWD and peak < 300


def size(provider, folder):
    sizes, met = (1, 3, 10, 30), True
    print("\nThe gateway's CPU milliseconds per MB of a first request, as the median of nine.")
    print(f"{'':18}" + "".join(f"{f'{mb} MB':>8}" for mb in sizes))
    with servers.perwin(provider.url, folder / "size") as gateway:
        for wire in PATHS:
            client, costs = Client(gateway, wire), []
            client.milliseconds(request(wire, SIZE))
            for mb in sizes:
                body = request(wire, mb * 10**6)
                cpu = statistics.median(_cpu_of(gateway, client, body, "first-whole") for _ in range(9))
                costs.append(cpu / (len(body) / 1e6))
            print(f"{wire:18}" + "".join(f"{cost:8.1f}" for cost in costs))
            met &= costs[-1] < 2 * costs[0]
        print(f"Peak memory {gateway.peak_mb():.0f} MB.")
        seconds, status, answer = client.post(b" " * (Limits().request_bytes + 1))
        print(f"Past the limit: {status} in {seconds:.2f} s, {answer.decode()}")
    return met and status == 413


def _calls(folder):
    return [entry for entry in read_journal(RunFolder(folder).journal) if isinstance(entry, Call)]


def main(names):
    parts = {part.__name__: part for part in (delay, crowd, size)}
    names = names or list(parts)
    if set(names) - set(parts) or (
        "delay" in names and not (servers.LITELLM.exists() and shutil.which("nginx"))
    ):
        sys.exit(__doc__)
    go_offline()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as folder, servers.provider() as provider:
        missed = [name for name in names if not parts[name](provider, Path(folder))]
    print(f"\nMissed: {', '.join(missed)}." if missed else "\nAll targets met.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main(sys.argv[1:])
