"""The dtype and shape that a user declares for one leaf."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cachecore.errors import InvalidArgumentError


def dimensions(shape: Any, argument: str) -> tuple[int | None, ...] | None:
    """A shape as a tuple with None for each open size, or None where even the rank is open."""
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    listed = [shape] if isinstance(shape, int | np.integer) else shape
    try:
        sizes = [None if size is None else operator.index(size) for size in listed]
    except TypeError:
        raise TypeError(f"{argument} must be made of integers and None, not {shape!r}") from None
    if any(size is not None and size < -1 for size in sizes):
        raise InvalidArgumentError(f"{argument} has a negative size: {shape!r}")
    return tuple(None if size == -1 else size for size in sizes)


def numpy_dtype(dtype: Any, argument: str) -> np.dtype[Any]:
    """The NumPy dtype for one of NumPy's or TensorFlow's. Text is held as objects."""
    if isinstance(dtype, str) and dtype == "string":
        return np.dtype(object)
    try:
        result: np.dtype[Any] = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    except TypeError:
        raise TypeError(f"{argument} must be made of dtypes, not {dtype!r}") from None
    return np.dtype(object) if result.kind in "SUT" else result


def shapes_fit(one: Sequence[int | None] | None, other: Sequence[int | None] | None) -> bool:
    """Whether they could be the same. None stands for any size, or for any shape."""
    if one is None or other is None:
        return True
    return len(one) == len(other) and all(
        a == b or a is None or b is None for a, b in zip(one, other, strict=True)
    )
