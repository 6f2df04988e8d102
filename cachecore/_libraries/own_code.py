"""Which classes are the user's own, and so are looked into, and what their instances hold.

*Own code* is any module outside the standard library and the installed packages, and any package
that memoizes a function of its own.
"""

import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

from cachecore._core import compiled_base

_INSTALLED = {"site-packages", "dist-packages"}
STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_claimed: set[str] = set()
when_claimed: list[Callable[[], None]] = []


def package_of(defined: Any) -> str:
    # A class that `eval` made has no module.
    return str(getattr(defined, "__module__", "")).partition(".")[0]


def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    return package != "__main__" and is_among_installed(place)


def is_among_installed(path: str) -> bool:
    return not _INSTALLED.isdisjoint(path.split(os.sep))


def _is_standard(package: str) -> bool:
    place = getattr(sys.modules.get(package), "__file__", None) or STANDARD_LIBRARY
    return package in sys.stdlib_module_names and place.startswith(STANDARD_LIBRARY)


def claim_package_of(function: Any, only_on_import: bool = False) -> None:
    """Not for `memoize(requests.get)`: only where the package's own code is decorating."""
    package = package_of(function)
    if not isinstance(function, types.FunctionType) or package in _claimed:
        return
    modules = (
        frame.f_globals.get("__name__")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
        if frame.f_code.co_name == "<module>" or not only_on_import
    )
    if any(str(module).partition(".")[0] == package for module in modules):
        _claimed.add(package)
        for forget in when_claimed if _is_installed(package) else ():
            forget()


def is_own_package(package: str) -> bool:
    return not _is_standard(package) and (package in _claimed or not _is_installed(package))


def is_own(cls: type) -> bool:
    return compiled_base(cls) is not cls and is_own_package(package_of(cls))


def slot_names(cls: type) -> list[str]:
    """Those of the slots that Python code has declared."""
    return [
        name
        for base in cls.__mro__
        if compiled_base(base) is not base
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType and not name.endswith("weakref__")
    ]


def class_data(cls: type) -> list[str]:
    """The names of the values that own code has set on the class, which its instances show too."""
    return [
        name
        for base in cls.__mro__
        if is_own(base)
        for name, member in vars(base).items()
        if not (name.startswith(("__", "_abc_")) or hasattr(type(member), "__get__"))
    ]
