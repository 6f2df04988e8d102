"""Stages that choose elements by their position."""

from typing import Any

from cachecore.data import _iterators as readers
from cachecore.data._iterators import END_OF_SEQUENCE, Indexing, PythonReader, snapshot
from cachecore.data._stages import checks
from cachecore.data._stages.stage import INFINITE, UNKNOWN, PythonStage, Stage, Values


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


def shard_stage(
    input: Stage, num_shards: int, index: int, drop_remainder: bool, name: str | None
) -> Stage:
    """The kind of shard that the arguments ask for."""
    if not checks.flag(drop_remainder, "drop_remainder"):
        return Shard(input, num_shards, index, name)
    stage = EvenShard(input, num_shards, index, name)
    if not input.indexing:
        return stage
    # On the index path the length is sure, so nothing has to be fetched only to be counted.
    if input.cardinality >= 0:
        input = Take(input, min(stage.cardinality * stage.num_shards, checks.INT64_MAX), None)
    return Shard(input, num_shards, index, name)


class EvenShard(PythonStage, tag="even_shard"):
    """Gives its element of a round only when every other shard has one too."""

    operation = "shard"
    fields = decides_order = ("num_shards", "index")
    holds_values = False  # It has one between two reads only after an error or Ctrl-C.
    rereads = True
    keeps_shapes = True

    num_shards: int
    index: int

    def __init__(self, input: Stage, num_shards: int, index: int, name: str | None) -> None:
        num_shards = checks.integer(num_shards, "num_shards", 1)
        index = checks.integer(index, "index", 0, num_shards - 1)
        self.define((input,), name, num_shards=num_shards, index=index)

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        return total if total < 0 else total // self.num_shards

    class Reader(PythonReader):
        def __init__(self, stage: "EvenShard") -> None:
            self.num_shards, self.index = stage.num_shards, stage.index
            self.seen, self.held = 0, None

        def read(self) -> Any:
            while self.seen < self.num_shards:
                if (element := self.read_input()) is END_OF_SEQUENCE:
                    return element
                if self.seen == self.index:
                    self.held = snapshot(element)  # Its maker may write to it again.
                self.seen += 1
                self.keep_input()
            element, self.seen, self.held = self.held, 0, None
            return element

        def save(self) -> Values:
            return {"seen": self.seen, "held": snapshot(self.held)}

        def restore(self, state: Values) -> None:
            self.seen, self.held = state["seen"], state["held"]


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
