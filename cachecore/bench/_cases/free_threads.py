"""Two threads that use one instance, or one function or Cache that is a global as in a program."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cachecore
from cachecore.bench._keys import KEYS, ONE_STRING
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import FUNCTOOLS
from cachecore.bench._timing import Contender, alternate, on_threads, require, time_threads

_ALONE, _CACHE_ALONE, _PLAIN = "memoize, one thread", "Cache, one thread", "a plain method"


@cachecore.memoize(4 * KEYS)
def _memoized(node: str) -> str:
    return node.upper()


@cachecore.lru_cache(4 * KEYS)
def _ours(node: str) -> str:
    return node.upper()


@functools.lru_cache(4 * KEYS)
def _theirs(node: str) -> str:
    return node.upper()


class _Model:
    def __init__(self) -> None:
        self.width = 8

    def plain(self, node: str) -> str:
        return node[: self.width]

    @cachecore.memoize(4 * KEYS)
    def memoized(self, node: str) -> str:
        return node[: self.width]


_model = _Model()
_cache: cachecore.Cache[str, str] = cachecore.Cache(4 * KEYS)


class _User(NamedTuple):
    statement: str
    misses: Callable[[], int] | None = None  # unless it caches nothing
    fill: str = ""  # if the statement doesn't


def _loop(statement: str) -> Callable[[Sequence[str]], list[Any]]:
    # Unlike `compile_loop`, it leaves the names global. But threads would fight over the count of
    # references of a global instance, whatever its method does.
    scope: dict[str, Any] = {}
    exec(
        f"def loop(nodes, model=_model):\n for node in nodes: {statement}\n return []",
        globals(),
        scope,
    )
    loop: Callable[[Sequence[str]], list[Any]] = scope["loop"]
    return loop


def _race(lineup: Sequence[tuple[str, Role, _User, int]], settings: Settings) -> list[Row]:
    """Each thread has keys of its own. All keys and results were made by other threads than the
    callers, so that one thread and two pay alike for their counts of references."""
    parts = on_threads(2, lambda index: ONE_STRING.make(range(index * KEYS, (index + 1) * KEYS)))

    def contender(name: str, role: Role, user: _User, threads: int) -> Contender:
        fill = _loop(user.fill or user.statement)
        on_threads(2, lambda index: fill(parts[index]))

        def check() -> None:
            if user.misses is not None:
                require(user.misses() == 2 * KEYS, name, "did not hit")

        trial = functools.partial(time_threads, _loop(user.statement), parts[:threads])
        return Contender(name, role, trial, check)

    return alternate([contender(*each) for each in lineup], settings)


def _methods(settings: Settings) -> list[Row]:
    """The time of a call on two threads, against one. 0.5 is the best."""
    memoized = _User("model.memoized(node)", lambda: _model.memoized.cache_info().misses)
    users = [
        ("memoize", Role.OURS, memoized),
        (_PLAIN, Role.REFERENCE, _User("model.plain(node)")),
    ]
    rows = _race([(*user, threads) for user in users for threads in (1, 2)], settings)
    return [
        replace(one, samples=[b / a for a, b in zip(one.samples, two.samples, strict=True)])
        for one, two in (rows[:2], rows[2:])
    ]


_MEMOIZED = _User("_memoized(node)", lambda: _memoized.cache_info().misses)
_OURS = _User("_ours(node)", lambda: _ours.cache_info().misses)
_PEER = (FUNCTOOLS, Role.PEER, _User("_theirs(node)", lambda: _theirs.cache_info().misses), 2)
_GET = _User(
    "_cache.get(node)", lambda: _cache.stats().misses, "_cache.get_or_create(node, node.upper)"
)
CASES = [
    Case(
        "memoize-two-threads",
        "memoize hits on two threads",
        functools.partial(
            _race,
            [("memoize", Role.OURS, _MEMOIZED, 2), _PEER, (_ALONE, Role.REFERENCE, _MEMOIZED, 1)],
        ),
        [Target(Kind.SPEED, 1.5, _ALONE, free_threaded=True)],
    ),
    Case(
        "lru-two-threads",
        "lru_cache hits on two threads",
        functools.partial(_race, [("cachecore.lru_cache", Role.OURS, _OURS, 2), _PEER]),
        [Target(Kind.SPEED, 1, FUNCTOOLS, free_threaded=True)],
    ),
    Case(
        "method-two-threads",
        "time of one instance's method, two threads against one",
        _methods,
        [Target(Kind.COST, 1, _PLAIN, free_threaded=True)],
        Unit.GROWTH,
    ),
    Case(
        "cache-two-threads",
        "Cache.get hits on two threads",
        functools.partial(
            _race, [("Cache", Role.OURS, _GET, 2), (_CACHE_ALONE, Role.REFERENCE, _GET, 1)]
        ),
        [Target(Kind.SPEED, 1.6, _CACHE_ALONE, free_threaded=True)],
    ),
]
