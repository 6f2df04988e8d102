"""`jnp.asarray`."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax._src import array, config, core

from cachecore._libraries.constants import Adapter
from cachecore._libraries.constants._numpy import converts_quietly


def convert(value: Any, dtype: Any, device: Any) -> Any:
    return jnp.asarray(value, dtype, device=device)


def convert_for_cache(value: Any, dtype: Any, device: Any) -> tuple[Any, bool]:
    result = convert(value, dtype, device)
    # JAX warns each time that it narrows a dtype which was asked for by name.
    as_asked = dtype is None or dtype in (bool, int, float, complex) or result.dtype == dtype
    # bfloat16 and its kin are of no kind that NumPy knows, and have float32's range at most.
    checked_as = jnp.dtype("float32") if result.dtype.kind == "V" else result.dtype
    cacheable = type(result) is array.ArrayImpl and as_asked and converts_quietly(value, checked_as)
    return result, cacheable


def reader(setting: Any) -> Callable[[], object]:
    return functools.partial(getattr, setting, "value")


# trace_context() has all that jit keys its own cache on: x64 and the default device, among others.
OTHER_SETTINGS = (
    config.device_context,
    config.transfer_guard_host_to_device,
    config.debug_nans,
    config.debug_infs,
)

ADAPTER = Adapter(
    "jax",
    convert,
    convert_for_cache,
    # Inside jit or grad, the result is a tracer.
    requirements=((reader(core.trace_state_strong_ref), core.eval_trace),),
    modes=(config.trace_context, *map(reader, OTHER_SETTINGS)),
    is_spent=array.ArrayImpl.is_deleted,
)
