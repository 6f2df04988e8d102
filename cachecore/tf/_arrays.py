"""The ops of `tf` that make tensors, and convert, arrange or select their values."""

import contextlib
import math
import operator
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.data._elements.specs import dimensions
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import ops_of, unsupported
from cachecore.tf._tensors import (
    FLOAT32,
    INT32,
    INT64,
    alike,
    as_dtype,
    dtype_name,
    integers,
    of_kind,
    tensor,
)

_op = ops_of("tf")

_PAD_MODES = ("CONSTANT", "REFLECT", "SYMMETRIC")


@_op
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """The numbers in another dtype. Floats are cut towards zero, and integers wrap around.

    Examples
    --------
    >>> tf.cast([1.8, -1.8], tf.int32).tolist()
    [1, -1]
    """
    array, dtype = tensor(x), as_dtype(dtype)
    before, after = array.dtype.kind, dtype.kind
    if before in "biu" and after != "O" and dtype.itemsize > 2:  # Nothing to warn of.
        return array.astype(dtype)
    if (before == "O") != (after == "O"):
        what = f"a cast from {dtype_name(array.dtype)} to {dtype_name(dtype)}"
        raise unsupported(what, "use tf.strings.to_number or `str`")
    with np.errstate(all="ignore"):
        return (array.real if before == "c" and after != "c" else array).astype(dtype)


@_op
def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    """A new tensor.

    Parameters
    ----------
    value : number, text, array or nested list
        Python's integers give int32, or int64 if they have to, and its floats give float32.
    dtype : dtype, optional
        The dtype to convert to.
    shape : list of int, optional
        The shape to arrange the values in, or to fill with a single one.
    name : str, optional
        A label for errors, as in every op.
    """
    array = np.array(tensor(value, None if dtype is None else as_dtype(dtype)))
    if shape is None:
        return array
    sizes = _sizes(shape)
    return np.full(sizes, array.reshape(()), array.dtype) if array.size == 1 else array.reshape(sizes)


@_op
def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Any:
    """As `constant`. Python's numbers take `dtype_hint` if there is no `dtype` and they can."""
    if dtype is None and dtype_hint is not None and not hasattr(value, "dtype"):
        hint = as_dtype(dtype_hint, "dtype_hint")
        with contextlib.suppress(TypeError, InvalidArgumentError):
            return constant(value, hint)
    return constant(value, dtype)


def _sizes(shape: Any) -> list[int]:
    return integers(shape if np.ndim(shape) else [shape], "shape")


def _filled(shape: Any, dtype: Any, value: int, layout: Any) -> Array:
    if layout is not None:
        raise unsupported("layout", "leave it out")
    dtype = as_dtype(dtype)
    if dtype.kind == "O" and value:
        raise InvalidArgumentError("dtype must be one of numbers")
    return np.full(_sizes(shape), b"" if dtype.kind == "O" else value, dtype)


@_op
def zeros(shape: Any, dtype: Any = FLOAT32, name: str | None = None, layout: Any = None) -> Any:
    """A tensor of zeros, or of empty strings."""
    return _filled(shape, dtype, 0, layout)


@_op
def ones(shape: Any, dtype: Any = FLOAT32, name: str | None = None, layout: Any = None) -> Any:
    """A tensor of ones."""
    return _filled(shape, dtype, 1, layout)


@_op
def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Any:
    """The numbers from `start` up to `limit`, or with one argument from 0 up to that."""
    if limit is None:
        start, limit = 0, start
    bounds = start, limit, delta
    if dtype is None:
        dtypes = (of_kind(bound, "iuf", "each bound").dtype for bound in bounds)
        dtype = max(dtypes, key=lambda each: (each.kind == "f", each.itemsize))
    dtype = as_dtype(dtype)
    start, limit, delta = (tensor(bound, dtype).reshape(())[()] for bound in bounds)
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise InvalidArgumentError(f"steps of {delta} do not lead from {start} to {limit}")
    if dtype.kind != "f":
        return np.arange(int(start), int(limit), int(delta), dtype)
    return start + np.arange(math.ceil(abs((limit - start) / delta)), dtype=dtype) * delta


@_op
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    """The sizes of a tensor, as int32 or `out_type`."""
    return np.array(tensor(input).shape, INT32 if out_type is None else as_dtype(out_type))


@_op
def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Any:
    """The tensor, after a check of its shape. None stands for any size."""
    array, wanted = tensor(x), dimensions(shape, "shape")
    if wanted is not None and (
        len(wanted) != array.ndim
        or any(size not in (None, got) for size, got in zip(wanted, array.shape, strict=True))
    ):
        raise InvalidArgumentError(f"the shape is {array.shape}, and should be {wanted}")
    return array.copy()


@_op
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    """The values in another shape, in which one size may be -1."""
    sizes = integers(shape, "shape")
    if sizes and min(sizes) < -1:
        raise InvalidArgumentError(f"shape has a negative size: {sizes}")
    return _copy_of(tensor).reshape(sizes)


def _copy_of(value: Any) -> Array:
    return tensor(value).copy()


@_op
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    """The tensor with a new axis of size 1."""
    return np.expand_dims(_copy_of(input), of_kind(axis, "iu", "axis").item())


@_op
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    """The tensor without its axes of size 1, or without those of them that `axis` names."""
    axes = () if axis is None else tuple(integers(np.ravel(axis), "axis"))
    return _copy_of(input).squeeze(axes or None)


def _several(values: Any) -> list[Array]:
    if not len(values):
        raise InvalidArgumentError("values is empty")
    return alike(*values)


@_op
def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one shape, along a new axis."""
    return np.stack(_several(values), operator.index(axis))


@_op
def concat(values: Any, axis: int, name: str | None = None) -> Any:
    """Tensors joined along an axis that they have."""
    arrays = _several(values if isinstance(values, list | tuple) else [values])
    return arrays[0].copy() if len(arrays) == 1 else np.concatenate(arrays, operator.index(axis))


@_op
def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Any:
    """The tensor with its axes in the order of `perm`, or reversed."""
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
    return _padded(tensor, of_kind(paddings, "iu", "paddings"), mode.upper(), constant_values)


def _padded(value: Any, widths: Array, mode: str, fill: Any) -> Array:
    array, is_default = tensor(value), type(fill) is int and fill == 0
    if mode not in _PAD_MODES:
        raise InvalidArgumentError(f"mode must be one of {_PAD_MODES}, not {mode!r}")
    if widths.shape != (array.ndim, 2) or (widths < 0).any():
        raise InvalidArgumentError(
            f"paddings must be {array.ndim} pairs of sizes, not {widths.tolist()}"
        )
    triples = list(zip(widths[:, 0].tolist(), array.shape, widths[:, 1].tolist(), strict=True))
    if mode == "CONSTANT":
        padded = _filled(list(map(sum, triples)), array.dtype, 0, None)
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
    result = np.empty((*array.shape[:axis], *places.shape[shared:], *array.shape[axis + 1 :]), array.dtype)
    for row in np.ndindex(*batch):
        result[row] = array[row].take(places[row].astype(np.intp), axis - shared)
    return result


@_op
def one_hot(
    indices: Any,
    depth: int,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    """A new axis of `depth` values, with a mark at each index.

    Parameters
    ----------
    indices : int, or tensor of them
        One that is negative or too large gets no mark.
    depth : int
        The number of classes.
    on_value, off_value : scalar, optional
        The mark and the rest. By default, 1 and 0.
    axis : int, optional
        Where the new axis goes. By default, last.
    dtype : dtype, optional
        By default that of the two values, or float32.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.one_hot([2, -1], 3).tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    places, given = of_kind(indices, "iub", "indices"), [on_value, off_value]
    if operator.index(depth) < 0:
        raise InvalidArgumentError(f"depth must not be negative, and is {depth}")
    if dtype is None:
        given = [value for value in given if value is not None]
        dtype = alike(*given)[0].dtype if given else FLOAT32
    dtype = as_dtype(dtype)
    on = _filled([], dtype, 1, None) if on_value is None else tensor(on_value, dtype).reshape(())
    off = _filled([], dtype, 0, None) if off_value is None else tensor(off_value, dtype).reshape(())
    marks = np.where(places[..., np.newaxis] == np.arange(depth), on, off)
    return marks if axis is None else np.moveaxis(marks, -1, axis).copy()


@_op
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds, and `y` elsewhere. Without them, the indices where it does."""
    if x is None and y is None:
        return np.argwhere(of_kind(condition, "biufc", "condition")).astype(INT64, order="C")
    if x is None or y is None:
        raise InvalidArgumentError("x and y go together")
    x, y = alike(x, y)
    return np.where(of_kind(condition, "b", "condition"), x, y)


@_op
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """The values, kept within two bounds."""
    array, low, high = alike(of_kind(t, "iuf", "t"), clip_value_min, clip_value_max)
    return np.maximum(np.minimum(array, high), low)
