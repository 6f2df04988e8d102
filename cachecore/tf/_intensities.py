"""Scaling an image's values from one dtype's range to another's. Floats go from 0 to 1."""

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._tensors import DType, dtype_name


def converted(image: Array, dtype: DType, saturates: bool = False) -> Array:
    """A new array."""
    if dtype.kind not in "iuf":
        raise InvalidArgumentError(f"dtype must be an integer or a float, not {dtype_name(dtype)}")
    with np.errstate(all="ignore"):
        if dtype.kind == "f" or dtype == image.dtype:
            result = image.astype(dtype)
            if dtype.kind == "f" and image.dtype.kind != "f":
                result *= dtype.type(1 / np.iinfo(image.dtype).max)
            return result
        levels = int(np.iinfo(dtype).max) + 1
        if image.dtype.kind == "f":
            return _cast(image * image.dtype.type(levels - 0.5), dtype, saturates)
        own_levels = int(np.iinfo(image.dtype).max) + 1
        if own_levels > levels:
            return _cast(image // image.dtype.type(own_levels // levels), dtype, saturates)
        return _cast(image, dtype, saturates) * dtype.type(levels // own_levels)


def _cast(values: Array, dtype: DType, saturates: bool) -> Array:
    if not saturates:
        return values.astype(dtype)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if values.dtype.kind == "f":
        low, high = values.dtype.type(least), values.dtype.type(most)
        if float(high) > most:  # It was rounded up, beyond the range.
            high = np.nextafter(high, low)
    else:
        own = np.iinfo(values.dtype)
        low, high = max(least, own.min), min(most, own.max)
    return np.asarray(np.clip(values, low, high)).astype(dtype)
