"""The `map` of an async function."""

import asyncio
import contextvars
import functools
import gc
import json
import threading
import weakref
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from dataset.pipeline_support import pipeline_threads, pulls
from marks import needs_fork, needs_signals
from store.store_support import Project
from support import PATIENCE, Background, eventually, run_script

from cachecore import CapturedFunction, current_step, memoize
from cachecore.data import AUTOTUNE, Dataset, Options
from cachecore.errors import (
    CancelledError,
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
)


async def add(x, more=1):
    await asyncio.sleep(0)
    return x + more


class Adder:
    async def __call__(self, x):
        return await add(x)

    async def method(self, x):
        return await add(x)

    @memoize
    async def memoized(self, x):
        return await add(x)


@pytest.mark.parametrize(
    "function",
    [
        add,
        functools.partial(add, more=1),
        Adder(),
        Adder().method,
        Adder().memoized,
        memoize(add),
        CapturedFunction(add, [1]),
    ],
)
@pytest.mark.parametrize("calls", [None, 3, AUTOTUNE])
def test_every_kind_of_async_function_is_awaited(function, calls):
    assert list(Dataset.range(9).map(function, calls)) == list(range(1, 10))


def test_tuples_are_unpacked_and_random_map_draws_as_with_a_plain_function():
    async def noisy(x, y, rng):
        return await add(x + y, rng.random())

    pairs = Dataset.range(5).enumerate()
    expected = list(pairs.random_map(lambda x, y, rng: x + y + rng.random(), 3))
    assert list(pairs.random_map(noisy, 3, 4)) == expected


@pytest.mark.parametrize(("calls", "at_once"), [(None, 1), (200, 200), (AUTOTUNE, 64)])
def test_so_many_calls_run_at_once_on_one_thread_and_come_in_order(calls, at_once):
    waiting, threads, most = [], set(), 0

    async def last_goes_first(x):
        nonlocal most
        threads.add(threading.current_thread())
        waiting.append(turn := asyncio.get_running_loop().create_future())
        most = max(most, len(waiting))
        if len(waiting) == at_once:
            while waiting:
                waiting.pop().set_result(None)
        await turn
        return x

    assert list(Dataset.range(2 * at_once).map(last_goes_first, calls)) == list(range(2 * at_once))
    assert most == at_once and len(threads) == 1 and threading.current_thread() not in threads


def test_no_more_calls_start_than_were_allowed_nor_is_more_read_ahead():
    running, most, begun, release = set(), 0, [], asyncio.Event()

    async def first_is_late(x):
        nonlocal most
        running.add(x), begun.append(x)
        most = max(most, len(running))
        if x == 7:
            release.set()
        for _ in range(5):
            await (asyncio.sleep(0) if x else release.wait())
        running.remove(x)
        return len(begun)

    assert next(iter(Dataset.range(99).map(first_is_late, 4))) == 8 and 1 < most <= 4


def test_without_determinism_results_come_as_they_are_ready():
    release = asyncio.Event()

    async def first_is_late(x):
        if x == 0:
            await release.wait()
        if x == 4:  # It is read only when another has been taken.
            release.set()
        return x

    found = list(Dataset.range(6).map(first_is_late, 2, deterministic=False))
    assert found[0] == 1 and sorted(found) == list(range(6))


def test_errors_take_the_place_of_their_elements():
    errors = [None, KeyError, StopIteration, asyncio.CancelledError, None, OutOfRangeError("end")]

    async def fail(x):
        await asyncio.sleep(0)
        if error := errors[x % 6]:
            raise error
        return x

    dataset = Dataset.range(9).map(fail, 3, name="fetch")
    assert pulls(dataset) == [0, KeyError, RuntimeError, CancelledError, 4]
    with pytest.raises(KeyError) as caught:
        list(dataset)
    assert caught.value.__notes__ == ["in the Dataset stage 'fetch' (map), at element 1"]
    assert caught.traceback[-1].name == "fail"


def test_a_call_that_is_cancelled_before_it_begins_still_has_an_outcome():
    def cancel_the_first(loop, coroutine, **options):
        loop.set_task_factory(None)
        (task := asyncio.Task(coroutine, loop=loop, **options)).cancel()
        return task

    async def sabotage(x):
        asyncio.get_running_loop().set_task_factory(None if x else cancel_the_first)
        return x

    assert Background(pulls, Dataset.range(3).map(sabotage)).result() == [0, CancelledError, 2]


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_the_loop_outlives_any_exception(error):
    async def leave(x):
        raise error

    async def leave_later(x):
        asyncio.get_running_loop().call_soon(asyncio.get_running_loop().stop)
        return await add(x)

    with pytest.raises(error):
        list(Dataset.range(1).map(leave))
    assert list(Dataset.range(2).map(leave_later)) == [1, 2]


def test_a_failure_that_ends_the_pass_leaves_a_state_just_before_it():
    is_broken = True

    async def fetch(x):
        if x == 3 and is_broken:
            raise BrokenExecutor
        return x

    iterator = iter(dataset := Dataset.range(6).map(fetch, 4).ignore_errors())
    with pytest.raises(BrokenExecutor):
        list(iterator)
    state, is_broken, iterator = iterator.state_dict(), False, iter(dataset)
    iterator.load_state_dict(state)
    assert list(iterator) == [3, 4, 5]


class Hanging:
    """Gives 0, and waits with any other argument until it is cancelled."""

    def __init__(self):
        self.begun, self.ended = [], []

    async def __call__(self, x):
        if x:
            self.begun.append(x)
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                self.ended.append(x)
        return x

    def started(self):
        iterator = iter(Dataset.range(99).map(self, 3))
        assert next(iterator) == 0
        eventually(lambda: len(self.begun) == 3)
        return iterator


def test_close_cancels_the_calls_and_waits_for_their_clean_up():
    before = pipeline_threads()
    iterator = (function := Hanging()).started()
    reading = Background(next, iterator)
    iterator.close()
    assert sorted(function.ended) == function.begun == [1, 2, 3]
    assert set(pipeline_threads()) <= set(before)
    with pytest.raises(FailedPreconditionError, match="closed"):
        reading.result()


def test_a_dropped_iterator_cancels_them_too_and_nothing_is_kept():
    (function := Hanging()).started()
    eventually(lambda: len(function.ended) == 3)  # noqa: F821
    alive = weakref.ref(function)
    del function
    eventually(lambda: gc.collect() < 0 or alive() is None)


def test_a_state_does_not_wait_for_running_calls_and_loads_with_a_plain_function():
    with Hanging().started() as iterator:
        state = json.loads(json.dumps(iterator.state_dict()))
    (iterator := iter(Dataset.range(99).map(abs))).load_state_dict(state)
    assert list(iterator) == list(range(1, 99))


def test_what_has_tied_itself_to_the_loop_serves_every_stage_and_pass():
    semaphore = asyncio.Semaphore(1)

    async def limited(x):
        async with semaphore:
            await asyncio.sleep(0.001)
            return x, asyncio.get_running_loop()

    loops = Dataset.range(3).map(limited, 3).map(lambda x, loop: loop).map(limited, 3)
    assert len({loop for _ in range(2) for pair in loops for loop in pair}) == 1


def test_equal_elements_of_a_memoized_function_share_a_call():
    calls = []

    @memoize
    async def fetch(x):
        calls.append(x)
        return [await add(x)]

    dataset = Dataset.range(3).repeat(20).map(fetch, 50)
    assert list(dataset) == list(dataset) == [[1], [2], [3]] * 20 and calls == [0, 1, 2]


def test_calls_share_neither_context_variables_nor_a_reused_buffer():
    variable, buffer = contextvars.ContextVar("variable", default=0), np.zeros(1, int)

    async def fill(x):
        variable.set(variable.get() + x)
        buffer[0] = await add(variable.get())
        return buffer

    assert pulls(Dataset.range(6).map(fill, 2)) == [[x + 1] for x in range(6)]


def test_a_captured_function_has_its_step_until_it_returns():
    events = []

    async def work(x):
        current_step().container.lookup_or_create("it", lambda: x, dispose=events.append)
        events.append(await add(x, 10))

    list(Dataset.range(2).map(CapturedFunction(work)))
    assert events == [10, 0, 11, 1]


def test_it_may_be_read_from_a_running_loop_and_from_a_thread_of_its_function():
    async def total(x):
        return await asyncio.to_thread(sum, Dataset.range(x).map(add, 2))

    async def main():
        return list(Dataset.range(4).map(total, 2))

    assert asyncio.run(main()) == [0, 1, 3, 6]


def test_waiting_on_the_loop_for_the_loop_is_refused():
    begun = iter(Dataset.range(99).map(add))
    next(begun)
    for read in [
        lambda: list(Dataset.range(2).map(add)),
        lambda: list(Dataset.range(2).map(add).prefetch(1)),
        lambda: next(begun),
    ]:

        async def blocking(x, read=read):
            return read()

        assert pulls(Dataset.range(1).map(blocking)) == [FailedPreconditionError]


def test_large_results_keep_within_the_budget_and_the_profile_counts_the_calls():
    (options := Options()).autotune.ram_budget = 1
    dataset = Dataset.range(20).map(functools.partial(add, more=np.zeros(999)), 3, name="fetch")
    with dataset.with_options(options).make_iterator(profile=True) as iterator:
        assert len(list(iterator)) == 20
    stage = iterator.profile().stages[-1]
    assert (stage.name, stage.elements, stage.threads) == ("fetch", 20, 3) and stage.seconds > 0
    assert stage.buffered_bytes <= 6 * 8200


def test_stages_that_would_not_await_it_refuse_it():
    numbers = Dataset.range(3)
    for stage in [
        lambda: numbers.map(add, synchronous=True),
        lambda: numbers.map(add, executor=ThreadPoolExecutor(1)),
        lambda: numbers.map_and_batch(add, 2),
    ]:
        with pytest.raises(InvalidArgumentError, match="async"):
            stage()


@needs_fork
@needs_signals
def test_ctrl_c_a_fork_and_an_exit_with_calls_under_way():
    script = f"""
        import asyncio, os, signal, threading
        from cachecore.data import Dataset

        async def call(x):
            if x == 1:
                os.kill(os.getpid(), signal.SIGINT)
                await asyncio.to_thread(interrupted.wait, {PATIENCE})
            await asyncio.sleep(999 * (x > 2))
            return x

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        interrupted, found = threading.Event(), []
        iterator = iter(Dataset.range(9).map(call, 2))
        try:
            found.extend(iterator)
        except KeyboardInterrupt:
            interrupted.set()
        while len(found) < 3:
            found.append(next(iterator))
        if not os.fork():
            print(list(Dataset.range(0, 3, 2).map(call)), flush=True)
            os._exit(0)
        os.wait()
        print(found)
    """
    assert run_script(script).splitlines() == ["[0, 2]", "[0, 1, 2]"]


def test_a_function_that_is_memoized_in_a_store_is_awaited_once_across_runs(tmp_path):
    project = Project(tmp_path, tmp_path / "store")
    source = """
        import asyncio
        from cachecore.data import Dataset
        @memoize(store=STORE)
        async def fetch(x):
            ran()
            await asyncio.sleep(0.01)
            return x * x
        print(list(Dataset.range(8).map(lambda x: x % 4).map(fetch, 8)))
    """
    assert project.run(source) == project.run(source) == str([0, 1, 4, 9] * 2)
    assert project.runs_in_processes == 4
