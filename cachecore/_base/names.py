"""The names by which a store knows functions."""

import functools
import os
import sys
import types
from typing import Any

from cachecore.errors import InvalidArgumentError

SCRIPTS = ("__main__", "__mp_main__")  # The module of a script, in a parent and in its worker.


def module_of(defined: Any) -> str:
    """The name of its module, or the path of its script. "__main__" for a notebook."""
    module = str(defined.__name__ if isinstance(defined, types.ModuleType) else defined.__module__)
    if module not in SCRIPTS:
        return module
    home = getattr(defined, "__globals__", {})
    if home.get("__name__") not in SCRIPTS:
        home = getattr(sys.modules.get(module), "__dict__", {})
    if name := getattr(home.get("__spec__"), "name", None):  # It was run with `python -m`.
        return str(name) if name not in SCRIPTS else os.path.realpath(home["__file__"])
    script = home.get("__file__", "<stdin>")
    return "__main__" if script.startswith("<") else os.path.realpath(script)


def name_in_store(function: Any, has_version: bool) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    defined = function if hasattr(function, "__qualname__") else type(function)
    module = module_of(defined) if hasattr(defined, "__module__") else ""
    if has_version and (module == "__main__" or "<lambda>" in defined.__qualname__):
        raise InvalidArgumentError(
            "under version=, a lambda or a function of a notebook needs a name=, since nothing "
            "else would tell it from another"
        )
    return f"{module}:{defined.__qualname__}"
