"""Errors that cost more than one element, and that `ignore_errors` therefore passes on."""

from concurrent.futures import BrokenExecutor
from typing import TypeVar

_E = TypeVar("_E", bound=BaseException)

# What Ctrl-C and a handler of SIGTERM raise, wherever the main thread is.
INTERRUPTS = (KeyboardInterrupt, SystemExit)

# Attributes and not classes, so that the error keeps its type, also through a pickle.
SPOILS_ALL = "_cachecore_spoils_all"
_UNIGNORABLE = "_cachecore_unignorable"


def as_spoiling_all(error: _E) -> _E:
    """For a failure that is no element's fault. It ends the pass, whose state stays before it."""
    vars(error)[SPOILS_ALL] = True
    return error


def spoils_all(error: BaseException) -> bool:
    return isinstance(error, BrokenExecutor) or SPOILS_ALL in vars(error)


def as_unignorable(error: _E) -> _E:
    """For an error that takes good elements with it. The pass goes on after it."""
    vars(error)[_UNIGNORABLE] = True
    return error


def is_unignorable(error: BaseException) -> bool:
    return _UNIGNORABLE in vars(error)
