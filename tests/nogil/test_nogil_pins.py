"""Pins, holds, inserts and drains of the public .pxd."""

import gc
import logging
import sys
import weakref

import pytest
from support import Background, Gate, Thing, on_threads

from cachecore import OpSegment, TensorHandleCache
from cachecore.errors import FailedPreconditionError, NotFoundError

CONSTANT = (1.5, "float32", object(), "cpu")


@pytest.fixture
def disposed():
    return []


@pytest.fixture
def segment(disposed):
    """Session "s" has one hold, and "kernel" under the name "n"."""
    with OpSegment(dispose=disposed.append) as segment:
        segment.add_hold("s")
        segment.find_or_create("s", "n", lambda: "kernel")
        yield segment


@pytest.fixture
def session(api):
    return api.session_key("s")


@pytest.fixture
def key(api):
    return api.kernel_key("s", "n")


@pytest.mark.parametrize("keep_gil", [False, True])
def test_acquire_gives_what_python_stored_and_counts(api, segment, key, keep_gil):
    before = segment.stats()
    pin = api.acquire(segment, key, keep_gil)
    assert pin.value == "kernel"
    pin.release(keep_gil)
    assert api.acquire(segment, api.kernel_key("s", "other"), keep_gil) is None
    assert api.acquire(segment, api.kernel_key("other", "n"), keep_gil) is None
    after = segment.stats()
    assert (after.hits - before.hits, after.misses - before.misses, after.entries) == (1, 2, 1)


def test_a_pin_leaves_the_reference_count_alone(api, segment):
    kernel = segment.find_or_create("s", "thing", Thing)
    before = sys.getrefcount(kernel)
    pin = api.acquire(segment, api.kernel_key("s", "thing"))
    assert pin.value is kernel
    assert sys.getrefcount(kernel) == before
    pin.release()
    assert sys.getrefcount(kernel) == before


def test_no_nogil_function_takes_the_gil(api, segment, session, key, disposed):
    relay = api.Relay()
    worked = Background(relay.end_session, segment, session, key)
    assert relay.wait_with_the_gil()
    assert worked.result()
    assert disposed == []
    api.drain(segment)
    assert disposed == ["kernel"]


@pytest.mark.parametrize("value", [Thing(), None])
def test_python_finds_what_insert_stored(api, segment, disposed, value):
    pin = api.insert(segment, api.kernel_key("s", "new"), value)
    assert pin.value is value
    assert segment.find_or_create("s", "new", pytest.fail) is value
    segment.remove_hold("s")
    assert disposed == ["kernel"]
    pin.release()
    api.drain(segment)
    assert disposed == ["kernel", value]


def test_the_first_kernel_wins_and_the_loser_is_disposed(api, segment, key, disposed):
    for value in ("late", "kernel"):
        pin = api.insert(segment, key, value)
        assert pin.value == "kernel"
        pin.release()
    assert disposed == ["late"]


def test_the_first_constant_wins_and_none_is_no_handle(api):
    cache, key = TensorHandleCache(), api.constant_key(*CONSTANT)
    with pytest.raises(TypeError, match="None"):
        api.insert(cache, key, None)
    for value in ("first", "second"):
        pin = api.insert(cache, key, value)
        assert pin.value == cache.lookup(*CONSTANT) == "first"
        pin.release()


def test_insert_keeps_the_bound_while_every_value_is_pinned(api):
    cache = TensorHandleCache(maxsize=2)
    pins = [api.insert(cache, api.constant_key(i, *CONSTANT[1:]), [i]) for i in range(20)]
    assert cache.stats().entries == 2
    assert [pin.value for pin in pins] == [[i] for i in range(20)]
    for pin in pins:
        pin.release()


def test_a_refused_kernel_stays_with_the_caller(api, segment, key, disposed):
    with pytest.raises(NotFoundError, match="unknown"):
        api.insert(segment, api.kernel_key("unknown", "n"), "mine")
    segment.close()
    with pytest.raises(FailedPreconditionError):
        api.insert(segment, key, "mine")
    assert disposed == ["kernel"]


def test_nothing_waits_for_a_build_and_an_insert_beats_it(api, segment, session, disposed):
    gate, key = Gate(), api.kernel_key("s", "slow")
    built = Background(segment.find_or_create, "s", "slow", lambda: gate.pass_through("built"))
    gate.await_entry()
    assert api.acquire(segment, key) is None
    assert api.add_hold(segment, session) and api.remove_hold(segment, session)
    api.insert(segment, key, "inserted").release()
    gate.open()
    assert built.result() == "inserted"
    assert disposed == ["built"]


def test_holds_are_one_count_with_pythons(api, segment, session, disposed):
    assert api.add_hold(segment, session)
    segment.remove_hold("s")
    segment.add_hold("s")
    assert api.remove_hold(segment, session)
    assert segment.find_or_create("s", "n", pytest.fail) == "kernel"
    assert disposed == []
    segment.remove_hold("s")
    assert disposed == ["kernel"]


def test_a_session_that_nobody_holds_cannot_be_held_or_let_go(api, segment):
    unknown = api.session_key("unknown")
    assert not api.add_hold(segment, unknown)
    assert not api.remove_hold(segment, unknown)
    with pytest.raises(NotFoundError):
        segment.find_or_create("unknown", "n", pytest.fail)


def test_the_last_hold_ends_the_session_at_once(api, segment, session, key):
    assert api.remove_hold(segment, session)
    assert api.acquire(segment, key) is None
    assert not api.add_hold(segment, session)
    assert not api.remove_hold(segment, session)
    with pytest.raises(NotFoundError):
        segment.find_or_create("s", "n", pytest.fail)
    segment.add_hold("s")
    assert api.acquire(segment, key) is None
    assert segment.find_or_create("s", "n", lambda: "new") == "new"


def test_the_last_hold_going_during_a_build_disposes_the_new_kernel(
    api, segment, session, disposed
):
    def build():
        assert api.remove_hold(segment, session)
        return "orphan"

    with pytest.raises(NotFoundError):
        segment.find_or_create("s", "late", build)
    api.drain(segment)
    assert sorted(disposed) == ["kernel", "orphan"]


@pytest.mark.parametrize("last", ["hold", "pin"])
@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda api, s: api.drain(s), id="drain"),
        pytest.param(lambda api, s: s.add_hold("other"), id="add_hold"),
        pytest.param(lambda api, s: s.remove_hold("other"), id="remove_hold"),
        pytest.param(lambda api, s: s.find_or_create("other", "n", Thing), id="build"),
        pytest.param(
            lambda api, s: api.insert(s, api.kernel_key("other", "n"), 1).release(), id="insert"
        ),
        pytest.param(lambda api, s: s.close(), id="close"),
    ],
)
def test_disposal_waits_for_the_next_write(api, segment, session, key, disposed, last, write):
    segment.add_hold("other")
    if last == "pin":
        pin = api.acquire(segment, key)
        segment.remove_hold("s")
        pin.release()
    else:
        api.remove_hold(segment, session)
    assert disposed == []
    write(api, segment)
    assert disposed == ["kernel"]
    api.drain(segment)
    assert disposed == ["kernel"]


@pytest.mark.parametrize("finish", ["drain", "close"])
def test_a_pin_survives_close(api, segment, session, key, disposed, finish):
    pin = api.acquire(segment, key)
    assert api.add_hold(segment, session)
    segment.close()
    api.drain(segment)
    assert (pin.value, disposed) == ("kernel", [])
    assert api.acquire(segment, key) is None
    assert not api.add_hold(segment, session)
    assert not api.remove_hold(segment, session)
    pin.release()
    api.drain(segment) if finish == "drain" else segment.close()
    assert disposed == ["kernel"]


def test_dropping_the_cache_disposes_what_was_never_drained(api, session, key, disposed):
    segment = OpSegment(dispose=disposed.append)
    segment.add_hold("s")
    api.insert(segment, key, "kernel").release()
    api.remove_hold(segment, session)
    del segment
    assert disposed == ["kernel"]


def test_drain_logs_a_failing_dispose_and_goes_on(api, session, disposed, caplog):
    def dispose(kernel):
        disposed.append(kernel)
        raise OSError(kernel)

    segment = OpSegment(dispose=dispose)
    segment.add_hold("s")
    for name in "ab":
        api.insert(segment, api.kernel_key("s", name), name).release()
    api.remove_hold(segment, session)
    with caplog.at_level(logging.WARNING, "cachecore"):
        api.drain(segment)
    assert sorted(disposed) == sorted(str(r.exc_info[1]) for r in caplog.records) == ["a", "b"]


def evict(cache):
    for i in range(50):
        cache.insert(i, *CONSTANT[1:], "other")


@pytest.mark.parametrize(
    "remove", [evict, TensorHandleCache.clear, lambda cache: cache.clear_context(CONSTANT[2])]
)
def test_a_pinned_constant_outlives_its_removal_and_the_collector(api, remove):
    cache, handle = TensorHandleCache(maxsize=1), Thing()
    handle.cache = cache
    alive = weakref.ref(handle)
    pin = api.insert(cache, api.constant_key(*CONSTANT), handle)
    del handle
    remove(cache)
    gc.collect()
    assert cache.lookup(*CONSTANT) is None
    assert pin.value is alive() and pin.value.cache is cache
    pin.release()
    api.drain(cache)
    assert alive() is None


@pytest.mark.parametrize("last", [0, 1, 20, -1])
def test_any_one_of_many_pins_keeps_the_kernel(api, segment, key, disposed, last):
    pins = [api.acquire(segment, key) for _ in range(40)]
    segment.remove_hold("s")
    kept = pins.pop(last)
    for pin in pins:
        pin.release()
        api.drain(segment)
    assert (kept.value, disposed) == ("kernel", [])
    kept.release()
    api.drain(segment)
    assert disposed == ["kernel"]


def test_pins_of_threads_that_have_ended_are_released_by_others(api, segment, disposed):
    keys = [api.kernel_key("s", str(i)) for i in range(300)]
    for i in range(len(keys)):
        segment.find_or_create("s", str(i), lambda i=i: i)
    # Some threads take a few pins and some take many. There are more threads than lock stripes.
    shares = [keys[:100], keys[100:200], *([key] for key in keys[200:])]
    pins = []
    for share in shares:
        pins += Background(list, (api.acquire(segment, key) for key in share)).result()
    segment.remove_hold("s")
    assert disposed.pop() == "kernel"

    for i, pin in enumerate(pins):
        assert (pin.value, len(disposed)) == (i, i)
        Background(pin.release).result()
        api.drain(segment)
    assert disposed == list(range(len(keys)))


def test_hits_of_many_threads_are_counted_exactly(api, segment, key):
    def hit(_):
        for _ in range(500):
            api.acquire(segment, key).release()

    on_threads(8, hit)
    assert segment.stats().hits == 4000
