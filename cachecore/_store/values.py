"""A result as a *body* and large *arrays*. A stored format: see `docs/internals/store-format.md`.

Plain data goes through the codec. All else that is in the result goes into one pickle, so that its
objects still share what they did.
"""

import io
import pickle
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from cachecore._codec import payload
from cachecore._codec.outline import LARGE_BUFFER_BYTES, Buffer
from cachecore._libraries import rules_for

_SIZES = struct.Struct("<QI")  # Of the pickle, and how many of the arrays are not the pickle's.
_MUTABLE = (list, dict, set, np.ndarray)


class _Tangled(Exception):
    """A container occurs twice in the value, which only a pickle can tell."""


def encode(value: Any, classes: dict[str, type]) -> tuple[list[Buffer], list[memoryview]]:
    """The pieces of the body, and the arrays. Those may be views of the value's own memory.

    `classes` are found by these names, also where pickle would not find them, as in a worker that
    has been sent a notebook's.
    """
    writer = _Writer()
    try:
        pieces = writer.write(value)
    except (_Tangled, RecursionError):
        writer = _Writer()
        pieces = writer.write(_Whole(value))
    own, pickled = len(writer.arrays), b""
    if writer.others:
        file = io.BytesIO()
        _Pickler(file, classes, writer.arrays).dump(writer.others)
        pickled = file.getvalue()
    return [_SIZES.pack(len(pickled), own), pickled, *pieces], writer.arrays


def decode(body: Buffer, arrays: Sequence[Buffer], classes: dict[str, type], maps: bool) -> Any:
    """With `maps`, the large arrays of plain data are read-only views of `arrays`."""
    size, own = _SIZES.unpack_from(body)
    reader = _Reader(body[_SIZES.size + size :])
    reader.arrays, reader.maps_arrays = arrays, maps
    if size:
        file = io.BytesIO(body[_SIZES.size : _SIZES.size + size])
        unpickler = _Unpickler(file, buffers=(np.array(it).data for it in arrays[own:]))
        unpickler.classes = classes
        reader.others = unpickler.load()
    return reader.read()


def has_pickle(body: Buffer) -> bool:
    return bool(_SIZES.unpack_from(body)[0])


class _Whole:
    def __init__(self, value: Any) -> None:
        self.value = value


class _Writer(payload.Writer):
    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[memoryview] = []
        self.others: list[Any] = []
        self._seen: set[int] = set()

    def encode(self, value: Any) -> Any:
        if type(value) in _MUTABLE:
            if id(value) in self._seen:
                raise _Tangled
            self._seen.add(id(value))
        return super().encode(value)

    def put_buffer(self, buffer: Buffer) -> Any:
        if not isinstance(buffer, memoryview):
            return super().put_buffer(buffer)
        self.arrays.append(buffer)
        return [len(self.arrays) - 1]

    def encode_other(self, value: Any) -> dict[str, Any]:
        ask = rules_for(type(value)).unstorable
        if ask is not None and (reason := ask(value)) is not None:
            raise TypeError(f"a {type(value).__name__} that {reason}")
        self.others.append(value.value if type(value) is _Whole else value)
        return {"other": len(self.others) - 1}


class _Reader(payload.Reader):
    arrays: Sequence[Buffer]
    others: Sequence[Any] = ()

    def get_buffer(self, reference: Any) -> Buffer:
        return (
            self.arrays[reference[0]] if type(reference) is list else super().get_buffer(reference)
        )

    def decode_other(self, kind: str, content: Any) -> Any:
        return self.others[content] if kind == "other" else super().decode_other(kind, content)


class _Pickler(pickle.Pickler):
    def __init__(
        self, file: io.BytesIO, classes: dict[str, type], arrays: list[memoryview]
    ) -> None:
        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            view = buffer.raw()
            if view.nbytes < LARGE_BUFFER_BYTES or not isinstance(
                memoryview(buffer).obj, np.ndarray
            ):
                return True
            arrays.append(view)
            return False

        super().__init__(file, 5, buffer_callback=is_in_band)
        self._classes = classes

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            is_reached = self._classes.get(value.__qualname__) is value
            return (reached_class, (value.__qualname__,)) if is_reached else NotImplemented
        ask = rules_for(type(value)).unstorable_inside
        if ask is not None and (reason := ask(value)) is not None:
            raise TypeError(f"a {type(value).__name__} that {reason}")
        return NotImplemented


def reached_class(name: str) -> type:
    """Stored pickles name this function. An Unpickler of ours puts another in its place."""
    raise LookupError(name)


class _Unpickler(pickle.Unpickler):
    classes: dict[str, type]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, "reached_class"):
            return self.classes.__getitem__
        return super().find_class(module, name)
