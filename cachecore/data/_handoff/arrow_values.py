"""Arrow's values as those of NumPy and Python.

Each type is looked at once, and is refused or gets an `Opener`. That takes an array of the type,
and returns a function that gives the value at a position. No value shares memory with another.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from cachecore.errors import InvalidArgumentError

ValueAt: TypeAlias = Callable[[int], Any]
Opener: TypeAlias = Callable[[Any], ValueAt]

_NUMERIC = (types.is_integer, types.is_floating, types.is_boolean)
_TIMES = (types.is_date, types.is_duration, types.is_timestamp)
_LISTS = (
    *(types.is_list, types.is_large_list, types.is_fixed_size_list),
    *(types.is_list_view, types.is_large_list_view),
)


def _is_any(tests: Iterable[Callable[[Any], bool]], kind: Any) -> bool:
    return any(test(kind) for test in tests)


def row_opener(fields: Iterable[Any], column: str | None = None) -> Opener:
    """For a schema or struct type. It opens a list of arrays, one for each field, as dicts."""
    fields = list(fields)
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            where = "columns" if column is None else f"fields of the column {column!r}"
            raise InvalidArgumentError(f"{count} {where} are named {name!r}: a dict holds only one")
    openers = {field.name: _opener(field.type, column or field.name) for field in fields}

    def open_columns(arrays: list[Any]) -> ValueAt:
        pairs = zip(openers.items(), arrays, strict=True)
        columns = [(name, opener(array)) for (name, opener), array in pairs]
        return lambda index: {name: value_at(index) for name, value_at in columns}

    return open_columns


def _opener(kind: Any, column: str) -> Opener:
    open_valid = _opener_of_valid(kind, column)
    if _has_own_gap(kind):
        return lambda array: _with_gaps(array).__getitem__

    def open_array(array: Any) -> ValueAt:
        value_at = open_valid(array)
        if not array.null_count:
            return value_at
        is_null = _nulls(array)
        return lambda index: None if is_null[index] else value_at(index)

    return open_array


def _opener_of_valid(kind: Any, column: str) -> Opener:
    """The same, but only to be asked for values that are not null."""
    if _is_any(_NUMERIC + _TIMES, kind) and not getattr(kind, "tz", None):
        return lambda array: _as_numpy(array).__getitem__
    if types.is_struct(kind):
        open_fields = row_opener(kind, column)
        return lambda array: open_fields([array.field(n) for n in range(kind.num_fields)])
    if types.is_dictionary(kind):
        open_values = _opener(kind.value_type, column)
        return lambda array: _decoded(_as_numpy(array.indices), open_values(array.dictionary))
    if types.is_map(kind):
        open_keys, open_items = _opener(kind.key_type, column), _opener(kind.item_type, column)
        return lambda array: _lists(array, _pairs(array.values, open_keys, open_items))
    if _is_any(_LISTS, kind):
        if _is_any(_NUMERIC, kind.value_type):
            return _numeric_lists
        open_items = _opener(kind.value_type, column)
        return lambda array: _lists(array, open_items(array.values))
    if isinstance(kind, pa.FixedShapeTensorType) and _is_any(_NUMERIC, kind.value_type):
        return lambda array: _tensors(array, column)
    # A `datetime.time` would drop the nanoseconds without a word.
    if types.is_nested(kind) or types.is_run_end_encoded(kind) or kind == pa.time64("ns"):
        raise InvalidArgumentError(f"the column {column!r} holds {kind}: cast it or leave it out")
    return lambda array: _as_python(array, column)


def _has_own_gap(kind: Any) -> bool:
    """Whether NumPy has a value of the same dtype for a null: NaN, or NaT."""
    return types.is_floating(kind) or (_is_any(_TIMES, kind) and not getattr(kind, "tz", None))


def _with_gaps(array: Any) -> Any:
    values = _as_numpy(array)
    if array.null_count:
        values = values.copy()
        values[_nulls(array)] = np.nan if values.dtype.kind == "f" else "NaT"
    return values


def _as_python(array: Any, column: str) -> ValueAt:
    def value_at(index: int) -> Any:
        try:
            return array[index].as_py()
        except (OverflowError, ValueError) as error:
            raise InvalidArgumentError(
                f"the column {column!r} has a {array.type} that Python cannot hold ({error}): "
                "cast it, for a timestamp to one without a time zone"
            ) from error

    return value_at


def _nulls(array: Any) -> Any:
    return array.is_null().to_numpy(zero_copy_only=False)


def _as_numpy(array: Any) -> Any:
    """The values, with anything in the place of a null. Arrow would turn them all into floats."""
    if array.null_count:
        buffers = [None, array.buffers()[1]]
        array = pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)
    return array.to_numpy(zero_copy_only=False)


def _decoded(codes: Any, value_at: ValueAt) -> ValueAt:
    return lambda index: value_at(int(codes[index]))


def _pairs(entries: Any, open_keys: Opener, open_items: Opener) -> ValueAt:
    key_at, item_at = open_keys(entries.field(0)), open_items(entries.field(1))
    return lambda index: (key_at(index), item_at(index))


def _spans(array: Any) -> Callable[[int], tuple[int, int]]:
    """Where each list starts and stops in `array.values`, which slicing `array` does not cut."""
    if types.is_fixed_size_list(array.type):
        size, first = array.type.list_size, array.offset
        return lambda index: ((first + index) * size, (first + index + 1) * size)
    starts = _as_numpy(array.offsets)
    stops = starts + _as_numpy(array.sizes) if hasattr(array, "sizes") else starts[1:]
    return lambda index: (starts.item(index), stops.item(index))


def _lists(array: Any, item_at: ValueAt) -> ValueAt:
    span_at = _spans(array)
    return lambda index: [item_at(position) for position in range(*span_at(index))]


def _numeric_lists(array: Any) -> ValueAt:
    span_at, has_gap = _spans(array), _has_own_gap(array.values.type)
    numbers = _with_gaps(array.values) if has_gap else _as_numpy(array.values)
    is_null = _nulls(array.values) if array.values.null_count and not has_gap else None

    def value_at(index: int) -> Any:
        span = slice(*span_at(index))
        if is_null is None or not is_null[span].any():
            return numbers[span].copy()
        return [None if null else x for x, null in zip(numbers[span], is_null[span], strict=True)]

    return value_at


def _tensors(array: Any, column: str) -> ValueAt:
    flat_at, shape, axes = _numeric_lists(array.storage), array.type.shape, array.type.permutation

    def value_at(index: int) -> Any:
        if not isinstance(flat := flat_at(index), np.ndarray):
            raise InvalidArgumentError(f"a tensor in the column {column!r} has nulls in it")
        return flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape)

    return value_at
