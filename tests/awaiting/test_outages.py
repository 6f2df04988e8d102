"""Tasks that wait for a build that fails."""

import asyncio
import contextlib

import pytest
from async_subjects import Pool, cancel, each, until, waiters

from cachecore import KernelPool, memoize


class Upstream:
    """Each call waits until it is told to fail."""

    def __init__(self):
        self.calls = []

    async def __call__(self, *_):
        self.calls.append(asyncio.Event())
        await self.calls[-1].wait()
        raise OSError("down")

    async def fail(self, count):
        await until(lambda: sum(not call.is_set() for call in self.calls) == count)
        for call in self.calls:
            call.set()


@each()
async def test_a_crowd_has_its_answer_after_three_rounds(kind):
    subject, upstream = kind(), Upstream()
    tasks = [subject.start("k", upstream) for _ in range(30)]
    await waiters(29)
    await upstream.fail(1)
    await until(lambda: len(upstream.calls) == 2)
    await waiters(28)
    await upstream.fail(1)
    if not isinstance(subject, Pool):
        await upstream.fail(28)
    assert {type(error) for error in await asyncio.gather(*tasks, return_exceptions=True)} == {
        OSError
    }
    assert len(upstream.calls) == (2 if isinstance(subject, Pool) else 30)


@pytest.mark.parametrize("copies", [1, 3])
async def test_so_do_those_that_wait_for_a_copy(copies):
    upstream = Upstream()
    pool = KernelPool(upstream, copies=copies)
    results = asyncio.gather(*[pool.arun("k", id) for _ in range(30)], return_exceptions=True)
    await waiters(30 - copies)
    await upstream.fail(copies)
    if copies == 1:
        await upstream.fail(1)
    await until(lambda: [call.set() for call in upstream.calls] and results.done())
    assert {type(error) for error in await results} == {OSError}
    assert len(upstream.calls) <= copies + 1


@pytest.mark.parametrize("share_errors", [False, True])
async def test_a_failure_is_not_shared_once_its_caller_has_been_cancelled(share_errors):
    answered = asyncio.Event()

    @memoize(ignore=["client"], share_errors=share_errors)
    async def fetch(tenant, client):
        await answered.wait()
        return client["connection"]

    async def request():
        with contextlib.ExitStack() as stack:
            client = {"connection": "settings"}
            stack.callback(client.clear)
            return await fetch("acme", client)

    first, second = asyncio.create_task(request()), asyncio.create_task(request())
    await waiters(1)
    await cancel(first)
    answered.set()
    assert await second == "settings"
