"""Expiry, and what `on_remove` hears."""

import math
import queue
import random
import threading
import weakref

import pytest
from support import PATIENCE, Background, Gate, Thing, await_waiters, on_threads

from cachecore import Cache, RemovalCause, memoize
from cachecore._process.threads import background_thread


def test_each_way_out_has_its_cause(clock, removals):
    cache = Cache(1, max_bytes=5, weigh=len, ttl=10, on_remove=removals)
    cache["a"] = "1"
    cache["a"] = "2"
    cache["b"] = "3"
    cache["b"] = "too large"
    assert removals.take() == [
        ("a", "1", "REPLACED"),
        ("a", "2", "EVICTED"),
        ("b", "3", "REPLACED"),
        ("b", "too large", "EVICTED"),
    ]
    for remove in Cache.clear, Cache.popitem, lambda c: c.pop("c"), lambda c: c.__delitem__("c"):
        cache["c"] = "4"
        remove(cache)
        assert removals.take() == [("c", "4", "REMOVED")]
    cache["d"] = "5"
    clock.advance(10)
    cache["d"] = "6"
    assert (cache.stats().evictions, cache.stats().expirations) == (2, 1)
    del cache
    assert removals == [("d", "5", "EXPIRED"), ("d", "6", "REMOVED")]


def test_storing_the_same_object_again_renews_it_and_reports_nothing(clock, removals):
    cache, value = Cache(ttl=10, on_remove=removals), Thing()
    for _ in range(3):
        cache["a"] = value
        clock.advance(9)
    assert cache.get_or_create("b", lambda: cache.setdefault("b", value)) is value
    assert (len(cache), removals) == (2, [])


def test_an_entry_may_have_a_lifetime_of_its_own(clock):
    cache = Cache(ttl=10)
    for key, ttl in {"none": None, "endless": math.inf, "long": 20, "short": 5, "zero": 0}.items():
        cache.set(key, 1, ttl=ttl)
    cache.get_or_create("built", int, ttl=15)
    cache.get_many(["usual"], list)
    left = []
    for _ in range(5):
        left.append(set(cache))
        clock.advance(5)
    assert [left[i] - left[i + 1] for i in range(4)] == [{"short"}, {"usual"}, {"built"}, {"long"}]
    assert left[-1] == {"none", "endless"}


@pytest.mark.parametrize(
    "use",
    [
        lambda cache: cache["a"],
        lambda cache: cache.setdefault("a"),
        lambda cache: cache.get_or_create("a", pytest.fail),
        lambda cache: cache.get_many(["a"], pytest.fail),
    ],
)
def test_use_puts_off_idle_expiry_but_not_the_lifetime(clock, use):
    cache = Cache(ttl=25, idle_ttl=10)
    cache["a"] = 1
    cache.set("unused", 1, ttl=None)
    for _ in range(4):
        clock.advance(6)
        assert ("unused" in cache) == (clock.now == 1006) == ("unused" in dict(cache.items()))
        use(cache)
    clock.advance(1)
    assert not cache


@pytest.mark.parametrize("decorated", [False, True])
def test_a_hit_on_another_key_frees_what_has_expired(clock, decorated):
    cache = Cache(ttl=10)
    fetch = memoize(ttl=10)(Thing) if decorated else lambda key: cache.get_or_create(key, Thing)
    alive = weakref.ref(fetch("old"))
    clock.advance(5)
    young = fetch("young")
    clock.advance(5)
    assert (fetch("young"), alive()) == (young, None)


def test_entries_expire_in_the_order_of_their_deadlines(clock, removals):
    cache, chance = Cache(None, on_remove=removals), random.Random(0)
    lifetimes = chance.sample(range(1, 10**6), 5000)
    for ttl in lifetimes:
        cache.set(ttl, None, ttl=ttl)
    for ttl in lifetimes[::3]:
        del cache[ttl]
    cache._check_invariants()
    removals.clear()
    clock.advance(10**6)
    assert not cache
    assert [key for key, _, _ in removals] == sorted(set(lifetimes) - set(lifetimes[::3]))


def test_the_background_thread_reports_expiry_with_no_traffic():
    reports = queue.SimpleQueue()
    cache = Cache(
        ttl=3600,
        background=True,
        on_remove=lambda key, _, cause: reports.put((key, cause, threading.current_thread().name)),
    )
    cache["late"] = 1
    cache.set("soon", 1, ttl=0.01)
    assert reports.get(timeout=PATIENCE) == ("soon", RemovalCause.EXPIRED, "cachecore-background")
    del cache["late"]
    assert reports.get_nowait() == ("late", RemovalCause.REMOVED, "MainThread")


def test_alarms_do_not_pile_up_behind_a_long_lifetime():
    reports = queue.SimpleQueue()
    cache = Cache(background=True, on_remove=lambda key, *_: reports.put(key))
    cache.set("late", 1, ttl=3600)
    before = len(background_thread()._alarms)
    for key in range(before + 300):
        cache.set(key, 1, ttl=0.001)
        assert reports.get(timeout=PATIENCE) == key
    assert len(background_thread()._alarms) < 2 * before + 100


@pytest.mark.parametrize(
    ("write", "cause", "later"),
    [
        (lambda cache: cache.set("a", "written"), "REPLACED", "written"),
        (lambda cache: cache.setdefault("a", "written"), "REPLACED", "written"),
        (lambda cache: cache.pop("a", None), "REMOVED", "rebuilt"),
        (Cache.clear, "REMOVED", "rebuilt"),
    ],
)
def test_a_write_beats_a_running_build(write, cause, later, removals):
    cache, gate = Cache(on_remove=removals), Gate()
    builder = Background(cache.get_or_create, "a", lambda: gate.pass_through("built"))
    gate.await_entry()
    waiter = Background(cache.get_or_create, "a", lambda: "rebuilt")
    await_waiters(1)
    assert ("a" in cache, cache.get("a"), len(cache)) == (False, None, 0)
    write(cache)
    assert waiter.result() == later
    gate.open()
    assert (builder.result(), cache["a"], removals) == ("built", later, [("a", "built", cause)])


def test_on_remove_may_fail_or_use_the_cache(caplog):
    def on_remove(key, value, cause):
        if key == "a":
            cache["from callback"] = cache.get("a")
            raise ValueError(key)

    cache = Cache(on_remove=on_remove)
    cache["a"] = 1
    cache["a"] = 2
    assert (cache, len(caplog.records)) == ({"a": 2, "from callback": 2}, 1)
    with pytest.raises(ValueError, match="a"):
        cache.clear()
    assert cache == {"from callback": None}


def test_under_threads_each_value_is_reported_once():
    reported = []
    cache = Cache(16, idle_ttl=0.002, on_remove=lambda key, value, cause: reported.append(value))

    def work(seed):
        chance, made = random.Random(seed), []

        def new():
            made.append(value := Thing())
            return value

        for _ in range(4000):
            key, ttl = chance.randrange(32), chance.choice([None, 0, 0.0001, 0.001])
            match chance.randrange(6):
                case 0:
                    cache.set(key, new(), ttl=ttl)
                case 1:
                    cache.pop(key, None)
                case 2:
                    cache.get_or_create(key, new, ttl=ttl)
                case 3:
                    cache.get_many([key, key + 1, key], lambda keys: [new() for _ in keys])
                case 4:
                    assert len(list(cache.items())) <= 16
                case 5:
                    cache.get(key)
        return made

    made = [value for values in on_threads(4, work) for value in values]
    cache.clear()
    assert sorted(map(id, reported)) == sorted(map(id, made))
