"""lru_cache and memoize, beside the peers' decorators."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import xxhash

from cachecore.bench._adapters import Adapter, function_adapter, our_lru_cache, our_memoize
from cachecore.bench._keys import ONE_STRING, TWO_STRINGS, Shape
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, decorator_peers, functools_peer, installed
from cachecore.bench._workloads import evictions, race, race_hits

_DIGESTING = "cachetools + xxh3-128"
_WRAPPER = "lru-dict wrapper"
_KEYWORDS = replace(TWO_STRINGS, arguments="name=session, device=node")


def _hit(ours: Adapter, shape: Shape, settings: Settings) -> list[Row]:
    peers = decorator_peers(shape, settings.packages)
    return race_hits([ours, *peers], shape, settings, shape.fields)


def _hit_case(
    name: str, title: str, ours: Callable[[Shape], Adapter], shape: Shape, speedup: float
) -> Case:
    measure = functools.partial(_hit, ours(shape), shape)
    return Case(name, title, measure, [Target(Kind.SPEED, speedup, FUNCTOOLS)], threads=1)


def _lru_miss(settings: Settings) -> list[Row]:
    adapters = [our_lru_cache(TWO_STRINGS), functools_peer(TWO_STRINGS)]
    return race(evictions, adapters, TWO_STRINGS, settings)


def _digest_key(array: Any) -> object:
    return array.dtype, array.shape, xxhash.xxh3_128_digest(array)


def _wrapping(mapping: Callable[[int], Any]) -> Any:
    """The five lines that a user would write around a fast mapping."""

    def decorate(size: int, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        cache, digest = mapping(size), xxhash.xxh3_128_digest

        def cached(array: Any) -> Any:
            key = array.dtype, array.shape, digest(array)
            try:
                return cache[key]
            except KeyError:
                found = cache[key] = function(array)
                return found

        return cached

    return lambda size: functools.partial(decorate, size)


def _array_hit(nbytes: int, count: int, settings: Settings) -> list[Row]:
    def arrays(numbers: range) -> list[Any]:
        return [np.random.default_rng(number).random(nbytes // 8) for number in numbers]

    shape = Shape(arrays, "array", "array", "array")
    adapters = [our_memoize(shape)]
    for name, peer, module in installed(settings.packages, ["lru-dict", "cachebox"]):
        wrap = _wrapping(functools.partial(peer.mapping, module))
        adapters.append(function_adapter(f"{name} wrapper", Role.PEER, shape, wrap))
    if "cachetools" in settings.packages:
        cachetools = import_module("cachetools")

        def decorator(size: int) -> Any:
            return cachetools.cached(cachetools.LRUCache(size), _digest_key, threading.Lock())

        adapters.append(function_adapter(_DIGESTING, Role.PEER, shape, decorator))
    return race_hits(adapters, shape, settings, None, count=count)


def _array_case(name: str, size: str, nbytes: int, count: int, *targets: Target) -> Case:
    return Case(
        name,
        f"memoize hit on an array of {size}",
        functools.partial(_array_hit, nbytes, count),
        targets,
        threads=1,
    )


CASES = [
    _hit_case("lru-hit-1", "lru_cache hit on one string", our_lru_cache, ONE_STRING, 1.5),
    _hit_case("lru-hit-2", "lru_cache hit on two strings", our_lru_cache, TWO_STRINGS, 1.5),
    _hit_case("lru-keywords", "lru_cache hit on two keywords", our_lru_cache, _KEYWORDS, 1),
    Case("lru-miss", "lru_cache miss that evicts", _lru_miss, [Target(Kind.SPEED, 1, FUNCTOOLS)]),
    _hit_case("memoize-hit", "memoize hit on two strings", our_memoize, TWO_STRINGS, 1.2),
    _array_case(
        "memoize-array-small",
        "128 bytes",
        128,
        1000,
        Target(Kind.SPEED, 2.5, _WRAPPER),
        Target(Kind.SPEED, 3, _DIGESTING),
    ),
    _array_case("memoize-array-large", "64 KiB", 65536, 100, Target(Kind.SPEED, 1.2, _DIGESTING)),
]
