"""Empty lists, missing values and rows of different lengths."""

import pickle

import numpy as np
import pytest
from dataset.elements.element_support import batch_of, padded, rows_of
from dataset.pipeline_support import pulls

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError

NAN = float("nan")


@pytest.mark.parametrize(
    ("full", "blank", "dtype"),
    [
        ([1], [], np.int64),
        ([[True]], [[]], bool),
        (["a"], [], object),
        (np.ones(1, np.float32), [], np.float32),
        (np.int8(1), np.ma.masked, np.int8),
        ("a", NAN, object),
        (1, NAN, None),
    ],
)
def test_batch_of_blanks_has_the_dtype_of_the_one_before(full, blank, dtype):
    source = Dataset.from_iterable([full, full, blank, blank, blank]).map(lambda x: {"x": x})
    for dataset in (source.batch(2), source.padded_batch(2), source.map_and_batch(dict, 2)):
        assert [batch["x"].dtype for batch in dataset][1:] == [dtype or np.float64] * 2


def test_each_pass_and_each_leaf_has_its_own_precedent():
    dataset = Dataset.from_iterable([([], []), ([1], [True]), ([], [])]).padded_batch(1)
    for _ in range(2):
        assert ["".join(leaf.dtype.kind for leaf in batch) for batch in dataset] == [
            *("ff", "ib", "ib")
        ]


@pytest.mark.parametrize(
    ("full", "value", "padding"), [([b"a"], None, b""), (["a"], None, ""), ([0.5], 0, 0.0)]
)
def test_empty_lists_are_padded_as_the_batch_before(full, value, padding):
    *_, last = Dataset.from_iterable([full, [], []]).padded_batch(1, [1], value)
    assert repr(last.tolist()) == repr([[padding]])


def test_empty_list_has_the_rank_of_the_others():
    boxes = Dataset.from_iterable([[], [[1, 2]], [], []]).padded_batch(2, [1, 2])
    assert pulls(boxes) == [[[[0, 0]], [[1, 2]]], [[[0, 0]], [[0, 0]]]]


def test_empty_array_decides_over_an_empty_list():
    assert batch_of([], np.empty(0, np.int8)).dtype == np.int8
    assert padded([], np.empty(0, np.int8)).dtype == np.int8


@pytest.mark.parametrize("values", [["a", NAN], [NAN, b"a"], [None, NAN, "a"]])
def test_nan_is_a_gap_in_text(values):
    assert repr(batch_of(*values).tolist()) == repr(rows_of(values)) == repr(values)


def test_text_that_begins_with_a_gap_is_padded_with_text():
    assert padded([None, "a"], [None]).tolist() == [[None, "a"], [None, ""]]


def test_other_numbers_among_text_are_still_refused():
    with pytest.raises(InvalidArgumentError, match="element 2 holds numbers"):
        batch_of("a", NAN, 0.5)


@pytest.mark.parametrize(
    ("rows", "dtypes"),
    [
        ([[1, 2, 3], [4]], "ii"),
        ([[], (1,), [2, 3]], "iii"),
        ([[1, 2], [0.5]], "ff"),
        ([["a"], [], ["b", "c"]], "OOO"),
        ([np.ones(1, np.uint8), np.ones((2, 2))], "uf"),
    ],
)
def test_list_of_rows_of_different_lengths_is_sliced(rows, dtypes):
    dataset = Dataset.from_tensor_slices(rows)
    unbatched = Dataset.from_iterable([rows]).unbatch()
    for each in (dataset, pickle.loads(pickle.dumps(dataset)), unbatched):
        assert pulls(each) == [np.array(row).tolist() for row in rows]
        assert "".join(row.dtype.kind for row in each) == dtypes


def test_rows_may_be_ragged_themselves():
    documents = [[[1], [2, 3]], [[4, 5], [6]], [[7]]]
    assert pulls(Dataset.from_tensor_slices(documents).unbatch()) == [[1], [2, 3], [4, 5], [6], [7]]


def test_ragged_rows_are_copies():
    rows = [np.zeros(1), np.zeros(2)]
    dataset = Dataset.from_tensor_slices(rows).map(lambda x: np.add(x, 1, out=x))
    rows[0] += 50
    assert pulls(dataset.repeat(2)) == [[1], [1, 1]] * 2


@pytest.mark.parametrize("rows", [[[1], ["a", "b"]], [[2**53 + 1], [0.5, 1]], [[1], ["a"]]])
def test_ragged_rows_that_share_no_dtype_are_refused(rows):
    with pytest.raises(InvalidArgumentError, match=r"element [01]"):
        rows_of(rows)
