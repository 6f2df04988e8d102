"""Decoding, resizing, cropping and augmenting images.

An image is `[height, width, channels]`, and each op also takes a batch of them.
"""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _draws, _kernels, _missing
from cachecore.tf._decoders import decode_and_crop_jpeg, decode_image, decode_jpeg, decode_png
from cachecore.tf._decoding import check_size
from cachecore.tf._intensities import converted
from cachecore.tf._ops import ops_of
from cachecore.tf._resizing import resized
from cachecore.tf._tensors import FLOAT32, as_dtype, integers, of_kind, tensor

__all__ = [
    "ResizeMethod", "adjust_brightness", "adjust_contrast", "central_crop", "convert_image_dtype",
    "crop_to_bounding_box", "decode_and_crop_jpeg", "decode_image", "decode_jpeg", "decode_png",
    "flip_left_right", "flip_up_down", "pad_to_bounding_box", "per_image_standardization",
    "random_brightness", "random_contrast", "random_crop", "random_flip_left_right",
    "random_flip_up_down", "resize", "resize_with_crop_or_pad", "resize_with_pad",
]  # fmt: skip

_op = ops_of("tf.image")


class ResizeMethod:
    """The names of the methods. `resize` refuses the last four."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _images(value: Any, kinds: str = "biuf", most_axes: int = 4) -> Array:
    array = of_kind(value, kinds, "an image")
    if not 3 <= array.ndim <= most_axes or 0 in array.shape[-3:]:
        raise InvalidArgumentError(
            f"expected [height, width, channels] or a batch of those, not the shape {array.shape}"
        )
    return array


def _resized(array: Array, height: int, width: int, method: str, antialias: bool) -> Array:
    if array.ndim == 4:
        return resized(array, height, width, method, antialias)
    image: Array = resized(array[np.newaxis], height, width, method, antialias)[0]
    return image


@_op
def resize(
    images: Any,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Any:
    """The images in another size, as float32 with their values' range unchanged.

    Parameters
    ----------
    images : tensor
        One image or a batch.
    size : pair of int
        The new height and width.
    method : {"bilinear", "nearest", "bicubic", "area"}
        "nearest" keeps the dtype.
    preserve_aspect_ratio : bool, default False
        Whether to take the largest size within `size` that does not stretch the image.
    antialias : bool, default False
        Whether "bilinear" and "bicubic" smooth an image as they shrink it.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.image.resize([[[0], [8]]], [1, 4]).ravel().tolist()
    [0.0, 2.0, 6.0, 8.0]
    """
    array, sizes = _images(images, "iuf"), integers(size, "size")
    if len(sizes) != 2:
        raise InvalidArgumentError(f"size must be a height and a width, not {sizes}")
    if preserve_aspect_ratio:
        own = np.array(array.shape[-3:-1], FLOAT32)
        sizes = np.rint((np.array(sizes, FLOAT32) / own).min() * own).astype(int).tolist()
    return _resized(array, sizes[0], sizes[1], method, antialias)


@_op
def resize_with_pad(
    image: Any,
    target_height: int,
    target_width: int,
    method: str = "bilinear",
    antialias: bool = False,
) -> Any:
    """The image resized to fit without stretching, in the middle of a border of zeros."""
    array, sizes = _images(image, "iuf"), _target(target_height, target_width)
    own, target = np.array(array.shape[-3:-1], FLOAT32), np.array(sizes, FLOAT32)
    fitting = own / (own / target).max()
    height, width = fitting.astype(int).tolist()
    top, left = ((target - fitting) / 2).astype(int).tolist()
    return _padded(_resized(array, height, width, method, antialias), top, left, *sizes)


def _target(height: int, width: int) -> tuple[int, int]:
    height, width = operator.index(height), operator.index(width)
    if height < 1 or width < 1:
        raise InvalidArgumentError(f"the target's sizes must be positive, not {[height, width]}")
    return height, width


def _box(top: int, left: int, height: int, width: int, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The index of a box within images of this shape."""
    top, left = operator.index(top), operator.index(left)
    if not (0 <= top <= shape[-3] - height and 0 <= left <= shape[-2] - width):
        raise InvalidArgumentError(
            f"{height} by {width} pixels at {[top, left]} are not within {shape[-3]} by {shape[-2]}"
        )
    return ..., slice(top, top + height), slice(left, left + width), slice(None)


def _padded(array: Array, top: int, left: int, height: int, width: int) -> Array:
    shape = (*array.shape[:-3], height, width, array.shape[-1])
    check_size(*shape[-3:])
    box, result = _box(top, left, *array.shape[-3:-1], shape), np.zeros(shape, array.dtype)
    result[box] = array
    return result


@_op
def crop_to_bounding_box(
    image: Any, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Any:
    """The part of this size whose top left corner is at the offsets."""
    array, (height, width) = _images(image), _target(target_height, target_width)
    return array[_box(offset_height, offset_width, height, width, array.shape)].copy()


@_op
def pad_to_bounding_box(
    image: Any, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Any:
    """Zeros of this size, with the image's top left corner at the offsets."""
    height, width = _target(target_height, target_width)
    return _padded(_images(image), offset_height, offset_width, height, width)


@_op
def resize_with_crop_or_pad(image: Any, target_height: int, target_width: int) -> Any:
    """The middle of the image, with a border of zeros where it is too small."""
    array, (height, width) = _images(image), _target(target_height, target_width)
    rows, columns = array.shape[-3:-1]
    top, left = max(rows - height, 0) // 2, max(columns - width, 0) // 2
    middle = array[..., top : top + height, left : left + width, :]
    return _padded(middle, max(height - rows, 0) // 2, max(width - columns, 0) // 2, height, width)


@_op
def central_crop(image: Any, central_fraction: float) -> Any:
    """The middle of the image, with this share of its height and of its width."""
    array, share = _images(image), float(central_fraction)
    if not 0 < share <= 1:
        raise InvalidArgumentError(f"central_fraction must be in (0, 1], not {share}")
    rows, columns = array.shape[-3:-1]
    top, left = (int((size - size * share) / 2) for size in (rows, columns))
    return array[..., top : rows - top, left : columns - left, :].copy()


@_op
def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Any:
    """A part of any tensor, at a random place. `size` has a number for each axis."""
    array, sizes = tensor(value), integers(size, "size")
    pairs = list(zip(sizes, array.shape, strict=False))
    if len(sizes) != array.ndim or not all(0 <= size <= whole for size, whole in pairs):
        raise InvalidArgumentError(f"size {sizes} is not within the shape {array.shape}")
    rng = _draws.generator(seed)
    # Not `integers`, so that an image and a mask with fewer channels get the same place.
    shares = rng.random(len(pairs)).tolist()
    starts = [int(share * (whole - size + 1)) for share, (size, whole) in zip(shares, pairs, strict=True)]
    box: Any = (*(slice(start, start + size) for start, size in zip(starts, sizes, strict=True)), ...)
    return array[box].copy()


def _mirrored(array: Array) -> Array:
    return _kernels.mirrored(array.reshape(-1, *array.shape[-3:])).reshape(array.shape)


def _upended(array: Array) -> Array:
    return array[..., ::-1, :, :].copy()


def _flipped_at_random(array: Array, flipped: Callable[[Array], Array], seed: int | None) -> Array:
    rng = _draws.generator(seed)
    if array.ndim == 3:
        return flipped(array) if rng.random() < 0.5 else array.copy()
    result, chosen = array.copy(), rng.random(len(array)) < 0.5
    result[chosen] = flipped(array[chosen])
    return result


@_op
def flip_left_right(image: Any) -> Any:
    """The image with its columns reversed."""
    return _mirrored(_images(image))


@_op
def flip_up_down(image: Any) -> Any:
    """The image with its rows reversed."""
    return _upended(_images(image))


@_op
def random_flip_left_right(image: Any, seed: int | None = None) -> Any:
    """`flip_left_right` half of the time, for each image of a batch by itself."""
    return _flipped_at_random(_images(image), _mirrored, seed)


@_op
def random_flip_up_down(image: Any, seed: int | None = None) -> Any:
    """`flip_up_down` half of the time, for each image of a batch by itself."""
    return _flipped_at_random(_images(image), _upended, seed)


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
    """Each image as float32, less its mean and divided by its standard deviation."""
    array = _images(image, "iuf", 32).astype(FLOAT32, order="C")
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
    """The image with `delta` added, on the scale from 0 to 1. Integers are clipped."""
    array = of_kind(image, "iuf", "image")
    values = _as_floats(array)
    values += tensor(delta, values.dtype)
    return _as_it_was(values, array)


@_op
def adjust_contrast(images: Any, contrast_factor: float) -> Any:
    """The image with each value's distance from its channel's mean scaled. Integers are clipped."""
    array = _images(images, "iuf", 32)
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
    """`adjust_brightness` by up to `max_delta` either way. A batch gets one draw."""
    if not max_delta >= 0:
        raise InvalidArgumentError(f"max_delta must not be negative, and is {max_delta}")
    return adjust_brightness(image, _draws.generator(seed).uniform(-max_delta, max_delta))


@_op
def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Any:
    """`adjust_contrast` by a factor from `lower` up to `upper`. A batch gets one draw."""
    if not 0 <= lower < upper:
        raise InvalidArgumentError(f"lower must be from 0 up to upper, not {lower} with {upper}")
    return adjust_contrast(image, _draws.generator(seed).uniform(lower, upper))


if not TYPE_CHECKING:  # A type checker would take every name for valid.
    __getattr__ = _missing.refusing("tf.image")
