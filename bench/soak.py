"""Runs ten million mixed operations, error paths included, and checks that memory stays flat.

    python bench/soak.py [OPERATIONS]

It reads resident memory from /proc, so it needs Linux.
"""

import contextlib
import gc
import logging
import mmap
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cachecore
from cachecore.data import Dataset

ALLOWED_GROWTH = 2**20
READINGS = 10


class Colliding:
    def __init__(self, number: int) -> None:
        self.number = number

    def __hash__(self) -> int:
        return self.number % 97

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Colliding) and flaky(self.number) == other.number


def flaky(value: Any) -> Any:
    if random.random() < 0.05:
        raise ArithmeticError(value)
    return value


def operations() -> list[Callable[[int], object]]:
    """Each takes a number below 3,000, and may raise."""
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

    class Owner:
        @cachecore.memoize
        def method(self, number: int) -> object:
            return flaky([self, number])

    def in_session(n: int) -> None:
        with segment.hold(str(n % 7)):
            segment.find_or_create(str(n % 7), str(n), lambda: flaky([n]))
            segment.find_or_create(str(n % 8), str(n), list)

    def pipeline(n: int) -> object:
        calls = 2 if n < 30 else None
        return list(Dataset.range(4).map(flaky, num_parallel_calls=calls).batch(2).take(1))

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
        lambda n: Owner().method(n),
        pipeline,
    ]


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def main(total: int = 10_000_000) -> int:
    logging.disable()
    random.seed(0)
    mix, readings = operations(), []
    for done in range(1, READINGS + 1):
        for _ in range(total // READINGS):
            with contextlib.suppress(ArithmeticError, TypeError, cachecore.errors.OpError):
                random.choice(mix)(random.randrange(3000))
        readings.append(resident_bytes())
        print(f"{done * total // READINGS:>12,} operations: {readings[-1] / 2**20:.2f} MiB")
    # The first reading comes after the caches have filled.
    growth = readings[-1] - readings[0]
    print(f"growth: {growth / 2**10:.0f} KiB")
    return growth > ALLOWED_GROWTH


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
