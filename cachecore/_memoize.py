"""The `memoize` decorator: what it reads from a function, and how the result is pickled."""

import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from cachecore import _core, _registry
from cachecore._checks import as_bound, as_seconds, check_callable, check_text, wrong_type

P = ParamSpec("P")
R = TypeVar("R")

if TYPE_CHECKING:
    from cachecore._protocols import Memoized

_SCRIPTS = ("__main__", "__mp_main__")
_PORTABLE = "._portable"


@overload
def memoize(
    maxsize: Callable[P, R],
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
) -> "Memoized[P, R]": ...
@overload
def memoize(
    maxsize: int | None = 1024,
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
) -> "Callable[[Callable[P, R]], Memoized[P, R]]": ...
def memoize(
    maxsize: Any = 1024,
    *,
    max_bytes: int | None = None,
    ttl: float | None = None,
    copy: bool = False,
    name: str | None = None,
) -> Any:
    """Cache a function's results by the exact content of its arguments, NumPy arrays included.

    Lists, sets and dicts may be arguments too. Types count, so `1` and `1.0` are different calls,
    while `f(1)` and `f(x=1)` are the same. When threads make the same call together, one runs the
    function and the others wait. An exception is not stored.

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
        Whether each caller gets writable copies of the arrays and containers in a result. Otherwise
        callers share them: arrays are read-only, and lists and dicts must not be changed.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Returns
    -------
    callable
        A decorator, or with a bare `@memoize` its result: the function with `invalidate`, `stats`,
        `cache_info`, `cache_clear` and `__wrapped__`.

    Raises
    ------
    TypeError
        If the function is `async def` or a generator. A call raises it for an argument that can't
        be a key, such as an iterator, an array of objects, or a PyTorch or JAX tensor.
    InvalidArgumentError
        If `maxsize`, `max_bytes` or `ttl` is negative.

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
    settings = {
        "maxsize": 1024 if is_bare else as_bound(maxsize, "maxsize"),
        "max_bytes": as_bound(max_bytes, "max_bytes"),
        "ttl": as_seconds(ttl, "ttl"),
        "copy": copy,
        "name": name,
    }

    def decorate(function: Any) -> Any:
        _check_function(function)
        spec = _Spec(function, _registry.new_token(), settings)
        memoized = spec.make()
        _registry.register(spec.token, memoized)
        return memoized

    return decorate(maxsize) if is_bare else decorate


def _check_function(function: Any) -> None:
    if isinstance(function, classmethod | staticmethod):
        raise TypeError(f"put @memoize below @{type(function).__name__}, not above it")
    check_callable(function, "the function")
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(body) for test in tests for body in (function, type(function).__call__)):
        raise TypeError(
            "memoize can't cache an async or generator function: its result works only once"
        )


class _Spec:
    """All that the core needs to make a Memoized: for the function, or for one instance."""

    def __init__(self, function: Any, token: str, settings: dict[str, Any]) -> None:
        self.function = function
        self.token = token
        self.settings = settings
        self.qualname: str = getattr(function, "__qualname__", "").removesuffix(_PORTABLE)
        # A wrapper may pass its arguments on in another way than it got them.
        parameters = _named_parameters(function, follow_wrapped=False)
        self.signature = _signature(parameters)
        takes_instance = bool(parameters) and parameters[0].kind != inspect.Parameter.KEYWORD_ONLY
        self.method_signature = _signature(parameters[takes_instance:])
        # Under @property, nothing else tells us that this is a method.
        shown = _named_parameters(function, follow_wrapped=True)
        is_in_class = self.qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        self.is_method = is_in_class and [p.name for p in shown[:1]] == ["self"]

    def is_defined_in(self, owner: type) -> bool:
        return not inspect.ismethod(self.function) and (
            self.qualname.rpartition(".")[0] == owner.__qualname__
        )

    def make(self) -> Any:
        memoized: Any = _core.Memoized(self)
        functools.update_wrapper(memoized, self.function)
        if self.qualname:
            memoized.__qualname__ = self.qualname
        if isinstance(self.function, types.FunctionType) and self.function.__module__ in _SCRIPTS:
            memoized._portable = _renamed(self.function, self.qualname + _PORTABLE)
        return memoized

    def reduce(self, memoized: Any) -> str | tuple[Any, ...]:
        function = self.function
        if _look_up(function, self.qualname) is memoized:
            if function.__module__ not in _SCRIPTS:
                return self.qualname
            # A worker may have no copy of the script, so we send the function and let the pickler
            # choose how. Plain pickle goes by name, and the function's own now leads to `memoized`.
            function = getattr(memoized, "_portable", function)
        return _restore, (self.token, function, self.settings)


# Stored pickles name this function and have these arguments.
def _restore(token: str, function: Any, settings: dict[str, Any]) -> Any:
    def make() -> Any:
        owner = _look_up(function, getattr(function, "__qualname__", "").removesuffix(_PORTABLE))
        if getattr(owner, "_portable", None) is function:
            return owner  # This process ran the script too.
        return _Spec(function, token, settings).make()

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


def _named_parameters(function: Any, *, follow_wrapped: bool) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function, follow_wrapped=follow_wrapped).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _signature(parameters: list[inspect.Parameter]) -> _core.CallSignature:
    return _core.CallSignature(
        [p.name for p in parameters],
        {p.name: p.default for p in parameters if _is_constant(p.default)},
        sum(p.kind == p.POSITIONAL_ONLY for p in parameters),
        sum(p.kind != p.KEYWORD_ONLY for p in parameters),
    )


def _is_constant(default: Any) -> bool:
    """Whether leaving the argument out is for ever the same as passing this value."""
    if type(default) is tuple:
        return all(map(_is_constant, default))
    if isinstance(default, type | enum.Enum):
        return default is not inspect.Parameter.empty
    return default is None or type(default) in (bool, int, float, complex, str, bytes)
