"""A cache in a service, beside cashews and dogpile.cache in memory."""

import asyncio
import functools
import itertools
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from cachecore import memoize
from cachecore.bench._cases.servers import awaiting
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import (
    Contender,
    alternate,
    alternate_briefly,
    looping,
    on_threads,
    require,
)

_OURS, CASHEWS, DOGPILE = "memoize", "cashews", "dogpile.cache"
_TTL_ALONE, _BY_HAND = "memoize, ttl alone", "a batcher by hand"
_TTL, _REFRESH_AFTER, _UPSTREAM_SECONDS = 2.0, 0.5, 0.3
_REQUESTS, _MAX_BATCH, _MAX_WAIT = 200, 32, 0.005


def cashews_at(url: str) -> Any:
    cache = import_module("cashews").Cache()
    cache.setup(url)
    return cache


def dogpile_region(backend: str, **arguments: Any) -> Any:
    """It serves an old value while a thread makes the new one."""

    def in_background(cache: Any, key: str, creator: Callable[[], Any], mutex: Any) -> None:
        def refresh() -> None:
            try:
                cache.set(key, creator())
            except OSError:
                pass
            finally:
                mutex.release()

        threading.Thread(target=refresh).start()

    region = import_module("dogpile.cache").make_region(async_creation_runner=in_background)
    return region.configure(f"dogpile.cache.{backend}", arguments=arguments)


def awaited_hits(name: str, cached: Any, keys: list[int]) -> Contender:
    trial = awaiting(asyncio.Runner(), "await cached(key)", {"cached": cached}, keys)
    return Contender(name, Role.PEER, trial)


def _hot_key(name: str, seconds: float, fails_after: float) -> tuple[int, int, int]:
    """How many requests waited after the first, how many failed, and the upstream's calls."""
    calls: list[float] = []
    began = time.monotonic()

    def answer() -> float:
        if time.monotonic() - began > fails_after and len(calls) > 1:
            raise OSError("the upstream is down")
        return time.monotonic()

    def fetch() -> float:
        calls.append(1)
        time.sleep(_UPSTREAM_SECONDS)
        return answer()

    async def afetch() -> float:
        calls.append(1)
        await asyncio.sleep(_UPSTREAM_SECONDS)
        return answer()

    cached: Any
    if name == _OURS:
        cached = memoize(ttl=_TTL, refresh_after=_REFRESH_AFTER, stale_if_error=600)(afetch)
    elif name == CASHEWS:
        cache = cashews_at("mem://")
        early = cache.early(ttl=_TTL, early_ttl=_REFRESH_AFTER, key="hot")(afetch)
        cached = cache.failover(ttl=600, key="old")(early)
    else:
        blocking = dogpile_region("memory").cache_on_arguments(expiration_time=_REFRESH_AFTER)(
            fetch
        )
        cached = functools.partial(asyncio.to_thread, blocking)

    async def waits() -> bool:
        asked = time.monotonic()
        return bool(await cached() > asked + _UPSTREAM_SECONDS / 10)

    async def traffic() -> list[Any]:
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        await cached()
        requests = []
        while time.monotonic() - began < seconds:
            requests.append(asyncio.ensure_future(waits()))
            await asyncio.sleep(0.02)
        return await asyncio.gather(*requests, return_exceptions=True)

    ends = asyncio.run(traffic())
    if name == _OURS and fails_after > seconds:
        require(len(calls) == 1 + cached.stats().refreshes, name, "made needless calls")
    return ends.count(True), sum(isinstance(end, OSError) for end in ends), len(calls)


def _over_lifetimes(has_outage: bool, settings: Settings) -> list[Row]:
    logging.getLogger("cachecore").setLevel(logging.ERROR)
    names = [_OURS, *(name for name in (CASHEWS, DOGPILE) if name in settings.packages)]
    for name in names[1:]:
        import_module(name)  # Now, since that would hold up the others' requests.
    seconds = _TTL * settings.many / 100_000 + 1
    fails_after = seconds / 10 if has_outage else 2 * seconds
    counts = on_threads(len(names), lambda index: _hot_key(names[index], seconds, fails_after))
    return [
        Row(name, Role.OURS if name == _OURS else Role.PEER, [it[has_outage]], f"{it[2]} calls")
        for name, it in zip(names, counts, strict=True)
    ]


def _hit(settings: Settings) -> list[Row]:
    keys, runs = list(range(500)), []

    def fetch(key: int) -> int:
        runs.append(key)
        return key

    async def afetch(key: int) -> int:
        return fetch(key)

    blocking = [
        (_OURS, Role.OURS, memoize(ttl=3600, refresh_after=3000)(fetch)),
        (_TTL_ALONE, Role.REFERENCE, memoize(ttl=3600)(fetch)),
        (
            DOGPILE,
            Role.PEER,
            dogpile_region("memory").cache_on_arguments(expiration_time=3000)(fetch),
        ),
    ]
    contenders = [
        Contender(name, role, looping("key", "cached(key)", {"cached": cached}, keys))
        for name, role, cached in blocking
    ]
    early = cashews_at("mem://").early(ttl=3600, early_ttl=3000, key="{key}")(afetch)
    rows = alternate([*contenders, awaited_hits(CASHEWS, early, keys)], settings)
    require(len(runs) == 4 * len(keys), "a contender", "did not hit")
    return rows


_Model = Callable[[list[int]], Awaitable[list[int]]]


def _batcher_by_hand(model: _Model) -> _Model:
    """It caches nothing, and one caller's bad item fails the others."""
    waiting: list[tuple[int, asyncio.Future[int]]] = []
    tasks = set()

    async def run(batch: list[tuple[int, asyncio.Future[int]]]) -> None:
        for (_, future), result in zip(batch, await model([it for it, _ in batch]), strict=True):
            future.set_result(result)

    def flush() -> None:
        if waiting:
            tasks.add(asyncio.ensure_future(run(waiting.copy())))
            waiting.clear()

    async def call(items: list[int]) -> list[int]:
        loop = asyncio.get_running_loop()
        waiting.append((items[0], future := loop.create_future()))
        if len(waiting) == _MAX_BATCH:
            flush()
        elif len(waiting) == 1:
            loop.call_later(_MAX_WAIT, flush)
        return [await future]

    return call


def _gathering(name: str, calls: list[int]) -> Contender:
    """Like a small encoder, the model takes 10 ms and 0.5 ms for each item, one call at a time."""
    gather = memoize(batched=True, max_batch=_MAX_BATCH, max_wait=_MAX_WAIT)

    async def requests() -> tuple[int, int]:
        device = asyncio.Lock()

        async def model(items: list[int]) -> list[int]:
            calls[-1] += 1
            async with device:
                await asyncio.sleep(0.01 + 0.0005 * len(items))
            return [-item for item in items]

        embed: Any = gather(model) if name == _OURS else _batcher_by_hand(model)
        calls.append(0)
        began = time.perf_counter_ns()
        results = await asyncio.gather(*[embed([item]) for item in range(_REQUESTS)])
        elapsed = time.perf_counter_ns() - began
        require(results == [[-item] for item in range(_REQUESTS)], name, "gave wrong results")
        return elapsed, _REQUESTS

    role = Role.OURS if name == _OURS else Role.PEER
    return Contender(name, role, lambda: asyncio.run(requests()), lambda: f"{max(calls)} calls")


def _gather_time(settings: Settings) -> list[Row]:
    return alternate_briefly([_gathering(_OURS, []), _gathering(_BY_HAND, [])], settings)


def _gather_calls(_settings: Settings) -> list[Row]:
    calls: list[int] = []
    _gathering(_OURS, calls).trial()
    return [Row(_OURS, Role.OURS, calls)]


def _stall(settings: Settings) -> list[Row]:
    cached, is_done = memoize(None)(lambda tenant, key: key), threading.Event()

    def work(index: int) -> float:
        if index == 0:
            removed: int = cached.invalidate_where(tenant=7)
            is_done.set()
            return removed
        moments = [time.perf_counter()]
        while not is_done.is_set():
            cached(0, 0)
            time.sleep(0)
            moments.append(time.perf_counter())
        return 1000 * max((b - a for a, b in itertools.pairwise(moments)), default=0)

    samples = []
    for _ in range(min(settings.rounds, 3)):
        for key in range(settings.many):
            cached(key % 10, key)
        is_done.clear()
        removed, longest = on_threads(2, work)
        require(removed == settings.many // 10, _OURS, "removed other entries")
        samples.append(longest)
    return [Row(_OURS, Role.OURS, samples)]


CASES = [
    Case(
        "refresh-waits",
        "requests that wait for a 300 ms upstream, over ten lifetimes",
        functools.partial(_over_lifetimes, False),
        [Target(Kind.AT_MOST, 0)],
        Unit.REQUESTS,
    ),
    Case(
        "refresh-outage",
        "requests that fail while the upstream is down",
        functools.partial(_over_lifetimes, True),
        [Target(Kind.AT_MOST, 0)],
        Unit.REQUESTS,
    ),
    Case(
        "refresh-hit",
        "memoize hit with refresh_after",
        _hit,
        [Target(Kind.COST, 1.15, _TTL_ALONE), Target(Kind.SPEED, 10)],
        needs=[CASHEWS, DOGPILE],
    ),
    Case(
        "gather-time",
        "200 concurrent requests of one item, per request",
        _gather_time,
        [Target(Kind.SPEED, 1, _BY_HAND)],
    ),
    Case(
        "gather-calls",
        "calls of the model for them, with max_batch=32",
        _gather_calls,
        [Target(Kind.AT_MOST, 8)],
        Unit.BUILDS,
    ),
    Case(
        "where-stall",
        "longest hit during invalidate_where over a million entries",
        _stall,
        [Target(Kind.AT_MOST, 20)],
        Unit.MS,
    ),
]
