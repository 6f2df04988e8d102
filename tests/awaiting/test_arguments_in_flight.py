"""A memoized coroutine function begins at once if an argument could change before it does."""

import asyncio
import contextvars

import numpy as np
import pytest
from async_subjects import cancel, until
from support import Thing

from cachecore import memoize

variable = contextvars.ContextVar("variable", default="outer")


class Scaler:
    k = 0

    @memoize
    async def read(self):
        return self.k


async def first_of(values):
    return values[0]


async def label_of(thing):
    return thing.label


async def firsts_of(batch):
    return [values[0] for values in batch]


@pytest.mark.parametrize("way", ["list", "array", "object", "self", "item"])
async def test_a_reused_argument_is_read_as_the_plain_coroutine_reads_it(way):
    values, array, thing, scaler = [0], np.zeros(1), Thing(), Scaler()
    first, label, firsts = memoize(first_of), memoize(label_of), memoize(batched=True)(firsts_of)

    async def item():
        return (await firsts([values]))[0]

    call = {
        "list": lambda: first(values),
        "array": lambda: first(array),
        "object": lambda: label(thing),
        "self": scaler.read,
        "item": item,
    }[way]
    tasks = []
    for values[0] in 0, 1, 2, 1:
        array[0] = thing.label = scaler.k = values[0]
        tasks.append(asyncio.ensure_future(call()))
        await asyncio.sleep(0)
    assert await asyncio.gather(*tasks) == [0, 1, 2, 1]


async def test_a_result_is_not_stored_if_its_argument_changed_while_it_ran():
    @memoize
    async def late(values):
        await asyncio.sleep(0)
        return values[0]

    values = [1]
    asyncio.get_running_loop().call_soon(values.insert, 0, 2)
    assert [await late(values), await late([1])] == [2, 1]


async def test_such_a_call_still_has_a_task_and_a_context_of_its_own():
    shared = asyncio.get_running_loop().create_future()

    @memoize
    async def work(values):
        task, token = asyncio.current_task(), variable.set("inner")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        variable.reset(token)
        variable.set(await shared)
        return task is asyncio.current_task() and task

    async def wait_too():
        return await shared

    tasks = [asyncio.ensure_future(call) for call in (work([1]), wait_too(), work([2]))]
    for _ in range(5):
        await asyncio.sleep(0)
    shared.set_result("done")
    one, done, other = await asyncio.gather(*tasks)
    assert done == "done" and len({one, other, *tasks}) == 5 and variable.get() == "outer"


@pytest.mark.parametrize("ticks", range(1, 4))
@pytest.mark.parametrize("waits", [lambda: asyncio.Event().wait(), lambda: asyncio.sleep(0)])
async def test_it_is_cancelled_with_its_last_caller_and_can_clean_up(ticks, waits):
    steps = []

    @memoize
    async def work(values):
        try:
            while True:
                await waits()
        finally:
            await asyncio.sleep(0)
            steps.append("cleaned up")

    task = asyncio.ensure_future(work([1]))
    for _ in range(ticks):
        await asyncio.sleep(0)
    await cancel(task)
    await until(lambda: steps)


async def test_deep_recursion_does_not_use_up_the_stack():
    @memoize(None)
    async def depth(values):
        return values[0] and 1 + await depth([values[0] - 1])

    assert await depth([600]) == 600
