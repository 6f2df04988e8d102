"""Which pickler an executor's chunks need, and what a function loses by being pickled."""

import concurrent.futures
import contextlib
import importlib
import importlib.util
import pickle
import random
import types
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import numpy as np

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


def warn_of_generators(function: Any, executor: Executor) -> None:
    """Warns if each chunk would get a copy of a random generator, all in the same state."""
    interpreters = getattr(concurrent.futures, "InterpreterPoolExecutor", ())
    if isinstance(executor, ThreadPoolExecutor) and not isinstance(executor, interpreters):
        return
    kinds = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
    found = []
    module = importlib.import_module(
        "cloudpickle" if pickler_for(executor) != "pickle" else "pickle"
    )

    class Finder(module.Pickler):  # type: ignore[misc,name-defined]
        def persistent_id(self, value: object) -> int | None:
            if isinstance(value, kinds) and not isinstance(value, random.SystemRandom):
                found.append(type(value).__name__)
            return 0 if type(value) is np.ndarray else None  # Arrays are only slow to write.

    with contextlib.suppress(Exception):  # Sending it will report that.
        Finder(types.SimpleNamespace(write=len), pickle.HIGHEST_PROTOCOL).dump(function)
    if found:
        warnings.warn(
            f"the function carries a random {found[0]}, and the executor's copy of that starts "
            "over with each chunk, so values will repeat: use random_map and the rng that it gives",
            RuntimeWarning,
            stacklevel=5,
        )
