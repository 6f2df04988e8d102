"""The ops of `tf.image` that change values and move none. Floats go from 0 to 1."""

import math
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _draws
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import FLOAT32, DType, as_dtype, as_images, dtype_name, of_kind, tensor

_op = ops_of("tf.image")


def converted(image: Array, dtype: DType, saturates: bool = False) -> Array:
    """A new array, with the values scaled from the range of one dtype to that of the other."""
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
        result = _cast(image, dtype, saturates)
        result *= dtype.type(levels // own_levels)
        return result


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


@_op
def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Any:
    """The values, scaled to another dtype's range.

    Parameters
    ----------
    image : tensor
        Floats are taken to go from 0 to 1, and integers from 0 to their dtype's largest.
    dtype : dtype
        An integer or a float.
    saturate : bool, default False
        Whether values beyond an integer's range are clipped to it.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.image.convert_image_dtype([0.0, 0.5, 2.0], tf.uint8, saturate=True).tolist()
    [0, 127, 255]
    """
    return converted(of_kind(image, "iuf", "image"), as_dtype(dtype), saturate)


@_op
def per_image_standardization(image: Any) -> Any:
    """Each image as float32, less its mean and divided by its standard deviation.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    """
    array = as_images(image, "iuf", 32).astype(FLOAT32, order="C")
    values = array.reshape(-1, math.prod(array.shape[-3:]))
    values -= values.mean(1, keepdims=True)
    deviations = np.sqrt(np.square(values).mean(1, keepdims=True))
    values /= np.maximum(deviations, values.shape[1] ** -0.5)  # A flat image has none.
    return array


def _as_floats(array: Array) -> Array:
    return converted(array, array.dtype if array.dtype == np.float16 else FLOAT32)


def _as_it_was(values: Array, array: Array) -> Array:
    return values if values.dtype == array.dtype else converted(values, array.dtype, True)


@_op
def adjust_brightness(image: Any, delta: float) -> Any:
    """The image with `delta` added, on the scale from 0 to 1. Integers are clipped.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    delta : float
        What to add.
    """
    array = of_kind(image, "iuf", "image")
    values = _as_floats(array)
    values += tensor(delta, values.dtype)
    return _as_it_was(values, array)


@_op
def adjust_contrast(images: Any, contrast_factor: float) -> Any:
    """The image with each value's distance from its channel's mean scaled. Integers are clipped.

    Parameters
    ----------
    images : tensor
        One image or a batch.
    contrast_factor : float
        1 changes nothing.
    """
    array = as_images(images, "iuf", 32)
    height, width, channels = array.shape[-3:]
    # By whole rows, since NumPy is slow along an axis as short as that of the channels.
    rows = _as_floats(array).reshape(-1, height, width * channels)
    sums = rows.sum(1, np.float64).reshape(-1, width, channels).sum(1, keepdims=True)
    means = np.tile((sums / (height * width)).astype(rows.dtype), width)
    rows -= means
    rows *= tensor(contrast_factor, rows.dtype).reshape(())
    rows += means
    return _as_it_was(rows.reshape(array.shape), array)


@_op
def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Any:
    """`adjust_brightness` by up to `max_delta` either way. A batch gets one draw.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    max_delta : float
        At least 0.
    seed : int, optional
        As for `tf.random.uniform`.
    """
    if not max_delta >= 0:
        raise InvalidArgumentError(f"max_delta must not be negative, and is {max_delta}")
    return adjust_brightness(image, _draws.generator(seed).uniform(-max_delta, max_delta))


@_op
def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Any:
    """`adjust_contrast` by a factor from `lower` up to `upper`. A batch gets one draw.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    lower, upper : float
        At least 0.
    seed : int, optional
        As for `tf.random.uniform`.
    """
    if not 0 <= lower < upper:
        raise InvalidArgumentError(f"lower must be from 0 up to upper, not {lower} with {upper}")
    return adjust_contrast(image, _draws.generator(seed).uniform(lower, upper))
