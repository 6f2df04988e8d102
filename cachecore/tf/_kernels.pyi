from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from cachecore import data

CURRENT_SEEDS: ContextVar[Any]

def tensor(value: Any, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """The value as an array, which may be the value itself. Text is `bytes`, held as objects."""

def reshaped(value: Any, sizes: list[int]) -> NDArray[Any]:
    """A copy of the tensor in this shape, in which one size may be -1."""

def as_dtype(dtype: Any, argument: str = "dtype") -> np.dtype[Any]:
    """NumPy's dtype for any of TensorFlow's spellings."""

def integers(value: Any, argument: str) -> list[int]:
    """A shape, a size or a list of axes."""

def handed_out(value: Any, dataset_class: type | None = None) -> Any:
    """The value with Text for its text, and NumPy's scalars for its single numbers."""

def handed_in(value: Any) -> Any:
    """The value with `bytes` for its text, and tensors for its lists and Python's numbers."""

@final
class Iterator:
    """One pass over a `tf.data.Dataset`, with the methods of `cachecore.data.Iterator`.

    Parameters
    ----------
    iterator : cachecore.data.Iterator
        Gives the elements as the stages hold them.
    dataset_class : type
        The class of a window among them.
    """
    def __new__(cls, iterator: data.Iterator, dataset_class: type) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def get_next(self) -> Any:
        """The next element, or `OutOfRangeError`."""
    def next(self) -> Any:
        """The same as `next(iterator)`."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *details: object) -> None: ...
    def __getattr__(self, name: str, /) -> Any: ...

def call(dataset_class: type, function: Callable[..., Any], *arguments: Any) -> Any:
    """What the function returns for these arguments. It can draw no random numbers."""

def convert_call(dataset_class: type, function: Callable[..., Any], *arguments: Any) -> Any:
    """`call`, with the result converted."""

def call_seeded(dataset_class: type, function: Callable[..., Any], seeded: Any) -> Any:
    """What the function returns for the element."""

def map_seeded(dataset_class: type, function: Callable[..., Any], seeded: Any) -> Any:
    """`call_seeded`, with the result converted. A list stands for a tuple."""

def scan_seeded(dataset_class: type, function: Callable[..., Any], state: Any, seeded: Any) -> Any:
    """The new state and the output, converted."""

def without_seeds(seeded: Any) -> Any:
    """The element."""

def to_numbers(texts: list[bytes], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A 1-D array of the numbers that these `bytes` spell."""

def parse_csv(
    records: bytes | list[bytes],
    defaults: Iterable[Any],
    delimiter: int,
    has_quotes: bool,
    missing: bytes,
    fields: list[int] | None,
) -> list[Any]:
    """A value for each default. For a list of records, each is a 1-D array.

    `fields` are the ascending numbers of those to read, or None for all.
    """

def message_fields(message: bytes) -> list[tuple[int, bytes, bool]]:
    """The number and the bytes of each field, and whether those had a length before them."""

def varints(packed: bytes) -> NDArray[Any]:
    """The integers in these bytes, as an array of int64."""

def jpeg_segments(content: bytes) -> list[tuple[bytes, slice]]:
    """The marker and the place of each part of the header. The first scan runs to the end."""

def resize_bilinear(images: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """New images of float32, each pixel between its four neighbours."""

def resize_weighted(
    images: NDArray[Any], rows: tuple[Any, ...], columns: tuple[Any, ...]
) -> NDArray[Any]:
    """New images of float32, each pixel a weighted sum.

    `rows` and `columns` are pairs of 2-D arrays, with a row for each new one: the places to read,
    as int64, and their weights, as float32.
    """

def mirrored(images: NDArray[Any]) -> NDArray[Any]:
    """New images with their columns reversed. NumPy would take a call for each pixel."""
