"""Making arrays of an op's arguments, with the dtypes that TensorFlow would choose."""

import operator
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
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "V": 2, "c": 3}  # V is for bfloat16 and the like.
_KIND_NAMES = {"b": "bools", "i": "integers", "f": "floats", "c": "complex numbers", "O": "text"}
_UNTYPED = frozenset({bool, int, float, complex})
# Most arguments are small numbers, which need no checks to become one of these.
_USUAL: dict[type, DType] = {int: INT32, float: FLOAT32}
_ROOMY = {(int, INT32), (int, INT64), (int, FLOAT32), (float, FLOAT32)}


def as_dtype(dtype: Any, argument: str = "dtype") -> DType:
    if isinstance(dtype, np.dtype) and dtype.kind in _RANKS:
        return dtype
    if isinstance(dtype, str) and dtype == "string":
        return STRING
    # NumPy would take these two for float64.
    if dtype is None:
        raise TypeError(f"{argument} must be a dtype, not None")
    if dtype is float or (isinstance(dtype, str) and dtype == "float"):
        return FLOAT32
    known = numpy_dtype(dtype, argument)
    if known.kind not in _RANKS and known != STRING:
        raise TypeError(f"{argument} must be a dtype of numbers or text, not {known}")
    return known


def dtype_name(dtype: DType) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def tensor(value: Any, dtype: DType | None = None) -> Array:
    """The value as an array, which may be the value itself. Text is `bytes`, held as objects."""
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.number):
        if value.dtype.kind in _RANKS and (dtype is None or dtype == value.dtype):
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
    elif array.dtype.kind not in _RANKS:
        raise InvalidArgumentError(f"a tensor cannot hold {array.dtype}")
    if is_python := type(value) in _UNTYPED or isinstance(value, list):
        dtype = _inferred(value, array) if dtype is None else dtype
    if dtype is None or dtype == array.dtype:
        return array
    if array.size and (
        (array.dtype.kind == "O") != (dtype.kind == "O")
        or (is_python and _RANKS[array.dtype.kind] > _RANKS[dtype.kind])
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


def _inferred(value: Any, array: Array) -> DType:
    kind = array.dtype.kind
    if kind == "O":
        return STRING
    for dtype in _own_dtypes(value):
        if _RANKS.get(dtype.kind) == _RANKS[kind]:
            return dtype
    if kind == "i":
        fits = not array.size or (int(array.min()) >= -(2**31) and int(array.max()) < 2**31)
        return INT32 if fits else INT64
    return FLOAT32 if kind == "f" else array.dtype


def alike(*values: Any) -> list[Array]:
    """The values in one dtype, which is that of the first array among them.

    TensorFlow refuses tensors of two dtypes, but converts an array to suit a tensor. Here the two
    can't be told apart, so a later array is converted too, and integers make way for floats.
    """
    first = values[0]
    if type(first) is np.ndarray and first.dtype.kind in _RANKS:
        for value in values:
            if type(value) is not np.ndarray or value.dtype != first.dtype:
                break
        else:
            return list(values)
    arrays = {at: tensor(value) for at, value in enumerate(values) if _has_dtype(value)}
    dtypes = [array.dtype for array in arrays.values()] or [tensor(each).dtype for each in values]
    if STRING in dtypes:
        return [tensor(value, STRING) for value in values]
    dtype = max(dtypes, key=lambda each: _RANKS[each.kind])
    return [
        _fitted(arrays[at], dtype) if at in arrays else tensor(value, dtype)
        for at, value in enumerate(values)
    ]


def _has_dtype(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(_own_dtypes(value))
    return type(value) not in _UNTYPED and type(value) is not range


def _fitted(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    return cast(array, dtype, "an operand") if dtype.kind in "iu" else array.astype(dtype)


def of_kind(value: Any, kinds: str, argument: str) -> Array:
    """A tensor whose dtype is of one of NumPy's `kinds`."""
    array = tensor(value)
    if array.dtype.kind not in kinds:
        if not array.size and isinstance(value, list | tuple):
            return array.astype({"O": "O", "b": "bool", "i": "int32"}.get(kinds[0], "float32"))
        wanted = " or ".join(_KIND_NAMES[kind] for kind in kinds if kind in _KIND_NAMES)
        raise InvalidArgumentError(f"{argument} must hold {wanted}, not {dtype_name(array.dtype)}")
    return array


def as_images(value: Any, kinds: str = "biuf", most_axes: int = 4) -> Array:
    array = of_kind(value, kinds, "an image")
    if not 3 <= array.ndim <= most_axes or 0 in array.shape[-3:]:
        raise InvalidArgumentError(
            f"expected [height, width, channels] or a batch of those, not the shape {array.shape}"
        )
    return array


def one_text(value: Any, argument: str) -> bytes:
    if isinstance(value, bytes):
        return value
    array = of_kind(value, "O", argument)
    if array.ndim:
        raise InvalidArgumentError(f"{argument} must be one string, not of shape {array.shape}")
    return as_bytes(array.item())


def integers(value: Any, argument: str) -> list[int]:
    """A shape, a size or a list of axes."""
    try:
        return list(map(operator.index, value))
    except TypeError:
        raise TypeError(f"{argument} must be a list of integers, not {value!r}") from None


def objects(items: list[Any], shape: tuple[int, ...] | None = None) -> Array:
    """An array whose items are these, even if they are arrays."""
    array = np.fromiter(items, object, len(items))
    return array if shape is None else array.reshape(shape)
