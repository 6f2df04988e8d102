"""Reading an op's arguments as tensors, dtypes, text and sizes."""

from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array, cast
from cachecore.errors import InvalidArgumentError
from cachecore.tf._converting import (
    FLOAT32,
    INT32,
    INT64,
    RANKS,
    STRING,
    DType,
    as_bytes,
    dtype_name,
    has_dtype,
)
from cachecore.tf._kernels import as_dtype, integers, tensor

__all__ = [
    "FLOAT32", "INT32", "INT64", "DType", "alike", "as_bytes", "as_dtype", "as_images",
    "as_indices", "dtype_name", "integers", "objects", "of_kind", "one_text", "tensor",
]  # fmt: skip

_KIND_NAMES = {"b": "bools", "i": "integers", "f": "floats", "c": "complex numbers", "O": "text"}


def alike(*values: Any) -> list[Array]:
    """The values in one dtype, which is that of the first array among them.

    TensorFlow refuses tensors of two dtypes, but converts an array to suit a tensor. Here the two
    can't be told apart, so a later array is converted too, and integers make way for floats.
    """
    first = values[0]
    if type(first) is np.ndarray and first.dtype.kind in RANKS and first.dtype.isnative:
        for value in values:
            if type(value) is not np.ndarray or value.dtype != first.dtype:
                break
        else:
            return list(values)
    arrays = {at: tensor(value) for at, value in enumerate(values) if has_dtype(value)}
    dtypes = [array.dtype for array in arrays.values()] or [tensor(each).dtype for each in values]
    if STRING in dtypes:
        return [tensor(value, STRING) for value in values]
    dtype = max(dtypes, key=lambda each: RANKS[each.kind])
    return [
        _fitted(arrays[at], dtype) if at in arrays else tensor(value, dtype)
        for at, value in enumerate(values)
    ]


def _fitted(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    return cast(array, dtype, "an operand") if dtype.kind in "iu" else array.astype(dtype)


def of_kind(value: Any, kinds: str, argument: str) -> Array:
    """A tensor whose dtype is of one of NumPy's `kinds`."""
    array = tensor(value)
    if array.dtype.kind not in kinds:
        if not array.size and isinstance(value, list | tuple):
            return array.astype({"O": "O", "b": "bool", "i": "int32"}.get(kinds[0], "float32"))
        wanted = " or ".join(_KIND_NAMES[kind] for kind in kinds if kind in _KIND_NAMES)
        raise InvalidArgumentError(f"{argument} must hold {wanted}, not {dtype_name(array.dtype)}")
    return array


def as_images(value: Any, kinds: str = "biuf", most_axes: int = 4) -> Array:
    array = of_kind(value, kinds, "an image")
    if not 3 <= array.ndim <= most_axes or 0 in array.shape[-3:]:
        raise InvalidArgumentError(
            f"expected [height, width, channels] or a batch of those, not the shape {array.shape}"
        )
    return array


def one_text(value: Any, argument: str) -> bytes:
    if isinstance(value, bytes):
        return value
    array = of_kind(value, "O", argument)
    if array.ndim:
        raise InvalidArgumentError(f"{argument} must be one string, not of shape {array.shape}")
    return as_bytes(array.item())


def as_indices(values: Any, dtype: Any, argument: str) -> Array:
    """Sizes or places, in the integer dtype that an op was asked for."""
    if (dtype := as_dtype(dtype, argument)).kind not in "iu":
        raise InvalidArgumentError(f"{argument} must be an integer, not {dtype_name(dtype)}")
    array = np.asarray(values, INT64)
    return array.astype(dtype) if dtype.itemsize >= 4 else cast(array, dtype, "a result")


def objects(items: list[Any], shape: tuple[int, ...] | None = None) -> Array:
    """An array whose items are these, even if they are arrays."""
    array = np.fromiter(items, object, len(items))
    return array if shape is None else array.reshape(shape)
