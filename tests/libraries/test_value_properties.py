"""Two values share an entry only if nothing tells them apart, and a result is what was returned.

A value is drawn as a recipe, a nested tuple from which equal but separate values can be made. Each
recipe gives something that a function could tell from what any other gives.
"""

import collections
import dataclasses
import datetime
import decimal
import types
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from library_support import numbered

from cachecore import memoize

torch = pytest.importorskip("torch")
jnp = pytest.importorskip("jax.numpy")
pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pydantic = pytest.importorskip("pydantic")
Image = pytest.importorskip("PIL.Image")


@dataclasses.dataclass(frozen=True)
class Frozen:
    items: tuple


@dataclasses.dataclass
class Open:
    items: list


class Model(pydantic.BaseModel):
    items: Any


class Row(tuple):
    def __new__(cls, *items):
        return super().__new__(cls, items)


def by_name(items):
    return {f"k{index}": item for index, item in enumerate(items)}


def objects(items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def fill(array):
    array[...] = 7


# How to make each kind from a bit, how to read the bit back, and how to write to it in place.
LEAVES = {
    "int": (int, int, None),
    "bool": (bool, int, None),
    "float": (lambda bit: -0.0 if bit else 0.0, np.signbit, None),
    "decimal": (lambda bit: decimal.Decimal((0, (0,), bit)), lambda d: d.as_tuple()[2], None),
    "datetime": (lambda bit: datetime.datetime(2025, 1, 1, fold=bit), lambda d: d.fold, None),
    "text": (lambda bit: np.bytes_(bytes(bit)), len, None),
    "array": (lambda bit: np.full((2, 3), bit, "u1").T, np.max, fill),
    "masked": (lambda bit: np.ma.masked_array([0], [bit]), lambda a: a.mask[0] + a.data[0], fill),
    "tensor": (lambda bit: torch.full((3, 2), bit, dtype=torch.uint8), torch.max, fill),
    "jax": (lambda bit: jnp.full((3, 2), bit, "u1"), np.max, None),
    "series": (lambda bit: pd.Series([0], [bit]), lambda s: s.index[0] + s.sum(), fill),
    "frame": (
        lambda bit: pd.DataFrame({"a": [bit]}),
        lambda frame: frame.iat[0, 0],
        lambda frame: frame.isetitem(0, [7]),
    ),
    "arrow": (lambda bit: pa.array([None if bit else 0], "int8"), lambda a: a.null_count, None),
    "image": (
        lambda bit: Image.new("L", (2, 3), bit),
        lambda image: image.getpixel((0, 0)),
        lambda image: image.putpixel((0, 0), 7),
    ),
}
# How to make each kind from a list of members, and how to list them again.
CONTAINERS = {
    "tuple": (tuple, list),
    "row": (lambda items: Row(*items), list),
    "list": (list, list),
    "deque": (collections.deque, list),
    "objects": (objects, list),
    "dict": (by_name, dict.values),
    "ordered": (lambda items: collections.OrderedDict(by_name(items)), dict.values),
    "default": (lambda items: collections.defaultdict(list, by_name(items)), dict.values),
    "user": (lambda items: collections.UserDict(by_name(items)), lambda d: d.data.values()),
    "space": (lambda items: types.SimpleNamespace(**by_name(items)), lambda s: vars(s).values()),
}
RECORDS = {
    "frozen": (lambda items: Frozen(tuple(items)), lambda record: record.items),
    "open": (Open, lambda record: record.items),
    "model": (lambda items: Model(items=items), lambda record: record.items),
}
HOLDERS = CONTAINERS | RECORDS


def recipes(holders):
    return st.recursive(
        st.tuples(st.sampled_from(list(LEAVES)), st.integers(0, 1)),
        lambda inner: st.tuples(
            st.sampled_from(list(holders)), st.lists(inner, max_size=3).map(tuple)
        ),
        max_leaves=6,
    )


def make(recipe):
    kind, content = recipe
    if kind in LEAVES:
        return LEAVES[kind][0](content)
    return HOLDERS[kind][0]([make(member) for member in content])


def assert_made_from(value, recipe):
    kind, content = recipe
    assert type(value) is type(make(recipe))
    if kind in LEAVES:
        assert LEAVES[kind][1](value) == content
    else:
        for member, inner in zip(HOLDERS[kind][1](value), content, strict=True):
            assert_made_from(member, inner)


def scribble_on(value, recipe):
    kind, content = recipe
    if kind not in LEAVES:
        for member, inner in zip(HOLDERS[kind][1](value), content, strict=True):
            scribble_on(member, inner)
        if hasattr(value, "clear"):
            value.clear()
    elif LEAVES[kind][2] is not None:
        LEAVES[kind][2](value)


def neighbours(recipe):
    """The recipes that differ from this one in a single place."""
    kind, content = recipe
    yield from ((other, content) for other in (LEAVES if kind in LEAVES else HOLDERS))
    if kind in LEAVES:
        yield kind, 1 - content
        return
    yield from ((kind, content[::-1]), (kind, content[1:]), (kind, (recipe,)))
    for index, member in enumerate(content):
        for other in neighbours(member):
            yield kind, (*content[:index], other, *content[index + 1 :])


@given(recipes(HOLDERS))
def test_two_values_share_an_entry_exactly_if_they_were_made_alike(recipe):
    cached, distinct = numbered(), list(dict.fromkeys(neighbours(recipe)))
    assert [cached(make(each)) for each in distinct * 2] == [*range(len(distinct))] * 2


@settings(max_examples=200)
@given(recipes(HOLDERS), st.booleans(), st.sampled_from([None, 10**9]))
def test_a_result_is_what_was_returned_whatever_becomes_of_the_argument(recipe, copies, max_bytes):
    argument, itself = make(recipe), memoize(copy=copies, max_bytes=max_bytes)(lambda value: value)
    assert_made_from(itself(argument), recipe)
    scribble_on(argument, recipe)
    assert_made_from(itself(make(recipe)), recipe)
    assert itself.stats().hits == 1


@settings(max_examples=200)
@given(recipes(CONTAINERS))
def test_nothing_that_is_done_to_a_copy_or_to_the_original_reaches_the_next_caller(recipe):
    original = make(recipe)
    cached = memoize(copy=True)(lambda: original)
    for value in cached(), original:
        scribble_on(value, recipe)
    assert_made_from(cached(), recipe)
