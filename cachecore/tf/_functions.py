"""The wrappers that TensorFlow needs around Python, since it traces functions and we don't."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cachecore import data
from cachecore._base.checks import check_callable, wrong_type
from cachecore.errors import InvalidArgumentError
from cachecore.tf._kernels import handed_in, handed_out
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import as_dtype, tensor

_TRACING_OPTIONS = ("input_signature", "autograph", "jit_compile", "reduce_retracing")

_Function = Callable[..., Any]


def function(func: _Function | None = None, input_signature: Any = None, **options: Any) -> Any:
    """Returns `func` as it is, or without `func` a decorator that does.

    Nothing is traced or compiled, so TensorFlow's options for that have nothing to act on.

    Parameters
    ----------
    func : callable, optional
        Any function.
    input_signature, **options
        TensorFlow's.
    """
    for option in options:
        if option not in _TRACING_OPTIONS and not option.startswith("experimental_"):
            raise TypeError(f"tf.function has no option {option!r}")
    if func is None:
        return function
    check_callable(func, "func")
    return func


def numpy_function(
    func: _Function | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """`cachecore.data.numpy_function`, with TensorFlow's dtypes for Python's numbers in `inp`.

    Parameters
    ----------
    func, inp, Tout
        As for `py_function`, but `func` gets plain `bytes`, and results keep their kind.
    stateful, name
        Have no effect, since nothing is traced.
    """
    if func is None or inp is None:
        return _deferred(numpy_function, func, inp, Tout)
    arguments = tuple(map(tensor, _listed(inp)))
    results = handed_out(data.numpy_function(func, handed_in(arguments), Tout))
    return list(results) if isinstance(Tout, list | tuple) else results


def py_function(
    func: _Function | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """Calls `func(*inp)` with tensors, and converts what it returns.

    Parameters
    ----------
    func : callable, optional
        Without it, the result is a decorator.
    inp : list, optional
        The arguments. Without it, the result is a function that takes them.
    Tout : dtype or TensorSpec, or a list of them
        What each result is converted to. A list gives a list of results.
    name : str, optional
        Has no effect.

    Examples
    --------
    >>> tf.py_function(lambda word: len(word.decode()), ["café"], tf.float32).item()
    4.0
    """
    if func is None or inp is None:
        return _deferred(py_function, func, inp, Tout)
    check_callable(func, "func")
    # Outside the op, so that the function's own errors stay as they are.
    return _results(func(*handed_out([tensor(each).copy() for each in _listed(inp)])), Tout)


def _converted(returned: Any, Tout: Any) -> Any:
    if not isinstance(Tout, list | tuple):
        is_boxed = isinstance(returned, list | tuple) and len(returned) == 1
        return _converted(returned if is_boxed else [returned], [Tout])[0]
    if not isinstance(returned, list | tuple):
        returned = [] if returned is None else [returned]
    if len(returned) != len(Tout):
        raise InvalidArgumentError(f"func gave {len(returned)} results, but Tout has {len(Tout)}")
    dtypes = (each.dtype if isinstance(each, data.TensorSpec) else each for each in Tout)
    pairs = zip(returned, dtypes, strict=True)
    return [tensor(value, as_dtype(dtype, "Tout")).copy() for value, dtype in pairs]


_results = ops_of("tf", "py_function")(_converted)


def _listed(inp: Any) -> Sequence[Any]:
    if not isinstance(inp, list | tuple):
        raise wrong_type("inp", "a list of arguments", inp)
    return inp


def _deferred(wrapper: _Function, func: _Function | None, inp: Any, Tout: Any) -> _Function:
    if Tout is None or inp is not None:
        raise TypeError(f"tf.{wrapper.__name__} needs Tout, and takes inp only together with func")
    if func is None:
        return functools.partial(wrapper, Tout=Tout)
    return functools.wraps(func)(lambda *args: wrapper(func, args, Tout))
