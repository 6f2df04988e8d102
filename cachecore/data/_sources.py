"""What the sources make of their arguments."""

import reprlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cachecore.data._arrays import as_array, cast
from cachecore.data._iterators import is_tuple, map_leaves, rebuild
from cachecore.data._padding import dimensions
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


def own(leaf: Any) -> Any:
    """A leaf that later writes by the caller don't reach. Lists become arrays."""
    if isinstance(leaf, list):
        return as_array(leaf)
    if isinstance(leaf, np.ndarray):
        return leaf if isinstance(leaf, np.memmap) or not leaf.flags.writeable else leaf.copy()
    if hasattr(type(leaf), "__array__") and not isinstance(leaf, np.generic):
        return np.asarray(leaf).copy()
    return leaf


def own_rows(leaf: Any) -> Any:
    """Like `own`, but the rows of a list of Python numbers are Python numbers again."""
    if isinstance(leaf, list | range) and set(map(type, leaf)) <= {bool, int, float}:
        return as_array(list(leaf)).astype(object)
    return own(leaf)


class SinglePass:
    """An iterator that refuses a second pass, which would be short or empty without a word."""

    def __init__(self, unused: list[Iterator[Any]]) -> None:
        self.unused = unused  # the iterator, until a pass takes it

    def __iter__(self) -> Iterator[Any]:
        try:
            return self.unused.pop()
        except IndexError:
            raise FailedPreconditionError(
                "an iterator given to from_iterable can be read only once: use from_generator"
            ) from None


def rereadable(iterable: Iterable[Any]) -> Iterable[Any]:
    return SinglePass([iterable]) if isinstance(iterable, Iterator) else iterable


def numpy_dtype(dtype: Any, argument: str) -> np.dtype[Any]:
    """The NumPy dtype for one of NumPy's or TensorFlow's. Text is held as objects."""
    try:
        result: np.dtype[Any] = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    except TypeError:
        raise TypeError(f"{argument} must be made of dtypes, not {dtype!r}") from None
    return np.dtype(object) if result.kind in "SUT" else result


class _Spec:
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


def _spec_of(spec: Any) -> _Spec:
    if not (hasattr(spec, "dtype") and hasattr(spec, "shape")):
        raise TypeError(
            f"output_signature must be made of specs with shape and dtype, not {spec!r}"
        )
    return _Spec(spec.dtype, spec.shape, "output_signature")


def _pair_up(layout: Any, value: Any, on_leaf: Any, what: str) -> Any:
    """`on_leaf(leaf, part)` for each leaf of the layout and the part of the value in its place."""
    if is_tuple(layout):
        keys: Any = range(len(layout))
        matches = isinstance(value, tuple | list) and len(value) == len(layout)
    elif isinstance(layout, dict):
        keys = layout.keys()
        matches = isinstance(value, dict) and value.keys() == keys
    else:
        return on_leaf(layout, value)
    if not matches:
        raise InvalidArgumentError(f"{what} lacks the declared structure: {reprlib.repr(value)}")
    return rebuild(layout, [_pair_up(layout[key], value[key], on_leaf, what) for key in keys])


class Signature:
    """Converts what a generator yields to the declared dtypes, and checks its shapes."""

    def __init__(self, types: Any, shapes: Any, signature: Any) -> None:
        if signature is not None:
            if types is not None or shapes is not None:
                raise TypeError("output_signature excludes output_types and output_shapes")
            self._specs = map_leaves(_spec_of, signature)
        elif types is None:
            raise TypeError("output_shapes needs output_types")
        else:
            self._specs = map_leaves(lambda dtype: _Spec(dtype, None, "output_types"), types)
            if shapes is not None:
                self._specs = _pair_up(
                    self._specs,
                    shapes,
                    lambda spec, shape: _Spec(spec.dtype, shape, "output_shapes"),
                    "output_shapes",
                )

    def types_and_shapes(self) -> tuple[Any, Any]:
        types = map_leaves(lambda spec: spec.dtype, self._specs)
        return types, map_leaves(lambda spec: spec.shape, self._specs)

    def __call__(self, element: Any) -> Any:
        return _pair_up(self._specs, element, _Spec.conform, "what the generator yielded")
