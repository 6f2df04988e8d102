"""A queued load gets its turn, and a crowd costs the queue no more than its size."""

import asyncio
import contextlib

import pytest
from async_subjects import cancel, until, waiters
from pool_support import Models
from support import PATIENCE, Background, await_waiters

from cachecore import _core
from cachecore._builds import loops

NEVER = 1e9


@pytest.fixture
def fairness():
    """Sets when a load is starving, the longest that a lease is held back, and the pause."""
    former = _core._set_fairness_seconds(0, NEVER, NEVER)
    yield _core._set_fairness_seconds
    _core._set_fairness_seconds(*former)


@contextlib.asynccontextmanager
async def in_use(models, key):
    """Another task holds the key meanwhile."""
    entered = asyncio.Event()

    async def hold():
        async with models.pool.alease(key):
            entered.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(hold())
    await entered.wait()
    yield
    await cancel(task)


async def is_held_back(models, key):
    task = models.start(key)
    await asyncio.sleep(0)  # One that need not wait ends in its first step.
    waits = not task.done()
    if waits:
        await cancel(task)
    return waits


@pytest.mark.parametrize("options", [{}, {"copies": 1}])
async def test_later_leases_queue_behind_a_starving_load(fairness, options):
    models = Models(max_kernels=1, **options)
    async with in_use(models, "a"):
        tasks = [models.start("b")]
        await waiters(1)
        tasks += [models.start("a") for _ in range(3)]
        await waiters(4)
    assert [model.key for model in await asyncio.gather(*tasks)] == ["b", "a", "a", "a"]
    assert models.log == ["+a", "-a", "+b", "-b", "+a"]


async def test_not_before_it_has_waited_nor_after_it_has_left(fairness):
    models = Models(max_kernels=1)
    fairness(NEVER, NEVER, NEVER)
    async with in_use(models, "a"):
        starving = models.start("b")
        await waiters(1)
        assert not await is_held_back(models, "a")
        fairness(0, NEVER, NEVER)
        while not await is_held_back(models, "a"):
            await asyncio.sleep(0.01)
        held = models.start("a")
        await waiters(2)
        await cancel(starving)
        assert (await held).version == 0


async def test_only_the_kernel_with_the_youngest_leases_is_held_back(fairness):
    models = Models(max_kernels=2)
    async with in_use(models, "old"):
        async with in_use(models, "young"), in_use(models, "old"):
            starving = models.start("new")
            await waiters(1)
            assert [await is_held_back(models, key) for key in ("old", "young")] == [False, True]
        assert (await starving).key == "new"


async def test_a_caller_that_holds_a_lease_is_not_held_back(fairness):
    models = Models(max_kernels=1)
    async with models.pool.alease("a") as outer:
        starving = models.start("b")
        await waiters(1)
        assert await is_held_back(models, "a")
        assert await models.ause("a", timeout=0) is outer
    await starving


async def test_one_that_a_holder_waits_for_goes_ahead_and_then_there_is_a_pause(fairness):
    models = Models(max_kernels=1)
    async with models.pool.alease("a") as outer:
        starving, child = models.start("b"), models.start("a")
        await waiters(2)
        fairness(0, 0, NEVER)
        assert await child is outer
        fairness(0, NEVER, NEVER)
        assert not await is_held_back(models, "a")
    await starving


async def test_one_that_is_held_back_goes_ahead_rather_than_time_out(fairness):
    models = Models(max_kernels=1)
    async with in_use(models, "a"):
        starving = models.start("b")
        await waiters(1)
        calls = [models.ause("a", timeout) for timeout in (0.02, 0.01, 0)]
        calls.append(asyncio.to_thread(models.use, "a", 0.01))
        assert [model.version for model in await asyncio.gather(*calls)] == [0] * 4
    await starving


async def test_the_longest_hold_ends_although_each_caller_gave_up_sooner(fairness):
    models = Models(max_kernels=1)
    fairness(0, 0.05, NEVER)
    async with in_use(models, "a"), asyncio.timeout(PATIENCE):
        starving = models.start("b")
        await waiters(1)
        while await is_held_back(models, "a"):
            pass
    assert (await starving).key == "b"


def test_threads_take_turns_in_the_same_way(fairness):
    models = Models(max_kernels=1)
    lease = models.pool.lease("a")
    starving = Background(models.use, "b")
    await_waiters(1)
    later = Background(models.use, "a")
    await_waiters(2)
    assert models.use("a") is lease.value
    lease.release()
    assert (starving.result().version, later.result().version) == (1, 2)


def note_waits(monkeypatch, waits):
    wait = loops.Wakeup.wait_in
    monkeypatch.setattr(loops.Wakeup, "wait_in", lambda *args: waits.append(1) or wait(*args))


@pytest.mark.parametrize(("options", "keys"), [({"copies": 1}, 1), ({"max_kernels": 1}, 300)])
async def test_a_crowd_is_served_in_order_and_each_looks_a_few_times(options, keys, monkeypatch):
    looks, order, models = [], [], Models(**options)
    note_waits(monkeypatch, looks)
    monkeypatch.setattr(loops, "_POLL_SECONDS", NEVER)

    async def use(number):
        async with models.pool.alease(number % keys):
            order.append(number)

    async with in_use(models, 0):
        tasks = [asyncio.create_task(use(number)) for number in range(1, 300)]
        await waiters(299)
    await asyncio.gather(*tasks)
    assert order == list(range(1, 300)) and len(looks) < 3 * 300


async def test_only_a_few_of_a_crowd_look_up_at_a_time(monkeypatch):
    looks, models = [], Models(copies=1)
    async with in_use(models, "a"):
        tasks = [models.start("a") for _ in range(500)]
        await waiters(500)
        note_waits(monkeypatch, looks)
        await until(lambda: looks)
        assert len(looks) <= 16
    await asyncio.gather(*tasks)
