"""`invalidate_where`, `remove_where`, `resize`, `explain` and `cachecore.testing`."""

import dataclasses
import enum
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Background, Gate, Thing

import cachecore
from cachecore import Cache, memoize, testing
from cachecore.errors import FailedPreconditionError


class Tenant(enum.StrEnum):
    ACME = "acme"


@dataclasses.dataclass(frozen=True)
class Record:
    members: tuple


# Each takes another form in a key.
VALUES = [
    *(None, 1, 1.0, "a", b"a", (), (1, (2,)), [1], {"a": {1}}, int, len, frozenset("ab")),
    *(np.zeros(2), np.zeros(200), Record((1,)), Thing(1), Thing([Thing()]), (Thing(),)),
    *(list(range(30)), list(range(2000)), functools.partial(len, "a")),
]
INDEX = st.integers(0, len(VALUES) - 1)


@given(st.sets(st.tuples(INDEX, INDEX, INDEX), max_size=12), st.sampled_from("abc"), st.data())
@pytest.mark.parametrize("form", ["function", "method", "class method", "batch"])
def test_exactly_the_calls_with_that_argument_go(form, calls, name, data):
    class Owner:
        state = (1, 2)

        @memoize
        def method(self, a, b=5, **more):
            return self.state and self.state[0]

        @classmethod
        @memoize
        def of_class(cls, a, b=5, **more):
            return cls.state

    batched = memoize(batched=True)(lambda items, a, b=5, **more: items)
    f, first = {
        "function": (memoize(lambda a, b=5, **more: 0), ()),
        "method": (Owner().method, ()),
        "class method": (Owner.of_class, ()),
        "batch": (batched, (["item"],)),
    }[form]
    for a, b, c in calls:
        f(*first, VALUES[a], b=VALUES[b], c=VALUES[c])
    column = [call["abc".index(name)] for call in calls]
    chosen = data.draw(st.sampled_from(column) if column else INDEX)
    assert f.invalidate_where(**{name: VALUES[chosen]}) == column.count(chosen)
    for (a, b, c), index in zip(calls, column, strict=True):
        misses = f.stats().misses
        f(*first, VALUES[a], b=VALUES[b], c=VALUES[c])
        assert f.stats().misses - misses == (index == chosen)


@pytest.mark.parametrize("has_store", [False, True])
def test_values_match_as_for_invalidate_and_all_conditions_count(has_store, tmp_path):
    f = memoize(store=tmp_path if has_store else None)(lambda tenant, number=7: 0)
    for call in ["acme"], [Tenant.ACME, np.int32(7)], [np.str_("acme"), 8], ["other"]:
        f(*call)
    assert f.invalidate_where(tenant=Tenant.ACME, number=np.int64(7)) == 2
    assert f.invalidate_where(tenant="acme") == 1 and f.explain("other").hit


def test_through_the_class_it_covers_all_instances():
    class Client:
        @memoize
        def get(self, key):
            return key

    clients = [Client() for _ in range(3)]
    for client in clients:
        client.get(1), client.get(2)
    assert clients[0].get.invalidate_where(key=1) == 1
    assert Client.get.invalidate_where(self=clients[1]) == 2
    assert Client.get.invalidate_where(key=2) == 2 and Client.get.stats().entries == 1


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, {}),
        ({}, {"tennant": 1}),
        ({"ignore": "tenant"}, {"tenant": 1}),
        ({"key": id}, {"tenant": 1}),
    ],
)
def test_what_it_cant_select_by_is_refused(options, arguments):
    with pytest.raises(TypeError):
        memoize(**options)(lambda tenant: 0).invalidate_where(**arguments)


def test_both_beat_a_build_in_flight():
    gates, cache = [Gate(), Gate()], Cache()
    f = memoize(lambda tenant: gates[0].pass_through())
    calls = [Background(f, "acme"), Background(cache.get_or_create, "acme", gates[1].pass_through)]
    for gate in gates:
        gate.await_entry()
    assert f.invalidate_where(tenant="acme") == cache.remove_where(lambda key: key == "acme") == 0
    for gate, call in zip(gates, calls, strict=True):
        gate.open()
        call.result()
    assert f.stats().entries == len(cache) == 0


@pytest.mark.parametrize("kept", [0, 10, 20_000])
def test_a_scan_misses_no_key_while_the_table_grows_or_shrinks(kept):
    cache, asked = Cache(None), []
    cache.update(dict.fromkeys(range(20_000)))

    def is_chosen(key):
        if key >= 0:
            asked.append(key)
            if kept == 20_000:
                cache.update(dict.fromkeys(range(-3 * key - 3, -3 * key)))
        return key >= kept

    assert cache.remove_where(is_chosen) == 20_000 - kept
    assert sorted(asked) == list(range(20_000))


def test_resize_evicts_at_once_and_shows_in_the_parameters():
    f, cache = memoize(100, ttl=5)(lambda x: x), Cache(100, weigh=int)
    for x in range(100):
        cache[x] = f(x)
    f.resize(10), cache.resize(max_bytes=200)
    assert f.cache_info()[2:] == (10, 10) and 0 < cache.stats().bytes <= 200
    assert {"maxsize": 10, "max_bytes": None, "ttl": 5}.items() <= f.cache_parameters().items()
    f.resize(maxsize=None), cache.resize(3, max_bytes=None)
    for x in range(2000):
        cache[x] = f(x)
    assert (f.stats().entries, len(cache), cache.maxsize) == (2000, 3, 3)
    with pytest.raises(FailedPreconditionError, match="max_bytes"):
        f.resize(1, max_bytes=10)
    assert f.stats().entries == 2000


def test_resizing_a_method_holds_for_later_instances():
    class Client:
        @memoize(max_bytes=10**6)
        def get(self, key):
            return key

    early = Client()
    early.get(0)
    Client.get.resize(2, max_bytes=10**5)
    for client in early, Client():
        for key in range(5):
            client.get(key)
        assert (
            client.get.stats().entries == 2 and client.get.cache_parameters()["max_bytes"] == 10**5
        )


def test_explain_says_why_and_counts_as_nothing():
    f = memoize(ttl=60)(lambda x, y: iter([]) if x is None else x)
    with testing.clock() as clock:
        assert "never seen" in str(f.explain(1, 2))
        f(1, 2), f(None, 0)
        before = f.stats()
        assert f.explain(1, y=2).hit is True and "argument 'y'" in str(f.explain(1, 3))
        assert "works only once" in str(f.explain(None, 0)) and f.stats() == before
        clock.advance(61)
        assert "has expired" in str(f.explain(1, 2)) and not f.explain(1, 2).hit
    with pytest.raises(TypeError):
        f.explain(1)


def test_disabled_runs_every_call_and_leaves_the_caches_as_they_were(tmp_path):
    numbers = iter(range(100))
    functions = [memoize(store=store)(lambda x: next(numbers)) for store in (None, tmp_path)]
    before = [f(1) for f in functions]
    with testing.disabled():
        assert [f(x) for f in functions for x in (1, 1, 2)] == [2, 3, 4, 5, 6, 7]
    assert [f(1) for f in functions] == before and not any(f.explain(2).hit for f in functions)


def test_clear_all_empties_memory_and_no_store(tmp_path):
    stored, lru, cache = memoize(store=tmp_path)(lambda: 1), cachecore.lru_cache(abs), Cache()
    cache[stored()] = lru(1)
    testing.clear_all()
    assert stored.stats().entries == lru.cache_info().currsize == len(cache) == 0
    assert stored.explain().hit
