import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_refused, assert_weighs

from cachecore import memoize

jax = pytest.importorskip("jax")
jnp = jax.numpy


def test_dtype_shape_content_and_weak_type_count():
    def make():
        zeros = jnp.zeros(4)
        return [
            *(zeros, zeros + 1, zeros.reshape(2, 2), zeros.astype("i4"), np.zeros(4, "f4")),
            *(zeros.astype(jnp.bfloat16), zeros.astype(jnp.float16)),
            *(jnp.asarray(1.0), jnp.float32(1), jax.device_put(zeros, jax.devices()[0])),
            *(jax.random.key(0), jax.random.key(1), jax.random.PRNGKey(0)),
        ]

    assert_keyed_apart(make)


def test_an_array_without_values_is_refused():
    jax.jit(lambda x: assert_refused(x, "is being traced"))(1.0)
    deleted = jnp.ones(2)
    deleted.delete()
    assert_refused(deleted, "deleted")


def test_a_result_that_was_traced_is_not_stored():
    table = memoize(lambda size: [jnp.arange(size) + 1])
    assert jax.jit(lambda: table(2)[0])().tolist() == table(2)[0].tolist() == [1, 2]


def test_a_result_does_not_share_memory_with_an_argument():
    def aligned_zeros():
        memory = np.zeros(1024, "f4")
        return memory[-memory.ctypes.data % 64 // 4 :][:512]

    argument, cached = aligned_zeros(), memoize(jnp.from_dlpack)
    assert jnp.from_dlpack(argument).unsafe_buffer_pointer() == argument.ctypes.data
    cached(argument)
    argument += 1
    assert (cached(aligned_zeros()).sum(), cached.stats().hits) == (0, 1)


def test_each_buffer_is_weighed_once():
    array = jnp.zeros(10**6, "u1")
    np.asarray(array)  # JAX keeps this view.
    assert_weighs([array, array, jax.random.key(0)], 10**6)


@pytest.mark.parametrize("copy", [None, True, False])
def test_a_result_that_was_donated_is_a_miss(copy):
    initial = memoize(copy=copy)(lambda: {"weights": jax.numpy.ones(4)})
    step = jax.jit(lambda state: state["weights"] + 1, donate_argnums=0)
    for _ in range(2):
        assert initial()["weights"] is initial()["weights"]
        assert step(initial()).tolist() == [2] * 4
    assert (initial.stats().hits, initial.stats().misses) == (4, 2)
