"""A kernel is not lent beyond the process or the event loop that it belongs to."""

import asyncio
import copy
import functools
import threading

import pytest
from async_subjects import cancel, waiters
from marks import needs_fork
from support import Gate, run_script

from cachecore import Cache, KernelPool
from cachecore._process import threads as _threads

each_budget = pytest.mark.parametrize("options", [{}, {"max_kernels": 1}, {"copies": 1}], ids=str)


@needs_fork
@each_budget
@pytest.mark.parametrize("shares", [False, True])
def test_a_forked_child_loads_its_own_unless_told_to_share(options, shares):
    output = run_script(f"""
        import gc, os
        from cachecore import KernelPool

        class Kernel:
            def __init__(self, key):
                self.owner = os.getpid()

            def close(self):
                assert self.owner == os.getpid()

            __del__ = close

        closing = KernelPool(Kernel, dispose=Kernel.close, share_after_fork={shares}, **{options})
        plain = KernelPool(lambda key: os.getpid(), **{options})
        for pool in closing, plain:
            pool.lease("k").release()
        if os.fork() == 0:
            with closing.lease("k", 5) as kernel, plain.lease("k") as owner:
                gc.collect()
                print(kernel.owner == os.getppid(), owner == os.getppid(), flush=True)
            os._exit(0)
        os.wait()
        print(closing.keys())
    """)
    assert output == f"{shares} True\n['k']\n"


@needs_fork
@each_budget
def test_a_child_that_was_forked_inside_a_lease_has_room_for_its_own(options):
    output = run_script(f"""
        import os
        from cachecore import KernelPool

        pool = KernelPool(lambda key: os.getpid(), dispose=str, **{options})
        with pool.lease("k"):
            if os.fork() == 0:
                with pool.lease("k", 5) as owner:
                    print(owner == os.getpid(), flush=True)
                os._exit(0)
            os.wait()
    """)
    assert output == "True\n"


@each_budget
@pytest.mark.parametrize("wrap", [lambda load: load, lambda load: lambda key: load(key)])
def test_what_a_coroutine_loaded_is_loaded_again_once_its_loop_has_closed(options, wrap):
    async def connect(key):
        return asyncio.get_running_loop()

    async def use():
        async with pool.alease("db") as first:
            pass
        async with pool.alease("db") as second:
            assert first is second is asyncio.get_running_loop()
        return first

    disposed = []
    pool = KernelPool(wrap(connect), dispose=disposed.append, **options)
    loops = [asyncio.run(use()) for _ in range(2)]
    assert ("db" in pool, pool.keys()) == (False, [])
    _threads.finish_jobs()
    assert (set(disposed), len(disposed), pool.stats().misses) == (set(loops), 2, 2)


def test_what_a_thread_loaded_outlives_the_loop():
    pool = KernelPool(lambda key: object())
    assert asyncio.run(pool.arun("k", id)) == asyncio.run(pool.arun("k", id))


async def test_a_coroutine_whose_caller_has_gone_is_not_started_for_it():
    # Its loop may be ending, and would then leave the load half done.
    gate, started = Gate(), []

    async def connect(number):
        started.append(number)
        return number

    numbers = iter(range(9))
    pool = KernelPool(lambda key: connect(gate.pass_through(next(numbers))))
    first, second = (asyncio.ensure_future(pool.arun("k", abs)) for _ in range(2))
    await waiters(1)
    await cancel(first)
    gate.open()
    assert (await second, started) == (1, [1])


def test_every_kernel_is_disposed_once_and_quietly_when_loops_end_during_loads():
    run_script("""
        import asyncio, gc, threading
        from cachecore import KernelPool
        from cachecore._process import threads as _threads

        built, disposed = [], []

        async def connect(key):
            built.append(key)
            return key

        pool = KernelPool(lambda key: connect(key), dispose=disposed.append, max_idle=0)

        async def leave_after(key, ticks):
            asyncio.ensure_future(pool.arun(key, id))
            for _ in range(ticks):
                await asyncio.sleep(0)

        for key in range(300):
            other = threading.Thread(target=asyncio.run, args=[pool.arun(key, id)])
            other.start()
            asyncio.run(leave_after(key, key % 30))
            other.join()
        pool.close(None)
        _threads.finish_jobs()
        gc.collect()
        assert sorted(built) == sorted(disposed) and len(built) >= 300
    """)


class Service:
    def __init__(self):
        self.k, self.log = 1, []
        self.cache = Cache(5, ttl=60, on_remove=self.note)
        self.pools = [KernelPool(self.load), KernelPool(functools.partial(Service.load, self))]

    def load(self, key):
        return self.k * key

    def note(self, key, value, cause):
        self.log.append(value)

    def answers(self, key):
        values = [self.cache.get_or_create(key, lambda: self.load(key))]
        for pool in self.pools:
            with pool.lease(key) as kernel:
                values.append(kernel)
        return values


def test_a_deep_copy_has_caches_of_its_own():
    original = Service()
    assert original.answers(2) == [2, 2, 2]
    twin = copy.deepcopy(original)
    twin.k = 100
    assert (twin.answers(2), original.answers(2)) == ([200] * 3, [2] * 3)
    twin.cache.clear()
    assert (twin.log, original.log, twin.cache.maxsize) == ([200], [], 5)


def test_a_callback_that_is_not_part_of_the_copy_is_shared():
    closed = []
    with copy.deepcopy(KernelPool(lambda key: threading.Lock(), dispose=closed.append)) as pool:
        pool.lease("k").release()
    assert len(closed) == 1
