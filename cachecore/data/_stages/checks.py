"""Checks of the arguments of stages."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cachecore import CapturedFunction
from cachecore._base.checks import wrong_type
from cachecore._builds.detached import is_async
from cachecore.data._iterators import DatasetBase
from cachecore.errors import InvalidArgumentError

Function: TypeAlias = Callable[..., Any] | CapturedFunction

AUTOTUNE = -1
INT64_MAX = 2**63 - 1
MAX_PARALLEL_CALLS = 10_000
_BOOLS = (bool, np.bool_)


def integer(value: Any, argument: str, least: int = -INT64_MAX - 1, most: int = INT64_MAX) -> int:
    if type(value) is int and least <= value <= most:
        return value
    try:
        if isinstance(value, _BOOLS):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise wrong_type(argument, "an integer", value) from None
    if number < least:
        raise InvalidArgumentError(f"{argument} must be at least {least}")
    if number > most:
        raise InvalidArgumentError(f"{argument} must be at most {most}")
    return number


def size_or(special: int, label: str, value: Any, argument: str, most: int = INT64_MAX) -> int:
    """A positive integer, or the one negative value that has a meaning."""
    number = integer(value, argument, most=most)
    if number < 1 and number != special:
        raise InvalidArgumentError(f"{argument} must be positive or {label}, not {number}")
    return number


def flag(value: Any, argument: str, default: bool = False) -> bool:
    if value is None:
        return default
    if not isinstance(value, _BOOLS):
        raise wrong_type(argument, "a bool", value)
    return bool(value)


def deterministic(value: Any) -> bool | None:
    """None leaves it to the pipeline's options."""
    return None if value is None else flag(value, "deterministic")


def function(value: Any, argument: str) -> Any:
    if not (callable(value) or isinstance(value, CapturedFunction)):
        raise wrong_type(argument, "callable or a CapturedFunction", value)
    return value


def is_awaited(function: Function) -> bool:
    """Whether calling it gives a coroutine, as far as that can be told beforehand."""
    return is_async(function._func if isinstance(function, CapturedFunction) else function)


def dataset(value: object, argument: str) -> Any:
    if not isinstance(value, DatasetBase):
        raise wrong_type(argument, "a Dataset", value)
    return value


def parallel_calls(value: Any, argument: str = "num_parallel_calls") -> int:
    """The number of workers, 0 for none, or AUTOTUNE."""
    if value is None:
        return 0
    return size_or(AUTOTUNE, "AUTOTUNE", value, argument, MAX_PARALLEL_CALLS)
