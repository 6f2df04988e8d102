"""Read-ahead keeps within the budget, and a batch takes memory in proportion to its rows."""

import datetime
import gc
import pathlib
import sys
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from support import eventually

from cachecore.data import AUTOTUNE, Dataset
from cachecore.data._iterators import PassThroughReader, size_in_bytes
from cachecore.data._stages.stage import Stage

MIB = 1 << 20
LARGE = np.broadcast_to(np.frombuffer(bytes(1), np.uint8), 8 * MIB)  # which takes no memory
POOL = ThreadPoolExecutor(2)


class Budgeted(Stage):
    compiled_reader = PassThroughReader

    def __init__(self, dataset, budget):
        self.define((dataset._stage,), None, ram_budget=budget)


STAGES = {
    "prefetch": lambda ds, f: ds.map(f).prefetch(AUTOTUNE),
    "map": lambda ds, f: ds.map(f, 2),
    "input of a map": lambda ds, f: ds.map(f).map(lambda x: x, 2),
    "two stages": lambda ds, f: ds.map(f, 2).prefetch(AUTOTUNE),
    "interleave": lambda ds, f: Dataset.range(1).interleave(lambda _: ds.map(f), 1, 1, 2),
    "executor": lambda ds, f: ds.map(f, 2, executor=POOL),
}


@pytest.mark.parametrize(("budget", "most"), [(None, 32), (40 * MIB, 5), (1, 0)])
@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
def test_elements_that_turn_large_are_read_ahead_within_the_budget(stage, budget, most):
    made = []

    def make(x):
        if x < 5000:
            return x
        made.append(x)
        return LARGE

    dataset = stage(Dataset.range(5300), make)
    with iter(Dataset._from_stage(Budgeted(dataset, budget))) as iterator:
        assert [next(iterator) for _ in range(5000)] == list(range(5000))
        for taken in range(300):
            eventually(lambda: len(made) > taken)  # noqa: B023
            # Beside the budget: the stated minimum, and up to two from each thread, or from each
            # chunk that was sent while the elements were small.
            assert len(made) - taken <= most + 14
            assert next(iterator) is LARGE
        assert list(iterator) == []
    assert sorted(made) == list(range(5000, 5300))


def test_stated_read_ahead_is_kept_whatever_the_budget():
    made = []
    dataset = Dataset.range(99).map(lambda x: made.append(x) or LARGE).prefetch(20)
    with iter(Dataset._from_stage(Budgeted(dataset, 1))) as iterator:
        next(iterator)
        eventually(lambda: len(made) == 21)


@dataclass(slots=True)
class Slotted:
    image: np.ndarray


@pytest.mark.parametrize(
    "element",
    [
        LARGE,
        {"a": (1, LARGE)},
        [LARGE[: MIB // 8]] * 64,
        np.array([b"x" * 4 * MIB, "y" * 4 * MIB], object),
        SimpleNamespace(image=LARGE),
        Slotted(LARGE),
        deque([LARGE]),
        {**dict.fromkeys(range(300)), "last": LARGE},
        memoryview(LARGE),
    ],
    ids=lambda element: type(element).__name__,
)
def test_size_is_found_in_any_container(element):
    assert size_in_bytes(element) == pytest.approx(8 * MIB, rel=0.001)


def test_sizing_common_elements_does_not_stop_other_threads(monkeypatch):
    asked = []
    monkeypatch.setattr(gc, "get_referents", lambda *values: asked.append(values) or [])
    elements = [datetime.date(2000, 1, 1), bytearray(8)]
    if "t" in getattr(sys, "abiflags", ""):  # With the GIL, asking about an instance is cheap.
        elements.append(pathlib.PurePosixPath("a"))
    assert list(Dataset.range(2).interleave(lambda _: Dataset.range(2), 1, 1, 2)) == [0, 1, 0, 1]
    assert all(map(size_in_bytes, elements))
    assert asked == []


def test_size_of_a_librarys_value_is_what_it_shows():
    pd, pa, torch, image = map(pytest.importorskip, ["pandas", "pyarrow", "torch", "PIL.Image"])
    numbers = np.zeros(4 * MIB)
    for element in [
        pd.DataFrame({"x": numbers}).iloc[:MIB],
        pa.table({"x": numbers}).slice(0, MIB),
        pa.py_buffer(numbers[:MIB]),
        torch.from_numpy(numbers)[:MIB],
        image.new("RGB", (2048, 1024)),
    ]:
        assert size_in_bytes({"x": (1, element)}) == pytest.approx(8 * MIB, rel=0.01)


def test_sizing_looks_at_a_bounded_part_of_what_an_element_refers_to():
    class Counted:
        @property
        def nbytes(self):
            looks.append(self)
            return 992

    looks, tangle = [], [Counted()]
    tangle += [tangle] * 31
    size_in_bytes(tangle)
    vocabulary = dict.fromkeys(range(100_000), Counted())
    assert size_in_bytes((vocabulary, LARGE)) == pytest.approx(10**8 + 8 * MIB, rel=0.001)
    assert len(looks) < 10_000


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
def test_sizes_whose_sum_would_overflow_still_count_as_large(stage):
    made, vast = [], [np.broadcast_to(np.uint8(0), 2**62)] * 2
    with iter(stage(Dataset.range(600), lambda x: made.append(x) or vast)) as iterator:
        assert max(len(made) - taken for taken, _ in enumerate(iterator)) <= 10


BATCHING = {
    "batch": lambda ds, size: ds.batch(size),
    "map_and_batch": lambda ds, size: ds.map_and_batch(np.asarray, size),
    "threads": lambda ds, size: ds.map_and_batch(np.asarray, size, num_parallel_calls=2),
}


@pytest.mark.parametrize("rows", [10, 3000])
@pytest.mark.parametrize("batch", BATCHING.values(), ids=BATCHING)
def test_batch_far_larger_than_its_input_reserves_in_proportion(batch, rows):
    data = np.arange(rows * 128).reshape(rows, 128)
    for source in (Dataset.from_tensor_slices(data), Dataset.from_generator(lambda: data)):
        tracemalloc.start()
        try:
            [found] = batch(source, 10**6)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert np.array_equal(found, data)
        # Without the GIL, each of two workers may set aside a first buffer.
        assert peak < 4 * MIB + 12 * data.nbytes
