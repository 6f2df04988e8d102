import pickle
import weakref

import numpy as np
import pytest
from support import Thing, collector_off, on_threads

from cachecore import TensorHandleCache


def test_each_part_of_the_key_counts():
    cache, ctx = TensorHandleCache(), Thing()
    numbers = [1, True, 1.0, 1 + 0j, 0.0, -0.0, np.float32(1), np.float64(1), np.bool_(1)]
    keys = [(number, None, ctx, "") for number in numbers]
    keys += [(1, "int32", ctx, ""), (1, None, Thing(), ""), (1, None, ctx, "CPU:0")]
    keys += [(1, None, ctx, None), (float("nan"), None, ctx, "")]
    for index, key in enumerate(keys):
        assert cache.lookup(*key) is None
        assert cache.insert(*key, index) == index
    assert [cache.lookup(*key) for key in keys] == list(range(len(keys)))
    assert cache.lookup(float("nan"), None, ctx, np.str_("")) == len(keys) - 1


def test_a_second_insert_loses_and_leaves_nothing_behind():
    cache, loser = TensorHandleCache(), Thing()
    cache.insert(1.5, None, None, "", "first")
    assert cache.insert(1.5, None, None, "", loser) == "first"
    loser = weakref.ref(loser)
    assert loser() is None


def test_a_context_matches_by_identity_and_lives_as_long_as_its_entries():
    class Context(list):
        pass

    with collector_off():
        cache, ctx = TensorHandleCache(), Context()
        cache.insert(1, None, ctx, "", "handle")
        assert cache.lookup(1, None, Context(), "") is None
        ctx = weakref.ref(ctx)
        assert cache.lookup(1, None, ctx(), "") == "handle"
        cache.clear_context(ctx())
        assert ctx() is None


@pytest.mark.parametrize("value", [None, "1", (1,), np.array(1.0), np.str_("1")])
def test_only_numbers_are_values(value):
    with pytest.raises(TypeError, match="value must be"):
        TensorHandleCache().insert(value, None, None, "", "handle")


def test_get_gives_every_thread_the_same_cache():
    assert len(set(on_threads(4, lambda _: TensorHandleCache.get()))) == 1


def test_keywords_and_equal_copies_find_what_positions_stored():
    cache = TensorHandleCache()
    for dtype in (np.dtype("f4"), "float32", None, ("f", 4)):
        cache.insert(2**70, dtype, None, "cpu", "handle")
        twin = pickle.loads(pickle.dumps((2**70, dtype, None, "cpu")))
        assert cache.lookup(*twin) == "handle"
        assert cache.lookup(2**70, dtype, device_name="cpu", ctx=None) == "handle"
    assert (cache.stats().hits, cache.stats().misses) == (8, 0)
