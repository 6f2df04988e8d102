"""Stages that put sequences side by side, or end to end."""

from collections.abc import Sequence
from typing import Any

from cachecore.data import _iterators as readers
from cachecore.data._iterators import Indexing, map_leaves
from cachecore.data._stages import checks, specs
from cachecore.data._stages.stage import INFINITE, UNKNOWN, Stage
from cachecore.errors import InvalidArgumentError


class Zip(Stage, tag="zip"):
    compiled_reader = readers.ZipReader
    fields = ("layout",)  # the structure of an element, with the inputs' positions for leaves
    index_role = Indexing.ZIPS

    layout: Any

    def __init__(self, args: tuple[Any, ...], datasets: Any, name: str | None) -> None:
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes datasets either by position or as datasets=")
        inputs: list[Stage] = []

        def position(dataset: object) -> int:
            inputs.append(checks.dataset(dataset, "each input of zip")._stage)
            return len(inputs) - 1

        layout = map_leaves(position, args[0] if len(args) == 1 else args or datasets)
        if not inputs:
            raise InvalidArgumentError("zip needs at least one dataset")
        self.define(tuple(inputs), name, layout=layout)

    @property
    def cuts_at(self) -> int | None:
        others: set[int] = {each.cardinality for each in self.inputs if not each.shares_order}
        if self.shares_order and (short := others & {*range(readers.LONGEST_LOOK + 1)}):
            return min(short)
        lengths = {source.cardinality for source in self.inputs}
        shortest = min((length for length in lengths if length >= 0), default=None)
        shards = {source.cardinality for source in self.inputs if source.shares_order}
        return None if shortest in shards or len(lengths) == 1 else shortest

    def compute_cardinality(self) -> int:
        counts: list[int] = [source.cardinality for source in self.inputs]
        if UNKNOWN in counts:
            return UNKNOWN
        return min((count for count in counts if count != INFINITE), default=INFINITE)

    def compute_spec(self, inputs: list[Any]) -> Any:
        return map_leaves(inputs.__getitem__, self.layout)


class Enumerate(Stage, tag="enumerate"):
    compiled_reader = readers.EnumerateReader
    fields = decides_order = ("start",)
    keeps_count = True

    def __init__(self, input: Stage, start: int, name: str | None) -> None:
        self.define((input,), name, start=checks.integer(start, "start"))

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.INTEGER, inputs[0]


class Concatenate(Stage, tag="concatenate"):
    compiled_reader = readers.ConcatenateReader
    joins_runs = True

    def __init__(self, input: Stage, dataset: object, name: str | None) -> None:
        self.define((input, checks.dataset(dataset, "dataset")._stage), name)

    def compute_cardinality(self) -> int:
        counts: list[int] = [source.cardinality for source in self.inputs]
        if INFINITE in counts:
            return INFINITE
        return UNKNOWN if UNKNOWN in counts else sum(counts)

    def spec_inputs(self) -> Sequence[Stage]:
        return [source for source in self.inputs if source.cardinality] or [self.input]

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.common(inputs)
