"""asyncio: what an awaited hit costs, and what a server's requests are spared."""

import asyncio
import contextlib
import functools
import itertools
import random
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import cachecore
from cachecore.bench._keys import KEYS, ONE_STRING
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import FUNCTOOLS, installed
from cachecore.bench._timing import Contender, alternate, require

_ASYNC_LRU = "async-lru"
_LOCK = "async with asyncio.Lock()"
_WAITERS = 200
_BUDGET = 2


def awaiting(
    runner: asyncio.Runner, statement: str, names: Mapping[str, object], keys: Sequence[Any]
) -> Callable[[], tuple[int, int]]:
    """A trial of `for key in keys: <statement>` inside one task. Starting that is not timed."""
    source = (
        f"async def loop(keys, {', '.join(f'{name}={name}' for name in names)}):\n"
        "    start = time.perf_counter_ns()\n"
        "    for key in keys:\n"
        f"        {statement}\n"
        "    return time.perf_counter_ns() - start, len(keys)\n"
    )
    scope: dict[str, Any] = dict(names)
    exec(source, globals(), scope)
    return lambda: runner.run(scope["loop"](keys))


def _cache_of_tasks(function: Callable[[str], Any]) -> Callable[[str], Awaitable[Any]]:
    """It builds once too. But it keeps failures, and one caller's cancellation cancels all."""
    return functools.lru_cache(2 * KEYS)(lambda key: asyncio.create_task(function(key)))


def _decorators(packages: Collection[str]) -> Iterator[tuple[str, Role, Any]]:
    """Each in the form that builds once, as ours does."""
    yield "memoize", Role.OURS, cachecore.memoize(2 * KEYS)
    yield f"{FUNCTOOLS} of tasks", Role.PEER, _cache_of_tasks
    if _ASYNC_LRU in packages:
        yield _ASYNC_LRU, Role.PEER, import_module("async_lru").alru_cache(2 * KEYS)
    for name, peer, module in installed(packages, ["cachebox", "moka-py", "theine"]):
        if peer.decorator:
            yield name, Role.PEER, peer.decorator(module, 2 * KEYS, True)


def _memoize_hit(settings: Settings) -> list[Row]:
    keys = ONE_STRING.make(range(KEYS))

    async def bare(name: str) -> str:
        return name

    def contender(name: str, role: Role, decorator: Any) -> Contender:
        built = []

        @decorator  # type: ignore[untyped-decorator]
        async def function(name: str) -> str:
            built.append(name)
            return name.upper()

        async def read_all() -> list[str]:
            return [await function(key) for key in keys]

        def check() -> None:
            right = runner.run(read_all()) == [key.upper() for key in keys]
            require(right and len(built) == KEYS, name, "did not hit")

        trial = awaiting(runner, "await f(key)", {"f": function}, keys)
        return Contender(name, role, trial, check)

    with asyncio.Runner() as runner:
        floor = awaiting(runner, "await f(key)", {"f": bare}, keys)
        contenders = [contender(*each) for each in _decorators(settings.packages)]
        return alternate([*contenders, Contender("a bare coroutine", Role.FLOOR, floor)], settings)


def _alease_hit(settings: Settings) -> list[Row]:
    keys = ONE_STRING.make(range(KEYS))

    def contender(name: str, **budget: Any) -> Contender:
        pool: Any = cachecore.KernelPool(str.upper, max_idle=KEYS, **budget)

        def check() -> None:
            stats = pool.stats()
            require(stats.misses == KEYS and stats.hits >= KEYS, name, "did not hit")

        trial = awaiting(runner, "async with pool.alease(key): pass", {"pool": pool}, keys)
        return Contender(name, Role.OURS, trial, check)

    with asyncio.Runner() as runner:
        locking = awaiting(runner, "async with lock: pass", {"lock": asyncio.Lock()}, keys)
        contenders = [
            contender("KernelPool"),
            contender("KernelPool with a budget", max_kernels=KEYS),
            Contender(_LOCK, Role.REFERENCE, locking),
        ]
        return alternate(contenders, settings)


_Serve = Callable[[Any, str], Awaitable[object]]


def _through_arun(pool: Any, key: str) -> Any:
    return pool.arun(key, len)


def _through_executor(pool: Any, key: str) -> Any:
    def serve() -> int:
        with pool.lease(key) as model:
            return len(model)

    return asyncio.to_thread(serve)


async def _cold_start(serve: _Serve) -> tuple[float, int]:
    """The worst warm request in nanoseconds during a load of 0.3 s, and the threads added."""
    loaded = threading.Event()

    def load(key: str) -> str:
        if key == "cold":
            time.sleep(0.3)
            loaded.set()
        return key

    pool = cachecore.KernelPool(load, max_kernels=_BUDGET)
    await serve(pool, "warm")
    worst, threads = 0, [threading.active_count()]
    crowd = asyncio.gather(*[serve(pool, "cold") for _ in range(_WAITERS)])
    while not loaded.is_set():
        start = time.perf_counter_ns()
        await serve(pool, "warm")
        worst = max(worst, time.perf_counter_ns() - start)
        threads.append(threading.active_count() if not loaded.is_set() else 0)
    require(await crowd == [len("cold")] * _WAITERS, "the cold model", "gave wrong results")
    return worst, max(threads) - threads[0]


def _warm_requests(settings: Settings) -> list[Row]:
    rows = []
    for name, role, serve in (
        ("pool.arun", Role.OURS, _through_arun),
        ("pool.lease in asyncio.to_thread", Role.REFERENCE, _through_executor),
    ):
        runs = [asyncio.run(_cold_start(serve)) for _ in range(min(5, settings.rounds))]
        note = f"{max(threads for _, threads in runs)} more threads"
        rows.append(Row(name, role, [worst for worst, _ in runs], note))
    return rows


async def _most_resident(**bounds: Any) -> int:
    """Twenty clients use five models, and cancel a quarter of their requests."""
    resident: set[object] = set()
    counts = []

    def load(key: int) -> object:
        resident.add(model := object())
        counts.append(len(resident))
        time.sleep(0.001)
        return model

    def dispose(model: object) -> None:
        time.sleep(0.0005)
        resident.remove(model)

    async def client(seed: int) -> None:
        dice = random.Random(seed)
        for _ in range(20):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(dice.random() / 500 if dice.random() < 0.25 else None):
                    await pool.arun(dice.randrange(5), lambda model: time.sleep(0.0005))

    pool: Any = cachecore.KernelPool(load, dispose=dispose, **bounds)
    await asyncio.gather(*map(client, range(20)))
    await pool.aclose(timeout=None)
    require(not resident, "KernelPool", "left a model undisposed")
    return max(counts)


def _budget(settings: Settings) -> list[Row]:
    return [
        Row(f"{bound}={_BUDGET}", role, [asyncio.run(_most_resident(**{bound: _BUDGET}))])
        for bound, role in (("max_kernels", Role.OURS), ("max_idle", Role.REFERENCE))
    ]


async def _failures(replace: Callable[[Any], Awaitable[object]]) -> int:
    """Requests that fail while a good version is put in, and then a corrupt one."""
    versions = itertools.chain(["first", "second"], itertools.repeat(""))
    failed, served = 0, set()

    def load(key: str) -> str:
        time.sleep(0.01)
        if not (version := next(versions)):
            raise ValueError("corrupt")
        return version

    async def deploy() -> None:
        for _ in range(2):
            with contextlib.suppress(ValueError):
                await replace(pool)
            await asyncio.sleep(0.05)
            with contextlib.suppress(ValueError):
                served.add(await pool.arun("model", str))

    async def client() -> None:
        nonlocal failed
        while not deploying.done():
            try:
                served.add(await pool.arun("model", str))
            except ValueError:
                failed += 1
            await asyncio.sleep(0.001)

    pool: Any = cachecore.KernelPool(load, max_kernels=_BUDGET)
    await pool.arun("model", str)
    deploying = asyncio.create_task(deploy())
    await asyncio.gather(deploying, *[client() for _ in range(8)])
    require("second" in served, "KernelPool", "never served the new version")
    return failed


def _reload(settings: Settings) -> list[Row]:
    ways: list[tuple[str, Role, Callable[[Any], Awaitable[object]]]] = [
        ("areload", Role.OURS, lambda pool: pool.areload("model")),
        ("invalidate", Role.REFERENCE, lambda pool: asyncio.to_thread(pool.invalidate, "model")),
    ]
    return [Row(name, role, [asyncio.run(_failures(replace))]) for name, role, replace in ways]


CASES = [
    Case(
        "memoize-await",
        "await a memoized coroutine function, on a hit",
        _memoize_hit,
        [Target(Kind.SPEED, 6, _ASYNC_LRU), Target(Kind.SPEED, 2)],
        needs=[_ASYNC_LRU],
    ),
    Case(
        "pool-alease",
        "async with pool.alease(key), on a hit",
        _alease_hit,
        [Target(Kind.COST, 1.5, _LOCK)],
    ),
    Case(
        "pool-cold-start",
        f"worst warm request while {_WAITERS} wait for a cold model",
        _warm_requests,
        [Target(Kind.AT_MOST, 50_000_000)],
    ),
    Case(
        "pool-budget",
        "most models resident under load with cancellations",
        _budget,
        [Target(Kind.AT_MOST, _BUDGET)],
        Unit.KERNELS,
    ),
    Case(
        "pool-reload",
        "failed requests during a good and a corrupt reload",
        _reload,
        [Target(Kind.AT_MOST, 0)],
        Unit.REQUESTS,
    ),
]
