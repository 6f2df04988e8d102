"""Sources whose elements are numbers, or are in memory already."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from cachecore.data import _iterators as readers
from cachecore.data._elements.arrays import as_array, cast, detached, from_library
from cachecore.data._elements.rows import as_rows
from cachecore.data._elements.specs import numpy_dtype
from cachecore.data._iterators import (
    Indexing,
    fingerprint,
    is_keyed,
    map_leaves,
    sliceable,
    snapshot,
)
from cachecore.data._specs import TensorSpec
from cachecore.data._stages import checks, specs
from cachecore.data._stages.stage import Stage
from cachecore.data._stages.structures import leaves_of
from cachecore.errors import InvalidArgumentError

_SCALARS = frozenset({bool, int, float, str, bytes})


def _checked_range(args: tuple[int, ...]) -> range:
    if not 1 <= len(args) <= 3:
        raise InvalidArgumentError(f"range takes 1 to 3 integers, not {len(args)}")
    numbers = [checks.integer(number, "each argument of range") for number in args]
    if len(numbers) == 3 and numbers[2] == 0:
        raise InvalidArgumentError("the step of range must not be 0")
    return range(*numbers)


def _length(span: range) -> int:
    """`len`, for a range that may be longer than `sys.maxsize`."""
    return -((span.start - span.stop) // span.step) if span else 0


class Range(Stage, tag="range"):
    compiled_reader = readers.RangeReader
    decides_order = ("start", "step", "count")
    fields: ClassVar[tuple[str, ...]] = decides_order
    index_role = Indexing.PLAIN

    count: int

    def __init__(self, args: tuple[int, ...], name: str | None) -> None:
        span = _checked_range(args)
        self.define((), name, start=span.start, step=span.step, count=_length(span))

    def compute_cardinality(self) -> int:
        return self.count

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.INTEGER


class TypedRange(Range, tag="typed_range"):
    operation = "range"
    compiled_reader = readers.TypedRangeReader
    fields = ("start", "step", "count", "dtype")

    dtype: np.dtype[Any]

    def __init__(self, args: tuple[int, ...], output_type: Any, name: str | None) -> None:
        span, dtype = _checked_range(args), numpy_dtype(output_type, "output_type")
        if dtype.kind not in "iuf":
            raise InvalidArgumentError(f"output_type must be a type of real numbers, not {dtype}")
        cast(np.array([*span[:1], *span[-1:]]), dtype, "the range")
        count = _length(span)
        self.define((), name, start=span.start, step=span.step, count=count, dtype=dtype)

    def compute_spec(self, inputs: list[Any]) -> Any:
        return TensorSpec((), self.dtype)


def _private_copy(leaf: Any, convert: Callable[[Any], Any] = as_array) -> Any:
    """A leaf that later writes by the caller don't reach. Lists and tensors become arrays."""
    if type(leaf) in _SCALARS:
        return leaf
    if isinstance(leaf, np.ndarray):
        if not leaf.flags.writeable:
            return detached(leaf, snapshot)
        if type(leaf) is not np.ndarray:
            return leaf if isinstance(leaf, np.memmap) else snapshot(leaf)
        array = leaf.copy()  # in C order, which keeps each row together
    elif isinstance(leaf, list):
        array = convert(leaf)
        if not isinstance(array, np.ndarray):
            return array
    elif hasattr(type(leaf), "__array__") and not isinstance(leaf, np.generic):
        array = from_library(leaf)
        if not isinstance(array, np.ndarray):
            return snapshot(array)
        array = array.copy()
    else:
        return snapshot(leaf)
    return snapshot(array) if array.dtype.hasobject else array


def _private_rows(leaf: Any) -> Any:
    """The same, but the rows of a list of Python numbers are Python numbers again."""
    if isinstance(leaf, (list, range)):
        kinds = set(map(type, leaf))
        if kinds <= {bool, int, float}:
            return as_array(list(leaf)).astype(object)
        if kinds == {str}:
            return np.array(leaf, object)
    elif type(leaf) is not np.ndarray and is_keyed(leaf):
        return map_leaves(_private_rows, dict(leaf))
    return _private_copy(leaf, as_rows)


def _size_of_first_leaf(structure: Any, axis: int) -> int | None:
    shapes = [getattr(leaf, "shape", ()) for leaf in leaves_of(structure)]
    return shapes[0][axis] if shapes and len(shapes[0]) > axis else None


class FromTensors(Stage, tag="single"):
    operation = "from_tensors"
    compiled_reader = readers.SingleReader
    fields = ("element",)

    element: Any

    def __init__(self, tensors: Any, name: str | None) -> None:
        self.define((), name, element=map_leaves(_private_copy, tensors))

    def compute_cardinality(self) -> int:
        return 1

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.of_value(self.element, has_sizes=True)

    def rows_per_element(self) -> int | None:
        return _size_of_first_leaf(self.element, 0)


class FromTensorSlices(Stage, tag="slices"):
    operation = "from_tensor_slices"
    compiled_reader = readers.SlicesReader
    fields = ("arrays", "rows")
    decides_order = ("rows",)
    index_role = Indexing.ARRAYS

    arrays: Any
    rows: int

    def __init__(self, tensors: Any, name: str | None) -> None:
        arrays, rows = sliceable(map_leaves(_private_rows, tensors))
        self.define((), name, arrays=arrays, rows=rows)

    def compute_cardinality(self) -> int:
        return self.rows

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.of_rows(self.arrays)

    def rows_per_element(self) -> int | None:
        return _size_of_first_leaf(self.arrays, 1)

    def content_fingerprint(self) -> int:
        return fingerprint(self.arrays)
