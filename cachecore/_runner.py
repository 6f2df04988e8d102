"""The threads that `run_async` uses unless it is given others."""

import contextlib
import contextvars
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")

# How many of the runner's calls led to this one, each by submitting the next.
_depth = contextvars.ContextVar("cachecore.runner_depth", default=0)


class _NestingRunner(ThreadPoolExecutor):
    """A pool whose calls may wait for calls that they submit.

    Each depth of nesting has a bounded pool of its own, so a call never queues behind one that is
    waiting for it. The deeper pools last only while they have work.
    """

    def __init__(self) -> None:
        super().__init__(**_settings_at(0))
        self._deeper = weakref.WeakValueDictionary[int, ThreadPoolExecutor]()

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        if (depth := _depth.get()) == 0:
            return super().submit(fn, *args, **kwargs)
        if (pool := self._deeper.get(depth)) is None:
            pool = self._deeper.setdefault(depth, ThreadPoolExecutor(**_settings_at(depth)))
        return pool.submit(_call_keeping, pool, functools.partial(fn, *args, **kwargs))


@contextlib.contextmanager
def after_the_call() -> Iterator[None]:
    """For its callbacks: what they submit follows the call, at the same depth.

    Otherwise each link of a chain of callbacks would start a pool.
    """
    token = _depth.set(max(0, _depth.get() - 1))
    try:
        yield
    finally:
        _depth.reset(token)


def _settings_at(depth: int) -> dict[str, Any]:
    return {"thread_name_prefix": "cachecore", "initializer": _depth.set, "initargs": (depth + 1,)}


def _call_keeping(_pool: ThreadPoolExecutor, call: Callable[[], _Result]) -> _Result:
    return call()


# Made on first use. `setdefault` settles a race without a lock, which a fork could leave held.
_runner: dict[None, ThreadPoolExecutor] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_runner.clear)


def default_runner() -> ThreadPoolExecutor:
    return _runner.get(None) or _runner.setdefault(None, _NestingRunner())
