"""The part of TensorFlow that input pipelines use, on NumPy's values.

Write `from cachecore import tf` for `import tensorflow as tf`, and leave out `.numpy()`.
"""

import typing as _typing

import numpy as _np

from cachecore import errors
from cachecore.data import TensorSpec
from cachecore.tf import (
    _missing,
    audio,
    data,
    dtypes,
    image,
    io,
    keras,
    math,
    random,
    signal,
    strings,
)
from cachecore.tf._arranging import (
    clip_by_value,
    concat,
    ensure_shape,
    expand_dims,
    gather,
    pad,
    reshape,
    squeeze,
    stack,
    transpose,
    where,
)
from cachecore.tf._functions import function, numpy_function, py_function
from cachecore.tf._making import (
    cast,
    constant,
    convert_to_tensor,
    one_hot,
    ones,
    range,
    shape,
    zeros,
)
from cachecore.tf.dtypes import (
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from cachecore.tf.math import (
    abs,
    add,
    argmax,
    argmin,
    cos,
    divide,
    equal,
    exp,
    floor,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    round,
    sign,
    sin,
    sqrt,
    square,
    subtract,
    tanh,
    truediv,
)

__version__ = "2.22.0+cachecore"  # the TensorFlow whose results these ops give

newaxis = None
Tensor: _typing.TypeAlias = _np.ndarray | _np.generic | bytes

__all__ = [
    "Tensor", "TensorSpec", "abs", "add", "argmax", "argmin", "audio", "bool", "cast",
    "clip_by_value", "complex64", "complex128", "concat", "constant", "convert_to_tensor", "cos",
    "data", "divide", "double", "dtypes", "ensure_shape", "equal", "errors", "exp", "expand_dims",
    "float16", "float32", "float64", "floor", "function", "gather", "greater", "greater_equal",
    "half", "image", "int8", "int16", "int32", "int64", "io", "keras", "less", "less_equal",
    "logical_and", "logical_not", "logical_or", "math", "maximum", "minimum", "multiply",
    "negative", "newaxis", "not_equal", "numpy_function", "one_hot", "ones", "pad", "pow",
    "py_function", "random", "range", "reduce_all", "reduce_any", "reduce_max", "reduce_mean",
    "reduce_min", "reduce_prod", "reduce_sum", "reshape", "round", "shape", "sign", "signal", "sin",
    "sqrt", "square", "squeeze", "stack", "string", "strings", "subtract", "tanh", "transpose",
    "truediv", "uint8", "uint16", "uint32", "uint64", "where", "zeros",
]  # fmt: skip

_missing.explain_missing_names()
