"""A bounded mapping whose entries may expire."""

from collections.abc import (
    Callable,
    Hashable,
    ItemsView,
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from types import EllipsisType
from typing import Any, TypeVar, cast

from cachecore import _core
from cachecore._base.checks import Duration, as_bound, as_seconds, check_callable, check_flag
from cachecore._base.removal import RemovalCause
from cachecore._mixins import Described
from cachecore._process.pickling import OnePerProcess, restore
from cachecore.errors import FailedPreconditionError

__all__ = ["Cache", "RemovalCause"]

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")
_ABSENT = object()


@_core.adopt_methods("get", "set", "get_or_create", "get_many")
class Cache(
    _core.MappingCache[_Key, _Value], Described, OnePerProcess, MutableMapping[_Key, _Value]
):
    """A mapping with bounds and expiry, which threads and tasks may share.

    Keys are hashable, and are matched as in a dict. Values are stored as they are.
    Those in steady use survive a stream of one-off keys. Iteration is over a snapshot,
    and neither it nor `in` counts as a use.

    Unpickled in another process, it is that process's own cache with the same settings, and starts
    empty, as a deep copy does.

    Parameters
    ----------
    maxsize : int or None, default 1024
        How many values to keep. None lifts the bound.
    max_bytes : int, optional
        A bound on the total weight. A value that is heavier by itself is not kept.
    weigh : callable, optional
        `weigh(value)` returns its bytes, an int. Without it, `max_bytes` goes by our estimate of
        the memory of the key and the value.
    ttl : float, optional
        For how many seconds a value is valid from when it is stored, unless it is given a lifetime
        of its own.
    idle_ttl : float, optional
        For how many seconds a value may go unused, whatever its lifetime.
    on_remove : callable, optional
        `on_remove(key, value, cause)` is called once for each value that leaves, with a
        `RemovalCause`. It may be async. Somebody may still be using the value: what must be closed
        belongs in a `KernelPool`.
    share_errors : bool, default False
        Whether those who waited for a failed build get its exception, instead of trying again.
    background : bool, default False
        Whether a shared thread notices expiry on time, and reports what is evicted, expired or
        replaced. Otherwise the call that notices does.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If a bound or a lifetime is negative.

    Examples
    --------
    >>> cache = Cache(100, ttl=60, on_remove=lambda key, value, cause: print(value, cause.name))
    >>> cache["user"] = "old"
    >>> cache["user"] = "new"
    old REPLACED
    >>> cache.pop("user")
    new REMOVED
    'new'
    """

    __slots__ = ("_arrived_with", "_settings", "_token")

    def __init__(
        self,
        maxsize: int | None = 1024,
        *,
        max_bytes: int | None = None,
        weigh: Callable[[_Value], int] | None = None,
        ttl: Duration | None = None,
        idle_ttl: Duration | None = None,
        on_remove: Callable[[_Key, _Value, RemovalCause], object] | None = None,
        share_errors: bool = False,
        background: bool = False,
        name: str | None = None,
    ) -> None:
        check_callable(weigh, "weigh", optional=True)
        check_callable(on_remove, "on_remove", optional=True)
        check_flag(share_errors, "share_errors")
        check_flag(background, "background")
        settings: dict[str, Any] = {
            "maxsize": as_bound(maxsize, "maxsize"),
            "max_bytes": as_bound(max_bytes, "max_bytes"),
            "weigh": weigh,
            "ttl": as_seconds(ttl, "ttl"),
            "idle_ttl": as_seconds(idle_ttl, "idle_ttl"),
            "on_remove": on_remove,
            "share_errors": share_errors,
            "background": background,
            "name": name,
        }
        self._open_with(settings)
        if on_remove is None:  # Otherwise its end is not to wait for the collector.
            _core.defer_if_global(self)

    @property
    def maxsize(self) -> int | None:
        """How many values it keeps at most, or None if there is no such bound."""
        maxsize: int | None = self._settings["maxsize"]
        return maxsize

    def remove_where(self, predicate: Callable[[_Key], object]) -> int:
        """Remove the keys for which a function is true. Builds of them are not stored.

        Other threads go on while it looks through the keys.

        Parameters
        ----------
        predicate : callable
            It takes a key. If it raises, what has been removed by then stays removed.

        Returns
        -------
        int
            How many values were removed.

        Examples
        --------
        >>> cache = Cache()
        >>> cache.update({("acme", "plan"): 1, ("other", "plan"): 2})
        >>> cache.remove_where(lambda key: key[0] == "acme"), list(cache)
        (1, [('other', 'plan')])
        """
        check_callable(predicate, "predicate")
        self.pop(cast(_Key, _ABSENT), None)  # So that workers follow, also if nothing matches.
        count, cursor = 0, None
        while cursor != 0:
            keys, cursor = self._scan(cursor or 0)
            count += sum(self.pop(key, _ABSENT) is not _ABSENT for key in keys if predicate(key))
        return count

    def resize(
        self,
        maxsize: int | EllipsisType | None = ...,
        *,
        max_bytes: int | EllipsisType | None = ...,
    ) -> None:
        """Change the bounds, and evict what no longer fits.

        Parameters
        ----------
        maxsize, max_bytes : int or None, optional
            None lifts a bound. One that is left out stays as it is.

        Raises
        ------
        FailedPreconditionError
            If it is given a `max_bytes`, and was made with neither that nor `weigh`.
        """
        self._resize(maxsize, max_bytes)
        bounds = {"maxsize": maxsize, "max_bytes": max_bytes}
        self._settings |= {name: as_bound(it, name) for name, it in bounds.items() if it is not ...}

    def items(self) -> ItemsView[_Key, _Value]:
        """A view of the keys and values. Each pass over it takes a snapshot, and uses none."""
        return _Items(self)

    def values(self) -> ValuesView[_Value]:
        """A view of the values. Each pass over it takes a snapshot, and uses none."""
        return _Values(self)

    def __eq__(self, other: object) -> bool:
        """Whether another mapping has the same keys, with equal values."""
        if not isinstance(other, Mapping):
            return NotImplemented
        ours = self._items()
        return len(ours) == len(other) and dict(ours) == dict(other.items())

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self, "_token"):
            raise FailedPreconditionError("a Cache whose __init__ has not run can't be pickled")
        return self._reduce()


# The standard views look each key up, which would count as a use, and fail if it has just gone.
class _Items(ItemsView[_Key, _Value]):
    __slots__ = ()
    _mapping: Cache[_Key, _Value]

    def __iter__(self) -> Iterator[tuple[_Key, _Value]]:
        return iter(self._mapping._items())

    def __contains__(self, item: Any) -> bool:
        key, value = item
        found = self._mapping._peek(key, _ABSENT)
        return found is not _ABSENT and (found is value or bool(found == value))


class _Values(ValuesView[_Value]):
    __slots__ = ()
    _mapping: Cache[Any, _Value]

    def __iter__(self) -> Iterator[_Value]:
        return iter([value for _, value in self._mapping._items()])

    def __contains__(self, value: object) -> bool:
        return any(stored is value or stored == value for stored in self)


_restore = restore  # Stored pickles name it.
