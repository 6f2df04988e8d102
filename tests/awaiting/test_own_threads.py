"""cachecore's own threads are bounded, and survive Ctrl-C."""

import asyncio
import threading

from async_subjects import until
from marks import needs_signals
from support import PATIENCE, Gate, run_script

from cachecore import Cache, KernelPool
from cachecore._process import threads as _threads


async def test_blocking_builds_share_a_bounded_number_of_threads(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL_SECONDS", 5 * PATIENCE)
    cache, pool, gate, threads = Cache(), KernelPool(str), Gate(), set()

    def build():
        threads.add(threading.get_ident())
        return gate.pass_through()

    await pool.arun("warm", id)
    misses = asyncio.gather(*[cache.aget_or_create(key, build) for key in range(600)])
    await until(lambda: len(threads) >= _threads._MOST_THREADS)
    assert await pool.arun("warm", str.upper) == "WARM"
    assert len(threads) < 2 * _threads._MOST_THREADS
    gate.open()
    assert await misses == [None] * 600


async def test_a_cache_whose_upstream_hangs_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL_SECONDS", 5 * PATIENCE)
    sick, cache, pool, gate = KernelPool(str), Cache(), KernelPool(str), Gate()
    await sick.arun("k", id)
    calls = [sick.arun("k", gate.pass_through) for _ in range(200)]
    calls += [cache.aget_or_create(key, gate.pass_through) for key in range(200)]
    stuck = asyncio.gather(*calls)
    await until(lambda: sick.leases() == {"k": 200})
    assert await asyncio.wait_for(pool.arun("cold", str.upper), PATIENCE / 2) == "COLD"
    gate.open()
    await stuck


async def test_the_bound_gives_way_to_builds_that_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL_SECONDS", 0.01)
    cache, together = Cache(), threading.Barrier(150, timeout=PATIENCE)
    places = await asyncio.gather(*[cache.aget_or_create(key, together.wait) for key in range(150)])
    assert sorted(places) == list(range(150))


async def test_builds_inside_builds_never_wait_for_the_bound(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL_SECONDS", 5 * PATIENCE)
    cache, loop = Cache(), asyncio.get_running_loop()

    def outer():
        inner = cache.aget_or_create(object(), int)
        return asyncio.run_coroutine_threadsafe(inner, loop).result(PATIENCE)

    assert (
        await asyncio.gather(*[cache.aget_or_create(key, outer) for key in range(200)]) == [0] * 200
    )


@needs_signals
def test_an_interrupt_leaves_no_lock_held():
    run_script("""
        import contextlib, signal, threading
        from cachecore._process.threads import _Lane, background_thread, worker_threads
        from support import Background

        armed = []

        def interrupt(*_):
            if armed:
                armed.clear()
                raise KeyboardInterrupt

        # Python's own Thread.start does not survive every interrupt.
        background_thread().submit(int)
        _Lane._have_one_free = _Lane._put = lambda *_: None
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for _ in range(1000):
            with contextlib.suppress(KeyboardInterrupt):
                armed.append(True)
                while True:
                    background_thread().submit(int)
                    worker_threads.submit(int)
        signal.setitimer(signal.ITIMER_REAL, 0)
        for threads in background_thread(), worker_threads:
            Background(threads.submit, int).result()
    """)


def test_the_background_thread_starts_after_its_start_was_interrupted():
    run_script("""
        import contextlib, threading
        from cachecore._process.threads import background_thread
        from support import PATIENCE

        def interrupted(thread):
            threading.Thread.start = start
            raise KeyboardInterrupt

        start, threading.Thread.start = threading.Thread.start, interrupted
        with contextlib.suppress(KeyboardInterrupt):
            background_thread().submit(int)
        ran = threading.Event()
        background_thread().submit(ran.set)
        assert ran.wait(PATIENCE)
    """)
