"""Resuming a source: on the data that it had, with its own state for one pass, and its epoch."""

import itertools
import json
import pathlib
import random

import numpy as np
import pytest
from dataset.pipeline_support import pulls

from cachecore.data import Dataset
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


def cut(dataset, count, epoch=None):
    with dataset.make_iterator(epoch=epoch) as iterator:
        return list(itertools.islice(iterator, count)), json.loads(
            json.dumps(iterator.state_dict())
        )


def resumed(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return iterator


class Row:
    __slots__ = ("_memo", "number")

    def __init__(self, number):
        self.number, self._memo = number, random.random()


KINDS = {
    "int": int,
    "text": str,
    "path": lambda n: pathlib.PurePosixPath(f"{n}.jpg"),
    "pair": lambda n: (np.full((90, 90), n, "f4")[::2], 0),
    "dict": lambda n: {"ids": [n] * 3, "tags": {"a", "b"}},
    "object": Row,
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("ahead", [0, 3])
def test_generator_is_resumed_only_on_the_elements_that_it_gave(kind, ahead):
    def shuffled(seed):
        numbers = random.Random(seed).sample(range(100), 100)
        return Dataset.from_generator(lambda: map(kind, numbers)).prefetch(ahead)

    _, state = cut(shuffled(1), 50)
    assert len(list(resumed(shuffled(1), state))) == 50
    with pytest.raises(InvalidArgumentError, match="does not give the elements that it gave"):
        list(resumed(shuffled(2), state))


def test_row_that_has_gone_just_before_the_position_is_noticed():
    _, state = cut(Dataset.from_generator(lambda: range(99)), 45)
    shorter = Dataset.from_generator(lambda: (x for x in range(99) if x != 40))
    assert pulls(resumed(shorter, state)) == [InvalidArgumentError]


def test_source_that_takes_from_a_queue_is_refused_after_one_element():
    queue = list(range(100))
    dataset = Dataset.from_generator(lambda: (queue.pop(0) for _ in range(len(queue))))
    _, state = cut(dataset, 30)
    assert pulls(resumed(dataset, state)) == [InvalidArgumentError] and queue[0] == 31


@pytest.mark.parametrize(
    "source",
    [
        Dataset.from_tensor_slices,
        lambda rows: Dataset.from_tensor_slices({"name": rows.astype(str).tolist()}),
        lambda rows: Dataset.from_sequence(rows.tolist()),
        lambda rows: Dataset.from_arrow(pytest.importorskip("pyarrow").table({"x": rows})),
        lambda rows: Dataset.range(1).flat_map(lambda _: Dataset.from_tensor_slices(rows)),
    ],
    ids=["array", "names", "sequence", "table", "inner"],
)
def test_rows_in_another_order_are_refused(source):
    rows = np.arange(5000)
    _, state = cut(source(rows).shuffle(9, 0), 5)
    assert len(list(resumed(source(rows).shuffle(9, 0), state))) == 4995
    with pytest.raises(InvalidArgumentError, match="of other data"):
        resumed(source(rows[::-1]).shuffle(9, 0), state)


@pytest.mark.parametrize("resumes", [False, True], ids=["goes on", "resumes"])
@pytest.mark.parametrize(
    "source", [Dataset.from_generator, lambda f: Dataset.from_iterable(Again(f))]
)
@pytest.mark.parametrize("make", [lambda f: (f(x) for x in range(6)), lambda f: map(f, range(6))])
def test_interrupt_inside_a_source_loses_nothing(make, source, resumes):
    interrupts = [3, 1]  # the second while it skips

    def load(x):
        if interrupts[:1] == [x]:
            interrupts.pop(0)
            raise KeyboardInterrupt
        return x

    dataset, found = source(lambda: make(load)), []
    iterator = iter(dataset)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            found.extend(iterator)
        iterator = resumed(dataset, iterator.state_dict()) if resumes else iterator
    assert found + list(iterator) == list(range(6))


class Again:
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        return self.function()


def test_one_shot_generator_that_an_interrupt_has_ended_is_an_error():
    def interrupted():
        yield 0
        raise KeyboardInterrupt

    iterator = iter(Dataset.from_iterable(interrupted()))
    with pytest.raises(KeyboardInterrupt):
        list(iterator)
    assert pulls(iterator) == [FailedPreconditionError]


class Stream:
    """Its order goes by its epoch. A sticky one starts every pass where a loaded state was."""

    def __init__(self, is_sticky=False):
        self.epoch, self.start, self.at, self.is_sticky = 0, 0, 0, is_sticky

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.at, self.start = self.start, self.start * self.is_sticky
        while self.at < 5:
            self.at += 1
            yield 10 * self.epoch + self.at

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.start = state["at"]


def test_source_is_told_the_epoch_of_a_pass_that_has_one():
    source = Stream()
    dataset = Dataset.from_iterable(source).prefetch(2)
    assert list(dataset.make_iterator(epoch=3)) == [31, 32, 33, 34, 35]
    source.set_epoch(7)
    assert dataset.element_spec.shape == () and list(dataset) == [71, 72, 73, 74, 75]
    for epoch, rest in [(None, [73, 74, 75]), (4, [43, 44, 45])]:
        _, state = cut(dataset, 2, epoch)
        assert list(resumed(Dataset.from_iterable(Stream()).prefetch(2), state)) == rest


def test_so_is_a_sequence():
    class Items(Stream):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return 10 * self.epoch + index

    dataset = Dataset.from_sequence(Items())
    first, state = cut(dataset, 1, epoch=3)
    assert dataset.element_spec.shape == () and list(dataset) == [30, 31]
    assert first + list(resumed(Dataset.from_sequence(Items()), state)) == [30, 31]


@pytest.mark.parametrize("done", [2, 5])
def test_source_that_keeps_a_loaded_state_is_refused(done):
    _, state = cut(Dataset.from_iterable(Stream()).repeat(2), done)
    rest = [1, 2, 3, 4, 5][done:]
    assert list(resumed(Dataset.from_iterable(Stream()).repeat(2), state)) == [*rest, 1, 2, 3, 4, 5]
    sticky = Dataset.from_iterable(Stream(is_sticky=True)).repeat(2)
    assert pulls(resumed(sticky, state)) == [*rest, FailedPreconditionError]


def test_state_is_refused_once_its_source_tells_of_another_pass():
    dataset = Dataset.from_iterable(Stream())
    training, peek = iter(dataset), iter(dataset)
    next(training), next(peek)
    with pytest.raises(FailedPreconditionError, match="has begun another pass"):
        training.state_dict()


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("epoch", [None, 0, 2])
def test_hugging_face_stream_resumes_exactly_and_has_whole_epochs_after(epoch, is_shuffled):
    rows = pytest.importorskip("datasets").Dataset.from_dict({"x": list(range(100))})

    def pipeline():
        stream = rows.to_iterable_dataset(4)
        stream = stream.shuffle(seed=0, buffer_size=10) if is_shuffled else stream
        return Dataset.from_iterable(stream).map(lambda row: row["x"]).prefetch(3)

    expected = list(pipeline().repeat(2).make_iterator(epoch=epoch))
    first, state = cut(pipeline().repeat(2), 70, epoch)
    dataset = pipeline()
    assert first + list(resumed(dataset.repeat(2), state)) == expected
    later = [list(dataset.make_iterator(epoch=number)) for number in (epoch or 0, 3, 4)]
    assert all(sorted(order) == list(range(100)) for order in later)
    assert later[0] == expected[:100] and later[1] != later[2]
