"""What `padded_batch` does with the leaves of a batch."""

from typing import Any

import numpy as np

from cachecore.data._elements.arrays import (
    Array,
    KeyPath,
    as_array,
    as_arrays,
    assemble,
    cast,
    common_dtype,
    has_tensors,
    join_tensors,
    name_leaf,
    typed_first,
)
from cachecore.data._elements.precedents import empty_text
from cachecore.data._elements.specs import dimensions
from cachecore.errors import DataLossError, InvalidArgumentError


def check_padding_value(value: object) -> None:
    if as_array(value).ndim:
        raise InvalidArgumentError(f"padding_values must be made of scalars, not {value!r}")


def _part_for(option: Any, path: KeyPath, argument: str, *, spreads: bool) -> Any:
    """The part of a nested option that belongs to one leaf."""
    for key in path:
        if option is None or (spreads and not isinstance(option, tuple | dict)):
            break
        try:
            option = option[key]
        except (LookupError, TypeError):
            raise InvalidArgumentError(f"{argument} has nothing for {name_leaf(0, path)}") from None
    return option


def _is_empty(leaf: object) -> bool:
    return isinstance(leaf, list) and not leaf


class Padder:
    """Joins leaves of different sizes. `shapes` and `values` are nested as the elements are."""

    def __init__(self, shapes: object, values: object) -> None:
        self.shapes = shapes
        self.values = values

    def __call__(self, leaves: list[Any], path: KeyPath, text: str | bytes | None = None) -> Any:
        """`text` is what to pad objects with by default, where the leaves are too empty to tell."""
        arrays = as_arrays(leaves, path)
        if any(map(_is_empty, leaves)):
            # An empty list has no rank of its own.
            rank = max(array.ndim for array in arrays)
            pairs = zip(leaves, arrays, strict=True)
            arrays = [np.empty((0,) * rank) if _is_empty(leaf) else array for leaf, array in pairs]
        shape = self._shape(arrays, path)
        value = _part_for(self.values, path, "padding_values", spreads=True)
        if has_tensors(arrays):
            return join_tensors(leaves, arrays, shape, value, path)
        dtype = common_dtype(typed_first(leaves, arrays), path)
        if value is not None and all(map(_is_empty, leaves)):
            dtype = as_array(value).dtype
        batch = np.zeros((len(arrays), *shape), dtype)
        if value is not None:
            batch[...] = cast(as_array(value), dtype, "the padding value")
        elif dtype.kind == "O":
            text = empty_text(arrays) if text is None else text
            if text is not None:
                batch[...] = text
        return assemble(arrays, batch)

    def declared_shape(self, path: KeyPath) -> tuple[int | None, ...] | None:
        part = _part_for(self.shapes, path, "padded_shapes", spreads=False)
        return dimensions(part, "padded_shapes")

    def wanted_shape(self, path: KeyPath, rank: int) -> tuple[int | None, ...] | None:
        return self.declared_shape(path)

    def _shape(self, arrays: list[Array], path: KeyPath) -> list[int]:
        wanted = self.wanted_shape(path, arrays[0].ndim)
        if wanted is None:
            wanted = (None,) * arrays[0].ndim
            expected = f"{name_leaf(0, path)} has shape {tuple(arrays[0].shape)}"
        else:
            expected = f"padded_shapes gives {wanted}"
        shapes = [tuple(array.shape) for array in arrays]
        fixed = [(axis, size) for axis, size in enumerate(wanted) if size is not None]
        for index, shape in enumerate(shapes):
            same_rank = len(shape) == len(wanted)
            if not same_rank or any(shape[axis] > size for axis, size in fixed):
                raise (DataLossError if same_rank else InvalidArgumentError)(
                    f"cannot pad: {name_leaf(index, path)} has shape {shape}, but {expected}"
                )
        return [
            max(shape[axis] for shape in shapes) if size is None else size
            for axis, size in enumerate(wanted)
        ]
