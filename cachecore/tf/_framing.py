"""The ops of `tf.image` that resize, crop, pad or flip."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _draws, _kernels
from cachecore.tf._decoding import check_size
from cachecore.tf._ops import ops_of
from cachecore.tf._resizing import resized
from cachecore.tf._tensors import FLOAT32, as_images, integers, tensor

_op = ops_of("tf.image")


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
    array, sizes = as_images(images, "iuf"), integers(size, "size")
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
    """The image resized to fit without stretching, in the middle of a border of zeros.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    target_height, target_width : int
        The size of the result.
    method, antialias
        As for `resize`.
    """
    array, sizes = as_images(image, "iuf"), _target(target_height, target_width)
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
    box = _box(top, left, array.shape[-3], array.shape[-2], shape)
    result = np.zeros(shape, array.dtype)
    result[box] = array
    return result


@_op
def crop_to_bounding_box(
    image: Any, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Any:
    """The part of this size whose top left corner is at the offsets.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    offset_height, offset_width : int
        The row and the column of that corner.
    target_height, target_width : int
        The size of the result.
    """
    array, (height, width) = as_images(image), _target(target_height, target_width)
    return array[_box(offset_height, offset_width, height, width, array.shape)].copy()


@_op
def pad_to_bounding_box(
    image: Any, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Any:
    """Zeros of this size, with the image's top left corner at the offsets.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    offset_height, offset_width : int
        The row and the column of that corner.
    target_height, target_width : int
        The size of the result.
    """
    height, width = _target(target_height, target_width)
    return _padded(as_images(image), offset_height, offset_width, height, width)


@_op
def resize_with_crop_or_pad(image: Any, target_height: int, target_width: int) -> Any:
    """The middle of the image, with a border of zeros where it is too small.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    target_height, target_width : int
        The size of the result.
    """
    array, (height, width) = as_images(image), _target(target_height, target_width)
    rows, columns = array.shape[-3:-1]
    top, left = max(rows - height, 0) // 2, max(columns - width, 0) // 2
    middle = array[..., top : top + height, left : left + width, :]
    return _padded(middle, max(height - rows, 0) // 2, max(width - columns, 0) // 2, height, width)


@_op
def central_crop(image: Any, central_fraction: float) -> Any:
    """The middle of the image, with this share of its height and of its width.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    central_fraction : float
        Above 0, and at most 1.
    """
    kind: Any = np.float32 if isinstance(central_fraction, np.float32) else float
    array, share = as_images(image), kind(central_fraction)
    if not 0 < share <= 1:
        raise InvalidArgumentError(f"central_fraction must be in (0, 1], not {share}")
    rows, columns = array.shape[-3:-1]
    top, left = (int((kind(size) - kind(size) * share) / 2) for size in (rows, columns))
    return array[..., top : rows - top, left : columns - left, :].copy()


@_op
def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Any:
    """A part of any tensor, at a random place. `size` has a number for each axis.

    Parameters
    ----------
    value : tensor
        What to crop.
    size : list of int
        The shape of the result.
    seed : int, optional
        As for `tf.random.uniform`.
    name : str, optional
        A label for errors.
    """
    array, sizes = tensor(value), integers(size, "size")
    pairs = list(zip(sizes, array.shape, strict=False))
    if len(sizes) != array.ndim or not all(0 <= size <= whole for size, whole in pairs):
        raise InvalidArgumentError(f"size {sizes} is not within the shape {array.shape}")
    # Not `integers`, so that an image and a mask with fewer channels get the same place.
    shares = _draws.generator(seed).random(len(pairs)).tolist()
    box: Any = []
    for share, (length, whole) in zip(shares, pairs, strict=True):
        start = int(share * (whole - length + 1))
        box.append(slice(start, start + length))
    return array[*box, ...].copy()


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
    """The image with its columns reversed.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    """
    return _mirrored(as_images(image))


@_op
def flip_up_down(image: Any) -> Any:
    """The image with its rows reversed.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    """
    return _upended(as_images(image))


@_op
def random_flip_left_right(image: Any, seed: int | None = None) -> Any:
    """`flip_left_right` half of the time, for each image of a batch by itself.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    seed : int, optional
        As for `tf.random.uniform`.
    """
    return _flipped_at_random(as_images(image), _mirrored, seed)


@_op
def random_flip_up_down(image: Any, seed: int | None = None) -> Any:
    """`flip_up_down` half of the time, for each image of a batch by itself.

    Parameters
    ----------
    image : tensor
        One image or a batch.
    seed : int, optional
        As for `tf.random.uniform`.
    """
    return _flipped_at_random(as_images(image), _upended, seed)
