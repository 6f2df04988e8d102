"""What a release pickled opens, and works. Datasets are in dataset/test_dataset_pickles.py."""

import base64
import json
import pickle

import pytest
import recording
from support import FIXTURES, RELEASES, run_script

import cachecore
from cachecore import errors

RELEASE = FIXTURES / "release-0.1"
PICKLES = {folder.name: json.loads((folder / "pickles.json").read_text()) for folder in RELEASES}


def unpickled(text):
    return pickle.loads(base64.b64decode(text))


@pytest.fixture(params=PICKLES)
def release(request):
    return request.param


@pytest.fixture(params=[0, 1], ids=["protocol 2", "protocol 5"])
def stored(request, release):
    return lambda name: unpickled(PICKLES[release]["values"][name][request.param])


since_the_second_release = pytest.mark.parametrize("release", list(PICKLES)[1:])


def test_decorated_functions(stored):
    assert stored("importable memoized") is recording.memoized
    assert stored("importable lru_cache") is recording.recent
    decorated = stored("lru_cache decorator")(abs)
    assert decorated.cache_parameters() == {"maxsize": 2, "typed": True}
    listed = stored("memoized with settings")
    listed.cache_clear()
    assert listed("ab") == ["a", "b"] and listed("ab") is not listed("ab")
    assert (listed.name, listed.cache_info()) == ("n", (2, 1, 3, 1))
    assert listed.stats().bytes > 0


@since_the_second_release
def test_later_options_of_memoize(stored):
    by_length, batches = stored("memoized with callbacks"), stored("memoized batches")
    by_length.cache_clear()
    batches.cache_clear()
    assert (by_length("ba"), by_length("xy"), by_length.stats().bytes) == (["a", "b"],) * 2 + (2,)
    assert (batches(["a", "bb"], "m"), batches(["bb"], "s")) == ([1, 2], [2])
    assert batches.stats().hits == 1


@since_the_second_release
def test_caches(stored):
    cache, sessions = stored("cache"), stored("cache subclass")
    cache["key"] = "value"
    assert (cache.maxsize, cache.name, cache.stats().bytes) == (4, "cache", 5)
    sessions.update(a=1, b=2)
    assert (type(sessions), sessions.region) == (recording.Sessions, "eu")
    assert (dict(sessions), sessions.removed[-1]) == ({"b": 2}, "a")
    assert stored("removal cause") is cachecore.RemovalCause.EXPIRED


@since_the_second_release
def test_a_budget_and_later_counts(stored):
    with stored("pool with a budget") as pool, pool.lease(4) as one, pool.lease(4) as other:
        assert one is not other and pool.stats().bytes == 8
    stats = stored("later stats")
    assert (stats.hits, stats.build_seconds, stats.waits, stats.leases) == (1, 2.5, 3, 4)


def test_memoized_methods(stored):
    instance = stored("instance with a memoized method")
    assert (instance.scale(2), instance.scale.cache_info().misses) == (6, 1)
    assert stored("bound memoized method")(2) == 6
    assert stored("unbound memoized method") is recording.Scaler.scale


def test_memoized_functions_of_a_script(release):
    reader = f"""
import base64, pickle
function, bound, unbound = pickle.loads(base64.b64decode({PICKLES[release]["script"]!r}))
print(function is double, function(4), bound(2), unbound is Filter.scaled)
"""
    assert run_script(recording.SCRIPT + reader) == "True 8 6 True\n"


def test_pools(stored):
    with stored("pool subclass") as pool, pool.lease(1) as kernel:
        assert (type(pool), pool.name, kernel) == (recording.Models, "models", 5)
    with stored("pool of leases") as pool, pool.lease(1) as lease:
        assert lease.value == 3
    with pytest.raises(errors.FailedPreconditionError):
        _ = lease.value
    with stored("weighed pool") as pool:
        pool.lease(3).release()
        pool.lease(2).release()
        assert (pool.stats().bytes, pool.stats().evictions) == (2, 1)


def test_captured_functions(stored):
    lib = cachecore.FunctionLibraryRuntime()
    lib.register("scale", lambda factor: lambda x: factor * x)
    ctx = cachecore.IteratorContext(lib)
    assert stored("named function").run(ctx, [2]) == 8
    square = stored("function with return types")
    assert square.run(ctx, [3]) == 9
    with pytest.raises(errors.InvalidArgumentError):
        square.run(ctx, [3.0])
    assert (stored("options").state_handle, stored("options").overlay_lib) == ("s", {"f": abs})


def test_cancellation_managers(stored):
    waiting, follower, ended = stored("managers")
    assert [m.is_cancelled() for m in (waiting, follower, ended)] == [False, False, True]
    waiting.start_cancel()
    assert follower.is_cancelled()


def test_errors_and_records(stored):
    assert stored("stats") == cachecore.Stats(1, 2, 3, 4, 5)
    assert stored("code") is errors.Code.DATA_LOSS
    assert len(stored("errors")) == 17
    for error in stored("errors"):
        assert (type(error), error.node_def, error.op) == (
            getattr(errors, str(error)),
            "node",
            "op",
        )


def test_several_objects_in_one_pickle():
    stored = pickle.loads((RELEASE / "caches.pickle").read_bytes())
    with stored["pool"] as pool, pool.lease(5) as kernel:
        assert (kernel, pool.name, pool.stats().bytes) == ("5", "models", 1)
    assert (stored["memoized"](-2), stored["memoized"].cache_info()) == (2, (0, 1, 7, 1))
    assert stored["function"].run(cachecore.IteratorContext(), [1.26]) == 1.3
    assert stored["options"].state_handle == "s"
    assert stored["error"].message == "why"
    assert stored["values"] == [
        cachecore.Stats(1, 2, 3, 4, 5),
        cachecore.TensorAndKey(1.5, 2, "cpu"),
        cachecore.TensorId("a", 1),
    ]
