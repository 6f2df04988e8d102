"""What EagerContext has to know about each framework. A module here imports its own."""

import dataclasses
from collections.abc import Callable
from typing import Any

from cachecore._process.fork import load
from cachecore.errors import InvalidArgumentError

FRAMEWORKS = ("numpy", "torch", "jax")


@dataclasses.dataclass(frozen=True, eq=False)
class Adapter:
    """The hooks from `requirements` on run on every hit, so they are the framework's own."""

    framework: str
    convert: Callable[[Any, Any, Any], Any]
    """`(value, dtype, device)` to the framework's own result."""
    convert_for_cache: Callable[[Any, Any, Any], tuple[Any, bool]]
    """What to store and True, if the key alone decides the result. Else the result and False."""
    requirements: tuple[tuple[Callable[[], object], object], ...] = ()
    """Questions and their usual answers. With another answer, the call goes uncached."""
    modes: tuple[Callable[[], object], ...] = ()
    """Settings that change the result. Their values are part of the key."""
    clone: Callable[[Any], Any] | None = None
    """Makes a caller's own result from what is stored. NumPy's arrays are copied without it."""
    is_spent: Callable[[Any], bool] | None = None
    """Whether a stored result can no longer be used."""


def load_adapter(framework: str) -> Adapter:
    if framework not in FRAMEWORKS:
        raise InvalidArgumentError(f"framework must be one of {FRAMEWORKS}, not {framework!r}")
    module = FRAMEWORKS[FRAMEWORKS.index(framework)]
    adapter: Adapter = load(f"{__name__}._{module}").ADAPTER
    return adapter
