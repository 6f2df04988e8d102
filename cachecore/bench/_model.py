"""What a case is, what it measured, and whether that meets its targets."""

import enum
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass


class BenchError(Exception):
    """A problem that the command reports in one line."""


class Role(enum.StrEnum):
    OURS = "ours"
    PEER = "peer"  # does the same job, so we can lose to it
    REFERENCE = "reference"  # a yardstick that does less, such as a bare lock
    FLOOR = "floor"


class Unit(enum.StrEnum):
    NS = "ns"
    MS = "ms"
    BYTES = "bytes"
    BUILDS = "builds"
    REQUESTS = "requests"
    KERNELS = "kernels"
    GROWTH = "times"
    HIT_RATE = "% hits"
    CORE = "% of a core"


class Kind(enum.StrEnum):
    SPEED = "speed"  # at least `bound` times as fast as another contender
    COST = "cost"  # at most `bound` times as slow as another contender
    AT_MOST = "at most"  # in the case's unit, for each contender of ours
    AT_LEAST = "at least"


@dataclass(frozen=True)
class Target:
    kind: Kind
    bound: float
    against: str | None = None  # for a ratio, None means the fastest peer
    free_threaded: bool | None = None  # the kind of interpreter it is set for; None means both


@dataclass(frozen=True)
class Row:
    """One contender's figures. Samples with the same index come from the same round."""

    name: str
    role: Role
    samples: Sequence[float]
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float | None:
        """Half the interquartile range, as a share of the median."""
        if len(self.samples) < 2 or not self.median:
            return None
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return (high - low) / 2 / abs(self.median)


@dataclass(frozen=True)
class Verdict:
    target: Target
    figure: float | None  # None: the contender that the target names did not run
    met: bool | None


@dataclass(frozen=True)
class Result:
    """A finished case. Its first row is ours, and ratios are taken against that row."""

    name: str
    title: str
    unit: Unit
    rows: Sequence[Row]
    targets: Sequence[Target] = ()
    threads: int = 1
    gil: bool = True

    @property
    def ours(self) -> Row:
        return self.rows[0]

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    def speedup(self, other: Row) -> float:
        """Our speed over `other`'s. Pairing by round cancels drift in the machine's speed."""
        pairs = zip(other.samples, self.ours.samples, strict=True)
        return statistics.median(theirs / ours for theirs, ours in pairs)

    def lead(self, other: Row) -> float:
        """Positive where we are better than `other`, in any unit."""
        if self.unit is Unit.NS:
            return self.speedup(other) - 1
        excess = self.ours.median - other.median
        return excess if self.unit is Unit.HIT_RATE else -excess

    @property
    def best_peer(self) -> Row | None:
        return min((row for row in self.rows if row.role is Role.PEER), key=self.lead, default=None)

    @property
    def lost_to(self) -> list[Row]:
        return [row for row in self.rows if row.role is Role.PEER and self.lead(row) < 0]

    @property
    def verdicts(self) -> list[Verdict]:
        return [self._judge(target) for target in self.targets]

    def _judge(self, target: Target) -> Verdict:
        if target.kind in (Kind.AT_MOST, Kind.AT_LEAST):
            worst = max if target.kind is Kind.AT_MOST else min
            figure = worst(row.median for row in self.rows if row.role is Role.OURS)
        else:
            other = self.row(target.against) if target.against else self.best_peer
            if other is None:
                return Verdict(target, None, None)
            figure = self.speedup(other) if target.kind is Kind.SPEED else 1 / self.speedup(other)
        is_minimum = target.kind in (Kind.SPEED, Kind.AT_LEAST)
        met = figure >= target.bound if is_minimum else figure <= target.bound
        return Verdict(target, figure, met)


@dataclass(frozen=True)
class Settings:
    rounds: int
    sample_ns: int  # how long a contender runs in each round, at least
    packages: frozenset[str]  # the optional packages that may be imported
    threads: int = 1
    many: int = 1_000_000  # entries or elements in the memory and growth cases


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    measure: Callable[[Settings], list[Row]]
    targets: Sequence[Target] = ()
    unit: Unit = Unit.NS
    needs: Sequence[str] = ()
    threads: int | None = None  # the default for --threads; None where it does not apply
    quick: bool = False
