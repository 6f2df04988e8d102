"""Errors that are no fault of one element, and that `ignore_errors` therefore passes on."""

from concurrent.futures import BrokenExecutor
from typing import TypeVar

_E = TypeVar("_E", bound=BaseException)

# An attribute and not a class, so that the error keeps its type, also through a pickle.
_FLAG = "_cachecore_spoils_all"


def as_spoiling_all(error: _E) -> _E:
    vars(error)[_FLAG] = True
    return error


def spoils_all(error: BaseException) -> bool:
    return isinstance(error, BrokenExecutor) or _FLAG in vars(error)
