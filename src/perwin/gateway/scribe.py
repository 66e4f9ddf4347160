"""Writes transcripts on a thread of its own, so that no call waits for compression or the disk."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

_Item = tuple[int, Callable[[], None]] | Future[None] | None
"""A job with its size, someone who waits for all jobs before it, or the end."""

LINGER_SECONDS = 0.05
"""After a write, jobs gather this long, so that a busy gateway wakes the thread once for many."""
_BATCH_BYTES = 4_000_000


class Scribe:
    """Used from the gateway's loop. Jobs run in the order given."""

    def __init__(self, backlog_bytes: int, failed: Callable[[str, Exception], None]) -> None:
        self._room = backlog_bytes
        self._failed = failed
        self._jobs: SimpleQueue[_Item] = SimpleQueue()
        self._queued = 0
        """Bytes ever given. Only the loop adds to it."""
        self._written = 0
        """Only the thread adds to it."""
        self._broken = False
        self._awaited = threading.Event()
        # Once glibc has freed a block this large, it keeps twice as much for reuse (see mallopt(3)).
        # Otherwise each batch's memory goes back to the kernel, and the next calls fault it in again.
        bytes(_BATCH_BYTES)
        self._thread = threading.Thread(target=self._work, name="perwin-transcripts", daemon=True)
        self._thread.start()

    @property
    def behind(self) -> bool:
        """Whether the backlog is over its limit."""
        return self._queued - self._written > self._room

    def write(self, size: int, job: Callable[[], None]) -> None:
        self._queued += size
        self._jobs.put((size, job))

    async def flush(self) -> None:
        reached: Future[None] = Future()
        reached.set_running_or_notify_cancel()
        self._jobs.put(reached)
        self._awaited.set()
        await asyncio.wrap_future(reached)

    def close(self) -> None:
        self._jobs.put(None)
        self._awaited.set()
        self._thread.join()

    def _work(self) -> None:
        while item := self._next():
            if isinstance(item, Future):
                item.set_result(None)
            else:
                self._run(*item)
            del item  # It holds a request, and the next may be long in coming.

    def _next(self) -> _Item:
        if self._jobs.empty():
            self._awaited.wait(LINGER_SECONDS)
            self._awaited.clear()
        return self._jobs.get()

    def _run(self, size: int, job: Callable[[], None]) -> None:
        try:
            # After a torn record, a later one would make the whole file unreadable.
            if not self._broken:
                job()
        except Exception as error:
            self._broken = True
            self._failed("A transcript", error)
        finally:
            self._written += size
