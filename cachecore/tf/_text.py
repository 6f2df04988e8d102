"""The bytes that stand for a string tensor."""

from typing import Any

import numpy as np


class Text(np.bytes_):  # type: ignore[misc]
    """`bytes` that compare and add as a scalar string tensor does: with a `str`, and elementwise.

    Stages hold plain `bytes`, which they copy, compare and save far more cheaply. Text is made
    only as a value is handed to the program.

    The base is NumPy's, since `np.array` reads any other subclass of `bytes` as a number. NumPy and
    TensorFlow drop the zeros at the end of that type, so bytes that end in one are never made Text.
    """

    __slots__ = ()
    __hash__ = bytes.__hash__
    __array_priority__ = 100.0  # An array on the left leaves the comparison to this class.

    dtype: Any = np.dtype(object)

    def __repr__(self) -> str:
        return bytes.__repr__(self)

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(repr(self), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, (bytes(self),)

    def __deepcopy__(self, memo: Any = None) -> "Text":
        return self

    __copy__ = __deepcopy__

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return bytes.__eq__(self, encoded(other))
        if not isinstance(other, np.ndarray | list | tuple):
            return bytes.__eq__(self, other)
        if isinstance(other, np.ndarray) and other.dtype.kind == "U":
            return other == decoded(self)
        items = np.asarray(other, object)
        same = (isinstance(item, str | bytes) and self == item for item in items.flat)
        return np.fromiter(same, bool, items.size).reshape(items.shape)[()]

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else same ^ True

    def __add__(self, other: Any) -> Any:
        return _joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return _joined(other, self)


def encoded(text: str) -> bytes:
    # A file's name that is no UTF-8 gets its own bytes back.
    return text.encode("utf-8", "surrogateescape")


def decoded(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def _joined(*parts: Any) -> Any:
    if any(isinstance(part, np.ndarray) for part in parts):
        return np.frompyfunc(_joined, 2, 1)(*(np.asarray(part, object) for part in parts))
    joined = b"".join(encoded(part) if isinstance(part, str) else part for part in parts)
    return joined if joined.endswith(b"\0") else Text(joined)
