"""`functools.lru_cache` and `functools.cache`, with nothing changed but their speed."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from cachecore._core import LruCacheWrapper

P = ParamSpec("P")
R = TypeVar("R")

if TYPE_CHECKING:
    from cachecore._protocols import LruCached


@overload
def lru_cache(maxsize: Callable[P, R], typed: bool = False) -> "LruCached[P, R]": ...
@overload
def lru_cache(
    maxsize: int | None = 128, typed: bool = False
) -> "Callable[[Callable[P, R]], LruCached[P, R]]": ...
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    """Keep the results of a function's latest `maxsize` calls, as `functools.lru_cache` does.

    With `typed`, equal arguments of different types are kept apart. For arrays, exact keys or one
    build under concurrent calls, use `memoize`.
    """
    if isinstance(maxsize, int):
        return functools.partial(_wrap, max(maxsize, 0), typed)
    if maxsize is None:
        return functools.partial(_wrap, None, typed)
    if callable(maxsize) and isinstance(typed, bool):
        return _wrap(128, typed, maxsize)
    raise TypeError(f"maxsize must be an int, None or the function, not {type(maxsize).__name__}")


def cache(user_function: Callable[P, R], /) -> "LruCached[P, R]":
    """`lru_cache` without a bound."""
    return lru_cache(maxsize=None)(user_function)


def _wrap(maxsize: int | None, typed: bool, user_function: Callable[..., Any]) -> Any:
    wrapper: Any = LruCacheWrapper(user_function, maxsize, typed)
    functools.update_wrapper(wrapper, user_function)
    wrapper.cache_parameters = lambda: {"maxsize": maxsize, "typed": typed}
    return wrapper
