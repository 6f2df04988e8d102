"""`jnp.asarray`.

JAX tells its mode only through private names. With a release that lacks one, nothing is cached.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from cachecore._libraries.constants import Adapter
from cachecore._libraries.constants._numpy import casts_quietly, converts_quietly


def convert(value: Any, dtype: Any, device: Any) -> Any:
    return jnp.asarray(value, dtype, device=device)


def convert_for_cache(concrete: Any, value: Any, dtype: Any, device: Any) -> tuple[Any, bool]:
    result = convert(value, dtype, device)
    # JAX warns each time that it narrows a dtype which was asked for by name.
    as_asked = dtype is None or dtype in (bool, int, float, complex) or result.dtype == dtype
    return result, type(result) is concrete and as_asked and is_quiet(value, result.dtype)


def is_quiet(value: Any, dtype: Any) -> bool:
    if dtype.kind != "V":
        return converts_quietly(value, dtype)
    # bfloat16, int4 and their kin are of no kind that NumPy knows, and get there by way of float32.
    return converts_quietly(value, jnp.dtype("float32")) and casts_quietly(value, dtype)


def reader(setting: Any) -> Callable[[], object]:
    return functools.partial(getattr, setting, "value")


def caching_adapter() -> Adapter:
    from jax._src import array, config, core, mesh

    # trace_context() has all that jit keys its own cache on: x64 and the default device, among
    # others. These are the settings that it leaves out.
    others = (
        (mesh if hasattr(mesh, "device_context") else config).device_context,  # It has moved.
        config.transfer_guard_host_to_device,
        config.debug_nans,
        config.debug_infs,
    )
    return Adapter(
        "jax",
        convert,
        functools.partial(convert_for_cache, array.ArrayImpl),
        # Inside jit or grad, the result is a tracer.
        requirements=((reader(core.trace_state_strong_ref), core.eval_trace),),
        modes=(config.trace_context, *map(reader, others)),
        is_spent=array.ArrayImpl.is_deleted,
    )


try:
    ADAPTER = caching_adapter()
except (ImportError, AttributeError):
    ADAPTER = Adapter("jax", convert, lambda *request: (convert(*request), False))
