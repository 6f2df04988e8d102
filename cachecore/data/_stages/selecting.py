"""Stages that choose elements by their position."""

from cachecore.data import _iterators as readers
from cachecore.data._iterators import Indexing
from cachecore.data._stages import checks
from cachecore.data._stages.stage import INFINITE, UNKNOWN, Stage


class Take(Stage, tag="take"):
    fields = decides_order = ("count",)
    index_role = Indexing.PLAIN
    keeps_shapes = True

    count: int  # negative for all

    def __init__(self, input: Stage, count: int, name: str | None) -> None:
        self.define((input,), name, count=checks.integer(count, "count"))

    @property
    def compiled_reader(self) -> type[readers.Reader]:
        return readers.PassThroughReader if self.count < 0 else readers.TakeReader

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if self.count < 0 or total == UNKNOWN:
            return total
        return self.count if total == INFINITE else min(total, self.count)


class Stride(Stage, tag="stride"):
    """Leaves out `first` elements, and then `gap` after each one that it keeps.

    By itself it comes only from pickles of version 0.1, which had one tag for both subclasses.
    """

    compiled_reader = readers.StrideReader
    fields = decides_order = ("first", "gap")
    index_role = Indexing.SELECTS
    keeps_shapes = True

    first: int  # negative for all
    gap: int

    @property
    def operation(self) -> str:
        return "shard" if self.gap else "skip"

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if total < 0 or self.first < 0:
            return min(total, 0)
        return max(0, -((self.first - total) // (self.gap + 1)))


class Skip(Stride, tag="skip"):
    operation = "skip"

    def __init__(self, input: Stage, count: int, name: str | None) -> None:
        self.define((input,), name, first=checks.integer(count, "count"), gap=0)


class Shard(Stride, tag="shard"):
    operation = "shard"

    def __init__(self, input: Stage, num_shards: int, index: int, name: str | None) -> None:
        gap = checks.integer(num_shards, "num_shards", 1) - 1
        self.define((input,), name, first=checks.integer(index, "index", 0, gap), gap=gap)


class Repeat(Stage, tag="repeat"):
    compiled_reader = readers.RepeatReader
    fields = decides_order = ("count",)
    index_role = Indexing.PLAIN
    keeps_shapes = True

    count: int  # negative for no limit

    def __init__(self, input: Stage, count: int | None, name: str | None) -> None:
        count = -1 if count is None else checks.integer(count, "count")
        self.define((input,), name, count=count)

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if total == 0 or self.count == 0:
            return 0
        if self.count < 0:
            return INFINITE
        return total if total < 0 else total * self.count
