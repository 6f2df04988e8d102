"""A bad element takes no good one with it."""

import json

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, failing, pulls

from cachecore.data import Dataset
from cachecore.errors import DataLossError, InvalidArgumentError

BATCHES = {
    "batch": lambda ds: ds.batch(4),
    "padded_batch": lambda ds: ds.padded_batch(4),
    "collate_fn": lambda ds: ds.batch(4, collate_fn=np.array),
    "map_and_batch": lambda ds: ds.map_and_batch(np.array, 4),
    "on threads": lambda ds: ds.map_and_batch(np.array, 4, num_parallel_calls=2),
    "prefetched": lambda ds: ds.map(np.array).batch(4).prefetch(2),
}


@pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)
def test_rows_before_an_error_stay_for_the_next_batch_and_in_a_state(batch):
    dataset = batch(failing(10, 3))
    assert pulls(dataset.ignore_errors()) == [[0, 1, 2, 4], [5, 6, 7, 8], [9]]
    with iter(dataset) as iterator, iter(dataset) as resumed:
        with pytest.raises(KeyError):
            next(iterator)
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert pulls(resumed) == pulls(iterator) == pulls(dataset.ignore_errors())


@pytest.mark.parametrize("threads", [None, 2])
def test_failure_in_map_and_batch_costs_one_element(threads):
    function = FailAt(1, 6)
    batches = Dataset.range(9).map_and_batch(
        lambda x: np.full(1, function(x)), 3, num_parallel_calls=threads
    )
    assert pulls(batches.map(np.ravel)) == [KeyError, [0, 2, 3], KeyError, [4, 5, 7], [8]]


def rows_with_another_shape_at(*places):
    return Dataset.range(11).map(lambda x: np.full(2 if x in places else 1, x))


@pytest.mark.parametrize("places", [(0,), (2,), (4,), (0, 1), (3, 7)])
def test_rows_of_an_odd_shape_are_left_out_alone(places):
    outcomes = pulls(rows_with_another_shape_at(*places).batch(5).map(np.ravel))
    assert outcomes.count(InvalidArgumentError) == len(places)
    kept = [x for batch in outcomes if isinstance(batch, list) for x in batch]
    assert kept == [x for x in range(11) if x not in places]


def test_row_that_is_too_long_to_pad_is_left_out_alone():
    batches = rows_with_another_shape_at(1).take(3).padded_batch(2, [1])
    assert pulls(batches) == [DataLossError, [[0], [2]]]


@pytest.mark.parametrize(
    "dataset",
    [
        rows_with_another_shape_at(1).batch(2),
        rows_with_another_shape_at(0, 1, 2, 3).batch(5),
        rows_with_another_shape_at(1).batch(1).rebatch(2),
    ],
    ids=["a tie", "bad rows first", "rebatch"],
)
def test_error_is_not_ignored_where_no_row_is_clearly_the_bad_one(dataset):
    assert pulls(dataset.ignore_errors()).count(InvalidArgumentError) == 1
