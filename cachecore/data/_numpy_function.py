"""`numpy_function`, so that a function that was wrapped for TensorFlow ports untouched."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cachecore._base.checks import check_callable, wrong_type
from cachecore.data._elements.arrays import as_array, cast
from cachecore.data._elements.specs import numpy_dtype
from cachecore.errors import InvalidArgumentError

_KINDS = {"u": "i", "V": "f"}  # The second is for bfloat16 and the like.


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Calls `func(*inp)`, and converts arguments and results as `tf.numpy_function` does.

    Lists become arrays, numbers NumPy scalars, and text UTF-8 `bytes`. A function that needs none
    of that can be given to `map` as it is.

    Parameters
    ----------
    func : callable, optional
        Without it, the result is a decorator.
    inp : list, optional
        The arguments. Without it, the result is a function that takes them.
    Tout : dtype, or list of dtypes
        What each result is cast to, with `bytes` for text. A list gives a tuple of results.
    stateful : bool, default True
        Has no effect.
    name : str, optional
        Has no effect.

    Raises
    ------
    InvalidArgumentError
        If `func` returns another number of results, one of another kind than its dtype, such as a
        float for an integer, or one that overflows it.

    Examples
    --------
    >>> text, size = cachecore.data.numpy_function(lambda s: (s, len(s)), ["é"], [bytes, "int8"])
    >>> text.hex(), int(size), size.dtype.name
    ('c3a9', 2, 'int8')
    """
    if Tout is None:
        raise TypeError("numpy_function needs Tout")
    if func is None:
        if inp is not None:
            raise TypeError("numpy_function takes inp only together with func")
        return functools.partial(numpy_function, Tout=Tout)
    check_callable(func, "func")
    is_several = isinstance(Tout, list | tuple)
    dtypes = [numpy_dtype(each, "Tout") for each in (Tout if is_several else [Tout])]
    if inp is None:
        return functools.wraps(func)(lambda *args: numpy_function(func, args, Tout))
    if not isinstance(inp, list | tuple):
        raise wrong_type("inp", "a list of arguments", inp)
    returned = func(*(_unboxed(_as_tensor(argument)) for argument in inp))
    if not isinstance(returned, list | tuple):
        returned = [] if returned is None else [returned]
    if len(returned) != len(dtypes):
        raise InvalidArgumentError(f"func gave {len(returned)} results, but Tout has {len(dtypes)}")
    results = tuple(map(_result, returned, dtypes, range(len(dtypes))))
    return results if is_several else results[0]


def _as_tensor(value: Any) -> Any:
    array = as_array(list(value) if isinstance(value, tuple) else value)
    if array.dtype != object:
        return array
    items = (item.encode() if isinstance(item, str) else item for item in array.flat)
    return np.fromiter(items, object, array.size).reshape(array.shape)


def _unboxed(array: Any) -> Any:
    return array if array.ndim else array[()]


def _kind(dtype: Any) -> str:
    kind = getattr(dtype, "kind", "f")  # `cast` has the words for a dtype that NumPy lacks.
    return _KINDS.get(kind, kind)


def _result(value: Any, dtype: np.dtype[Any], position: int) -> Any:
    array, what = _as_tensor(value), f"result {position} of func"
    if array.dtype == object:
        others = (type(item).__name__ for item in array.flat if not isinstance(item, bytes))
        if (other := next(others, None)) is not None:
            raise InvalidArgumentError(f"{what} holds an object that no dtype fits: {other}")
    if _kind(array.dtype) != _kind(dtype) and 0 not in array.shape:
        given, wanted = ("text" if _kind(each) == "O" else each for each in (array.dtype, dtype))
        raise InvalidArgumentError(f"{what} holds {given}, but Tout has {wanted}")
    return _unboxed(cast(array, dtype, what))
