"""`functools.lru_cache` and `functools.cache`, with nothing changed but their speed."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from cachecore._core import LruCacheWrapper, defer_if_global

P = ParamSpec("P")
R = TypeVar("R")

wrappers: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

if TYPE_CHECKING:
    from cachecore._memoize.protocols import LruCached


@overload
def lru_cache(maxsize: Callable[P, R], typed: bool = False) -> "LruCached[P, R]": ...
@overload
def lru_cache(
    maxsize: int | None = 128, typed: bool = False
) -> "Callable[[Callable[P, R]], LruCached[P, R]]": ...
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    """Cache a function's most recently used results, as `functools.lru_cache` does.

    Arguments must be hashable, and match by `==`. Threads that miss together each run the function.
    For arrays, exact keys or a single run under concurrent calls, use `memoize`.

    Parameters
    ----------
    maxsize : int or None, default 128
        How many results to keep. None lifts the bound. In a bare `@lru_cache`, it is the function.
    typed : bool, default False
        Whether to keep equal arguments of different types apart.

    Returns
    -------
    callable
        A decorator, or with a bare `@lru_cache` its result: the function with `cache_info`,
        `cache_clear`, `cache_parameters` and `__wrapped__`.

    Raises
    ------
    TypeError
        If `maxsize` is not an int, None or a function.

    Examples
    --------
    >>> @lru_cache(maxsize=32)
    ... def fibonacci(n):
    ...     return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    >>> fibonacci(30)
    832040
    >>> fibonacci.cache_info()
    CacheInfo(hits=28, misses=31, maxsize=32, currsize=31)
    """
    if isinstance(maxsize, int):
        return functools.partial(_wrap, max(maxsize, 0), typed)
    if maxsize is None:
        return functools.partial(_wrap, None, typed)
    if callable(maxsize) and isinstance(typed, bool):
        return _wrap(128, typed, maxsize)
    raise TypeError(f"maxsize must be an int, None or the function, not {type(maxsize).__name__}")


def cache(user_function: Callable[P, R], /) -> "LruCached[P, R]":
    """Cache all of a function's results: the same as `lru_cache(maxsize=None)`.

    Parameters
    ----------
    user_function : callable
        The function to decorate. Its arguments must be hashable.

    Examples
    --------
    >>> @cache
    ... def square(n):
    ...     return n * n
    >>> square(3), square(3), square.cache_info().hits
    (9, 9, 1)
    """
    return lru_cache(maxsize=None)(user_function)


def _wrap(maxsize: int | None, typed: bool, user_function: Callable[..., Any]) -> Any:
    def cache_parameters() -> dict[str, Any]:
        """A new dict of the cache's `maxsize` and `typed`."""
        return {"maxsize": maxsize, "typed": typed}

    wrapper: Any = LruCacheWrapper(user_function, maxsize, typed)
    functools.update_wrapper(wrapper, user_function)
    wrapper.cache_parameters = cache_parameters
    wrappers[id(wrapper)] = wrapper
    defer_if_global(wrapper)
    return wrapper
