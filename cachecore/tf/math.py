"""Arithmetic, comparisons and reductions, which keep the dtypes that TensorFlow's keep.

A number of Python's takes the dtype of the other operand. Nothing warns of an infinity or a NaN.
"""

import inspect
import math as _math
from collections.abc import Callable
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import INT64, alike, as_indices, integers, of_kind

__all__ = [
    "abs", "add", "argmax", "argmin", "ceil", "cos", "divide", "equal", "exp", "floor", "floordiv",
    "floormod", "greater", "greater_equal", "is_finite", "is_nan", "less", "less_equal", "log",
    "log1p", "logical_and", "logical_not", "logical_or", "maximum", "minimum", "mod", "multiply",
    "negative", "not_equal", "pow", "reduce_all", "reduce_any", "reduce_max", "reduce_mean",
    "reduce_min", "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "round", "rsqrt",
    "sign", "sin", "sqrt", "square", "subtract", "tanh", "truediv",
]  # fmt: skip

_Op = Callable[..., Any]

_REALS, _NUMBERS, _FRACTIONS = "iuf", "iufc", "fc"
_WIDE = {"i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}


_PARAMETERS = {
    "x": "x : tensor\n    The values.",
    "y": "y : tensor\n    It is broadcast with `x`, and takes its dtype.",
    "input": "input : tensor\n    The values.",
    "input_tensor": "input_tensor : tensor\n    The values.",
    "axis": "axis : int, or for a reduction a list of them, optional\n    What to work along.",
    "keepdims": "keepdims : bool, default False\n    Whether those axes stay, with size 1.",
    "output_type": "output_type : dtype, default int64\n    That of the result.",
    "name": "name : str, optional\n    A label for errors.",
}


def _named(function: _Op, name: str, summary: str) -> _Op:
    described = map(_PARAMETERS.__getitem__, inspect.signature(function).parameters)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = "\n".join([summary, "", "Parameters", "----------", *described])
    return ops_of("tf.math")(function)


def _unary(label: str, compute: _Op, kinds: str, summary: str) -> _Op:
    def run(x: Any, name: str | None = None) -> Any:
        with np.errstate(all="ignore"):
            return compute(of_kind(x, kinds, "x"))

    return _named(run, label, summary)


def _binary(label: str, compute: _Op, kinds: str, summary: str) -> _Op:
    def run(x: Any, y: Any, name: str | None = None) -> Any:
        x, y = alike(x, y)
        with np.errstate(all="ignore"):
            return compute(of_kind(x, kinds, "x"), y)

    return _named(run, label, summary)


def _reduction(label: str, compute: _Op, kinds: str, what: str) -> _Op:
    def run(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Any:
        array = of_kind(input_tensor, kinds, "input_tensor")
        axes = tuple(range(array.ndim) if axis is None else integers(np.ravel(axis), "axis"))
        with np.errstate(all="ignore"):
            return compute(array, axis=axes, keepdims=bool(keepdims))

    return _named(run, label, f"{what}, over all axes or those that `axis` names.")


def _position(label: str, compute: _Op, for_nan: float, what: str) -> _Op:
    def run(input: Any, axis: Any = None, output_type: Any = INT64, name: str | None = None) -> Any:
        array = of_kind(input, "biuf", "input")
        if array.dtype.kind == "f":  # NumPy would choose a NaN, and TensorFlow passes over it.
            array = np.where(np.isnan(array), for_nan, array)
        return as_indices(compute(array, 0 if axis is None else axis), output_type, "output_type")

    return _named(run, label, f"The index of the first {what} along `axis`, which by default is 0.")


def _quotient(x: Array, y: Array) -> Any:
    if x.dtype.kind in "iu":
        x = x.astype(np.float32 if x.itemsize <= 2 else np.float64)
    return x / y.astype(x.dtype, copy=False)


def _divisor(y: Array) -> Array:
    if y.dtype.kind != "f" and not y.all():
        raise InvalidArgumentError("an integer is divided by zero")
    return y


def _whole_quotient(x: Array, y: Array) -> Any:
    # `//` rounds the exact quotient down, and TensorFlow the rounded one: 1 // 0.1 is 9 or 10.
    return np.floor(x / y) if x.dtype.kind == "f" else x // _divisor(y)


def _wide_sum(array: Array, **keywords: Any) -> Any:
    # NumPy adds along all but the last axis one by one, which in single precision loses digits.
    return array.sum(dtype=_WIDE[array.dtype.kind], **keywords)


def _sum(array: Array, **keywords: Any) -> Any:
    return _wide_sum(array, **keywords).astype(array.dtype)


def _product(array: Array, **keywords: Any) -> Any:
    return array.prod(dtype=array.dtype, **keywords)


def _mean(array: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    total = _wide_sum(array, axis=axis, keepdims=keepdims)
    count = _math.prod(array.shape[each] for each in axis)
    if array.dtype.kind in _FRACTIONS:
        return (total / count).astype(array.dtype)
    return (np.sign(total) * (np.abs(total) // total.dtype.type(count or 1))).astype(array.dtype)


def _variance(array: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    return _mean(np.asarray(np.square(np.abs(array - _mean(array, axis, True)))), axis, keepdims)


def _deviation(array: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    return np.sqrt(_variance(array, axis, keepdims))


def _maximum(array: Array, **keywords: Any) -> Any:
    least = -np.inf if array.dtype.kind == "f" else np.iinfo(array.dtype).min
    return array.max(initial=least, **keywords)


def _minimum(array: Array, **keywords: Any) -> Any:
    most = np.inf if array.dtype.kind == "f" else np.iinfo(array.dtype).max
    return array.min(initial=most, **keywords)


abs = _unary("abs", np.abs, _NUMBERS, "The absolute values, or the magnitudes.")
negative = _unary("negative", np.negative, "ifc", "`-x`.")
sign = _unary("sign", np.sign, "if", "-1, 0 or 1 for each value.")
square = _unary("square", np.square, _NUMBERS, "`x * x`.")
sqrt = _unary("sqrt", np.sqrt, _FRACTIONS, "The square roots.")
rsqrt = _unary("rsqrt", lambda x: np.reciprocal(np.sqrt(x)), _FRACTIONS, "`1 / sqrt(x)`.")
exp = _unary("exp", np.exp, _FRACTIONS, "`e ** x`.")
log = _unary("log", np.log, _FRACTIONS, "The natural logarithms.")
log1p = _unary("log1p", np.log1p, _FRACTIONS, "`log(1 + x)`.")
sin = _unary("sin", np.sin, _FRACTIONS, "The sines.")
cos = _unary("cos", np.cos, _FRACTIONS, "The cosines.")
tanh = _unary("tanh", np.tanh, _FRACTIONS, "The hyperbolic tangents.")
floor = _unary("floor", np.floor, "f", "The values, rounded down.")
ceil = _unary("ceil", np.ceil, "f", "The values, rounded up.")
round = _unary("round", lambda x: x.copy().round(), _REALS, "The values, with halves made even.")
is_nan = _unary("is_nan", np.isnan, "f", "Whether each value is a NaN.")
is_finite = _unary("is_finite", np.isfinite, "f", "Whether each is neither infinite nor a NaN.")
logical_not = _unary("logical_not", np.logical_not, "b", "`not x`, for each value.")

add = _binary("add", np.add, _NUMBERS + "O", "`x + y`, also for text.")
subtract = _binary("subtract", np.subtract, _NUMBERS, "`x - y`.")
multiply = _binary("multiply", np.multiply, _NUMBERS, "`x * y`.")
divide = _binary("divide", _quotient, _NUMBERS, "`x / y`. Integers of 8 or 16 bits give float32.")
truediv = _binary("truediv", _quotient, _NUMBERS, "The same as `divide`.")
floordiv = _binary("floordiv", _whole_quotient, _REALS, "`x // y`.")
floormod = mod = _binary("floormod", lambda x, y: x % _divisor(y), _REALS, "`x % y`.")
pow = _binary("pow", np.power, _NUMBERS, "`x ** y`.")
maximum = _binary("maximum", np.maximum, _REALS, "The greater of each pair.")
minimum = _binary("minimum", np.minimum, _REALS, "The lesser of each pair.")
equal = _binary("equal", np.equal, _NUMBERS + "bO", "`x == y`, also for text.")
not_equal = _binary("not_equal", np.not_equal, _NUMBERS + "bO", "`x != y`, also for text.")
less = _binary("less", np.less, _REALS, "`x < y`.")
less_equal = _binary("less_equal", np.less_equal, _REALS, "`x <= y`.")
greater = _binary("greater", np.greater, _REALS, "`x > y`.")
greater_equal = _binary("greater_equal", np.greater_equal, _REALS, "`x >= y`.")
logical_and = _binary("logical_and", np.logical_and, "b", "`x and y`, for each pair.")
logical_or = _binary("logical_or", np.logical_or, "b", "`x or y`, for each pair.")

reduce_sum = _reduction("reduce_sum", _sum, _NUMBERS, "The sum, in the same dtype")
reduce_prod = _reduction("reduce_prod", _product, _NUMBERS, "The product, in the same dtype")
reduce_mean = _reduction("reduce_mean", _mean, _NUMBERS, "The mean, in the same dtype")
reduce_variance = _reduction("reduce_variance", _variance, _FRACTIONS, "The variance")
reduce_std = _reduction("reduce_std", _deviation, _FRACTIONS, "The standard deviation")
reduce_max = _reduction("reduce_max", _maximum, _REALS, "The greatest value")
reduce_min = _reduction("reduce_min", _minimum, _REALS, "The least value")
reduce_all = _reduction("reduce_all", np.all, "b", "Whether all are true")
reduce_any = _reduction("reduce_any", np.any, "b", "Whether any is true")

argmax = _position("argmax", np.argmax, -np.inf, "greatest value")
argmin = _position("argmin", np.argmin, np.inf, "least value")
