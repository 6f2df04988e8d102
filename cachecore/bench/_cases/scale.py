"""Memory per entry, and how time and memory grow with the number of entries."""

import functools
import gc
import itertools
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from cachecore.bench._adapters import (
    HANDLES,
    SEGMENT,
    Adapter,
    Instance,
    our_lru_cache,
    our_memoize,
)
from cachecore.bench._environment import LINUX, resident_bytes
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._keys import SCALAR, TWO_STRINGS, Shape, integers
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import all_peers, functools_peer
from cachecore.bench._timing import require, time_pass

# Adapters can't be pickled, so a new process gets the function that lists them, and an index.
_Lineup = Callable[[Collection[str]], list[tuple[Adapter, Shape]]]


class _PerEntry(NamedTuple):
    ns: float
    bytes: float


def _fill(lineup: _Lineup, packages: Collection[str], index: int, count: int) -> _PerEntry:
    """Needs a process of its own: memory that an earlier cache freed would be reused unseen."""
    adapter, shape = lineup(packages)[index]
    keys = shape.make(range(count))
    gc.disable()
    before = resident_bytes()
    instance = Instance(adapter, shape, count, lambda *key: True)
    adapter.admit(instance.cache, keys)
    elapsed, _ = time_pass(instance.loop(adapter.insert), keys)
    entries = adapter.entries(instance.cache)
    require(entries >= 0.99 * count, adapter.name, f"kept only {entries} of {count} entries")
    return _PerEntry(elapsed / count, (resident_bytes() - before) / entries)


def _segments(packages: Collection[str]) -> list[tuple[Adapter, Shape]]:
    return [(adapter, TWO_STRINGS) for adapter in (SEGMENT, *all_peers(TWO_STRINGS, packages))]


def _handles(packages: Collection[str]) -> list[tuple[Adapter, Shape]]:
    return [(adapter, SCALAR) for adapter in (HANDLES, *all_peers(SCALAR, packages))]


def _growing(packages: Collection[str]) -> list[tuple[Adapter, Shape]]:
    # A table that took an integer's low bits as its hash would put all of these in one bucket.
    strided = integers(stride=1 << 32)
    yardstick = replace(functools_peer(TWO_STRINGS), role=Role.REFERENCE)
    lineup = [
        (SEGMENT, TWO_STRINGS, "strings"),
        (HANDLES, SCALAR, "floats"),
        (HANDLES, strided, "strided"),
        (our_lru_cache(strided), strided, "strided"),
        (our_memoize(strided), strided, "strided"),
        (yardstick, TWO_STRINGS, "strings"),
    ]
    return [(replace(each, name=f"{each.name}, {keys}"), shape) for each, shape, keys in lineup]


def _memory(lineup: _Lineup, settings: Settings) -> list[Row]:
    def measure(index: int, adapter: Adapter) -> Row:
        cost = in_fresh_process(_fill, lineup, settings.packages, index, settings.many)
        return Row(adapter.name, adapter.role, [cost.bytes])

    adapters = [adapter for adapter, _ in lineup(settings.packages)]
    with ThreadPoolExecutor(2) as pool:  # nothing is timed, so the processes may overlap
        return list(pool.map(measure, itertools.count(), adapters))


def _growth(figure: str, settings: Settings) -> list[Row]:
    rows = []
    for index, (adapter, _) in enumerate(_growing(())):
        small, large = (
            getattr(in_fresh_process(_fill, _growing, (), index, count), figure)
            for count in (settings.many // 10, settings.many)
        )
        note = f"{small:.0f} to {large:.0f} {figure}"
        rows.append(Row(adapter.name, adapter.role, [large / small], note))
    return rows


CASES = [
    *(
        Case(
            name,
            f"{ours.name} memory per entry, at a million",
            functools.partial(_memory, lineup),
            [Target(Kind.AT_MOST, 160)],
            Unit.BYTES,
            needs=[LINUX],
        )
        for name, ours, lineup in (
            ("segment-memory", SEGMENT, _segments),
            ("handle-memory", HANDLES, _handles),
        )
    ),
    # Linear growth is 1 and quadratic is 10. The bounds leave room for a table that outgrows the
    # processor's caches, and for one that has just doubled.
    Case(
        "growth-time",
        "time per insert, a million entries against 100,000",
        functools.partial(_growth, "ns"),
        [Target(Kind.AT_MOST, 2)],
        Unit.GROWTH,
        needs=[LINUX],
    ),
    Case(
        "growth-memory",
        "memory per entry, a million entries against 100,000",
        functools.partial(_growth, "bytes"),
        [Target(Kind.AT_MOST, 1.2)],
        Unit.GROWTH,
        needs=[LINUX],
    ),
]
