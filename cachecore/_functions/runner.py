"""The threads that `run_async` uses unless it is given others."""

import concurrent.futures
import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from cachecore._process.fork import in_forked_child

_Result = TypeVar("_Result")

# How many of the runner's calls led to this one, each by submitting the next.
_depth = contextvars.ContextVar("cachecore.runner_depth", default=0)
_pools = weakref.WeakValueDictionary[int, Executor]()
_lasting: dict[int, Executor] = {}
in_forked_child(_pools.clear)
in_forked_child(_lasting.clear)


class NestingRunner(Executor):
    """Its calls may wait for calls that they submit.

    Each depth of nesting has a bounded pool of its own, so a call never queues behind one that is
    waiting for it. The deeper pools last only while they have work.
    """

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        depth = _depth.get()
        if (pool := _pools.get(depth)) is None:
            pool = concurrent.futures.ThreadPoolExecutor(
                None, "cachecore", _depth.set, (depth + 1,)
            )
            pool = (_pools if depth else _lasting).setdefault(depth, pool)
            _pools[depth] = pool
        return pool.submit(_call_keeping, pool, functools.partial(fn, *args, **kwargs))


def _call_keeping(_pool: Executor, call: Callable[[], _Result]) -> _Result:
    return call()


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
