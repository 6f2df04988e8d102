"""Giving a batch whose values don't tell their type the type of the batch before it."""

from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array, as_array, is_untyped


def is_blank(leaf: Any) -> bool:
    """Whether this is an empty list, a masked value, or a NaN, which may be a gap in text."""
    return is_untyped(leaf) or (type(leaf) is float and leaf != leaf)


def empty_text(arrays: list[Array]) -> str | bytes | None:
    """What to pad these with, if there is text in them."""
    items = (item for array in arrays if array.dtype.kind == "O" for item in array.flat)
    return next((item[:0] for item in items if isinstance(item, str | bytes)), None)


def typed_blank(leaf: Any, dtype: np.dtype[Any], is_text: bool) -> Any:
    """A blank leaf as an array, where the last batch had this dtype."""
    if leaf is np.ma.masked:
        return np.ma.array(np.zeros((), dtype), mask=True)
    if type(leaf) is float:
        return np.array(leaf, object) if is_text else leaf
    return np.empty(as_array(leaf).shape, dtype)
