"""What a cache of two million numbers costs the collector, and how long it takes to clear."""

import functools
import gc
import statistics
from time import perf_counter_ns

from cachecore.bench._adapters import Adapter, Instance, our_lru_cache, our_memoize
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._keys import integers
from cachecore.bench._model import Case, Kind, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, functools_peer
from cachecore.bench._timing import require

_NUMBERS = integers()
_ROUNDS = 3  # Each takes a process and two million calls.


def _adapters(ours: str) -> list[Adapter]:
    make = our_memoize if ours == "memoize" else our_lru_cache
    return [make(_NUMBERS), functools_peer(_NUMBERS)]


def _time(ours: str, index: int, clears: bool, count: int) -> float:
    """Needs a process of its own, where the collector finds no other contender's cache."""
    adapter = _adapters(ours)[index]
    instance = Instance(adapter, _NUMBERS, count)
    instance.loop(adapter.insert)(range(count))
    require(adapter.entries(instance.cache) == count, adapter.name, "did not keep every entry")
    times = []
    for _ in range(1 if clears else 5):
        start = perf_counter_ns()
        instance.cache.cache_clear() if clears else gc.collect()
        times.append(perf_counter_ns() - start)
    require(adapter.entries(instance.cache) == (0 if clears else count), adapter.name, "is wrong")
    return statistics.median(times) / count


def _measure(ours: str, clears: bool, settings: Settings) -> list[Row]:
    adapters = _adapters(ours)
    samples: list[list[float]] = [[] for _ in adapters]
    for _ in range(min(_ROUNDS, settings.rounds)):
        for index, taken in enumerate(samples):
            taken.append(in_fresh_process(_time, ours, index, clears, 2 * settings.many))
    return [Row(each.name, each.role, taken) for each, taken in zip(adapters, samples, strict=True)]


CASES = [
    Case(
        f"{ours.removesuffix('_cache')}-{name}",
        f"{call} with two million numbers under {ours}, per entry",
        functools.partial(_measure, ours, name == "clear"),
        [Target(Kind.COST, bound, FUNCTOOLS)],
    )
    for name, call, bound in (("collect", "gc.collect()", 1.5), ("clear", "cache_clear()", 2))
    for ours in ("memoize", "lru_cache")
]
