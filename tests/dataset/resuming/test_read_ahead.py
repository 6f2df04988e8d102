"""A state holds what functions were given, and neither their results nor a dead worker's errors."""

import itertools
import json
import operator
import threading
import tracemalloc
import weakref
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, pulls
from dataset.resuming.random_pipelines import POOL, Counting
from support import PATIENCE, eventually

from cachecore.data import Dataset, Options
from cachecore.errors import FailedPreconditionError

COUNT = 48
NUMBERS = Dataset.range(COUNT)
HOLDERS = {
    "shuffle": lambda: NUMBERS.map(abs).shuffle(8, 0),
    "repeated shuffle": lambda: NUMBERS.take(6).map(abs).shuffle(4, 0).repeat(8),
    "unbatch": lambda: NUMBERS.batch(5).unbatch().map(int),
    "own state": lambda: Dataset.from_generator(Counting, args=[COUNT]),
    "indices": lambda: NUMBERS.shuffle(9, 0).shuffle(4, 1),
}
AHEAD = {
    "prefetch": lambda ds, f: ds.map(f).prefetch(6),
    "threads": lambda ds, f: ds.map(f, 3),
    "both": lambda ds, f: ds.map(f, 2).map(abs).prefetch(3),
    "executor": lambda ds, f: ds.map(f, 2, executor=POOL, chunk_size=2),
    "batches": lambda ds, f: ds.batch(2).map(lambda rows: f(rows.sum())).prefetch(6),
    "collate_fn": lambda ds, f: ds.batch(2, collate_fn=lambda rows: f(sum(rows))).prefetch(6),
    "random_map": lambda ds, f: ds.random_map(lambda x, rng: f(x + rng.integers(9)), 0, 3),
    "map_and_batch": lambda ds, f: ds.map_and_batch(f, 1, num_parallel_calls=3),
    "flat_map": lambda ds, f: ds.flat_map(lambda x: Dataset.from_tensors(x).map(f)).prefetch(6),
    "interleave": lambda ds, f: Dataset.range(1).interleave(lambda _: ds.map(f), 1, 3, 1),
    "filter": lambda ds, f: ds.map(f).filter(bool).prefetch(6),
    "passes": lambda ds, f: ds.take(4).map(f).repeat(5).prefetch(6),
}
holders = pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
ahead = pytest.mark.parametrize("stage", AHEAD.values(), ids=AHEAD)


class Adding:
    def __init__(self, number):
        self.number, self.calls = number, []

    def __call__(self, x):
        self.calls.append(x)
        return x + self.number


def state_after(count, dataset, calls):
    """The elements, and the state once the threads are some calls ahead of them."""
    with iter(dataset) as iterator:
        found = list(itertools.islice(iterator, count))
        eventually(lambda: len(calls) >= count + 3)
        return found, iterator.state_dict()


def rest(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return pulls(iterator)


@ahead
@holders
def test_another_rank_resumes_with_the_results_of_its_own_function(holder, stage):
    first = Adding(1000)
    _, state = state_after(3, stage(holder(), first), first.calls)
    expected = pulls(stage(holder(), Adding(2000)))[3:]
    assert rest(stage(holder(), Adding(2000)), json.loads(json.dumps(state))) == expected


@ahead
@holders
def test_state_around_a_failure_of_the_machinery_loses_nothing(holder, stage):
    calls = itertools.count()

    def dying(x):
        if next(calls) >= 7:
            raise BrokenExecutor
        return x + 1

    expected, found, states = pulls(stage(holder(), Adding(1))), [], []
    with iter(stage(holder(), dying)) as iterator:
        with pytest.raises(BrokenExecutor):
            while True:
                states.append(iterator.state_dict())
                found.append(np.asarray(next(iterator)).tolist())
        assert list(iterator) == []
        last = iterator.state_dict()
    for position, state in [*enumerate(states), (len(found), last)]:
        resumed = rest(stage(holder(), Adding(1)), json.loads(json.dumps(state)))
        assert found[:position] + resumed == expected


@pytest.mark.parametrize(
    "after",
    [
        lambda ds: ds.batch(5),
        lambda ds: ds.shuffle(5, 0).batch(3).prefetch(2),
        lambda ds: ds.ignore_errors().window(3).flat_map(lambda window: window.batch(3)),
        lambda ds: Dataset.zip(NUMBERS, ds).map(operator.add, 2),
        lambda ds: ds.group_by_window(lambda x: x % 3, lambda _, window: window.batch(4), 4),
        lambda ds: ds.map_and_batch(abs, 5),
        lambda ds: ds.cache().batch(3, collate_fn=sum),
    ],
)
def test_later_stages_keep_what_they_hold_when_the_executor_breaks(after):
    def pipeline(executor):
        return after(NUMBERS.map(abs, 1, executor=executor, chunk_size=1))

    with ThreadPoolExecutor(1) as pool, iter(pipeline(pool)) as iterator:
        found = [np.asarray(next(iterator)).tolist()]
        pool.shutdown()
        with pytest.raises(BrokenExecutor):
            found.extend(np.asarray(element).tolist() for element in iterator)
        state = json.loads(json.dumps(iterator.state_dict()))
    assert found + rest(pipeline(POOL), state) == pulls(pipeline(POOL))


class Box:
    def __init__(self, x):
        self.x = x


@pytest.mark.parametrize("kind", [lambda x: np.full(1, x), Box], ids=["array", "not copied"])
def test_function_that_writes_to_its_argument_does_so_once(kind):
    calls = []

    def double(value):
        calls.append(None)
        if isinstance(value, Box):
            value.x *= 2
            return value.x
        value *= 2
        return int(value[0])

    def pipeline():
        return NUMBERS.map(kind).shuffle(8, 0).map(double).prefetch(6)

    found, state = state_after(3, pipeline(), calls)
    assert sorted(found + rest(pipeline(), state)) == list(range(0, 2 * COUNT, 2))


def test_state_is_refused_if_a_failed_call_had_changed_an_object_that_cannot_be_copied():
    def spoil(box):
        box.x += 1
        if box.x == 5:
            raise BrokenExecutor

    with iter(NUMBERS.map(Box).shuffle(2, 0).map(spoil, 2)) as iterator:
        with pytest.raises(BrokenExecutor):
            list(iterator)
        with pytest.raises(FailedPreconditionError, match="lost an element"):
            iterator.state_dict()


def test_arguments_are_not_kept_without_bound_while_a_filter_drops_their_results():
    alive, most, options = weakref.WeakSet(), [0], Options()
    options.autotune.ram_budget = 100_000

    class Large:
        def __init__(self, x):
            self.x, self.payload = x, np.zeros(1000)
            alive.add(self)
            most[0] = max(most[0], len(alive))

    def pipeline():
        numbers = Dataset.range(900).map(Large).shuffle(2, 0).map(operator.attrgetter("x"))
        return numbers.filter(lambda x: x % 300 == 0).prefetch(1).with_options(options)

    with iter(pipeline()) as iterator:
        found = [next(iterator), next(iterator)]
        assert found + rest(pipeline(), iterator.state_dict()) == [0, 300, 600]
    assert most[0] < 60


def test_stage_that_gets_threads_keeps_the_order_in_which_a_state_skips():
    overtaken = threading.Event()

    def pipeline(function, threads):
        return Dataset.range(3000).map(function, threads, deterministic=False).prefetch(2)

    def late(x):
        if x == 2501:
            overtaken.set()
        assert x != 2499 or overtaken.wait(PATIENCE)
        return x

    with iter(pipeline(abs, None)) as iterator:
        assert len(list(itertools.islice(iterator, 2500))) == 2500
        state = iterator.state_dict()
    assert rest(pipeline(late, 2), state) == list(range(2500, 3000))


def test_state_does_not_wait_for_running_calls():
    release = threading.Event()

    def slow(x):
        assert x < 2 or release.wait(PATIENCE)
        return x

    with iter(NUMBERS.batch(5).unbatch().map(slow, 2)) as iterator:
        assert [next(iterator), next(iterator)] == [0, 1]
        state = iterator.state_dict()
        release.set()
    assert rest(NUMBERS.batch(5).unbatch().map(slow), state) == list(range(2, COUNT))


@pytest.mark.parametrize("threads", [None, 2])
def test_ignored_error_that_does_not_come_again_repeats_no_element(threads):
    def pipeline(*bad):
        numbers = Dataset.range(3000).map(FailAt(*bad)).ignore_errors().map(abs, threads)
        return numbers.prefetch(4)

    with iter(pipeline(2500)) as iterator:
        found = list(itertools.islice(iterator, 2510))
        assert found[-1] == 2510
        assert rest(pipeline(), iterator.state_dict()) == list(range(2511, 3000))


@pytest.mark.parametrize(
    ("make", "count"),
    [(lambda x: np.full(2**14, x, np.float32), 200), (lambda x: b"%0200d" % x, 20_000)],
    ids=["arrays", "records"],
)
def test_saving_takes_little_more_memory_than_the_buffer_has(make, count):
    tracemalloc.start()
    try:
        iterator = iter(Dataset.range(count).map(make).shuffle(count, 0))
        next(iterator)
        buffer = tracemalloc.get_traced_memory()[0]
        state = iterator.state_dict()
        assert tracemalloc.get_traced_memory()[1] - buffer < 1.7 * buffer
    finally:
        tracemalloc.stop()
    resumed = iter(Dataset.range(count).map(make).shuffle(count, 0))
    resumed.load_state_dict(json.loads(json.dumps(state)))
    assert all(np.array_equal(*pair) for pair in zip(resumed, iterator, strict=True))


@pytest.mark.parametrize("odd", ["é", Box(3), (1.5, b"a"), float("nan")])
def test_long_buffer_of_mixed_values_comes_back(odd):
    values = [odd if n == 70 else (n, b"x") for n in range(200)]
    dataset = Dataset.range(200).map(values.__getitem__).shuffle(200, 0, False)
    iterator = iter(dataset)
    next(iterator)
    found = rest(dataset, iterator.state_dict())
    assert [repr(getattr(x, "x", x)) for x in found] == [repr(getattr(x, "x", x)) for x in iterator]


@pytest.mark.parametrize(
    "ahead",
    [
        lambda ds: ds.prefetch(8),
        lambda ds: ds.map(abs, 2).prefetch(2),
        lambda ds: ds.batch(3).prefetch(4).unbatch(),
        lambda ds: Dataset.range(1).interleave(lambda _: ds, 1, num_parallel_calls=1),
    ],
    ids=["prefetch", "map", "batch", "interleave"],
)
@pytest.mark.parametrize("done", [100, 777, 1500])
def test_filter_that_decides_otherwise_after_resuming_neither_repeats_nor_skips(ahead, done):
    first = iter(ahead(Dataset.range(6000).filter(lambda x: x % 2 == 0)))
    for _ in range(done):
        last = next(first)
    state = first.state_dict()
    for keeps_old in (False, True):
        resumed = iter(ahead(Dataset.range(6000).filter(lambda x, k=keeps_old: k or x > last)))
        resumed.load_state_dict(state)
        rest = list(resumed)
        assert rest == sorted(set(rest)) and rest[0] > last
        assert set(rest) >= set(range(last + 2, 6000, 2))
