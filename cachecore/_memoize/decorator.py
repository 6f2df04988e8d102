"""The `memoize` decorator: its options and their checks."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from cachecore import _core
from cachecore._base.checks import (
    as_bound,
    as_seconds,
    check_callable,
    check_flag,
    check_text,
    wrong_type,
)
from cachecore._memoize.signatures import as_names
from cachecore._memoize.spec import Spec
from cachecore._process import registry
from cachecore.errors import InvalidArgumentError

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
    ttl: float | None
    copy: bool | None
    name: str | None
    key: Callable[..., object] | None
    ignore: Iterable[str]
    weigh: Callable[[Any], int] | None
    share_errors: bool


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
    ttl: float | None = None,
    copy: bool | None = None,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: bool = False,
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
    ttl : float, optional
        For how many seconds a result is valid, from when it was stored.
    copy : bool, optional
        By default no caller can change what another gets: containers, records, tensors, frames and
        images are copied for each, and NumPy arrays and large containers are read-only. True gives
        writable copies of all of these. With False callers share one result, whose arrays are
        read-only.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.
    key : callable, optional
        Takes the function's arguments, `self` included, and gives what to match in their place.
    ignore : iterable of str, optional
        The names of parameters that make no difference to the result, such as a logger, or of their
        attributes, such as "self.client".
    weigh : callable, optional
        Gives the bytes that a result counts for, in place of our own estimate for the entry.
    share_errors : bool, default False
        Whether those who waited for a failed call get its exception, instead of trying again.
    batched : bool, default False
        Whether the first argument is a batch, whose items are cached one by one. The function gets
        a list or array of the missing ones, and returns a list, array or tensor with a result for
        each. The caller gets a list.

    Returns
    -------
    callable
        A decorator, or with a bare `@memoize` its result: the function with `invalidate`, `stats`,
        `cache_info`, `cache_clear` and `__wrapped__`.

    Raises
    ------
    TypeError
        If the function is a generator, async or not. A call raises it for an argument that can't
        be a key, such as an iterator, a random generator, or a tensor that needs a gradient or is
        not on the CPU.
    InvalidArgumentError
        If `maxsize`, `max_bytes` or `ttl` is negative, `ignore` names no parameter, or both `key`
        and `ignore` are given.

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
    is_bare = callable(maxsize) or isinstance(maxsize, classmethod | functools.partialmethod)
    if copy is not None and not isinstance(copy, bool):
        raise wrong_type("copy", "True, False or None", copy)
    if name is not None:
        check_text(name, "name")
    check_callable(key, "key", optional=True)
    check_callable(weigh, "weigh", optional=True)
    check_flag(share_errors, "share_errors")
    check_flag(batched, "batched")
    ignored = as_names(ignore)
    if key is not None and not all(name.startswith("self.") for name in ignored):
        raise InvalidArgumentError("give key or ignore, not both: key alone decides what counts")
    settings = {
        "maxsize": 1024 if is_bare else as_bound(maxsize, "maxsize"),
        "max_bytes": as_bound(max_bytes, "max_bytes"),
        "ttl": as_seconds(ttl, "ttl"),
        "copy": copy,
        "name": name,
        "key": key,
        "ignore": ignored,
        "weigh": weigh,
        "share_errors": share_errors,
        "batched": batched,
    }

    def decorate(function: Any) -> Any:
        if isinstance(function, functools.partialmethod):
            function = _as_function(function)
        _check_function(function)
        spec = Spec(function, registry.new_token(), settings)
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
