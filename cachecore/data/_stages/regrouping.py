"""Stages that put elements into windows, buckets, or batches of another size."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from functools import partial
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data._elements.arrays import KeyPath, one_integer, stack
from cachecore.data._elements.padding import Padder
from cachecore.data._failures import as_ending_pass, as_unignorable
from cachecore.data._iterators import (
    END_OF_SEQUENCE,
    DatasetBase,
    PythonReader,
    is_keyed,
    map_leaves,
    sliceable,
    snapshot,
)
from cachecore.data._specs import DatasetSpec
from cachecore.data._stages import batching, checks, inference, nesting, seeds, specs
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import PythonStage, Stage, Values
from cachecore.data._stages.structures import leaves_of, merge_leaves
from cachecore.errors import InvalidArgumentError


def _integers(values: Any, argument: str, least: int) -> list[int]:
    if not isinstance(values, Iterable):
        raise wrong_type(argument, "a list of integers", values)
    return [checks.integer(value, f"each of {argument}", least) for value in values]


class WindowElements(nesting.Window, tag="window_elements"):
    """One leaf of a window."""

    operation = "window"


class Windows(PythonStage, tag="window"):
    fields = decides_order = ("size", "shift", "stride", "drop_remainder")
    lends = False
    rereads = True

    size: int
    shift: int
    stride: int
    drop_remainder: bool

    def __init__(
        self,
        input: Stage,
        size: int,
        shift: int | None,
        stride: int,
        drop_remainder: bool,
        name: str | None,
    ) -> None:
        self.define(
            (input,),
            name,
            size=checks.integer(size, "size", 1),
            shift=checks.integer(size if shift is None else shift, "shift", 1),
            stride=checks.integer(stride, "stride", 1),
            drop_remainder=checks.flag(drop_remainder, "drop_remainder"),
        )

    @property
    def span(self) -> int:
        """The positions from the first element of a full window to its last."""
        return (self.size - 1) * self.stride + 1

    def compute_cardinality(self) -> int:
        total = self.input.cardinality
        if total < 0:
            return total
        starts = total - self.span + 1 if self.drop_remainder else total
        return max(0, -(-starts // self.shift))

    def compute_spec(self, inputs: list[Any]) -> Any:
        return map_leaves(DatasetSpec, inputs[0])

    class Reader(PythonReader):
        def __init__(self, stage: "Windows") -> None:
            self.stage, self.span = stage, stage.span
            # From the start of the next window: each element in a tuple, and for an error `()`.
            self.buffer: deque[tuple[Any, ...]] = deque()
            self.to_skip = 0

        def fill(self) -> None:
            while len(self.buffer) < self.span:
                try:
                    element = self.read_input()
                except Exception:
                    self.keep(())
                    raise
                if element is END_OF_SEQUENCE:
                    return
                self.keep((None if self.to_skip else snapshot(element),))

        def keep(self, entry: tuple[Any, ...]) -> None:
            if self.to_skip:
                self.to_skip -= 1
            else:
                self.buffer += [entry]
            self.keep_input()

        def read(self) -> Any:
            while True:
                self.fill()
                if len(self.buffer) < (self.span if self.stage.drop_remainder else 1):
                    return END_OF_SEQUENCE
                entries = list(islice(self.buffer, 0, None, self.stage.stride))
                window = END_OF_SEQUENCE
                try:
                    if all(entries):
                        window = merge_leaves(self.as_dataset, [entry[0] for entry in entries])
                except Exception:
                    self.move_on()
                    raise
                self.move_on()
                if window is not END_OF_SEQUENCE:
                    return window

        def move_on(self) -> None:
            shift = self.stage.shift
            rest = deque(islice(self.buffer, min(shift, len(self.buffer)), None))
            self.buffer, self.to_skip = rest, max(0, shift - len(self.buffer))

        def as_dataset(self, leaves: list[Any], path: KeyPath) -> Any:
            if all(map(is_keyed, leaves)) and len(set(map(frozenset, leaves))) == 1:
                return merge_leaves(self.as_dataset, list(map(dict, leaves)), path)
            keywords = {"elements": leaves, "copies": True}
            return self.dataset_of(WindowElements.from_keywords((), None, keywords, len(leaves)))

        def save(self) -> Values:
            return {"buffer": list(self.buffer), "to_skip": self.to_skip}

        def restore(self, state: Values) -> None:
            self.buffer, self.to_skip = deque(state["buffer"]), state["to_skip"]


def _rows(arrays: Any, start: int, stop: int | None) -> Any:
    return map_leaves(itemgetter(slice(start, stop)), arrays)


def _each_row(piece: Any) -> Any:
    if isinstance(piece, np.ma.MaskedArray):  # Its scalars would have no mask, or no dtype.
        return [piece[row, ...] for row in range(len(piece))]
    return piece


def _concatenated(pieces: list[Any], path: KeyPath) -> Any:
    """A new array of the rows of all, by the rules of `batch`."""
    first = pieces[0]
    if all(
        type(each) is np.ndarray and (each.dtype, each.shape[1:]) == (first.dtype, first.shape[1:])
        for each in pieces
    ):
        return np.concatenate(pieces)
    rows = [row for piece in pieces for row in _each_row(piece)]
    return stack(rows, path) if rows else first


class Rebatch(PythonStage, tag="rebatch"):
    fields = decides_order = ("batch_sizes", "drop_remainder")
    lends = False
    rereads = True

    batch_sizes: list[int]  # used in turn
    drop_remainder: bool

    def __init__(self, input: Stage, size: Any, drop_remainder: bool, name: str | None) -> None:
        if isinstance(size, Iterable) and getattr(size, "ndim", None) != 0:
            sizes = _integers(size, "batch_size", 0)
            if not any(sizes):
                raise InvalidArgumentError("batch_size must have a positive size")
        else:
            sizes = [checks.integer(size, "batch_size", 1)]
        drop_remainder = checks.flag(drop_remainder, "drop_remainder")
        self.define((input,), name, batch_sizes=sizes, drop_remainder=drop_remainder)

    def compute_spec(self, inputs: list[Any]) -> Any:
        size = self.batch_sizes[0]
        shapes = [getattr(leaf, "shape", None) for leaf in leaves_of(inputs[0])]
        divides = any(shape and shape[0] and size and shape[0] % size == 0 for shape in shapes)
        is_fixed = set(self.batch_sizes) == {size} and (self.drop_remainder or divides)
        return specs.with_rows(inputs[0], size if is_fixed else None)

    class Reader(PythonReader):
        def __init__(self, stage: "Rebatch") -> None:
            self.sizes, self.drop_remainder = stage.batch_sizes, stage.drop_remainder
            self.turn = 0
            self.pieces: list[tuple[Any, int]] = []  # nested arrays, and their number of rows

        def read(self) -> Any:
            size = self.sizes[self.turn]
            held = sum(map(itemgetter(1), self.pieces))
            # Even an empty batch needs a piece, to take its structure from.
            while held < size or not self.pieces:
                if (batch := self.read_input()) is END_OF_SEQUENCE:
                    if self.drop_remainder or not held:
                        return batch
                    return self.emit(held, held)
                arrays, rows = sliceable(batch)
                self.pieces += [(snapshot(arrays), rows)]  # Its maker may write to it again.
                self.keep_input()
                held += rows
            return self.emit(size, held)

        def emit(self, size: int, held: int) -> Any:
            *whole, (last, rows) = self.pieces
            cut = rows - (held - size)
            parts = [*(arrays for arrays, count in whole if count), _rows(last, 0, cut)]
            # A short batch is the last, so it leaves nothing from which to make an empty one.
            rest = [] if size < self.sizes[self.turn] else [(_rows(last, cut, None), held - size)]
            after = rest, (self.turn + 1) % len(self.sizes)
            try:
                batch = merge_leaves(_concatenated, parts)
            except Exception as error:
                self.pieces, self.turn = after
                as_unignorable(error)
                raise
            self.pieces, self.turn = after
            return batch

        def save(self) -> Values:
            return {"pieces": self.pieces, "turn": self.turn}

        def restore(self, state: Values) -> None:
            self.pieces, self.turn = state["pieces"], state["turn"]


class _BoundaryPadder(Padder):
    """Pads the open sizes to `size`. Where no shape says which those are, the first is."""

    def __init__(self, shapes: object, values: object, size: int) -> None:
        super().__init__(shapes, values)
        self.size = size

    def wanted_shape(self, path: KeyPath, rank: int) -> tuple[int | None, ...] | None:
        shape = super().wanted_shape(path, rank)
        if shape is None:
            return (self.size, *[None] * rank)[:rank]
        return tuple(self.size if size is None else size for size in shape)


class BucketByLength(nesting.GroupByWindow, tag="bucket_by_sequence_length"):
    """A `group_by_window` whose keys are the numbers of the buckets."""

    operation = "bucket_by_sequence_length"
    decides_order = ("boundaries", "batch_sizes", "drop_remainder")
    fields = ("key_func", *decides_order, "padding", "pads_to_boundary", *seeds.FIELDS)
    spec_is_read = False
    lends = False

    boundaries: list[int]
    batch_sizes: list[int]
    drop_remainder: bool
    padding: tuple[Any, Any] | None  # the shapes and the values
    pads_to_boundary: bool

    def __init__(
        self,
        input: Stage,
        function: Function,
        boundaries: Any,
        batch_sizes: Any,
        padding: tuple[Any, Any] | None,
        pads_to_boundary: bool,
        drop_remainder: bool,
        name: str | None,
    ) -> None:
        boundaries = _integers(boundaries, "bucket_boundaries", 0)
        batch_sizes = _integers(batch_sizes, "bucket_batch_sizes", 1)
        if len(batch_sizes) != len(boundaries) + 1:
            raise InvalidArgumentError(
                f"{len(boundaries)} bucket_boundaries need {len(boundaries) + 1} "
                f"bucket_batch_sizes, not {len(batch_sizes)}"
            )
        if any(low > high for low, high in pairwise(boundaries)):
            raise InvalidArgumentError(f"bucket_boundaries must rise: {boundaries}")
        pads_to_boundary = checks.flag(pads_to_boundary, "pad_to_bucket_boundary")
        if padding is not None:
            shapes, values = padding
            if shapes is None and pads_to_boundary:
                shapes = _declared_shapes(input)
            padder = batching.checked_padder(shapes, values)
            padding = padder.shapes, padder.values
        fields = {
            "key_func": checks.function(function, "element_length_func"),
            "boundaries": boundaries,
            "batch_sizes": batch_sizes,
            "drop_remainder": checks.flag(drop_remainder, "drop_remainder"),
            "padding": padding,
            "pads_to_boundary": pads_to_boundary and padding is not None,
        }
        self.define((input,), name, **self.load(fields))

    @classmethod
    def load(cls, fields: Values) -> Values:
        """The fields, and the keywords that the reader of `group_by_window` needs beside them."""
        functions = {
            "reduce_func": partial(_batch_of_bucket, fields),
            "window_size_func": fields["batch_sizes"].__getitem__,
        }
        return {**super().load(fields), **functions, "window_size": None}

    def key_from(self, result: Any, element: Any) -> int:
        length = one_integer(result, "element_length_func")
        bucket = bisect_right(self.boundaries, length)
        if self.pads_to_boundary and bucket == len(self.boundaries):
            raise InvalidArgumentError(
                f"pad_to_bucket_boundary needs a boundary above the length {length}, "
                f"but bucket_boundaries are {self.boundaries}"
            )
        if self.pads_to_boundary and self.padding and self.padding[0] is None:
            _check_are_sequences(element, length)
        return bucket

    def compute_spec(self, inputs: list[Any]) -> Any:
        spec = inputs[0] if self.padding is None else specs.padded(inputs[0], Padder(*self.padding))
        return specs.batched(spec, None)


def _check_are_sequences(element: Any, length: int) -> None:
    """Without shapes every leaf is padded along its first axis, which is wrong for a label."""
    spec = specs.of_value(element, has_sizes=True)
    shapes = [tuple(leaf.shape) for leaf in leaves_of(spec) if getattr(leaf, "shape", None)]
    sizes = {shape[0] for shape in shapes} | {length for shape in shapes if len(shape) > 1}
    if len(sizes) > 1:
        raise as_ending_pass(
            InvalidArgumentError(
                f"pad_to_bucket_boundary cannot tell which sizes to pad in an element of length "
                f"{length} with the shapes {shapes}: give padded_shapes, with None for those"
            )
        )


def _declared_shapes(stage: Stage) -> Any:
    spec = inference.derived_spec(stage)
    if spec is NotImplemented:
        return None
    spec = specs.reshaped(spec, tuple)
    return map_leaves(lambda leaf: None if leaf.shape is None else list(leaf.shape), spec)


def _batch_of_bucket(fields: Values, bucket: int, window: DatasetBase) -> DatasetBase:
    if type(bucket) is not int or not 0 <= bucket < len(fields["batch_sizes"]):
        raise InvalidArgumentError("the state of bucket_by_sequence_length is damaged")
    padder = fields["padding"] and Padder(*fields["padding"])
    if fields["pads_to_boundary"]:
        padder = _BoundaryPadder(padder.shapes, padder.values, fields["boundaries"][bucket] - 1)
    stage = batching.Batch.__new__(batching.Batch)  # Its arguments have been checked.
    size, drop = fields["batch_sizes"][bucket], fields["drop_remainder"]
    stage.define((window._stage,), None, padder=padder, batch_size=size, drop_remainder=drop)
    return window._from_stage(stage)
