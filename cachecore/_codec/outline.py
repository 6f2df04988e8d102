"""The outline of a value. This is a stored format: `docs/internals/cache-file-format.md` has it.

None, bools, text, lists and the numbers that any JSON reader takes stand for themselves. Anything
else is a dict of one item, whose key names the kind.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from cachecore._codec.dtypes import describe_dtype, parse_dtype
from cachecore.errors import DataLossError

Buffer = bytes | memoryview

# From this size on, a buffer is worth the trouble of not copying it.
LARGE_BUFFER_BYTES = 1 << 14

# NumPy before 2.0 has no such dtype, and no array can have this stand-in.
_STRINGS: Any = np.dtypes.StringDType() if hasattr(np.dtypes, "StringDType") else np.dtype(object)


class Encoder(ABC):
    """Makes outlines. A subclass says where buffers go, and what becomes of other values."""

    takes_sets_and_dtypes = True  # or else leaves them to `encode_other`

    @abstractmethod
    def put_buffer(self, buffer: Buffer) -> Any:
        """Returns what stands for it in the outline. It may be a view of the value's memory."""

    @abstractmethod
    def encode_other(self, value: Any) -> dict[str, Any]:
        """The outline of what is not plain data, with a kind of the subclass's own."""

    def encode_list(self, items: list[Any]) -> Any:
        return list(map(self.encode, items))

    def encode(self, value: Any) -> Any:
        # Types are matched exactly, since a subclass would come back as its base.
        kind = type(value)
        if value is None or kind is bool or kind is str:
            return value
        if kind is int:
            return value if value.bit_length() < 64 else {"int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is complex:
            return {"complex": [repr(value.real), repr(value.imag)]}
        if kind is bytes:
            return {"bytes": self.put_buffer(value)}
        if kind is list:
            return self.encode_list(value)
        if kind is tuple or ((kind is set or kind is frozenset) and self.takes_sets_and_dtypes):
            return {kind.__name__: [self.encode(item) for item in value]}
        if kind is dict:  # as pairs, which keep their order and the types of their keys
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if kind is np.str_ or kind is np.bytes_:  # An array would drop the zeros at its end.
            return {"character": self.encode("".join(value) if kind is np.str_ else b"%b" % value)}
        if kind is np.ndarray or kind is np.memmap or isinstance(value, np.generic):
            return self._encode_array(value)
        is_dtype = isinstance(value, np.dtype) and self.takes_sets_and_dtypes
        if is_dtype and (description := describe_dtype(value)):
            return {"dtype": description}
        return self.encode_other(value)

    def _encode_array(self, value: Any) -> dict[str, Any]:
        array = np.asarray(value)
        dtype, shape = array.dtype, list(array.shape)
        if not dtype.hasobject and (description := describe_dtype(dtype)):
            is_large = array.nbytes >= LARGE_BUFFER_BYTES
            buffer = array.ravel().view(np.uint8).data if is_large else array.tobytes()
            name = "scalar" if isinstance(value, np.generic) else "array"
            return {name: [description, shape, self.put_buffer(buffer)]}
        if dtype.kind == "O" or dtype == _STRINGS:
            name = "objects" if dtype.kind == "O" else "strings"
            return {name: [shape, [self.encode(item) for item in array.flat]]}
        return self.encode_other(value)


class Decoder(ABC):
    """Makes values of outlines, which may be malformed. A subclass undoes what its Encoder did."""

    maps_arrays = False  # whether large ones are views of their buffers, instead of copies
    _is_in_hook = False

    @abstractmethod
    def get_buffer(self, reference: Any) -> Buffer:
        """The buffer for which `put_buffer` returned this."""

    @abstractmethod
    def decode_other(self, kind: str, content: Any) -> Any:
        """The value for a kind of the subclass's own. Raises ValueError for an unknown kind."""

    def checked(self, decode: Callable[[Any], Any], encoded: Any) -> Any:
        """`decode(encoded)`, with DataLossError in place of whatever malformed input causes."""
        try:
            return decode(encoded)
        except Exception as error:
            if self._is_in_hook or isinstance(error, MemoryError):
                raise
            raise DataLossError(f"an encoded value is malformed: {error!r:.200}") from error

    def call_hook(self, hook: Callable[[Any], Any], argument: Any) -> Any:
        """For the caller's code, whose errors say nothing about the input and keep their type."""
        self._is_in_hook = True
        value = hook(argument)
        self._is_in_hook = False  # An error skips this, which is how `checked` knows it.
        return value

    def decode_list(self, outlines: Any) -> list[Any]:
        return [self.decode(item) for item in _exactly(list, outlines)]

    def decode(self, outline: Any) -> Any:
        # No size comes from a number in the outline: what is allocated is in the input already.
        if type(outline) is list:
            return [self.decode(item) for item in outline]
        if type(outline) is not dict:
            return outline
        [(kind, content)] = outline.items()
        match kind:
            case "array" | "scalar":
                description, shape, reference = content
                array = np.frombuffer(self.get_buffer(reference), parse_dtype(description))
                array = array.reshape(_exactly(list, shape))
                if kind == "scalar":
                    return array.reshape(()).copy()[()]
                is_mapped = self.maps_arrays and array.nbytes >= LARGE_BUFFER_BYTES
                return array if is_mapped else array.copy()
            case "tuple":
                return tuple(self.decode_list(content))
            case "dict":
                return {self.decode(key): self.decode(item) for key, item in content}
            case "bytes":
                return bytes(self.get_buffer(content))
            case "objects" | "strings":
                shape, outlines = content
                items = self.decode_list(outlines)
                if kind == "strings":
                    return np.array([_exactly(str, it) for it in items], _STRINGS).reshape(shape)
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "character":
                text = self.decode(content)
                return np.str_(text) if type(text) is str else np.bytes_(_exactly(bytes, text))
            case "set":
                return set(self.decode_list(content))
            case "frozenset":
                return frozenset(self.decode_list(content))
            case "int":
                return int(content, 16)
            case "float":
                return float(content)
            case "complex":  # States of version 1 have its parts as outlines of floats.
                real, imaginary = map(float, self.decode_list(content))
                return complex(real, imaginary)
            case "dtype":
                return parse_dtype(content)
        return self.decode_other(kind, content)


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"a {type(value).__name__} stands where a {kind.__name__} should")
    return value
