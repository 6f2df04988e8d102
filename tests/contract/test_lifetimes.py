"""Callbacks, disposal, bounds and the collector."""

import contextlib
import gc
import random
import sys
import weakref

import pytest
from subjects import (
    BudgetedPool,
    Constants,
    Handles,
    Lru,
    Mapping,
    Memoize,
    Pool,
    Runtime,
    Segment,
    current,
    each,
)
from support import Background, Gate, Thing, collector_off, on_threads, run_script


@each("disposes")
def test_each_value_is_disposed_once_when_it_is_dropped(kind):
    disposed = []
    subject = kind(dispose=disposed.append)
    values = [subject.get(str(i), Thing) for i in range(50)]
    assert disposed == []
    subject.flush()
    end = subject.cache.close if kind.closes else subject.flush
    end()
    end()
    assert sorted(disposed, key=id) == sorted(values, key=id)


@each("disposes")
def test_dropping_a_cache_disposes_what_it_holds(kind):
    disposed = []
    with collector_off():
        subject = kind(dispose=disposed.append)
        value = subject.get("key", Thing)
        del subject
        assert disposed == [value]


@each()
def test_a_dropped_value_is_freed_at_once(kind):
    with collector_off():
        subject = kind()
        value = weakref.ref(subject.get("key", Thing))
        assert value() is not None
        subject.flush()
        assert value() is None


@each("runs_python")
def test_no_reference_to_a_key_is_left_after_hits_misses_and_failures(kind):
    text = str(10**30)
    keys = [text, (text,) * 20, frozenset([text])] if kind.takes_any_key else [text]
    subject = kind()
    subject.get("first use", Thing)
    with collector_off():
        before = sys.getrefcount(text)
        for index in range(len(keys)):
            with contextlib.suppress(ZeroDivisionError):
                subject.get(keys[index], lambda: 1 / 0)
            assert subject.get(keys[index], Thing) is subject.get(keys[index], Thing)
        assert sys.getrefcount(text) > before
        subject.flush()
        gc.collect()
        assert sys.getrefcount(text) == before


def failing_dispose(disposed, error=ValueError):
    def dispose(value):
        disposed.append(value)
        raise error(len(disposed))

    return dispose


@each("disposes", "closes", "runs_python")
def test_close_disposes_everything_and_raises_the_first_error(kind, caplog):
    disposed = []
    subject = kind(dispose=failing_dispose(disposed))
    for key in "abc":
        subject.get(key, Thing)
    with pytest.raises(ValueError, match="1"):
        subject.cache.close()
    subject.cache.close()
    assert len(set(disposed)) == len(disposed) == 3
    assert [record.exc_info[1].args for record in caplog.records] == [(2,), (3,)]


@pytest.mark.parametrize("kind", [Handles, Pool, BudgetedPool, Mapping])
def test_clear_raises_the_first_error_and_leaves_nothing_to_dispose_again(kind):
    disposed = []
    subject = kind(dispose=failing_dispose(disposed))
    for key in "abc":
        subject.get(key, Thing)
    with pytest.raises(ValueError, match="1"):
        subject.cache.clear()
    subject.cache.clear()
    assert (len(disposed), subject.counts()[2]) == (3, 0)


@pytest.mark.parametrize("kind", [Segment, Runtime])
def test_elsewhere_a_failed_dispose_is_logged(kind, caplog):
    subject = kind(dispose=failing_dispose([]))
    subject.get("key", Thing)
    subject.flush()
    assert [(r.name, r.exc_info[0]) for r in caplog.records] == [("cachecore", ValueError)]


def test_an_interrupt_in_dispose_reaches_the_caller_after_the_rest_are_disposed():
    disposed = []
    subject = Segment(dispose=failing_dispose(disposed, KeyboardInterrupt))
    for key in "abc":
        subject.get(key, Thing)
    with pytest.raises(KeyboardInterrupt):
        subject.flush()
    assert len(disposed) == 3


@each()
def test_a_finalizer_may_use_the_cache_and_run_the_collector(kind):
    subject, seen = kind(), []

    class Reenters(Thing):
        def __del__(self):
            gc.collect()
            seen.append(subject.counts()[2])

    subject.get("key", Reenters)
    subject.flush()
    assert seen == [0]


@pytest.mark.parametrize("kind", [Runtime, Handles, Pool, BudgetedPool, Mapping])
def test_dispose_may_build_in_the_same_cache(kind):
    rebuilt = []

    def dispose(value):
        if value.label == "old":
            rebuilt.append(subject.get("key", Thing))
            if kind is Runtime:
                subject.handles.clear()

    subject = kind(dispose=dispose)
    subject.get("key", lambda: Thing("old"))
    subject.flush()
    assert rebuilt == [subject.get("key", Thing)]


@each("runs_python")
def test_a_value_that_refers_to_its_cache_is_collected(kind):
    subject = kind()
    subject.get("key", Thing).label = subject.cache
    cache = weakref.ref(subject.cache)
    del subject
    gc.collect()
    assert cache() is None


@each("takes_any_key")
def test_a_key_that_refers_to_its_cache_is_collected(kind):
    subject = kind()
    subject.get((Thing(subject.cache),), Thing)
    cache = weakref.ref(subject.cache)
    del subject
    gc.collect()
    assert cache() is None


@each("disposes", "runs_python")
def test_a_cycle_through_dispose_is_disposed_while_it_is_intact(kind):
    disposed = []

    class Owner:
        def __init__(self):
            self.subject = kind(dispose=self.dispose)
            self.subject.get("key", lambda: Thing(self))

        def dispose(self, value):
            disposed.append(value.label is self and hasattr(self, "subject"))

    owner = weakref.ref(Owner())
    current.build = None
    gc.collect()
    assert (owner(), disposed) == (None, [True])


@each("bounded")
@pytest.mark.parametrize("bound", [1, 2, 10, 33])
def test_the_bound_is_exact_and_the_newest_entry_stays(kind, bound):
    subject, keys, seen = kind(bound=bound), random.Random(bound), set()
    for _ in range(1000):
        key = keys.randrange(4 * bound)
        seen.add(key)
        value = subject.get(key, Thing)
        assert subject.counts()[2] == min(bound, len(seen))
        if keys.random() < 0.5:
            assert subject.get(key, Thing) is value
    if kind is not Lru:
        stats = subject.cache.stats()
        assert stats.evictions == stats.misses - stats.entries > 0


@pytest.mark.parametrize("kind", [Constants, Lru, Memoize, Pool, BudgetedPool, Mapping])
def test_the_bound_holds_while_an_evicted_value_is_slow_to_go(kind):
    subject, gate = kind(bound=1), Gate()

    class Slow:
        def __del__(self):
            gate.pass_through()

    def evict():
        subject.get("slow", Slow)  # Without a GIL, the thread that made an object frees it.
        subject.get("next", Thing)

    evicting = Background(evict)
    gate.await_entry()
    for key in range(20):
        subject.get(key, Thing)
        assert subject.counts()[2] == 1
    gate.open()
    evicting.result()


@each()
def test_counts_are_exact_under_threads(kind):
    subject = kind()
    values = {key: subject.get(key, Thing) for key in "abcd"}

    def work(_):
        return all(subject.get(key, Thing) is values[key] for key in "abcd" * 500)

    assert on_threads(20, work) == [True] * 20
    assert subject.counts() == (20 * 2000, 4, 4)


@each("bounded")
def test_threads_that_evict_and_clear_get_their_own_values(kind):
    built, disposed = [], []
    subject = kind(bound=8, **({"dispose": disposed.append} if kind.disposes else {}))

    def work(seed):
        keys = random.Random(seed)
        for _ in range(3000):
            key = keys.randrange(30)
            thing = Thing(key)
            assert subject.get(key, lambda t=thing: built.append(t) or t).label == key
            if keys.random() < 0.01:
                subject.flush()

    on_threads(4, work)
    subject.flush()
    assert sorted(disposed, key=id) == (sorted(built, key=id) if kind.disposes else [])


@each()
def test_a_long_chain_of_caches_is_freed_without_overflowing_the_stack(kind):
    # Either stack has less room for a link than any takes. Python 3.13 needs the large one, since
    # it lets 10,000 containers be freed inside each other, even plain lists.
    links, stack = (30_000, 8 << 20) if sys.version_info[:2] == (3, 13) else (4000, 512 << 10)
    output = run_script(f"""
        from subjects import {kind.__name__} as Kind, current
        import threading
        from support import Background, Thing

        def free_a_chain():
            link = None
            for _ in range({links}):
                subject = Kind()
                subject.get("key", lambda: link if callable(link) else Thing(link))
                link = subject.cache
            del subject, link
            return "freed"

        threading.stack_size({stack})
        print(Background(free_a_chain).future.result())
    """)
    assert output == "freed\n"
