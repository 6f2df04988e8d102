"""Polars' frames and series. Their memory is never written to, but may be that of a NumPy array."""

import operator
from typing import Any

import numpy as np
import polars as pl

from cachecore._core import Unkeyable, digest_of_bytes, writable_copy
from cachecore._libraries.rules import Rules, as_class_of, attribute_reader

_INTERNALS = ("_df", "_s")
_BYTES_OF_A_STRING = 16  # Apart from its text, which is all that `estimated_size` counts.


def rules(cls: type) -> Rules | None:
    if issubclass(cls, pl.LazyFrame):
        return Rules(key=_refuse_plan, is_immutable=True)
    if not issubclass(cls, pl.DataFrame | pl.Series):
        return None
    attributes = attribute_reader(cls, without=_INTERNALS)

    def key(table: Any) -> tuple[Any, ...]:
        columns = [(it.name, repr(it.dtype), _content(it)) for it in _columns(table)]
        return table.shape, columns, *attributes(table)

    return Rules(key=key, copy=_copy, lender=_lender, weigh=_weigh, borrows=lambda _: True)


def _refuse_plan(frame: Any) -> None:
    raise Unkeyable(frame, "has no values yet: collect it first")


def _columns(table: Any) -> list[Any]:
    return [table] if isinstance(table, pl.Series) else table.get_columns()


def _content(column: Any) -> Any:
    """The values, without what lies under a null, or tells how the column was cut and joined."""
    gaps = column.is_null().to_numpy() if column.null_count() else None
    values, dtype = column if gaps is None else column.drop_nulls(), column.dtype
    if isinstance(dtype, pl.Struct):
        return gaps, len(values), [_content(values.struct.field(it.name)) for it in dtype.fields]
    if isinstance(dtype, pl.List | pl.Array):
        lists = values if isinstance(dtype, pl.List) else values.arr.to_list()
        lengths = lists.list.len()
        items = lists.filter(lengths > 0).explode() if lengths.sum() else pl.Series([])
        return gaps, lengths.to_numpy(), _content(items)
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        text = values.cast(pl.String)
        joined = text.str.join("").cast(pl.Binary).item()
        return gaps, text.str.len_bytes().to_numpy(), digest_of_bytes(joined)
    if dtype.is_temporal():
        return gaps, values.to_physical().to_numpy()
    if dtype.is_float() or dtype == pl.Boolean or (dtype.is_integer() and "128" not in repr(dtype)):
        return gaps, values.to_numpy()
    return gaps, values.to_list()


def _copy(table: Any) -> Any:
    # `clone` would share the memory.
    columns = [_copy_column(column) for column in _columns(table)]
    if isinstance(table, pl.Series):
        return as_class_of(table, columns[0], without=_INTERNALS)
    return as_class_of(table, pl.DataFrame(columns) if columns else table.clone(), _INTERNALS)


def _copy_column(column: Any) -> Any:
    if column.dtype == pl.Object:
        return pl.Series(column.name, writable_copy(column.to_list()), pl.Object)
    return column.gather(np.arange(len(column)))


def _lender(table: Any) -> Any:
    is_plain = type(table) in (pl.DataFrame, pl.Series)
    has_objects = any(column.dtype == pl.Object for column in _columns(table))
    return operator.methodcaller("clone") if is_plain and not has_objects else _copy


def _weigh(table: Any) -> int:
    strings = sum(len(it) for it in _columns(table) if it.dtype in (pl.String, pl.Binary))
    return int(table.estimated_size()) + _BYTES_OF_A_STRING * strings + 200 * len(_columns(table))
