"""A large table resizes and expires over many calls, and is right at every step between."""

import gc
import threading
import weakref

import pytest
from support import PATIENCE, Thing

from cachecore import Cache, RemovalCause, memoize

MANY = 5000


def test_every_key_is_found_and_listed_while_the_table_grows_and_shrinks():
    cache, model = Cache(None), {}
    # A resize starts just after these, and takes several writes.
    steps = {count + step for count in (1024, 2048, 4096, 8192, 32_768) for step in range(4)}

    def check():
        assert dict(cache.items()) == model
        assert cache.get_many(list(model), lambda keys: 1 / 0) == list(model.values())
        seen = []
        cache.remove_where(seen.append)
        assert sorted(seen) == list(model)
        cache._check_invariants()

    for key in range(40_000):
        cache[key] = model[key] = -key
        assert cache[key // 2] == -(key // 2)
        if key in steps:
            check()
    while model:
        key, value = model.popitem()
        assert cache.pop(key) == value and cache.get(key // 2) == model.get(key // 2)
        if 2035 < key < 2050 or key % 10_000 == 0:
            check()


@pytest.mark.parametrize("end", ["collect", "clear"])
def test_values_are_freed_in_the_middle_of_a_resize(end):
    cache = Cache(None)
    for key in range(8195):
        cache[key] = Thing(cache)
    values = list(map(weakref.ref, cache.values()))
    if end == "clear":
        cache.clear()
    else:
        del cache
        gc.collect()
    assert not any(value() for value in values)


@pytest.fixture(params=["ttl", "idle_ttl"])
def expired(request, clock):
    """A cache whose entries have all just expired, and what it has reported."""
    removed = []
    cache = Cache(
        MANY + 1,
        on_remove=lambda key, _, cause: removed.append((key, cause)),
        **{request.param: 10},
    )
    cache.update(dict.fromkeys(range(MANY), "old"))
    clock.advance(11)
    return cache, removed


def test_a_call_frees_a_few_expired_entries_and_later_calls_the_rest(expired):
    cache, removed = expired
    assert cache.get("absent") is None
    assert 0 < len(removed) < MANY / 10
    for _ in range(MANY // 100):
        cache.get("absent")
    assert removed == [(key, RemovalCause.EXPIRED) for key in range(MANY)]


@pytest.mark.parametrize(
    "holds",
    [
        lambda cache, key: cache.get(key) is None,
        lambda cache, key: key not in cache,
        lambda cache, key: cache.pop(key, None) is None,
        lambda cache, key: cache.setdefault(key, "new") == "new",
        lambda cache, key: cache.set(key, "new") is None,
        lambda cache, key: cache.get_or_create(key, lambda: "new") == "new",
        lambda cache, key: cache.get_many([key], lambda keys: ["new"]) == ["new"],
        lambda cache, key: cache.remove_where(pytest.fail) == 0 == len(cache),
        lambda cache, key: len(cache) == 0,
        lambda cache, key: list(cache.items()) == [],
        lambda cache, key: cache.stats().expirations == MANY,
        lambda cache, key: cache.set(-1, "new") or cache.popitem() == (-1, "new"),
        lambda cache, key: cache.clear() is None,
    ],
)
def test_an_expired_entry_that_is_not_freed_yet_is_gone_all_the_same(expired, holds):
    cache, removed = expired
    assert holds(cache, MANY - 1)
    assert (MANY - 1, RemovalCause.EXPIRED) in removed


def test_expired_entries_make_room_before_live_ones(clock):
    cache = Cache(None, max_bytes=MANY + 1, weigh=int, ttl=10)
    cache.set("live", 1, ttl=None)
    cache.update(dict.fromkeys(range(MANY), 1))
    clock.advance(11)
    cache["large"] = MANY
    assert set(cache) == {"live", "large"}


def test_memoize_neither_serves_nor_counts_one(clock):
    calls = []
    echo = memoize(None, ttl=10)(lambda x: calls.append(x) or x)
    assert list(map(echo, range(MANY))) == calls
    clock.advance(11)
    assert echo.invalidate(MANY - 1) is False
    assert echo.invalidate_where(x=MANY - 2) == 0
    assert echo(MANY - 3) == calls[-1] == MANY - 3


def test_the_background_thread_frees_them_all_unasked():
    done = threading.Event()
    cache = Cache(None, background=True, on_remove=lambda key, *_: key == MANY - 1 and done.set())
    for key in range(MANY):
        cache.set(key, None, ttl=0.2)
    assert done.wait(PATIENCE)
