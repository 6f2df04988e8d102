import copy
import gc
import random
import time
import weakref

import pytest
from support import Background, Gate, Thing, on_threads, run_script

from cachecore import KernelPool, Lease
from cachecore.errors import DeadlineExceededError, FailedPreconditionError, InvalidArgumentError


def pool_and_log(load=Thing, **options):
    disposed = []
    return KernelPool(load, dispose=lambda k: disposed.append(k.label), **options), disposed


def use(pool, *keys):
    for key in keys:
        pool.lease(key).release()


@pytest.mark.parametrize("max_idle", [0, 1, 2, 3])
def test_no_request_uses_a_disposed_model_at_any_bound(max_idle):
    built = []

    def load(key):
        built.append(model := Thing("open"))
        return model

    def dispose(model):
        assert model.label == "open"
        model.label = "closed"

    def serve(seed):
        requests = random.Random(seed)
        for _ in range(100):
            with pool.lease(requests.randrange(3)) as model:
                time.sleep(0.001 if requests.random() < 0.1 else 0)
                assert model.label == "open"

    with KernelPool(load, dispose=dispose, max_idle=max_idle) as pool:
        on_threads(4, serve)
    assert {model.label for model in built} == {"closed"}
    assert max_idle < 3 or len(built) == 3


def test_the_longest_idle_goes_first_and_leased_kernels_are_outside_the_bound():
    pool, disposed = pool_and_log(max_idle=2)
    with pool.lease("held"):
        use(pool, "a", "b", "a", "c")
        assert (disposed, pool.stats().entries) == (["b"], 3)
    assert disposed == ["b", "a"]


def test_a_kernel_too_heavy_to_keep_pushes_out_no_other():
    pool, disposed = pool_and_log(max_idle_bytes=10, weigh=lambda kernel: kernel.label)
    use(pool, 4, 6, 11)
    assert (disposed, pool.stats().bytes) == ([11], 10)


@pytest.mark.parametrize(
    ("weight", "error"),
    [(1.5, TypeError), (-1, InvalidArgumentError), (2**70, InvalidArgumentError)],
)
def test_a_kernel_that_cannot_be_weighed_is_disposed(weight, error):
    pool, disposed = pool_and_log(weigh=lambda kernel: weight)
    with pytest.raises(error, match="weigh"):
        pool.lease("a")
    assert (disposed, pool.stats().entries) == (["a"], 0)


def test_only_idle_kernels_expire_and_on_use_of_the_pool(clock):
    pool, disposed = pool_and_log(idle_ttl=2)
    with pool.lease("held"):
        use(pool, "idle")
        clock.advance(3)
        assert disposed == []
        with pool.lease("other"):
            assert disposed == ["idle"]
    patient, disposed = pool_and_log(idle_ttl=1000)
    use(patient, "a", "a")
    assert (disposed, patient.stats().hits) == ([], 1)


@pytest.mark.parametrize("end", ["close", "clear", "invalidate"])
def test_a_leased_kernel_is_disposed_by_its_last_release(end):
    pool, disposed = pool_and_log()
    first, second = pool.lease("a"), pool.lease("a")
    getattr(pool, end)(*["a"] * (end == "invalidate"))
    first.release()
    first.release()
    assert (disposed, pool.leases(), second.value.label) == ([], {"a": 1}, "a")
    second.release()
    assert (disposed, pool.leases()) == (["a"], {})
    with pytest.raises(FailedPreconditionError, match="released"):
        _ = second.value


def test_threads_that_release_one_lease_release_it_once():
    pool, _ = pool_and_log()
    with pool.lease("a"):
        leases = [pool.lease("a") for _ in range(2000)]
        on_threads(4, lambda _: [lease.release() for lease in leases])
        assert pool.leases() == {"a": 1}


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_timeout_bounds_only_the_wait_for_another_threads_load(timeout):
    gate = Gate()
    pool, _ = pool_and_log(lambda key: gate.pass_through(Thing(key)))
    loader = Background(pool.lease, "a", timeout=timeout)
    gate.await_entry()
    with pytest.raises(DeadlineExceededError):
        pool.lease("a", timeout=timeout)
    gate.open()
    with loader.result():
        assert pool.leases() == {"a": 1}


def test_a_dropped_lease_is_released_with_a_warning():
    pool, disposed = pool_and_log(max_idle=0)
    with pytest.warns(ResourceWarning, match="'a'"):
        pool.lease("a")
    assert disposed == ["a"]


def test_a_lease_keeps_its_pool_alive_until_it_is_released():
    pool, disposed = pool_and_log()
    lease = pool.lease("a")
    del pool
    assert disposed == []
    lease.release()
    assert disposed == ["a"]


def test_a_kernel_that_holds_its_own_lease_is_collected():
    disposed = []
    pool = KernelPool(Thing, dispose=lambda kernel: disposed.append(True))
    lease = pool.lease("a")
    lease.value.lease = lease
    pool.invalidate("a")
    pool = weakref.ref(pool)
    del lease
    with pytest.warns(ResourceWarning):
        gc.collect()
    assert (pool(), disposed) == (None, [True])


def test_a_lease_cannot_be_made_or_duplicated():
    with pytest.raises(TypeError):
        Lease()
    lease = KernelPool[str, str](str).lease("a")
    with lease, pytest.raises(TypeError):
        copy.copy(lease)


def test_a_failed_weighing_does_not_dispose_what_an_overlapping_build_stored():
    leases, weights = [], [-1, 1]

    def load(key):
        if not leases:
            leases.append(None)
            leases.append(pool.lease(key))
            return leases[1].value
        return Thing(key)

    pool, disposed = pool_and_log(load, weigh=lambda kernel: weights.pop())
    with pytest.raises(InvalidArgumentError):
        pool.lease("a")
    with leases[1]:
        assert disposed == []


def test_a_long_chain_of_leases_is_released_without_overflowing_the_stack():
    output = run_script("""
        from cachecore import KernelPool

        last = None
        pool = KernelPool(lambda key: last, dispose=lambda k: k and k.release(), max_idle=0)
        for key in range(100_000):
            last = pool.lease(key)
        last.release()
        print(pool.stats().entries)
    """)
    assert output == "0\n"
