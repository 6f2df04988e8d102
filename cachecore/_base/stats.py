"""The counts that every cache reports."""

import dataclasses
from typing import Any


def _added(default: Any) -> Any:
    return dataclasses.field(default=default, kw_only=True, compare=False)


@dataclasses.dataclass(frozen=True, slots=True)
class Stats:
    """A cache's counts at one moment, from its `stats()`. Immutable. Add two to get their totals.

    Attributes
    ----------
    hits : int
        Lookups that found their value, or waited for another caller to build it.
    misses : int
        Lookups that did not. In a cache that builds its values, this counts the builds: a caller
        that only waited, and then gave up or shared an error, is neither a hit nor a miss.
    evictions : int
        Entries dropped for room or age.
    entries : int
        Values that are stored now.
    bytes : int
        Their size, or 0 unless the cache has `max_bytes` or `weigh`. An invalidated kernel is
        not stored, although it may still be leased. In a pool with `max_bytes`, this is all that
        counts towards that bound: kernels that are loading, replaced or being disposed too.
    build_seconds : float
        The time that finished builds took together, those that failed included.
    build_failures : int
        Builds that raised an exception.
    waits : int
        Lookups that had to wait: for another caller's build, or in a pool for room or a copy.
    expirations : int
        The part of `evictions` that was for age.
    leases : int
        A pool's leases that are out now.
    uncached : int
        Values that were returned but not stored: too large, or in `memoize` not safe to reuse.
    store_hits : int
        The part of `hits` that came from a memoized function's store.
    store_failures : int
        Results that its store could not keep, and entries that it could not read.
    seconds_saved : float
        The time that it took to build what those hits found.
    refreshes : int
        Rebuilds that `refresh_after` has begun. They are neither hits nor misses.
    stale_hits : int
        The part of `hits` that `stale_if_error` served in place of an error.

    Notes
    -----
    Those after `bytes` are given by keyword, and `==` leaves them out.

    Examples
    --------
    >>> total = Stats(hits=2, misses=1) + Stats(hits=1)
    >>> total.hits, total.hit_rate
    (3, 0.75)
    """

    __module__ = "cachecore"

    hits: int = 0
    misses: int = 0
    evictions: int = 0
    entries: int = 0
    bytes: int = 0
    build_seconds: float = _added(0.0)
    build_failures: int = _added(0)
    waits: int = _added(0)
    expirations: int = _added(0)
    leases: int = _added(0)
    uncached: int = _added(0)
    store_hits: int = _added(0)
    store_failures: int = _added(0)
    seconds_saved: float = _added(0.0)
    refreshes: int = _added(0)
    stale_hits: int = _added(0)

    @property
    def hit_rate(self) -> float:
        """The share of lookups that hit, or 0.0 before the first."""
        lookups = self.hits + self.misses
        return self.hits / lookups if lookups else 0.0

    def __add__(self, other: "Stats") -> "Stats":
        """The sums of both objects' counts, field by field."""
        if not isinstance(other, Stats):
            return NotImplemented
        return Stats(**{name: getattr(self, name) + getattr(other, name) for name in _DEFAULTS})


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Stats)}


def _set_state(self: Stats, state: list[Any]) -> None:
    # A pickle is the list of the fields, and an old one ends early.
    for name, value in (_DEFAULTS | dict(zip(_DEFAULTS, state, strict=False))).items():
        object.__setattr__(self, name, value)


# Afterwards, because early releases of Python 3.11 overwrite one that the class defines.
Stats.__setstate__ = _set_state  # type: ignore[attr-defined]
