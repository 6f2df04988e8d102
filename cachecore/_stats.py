"""The counts that every cache reports."""

import dataclasses


@dataclasses.dataclass(frozen=True, slots=True)
class Stats:
    """A cache's counts at one moment, from its `stats()`. Immutable. Add two to get their totals.

    Attributes
    ----------
    hits : int
        Lookups that found their value, or waited for another thread to build it.
    misses : int
        Lookups that did not. In a cache that builds its values, this counts the builds.
    evictions : int
        Entries dropped for room or age.
    entries : int
        Values that are stored now.
    bytes : int
        Their size, or 0 unless the cache has `max_bytes` or `weigh`.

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

    @property
    def hit_rate(self) -> float:
        """The share of lookups that hit, or 0.0 before the first."""
        lookups = self.hits + self.misses
        return self.hits / lookups if lookups else 0.0

    def __add__(self, other: "Stats") -> "Stats":
        """The sums of both objects' counts, field by field."""
        if not isinstance(other, Stats):
            return NotImplemented
        return Stats(
            self.hits + other.hits,
            self.misses + other.misses,
            self.evictions + other.evictions,
            self.entries + other.entries,
            self.bytes + other.bytes,
        )
