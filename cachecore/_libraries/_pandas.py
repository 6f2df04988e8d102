"""pandas' frames, series, indexes, arrays and scalars."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from cachecore._core import OwnEquality, Unkeyable, attributes_of, writable_copy
from cachecore._libraries._exact import holds
from cachecore._libraries.registry import rules_for
from cachecore._libraries.rules import Rules, as_class_of, attribute_reader
from cachecore.errors import InvalidArgumentError

# What every frame or series keeps for itself. Any other attribute is a subclass's or a user's.
_INTERNALS = ("_mgr", "_attrs", "_flags", "_name", "_is_copy", "_item_cache", "_cacher", "_cache")
_FROM_PICKLE = ("_typ", "_metadata")  # The class's, which unpickling copies to the instance.
_ACCESSORS = ("cat", "dt", "list", "plot", "sparse", "str", "struct")
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_FEW_STRINGS = 64  # as in the labels of columns. Listing them is quicker than Arrow's stream.

# Their `nbytes` and `__sizeof__` count what they refer to, which the collector would count again.
_MADE_OF_ARRAYS = Rules(buffers=lambda _: ())


def rules(cls: type) -> Rules | None:
    if issubclass(cls, pd.DataFrame | pd.Series):
        content = _frame_key if issubclass(cls, pd.DataFrame) else _series_key
        attributes = attribute_reader(cls, without=_INTERNALS + _FROM_PICKLE + _ACCESSORS)

        def key(table: Any) -> tuple[Any, ...]:
            labels = table.index, table.attrs, table.flags.allows_duplicate_labels
            return content(table), *labels, *attributes(table)

        as_array = _frame_as_array if issubclass(cls, pd.DataFrame) else _column_as_array
        return dataclasses.replace(
            _MADE_OF_ARRAYS,
            key=key,
            copy=_copy_table,
            lender=_lender,
            cells=_cells,
            as_array=as_array,
        )
    if issubclass(cls, pd.Index):
        return dataclasses.replace(
            _MADE_OF_ARRAYS, key=_index_key, copy=_copy_index, as_array=_column_as_array
        )
    if issubclass(cls, ExtensionArray):
        return dataclasses.replace(
            _MADE_OF_ARRAYS,
            key=_array_key,
            copy=lambda array: array.copy(),
            as_array=_column_as_array,
        )
    if cls is type(pd.NaT):
        return Rules()  # A datetime only by its class.
    for base, scalar_key in _SCALARS.items():
        if issubclass(cls, base):
            return Rules(key=scalar_key, falls_back=True, is_immutable=True)
    return None


# Each has an `==` that overlooks a unit, a time zone, a number's type or an order.
_SCALARS: dict[type, Callable[[Any], Any]] = {
    pd.Timestamp: lambda moment: (moment.asm8, moment.tz, moment.fold),
    pd.Timedelta: lambda duration: duration.asm8,
    pd.Interval: lambda interval: (interval.left, interval.right, interval.closed),
    pd.CategoricalDtype: lambda dtype: (dtype.categories, dtype.ordered),
    pd.DatetimeTZDtype: lambda dtype: (dtype.unit, dtype.tz),
    pd.StringDtype: lambda dtype: (dtype.storage, dtype.na_value is pd.NA),
    ExtensionDtype: lambda dtype: (OwnEquality(dtype), repr(dtype)),
}


def _values(column: Any) -> Any:
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def _frame_key(frame: Any) -> tuple[Any, ...]:
    # Column by column, so that it doesn't matter how pandas has grouped them. The public `items()`
    # makes a Series of each, which costs as much as digesting 50,000 numbers, so it comes second.
    if hasattr(frame, "_iter_column_arrays"):
        return frame.columns, *frame._iter_column_arrays()
    return frame.columns, *[_values(column) for _, column in frame.items()]


def _series_key(series: Any) -> tuple[Any, ...]:
    return series.name, _values(series)


def _index_key(index: Any) -> tuple[Any, ...]:
    if isinstance(index, pd.RangeIndex):
        return index.name, index.start, index.stop, index.step
    if isinstance(index, pd.MultiIndex):
        return list(index.names), list(index.levels), list(index.codes)
    return index.name, _values(index), getattr(index, "freq", None)


def _array_key(array: Any) -> tuple[Any, ...]:
    arrays = pd.arrays
    if isinstance(array, pd.Categorical):
        return array.dtype, array.codes
    if isinstance(array, arrays.ArrowExtensionArray):
        # How a column is cut into chunks tells of the frame's history, not of its content.
        chunked = array.__arrow_array__()
        if len(chunked) <= _FEW_STRINGS and isinstance(array.dtype, pd.StringDtype):
            return array.dtype, chunked.to_pylist()
        whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        return array.dtype, whole
    if isinstance(array, arrays.DatetimeArray | arrays.TimedeltaArray | arrays.PeriodArray):
        return array.dtype, array.asi8
    if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return array.isna(), array.to_numpy(array.dtype.numpy_dtype, na_value=False)
    if isinstance(array, arrays.IntervalArray):
        return array.left, array.right, array.closed
    if isinstance(array, arrays.SparseArray):
        positions = array.sp_index.to_int_index().indices
        return len(array), array.kind, array.fill_value, positions, array.sp_values
    if isinstance(array, arrays.NumpyExtensionArray):  # Strings that are Python's, too.
        return array.dtype, np.asarray(array)
    raise Unkeyable(array, "is not one of pandas' own, and may hold more than its items")


def _copy_index(index: Any) -> Any:
    twin = index.copy(deep=True)
    return twin if type(twin) is type(index) else as_class_of(index, twin)


def _object_columns(frame: Any) -> Any:
    return np.flatnonzero(frame.dtypes.to_numpy() == np.dtype(object))


def _cells(table: Any) -> list[Any]:
    if isinstance(table, pd.Series):
        return [*table.attrs.values(), *(table if table.dtype == object else ())]
    columns = [table.iloc[:, position].to_numpy() for position in _object_columns(table)]
    return [*table.attrs.values(), *(cell for column in columns for cell in column.tolist())]


def _copy_table(table: Any) -> Any:
    # pandas' deep copy shares the lists and arrays in the cells of an object column.
    twin = table.copy(deep=True)
    if isinstance(table, pd.Series):
        if table.dtype == object:
            twin.array[:] = writable_copy(table.to_numpy())
    else:
        for position in _object_columns(table):
            cells = writable_copy(table.iloc[:, position].to_numpy())
            twin.isetitem(position, pd.Series(cells, twin.index, object))
    return as_class_of(table, twin, without=_INTERNALS + _ACCESSORS)


def _lender(table: Any) -> Callable[[Any], Any]:
    """With copy-on-write, a shallow copy will do for the columns that pandas guards."""
    attributes = attributes_of(table).keys() - {*_INTERNALS, *_FROM_PICKLE, *_ACCESSORS}
    if attributes or type(table) not in (pd.DataFrame, pd.Series) or not _COPIES_ON_WRITE:
        return _copy_table
    columns = [table] if table.ndim == 1 else [column for _, column in table.items()]
    unguarded = [position for position, column in enumerate(columns) if _is_unguarded(column)]
    if not unguarded:
        return operator.methodcaller("copy", False)
    return _copy_table if table.ndim == 1 else functools.partial(_copy_columns, unguarded)


def _is_unguarded(column: Any) -> bool:
    # pandas hands out such an array itself as the column's `values`, and never copies a cell.
    if column.dtype == object:
        return any(writable_copy(cell) is not cell for cell in column.tolist())
    return not isinstance(column.dtype, np.dtype) and (
        not isinstance(column.array, pd.arrays.ArrowExtensionArray | pd.arrays.DatetimeArray)
    )


def _copy_columns(positions: list[int], frame: Any) -> Any:
    twin = frame.copy(deep=False)
    for position in positions:
        twin.isetitem(position, _copy_table(frame.iloc[:, position]))
    return twin


def _column_as_array(column: Any) -> Any:
    """A Series, Index or extension array as NumPy would have it, or else as exact objects."""
    dtype = column.dtype
    if _is_nested(dtype):
        chunks = pd.array(column, copy=False).__arrow_array__()
        convert: Any = rules_for(type(chunks)).as_array
        return convert(chunks)
    array = np.asarray(column)
    if array.dtype.kind != "f" or dtype.kind == "f":
        return array
    # Integers with gaps have become floats, for the sake of NaN.
    present = ~np.asarray(column.isna())
    values = np.asarray(column[present])
    if holds(array.dtype, values):
        return array
    exact = np.full(len(array), pd.NA, object)
    exact[present] = values
    return exact


def _frame_as_array(frame: Any) -> Any:
    try:
        rows = np.asarray(frame)
    except OverflowError:  # Times of different units. NumPy before 2.5 wraps around instead.
        _check_columns(frame, np.result_type(*frame.dtypes))
        raise
    if rows.dtype == object:
        nested = [position for position, dtype in enumerate(frame.dtypes) if _is_nested(dtype)]
        rows = rows.copy() if nested else rows
        for position in nested:
            rows[:, position] = _column_as_array(frame.iloc[:, position])
    else:
        _check_columns(frame, rows.dtype)
    return rows


def _check_columns(frame: Any, common: Any) -> None:
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype == common:
            continue
        column = _column_as_array(frame.iloc[:, position])
        if column.dtype == object or not holds(common, column):
            raise InvalidArgumentError(
                f"the column {frame.columns[position]!r} would change in rows of {common}: "
                "use dict(frame), in which each column keeps its dtype"
            )


def _is_nested(dtype: Any) -> bool:
    """Whether these are Arrow's lists, maps or structs, which pandas leaves to pyarrow."""
    return isinstance(dtype, pd.ArrowDtype) and dtype.pyarrow_dtype.num_fields > 0
