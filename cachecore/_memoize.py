"""The `memoize` decorator: its options, and how a memoized function is pickled."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, overload

from cachecore import _core, _libraries, _registry  # noqa: F401  The engine needs the rules.
from cachecore._checks import (
    as_bound,
    as_seconds,
    check_callable,
    check_flag,
    check_text,
    wrong_type,
)
from cachecore._coroutines import is_async
from cachecore._signatures import as_names, call_signatures, takes_self
from cachecore.errors import InvalidArgumentError

P = ParamSpec("P")
R = TypeVar("R")

if TYPE_CHECKING:
    from cachecore._protocols import BatchDecorator, Memoized

_core.load_helpers()

_SCRIPTS = ("__main__", "__mp_main__")
_PORTABLE = "._portable"
_FUNCTION_OPTIONS = ("key", "weigh")
# What the pickles of earlier releases lack.
_ADDED_SETTINGS: dict[str, Any] = {
    "key": None,
    "ignore": (),
    "weigh": None,
    "share_errors": False,
    "batched": False,
}


@overload
def memoize(
    maxsize: Callable[P, R],
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: Literal[False] = False,
) -> "Memoized[P, R]": ...
@overload
def memoize(
    maxsize: Callable[P, object],
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: Literal[True],
) -> "Memoized[P, Any]": ...
@overload
def memoize(
    maxsize: int | None = 1024,
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: Literal[False] = False,
) -> "Callable[[Callable[P, R]], Memoized[P, R]]": ...
@overload
def memoize(
    maxsize: int | None = 1024,
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: Literal[True],
) -> "BatchDecorator": ...
def memoize(
    maxsize: Any = 1024,
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    ignore: Iterable[str] = (),
    weigh: Callable[[Any], int] | None = None,
    share_errors: bool = False,
    batched: bool = False,
) -> Any:
    """Cache a function's results by the exact content of its arguments.

    Those may be containers, arrays, tensors, frames, images, dataclasses and pydantic models. Types
    count, so `1` and `1.0` are different calls, while `f(1)` and `f(x=1)` are the same. When
    threads or tasks make the same call together, the function runs once and the others wait. An
    exception is not stored. An `async def` stays one, and what it returns is stored.

    On a method, each instance has its own cache, which dies with it. Put `@memoize` below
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
    copy : bool, default False
        Whether each caller gets writable copies of the containers, arrays, tensors, frames and
        images in a result. Otherwise callers share them: NumPy arrays are read-only, and the rest
        must not be changed.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.
    key : callable, optional
        Takes the function's arguments, `self` included, and gives what to match in their place.
    ignore : iterable of str, optional
        The names of parameters that make no difference to the result, such as a logger.
    weigh : callable, optional
        Gives the bytes that a result counts for, in place of our own estimate for the entry.
    share_errors : bool, default False
        Whether those who waited for a failed call get its exception, instead of trying in turn.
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
        be a key, such as an iterator, or a tensor that needs a gradient or is not on the CPU.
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
    is_bare = callable(maxsize) or isinstance(maxsize, classmethod)
    if not isinstance(copy, bool):
        raise wrong_type("copy", "a bool", copy)
    if name is not None:
        check_text(name, "name")
    check_callable(key, "key", optional=True)
    check_callable(weigh, "weigh", optional=True)
    check_flag(share_errors, "share_errors")
    check_flag(batched, "batched")
    ignored = as_names(ignore)
    if key is not None and ignored:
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
        _check_function(function)
        spec = _Spec(function, _registry.new_token(), settings)
        memoized = spec.make()
        _registry.register(spec.token, memoized)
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


async def _any_coroutine_function(*args: Any, **kwargs: Any) -> None: ...


def _look_like_a_coroutine_function(memoized: Any, function: Any) -> None:
    # `inspect.iscoroutinefunction` goes by the code of anything that has a function's attributes.
    is_plain = isinstance(function, types.FunctionType)
    has_code = is_plain and function.__code__.co_flags & inspect.CO_COROUTINE
    for name in "__code__", "__defaults__", "__kwdefaults__":
        setattr(memoized, name, getattr(function if has_code else _any_coroutine_function, name))
    vars(memoized).setdefault("__name__", type(function).__name__)


class _Spec:
    """All that the core needs to make a Memoized: for the function, or for one instance."""

    def __init__(self, function: Any, token: str, settings: dict[str, Any]) -> None:
        self.function = function
        self.token = token
        self.settings = settings
        self.is_async = is_async(function)
        self.qualname: str = getattr(function, "__qualname__", "").removesuffix(_PORTABLE)
        self.signature, self.method_signature = call_signatures(function, settings["ignore"])
        # Under @property, nothing else tells us that this is a method.
        is_in_class = self.qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        self.is_method = is_in_class and takes_self(function)

    def is_defined_in(self, owner: type) -> bool:
        return not inspect.ismethod(self.function) and (
            self.qualname.rpartition(".")[0] == owner.__qualname__
        )

    def make(self) -> Any:
        memoized: Any = (_core.MemoizedInClass if self.is_method else _core.Memoized)(self)
        functools.update_wrapper(memoized, self.function)
        if self.is_async:
            _look_like_a_coroutine_function(memoized, self.function)
        if self.qualname:
            memoized.__qualname__ = self.qualname
        if isinstance(self.function, types.FunctionType) and self.function.__module__ in _SCRIPTS:
            memoized._portable = _renamed(self.function, self.qualname + _PORTABLE)
            for option in _FUNCTION_OPTIONS:
                # Plain pickle can't send a lambda, but can find this twin of it by name.
                hook = self.settings[option]
                if isinstance(hook, types.FunctionType) and hook.__module__ in _SCRIPTS:
                    attribute = f"_portable_{option}"
                    setattr(memoized, attribute, _renamed(hook, f"{self.qualname}.{attribute}"))
        return memoized

    def reduce(self, memoized: Any) -> str | tuple[Any, ...]:
        function, settings = self.function, dict(self.settings)
        if _look_up(function, self.qualname) is memoized:
            if function.__module__ not in _SCRIPTS:
                return self.qualname
            # A worker may have no copy of the script, so we send the function and let the pickler
            # choose how. Plain pickle goes by name, and the function's own now leads to `memoized`.
            function = getattr(memoized, "_portable", function)
            for option in _FUNCTION_OPTIONS:
                settings[option] = getattr(memoized, f"_portable_{option}", settings[option])
        return _restore, (self.token, function, settings)


# Stored pickles name this function and have these arguments.
def _restore(token: str, function: Any, settings: dict[str, Any]) -> Any:
    def make() -> Any:
        owner = _look_up(function, getattr(function, "__qualname__", "").removesuffix(_PORTABLE))
        if getattr(owner, "_portable", None) is function:
            return owner  # This process ran the script too.
        return _Spec(function, token, _ADDED_SETTINGS | settings).make()

    return _registry.find_or_restore(token, make)


def _look_up(function: Any, qualname: str) -> Any:
    found: Any = sys.modules.get(getattr(function, "__module__", ""))
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def _renamed(function: types.FunctionType, qualname: str) -> types.FunctionType:
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__name__, twin.__qualname__, twin.__doc__ = function.__name__, qualname, function.__doc__
    twin.__module__ = function.__module__
    vars(twin).update(vars(function))
    return twin
