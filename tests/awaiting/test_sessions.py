"""An OpSegment in a server: holds that lapse, and holds that no interrupt can leak."""

import asyncio
import threading

import pytest
from async_subjects import HeldBuild, until
from marks import needs_signals
from support import PATIENCE, on_threads, run_script

from cachecore import OpSegment
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError


@pytest.mark.parametrize(
    "use",
    [
        OpSegment.sessions,
        OpSegment.stats,
        lambda segment: segment.find_or_create("held", "kernel", list),
        lambda segment: segment.add_hold("held"),
    ],
    ids=["sessions", "stats", "hit", "add_hold"],
)
def test_a_lapse_is_noticed_on_the_next_use(use, clock):
    disposed = []
    segment = OpSegment(dispose=disposed.append)
    segment.add_hold("held")
    segment.find_or_create("held", "kernel", list)
    segment.keep_alive("client", 1000)
    segment.find_or_create("client", "kernel", lambda: "client's")
    segment.keep_alive("patient", 1000)
    segment.keep_alive("client", 1)
    clock.advance(2)
    use(segment)
    assert (disposed, segment.sessions()) == (["client's"], ["held", "patient"])


async def test_a_lapsed_session_has_no_hits_and_a_task_does_not_dispose_it_on_the_loop(clock):
    threads = []
    segment = OpSegment(dispose=lambda kernel: threads.append(threading.current_thread().name))
    segment.keep_alive("client", 1000)
    await segment.afind_or_create("client", "kernel", list)
    segment.keep_alive("client", 5)
    clock.advance(6)
    with pytest.raises(NotFoundError):
        await segment.afind_or_create("client", "kernel", list)
    await until(lambda: threads)
    assert threads == ["cachecore-worker"]


def test_renewing_adds_no_hold_and_never_lets_go():
    disposed = []
    segment = OpSegment(dispose=disposed.append)
    segment.keep_alive("client", 1000)
    kernel = segment.find_or_create("client", "kernel", object)
    on_threads(4, lambda _: [segment.keep_alive("client", 1000) for _ in range(500)])
    with segment.hold("client"):
        segment.keep_alive("client", 0)
        assert disposed == []
    assert (disposed, segment.sessions()) == ([kernel], [])


def test_a_lapse_does_not_end_a_later_session_of_that_name():
    segment = OpSegment()
    segment.keep_alive("client", 1000)
    segment.remove_hold("client")
    with segment.hold("client"):
        segment.keep_alive("client", 0)
        assert segment.sessions() == ["client"]


def test_with_background_it_lapses_on_time():
    threads, disposed = [], threading.Event()

    def dispose(kernel):
        threads.append(threading.current_thread().name)
        disposed.set()

    segment = OpSegment(dispose=dispose, background=True)
    segment.keep_alive("client", 1000)
    segment.find_or_create("client", "kernel", list)
    segment.keep_alive("client", 0.05)
    assert disposed.wait(PATIENCE) and threads == ["cachecore-background"]


@pytest.mark.parametrize(
    ("seconds", "error"), [(None, TypeError), ("1", TypeError), (-1, InvalidArgumentError)]
)
def test_bad_seconds_are_named_and_hold_nothing(seconds, error):
    segment = OpSegment()
    with pytest.raises(error, match="seconds"):
        segment.keep_alive("client", seconds)
    assert segment.sessions() == []


@pytest.mark.parametrize("end", ["remove_hold", "close"])
async def test_a_kernel_whose_session_ends_during_its_build_is_disposed(end):
    disposed, build = [], HeldBuild()
    segment = OpSegment(dispose=disposed.append)
    segment.keep_alive("client", 1000)
    task = asyncio.create_task(segment.afind_or_create("client", "kernel", build))
    await build.entered.wait()
    segment.close() if end == "close" else segment.remove_hold("client")
    build.opened.set()
    with pytest.raises(FailedPreconditionError if end == "close" else NotFoundError):
        await task
    await until(lambda: disposed == ["built"])


def test_a_hold_can_be_entered_twice_and_can_decorate():
    segment = OpSegment()
    hold = segment.hold("session")
    with hold:
        with hold:
            pass
        assert segment.sessions() == ["session"]
    assert (hold(segment.sessions)(), segment.sessions()) == (["session"], [])


@needs_signals
@pytest.mark.parametrize(
    ("cache", "block", "held"),
    [
        ("OpSegment()", "hold('s')", "cache.sessions()"),
        ("KernelPool(str, max_kernels=1)", "lease(count)", "cache.leases()"),
        ("KernelPool(str, copies=1, max_idle=0)", "lease(0)", "cache.leases()"),
    ],
    ids=["hold", "budget", "copies"],
)
def test_an_interrupt_at_any_moment_leaks_nothing(cache, block, held):
    output = run_script(f"""
        import random, signal
        from cachecore import KernelPool, OpSegment

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        cache, moments, count, leaks = {cache}, random.Random(0), 0, 0
        for _ in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-5, 2e-4))
                while True:
                    count += 1
                    with cache.{block}:
                        pass
            except KeyboardInterrupt:
                pass
            leaks += bool({held})
        print(leaks)
    """)
    assert output == "0\n"
