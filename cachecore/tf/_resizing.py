"""Resizing with TensorFlow's sampling, which takes each pixel to stand at its centre.

Places are computed in single precision, as there: nearest neighbours would otherwise differ.
"""

import functools
import math
from typing import SupportsFloat

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _kernels
from cachecore.tf._decoding import check_size
from cachecore.tf._ops import unsupported

METHODS = ("bilinear", "nearest", "bicubic", "area")
_LACKING = ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")
_CUBIC_STEPS = 1024  # TensorFlow reads its weights from a table of so many between two pixels.

_HALF = np.float32(0.5)


def check_method(method: str) -> None:
    if method in _LACKING:
        raise unsupported(f"the method {method!r}", "use 'bicubic' with antialias=True")
    if method not in METHODS:
        raise InvalidArgumentError(f"the method must be one of {METHODS}, not {method!r}")


def resized(images: Array, height: int, width: int, method: str, antialias: bool) -> Array:
    """New images of a batch: of float32, but for the nearest neighbours."""
    check_method(method)
    _, rows, columns, channels = images.shape
    if min(height, width, rows, columns, channels) < 1:
        raise InvalidArgumentError(f"cannot resize {images.shape[1:]} to {[height, width]}")
    check_size(height, width, channels)
    if method == "nearest":
        return images.take(_nearest(rows, height), 1).take(_nearest(columns, width), 2)
    if method == "bilinear" and not antialias:
        if (rows, columns) == (height, width):  # Blending would make a NaN of an infinity.
            return images.astype(np.float32, order="C")
        return _kernels.resize_bilinear(images, height, width)
    down, across = _taps(method, antialias, rows, height), _taps(method, antialias, columns, width)
    return _kernels.resize_weighted(images, down, across)


def _scale(before: int, after: int) -> np.float32:
    return np.float32(before) / np.float32(after)


def _centres(scale: np.float32, count: int) -> Array:
    return (np.arange(count, dtype=np.float32) + _HALF) * scale


def _nearest(before: int, after: int) -> Array:
    return np.minimum(_centres(_scale(before, after), after).astype(np.intp), before - 1)


def _cubic(distance: Array) -> Array:
    """Keys's kernel, with -0.5 for its parameter."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _runs(starts: Array, count: SupportsFloat) -> Array:
    return starts.astype(np.int64)[:, np.newaxis] + np.arange(math.ceil(count))


@functools.lru_cache(maxsize=256)
def _taps(method: str, antialias: bool, before: int, after: int) -> tuple[Array, Array]:
    """For each new pixel along an axis, a row of the old ones that count, and one of weights."""
    scale = _scale(before, after)
    if method == "area":
        edges = np.arange(after + 1, dtype=np.float32)[:, np.newaxis] * scale
        places = _runs(edges[:-1, 0], scale + 1)
        weights = np.maximum(np.minimum(places + 1, edges[1:]) - np.maximum(places, edges[:-1]), 0)
    elif antialias:  # In shrinking, the kernel widens.
        scale = np.float32(1) / _scale(after, before)
        centres, spread = _centres(scale, after), max(scale, np.float32(1))
        radius = spread * (1 if method == "bilinear" else 2)
        places = _runs(np.ceil(centres - radius - _HALF), 2 * radius + 1)
        distances = np.abs(places + 0.5 - centres[:, np.newaxis]) / spread
        weights = np.maximum(1 - distances, 0) if method == "bilinear" else _cubic(distances)
    else:
        centres = np.rint((_centres(scale, after) - _HALF).astype(float) * _CUBIC_STEPS)
        centres /= _CUBIC_STEPS
        places = _runs(np.floor(centres) - 1, 4)
        weights = _cubic(np.abs(places - centres[:, np.newaxis]))
    if method != "area":
        weights[(places < 0) | (places >= before)] = 0
    weights = weights.astype(np.float32)
    weights *= 1 / weights.sum(1, keepdims=True)
    return np.clip(places, 0, before - 1), weights
