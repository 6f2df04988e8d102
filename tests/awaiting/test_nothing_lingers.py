"""What is done with is freed at once, also after an error, and without the collector's help."""

import asyncio
import gc
import sysconfig
import weakref

import pytest
from async_subjects import HeldBuild, cancel, until, waiters
from support import Gate, Thing, collector_off, run_script

from cachecore import KernelPool
from cachecore._process import threads as _threads


async def idle_workers():
    await until(lambda: not _threads.is_busy())


async def kernel_of(pool, key="a"):
    async with pool.alease(key) as kernel:
        return weakref.ref(kernel)


@pytest.mark.parametrize("cancelled", ["before fn ends", "after fn ends"])
@pytest.mark.parametrize("fails", [False, True])
async def test_a_cancelled_arun_keeps_no_kernel(cancelled, fails):
    pool, gate = KernelPool(Thing), Gate()

    def fn(kernel):
        gate.pass_through()
        if fails:
            raise ValueError
        return kernel

    with collector_off():
        kernel = await kernel_of(pool)
        task = asyncio.create_task(pool.arun("a", fn))
        await until(gate.entered.is_set)
        if cancelled == "after fn ends":
            gate.open()
            _threads.finish_jobs()
        await cancel(task)
        gate.open()
        await pool.aclose(None)
        await until(lambda: kernel() is None)


async def failing_dispose(kernel):
    raise ValueError


async def test_a_failed_async_dispose_keeps_no_kernel():
    pool = KernelPool(Thing, dispose=failing_dispose)
    with collector_off():
        kernel = await kernel_of(pool)
        with pytest.raises(ValueError):
            await pool.aclose()
        await until(lambda: kernel() is None)


def test_nor_does_one_on_a_temporary_loop(run):
    pool = KernelPool(Thing, dispose=failing_dispose)
    with collector_off():
        kernel = run(kernel_of(pool))
        with pytest.raises(ValueError):
            pool.close()
        run(until(lambda: kernel() is None))


async def test_an_error_shared_with_those_who_wait_for_a_copy_keeps_no_pool():
    build = HeldBuild(ValueError())
    pool = KernelPool(lambda key: build(), copies=1, share_errors=True)
    tasks = [asyncio.create_task(kernel_of(pool)) for _ in range(3)]
    await waiters(2)
    build.opened.set()
    await asyncio.wait(tasks)
    assert [task.exception() for task in tasks] == [build.result] * 3
    pool, tasks, build.result = weakref.ref(pool), None, None
    await idle_workers()
    gc.collect()
    assert pool() is None


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="it leaves freeing to the maker"
)
@pytest.mark.parametrize("ended_by", ["arun", "a load whose caller has gone"])
async def test_without_dispose_a_kernel_is_freed_before_its_room_is_used(ended_by):
    gate, freeing, log = Gate(), Gate(), []

    class Model:
        def __init__(self, key):
            self.key = key
            log.append(f"+{key}")
            if ended_by != "arun":
                gate.pass_through()

        def __del__(self):
            freeing.pass_through()

    pool = KernelPool(Model, max_kernels=1)
    first = asyncio.create_task(pool.arun("a", lambda model: gate.pass_through()))
    await until(gate.entered.is_set)
    await cancel(first)
    second = asyncio.create_task(pool.arun("b", lambda model: model.key))
    await waiters(1)
    gate.open()
    await until(freeing.entered.is_set)
    try:
        await asyncio.wait([second], timeout=0.05)
        assert log == ["+a"]
    finally:
        freeing.open()
    assert await second == "b"


def test_a_sleeping_worker_keeps_no_kernel_that_it_loaded():
    script = """
        import asyncio, threading, weakref
        from cachecore import KernelPool
        from cachecore._process import threads as _threads

        pool, freed = KernelPool(lambda key: {key}), threading.Event()
        kernel = asyncio.run(pool.arun("a", weakref.ref))
        weakref.finalize(kernel(), freed.set)
        _threads.finish_jobs()
        pool.close()
        print(freed.wait(_threads._IDLE_SECONDS / 2))
    """
    assert run_script(script) == "True\n"


def test_our_threads_keep_no_context_of_the_caller_that_started_them():
    script = """
        import asyncio, contextvars, time, weakref
        from cachecore import KernelPool

        request = contextvars.ContextVar("request")
        pool = KernelPool(str, idle_ttl=100, background=True)

        def serve():
            request.set(body := {"large"})
            asyncio.run(pool.arun("a", len))
            return weakref.ref(body)

        body = contextvars.Context().run(serve)
        deadline = time.monotonic() + 5
        while body() is not None and time.monotonic() < deadline:
            time.sleep(0.001)
        print(body())
    """
    assert run_script(script) == "None\n"
