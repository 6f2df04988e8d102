"""What the sources give, and what they copy."""

import collections
import types

import numpy as np
import pytest
from dataset.pipeline_support import pulls

from cachecore import errors
from cachecore.data import Dataset

Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "bounds",
    [(0,), (3,), (-3,), (5, -5, -3), (2**63 - 3, 2**63 - 1, 5), (-(2**63), 2**63 - 1, 2**62)],
)
def test_range_is_the_builtin_range(bounds):
    dataset = Dataset.range(*bounds)
    assert [(type(x), x) for x in dataset] == [(int, x) for x in range(*bounds)]
    assert len(dataset) == len(range(*bounds))


def test_from_iterable_gives_the_very_objects():
    objects = [None, np.zeros(2), object(), ValueError("a value")]
    assert list(map(id, Dataset.from_iterable(objects).prefetch(1).map(lambda x: x, 2))) == list(
        map(id, objects)
    )


def test_second_pass_over_an_iterator_is_an_error_and_not_empty():
    dataset = Dataset.from_iterable(iter([1, 2]))
    assert pulls(dataset.repeat()) == [1, 2, errors.FailedPreconditionError]


def test_generator_gets_args_and_its_error_ends_the_pass():
    def count(stop):
        yield from range(stop)
        raise KeyError

    assert pulls(Dataset.from_generator(count, args=(2,)).repeat(2)) == [0, 1, KeyError]


def test_generator_is_held_to_its_signature():
    spec = types.SimpleNamespace(shape=(None,), dtype=np.uint8)
    yielded = [([1, 2],), [(3,)], ([[1]],), ([300],), ([1.5],), (["1"],), 7, ([],)]
    dataset = Dataset.from_generator(lambda: yielded, output_signature=(spec,))
    assert pulls(dataset.map(lambda x: (x.dtype, x.tolist()))) == [
        (np.uint8, [1, 2]),
        (np.uint8, [3]),
        *[errors.InvalidArgumentError] * 5,
        (np.uint8, []),
    ]


def test_slices_keep_structure_and_python_scalars():
    dataset = Dataset.from_tensor_slices({"n": Pair([1, 2], ["a", "b\0"]), "m": [[1, 2], (3, 4)]})
    last = list(dataset)[-1]
    assert last["n"] == Pair(2, "b\0")
    assert (type(last["n"]), type(last["n"].left)) == (Pair, int)
    assert last["m"].tolist() == [3, 4]


@pytest.mark.parametrize(
    "make",
    [
        lambda array: Dataset.from_tensor_slices(array),
        lambda array: Dataset.from_tensors(array).unbatch(),
        lambda array: Dataset.from_tensors(array[0]).repeat(2),
        lambda array: Dataset.range(2).map(lambda _: np.zeros(1)).cache(),
        lambda array: Dataset.range(1).scan(array[0], lambda s, _: (s, s)).repeat(2),
    ],
)
def test_writes_by_the_caller_or_a_function_do_not_reach_a_later_pass(make):
    array = np.zeros((2, 1))
    dataset = make(array).map(lambda x: np.add(x, 1, out=x))
    array += 50
    assert [pulls(dataset) for _ in range(3)] == [[[1], [1]]] * 3


def test_read_only_array_is_sliced_where_it_lies():
    huge = np.broadcast_to(np.arange(3.0), (10**12, 3))
    assert pulls(Dataset.from_tensor_slices(huge).take(1)) == [[0, 1, 2]]
