"""Refreshes, failures, gathering, cancellation and `invalidate_where` at once.

The seed decides the options and what each caller does, but not how they are scheduled. The clock
moves only between rounds, so each value's age is known exactly.
"""

import asyncio
import contextlib
import functools
import random
import time
from typing import NamedTuple

import pytest
from store.store_support import Server
from support import PATIENCE, eventually, on_threads

from cachecore import memoize, testing
from cachecore._process import threads

TENANTS, ITEMS = range(2), range(5)
REFRESH_AFTER, TTL, GRACE = 3.5, 9.5, 10  # Ages are whole numbers.
ROUNDS, THREADS, TASKS, REQUESTS = 10, 3, 3, 4


class Value(NamedTuple):
    tenant: int
    item: int
    edition: int
    built_at: int


class UpstreamError(Exception):
    """Its arguments are the caller and the items."""


class World:
    def __init__(self, seed, store, is_async):
        self.draw = draw = random.Random(seed)
        self.is_async, self.is_batched = is_async, seed % 2 == 0
        self.now, self.failure_rate, self.failed = 0, 0.0, set()
        # The upstream's edition for each tenant, and the oldest that may still be served.
        self.editions, self.oldest = [0 for _ in TENANTS], [0 for _ in TENANTS]
        options = {
            "maxsize": draw.choice([None, None, 6]),
            "ttl": TTL,
            "refresh_after": REFRESH_AFTER,
            "stale_if_error": GRACE,
            "jitter": draw.choice([None, 0.2]),
            "ignore": ["caller", "world"] if store else ["caller"],
        }
        if self.is_batched:
            options |= {"batched": True, "max_batch": 4, "max_wait": 0.001}
        if store:
            options |= {"store": store, "version": 1, "name": "fetch"}
        # With a store, the second stands for another process.
        self.functions = [memoize(**options)(fetcher_of(self)) for _ in range(2 if store else 1)]

    def answer(self, asked, tenant, edition, caller):
        items = asked if self.is_batched else [asked]
        if self.draw.random() < self.failure_rate:
            self.failed.update((tenant, item) for item in items)
            raise UpstreamError(caller, set(items))
        values = [tuple(Value(tenant, item, edition, self.now)) for item in items]
        return values if self.is_batched else values[0]

    def invalidate(self, draw):
        for _ in range(draw.randrange(3)):
            time.sleep(draw.random() / 200)
            tenant = draw.choice(TENANTS)
            self.editions[tenant] += 1
            draw.choice(self.functions).invalidate_where(tenant=tenant)
            self.oldest[tenant] = self.editions[tenant]

    @contextlib.contextmanager
    def request(self, draw):
        """Gives a call to make, and a list for its result, which it then checks."""
        tenant, caller, results = draw.choice(TENANTS), object(), []
        items = draw.sample(ITEMS, draw.randint(1, 3) if self.is_batched else 1)
        function, oldest = draw.choice(self.functions), self.oldest[tenant]
        asked = items if self.is_batched else items[0]
        try:
            yield functools.partial(function, asked, tenant, caller), results
        except UpstreamError as error:
            assert error.args[0] is caller and error.args[1] <= set(items)
        for result in results:
            for item, row in zip(items, result if self.is_batched else [result], strict=True):
                value = Value(*row)
                assert (value.tenant, value.item) == (tenant, item) and value.edition >= oldest
                grace = GRACE if (tenant, item) in self.failed else 0
                assert self.now - value.built_at < TTL + grace

    def call(self, draw):
        for _ in range(TASKS * REQUESTS):
            with self.request(draw) as (call, results):
                results.append(call())

    async def acall(self, draw):
        for _ in range(REQUESTS):
            with self.request(draw) as (call, results), contextlib.suppress(TimeoutError):
                patience = draw.random() / 300 if draw.random() < 0.3 else None
                results.append(await asyncio.wait_for(call(), patience))

    async def serve(self, draw):
        calls = [self.acall(random.Random(draw.random())) for _ in range(TASKS)]
        await asyncio.wait_for(asyncio.gather(*calls), PATIENCE)
        if draw.random() < 0.7:  # Or else its refreshes are cancelled with the loop.
            await asyncio.gather(
                *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
            )

    def play_round(self, seeds):
        def play(index):
            draw = random.Random(seeds[index])
            if index == THREADS:
                return self.invalidate(draw)
            return asyncio.run(self.serve(draw)) if self.is_async else self.call(draw)

        on_threads(THREADS + 1, play)
        eventually(lambda: not threads.is_busy())


def fetcher_of(world):
    def fetch(asked, tenant, caller):
        edition = world.editions[tenant]
        time.sleep(world.draw.random() / 500)
        return world.answer(asked, tenant, edition, caller)

    async def afetch(asked, tenant, caller):
        edition = world.editions[tenant]
        await asyncio.sleep(world.draw.random() / 500)
        return world.answer(asked, tenant, edition, caller)

    return afetch if world.is_async else fetch


@pytest.fixture(params=["memory", "folder", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        with Server() as server:
            yield server.url
    else:
        yield request.param == "folder" and tmp_path


@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "tasks"])
@pytest.mark.parametrize("seed", range(2))
def test_no_value_is_invalidated_or_too_old_and_no_error_is_anothers(store, is_async, seed):
    draw = random.Random(seed)
    with testing.clock() as clock:
        world = World(seed, store, is_async)
        for _ in range(ROUNDS):
            world.failure_rate, world.failed = draw.choice([0, 0.3, 1]), set()
            world.play_round([draw.random() for _ in range(THREADS + 1)])
            step = draw.choice([1, 5, 5, 11])
            clock.advance(step)
            world.now += step
    assert sum(it.stats().hits for it in world.functions) > 0
