"""Refreshing ahead, stale results in an outage, and lifetimes that vary."""

import asyncio
import contextvars
import datetime
import gc
import threading

import pytest
from marks import needs_fork
from support import Background, Gate, await_waiters, eventually, run_script

from cachecore import Cache, memoize, testing
from cachecore._process import threads
from cachecore.errors import InvalidArgumentError


class Upstream:
    def __init__(self):
        self.calls, self.is_down, self.gate = 0, False, None

    def __call__(self):
        self.calls += 1
        number, is_down = self.calls, self.is_down
        if self.gate is not None:
            self.gate.pass_through()
        if is_down:
            raise OSError("down")
        return number


class Service:
    """One memoized function in some form, behind one blocking call."""

    def __init__(self, form, store, options):
        self.upstream = upstream = Upstream()
        kind, is_async = form.removeprefix("async "), form.startswith("async")
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

        def fetch(key):
            return [upstream() for _ in key] if kind == "batch" else upstream()

        async def afetch(key):
            return await asyncio.to_thread(fetch, key)

        if store:
            options |= {"store": store, "version": 1, "name": "fetch", "ignore": "upstream"}
        decorate = memoize(batched=kind == "batch", **options)

        class Client:
            @decorate
            def get(self, key):
                return fetch(key)

            @decorate
            async def aget(self, key):
                return await afetch(key)

        if kind == "method":
            self.function = Client().aget if is_async else Client().get
        else:
            self.function = decorate(afetch if is_async else fetch)
        self.key, self.is_async = ["a"] if kind == "batch" else "a", is_async

    def __call__(self):
        async def get():
            return await self.function(self.key)

        if self.is_async:
            result = asyncio.run_coroutine_threadsafe(get(), self.loop).result(20)
        else:
            result = self.function(self.key)
        return result[0] if isinstance(result, list) else result

    def settle(self):
        eventually(lambda: not (asyncio.all_tasks(self.loop) or threads.is_busy()))
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop).result(20)

    def hold(self):
        self.upstream.gate = Gate()
        return self.upstream.gate

    def close(self):
        self.settle()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.run_until_complete(self.loop.shutdown_default_executor())
        self.loop.close()


@pytest.fixture
def time():
    with testing.clock() as clock:
        yield clock


@pytest.fixture(
    params=[f"{a}{kind}" for a in ("", "async ") for kind in ("def", "method", "batch")]
)
def form(request):
    return request.param


@pytest.fixture(params=["memory", "store"])
def serve(request, form, tmp_path, time):
    made = []

    def serve(**options):
        made.append(Service(form, request.param == "store" and tmp_path, options))
        return made[-1]

    yield serve
    for service in made:
        service.close()


def test_an_older_result_is_served_at_once_while_one_refresh_runs(serve, time):
    get = serve(ttl=60, refresh_after=45)
    assert get() == 1
    time.advance(44)
    assert get() == 1 and get.upstream.calls == 1
    time.advance(2)
    gate = get.hold()
    assert [get() for _ in range(5)] == [1] * 5
    gate.await_entry()
    gate.open()
    get.settle()
    time.advance(44)
    assert get() == 2 and get.upstream.calls == 2
    stats = get.function.stats()
    assert (stats.hits, stats.misses, stats.refreshes, stats.entries) == (7, 1, 1, 1)


def test_a_failed_refresh_leaves_the_old_result_and_tries_are_spaced_out(serve, time, caplog):
    get = serve(ttl=100, refresh_after=40)
    get()
    get.upstream.is_down = True
    time.advance(40)
    for _ in range(59):
        time.advance(1)
        assert get() == 1
        get.settle()
    assert get.upstream.calls == 1 + 4 and len(caplog.records) == 1
    time.advance(2)
    with pytest.raises(OSError, match="down"):
        get()


@pytest.mark.parametrize("removal", ["invalidate", "invalidate_where", "cache_clear"])
def test_an_invalidation_beats_a_refresh_in_flight(serve, time, removal):
    get = serve(ttl=60, refresh_after=45)
    get()
    time.advance(50)
    gate = get.hold()
    get()
    gate.await_entry()
    remove = getattr(get.function, removal)
    remove() if removal == "cache_clear" else remove(key=get.key)
    gate.open()
    get.settle()
    assert get() == 3


def test_a_refresh_that_outlasts_the_ttl_is_still_kept(serve, time):
    get = serve(ttl=60, refresh_after=45)
    get()
    time.advance(50)
    gate = get.hold()
    get()
    gate.await_entry()
    time.advance(20)
    assert get.function.stats().entries == 0
    gate.open()
    get.settle()
    assert get() == 2


def test_a_stale_result_is_served_only_when_the_rebuild_fails_and_only_for_so_long(serve, time):
    get = serve(ttl=60, stale_if_error=600)
    get()
    time.advance(61)
    assert "expired" in str(get.function.explain(get.key)) and get() == 2
    get.upstream.is_down = True
    time.advance(659)
    assert get() == get() == 2
    stats = get.function.stats()
    assert (stats.stale_hits, stats.build_failures, stats.uncached, stats.entries) == (2, 2, 0, 1)
    time.advance(2)
    with pytest.raises(OSError, match="down"):
        get()


def test_an_invalidated_result_is_never_served_stale(serve, time):
    get = serve(ttl=60, stale_if_error=600)
    get()
    time.advance(61)
    get.upstream.is_down, gate = True, get.hold()
    call = Background(get)
    gate.await_entry()
    get.function.invalidate(get.key)
    gate.open()
    with pytest.raises(OSError, match="down"):
        call.result()


def test_a_lifetime_may_depend_on_the_result(serve, time):
    lifetimes = {1: datetime.timedelta(seconds=10), 2: -5, 3: None}
    get = serve(ttl=lambda number: lifetimes[number])
    get()
    time.advance(9)
    assert get() == 1
    time.advance(2)
    assert (get(), get()) == (2, 3)
    time.advance(10**6)
    assert get() == 3


def test_cache_if_chooses_what_is_kept(serve):
    get = serve(cache_if=lambda number: number > 1)
    assert get() == 1 and "cache_if" in str(get.function.explain(get.key))
    assert (get(), get(), get.function.stats().uncached) == (2, 2, 1)


def test_those_who_wait_share_a_result_that_is_not_kept_and_a_stale_one(time):
    upstream = Upstream()
    get = memoize(ttl=1, stale_if_error=9, cache_if=lambda number: number != 1)(lambda: upstream())
    for expected in 1, 2, 2:
        upstream.gate = Gate()
        calls = [Background(get) for _ in range(4)]
        await_waiters(3)
        upstream.gate.open()
        assert [call.result() for call in calls] == [expected] * 4
        time.advance(2)
        upstream.is_down = expected == 2
    assert upstream.calls == 3


def test_with_a_store_processes_share_one_refresh_and_a_stale_result(form, tmp_path, time):
    options = {"ttl": 60, "refresh_after": 45, "stale_if_error": 600}
    first, second, third, fourth = services = [
        Service(form, tmp_path, dict(options)) for _ in range(4)
    ]
    first(), second()
    time.advance(50)
    gate = third.hold()
    third.upstream.calls = 10
    assert third() == 1  # From the store, and that starts the refresh.
    gate.await_entry()
    assert first() == second() == 1
    gate.open()
    for service in services:
        service.settle()
    assert first() == second() == 11 and (first.upstream.calls, second.upstream.calls) == (1, 0)
    time.advance(100)
    fourth.upstream.is_down = True
    assert fourth() == 11
    for service in services:
        service.close()


def test_jitter_only_shortens_lifetimes(time):
    f = memoize(ttl=100, jitter=0.5)(lambda x: x)
    for x in range(500):
        f(x)
    left = []
    for step in 49.9, 25, 25.2:
        time.advance(step)
        left.append(f.stats().entries)
    assert left[0] == 500 and 150 < left[1] < 350 and left[2] == 0


def test_a_refresh_has_the_callers_context_and_its_arguments_as_they_were(time):
    tenant, gate, seen = contextvars.ContextVar("tenant"), Gate(), []

    @memoize(refresh_after=1)
    def total(numbers):
        seen.append(tenant.get(None) and gate.pass_through(tenant.get()))
        return sum(numbers)

    total(numbers := [1, 2])
    time.advance(2)
    context = contextvars.Context()
    context.run(tenant.set, "acme")
    context.run(total, numbers)
    gate.await_entry()
    numbers.append(100)
    gate.open()
    threads.finish_jobs()
    assert total([1, 2]) == 3 and seen == [None, "acme"]


def test_a_refresh_whose_loop_has_ended_is_tried_again(time):
    runs = []

    @memoize(refresh_after=8)
    async def f():
        runs.append(1)
        await asyncio.sleep(1000 * (len(runs) == 2))
        return len(runs)

    async def call(until):
        await f()
        while len(runs) < until:
            await asyncio.sleep(0)
        await asyncio.sleep(0.01)
        return await f()

    for until, expected in (1, 1), (2, 1), (3, 3):
        assert asyncio.run(call(until)) == expected
        time.advance(9)


@needs_fork
def test_a_child_does_not_wait_for_its_parents_refresh():
    source = """
        import os, threading, time
        from cachecore import memoize
        parent, began, end = os.getpid(), threading.Semaphore(0), threading.Event()
        @memoize(refresh_after=0)
        def f():
            began.release()
            if os.getpid() == parent and threading.current_thread() is not threading.main_thread():
                end.wait()
            return os.getpid()
        f(), f(), began.acquire(), began.acquire()
        if os.fork() == 0:
            while f() == parent:
                time.sleep(0.01)
            os._exit(0)
        print(os.wait()[1])
        end.set()
    """
    assert run_script(source) == "0\n"


@pytest.mark.parametrize(
    "options",
    [
        {"ttl": 60, "refresh_after": 60},
        {"stale_if_error": 5},
        {"jitter": 0.1},
        {"ttl": 1, "jitter": 1},
        {"refresh_after": -1},
        {"maxsize": 0, "refresh_after": 1},
        {"max_batch": 8},
        {"max_wait": 0.1},
        {"batched": True, "max_batch": 0},
        {"version": "1"},
    ],
    ids=str,
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(InvalidArgumentError, match=list(options)[-1]):
        memoize(**options)


def test_a_duration_may_be_a_timedelta(time):
    minute = datetime.timedelta(minutes=1)
    f, cache = memoize(ttl=minute)(lambda: 1), Cache(ttl=2 * minute)
    f(), cache.set("short", 1, ttl=minute), cache.set("long", 1)
    time.advance(1.5 * minute)
    assert f.stats().entries == 0 and list(cache) == ["long"]


def test_a_caller_who_waits_for_a_failing_refresh_gets_the_stale_result(serve, time):
    get = serve(ttl=60, refresh_after=45, stale_if_error=600, share_errors=True)
    assert get() == 1
    time.advance(46)
    get.upstream.is_down, gate = True, get.hold()
    assert get() == 1
    gate.await_entry()
    time.advance(20)
    late = Background(get)
    await_waiters(1)
    gate.open()
    assert late.result() == 1


def test_a_refresh_whose_loop_was_closed_under_it_is_tried_again(time):
    runs = []

    @memoize(refresh_after=10)
    async def f():
        runs.append(None)
        if len(runs) == 2:
            await asyncio.Event().wait()
        return len(runs)

    async def ask():
        for _ in range(20):
            result = await f()
            await asyncio.sleep(0)
        return result

    results = []
    for _ in range(3):
        loop = asyncio.new_event_loop()
        results.append(loop.run_until_complete(ask()))
        loop.close()
        gc.collect()
        time.advance(11)
    assert results == [1, 1, 3]
