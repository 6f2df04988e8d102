"""The `memoize` decorator."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from cachecore import _core
from cachecore._base.checks import Duration, check_callable
from cachecore._base.names import name_in_store
from cachecore._memoize.options import checked
from cachecore._memoize.spec import Spec
from cachecore._process import registry
from cachecore.store import Location, Store

P = ParamSpec("P")
R = TypeVar("R")

if TYPE_CHECKING:
    from cachecore._memoize.protocols import (
        BatchDecorator,
        ClassMethod,
        Decorator,
        Memoized,
        Method,
        TakesClass,
        TakesSelf,
    )


class _Options(TypedDict, total=False):
    max_bytes: int | None
    ttl: Duration | Callable[[Any], Duration | None] | None
    copy: bool | None
    name: str | None
    key: Callable[..., object] | None
    ignore: Iterable[str]
    weigh: Callable[[Any], int] | None
    share_errors: bool
    store: Location | Store | bool | None
    version: str | int | None
    refresh_after: Duration | None
    stale_if_error: Duration | None
    jitter: float | None
    cache_if: Callable[[Any], object] | None
    max_batch: int | None
    max_wait: Duration | None


@overload
def memoize(
    maxsize: "TakesSelf[P, R]", *, batched: Literal[False] = False, **options: Unpack[_Options]
) -> "Method[P, R]": ...
@overload
def memoize(
    maxsize: "TakesClass[P, R]", *, batched: Literal[False] = False, **options: Unpack[_Options]
) -> "ClassMethod[P, R]": ...
@overload
def memoize(
    maxsize: Callable[P, R], *, batched: Literal[False] = False, **options: Unpack[_Options]
) -> "Memoized[P, R]": ...
@overload
def memoize(
    maxsize: Callable[P, object], *, batched: Literal[True], **options: Unpack[_Options]
) -> "Memoized[P, Any]": ...
@overload
def memoize(
    maxsize: int | None = 1024, *, batched: Literal[False] = False, **options: Unpack[_Options]
) -> "Decorator": ...
@overload
def memoize(
    maxsize: int | None = 1024, *, batched: Literal[True], **options: Unpack[_Options]
) -> "BatchDecorator": ...
def memoize(
    maxsize: Any = 1024,
    *,
    max_bytes: int | None = None,
    ttl: Duration | Callable[[Any], Duration | None] | None = None,
    copy: bool | None = None,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: bool = False,
    store: Location | Store | bool | None = None,
    version: str | int | None = None,
    refresh_after: Duration | None = None,
    stale_if_error: Duration | None = None,
    jitter: float | None = None,
    cache_if: Callable[[Any], object] | None = None,
    max_batch: int | None = None,
    max_wait: Duration | None = None,
) -> Any:
    """Cache a function's results by all that it can see of its arguments.

    Those may be containers, arrays, tensors, frames, images, records, models and your own objects.
    Types count, so `1` and `1.0` are different calls, while `f(1)` and `f(x=1)` are the same. When
    threads or tasks make the same call together, the function runs once and the others wait. An
    exception is not stored. An `async def` stays one, and what it returns is stored.

    On a method, each instance has its own cache, which dies with it. A result is not served once
    an attribute that the method reads has been given another value. Put `@memoize` below
    `@property`, `@classmethod` or `@staticmethod`.

    Parameters
    ----------
    maxsize : int or None, default 1024
        How many results to keep. Those in steady use survive a stream of one-off calls. None lifts
        the bound. In a bare `@memoize`, it is the function.
    max_bytes : int, optional
        A bound on the memory of keys and results. A larger result is returned without being stored.
    ttl : float, timedelta or callable, optional
        For how many seconds a result is valid, from when it was stored. Or `ttl(result)` gives
        that, and None for ever.
    copy : bool, optional
        By default containers, records, tensors, frames and images are copied for each caller, and
        NumPy arrays and large containers are read-only. True gives writable copies of all of these.
        With False callers share one result, whose arrays are read-only. Any other object, such as a
        model or a connection, is always shared.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts. In a store, its name.
    key : callable, optional
        Takes the function's arguments, `self` included, and gives what to match in their place.
    ignore : iterable of str, optional
        The names of parameters that make no difference to the result, such as a logger, or of their
        attributes, such as "self.client". With a store, also those of globals.
    weigh : callable, optional
        Gives the bytes that a result counts for, in place of our own estimate for the entry.
    share_errors : bool, default False
        Whether those who waited for a failed call get its exception, instead of trying again.
    batched : bool, default False
        Whether the first argument is a batch, whose items are cached one by one. The function gets
        a list or array of the missing ones, and returns a list, array or tensor with a result for
        each. The caller gets a list.
    store : path, URL, Store or True, optional
        Where results outlive the process, and are shared with others. True is `Store()`. A result
        is served only while the code, values, libraries and files that made it are unchanged.
    version : str or int, optional
        With a store: code, globals and files are not tracked, and you change this instead.
    refresh_after : float or timedelta, optional
        A hit on an older result returns it at once, and starts one rebuild in the background.
    stale_if_error : float or timedelta, optional
        For so long after its `ttl`, an old result is served when the rebuild fails.
    jitter : float, optional
        Each lifetime is shorter by a random share of up to this, which is under 1.
    cache_if : callable, optional
        A result is kept only if `cache_if(result)` is true.
    max_batch : int, optional
        The most items that a batched function gets in one call.
    max_wait : float or timedelta, optional
        For so long, the misses of concurrent callers are gathered into one batch.

    Returns
    -------
    callable
        A decorator, or with a bare `@memoize` its result: the function with `invalidate`,
        `invalidate_where`, `explain`, `resize`, `stats`, `cache_info`, `cache_parameters`,
        `cache_clear` and `__wrapped__`.

    Raises
    ------
    TypeError
        If the function is a generator, async or not. A call raises it for an argument that can't
        be a key, such as an iterator, a random generator, or a tensor that needs a gradient or is
        not on the CPU.
    InvalidArgumentError
        If a bound or a time is negative, `ignore` names no parameter, or options contradict each
        other, as `key` and `ignore` do, or a `refresh_after` beyond the `ttl`.

    Examples
    --------
    >>> @memoize(max_bytes=2**20, ttl=60)
    ... def doubled(x):
    ...     print("computing")
    ...     return 2 * x
    >>> doubled(np.arange(3))
    computing
    array([0, 2, 4])
    >>> doubled(np.arange(3))  # Another array with the same content.
    array([0, 2, 4])
    """
    given = dict(locals())  # Its parameters, as long as this line comes first.
    is_bare = callable(maxsize) or isinstance(maxsize, classmethod | functools.partialmethod)
    settings = checked(**given | {"maxsize": 1024 if is_bare else maxsize})

    def decorate(function: Any) -> Any:
        if isinstance(function, functools.partialmethod):
            function = _as_function(function)
        _check_function(function)
        stored_as = settings["store"] and (name or name_in_store(function, version is not None))
        spec = Spec(function, registry.new_token(), settings | {"stored_as": stored_as})
        memoized = spec.make()
        registry.register(spec.token, memoized)
        _core.defer_if_global(memoized)
        return memoized

    return decorate(maxsize) if is_bare else decorate


def _check_function(function: Any) -> None:
    if isinstance(function, classmethod | staticmethod):
        raise TypeError(f"put @memoize below @{type(function).__name__}, not above it")
    check_callable(function, "the function")
    tests = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(body) for test in tests for body in (function, type(function).__call__)):
        raise TypeError("memoize can't cache a generator function: its result works only once")


def _as_function(method: functools.partialmethod[Any]) -> Any:
    @functools.wraps(method.func)
    def bound_first(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method.__get__(self, type(self))(*args, **kwargs)

    @functools.wraps(method.func)
    async def awaited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await bound_first(self, *args, **kwargs)

    return awaited if inspect.iscoroutinefunction(method.func) else bound_first
