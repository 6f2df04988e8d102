"""An element is what it was when it was made, and each of its values is in its own place."""

import dataclasses
import io
import tarfile
import threading

import numpy as np
import pytest
from dataset.pipeline_support import pulls
from dataset.resuming.random_pipelines import POOL

from cachecore.data import Dataset
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

NUMBERS = Dataset.range(12)
HOLDERS = {
    "shuffle": lambda ds: ds.shuffle(12),
    "prefetch": lambda ds: ds.prefetch(12),
    "input of threads": lambda ds: ds.map(lambda *parts: parts, 4),
    "input of an executor": lambda ds: ds.map(lambda *parts: parts, 2, executor=POOL),
    "map_and_batch": lambda ds: ds.map_and_batch(lambda *x: x, 3, num_parallel_calls=2).unbatch(),
    "group_by_window": lambda ds: ds.group_by_window(lambda *_: 0, lambda _, window: window, 12),
    "buckets": lambda ds: ds.bucket_by_sequence_length(lambda *_: 1, [], [12]).unbatch(),
    "inner": lambda ds: Dataset.range(1).interleave(lambda _: ds, 1, 6, 2),
    "after other stages": lambda ds: ds.skip(0).filter(lambda *_: True).repeat(1).shuffle(12),
}
WRAPPINGS = {
    "the buffer": lambda buffer: buffer,
    "a view": lambda buffer: buffer[:1],
    "a read-only view": lambda buffer: np.broadcast_to(buffer, 2),
    "in a dict": lambda buffer: {"x": buffer, "fresh": np.zeros(1)},
}


def reusing(wrap=lambda buffer: buffer):
    buffers = threading.local()

    def fill(x):
        buffer = vars(buffers).setdefault("buffer", np.zeros(2, int))
        buffer[:] = x
        return wrap(buffer)

    return fill


def numbers_in(dataset):
    def number(element):
        while isinstance(element, tuple | dict):
            element = element["x" if isinstance(element, dict) else 0]
        return int(element[0])

    return sorted(map(number, list(dataset)))


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_function_may_reuse_a_buffer_before_a_stage_that_holds_elements(holder, wrap):
    assert numbers_in(holder(NUMBERS.map(reusing(wrap)))) == list(range(12))


@pytest.mark.parametrize(
    "make",
    [
        lambda fill: NUMBERS.map(fill, 3),
        lambda fill: NUMBERS.map(fill, 2, executor=POOL, chunk_size=4),
        lambda fill: Dataset.from_iterable(map(fill, range(12))).shuffle(12),
        lambda fill: NUMBERS.batch(1, collate_fn=fill).shuffle(12),
        lambda fill: Dataset.zip(NUMBERS.map(fill), NUMBERS.skip(1).repeat().map(fill)),
    ],
    ids=["threads", "executor", "iterable", "collate_fn", "zip"],
)
def test_so_may_other_makers(make):
    assert numbers_in(make(reusing())) == list(range(12))


def test_new_tensor_over_a_reused_buffer_is_copied():
    torch = pytest.importorskip("torch")
    assert numbers_in(NUMBERS.map(reusing(torch.from_numpy)).shuffle(12)) == list(range(12))


@pytest.mark.parametrize("size", [3, 2**18], ids=["small", "from the pool"])
def test_what_nobody_else_can_write_to_is_not_copied(size):
    table, addresses = np.arange(3), []
    table.flags.writeable = False

    def note(rows):
        addresses.append(rows.ctypes.data)
        return {"rows": rows[1:], "table": table}

    rows = Dataset.from_tensor_slices(np.zeros((6, size))).batch(2).map(note)
    held = list(rows.prefetch(3))
    assert [each["rows"].ctypes.data - 8 * size for each in held] == addresses
    assert all(each["table"] is table for each in held)


class Plain:
    def __init__(self, x):
        self.x = x


@dataclasses.dataclass
class Record:
    x: np.ndarray


def test_reused_object_that_cannot_be_copied_is_refused():
    def reuse():
        for shared.x in range(5):
            yield shared, 0

    shared = Plain(0)
    for source in (Dataset.from_generator(reuse), Dataset.from_iterable(reuse())):
        with pytest.raises(FailedPreconditionError, match="one object again"):
            list(source.shuffle(5))
    assert len(list(NUMBERS.map(lambda x: (shared, x)).shuffle(5))) == 12


@pytest.mark.parametrize("holder", [HOLDERS["shuffle"], HOLDERS["prefetch"], Dataset.cache])
def test_elements_may_carry_an_open_archive(holder, tmp_path):
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for number in range(12):
            archive.addfile(tarfile.TarInfo(str(number)))
    with tarfile.open(tmp_path / "all.tar") as archive:
        members = Dataset.from_generator(lambda: ((archive, member) for member in archive))
        numbers = holder(members).map(lambda _, member: int(member.name))
        assert sorted(numbers) == sorted(numbers) == list(range(12))


def test_later_stage_may_edit_an_element_that_has_a_shared_object():
    shared = Plain(0)
    rows = NUMBERS.map(lambda x: {"x": x, "settings": shared}).shuffle(1)
    assert list(rows.map(lambda row: row.pop("x"))) == list(range(12))


def test_frames_of_one_image_are_refused_and_whole_animations_are_kept():
    pillow, sequence = map(pytest.importorskip, ["PIL.Image", "PIL.ImageSequence"])
    first, *rest = (pillow.new("L", (2, 2), shade) for shade in range(4))
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest)

    def animation(*_):
        return pillow.open(io.BytesIO(file.getvalue()))

    frames = Dataset.from_generator(lambda: enumerate(sequence.Iterator(animation())))
    with pytest.raises(FailedPreconditionError, match="one object again"):
        list(frames.shuffle(4))
    shades = NUMBERS.map(animation).shuffle(4)
    shades = shades.map(lambda it: [each.getpixel((0, 0)) for each in sequence.Iterator(it)])
    assert list(shades) == [[0, 1, 2, 3]] * 12


def doubled(kind):
    def double(element):
        element.x *= 2
        return element.x.item()

    return Dataset.range(1, 3).map(lambda x: kind(np.full(1, x))).cache().map(double)


def test_cached_object_that_was_changed_is_refused():
    dataset = doubled(Plain)
    assert [pulls(dataset), pulls(dataset)] == [[2, 4], [FailedPreconditionError]]
    untouched = NUMBERS.map(Plain).cache().map(lambda element: element.x)
    assert list(untouched) == list(untouched) == list(range(12))


def test_cached_dataclass_never_drifts():
    dataset = doubled(Record)
    assert pulls(dataset) == pulls(dataset) == [2, 4]


@pytest.mark.parametrize("epoch", [None, 1])
def test_a_cache_gives_the_same_cold_and_warm(epoch):
    shuffled = NUMBERS.shuffle(12)
    cached = shuffled.cache()
    triples = Dataset.zip(cached, shuffled, cached)
    cold, warm = (list(triples.make_iterator(epoch=epoch)) for _ in range(2))
    assert [x for x, _, _ in cold] == [z for _, _, z in cold] == [x for x, _, _ in warm]
    assert epoch is None or cold == warm


def test_cold_cache_of_random_values_is_refused_if_it_is_read_twice_at_once():
    rng = np.random.default_rng()
    cached = NUMBERS.map(lambda _: rng.random()).cache()
    with pytest.raises(FailedPreconditionError, match="read it through once"):
        list(Dataset.zip(cached, cached))
    assert [(x, x) for x in cached] == list(Dataset.zip(cached, cached))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: np.broadcast_to(x, (10**11, 6)),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 3),
        lambda x: np.broadcast_to(x[::-2], (2, 3)),
        lambda x: np.frombuffer(memoryview(x).toreadonly()),
    ],
    ids=["broadcast", "windows", "backwards", "memoryview"],
)
def test_read_only_view_does_not_follow_later_writes(view):
    numbers = np.arange(6.0)
    dataset, expected = Dataset.from_tensor_slices(view(numbers)), view(numbers)[:2].tolist()
    numbers[:] = -1
    assert pulls(dataset.take(2)) == expected


def test_column_of_a_frame_does_not_follow_later_edits():
    frame = pytest.importorskip("pandas").DataFrame({"x": [1.0, 2.0]})
    dataset = Dataset.from_tensor_slices(frame["x"].values)
    frame.loc[0, "x"] = 99
    assert list(dataset) == [1, 2]


def test_labels_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    first = pd.Series({"age": 30, "pay": 900})
    for pair in [
        [first, first[::-1]],
        [pd.Series(0, list("abc")), pd.Series(0, list("acd"))],
        [first.to_frame().T, pd.DataFrame({"height": [2], "age": [40]})],
        [pd.Series([5, 3], [0, 1]), pd.Series([4, 2], [1, 0])],
        [first.to_frame().T, first[::-1].to_frame().T],
    ]:
        for batches in (Dataset.from_iterable(pair).batch(2), Dataset.from_iterable(pair).batch(1)):
            with pytest.raises(InvalidArgumentError, match="labels"):
                list(batches.ignore_errors())
        with pytest.raises(InvalidArgumentError, match="labels"):
            Dataset.from_tensor_slices(pair)


@pytest.mark.parametrize(
    "index",
    [None, list("abcde"), [("a", n) for n in range(5)], [0, 0, 1, 1, 1], list("aabbb")],
    ids=["numbers", "text", "tuples", "repeated", "repeated text"],
)
def test_windows_of_one_series_are_stacked(index):
    series = pytest.importorskip("pandas").Series([5, 6, 7, 8, 9], index)
    windows = Dataset.from_iterable([1, 0, 2]).map(lambda at: series.iloc[at : at + 3])
    assert pulls(windows.batch(3)) == [[[6, 7, 8], [5, 6, 7], [7, 8, 9]]]
