"""Build a thing once, share it between threads, and free it when nobody uses it."""

import importlib as _importlib
import os as _os
import typing as _typing

if _os.path.exists(_os.path.join(__path__[0], "_core.pyx")):  # A checkout, not an installation.
    from cachecore._checkout import check_extensions as _check_extensions

    _check_extensions()

from cachecore import _exit, _imports, errors  # noqa: F401  The first two register handlers.
from cachecore._cancellation import CancellationManager
from cachecore._core import caches
from cachecore._lru_cache import cache, lru_cache

# The rest is imported on first use, which makes `import cachecore` several times as quick.
_NAMES_BY_MODULE = {
    "_libraries": ("register_type",),
    "_memoize": ("memoize",),
    "_stats": ("Stats",),
    "_step": ("ScopedStepContainer", "Step", "current_step"),
    "captured_function": ("CapturedFunction", "IteratorContext"),
    "eager_context": ("EagerContext",),
    "function_handle_cache": ("FunctionHandleCache",),
    "function_library_runtime": ("FunctionLibraryRuntime", "InstantiateOptions", "canonicalize"),
    "kernel_pool": ("KernelPool", "Lease"),
    "mapping": ("Cache", "RemovalCause"),
    "native_cache": ("NativeCache", "get_include"),
    "op_segment": ("OpSegment",),
    "session_state": (
        "SessionState",
        "TensorAndKey",
        "TensorId",
        "TensorStore",
        "parse_tensor_name",
    ),
    "tensor_handle_cache": ("TensorHandleCache",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if _typing.TYPE_CHECKING:
    from cachecore._libraries import register_type
    from cachecore._memoize import memoize
    from cachecore._stats import Stats
    from cachecore._step import ScopedStepContainer, Step, current_step
    from cachecore.captured_function import CapturedFunction, IteratorContext
    from cachecore.eager_context import EagerContext
    from cachecore.function_handle_cache import FunctionHandleCache
    from cachecore.function_library_runtime import (
        FunctionLibraryRuntime,
        InstantiateOptions,
        canonicalize,
    )
    from cachecore.kernel_pool import KernelPool, Lease
    from cachecore.mapping import Cache, RemovalCause
    from cachecore.native_cache import NativeCache, get_include
    from cachecore.op_segment import OpSegment
    from cachecore.session_state import (
        SessionState,
        TensorAndKey,
        TensorId,
        TensorStore,
        parse_tensor_name,
    )
    from cachecore.tensor_handle_cache import TensorHandleCache
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES and name not in _NAMES_BY_MODULE:
            raise AttributeError(f"module 'cachecore' has no attribute {name!r}")
        module = _importlib.import_module(f"cachecore.{_MODULES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _MODULES else module)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES, *_NAMES_BY_MODULE})


__version__ = "0.1.0"

__all__ = [
    "Cache",
    "CancellationManager",
    "CapturedFunction",
    "EagerContext",
    "FunctionHandleCache",
    "FunctionLibraryRuntime",
    "InstantiateOptions",
    "IteratorContext",
    "KernelPool",
    "Lease",
    "NativeCache",
    "OpSegment",
    "RemovalCause",
    "ScopedStepContainer",
    "SessionState",
    "Stats",
    "Step",
    "TensorAndKey",
    "TensorHandleCache",
    "TensorId",
    "TensorStore",
    "cache",
    "caches",
    "canonicalize",
    "current_step",
    "errors",
    "get_include",
    "lru_cache",
    "memoize",
    "parse_tensor_name",
    "register_type",
]
