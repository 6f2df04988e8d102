"""The samplers are reproducible and true to their weights. Counters end rather than wrap."""

import numpy as np
import pytest
from dataset.pipeline_support import failing, pulls

from cachecore.data import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from cachecore.errors import InvalidArgumentError

CONSTANTS = [Dataset.from_tensors(n).repeat() for n in range(3)]


def shares(labels):
    return np.bincount(list(labels.take(5000)), minlength=3) / 5000


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (None, [1 / 3] * 3),
        ([7, 2, 1], [0.7, 0.2, 0.1]),
        (np.float32([0.25, 0, 0.75]), [0.25, 0, 0.75]),
        (Dataset.from_iterable([[1, 0, 0], [0, 1, 4]]).repeat(), [0.5, 0.1, 0.4]),
    ],
)
def test_samples_are_true_to_their_weights(weights, expected):
    found = shares(Dataset.sample_from_datasets(CONSTANTS, weights, seed=1))
    assert found == pytest.approx(expected, abs=0.025)


def test_the_others_keep_their_odds_when_one_has_ended():
    sources = [Dataset.range(1), *CONSTANTS[1:]]
    found = shares(Dataset.sample_from_datasets(sources, [1e9, 1, 3], seed=1))
    assert found == pytest.approx([0, 0.25, 0.75], abs=0.025)


def test_sampling_gives_every_element_in_order_unless_it_is_to_stop():
    sources = [Dataset.range(3), failing(60, 10).skip(10)]
    found = pulls(Dataset.sample_from_datasets(sources, seed=1))
    assert [x for x in found if x in range(3)] == [0, 1, 2]
    assert [x for x in found if x not in range(3)] == [KeyError, *range(11, 60)]
    stopped = pulls(Dataset.sample_from_datasets(sources, seed=1, stop_on_empty_dataset=True))
    assert stopped == found[: len(stopped)] and 2 in stopped and 59 not in stopped


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize("again", [None, False, True])
@pytest.mark.parametrize(
    "make",
    [Dataset.random, lambda s, a: Dataset.sample_from_datasets(CONSTANTS, None, s, False, a)],
)
def test_passes_and_epochs_differ_on_request_or_without_a_seed(make, again, seed):
    dataset, other = make(seed, again).take(40), make(seed, again).take(40)
    first = list(dataset)
    assert list(dataset.make_iterator(epoch=0)) == first
    assert (list(other) == first) is (seed is not None)
    for later in (dataset, dataset.make_iterator(epoch=1)):
        assert (list(later) != first) is (seed is None if again is None else again)


@pytest.mark.parametrize("initial", [None, [6, 3, 1]])
def test_resampling_reaches_its_target_and_keeps_the_scarcest_class(initial):
    labels = Dataset.from_iterable([0] * 6 + [1] * 3 + [2]).repeat()
    pairs = labels.enumerate().rejection_resample(lambda _, x: x, [1, 1, 2], initial, seed=3)
    assert shares(pairs.map(lambda label, _: label)) == pytest.approx([0.25, 0.25, 0.5], abs=0.025)
    kept = [position for label, (position, _) in pairs.take(400) if label == 2 and position > 300]
    assert set(np.diff(kept)) == {10}


def test_a_bad_choice_weight_or_class_spoils_only_its_element():
    error, choices = InvalidArgumentError, Dataset.from_iterable([1, 3, -1, 0.0, np.int8(2)])
    assert pulls(Dataset.choose_from_datasets(CONSTANTS, choices)) == [1, *[error] * 3, 2]
    weights = Dataset.from_iterable([[0, 1, 0], [1, 1], [0, 0, 0], [0, 0, 1]])
    assert pulls(Dataset.sample_from_datasets(CONSTANTS, weights)) == [1, error, error, 2]
    resampled = choices.rejection_resample(lambda x: x, [1, 1, 1], [1, 1, 1])
    assert pulls(resampled) == [(1, 1), *[error] * 3, (2, 2)]


def test_a_mixture_is_infinite_only_if_it_cannot_end():
    mixed, four = [CONSTANTS[0], Dataset.range(2)], Dataset.range(2).repeat(2)
    assert Dataset.choose_from_datasets(CONSTANTS, four).cardinality() == 4
    assert Dataset.choose_from_datasets(mixed, four.repeat()).cardinality() == UNKNOWN_CARDINALITY
    assert [
        Dataset.sample_from_datasets(mixed, stop_on_empty_dataset=stop).cardinality()
        for stop in (False, True)
    ] == [INFINITE_CARDINALITY, UNKNOWN_CARDINALITY]


def test_a_counter_does_not_wrap_around():
    assert list(Dataset.counter(2**63 - 1).take(2)) == [2**63 - 1, 2**63]
    counter = Dataset.counter(1, -1, np.uint8).ignore_errors()
    assert pulls(counter, 4) == [1, 0, InvalidArgumentError]
