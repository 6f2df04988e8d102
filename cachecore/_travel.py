"""Caches that go to other processes: one token stands for one instance in each process."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_live: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
# What unpickling made. Nothing else refers to it between two tasks.
_kept: dict[str, Any] = {}


def new_token() -> str:
    return os.urandom(16).hex()


def announce(token: str, cache: object) -> None:
    _live[token] = cache


def withdraw(token: str) -> None:
    _live.pop(token, None)
    _kept.pop(token, None)


def is_announced(token: str) -> bool:
    return token in _live or token in _kept


def arrive(token: str, make: Callable[[], T]) -> T:
    """This process's instance for the token. `make()` gives an empty one that is not announced."""
    cache: T | None = _live.get(token)
    if cache is None:
        cache = _kept.get(token)
    return _kept.setdefault(token, make()) if cache is None else cache
