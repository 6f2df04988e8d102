"""`take_while` and `unique`. What `unique` takes for equal is in elements/test_equality.py."""

import operator

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, failing, pulls

import cachecore
from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError, NotFoundError, OutOfRangeError


def test_take_while_ends_for_good_and_reads_no_further():
    read = []
    source = Dataset.from_iterable([1, 2, 9, 3]).map(lambda x: read.append(x) or x)
    iterator = iter(source.take_while(lambda x: x < 5))
    assert (list(iterator), list(iterator), read) == ([1, 2], [], [1, 2, 9])


def test_take_while_unpacks_tuples_and_starts_anew_in_each_pass():
    pairs = Dataset.range(2**62).enumerate(5).take_while(lambda index, x: index + x < 9)
    assert list(pairs.repeat(2)) == [(5, 0), (6, 1)] * 2
    assert list(Dataset.range(2).take_while(lambda x: True)) == [0, 1]


def test_take_while_wants_one_bool():
    verdicts = [np.True_, np.array([True]), 1, None, np.ones(2, bool), True, np.array(False), True]
    dataset = Dataset.range(8).take_while(verdicts.__getitem__)
    assert pulls(dataset) == [0, 1, *[InvalidArgumentError] * 3, 5]


@pytest.mark.parametrize("error", [KeyError, OutOfRangeError])
def test_take_while_goes_on_after_an_error_of_its_predicate(error):
    fail = FailAt(1, error=error)
    assert pulls(Dataset.range(9).take_while(lambda x: fail(x) < 3)) == [0, error, 2]


def test_errors_of_the_input_are_passed_on():
    assert pulls(failing(9, 1).take_while(lambda x: x < 3)) == [0, KeyError, 2]
    assert pulls(failing(6, 1, 2).map(lambda x: x // 2).unique()) == [0, KeyError, KeyError, 1, 2]


def test_take_while_runs_a_captured_function_in_the_given_context():
    lib = cachecore.FunctionLibraryRuntime()
    lib.register("below", lambda: operator.lt)
    dataset = Dataset.range(9).take_while(cachecore.CapturedFunction("below", [3]))
    with pytest.raises(NotFoundError):
        iter(dataset)
    for _ in range(2):
        with dataset.make_iterator(cachecore.IteratorContext(lib)) as iterator:
            assert list(iterator) == [0, 1, 2]


def test_each_call_of_the_predicate_is_a_step():
    steps = set()
    dataset = Dataset.range(3).take_while(lambda x: not steps.add(cachecore.current_step().id))
    assert len(list(dataset)) == len(steps) == 3


def test_unique_gives_the_first_objects_and_forgets_them_between_passes():
    first, second = np.zeros(2), np.ones(2)
    dataset = Dataset.from_iterable([first, second, np.zeros(2)]).unique().repeat(2)
    assert list(map(id, dataset)) == [id(first), id(second)] * 2


@pytest.mark.parametrize(
    "buffer", [np.zeros(1, int), np.zeros(1, object), [0], bytearray(1), {0: 0}], ids=repr
)
def test_unique_sees_through_a_reused_buffer(buffer):
    def fill(x):
        buffer[0] = x % 3
        return buffer

    assert list(Dataset.range(7).map(fill).unique().map(lambda b: b[0])) == [0, 1, 2]


def test_unique_goes_on_after_an_element_that_it_cannot_compare():
    dataset = Dataset.from_iterable([1, {1}, 1, 2]).unique()
    assert pulls(dataset) == [1, InvalidArgumentError, 2]
