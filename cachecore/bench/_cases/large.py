"""A cache of two million numbers: its stalls, its cost to the collector, and clearing it."""

import functools
import gc
import statistics
from collections.abc import MutableMapping
from time import monotonic, perf_counter_ns

from cachecore import Cache, _core, testing
from cachecore.bench._adapters import Adapter, Instance, our_lru_cache, our_memoize
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._keys import integers
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import BARE_DICT, FUNCTOOLS, functools_peer
from cachecore.bench._timing import in_turns, require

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
    measures = [
        functools.partial(in_fresh_process, _time, ours, index, clears, 2 * settings.many)
        for index in range(len(adapters))
    ]
    samples = in_turns(measures, min(_ROUNDS, settings.rounds))
    return [Row(each.name, each.role, taken) for each, taken in zip(adapters, samples, strict=True)]


def _longest_write(is_ours: bool, count: int) -> float:
    mapping: MutableMapping[int, int] = Cache(None) if is_ours else {}
    longest = 0
    gc.disable()
    for key in list(range(count)):
        start = perf_counter_ns()
        mapping[key] = key
        longest = max(longest, perf_counter_ns() - start)
    require(len(mapping) == count, type(mapping).__name__, "did not keep every entry")
    return longest


def _growth_stall(settings: Settings) -> list[Row]:
    measures = [
        functools.partial(in_fresh_process, _longest_write, is_ours, 2 * settings.many)
        for is_ours in (True, False)
    ]
    ours, theirs = in_turns(measures, min(_ROUNDS, settings.rounds))
    return [Row("Cache", Role.OURS, ours), Row(BARE_DICT, Role.PEER, theirs)]


def _gets_after_expiry(count: int) -> tuple[float, float]:
    """The milliseconds of the first, and of the longest of those that free the rest."""
    cache: Cache[int, int] = Cache(None, ttl=60)
    times = []
    gc.disable()
    with testing.clock():  # It stands still for all, so they expire together.
        cache.update(zip(range(count), range(count), strict=True))
        _core._stop_expiry_clock(monotonic() + 61)  # `advance` would free them.
        for key in range(count - 1, 0, -100):
            start = perf_counter_ns()
            found = cache.get(key)
            times.append((perf_counter_ns() - start) / 1e6)
            require(found is None, "Cache", "served an expired value")
    # Back in real time, any entry that was left would count.
    require(len(cache) == 0, "Cache", "did not free every entry")
    return times[0], max(times)


def _expiry_stall(settings: Settings) -> list[Row]:
    rounds = range(min(_ROUNDS, settings.rounds))
    samples = [in_fresh_process(_gets_after_expiry, 2 * settings.many) for _ in rounds]
    first, longest = zip(*samples, strict=True)
    return [Row("Cache", Role.OURS, first), Row("longest later get", Role.REFERENCE, longest)]


CASES = [
    *(
        Case(
            f"{ours.removesuffix('_cache')}-{name}",
            f"{call} with two million numbers under {ours}, per entry",
            functools.partial(_measure, ours, name == "clear"),
            [Target(Kind.COST, bound, FUNCTOOLS)],
        )
        for name, call, bound in (("collect", "gc.collect()", 1.5), ("clear", "cache_clear()", 2))
        for ours in ("memoize", "lru_cache")
    ),
    Case(
        "growth-stall",
        "the longest write while growing to two million entries",
        _growth_stall,
        [Target(Kind.COST, 1, BARE_DICT)],
    ),
    Case(
        "expiry-stall",
        "one get after two million entries have expired",
        _expiry_stall,
        [Target(Kind.AT_MOST, 1)],
        Unit.MS,
    ),
]
