"""Crossing between event loops and threads."""

import asyncio
import contextvars
import itertools
import math
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from cachecore._process.threads import CHORES, worker_threads

T = TypeVar("T")

# A loop that is driven by one `run_until_complete` after another stops for less than this.
STALL_SECONDS = 0.5
_POLL_SECONDS = 0.25
_POLLS_AT_ONCE = 16


def _running_loop_or_none() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


# asyncio's own needs no frame and no exception, which counts on a hit.
running_loop_or_none = getattr(asyncio, "_get_running_loop", _running_loop_or_none)


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> bool:
    """Have the loop call back, at once if it is this thread's. Returns False if it is closed."""
    if running_loop_or_none() is loop:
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

    async def wait(self) -> None:
        await self._future

    async def wait_in(self, crowd: int, seconds: float = math.inf) -> None:
        """Wait for at most so long, and until it is this task's turn to poll for its crowd."""
        name = id(self.loop), crowd
        poller = _pollers.get(name) or _pollers.setdefault(name, _Poller(self.loop))
        timer = None if seconds == math.inf else self.loop.call_later(seconds, self._set)
        poller.add(self)
        try:
            await self._future
        finally:
            poller.remove(self)
            if timer is not None:
                timer.cancel()


class _Poller:
    """Has a few of the tasks that wait in one cache poll, in turn, so that waiting costs little.

    Nothing announces that another loop has stopped, or that a time limit in a pool's queue has
    passed. Its timer also keeps the tasks alive, which the wait-for graph does not.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._waiting: dict[Wakeup, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, wakeup: Wakeup) -> None:
        self._waiting[wakeup] = None
        if self._timer is None:
            self._set_timer()

    def remove(self, wakeup: Wakeup) -> None:
        del self._waiting[wakeup]
        if not self._waiting and self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _set_timer(self) -> None:
        self._timer = self._loop.call_later(
            _POLL_SECONDS, self._ring, context=contextvars.Context()
        )

    def _ring(self) -> None:
        self._set_timer()
        for wakeup in list(itertools.islice(self._waiting, _POLLS_AT_ONCE)):
            wakeup()


_pollers: "weakref.WeakValueDictionary[tuple[int, int], _Poller]" = weakref.WeakValueDictionary()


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


def start_on_thread(
    function: Callable[[], T], lane: str = CHORES, cache_id: int | None = None
) -> Callable[[], Any]:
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

    worker_threads.submit(job, lane, cache_id)
    return outcome


async def on_thread(function: Callable[[], T]) -> T:
    """`function()` on a worker thread. It runs to its end, also if the caller is cancelled."""
    result: T = await start_on_thread(function)()
    return result
