"""Build a thing once, share it between threads, and free it when nobody uses it."""

# Everything is imported now: a fork in the middle of a later import would hang the child.
import os as _os

if _os.path.exists(_os.path.join(__path__[0], "_core.pyx")):  # A checkout, not an installation.
    from cachecore._checkout import check_extensions as _check_extensions

    _check_extensions()

from cachecore import errors, testing
from cachecore._base.stats import Stats
from cachecore._cancellation import CancellationManager
from cachecore._core import caches
from cachecore._functions.step import ScopedStepContainer, Step, current_step
from cachecore._libraries import register_type
from cachecore._lru_cache import cache, lru_cache
from cachecore._memoize import memoize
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
from cachecore.memory import Memory
from cachecore.native_cache import NativeCache, get_include
from cachecore.op_segment import OpSegment
from cachecore.session_state import (
    SessionState,
    TensorAndKey,
    TensorId,
    TensorStore,
    parse_tensor_name,
)
from cachecore.store import Store, depends_on
from cachecore.tensor_handle_cache import TensorHandleCache

__version__ = "0.2.0"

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
    "Memory",
    "NativeCache",
    "OpSegment",
    "RemovalCause",
    "ScopedStepContainer",
    "SessionState",
    "Stats",
    "Step",
    "Store",
    "TensorAndKey",
    "TensorHandleCache",
    "TensorId",
    "TensorStore",
    "cache",
    "caches",
    "canonicalize",
    "current_step",
    "depends_on",
    "errors",
    "get_include",
    "lru_cache",
    "memoize",
    "parse_tensor_name",
    "register_type",
    "testing",
]
