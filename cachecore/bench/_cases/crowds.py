"""Many tasks that wait at once: for a pool's copies, and for an upstream that is down."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from cachecore import KernelPool, memoize
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import in_turns, require

_COPIES = 4
_POOL, _SEMAPHORE = "KernelPool", "asyncio.Semaphore"
_Turn = Callable[[], AbstractAsyncContextManager[Any]]


async def _load(key: str) -> list[str]:
    return [key]


def _turns_of(name: str) -> _Turn:
    pool, semaphore = KernelPool(_load, copies=_COPIES), asyncio.Semaphore(_COPIES)
    return (lambda: pool.alease("model")) if name == _POOL else (lambda: semaphore)


async def _crowd(name: str, size: int, idle_seconds: float) -> tuple[float, float]:
    """The seconds until all have had their turn, and the share of a core while they only wait."""
    turn, served, go = _turns_of(name), [], asyncio.Event()

    async def use() -> None:
        async with turn():
            served.append(await go.wait())

    started = time.perf_counter()
    crowd = asyncio.gather(*[use() for _ in range(size)])
    await asyncio.sleep(idle_seconds / 10)
    await asyncio.sleep(idle_seconds / 10)
    before = time.process_time()
    await asyncio.sleep(idle_seconds)
    share = (time.process_time() - before) / (idle_seconds or 1)
    go.set()
    await crowd
    require(len(served) == size, name, "left a task out")
    return time.perf_counter() - started, share


def _in_turns(measure: Callable[[str], float], names: list[str], rounds: int) -> list[Row]:
    samples = in_turns([functools.partial(measure, name) for name in names], rounds)
    return [
        Row(name, Role.REFERENCE if i else Role.OURS, samples[i]) for i, name in enumerate(names)
    ]


def _growth(settings: Settings) -> list[Row]:
    def ratio(name: str) -> float:
        sizes = settings.many // 1000, settings.many // 100
        few, many = (asyncio.run(_crowd(name, size, 0))[0] for size in sizes)
        return many / few

    return _in_turns(ratio, [_POOL, _SEMAPHORE], settings.rounds)


def _waiting(settings: Settings) -> list[Row]:
    def percent(name: str) -> float:
        return 100 * asyncio.run(_crowd(name, settings.many // 100, settings.many / 10**6))[1]

    return _in_turns(percent, [_POOL, _SEMAPHORE], min(settings.rounds, 3))


async def _upstream() -> None:
    await asyncio.sleep(0.1)
    raise OSError("the upstream is down")


def _outage(settings: Settings) -> list[Row]:
    async def last_answer(name: str) -> float:
        call: Callable[[], Awaitable[None]] = memoize(_upstream) if name == "memoize" else _upstream
        started = time.perf_counter()
        answers = await asyncio.gather(*[call() for _ in range(30)], return_exceptions=True)
        require(all(isinstance(answer, OSError) for answer in answers), name, "hid the failure")
        return 1000 * (time.perf_counter() - started)

    names = ["memoize", "no cache"]
    return _in_turns(lambda name: asyncio.run(last_answer(name)), names, min(settings.rounds, 5))


CASES = [
    Case(
        "crowd-growth",
        "time for 10,000 tasks to share 4 copies, against 1,000",
        _growth,
        [Target(Kind.AT_MOST, 15)],
        Unit.GROWTH,
    ),
    Case(
        "crowd-waiting",
        "processor time while 10,000 tasks wait for a copy",
        _waiting,
        [Target(Kind.AT_MOST, 2)],
        Unit.CORE,
    ),
    Case(
        "outage",
        "last answer to 30 callers of an upstream that fails in 0.1 s",
        _outage,
        [Target(Kind.AT_MOST, 400)],
        Unit.MS,
    ),
]
