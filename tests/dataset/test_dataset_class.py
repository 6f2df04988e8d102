"""What a Dataset does besides adding a stage."""

import itertools

import pytest
from dataset.pipeline_support import failing

from cachecore.data import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset


def test_length_is_known_infinite_or_unknown():
    assert len(Dataset.range(10).batch(4).repeat(2).skip(1)) == 5
    for dataset, cardinality, word in [
        (Dataset.range(1).repeat(), INFINITE_CARDINALITY, "infinite"),
        (Dataset.from_iterable(itertools.count()), UNKNOWN_CARDINALITY, "unknown"),
    ]:
        assert dataset.cardinality() == cardinality
        with pytest.raises(TypeError, match=word):
            len(dataset)
    assert Dataset.range(0)


def test_reduce_and_apply():
    pairs = Dataset.range(4).apply(lambda dataset: dataset.enumerate(1))
    assert pairs.reduce(0, lambda total, pair: total + pair[0] * pair[1]) == 20
    assert Dataset.range(0).reduce(None, max) is None
    with pytest.raises(KeyError):
        failing(3, 1).reduce(0, max)
