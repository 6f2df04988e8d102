"""`constant` against each framework's own conversion, on a miss and on a hit."""

import contextlib
import warnings

import numpy as np
import pytest
from support import run_script

from cachecore import EagerContext

SCALARS = [0, 1, True, 1.0, 0.0, -0.0, 1.5 + 2j, float("nan"), float("inf"), 2**40, 2**70, 1e300]
SCALARS += [np.float32(1), np.float64(1), np.int8(-1), np.bool_(True), [1, 2]]
SCALARS += [np.complex64(1j), np.complex128(1), np.float64("nan"), np.float32(1e10)]
SCALARS += [300, -1, np.int64(300)]


def outcome(convert, describe, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = describe(convert(*args))
        except Exception as error:
            result = type(error)
    return result, [warning.category for warning in caught]


def check_same(ctx, convert, describe, dtypes=(None,), device=None):
    for dtype in dtypes:
        for value in SCALARS:
            outcome(convert, describe, value, dtype)  # Some warnings come only once.
            expected = outcome(convert, describe, value, dtype)
            for _ in range(2):
                found = outcome(ctx.constant, describe, value, dtype, device)
                assert found == expected, (value, dtype)


def describe_array(array):
    return type(array), array.dtype, repr(array), array.flags.writeable, array.flags.owndata


def test_numpy_matches_asarray_in_each_error_state():
    ctx = EagerContext("numpy")
    dtypes = [None, np.float16, "f4", np.dtype(">f8"), int, "u1", "i1", bool, object, str, "3f8"]
    dtypes.append([("a", "f4")])
    for state in "ignore", "warn", "raise":
        with np.errstate(all=state):
            check_same(ctx, np.asarray, describe_array, dtypes)
    assert ctx.stats().hits > ctx.stats().entries > 0
    assert (ctx.framework, ctx.cache.stats()) == ("numpy", ctx.stats())


def test_numpy_results_are_independent():
    ctx = EagerContext("numpy")
    for _ in range(3):
        zero = ctx.constant(0.0)
        zero += 5
        assert zero == 5


def test_anything_but_a_scalar_passes_through_uncached():
    ctx, array = EagerContext("numpy", maxsize=2), np.zeros(2)
    assert ctx.constant(array) is array
    assert (ctx.constant("text"), ctx.stats().misses) == ("text", 0)
    assert [ctx.constant(number) for number in range(5)] == list(range(5))
    assert ctx.stats().entries == 2


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def describe_tensor(tensor):
    return type(tensor), tensor.dtype, tensor.device, repr(tensor), tensor.is_inference()


@contextlib.contextmanager
def switched(set_mode, value, usual):
    set_mode(value)
    try:
        yield
    finally:
        set_mode(usual)


def test_torch_matches_tensor_in_each_mode(torch):
    ctx = EagerContext("torch")
    modes = [
        torch.inference_mode,
        contextlib.nullcontext,
        lambda: switched(torch.set_default_dtype, torch.float64, torch.float32),
        lambda: switched(torch.set_default_device, "meta", None),
        lambda: torch.device("meta"),
        torch._subclasses.FakeTensorMode,
        lambda: torch.autocast("cpu"),
        torch.no_grad,
        torch.inference_mode,
    ]
    dtypes = [None, torch.float16, torch.bfloat16, torch.int32, torch.bool, torch.uint64, float]
    for mode in modes:
        with mode():
            check_same(ctx, lambda v, t: torch.tensor(v, dtype=t), describe_tensor, dtypes)
    assert ctx.stats().hits > ctx.stats().entries > 0


def test_torch_devices_stay_apart(torch):
    ctx = EagerContext("torch")
    devices = ["cpu", "meta", torch.device("meta"), torch.device("cpu"), None] * 2
    found = [ctx.constant(1.0, device=device).device.type for device in devices]
    assert found == ["cpu", "meta", "meta", "cpu", "cpu"] * 2


def test_nothing_done_to_a_torch_result_reaches_the_next_caller(torch):
    ctx = EagerContext("torch")
    for _ in range(3):
        ctx.constant(0.0).numpy()[...] = 7
        ctx.constant(0.0).add_(5).resize_(3)
        leaf = ctx.constant(0.0).requires_grad_()
        (leaf * 2).backward()
        fresh = ctx.constant(0.0)
        assert (fresh.item(), fresh.requires_grad, fresh.grad, fresh._version) == (
            0,
            False,
            None,
            0,
        )


def test_torch_transforms_leave_nothing_in_the_cache(torch):
    ctx = EagerContext("torch")
    assert torch.func.grad(lambda x: x * ctx.constant(3.0))(torch.tensor(1.0)) == 3
    assert ctx.stats().entries == 0


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def is_cached(jax):
    return jax.__version_info__ >= (0, 10)


def describe_jax(array):
    return type(array), array.aval, repr(array), array.sharding, array.committed


def test_jax_matches_asarray_in_each_mode(jax):
    ctx, jnp = EagerContext("jax"), jax.numpy
    dtypes = [None, jnp.float16, jnp.bfloat16, "int32", float, jnp.float64, jnp.int4]
    x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
    set_mesh = jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh
    modes = [
        contextlib.nullcontext,
        lambda: x64(True),
        lambda: jax.transfer_guard("disallow_explicit"),
        lambda: jax.debug_nans(True),
        lambda: set_mesh(jax.make_mesh((1,), ("x",))),
        contextlib.nullcontext,
    ]
    for mode in modes:
        with mode():
            check_same(ctx, jnp.asarray, describe_jax, dtypes)
    device = jax.devices()[0]
    check_same(ctx, lambda v, t: jnp.asarray(v, t, device=device), describe_jax, device=device)
    assert (ctx.constant(1.5) is ctx.constant(1.5)) == is_cached(jax)


def test_a_donated_or_deleted_jax_constant_is_made_anew(jax):
    ctx = EagerContext("jax")
    donated = ctx.constant(1.5, "float32")
    jax.jit(lambda x: x + 1, donate_argnums=0)(donated)
    assert donated.is_deleted()
    ctx.constant(1.5, "float32").delete()
    assert ctx.constant(1.5, "float32") == 1.5
    assert (ctx.constant(1.5, "float32") is ctx.constant(1.5, "float32")) == is_cached(jax)


def test_a_jax_constant_first_made_in_a_trace_leaks_no_tracer(jax):
    ctx = EagerContext("jax")
    with jax.checking_leaks():
        assert jax.jit(lambda x: x * ctx.constant(2.0))(3.0) == 6
        assert jax.grad(lambda x: x * ctx.constant(2.0))(3.0) == 2
    assert describe_jax(ctx.constant(2.0)) == describe_jax(jax.numpy.asarray(2.0))


def test_jax_devices_stay_apart(jax):
    output = run_script("""
        import jax
        from cachecore import EagerContext

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        ctx = EagerContext("jax")
        for device in jax.devices() * 2:
            with jax.default_device(device):
                print(ctx.constant(1.0).device.id, ctx.constant(1.0, device=device).device.id)
    """)
    assert output.split() == list("00110011")


def test_a_jax_that_lacks_a_private_name_is_served_uncached(jax):
    output = run_script("""
        import jax
        from cachecore import EagerContext

        saved = vars(jax._src.config).pop("debug_infs")
        ctx = EagerContext("jax")
        jax._src.config.debug_infs = saved
        print(ctx.constant(1.5), jax.jit(lambda: ctx.constant(1.5))(), ctx.stats().entries)
    """)
    assert output.split() == ["1.5", "1.5", "0"]
