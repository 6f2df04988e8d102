"""Threaded stages: order, read-ahead, and how they stop."""

import gc
import itertools
import queue
import random
import threading
import tracemalloc
import weakref
from concurrent.futures import BrokenExecutor

import pytest
from dataset.pipeline_support import (
    ORDERED,
    THREADED,
    FailAt,
    await_sleeping_threads,
    pipeline_threads,
    pulls,
)
from support import PATIENCE, Background, Gate, Thing, collector_off, eventually, on_threads

import cachecore
from cachecore.data import AUTOTUNE, Dataset
from cachecore.errors import FailedPreconditionError, OutOfRangeError

threaded = pytest.mark.parametrize("stage", THREADED.values(), ids=THREADED)
ordered = pytest.mark.parametrize("stage", ORDERED.values(), ids=ORDERED)
ENDLESS = Dataset.range(2**62)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    gc.collect()
    eventually(lambda: not pipeline_threads())


@ordered
def test_order_is_kept_around_errors(stage):
    bad = range(7, 3000, 101)
    expected = [KeyError if x in bad else x for x in range(3000)]
    assert pulls(stage(Dataset.range(3000), FailAt(*bad))) == expected


@pytest.mark.parametrize("seed", range(30))
def test_parallel_interleave_equals_the_sequential_one(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 3, 40, -1]) for _ in range(rng.randrange(30))]
    cycle, block, calls = rng.randint(1, 6), rng.randint(1, 4), rng.randint(1, 5)

    def inner(index, size):
        return Dataset.range(index * 100, index * 100 + FailAt(-1)(size)).map(FailAt(102, 301))

    source = Dataset.from_iterable(sizes).enumerate()
    expected = pulls(source.interleave(inner, cycle, block))
    assert pulls(source.interleave(inner, cycle, block, calls)) == expected
    unordered = pulls(source.interleave(inner, cycle, block, calls, deterministic=False))
    assert sorted(unordered, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize(
    "stage",
    [
        lambda source, f: source.map(f, 4),
        lambda source, f: source.map_and_batch(f, 3, num_parallel_calls=4).unbatch(),
        lambda source, f: source.interleave(lambda x: Dataset.range(x, x + 1).map(f), 4, 1, 4),
    ],
)
def test_exactly_num_parallel_calls_run_at_once(stage):
    barrier, threads = threading.Barrier(4), set()

    def meet(x):
        if x < 4:
            barrier.wait(PATIENCE)
        threads.add(threading.get_ident())
        return x

    assert list(stage(Dataset.range(24), meet)) == list(range(24))
    assert len(threads) == 4


@pytest.mark.parametrize(
    "stage",
    [
        lambda source, f: source.map(f, 2, deterministic=False),
        lambda source, f: source.interleave(lambda x: Dataset.from_tensors(f(x)), 2, 1, 2, False),
        lambda source, f: source.interleave(
            lambda x: Dataset.from_tensors(x).map(f), 2, 1, 2, False
        ),
    ],
)
def test_unordered_stage_overtakes_a_slow_element(stage):
    gate = Gate()
    iterator = iter(stage(Dataset.range(20), lambda x: x or gate.pass_through(0)))
    assert sorted(itertools.islice(iterator, 19)) == list(range(1, 20))
    gate.open()
    assert list(iterator) == [0]


def test_unordered_map_ends_only_after_the_elements_before_the_end():
    ended = threading.Event()

    def function(x):
        if x >= 1:
            ended.set()
            raise OutOfRangeError("enough")
        return ended.wait(PATIENCE)

    assert pulls(ENDLESS.map(function, 2, deterministic=False)) == [True]


@threaded
def test_source_that_waits_for_each_answer_is_not_starved(stage):
    requests = queue.SimpleQueue()
    iterator = iter(stage(Dataset.from_iterable(iter(requests.get, None)), abs))
    for number in range(5):
        requests.put(-number)
        assert Background(next, iterator).result() == number
    requests.put(None)
    assert list(iterator) == []


@threaded
def test_generator_runs_and_ends_on_one_thread(stage):
    threads = []

    def generate():
        try:
            while True:
                threads.append(threading.get_ident())
                yield 1
        finally:
            threads.append(threading.get_ident())
            threads.append("ended")

    with iter(stage(Dataset.from_generator(generate), abs)) as iterator:
        assert sum(itertools.islice(iterator, 500)) == 500
    assert threads.pop() == "ended"
    assert len(set(threads)) == 1


@pytest.mark.parametrize(
    ("stage", "ahead"),
    [
        (lambda source: source.prefetch(5), 5),
        (lambda source: source.prefetch(AUTOTUNE), 2),
        (lambda source: source.map(abs, 3), 6),
        (lambda source: source.map_and_batch(abs, 1, num_parallel_calls=3), 7),
        (lambda source: source.interleave(lambda _: ENDLESS, 3, 5, 2), 3),
        (lambda source: Dataset.range(1).interleave(lambda _: source, 3, 5, 2), 10),
    ],
)
def test_read_ahead_fills_its_bound_and_stops(stage, ahead):
    read = []
    with iter(stage(ENDLESS.map(lambda x: read.append(x) or x))) as iterator:
        next(iterator)
        eventually(lambda: len(read) >= 1 + ahead)
        await_sleeping_threads()
    assert len(read) == 1 + ahead


def test_read_ahead_of_quick_elements_has_a_bound_too():
    read = itertools.count(1)
    latest = [0]
    dataset = ENDLESS.map(lambda x: latest.__setitem__(0, next(read)) or x).map(abs, 2)
    assert max(latest[0] - (x + 1) for x in dataset.take(30_000)) <= 256


@pytest.mark.parametrize("quick", range(20_000, 20_300, 100))
def test_calls_that_block_after_quick_ones_run_together_and_hold_back_no_result(quick):
    barrier = threading.Barrier(4)

    def call(x):
        if quick <= x < quick + 3:
            barrier.wait(PATIENCE)
        return x

    iterator = iter(Dataset.range(quick + 500).map(call, 3))
    assert list(itertools.islice(iterator, quick)) == list(range(quick))
    barrier.wait(PATIENCE)
    assert list(iterator) == list(range(quick, quick + 500))


@pytest.mark.parametrize("stage", [THREADED["map"], lambda source, _: source.prefetch(AUTOTUNE)])
def test_source_that_blocks_after_quick_elements_holds_none_back(stage):
    gate = Gate()
    source = itertools.chain(range(20_100), map(gate.pass_through, [7]))
    iterator = iter(stage(Dataset.from_iterable(source), abs))
    assert list(itertools.islice(iterator, 20_100)) == list(range(20_100))
    gate.open()
    assert list(iterator) == [7]


@pytest.mark.parametrize("calls", [1, 3, AUTOTUNE])
@pytest.mark.parametrize("source", ["indices", "shuffled twice", "iterable"])
def test_quick_elements_keep_their_order_their_errors_and_their_states(source, calls):
    numbers = Dataset.range(20_000).shuffle(50, 1, False)
    numbers = {
        "indices": numbers,
        "shuffled twice": numbers.shuffle(50, 2, False),
        "iterable": Dataset.from_iterable(list(numbers)),
    }[source]
    expected = [x for x in numbers if x != 15_000]
    dataset = numbers.map(FailAt(15_000), calls).ignore_errors()
    with iter(dataset) as iterator, iter(dataset) as resumed:
        for first in range(0, len(expected), 3333):
            resumed.load_state_dict(iterator.state_dict())
            assert next(resumed) == expected[first]
            assert list(itertools.islice(iterator, 3333)) == expected[first : first + 3333]


def test_least_read_ahead_is_kept_for_a_consumer_that_pauses_after_quick_elements():
    done = set()
    with iter(ENDLESS.map(done.add, 2)) as iterator:
        assert len(list(itertools.islice(iterator, 20_000))) == 20_000
        for taken in range(20_000, 20_300):
            eventually(lambda: taken + 3 in done)  # noqa: B023
            next(iterator)


def test_cancellation_callback_that_raises_keeps_no_other_from_running():
    started, cancelled = threading.Semaphore(0), []

    def until_cancelled(x):
        def callback():
            cancelled.append(x)
            event.set()
            raise SystemExit

        event = threading.Event()
        cachecore.current_step().cancellation_manager.register_callback(callback)
        started.release()
        return event.wait(PATIENCE)

    def stage(x):
        return Dataset.from_tensors(x).map(until_cancelled, 1)

    iterator = iter(Dataset.range(2).interleave(stage, 2, 1, 2))
    reader = Background(next, iterator)
    assert started.acquire(timeout=PATIENCE) and started.acquire(timeout=PATIENCE)
    with pytest.raises(SystemExit):
        iterator.close()
    assert sorted(cancelled) == [0, 1]
    with pytest.raises(FailedPreconditionError, match="closed"):
        reader.result()


@threaded
def test_close_cancels_steps_and_waits_for_running_calls(stage):
    started, finished = [], []

    def until_cancelled(x):
        cancelled = threading.Event()
        cachecore.current_step().cancellation_manager.register_callback(cancelled.set)
        started.append(x)
        assert cancelled.wait(PATIENCE)
        finished.append(x)
        return x

    iterator = iter(stage(ENDLESS, until_cancelled))
    reader = Background(next, iterator)
    eventually(lambda: started)
    iterator.close()
    assert sorted(finished) == sorted(started)
    assert len(started) <= 2
    assert not pipeline_threads()
    for read in (reader.result, iterator.next):
        with pytest.raises(FailedPreconditionError, match="closed"):
            read()
    iterator.close()


def test_close_cancels_a_sequential_call_and_a_source():
    entered = threading.Event()

    def until_cancelled(x=0):
        cancelled = threading.Event()
        cachecore.current_step().cancellation_manager.register_callback(cancelled.set)
        entered.set()
        return cancelled.wait(PATIENCE)

    for dataset in (ENDLESS.map(until_cancelled), Dataset.from_iterable(iter(until_cancelled, 7))):
        entered.clear()
        iterator = iter(dataset)
        reader = Background(next, iterator)
        assert entered.wait(PATIENCE)
        iterator.close()
        with pytest.raises(FailedPreconditionError):
            reader.result()


def test_close_stops_a_loop_that_runs_no_python():
    spinning = Dataset.range(1).concatenate(ENDLESS.skip(2**61))
    with iter(spinning.prefetch(2)) as iterator:
        assert next(iterator) == 0
    assert not pipeline_threads()


@threaded
def test_dropping_cancels_without_waiting_and_frees_captures(stage):
    gate, capture, cancelled = Gate(), Thing(), threading.Event()

    def function(x, capture=capture):
        if x == 1:
            cachecore.current_step().cancellation_manager.register_callback(cancelled.set)
            gate.pass_through()
        return x

    freed = weakref.ref(capture)
    with collector_off():
        iterator = iter(stage(ENDLESS, function))
        del function, capture
        next(iterator)
        gate.await_entry()
        del iterator
        assert cancelled.is_set()
        gate.open()
        eventually(lambda: freed() is None)


@threaded
def test_iterator_that_its_own_function_refers_to_is_collected(stage):
    owner = Thing()
    owner.iterator = iter(stage(ENDLESS, lambda x, owner=owner: x))
    next(owner.iterator)
    freed = weakref.ref(owner)
    del owner
    eventually(lambda: gc.collect() >= 0 and freed() is None)


@ordered
def test_delivered_error_is_in_no_cycle(stage):
    class Failure(Exception):
        pass

    with collector_off():
        iterator = iter(Dataset.zip(stage(Dataset.range(3), FailAt(0, error=Failure)), ENDLESS))
        try:
            next(iterator)
        except Failure as error:
            freed = weakref.ref(error)
        assert len(list(iterator)) == 2
        eventually(lambda: freed() is None)


@threaded
def test_take_stops_the_threads_that_feed_it(stage):
    iterator = iter(stage(ENDLESS, abs).take(1).concatenate(ENDLESS))
    assert len(list(itertools.islice(iterator, 3))) == 3
    eventually(lambda: not pipeline_threads())


@ordered
def test_threads_that_share_an_iterator_get_each_element_once(stage):
    iterator = iter(stage(Dataset.range(4000), lambda x: x).batch(2).unbatch())
    shares = on_threads(4, lambda _: list(iterator))
    assert sorted(itertools.chain(*shares)) == list(range(4000))


@ordered
def test_function_that_reads_its_own_iterator_gets_an_error(stage):
    iterator = iter(stage(Dataset.range(1), lambda x: next(iterator)))
    with pytest.raises(FailedPreconditionError, match="its own iterator"):
        next(iterator)
    assert list(iterator) == []


@threaded
def test_function_that_reads_its_own_idle_iterator_gets_an_error(stage):
    idle, refused = threading.Event(), threading.Event()

    def function(x):
        if x:
            assert idle.wait(PATIENCE)
            with pytest.raises(FailedPreconditionError, match="its own iterator"):
                next(iterator)
            refused.set()
        return x

    iterator = iter(stage(Dataset.range(2), function))
    assert next(iterator) == 0
    idle.set()
    assert refused.wait(PATIENCE)
    assert list(iterator) == [1]


@threaded
@pytest.mark.parametrize("ending", ["take", "drop"])
def test_source_that_is_left_early_ends_on_the_thread_that_ran_it(stage, ending):
    threads = []

    def source():
        threads.append(threading.current_thread())
        try:
            yield from itertools.count()
        finally:
            threads.append(threading.current_thread())

    iterator = iter(stage(Dataset.from_generator(source), abs).take(1))
    next(iterator)
    await_sleeping_threads()
    if ending == "take":
        assert list(iterator) == []
    else:
        del iterator
    eventually(lambda: len(threads) == 2)
    assert threads[0] is threads[1]


@ordered
def test_function_may_close_its_own_iterator(stage):
    iterator = iter(stage(ENDLESS, lambda x: iterator.close()))
    with pytest.raises(FailedPreconditionError, match="closed"):
        next(iterator)


@ordered
def test_function_may_run_a_pipeline(stage):
    dataset = stage(Dataset.range(12), lambda n: sum(stage(Dataset.range(n), abs)))
    assert list(dataset) == [sum(range(n)) for n in range(12)]


@ordered
def test_system_exit_from_a_function_reaches_the_reader(stage):
    function = FailAt(1, error=SystemExit)
    iterator = iter(stage(Dataset.range(3), function).ignore_errors())
    assert next(iterator) == 0
    with pytest.raises(SystemExit):
        next(iterator)
    function.bad = ()
    # On the reading thread it may have come from a signal, so the function gets another try.
    assert list(iterator) == ([1, 2] if stage is ORDERED["sequential map"] else [2])


@pytest.mark.parametrize(
    ("allowed", "expected"), [(0, [BrokenExecutor]), (1, [BrokenExecutor]), (2, [0, 1, 2, 3])]
)
def test_running_out_of_threads_is_an_error_or_only_slower(monkeypatch, allowed, expected):
    start, started = threading.Thread.start, itertools.count()

    def limited(thread):
        if next(started) >= allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert pulls(Dataset.range(4).map(abs, 4).ignore_errors()) == expected


def test_memory_does_not_grow_with_the_number_of_elements():
    dataset = (
        ENDLESS.map(lambda x: x if x % 50 else {}[x], 2)
        .ignore_errors()
        .shuffle(100)
        .map_and_batch(float, 8, num_parallel_calls=2)
        .interleave(lambda batch: Dataset.from_iterable(batch).map(abs), 2, 1, 2)
        .group_by_window(lambda x: int(x) % 3, lambda _, window: window, 4)
        .prefetch(4)
    )
    tracemalloc.start()
    try:
        with iter(dataset) as iterator:
            sizes = []
            for count in (2000, 20_000):
                assert sum(1 for _ in itertools.islice(iterator, count)) == count
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 300_000
