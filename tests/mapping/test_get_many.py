import gc
import weakref

import numpy as np
import pytest
from support import Thing

from cachecore import Cache


@pytest.mark.parametrize(("library", "maker"), [("pandas", "DataFrame"), ("pyarrow", "table")])
def test_a_frame_is_no_list_of_values(library, maker):
    frame, cache = getattr(pytest.importorskip(library), maker), Cache()
    with pytest.raises(TypeError, match="a list of values in order"):
        cache.get_many([1, 2], lambda keys: frame({"x": keys, "y": keys}))
    assert len(cache) == 0


def test_the_objects_in_an_array_are_stored_as_they_are_and_its_rows_are_copied():
    value = ["as it is"]
    batch = np.full((1, 1), None)
    batch[0, 0] = value
    [row] = Cache().get_many([1], lambda _: batch)
    [item] = Cache().get_many([1], lambda _: batch[0])
    batch[0, 0] = None
    assert row[0] is item is value


def test_create_many_may_use_up_its_list():
    assert Cache().get_many([1, 2], lambda keys: [-keys.pop(0), -keys.pop(0)]) == [-1, -2]


def test_a_build_that_asks_for_its_own_keys_builds_them_in_one_batch(removals):
    cache, batches = Cache(on_remove=removals), []

    def inner(keys):
        batches.append(keys)
        return [f"inner {key}" for key in keys]

    def outer(keys):
        cache.get_many(keys, inner)
        return [f"outer {key}" for key in keys]

    assert cache.get_many([1, 2], outer) == ["inner 1", "inner 2"]
    assert batches == [[1, 2]]
    assert removals == [(1, "outer 1", "REPLACED"), (2, "outer 2", "REPLACED")]


def test_a_delete_between_two_repeats_of_a_key_gives_create_many_no_repeat():
    cache, batches = Cache(), []

    class Key:
        """Clears the cache when it is compared, which is while the batch claims its keys."""

        def __hash__(self):
            return 0

        def __eq__(self, other):
            cache.clear()
            return self is other

    def create_many(keys):
        batches.append(keys)
        return keys

    keys = ["a", Key(), Key(), "a"]
    assert cache.get_many(keys, create_many) == keys
    assert [batch.count("a") for batch in batches] == [1, 0]


def test_an_interrupt_while_the_result_is_checked_reaches_the_caller():
    interrupts = [KeyboardInterrupt]

    class Values(list):
        @property
        def __class__(self):
            if interrupts:
                raise interrupts.pop()
            return Values

    with pytest.raises(KeyboardInterrupt):
        Cache().get_many([1], Values)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda cache, make: cache.get_many([1, 1], lambda _: [make()]),
        lambda cache, make: cache.get_or_create(1, make),
    ],
)
def test_an_interrupt_from_on_remove_leaks_no_value(look_up):
    made = weakref.WeakSet()

    def make():
        made.add(value := Thing("value"))
        return value

    def interrupt(*removal):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        look_up(Cache(0, on_remove=interrupt), make)
    gc.collect()
    assert not made
