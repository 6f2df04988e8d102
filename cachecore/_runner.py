"""The threads that `run_async` uses unless it is given others."""

import functools
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from cachecore._runner_depth import runner_depth

_Result = TypeVar("_Result")


class _NestingRunner(ThreadPoolExecutor):
    """A pool whose calls may wait for calls that they submit.

    Each depth of nesting has a bounded pool of its own, so a call never queues behind one that is
    waiting for it. The deeper pools last only while they have work.
    """

    def __init__(self) -> None:
        super().__init__(**_settings_at(0))
        self._deeper = weakref.WeakValueDictionary[int, ThreadPoolExecutor]()

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        if (depth := runner_depth.get()) == 0:
            return super().submit(fn, *args, **kwargs)
        if (pool := self._deeper.get(depth)) is None:
            pool = self._deeper.setdefault(depth, ThreadPoolExecutor(**_settings_at(depth)))
        return pool.submit(_call_keeping, pool, functools.partial(fn, *args, **kwargs))


def _settings_at(depth: int) -> dict[str, Any]:
    return {
        "thread_name_prefix": "cachecore",
        "initializer": runner_depth.set,
        "initargs": (depth + 1,),
    }


def _call_keeping(_pool: ThreadPoolExecutor, call: Callable[[], _Result]) -> _Result:
    return call()


# Made on first use. `setdefault` settles a race without a lock, which a fork could leave held.
_runner: dict[None, ThreadPoolExecutor] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_runner.clear)


def default_runner() -> ThreadPoolExecutor:
    return _runner.get(None) or _runner.setdefault(None, _NestingRunner())
