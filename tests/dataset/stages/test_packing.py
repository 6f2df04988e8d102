"""Dataset.pack."""

import collections
import itertools
import json

import numpy as np
import pytest
from dataset.files.file_support import outcomes
from hypothesis import given
from hypothesis import strategies as st

from cachecore.data import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset, TensorSpec
from cachecore.errors import InvalidArgumentError


def packed(elements, *args, **options):
    return Dataset.from_iterable(elements).pack(*args, **options)


def plain(rows):
    return [{key: values.tolist() for key, values in row.items()} for row in rows]


def segments(row):
    """The sequences of a row, after a check of its other two arrays."""
    ids = row["segment_ids"]
    found = [row["tokens"][ids == number].tolist() for number in range(1, ids.max() + 1)]
    room = [0] * (len(ids) - sum(map(len, found)))
    assert ids.tolist() == [n for n, each in enumerate(found, 1) for _ in each] + room
    assert row["positions"].tolist() == [at for each in found for at in range(len(each))] + room
    assert all(found) and (row["tokens"][ids == 0] == -1).all()
    return found


def numbered(lengths):
    tokens = itertools.count()
    return [list(itertools.islice(tokens, length)) for length in lengths]


@given(st.lists(st.integers(0, 30)), st.integers(1, 12))
def test_split_joins_in_order_and_cuts_only_where_a_row_ends(lengths, length):
    sequences = numbered(lengths)
    rows = list(packed(sequences, length, padding_value=-1))
    pieces = [piece for row in rows for piece in segments(row)]
    assert [token for piece in pieces for token in piece] == list(range(sum(lengths)))
    assert len(rows) == -(-sum(lengths) // length)
    starts = {each[0] for each in sequences if each} | set(range(0, sum(lengths), length))
    assert {piece[0] for piece in pieces} == starts


@given(st.lists(st.integers(0, 12), min_size=0, max_size=200), st.integers(0, 30))
def test_whole_sequences_come_once_each_and_resume(lengths, cut):
    dataset = packed(numbered(lengths), 12, split=False, padding_value=-1)
    rows = list(dataset)
    assert sorted(each for row in rows for each in segments(row)) == [
        *filter(None, numbered(lengths))
    ]
    first, second = iter(dataset), iter(dataset)
    list(itertools.islice(first, cut))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert plain(second) == plain(first) == plain(rows[cut:])


def test_each_goes_into_the_first_row_with_room_and_a_full_row_leaves_at_once():
    rows = packed(numbered([3, 4, 1, 1, 5]), 5, split=False, padding_value=-1)
    assert list(map(segments, rows)) == [
        [[0, 1, 2], [7], [8]],
        [[9, 10, 11, 12, 13]],
        [[3, 4, 5, 6]],
    ]


def test_the_oldest_row_leaves_when_too_many_are_open():
    read = []
    rows = Dataset.counter().map(lambda n: read.append(n) or [n, n]).pack(3, split=False)
    assert next(iter(rows))["tokens"].tolist() == [0, 0, 0] and len(read) == 17


def test_mappings_keep_their_keys_dtypes_and_inner_shapes():
    def element(size):
        return collections.UserDict(ids=np.full(size, size, np.uint16), xy=np.ones((size, 2), "f4"))

    rows = packed([element(1), element(2)], 4, padding_value={"ids": 9, "xy": np.nan})
    [row] = rows
    assert list(row) == ["ids", "xy", "segment_ids", "positions"]
    assert row["ids"].tolist() == [1, 2, 2, 9]
    assert np.isnan(row["xy"]).tolist() == [[False] * 2] * 3 + [[True] * 2]
    assert [each.dtype for each in row.values()] == [np.uint16, np.float32, np.int32, np.int32]
    assert rows.element_spec["xy"] == TensorSpec((4, None), np.float32)


def test_unequal_dtypes_get_one_that_holds_every_value():
    [row] = packed([np.array([200], np.uint8), np.array([-1], np.int8)], 3, padding_value=7)
    assert row["tokens"].tolist() == [200, -1, 7]
    error, last = outcomes(packed([[2**60 + 1], [0.5], [3]], 2).ignore_errors())
    assert "would change" in str(error) and last["tokens"].tolist() == [3, 0]


def test_a_buffer_may_be_reused_and_a_row_written_to():
    buffer = np.zeros(3, int)

    def filled(n):
        buffer[:] = n
        return buffer

    found = []
    for row in Dataset.range(1, 4).map(filled).pack(4):
        found += row["tokens"].tolist()
        for values in row.values():
            values[:] = -1
    assert found == [1, 1, 1, 2, 2, 2, 3, 3, 3, 0, 0, 0]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ([1] * 4, r"length 4 does not fit in pack(3, split=False)"),
        ("text", "would be the str 'text'"),
        (7, "would be the int 7"),
        (([1], [2]), "would be the tuple"),
        (["a"], "would be the list"),
        (np.ma.masked_less([1, 2], 2), "would be the MaskedArray"),
        ({"tokens": [1], "label": 3}, "'label' would be the int 3"),
        ({"tokens": [1], "mask": [1, 1]}, "{'tokens': 1, 'mask': 2}"),
        ({}, "one length"),
    ],
)
def test_a_bad_element_costs_only_itself(bad, words):
    dataset = packed([[1], bad, [2, 3]], 3, split=False)
    error, row = outcomes(dataset)
    assert isinstance(error, InvalidArgumentError) and words in str(error)
    assert error.__notes__ == ["in the Dataset stage pack, at element 1"]
    assert plain([row]) == plain(dataset.ignore_errors()) and row["tokens"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("odd", [{"ids": [1]}, [[1, 2]]])
def test_an_odd_first_element_does_not_silently_cost_all_the_others(odd):
    with pytest.raises(InvalidArgumentError, match="those of the first"):
        list(packed([odd, [1], [2]], 3).ignore_errors())


@pytest.mark.parametrize(
    ("element", "padding_value", "words"),
    [
        (np.ones(1, np.uint16), -100, "does not fit uint16"),
        ([1], 0.5, "does not fit int64"),
        ({"a": [1], "b": [1]}, {"a": 0}, "nothing for 'b'"),
        ({"positions": [1]}, 0, "have it already"),
    ],
)
def test_what_is_wrong_for_every_row_ends_the_pass_at_once(element, padding_value, words):
    [error] = outcomes(packed([element] * 9, 2, padding_value=padding_value).ignore_errors())
    assert isinstance(error, InvalidArgumentError) and words in str(error)


def test_spec_and_cardinality_are_derived():
    rows = Dataset.from_tensor_slices([[1], [2, 3]]).pack(8)
    ids = TensorSpec((8,), np.int32)
    tokens = TensorSpec((8,), np.int64)
    assert rows.element_spec == {"tokens": tokens, "segment_ids": ids, "positions": ids}
    inputs = [Dataset.from_tensors([1]).repeat(count) for count in (0, 5, None)]
    counts = [each.pack(8).cardinality() for each in inputs]
    assert counts == [0, UNKNOWN_CARDINALITY, INFINITE_CARDINALITY]


def test_a_state_of_another_length_is_refused():
    with pytest.raises(InvalidArgumentError, match=r"pack\(length=3, split=True\)"):
        iter(packed([[1]], 3)).load_state_dict(iter(packed([[1]], 4)).state_dict())
