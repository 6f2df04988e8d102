"""NativeCache's functions, one call at a time. tests/contract has what all caches share."""

import asyncio
import ctypes
import pickle
import struct
import threading

import native_api
import pytest
from hypothesis import given
from hypothesis import strategies as st
from marks import needs_fork
from native_api import CLOSED, KEY_TOO_LONG, Native, Refused
from support import PATIENCE, Background, Gate, await_waiters, on_threads, run_script

import cachecore
from cachecore import NativeCache, _core
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


@pytest.fixture
def destroyed():
    return []


@pytest.fixture
def make(destroyed):
    return lambda *args, **options: Native(NativeCache(*args, **options), destroyed.append)


@given(st.binary(max_size=80), st.data())
def test_keys_match_by_every_byte_and_by_length(key, data):
    keys = {key, key + b"\0", b"\0" + key, key[:-1], key * 2}
    keys |= {key[:i] + bytes([key[i] ^ data.draw(st.integers(1, 255))]) + key[i + 1 :]
             for i in range(len(key))}  # fmt: skip
    native = Native(NativeCache())
    assert all(native.get(k, lambda k=k: k) == k for k in keys)
    assert all(native.find(bytes(bytearray(k))).unref() == k for k in keys)
    assert len(native.cache) == len(keys)


def words_with_one_hash(words):
    """Two keys that differ only in their second word, and hash alike."""
    first = _core._raw_hash(b"")[1]
    a, b = (struct.pack(f"={2 + words}Q", first, second, *[0] * words) for second in (1, 2))
    assert _core._raw_hash(a) == _core._raw_hash(b)
    return a, b


def test_each_process_has_a_hash_of_its_own():
    theirs = run_script("from cachecore import _core; print(_core._raw_hash(b'key')[0])")
    assert int(theirs) != _core._raw_hash(b"key")[0]


@pytest.mark.parametrize("more_words", [0, 3, 20])
def test_keys_with_one_hash_are_told_apart(make, more_words):
    native, (a, b) = make(), words_with_one_hash(more_words)
    assert (native.get(a, lambda: "a"), native.get(b, lambda: "b")) == ("a", "b")
    assert native.erase(b) and native.find(a).unref() == "a" and not native.find(b)


def test_a_key_may_have_a_mebibyte(make):
    native, longest = make(), bytes(1 << 20)
    assert native.get(longest, lambda: 1) == native.find(longest).unref() == 1
    assert native.call(longest + b"\0", pytest.fail) == (KEY_TOO_LONG, None)
    assert not native.find(longest + b"\0") and not native.erase(longest + b"\0")
    assert native.erase(longest)


def test_a_builders_code_is_returned_and_nothing_is_stored(make):
    native = make()
    assert native.call(b"k", lambda built: 7) == (7, None)
    assert not native.find(b"k")
    assert native.get(b"k", lambda: "second try") == "second try"
    stats = native.cache.stats()
    assert (stats.misses, stats.build_failures, stats.entries) == (3, 1, 1)


def test_a_null_pointer_without_a_destructor_is_a_value(make):
    native = make()
    for fill in (lambda built: 0, pytest.fail):
        code, pin = native.call(b"", fill)
        assert code == 0 and pin and native_api.cc_pointer(pin) is None
        native_api.cc_unref(native.pointer, pin)
    native_api.cc_unref(native.pointer, None)
    assert native.erase(b"")


def test_the_byte_bound_holds_and_is_reported(make, destroyed):
    native = make(None, max_bytes=1000)
    for i in range(50):
        native.get(b"%d" % i, lambda i=i: i, size=300)
        assert native.cache.stats().bytes == 300 * len(native.cache) <= 1000
    assert native.cache.stats().evictions == len(destroyed) == 47


@pytest.mark.parametrize("bounds", [{"max_bytes": 100}, {"maxsize": 0}])
@pytest.mark.parametrize("size", [101, 2**64 - 1])
def test_a_value_too_large_to_keep_is_still_returned(make, destroyed, bounds, size):
    native = make(**bounds)
    ref = native.pin(b"k", lambda: "large", size)
    assert (len(native.cache), destroyed) == (0, [])
    assert [ref.unref()] == destroyed == ["large"]


def evict(native):
    native.get(b"other", lambda: "other")


@pytest.mark.parametrize("count", [1, 2, 20])
@pytest.mark.parametrize(
    "remove",
    [evict, lambda n: n.erase(b"k"), lambda n: n.cache.clear(), lambda n: n.cache.close()],
    ids=["evict", "erase", "clear", "close"],
)
def test_the_thread_that_drops_the_last_pin_destroys(remove, count):
    destroyed_on = {}
    native = Native(NativeCache(1), lambda v: destroyed_on.update({v: threading.current_thread()}))
    refs = [native.pin(b"k", lambda: "pinned", size=5) for _ in range(count)]
    remove(native)
    assert native.cache.stats().bytes == 0 and not native.find(b"k")
    assert [ref.unref() for ref in refs[:-1]] == ["pinned"] * (count - 1)
    assert not destroyed_on
    last = Background(refs[-1].unref)
    assert last.result() == "pinned" and destroyed_on == {"pinned": last.thread}


def test_a_build_under_way_is_not_found_and_an_erase_beats_it(make, destroyed):
    native, gate = make(), Gate()
    builder = Background(native.get, b"k", lambda: gate.pass_through("stale"))
    gate.await_entry()
    assert not native.find(b"k")
    waiter = Background(native.get, b"k", lambda: "fresh")
    await_waiters(1)
    assert not native.erase(b"k")
    assert waiter.result() == "fresh"
    gate.open()
    assert [builder.result()] == destroyed == ["stale"]
    assert native.find(b"k").unref() == "fresh"


def test_closing_turns_waiters_away_and_the_builder_keeps_its_value(make, destroyed):
    native, gate = make(), Gate()
    builder = Background(native.get, b"k", lambda: gate.pass_through("late"))
    gate.await_entry()
    waiter = Background(native.call, b"k", pytest.fail)
    await_waiters(1)
    native.cache.close()
    assert waiter.result() == (CLOSED, None)
    gate.open()
    assert [builder.result()] == destroyed == ["late"]
    with pytest.raises(FailedPreconditionError, match="closed"):
        native.cache.clear()


def test_a_cache_that_was_never_initialized_is_closed():
    with pytest.raises(Refused, match=str(CLOSED)):
        Native(NativeCache.__new__(NativeCache)).get(b"k", pytest.fail)


def test_a_builder_that_hands_on_the_stored_pointer_has_it_destroyed_once(make, destroyed):
    native = make()

    def fill(built):
        inner = native.pin(b"k", lambda: "inner")
        built.pointer, built.destroy = native_api.cc_pointer(inner.pin), native_api._destroy
        inner.unref()
        return 0

    code, pin = native.call(b"k", fill)
    assert (code, native_api.Ref(native, pin).unref(), destroyed) == (0, "inner", [])
    native.cache.clear()
    assert destroyed == ["inner"]


@pytest.mark.parametrize("code", [0, 7])
def test_a_builder_may_look_up_through_its_callers_variable(make, destroyed, code):
    native, ref = make(), ctypes.c_void_p()

    def look_up(fill):
        return native_api.cc_get_or_build(native.pointer, b"k", 1, native_api._build, fill, ref)

    def fill(built):
        native.get(b"k", lambda: "inner")
        look_up(pytest.fail)
        native_api.cc_unref(native.pointer, ref)
        return code

    assert look_up(fill) == code
    native.cache.clear()
    if code == 0:
        assert not destroyed and native_api.Ref(native, ref.value).unref() == "inner"
    else:
        assert ref.value is None
    assert destroyed == ["inner"]


def test_a_value_may_pin_another_until_it_is_destroyed():
    order = []

    def destroy(value):
        order.append(value[0])
        if value[1]:
            value[1].unref()

    native = Native(NativeCache(), destroy)
    native.get(b"whole", lambda: ("whole", native.pin(b"half", lambda: ("half", None))))
    native.cache.close()
    assert order == ["whole", "half"]


@pytest.mark.parametrize("awaited", [False, True])
def test_a_cycle_through_a_python_cache_does_not_hang(make, awaited):
    native, mapping = make(), cachecore.Cache()
    both_building = threading.Barrier(2, timeout=PATIENCE)

    def in_mapping():
        both_building.wait()
        return native.get(b"k", lambda: "value")

    def in_native():
        both_building.wait()
        return mapping.get_or_create("k", lambda: "value")

    def start(index):
        if index == 0:
            return native.get(b"k", in_native)
        if awaited:
            return asyncio.run(mapping.aget_or_create("k", in_mapping))
        return mapping.get_or_create("k", in_mapping)

    assert on_threads(2, start) == ["value", "value"]


def test_python_sees_a_cache_like_the_others(make):
    native = make(name="plans")
    native.get(b"k", object, size=8)
    assert native.cache in cachecore.caches()
    assert repr(native.cache) == "<NativeCache 'plans' entries=1 hits=0 misses=1>"
    with pytest.raises(TypeError, match="can't be pickled"):
        pickle.dumps(native.cache)
    with pytest.raises(InvalidArgumentError, match="max_bytes"):
        NativeCache(max_bytes=-1)


class Impostor:
    __class__ = NativeCache


@pytest.mark.parametrize("other", [None, cachecore.Cache(), NativeCache, Impostor()])
def test_only_a_native_cache_has_a_native_pointer(other):
    with pytest.raises(TypeError, match="cache must be a NativeCache"):
        native_api.cc_native_of(other)


@needs_fork
def test_a_child_destroys_only_what_it_built():
    assert run_script("""
        import os
        from native_api import Native
        from cachecore import NativeCache

        native = Native(NativeCache(), lambda value: print(who, "destroys", value, flush=True))
        pinned = native.pin(b"pinned", lambda: "pinned")
        native.get(b"idle", lambda: "idle")
        who = "parent" if os.fork() else "child"
        if who == "parent":
            os.wait()
        native.get(b"own", lambda: "own")
        for key in (b"pinned", b"idle", b"own"):
            assert native.erase(key)
        pinned.unref()
    """).splitlines() == [
        "child destroys own",
        *(f"parent destroys {value}" for value in ("idle", "own", "pinned")),
    ]
