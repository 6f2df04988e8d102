"""How a caller describes the features of an Example, and the checks of those descriptions."""

import math
from typing import Any, NamedTuple

import numpy as np

from cachecore.data._elements.arrays import Array, as_array
from cachecore.data._elements.specs import dimensions, numpy_dtype
from cachecore.errors import InvalidArgumentError

# The kinds of feature, by the number that each one's list has in the `Feature` message.
NO_KIND, BYTES, FLOAT, INT64 = range(4)
DTYPES = {BYTES: "bytes", FLOAT: "float32", INT64: "int64"}
_KINDS = {np.dtype(object): BYTES, np.dtype(np.float32): FLOAT, np.dtype(np.int64): INT64}
_KINDS_OF_VALUES = {"O": BYTES, "f": FLOAT, "b": INT64, "i": INT64, "u": INT64}

_MAX_RANK = 30  # NumPy 1 allows 32, and a batch of sequences adds two
_MAX_VALUES = 2**31 - 1


class FixedLenFeature(NamedTuple):
    """A feature that has the same shape in every record.

    Parameters
    ----------
    shape : sequence of int
        `[]` for a single value.
    dtype : dtype
        `np.int64`, `np.float32` or `bytes`, or their names or TensorFlow's dtypes.
    default_value : object, optional
        For records that lack the feature, with as many values as `shape` holds. Without it, such
        a record is an error.
    """

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """A feature of any number of steps of one shape. A batch is padded to its longest.

    Parameters
    ----------
    shape : sequence of int
        The shape of one step.
    dtype : dtype
        `np.int64`, `np.float32` or `bytes`, or their names or TensorFlow's dtypes.
    allow_missing : bool
        Has to be True, as in TensorFlow. A record that lacks the feature has no steps.
    default_value : scalar, optional
        What to pad with. By default, zero or `b""`.
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A feature of any number of values. It gives a 1-D array, and for a batch a list of them.

    Parameters
    ----------
    dtype : dtype
        `np.int64`, `np.float32` or `bytes`, or their names or TensorFlow's dtypes.
    """

    dtype: Any


Feature = FixedLenFeature | FixedLenSequenceFeature | VarLenFeature


def kind_of(dtype: Any, name: str) -> int:
    known = numpy_dtype(dtype, f"the dtype of the feature {name!r}")
    if known not in _KINDS:
        raise InvalidArgumentError(
            f"the dtype of the feature {name!r} must be int64, float32 or bytes, not {known}: "
            "an Example holds no others"
        )
    return _KINDS[known]


def checked_shape(shape: Any, name: str) -> tuple[tuple[int, ...], int]:
    """The shape as a tuple, and the number of values in it."""
    argument = f"the shape of the feature {name!r}"
    given = dimensions(shape, argument)
    sizes = tuple(size for size in given or () if size)
    if sizes != given:
        raise InvalidArgumentError(
            f"{argument} must be made of positive sizes, not {shape!r}: "
            "for a length that varies, use FixedLenSequenceFeature or VarLenFeature"
        )
    if len(sizes) > _MAX_RANK or math.prod(sizes) > _MAX_VALUES:
        raise InvalidArgumentError(
            f"{argument} may have at most {_MAX_RANK} dimensions and {_MAX_VALUES:,} values"
        )
    return sizes, math.prod(sizes)


def flat_values(value: Any, kind: int, name: str) -> tuple[int, Array]:
    """A value's kind, unless one is given, and its items in a contiguous array of that kind."""
    subject = f"the {'default_value' if kind else 'value'} of the feature {name!r}"
    if isinstance(value, bytes | bytearray | memoryview):
        value = bytes(memoryview(value))
    try:
        array = as_array(list(value) if isinstance(value, tuple | range) else value)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{subject}: {error.message}") from None
    if not isinstance(array, np.ndarray) or np.ma.is_masked(array):
        raise TypeError(f"{subject} can't be stored in an Example: convert it to a plain array")
    array = np.asarray(array).ravel()
    if not array.size and isinstance(value, list | tuple):
        return kind, array

    found = _KINDS_OF_VALUES.get(array.dtype.kind)
    if found == INT64 and kind == FLOAT:
        found = FLOAT
    if found is None or kind not in (NO_KIND, found):
        expected = DTYPES.get(kind, "integers, floats or text")
        raise TypeError(f"{subject} must be made of {expected}, not {array.dtype}")
    if found == BYTES:
        return found, np.array([_as_bytes(item, subject) for item in array], object)
    with np.errstate(over="ignore"):
        converted = np.require(array, DTYPES[found], ["C", "A"])
    # Rounding to float32 is part of the format. Overflow is not.
    if (
        converted.dtype != array.dtype
        and (
            np.isinf(converted) != np.isinf(array)
            if found == FLOAT
            else (converted < 0) != (array < 0)
        ).any()
    ):
        raise InvalidArgumentError(f"{subject} does not fit {DTYPES[found]}")
    return found, converted


def _as_bytes(item: object, subject: str) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(memoryview(item))
    if isinstance(item, int) and item.bit_length() >= 64:
        raise InvalidArgumentError(f"{subject} does not fit int64")
    raise TypeError(f"{subject} must be all numbers or all text, and has a {type(item).__name__}")
