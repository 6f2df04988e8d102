"""Which pickler an executor's chunks need."""

import importlib
import importlib.util
import pickle
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

_BY_NAME_FIRST = "pickle, or else cloudpickle"


def pickler_for(executor: Executor) -> str:
    if isinstance(executor, ProcessPoolExecutor) or not importlib.util.find_spec("cloudpickle"):
        return "pickle"
    # These workers import `__main__`, and a function from there has to see their globals. Other
    # executors' may be anywhere, so whatever was defined there has to travel by value.
    if any(kind.__module__.startswith("mpi4py.") for kind in type(executor).__mro__):
        return _BY_NAME_FIRST
    return "cloudpickle"


def dumps_of(pickler: str) -> Callable[[Any, int], bytes]:
    if pickler == _BY_NAME_FIRST:
        return _by_name_first
    dumps: Callable[[Any, int], bytes] = importlib.import_module(pickler).dumps
    return dumps


def _by_name_first(value: Any, protocol: int) -> bytes:
    try:
        return pickle.dumps(value, protocol)
    except (pickle.PicklingError, AttributeError):  # a lambda, or a local function
        return dumps_of("cloudpickle")(value, protocol)
