"""Resuming a source: on the data that it had, with its own state for one pass, and its epoch."""

import io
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
    "image": lambda n: pytest.importorskip("PIL.Image").new("L", (4, 4), n),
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


@pytest.mark.parametrize("disturb", ["element_spec", "iter", "iter of a map"])
def test_hugging_face_stream_may_be_read_elsewhere_during_a_pass(disturb):
    rows = pytest.importorskip("datasets").Dataset.from_dict({"x": list(range(40))})

    def stream():
        return rows.to_iterable_dataset(4).map(lambda row: row)

    dataset = Dataset.from_iterable(source := stream())
    iterator = iter(dataset)
    found = list(itertools.islice(iterator, 15))
    if disturb == "element_spec":
        assert "x" in dataset.element_spec
    else:
        next(iter(source if disturb == "iter" else source.map(dict)))
    found += itertools.islice(iterator, 10)
    rest = resumed(Dataset.from_iterable(stream()), iterator.state_dict())
    assert found + list(rest) == found + list(iterator) == rows.to_list()


def test_state_is_refused_once_a_peek_has_moved_its_source():
    dataset = Dataset.from_iterable(Stream())
    iterator = iter(dataset)
    assert (next(iterator), next(iterator), dataset.element_spec.shape) == (1, 2, ())
    with pytest.raises(FailedPreconditionError, match="has begun another pass"):
        iterator.state_dict()


class Wrapped:
    def __init__(self, iterator):
        self.iterator = iterator

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.iterator)


@pytest.mark.parametrize("ahead", [0, 3])
@pytest.mark.parametrize(
    "source",
    [
        Dataset.from_generator,
        lambda f: Dataset.from_iterable(Again(f)),
        lambda f: Dataset.from_generator(lambda: Wrapped(map(abs, f()))),
        lambda f: Dataset.range(1).flat_map(lambda _: Dataset.from_generator(f)),
    ],
    ids=["generator", "iterable", "wrapped", "inner"],
)
def test_outage_that_ends_a_generator_is_resumed_from_just_before(source, ahead):
    outages = [4, 3]  # the second while it skips

    def numbers():
        for x in range(9):
            if outages[:1] == [x]:
                raise ConnectionError(outages.pop(0))
            yield x

    dataset, found = source(numbers).ignore_errors().prefetch(ahead), []
    iterator = iter(dataset)
    for _ in range(2):
        with pytest.raises(ConnectionError):
            found.extend(iterator)
        assert list(iterator) == []
        iterator = resumed(dataset, iterator.state_dict())
    assert found + list(iterator) == list(range(9))


def test_error_that_costs_one_element_or_one_inner_dataset_can_be_ignored():
    def inverses(*numbers):
        return (1 / x for x in numbers)

    def inverse(x):
        return sum(inverses(x))

    each = Dataset.from_generator(map, args=[inverse, [1, 0, 2, 0]])
    inner = Dataset.range(2).flat_map(lambda x: Dataset.from_generator(inverses, args=[2, x]))
    assert list(each.ignore_errors()) == [1, 0.5] and list(inner.ignore_errors()) == [0.5, 0.5, 1]
    with pytest.raises(ZeroDivisionError):
        list(Dataset.from_generator(inverses, args=[0, 1]).ignore_errors())


@pytest.mark.parametrize("hold", [list, lambda rows: Again(lambda: iter(rows))])
def test_later_stage_may_edit_the_rows_that_a_source_keeps(hold):
    def pipeline(rows):
        return Dataset.from_iterable(hold(rows)).map(lambda row: row.update(y=0) or row["x"])

    def new_rows():
        return [{"x": x} for x in range(20)]

    rows = new_rows()
    states = [cut(pipeline(rows), 12)[1] for _ in range(2)]
    for state, source in itertools.product(states, [rows, new_rows()]):
        assert list(resumed(pipeline(source), state)) == list(range(12, 20))
    assert pulls(resumed(pipeline(new_rows()[::-1]), states[0])) == [InvalidArgumentError]


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("source", [Dataset.from_sequence, Dataset.from_iterable])
def test_images_are_known_whether_loaded_or_not(source, is_on_disk, format, tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    for shade in range(0, 60, 10):
        pillow.new("L", (8, 8), shade).save(tmp_path / str(shade), format)
    opened = []

    def shades(step=1):
        paths = sorted(tmp_path.iterdir())[::step]
        files = paths if is_on_disk else [io.BytesIO(path.read_bytes()) for path in paths]
        opened.extend(images := list(map(pillow.open, files)))
        return source(images).map(lambda image: image.getpixel((0, 0)))

    _, state = cut(dataset := shades(), 3)
    assert list(resumed(shades(), state)) == list(resumed(dataset, state)) == [30, 40, 50]
    with pytest.raises(InvalidArgumentError):
        list(resumed(shades(-1), state))
    for image in opened:
        image.close()


def split_by_torch(seed):
    torch = pytest.importorskip("torch")
    generator = torch.Generator().manual_seed(seed)
    return torch.utils.data.random_split(range(50), [40, 10], generator)[0]


def shuffled_by_hugging_face(seed):
    rows = pytest.importorskip("datasets").Dataset.from_dict({"x": list(range(40))})
    return rows.shuffle(seed).with_transform(lambda rows: {**rows, "noise": [random.random()]})


@pytest.mark.parametrize(
    "make",
    [
        split_by_torch,
        lambda seed: split_by_torch(0) + split_by_torch(seed),
        shuffled_by_hugging_face,
    ],
)
def test_sequence_of_a_library_in_another_order_is_refused(make):
    _, state = cut(Dataset.from_sequence(make(1)), 5)
    assert len(list(resumed(Dataset.from_sequence(make(1)), state))) == len(make(1)) - 5
    with pytest.raises(InvalidArgumentError, match="of other data"):
        resumed(Dataset.from_sequence(make(2)), state)
