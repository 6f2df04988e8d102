"""When two elements are the same, for `unique`.

Python's `==` won't do: arrays have no truth value, NaN differs from itself, and 1, 1.0 and True
are equal. A key is an int, a str, None, or a tuple whose first item says what it stands for, so
keys of different kinds never meet. It shares nothing with the element that could change later.
"""

import hashlib
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from cachecore._libraries import rules_for
from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError

_MAX_NESTING = 100
# The usual types, for which no registered key is looked up.
_PLAIN = (np.ndarray, np.int64, np.float64, tuple, list, dict)


def equality_key(value: Any, depth: int = 0) -> Hashable:
    """A value that is equal for two elements only if they have the same structure and content."""
    kind = type(value)
    # Types are matched exactly, since a subclass may hold more than its base shows.
    if kind is int or kind is str or value is None:
        return value  # type: ignore[no-any-return]
    if kind is np.str_:
        return str.__str__(value)  # NumPy's own conversions drop trailing zeros
    if kind is bytes or kind is bytearray or kind is np.bytes_:
        return "bytes", b"".join([value])
    if kind is bool:
        return "bool", value
    if kind is float:
        return "float", value.hex()
    if kind is complex:
        return "complex", value.real.hex(), value.imag.hex()
    if depth > _MAX_NESTING:
        raise InvalidArgumentError(f"an element may be nested at most {_MAX_NESTING} deep")
    if kind not in _PLAIN and (registered := rules_for(kind).registered_key) is not None:
        return "registered", cast(Hashable, kind), equality_key(registered(value), depth + 1)
    if kind is np.ndarray or kind is np.memmap or isinstance(value, np.generic):
        return _array_key(np.asarray(value), depth + 1)
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        if kind.__dictoffset__ and vars(value):
            raise _refusal(f"a {kind.__name__} that has attributes of its own")
        # By name where that is enough, so that a state can hold the key as JSON.
        tag: Any = kind.__name__ if kind is tuple or kind is list else kind
        return tag, *[equality_key(item, depth + 1) for item in value]
    if kind is dict or kind is defaultdict or kind is OrderedDict:
        items = [(equality_key(k, depth + 1), equality_key(v, depth + 1)) for k, v in value.items()]
        return ("ordered dict", *items) if kind is OrderedDict else ("dict", frozenset(items))
    raise _refusal(f"a value of type {kind.__name__}")


def _array_key(array: Array, depth: int) -> Hashable:
    dtype = array.dtype
    if dtype.names is not None:
        return "records", array.shape, *[(n, _array_key(array[n], depth)) for n in dtype.names]
    if dtype.kind in "Mm":
        return "times", dtype.kind, np.datetime_data(dtype), array.shape, _digest(array, np.int64)
    # Python has no number that holds a long double.
    if dtype.kind not in "biufcOSUT" or dtype.char in "gG":
        raise _refusal(f"values of dtype {dtype}")
    if array.ndim == 0:
        return equality_key(array.item(), depth)
    if dtype.kind in "OSUT":
        return "objects", array.shape, *[equality_key(x, depth) for x in array.ravel().tolist()]
    return "numbers", array.shape, *_numbers_key(array)


def _numbers_key(array: Array) -> tuple[str, bytes]:
    """Numbers are widened, so that int32 and int64 arrays agree just as their scalars do."""
    kind = array.dtype.kind
    if kind == "b":
        return "bool", _digest(array.view(np.uint8) != 0, np.uint8)
    if kind == "u" and array.size and int(array.max()) >= 2**63:
        return "large int", _digest(array, np.uint64)
    if kind in "iu":
        return "int", _digest(array, np.int64)
    parts = np.stack([array.real, array.imag]) if kind == "c" else array
    # NaNs come in many bit patterns.
    return kind, _digest(np.where(np.isnan(parts), np.nan, parts), np.float64)


def _digest(array: Array, dtype: type) -> bytes:
    # In place of the content, which would keep a copy of every distinct array in memory.
    return hashlib.sha256(array.astype(dtype, order="C", copy=False).ravel().data).digest()


def _refusal(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"unique cannot compare {what}: map it to numbers, text, plain arrays, "
        "or tuples, lists and dicts of those, or give register_type a key for it"
    )
