"""Cache as a mapping: the interpreter's own tests, and what a dict doesn't have to think about."""

import collections
import collections.abc
import copy
import enum
import itertools
import math
import pickle
import threading
from fractions import Fraction

import numpy as np
import pytest
from support import Thing, on_threads, run_script

from cachecore import Cache, RemovalCause
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

mapping_tests = pytest.importorskip("test.mapping_tests")


class TestBasicMappingProtocol(mapping_tests.BasicTestMappingProtocol):
    type2test = Cache


def test_it_is_a_generic_mutable_mapping():
    cache = Cache[str, int](2)
    cache.update({"a": 1}, b=2)
    assert isinstance(cache, collections.abc.MutableMapping) and cache.maxsize == 2
    match cache:
        case {"a": found}:
            assert found == 1
        case _:
            pytest.fail("it did not match as a mapping")
    assert repr(cache) == "<Cache entries=2 hits=1 misses=0>"


def test_keys_come_back_as_they_were_given():
    keys = [1, 2.0, False, (1,), (2.0,), -1, -2, math.nan, np.int8(3), Thing(), None]
    cache = Cache()
    for index, key in enumerate(keys):
        cache[key] = index
    assert all(stored is key for stored, key in zip(cache, keys, strict=True))
    assert [cache[key] for key in keys] == list(cache.values()) == list(range(len(keys)))
    with pytest.raises(KeyError) as error:
        cache[2, 3]
    assert error.value.args == ((2, 3),)


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    "equal",
    [
        (7, np.int64(7), 7.0, np.float32(7), Fraction(7)),
        (1, True),
        (0.0, -0.0),
        ("red", np.str_("red"), Colour.RED),
        ((1, "a"), (np.int8(1), "a"), collections.namedtuple("Pair", "x y")(1.0, "a")),
    ],
)
def test_keys_match_as_in_a_dict(equal):
    for stored, asked in itertools.product(equal, repeat=2):
        cache = Cache()
        cache[stored] = "old"
        assert asked in cache and cache[asked] == cache.get_or_create(asked, int) == "old"
        assert cache.get_many([asked, stored], list) == ["old", "old"]
        cache[asked] = "new"
        assert (cache.pop(stored), len(cache)) == ("new", 0)
        assert cache.get_many([stored, asked], lambda keys: [len(keys)]) == [1, 1]


def test_equality_is_that_of_dicts():
    first, second = Cache(), Cache()
    first[1], second[1.0] = "a", "a"
    assert first == {1: "a"} == second == first
    first[2] = "b"
    assert second != first != {1: "a"}


def test_values_are_stored_as_they_are():
    cache, values = Cache(), [np.zeros(2), iter([1]), None]
    cache.update(enumerate(values))
    assert all(cache[index] is value for index, value in enumerate(values))
    assert cache[0].flags.writeable and cache.get(2, "absent") is None and 2 in cache


def test_looking_through_it_is_no_use_and_sees_a_snapshot():
    cache = Cache()
    cache.update(a=1, b=2)
    for key, value in cache.items():
        cache.clear()
        cache[key * 2] = value
    assert (list(cache), "bb" in cache, 2 in cache.values()) == (["bb"], True, True)
    assert ("bb", 2) in cache.items() and ("bb", 3) not in cache.items()
    assert cache == {"bb": 2} and cache.keys() & {"bb", "c"} == {"bb"}
    assert (cache.stats().hits, cache.stats().misses) == (0, 0)


def test_keys_in_steady_use_survive_a_scan():
    cache = Cache(100)
    for key in range(5000):
        cache[key] = key
        assert cache.setdefault(-(key % 20) - 1, key) < 20
    assert len(cache) == 100


def test_pop_and_setdefault_are_atomic():
    cache = Cache(None)
    winners = on_threads(4, lambda index: [cache.setdefault(key, index) for key in range(3000)])
    assert winners == [list(cache.values())] * 4
    popped = on_threads(4, lambda _: [k for k in range(3000) if cache.pop(k, None) is not None])
    assert sorted(key for keys in popped for key in keys) == list(range(3000))


def test_bytes_are_bounded_by_weigh_or_by_our_estimate():
    weighed = Cache(None, max_bytes=10, weigh=len)
    weighed.update(a="12345", b="12345", c="1")
    assert (weighed.stats().bytes, "c" in weighed, len(weighed)) == (6, True, 2)
    assert weighed.setdefault("c", None) == "1"
    estimated = Cache(None, max_bytes=3_500_000)
    for key in range(10):
        estimated[key] = [np.zeros(10**6, "u1")] * 2
    assert len(estimated) == 3


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda cache: cache.set("a", "new", ttl=-1), InvalidArgumentError),
        (lambda cache: cache.set("a", "new", ttl=math.nan), InvalidArgumentError),
        (lambda cache: cache.set("a", "new", ttl="1"), TypeError),
        (lambda cache: cache.set("a", 1), TypeError),  # It can't be weighed.
        (lambda cache: cache.set(["a"], "new"), TypeError),
        (lambda cache: cache.pop(("a", []), None), TypeError),
        (lambda cache: cache.get_or_create("a", str, ttl=-1), InvalidArgumentError),
        (lambda cache: cache.get_or_create("a", "new"), TypeError),
        (lambda cache: cache.get_or_create("b", int), TypeError),
        (lambda cache: cache.get_many(["b", []], pytest.fail), TypeError),
        (lambda cache: cache.get_many("bc", pytest.fail), TypeError),
        (lambda cache: cache.get_many(["b", "c"], lambda _: ["new"]), InvalidArgumentError),
        (lambda cache: cache.get_many(["b"], lambda _: ["new"] * 2), InvalidArgumentError),
        (lambda cache: cache.get_many(["b", "c"], lambda _: ["new", 1]), TypeError),
        (lambda cache: cache.get_many(["b"], lambda _: {"b": "new"}), TypeError),
        (lambda cache: cache.get_many(["b"], lambda _: "n"), TypeError),
        (lambda cache: cache.get_many(["b"], lambda _: None), TypeError),
    ],
)
def test_bad_input_changes_nothing(write, error, removals):
    cache = Cache(weigh=len, on_remove=removals)
    cache["a"] = "old"
    with pytest.raises(error):
        write(cache)
    assert (cache, removals) == ({"a": "old"}, [])


@pytest.mark.parametrize("option", ["maxsize", "max_bytes", "ttl", "idle_ttl"])
@pytest.mark.parametrize("value", [-1, math.nan, "1"])
def test_a_bad_bound_is_named(option, value):
    with pytest.raises((InvalidArgumentError, TypeError), match=option):
        Cache(**{option: value})


def test_a_subclass_that_skips_init_is_told_so():
    cache = Cache.__new__(Cache)
    for use in len, pickle.dumps, lambda c: c["a"], lambda c: c.set("a", 1), Cache.popitem:
        with pytest.raises(FailedPreconditionError, match="__init__"):
            use(cache)


def test_it_serves_as_the_cache_of_cachetools_decorators():
    cachetools = pytest.importorskip("cachetools")
    cache = Cache(2, ttl=60)

    @cachetools.cached(cache, condition=threading.Condition(), info=True)
    def build(x, y=0):
        return Thing(x)

    class Service:
        def __init__(self):
            self.cache = Cache()

        @cachetools.cachedmethod(lambda self: self.cache)
        def build(self, x):
            return Thing(x)

    assert build(1, y=2) is build(1, y=2) is build(1.0, y=2)
    assert (build(3).label, len(cache), build.cache_info().hits) == (3, 2, 2)
    assert cache.pop(build.cache_key(3)).label == 3
    build.cache_clear()
    service = Service()
    assert (len(cache), service.build(1)) == (0, service.build(1))


def test_in_one_process_a_copy_or_a_pickle_is_the_same_object():
    cache = Cache()
    assert copy.copy(cache) is pickle.loads(pickle.dumps(cache)) is cache
    assert pickle.loads(pickle.dumps(RemovalCause.EXPIRED)) is RemovalCause.EXPIRED


def test_another_process_gets_one_empty_cache_with_the_same_settings():
    source = """
        import multiprocessing
        from cachecore import Cache

        def use(cache, key):
            cache[key] = key
            return list(cache), cache.stats().bytes, cache.name

        if __name__ == "__main__":
            cache = Cache(weigh=len, name="texts")
            cache["here"] = "here"
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print([pool.apply(use, [cache, key]) for key in ("a", "bc")][-1])
    """
    assert run_script(source) == "(['a', 'bc'], 3, 'texts')\n"
