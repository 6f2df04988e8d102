"""Batches hold exactly the values that went in, or say why they can't."""

import collections
import threading

import numpy as np
import pytest
from dataset.pipeline_support import pulls
from hypothesis import given
from hypothesis import strategies as st

from cachecore.data import Dataset
from cachecore.errors import DataLossError, InvalidArgumentError

Pair = collections.namedtuple("Pair", "left right")

BATCHERS = {
    "batch": lambda source, size: source.batch(size),
    "padded_batch": lambda source, size: source.padded_batch(size),
    "map_and_batch": lambda source, size: source.map(lambda *x: [x]).map_and_batch(
        lambda x: x[0][0] if len(x[0]) == 1 else x[0], size, num_parallel_calls=2
    ),
}


@pytest.fixture(params=BATCHERS)
def batch_of(request):
    def batch_of(*elements):
        [batch] = BATCHERS[request.param](Dataset.from_iterable(elements), len(elements))
        return batch

    return batch_of


@pytest.mark.parametrize(
    ("elements", "dtype"),
    [
        ([1, 2], np.int64),
        ([True, False], bool),
        ([1, 2.5, True], np.float64),
        ([2**60, 0.5], np.float64),
        ([2**63, 1], np.uint64),
        ([2**70, 1, 0.5], object),
        ([np.uint64(2**62 + 1), np.int64(-1)], np.int64),
        ([np.float32(1), np.float32(2)], np.float32),
        ([np.ones(2, np.uint8), np.full(2, 0.5, np.float32)], np.float32),
        ([np.ones((), np.int8), np.ones((), np.int8)], np.int8),
        ([np.arange(6)[::2], np.arange(3).astype(">i8"), [1, 2, 3]], np.int64),
        ([np.eye(2)[::-1].T, np.eye(2)], np.float64),
        (["a\0", "", "bc"], object),
        ([b"a\0\0", b"b"], object),
        ([["a\0"], np.array(["b"])], object),
        ([None, 1, {2}], object),
    ],
)
def test_values_survive_in_the_promoted_dtype(batch_of, elements, dtype):
    batch = batch_of(*elements)
    assert batch.dtype == dtype
    assert batch.tolist() == [e.tolist() if hasattr(e, "tolist") else e for e in elements]


@pytest.mark.parametrize(
    "elements",
    [
        [0.5, 2**53 + 1],
        [np.zeros(1), np.array([2**63 - 1])],
        [np.int64(-1), np.uint64(2**63)],
        [-1, 2**63],
        [[0, 0], [0.5, 2**53 + 1]],
        [1, "1"],
        [1, np.timedelta64(1, "s")],
        [np.datetime64(1, "ns"), np.datetime64("9999-01-01")],
    ],
)
def test_values_that_would_change_are_refused(batch_of, elements):
    with pytest.raises(InvalidArgumentError, match="element 1"):
        batch_of(*elements)


SCALARS = st.one_of(
    st.integers(-(2**65), 2**65),
    st.floats(allow_nan=False),
    st.integers(0, 2**64 - 1).map(np.uint64),
    st.integers(-(2**31), 2**31 - 1).map(np.int32),
    st.floats(allow_nan=False, width=16).map(np.float16),
    st.text(max_size=2),
)


@given(st.lists(SCALARS, min_size=1, max_size=3))
def test_any_scalars_are_kept_exactly_or_refused(values):
    exact = [value.item() if isinstance(value, np.generic) else value for value in values]
    assert pulls(Dataset.from_iterable(values).batch(3))[0] in (exact, InvalidArgumentError)


def test_date_among_objects_stays_a_date(batch_of):
    assert type(batch_of(None, np.datetime64(1, "ns"))[1]) is np.datetime64


def test_batch_of_empty_lists_takes_the_dtype_of_its_padding():
    assert pulls(Dataset.from_iterable([[]]).padded_batch(1, [2], "-")) == [[["-", "-"]]]


def test_masks_are_kept(batch_of):
    batch = batch_of(np.array([1, 2]), np.ma.array([3, 4], mask=[True, False]))
    assert batch.tolist() == [[1, 2], [None, 4]]


def test_structure_is_kept_whatever_the_order_of_keys(batch_of):
    one, two = np.array([1]), np.array([2])
    batch = batch_of({"a": one, "b": Pair(two, ("x",))}, {"b": Pair(two * 2, ("y",)), "a": one * 3})
    assert batch["a"].tolist() == [[1], [3]]
    assert batch["b"].left.tolist() == [[2], [4]]
    assert batch["b"].right[0].tolist() == ["x", "y"]


def test_error_names_the_element_and_the_shapes(batch_of):
    with pytest.raises(InvalidArgumentError) as caught:
        batch_of({"x": np.zeros(2)}, {"x": np.zeros(2)}, {"x": np.zeros((3, 1))})
    assert "element 2['x'] has shape (3, 1), but element 0['x'] has shape (2,)" in str(caught.value)


@pytest.mark.parametrize("other", [(1, 2, 3), Pair(1, 2), {"a": 1}, 1])
def test_unequal_structures_are_refused(batch_of, other):
    for elements in [((1, 2), other), (other, (1, 2))]:
        with pytest.raises(InvalidArgumentError, match="element 1 is"):
            batch_of(*elements)


@pytest.mark.parametrize("make", [lambda: np.zeros(1), lambda: [0], lambda: np.zeros(1, object)])
def test_reused_buffer_gives_each_element_its_own_values(make):
    local = threading.local()

    def fill(x):
        buffer = vars(local).setdefault("buffer", make())
        buffer[0] = x
        return buffer

    expected = [[[0], [1], [2]], [[3]]]
    source = Dataset.range(4)
    assert pulls(source.map(fill).batch(3)) == expected
    assert pulls(source.map(fill).padded_batch(3)) == expected
    assert pulls(source.map_and_batch(fill, 3, num_parallel_calls=2)) == expected
    generated = Dataset.from_generator(lambda: map(fill, range(4)))
    assert pulls(generated.prefetch(4).shuffle(1).batch(3)) == expected


@pytest.mark.parametrize("calls", [None, 2])
def test_memory_of_a_large_batch_is_not_reused_while_a_view_lives(calls):
    dataset = Dataset.range(40).map_and_batch(
        lambda x: np.full(100_000, x), 2, num_parallel_calls=calls
    )
    kept = {}
    for index, batch in enumerate(dataset):
        assert (batch == [[2 * index], [2 * index + 1]]).all()
        if index % 3 == 0:
            kept[2 * index + 1] = batch[1, -2:] if index % 2 else memoryview(batch[1])
    assert all(view[-1] == value for value, view in kept.items())


def test_huge_batch_size_sets_no_memory_aside():
    assert pulls(Dataset.from_tensors(np.ones(2)).batch(2**60)) == [[[1, 1]]]


def test_padding_defaults_and_empty_lists():
    elements = [([1, 2], ["a"], [[1.5]]), ([], ["b", "c"], [[2.5], [3.5]])]
    [(ints, words, floats)] = Dataset.from_iterable(elements).padded_batch(2)
    assert (ints.dtype, ints.tolist()) == (np.int64, [[1, 2], [0, 0]])
    assert words.tolist() == [["a", ""], ["b", "c"]]
    assert floats.tolist() == [[[1.5], [0]], [[2.5], [3.5]]]


@pytest.mark.parametrize(
    ("shapes", "values", "expected"),
    [
        ({"x": 3}, 9, [[1, 9, 9], [1, 1, 9]]),
        ({"x": [None]}, {"x": 9}, [[1, 9], [1, 1]]),
        ({"x": (1,)}, None, DataLossError),
        ({"x": [2, 2]}, None, InvalidArgumentError),
        ({"y": [2]}, None, InvalidArgumentError),
        (None, -1, InvalidArgumentError),
        (None, 0.5, InvalidArgumentError),
        (None, 1j, InvalidArgumentError),
    ],
)
def test_padded_shapes_and_values(shapes, values, expected):
    dataset = Dataset.range(1, 3).map(lambda n: {"x": np.ones(n, np.uint8)})
    assert pulls(dataset.padded_batch(2, shapes, values).map(lambda b: b["x"]))[0] == expected


def test_times_are_not_cut_to_fit_a_declared_type():
    noon = np.datetime64("2020-01-01T12:00", "ns")
    assert list(Dataset.from_generator(lambda: [noon], "M8[h]")) == [noon]
    (boxed,) = Dataset.from_generator(lambda: [noon], object)
    assert type(boxed) is np.datetime64 and boxed == noon
    seconds = Dataset.from_iterable([np.ones(1, "m8[s]")])
    for dataset in (
        Dataset.from_generator(lambda: [noon], "M8[D]"),
        seconds.padded_batch(1, [2], np.timedelta64(1500, "ms")),
    ):
        with pytest.raises(InvalidArgumentError, match="does not fit"):
            list(dataset)


def test_masked_rows_batch_in_their_own_dtype():
    (batch,) = Dataset.from_tensor_slices(np.ma.array([2, 2**60 + 1], mask=[1, 0])).batch(2)
    assert batch.dtype == np.int64 and batch.tolist() == [None, 2**60 + 1]


def test_write_inside_an_object_array_reaches_no_later_pass():
    rows = [[{"a": 1}, {"a": 2}]]
    for dataset in (
        Dataset.from_tensor_slices(rows),
        Dataset.from_generator(lambda: [rows[0]]).batch(1).unbatch().cache(),
    ):
        for _ in range(3):
            (row,) = dataset
            assert row.tolist() == [{"a": 1}, {"a": 2}]
            row[0]["a"] = 9


def test_ctrl_c_while_a_batch_is_joined_loses_nothing():
    interrupts = [KeyboardInterrupt]

    class Row(list):
        def __len__(self):
            if interrupts:
                raise interrupts.pop()
            return super().__len__()

    iterator = iter(Dataset.from_iterable([Row([1]), Row([2]), Row([3])]).batch(2))
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    assert [batch.tolist() for batch in iterator] == [[[1], [2]], [[3]]]
