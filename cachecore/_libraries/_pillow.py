"""Pillow's images."""

import copy
import numbers
import operator
from typing import Any

from PIL import Image

from cachecore._core import Unkeyable, attributes_of, new_hasher, writable_copy
from cachecore._libraries.rules import Rules, attribute_reader

_PIXELS_IN_A_STRIP = 1 << 19
# What every image has, and we read another way.
_INTERNALS = ("im", "_im", "_mode", "_size", "palette", "info", "_exif", "readonly", "_readonly")
# What saving an image leaves on it.
_OF_SAVING = ("encoderinfo", "encoderconfig", "_default_encoderinfo", "pyaccess")


def rules(cls: type) -> Rules | None:
    if issubclass(cls, numbers.Rational):  # In EXIF. Cameras write 0/0, which equals nothing.
        terms = operator.attrgetter("numerator", "denominator")
        return Rules(key=terms, falls_back=True, is_immutable=True)
    if not issubclass(cls, Image.Image):
        return None
    attributes = attribute_reader(cls, without=_INTERNALS + _OF_SAVING)
    # An image from a file has its decoder's state in attributes too.
    is_from_file = hasattr(cls, "get_format_mimetype")

    def key(image: Any) -> tuple[Any, ...]:
        content = _content(image)
        if is_from_file:
            return content, image.filename, getattr(image, "quantization", None)
        return content, *attributes(image)

    # An image from `fromarray` or `frombuffer` is read-only while it looks into that memory.
    return Rules(key=key, copy=_copy, weigh=_weigh, borrows=lambda image: bool(image.readonly))


def _out_of_reach(image: Any) -> str | None:
    """Why we can't get at all of its pixels, if that is so."""
    if getattr(image, "tile", None) and image.fp is None:
        return "was closed before it was loaded"
    try:
        return "has several frames" if getattr(image, "is_animated", False) else None
    except ValueError:  # A GIF whose file is closed has only the frame that was loaded.
        return None


def _content(image: Any) -> tuple[Any, ...]:
    if reason := _out_of_reach(image):
        raise Unkeyable(image, reason)
    image.load()
    hasher = new_hasher()
    rows = max(1, _PIXELS_IN_A_STRIP // max(1, image.width))
    for top in range(0, image.height, rows):
        box = (0, top, image.width, min(top + rows, image.height))
        hasher.update((image if rows >= image.height else image.crop(box)).tobytes())
    exif = image.getexif()
    # A group of tags that was asked for is kept apart, and may have been changed since.
    groups = {tag: group for tag, group in getattr(exif, "_ifds", {}).items() if group}
    palette = image.palette and (image.palette.mode, bytes(image.getpalette(None) or ()))
    metadata = image.format, image.info, dict(exif), groups
    return image.mode, image.size, hasher.digest(), palette, *metadata


def _copy(image: Any) -> Any:
    if _out_of_reach(image):
        return image
    plain = image.copy()  # Of the base class, and without the format and the file's name.
    twin = object.__new__(type(image))
    vars(twin).update(attributes_of(image) | vars(plain))
    twin.info = writable_copy(image.info)
    twin._exif = copy.copy(getattr(image, "_exif", None))
    if twin._exif is not None:
        vars(twin._exif).update(writable_copy(vars(twin._exif)))
    for name in {"fp", "_fp", "map"}.intersection(vars(twin)):  # Closing the copy must leave them.
        setattr(twin, name, None)
    return twin


def _weigh(image: Any) -> int:
    # An image that is not loaded yet will be. Pillow pads pixels of several bands to four bytes.
    depth = 2 if image.mode.startswith("I;16") else 1 if image.mode in ("1", "L", "P") else 4
    metadata = sum(len(item) for item in image.info.values() if isinstance(item, bytes | str))
    return int(image.width * image.height * depth + 8 * image.height + metadata + 512)
