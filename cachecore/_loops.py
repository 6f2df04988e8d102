"""Crossing between event loops and threads. Imported on first need, since asyncio is large."""

import asyncio
import contextvars
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from cachecore._threads import worker_threads

T = TypeVar("T")

# A loop that is driven by one `run_until_complete` after another stops for less than this.
STALL_SECONDS = 0.5


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> bool:
    """Have the loop call back, at once if it is this thread's. Returns False if it is closed."""
    if asyncio._get_running_loop() is loop:
        callback()
        return True
    try:
        loop.call_soon_threadsafe(callback)
    except RuntimeError:
        return False
    return True


class Wakeup:
    """Called from any thread, it ends one task's wait. `if_closed()` stands in for a dead task."""

    def __init__(self, if_closed: Callable[[], object] = lambda: None) -> None:
        self.loop = asyncio.get_running_loop()
        self._future: asyncio.Future[None] = self.loop.create_future()
        self._if_closed = if_closed

    def __call__(self) -> None:
        if not call_on(self.loop, self._set):
            self._if_closed()

    def _set(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def wait(self, seconds: float = math.inf) -> None:
        if seconds == math.inf:
            return await self._future
        # The timer also keeps the task alive, which the wait-for graph does not.
        timer = self.loop.call_later(seconds, self._set)
        try:
            await self._future
        finally:
            timer.cancel()


class LoopWatch:
    """Tells, to those who ask now and then, whether a loop is closed or stays stopped."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._stopped_since = math.inf

    def is_stalled(self) -> bool:
        if self._loop.is_running():
            self._stopped_since = math.inf
            return False
        now = time.monotonic()
        self._stopped_since = min(self._stopped_since, now)
        return self._loop.is_closed() or now - self._stopped_since >= STALL_SECONDS


def start_on_thread(function: Callable[[], T]) -> Callable[[], Any]:
    """Start `function()` on a worker, in the caller's context. Returns what awaits its outcome."""
    wakeup = Wakeup()
    context = contextvars.copy_context()
    # Not in a future, which refuses StopIteration and logs an error that nobody came for.
    results: list[T] = []
    errors: list[BaseException] = []
    is_wanted = True

    def discard() -> None:
        # An error's traceback leads back to these lists, so it must not stay in them.
        nonlocal is_wanted
        is_wanted = False
        results.clear()
        errors.clear()

    def job() -> None:
        try:
            results.append(context.run(function))
        except BaseException as error:
            errors.append(error)
        if is_wanted:
            wakeup()
        else:
            discard()

    async def outcome() -> T:
        try:
            await wakeup.wait()
            if errors:
                raise errors[0]
            return results[0]
        finally:
            discard()

    worker_threads.submit(job)
    return outcome


async def on_thread(function: Callable[[], T]) -> T:
    """`function()` on a worker thread. It runs to its end, also if the caller is cancelled."""
    result: T = await start_on_thread(function)()
    return result
