"""Runs ten million mixed operations, error paths included, and checks that memory stays flat.

    python bench/soak.py [OPERATIONS]

It counts Python's blocks and what malloc has handed out, so it needs glibc. Resident memory won't
do: on free-threaded Python it wanders by 12 MiB with the allocator's spare pages.
"""

import asyncio
import contextlib
import ctypes
import gc
import logging
import random
import runpy
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cachecore
from cachecore.data import Dataset

ALLOWED_BLOCKS, ALLOWED_BYTES = 3500, 750_000
READINGS = 10
EXPECTED = (ArithmeticError, TypeError, cachecore.errors.OpError)

# Each takes a number below 3,000, and may raise.
Operation = Callable[[int], object]


class Colliding:
    def __init__(self, number: int) -> None:
        self.number = number

    def __hash__(self) -> int:
        return self.number % 97

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Colliding) and flaky(self.number) == other.number


@dataclass(frozen=True)
class Record:
    number: int
    extra: object


def flaky(value: Any) -> Any:
    if random.random() < 0.05:
        raise ArithmeticError(value)
    return value


async def aflaky(value: Any) -> Any:
    await asyncio.sleep(0)
    return flaky(value)


def runtime_operations() -> list[Operation]:
    segment = cachecore.OpSegment(dispose=flaky)
    handles = cachecore.TensorHandleCache(maxsize=500)
    state = cachecore.SessionState()
    lib = cachecore.FunctionLibraryRuntime()
    lib.register("f", lambda **attrs: flaky(flaky), dispose=flaky)
    functions = cachecore.FunctionHandleCache(lib)
    pool: cachecore.KernelPool[Any, Any] = cachecore.KernelPool(flaky, dispose=flaky, max_idle=50)
    memoized = cachecore.memoize(500, ttl=0.01)(flaky)
    weighed = cachecore.memoize(max_bytes=100_000, copy=True)(flaky)
    recent = cachecore.lru_cache(500)(flaky)
    constants = cachecore.EagerContext("numpy", maxsize=500)
    ctx = cachecore.IteratorContext(lib)
    stepping = cachecore.CapturedFunction(
        lambda n: cachecore.current_step().container.lookup_or_create("r", lambda: flaky(n), flaky)
    )

    def in_session(n: int) -> None:
        with segment.hold(str(n % 7)):
            segment.find_or_create(str(n % 7), str(n), lambda: flaky([n]))
            segment.find_or_create(str(n % 8), str(n), list)

    return [
        in_session,
        lambda n: handles.insert(n / 2, (Colliding(n), "f4"), None, str(n % 3), [n]),
        lambda n: handles.lookup(np.float32(n), np.dtype(">f4") if n % 9 else (1, []), None, ""),  # type: ignore[arg-type]
        lambda n: state.add_tensor(str(n), [n]) if n % 2 else state.delete_tensor(str(n + 1)),
        lambda n: lib.release_handle(lib.instantiate("f" if n % 9 else "g", {"a": [n, {n: 1.5}]})),
        lambda n: functions.instantiate("f", {"n": n}) if n > 10 else functions.clear(),
        lambda n: pool.lease(Colliding(n % 99)).release() if n % 9 else pool.invalidate(n),
        lambda n: pool.leases(),
        lambda n: memoized(value=[n, {str(n)}, iter(()) if n % 9 == 0 else None]),
        lambda n: weighed(np.arange(n % 200)[::2]),
        lambda n: recent(Colliding(n)) if n % 2 else recent(value=(n, str(n))),
        lambda n: constants.constant(n / 3, "f4" if n % 9 else "no such type"),
        lambda n: stepping.run(ctx, [n]),
        lambda n: cachecore.CapturedFunction("f", [n]).run_with_borrowed_args(ctx, []),
    ]


def memoize_operations() -> list[Operation]:
    keyed = cachecore.memoize(500, share_errors=True)(lambda *_: flaky(0))
    rows = cachecore.memoize(500, batched=True)(lambda batch: flaky(np.outer(batch, [1, 2])))

    class Owner:
        @cachecore.memoize(50)
        def method(self, number: int) -> object:
            return flaky([self, number])

        @cachecore.memoize(50, batched=True)
        def many(self, numbers: list[int]) -> list[str]:
            return [str(flaky(number)) for number in numbers]

    lasting = Owner()
    return [
        lambda n: keyed(Record(n, [n] if n % 9 else iter(())), Colliding(n)),
        lambda n: keyed(Path(str(n)), frozenset([str(n)]), object() if n % 2 else None),
        lambda n: rows([n, n + 1, n]) if n % 9 else rows.invalidate(np.array([n + 1])),
        lambda n: (lasting if n % 2 else Owner()).method(n),
        lambda n: (lasting if n % 2 else Owner()).many([n, n // 2]),
    ]


def mapping_operations() -> list[Operation]:
    caches: list[cachecore.Cache[Any, Any]] = [
        cachecore.Cache(500, idle_ttl=0.05, on_remove=lambda key, value, cause: flaky(value)),
        cachecore.Cache(None, max_bytes=50_000, ttl=0.1, share_errors=True, background=True),
    ]
    # The tests' way into a NativeCache, through ctypes.
    native_api = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "native_api.py"))
    native = native_api["Native"](cachecore.NativeCache(500, max_bytes=500_000))

    def pinned_while_erased(n: int) -> None:
        pin = native.pin(b"%d" % n, lambda: flaky([n]), n)
        native.erase(b"%d" % n) if n else native.cache.clear()
        pin.unref()

    return [
        lambda n: caches[n % 2].set((n, Colliding(n)), [n], ttl=n / 10_000),
        lambda n: caches[n % 2].get_or_create(Colliding(n), lambda: flaky([n])),
        lambda n: caches[n % 2].get_many([n, str(n), n if n % 9 else []], flaky),
        lambda n: caches[n % 2].pop(n, None) if n > 10 else caches[n % 2].clear(),
        lambda n: native.get(b"%d" % n, lambda: flaky([n]), n),
        pinned_while_erased,
    ]


def budgeted_pool(load: Callable[[int], Any], **settings: Any) -> cachecore.KernelPool[int, Any]:
    return cachecore.KernelPool(
        load, dispose=flaky, max_bytes=100, estimate=flaky, weigh=lambda n: flaky(n + 1), **settings
    )


def pool_operations() -> list[Operation]:
    pools = [budgeted_pool(flaky, background=True), budgeted_pool(flaky, max_kernels=4, copies=2)]

    def two_leases(n: int) -> None:
        with pools[n % 2].lease(n % 61, timeout=0), pools[n % 2].lease(n % 59, timeout=0):
            pass

    return [two_leases, lambda n: pools[n % 2].reload(n % 61)]


def awaited_operations(loop: asyncio.AbstractEventLoop) -> list[Operation]:
    memoized = cachecore.memoize(500, ttl=0.1)(aflaky)
    batched = cachecore.memoize(500, batched=True, share_errors=True)(aflaky)
    cache: cachecore.Cache[Any, Any] = cachecore.Cache(500)
    segment = cachecore.OpSegment(dispose=flaky)
    pool = budgeted_pool(aflaky)

    class Owner:
        @cachecore.memoize
        async def method(self, number: int) -> object:
            return await aflaky([self, number])

    async def in_session(n: int) -> None:
        with segment.hold("session"):
            await segment.afind_or_create("session", str(n), lambda: flaky([n]))

    calls: list[Callable[[int], Awaitable[object]]] = [
        lambda n: memoized([n]),
        lambda n: batched([n, n + 1]),
        lambda n: Owner().method(n),
        lambda n: cache.aget_or_create(n, lambda: aflaky([n])),
        lambda n: cache.aget_many([n, n + 1], aflaky),
        lambda n: pool.arun(n % 61, flaky) if n % 9 else pool.areload(n % 61),
        in_session,
    ]

    async def together(n: int) -> None:
        call = random.choice(calls)
        tasks = [asyncio.ensure_future(call(n)) for _ in range(2)]
        await asyncio.sleep(0)
        for task in tasks[: n % 3]:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception) and not isinstance(outcome, EXPECTED):
                raise outcome

    return [lambda n: loop.run_until_complete(together(n))]


def dataset_operations() -> list[Operation]:
    def pipeline(n: int) -> Dataset:
        calls = 2 if n < 30 else None
        return Dataset.range(8).shuffle(4, seed=n).map(flaky, num_parallel_calls=calls).batch(2)

    def resumed(n: int) -> object:
        first, second = iter(pipeline(n)), iter(pipeline(n))
        next(first)
        second.load_state_dict(first.state_dict() if n % 9 else {})
        return list(second)

    return [lambda n: list(pipeline(n).take(1)), resumed]


class MallocCounts(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def memory_in_use() -> tuple[int, int]:
    """The number of Python's blocks, and malloc's bytes."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocCounts
    counts = mallinfo().counts
    return sys.getallocatedblocks(), counts[4] + counts[7]  # Mapped, and in the arenas.


def main(total: int = 10_000_000) -> int:
    logging.disable()
    random.seed(0)
    loop = asyncio.new_event_loop()
    mix = runtime_operations() + memoize_operations() + mapping_operations() + pool_operations()
    mix += awaited_operations(loop) + dataset_operations()
    readings = []
    for done in range(1, READINGS + 1):
        # The same in each round, or what the caches hold at its end would differ as by a leak.
        chooser = random.Random(0)
        for _ in range(total // READINGS):
            with contextlib.suppress(*EXPECTED):
                chooser.choice(mix)(chooser.randrange(3000))
        readings.append(memory_in_use())
        print(
            "{:>12,} operations: {:,} blocks, {:,} bytes".format(
                done * total // READINGS, *readings[-1]
            )
        )
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
    # The first reading comes after the caches have filled. Without the GIL, one may be some 4,000
    # blocks above its neighbours. A leak stays, so the least of three still shows it.
    blocks, size = np.min(readings[-3:], axis=0) - np.min(readings[:3], axis=0)
    print(f"growth: {blocks:,} blocks, {size:,} bytes")
    return int(blocks > ALLOWED_BLOCKS or size > ALLOWED_BYTES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
