"""What frameworks and their users do with tasks, loops and coroutines."""

import asyncio
import contextlib
import contextvars
import inspect
import weakref

from async_subjects import each
from pool_support import Models

from cachecore import KernelPool, memoize
from cachecore._builds import loops


async def test_a_lease_entered_by_a_task_that_has_ended_is_not_taken_for_a_later_tasks():
    models = Models(max_kernels=1)
    models.use("a")
    asyncio.get_running_loop().set_debug(False)
    async with contextlib.AsyncExitStack() as stack:
        entering = asyncio.create_task(stack.enter_async_context(models.pool.alease("a")))
        await entering
        entering = weakref.ref(entering)
        await asyncio.sleep(0)
        tasks = [models.start("b") for _ in range(50)]  # One would get that task's address.
        await asyncio.sleep(0)
        assert not any(task.done() for task in tasks)
    assert {model.key for model in await asyncio.gather(*tasks)} == {"b"}
    assert entering() is None


@each()
async def test_a_task_factory_need_not_take_a_context(kind):
    variable = contextvars.ContextVar("variable")
    variable.set("caller's")

    async def build():
        return variable.get()

    def factory(loop, coroutine, **options):
        assert options.get("context") is None  # uvloop passes None.
        return asyncio.Task(coroutine, loop=loop)

    asyncio.get_running_loop().set_task_factory(factory)
    assert await kind().get("a", build) == "caller's"


async def test_a_memoized_call_passes_for_the_functions_own_coroutine():
    @memoize
    async def double(number):
        return 2 * number

    call = double(1)
    assert inspect.iscoroutine(call)
    assert (call.__name__, call.__qualname__) == ("double", double.__qualname__)
    task = asyncio.create_task(call)
    assert "double()" in repr(task)
    assert await task == 2


def test_a_stopped_loop_is_waited_for_once_and_not_for_each_kernel(new_loop, monkeypatch):
    disposed, watches = [], set()

    async def dispose(kernel):
        disposed.append(kernel)

    def is_stalled(watch, is_stalled=loops.LoopWatch.is_stalled):
        watches.add(watch)
        return is_stalled(watch)

    pool = KernelPool(str, dispose=dispose)
    with contextlib.closing(new_loop()) as loop:
        for key in "abc":
            loop.run_until_complete(pool.arun(key, len))
        monkeypatch.setattr(loops.LoopWatch, "is_stalled", is_stalled)
        pool.close()
        loop.run_until_complete(loop.shutdown_asyncgens())
    assert (sorted(disposed), len(watches)) == (["a", "b", "c"], 1)
