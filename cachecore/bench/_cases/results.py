"""What it costs memoize to keep each caller's result apart from the others'."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from cachecore import memoize
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS
from cachecore.bench._timing import Contender, alternate, looping, require

_THEN_COPY = "functools, then .copy()"
_SHARING = "memoize, copy=False"
_FRAME_COPY = "frame.copy() alone"


def _hits(name: str, role: Role, cached: Any, keys: int, then: str = "") -> Contender:
    calls = [str(number % keys) for number in range(1000)]
    trial = looping("key", f"cached(key){then}", {"cached": cached}, calls)

    def check() -> None:
        require(cached.cache_info().misses == keys, name, "missed")

    return Contender(name, role, trial, check)


def _small_dict(settings: Settings) -> list[Row]:
    def options(name: str) -> dict[str, int]:
        return {f"{name}.{number}": number for number in range(10)}

    ours = _hits("memoize", Role.OURS, memoize(options), 100)
    peer = _hits(_THEN_COPY, Role.PEER, functools.lru_cache(options), 100, ".copy()")
    return alternate([ours, peer], settings)


def _against_sharing(make: Callable[[str], object], keys: int, settings: Settings) -> list[Row]:
    contenders = [
        _hits("memoize", Role.OURS, memoize(make), keys),
        _hits(FUNCTOOLS, Role.PEER, functools.lru_cache(make), keys),
        _hits(_SHARING, Role.REFERENCE, memoize(copy=False)(make), keys),
    ]
    return alternate(contenders, settings)


def _vocabulary(settings: Settings) -> list[Row]:
    words = {f"word{number}": str(number) for number in range(settings.many)}
    return _against_sharing(lambda name: words, 1, settings)


def _array(settings: Settings) -> list[Row]:
    return _against_sharing(lambda name: np.zeros((8, 8)), 100, settings)


def _frame(settings: Settings) -> list[Row]:
    pandas = import_module("pandas")
    frame = pandas.DataFrame(
        np.random.default_rng(0).random((100_000, 10)), columns=[*"abcdefghij"]
    )
    # From version 3 on, pandas copies on write.
    names = {"frame": frame, "deep": int(pandas.__version__.partition(".")[0]) < 3}
    copying = looping("_", "frame.copy(deep=deep)", names, range(100))
    alone = Contender(_FRAME_COPY, Role.REFERENCE, copying)
    return alternate([_hits("memoize", Role.OURS, memoize(lambda name: frame), 1), alone], settings)


CASES = [
    Case(
        "result-dict",
        "memoize hit that returns a dict of ten items",
        _small_dict,
        [Target(Kind.SPEED, 1, _THEN_COPY)],
    ),
    Case(
        "result-vocabulary",
        "memoize hit that returns a dict of a million strings",
        _vocabulary,
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
    ),
    Case(
        "result-array",
        "memoize hit that returns an array",
        _array,
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
    ),
    Case(
        "result-frame",
        "memoize hit that returns a frame of 100,000 rows",
        _frame,
        [Target(Kind.COST, 1.5, _FRAME_COPY)],
        needs=["pandas"],
    ),
]
