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


def register(token: str, cache: object) -> None:
    _live[token] = cache


def unregister(token: str) -> None:
    _live.pop(token, None)
    _kept.pop(token, None)


def is_registered(token: str) -> bool:
    return token in _live or token in _kept


def find_or_restore(token: str, make: Callable[[], T]) -> T:
    """This process's instance for the token. `make()` gives an empty one that is not registered."""
    cache: T | None = _live.get(token)
    if cache is None:
        cache = _kept.get(token)
    return _kept.setdefault(token, make()) if cache is None else cache
