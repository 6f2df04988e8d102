"""Build once for tasks: what happens after an awaited lookup has missed.

The engine decides who builds and who waits, as it does for threads: see _engine/table/tasks.pxi.
A build runs apart from the caller that started it, so that cancelling that caller harms no other.
"""

import asyncio
import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from cachecore._claims import KeyClaim
from cachecore._coroutines import is_async
from cachecore._eager import start_eagerly
from cachecore._loops import LoopWatch, Wakeup, call_on
from cachecore._threads import worker_threads

# For the engine, which needs them on a hit. Python 3.11 takes a frame to find the current task, and
# a system call to find the loop, so there it looks in the dict of each loop's current task.
get_running_loop = asyncio._get_running_loop
current_tasks = None if sys.version_info >= (3, 12) else vars(asyncio.tasks)["_current_tasks"]
task_of_loop = asyncio.current_task if current_tasks is None else current_tasks.get

Create = Callable[[], Any]
Store = Callable[[list[Any], Any], Any]
GIVEN_UP = object()  # In place of a result: the loop stood still, and another caller took over.
_DEEPEST_EAGER = 16  # Builds that start at once inside each other share one stack.
_TASK_NAME = "cachecore-build"


async def build_one(
    claim: KeyClaim,
    create: Create,
    store: Callable[[Any, Any], Any] | None = None,
    *,
    store_blocks: bool = False,
    eager: bool = False,
) -> Any:
    """The claimed key's value: somebody else's, or `store(claim, create())`.

    `create` may return a coroutine. `store` publishes the result, as it is by default. The value is
    None if the key's parent is missing. The claim is dropped in any case. A `store` that blocks,
    as one that calls the user's code may, is kept off the loop. With `eager`, an `async def` begins
    before any other task can run.
    """

    def store_all(claims: list[KeyClaim], result: Any) -> list[Any]:
        return [claims[0].publish(result) if store is None else store(claims[0], result)]

    return (await _build([claim], lambda _: create, store_all, store_blocks, eager))[0]


async def build_many(
    claims: Sequence[KeyClaim],
    create: Callable[[list[Any]], Any],
    store: Store,
    *,
    store_blocks: bool = False,
    eager: bool = False,
) -> list[Any]:
    """The values of distinct keys, in order. Those that nobody is building are built together.

    `create(items)` gets the `item` of each such claim, and may be called again for keys whose other
    builder fails. `store(claims, result)` publishes each value, and returns them in a list.
    """

    def prepare(own: list[KeyClaim]) -> Create:
        return functools.partial(create, [claim.item for claim in own])

    return await _build(claims, prepare, store, store_blocks, eager)


async def _build(
    claims: Sequence[KeyClaim],
    prepare: Callable[[list[KeyClaim]], Create],
    store: Store,
    store_blocks: bool,
    eager: bool,
) -> list[Any]:
    values: dict[KeyClaim, Any] = dict.fromkeys(claims)
    pending = list(claims)
    pending[0].label_batch(pending)
    try:
        while pending:
            with Build(pending[0]) as build:
                steps = {claim: claim.settle(build.builder) for claim in pending}
                values.update((c, c.value()) for c, step in steps.items() if step == "take")
                pending = [claim for claim, step in steps.items() if step == "wait"]
                # Building comes before waiting, so overlapping batches can't deadlock.
                if own := [claim for claim, step in steps.items() if step == "build"]:
                    own = own[0].drop_beaten(own, pending)
                    own[0].label_batch(own)
                    for claim in own[1:]:
                        claim.join_build()
                    built = await build.run(
                        own, prepare(own), store, store_blocks=store_blocks, eager=eager
                    )
                    if built is GIVEN_UP:
                        pending += own
                    else:
                        values.update(zip(own, built, strict=True))
                    continue
            del build  # In a crowd, each object that a waiter keeps is work for the collector.
            if pending:
                # Builds tend to end in order, so waiting for the first would take a round for each.
                await _wait_for_news(pending[-1], functools.partial(_drop_all, claims))
                pending[-1].break_deadlock_together(pending)
        return list(values.values())
    finally:
        _drop_all(claims)


def _drop_all(claims: Sequence[KeyClaim]) -> None:
    for claim in claims:
        claim.drop()


async def _wait_for_news(claim: KeyClaim, if_closed: Callable[[], object]) -> None:
    """Wait until the claim is woken, or it is time to look up."""
    wakeup = Wakeup(if_closed)
    waits = claim.listen(wakeup)
    build = claim.awaited_build()  # Held meanwhile, as a loop keeps no task alive.
    if waits and not (build is not None and build.give_up_if_stalled()):
        await wakeup.wait_in(claim.crowd)


class Build:
    """One detached build, of one key or several: a call on a worker thread, a task, or both.

    The caller makes it before settling its claims, because it is the build that comes to own them.
    Leaving the `with` block says that this caller has gone.
    """

    def __init__(self, claim: KeyClaim) -> None:
        self.builder = claim.new_builder(self)
        self._claims: list[KeyClaim] = []
        self._task: asyncio.Task[None] | None = None
        self._watch: LoopWatch | None = None  # Set while it depends on the loop.
        self._has_starter = True
        self._given_up = self._cancelled = False
        self._outcome: list[tuple[Any, BaseException | None]] = []
        self._unstarted: list[_Unstarted] = []  # What the worker has left for the starter to run.

    def __enter__(self) -> "Build":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._has_starter = False
        self._outcome.clear()
        if self._claims:
            self._end_if_unstarted()
            self.builder.starter_left()
            _drop_all(self._starter_claims if exc_info[0] else ())
            self.cancel_if_unwanted()
        else:
            self.builder.end()

    async def run(
        self,
        claims: list[KeyClaim],
        create: Create,
        store: Store,
        *,
        store_blocks: bool = False,
        eager: bool = False,
    ) -> Any:
        """`store(claims, create())`, or GIVEN_UP."""
        self._done = Wakeup(functools.partial(_drop_all, claims))
        self._loop = self._done.loop
        self._context = self.builder.context()
        self._store, self._store_blocks = store, store_blocks
        self._starter_claims = claims
        self._first = threading.Lock()  # Goes to the worker as it starts, or to us giving up.
        self._claims = [claim.detach() for claim in claims]
        try:
            if is_async(create):
                self._depend_on_loop()
                self._start_task(create, eager and self.builder.depth < _DEEPEST_EAGER)
            else:
                # A build that others are waiting inside must not queue behind them.
                lane = f"builds at depth {min(self.builder.depth, 8)}"
                worker_threads.submit(functools.partial(self._call_on_worker, create), lane)
        except BaseException as failure:  # An interrupt, or there is no thread to be had.
            if self._task is not None or not self._first.acquire(blocking=False):
                raise
            self._end(None, failure)
        await self._done.wait()
        if (unstarted := self._take_unstarted()) is not None:
            self._done = Wakeup(functools.partial(_drop_all, claims))
            self._start_task(unstarted, False)
            await self._done.wait()
        result, error = self._outcome.pop()
        if error is None:
            return result
        if self._given_up:
            _drop_all(claims)
            return GIVEN_UP
        try:
            raise error
        finally:
            del error  # Its traceback has this frame.

    def _call_on_worker(self, create: Create) -> None:
        if not self._first.acquire(blocking=False):
            return
        try:
            self.builder.runs_on_this_thread()
            results = [self._context.run(create)]
        except BaseException as error:
            self._end(None, error)
        else:
            if isinstance(results[0], Coroutine):
                self._leave_to_starter(_Unstarted(results.pop()))
            else:
                self._store_and_end(results, self._context)

    def _depend_on_loop(self) -> None:
        self._watch = LoopWatch(self._loop)
        self.builder.runs_on_loop(True)

    def _leave_to_starter(self, unstarted: "_Unstarted") -> None:
        # Only a task knows that its loop will go on. One that is made by a callback may come too
        # late for `asyncio.run` to cancel it, and be left half done.
        self._depend_on_loop()
        self._unstarted.append(unstarted)
        if not self._has_starter or self._loop.is_closed():
            self._end_if_unstarted()
        self._done()

    def _take_unstarted(self) -> "_Unstarted | None":
        try:
            return self._unstarted.pop()
        except IndexError:
            return None

    def _end_if_unstarted(self) -> None:
        if (unstarted := self._take_unstarted()) is not None:
            self._fail_on_loop(unstarted, asyncio.CancelledError())

    def _start_task(self, create: Create, eager: bool) -> None:
        if self._given_up:
            return self._fail_on_loop(create, asyncio.CancelledError())
        has_begun = False

        async def build() -> None:
            nonlocal has_begun
            has_begun = True
            try:
                results = [await create()]
            except GeneratorExit:
                raise
            except BaseException as error:
                goes_on = not (self._has_starter or isinstance(error, Exception))
                self._fail_on_loop(create, error)
                if goes_on:
                    raise
            else:
                self._leave_loop()
                self._store_from_loop(results)

        def finish(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                task.exception()  # An exit or an interrupt has reached the loop already.
            if not has_begun:  # A task that is cancelled before its first step runs nothing.
                self._fail_on_loop(create, asyncio.CancelledError())

        for claim in self._claims:
            claim.note_loop(self._loop)
        building = build()
        try:
            if eager:
                task = start_eagerly(building, self._context.copy(), _TASK_NAME)
            else:  # Not by `context=`, which a loop's task factory need not accept.
                task = self._context.run(self._loop.create_task, building, name=_TASK_NAME)
        except Exception as refusal:
            building.close()
            return self._fail_on_loop(create, refusal)
        if self._watch is not None:  # It has not ended yet.
            self._task = task
            task.add_done_callback(finish)
        if self._given_up:  # By another thread, meanwhile.
            self._cancel()

    def _leave_loop(self) -> None:
        self._task = self._watch = None
        self.builder.runs_on_loop(False)

    def _fail_on_loop(self, create: Create, error: BaseException) -> None:
        self._leave_loop()
        self._end(None, error)
        # Not left to its finalizer. In a cycle the coroutine's may run first, and warn that it was
        # never awaited, and free-threaded Python would leave both to the worker.
        if isinstance(create, _Unstarted):
            create.close()

    def _store_from_loop(self, results: list[Any]) -> None:
        job = functools.partial(self._store_and_end, results, self._context.copy())
        try:
            if self._store_blocks:
                return worker_threads.submit(job)
        except RuntimeError:
            pass  # Better to hold up the loop than to lose what was built.
        job()

    def _store_and_end(self, results: list[Any], context: contextvars.Context) -> None:
        # It takes the result out of the list. A frame of ours that still had a kernel when the
        # build ends would keep it in memory after its room had gone to the next.
        try:
            stored = context.run(self._store, self._claims, results.pop())
        except BaseException as error:
            self._end(None, error)
        else:
            self._end(stored, None)

    def _end(self, result: Any, error: BaseException | None) -> None:
        self._outcome.append((result, error))
        if not self._has_starter:  # Asked second, as the starter may be leaving on another thread.
            self._outcome.clear()
        try:
            for claim in self._claims:
                # Once its caller has gone, it may have failed for want of what that had lent it.
                claim.end_build(error, self._has_starter)
        finally:
            self.builder.end()
            self._done()

    def cancel_if_unwanted(self) -> None:
        """Cancel a coroutine whose last caller has gone. A call on a thread runs on."""
        if self._task is not None and self._call_off_if_unwanted():
            call_on(self._loop, self._cancel)

    def _call_off_if_unwanted(self) -> bool:
        return not self._has_starter and self._claims[0].call_off(self._claims, True)

    def give_up_if_stalled(self) -> bool:
        """Let others take over, if its loop is closed or stays stopped."""
        watch = self._watch
        if self._given_up or watch is None or not watch.is_stalled():
            return False
        self._given_up = True
        self._claims[0].call_off(self._claims, False)
        for claim in self._claims:
            claim.write_off()
        call_on(self._loop, self._cancel)
        return True

    def _cancel(self) -> None:
        if self._task is not None and not self._cancelled:
            self._cancelled = True
            self._task.cancel()


class _Unstarted:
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
