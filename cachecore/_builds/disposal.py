"""Seeing an async `dispose` through: on the loop that built the value, or on a temporary one."""

import asyncio
import contextlib
import contextvars
import functools
import logging
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, Protocol

from cachecore._builds.loops import STALL_SECONDS, LoopWatch, call_on, running_loop_or_none
from cachecore._process.threads import worker_threads

Disposing = Coroutine[Any, Any, object]
Loop = asyncio.AbstractEventLoop

# Set on a worker thread that a task is awaiting. It can wait for that task's loop, or any other.
may_wait_for_loops = contextvars.ContextVar("cachecore.may_wait_for_loops", default=False)
_logger = logging.getLogger("cachecore")


class Origin(Protocol):
    @property
    def loop(self) -> Callable[[], Loop | None] | None: ...
    def handed_to_loop(self, is_running: bool, /) -> None: ...
    def note_disposer(self) -> None: ...
    def disposed(self) -> None: ...


class _DisposalTask(asyncio.Task[None]):
    """A task that a loop's shutdown waits for, where it would cancel any other halfway."""

    def cancel(self, msg: Any = None) -> bool:
        # `asyncio.run` cancels while its loop is stopped. A timeout inside the task does not.
        return self.get_loop().is_running() and super().cancel(msg)


class _Shutdown:
    """Keeps a disposal from beginning on a loop that would close before it ends.

    The only notice that a loop gives is to close its async generators, so this is one.
    """

    def __init__(self) -> None:
        self.has_begun = False
        self.disposals: set[asyncio.Task[None]] = set()
        self._generator = self._await_notice()
        # The loop's own finalizer would keep it alive, with its sockets, if nobody closes it.
        hooks = sys.get_asyncgen_hooks()
        try:
            sys.set_asyncgen_hooks(finalizer=lambda _: None)
            with contextlib.suppress(StopIteration):
                self._generator.asend(None).send(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)

    def start_disposal(self, coroutine: Coroutine[Any, Any, None], loop: Loop) -> _DisposalTask:
        task = _DisposalTask(coroutine, loop=loop, name="cachecore-dispose")
        self.disposals.add(task)
        task.add_done_callback(self.disposals.discard)
        return task

    async def _await_notice(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            self.has_begun = True
            if self.disposals:
                await asyncio.wait(self.disposals)


_shutdowns = weakref.WeakKeyDictionary[Loop, _Shutdown]()


def watch_shutdown_of(loop: Loop) -> None:
    """Call it on the running loop, before that begins to shut down."""
    if loop not in _shutdowns:
        for reference in _shutdowns.keyrefs():  # An unfinished disposal refers to its loop.
            if (other := reference()) is not None and other.is_closed():
                _shutdowns.pop(other, None)
        _shutdowns[loop] = _Shutdown()


def await_disposals(
    disposals: list[tuple[Disposing, Origin | None]], done: Callable[[], object], intended: bool
) -> list[BaseException]:
    """Run the coroutines in turn, and then call `done`. A worker thread watches over them.

    A caller that `intended` them waits and gets their errors, unless a running loop is involved,
    which could be waiting for this very thread. Otherwise errors are logged.
    """
    jobs = [(coroutine, origin, _loop_of(origin)) for coroutine, origin in disposals]
    waits = intended and (
        may_wait_for_loops.get() or not any(loop and loop.is_running() for _, _, loop in jobs)
    )
    errors: list[BaseException] = []
    ended = threading.Event()
    watch_of = functools.cache(LoopWatch)  # So that a stopped loop is waited for only once.

    def run_all() -> None:
        try:
            while jobs:
                try:
                    _run(*jobs.pop(0), watch_of, done)
                except BaseException as error:
                    errors.append(error)
            while errors and not waits:
                _logger.error("dispose failed", exc_info=errors.pop(0))
        finally:
            done()
            ended.set()

    disposals.clear()
    for _, origin, loop in jobs:
        if origin is not None:
            origin.handed_to_loop(loop is not None and loop.is_running())
    try:
        worker_threads.submit(run_all)
    except BaseException as error:  # An interrupt, or there is no thread to be had.
        run_all()
        if not isinstance(error, Exception):
            raise
    if not waits:
        return []
    try:
        ended.wait()
        return errors.copy()
    finally:
        errors.clear()  # Their tracebacks lead back to the list, and to what was disposed.


def _loop_of(origin: Origin | None) -> Loop | None:
    # What a blocking call built has no loop of its own. The caller's is the best guess.
    if origin is None or origin.loop is None:
        loop: Loop | None = running_loop_or_none()
        if loop is not None:
            watch_shutdown_of(loop)
        return loop
    return origin.loop()


def _run(
    coroutine: Disposing,
    origin: Origin | None,
    loop: Loop | None,
    watch_of: Callable[[Loop], LoopWatch],
    owner: object,
) -> None:
    # Not by way of the task, which its error's traceback would tie into a cycle with the value.
    errors: list[BaseException] = []

    async def dispose() -> None:
        try:
            if origin is not None:
                origin.note_disposer()
            await coroutine
        except BaseException as error:
            errors.append(error)

    def end_unwatched(_owner: object, _task: object) -> None:
        # `origin` points into its cache's table, which `owner` keeps alive until now.
        if errors:
            _logger.error("dispose failed", exc_info=_as_failure(errors.pop()))
        if origin is not None:
            origin.disposed()

    here, task = running_loop_or_none(), None
    try:
        if loop is None or loop is here or not _run_on(loop, watch_of(loop), dispose):
            if here is not None:  # No worker was to be had, and this thread can't run another loop.
                watch_shutdown_of(here)
                task = _shutdowns[here].start_disposal(dispose(), here)
                return task.add_done_callback(functools.partial(end_unwatched, owner))
            # The usual kind may need an import, which fails once modules are being taken apart.
            make = asyncio.SelectorEventLoop if sys.is_finalizing() else asyncio.new_event_loop
            with asyncio.Runner(loop_factory=make) as runner:
                runner.get_loop().run_until_complete(dispose())
    finally:
        if origin is not None and task is None:
            origin.disposed()
    if errors:
        raise _as_failure(errors.pop())


def _run_on(loop: Loop, watch: LoopWatch, dispose: Callable[[], Disposing]) -> bool:
    """Returns False, and has not called `dispose`, if the loop is closed or stays stopped."""
    first = threading.Lock()  # Goes to the loop as it starts the coroutine, or to us giving up.
    ended = threading.Event()

    async def if_first() -> None:
        if first.acquire(blocking=False):
            await dispose()

    def start() -> None:
        shutdown = _shutdowns[loop]
        if first.locked() or shutdown.has_begun:
            return ended.set()
        shutdown.start_disposal(if_first(), loop).add_done_callback(lambda _: ended.set())

    if call_on(loop, start):
        while not (watch.is_stalled() or ended.wait(STALL_SECONDS / 10)):
            pass
    if first.acquire(blocking=False):
        return False
    if not ended.is_set():
        raise RuntimeError("the event loop stopped in the middle of an async dispose")
    return True


def _as_failure(error: BaseException) -> BaseException:
    # It was the disposal that was cancelled, and not whoever hears of it.
    if not isinstance(error, asyncio.CancelledError):
        return error
    failure = RuntimeError("an async dispose was cancelled")
    failure.__cause__ = error
    return failure
