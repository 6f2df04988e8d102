"""FunctionHandleCache's `maxsize` and `run`."""

import asyncio
import itertools
import random

import pytest
from support import Background, Gate, await_waiters, on_threads

from cachecore import FunctionHandleCache, FunctionLibraryRuntime, InstantiateOptions
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError


class Body:
    def __init__(self, n=0):
        self.n, self.disposals = n, 0

    def __call__(self, during=int):
        during()
        assert self.disposals == 0
        return self

    def dispose(self):
        self.disposals += 1


@pytest.fixture
def lib():
    lib = FunctionLibraryRuntime()
    lib.register("f", Body, dispose=Body.dispose)
    return lib


def test_what_is_evicted_is_released(lib):
    cache = FunctionHandleCache(lib, maxsize=8)
    handles = [cache.instantiate("f", {"n": n}) for n in range(100)]
    assert (cache.stats().entries, cache.stats().evictions, lib.stats().entries) == (8, 92, 8)
    assert lib.run(handles[-1], []).n == 99
    with pytest.raises(NotFoundError):
        lib.run(handles[50], [])


def test_a_function_in_use_survives_a_scan_of_others(lib):
    cache = FunctionHandleCache(lib, maxsize=10)
    favourite = cache.run("f", [])
    for n in range(200):
        cache.run("f", [], {"n": n})
    assert cache.run("f", []) is favourite


@pytest.mark.parametrize(
    ("maxsize", "error"),
    [(0, InvalidArgumentError), (-1, InvalidArgumentError), (1.5, TypeError), (True, TypeError)],
)
def test_a_bound_must_leave_room_for_a_handle(lib, maxsize, error):
    with pytest.raises(error, match="maxsize"):
        FunctionHandleCache(lib, maxsize=maxsize)


@pytest.mark.parametrize("attrs", [None, {"n": 1}, {"n": [1]}])
def test_run_uses_the_instance_that_instantiate_gives(lib, attrs):
    cache, args = FunctionHandleCache(lib), [int]
    body = cache.run("f", args, attrs)
    assert body is cache.run("f", (), attrs) is lib.run(cache.instantiate("f", attrs), [])
    assert (args, cache.stats().misses, cache.stats().hits) == ([int], 1, 2)


def test_run_takes_options_and_refuses_bad_requests(lib):
    cache, options = FunctionHandleCache(lib), InstantiateOptions(overlay_lib={"f": lambda: max})
    assert cache.run("f", list(range(40)), options=options) == 39
    with pytest.raises(NotFoundError, match="'g'"):
        cache.run("g", [])
    for argument, request in {
        "name": (1, []),
        "args": ("f", None),
        "attrs": ("f", [], 1),
        "options": ("f", [], {}, 1),
    }.items():
        with pytest.raises(TypeError, match=argument):
            cache.run(*request)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("removal", ["clear", "close", "evict"])
def test_an_instance_removed_while_it_runs_is_disposed_afterwards(lib, removal, warm):
    cache = FunctionHandleCache(lib, maxsize=1)
    if warm:
        cache.instantiate("f")
    remove = getattr(cache, removal, lambda: cache.instantiate("f", {"n": 1}))
    assert cache.run("f", [remove]).disposals == 1


def test_a_body_that_raises_is_not_kept_from_disposal(lib):
    cache = FunctionHandleCache(lib)
    body = cache.run("f", [])
    with pytest.raises(ZeroDivisionError):
        cache.run("f", [lambda: cache.clear() or 1 / 0])
    assert body.disposals == 1


def test_a_call_after_a_clear_gets_a_new_instance_while_the_old_one_runs(lib):
    cache, later = FunctionHandleCache(lib), []
    old = cache.run("f", [lambda: (cache.clear(), later.append(cache.run("f", [])))])
    assert (later[0] is old, old.disposals, later[0].disposals) == (False, 1, 0)


def test_a_call_after_a_clear_gets_no_instance_whose_eviction_is_under_way():
    gate = Gate()

    class Slow(FunctionLibraryRuntime):
        def release_handle(self, handle):
            super().release_handle(gate.pass_through(handle) if handle == 0 else handle)

    lib = Slow()
    lib.register("f", Body)
    cache = FunctionHandleCache(lib, maxsize=1)
    old = cache.run("f", [])
    evicting = Background(cache.run, "f", [], {"n": 1})
    gate.await_entry()
    cache.clear()
    assert cache.run("f", []) is not old
    gate.open()
    assert evicting.result().n == 1


def test_a_clear_during_the_build_breaks_neither_builder_nor_waiter(lib):
    gate, cache, numbers = Gate(), FunctionHandleCache(lib), itertools.count()
    lib.register("slow", lambda: gate.pass_through(Body(next(numbers))), dispose=Body.dispose)
    builder = Background(cache.run, "slow", [])
    gate.await_entry()
    waiter = Background(cache.run, "slow", [])
    await_waiters(1)
    cache.clear()
    gate.open()
    assert waiter.result().n in (0, 1)  # It came before the clear, so it may share that build.
    assert (builder.result().n, builder.result().disposals) == (0, 1)


def test_threads_run_their_own_function_through_evictions_and_clears(lib):
    cache, built = FunctionHandleCache(lib, maxsize=2), []
    lib.register("g", lambda n: built.append(body := Body(n)) or body, dispose=Body.dispose)

    def work(seed):
        choices = random.Random(seed)
        for _ in range(2000):
            n = choices.randrange(5)
            assert cache.run("g", [], {"n": n}).n == n
            if choices.random() < 0.05:
                cache.clear()

    on_threads(4, work)
    cache.close()
    assert ({body.disposals for body in built}, lib.stats().entries) == ({1}, 0)


def test_an_instance_outlasts_the_coroutine_that_it_returned(lib):
    cache, disposed = FunctionHandleCache(lib), []

    async def body():
        cache.clear()
        await asyncio.sleep(0)
        return list(disposed)

    lib.register("async", lambda: body, dispose=disposed.append)
    assert (asyncio.run(cache.run("async", [])), disposed) == ([], [body])


@pytest.mark.parametrize("attrs", [None, {"n": 1}, {"n": [1]}])
@pytest.mark.parametrize("closed", ["lib", "cache"])
def test_a_hit_after_close_is_an_error(lib, attrs, closed):
    cache = FunctionHandleCache(lib)
    cache.instantiate("f", attrs)
    (lib if closed == "lib" else cache).close()
    with pytest.raises(FailedPreconditionError, match="closed"):
        cache.instantiate("f", attrs)
    with pytest.raises(FailedPreconditionError, match="closed"):
        cache.run("f", [], attrs)
    cache.close()
