"""One build for several keys."""

import asyncio

import pytest
from async_subjects import cancel, until, waiters

from cachecore import Cache


class Batches:
    def __init__(self):
        self.cache = Cache()
        self.asked, self.cancelled, self.opened = [], [], asyncio.Event()

    async def create(self, keys):
        self.asked.append("".join(keys))
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.cancelled.append("".join(keys))
            raise
        if "!" in keys:
            raise KeyError("!")
        return [key.upper() for key in keys]

    async def start(self, keys):
        count = len(self.asked)
        task = asyncio.create_task(self.cache.aget_many(list(keys), self.create))
        await until(lambda: len(self.asked) > count)
        return task


async def test_overlapping_batches_build_each_key_once():
    batches = Batches()
    tasks = [await batches.start(keys) for keys in ("ab", "cba", "adc")]
    batches.opened.set()
    assert ["".join(values) for values in await asyncio.gather(*tasks)] == ["AB", "CBA", "ADC"]
    assert batches.asked == ["ab", "c", "d"]


async def test_a_batch_is_cancelled_only_when_none_of_its_keys_is_wanted():
    batches = Batches()
    first = await batches.start("ab")
    second = asyncio.create_task(batches.cache.aget_or_create("b", str))
    await waiters(1)
    await cancel(first)
    await asyncio.sleep(0)
    assert batches.cancelled == []
    await cancel(second)
    await until(lambda: batches.cancelled == ["ab"])


async def test_the_keys_of_a_failed_batch_are_built_by_those_who_wanted_them():
    batches = Batches()
    failing, other = await batches.start("a!"), await batches.start("ab")
    batches.opened.set()
    with pytest.raises(KeyError):
        await failing
    assert (await other, batches.asked) == (["A", "B"], ["a!", "b", "a"])
