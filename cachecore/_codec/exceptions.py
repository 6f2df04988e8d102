"""Exceptions that `pickle` and `copy` get wrong.

Both call the class with the exception's `args`. That fails if `__init__` takes other arguments, and
an `__init__` that builds the message would build it around itself.
"""

from typing import Any


def rebuild_exception(kind: type[BaseException], args: Any, attributes: Any = ()) -> BaseException:
    """Makes one without its `__init__`."""
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error
