"""Cache beside the peers' mappings, and batched lookups."""

import collections
import functools
import gc
import operator
import random
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

from cachecore import Cache, memoize
from cachecore.bench._adapters import Adapter
from cachecore.bench._environment import LINUX, resident_bytes
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._keys import KEYS, ONE_STRING
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import LOCKED_DICT, installed
from cachecore.bench._timing import (
    Contender,
    alternate,
    compile_loop,
    looping,
    on_threads,
    require,
    time_pass,
)
from cachecore.bench._workloads import race_hits

_HOUR = 3600
_BATCH = 64


def _adapter(name: str, role: Role, make: Callable[[int], Any]) -> Adapter:
    return Adapter(
        name,
        role,
        lambda size, build: make(size),
        hit="found = cache[node]",
        fetch="",
        insert="found = cache[node] = build()",
    )


def _lineup(settings: Settings, ttl: float | None) -> list[Adapter]:
    # cachetools runs without the lock that it would need to be thread-safe like the others.
    names = ["cachebox", "lru-dict", "cachetools"] if ttl is None else ["cachebox", "cachetools"]
    adapters = [_adapter("Cache", Role.OURS, functools.partial(Cache, ttl=ttl))]
    for name, peer, module in installed(settings.packages, names):
        make = peer.mapping if ttl is None else lambda module, size: module.TTLCache(size, ttl)
        adapters.append(_adapter(name, Role.PEER, functools.partial(make, module)))
    return adapters


def _hit(ttl: float | None, settings: Settings) -> list[Row]:
    return race_hits(_lineup(settings, ttl), ONE_STRING, settings, None)


def _evicting_inserts(adapter: Adapter) -> Contender:
    # So many keys that none is remembered, even as evicted, when it comes round again.
    cache, keys = adapter.make(KEYS, int), ONE_STRING.make(range(20 * KEYS))
    loop = compile_loop("node", "cache[node] = node", {"cache": cache})

    def trial() -> tuple[int, int]:
        cache.clear()
        loop(keys[: 2 * KEYS])
        return time_pass(loop, keys[2 * KEYS :])

    def check() -> None:
        require(len(cache) == KEYS and keys[-1] in cache, adapter.name, "did not evict")

    return Contender(adapter.name, adapter.role, trial, check)


def _insert(settings: Settings) -> list[Row]:
    return alternate([_evicting_inserts(adapter) for adapter in _lineup(settings, None)], settings)


def _batches(adapter: Adapter) -> Contender:
    cache, keys = adapter.make(2 * KEYS, int), ONE_STRING.make(range(16 * _BATCH))
    for key in keys:
        cache[key] = key
    batches = [keys[start : start + _BATCH] for start in range(0, len(keys), _BATCH)]
    # An itemgetter is the fastest way to look many keys up in a mapping.
    ours, theirs = "found = cache.get_many(batch, build)", "found = itemgetter(*batch)(cache)"
    statement = ours if adapter.role is Role.OURS else theirs
    names = {"cache": cache, "build": int, "itemgetter": operator.itemgetter}

    def check() -> None:
        found = compile_loop("batch", statement, names, collect=True)(batches)
        require(list(map(list, found)) == batches, adapter.name, "did not hit")

    trial = looping("batch", statement, names, batches)
    return Contender(adapter.name, adapter.role, trial, check)


def _get_many(settings: Settings) -> list[Row]:
    return alternate([_batches(adapter) for adapter in _lineup(settings, None)], settings)


def _most_builds(name: str, role: Role, wrap: Callable[[Callable[..., Any]], Any]) -> Row:
    computed: list[int] = []

    def compute(items: list[int]) -> list[int]:
        computed.extend(items)
        time.sleep(0.002)
        return [-item for item in items]

    look_up = wrap(compute)

    def work(index: int) -> None:
        chance = random.Random(index)
        for _ in range(20):
            batch = chance.choices(range(500), k=_BATCH)
            require(look_up(batch) == [-item for item in batch], name, "gave wrong values")

    on_threads(12, work)
    note = f"{len(computed)} computations of {len(set(computed))} items"
    return Row(name, role, [max(collections.Counter(computed).values())], note)


def _by_hand(compute: Callable[[list[int]], list[int]]) -> Callable[[list[int]], list[int]]:
    known: dict[int, int] = {}

    def look_up(batch: list[int]) -> list[int]:
        if missing := [item for item in dict.fromkeys(batch) if item not in known]:
            known.update(zip(missing, compute(missing), strict=True))
        return [known[item] for item in batch]

    return look_up


def _locked(compute: Callable[[list[int]], list[int]]) -> Callable[[list[int]], list[int]]:
    unlocked, lock = _by_hand(compute), threading.Lock()

    def look_up(batch: list[int]) -> list[int]:
        with lock:
            return unlocked(batch)

    return look_up


def _through_cache(compute: Callable[[list[int]], list[int]]) -> Callable[[list[int]], list[int]]:
    return functools.partial(Cache[int, int](None).get_many, create_many=compute)


def _overlap(_settings: Settings) -> list[Row]:
    return [
        _most_builds("memoize(batched=True)", Role.OURS, memoize(None, batched=True)),
        _most_builds("Cache.get_many", Role.OURS, _through_cache),
        _most_builds("a dict, by hand", Role.PEER, _by_hand),
        _most_builds(LOCKED_DICT, Role.PEER, _locked),
    ]


def _fill(count: int) -> dict[str, float]:
    """Needs a process of its own: memory that an earlier cache freed would be reused unseen."""
    chance = random.Random(0)
    pairs = [(key, chance.uniform(60, _HOUR)) for key in ONE_STRING.make(range(count))]
    cache: Cache[str, bool] = Cache(None)
    loop = compile_loop("node, ttl", "cache.set(node, True, ttl=ttl)", {"cache": cache})
    gc.disable()
    before = resident_bytes()
    elapsed, _ = time_pass(loop, pairs)
    require(len(cache) == count, "Cache", "lost entries")
    return {"ns": elapsed / count, "bytes": (resident_bytes() - before) / count}


def _lifetimes_growth(settings: Settings) -> list[Row]:
    rounds = [
        [in_fresh_process(_fill, count)["ns"] for count in (settings.many // 10, settings.many)]
        for _ in range(min(settings.rounds, 5))
    ]
    small, large = (statistics.median(times) for times in zip(*rounds, strict=True))
    note = f"{small:.0f} to {large:.0f} ns"
    return [Row("Cache", Role.OURS, [after / before for before, after in rounds], note)]


def _lifetimes_memory(settings: Settings) -> list[Row]:
    return [Row("Cache", Role.OURS, [in_fresh_process(_fill, settings.many)["bytes"]])]


_LEVEL_WITH_CACHEBOX = Target(Kind.SPEED, 1, "cachebox")

CASES = [
    Case(
        "cache-hit",
        "cache[key] hit",
        functools.partial(_hit, None),
        [_LEVEL_WITH_CACHEBOX],
        needs=["cachebox"],
        threads=1,
    ),
    Case(
        "cache-insert",
        "Cache insert that evicts",
        _insert,
        [_LEVEL_WITH_CACHEBOX],
        needs=["cachebox"],
    ),
    Case(
        "cache-ttl-hit",
        "cache[key] hit with a ttl",
        functools.partial(_hit, _HOUR),
        [_LEVEL_WITH_CACHEBOX, Target(Kind.SPEED, 5, "cachetools")],
        needs=["cachebox", "cachetools"],
        threads=1,
    ),
    Case(
        "cache-get-many",
        "get_many of 64 hits",
        _get_many,
        [Target(Kind.SPEED, 1)],
        needs=["cachebox"],
    ),
    Case(
        "batches-overlap",
        "most builds of one item, with batches from 12 threads",
        _overlap,
        [Target(Kind.AT_MOST, 1)],
        Unit.BUILDS,
    ),
    Case(
        "lifetimes-time",
        "insert with a random lifetime, a million against 100,000",
        _lifetimes_growth,
        [Target(Kind.AT_MOST, 2)],
        Unit.GROWTH,
        needs=[LINUX],
    ),
    Case(
        "lifetimes-memory",
        "Cache memory per entry, at a million random lifetimes",
        _lifetimes_memory,
        [Target(Kind.AT_MOST, 160)],
        Unit.BYTES,
        needs=[LINUX],
    ),
]
