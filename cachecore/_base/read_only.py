"""The lists, dicts and sets that stand in for large ones in a memoized result.

Callers share them, so they refuse writes. Whatever is made from one is plain: a copy, a pickle, and
what a call of its class gives.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

_Class = TypeVar("_Class", bound=type)


def _refusing(methods: str) -> Callable[[_Class], _Class]:
    def decorate(cls: _Class) -> _Class:
        plain: Any = cls.__base__

        def refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
            raise TypeError(
                f"this {plain.__name__} is read-only, because it is part of a large memoized "
                f"result that all callers share. Change a copy of it, or use memoize(copy=True)"
            )

        def make_plain(cls: type, /, *args: object, **kwargs: object) -> object:
            return plain(*args, **kwargs)

        for name in ("__init__", *methods.split()):
            setattr(cls, name, refuse)
        cls.__new__ = staticmethod(make_plain)  # type: ignore[assignment,method-assign]
        return cls

    return decorate


@_refusing(
    "__setitem__ __delitem__ __iadd__ __imul__ append clear extend insert pop remove reverse sort"
)
class ReadOnlyList(list[Any]):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


@_refusing("__setitem__ __delitem__ __ior__ clear pop popitem setdefault update")
class ReadOnlyDict(dict[Any, Any]):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


@_refusing(
    "__iand__ __ior__ __isub__ __ixor__ add clear difference_update discard intersection_update "
    "pop remove symmetric_difference_update update"
)
class ReadOnlySet(set[Any]):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return set, (list(self),)

    def __repr__(self) -> str:
        return repr(set(self))
