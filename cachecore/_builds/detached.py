"""Running a task's build apart from that task, so that cancelling one caller harms no other.

_engine/table/miss.pxi tells how a miss comes to this.
"""

import asyncio
import contextvars
import enum
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from cachecore._builds.eager import start_eagerly
from cachecore._builds.loops import LoopWatch, Wakeup, call_on
from cachecore._process.threads import worker_threads

_DEEPEST_EAGER = 16  # Builds that start at once inside each other share one stack.
_TASK_NAME = "cachecore-build"


class Build(Protocol):
    """The engine's side: the duty to build one key or several."""

    create: Callable[[], Any]
    context: contextvars.Context  # The caller's, in which whatever waits is a part of this build.
    cache_id: int
    depth: int  # How many unfinished builds it is inside.
    starts_eagerly: bool
    stores_slowly: bool

    def begin(self, driver: "DetachedBuild", /) -> None:
        """Take the duty over from the caller."""

    def publish(self, result: object, /) -> list[Any]:
        """Store what `create` gave, and return the caller's values."""

    def end(self, error: BaseException | None, is_shared: bool, /) -> None:
        """Fail with the error, if there is one, and drop the claims."""

    def call_off(self, if_unwanted: bool, /) -> bool:
        """Let others start again with new entries. Returns whether it did."""

    # For the wait-for graph. In place of a loop, None is the calling thread.
    def runs_on(self, loop: asyncio.AbstractEventLoop | None, /) -> None: ...
    def left_loop(self) -> None: ...
    def starter_left(self) -> None: ...


class State(enum.Enum):
    """In order. An `async def` goes straight to ON_LOOP, and a plain function skips that."""

    QUEUED = enum.auto()
    ON_WORKER = enum.auto()
    # The function has returned a coroutine. Only a task knows that its loop will go on: one that a
    # callback made could come too late for `asyncio.run` to cancel it, and be left half done.
    LEFT_TO_STARTER = enum.auto()
    ON_LOOP = enum.auto()
    ENDING = enum.auto()


class DetachedBuild:
    """Its *starter* is the caller that awaits `run`. `drop_starter()` drops that one's claims."""

    def __init__(self, build: Build, drop_starter: Callable[[], object]) -> None:
        self.build = build
        self._state = {State.QUEUED}
        self._create = build.create
        self._drop_starter = drop_starter
        self._done = Wakeup(drop_starter)
        self._loop = self._done.loop
        self._watch = LoopWatch(self._loop)
        self._task: asyncio.Task[None] | None = None
        self._has_starter = True
        self._is_given_up = self._is_cancelled = False
        self._outcome: list[tuple[list[Any] | None, BaseException | None]] = []

    def _move(self, old: State, new: State) -> bool:
        """False if it is in another state. Of two threads, only one can remove the old."""
        try:
            self._state.remove(old)
        except KeyError:
            return False
        self._state.add(new)
        return True

    async def run(self) -> list[Any] | None:
        """The starter's values, or None if its loop stood still and another caller took over."""
        try:
            self._start()
            await self._done.wait()
            if self._move(State.LEFT_TO_STARTER, State.ON_LOOP):
                self._done = Wakeup(self._drop_starter)
                self._start_task(eagerly=False)
                await self._done.wait()
            values, error = self._outcome.pop()
            if error is not None and not self._is_given_up:
                raise error
            return values
        except BaseException:
            error = None  # Its traceback has this frame.
            self._drop_starter()
            raise
        finally:
            self._has_starter = False
            self._outcome.clear()
            self._fail(State.LEFT_TO_STARTER, asyncio.CancelledError())
            self.build.starter_left()
            self.cancel_if_unwanted()

    def _start(self) -> None:
        try:
            self.build.begin(self)
            if is_async(self._create):
                self.build.runs_on(self._loop)
                self._move(State.QUEUED, State.ON_LOOP)
                self._start_task(self.build.starts_eagerly and self.build.depth < _DEEPEST_EAGER)
            else:
                # A build that others are waiting inside must not queue behind them.
                lane = f"builds at depth {min(self.build.depth, 8)}"
                worker_threads.submit(self._call_on_worker, lane, self.build.cache_id)
        except BaseException as failure:  # An interrupt, or there is no thread to be had.
            is_taskless = self._task is None and self._fail(State.ON_LOOP, failure)
            if not (is_taskless or self._fail(State.QUEUED, failure)):
                raise

    def _call_on_worker(self) -> None:
        if not self._move(State.QUEUED, State.ON_WORKER):
            return
        try:
            self.build.runs_on(None)
            results = [self.build.context.run(self._create)]
        except BaseException as error:
            self._fail(State.ON_WORKER, error)
            return
        if not isinstance(results[0], Coroutine):
            self._move(State.ON_WORKER, State.ENDING)
            return self._publish(results)
        self._create, done = Unstarted(results.pop()), self._done
        self.build.runs_on(self._loop)
        self._move(State.ON_WORKER, State.LEFT_TO_STARTER)
        if not self._has_starter or self._loop.is_closed():
            self._fail(State.LEFT_TO_STARTER, asyncio.CancelledError())
        done()

    def _start_task(self, eagerly: bool) -> None:
        if self._is_given_up:
            self._fail(State.ON_LOOP, asyncio.CancelledError())
            return
        building, context = self._await_result(), self.build.context
        try:
            if eagerly:
                task = start_eagerly(building, context.copy(), _TASK_NAME)
            else:  # Not by `context=`, which a loop's task factory need not accept.
                task = context.run(self._loop.create_task, building, name=_TASK_NAME)
        except Exception as refusal:
            building.close()
            self._fail(State.ON_LOOP, refusal)
            return
        if State.ON_LOOP in self._state:
            self._task = task
            task.add_done_callback(self._after_task)
        if self._is_given_up:  # By another thread, meanwhile.
            self._cancel()

    async def _await_result(self) -> None:
        try:
            results = [await self._create()]
        except GeneratorExit:
            raise
        except BaseException as error:
            goes_on = not (self._has_starter or isinstance(error, Exception))
            self._fail(State.ON_LOOP, error)
            if goes_on:
                raise
            return
        if not self._move(State.ON_LOOP, State.ENDING):
            return
        self._task = None
        self.build.left_loop()
        try:
            if self.build.stores_slowly:
                return worker_threads.submit(functools.partial(self._publish, results))
        except RuntimeError:
            pass  # Better to hold up the loop than to lose what was built.
        self._publish(results)

    def _after_task(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # An exit or an interrupt has reached the loop already.
        # A task that is cancelled before its first step runs nothing.
        self._fail(State.ON_LOOP, asyncio.CancelledError())

    def _publish(self, results: list[Any]) -> None:
        # It takes the result out of the list. A frame of ours that still had a kernel when the
        # build ends would keep it in memory after its room had gone to the next.
        try:
            values = self.build.context.copy().run(self.build.publish, results.pop())
        except BaseException as error:
            self._end(None, error)
        else:
            self._end(values, None)

    def _fail(self, state: State, error: BaseException) -> bool:
        """Ends the build with the error, if it is in that state."""
        if not self._move(state, State.ENDING):
            return False
        self._task = None
        self._end(None, error)
        # Not left to its finalizer. In a cycle the coroutine's may run first, and warn that it was
        # never awaited, and free-threaded Python would leave both to the worker.
        if isinstance(self._create, Unstarted):
            self._create.close()
        return True

    def _end(self, values: list[Any] | None, error: BaseException | None) -> None:
        self._outcome.append((values, error))
        if not self._has_starter:  # Asked second, as the starter may be leaving on another thread.
            self._outcome.clear()
        try:
            # Once its caller has gone, it may have failed for want of what that had lent it.
            self.build.end(error, self._has_starter)
        finally:
            self._done()

    def cancel_if_unwanted(self) -> None:
        """Cancel a coroutine whose last caller has gone. A call on a thread runs on."""
        if self._task is not None and not self._has_starter and self.build.call_off(True):
            call_on(self._loop, self._cancel)

    def give_up_if_stalled(self) -> bool:
        """Let others take over, if it needs its loop, and that is closed or stays stopped."""
        needs_loop = State.ON_LOOP in self._state or State.LEFT_TO_STARTER in self._state
        if self._is_given_up or not (needs_loop and self._watch.is_stalled()):
            return False
        self._is_given_up = True
        self.build.call_off(False)
        call_on(self._loop, self._cancel)
        return True

    def _cancel(self) -> None:
        if self._task is not None and not self._is_cancelled:
            self._is_cancelled = True
            self._task.cancel()


class Unstarted:
    """Gives its coroutine to whoever calls it, and closes it if nobody does."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutines = [coroutine]

    def __call__(self) -> Coroutine[Any, Any, Any]:
        return self._coroutines.pop()

    def close(self) -> None:
        while self._coroutines:
            self._coroutines.pop().close()

    def __del__(self) -> None:
        self.close()


def is_async(function: object) -> bool:
    """Whether calling it only makes a coroutine. Any other function may block."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
