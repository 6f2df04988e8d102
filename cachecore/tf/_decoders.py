"""The ops that decode images, which both `tf.io` and `tf.image` have."""

import operator
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _decoding, _jpeg
from cachecore.tf._intensities import converted
from cachecore.tf._ops import ops_of, unsupported
from cachecore.tf._tensors import as_dtype, integers, one_text

_op = ops_of("tf.io")

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_IS_FAST = {"": True, "INTEGER_FAST": True, "INTEGER_ACCURATE": False}


def _decoded(content: bytes, channels: int | None, is_wide: bool, takes_all: bool) -> Array:
    """Of any format, with default settings. Only a PNG heeds `is_wide`."""
    format, channels = _decoding.format_of(content), operator.index(channels or 0)
    if format == "JPEG":
        return _jpeg.decoded(content, channels, _jpeg.Settings())
    if format == "PNG":
        return _decoding.png(content, channels, is_wide)
    if format == "BMP":
        return _decoding.bmp(content, channels)
    frames = _decoding.animation(content, format, channels, takes_all)
    return frames if takes_all else frames[0]


def _still(content: bytes, channels: int, is_wide: bool) -> Array:
    image = _decoded(content, channels, is_wide, True)
    if image.ndim == 4 and len(image) > 1:
        raise InvalidArgumentError(f"the image has {len(image)} frames: use decode_image")
    return image[0] if image.ndim == 4 else image


def _settings(
    ratio: int, is_fancy: bool, recovers: bool, acceptable_fraction: float, dct_method: str
) -> _jpeg.Settings:
    if recovers or acceptable_fraction != 1:
        raise unsupported("recovering a truncated JPEG", "skip such files with ds.ignore_errors()")
    if ratio not in (1, 2, 4, 8):
        raise InvalidArgumentError(f"ratio must be 1, 2, 4 or 8, not {ratio!r}")
    if dct_method not in _IS_FAST:
        raise InvalidArgumentError(f"dct_method must be in {list(_IS_FAST)}, not {dct_method!r}")
    return _jpeg.Settings(int(ratio), is_fancy, _IS_FAST[dct_method])


@_op
def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Any:
    """An image as uint8, of shape `[height, width, channels]`.

    Parameters
    ----------
    contents : bytes
        A JPEG. As in TensorFlow, a still image in another format is decoded too.
    channels : {0, 1, 3}
        1 is grey, 3 is RGB, and 0 is whichever the file has.
    ratio : {1, 2, 4, 8}
        Shrinks the image by this factor, which saves time.
    fancy_upscaling : bool, default True
        Whether colour is interpolated, or only repeated, where it was stored more coarsely.
    try_recover_truncated : bool, default False
        Must be False.
    acceptable_fraction : float, default 1
        Must be 1.
    dct_method : {"", "INTEGER_FAST", "INTEGER_ACCURATE"}
        The default is the fast one.
    name : str, optional
        A label for errors.

    Raises
    ------
    InvalidArgumentError
        If the image is damaged, cut short, or has 2**29 values or more.
    """
    content = one_text(contents, "contents")
    settings = _settings(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    if (format := _decoding.format_of(content)) == "JPEG":
        return _jpeg.decoded(content, channels, settings)
    if ratio != 1:
        raise InvalidArgumentError(f"ratio is for a JPEG, and this is a {format}")
    return _still(content, channels, False)


@_op
def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Any:
    """The part `crop_window` of what `decode_jpeg` gives: `[top, left, height, width]`.

    Parameters
    ----------
    contents : bytes
        A JPEG. Rows below the window are left undecoded, where its layout allows.
    crop_window : list of int
        It must lie within the image.
    channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
        As for `decode_jpeg`.
    name : str, optional
        A label for errors.
    """
    content, window = one_text(contents, "contents"), integers(crop_window, "crop_window")
    if len(window) != 4:
        raise InvalidArgumentError(f"crop_window must be [top, left, height, width], not {window}")
    if (format := _decoding.format_of(content)) != "JPEG":
        raise InvalidArgumentError(f"the image is a {format}: use decode_image, and crop that")
    settings = _settings(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    top, left, height, width = window
    image = _jpeg.decoded(content, channels, settings, rows=top + height)
    if not (0 <= top < top + height <= len(image) and 0 <= left < left + width <= image.shape[1]):
        raise InvalidArgumentError(f"crop_window {window} is not within the image")
    part = image[top : top + height, left : left + width]
    # A view keeps the whole image alive, which a buffer's memory budget doesn't see.
    return part if 4 * part.size > image.size else part.copy()


@_op
def decode_png(
    contents: Any, channels: int = 0, dtype: Any = _UINT8, name: str | None = None
) -> Any:
    """An image of shape `[height, width, channels]`.

    Parameters
    ----------
    contents : bytes
        A PNG. As in TensorFlow, a still image in another format is decoded too.
    channels : {0, 1, 3, 4}
        1 is grey, 3 is RGB, 4 is RGBA, and 0 is whichever the file has. A palette gives colours.
    dtype : {uint8, uint16}
        The values fill its range. A file of 16 bits gives uint16 only if it is plain grey.
    name : str, optional
        A label for errors.

    Raises
    ------
    InvalidArgumentError
        If the image is damaged, cut short, or has 2**29 values or more.
    """
    if (dtype := as_dtype(dtype)) not in (_UINT8, _UINT16):
        raise InvalidArgumentError(f"dtype must be uint8 or uint16, not {dtype}")
    image = _still(one_text(contents, "contents"), channels, dtype == _UINT16)
    return image if image.dtype == dtype else converted(image, dtype)


@_op
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = _UINT8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Any:
    """A JPEG, PNG, BMP, GIF or WebP, of shape `[height, width, channels]`.

    Parameters
    ----------
    contents : bytes
        The file's content.
    channels : {0, 1, 3, 4}, optional
        By default, what the file has.
    dtype : dtype, default uint8
        The values are scaled to it as by `tf.image.convert_image_dtype`.
    name : str, optional
        A label for errors.
    expand_animations : bool, default True
        Whether a GIF or a WebP gets a first axis for its frames, or gives only the first.

    Raises
    ------
    InvalidArgumentError
        If the image is damaged, cut short, or has 2**29 values or more.
    """
    content, dtype = one_text(contents, "contents"), as_dtype(dtype)
    image = _decoded(content, channels, dtype != _UINT8, expand_animations)
    return image if image.dtype == dtype else converted(image, dtype)
