"""Which elements `unique` takes for equal, and which it refuses to compare."""

import collections
import enum

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError

Pair = collections.namedtuple("Pair", "left right")
Point = collections.namedtuple("Point", "left right")
GRID = np.arange(4).reshape(2, 2)
RECORD = [("a", "i1"), ("b", "f8")]

# The values in a row are equal, and differ from those in every other row.
CLASSES = [
    [1, np.int64(1), np.uint8(1), np.array(1), np.array(1, object), np.array(1, ">i2")],
    [True, np.True_, np.array(True)],
    [1.0, np.float16(1), np.array(1.0)],
    [1 + 0j, np.complex64(1)],
    [1 + 1j],
    [0],
    [0.0],
    [-0.0, np.float32(-0.0)],
    [None, np.array(None)],
    [float("nan"), -float("nan"), np.float32("nan")],
    [0.1],
    [np.float32(0.1)],
    [-1],
    [2**64 - 1, np.uint64(2**64 - 1)],
    [2**53 + 1],
    [2**53],
    [2.0**53],
    ["a", np.str_("a"), np.array("a")],
    ["a\0", np.str_("a\0")],
    [b"a", bytearray(b"a"), np.bytes_(b"a"), np.array(b"a")],
    [b"a\0", np.bytes_(b"a\0")],
    [np.datetime64(1, "ns"), np.array(1, "M8[ns]"), np.array(1, ">M8[ns]")],
    [np.datetime64(1, "s")],
    [np.timedelta64(1, "ns")],
    [np.array([1]), np.array([1], np.uint64), np.array([1], np.int8)],
    [np.array([True]), np.array([2], np.uint8).view(bool)],
    [np.array([1.0]), np.array([1], np.float32)],
    [np.array([5e-324])],
    [np.array([1 + 0j]), np.array([1], np.complex64)],
    [np.array([1 + 1j])],
    [np.array([-1])],
    [np.array([2**64 - 1], np.uint64)],
    [np.array([np.nan]), -np.array([np.nan]), np.array([np.nan], np.float16)],
    [GRID, np.asfortranarray(GRID), GRID.astype(">i4"), GRID.repeat(2, 1)[:, ::2]],
    [GRID.T],
    [GRID.ravel()],
    [np.empty((0, 2), int), np.empty((0, 2), np.uint8)],
    [np.empty((2, 0), int)],
    [np.array(["a", "bc"]), np.array(["a", "bc"], "U9"), np.array(["a", "bc"], object)],
    [np.array(["ab", "c"])],
    [np.array((1, 2), RECORD), np.array([(1, 2)], np.dtype(RECORD, align=True))[0]],
    [np.array((1, 3), RECORD)],
    [(1, 2), (np.int8(1), 2)],
    [(1, 2.0)],
    [((1,), 2)],
    [[1, 2]],
    [Pair(1, 2)],
    [Point(1, 2)],
    [("bool", 1)],
    [{"a": GRID, "b": 2}, {"b": 2, "a": GRID + 0}, collections.defaultdict(int, a=GRID, b=2)],
    [{"a": 2, "b": GRID}],
    [{1: 0}],
    [{True: 0}],
    [collections.OrderedDict(a=1, b=2)],
    [collections.OrderedDict(b=2, a=1)],
    [()],
    [{}],
]


def unique(values):
    return list(Dataset.from_iterable(values).unique())


@pytest.mark.parametrize("values", CLASSES, ids=lambda values: repr(values[0]))
def test_equal_values_are_given_once(values):
    assert len(unique(values * 2)) == 1


def test_no_two_different_values_are_confused():
    given_out = unique([value for values in CLASSES for value in values])
    assert list(map(id, given_out)) == [id(values[0]) for values in CLASSES]


ATOMS = st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, 1.0, "a", b"a"])
NESTED = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=2) | st.tuples(inner, inner))


@given(st.lists(NESTED))
def test_plain_values_are_equal_when_they_print_alike(values):
    assert list(map(repr, unique(values))) == list(dict.fromkeys(map(repr, values)))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({1}, "type set"),
        ((1, {"x": object()}), "type object"),
        (np.array([range(1), None], object), "type range"),
        (np.ma.array([1], mask=[True]), "type MaskedArray"),
        (enum.IntEnum("Colour", "RED").RED, "type Colour"),
        (np.ones(1, np.longdouble), "dtype"),
        (np.void(b"a"), "dtype"),
    ],
)
def test_other_values_are_refused_by_name(value, words):
    with pytest.raises(InvalidArgumentError, match=f"unique cannot compare .*{words}"):
        unique([value])


def test_element_that_contains_itself_is_refused():
    ring, box = [], np.empty(1, object)
    ring.append(ring)
    box[0] = box
    for value in (ring, box):
        with pytest.raises(InvalidArgumentError, match="nested"):
            unique([value])
