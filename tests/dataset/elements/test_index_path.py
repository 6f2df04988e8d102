"""Carrying indices gives what carrying the rows gives. `prefetch(0)` ends the index path."""

import collections
import random

import numpy as np
import pytest

from cachecore.data import Dataset

ROWS = 11
Pair = collections.namedtuple("Pair", "first second")
GRID = np.arange(ROWS * 6).reshape(ROWS, 2, 3)


def read_only(array):
    array.flags.writeable = False
    return array


LEAVES = {
    **{
        kind: GRID.astype(kind) for kind in ("?", "u1", "f2", "c16", "g", ">i4", "M8[s]", "U2", "O")
    },
    **{f"flat {kind}": GRID[:, 0, 0].astype(kind) for kind in ("?", "i4", "f8", ">f4", "m8[s]")},
    "large rows": np.arange(ROWS * 50_000.0).reshape(ROWS, -1),
    "empty rows": np.empty((ROWS, 0), np.int8),
    "strided": read_only(GRID[::-1, :, ::2]),
    "by columns": read_only(np.asfortranarray(GRID)),
    "broadcast": np.broadcast_to(np.float32(1), (ROWS, 4)),
    "masked": np.ma.masked_less(GRID[:, 0, 0], 30),
    "records": np.zeros(ROWS, [("a", "i2"), ("b", "f4", 2)]),
    "numbers": [1, 2.5, True, *range(ROWS - 3)],
    "huge": [2**70, *range(ROWS - 1)],
    "text with gaps": np.array(["a", "b", "c", *[float("nan")] * (ROWS - 3)], object),
    "ragged": [[1] * (row // 5) for row in range(ROWS)],
    "objects": np.array([{"a": row, "b": (row, "x")} for row in range(ROWS)]),
    "nested": collections.OrderedDict(z=Pair(GRID, list("abcdefghijk")), a=(GRID[:, 0],)),
}


def spelled(value):
    if isinstance(value, dict):
        return type(value), [(key, spelled(item)) for key, item in value.items()]
    if isinstance(value, tuple):
        return type(value), [spelled(item) for item in value]
    if isinstance(value, np.ndarray):
        content = repr(value.tolist()) if value.size < 99 else np.asarray(value).tobytes()
        flags = value.flags.writeable, value.flags.c_contiguous
        return type(value), value.dtype, value.shape, flags, content
    return type(value), repr(value)


def outcomes(dataset):
    found, iterator = [], iter(dataset)
    while True:
        try:
            found.append(spelled(next(iterator)))
        except StopIteration:
            return found
        except Exception as error:
            found.append((type(error), str(error)))


def chain(choose, source):
    for _ in range(choose.randrange(4)):
        n = choose.randrange(1, 5)
        name, *arguments = choose.choice(
            [("shuffle", n * n, n), ("repeat", n), ("shard", n, 0), ("skip", n), ("take", 4 * n)]
        )
        source = getattr(source, name)(*arguments)
    return source


def pipeline(seed, leaf, cut):
    choose = random.Random(seed)
    dataset = chain(choose, cut(Dataset.from_tensor_slices(leaf)))
    if seed % 3 == 0:
        numbers = cut(Dataset.range(40, 0, -1, output_type=choose.choice([None, np.float32])))
        dataset = chain(choose, Dataset.zip({"x": dataset, "y": (chain(choose, numbers), dataset)}))
    return dataset.batch(choose.randrange(1, 6), seed % 2 == 0) if seed % 4 else dataset


@pytest.mark.parametrize("leaf", LEAVES.values(), ids=LEAVES)
def test_elements_dtypes_errors_and_order_are_those_of_the_rows(leaf):
    for seed in range(16):
        expected = outcomes(pipeline(seed, leaf, lambda ds: ds.prefetch(0)))
        assert outcomes(pipeline(seed, leaf, lambda ds: ds)) == expected


def test_batch_of_a_memory_map_is_a_plain_array_of_its_own(tmp_path):
    np.save(tmp_path / "grid.npy", GRID)
    dataset = Dataset.from_tensor_slices(np.load(tmp_path / "grid.npy", "r+")).shuffle(
        ROWS, 1, False
    )
    expected = outcomes(dataset.prefetch(0).batch(4))
    for batch in dataset.batch(4):
        batch[...] = 0
    assert outcomes(dataset.batch(4)) == expected


def test_shuffle_of_rows_that_exceed_memory_holds_indices():
    rows = np.broadcast_to(np.uint8(7), (10**6, 2**20))
    assert next(iter(Dataset.from_tensor_slices(rows).shuffle(10**6))).shape == (2**20,)


@pytest.mark.parametrize("buffer_size", [1, 700, 5000, 10**5])
def test_long_shuffle_of_indices_has_the_order_of_any_other(buffer_size):
    source = Dataset.range(5000).repeat(2)
    for each in (source, Dataset.range(5000)):
        assert list(each.shuffle(buffer_size, 3)) == list(each.map(int).shuffle(buffer_size, 3))
