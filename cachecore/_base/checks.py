"""Checks on constructors' arguments. Each error names the argument."""

import datetime
import numbers
import operator
from typing import Any

from cachecore.errors import InvalidArgumentError

Duration = float | datetime.timedelta


def wrong_type(argument: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{argument} must be {expected}, not {type(value).__name__}")


def check_callable(value: object, argument: str, *, optional: bool = False) -> None:
    if not callable(value) and not (optional and value is None):
        raise wrong_type(argument, "callable", value)


def check_flag(value: object, argument: str) -> None:
    if not isinstance(value, bool):
        raise wrong_type(argument, "True or False", value)


def check_text(value: object, argument: str) -> None:
    if not isinstance(value, str):
        raise wrong_type(argument, "a str", value)


def as_int(value: Any, argument: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(argument, "an int", value)
    return operator.index(value)


def as_bound(value: object, argument: str) -> int | None:
    """A count or a number of bytes, where None means no bound."""
    if value is None:
        return None
    bound = as_int(value, argument)
    if bound < 0:
        raise InvalidArgumentError(f"{argument} must be 0 or more, or None for no bound")
    return bound


def as_seconds(value: Any, argument: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(argument, "a number of seconds or None", value)
    seconds: Any = value
    if not seconds >= 0:
        raise InvalidArgumentError(f"{argument} must be 0 or more seconds, or None for no limit")
    return float(min(seconds, 1e300))
