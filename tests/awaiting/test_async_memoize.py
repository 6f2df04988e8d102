"""What is particular to memoize on an `async def`."""

import asyncio
import functools
import gc
import inspect
import pickle
import threading
import weakref

import numpy as np
import pytest
from async_subjects import HeldBuild, cancel, waiters, without_yielding
from support import Background, Gate, await_waiters

from cachecore import memoize


@memoize
async def doubled(x, factor=2):
    return x * factor


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @memoize
    async def scale(self, x):
        return self.factor * x

    @classmethod
    @memoize
    async def named(cls, suffix):
        return cls.__name__ + suffix

    async def __call__(self, x):
        return self.factor * x


@pytest.mark.parametrize(
    "function",
    [
        doubled,
        Scaler(2).scale,
        functools.partial(Scaler.scale, Scaler(2)),
        memoize(Scaler(2)),
        memoize(Scaler(2).__call__),
        memoize(functools.partial(doubled.__wrapped__, factor=2)),
    ],
    ids=["function", "method", "unbound", "object", "bound", "partial"],
)
async def test_it_is_still_a_coroutine_function(function):
    assert inspect.iscoroutinefunction(function)
    assert next(iter(inspect.signature(function).parameters)) == "x"
    assert await asyncio.create_task(function(4)) == without_yielding(function(x=4)) == 8


def test_a_plain_function_is_not():
    assert not inspect.iscoroutinefunction(memoize(lambda: None))


async def test_a_call_does_nothing_until_it_is_awaited():
    doubled.cache_clear()
    await doubled(1)
    call = doubled(1)
    assert doubled.invalidate(1)
    assert (await call, doubled.cache_info().misses) == (2, 2)
    with pytest.warns(RuntimeWarning, match="never awaited"):
        doubled(1)
    assert pickle.loads(pickle.dumps(doubled)) is doubled


async def test_each_instance_has_its_own_results_which_die_with_it():
    twice, thrice = Scaler(2), Scaler(3)
    assert [await twice.scale(1), await thrice.scale(1), await twice.scale(1)] == [2, 3, 2]
    assert (twice.scale.stats().hits, await Scaler.named("!")) == (1, "Scaler!")
    with pytest.raises(TypeError, match="instance"):
        Scaler.scale()
    twice = weakref.ref(twice)
    gc.collect()
    assert twice() is None


async def test_results_are_protected_as_for_a_plain_function():
    async def identity(x):
        return x

    mine = np.arange(3)
    shared, copied = memoize(identity), memoize(copy=True)(identity)
    assert not (await shared(mine)).flags.writeable and mine.flags.writeable
    for _ in range(2):
        result = await copied(mine)
        assert result.tolist() == [0, 1, 2]
        result[0] = 9


async def test_a_result_that_works_once_goes_to_one_caller_and_is_no_failure():
    @memoize
    async def numbers():
        await asyncio.sleep(0)
        return iter("ab")

    assert list(map(list, await asyncio.gather(numbers(), numbers()))) == [["a", "b"]] * 2
    plain = memoize(lambda: iter("ab"))
    plain()
    assert numbers.stats().build_failures == plain.stats().build_failures == 0


async def test_expiry_key_and_weigh_apply(clock):
    threads = []

    @memoize(
        ttl=5,
        key=lambda text, log: text,
        weigh=lambda result: threads.append(threading.current_thread().name) or 7,
    )
    async def shout(text, log):
        log.append(text)
        return text.upper()

    log = []
    await shout("a", log)
    clock.advance(6)
    assert await shout("a", log=log) == "A"
    assert (log, threads, shout.stats().expirations > 0) == (
        ["a"] * 2,
        ["cachecore-worker"] * 2,
        True,
    )


async def test_a_call_sees_its_arguments_as_the_plain_coroutine_would():
    @memoize
    async def total(numbers):
        return sum(numbers)

    numbers = [1]
    asyncio.get_running_loop().call_soon(numbers.append, 2)
    assert [await total(numbers), await total([1])] == [1, 1] and total.stats().hits == 1


async def test_nor_if_a_cancelled_caller_reused_them():
    held = HeldBuild()

    @memoize
    async def total(numbers):
        await held()
        return numbers.sum()

    buffer = np.ones(2)
    first = asyncio.create_task(total(buffer))
    await held.entered.wait()
    second = asyncio.create_task(total(np.ones(2)))
    await waiters(1)
    await cancel(first)
    buffer[:] = 5
    held.opened.set()
    assert await second == 2


def test_threads_share_the_error_of_a_plain_function():
    gate = Gate()
    parse = memoize(share_errors=True)(lambda text: int(gate.pass_through(text)))
    callers = [Background(parse, "bad") for _ in range(4)]
    await_waiters(3)
    gate.open()
    [error] = {caller.future.exception(20) for caller in callers}
    with pytest.raises(ValueError, match="bad") as again:
        parse("bad")
    assert again.value is not error and parse.stats().build_failures == 2


@pytest.mark.parametrize("result", [None, (1, 2), (), KeyError("a value")])
async def test_a_hit_gives_any_result_as_it_is_and_only_once(result):
    @memoize
    async def give():
        return result

    first, call = await give(), give()
    assert await call == first
    with pytest.raises(RuntimeError, match="reuse"):
        await call


async def test_stop_iteration_from_a_key_is_not_taken_for_the_result():
    function = memoize(key=lambda x: next(iter(())))(doubled.__wrapped__)
    with pytest.raises(RuntimeError, match="StopIteration"):
        await function(1)


async def test_a_call_can_be_cancelled_or_closed_before_it_starts_or_while_it_waits():
    held = HeldBuild()
    function = memoize(held)
    await cancel(asyncio.create_task(function()))
    function().close()
    assert function.stats().misses == 0
    call = function()
    task = asyncio.create_task(call)
    await held.entered.wait()
    assert inspect.getcoroutinestate(call) == inspect.CORO_SUSPENDED and repr(task)
    await cancel(task)
    assert inspect.getcoroutinestate(call) == inspect.CORO_CLOSED
