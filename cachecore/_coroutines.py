"""Telling async functions from others. It needs `inspect`, too slow for `import cachecore`."""

import functools
import inspect


def is_async(function: object) -> bool:
    """Whether calling it only makes a coroutine. Any other function may block."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
