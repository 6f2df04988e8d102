"""A generator or coroutine that a call returns runs in a step of its own."""

import asyncio
import contextlib
import gc
import inspect
import types

import pytest
from support import Background, collector_off

from cachecore import (
    CapturedFunction,
    FunctionHandleCache,
    FunctionLibraryRuntime,
    IteratorContext,
    current_step,
)
from cachecore.errors import FailedPreconditionError

CTX = IteratorContext()


def call(function, *args):
    return CapturedFunction(function).run(CTX, list(args))


def resource(label, disposed):
    return current_step().container.lookup_or_create("resource", lambda: label, disposed.append)


def generator(disposed):
    yield resource("own", disposed)
    yield resource("second", disposed)


async def coroutine(disposed):
    first = resource("own", disposed)
    await asyncio.sleep(0)
    return [first, resource("second", disposed)]


async def async_generator(disposed):
    yield resource("own", disposed)
    await asyncio.sleep(0)
    yield resource("second", disposed)


@types.coroutine
def awaitable_generator(disposed):
    first = resource("own", disposed)
    yield
    return [first, resource("second", disposed)]


async def awaiting(awaitable):
    return await awaitable


async def collect(items):
    return [item async for item in items]


KINDS = {
    "generator": (generator, list),
    "returned by a lambda": (lambda disposed: generator(disposed), list),
    "coroutine as a task": (coroutine, asyncio.run),
    "awaited coroutine": (coroutine, lambda work: asyncio.run(awaiting(work))),
    "awaitable generator": (awaitable_generator, lambda work: asyncio.run(awaiting(work))),
    "async generator": (async_generator, lambda work: asyncio.run(collect(work))),
}


@pytest.mark.parametrize(("function", "consume"), KINDS.values(), ids=KINDS)
def test_it_has_its_own_resources_until_it_ends_wherever_it_runs(function, consume):
    disposed = []

    def consumer(work):
        resource("consumer's", disposed)
        assert (consume(work), disposed) == (["own", "own"], ["own"])
        return resource("other", disposed)

    assert call(consumer, call(function, disposed)) == "consumer's"
    assert Background(consume, call(function, disposed)).result() == ["own", "own"]
    assert disposed == ["own", "consumer's", "own"]


@pytest.mark.parametrize(("function", "consume"), KINDS.values(), ids=KINDS)
def test_one_from_a_handle_cache_runs_in_a_step_of_the_call_that_returns_it(function, consume):
    disposed, functions = [], FunctionHandleCache(FunctionLibraryRuntime())
    functions.lib.register("f", lambda: function, dispose=lambda _: disposed.append("instance"))
    work = call(functions.run, "f", [disposed])
    functions.close()
    assert call(lambda: (resource("consumer's", disposed), consume(work)))[1] == ["own", "own"]
    assert disposed == ["instance", "own", "consumer's"]


def test_closing_a_function_cancels_the_generator_that_it_got_from_another():
    def body():
        while True:
            yield current_step().cancellation_manager.is_cancelled()

    with CapturedFunction(call) as outer:
        items = outer.run(CTX, [body])
        assert next(items) is False
    assert next(items) is True


def test_a_call_may_return_the_next_item_of_an_async_generator():
    async def main():
        items = call(async_generator, [])
        return [await call(anext, items, None), await call(anext, items), await collect(items)]

    assert asyncio.run(main()) == ["own", "own", []]


@pytest.mark.parametrize("ending", ["close", "throw", "drop", "cycle"])
def test_an_early_end_cleans_up_in_its_step_and_then_disposes(ending):
    events = []

    def body(cycle):
        try:
            yield resource("own", events)
        finally:
            if ending != "cycle":  # The collector may finalize the generator itself first.
                events.append(resource("other", events).upper())

    with collector_off():
        cycle = []
        items = call(body, cycle)
        next(items)
        if ending == "close":
            items.close()
        elif ending == "throw":
            with pytest.raises(KeyError):
                items.throw(KeyError())
        elif ending == "cycle":
            cycle.append(items)
            del items, cycle
            gc.collect()
        else:
            del items
        assert events == (["own"] if ending == "cycle" else ["OWN", "own"])
    with pytest.raises(FailedPreconditionError):
        current_step()


def test_a_cancelled_task_and_a_closed_async_generator_dispose():
    disposed = []

    async def main():
        task = asyncio.create_task(call(coroutine, disposed))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), disposed) == (True, ["own"])
        items = call(async_generator, disposed)
        assert [await items.asend(None), await anext(items, None)] == ["own", "own"]
        await items.aclose()
        assert disposed == ["own"] * 2
        items = call(async_generator, disposed)
        await anext(items)
        with pytest.raises(KeyError):
            await items.athrow(KeyError())
        assert disposed == ["own"] * 3

    asyncio.run(main())


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("ending", ["break", "dropped while awaited", "end of the loop"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_loop_closes_an_async_generator_in_its_step(loop, ending, nested, caplog):
    events, kept = [], []

    async def body():
        try:
            resource("own", events)
            for _ in range(3):
                await asyncio.sleep(0)
            yield
        finally:
            await asyncio.sleep(0)
            events.append(resource("other", events).upper())

    def start():
        return call(call, body) if nested else call(body)

    async def main():
        if ending == "end of the loop":
            kept.append(start())
            await anext(kept[0])
            return
        if ending == "break":
            async for _ in start():
                break
        else:
            await anext(start())
        for _ in range(10):
            await asyncio.sleep(0)
        assert events == ["OWN", "own"]

    pytest.importorskip(loop).run(main())
    assert (events, caplog.text) == (["OWN", "own"], "")


def test_an_async_generator_that_outlives_its_loop_disposes_when_it_is_dropped():
    disposed = []
    items = call(async_generator, disposed)

    async def main(items):
        return await anext(items)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        assert (loop.run_until_complete(main(items)), disposed) == ("own", [])
    del items
    assert disposed == ["own"]


def test_it_still_behaves_as_a_generator():
    def echo():
        sent = yield
        return (yield sent)

    def primed():
        next(items := echo())
        return items

    items = call(primed)
    assert inspect.isgenerator(items)
    assert (inspect.getgeneratorstate(items), items.__name__) == ("GEN_SUSPENDED", "echo")
    items.__qualname__ = "renamed"
    assert (items.send(1), "renamed" in repr(items)) == (1, True)
    with pytest.raises(StopIteration) as end:
        items.send(2)
    assert (end.value.value, list(items)) == (2, [])
    with contextlib.contextmanager(call)(lambda: (n for n in [3])) as value:
        assert value == 3


def test_a_generator_that_is_only_passed_on_is_left_alone():
    items = (n for n in range(3))
    assert call(lambda x: x, items) is items


def test_close_cancels_it_and_disposes_the_instance_when_it_ends():
    def body():
        while True:
            yield current_step().cancellation_manager.is_cancelled()

    ctx, disposed = IteratorContext(FunctionLibraryRuntime()), []
    ctx.lib.register("f", lambda: body, dispose=disposed.append)
    with CapturedFunction("f") as function:
        items = function.run(ctx, [])
        with CapturedFunction(next) as consumer:
            assert consumer.run(ctx, [items]) is False
        assert next(items) is False
    assert (next(items), disposed) == (True, [])
    items.close()
    assert disposed == [body]
