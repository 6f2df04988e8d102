"""Decoding JPEG with simplejpeg, which has libjpeg-turbo as TensorFlow does and frees the GIL."""

import operator
import re
from typing import Any, NamedTuple

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._decoding import check_channels, check_size, codec
from cachecore.tf._kernels import jpeg_segments

# libjpeg's complaints that cost no pixel. Files from the web often have them.
_HARMLESS = re.compile("extraneous bytes before marker|unknown JFIF revision|Invalid SOS param")
_ROWS_LEFT_OVER = "extraneous bytes before marker 0xd9"

_BASELINE_FRAME, _RESTART_INTERVAL = b"\xff\xc0", b"\xff\xdd"
_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_JFIF_VERSION = re.compile(rb"\A(\xff\xe0..JFIF\0).", re.DOTALL)
_HEIGHT_AT = 5  # in a frame's header
_CONTEXT_ROWS = 4  # A row's colour is interpolated from that of the rows below it.


class Settings(NamedTuple):
    ratio: int = 1
    is_fancy: bool = True
    is_fast: bool = True


def decoded(content: bytes, channels: int | None, settings: Settings, rows: int = 0) -> Array:
    """The image. With `rows`, it may end soon after so many."""
    channels, (ratio, is_fancy, is_fast) = operator.index(channels or 0), settings
    check_channels(channels, (0, 1, 3), "a JPEG")
    try:
        height, width, colors, _ = codec("simplejpeg").decode_jpeg_header(content, strict=False)
    except (ValueError, KeyError) as error:
        raise InvalidArgumentError(f"the JPEG's header is damaged: {error}") from None
    channels = channels or (1 if colors == "Gray" else 3)
    check_size(height, width, channels)
    options: dict[str, Any] = {"fastdct": is_fast, "fastupsample": not is_fancy}
    if ratio > 1:
        options |= {"min_height": -(-height // ratio), "min_width": -(-width // ratio)}
    if colors in ("CMYK", "YCCK"):
        if channels == 1:
            raise InvalidArgumentError("channels must be 0 or 3 for a JPEG in CMYK, not 1")
        inks = _whole(content, colorspace="CMYK", **options)
        return (inks[..., :3].astype(np.uint16) * inks[..., 3:] // 255).astype(np.uint8)
    options["colorspace"] = "GRAY" if channels == 1 else "RGB"
    if ratio == 1 and 0 < rows < height - _CONTEXT_ROWS:
        top = np.empty((rows + _CONTEXT_ROWS, width, channels), np.uint8)
        if _fill_top(top, content, options):
            return top
    return _whole(content, **options)


def _whole(content: bytes, **options: Any) -> Array:
    decode = codec("simplejpeg").decode_jpeg
    try:
        try:
            image: Array = decode(content, **options)
        except ValueError as error:
            # Only the first complaint is told, so a cut after it has to be looked for.
            if not _HARMLESS.search(str(error)) or content.rfind(_END) < content.rfind(_SCAN):
                raise
            image = decode(_tidied(content), strict=False, **options)
    except ValueError as error:
        raise InvalidArgumentError(f"the JPEG is damaged: {error}") from None
    return image


def _tidied(content: bytes) -> bytes:
    """Without stray bytes or an odd version in its header, which simplejpeg always refuses."""
    parts = (_JFIF_VERSION.sub(b"\\1\1", content[place]) for _, place in jpeg_segments(content))
    return content[:2] + b"".join(parts)


def _fill_top(top: Array, content: bytes, options: dict[str, Any]) -> bool:
    """Decodes just the first rows, by telling the decoder that there are no more.

    False unless they are sound, and the file holds one row after another without markers between.
    """
    places = dict(jpeg_segments(content))
    if _BASELINE_FRAME not in places or _RESTART_INTERVAL in places:
        return False
    shortened, at = bytearray(content), places[_BASELINE_FRAME].start + _HEIGHT_AT
    shortened[at : at + 2] = len(top).to_bytes(2)
    try:
        codec("simplejpeg").decode_jpeg(shortened, buffer=top, **options)
    except ValueError as error:
        # This complaint comes after the last row, so any about the rows would have come first.
        return _ROWS_LEFT_OVER in str(error)
    return True
