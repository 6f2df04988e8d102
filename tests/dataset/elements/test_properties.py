"""What holds for elements of any structure."""

import collections
import copy
from collections.abc import Mapping

import numpy as np
from dataset.elements.element_support import COPIERS
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cachecore.data import Dataset

Pair = collections.namedtuple("Pair", "left right")


class Record(dict):
    pass


class Row(list):
    pass


class Group(tuple):
    def __new__(cls, *items):
        return super().__new__(cls, items)

    def __deepcopy__(self, memo):  # For the test's own copies, which would be wrong otherwise.
        return Group(*copy.deepcopy(list(self), memo))


def keyed(kind):
    return lambda left, right: kind({"left": left, "right": right})


# These keep their type in a batch.
STRUCTURES = [
    lambda *items: items,
    Pair,
    *map(keyed, [dict, Record, collections.OrderedDict, collections.Counter]),
    keyed(lambda items: collections.defaultdict(list, items)),
]
CONTAINERS = [
    *STRUCTURES,
    Group,
    keyed(collections.UserDict),
    *(lambda *items, kind=kind: kind(items) for kind in (list, Row, collections.deque)),
]
DTYPES = st.sampled_from(["?", "u1", "i8", "u8", "f2", "f8", "c8", "M8[ns]", "m8[s]", "i1,f8"])
SHAPES = arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3)
LAYOUTS = [lambda x: x, np.asfortranarray, lambda x: x[::-1], lambda x: np.ma.array(x, mask=False)]


def describe(value):
    """Its type and content, all the way down, as plain values."""
    if isinstance(value, np.ndarray | np.generic):
        mask = np.ma.getmaskarray(value).tobytes()
        return type(value), value.dtype, value.shape, np.asarray(value).tobytes(), mask
    if isinstance(value, Mapping):
        return type(value), [(key, describe(item)) for key, item in value.items()]
    if isinstance(value, tuple | list | collections.deque):
        return type(value), [describe(item) for item in value]
    return type(value), repr(value)


def scribble(value):
    """Writes to everything in the value that can be written to."""
    if isinstance(value, np.ndarray):
        value[...] = np.ones((), value.dtype)
        if isinstance(value, np.ma.MaskedArray):
            value[...] = np.ma.masked
    elif isinstance(value, Mapping):
        for item in value.values():
            scribble(item)
        value["scribbled"] = True
    elif isinstance(value, tuple | list | collections.deque):
        for item in value:
            scribble(item)
        if not isinstance(value, tuple):
            value.append("scribbled")


def apply(function, *args):
    return function(*args)


VALUES = st.recursive(
    st.builds(apply, st.sampled_from(LAYOUTS), arrays.arrays(DTYPES, SHAPES)) | st.integers(),
    lambda inner: st.builds(apply, st.sampled_from(CONTAINERS), inner, inner),
    max_leaves=6,
)


@given(VALUES)
def test_element_never_changes_and_writing_to_it_changes_no_other(value):
    expected = describe(value)
    for make in COPIERS.values():
        source = copy.deepcopy(value)
        dataset = make(source)
        first, second = dataset.repeat(2)
        scribble(first)
        [third] = dataset
        assert describe(source) == expected
        scribble(source)
        assert describe(second) == describe(third) == expected


@st.composite
def alike(draw, count, depth=2):
    """`count` elements that make one batch."""
    if depth and draw(st.booleans()):
        make = draw(st.sampled_from(STRUCTURES))
        return list(map(make, draw(alike(count, depth - 1)), draw(alike(count, depth - 1))))
    dtype, layout = np.dtype(draw(DTYPES)), draw(st.sampled_from(LAYOUTS))
    leaves = draw(
        st.sampled_from(
            [
                arrays.arrays(dtype, draw(SHAPES)).map(layout),
                arrays.from_dtype(dtype),
                st.text(max_size=2) | st.none(),
                st.binary(max_size=2),
            ]
        )
    )
    return [draw(leaves) for _ in range(count)]


@given(st.integers(1, 4).flatmap(alike), st.integers(1, 3))
def test_batch_then_unbatch_gives_back_type_and_content(elements, size):
    expected = describe(elements)
    source = Dataset.from_iterable(elements)
    for batches in (source.batch(size), source.padded_batch(size)):
        rows = list(batches.unbatch())
        assert describe(rows) == expected
        scribble(rows)
        assert describe(elements) == expected


@given(st.lists(st.lists(st.integers(-9, 9), max_size=3), min_size=1), st.integers(1, 3))
def test_padding_ragged_rows_keeps_them_in_one_dtype(rows, size):
    rows = [*rows, [1]]
    batches = list(Dataset.from_tensor_slices(rows).padded_batch(size, padding_values=99))
    assert {batch.dtype for batch in batches} == {np.dtype(np.int64)}
    assert [[x for x in row if x != 99] for batch in batches for row in batch] == rows
