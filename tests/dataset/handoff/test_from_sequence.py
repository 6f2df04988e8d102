"""Dataset.from_sequence."""

import json
import pickle
import threading

import numpy as np
import pytest
from dataset.pipeline_support import pulls
from support import PATIENCE, run_script

from cachecore.data import AUTOTUNE, Dataset
from cachecore.errors import InvalidArgumentError


class Squares:
    def __init__(self, length, bad=None):
        self.length, self.bad, self.fetched = length, bad, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        assert type(index) is int
        self.fetched.append(index)
        if index == self.bad:
            raise KeyError(index)
        return index * index


@pytest.mark.parametrize("threads", [None, 3, AUTOTUNE])
def test_only_the_items_that_are_delivered_are_fetched(threads):
    def arranged(dataset):
        return dataset.shuffle(1000, seed=1).repeat(2).shard(4, 1).skip(240).take(20)

    source = Squares(1000)
    dataset = arranged(Dataset.from_sequence(source, num_parallel_calls=threads))
    indices = list(arranged(Dataset.range(1000)))
    assert len(dataset) == 20
    assert list(dataset) == [index * index for index in indices]
    assert sorted(source.fetched) == sorted(indices)


def test_threads_fetch_at_the_same_time():
    barrier = threading.Barrier(3, timeout=PATIENCE)

    class Meeting(Squares):
        def __getitem__(self, index):
            barrier.wait()
            return index

    assert list(Dataset.from_sequence(Meeting(6), num_parallel_calls=3)) == list(range(6))


def test_a_state_resumes_with_other_threads_and_fetches_nothing_again():
    iterator = iter(Dataset.from_sequence(Squares(50), num_parallel_calls=2).shuffle(50).batch(4))
    next(iterator)
    state, source = json.loads(json.dumps(iterator.state_dict())), Squares(50)
    resumed = iter(Dataset.from_sequence(source).shuffle(50).batch(4))
    resumed.load_state_dict(state)
    assert [batch.tolist() for batch in resumed] == [batch.tolist() for batch in iterator]
    assert len(source.fetched) == 46
    with pytest.raises(InvalidArgumentError, match=r"from_sequence\(length=51\)"):
        iter(Dataset.from_sequence(Squares(51)).shuffle(50).batch(4)).load_state_dict(state)


def test_an_error_takes_the_place_of_its_item():
    assert pulls(Dataset.from_sequence(Squares(4, bad=2))) == [0, 1, KeyError, 9]


def test_writing_to_an_element_changes_no_other():
    source = [{"x": row} for row in np.zeros((2, 3))]
    for element in Dataset.from_sequence(source).repeat(2):
        assert not element["x"].any()
        element["x"] += 1


def test_tuples_are_items_and_a_pickle_keeps_the_source():
    dataset = Dataset.from_sequence([(1, "a"), (2, "b")], num_parallel_calls=2, name="pairs")
    assert list(pickle.loads(pickle.dumps(dataset)).map(lambda n, text: text * n)) == ["a", "bb"]
    assert list(Dataset.from_sequence([]).repeat()) == []


@pytest.mark.parametrize("source", [{0: "a"}, {1, 2}, iter([1]), Dataset.range(2), 3])
def test_what_has_no_items_by_position_is_refused(source):
    with pytest.raises(TypeError, match=r"len\(\) and \[i\]|no item at a position"):
        Dataset.from_sequence(source)


def test_pandas_is_refused_because_it_goes_by_label():
    series = pytest.importorskip("pandas").Series([10, 20], index=[1, 0])
    with pytest.raises(TypeError, match="from_tensor_slices"):
        Dataset.from_sequence(series)


def test_the_package_loads_no_framework():
    script = """
        import sys, cachecore.data
        print({"jax", "keras", "pyarrow", "tensorflow", "torch"} & set(sys.modules))
    """
    assert run_script(script) == "set()\n"
