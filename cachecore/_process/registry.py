"""Caches that go to other processes: one token stands for one instance in each process.

A pickle also has a *stamp*, which changes with the cache's code and with each removal from it. A
worker that is sent another stamp starts again with an empty cache.
"""

import itertools
import multiprocessing
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from cachecore._base.locks import this_host
from cachecore._process.fingerprint import fingerprint
from cachecore._process.fork import in_forked_child
from cachecore._process.threads import call_locked

T = TypeVar("T")
Stamp = tuple[int, int]

_MOST_KEPT = 32

_serials = itertools.count()
_originals: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
_arrived: "weakref.WeakValueDictionary[tuple[str, Stamp | None], Any]" = (
    weakref.WeakValueDictionary()
)
# By token, the latest last: what nothing else refers to between two of a worker's tasks. None
# stands for a cache that has come once, to a process that may be no worker.
_kept: dict[str, Any] = {}


@in_forked_child
def _start_process() -> None:
    global _process, _lock
    _process = f"{this_host()}-{os.getpid()}-{os.urandom(6).hex()}"
    _lock = threading.RLock()


_process: str
_lock: threading.RLock
_start_process()


def this_process() -> str:
    return _process


def new_token() -> str:
    """For a cache, or for a lease in a store, where other processes read its parts."""
    return f"{_process}.{next(_serials)}"


def maker_of(token: str) -> str:
    return token.partition(".")[0]


def is_parents(token: str) -> bool:
    return token.startswith(f"{_process.partition('-')[0]}-{os.getppid()}-")


def register(token: str, cache: object) -> None:
    _originals[token] = cache


def unregister(token: str, cache: object) -> None:
    """For one that has been closed. If it is sent again, a new one is made."""
    if _originals.get(token) is cache:
        _originals.pop(token, None)
    for name, arrived in list(_arrived.items()):
        if arrived is cache:
            _arrived.pop(name, None)
    if _kept.get(token) is cache:
        _kept.pop(token, None)


def is_original(token: str, cache: object) -> bool:
    return maker_of(token) == _process and _originals.get(token) is cache


def stamp_of(cache: Any, arrived_with: Stamp | None, *callbacks: object) -> Stamp:
    if arrived_with is not None:  # It is being passed on.
        return arrived_with[0] + cache._removals(), arrived_with[1]
    return cache._removals(), fingerprint(callbacks)


def find_or_restore(
    token: str, stamp: Stamp | None, make: Callable[[], T], stamp_now: Callable[[T], Stamp]
) -> T:
    """This process's instance for the token. `make()` gives an empty one."""
    original: T | None = _originals.get(token)
    if original is not None and maker_of(token) == _process:
        return original
    cache: T | None = _arrived.get((token, stamp))
    if cache is None:
        # A forked worker has its parent's, as that was at the time.
        is_current = original is not None and stamp in (None, stamp_now(original))
        cache = original if original is not None and is_current else make()
    dropped: list[object] = []  # Freed after the lock, since that may dispose kernels.
    return call_locked(_lock, lambda: _note_arrival(token, stamp, cache, dropped))


def _note_arrival(token: str, stamp: Stamp | None, cache: T, dropped: list[object]) -> T:
    first: T = _arrived.setdefault((token, stamp), cache)
    if maker_of(token) != _process:
        # Workers of joblib, Dask and the standard library. Others are known by a second arrival.
        is_kept = token in _kept or multiprocessing.parent_process() is not None
        dropped.append(_kept.pop(token, None))
        _kept[token] = first if is_kept else None
        if len(_kept) > _MOST_KEPT:
            dropped.append(_kept.pop(next(iter(_kept))))
    return first
