"""Many waiters at once: the work done for them grows with their number, and not with its square."""

import asyncio

import pytest
from async_subjects import HeldBuild, each, returning, waiters
from pool_support import Models

from cachecore import _core
from cachecore._builds import loops
from cachecore.errors import ResourceExhaustedError

CROWD = 100


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(None) or function(*args))
    return calls


@each()
async def test_a_failure_wakes_one_task_to_try_again_and_not_all(kind, monkeypatch):
    subject, first = kind(), HeldBuild(ValueError())

    async def fail():
        await asyncio.sleep(0)
        raise ValueError

    tasks = [subject.start("a", first)]
    await first.entered.wait()
    tasks += [subject.start("a", fail) for _ in range(CROWD)]
    await waiters(CROWD)
    wakeups = count_calls(monkeypatch, loops.Wakeup, "__call__")
    first.opened.set()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} == {ValueError}
    assert len(wakeups) < 10 * CROWD


@each()
async def test_if_that_task_is_cancelled_the_next_is_woken(kind, monkeypatch):
    wake = loops.Wakeup.__call__
    monkeypatch.setattr(loops, "_POLL_SECONDS", 1e6)
    subject, first = kind(), HeldBuild(ValueError())
    failing = subject.start("a", first)
    await first.entered.wait()
    woken, last = subject.start("a", returning(1)), subject.start("a", returning(2))
    await waiters(2)
    monkeypatch.setattr(loops.Wakeup, "__call__", lambda self: (woken.cancel(), wake(self)))
    first.opened.set()
    assert await last == 2
    assert woken.cancelled()
    assert isinstance(failing.exception(), ValueError)


async def nested(models, outer, inner):
    async with models.pool.alease(outer):
        return await models.ause(inner)


async def test_waiters_that_hold_a_lease_do_not_each_look_for_a_deadlock(monkeypatch):
    models = Models(max_kernels=2)
    models.use("tokenizer")
    judgements = count_calls(monkeypatch, _core, "judge")
    async with models.pool.alease("busy"):
        tasks = [asyncio.create_task(nested(models, "tokenizer", "a")) for _ in range(2 * CROWD)]
        await asyncio.sleep(0)
        assert len(judgements) < CROWD
    assert {model.key for model in await asyncio.gather(*tasks)} == {"a"}


async def test_a_deadlock_is_still_seen_in_such_a_crowd():
    models = Models(max_kernels=2)
    models.use("tokenizer")
    async with models.pool.alease("busy"):
        tasks = [asyncio.create_task(nested(models, "tokenizer", "a")) for _ in range(50)]
        await asyncio.sleep(0)
        with pytest.raises(ResourceExhaustedError):
            await models.ause("b")
    assert {model.key for model in await asyncio.gather(*tasks)} == {"a"}
