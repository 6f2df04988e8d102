"""Every cache with an awaitable lookup behind one interface, and ways for tasks to meet."""

import asyncio
import contextvars
import time

import pytest
from support import PATIENCE

import cachecore
from cachecore import _core

current_build = contextvars.ContextVar("current_build")


def run_current_build(*args):
    return current_build.get()()


class Subject:
    disposes = takes_plain_builds = True
    shares_errors = False

    async def get(self, key, build):
        current_build.set(build)
        return await self.fetch(key)

    def get_blocking(self, key, build):
        current_build.set(build)
        return self.fetch_blocking(key)

    def end(self):
        self.cache.close()

    def start(self, key, build):
        return asyncio.create_task(self.get(key, build))


class Segment(Subject):
    def __init__(self, **options):
        self.cache = cachecore.OpSegment(**options)
        self.cache.add_hold("session")

    def fetch(self, key):
        return self.cache.afind_or_create("session", key, current_build.get())

    def fetch_blocking(self, key):
        return self.cache.find_or_create("session", key, current_build.get())

    def flush(self):
        self.cache.remove_hold("session")
        self.cache.add_hold("session")


class Pool(Subject):
    shares_errors = True
    options = ()

    def __init__(self, **options):
        self.cache = cachecore.KernelPool(run_current_build, **dict(self.options), **options)

    async def fetch(self, key):
        async with self.cache.alease(key) as kernel:
            return kernel

    def fetch_blocking(self, key):
        with self.cache.lease(key) as kernel:
            return kernel

    def flush(self):
        self.cache.clear()


class BudgetedPool(Pool):
    options = (("max_kernels", 5000),)


class Memoize(Subject):
    disposes = takes_plain_builds = False
    shares_errors = True

    def __init__(self, **options):
        @cachecore.memoize(**options)
        async def fetch(key):
            return await run_current_build()

        self.cache = self.fetch = fetch


class Batched(Memoize):
    def __init__(self, **options):
        @cachecore.memoize(batched=True, **options)
        async def fetch(keys):
            return [await run_current_build()]

        self.cache = fetch

    async def fetch(self, key):
        return (await self.cache([key]))[0]


class Mapping(Subject):
    shares_errors = True

    def __init__(self, dispose=None, **options):
        on_remove = dispose and (lambda key, value, cause: dispose(value))
        self.cache = cachecore.Cache(None, on_remove=on_remove, **options)

    def fetch(self, key):
        return self.cache.aget_or_create(key, current_build.get())

    def fetch_blocking(self, key):
        return self.cache.get_or_create(key, current_build.get())

    def flush(self):
        self.cache.clear()

    end = flush


ALL = (Segment, Pool, BudgetedPool, Memoize, Batched, Mapping)


def each(*traits):
    kinds = [kind for kind in ALL if all(getattr(kind, trait) for trait in traits)]
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


async def until(condition):
    """Returns once the condition holds. No event tells us, so it polls."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.001)


async def waiters(count):
    await until(lambda: _core._count_waiters() >= count)


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    for task in tasks:
        with pytest.raises(asyncio.CancelledError):
            await task


def returning(value):
    async def build():
        return value

    return build


async def never_called():
    raise AssertionError("this caller should not have built")


class HeldBuild:
    """A coroutine build that goes on when it is told to, and notes what became of it."""

    def __init__(self, result="built"):
        self.result = result
        self.entered, self.opened = asyncio.Event(), asyncio.Event()
        self.calls = self.cancellations = 0

    async def __call__(self):
        self.calls += 1
        self.entered.set()
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.cancellations += 1
            raise
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result


def without_yielding(coroutine):
    """The result of a coroutine that needs no loop."""
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value
