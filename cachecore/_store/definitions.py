"""Whose a function, a class or a module is, and what it is called."""

import sys
import types
from typing import Any

from cachecore._core import follow
from cachecore._libraries.own_code import is_own_package, package_of


def is_own_module(name: object) -> bool:
    package = str(name).partition(".")[0]
    return package != "cachecore" and is_own_package(package)


def find_by_name(module: str, qualname: str) -> Any:
    return follow(sys.modules.get(module), tuple(qualname.split(".")), None)


def spec_of(value: Any) -> Any:
    """That of a memoized function, or else None."""
    kind = type(value)
    return value._spec if package_of(kind) == "cachecore" and hasattr(kind, "_spec") else None


def name_of(reached: Any) -> str:
    """Without its module, so that it may move."""
    spec = spec_of(reached)
    if isinstance(reached, types.ModuleType):
        return reached.__name__
    return str(spec.qualname if spec else reached.__qualname__).removesuffix("._portable")
