"""Type and bits count. Also keys whose own methods misbehave."""

import collections
import enum
import functools
import gc
import pickle
import struct

import numpy as np
import pytest
from subjects import (
    BudgetedPool,
    Constants,
    Handles,
    Lru,
    Mapping,
    MappingBatch,
    Memoize,
    Pool,
    Runtime,
    each,
)
from support import Thing, on_threads

import cachecore
from cachecore.errors import InvalidArgumentError

EXACT = [Constants, Memoize, Runtime, Handles]
AS_A_DICT = [Pool, BudgetedPool, Mapping, MappingBatch]
Point = collections.namedtuple("Point", "x")


class Meters(float):
    pass


class Phase(complex):
    pass


class Level(enum.IntEnum):
    ONE = 1


class Tag(str):
    pass


def distinct_values():
    """Each call makes new objects, equal to the last call's one by one and to no other."""
    other_nan = struct.unpack("d", struct.pack("Q", 0x7FF8000000000001))[0]
    atoms = [
        *(None, 0, 1, -1, -2, True, False, 1.0, 0.0, -0.0, float("nan"), other_nan),
        *(1 + 0j, complex(1, -0.0), complex(float("nan"), 0), 2**61 - 1, 2**200, -(2**200)),
        *("", "1", "é", "\ud800", b"", b"1", Tag("1"), Level.ONE, int, float),
        *(Meters(0.0), Meters(-0.0), Meters("nan"), Phase(0.0), Phase(-0.0)),
        *(np.float32(1), np.float64(1), np.float32(0), np.float32(-0.0), np.float16("nan")),
        *(np.int32(1), np.uint32(1), np.bool_(True), np.complex128(1), np.complex64(1)),
        *(np.str_("1"), np.datetime64(1, "s"), np.datetime64(1, "ms"), np.timedelta64(1, "s")),
        *(np.float32, np.dtype("<f4"), np.dtype(">f4"), np.dtype("U1"), np.dtype("U2")),
        *(np.dtype("i,f"), np.dtype("f,i"), np.dtype("f4", metadata={"unit": "m"})),
    ]
    shapes = [(), ((),), (1, 1), ((1,), 1), (1, (1,)), ((1, 1),), Point(1), Point(1.0)]
    atoms, shapes = pickle.loads(pickle.dumps([atoms, shapes]))
    # Where a long double has eight bytes, pickling would make it a double.
    atoms += [np.longdouble(1), np.longdouble(2), np.clongdouble(1j)]
    return [*atoms, *[(atom,) for atom in atoms], *shapes]


@pytest.mark.parametrize("kind", EXACT)
def test_values_match_by_type_and_bits(kind):
    subject = kind()
    for index, key in enumerate(distinct_values()):
        assert subject.get(key, lambda index=index: Thing(index)).label == index, key
    for index, key in enumerate(distinct_values()):
        assert subject.get(key, Thing).label == index, key


@pytest.mark.parametrize("kind", AS_A_DICT)
def test_the_others_match_as_a_dict_does(kind):
    subject, model = kind(), {}
    # Comparing a dtype or a NumPy scalar with something else can raise, in a dict too.
    keys = [key for key in distinct_values() if "dtype" not in repr(key)]
    for index, key in enumerate(keys * 2):
        assert subject.get(key, lambda index=index: Thing(index)).label == (
            model.setdefault(key, index)
        ), key


@each("takes_any_key", but=[Lru, *AS_A_DICT])
def test_sets_and_ranges_match_by_exact_content(kind):
    subject = kind()
    keys = [frozenset([1]), frozenset([1.0]), frozenset([0, 8]), range(0), range(2, 2)]
    values = [subject.get(key, Thing) for key in keys]
    assert len(set(values)) == len(keys)
    assert subject.get(frozenset([8, 0]), Thing) is values[2]


def test_canonical_text_is_equal_exactly_when_the_instance_is_shared():
    def texts():
        more = [[1], [1.0], {"a": 1}, {"a": True}, {1: 2}, np.zeros(2), np.zeros((1, 2))]
        more += [bytearray(b"1"), collections.OrderedDict(a=1), "1,b=2", 10**5000]
        return [cachecore.canonicalize("f", {"a": value}) for value in distinct_values() + more]

    assert texts() == texts()
    assert len(set(texts())) == len(texts())


def nested(depth, wrap=lambda inner: (inner,)):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize("kind", EXACT)
def test_keys_may_nest_a_hundred_deep_and_no_more(kind):
    subject = kind()
    assert subject.get(nested(100), Thing) is subject.get(nested(100), Thing)
    with pytest.raises(InvalidArgumentError, match="nested more than 100"):
        subject.get(nested(101), Thing)


def test_deep_sets_are_keyed_in_little_time():
    subject, key = Constants(), nested(100, lambda inner: frozenset([inner]))
    assert subject.get(key, Thing) is subject.get(key, Thing)


def test_a_key_that_unfolds_without_end_is_refused():
    with pytest.raises(InvalidArgumentError, match="at most"):
        Constants().get(nested(90, lambda inner: (inner, inner)), Thing)


class Colliding:
    # So that memoize doesn't count them as attributes, and has to ask `==` too.
    number, on_compare = functools.cached_property(id), functools.cached_property(id)

    def __init__(self, number, on_compare=lambda: None):
        self.number = number
        self.on_compare = on_compare

    def __hash__(self):
        return 7

    def __eq__(self, other):
        self.on_compare()
        other.on_compare()
        return self.number == other.number


@each("takes_any_key")
def test_other_objects_match_by_their_own_equality(kind):
    subject = kind()
    values = [subject.get(Colliding(number), Thing) for number in range(40)]
    assert len(set(values)) == 40
    assert [subject.get(Colliding(number), Thing) for number in range(40)] == values
    assert subject.counts() == (40, 40, 40)
    del values
    subject.flush()
    gc.collect()
    assert not any(type(thing) is Colliding for thing in gc.get_objects())


@each("takes_any_key", "builds_once")
def test_threads_with_equal_keys_of_their_own_share_builds(kind):
    subject = kind()
    results = on_threads(6, lambda _: [subject.get(Colliding(n), Thing) for n in range(60)])
    assert results == [results[0]] * 6
    assert subject.counts()[1:] == (60, 60)


@each("takes_any_key")
@pytest.mark.parametrize("method", ["__hash__", "__eq__"])
def test_an_error_in_a_keys_method_reaches_the_caller(kind, method):
    class Fragile(Colliding):
        pass

    subject = kind()
    subject.get(Fragile(1), Thing)
    setattr(Fragile, method, lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        subject.get(Fragile(1), Thing)
    assert subject.counts()[2] == 1


@each("takes_any_key")
def test_equality_may_empty_the_cache(kind):
    subject = kind()
    old = subject.get(Colliding(1), Thing)
    new = subject.get(Colliding(1, lambda: (subject.flush(), gc.collect())), Thing)
    assert new is not old
    assert subject.counts()[2] == 1


@each("takes_any_key")
def test_equality_may_add_the_key_that_is_being_looked_up(kind):
    subject, added = kind(), []
    subject.get(Colliding(1), Thing)

    def add_once():
        if not added:
            added.append(subject.get(Colliding(2), Thing))

    assert subject.get(Colliding(2, add_once), Thing) is added[0]
    assert subject.counts()[2] == 2


def test_hashing_may_empty_the_container_that_is_being_keyed():
    class Vandal:
        def __eq__(self, other):
            return True

        def __hash__(self):
            items.clear()
            gc.collect()
            return 1

    items = [str(10**30), Vandal(), str(10**31)]
    assert cachecore.memoize(len)(items) == 0


@each("takes_any_key")
def test_an_unhashable_key_is_a_type_error(kind):
    class Unhashable:
        __hash__ = None

    subject = kind()
    with pytest.raises(TypeError, match="unhashable"):
        subject.get((Unhashable(),), Thing)
    assert subject.counts() == (0, 0, 0)
