import datetime
import decimal

import numpy as np
import pytest
from library_support import (
    assert_keyed_apart,
    assert_one_entry,
    assert_refused,
    weight_of,
)

from cachecore import Cache, memoize

pl = pytest.importorskip("polars")
DAY = datetime.datetime(2020, 1, 1)
COLUMNS = [
    ([1, None, 2], None),
    ([1, 2, None], None),
    ([1, 0, 2], None),
    ([1, 0, 2], pl.Int32),
    ([2**100, 1, 2], pl.Int128),
    ([2**100 + 1, 1, 2], pl.Int128),
    ([0.0, float("nan"), None], None),
    ([-0.0, float("nan"), None], None),
    ([True, False, None], None),
    (["ab", "c", None], None),
    (["a", "bc", None], None),
    (["a", "bc", ""], None),
    (["a", "bc", ""], pl.Categorical),
    (["a", "b", "a"], pl.Enum(["a", "b"])),
    (["a", "b", "a"], pl.Enum(["b", "a"])),
    ([b"a", b"", None], None),
    ([DAY, DAY, None], pl.Datetime("ms")),
    ([DAY, DAY, None], pl.Datetime("ms", "UTC")),
    ([decimal.Decimal("1.5"), None, None], None),
    ([[1], [], [2, None]], None),
    ([[1], None, [2, None]], None),
    ([[], [1], [2, None]], None),
    ([[], [], []], pl.List(pl.Int8)),
    ([[1, 2], [3, 4], None], pl.Array(pl.Int8, 2)),
    ([{"a": 1}, {"a": None}, None], None),
    ([{"a": 1}, None, {"a": None}], None),
    ([None, None, None], None),
    ([[1], "a", 2], pl.Object),
]


def series(values, dtype):
    return pl.Series("x", values, dtype)


def test_columns_are_keyed_by_content():
    assert_keyed_apart(lambda: [series(*column) for column in COLUMNS])
    assert_keyed_apart(
        lambda: [pl.DataFrame(data) for data in ({"a": [1], "b": [2]}, {"b": [2], "a": [1]}, {})]
    )


@pytest.mark.parametrize(("values", "dtype"), COLUMNS)
def test_chunks_and_slices_do_not_count_and_a_copy_is_the_same(values, dtype):
    whole = series(values, dtype)
    joined = pl.concat([whole[:1], whole[1:]], rechunk=False)
    cached = memoize(lambda: whole)
    assert_one_entry(whole, joined, pl.concat([whole, whole], rechunk=True)[3:], cached(), cached())


def test_a_plan_is_refused_as_an_argument():
    assert_refused(pl.LazyFrame({"a": [1]}), "collect it first")


@pytest.mark.parametrize("copy", [None, True])
def test_neither_a_caller_nor_an_array_changes_the_result(copy):
    array = np.zeros(3)
    cached = memoize(copy=copy)(lambda: pl.DataFrame({"a": array}))
    for _ in range(2):
        frame = cached()
        frame[0, "a"] = 5
        frame.columns = ["b"]
        frame.extend(frame.clone())
        array += 1
    assert cached().to_dict(as_series=False) == {"a": [0, 0, 0]}


def test_they_are_weighed():
    frame = pl.DataFrame({"a": np.zeros(10**5), "b": ["word"] * 10**5})
    assert 2e6 < weight_of(frame) < 4e6
    cache = Cache(max_bytes=10**7)
    cache.update({number: frame.clone() for number in range(10)})
    assert len(cache) == 3
