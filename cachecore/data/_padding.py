"""What `padded_batch` does with the leaves of a batch."""

import operator
from typing import Any

import numpy as np

from cachecore.data._arrays import (
    Array,
    Path,
    as_array,
    as_arrays,
    assemble,
    cast,
    common_dtype,
    name_leaf,
)
from cachecore.data._iterators import map_leaves, snapshot
from cachecore.errors import DataLossError, InvalidArgumentError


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


def _check_scalar(value: object) -> None:
    if as_array(value).ndim:
        raise InvalidArgumentError(f"padding_values must be made of scalars, not {value!r}")


def _part_for(option: Any, path: Path, argument: str, *, spreads: bool) -> Any:
    """The part of a nested option that belongs to one leaf."""
    for key in path:
        if option is None or (spreads and not isinstance(option, tuple | dict)):
            break
        try:
            option = option[key]
        except (LookupError, TypeError):
            raise InvalidArgumentError(f"{argument} has nothing for {name_leaf(0, path)}") from None
    return option


class Padder:
    """Joins leaves of different sizes."""

    def __init__(self, shapes: object, values: object) -> None:
        map_leaves(lambda shape: dimensions(shape, "padded_shapes"), shapes)
        map_leaves(_check_scalar, values)
        self.shapes = snapshot(shapes)
        self.values = snapshot(values)

    def __call__(self, leaves: list[Any], path: Path) -> Array:
        arrays = as_arrays(leaves, path)
        shape = self._shape(arrays, path)
        dtype = common_dtype(arrays, path)
        value = _part_for(self.values, path, "padding_values", spreads=True)
        if value is not None and all(isinstance(leaf, list) and not leaf for leaf in leaves):
            dtype = as_array(value).dtype
        batch = np.zeros((len(arrays), *shape), dtype)
        if value is not None:
            batch[...] = cast(as_array(value), dtype, "the padding value")
        elif dtype.kind == "O":
            sample = next((array.flat[0] for array in arrays if array.size), None)
            if isinstance(sample, str | bytes):
                batch[...] = sample[:0]
        return assemble(arrays, batch)

    def _shape(self, arrays: list[Array], path: Path) -> list[int]:
        part = _part_for(self.shapes, path, "padded_shapes", spreads=False)
        wanted = dimensions(part, "padded_shapes")
        if wanted is None:
            wanted = (None,) * arrays[0].ndim
            rival = f"{name_leaf(0, path)} has shape {arrays[0].shape}"
        else:
            rival = f"padded_shapes gives {wanted}"
        shapes = [array.shape for array in arrays]
        fixed = [(axis, size) for axis, size in enumerate(wanted) if size is not None]
        for index, shape in enumerate(shapes):
            same_rank = len(shape) == len(wanted)
            if not same_rank or any(shape[axis] > size for axis, size in fixed):
                raise (DataLossError if same_rank else InvalidArgumentError)(
                    f"cannot pad: {name_leaf(index, path)} has shape {shape}, but {rival}"
                )
        return [
            max(shape[axis] for shape in shapes) if size is None else size
            for axis, size in enumerate(wanted)
        ]
