"""The protocol buffers that `cachecore.data.io` doesn't read: tensors and SequenceExamples."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cachecore.data import io
from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._kernels import message_fields, varints
from cachecore.tf._tensors import DType, dtype_name, objects

# The fields of a TensorProto.
_DTYPE, _SHAPE, _CONTENT, _STRINGS = 1, 2, 4, 8
# By the number of each dtype: its name, and the field that lists its values one by one.
_DTYPES = {
    1: ("float32", 5), 2: ("float64", 6), 3: ("int32", 7), 4: ("uint8", 7), 5: ("int16", 7),
    6: ("int8", 7), 7: ("object", _STRINGS), 8: ("complex64", 9), 9: ("int64", 10),
    10: ("bool", 11), 17: ("uint16", 7), 18: ("complex128", 12), 19: ("float16", 13),
    22: ("uint32", 16), 23: ("uint64", 17),
}  # fmt: skip
_NUMBERS = {name: number for number, (name, _) in _DTYPES.items()}
_MAX_FILLED = 2**24  # A short list's last value stands for the rest, so few bytes could claim many.


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _number_field(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value) if value else b""


def _all(message: bytes, number: int) -> list[bytes]:
    """The fields of this number, which are messages or strings."""
    found = [field for field in message_fields(message) if field[0] == number]
    if not all(is_delimited for _, _, is_delimited in found):
        raise InvalidArgumentError("the message is malformed")
    return [content for _, content, _ in found]


def _packed(fields: list[tuple[int, bytes, bool]], number: int) -> bytes:
    """The fields of this number, which are numbers, as if they had been written as one."""
    return b"".join(content for own, content, _ in fields if own == number)


def _last_number(fields: list[tuple[int, bytes, bool]], number: int) -> int:
    return int([0, *varints(_packed(fields, number))][-1])


def serialized_tensor(array: Array) -> bytes:
    if array.dtype.name not in _NUMBERS:
        raise InvalidArgumentError(f"cannot serialize {array.dtype}")
    shape = b"".join(_field(2, _number_field(1, size)) for size in array.shape)
    head = _number_field(_DTYPE, _NUMBERS[array.dtype.name]) + _field(_SHAPE, shape)
    if array.dtype.kind == "O":
        return head + b"".join(_field(_STRINGS, item) for item in array.flat)
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return head + _field(_CONTENT, content) if content else head


def parsed_tensor(message: bytes, dtype: DType) -> Array:
    fields = message_fields(message)
    if (number := _last_number(fields, _DTYPE)) not in _DTYPES:
        raise InvalidArgumentError("the bytes are no serialized tensor of a dtype that NumPy has")
    name, listing = _DTYPES[number]
    if name != dtype.name:
        found, wanted = dtype_name(np.dtype(name)), dtype_name(dtype)
        raise InvalidArgumentError(f"the tensor holds {found}, but out_type is {wanted}")
    axes = _all(_packed(fields, _SHAPE), 2)
    shape = [_last_number(message_fields(axis), 1) for axis in axes]
    if len(shape) > 32 or min(shape, default=0) < 0:
        raise InvalidArgumentError("the tensor's shape is malformed")
    count, content = math.prod(shape), _packed(fields, _CONTENT)
    if content and dtype.kind != "O":
        values = _of_bytes(content, dtype)
    elif content:
        raise InvalidArgumentError("the tensor's strings are not listed one by one")
    elif dtype.kind == "O":
        values = objects(_all(message, listing))
    elif dtype.kind in "fc" and name != "float16":
        values = _of_bytes(_packed(fields, listing), dtype)
    else:
        values = varints(_packed(fields, listing))
        values = values.astype(np.uint16).view(dtype) if name == "float16" else values.astype(dtype)
    if not content and len(values) < count <= _MAX_FILLED:
        last = values[-1:] if len(values) else np.array([b"" if dtype.kind == "O" else 0], dtype)
        values = np.concatenate([values, last.repeat(count - len(values))])
    if len(values) != count:
        raise InvalidArgumentError(f"the tensor has {len(values)} values for the shape {shape}")
    return values.reshape(shape)


def _of_bytes(content: bytes, dtype: DType) -> Array:
    if len(content) % dtype.itemsize:
        raise InvalidArgumentError(f"the tensor's {len(content)} bytes are no whole {dtype}s")
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(content, stored).astype(dtype)


def parsed_feature_lists(record: bytes, features: Mapping[str, Any]) -> dict[str, Any]:
    """Each step of a list is made an Example of its own, so that they parse as a batch does."""
    lists = {}
    for entry in _all(b"".join(_all(record, 2)), 1):
        lists[[b"", *_all(entry, 1)][-1]] = b"".join(_all(entry, 2))
    parsed: dict[str, Any] = {}
    for name, feature in features.items():
        key, is_optional = name.encode(), True
        if isinstance(feature, io.FixedLenSequenceFeature):
            if feature.default_value is not None:
                raise InvalidArgumentError(f"the feature list {name!r} can have no default_value")
            is_optional, feature = feature.allow_missing, io.FixedLenFeature(*feature[:2])
        elif not isinstance(feature, io.VarLenFeature):
            raise TypeError(f"{name!r} must be a FixedLenSequenceFeature or a VarLenFeature")
        if key not in lists and not is_optional:
            raise InvalidArgumentError(f"the feature list {name!r} is missing")
        steps = _all(lists.get(key, b""), 1)
        examples = [_field(1, _field(1, _field(1, key) + _field(2, step))) for step in steps]
        try:
            parsed |= io.parse_example(examples, {name: feature})
        except InvalidArgumentError as error:
            message = error.message.replace("of the batch", "of its list").replace(
                " record ", " step "
            )
            raise InvalidArgumentError(message) from None
    return parsed
