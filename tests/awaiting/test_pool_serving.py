"""A pool in a server: `arun`, `reload`, closing, and disposal that keeps out of the way."""

import asyncio
import contextvars
import dataclasses
import gc
import threading
import weakref

import pytest
from async_subjects import HeldBuild, cancel, returning, until, waiters
from marks import needs_fork
from pool_support import Models
from support import Background, Gate, await_waiters, run_script

from cachecore import KernelPool
from cachecore.errors import DeadlineExceededError, FailedPreconditionError, ResourceExhaustedError

each_pool = pytest.mark.parametrize(
    "options", [{}, {"max_kernels": 4}, {"copies": 2}], ids=["plain", "budget", "copies"]
)


@dataclasses.dataclass(frozen=True)
class Name:
    text: str


@each_pool
async def test_a_warm_kernel_is_served_while_a_crowd_waits_for_a_cold_one(options):
    models, gate = Models(**options), Gate()
    models.use("warm")
    models.before_load = gate.pass_through
    tasks = [asyncio.create_task(models.pool.arun("cold", repr)) for _ in range(60)]
    await waiters(58)
    assert await models.pool.arun("warm", repr) == "warm0"
    gate.open()
    await asyncio.gather(*tasks)


async def test_arun_keeps_its_lease_when_its_caller_is_cancelled():
    models, gate = Models(max_idle=0), Gate()
    task = asyncio.create_task(models.pool.arun("a", gate.pass_through))
    await until(gate.entered.is_set)
    await cancel(task)
    assert (models.pool.leases(), models.pool.stats().leases, models.log) == ({"a": 1}, 1, ["+a"])
    gate.open()
    await until(lambda: models.log == ["+a", "-a"])
    assert models.pool.stats().leases == 0


async def test_arun_passes_arguments_context_and_errors():
    pool, variable = KernelPool(str), contextvars.ContextVar("variable")
    variable.set("caller's")

    def describe(kernel, *args, **kwargs):
        return kernel, args, kwargs, variable.get(), threading.current_thread().name

    expected = "a", (1,), {"key": 2, "fn": 3}, "caller's", "cachecore-worker"
    assert await pool.arun("a", describe, 1, key=2, fn=3) == expected
    with pytest.raises(ValueError, match="'a'"):
        await pool.arun("a", int)
    with pytest.raises(TypeError, match="alease"):
        await pool.arun("a", lambda kernel: returning(kernel)())
    with pytest.raises(TypeError, match="fn"):
        await pool.arun("a", None)
    assert pool.leases() == {}


async def test_no_callback_runs_on_the_loop_or_its_executor():
    threads = []

    def note(argument):
        threads.append(threading.current_thread().name)
        return 1

    async def load(key):
        return key

    pool = KernelPool(load, dispose=note, weigh=note, estimate=note, max_bytes=9, max_idle=0)
    async with pool, pool.alease("a"):
        pass
    await pool.aclose()
    assert threads == ["cachecore-worker"] * 3


@each_pool
async def test_a_timeout_bounds_the_wait_and_is_no_miss(options):
    models, gate = Models(**options), Gate()
    models.before_load = gate.pass_through
    loads = options.get("copies", 1)
    tasks = [asyncio.create_task(models.ause("a", timeout=0)) for _ in range(loads)]
    await until(lambda: len(models.log) == loads)
    for timeout in 0, 0.01:
        with pytest.raises(DeadlineExceededError):
            await models.ause("a", timeout)
        with pytest.raises(DeadlineExceededError):
            Background(models.use, "a", timeout).result()
    gate.open()
    await asyncio.gather(*tasks)
    stats = models.pool.stats()
    assert (stats.hits, stats.misses, stats.waits) == (0, loads, 4)


async def test_an_alease_is_entered_once_and_holds_nothing_before():
    pool = KernelPool(str)
    lease = pool.alease("a")
    assert "a" not in pool
    async with lease:
        with pytest.raises(FailedPreconditionError, match="once"):
            await lease.__aenter__()
        assert pool.leases() == {"a": 1}
    assert pool.leases() == {}


@pytest.mark.parametrize("options", [{}, {"max_kernels": 4}, {"copies": 1}])
def test_threads_share_an_error(options):
    models, gate = Models(share_errors=True, **options), Gate()
    models.before_load = lambda key: int(gate.pass_through(key))
    callers = [Background(models.use, "bad") for _ in range(4)]
    await_waiters(3)
    gate.open()
    assert len({caller.future.exception(20) for caller in callers}) == 1
    assert (models.log, models.pool.stats().build_failures) == (["+bad"], 1)


def test_in_and_keys_count_as_no_use():
    models = Models(max_idle=2)
    models.use(1), models.use(2)
    assert (1 in models.pool, 1.0 in models.pool, models.pool.keys()) == (True, True, [1, 2])
    models.use(3)
    assert (models.pool.keys(), models.pool.stats().hits) == ([2, 3], 0)
    models.pool.close()
    assert (2 in models.pool, models.pool.keys()) == (False, [])


@each_pool
@pytest.mark.parametrize("make_key", [str, Name])
@pytest.mark.parametrize("corrupt", [False, True])
async def test_the_old_kernel_serves_during_a_reload_and_stays_if_it_fails(
    options, make_key, corrupt
):
    models, gate = Models(**options), Gate()
    old = models.use(make_key("a"))
    models.before_load = lambda key: 1 / gate.pass_through(not corrupt)
    reload = asyncio.create_task(models.pool.areload(make_key("a")))
    await until(gate.entered.is_set)
    async with models.pool.alease(make_key("a"), timeout=0) as model:
        gate.open()
        [error] = await asyncio.gather(reload, return_exceptions=True)
        assert (model, old.disposed_on) == (old, None)
    assert isinstance(error, ZeroDivisionError) == corrupt
    assert (await models.ause(make_key("a"))).version == (0 if corrupt else 1)
    assert models.pool.keys() == [make_key("a")]
    await until(lambda: corrupt or old.disposed_on)


@each_pool
@pytest.mark.parametrize("earlier", ["lease", "reload"])
def test_a_reload_joins_no_earlier_load_and_is_not_undone_by_it(options, earlier):
    models, gate = Models(**options), Gate()
    models.before_load = gate.pass_through
    slow = Background(models.use if earlier == "lease" else models.pool.reload, "a")
    gate.await_entry()
    models.before_load = str
    models.pool.reload("a")
    gate.open()
    slow.result()
    assert (models.use("a").version, models.log) == (1, ["+a", "+a", "-a"])


@each_pool
def test_a_reload_stands_if_a_later_one_fails(options):
    models, gate = Models(**options), Gate()
    models.use("a")
    models.before_load = gate.pass_through
    slow = Background(models.pool.reload, "a")
    gate.await_entry()
    models.before_load = int
    with pytest.raises(ValueError, match="'a'"):
        models.pool.reload("a")
    gate.open()
    slow.result()
    assert models.use("a").version == 1


@each_pool
@pytest.mark.parametrize("end", ["invalidate", "clear", "close"])
def test_invalidation_beats_a_reload(options, end):
    models, gate = Models(**options), Gate()
    models.before_load = gate.pass_through
    reload = Background(models.pool.reload, Name("a"))
    gate.await_entry()
    getattr(models.pool, end)(*[Name("a")] * (end == "invalidate"))
    gate.open()
    reload.result()
    assert (models.pool.keys(), [line[0] for line in models.log]) == ([], ["+", "-"])


async def test_under_a_budget_callers_join_the_reload_of_a_key_that_has_no_kernel():
    models, gate = Models(max_kernels=2), Gate()
    models.before_load = gate.pass_through
    reload = asyncio.create_task(models.pool.areload("a"))
    await until(gate.entered.is_set)
    task = models.start("a")
    await waiters(1)
    gate.open()
    await asyncio.gather(task, reload)
    assert models.log == ["+a"]


def test_a_reload_evicts_other_keys_and_never_its_own():
    models = Models(max_kernels=2)
    models.use("a"), models.use("b")
    models.pool.reload("a")
    assert models.log == ["+a", "+b", "-b", "+a", "-a"]


def test_nor_do_others_evict_it_meanwhile():
    models, gate = Models(max_kernels=2), Gate()
    models.use("a")
    models.before_load = gate.pass_through
    reload = Background(models.pool.reload, "a")
    gate.await_entry()
    with pytest.raises(DeadlineExceededError):
        models.use("b", timeout=0)
    assert "a" in models.pool
    gate.open()
    reload.result()


@pytest.mark.parametrize("budget", [{"max_kernels": 1}, {"max_bytes": 11, "estimate": int}])
def test_a_reload_is_refused_if_both_kernels_cannot_fit(budget):
    models = Models(**budget)
    models.pool.reload("6")
    with pytest.raises(ResourceExhaustedError, match="beside"):
        models.pool.reload("6")
    assert (models.log, models.pool.keys()) == (["+6"], ["6"])


def test_a_reload_retires_all_copies():
    models = Models(copies=2, max_kernels=3)
    with models.pool.lease("a") as leased:
        models.use("a")
        models.pool.reload("a")
        assert (models.log, leased.disposed_on) == (["+a", "+a", "+a", "-a"], None)
    assert (models.use("a").version, models.pool.stats().entries) == (2, 1)


@each_pool
def test_close_waits_for_leases_as_long_as_it_is_told(options):
    models = Models(**options)
    lease = models.pool.lease("a")
    models.pool.close(timeout=0.01)
    assert models.log == ["+a"]
    threading.Timer(0.02, lease.release).start()
    models.pool.close(timeout=None)
    assert models.log == ["+a", "-a"]


@each_pool
async def test_aclose_does_so_too_and_awaits_an_async_dispose(options):
    disposed, held = [], HeldBuild()

    async def dispose(kernel):
        await asyncio.sleep(0.01)
        disposed.append(kernel)

    async def use():
        async with pool.alease("leased"):
            await held()

    pool = KernelPool(str, dispose=dispose, **options)
    await pool.arun("idle", len)
    task = asyncio.create_task(use())
    await held.entered.wait()
    await pool.aclose(timeout=0.01)
    assert disposed == ["idle"]
    with pytest.raises(FailedPreconditionError, match="aclose"):
        pool.close(timeout=None)
    held.opened.set()
    await pool.aclose(timeout=None)
    assert disposed == ["idle", "leased"]
    await task


@pytest.mark.parametrize("is_async", [False, True])
async def test_aclose_raises_the_first_error_of_dispose(is_async):
    async def dispose(kernel):
        int(kernel)

    with pytest.raises(ValueError, match="'a'"):
        async with KernelPool(str, dispose=dispose if is_async else int) as pool:
            await pool.arun("a", len)


async def test_with_background_an_idle_kernel_goes_on_time_and_no_bystander_pays():
    models = Models(idle_ttl=0.02, background=True)
    model = models.use("a")
    await until(lambda: model.disposed_on)
    stats = models.pool.stats()
    assert (model.disposed_on, stats.evictions, stats.expirations) == ("cachecore-background", 1, 1)

    models = Models(max_idle=1, background=True)
    evicted, invalidated = models.use("a"), models.use("b")
    models.pool.invalidate("b")
    assert invalidated.disposed_on == threading.current_thread().name
    await until(lambda: evicted.disposed_on)
    assert evicted.disposed_on == "cachecore-background"


def test_the_background_thread_keeps_no_pool_alive():
    disposed = []
    pool = KernelPool(str, dispose=disposed.append, idle_ttl=1000, background=True)
    pool.lease("a").release()
    pool = weakref.ref(pool)
    gc.collect()
    assert (pool(), disposed) == (None, ["a"])


@needs_fork
def test_the_background_thread_starts_on_first_need_and_again_in_a_child():
    output = run_script("""
        import os, sys, threading
        from cachecore import KernelPool

        def names():
            return [thread.name for thread in threading.enumerate()][1:]

        disposed = threading.Event()
        slow = KernelPool(str, idle_ttl=1000, background=True)
        pool = KernelPool(str, dispose=lambda k: disposed.set(), idle_ttl=0.05, background=True)
        print(names(), flush=True)
        slow.lease("a").release()
        pool.lease("a").release()
        if os.fork() == 0:
            disposed.clear()
            pool.lease("b").release()
            print(disposed.wait(20), names(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert output == "[]\nTrue ['cachecore-background']\n"


def test_at_exit_work_under_way_ends_and_an_async_dispose_runs():
    output = run_script("""
        import asyncio, contextlib, time
        from cachecore import KernelPool

        async def dispose(kernel):
            await asyncio.sleep(0.01)
            print(f"disposed {kernel}\\n", end="", flush=True)  # one write, since two may overlap

        async def main():
            await pool.arun("idle", len)
            await pool.arun("running", len)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(pool.arun("running", lambda k: time.sleep(0.3)), 0.1)

        pool = KernelPool(str, dispose=dispose)
        asyncio.run(main())
    """)
    assert sorted(output.splitlines()) == ["disposed idle", "disposed running"]
