"""`window`, `rebatch`, buckets, `collate_fn` and even shards, where TensorFlow is no oracle."""

from collections import UserDict

import numpy as np
import pytest
from dataset.pipeline_support import failing, pulls

from cachecore import CapturedFunction
from cachecore.data import UNKNOWN_CARDINALITY, Dataset
from cachecore.errors import InvalidArgumentError


def joined(window):
    return np.concatenate(list(window))


def refilled(count):
    """Gives one array again and again, with the next number in it."""
    buffer = np.zeros(1, int)
    return Dataset.range(count).map(lambda x: buffer.fill(x) or buffer)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (lambda ds: ds.window(2, 1, 1, True).map(joined), [[0, 1], [1, 2], [2, 3]]),
        (lambda ds: ds.rebatch(3), [[0, 1, 2], [3]]),
        (lambda ds: ds.batch(3, collate_fn=np.concatenate), [[0, 1, 2], [3]]),
        (lambda ds: ds.shard(2, 0, drop_remainder=True), [[0], [2]]),
    ],
)
def test_the_function_before_may_reuse_a_buffer(stage, expected):
    assert pulls(stage(refilled(4))) == expected


def test_writing_to_an_element_of_a_window_changes_no_other():
    first, second = refilled(3).window(2, 1, 1, True)
    for row in first:
        row += 10
    assert [pulls(first), pulls(second)] == [[[0], [1]], [[1], [2]]]


def test_an_error_comes_once_and_costs_the_windows_that_would_hold_it():
    assert pulls(failing(7, 3).window(2, 1, 1, True).map(list)) == [
        *([0, 1], [1, 2], KeyError, [4, 5], [5, 6])
    ]
    assert pulls(failing(7, 2).window(2, 3).map(list)) == [[0, 1], KeyError, [3, 4], [6]]


def test_a_window_of_mappings_is_a_dict_as_its_spec_says():
    windows = Dataset.range(2).map(lambda x: UserDict(a=x, b=UserDict(c=-x))).window(2)
    [window] = windows
    assert window.keys() == windows.element_spec.keys()
    assert [list(window["a"]), list(window["b"]["c"])] == [[0, 1], [0, -1]]
    unlike = [UserDict(a=1), UserDict(b=2)]
    assert pulls(Dataset.from_iterable(unlike).window(2).map(list)) == [unlike]


def test_rebatch_gives_no_empty_batch_after_a_short_one():
    assert pulls(Dataset.range(3).batch(2).rebatch([0, 2])) == [[], [0, 1], [], [2]]


def test_rebatch_keeps_the_mask_and_dtype_of_every_part():
    rows = np.ma.masked_less(np.arange(4, dtype=np.int8), 2)
    assert repr(list(Dataset.from_tensors(rows).rebatch(2))) == repr([rows[:2], rows[2:]])


def test_a_window_of_unlike_elements_is_one_error():
    windows = Dataset.from_iterable([(1, 2), 3, 4, 5]).window(2).map(list)
    assert pulls(windows) == [InvalidArgumentError, [4, 5]]


def test_rebatch_loses_no_row_to_an_error_and_changes_no_value():
    batches = Dataset.from_iterable([[1], 2, [2.5, 3], [4], ["a"], [5, 6]]).rebatch(2)
    error = InvalidArgumentError
    assert pulls(batches) == [error, [1, 2.5], [3, 4], error, [6]]


def test_rebatch_hands_out_arrays_of_their_own():
    rows = np.arange(4)
    first, second = Dataset.from_iterable([rows]).rebatch(2)
    assert not np.shares_memory(first, rows) and first.base is second.base is None


def test_a_length_beyond_the_last_boundary_spoils_only_its_element():
    rows = Dataset.from_iterable([[1], [1, 2, 3], [4, 5]])
    buckets = rows.bucket_by_sequence_length(len, [3], [2, 2], pad_to_bucket_boundary=True)
    assert pulls(buckets) == [InvalidArgumentError, [[1, 0], [4, 5]]]
    with pytest.raises(InvalidArgumentError, match="element_length_func must return one integer"):
        list(rows.bucket_by_sequence_length(str, [3], [2, 2]))


def test_only_open_sizes_are_padded_to_the_boundary():
    def shapes(dataset, padded_shapes=None):
        length = CapturedFunction(lambda x, label: len(x))
        buckets = dataset.bucket_by_sequence_length(length, [6], [2, 2], padded_shapes, None, True)
        return [leaf.shape for leaf in buckets.get_single_element()]

    pairs = Dataset.from_tensor_slices(([np.ones((1, 3)), np.ones((2, 3))], np.eye(2)))
    mapped = pairs.map(lambda *pair: pair)
    assert shapes(pairs) == shapes(mapped, ([None, 3], [2])) == [(2, 5, 3), (2, 2)]
    assert shapes(pairs.map(lambda x, _: (x, x[:, 0]))) == [(2, 5, 3), (2, 5)]
    for unclear in (mapped, pairs.map(lambda x, _: (x[:, 0], np.eye(3)[0]))):
        with pytest.raises(InvalidArgumentError, match="give padded_shapes"):
            shapes(unclear)


def test_collate_fn_gets_a_list_of_the_elements():
    pairs = Dataset.from_iterable("abc").enumerate()
    assert list(pairs.batch(2, collate_fn=repr)) == ["[(0, 'a'), (1, 'b')]", "[(2, 'c')]"]
    assert list(full := pairs.batch(2, True, collate_fn=dict)) == [{0: "a", 1: "b"}]
    assert (len(full), full.unbatch().cardinality()) == (1, UNKNOWN_CARDINALITY)


def test_errors_cost_a_collated_batch_what_they_cost_any_other():
    assert pulls(failing(6, 1).batch(2, collate_fn=list)) == pulls(failing(6, 1).batch(2))
    inverses = Dataset.range(4).batch(2, collate_fn=lambda rows: 1 / rows[0])
    assert pulls(inverses) == [ZeroDivisionError, 0.5]


@pytest.mark.parametrize("total", [0, 2, 6, 7, 8])
@pytest.mark.parametrize("stage", [Dataset.cache, lambda ds: ds, lambda ds: ds.filter(np.isreal)])
def test_shards_that_drop_the_remainder_are_equally_long(stage, total):
    whole = stage(Dataset.range(total))
    for index in range(3):
        shard = whole.shard(3, index, drop_remainder=True)
        assert list(shard) == list(range(index, total - total % 3, 3))
        assert shard.cardinality() == (total // 3 if whole.cardinality() >= 0 else -2)


def test_an_even_shard_passes_errors_on_and_does_not_count_them():
    assert pulls(failing(6, 1).shard(2, 0, drop_remainder=True)) == [KeyError, 0, 3]


def test_an_even_shard_of_a_sequence_fetches_only_its_own_items():
    fetched = []

    class Source:
        def __len__(self):
            return 11

        def __getitem__(self, index):
            fetched.append(index)
            return index

    shard = Dataset.from_sequence(Source()).shuffle(11).shard(4, 1, drop_remainder=True)
    assert list(shard) == fetched and len(fetched) == len(shard) == 2
