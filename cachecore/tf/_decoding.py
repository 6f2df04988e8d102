"""Telling an image's format from its bytes, and decoding all but JPEG, which Pillow does.

As in TensorFlow, colour profiles and EXIF's orientation are ignored.
"""

import functools
import io
import math
import re
import struct
from importlib import import_module
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.data._failures import as_ending_pass
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import unsupported

MAX_VALUES = 2**29  # of one image, counting its channels and frames

_FORMATS = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8)|(?P<BMP>BM)"
    rb"|(?P<WEBP>RIFF....WEBP)",
    re.DOTALL,
)

_PNG_HEADER = struct.Struct(">12x4sIIBB")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type
_PNG_PALETTE = 3
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # 0.299, 0.587 and the rest, of 2**15
_SRGB_GAMMA = 0.45455


@functools.cache
def codec(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        advice = "decoding images needs the extra `images`: pip install simplejpeg pillow"
        raise as_ending_pass(ImportError(advice)) from error


def format_of(content: bytes) -> str:
    if (found := _FORMATS.match(content)) is None:
        start = f"starts with {content[:12]!r}" if content else "is empty"
        raise InvalidArgumentError(f"the content is no JPEG, PNG, GIF, BMP or WebP, and {start}")
    return str(found.lastgroup)


def check_size(*shape: int) -> None:
    if math.prod(shape) >= MAX_VALUES:
        raise InvalidArgumentError(
            f"an image of shape {shape} is too large: it must have under {MAX_VALUES:,} values"
        )


def check_channels(channels: int, allowed: tuple[int, ...], what: str) -> None:
    if channels not in allowed:
        raise InvalidArgumentError(f"channels must be one of {allowed} for {what}, not {channels}")


def _frames(content: bytes, format: str, takes_all: bool = False) -> list[Any]:
    """Loaded images of Pillow's."""
    pillow = codec("PIL.Image")
    try:
        pillow.open(io.BytesIO(content), formats=[format]).verify()  # Loading skips checksums.
        image = pillow.open(io.BytesIO(content), formats=[format])
        count = image.n_frames if takes_all else 1
        check_size(count, image.height, image.width, len(image.getbands()))
        if not takes_all:
            image.load()
            return [image]
        frames = []
        for index in range(count):
            image.seek(index)
            check_size(count, image.height, image.width, 3)  # A frame may enlarge the canvas.
            frames.append(image.convert("RGBA"))
    except (InvalidArgumentError, MemoryError):
        raise
    except pillow.DecompressionBombError as error:
        raise InvalidArgumentError(f"the {format} is too large: {error}") from None
    except pillow.UnidentifiedImageError:
        raise InvalidArgumentError(f"the {format}'s header is damaged") from None
    except Exception as error:  # Its plugins raise a dozen types.
        raise InvalidArgumentError(f"the {format} is damaged: {error}") from error
    return frames


def png(content: bytes, channels: int, is_wide: bool) -> Array:
    """An array of uint8, or with `is_wide` of uint16."""
    check_channels(channels, (0, 1, 3, 4), "a PNG")
    chunk, width, height, depth, colors = _PNG_HEADER.unpack_from(content.ljust(32, b"\0"))
    if chunk != b"IHDR" or colors not in _PNG_CHANNELS:
        raise InvalidArgumentError("the PNG's header is damaged")
    check_size(height, width, channels or _PNG_CHANNELS[colors])
    [image] = _frames(content, "PNG")
    if not channels:
        has_alpha = colors == _PNG_PALETTE and "transparency" in image.info
        channels = _PNG_CHANNELS[colors] + has_alpha
    if depth == 16 and colors == 0:
        grey = np.array(image).astype(np.uint16)
        alpha = np.where(grey == image.info.get("transparency", -1), 0, 0xFFFF).astype(np.uint16)
        values = np.stack([grey, grey, grey, alpha][:channels], -1)
        return values if is_wide else (values >> 8).astype(np.uint8)
    if depth == 16 and is_wide:
        raise unsupported("all 16 bits of a PNG with colour or alpha", "decode it as uint8")
    if channels == 1 and _PNG_CHANNELS[colors] > 2:
        gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma")
        values = _grey(_pixels(image, 3), gamma or 1)
    else:
        values = _pixels(image, channels)
    return values * np.uint16(257) if is_wide else values


def _pixels(image: Any, channels: int) -> Array:
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
    if mode != "RGBA":
        image.info.pop("transparency", None)  # Pillow would warn that it is lost.
    values = np.array(image if image.mode == mode else image.convert(mode))
    return values.reshape(image.height, image.width, channels)


def _grey(colors: Array, gamma: float) -> Array:
    """As libpng makes it, which mixes the light and not the numbers if the file has a gamma."""
    if abs(gamma - 1) < 0.05:
        return (colors @ _GREY_WEIGHTS >> 15).astype(np.uint8)[..., np.newaxis]
    levels = np.arange(256) / 255
    to_light, from_light = (
        (levels**power * 255 + 0.5).astype(np.uint8) for power in (1 / gamma, gamma)
    )
    mixed = from_light[to_light[colors] @ _GREY_WEIGHTS + 2**14 >> 15]
    is_grey = (colors == colors[..., :1]).all(-1)
    return np.where(is_grey, colors[..., 0], mixed)[..., np.newaxis]


def bmp(content: bytes, channels: int) -> Array:
    check_channels(channels, (0, 1, 3, 4), "a BMP")
    [image] = _frames(content, "BMP")
    own = 1 if image.mode in ("1", "L") else 4 if image.mode == "RGBA" else 3
    if channels == 1 and own > 1:
        raise InvalidArgumentError("channels must be 0, 3 or 4 for a BMP in colour, not 1")
    return _pixels(image, channels or own)


def animation(content: bytes, format: str, channels: int, takes_all: bool) -> Array:
    """The frames of a GIF or a WebP, or just the first, along a first axis."""
    frames = _frames(content, format, takes_all)
    if format == "WEBP":
        check_channels(channels, (0, 3, 4), "a WebP")
        has_alpha = content[12:16] != b"VP8 " and _frames(content, format)[0].mode == "RGBA"
        return np.stack([_pixels(frame, channels or 3 + has_alpha) for frame in frames])
    check_channels(channels, (0, 3), "a GIF")
    values = np.stack([_pixels(frame, 4) for frame in frames])
    return np.where(values[..., 3:] > 0, values[..., :3], np.uint8(0))  # Transparent is black.
