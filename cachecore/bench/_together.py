"""Runs a function in several new processes, which can meet on a barrier."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")
_barrier: list[Any] = []


def meet() -> None:
    """Returns when all the processes have come here."""
    _barrier[0].wait(120)


def _keep(barrier: Any) -> None:
    _barrier.append(barrier)


def _run(function: Callable[..., _T], *args: Any) -> _T:
    meet()  # So that no process takes two calls.
    return function(*args)


def in_processes(count: int, function: Callable[..., _T], *args: Any) -> list[_T]:
    """What `function(index, *args)` returns in each."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([function.__module__])  # So that it is imported once.
    with ProcessPoolExecutor(count, context, _keep, (context.Barrier(count),)) as pool:
        calls = [pool.submit(_run, function, index, *args) for index in range(count)]
        return [call.result() for call in calls]
