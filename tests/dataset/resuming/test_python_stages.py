"""What a stage that is written in Python gets: state, seeds, the profile and the index path."""

import json
import pickle
import threading

import pytest
from support import PATIENCE

from cachecore.data import AUTOTUNE, Dataset
from cachecore.data._iterators import END_OF_SEQUENCE, Indexing, IndexReader, PythonReader, philox
from cachecore.data._stages import checks, seeds
from cachecore.data._stages.stage import PythonStage, Stage
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


class Dice(PythonStage):
    operation = "dice"
    decides_order = ("sides",)
    holds_values = False

    def __init__(self, sides, seed=None, closed=None):
        self.define((), None, sides=sides, seeds=seeds.new_seeds(seed), closed=closed)

    class Reader(PythonReader):
        def __init__(self, stage):
            self.stage, self.drawn = stage, 0

        def read(self):
            self.drawn += 1
            if self.drawn > 20:
                return END_OF_SEQUENCE
            return philox(*self.seeds, self.drawn) % self.stage.sides

        def save(self):
            return {"drawn": self.drawn}

        def restore(self, state):
            self.drawn = state["drawn"]

        def close(self):
            if self.stage.closed is not None:
                self.stage.closed.append(self.drawn)


class Forgetful(PythonStage):
    def __init__(self, dataset):
        self.define((dataset._stage,), "mine")

    class Reader(PythonReader):
        def read(self):
            return 1 / self.read_input()


class Sequence(Stage):
    operation = "sequence"
    compiled_reader = IndexReader
    index_role = Indexing.SEQUENCE

    def __init__(self, fetch, count, calls):
        self.define((), None, element_at=fetch, count=count, workers=checks.parallel_calls(calls))

    def compute_cardinality(self):
        return self.count


def dice(*args):
    return Dataset._from_stage(Dice(*args))


def sequence(fetch, count, calls=None):
    return Dataset._from_stage(Sequence(fetch, count, calls))


@pytest.mark.parametrize("cut", [0, 7, 20, 33])
def test_unseeded_reader_resumes_and_its_later_passes_follow_on(cut):
    first, second = (iter(dice(1000).repeat(3).prefetch(3)) for _ in range(2))
    for _ in range(cut):
        next(first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert list(second) == list(first)


def test_seeds_follow_the_epoch():
    dataset = dice(1000, 5)
    rolls = [list(dataset.make_iterator(epoch=epoch)) for epoch in (0, 1, 0)]
    assert rolls[0] == rolls[2] == list(dataset) != rolls[1]


@pytest.mark.parametrize("other", [(7, 5), (6, 4), (6, None)])
def test_other_arguments_refuse_the_state(other):
    with pytest.raises(InvalidArgumentError, match=r"had dice\(sides=6, seed=5\)"):
        iter(dice(*other)).load_state_dict(iter(dice(6, 5)).state_dict())


@pytest.mark.parametrize("ahead", [0, 2])
def test_reader_without_save_refuses(ahead):
    iterator = iter(Dataset._from_stage(Forgetful(Dataset.range(1, 99))).prefetch(ahead))
    assert next(iterator) == 1
    with pytest.raises(FailedPreconditionError, match=r"'mine' \(Forgetful\) cannot be saved"):
        iterator.state_dict()
    assert next(iterator) == 0.5


def test_reader_is_in_notes_and_in_the_profile():
    iterator = Dataset._from_stage(Forgetful(Dataset.range(-1, 1))).make_iterator(profile=True)
    next(iterator)
    with pytest.raises(ZeroDivisionError, match=r"'mine' \(Forgetful\), at element 1"):
        next(iterator)
    assert [(s.name, s.elements) for s in iterator.profile().stages] == [("range", 2), ("mine", 1)]


def test_reader_is_closed_once():
    closed = []
    with iter(dice(6, 1, closed)) as iterator:
        next(iterator)
    assert len(list(dice(6, 1, closed))) == 20
    assert closed == [1, 21]


def test_sequence_is_fetched_after_shuffle_and_shard():
    fetched = []
    chosen = sequence(lambda i: fetched.append(i) or -i, 100).shuffle(100, 1).shard(10, 3)
    expected = list(Dataset.range(100).shuffle(100, 1).shard(10, 3))
    assert [-x for batch in chosen.batch(4) for x in batch] == expected == fetched


@pytest.mark.parametrize("before", [None, 3])
@pytest.mark.parametrize("after", [None, 2, AUTOTUNE])
def test_sequence_resumes_without_fetching_what_was_delivered(before, after):
    fetched = []
    first = iter(sequence(str, 5000, before).shuffle(5000).repeat(2))
    second = iter(
        sequence(lambda i: fetched.append(i) or str(i), 5000, after).shuffle(5000).repeat(2)
    )
    for _ in range(9000):
        next(first)
    state = first.state_dict()
    second.load_state_dict(state)
    assert list(second) == list(first)
    assert len(fetched) == 1000 and len(pickle.dumps(state)) < 2000


def test_sequence_is_fetched_in_parallel():
    barrier = threading.Barrier(3, timeout=PATIENCE)
    assert sorted(sequence(lambda _: barrier.wait(), 3, 3).shuffle(3)) == [0, 1, 2]
