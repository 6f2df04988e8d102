"""TensorHandleCache, and EagerContext.constant on top of it."""

import functools
import itertools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

import cachecore
from cachecore.bench._adapters import HANDLES, Adapter, Instance
from cachecore.bench._keys import KEYS, SCALAR, Shape
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, all_peers, bounded_peers
from cachecore.bench._timing import Contender, alternate, looping, require, time_pass
from cachecore.bench._workloads import absent_reads, evictions, headline_targets, race, race_hits

# Where a result can be written to, a cache has to hand out copies.
_OWN_COPY = {"numpy": ".copy()", "torch": ".clone()", "jax": ""}


def _hit(settings: Settings) -> list[Row]:
    adapters = [HANDLES, *all_peers(SCALAR, settings.packages)]
    return race_hits(adapters, SCALAR, settings, SCALAR.arguments)


def _miss(settings: Settings) -> list[Row]:
    peers = [peer for peer in all_peers(SCALAR, settings.packages) if peer.get]
    return race(absent_reads, [HANDLES, *peers], SCALAR, settings)


def _evict(settings: Settings) -> list[Row]:
    return race(evictions, [HANDLES, *bounded_peers(SCALAR, settings.packages)], SCALAR, settings)


def _zipf(settings: Settings) -> list[Row]:
    population = SCALAR.make(range(10 * KEYS))
    weights = 1 / np.arange(1, len(population) + 1)
    draws = np.random.default_rng(0).choice(len(population), (200, KEYS), p=weights / weights.sum())
    batches = [[population[index] for index in batch] for batch in draws.tolist()]

    def mix(adapter: Adapter, shape: Shape) -> Contender:
        instance = Instance(adapter, shape, KEYS)
        loop, stream = instance.loop(adapter.fetch), itertools.cycle(batches)
        for batch in batches[-10:]:
            loop(batch)

        def check() -> str:
            before = instance.builds()
            for batch in itertools.islice(stream, 20):
                loop(batch)
            rate = 1 - (instance.builds() - before) / (20 * KEYS)
            require(0 < rate < 1, adapter.name, "did not both hit and miss")
            instance.close()
            return f"{rate:.0%} hits"

        return Contender(adapter.name, adapter.role, lambda: time_pass(loop, next(stream)), check)

    return race(mix, [HANDLES, *bounded_peers(SCALAR, settings.packages)], SCALAR, settings)


def _constant(framework: str, module: str, function: str, settings: Settings) -> list[Row]:
    convert: Callable[[float], Any] = getattr(import_module(module), function)
    context = cachecore.EagerContext(framework)
    values = SCALAR.make(range(KEYS))
    cached = functools.lru_cache(2 * KEYS, typed=True)(convert)
    names = {"context": context, "convert": convert, "cached": cached}
    ours = looping("value", "found = context.constant(value)", names, values)
    theirs = looping("value", "found = convert(value)", names, values)
    caching = looping("value", f"found = cached(value){_OWN_COPY[framework]}", names, values)

    def check() -> None:
        for value in values:
            made, expected = context.constant(value), convert(value)
            same = type(made) is type(expected) and made.dtype == expected.dtype
            require(same and float(made) == value, "constant", f"differs from {function}")
        require(context.stats().misses <= KEYS, "constant", "did not hit")

    def check_peer() -> None:
        require(cached.cache_info().misses == KEYS, FUNCTOOLS, "did not hit")

    contenders = [
        Contender("EagerContext.constant", Role.OURS, ours, check),
        Contender(f"{module}.{function}", Role.PEER, theirs),
        Contender(FUNCTOOLS, Role.PEER, caching, check_peer),
    ]
    return alternate(contenders, settings)


def _constant_case(framework: str, module: str, function: str, speedup: float) -> Case:
    return Case(
        f"constant-{framework}",
        f"EagerContext.constant hit for {framework}",
        functools.partial(_constant, framework, module, function),
        [Target(Kind.SPEED, speedup, f"{module}.{function}")],
        needs=[] if framework == "numpy" else [framework],
    )


CASES = [
    Case(
        "handle-hit",
        "TensorHandleCache.lookup hit",
        _hit,
        headline_targets(3),
        threads=1,
        quick=True,
    ),
    Case("handle-threads", "lookup hits on disjoint keys", _hit, threads=2),
    Case("handle-miss", "lookup that finds nothing", _miss),
    Case(
        "handle-evict",
        "insert into a full TensorHandleCache",
        _evict,
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
        quick=True,
    ),
    Case("handle-zipf", "Zipf reads of 10,000 keys in 1,000 places; misses write", _zipf),
    _constant_case("numpy", "numpy", "asarray", 1),
    _constant_case("torch", "torch", "tensor", 1.5),
    _constant_case("jax", "jax.numpy", "asarray", 20),
]
