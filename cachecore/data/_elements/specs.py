"""The dtype and shape that a user declares for one leaf."""

import operator
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import as_array, cast
from cachecore.errors import InvalidArgumentError


def dimensions(shape: Any, argument: str) -> tuple[int | None, ...] | None:
    """A shape as a tuple with None for each open size, or None where even the rank is open."""
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    try:
        sizes = [None if size is None else operator.index(size) for size in _listed(shape)]
    except TypeError:
        raise TypeError(f"{argument} must be made of integers and None, not {shape!r}") from None
    if any(size is not None and size < -1 for size in sizes):
        raise InvalidArgumentError(f"{argument} has a negative size: {shape!r}")
    return tuple(None if size == -1 else size for size in sizes)


def _listed(shape: Any) -> Any:
    return [shape] if isinstance(shape, int | np.integer) else shape


def numpy_dtype(dtype: Any, argument: str) -> np.dtype[Any]:
    """The NumPy dtype for one of NumPy's or TensorFlow's. Text is held as objects."""
    if isinstance(dtype, str) and dtype == "string":
        return np.dtype(object)
    try:
        result: np.dtype[Any] = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    except TypeError:
        raise TypeError(f"{argument} must be made of dtypes, not {dtype!r}") from None
    return np.dtype(object) if result.kind in "SUT" else result


class LeafSpec:
    """Converts a leaf to a dtype, and checks its shape."""

    def __init__(self, dtype: Any, shape: Any, argument: str) -> None:
        self.dtype = numpy_dtype(dtype, argument)
        self.shape = dimensions(shape, argument)

    def conform(self, value: Any) -> Any:
        array = as_array(list(value) if isinstance(value, tuple | range) else value)
        if self.shape is not None and (
            array.ndim != len(self.shape)
            or any(
                size not in (None, got) for size, got in zip(self.shape, array.shape, strict=True)
            )
        ):
            raise InvalidArgumentError(
                f"the generator yielded shape {array.shape} where {self.shape} was declared"
            )
        array = cast(array, self.dtype, "what the generator yielded")
        return array if array.ndim else array[()]


def leaf_spec(spec: Any) -> LeafSpec:
    if not (hasattr(spec, "dtype") and hasattr(spec, "shape")):
        raise TypeError(
            f"output_signature must be made of specs with shape and dtype, not {spec!r}"
        )
    return LeafSpec(spec.dtype, spec.shape, "output_signature")
