"""JAX's arrays. They never change, but on the CPU one may look into a NumPy array that does."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from cachecore._core import Unkeyable
from cachecore._libraries.rules import Rules
from cachecore.errors import InvalidArgumentError


def rules(cls: type) -> Rules | None:
    if issubclass(cls, jax.core.Tracer):
        return Rules(key=_refuse_tracer, is_immutable=True, unstorable=lambda _: "is being traced")
    if issubclass(cls, jax.Array):
        return Rules(
            key=_key,
            is_immutable=True,
            unshare=_copy,
            unstorable=lambda array: "has been deleted" if array.is_deleted() else None,
            is_alive=lambda array: not array.is_deleted(),  # A caller may donate it.
            buffers=_buffers,
            as_array=_as_array,
            join=_join,
        )
    return None


def _refuse_tracer(tracer: Any) -> None:
    raise Unkeyable(tracer, "is being traced, and has no values yet")


def _is_random_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def _key(array: Any) -> tuple[Any, ...]:
    if _is_random_key(array):
        return str(array.dtype), jax.random.key_data(array)
    if array.is_deleted():
        raise Unkeyable(array, "has been deleted or donated")
    if any(device.platform != "cpu" for device in array.devices()):
        raise Unkeyable(array, "is not on the CPU")
    return np.asarray(array), array.weak_type, array.committed, array.sharding


def _copy(array: Any) -> Any:
    with jax.ensure_compile_time_eval():  # Inside jit, the copy would be a tracer.
        return array.copy().block_until_ready()


def _buffers(array: Any) -> Iterator[tuple[int, int]]:
    # A random key refers to an array, which the collector finds.
    if not _is_random_key(array) and not array.is_deleted():
        for shard in array.addressable_shards:
            yield shard.data.unsafe_buffer_pointer(), shard.data.nbytes


def _as_array(array: Any) -> Any:
    """Random keys are the one kind of array that NumPy can't hold."""
    return array if _is_random_key(array) else np.asarray(array)


def _join(rows: list[Any], shape: tuple[int, ...], fill: Any) -> Any:
    if any(row is None or row.shape != shape for row in rows):
        raise InvalidArgumentError("cannot pad random keys: use jax.random.key_data")
    return jax.numpy.stack(rows)
