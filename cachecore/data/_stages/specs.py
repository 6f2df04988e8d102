"""The parts from which stages put together their element spec, in `compute_spec`.

A spec is nested as the elements are, and its leaves are TensorSpecs and DatasetSpecs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import KeyPath, as_array
from cachecore.data._elements.padding import Padder
from cachecore.data._iterators import DatasetBase, is_keyed, map_leaves
from cachecore.data._specs import DatasetSpec, TensorSpec, tensor_spec
from cachecore.data._stages.structures import leaves_of, merge_leaves
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

INTEGER = TensorSpec((), np.int64)
OBJECT = TensorSpec((), object)  # also for text


def of_value(value: Any, *, has_sizes: bool) -> Any:
    """The spec of one element. Without `has_sizes` it holds for other sizes too."""

    def of_leaf(leaf: Any) -> Any:
        if isinstance(leaf, DatasetBase):
            return DatasetSpec(leaf.element_spec)  # type: ignore[attr-defined]
        if is_keyed(leaf):
            return of_value(dict(leaf), has_sizes=has_sizes)
        try:
            array = as_array(leaf)
            shape, dtype = array.shape, array.dtype
        except InvalidArgumentError:  # a list whose items make no array
            shape, dtype = (len(leaf),) if isinstance(leaf, list) else (), OBJECT.dtype
        return tensor_spec(shape if has_sizes else [None] * len(shape), dtype)

    return map_leaves(of_leaf, value)


def of_rows(arrays: Any) -> Any:
    """The spec of the rows of some nested arrays."""

    def of_leaf(array: Any) -> Any:
        # Python's numbers, and rows of different sizes, are held as objects.
        if not (array.ndim == 1 and array.dtype == object and len(array)):
            return tensor_spec(array.shape[1:], array.dtype)
        if set(map(type, array)) == {np.ndarray}:
            kinds = dict.fromkeys((row.shape, row.dtype) for row in array)
            return common([tensor_spec(*kind) for kind in kinds])
        return of_value(next((row for row in array if row is not None), None), has_sizes=False)

    return map_leaves(of_leaf, arrays)


def reshaped(spec: Any, change: Callable[[tuple[int | None, ...]], Sequence[int | None]]) -> Any:
    """The spec with each shape changed, where its rank is known."""

    def of_leaf(leaf: Any) -> Any:
        if isinstance(leaf, DatasetSpec):  # To an array it is an object like any other.
            leaf = OBJECT
        return leaf if leaf.shape is None else tensor_spec(change(leaf.shape), leaf.dtype)

    return map_leaves(of_leaf, spec)


def batched(spec: Any, rows: int | None) -> Any:
    return reshaped(spec, lambda shape: (rows, *shape))


def unbatched(spec: Any) -> Any:
    """NotImplemented where only a row can tell: an array of objects may hold arrays."""
    for leaf in leaves_of(spec):
        if isinstance(leaf, TensorSpec) and leaf.dtype == object and len(leaf.shape or ()) <= 1:
            return NotImplemented
    return reshaped(spec, lambda shape: shape[1:])


def with_rows(spec: Any, rows: int | None) -> Any:
    return reshaped(spec, lambda shape: (rows, *shape[1:]))


def padded(spec: Any, padder: Padder) -> Any:
    def of_leaf(leaves: list[Any], path: KeyPath) -> Any:
        shape = padder.declared_shape(path)
        return leaves[0] if shape is None else tensor_spec(shape, leaves[0].dtype)

    return merge_leaves(of_leaf, [reshaped(spec, tuple)])


def common(specs: Sequence[Any]) -> Any:
    """The narrowest spec that holds for the elements of all."""
    try:
        return merge_leaves(_common_leaf, specs)
    except InvalidArgumentError:
        listed = " and ".join(list(dict.fromkeys(map(repr, specs)))[:4])
        raise FailedPreconditionError(f"no one element_spec holds for {listed}") from None


def _common_leaf(leaves: list[Any], path: KeyPath) -> Any:
    if all(isinstance(leaf, DatasetSpec) for leaf in leaves):
        return DatasetSpec(common([leaf.element_spec for leaf in leaves]))
    if len({getattr(leaf, "dtype", None) for leaf in leaves}) > 1:
        raise InvalidArgumentError("the dtypes differ")
    shapes = [leaf.shape for leaf in leaves]
    if None in shapes or len(set(map(len, shapes))) > 1:
        return tensor_spec(None, leaves[0].dtype)
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    return tensor_spec(shape, leaves[0].dtype)
