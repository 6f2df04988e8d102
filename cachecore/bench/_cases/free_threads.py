"""Two threads that call one cached function, which is a global of its module as in a program."""

import functools
from collections.abc import Sequence
from typing import Any

import cachecore
from cachecore.bench._keys import KEYS, ONE_STRING
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS
from cachecore.bench._timing import Contender, alternate, on_threads, require, time_threads

_ALONE = "memoize, one thread"


@cachecore.memoize(4 * KEYS)
def _memoized(node: str) -> str:
    return node.upper()


@cachecore.lru_cache(4 * KEYS)
def _ours(node: str) -> str:
    return node.upper()


@functools.lru_cache(4 * KEYS)
def _theirs(node: str) -> str:
    return node.upper()


def _call_memoized(nodes: Sequence[str]) -> list[Any]:
    for node in nodes:
        _memoized(node)
    return []


def _call_ours(nodes: Sequence[str]) -> list[Any]:
    for node in nodes:
        _ours(node)
    return []


def _call_theirs(nodes: Sequence[str]) -> list[Any]:
    for node in nodes:
        _theirs(node)
    return []


_CALLERS: dict[Any, Any] = {_memoized: _call_memoized, _ours: _call_ours, _theirs: _call_theirs}


def _race(lineup: Sequence[tuple[str, Role, Any, int]], settings: Settings) -> list[Row]:
    """Each thread has keys of its own. All keys and results were made by other threads than the
    callers, so that one thread and two pay alike for their counts of references."""
    parts = on_threads(2, lambda index: ONE_STRING.make(range(index * KEYS, (index + 1) * KEYS)))

    def contender(name: str, role: Role, cached: Any, threads: int) -> Contender:
        loop = _CALLERS[cached]
        on_threads(2, lambda index: loop(parts[index]))

        def check() -> None:
            require(cached.cache_info().misses == 2 * KEYS, name, "did not hit")

        trial = functools.partial(time_threads, loop, parts[:threads])
        return Contender(name, role, trial, check)

    return alternate([contender(*each) for each in lineup], settings)


_PEER = (FUNCTOOLS, Role.PEER, _theirs, 2)
CASES = [
    Case(
        "memoize-two-threads",
        "memoize hits on two threads",
        functools.partial(
            _race,
            [("memoize", Role.OURS, _memoized, 2), _PEER, (_ALONE, Role.REFERENCE, _memoized, 1)],
        ),
        [Target(Kind.SPEED, 1.5, _ALONE, free_threaded=True)],
    ),
    Case(
        "lru-two-threads",
        "lru_cache hits on two threads",
        functools.partial(_race, [("cachecore.lru_cache", Role.OURS, _ours, 2), _PEER]),
        [Target(Kind.SPEED, 1, FUNCTOOLS, free_threaded=True)],
    ),
]
