"""The ops of `tf` that make a tensor, or convert one."""

import contextlib
import math
import operator
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import ops_of, unsupported
from cachecore.tf._tensors import (
    FLOAT32,
    INT32,
    alike,
    as_dtype,
    as_indices,
    dtype_name,
    integers,
    of_kind,
    tensor,
)

_op = ops_of("tf")


@_op
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """The numbers in another dtype. Floats are cut towards zero, and integers wrap around.

    Parameters
    ----------
    x : tensor
        Numbers or bools.
    dtype : dtype
        What to convert them to.
    name : str, optional
        A label for errors.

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
    return (
        np.full(sizes, array.reshape(()), array.dtype) if array.size == 1 else array.reshape(sizes)
    )


@_op
def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Any:
    """As `constant`. Python's numbers take `dtype_hint` if there is no `dtype` and they can.

    Parameters
    ----------
    value : number, text, array or nested list
        What to convert.
    dtype : dtype, optional
        The dtype to convert to.
    dtype_hint : dtype, optional
        Is passed over if the value doesn't suit it.
    name : str, optional
        A label for errors.
    """
    if dtype is None and dtype_hint is not None and not hasattr(value, "dtype"):
        hint = as_dtype(dtype_hint, "dtype_hint")
        with contextlib.suppress(TypeError, InvalidArgumentError):
            return constant(value, hint)
    return constant(value, dtype)


def _sizes(shape: Any) -> list[int]:
    return integers(shape if np.ndim(shape) else [shape], "shape")


def filled(shape: Any, dtype: Any, value: int, layout: Any = None) -> Array:
    if layout is not None:
        raise unsupported("layout", "leave it out")
    dtype = as_dtype(dtype)
    if dtype.kind == "O" and value:
        raise InvalidArgumentError("dtype must be one of numbers")
    return np.full(_sizes(shape), b"" if dtype.kind == "O" else value, dtype)


@_op
def zeros(shape: Any, dtype: Any = FLOAT32, name: str | None = None, layout: Any = None) -> Any:
    """A tensor of zeros, or of empty strings.

    Parameters
    ----------
    shape : list of int
        The size along each axis.
    dtype : dtype, default float32
        That of the result.
    name : str, optional
        A label for errors.
    layout : None
        Is not supported.
    """
    return filled(shape, dtype, 0, layout)


@_op
def ones(shape: Any, dtype: Any = FLOAT32, name: str | None = None, layout: Any = None) -> Any:
    """A tensor of ones.

    Parameters
    ----------
    shape : list of int
        The size along each axis.
    dtype : dtype, default float32
        That of the result.
    name : str, optional
        A label for errors.
    layout : None
        Is not supported.
    """
    return filled(shape, dtype, 1, layout)


@_op
def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Any:
    """The numbers from `start` up to `limit`, or with one argument from 0 up to that.

    Parameters
    ----------
    start, limit, delta : number
        The first, the one to stop before, and the step.
    dtype : dtype, optional
        By default, the widest of theirs.
    name : str, optional
        A label for errors.
    """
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
        return np.arange(int(start), int(limit), int(delta), dtype=dtype)
    return start + np.arange(math.ceil(abs((limit - start) / delta)), dtype=dtype) * delta


@_op
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    """The sizes of a tensor, as int32 or `out_type`.

    Parameters
    ----------
    input : tensor
        The tensor.
    out_type : dtype, optional
        That of the result.
    name : str, optional
        A label for errors.
    """
    return as_indices(tensor(input).shape, INT32 if out_type is None else out_type, "out_type")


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
    on = filled([], dtype, 1) if on_value is None else tensor(on_value, dtype).reshape(())
    off = filled([], dtype, 0) if off_value is None else tensor(off_value, dtype).reshape(())
    marks = np.where(places[..., np.newaxis] == np.arange(depth), on, off)
    return marks if axis is None else np.moveaxis(marks, -1, axis).copy()
