"""How the decorators' results look to a type checker: like the function, with more methods.

Editors show these docstrings, so a test holds them equal to those of the compiled classes.
"""

from collections.abc import Callable, Coroutine, Iterable
from functools import _CacheInfo
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from cachecore._base.stats import Stats
from cachecore._memoize.explain import Explanation

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R", covariant=True)
Result = TypeVar("Result")
Instance = TypeVar("Instance")


class Cached(Protocol[P, R]):
    __name__: str
    __qualname__: str

    @property
    def __wrapped__(self) -> Callable[P, R]: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


# A checker can't tell a method from a static or class method here. Where the first parameter
# may be the class, or doesn't fit the instance, `__get__` gives up on the parameters.
class LruCached(Cached[P, R], Protocol[P, R]):
    """A function under `lru_cache` or `cache`. `__wrapped__` is the original."""

    def cache_parameters(self) -> dict[str, Any]:
        """A new dict of the cache's `maxsize` and `typed`."""

    def cache_info(self) -> _CacheInfo:
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as a named tuple."""

    def cache_clear(self) -> None:
        """Drop all results and zero the counts."""

    @overload
    def __get__(
        self: "LruCached[Concatenate[type[Instance], Rest], Result]",
        instance: None,
        owner: type[Instance],
        /,
    ) -> "LruCached[..., Result]": ...
    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None, /) -> Self: ...
    @overload
    def __get__(
        self: "LruCached[Concatenate[Instance, Rest], Result]",
        instance: Instance,
        owner: type[Any] | None = None,
        /,
    ) -> "LruCached[Rest, Result]": ...
    @overload
    def __get__(self, instance: Any, owner: type[Any] | None = None, /) -> "LruCached[..., R]": ...


class Memoized(Cached[P, R], Protocol[P, R]):
    """A function under `memoize`. `__wrapped__` is the original."""

    @property
    def name(self) -> str | None:
        """The label of the cache in metrics, or None if it was given none."""

    def stats(self) -> Stats:
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`.

        On a method reached through its class, they are those of all instances together.
        """

    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Forget the result of one call, so that the next such call runs the function.

        If that call is running now, its result is not stored. A NumPy scalar or a member of an enum
        also stands for the plain number or string, and the other way round.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments. A method reached through its class takes the instance first. A
            batched function forgets each item.

        Returns
        -------
        bool
            Whether a result was stored.

        Raises
        ------
        TypeError
            If the arguments don't fit the function's parameters.

        Examples
        --------
        >>> @memoize
        ... def square(x):
        ...     return x * x
        >>> square(3)
        9
        >>> square.invalidate(3), square.invalidate(3)
        (True, False)
        """

    def invalidate_where(self, /, **arguments: Any) -> int:
        """Forget every call that has these arguments, whatever its others are.

        Calls that are running now are not stored. Values match as for `invalidate`. Other threads
        go on while it looks through the entries.

        Parameters
        ----------
        **arguments
            Values by the names of parameters. For that of a batch, a list of the items to forget.

        Returns
        -------
        int
            How many results were stored.

        Raises
        ------
        TypeError
            If none is given, or one is unknown or ignored, or the function has a `key`.

        Examples
        --------
        >>> @memoize
        ... def setting(tenant, name):
        ...     return f"{name} of {tenant}"
        >>> _ = setting("acme", "plan"), setting("acme", "theme"), setting("other", "plan")
        >>> setting.invalidate_where(tenant="acme")
        2
        """

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """Say whether a call would hit, and if not why. It runs nothing, and counts as no use.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments, as for `invalidate`.

        Returns
        -------
        Explanation
            Its `hit` is a bool, and its `str` the reason. With a store, that also lists what is
            tracked and what is not.

        Examples
        --------
        >>> @memoize
        ... def power(x, n):
        ...     return x**n
        >>> _ = power(3, 2)
        >>> print(power.explain(3, 4))
        power would miss: it differs from a cached call in argument 'n'
        """

    def cache_parameters(self) -> dict[str, Any]:
        """A new dict of the options that it was made with, and its bounds as they are now."""

    def resize(self, maxsize: int | None = ..., *, max_bytes: int | None = ...) -> None:
        """Change the bounds on its memory, and evict what no longer fits.

        On a method reached through its class, it does so for all instances, and for later ones.

        Parameters
        ----------
        maxsize, max_bytes : int or None, optional
            None lifts a bound. One that is left out stays as it is.

        Raises
        ------
        FailedPreconditionError
            If it is given a `max_bytes`, and was made with neither that nor `weigh`.
        """

    def cache_info(self) -> _CacheInfo:
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as functools' named tuple."""

    def cache_clear(self) -> None:
        """Drop all results, those in its store too, and zero the counts.

        On a method reached through its class, it does so for all instances.
        """


# A checker can't see whether a function will be a method, so we go by its first parameter's name.


class TakesSelf(Protocol[P, R]):
    def __call__(_, /, self: Any, *args: P.args, **kwargs: P.kwargs) -> R: ...


class TakesClass(Protocol[P, R]):
    def __call__(_, /, cls: Any, *args: P.args, **kwargs: P.kwargs) -> R: ...


class BoundMethod(Protocol[P, R]):
    """A memoized method of an instance. It lists no members, so a plain one can override it."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def __getattribute__(self, name: str, /) -> Any: ...


class Method(Protocol[P, R]):
    """The same, reached through its class."""

    def __call__(self, instance: Any, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def __getattribute__(self, name: str, /) -> Any: ...
    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> BoundMethod[P, R]: ...


class ClassMethod(Protocol[P, R]):
    """A memoized function under `@classmethod`."""

    def __call__(self, cls: Any, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def __getattribute__(self, name: str, /) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Memoized[P, R]: ...


class Decorator(Protocol):
    """What `memoize(...)` gives."""

    @overload
    def __call__(self, function: TakesSelf[P, Result], /) -> Method[P, Result]: ...
    @overload
    def __call__(self, function: TakesClass[P, Result], /) -> ClassMethod[P, Result]: ...
    @overload
    def __call__(self, function: Callable[P, Result], /) -> Memoized[P, Result]: ...


_Rows = Coroutine[Any, Any, Iterable[Result]]
_List = Coroutine[object, None, list[Result]]


class BatchDecorator(Protocol):
    """What `memoize(batched=True)` gives: the caller of its result gets a list."""

    @overload
    def __call__(self, function: TakesSelf[P, _Rows[Result]], /) -> Method[P, _List[Result]]: ...
    @overload
    def __call__(self, function: TakesSelf[P, Iterable[Result]], /) -> Method[P, list[Result]]: ...
    @overload
    def __call__(self, fn: TakesClass[P, _Rows[Result]], /) -> ClassMethod[P, _List[Result]]: ...
    @overload
    def __call__(self, fn: TakesClass[P, Iterable[Result]], /) -> ClassMethod[P, list[Result]]: ...
    @overload
    def __call__(self, function: Callable[P, _Rows[Result]], /) -> Memoized[P, _List[Result]]: ...
    @overload
    def __call__(self, function: Callable[P, Iterable[Result]], /) -> Memoized[P, list[Result]]: ...
