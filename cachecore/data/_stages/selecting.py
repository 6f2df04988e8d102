"""Stages that choose elements by their position."""

from typing import Any, ClassVar

from cachecore.data import _iterators as readers
from cachecore.data._failures import OF_ALL_RANKS, as_ending_pass
from cachecore.data._iterators import END_OF_SEQUENCE, Indexing, PythonReader, snapshot
from cachecore.data._stages import checks
from cachecore.data._stages.stage import INFINITE, UNKNOWN, PythonStage, Stage, Values
from cachecore.data._state.layout import in_order
from cachecore.errors import FailedPreconditionError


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

    @property
    def cuts_at(self) -> int | None:
        if self.shares_order and 0 <= self.count <= readers.LONGEST_LOOK:
            return self.count
        return None if self.count < 0 or 0 <= self.input.cardinality <= self.count else self.count

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if self.count < 0 or total == UNKNOWN:
            return total
        return self.count if total == INFINITE else min(total, self.count)


class WholeRounds(Take, tag="whole_rounds"):
    """What an even shard keeps of an input on the index path, whose length is sure."""

    operation = "take"
    compiled_reader = readers.WholeRoundsReader
    cuts_at = None

    def __init__(self, input: Stage, num_shards: int) -> None:
        self.define((input,), None, count=_end_of_rounds(input, num_shards, 0))

    def count_for(self, num_shards: int, given: int = 0) -> int:
        """Its count for so many shards, if they begin after `given` elements."""
        return _end_of_rounds(self.input, num_shards, given)


def _end_of_rounds(input: Stage, num_shards: int, given: int) -> int:
    total = max(input.cardinality, given)
    return min(total - (total - given) % num_shards, checks.INT64_MAX)


def _shard_as_written(arguments: Values) -> Values:
    if "gap" in arguments:
        return {"num_shards": arguments["gap"] + 1, "index": arguments["first"]}
    return {**arguments, "drop_remainder": True}


def shards_of(root: Stage) -> list[tuple[int, int]]:
    """The number of shards and the index, for each `shard` of a pipeline."""
    stages = [stage for stage in in_order(root) if stage.operation == "shard"]
    arguments = [_shard_as_written(stage.order_arguments()) for stage in stages]
    return [(each["num_shards"], each["index"]) for each in arguments]


class Stride(Stage, tag="stride"):
    """Leaves out `first` elements, and then `gap` after each one that it keeps.

    By itself it comes only from pickles of version 0.1, which had one tag for both subclasses.
    """

    compiled_reader = readers.StrideReader
    fields = decides_order = ("first", "gap")
    index_role = Indexing.SELECTS
    keeps_shapes = True
    spans_machines: ClassVar[bool] = True
    is_even: ClassVar[bool] = False  # whether it is a shard with `drop_remainder`
    first: int  # negative for all
    gap: int

    @property
    def operation(self) -> str:
        return "shard" if self.gap else "skip"

    @property
    def divides(self) -> bool:
        return self.gap > 0

    def as_written(self, order_arguments: Values) -> Values:
        is_skip = self.operation == "skip"
        return (
            {"count": order_arguments["first"]} if is_skip else _shard_as_written(order_arguments)
        )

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
        self.define((input,), name, first=index, gap=num_shards - 1)


class EvenStride(Shard, tag="even_stride"):
    """An even shard on the index path. Its input is endless, or has only whole rounds."""

    compiled_reader = readers.EvenStrideReader
    is_even = True

    @property
    def whole_rounds(self) -> WholeRounds | None:
        return self.input if isinstance(self.input, WholeRounds) else None


class EvenShard(PythonStage, tag="even_shard"):
    """Gives its element of a round only when every other shard has one too."""

    operation = "shard"
    fields = decides_order = ("num_shards", "index")
    holds_values = False  # It has one between two reads only after an error or Ctrl-C.
    rereads = True
    keeps_shapes = True
    lends = False
    spans_machines = True
    is_even = True
    whole_rounds = None
    num_shards: int
    index: int

    def __init__(self, input: Stage, num_shards: int, index: int, name: str | None) -> None:
        self.define((input,), name, num_shards=num_shards, index=index)

    @property
    def divides(self) -> bool:
        return self.num_shards > 1

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        return total if total < 0 else total // self.num_shards

    def as_written(self, order_arguments: Values) -> Values:
        return _shard_as_written(order_arguments)

    class Reader(PythonReader):
        def __init__(self, stage: "EvenShard") -> None:
            self.num_shards, self.index = stage.num_shards, stage.index
            self.seen, self.held = 0, None  # `seen` is negative for what other worlds have given

        def read(self) -> Any:
            while self.seen < self.num_shards:
                try:
                    element = self.read_input()
                except Exception as error:
                    vars(error)[OF_ALL_RANKS] = True
                    raise
                if element is END_OF_SEQUENCE:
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

    def check_may_end(self) -> None:
        """Is called when an endless one has had an empty pass."""
        for num_shards, index in shards_of(self):
            if num_shards > 1:
                message = (
                    f"repeat() has no element after shard({num_shards}, {index}), so this rank "
                    "would end while the others wait: repeat before the shard, or use fewer shards"
                )
                raise as_ending_pass(FailedPreconditionError(message))
