"""Stages that make batches, and the one that takes them apart."""

from typing import Any

from cachecore.data import _iterators as readers
from cachecore.data._elements.padding import Padder, check_padding_value
from cachecore.data._elements.specs import dimensions
from cachecore.data._failures import ends_pass
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader, is_keyed, map_leaves, snapshot
from cachecore.data._stages import checks, specs
from cachecore.data._stages.checks import INT64_MAX, MAX_PARALLEL_CALLS, Function
from cachecore.data._stages.stage import UNKNOWN, PythonStage, Stage, Values
from cachecore.errors import InvalidArgumentError

# The read-ahead of `map_and_batch` is a batch and two elements for each worker, in 64 bits.
_MAX_BATCH_SIZE = INT64_MAX - 2 * MAX_PARALLEL_CALLS


def _with_dicts(option: Any) -> Any:
    return map_leaves(lambda part: _with_dicts(dict(part)) if is_keyed(part) else part, option)


def checked_padder(shapes: Any, values: Any) -> Padder:
    shapes, values = _with_dicts(shapes), _with_dicts(values)
    map_leaves(lambda shape: dimensions(shape, "padded_shapes"), shapes)
    map_leaves(check_padding_value, values)
    return Padder(snapshot(shapes), snapshot(values))


class _Batching(Stage):
    decides_order = ("batch_size", "drop_remainder")

    batch_size: int
    drop_remainder: bool

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if total < 0:
            return total
        return total // self.batch_size if self.drop_remainder else -(-total // self.batch_size)

    def rows_per_element(self) -> int | None:
        return self.batch_size if self.drop_remainder else None


class Batch(_Batching, tag="batch"):
    """`batch`, and with the shapes and values of `padding`, `padded_batch`."""

    compiled_reader = readers.BatchReader
    lends = False
    fields = ("batch_size", "drop_remainder", "padding")

    padder: Padder | None

    def __init__(
        self,
        input: Stage,
        batch_size: int,
        drop_remainder: bool,
        name: str | None,
        padding: tuple[Any, Any] | None = None,
    ) -> None:
        self.define(
            (input,),
            name,
            padder=padding and checked_padder(*padding),
            batch_size=checks.integer(batch_size, "batch_size", 1, _MAX_BATCH_SIZE),
            drop_remainder=checks.flag(drop_remainder, "drop_remainder"),
        )

    @property
    def operation(self) -> str:
        return "batch" if self.padder is None else "padded_batch"

    def compute_spec(self, inputs: list[Any]) -> Any:
        spec = inputs[0] if self.padder is None else specs.padded(inputs[0], self.padder)
        return specs.batched(spec, self.rows_per_element())

    def save(self) -> Values:
        padding = self.padder and (self.padder.shapes, self.padder.values)
        return {**super().save(), "padding": padding}

    @classmethod
    def load(cls, fields: Values) -> Values:
        padding = fields.pop("padding")
        return {**fields, "padder": padding and Padder(*padding)}


class CollatedBatch(_Batching, PythonStage, tag="collated_batch"):
    """`batch` with a `collate_fn`."""

    operation = "batch"
    fields = ("batch_size", "drop_remainder", "function")
    lends = True
    holds_values = False  # It has rows between two reads only after an error or Ctrl-C.
    rereads = True
    spec_is_read = True

    function: Function

    def __init__(
        self, input: Stage, size: int, drop_remainder: bool, function: Function, name: str | None
    ) -> None:
        self.define(
            (input,),
            name,
            function=checks.function(function, "collate_fn"),
            batch_size=checks.integer(size, "batch_size", 1, _MAX_BATCH_SIZE),
            drop_remainder=checks.flag(drop_remainder, "drop_remainder"),
        )

    def rows_per_element(self) -> None:
        return None

    class Reader(PythonReader):
        def __init__(self, stage: "CollatedBatch") -> None:
            self.collate, self.size = self.bind(stage.function), stage.batch_size
            self.least = self.size if stage.drop_remainder else 1
            self.rows: list[Any] = []

        def read(self) -> Any:
            while len(self.rows) < self.size:
                if (row := self.read_input()) is END_OF_SEQUENCE:
                    break
                self.rows += [snapshot(row)]  # Its maker may write to it again.
                self.keep_input()
            if len(self.rows) < self.least:
                return END_OF_SEQUENCE
            try:
                batch = self.collate(self.rows[:])
            except Exception as error:
                self.rows = self.rows if ends_pass(error) else []
                raise
            self.rows = []
            return batch

        def save(self) -> Values:
            return {"rows": snapshot(self.rows)}

        def restore(self, state: Values) -> None:
            self.rows = state["rows"]


class MapAndBatch(_Batching, tag="map_and_batch"):
    compiled_reader = readers.MapAndBatchReader
    lends = False
    fields = ("batch_size", "drop_remainder", "function", "workers")
    spec_is_read = True

    def __init__(
        self,
        input: Stage,
        function: Function,
        batch_size: int,
        drop_remainder: bool,
        num_parallel_calls: int | None,
        name: str | None,
    ) -> None:
        if checks.is_awaited(checks.function(function, "map_func")):
            raise InvalidArgumentError("map_and_batch takes no async function: use map, then batch")
        self.define(
            (input,),
            name,
            function=function,
            workers=checks.parallel_calls(num_parallel_calls),
            batch_size=checks.integer(batch_size, "batch_size", 1, _MAX_BATCH_SIZE),
            drop_remainder=checks.flag(drop_remainder, "drop_remainder"),
        )


class Unbatch(Stage, tag="unbatch"):
    compiled_reader = readers.UnbatchReader
    lends = False

    def __init__(self, input: Stage, name: str | None) -> None:
        self.define((input,), name)

    def compute_cardinality(self) -> int:
        source, batches = self.input, self.input.cardinality
        if batches < 0:
            return batches
        while source.keeps_shapes:
            source = source.input
        rows = source.rows_per_element()
        return UNKNOWN if rows is None else batches * rows

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.unbatched(inputs[0])
