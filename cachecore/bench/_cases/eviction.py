"""What a full cache keeps: on a loop, and where some results take far longer to build."""

import functools
import random
from collections.abc import Callable
from time import perf_counter

from cachecore import Cache, memoize
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._weighted import GDSF, Workload, gdsf, lru
from cachecore.bench._workloads import hit_rates

_KEYS, _ROOM = 2000, 200
_Build = Callable[[int], int]


def _passes(settings: Settings) -> list[Row]:
    return hit_rates(list(range(2000)) * 20, 1000, settings.packages)


def _mixed_costs(reads: int) -> Workload:
    """Zipf reads, where 70% of the keys take 0.05 ms to build, 20% 0.5 ms and 10% 5 ms."""
    chance = random.Random(0)
    keys = chance.choices(range(_KEYS), [(rank + 1) ** -0.8 for rank in range(_KEYS)], k=reads)
    costs = chance.choices([5e-5, 5e-4, 5e-3], [7, 2, 1], k=_KEYS)
    return Workload(keys, costs=dict(enumerate(costs)))


def _through_cache(build: _Build) -> _Build:
    cache: Cache[int, int] = Cache(_ROOM)
    return lambda key: cache.get_or_create(key, functools.partial(build, key))


def _built_in_real_time(work: Workload, wrap: Callable[[_Build], _Build]) -> list[int]:
    built = []

    def build(key: int) -> int:
        built.append(key)
        end = perf_counter() + work.cost_of(key)
        while perf_counter() < end:
            pass
        return key

    look_up = wrap(build)
    for key in work.keys:
        look_up(key)
    return built


def _costs(settings: Settings) -> list[Row]:
    work = _mixed_costs(settings.many // 50)
    under_lru = work.seconds(lru(work, _ROOM))
    lineup = [
        ("memoize", Role.OURS, _built_in_real_time(work, memoize(_ROOM))),
        ("Cache.get_or_create", Role.OURS, _built_in_real_time(work, _through_cache)),
        (GDSF, Role.REFERENCE, gdsf(work, _ROOM)),
    ]
    return [
        Row(name, role, [work.seconds(built) / under_lru], f"{work.seconds(built):.1f} s")
        for name, role, built in lineup
    ]


CASES = [
    Case(
        "eviction-passes",
        "20 passes over 2,000 keys with room for 1,000",
        _passes,
        [Target(Kind.AT_LEAST, 46)],
        Unit.HIT_RATE,
        quick=True,
    ),
    Case(
        "eviction-costs",
        "time spent building under mixed costs, against LRU's",
        _costs,
        [Target(Kind.AT_MOST, 0.45)],
        Unit.GROWTH,
    ),
]
