"""cc_cache_of and the keys of the public .pxd."""

import gc
import weakref

import numpy as np
import pytest
from support import Thing

from cachecore import KernelPool, OpSegment, TensorHandleCache

CTX = object()


class Unhashable:
    __hash__ = None


class Dtype:
    def __init__(self, bits):
        self.bits = bits

    def __hash__(self):
        return self.bits

    def __eq__(self, other):
        Dtype.compared = True
        return self.bits == other.bits


@pytest.fixture
def peek(api):
    """The value that cc_acquire finds for a key, or None."""

    def peek(cache, key):
        if (pin := api.acquire(cache, key)) is None:
            return None
        value = pin.value
        pin.release()
        return value

    return peek


def test_each_cache_has_one_pointer_of_its_own(api):
    class Derived(OpSegment):
        pass

    caches = [OpSegment(), Derived(), TensorHandleCache(), TensorHandleCache.get()]
    assert len({api.cache_address(cache) for cache in caches * 2}) == len(caches)


@pytest.mark.parametrize("make", [lambda: None, dict, lambda: OpSegment, lambda: KernelPool(str)])
def test_other_objects_have_no_cache_pointer(api, make):
    with pytest.raises(TypeError, match="cache"):
        api.cache_address(make())


@pytest.mark.parametrize(
    ("maker", "arguments", "blamed"),
    [
        ("session_key", (b"s",), "session_handle"),
        ("session_key", (None,), "session_handle"),
        ("kernel_key", (1, "n"), "session_handle"),
        ("kernel_key", ("s", None), "node_name"),
        ("constant_key", ("1", "float32", CTX, "cpu"), "value"),
        ("constant_key", (np.zeros(2), "float32", CTX, "cpu"), "value"),
        ("constant_key", (1, Unhashable(), CTX, "cpu"), "dtype"),
        ("constant_key", (1, "float32", CTX, 0), "device_name"),
    ],
)
def test_a_key_refuses_arguments_of_the_wrong_type(api, maker, arguments, blamed):
    with pytest.raises(TypeError, match=blamed):
        getattr(api, maker)(*arguments)


def test_a_key_keeps_its_arguments_until_it_is_freed(api):
    arguments = Thing(), Thing()
    alive = [weakref.ref(argument) for argument in arguments]
    key = api.constant_key(1, *arguments, "cpu")
    del arguments
    gc.collect()
    assert all(ref() is not None for ref in alive)
    key.free()
    assert all(ref() is None for ref in alive)
    key.free()  # NULL by now, which is allowed.


def test_an_entry_outlives_the_key_that_stored_it(api):
    cache, ctx = TensorHandleCache(), Thing()
    api.insert(cache, api.constant_key(10**30, ("int", 128), ctx, "cpu"), "handle").release()
    assert cache.lookup(int("1" + "0" * 30), ("int", int("128")), ctx, "cpu") == "handle"


def test_one_key_serves_many_caches(api, peek):
    key = api.constant_key(1.5, "float32", CTX, "cpu")
    caches = [TensorHandleCache() for _ in range(3)]
    for number, cache in enumerate(caches):
        api.insert(cache, key, number).release()
    assert [peek(cache, key) for cache in caches] == [0, 1, 2]


def test_names_match_by_content(api, peek):
    names = ["", "a", "ab", "a\0", "é", "ü" * 300, "漢", "😀", "\ud800"]
    pairs = [(session, node) for session in names for node in names]
    with OpSegment() as segment:
        for pair in pairs:
            segment.add_hold(pair[0])
            segment.find_or_create(*pair, lambda pair=pair: pair)
        for pair in pairs:
            copies = ["".join(list(name)) for name in pair]
            assert peek(segment, api.kernel_key(*copies)) is pair


def test_constants_match_by_type_and_bits(api, peek):
    def values():
        numbers = [int("1"), True, float("1"), float("0"), float("-0"), float("nan"), complex("1")]
        return [*numbers, int("9" * 40), int("9" * 41), np.float32(1), np.float64(1), np.bool_(1)]

    cache = TensorHandleCache()
    for number, value in enumerate(values()):
        cache.insert(value, "float32", CTX, "cpu", number)
    found = [peek(cache, api.constant_key(value, "float32", CTX, "cpu")) for value in values()]
    assert found == list(range(len(found)))


@pytest.mark.parametrize(
    "other", [("int32", CTX, "cpu"), ("float32", object(), "cpu"), ("float32", CTX, "gpu")]
)
def test_dtype_context_and_device_each_count(api, peek, other):
    cache = TensorHandleCache()
    cache.insert(1, "float32", CTX, "cpu", "handle")
    assert peek(cache, api.constant_key(1, *other)) is None


@pytest.mark.parametrize(
    "make", [lambda: None, lambda: np.float32, lambda: np.dtype("f4"), lambda: "".join("f4")]
)
def test_usual_dtypes_are_found_without_the_gil(api, peek, make):
    cache = TensorHandleCache()
    cache.insert(1, make(), CTX, "cpu", "handle")
    assert peek(cache, api.constant_key(1, make(), CTX, "cpu")) == "handle"


def test_a_dtype_of_your_own_is_found_by_identity_alone(api, peek, monkeypatch):
    cache, stored = TensorHandleCache(), Dtype(32)
    cache.insert(1, stored, CTX, "cpu", "handle")
    same, equal = (api.constant_key(1, dtype, CTX, "cpu") for dtype in (stored, Dtype(32)))
    monkeypatch.setattr(Dtype, "compared", False, raising=False)
    assert peek(cache, same) == "handle"
    assert peek(cache, equal) is None
    assert not Dtype.compared

    with pytest.warns(RuntimeWarning, match="equal but another object"):
        pin = api.insert(cache, equal, "another")  # It has the GIL, so it does compare.
    assert pin.value == "handle"
    pin.release()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda dtype: dtype, lambda dtype: ("vector", dtype)])
def test_an_insert_warns_only_of_a_key_that_will_never_hit(api, peek, wrap):
    cache, stored = TensorHandleCache(), Dtype(32)
    same, again, twin = (
        api.constant_key(1, wrap(dtype), CTX, "cpu") for dtype in (stored, stored, Dtype(32))
    )
    api.insert(cache, same, "handle").release()
    api.insert(cache, again, "another").release()
    with pytest.raises(RuntimeWarning, match="cc_acquire"):
        api.insert(cache, twin, "another")
    assert peek(cache, again) == "handle"


def test_a_key_of_the_wrong_kind_finds_nothing_and_stores_nothing(api):
    constants = TensorHandleCache()
    session, kernel = api.session_key("s"), api.kernel_key("s", "n")
    constant = api.constant_key(1, "s", CTX, "n")
    with OpSegment() as segment:
        segment.add_hold("s")
        segment.find_or_create("s", "n", object)
        constants.insert(1, "s", CTX, "n", "handle")

        for cache, key in [
            (segment, session),
            (segment, constant),
            (constants, session),
            (constants, kernel),
        ]:
            assert api.acquire(cache, key) is None
            with pytest.raises(TypeError, match="key"):
                api.insert(cache, key, "value")
        for cache, key in [(segment, kernel), (constants, session), (constants, constant)]:
            assert not api.add_hold(cache, key)
            assert not api.remove_hold(cache, key)
        assert segment.stats().entries == constants.stats().entries == 1
