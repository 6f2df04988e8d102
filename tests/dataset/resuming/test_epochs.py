"""Epochs and `random_map`: no random choice depends on the past, on threads or on the process."""

import functools
import itertools
import pickle
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from support import Thing

from cachecore import CapturedFunction
from cachecore.data import AUTOTUNE, Dataset
from cachecore.errors import InvalidArgumentError


def at(dataset, epoch):
    return list(dataset.make_iterator(epoch=epoch))


def shuffled(count, seed=None):
    return Dataset.range(count).shuffle(count, seed)


def roll(*arguments):
    return int(arguments[-1].integers(2**62))


def prebuilt(dataset, _):
    return dataset


def shuffled_twenty(_):
    return shuffled(20)


RANDOM = {
    "seeded": lambda: shuffled(30, 1),
    "unseeded": lambda: shuffled(30).repeat(2).prefetch(2),
    "random_map": lambda: Dataset.range(9).random_map(roll, None, 2),
    "inner": lambda: Dataset.range(20, 23).flat_map(functools.partial(shuffled, seed=1)),
    "unseeded inner": lambda: Dataset.range(3).interleave(shuffled_twenty, 2, 1, 2),
    "prebuilt inner": lambda: Dataset.range(3).flat_map(functools.partial(prebuilt, shuffled(20))),
    "from_iterable": lambda: Dataset.from_iterable(shuffled(30)),
}


@pytest.mark.parametrize("build", RANDOM.values(), ids=RANDOM)
def test_epoch_decides_the_order_for_every_copy_whatever_was_iterated(build):
    dataset = build()
    twin = pickle.loads(pickle.dumps(dataset))
    epochs = [at(dataset, epoch) for epoch in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    assert list(dataset) == epochs[0]
    late_twin = pickle.loads(pickle.dumps(dataset))
    for each in (dataset, twin, late_twin):
        assert [at(each, epoch) for epoch in (2, 1, 0)] == epochs[::-1]


def test_ranks_split_an_epoch_although_one_has_peeked():
    ranks = [shuffled(1000, 0).shard(2, index) for index in range(2)]
    next(iter(ranks[0]))
    assert sorted(at(ranks[0], 1) + at(ranks[1], 1)) == list(range(1000))


def test_passes_of_different_epochs_do_not_overlap():
    dataset = shuffled(30, 1).repeat(3).batch(30).map(tuple)
    assert len({order for epoch in range(4) for order in at(dataset, epoch)}) == 12


def test_stages_with_one_seed_stay_in_step_and_a_fixed_shuffle_stays_fixed():
    assert all(x == y for x, y in at(Dataset.zip(shuffled(30, 1), shuffled(30, 1)), 5))
    fixed = Dataset.range(30).shuffle(30, reshuffle_each_iteration=False)
    assert at(fixed, 1) == at(fixed, 2) == list(fixed)


def test_every_epoch_shares_one_cache_whatever_filled_it_first():
    calls = []
    dataset = shuffled(30, 1).map(lambda x: calls.append(x) or x).cache()
    next(iter(dataset))
    filled = list(dataset)
    calls.clear()
    assert at(dataset, 3) == at(dataset, 1) == list(shuffled(30, 1)) == filled
    assert list(dataset) == filled and calls == []


def test_cache_does_not_pile_up_passes_that_only_its_threads_completed():
    made = weakref.WeakSet()

    def make(_):
        made.add(thing := Thing())
        return thing

    dataset = shuffled(2).map(make).cache().prefetch(9)
    for _ in range(20):
        with iter(dataset) as iterator:
            next(iterator)
            time.sleep(0.002)  # Only gives the thread a chance to finish.
    assert len(made) <= 6


def test_parallel_interleave_of_one_shuffled_dataset_has_the_sequential_order():
    def build(calls):
        inner = shuffled(6, 1)
        return Dataset.range(9).interleave(lambda _: inner, 4, num_parallel_calls=calls)

    assert {tuple(build(4)) for _ in range(40)} == {tuple(build(None))}


@pytest.mark.parametrize(
    "use",
    [
        lambda ds: Dataset.range(6).interleave(lambda _: ds.repeat(3), 3, 1, 3),
        lambda ds: Dataset.range(6).interleave(
            lambda _: Dataset.range(2).flat_map(lambda _: ds), 3, 1, 3
        ),
        lambda ds: Dataset.zip(ds.repeat(5).prefetch(9), ds.repeat(5).prefetch(2)),
    ],
)
def test_threads_that_share_a_shuffle_give_one_order(use):
    assert len({tuple(use(shuffled(6, 1))) for _ in range(20)}) == 1


def test_read_ahead_uses_up_no_pass():
    def passes(ahead):
        dataset = shuffled(4, 1).repeat().prefetch(ahead)
        return [list(itertools.islice(dataset, 6)) for _ in range(4)], list(
            dataset.take(5).repeat(4)
        )

    assert passes(50) == passes(0)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"epoch": -1}, InvalidArgumentError),
        ({"epoch": 2**63}, InvalidArgumentError),
        ({"epoch": 1.0}, TypeError),
        ({"epoch": True}, TypeError),
        ({"profile": "yes"}, TypeError),
    ],
)
def test_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        Dataset.range(1).make_iterator(**options)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield pool


def test_generator_depends_on_the_position_and_not_on_who_calls(processes):
    source = Dataset.range(1000)
    expected = at(source.random_map(roll, 5), 2)
    assert len(set(expected)) == 1000
    assert at(source.map(str).random_map(roll, 5, AUTOTUNE), np.int8(2)) == expected
    assert at(source.random_map(roll, 5, executor=processes), 2) == expected
    assert not set(at(source.random_map(roll, 6), 2)) & set(expected)


def test_each_pass_gets_new_generators():
    assert len(set(Dataset.range(5).random_map(roll, 1).repeat(3))) == 15


@pytest.mark.parametrize("on_executor", [False, True])
def test_generator_follows_the_items_of_a_tuple_and_precedes_captured_inputs(on_executor):
    function = CapturedFunction(lambda *arguments: [type(x) for x in arguments], [1.5])
    with ThreadPoolExecutor(1) as pool:
        source = Dataset.from_iterable([(1, "a"), [1, "a"]])
        assert list(source.random_map(function, executor=pool if on_executor else None)) == [
            [int, str, np.random.Generator, float],
            [list, np.random.Generator, float],
        ]
