"""Random tensors. In a pipeline's function they are drawn as by `Dataset.random_map`."""

from typing import Any

import numpy as np

from cachecore.errors import InvalidArgumentError
from cachecore.tf import _draws
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import FLOAT32, as_dtype, integers, tensor

__all__ = ["normal", "set_seed", "uniform"]

_op = ops_of("tf.random")

_HALF_STEPS = 1024  # A float16 has so many between 1 and 2.


@_op
def set_seed(seed: int | None) -> None:
    """Makes the draws of later ops, and of the stages that are added later, the same in every run.

    Parameters
    ----------
    seed : int or None
        None makes them differ again.

    Examples
    --------
    >>> def draws():
    ...     tf.random.set_seed(7)
    ...     return list(tf.data.Dataset.range(3).map(lambda _: tf.random.uniform([]), 2))
    >>> draws() == draws()
    True
    >>> tf.random.set_seed(None)
    """
    _draws.set_global_seed(seed)


@_op
def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = FLOAT32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Numbers that are spread evenly from `minval` up to `maxval`.

    Parameters
    ----------
    shape : list of int
        `[]` for one number.
    minval, maxval : number or tensor
        The second is left out of the range. For floats it is 1 by default.
    dtype : dtype, default float32
        A float or an integer.
    seed : int, optional
        Gives the same draws in every run. For one element, ops with the same seed draw alike.
    name : str, optional
        A label for errors.
    """
    sizes, dtype = integers(shape, "shape"), as_dtype(dtype)
    if dtype.kind not in "iuf" or (maxval is None and dtype.kind != "f"):
        raise InvalidArgumentError("dtype must be a float, or an integer with a maxval")
    rng = _draws.generator(seed)
    if maxval is None and type(minval) is int and minval == 0 and dtype == FLOAT32:
        return rng.random(sizes, dtype)
    low, high = tensor(minval, dtype), tensor(1 if maxval is None else maxval, dtype)
    if dtype.kind != "f":
        if (low >= high).any():
            raise InvalidArgumentError(f"minval must be below maxval, and they are {low}, {high}")
        return rng.integers(low[()], high[()], sizes, dtype)
    if dtype == np.float16:
        shares = (rng.integers(_HALF_STEPS, size=sizes) / _HALF_STEPS).astype(dtype)
    else:
        shares = rng.random(sizes, dtype)
    return shares * (high - low) + low


@_op
def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = FLOAT32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Floats from a normal distribution.

    Parameters
    ----------
    shape : list of int
        The size along each axis.
    mean, stddev : number or tensor
        The distribution's centre and its standard deviation.
    dtype : dtype, default float32
        A float.
    seed : int, optional
        As for `tf.random.uniform`.
    name : str, optional
        A label for errors.
    """
    sizes, dtype = integers(shape, "shape"), as_dtype(dtype)
    if dtype.kind != "f":
        raise InvalidArgumentError(f"dtype must be a float, not {dtype}")
    values = _draws.generator(seed).standard_normal(sizes, np.promote_types(dtype, FLOAT32))
    return values.astype(dtype, copy=False) * tensor(stddev, dtype) + tensor(mean, dtype)
