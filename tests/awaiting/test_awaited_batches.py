import asyncio
import random
import threading

import numpy as np
import pytest
from async_subjects import cancel, until, waiters, without_yielding

from cachecore import Cache, memoize
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


def through_cache(compute):
    cache = Cache(None)
    return lambda keys: cache.aget_many(keys, compute)


both_ways = pytest.mark.parametrize("batched", [through_cache, memoize(None, batched=True)])


class Backend:
    def __init__(self):
        self.batches, self.opened, self.cancelled = [], asyncio.Event(), False

    async def compute(self, items):
        self.batches.append(list(items))
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return [-item for item in items]


@both_ways
async def test_overlapping_batches_compute_each_item_once(batched):
    backend, chance = Backend(), random.Random(0)
    look_up = batched(backend.compute)
    batches = [chance.choices(range(300), k=20) for _ in range(60)]
    backend.opened.set()
    results = await asyncio.gather(*map(look_up, batches))
    assert results == [[-item for item in batch] for batch in batches]
    computed = [item for batch in backend.batches for item in batch]
    assert sorted(computed) == sorted({item for batch in batches for item in batch})
    assert without_yielding(look_up(batches[0])) == results[0]


@both_ways
async def test_a_batch_goes_on_while_anybody_wants_one_of_its_items(batched):
    backend = Backend()
    look_up = batched(backend.compute)
    starter = asyncio.ensure_future(look_up([1, 2, 1]))
    await until(lambda: backend.batches)
    other = asyncio.ensure_future(look_up([2]))
    await waiters(1)
    await cancel(starter)
    backend.opened.set()
    assert (await other, await look_up([1]), backend.batches) == ([-2], [-1], [[1, 2]])


@both_ways
async def test_a_batch_that_nobody_wants_is_cancelled(batched):
    backend = Backend()
    task = asyncio.ensure_future(batched(backend.compute)([1, 2, 1]))
    await until(lambda: backend.batches)
    await cancel(task)
    await until(lambda: backend.cancelled)


@both_ways
async def test_a_wrong_number_of_values_stores_nothing(batched):
    calls = []

    async def compute(items):
        calls.append(items)
        return [0]

    look_up = batched(compute)
    with pytest.raises(InvalidArgumentError, match="returned 1"):
        await look_up([1, 2])
    assert (await look_up([1]), calls) == ([0], [[1, 2], [1]])


async def test_a_plain_function_runs_off_the_loop_and_a_blocking_call_runs_no_coroutine():
    cache = Cache()
    [thread] = await cache.aget_many(["a"], lambda _: [threading.current_thread()])
    assert thread is not threading.current_thread()
    with pytest.raises(FailedPreconditionError, match="aget_many"):
        cache.get_many([1], Backend().compute)


@pytest.mark.parametrize("make", [lambda: np.zeros((1, 2)), lambda: [np.zeros(2)]])
async def test_a_buffer_that_its_owner_reuses_gives_no_wrong_entry(make):
    @memoize(batched=True)
    async def total(rows):
        return [int(row.sum()) for row in rows]

    batch = make()
    task = asyncio.ensure_future(total(batch))
    await asyncio.sleep(0)  # It has made its keys, and the function has yet to run.
    batch[0] += 1
    await task
    assert await total(make()) == [0]


async def test_an_async_method_may_be_batched():
    class Encoder:
        @memoize(batched=True)
        async def encode(self, texts):
            return np.array([len(text) for text in texts])

    encoder = Encoder()
    assert await encoder.encode(["a", "bc"]) == await Encoder.encode(encoder, ["a", "bc"]) == [1, 2]
    assert encoder.encode.stats().misses == 2


def through_lambda(compute):
    return through_cache(lambda keys: compute(keys))


@pytest.mark.parametrize(
    "batched",
    [
        through_cache,
        through_lambda,
        memoize(batched=True),
        memoize(batched=True, weigh=lambda _: 1),
    ],
)
@pytest.mark.parametrize("make", [lambda: np.zeros((1, 1)), lambda: [0]])
async def test_a_function_may_return_the_same_buffer_each_time(batched, make):
    buffer, started, opened = make(), [], asyncio.Event()

    async def compute(items):
        started.append(items)
        await opened.wait()
        buffer[0] = items[0]
        return buffer

    look_up = batched(compute)
    both = asyncio.gather(look_up([1]), look_up([2]))
    await until(lambda: len(started) == 2)
    opened.set()
    assert np.ravel(await both).tolist() == np.ravel(await look_up([1, 2])).tolist() == [1, 2]


async def test_a_function_that_splits_its_batch_gets_the_parts_whole():
    batches = []

    @memoize(batched=True)
    async def negate(items):
        batches.append(sorted(items))
        if len(items) > 3:
            return (await negate(items[:3] * 2))[:3] + await negate(items[3:])
        return [-item for item in items]

    assert await negate([1, 2, 3, 4, 5]) == [-1, -2, -3, -4, -5]
    assert batches[1:] == [[1, 2, 3], [4, 5]]


async def test_a_function_that_is_not_batched_may_return_the_same_buffer_each_time():
    buffer = np.zeros(1)

    @memoize
    async def fill(number):
        buffer[0] = number
        return buffer

    assert np.ravel(await asyncio.gather(fill(1), fill(2))).tolist() == [1, 2]
