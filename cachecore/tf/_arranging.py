"""The ops of `tf` that arrange or select a tensor's values."""

import operator
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.data._elements.specs import dimensions, shapes_fit
from cachecore.errors import InvalidArgumentError
from cachecore.tf._kernels import reshaped
from cachecore.tf._making import filled
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import INT64, alike, integers, of_kind, tensor

_op = ops_of("tf")

_PAD_MODES = ("CONSTANT", "REFLECT", "SYMMETRIC")


@_op
def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Any:
    """The tensor, after a check of its shape. None stands for any size.

    Parameters
    ----------
    x : tensor
        What to check.
    shape : list of int and None, or None
        What to expect.
    name : str, optional
        A label for errors.
    """
    array, wanted = tensor(x), dimensions(shape, "shape")
    if not shapes_fit(array.shape, wanted):
        raise InvalidArgumentError(f"the shape is {array.shape}, and should be {wanted}")
    return array.copy()


@_op
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    """The values in another shape, in which one size may be -1.

    Parameters
    ----------
    tensor : tensor
        What to arrange.
    shape : list of int
        The size along each axis.
    name : str, optional
        A label for errors.
    """
    return reshaped(tensor, integers(shape, "shape"))


@_op
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    """The tensor with a new axis of size 1.

    Parameters
    ----------
    input : tensor
        The tensor.
    axis : int
        The new axis's place in the result.
    name : str, optional
        A label for errors.
    """
    return np.expand_dims(tensor(input).copy(), of_kind(axis, "iu", "axis").item())


@_op
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    """The tensor without its axes of size 1, or without those of them that `axis` names.

    Parameters
    ----------
    input : tensor
        The tensor.
    axis : int or list of int, optional
        Each must have size 1.
    name : str, optional
        A label for errors.
    """
    axes = () if axis is None else tuple(integers(np.ravel(axis), "axis"))
    return tensor(input).squeeze(axes or None).copy()


def _several(values: Any) -> list[Array]:
    if not len(values):
        raise InvalidArgumentError("values is empty")
    return alike(*values)


@_op
def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one shape, along a new axis.

    Parameters
    ----------
    values : list of tensors
        What to stack.
    axis : int, default 0
        The new axis's place in the result.
    name : str, optional
        A label for errors.
    """
    return np.stack(_several(values), operator.index(axis))


@_op
def concat(values: Any, axis: int, name: str | None = None) -> Any:
    """Tensors joined along an axis that they have.

    Parameters
    ----------
    values : list of tensors
        Of equal sizes along all other axes.
    axis : int
        The one that grows.
    name : str, optional
        A label for errors.
    """
    arrays = _several(values if isinstance(values, list | tuple) else [values])
    return arrays[0].copy() if len(arrays) == 1 else np.concatenate(arrays, operator.index(axis))


@_op
def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Any:
    """The tensor with its axes in the order of `perm`, or reversed.

    Parameters
    ----------
    a : tensor
        What to arrange.
    perm : list of int, optional
        For each new axis, the old one.
    conjugate : bool, default False
        Whether to conjugate complex numbers too.
    name : str, optional
        A label for errors.
    """
    array = tensor(a).transpose(None if perm is None else integers(perm, "perm")).copy()
    return array.conj() if conjugate and array.dtype.kind == "c" else array


@_op
def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Any:
    """The tensor with a border.

    Parameters
    ----------
    tensor : tensor
        What to pad.
    paddings : list of pairs of int
        For each axis, how much to add before and after.
    mode : {"CONSTANT", "REFLECT", "SYMMETRIC"}
        The last two mirror the values, without the edge or with it, at most once.
    constant_values : scalar, default 0
        The border's value for "CONSTANT". For text the default is the empty string.
    name : str, optional
        A label for errors.
    """
    return _padded(tensor, of_kind(paddings, "iu", "paddings"), str(mode).upper(), constant_values)


def _padded(value: Any, widths: Array, mode: str, fill: Any) -> Array:
    array, is_default = tensor(value), type(fill) in (int, float) and fill == 0
    if mode not in _PAD_MODES:
        raise InvalidArgumentError(f"mode must be one of {_PAD_MODES}, not {mode!r}")
    if widths.shape != (array.ndim, 2) or (widths < 0).any():
        raise InvalidArgumentError(
            f"paddings must be {array.ndim} pairs of sizes, not {widths.tolist()}"
        )
    triples = list(zip(widths[:, 0].tolist(), array.shape, widths[:, 1].tolist(), strict=True))
    if mode == "CONSTANT":
        padded = filled(list(map(sum, triples)), array.dtype, 0)
        if not is_default:
            padded[...] = tensor(fill, array.dtype).reshape(())
        padded[tuple(slice(before, before + size) for before, size, _ in triples)] = array
        return padded
    if not is_default:
        raise InvalidArgumentError(f"constant_values has no meaning for {mode}")
    if any(max(before, after) > size - (mode == "REFLECT") for before, size, after in triples):
        raise InvalidArgumentError(f"the shape {array.shape} is too small for {widths.tolist()}")
    return np.pad(array, widths, "reflect" if mode == "REFLECT" else "symmetric")


@_op
def gather(
    params: Any,
    indices: Any,
    validate_indices: bool | None = None,
    axis: int | None = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    """The slices of a tensor at some indices.

    Parameters
    ----------
    params : tensor
        What to take them from.
    indices : int, or tensor of them
        None may be negative.
    validate_indices : bool, optional
        Has no effect, as in TensorFlow: they are always checked.
    axis : int, optional
        By default, the first after the batch's.
    batch_dims : int, default 0
        How many first axes the two share. Each row then has its own indices.
    name : str, optional
        A label for errors.
    """
    array, places = tensor(params), of_kind(indices, "iu", "indices")
    shared = operator.index(batch_dims) + (places.ndim if batch_dims < 0 else 0)
    axis = shared if axis is None else operator.index(axis) + (array.ndim if axis < 0 else 0)
    batch = array.shape[:shared]
    if not 0 <= shared <= axis < array.ndim or places.shape[:shared] != batch:
        raise InvalidArgumentError(
            f"axis {axis} and batch_dims {shared} do not suit {array.shape} and {places.shape}"
        )
    if (outside := places[(places < 0) | (places >= array.shape[axis])]).size:
        raise InvalidArgumentError(f"the index {outside[0]} is not in [0, {array.shape[axis]})")
    result = np.empty(
        (*array.shape[:axis], *places.shape[shared:], *array.shape[axis + 1 :]), array.dtype
    )
    for row in np.ndindex(*batch):
        result[row] = array[row].take(places[row].astype(np.intp), axis - shared)
    return result


@_op
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds, and `y` elsewhere. Without them, the indices where it does.

    Parameters
    ----------
    condition : tensor of bool
        Without `x` and `y` also numbers, which hold unless they are 0.
    x, y : tensor, optional
        They are broadcast with the condition.
    name : str, optional
        A label for errors.
    """
    if x is None and y is None:
        return np.argwhere(of_kind(condition, "biufc", "condition")).astype(INT64, order="C")
    if x is None or y is None:
        raise InvalidArgumentError("x and y go together")
    x, y = alike(x, y)
    return np.where(of_kind(condition, "b", "condition"), x, y)


@_op
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """The values, kept within two bounds.

    Parameters
    ----------
    t : tensor
        Integers or floats.
    clip_value_min, clip_value_max : number or tensor
        The bounds.
    name : str, optional
        A label for errors.
    """
    array, low, high = alike(of_kind(t, "iuf", "t"), clip_value_min, clip_value_max)
    return np.maximum(np.minimum(array, high), low)
