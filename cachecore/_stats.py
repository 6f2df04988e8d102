"""The counts that every cache reports."""

import dataclasses


@dataclasses.dataclass(frozen=True, slots=True)
class Stats:
    """A cache's counts at one moment. Add two to get their totals."""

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
        if not isinstance(other, Stats):
            return NotImplemented
        return Stats(
            self.hits + other.hits,
            self.misses + other.misses,
            self.evictions + other.evictions,
            self.entries + other.entries,
            self.bytes + other.bytes,
        )
