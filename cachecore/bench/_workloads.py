"""Ways to exercise any cache behind an Adapter, each with a check that it did that work."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from typing import Any

from cachecore.bench._adapters import HANDLES, Adapter, Instance, our_memoize
from cachecore.bench._floor import Floor
from cachecore.bench._keys import KEYS, Shape, integers
from cachecore.bench._model import Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, bounded_peers
from cachecore.bench._timing import (
    Contender,
    alternate,
    compile_loop,
    require,
    time_pass,
    time_threads,
)

FLOOR = "empty Cython method"


def headline_targets(speedup: float) -> list[Target]:
    """For the two main hits. `speedup` over functools is asked of interpreters with a GIL."""
    return [
        Target(Kind.SPEED, speedup, FUNCTOOLS, free_threaded=False),
        Target(Kind.SPEED, 1.5, FUNCTOOLS, free_threaded=True),
        Target(Kind.SPEED, 1),
        Target(Kind.COST, 1.3, FLOOR),
    ]


def race(
    workload: Callable[[Adapter, Shape], Contender],
    adapters: Iterable[Adapter],
    shape: Shape,
    settings: Settings,
) -> list[Row]:
    return alternate([workload(adapter, shape) for adapter in adapters], settings)


def race_hits(
    adapters: Iterable[Adapter],
    shape: Shape,
    settings: Settings,
    floor_arguments: str | None,
    *,
    copies: bool = False,
    count: int = KEYS,
) -> list[Row]:
    """Each thread reads `count` keys of its own. With `copies`, equal keys in other objects."""

    def make_parts() -> list[list[Any]]:
        return [shape.make(range(i * count, (i + 1) * count)) for i in range(settings.threads)]

    stored = make_parts()
    asked = make_parts() if copies else stored
    contenders = [hits(adapter, shape, stored, asked) for adapter in adapters]
    if floor_arguments:
        contenders.append(_floor(shape, floor_arguments, asked))
    return alternate(contenders, settings)


def hits(
    adapter: Adapter, shape: Shape, stored: Sequence[list[Any]], asked: Sequence[list[Any]]
) -> Contender:
    keys = list(itertools.chain(*stored))
    instance = Instance(adapter, shape, 2 * len(keys))  # spare room: some policies evict early
    values = instance.fill(keys)

    def check() -> None:
        found = instance.loop(adapter.hit, collect=True)(list(itertools.chain(*asked)))
        require(found == values and instance.builds() == len(keys), adapter.name, "did not hit")
        instance.close()

    trial = functools.partial(time_threads, instance.loop(adapter.hit), asked)
    return Contender(adapter.name, adapter.role, trial, check)


def _floor(shape: Shape, arguments: str, parts: Sequence[list[Any]]) -> Contender:
    method = ("one", "two", "three", "four")[arguments.count(",")]
    names = {**shape.constants, "cache": Floor(), "build": object()}
    loop = compile_loop(shape.fields, f"found = cache.{method}({arguments})", names)
    return Contender(FLOOR, Role.FLOOR, functools.partial(time_threads, loop, parts))


def absent_reads(adapter: Adapter, shape: Shape) -> Contender:
    instance = Instance(adapter, shape, 2 * KEYS)
    instance.fill(shape.make(range(KEYS)))
    keys = shape.make(range(KEYS, 2 * KEYS))

    def check() -> None:
        found = instance.loop(adapter.get, collect=True)(keys)
        require(found == [None] * KEYS, adapter.name, "found a key that was never stored")
        instance.close()

    trial = functools.partial(time_pass, instance.loop(adapter.get), keys)
    return Contender(adapter.name, adapter.role, trial, check)


def misses(adapter: Adapter, shape: Shape) -> Contender:
    """Every call looks for a new key, builds and stores, in a new cache with room."""
    keys = shape.make(range(KEYS))

    def trial() -> tuple[int, int]:
        with closing(Instance(adapter, shape, 2 * KEYS)) as instance:
            adapter.admit(instance.cache, keys)
            timing = time_pass(instance.loop(adapter.fetch), keys)
            require(instance.builds() == KEYS, adapter.name, "did not miss")
            return timing

    return Contender(adapter.name, adapter.role, trial)


def evictions(adapter: Adapter, shape: Shape) -> Contender:
    """Every call stores a new key in a full cache. Keys that came round again could hit."""
    # Twice the size, so that a policy's history of evicted keys is in use too.
    earlier, keys = shape.make(range(2 * KEYS)), shape.make(range(2 * KEYS, 6 * KEYS))

    def trial() -> tuple[int, int]:
        with closing(Instance(adapter, shape, KEYS)) as instance:
            instance.fill(earlier)
            timing = time_pass(instance.loop(adapter.insert), keys)
            require(instance.builds() == 6 * KEYS, adapter.name, "did not miss")
            # Some peers evict in batches, and are over their bound in between.
            require(adapter.entries(instance.cache) < 2 * KEYS, adapter.name, "did not evict")
            return timing

    return Contender(adapter.name, adapter.role, trial)


def hit_rates(
    keys: Sequence[int], size: int, packages: Collection[str], *, handles: bool = True
) -> list[Row]:
    """One row for each cache, in percent. functools' row stands for every exact LRU.

    TensorHandleCache has memoize's policy. But its hashes take in the context's address, so its
    figures differ a little from one process to the next. `handles=False` leaves it out.
    """
    shape = integers()
    ours = [our_memoize(shape), HANDLES] if handles else [our_memoize(shape)]
    return [
        Row(adapter.name, adapter.role, [_hit_rate(adapter, shape, keys, size)])
        for adapter in (*ours, *bounded_peers(shape, packages))
    ]


def _hit_rate(adapter: Adapter, shape: Shape, keys: Sequence[Any], size: int) -> float:
    """The percentage of `keys` that a cache of this size, starting empty, did not build."""
    builds = itertools.count()

    # One parameter only: memoize would key on the defaults of others, and None hashes by address.
    def build(value: object = None) -> int:
        return next(builds)

    with closing(Instance(adapter, shape, size, build)) as instance:
        # A cache that is over its bound would be credited with hits that its size cannot give.
        instance.loop(f"{adapter.fetch}\n{adapter.settle}")(keys)
        return 100 * (1 - next(builds) / len(keys))
