"""`max_batch` and `max_wait`."""

import asyncio
import contextvars
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, Background, on_threads

from cachecore import memoize, testing


@pytest.fixture(params=["threads", "tasks"])
def crowd(request):
    """`make(function, **options)` gives one that makes calls together, and lists their ends."""

    def make(function, **options):
        async def awaited(*args):
            return function(*args)

        memoized = memoize(batched=True, **options)(
            awaited if request.param == "tasks" else function
        )

        def attempt(call):
            try:
                return memoized(*call)
            except Exception as error:
                return error

        async def gather(calls):
            return await asyncio.gather(*[memoized(*it) for it in calls], return_exceptions=True)

        if request.param == "tasks":
            return lambda *calls: asyncio.run(gather(calls))
        return lambda *calls: on_threads(len(calls), lambda index: attempt(calls[index]))

    return make


def doubling(batches):
    def double(items, factor=2):
        batches.append(sorted(map(int, items)))
        if 13 in items:
            raise ValueError(13)
        return [int(item) * factor for item in items]

    return double


def test_a_large_batch_is_split_also_while_caching_is_disabled(crowd):
    call = crowd(doubling(batches := []), max_batch=4)
    assert call([range(10)]) == [list(range(0, 20, 2))]
    with testing.disabled():
        call([range(10)])
    assert list(map(len, batches)) == [4, 4, 2] * 2


@pytest.mark.parametrize("kind", [list, np.array])
def test_concurrent_misses_are_gathered_until_the_batch_is_full(crowd, kind):
    call = crowd(doubling(batches := []), max_batch=4, max_wait=100)
    assert call(*[[kind([x])] for x in range(12)]) == [[2 * x] for x in range(12)]
    assert list(map(len, batches)) == [4, 4, 4]


def test_a_lone_caller_goes_after_max_wait_and_its_error_comes_after_one_try(crowd):
    call = crowd(doubling(batches := []), max_batch=4, max_wait=0.001)
    assert call([[1]]) == [[2]] and repr(call([[13]])) == "[ValueError(13)]"
    assert batches == [[1], [13]]


def test_only_callers_whose_other_arguments_match_are_gathered(crowd):
    call = crowd(doubling(batches := []), max_batch=2, max_wait=100)
    assert call([[1], 10], [[2], 100], [[3], 10], [[4], 100]) == [[10], [200], [30], [400]]
    assert sorted(batches) == [[1, 3], [2, 4]]


@pytest.mark.parametrize("tenants", ["aa", "ab"])
def test_callers_whose_key_reads_another_context_are_not_served_together(tenants):
    tenant, batches = contextvars.ContextVar("tenant"), []

    @memoize(batched=True, max_batch=2, max_wait=100, key=lambda item: (tenant.get(), item))
    def label(items):
        batches.append(items)
        return [f"{tenant.get()}{item}" for item in items]

    def ask(index):
        tenant.set(tenants[index])
        return label([index])

    assert on_threads(2, ask) == [["a0"], [f"{tenants[1]}1"]]
    assert len(batches) == len(set(tenants))


def test_a_bad_item_fails_only_its_own_caller(crowd):
    call = crowd(doubling(batches := []), max_batch=4, max_wait=100, share_errors=True)
    assert repr(call([[1, 2]], [[13]], [[3]])) == "[[2, 4], ValueError(13), [6]]"
    assert batches[0] == [1, 2, 3, 13] and sorted(batches[1:]) == [[1, 2], [3], [13]]


def test_rows_of_a_reused_buffer_stay_apart(crowd):
    buffer = np.zeros((2, 1))

    def fill(items):
        buffer[: len(items), 0] = items
        return buffer[: len(items)]

    [rows] = crowd(fill, max_batch=2)([[1, 2, 3, 4, 5]])
    assert np.concatenate(rows).tolist() == [1, 2, 3, 4, 5]


def test_with_a_store_each_gathered_caller_depends_on_the_files_read(crowd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("factor").write_text("2")

    def scale(items):
        return [item * int(Path("factor").read_text()) for item in items]

    call = crowd(scale, max_batch=2, max_wait=100, store="store")
    assert call([[1]], [[2]]) == [[2], [4]]
    Path("factor").write_text("3")
    assert call([[1]], [[2]]) == [[3], [6]]


def test_cancelling_one_task_harms_no_other_and_cancelling_all_ends_the_call():
    started, ended = [], []

    @memoize(batched=True, max_batch=2, max_wait=100)
    async def slow(items):
        started.append(items)
        try:
            await go.wait()
        finally:
            ended.append(items)
        return items

    async def main():
        tasks = [asyncio.ensure_future(slow([x])) for x in range(4)]
        while len(started) < 2:
            await asyncio.sleep(0)
        for index in 0, 2, 3:
            tasks[index].cancel()
        while not ended:
            await asyncio.sleep(0)
        assert ended == [[2, 3]]
        go.set()
        return await tasks[1]

    go = asyncio.Event()
    assert asyncio.run(main()) == [1]


def test_each_instance_has_batches_of_its_own():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @memoize(batched=True, max_batch=2, max_wait=100)
        def scale(self, items):
            return [item * self.factor for item in items]

    scalers = [Scaler(10), Scaler(100)]
    assert on_threads(4, lambda x: scalers[x % 2].scale([x])) == [[0], [100], [20], [300]]


@pytest.mark.parametrize("has_store", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_gathered_call_may_ask_for_the_item_of_one_of_its_callers(is_async, has_store, tmp_path):
    options = {"store": tmp_path, "version": 1} if has_store else {}
    decorate = memoize(batched=True, max_batch=2, max_wait=100, **options)

    @decorate
    def f(items):
        return f(items[:1]) + f(items[1:]) if len(items) > 1 else items

    @decorate
    async def g(items):
        return await g(items[:1]) + await g(items[1:]) if len(items) > 1 else items

    async def main():
        return await asyncio.wait_for(asyncio.gather(g([0]), g([1])), PATIENCE)

    assert (asyncio.run(main()) if is_async else on_threads(2, lambda x: f([x]))) == [[0], [1]]


def test_ctrl_c_anywhere_in_gathering_hangs_no_caller():
    f = memoize(batched=True, max_wait=0)(lambda items: items)

    def interrupt(frame, event, _):
        is_near = frame.f_globals["__name__"].endswith(("batcher", "locks", "threading"))
        if event in ("call", "c_return") and is_near and next(events) == at:
            raise KeyboardInterrupt

    def attempt():
        try:
            sys.setprofile(interrupt)
            return f([at])
        except KeyboardInterrupt:
            return None
        finally:
            sys.setprofile(None)

    for at in itertools.count():
        events = itertools.count()
        if Background(attempt).result():
            break
        assert Background(f, [at]).result() == [at]
    assert at > 20
