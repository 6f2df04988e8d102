"""How the decorators' results look to a type checker: like the function, with more methods."""

from collections.abc import Callable
from functools import _CacheInfo
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from cachecore._stats import Stats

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
    def cache_info(self) -> _CacheInfo: ...
    def cache_clear(self) -> None: ...


# A checker can't tell a method from a static or class method here. Where the first parameter
# may be the class, or doesn't fit the instance, `__get__` gives up on the parameters.
class LruCached(Cached[P, R], Protocol[P, R]):
    def cache_parameters(self) -> dict[str, Any]: ...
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
    @property
    def name(self) -> str | None: ...
    def stats(self) -> Stats: ...
    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> bool: ...
    @overload
    def __get__(
        self: "Memoized[Concatenate[type[Instance], Rest], Result]",
        instance: None,
        owner: type[Instance],
        /,
    ) -> "Memoized[..., Result]": ...
    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None, /) -> Self: ...
    @overload
    def __get__(
        self: "Memoized[Concatenate[Instance, Rest], Result]",
        instance: Instance,
        owner: type[Any] | None = None,
        /,
    ) -> "Memoized[Rest, Result]": ...
    @overload
    def __get__(self, instance: Any, owner: type[Any] | None = None, /) -> "Memoized[..., R]": ...
