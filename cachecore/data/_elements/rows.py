"""Making leaves into arrays whose first axis has their rows."""

from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array, as_array, assemble, common_dtype
from cachecore.errors import InvalidArgumentError

_MAX_RAGGED_DEPTH = 32


def as_rows(leaf: Any, depth: int = 0) -> Any:
    """As `as_array`, but a list of rows of different shapes gives an array of arrays."""
    try:
        return as_array(leaf)
    except InvalidArgumentError:
        if depth >= _MAX_RAGGED_DEPTH or not (isinstance(leaf, list) and all(map(_is_row, leaf))):
            raise
        rows = [as_rows(list(row) if type(row) is tuple else row, depth + 1) for row in leaf]
        if len({tuple(row.shape) for row in rows}) == 1 and not any(map(_is_ragged, rows)):
            raise
    return _ragged(leaf, rows)


def _is_row(item: Any) -> bool:
    if hasattr(type(item), "__array__"):
        return bool(getattr(item, "ndim", 1))
    return isinstance(item, list) or type(item) is tuple


def _is_ragged(row: Any) -> bool:
    return isinstance(row, np.ndarray) and row.dtype.kind == "O" and any(map(_is_row, row.flat))


def _ragged(items: list[Any], rows: list[Any]) -> Array:
    """Arrays keep their dtypes. Lists have none, and get one for all, as if they were alike."""
    listed = [
        index
        for index, item in enumerate(items)
        if isinstance(item, list | tuple)
        and isinstance(rows[index], np.ndarray)
        and not _is_ragged(rows[index])
    ]
    if listed:
        dtype = common_dtype([rows[index] for index in listed], (), "make rows of a list")
        for index in listed:
            if rows[index].dtype != dtype:
                rows[index] = assemble([rows[index]], np.empty((1, *rows[index].shape), dtype))[0]
    return np.fromiter(rows, object, len(rows))
