"""Build once, for every cache that can be awaited."""

import asyncio
import contextvars
import gc
import inspect
import sys
import threading
import traceback
import warnings
import weakref
from pathlib import Path

import pytest
from async_subjects import (
    HeldBuild,
    cancel,
    each,
    never_called,
    returning,
    until,
    waiters,
    without_yielding,
)
from support import Background, Gate, Thing, await_waiters, on_threads

from cachecore._process import threads as _threads
from cachecore.errors import FailedPreconditionError


@each()
async def test_tasks_share_one_build_and_waiters_hold_no_thread(kind):
    subject, build = kind(), HeldBuild(Thing())
    first = subject.start("k", build)
    await build.entered.wait()
    threads = threading.active_count()
    others = [subject.start("k", never_called) for _ in range(200)]
    await waiters(200)
    assert threading.active_count() <= threads
    assert await subject.get("other", returning(1)) == 1
    build.opened.set()
    assert set(await asyncio.gather(first, *others)) == {build.result}
    stats = subject.cache.stats()
    assert (stats.hits, stats.misses, stats.waits, stats.build_failures) == (200, 2, 200, 0)
    assert stats.build_seconds > 0


@each()
def test_a_hit_needs_no_loop(kind):
    subject = kind()
    with asyncio.Runner() as runner:  # Not closed, since a pool would then load its kernel again.
        runner.run(subject.get("k", returning((1, 2))))
        assert without_yielding(subject.get("k", never_called)) == (1, 2)


@each()
async def test_a_hit_runs_no_python_of_ours_or_of_asyncio(kind):
    subject, files = kind(), set()
    await subject.get("k", returning(1))
    sys.setprofile(lambda frame, event, _: event == "call" and files.add(frame.f_code.co_filename))
    try:
        await subject.get("k", never_called)
    finally:
        sys.setprofile(None)
    assert {Path(file).parent for file in files} == {Path(__file__).parent}


@each()
def test_loops_on_several_threads_share_one_build(kind, run):
    subject, builds = kind(), []

    async def build():
        builds.append(Thing())
        await waiters(3)
        return builds[-1]

    assert set(on_threads(4, lambda _: run(subject.get("k", build)))) == set(builds)
    assert len(builds) == 1


@each("takes_plain_builds")
async def test_a_task_waits_for_a_threads_build_and_a_thread_for_a_tasks(kind):
    subject, gate, build = kind(), Gate(), HeldBuild()
    thread = Background(subject.get_blocking, "a", lambda: gate.pass_through("by thread"))
    await until(gate.entered.is_set)
    task = subject.start("a", never_called)
    await waiters(1)
    gate.open()
    assert await task == thread.result() == "by thread"

    task = subject.start("b", build)
    await build.entered.wait()
    thread = Background(subject.get_blocking, "b", never_called)
    await waiters(1)
    await cancel(task)
    build.opened.set()
    assert await asyncio.wrap_future(thread.future) == "built"


@each()
@pytest.mark.parametrize("cancelled", [0, 1], ids=["first caller", "waiter"])
async def test_cancelling_one_caller_cancels_no_other(kind, cancelled):
    subject, build = kind(), HeldBuild()
    tasks = [subject.start("k", build)]
    await build.entered.wait()
    tasks += [subject.start("k", build) for _ in range(2)]
    await waiters(2)
    await cancel(tasks.pop(cancelled))
    build.opened.set()
    assert await asyncio.gather(*tasks) == ["built"] * 2
    assert (build.calls, build.cancellations) == (1, 0)


@each()
@pytest.mark.parametrize("order", [1, -1])
async def test_a_coroutine_is_cancelled_when_its_last_caller_has_gone(kind, order):
    subject, build = kind(), HeldBuild()
    tasks = [subject.start("k", build)]
    await build.entered.wait()
    tasks.append(subject.start("k", build))
    await waiters(1)
    for task in tasks[::order]:
        assert build.cancellations == 0
        await cancel(task)
    assert await subject.get("k", returning("again")) == "again"
    await until(lambda: build.cancellations == 1)
    assert subject.cache.stats().build_failures == 0


@each()
@pytest.mark.parametrize("steps", range(6))
async def test_a_caller_may_be_cancelled_at_any_step(kind, steps):
    subject = kind()
    task = subject.start("k", returning("value"))
    for _ in range(steps):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert await subject.get("k", returning("value")) == "value"


@each("takes_plain_builds")
async def test_a_coroutine_is_closed_if_its_task_is_cancelled_before_its_first_step(kind):
    def cancelled_task(loop, coroutine, **_):
        loop.set_task_factory(None)
        task = asyncio.Task(coroutine, loop=loop)
        task.cancel()
        task.cycle = task  # The collector finalizes garbage in any order.
        return task

    asyncio.get_running_loop().set_task_factory(cancelled_task)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(asyncio.CancelledError):
            await kind().get("k", lambda: returning("value")())
        _threads.finish_jobs()
        await asyncio.sleep(0)
        gc.collect()
    assert [str(each.message) for each in caught] == []


@each("takes_plain_builds")
async def test_an_unstarted_coroutine_that_refers_to_its_task_is_freed(kind):
    async def build(tasks):
        pass

    def create():
        coroutine = build(tasks)
        references.append(weakref.ref(coroutine))
        return coroutine

    def cancelled_task(loop, coroutine, **_):
        loop.set_task_factory(None)
        tasks.append(asyncio.Task(coroutine, loop=loop))
        tasks[0].cancel()
        return tasks[0]

    def is_freed():
        gc.collect()
        return references[0]() is None

    tasks, references = [], []
    asyncio.get_running_loop().set_task_factory(cancelled_task)
    with pytest.raises(asyncio.CancelledError):
        await kind().get("k", create)
    tasks = None
    await until(is_freed)


@each()
async def test_a_build_fails_if_its_loop_refuses_it_a_task(kind):
    def refuse(loop, coroutine, **_):
        loop.set_task_factory(None)
        raise OverflowError("too many tasks")

    subject = kind()
    asyncio.get_running_loop().set_task_factory(refuse)
    with pytest.raises(OverflowError):
        await subject.get("k", lambda: returning("value")())
    assert await subject.get("k", returning("again")) == "again"


@each("takes_plain_builds")
async def test_a_build_on_a_thread_runs_to_its_end_and_is_kept(kind):
    subject, gate = kind(), Gate()
    task = subject.start("k", lambda: gate.pass_through("kept"))
    await until(gate.entered.is_set)
    await cancel(task)
    gate.open()
    await until(lambda: subject.cache.stats().entries)
    assert await subject.get("k", never_called) == "kept"


@each("takes_plain_builds")
async def test_a_plain_build_runs_on_our_thread_and_its_coroutine_on_the_loop(kind):
    variable = contextvars.ContextVar("variable")
    variable.set("caller's")

    async def finish(*seen):
        return *seen, asyncio.get_running_loop(), variable.get()

    assert await kind().get(
        "k", lambda: finish(threading.current_thread().name, variable.get())
    ) == ("cachecore-worker", "caller's", asyncio.get_running_loop(), "caller's")


@each()
async def test_a_failure_goes_to_its_caller_and_a_waiter_tries_again(kind):
    subject, build = kind(), HeldBuild(KeyError("bad"))
    first = subject.start("k", build)
    await build.entered.wait()
    others = [subject.start("k", returning(n)) for n in range(3)]
    await waiters(3)
    build.opened.set()
    with pytest.raises(KeyError):
        await first
    assert len(set(await asyncio.gather(*others))) == 1
    stats = subject.cache.stats()
    assert (stats.misses, stats.build_failures) == (2, 1)


@each("takes_plain_builds")
async def test_a_failure_with_nobody_left_is_not_logged(kind, caplog):
    subject, gate = kind(), Gate()
    task = subject.start("k", lambda: gate.pass_through(1) / 0)
    await until(gate.entered.is_set)
    await cancel(task)
    gate.open()
    await until(lambda: subject.cache.stats().build_failures)
    gc.collect()
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@each("takes_plain_builds")
async def test_stop_iteration_from_a_build_is_an_error_and_no_hang(kind):
    with pytest.raises(RuntimeError, match="StopIteration"):
        await kind().get("k", lambda: next(iter(())))


@each("shares_errors")
async def test_waiters_share_an_error_whose_traceback_does_not_grow(kind):
    subject, build = kind(share_errors=True), HeldBuild(KeyError("bad"))

    async def depth_of_failure():
        with pytest.raises(KeyError) as caught:
            await subject.get("k", build)
        assert caught.value is build.result
        return len(traceback.extract_tb(caught.value.__traceback__))

    tasks = [asyncio.create_task(depth_of_failure()) for _ in range(50)]
    await waiters(49)
    build.opened.set()
    assert max(await asyncio.gather(*tasks)) < 30
    assert build.calls == 1
    assert await subject.get("k", returning("not stored")) == "not stored"


@each("shares_errors")
async def test_a_cancellation_is_never_shared(kind):
    subject, build = kind(share_errors=True), HeldBuild(asyncio.CancelledError())
    first = subject.start("k", build)
    await build.entered.wait()
    second = subject.start("k", returning("own"))
    await waiters(1)
    build.opened.set()
    assert await second == "own"
    await asyncio.wait([first])
    assert first.cancelled()


@each()
@pytest.mark.parametrize("through", [lambda c: c, asyncio.ensure_future], ids=["await", "task"])
async def test_a_build_that_awaits_its_own_key_does_not_hang(kind, through):
    subject = kind()

    async def outer():
        return await through(subject.get("k", returning("inner")))

    assert await subject.get("k", outer) == "inner"


@each()
async def test_builds_that_await_each_other_do_not_hang(kind):
    subjects, barrier = [kind() for _ in range(3)], asyncio.Barrier(3)

    def needs(following):
        async def build():
            await barrier.wait()
            return await following.get("k", returning("own"))

        return build

    ring = [subjects[i - 1].start("k", needs(subjects[i])) for i in range(3)]
    assert await asyncio.gather(*ring) == ["own"] * 3


@each("takes_plain_builds")
def test_a_cycle_through_a_thread_and_its_loop_does_not_hang(kind, run):
    subject = kind()

    async def middle():
        return await subject.get("a", returning("inner"))

    assert subject.get_blocking("a", lambda: run(subject.get("b", middle))) == "inner"


@each()
def test_endless_recursion_is_an_error(kind, new_loop):
    subject = kind()

    async def build():
        return await subject.get("k", build)

    with (
        asyncio.Runner(loop_factory=new_loop, debug=False) as runner,
        pytest.raises(RecursionError),
    ):
        runner.run(build())


@each("takes_plain_builds")
async def test_a_blocking_call_does_not_wait_for_its_own_loop(kind):
    subject, build = kind(), HeldBuild("slow")
    task = subject.start("k", build)
    await build.entered.wait()
    with pytest.raises(FailedPreconditionError, match="coroutine"):
        subject.get_blocking("k", returning("unreachable"))
    assert subject.get_blocking("k", lambda: "own") == "own"
    build.opened.set()
    assert await task == "own"


@each("takes_plain_builds")
async def test_nor_for_a_build_that_moves_to_its_loop_meanwhile(kind):
    subject, entered = kind(), threading.Event()

    def build():
        entered.set()
        await_waiters(1)
        return returning("moved")()

    task = subject.start("k", build)
    await until(entered.is_set)
    assert subject.get_blocking("k", lambda: "own") == "own" == await task


@each()
def test_another_caller_takes_over_from_a_loop_that_stays_stopped(kind, new_loop, run):
    subject, build, loop = kind(), HeldBuild(), new_loop()
    task = loop.create_task(subject.get("k", build))
    loop.run_until_complete(build.entered.wait())
    assert run(subject.get("k", returning("taken over"))) == "taken over"
    assert loop.run_until_complete(task) == "taken over"
    assert (build.calls, build.cancellations) == (1, 1)
    loop.close()


@each("takes_plain_builds")
def test_a_waiting_thread_takes_over_from_a_loop_that_is_closed(kind, new_loop):
    subject, build, loop = kind(), HeldBuild(), new_loop()
    task = loop.create_task(subject.get("k", build))
    loop.run_until_complete(build.entered.wait())
    thread = Background(subject.get_blocking, "k", lambda: "taken over")
    loop.run_until_complete(waiters(1))
    loop.close()
    assert thread.result() == "taken over"
    del task, build
    gc.collect()
    assert set(new_loop.complaints) == {"Task was destroyed but it is pending!"}
    new_loop.complaints.clear()


@each("disposes")
async def test_a_build_that_was_invalidated_is_not_stored_and_is_disposed(kind):
    disposed = []
    subject, build = kind(dispose=disposed.append), HeldBuild("old")
    first = subject.start("k", build)
    await build.entered.wait()
    second = subject.start("k", returning("new"))
    await waiters(1)
    subject.flush()
    assert await second == "new"
    build.opened.set()
    await asyncio.gather(first, return_exceptions=True)
    await until(lambda: disposed)
    assert (disposed, await subject.get("k", never_called)) == (["old"], "new")


@each()
async def test_an_entry_keeps_no_task(kind):
    subject = kind()

    async def build():
        return weakref.ref(asyncio.current_task())

    task = await subject.get("k", build)
    await until(lambda: task() is None)


@each("takes_plain_builds")
@pytest.mark.parametrize("turns", range(1, 5))
def test_an_unwanted_coroutine_from_a_thread_is_closed_however_soon_the_loop_ends(
    kind, turns, new_loop
):
    subject, gate, loop = kind(), Gate(), new_loop()
    coroutine = never_called()

    async def start_and_leave():
        task = subject.start("k", lambda: gate.pass_through(coroutine))
        await until(gate.entered.is_set)
        await cancel(task)

    loop.run_until_complete(start_and_leave())
    gate.open()
    _threads.finish_jobs()
    for _ in range(turns):
        loop.stop()
        loop.run_forever()
    assert not asyncio.all_tasks(loop)
    loop.close()
    assert inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED
