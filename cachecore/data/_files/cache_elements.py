"""One element of a cache file, as bytes. This is a stored format: `docs/cache-files.md` has it.

An element is an outline in JSON, and then the raw parts that the outline refers to in order.
"""

import json
import math
import pickle
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

_LENGTH = struct.Struct("<Q")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def encode(element: Any) -> bytes:
    parts: list[bytes] = []
    outline = _to_json(_outline(element, parts)).encode("utf-8", "surrogatepass")
    return b"".join([_LENGTH.pack(len(outline)), outline, *parts])


def _outline(value: Any, parts: list[bytes]) -> Any:
    def part(data: bytes) -> int:
        parts.append(data)
        return len(data)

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
        return {"bytes": part(value)}
    if kind is np.str_ or kind is np.bytes_:  # An array would drop the zeros at its end.
        text = "".join(value) if kind is np.str_ else b"%b" % value
        return {"character": _outline(text, parts)}
    if kind is list:
        return [_outline(item, parts) for item in value]
    if kind is tuple:
        return {"tuple": [_outline(item, parts) for item in value]}
    if kind is dict:
        return {"dict": [[_outline(x, parts) for x in pair] for pair in value.items()]}
    if kind is np.ndarray or kind is np.memmap or isinstance(value, np.generic):
        array = np.asarray(value)
        if array.dtype.kind == "O" or array.dtype == _STRINGS:
            name = "objects" if array.dtype.kind == "O" else "strings"
            return {name: [array.shape, [_outline(item, parts) for item in array.flat]]}
        if (description := _describe(array.dtype)) is not None:
            name = "scalar" if isinstance(value, np.generic) else "array"
            return {name: [description, array.shape, part(array.tobytes())]}
    return {"pickle": part(pickle.dumps(value, 5))}


# NumPy before 2.0 has no such dtype, and no array can have this stand-in.
_STRINGS: Any = np.dtypes.StringDType() if hasattr(np.dtypes, "StringDType") else np.dtype(object)


def _describe(dtype: np.dtype[Any]) -> Any:
    """The dtype as JSON, or None if that would not give it back."""
    if dtype.hasobject or dtype.metadata or not dtype.itemsize:
        return None
    try:
        description = dtype.str if dtype.names is None else dtype.descr
        return description if _dtype(description) == dtype else None
    except (TypeError, ValueError):
        return None


def _dtype(description: Any) -> np.dtype[Any]:
    if isinstance(description, str):
        return np.dtype(description)
    return descr_to_dtype(json.loads(_to_json(description)))


def decode(data: memoryview) -> Any:
    offset: int = _LENGTH.size + _LENGTH.unpack_from(data)[0]

    def part(size: int) -> memoryview:
        nonlocal offset
        offset += size
        return data[offset - size : offset]

    return _value(json.loads(str(data[_LENGTH.size : offset], "utf-8", "surrogatepass")), part)


def _value(outline: Any, part: Callable[[int], memoryview]) -> Any:
    if type(outline) is list:
        return [_value(item, part) for item in outline]
    if type(outline) is not dict:
        return outline
    [(kind, content)] = outline.items()
    match kind:
        case "array" | "scalar":
            description, shape, size = content
            array = np.frombuffer(part(size), _dtype(description)).reshape(shape).copy()
            return array if kind == "array" else array[()]
        case "tuple":
            return tuple(_value(content, part))
        case "dict":
            return dict(_value(content, part))
        case "bytes":
            return bytes(part(content))
        case "objects" | "strings":
            shape, items = content
            array = np.fromiter(_value(items, part), object, len(items)).reshape(shape)
            return array if kind == "objects" else array.astype(_STRINGS)
        case "character":
            text = _value(content, part)
            return np.str_(text) if isinstance(text, str) else np.bytes_(text)
        case "int":
            return int(content, 16)
        case "float":
            return float(content)
        case "complex":
            return complex(*map(float, content))
        case "pickle":
            return pickle.loads(part(content))
    raise ValueError(f"{kind!r} is no kind of value")
