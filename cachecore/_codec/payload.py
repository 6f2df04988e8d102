"""A value as bytes: the size of its outline, the outline in UTF-8, and then its buffers in order.

This is a stored format: `docs/internals/cache-file-format.md` has it. In the outline a buffer is
its size.
"""

import json
import struct
from collections.abc import Callable
from typing import Any

from cachecore._codec.outline import Buffer, Decoder, Encoder

_SIZE = struct.Struct("<Q")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode  # quicker than `loads`, which searches for spaces


def encode(value: Any, dumps: Callable[[Any], bytes] | None = None) -> list[Buffer]:
    """The pieces of a cache file's payload, to be written in order before the value changes.

    Large ones are views of the value's own memory, if that is contiguous. `dumps` pickles sets,
    dtypes and what is not plain data, which otherwise give TypeError.
    """
    writer = Writer(dumps)
    writer.takes_sets_and_dtypes = False
    return writer.write(value)


def decode(payload: Buffer, loads: Callable[[Buffer], Any] | None = None) -> Any:
    """Raises DataLossError if the payload is malformed, or has a pickle but no `loads`."""
    return Reader(payload, loads).read()


class Writer(Encoder):
    def __init__(self, dumps: Callable[[Any], bytes] | None = None) -> None:
        self._dumps = dumps
        self._pieces: list[Buffer] = []

    def write(self, value: Any) -> list[Buffer]:
        outline = _to_json(self.encode(value)).encode("utf-8", "surrogatepass")
        return [_SIZE.pack(len(outline)), outline, *self._pieces]

    def put_buffer(self, buffer: Buffer) -> Any:
        self._pieces.append(buffer)
        return len(buffer)

    def encode_other(self, value: Any) -> dict[str, Any]:
        if self._dumps is None:
            raise TypeError(f"a {type(value).__name__} is not plain data")
        return {"pickle": self.put_buffer(self._dumps(value))}


class Reader(Decoder):
    def __init__(self, payload: Buffer, loads: Callable[[Buffer], Any] | None = None) -> None:
        self._payload, self._loads, self._offset = memoryview(payload), loads, _SIZE.size

    def read(self) -> Any:
        return self.checked(Reader._read, self)

    def _read(self) -> Any:
        text = str(self._take(_SIZE.unpack_from(self._payload)[0]), "utf-8", "surrogatepass")
        outline, end = _from_json(text)
        value = self.decode(outline)
        if end != len(text) or self._offset != len(self._payload):
            raise ValueError("bytes are left over")
        return value

    def _take(self, size: Any) -> Buffer:
        start = self._offset
        if not start <= start + size <= len(self._payload):
            raise ValueError("a buffer lies outside the payload")
        self._offset += size
        return self._payload[start : self._offset]

    def get_buffer(self, reference: Any) -> Buffer:
        return self._take(reference)

    def decode_other(self, kind: str, content: Any) -> Any:
        if kind != "pickle" or self._loads is None:
            raise ValueError(f"{kind!r} is no kind of plain data")
        return self.call_hook(self._loads, self._take(content))
