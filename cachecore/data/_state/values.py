"""The values that a state holds, in a form that JSON and `torch.load` give back unchanged.

This is a stored format. None, bools, integers, finite floats, text and lists stand for themselves.
Anything else is a dict of one item, whose key names the kind. A value of any other class stays an
object, so a state that has one needs pickle. Both directions copy.
"""

import base64
import copy
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, str)
# JSON takes a subclass of these, and gives back its base. So it gets bytes too, which it refuses.
_BASES_IN_JSON = (int, float, str, list, tuple, dict)
_NOT_JSON = b"needs pickle"

_RUNS = 64  # A long list is packed in at least so many, to need little memory beyond the result.
_MAX_RUN = 256


def pack(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is complex:
        return {"complex": pack([value.real, value.imag])}
    if kind is np.str_ or kind is np.bytes_:  # As an array it would lose the zeros at its end.
        return {"character": pack("".join(value) if kind is np.str_ else b"%b" % value)}
    if kind is list:
        return _long_list(value) if len(value) >= _RUNS else [pack(item) for item in value]
    if kind is tuple or kind is set or kind is frozenset:
        return {kind.__name__: [pack(item) for item in value]}
    if kind is dict:  # as pairs, which keep their order and the types of their keys
        return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
    if kind is bytes:
        return {"bytes": _text(value)}
    if kind is np.ndarray and value.dtype == object:
        return {"objects": [list(value.shape), [pack(item) for item in value.flat]]}
    if (kind is np.ndarray or isinstance(value, np.generic)) and _has_a_name(value.dtype):
        content = [value.dtype.str, list(value.shape), _text(value.tobytes())]
        return {"array" if kind is np.ndarray else "scalar": content}
    if isinstance(value, np.dtype) and (value.kind == "O" or _has_a_name(value)):
        return {"dtype": value.str}
    if isinstance(value, BaseException) and not _copies_faithfully(value):
        return {"exception": [{"object": kind}, pack(value.args), pack(vars(value))]}
    if isinstance(value, _BASES_IN_JSON):
        return {"subclass": {"object": [copy.deepcopy(value), _NOT_JSON]}}
    return {"object": copy.deepcopy(value)}


def _long_list(items: list[Any]) -> Any:
    """Packing a small value takes several times its memory, so runs of them become JSON text."""
    if all(type(item) in _PLAIN for item in items):
        return items.copy()
    size = min(len(items) // _RUNS, _MAX_RUN)
    runs = (items[at : at + size] for at in range(0, len(items), size))
    return {"runs": [_as_json([pack(item) for item in run]) for run in runs]}


def _as_json(packed: list[Any]) -> str | list[Any]:
    """The list stays as it is if it has objects, or text that would take more memory as JSON."""
    if _has_objects(packed):
        return packed
    text = json.dumps(packed, ensure_ascii=False, separators=(",", ":"))
    return text if text.isascii() else packed


def _has_objects(packed: Any) -> bool:
    if isinstance(packed, dict):
        return "object" in packed or any(map(_has_objects, packed.values()))
    return isinstance(packed, list) and any(map(_has_objects, packed))


def _from_runs(runs: list[Any]) -> list[Any]:
    return [item for run in runs for item in unpack(json.loads(run) if type(run) is str else run)]


def unpack(packed: Any) -> Any:
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if isinstance(packed, dict):
        [(kind, content)] = packed.items()
        return _UNPACKERS[kind](content)
    return packed


def _has_a_name(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufcmMSU" and dtype.itemsize > 0 and np.dtype(dtype.str) == dtype


def _copies_faithfully(error: BaseException) -> bool:
    """Not so an exception whose `__init__` does not take its own `args`."""
    try:
        return str(copy.copy(error)) == str(error)
    except Exception:
        return False


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def _array(dtype: str, shape: list[int], text: str) -> Any:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()


def _objects(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(map(unpack, items), object, len(items)).reshape(shape)


def _character(text: str | bytes) -> np.str_ | np.bytes_:
    return np.str_(text) if isinstance(text, str) else np.bytes_(text)


def _exception(kind: type[BaseException], args: Any, attributes: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "runs": _from_runs,
    "float": float,
    "complex": lambda parts: complex(*unpack(parts)),
    "character": lambda text: _character(unpack(text)),
    "tuple": lambda items: tuple(unpack(items)),
    "set": lambda items: set(unpack(items)),
    "frozenset": lambda items: frozenset(unpack(items)),
    "dict": lambda pairs: dict(unpack(pairs)),
    "bytes": base64.b64decode,
    "objects": lambda content: _objects(*content),
    "array": lambda content: _array(*content),
    "scalar": lambda content: _array(*content)[()],
    "dtype": np.dtype,
    "exception": lambda content: _exception(*unpack(content)),
    "subclass": lambda content: unpack(content)[0],
    "object": copy.deepcopy,
}
