"""What counts for the fingerprint of a value that is no built-in one. See `fingerprints.pxi`."""

import datetime
import functools
import numbers
import os
import sys
import uuid
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from cachecore._libraries import rules_for
from cachecore.data._elements.arrays import from_library

_FILE_BYTES = 1 << 14
_TOLD_BY_TEXT = (
    *(str, numbers.Number, Enum, range, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


def stand_in(value: Any, samples: int) -> Any:
    """A simpler value with the same content, or with about so many samples of it."""
    try:
        return _content(value, samples)
    except Exception:  # A value's own methods may do anything.
        return None


def _content(value: Any, samples: int) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        items = np.asanyarray(value).flat[:: value.size // samples + 1].tolist()
        return [*items, *value.shape] if value.ndim else items[0]
    if isinstance(value, _TOLD_BY_TEXT):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value) if len(value) <= samples else len(value)
    # Not whatever has `__array__`, which may load or compute any amount.
    if rules_for(type(value)).as_array or hasattr(type(value), "__dlpack__"):
        return from_library(value)
    if is_image(value):
        return _of_image(value)
    # Merely reading from an open file or archive changes it.
    return None if callable(getattr(type(value), "close", None)) else _public_attributes(value)


def is_image(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _of_image(image: Any) -> list[Any]:
    """The same before it is loaded and after."""
    if name := getattr(image, "filename", None):  # Decoding would take far longer.
        with open(name, "rb") as file:
            return [file.read(_FILE_BYTES), file.seek(0, os.SEEK_END), image.tell()]
    if image.format == "JPEG" and getattr(image, "tile", None):  # Loading would disable `draft`.
        image = sys.modules["PIL.Image"].open(image.fp)
    return [image.mode, image.size, image.resize((64, 64), 0).tobytes(), image.tell()]


def _public_attributes(value: Any) -> dict[str, Any]:
    """Private ones and cached properties are often filled in by merely using the object."""
    kind = type(value)
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    return {
        name: getattr(value, name, None)
        for name in (*getattr(value, "__dict__", ()), *slots)
        if not name.startswith("_")
        and not isinstance(getattr(kind, name, None), functools.cached_property)
    }
