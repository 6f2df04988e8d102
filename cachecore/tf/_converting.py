"""Making arrays of any values, with the dtypes that TensorFlow would choose.

Ops come here through `_tensors.py`, and only for an argument that is not ready as it is.
"""

import os
import reprlib
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array, as_array, cast
from cachecore.data._elements.specs import numpy_dtype
from cachecore.errors import InvalidArgumentError
from cachecore.tf._text import encoded

DType = np.dtype[Any]

STRING = np.dtype(object)
FLOAT32 = np.dtype(np.float32)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)

# Which kinds of number can stand in for which: each for those of its rank or above.
RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "V": 2, "c": 3}  # V is for bfloat16 and the like.
_UNTYPED = frozenset({bool, int, float, complex})
# Most arguments are small numbers, which need no checks to become one of these.
_USUAL: dict[type, DType] = {int: INT32, float: FLOAT32}
_ROOMY = {(int, INT32), (int, INT64), (int, FLOAT32), (float, FLOAT32)}


def converted_dtype(dtype: Any, argument: str) -> DType:
    if isinstance(dtype, np.dtype) and dtype.kind in RANKS:
        return dtype
    # NumPy would take these two for float64.
    if dtype is None:
        raise TypeError(f"{argument} must be a dtype, not None")
    if dtype is float or (isinstance(dtype, str) and dtype == "float"):
        return FLOAT32
    known = numpy_dtype(dtype, argument)
    if known.kind not in RANKS and known != STRING:
        raise TypeError(f"{argument} must be a dtype of numbers or text, not {known}")
    return known


def dtype_name(dtype: DType) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def converted_tensor(value: Any, dtype: DType | None) -> Array:
    kind = type(value)
    if isinstance(value, np.number):
        if value.dtype.kind in RANKS and (dtype is None or dtype == value.dtype):
            return np.asarray(value)
    elif kind is float or kind is int:
        usual = _USUAL[kind] if dtype is None else dtype
        if (kind, usual) in _ROOMY and -(2**31) <= value < 2**31:
            return np.array(value, usual)
    elif kind is list and set(map(type, value)) in ({int}, {float}):
        usual = _USUAL[type(value[0])] if dtype is None else dtype
        if (type(value[0]), usual) in _ROOMY and -(2**31) <= min(value) <= max(value) < 2**31:
            return np.array(value, usual)
    if isinstance(value, tuple | range):
        value = list(value)
    array = np.asarray(as_array(value))
    if array.dtype.kind == "O":
        items = np.fromiter(map(as_bytes, array.flat), object, array.size)
        array = items.reshape(array.shape)
    elif array.dtype.kind not in RANKS:
        raise InvalidArgumentError(f"a tensor cannot hold {array.dtype}")
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if is_python := type(value) in _UNTYPED or isinstance(value, list):
        dtype = _inferred(value, array) if dtype is None else dtype
    if dtype is None or dtype == array.dtype:
        return array
    if array.size and (
        (array.dtype.kind == "O") != (dtype.kind == "O")
        or (is_python and RANKS[array.dtype.kind] > RANKS[dtype.kind])
    ):
        raise TypeError(f"cannot convert {reprlib.repr(value)} to {dtype_name(dtype)}")
    return cast(array, dtype, "a value") if is_python else array.astype(dtype)


def as_bytes(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, str):
        return encoded(item)
    if isinstance(item, bytearray | memoryview):
        return bytes(item)
    if isinstance(item, os.PathLike):
        return os.fsencode(item)
    if isinstance(item, np.ndarray):
        raise InvalidArgumentError("the rows may differ in length: apply this before `batch`")
    raise InvalidArgumentError(f"a tensor cannot hold {reprlib.repr(item)} as it is, or among text")


def _own_dtypes(value: Any) -> list[DType]:
    """Those of the arrays and NumPy scalars in a nested list."""
    if isinstance(value, list | tuple):
        if _UNTYPED.issuperset(map(type, value)):
            return []
        return list(dict.fromkeys(dtype for item in value for dtype in _own_dtypes(item)))
    return [] if type(value) in _UNTYPED else [as_array(value).dtype]


def has_dtype(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(_own_dtypes(value))
    return type(value) not in _UNTYPED and type(value) is not range


def _inferred(value: Any, array: Array) -> DType:
    kind = array.dtype.kind
    if kind == "O":
        return STRING
    for dtype in _own_dtypes(value):
        if RANKS.get(dtype.kind) == RANKS[kind]:
            return dtype
    if kind == "i":
        fits = not array.size or (int(array.min()) >= -(2**31) and int(array.max()) < 2**31)
        return INT32 if fits else INT64
    return FLOAT32 if kind == "f" else array.dtype
