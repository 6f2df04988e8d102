"""One build, no deadlock, no stored failure, and invalidation wins."""

import threading

import pytest
from marks import needs_signals
from subjects import (
    BudgetedPool,
    Handles,
    Mapping,
    MappingBatch,
    Memoize,
    Pool,
    Runtime,
    Segment,
    each,
)
from support import PATIENCE, Background, Gate, Thing, await_waiters, on_threads, run_script


def fail():
    raise KeyError("the build failed")


def with_log(kind):
    disposed = []
    return (kind(dispose=disposed.append) if kind.disposes else kind()), disposed


@each()
def test_a_value_is_built_on_the_first_call_only(kind):
    subject, first = kind(), Thing()
    assert subject.get("key", lambda: first) is first
    assert subject.get("".join(["k", "ey"]), fail) is first
    assert subject.get("other", Thing) is not first
    assert subject.counts() == (1, 2, 2)


@each("builds_once")
def test_eight_threads_on_a_cold_key_run_one_build(kind):
    subject, builds = kind(), []

    def build():
        await_waiters(7)
        builds.append(value := Thing())
        return value

    assert on_threads(8, lambda _: subject.get("key", build)) == builds * 8
    assert subject.counts() == (7, 1, 1)


@each()
def test_other_keys_go_on_during_a_build(kind):
    subject, gate = kind(), Gate()
    slow = Background(subject.get, "slow", lambda: gate.pass_through(Thing("slow")))
    gate.await_entry()
    assert subject.get("quick", lambda: Thing("quick")).label == "quick"
    gate.open()
    assert slow.result().label == "slow"


@each()
def test_a_failure_reaches_the_builder_unchanged_and_is_not_stored(kind):
    subject, error = kind(), KeyError()

    def build():
        raise error

    with pytest.raises(KeyError) as caught:
        subject.get("key", build)
    assert caught.value is error
    assert subject.counts()[2] == 0
    assert subject.get("key", lambda: Thing(2)).label == 2


@each("builds_once")
def test_after_a_failure_one_waiter_builds_for_the_rest(kind):
    subject, gate, builds = kind(), Gate(), []

    def build():
        await_waiters(2)
        builds.append(value := Thing())
        return value

    first = Background(subject.get, "key", lambda: gate.pass_through(fail)())
    gate.await_entry()
    waiters = [Background(subject.get, "key", build) for _ in range(3)]
    await_waiters(3)
    gate.open()
    with pytest.raises(KeyError):
        first.result()
    assert [waiter.result() for waiter in waiters] == builds * 3


@each("builds_once")
def test_a_build_that_asks_for_its_own_key_loses_to_the_inner_one(kind):
    (subject, disposed), inner, outer = with_log(kind), Thing("inner"), Thing("outer")

    def build():
        assert subject.get("key", lambda: inner) is inner
        return outer

    assert subject.get("key", build) is inner
    assert disposed == ([outer] if kind.disposes else [])
    subject.flush()
    assert disposed == ([outer, inner] if kind.disposes else [])


@each("disposes", "runs_python")
def test_a_loser_that_is_the_winner_is_disposed_once(kind):
    subject, disposed = with_log(kind)
    value = subject.get("key", lambda: subject.get("key", Thing))
    assert disposed == []
    subject.flush()
    assert disposed == [value]


@each("builds_once")
def test_an_inner_failure_leaves_the_outer_build_in_charge(kind):
    subject, waiters = kind(), []

    def build():
        with pytest.raises(KeyError):
            subject.get("key", fail)
        waiters.append(Background(subject.get, "key", fail))
        await_waiters(1)
        return Thing()

    assert subject.get("key", build) is waiters[0].result()


@each("builds_once")
@pytest.mark.parametrize("threads", [2, 3])
def test_threads_that_need_each_others_keys_in_different_caches_finish(kind, threads):
    disposed, built = [], []
    subjects = [kind()] + [Segment(dispose=disposed.append) for _ in range(threads - 1)]
    all_building = threading.Barrier(threads)

    def make(index):
        built.append(value := Thing(index))
        return value

    def work(index):
        def build():
            all_building.wait(PATIENCE)
            following = (index + 1) % threads
            subjects[following].get("key", lambda: make(following))
            return make(index)

        return subjects[index].get("key", build)

    results = on_threads(threads, work)
    assert results == [subject.get("key", fail) for subject in subjects]
    assert len(built) == threads + 1
    assert disposed == [thing for thing in built if thing.label and thing not in results]


@pytest.mark.parametrize("kind", [Pool, BudgetedPool, Mapping, MappingBatch, Memoize])
def test_a_build_that_began_before_a_clear_is_returned_but_not_stored(kind):
    (subject, disposed), gate = with_log(kind), Gate()
    stale, fresh = Thing("stale"), Thing("fresh")
    builder = Background(subject.get, "key", lambda: gate.pass_through(stale))
    gate.await_entry()
    waiter = Background(subject.get, "key", lambda: fresh)
    await_waiters(1)
    subject.flush()
    assert waiter.result() is fresh
    gate.open()
    assert builder.result() is stale
    assert subject.get("key", fail) is fresh
    assert disposed == ([stale] if kind.disposes else [])


@pytest.mark.parametrize("kind", [Pool, BudgetedPool, Memoize])
def test_invalidating_a_key_calls_off_its_build(kind):
    subject = kind()

    def build():
        assert subject.cache.invalidate("key") is False
        return Thing("stale")

    assert subject.get("key", build).label == "stale"
    assert subject.get("key", lambda: Thing("fresh")).label == "fresh"
    assert subject.cache.invalidate("key") is True
    assert subject.counts()[2] == 0


@pytest.mark.parametrize("kind", [Pool, BudgetedPool, Mapping, MappingBatch, Memoize])
def test_waiters_share_a_value_for_which_there_is_no_room(kind):
    subject, builds = kind(bound=0), []

    def build():
        await_waiters(3)
        builds.append(value := Thing())
        return value

    assert on_threads(4, lambda _: subject.get("key", build)) == builds * 4
    assert subject.counts()[2] == 0


@pytest.mark.parametrize("kind", [Segment, Runtime, Handles, Pool, BudgetedPool])
def test_closing_wakes_the_waiters_and_disposes_the_late_value(kind):
    (subject, disposed), gate, late = with_log(kind), Gate(), Thing()
    builder = Background(subject.get, "key", lambda: gate.pass_through(late))
    gate.await_entry()
    waiter = Background(subject.get, "key", fail)
    await_waiters(1)
    subject.cache.close()
    with pytest.raises(Exception, match="closed"):
        waiter.result()
    gate.open()
    if issubclass(kind, Pool):
        assert builder.result() is late
    else:
        with pytest.raises(Exception, match="closed"):
            builder.result()
    assert disposed == [late]


@needs_signals
@each("builds_once", "runs_python")
def test_ctrl_c_ends_a_wait_and_leaves_the_build_alone(kind):
    output = run_script(f"""
        import os, signal
        from subjects import {kind.__name__} as Kind
        from support import Background, Gate, Thing, await_waiters

        signal.signal(signal.SIGINT, signal.default_int_handler)
        subject, gate = Kind(), Gate()
        builder = Background(subject.get, "key", lambda: gate.pass_through(Thing(1)))
        gate.await_entry()
        Background(lambda: (await_waiters(1), os.kill(os.getpid(), signal.SIGINT)))
        try:
            subject.get("key", Thing)
        except KeyboardInterrupt:
            print("interrupted")
        gate.open()
        print(builder.result() is subject.get("key", Thing))
        subject.cache._check_invariants()
    """)
    assert output.split() == ["interrupted", "True"]


@needs_signals
def test_a_wait_in_a_signal_handler_hides_no_cycle():
    output = run_script("""
        import signal, threading
        from subjects import Segment
        from support import Background, Gate, await_waiters

        subject, third, building = Segment(), Gate(), threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: subject.get("third", str))
        Background(subject.get, "third", third.pass_through)
        third.await_entry()

        def build_other():
            building.set()
            await_waiters(1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            await_waiters(2)
            result = subject.get("main", lambda: "built by the other")
            third.open()
            return result

        def build_main():
            Background(subject.get, "other", build_other)
            building.wait()
            return subject.get("other", str)

        print(subject.get("main", build_main))
    """)
    assert output == "built by the other\n"
