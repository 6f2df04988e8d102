"""A value as bytes: the size of its outline, the outline in UTF-8, and then its buffers in order.

This is a stored format: `docs/cache-files.md` has it. In the outline a buffer is its size, or
`[padding, size]` if so many zeros come before it.
"""

import json
import struct
from collections.abc import Callable
from typing import Any

from cachecore._codec.outline import LARGE_BUFFER_BYTES, Buffer, Decoder, Encoder

ALIGNMENT = 64  # A cache line, which is enough for any dtype and any vector instruction.

_SIZE = struct.Struct("<Q")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode  # quicker than `loads`, which searches for spaces


def encode(
    value: Any,
    dumps: Callable[[Any], bytes] | None = None,
    *,
    aligned: bool = False,
    version: int = 2,
) -> list[Buffer]:
    """The pieces of the payload, to be written in order before the value changes.

    Large ones are views of the value's own memory, if that is contiguous. With `aligned`, they
    start at multiples of `ALIGNMENT` in the payload. `dumps` pickles what is not plain data, which
    otherwise gives TypeError. In version 1 it pickles sets and dtypes too.
    """
    writer = _Writer(dumps, aligned)
    writer.takes_sets_and_dtypes = version > 1
    outline = _to_json(writer.encode(value)).encode("utf-8", "surrogatepass")
    if aligned and writer.size >= LARGE_BUFFER_BYTES:  # JSON ignores spaces at its end.
        outline += b" " * (-(_SIZE.size + len(outline)) % ALIGNMENT)
    return [_SIZE.pack(len(outline)), outline, *writer.pieces]


def decode(
    payload: Buffer, loads: Callable[[Buffer], Any] | None = None, *, mapped: bool = False
) -> Any:
    """The value. Raises DataLossError if the payload is malformed, or has a pickle but no `loads`.

    With `mapped`, large arrays are read-only views of the payload, which they keep alive. All else
    is copied out of it.
    """
    reader = _Reader(memoryview(payload).toreadonly(), loads, mapped)
    return reader.checked(_Reader.read, reader)


class _Writer(Encoder):
    def __init__(self, dumps: Callable[[Any], bytes] | None, aligned: bool) -> None:
        self.dumps, self.aligned = dumps, aligned
        self.pieces: list[Buffer] = []
        self.size = 0

    def put_buffer(self, buffer: Buffer) -> int | list[int]:
        size = len(buffer)
        padding = -self.size % ALIGNMENT if self.aligned and size >= LARGE_BUFFER_BYTES else 0
        self.pieces += [bytes(padding), buffer] if padding else [buffer]
        self.size += padding + size
        return [padding, size] if padding else size

    def encode_other(self, value: Any) -> dict[str, Any]:
        if self.dumps is None:
            raise TypeError(f"a {type(value).__name__} is not plain data")
        return {"pickle": self.put_buffer(self.dumps(value))}


class _Reader(Decoder):
    def __init__(
        self, payload: memoryview, loads: Callable[[Buffer], Any] | None, mapped: bool
    ) -> None:
        self.payload, self.loads, self.maps_arrays = payload, loads, mapped
        self.offset = _SIZE.size

    def read(self) -> Any:
        text = str(self.get_buffer(_SIZE.unpack_from(self.payload)[0]), "utf-8", "surrogatepass")
        outline, end = _from_json(text)
        value = self.decode(outline)
        if text[end:].strip(" ") or self.offset != len(self.payload):
            raise ValueError("bytes are left over")
        return value

    def get_buffer(self, reference: Any) -> memoryview:
        padding, size = reference if type(reference) is list else (0, reference)
        start = self.offset + padding
        if not self.offset <= start <= start + size <= len(self.payload):
            raise ValueError("a buffer lies outside the payload")
        self.offset = start + size
        return self.payload[start : self.offset]

    def decode_other(self, kind: str, content: Any) -> Any:
        if kind != "pickle" or self.loads is None:
            raise ValueError(f"{kind!r} is no kind of plain data")
        return self.call_hook(self.loads, self.get_buffer(content))
