"""What all ops have in common: the form of their results, and errors that name them."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cachecore.data._failures import as_unignorable
from cachecore.errors import InvalidArgumentError, OpError, UnimplementedError
from cachecore.tf._kernels import handed_out

_F = TypeVar("_F", bound=Callable[..., Any])

_LABEL = re.compile(r"^tf\.[\w.]+( '[^']*')?: ")  # of an op that this one has called


def ops_of(namespace: str, name: str | None = None) -> Callable[[_F], _F]:
    """The decorator for the ops of a namespace, which go by their own names unless one is given.

    An op may return `bytes` and 0-d arrays. It never returns an argument or a view of one: a
    tensor can't change, so programs write `x -= 1` and expect no other to.
    """

    def decorate(function: _F) -> _F:
        label = f"{namespace}.{name or function.__name__}"

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                return handed_out(function(*args, **kwargs))
            except OpError as error:
                error.message = _message(label, kwargs, error)
                error.args = (error.message,)
                raise
            except TypeError as error:  # the program's fault, which tracing would have found
                raise as_unignorable(TypeError(_message(label, kwargs, error))) from error
            except (ValueError, IndexError, ArithmeticError) as error:  # NumPy's
                raise InvalidArgumentError(_message(label, kwargs, error)) from error

        return cast(_F, run)

    return decorate


def _message(label: str, keywords: dict[str, Any], error: Exception) -> str:
    name = f" {keywords['name']!r}" if keywords.get("name") else ""
    return f"{label}{name}: {_LABEL.sub('', str(error))}"


def unsupported(what: str, advice: str) -> UnimplementedError:
    # It would strike every element alike, so `ignore_errors` would leave none.
    return as_unignorable(UnimplementedError(f"{what} is not supported: {advice}"))
