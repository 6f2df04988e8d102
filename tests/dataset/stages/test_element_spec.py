"""Specs that TensorFlow can't vouch for, and what it costs to find one."""

import contextlib
import itertools
import pickle
import sqlite3

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, failing, pipeline_threads, pulls
from dataset.resuming.random_pipelines import Counting, build

from cachecore import data
from cachecore.data import Dataset, DatasetSpec, TensorSpec
from cachecore.errors import FailedPreconditionError

INTEGER, TEXT = TensorSpec((), np.int64), TensorSpec((), bytes)
ONES = Dataset.range(1, 9).map(lambda n: np.ones((n, 2), np.float32))


def floats(*shape):
    return TensorSpec(shape, np.float32)


@pytest.mark.parametrize(
    ("dataset", "spec"),
    [
        (Dataset.from_tensor_slices(([1], ["a"], [0.5])), (INTEGER, TEXT, TensorSpec((), float))),
        (Dataset.from_tensor_slices([[1], [2, 3]]), TensorSpec([None], np.int64)),
        (Dataset.from_iterable([None, {"a": [1, 2]}]), {"a": TensorSpec([None], np.int64)}),
        (Dataset.from_iterable(Dataset.from_tensors(np.ones(3, "f4"))), floats(3)),
        (Dataset.from_sequence([("a", 1)]), (TEXT, INTEGER)),
        (Dataset.from_generator(pytest.fail, np.float32), TensorSpec(None)),
        (Dataset.list_files("."), TEXT),
        (data.TextLineDataset("no such file").batch(2), TensorSpec([None], str)),
        (data.TFRecordDataset(Dataset.from_generator(pytest.fail)), TEXT),
        (data.FixedLengthRecordDataset("no such file", 3), TEXT),
        (ONES, floats(None, None)),
        (ONES.padded_batch(4, [9, 2], drop_remainder=True), floats(4, 9, 2)),
        (ONES.window(2), DatasetSpec(floats(None, None))),
        (ONES.random_map(lambda x, rng: x[0]).unbatch(), floats()),
        (ONES.map_and_batch(np.sum, 4, drop_remainder=True), floats(4)),
        (ONES.batch(4, True, collate_fn=np.concatenate), floats(None, None)),
        (ONES.rejection_resample(pytest.fail, [1]), (INTEGER, floats(None, None))),
        (ONES.scan(0, lambda state, x: (state, "a")), TEXT),
        (ONES.group_by_window(len, lambda key, _: Dataset.range(key), 1), INTEGER),
        (Dataset.from_iterable([[[1], [2, 3]]]).unbatch(), TensorSpec([None], np.int64)),
        (Dataset.from_iterable([]).concatenate(ONES), floats(None, None)),
        (Dataset.sample_from_datasets([ONES, ONES.map(np.sum)]), TensorSpec(None)),
        (failing(5, 0, 1).ignore_errors(), INTEGER),
    ],
)
def test_spec_of_each_kind_of_stage(dataset, spec):
    assert dataset.element_spec == spec


@pytest.mark.parametrize("seed", range(40))
def test_asking_changes_no_later_pass(seed):
    asked, other = build(seed, 1, unseeded=False), build(seed, 0, unseeded=False)
    try:
        assert asked.element_spec == INTEGER
    except FailedPreconditionError as error:
        assert "is read from an element" in str(error)
    assert [pulls(asked, 30) for _ in range(2)] == [pulls(other, 30) for _ in range(2)]


def test_only_the_last_function_is_asked_and_only_once():
    calls = []
    mapped = Dataset.range(9).map(lambda x: calls.append(x) or {"x": x}).map(dict)
    mapped.element_spec["x"] = None
    assert mapped.batch(2).element_spec == {"x": TensorSpec([None], np.int64)}
    assert calls == [0]


def test_no_thread_is_left():
    before = set(pipeline_threads())
    assert Dataset.counter().prefetch(2).map(abs, 2).element_spec == INTEGER
    assert set(pipeline_threads()) <= before


@pytest.mark.parametrize(
    "stage",
    [
        lambda ds: ds.map(abs),
        lambda ds: ds.prefetch(3).map(abs, 2),
        lambda ds: Dataset.range(1).flat_map(lambda _: ds),
        lambda ds: ds.cache().shuffle(99, 1).map(abs),
    ],
)
def test_an_iterator_is_not_used_up(stage):
    def source():
        return Dataset.from_iterable(map(FailAt(0), range(9)))

    dataset = stage(source())
    assert dataset.element_spec == dataset.map(abs).element_spec == INTEGER
    assert pulls(dataset) == pulls(stage(source()))


def test_what_was_looked_at_is_safe_from_writes_and_travels_in_a_pickle():
    def refill(buffer):
        for x in range(4):
            buffer[:] = x
            yield buffer

    rows = Dataset.from_iterable(refill(np.zeros(1, int)))
    assert rows.skip(2).map(lambda row: row.fill(9) or 1).element_spec == INTEGER
    assert pulls(rows) == [[0], [1], [2], [3]]
    numbers = Dataset.from_iterable(iter([1, 2]))
    assert numbers.element_spec == INTEGER
    assert list(pickle.loads(pickle.dumps(numbers))) == [1, 2]


def test_an_iterator_with_a_state_of_its_own_is_rewound():
    source = Counting(3)
    dataset = Dataset.from_iterable(source).skip(1).map(abs, 2)
    assert (dataset.element_spec, source.at, list(dataset)) == (INTEGER, 0, [6, 9])


def draining(items):
    while items:
        yield items.pop(0)


class Drain:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return draining(self.items)


@pytest.mark.parametrize(
    "stage", [lambda ds: ds, lambda ds: ds.prefetch(2).shuffle(3, 1).map(abs, 2)]
)
@pytest.mark.parametrize(
    "source",
    [
        lambda items: Dataset.from_generator(lambda: draining(items)),
        lambda items: Dataset.from_generator(itertools.repeat(iter(items)).__next__),
        lambda items: Dataset.from_iterable(Drain(items)),
    ],
    ids=["queue", "one iterator", "iterable"],
)
def test_the_next_pass_gets_what_was_taken_from_a_shared_source(source, stage):
    dataset = stage(source([7, 7, 8, 9]))
    assert dataset.element_spec == dataset.map(abs).element_spec == INTEGER
    assert sorted(dataset.prefetch(1)) == [7, 7, 8, 9] and list(dataset) == []


def test_a_generator_that_is_tied_to_its_thread_is_started_again():
    def rows():
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            yield from (x for (x,) in database.execute("values (1), (2), (3)"))

    dataset = Dataset.from_generator(rows)
    assert dataset.element_spec == INTEGER
    assert list(dataset.prefetch(1)) == list(dataset) == [1, 2, 3]


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (Dataset.range(0).map(abs, name="mine"), "'mine'.* there is none"),
        (Dataset.counter().map(lambda x: x / 0), "ZeroDivisionError"),
        (ONES.concatenate(Dataset.range(1)), "no one element_spec"),
        (Dataset.range(1).concatenate(Dataset.range(1).enumerate()), "no one element_spec"),
    ],
)
def test_without_a_spec_the_error_says_why(dataset, words):
    with pytest.raises(FailedPreconditionError, match=words):
        _ = dataset.element_spec


def test_arrow_tells_its_spec_by_the_schema_and_a_reader_is_not_used_up():
    pa = pytest.importorskip("pyarrow")
    columns = {
        "n": pa.array([None, 1], pa.int8()),
        "text": pa.array(["a", "b"]).dictionary_encode(),
        "lists": pa.array([[[1.0, 2.0]], []], pa.list_(pa.list_(pa.float32(), 2))),
        "struct": pa.array([{"day": np.datetime64(0, "D").item(), "flag": True}] * 2),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 3, 4), "f4")),
    }
    assert Dataset.from_arrow(pa.table(columns)).element_spec == {
        "n": TensorSpec((), np.int8),
        "text": TEXT,
        "lists": floats(None, 2),
        "struct": {"day": TensorSpec((), "M8[D]"), "flag": TensorSpec((), bool)},
        "tensor": floats(3, 4),
    }
    rows = Dataset.from_arrow(pa.table({"x": range(5)}).to_reader(2))
    assert rows.element_spec == rows.skip(3).map(dict).element_spec == {"x": INTEGER}
    assert [row["x"] for row in rows] == [0, 1, 2, 3, 4]


def test_a_tensor_spec_is_a_value():
    spec = TensorSpec([-1, 3], "int32", "x")
    assert (spec.shape, spec.shape.rank, spec.shape.as_list()) == ((None, 3), 2, [None, 3])
    assert {spec, pickle.loads(pickle.dumps(spec))} == {TensorSpec((None, 3), np.int32, "x")}
    fitting = [np.zeros((5, 3), "i4"), TensorSpec([2, None], "i4"), TensorSpec(None, "i4")]
    others = [np.zeros((5, 3)), np.zeros((5, 4), "i4"), np.zeros(5, "i4")]
    assert list(map(spec.is_compatible_with, fitting + others)) == [True] * 3 + [False] * 3
    with pytest.raises(AttributeError, match="immutable"):
        spec.shape = ()
    with pytest.raises(TypeError, match="dtype"):
        TensorSpec((), "no such type")


def test_a_spec_declares_a_generator_and_its_shape_pads():
    spec = Dataset.from_tensors(np.ones(3, "f4")).element_spec
    rows = Dataset.from_generator(iter, args=[[[1, 2, 3]]], output_signature=spec)
    padded = pickle.loads(pickle.dumps(rows.padded_batch(2, spec.shape)))
    assert (padded.element_spec, pulls(padded)) == (floats(None, 3), [[[1, 2, 3]]])
