import pickle

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_refused, assert_weighs

from cachecore import memoize

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


class Table(pd.DataFrame):
    _metadata = ["source"]  # noqa: RUF012


def table(source):
    frame = Table({"a": [1, 2]})
    frame.source = source
    return frame


def with_attrs(frame, **attrs):
    frame.attrs = attrs
    return frame


def columns():
    noon = pd.to_datetime(["2025-01-01 12:00", "2025-01-02 12:00"])
    return [
        *(pd.array([1, 2], kind) for kind in ("i8", "u8", "f8", "O", "Int64", "int64[pyarrow]")),
        *(
            pd.array([1, gap], kind)
            for gap in (None, 0)
            for kind in ("Int64", "Float64", "boolean")
        ),
        *(np.array([1, gap], object) for gap in (None, np.nan, pd.NA, pd.NaT, [1], [2])),
        *(
            pd.array(["a", last], kind)
            for last in ("b", None)
            for kind in ("O", "string[python]", "string[pyarrow]", pd.StringDtype(na_value=np.nan))
        ),
        *(pd.Categorical(["a", "b"], list(order)) for order in ("ab", "ba", "abc")),
        pd.Categorical(["a", "b"], ordered=True),
        *(noon.as_unit(unit).array for unit in ("s", "ns")),
        *(noon.tz_localize("UTC").tz_convert(zone).array for zone in ("UTC", "Europe/London")),
        *(noon.to_period(freq).array for freq in "Dh"),
        (noon - noon[0]).array,
        *(pd.arrays.IntervalArray.from_breaks([0, 1, 2], side) for side in ("left", "right")),
        *(pd.arrays.SparseArray([0, 1], fill_value=fill) for fill in (0, 1)),
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda column: column,
        lambda column: pd.Series(column, dtype=object if column.dtype == object else column.dtype),
        lambda column: pd.DataFrame({"a": pd.Series(column, dtype=column.dtype)}),
    ],
    ids=["array", "series", "frame"],
)
def test_every_kind_of_column_counts_by_dtype_and_content(wrap):
    assert_keyed_apart(lambda: [wrap(column) for column in columns()])


def test_an_unpickled_frame_or_series_has_the_key_of_its_original():
    for value in (pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2], name="a"), table("file")):
        assert_one_entry(value, pickle.loads(pickle.dumps(value)))


def test_labels_and_metadata_count():
    def make():
        frame, days = pd.DataFrame({"a": [1, 2], "b": [1, 2]}), pd.date_range("2025", periods=2)
        pairs = pd.MultiIndex.from_arrays([[0, 1], ["x", "y"]])
        indexes = ([0, 1], [1, 0], [0.0, 1.0], days, days.tolist(), pairs, pairs.rename(["p", "q"]))
        return [
            *(frame, frame[["b", "a"]], frame.rename_axis("row"), frame.rename_axis(columns="c")),
            *(frame.set_axis(index) for index in indexes),
            *(frame.set_axis(names, axis=1) for names in (["a", "a"], [0, 1], [False, True])),
            *(frame[:0], frame[[]], frame["a"], frame["b"], frame.index, days),
            *(with_attrs(frame.copy(), unit=unit) for unit in ("m", "ft")),
            frame.set_flags(allows_duplicate_labels=False),
            *map(table, "xy"),
        ]

    assert_keyed_apart(make)


def test_scalars_and_dtypes_that_only_compare_equal_are_apart():
    def make():
        moment = pd.Timestamp("2025-01-01", tz="UTC")
        return [
            *(moment.as_unit("s"), moment.as_unit("ns"), moment.tz_convert("Asia/Tokyo")),
            *(moment + pd.Timedelta(1, "ns"), pd.NaT, pd.NA),
            *(pd.Timedelta(1, "s").as_unit(unit) for unit in ("s", "ms")),
            *(pd.Interval(0, 1), pd.Interval(0.0, 1.0)),
            *(pd.CategoricalDtype(list(order)) for order in ("ab", "ba")),
        ]

    assert_keyed_apart(make)


def test_how_a_frame_was_made_or_used_does_not_count():
    numbers = np.arange(6.0).reshape(3, 2)
    used = pd.DataFrame(numbers, columns=["a", "b"])
    assert used.a.sum() == used.loc[2, "a"] + 2 == len(used.describe()) - 2
    grown = pd.DataFrame({"a": numbers[:, 0]})
    grown["b"] = numbers[:, 1]
    assert_one_entry(used, grown, pd.DataFrame(numbers, columns=["a", "b"], copy=False))


def test_a_change_in_place_is_seen():
    frame, total = pd.DataFrame({"a": [1, 2]}), memoize(lambda frame: frame["a"].sum())
    assert total(frame) == 3
    frame.loc[0, "a"] = 5
    assert total(frame) == 7


def test_a_cell_that_cannot_be_keyed_is_named():
    assert_refused(pd.DataFrame({"a": [iter([])]}), "DataFrame that holds a list_iterator")


def test_each_caller_gets_a_whole_frame_of_its_own():
    def make():
        frame = pd.DataFrame({"n": [1, 2], "tags": [["x"], ["y"]]})
        return with_attrs(frame, history=["made"]), frame["tags"].copy(), table("x"), frame.columns

    cached = memoize(copy=True)(make)
    frame, series, subclass, index = cached()
    frame.loc[0, "n"] = 9
    for items in frame.loc[0, "tags"], series[0], frame.attrs["history"]:
        items.append("changed")
    frame.loc[2] = [3, None]
    del frame["n"]
    index.name = subclass.source = "changed"
    assert_one_entry(cached(), make())


@pytest.mark.parametrize(
    "function", [lambda frame: frame, lambda frame: frame["a"], lambda frame: frame["a"].array]
)
def test_changing_an_argument_never_changes_a_result(function):
    argument, cached = pd.DataFrame({"a": [0]}), memoize(function)
    cached(argument)
    argument.loc[0, "a"] = 1
    assert np.asarray(cached(pd.DataFrame({"a": [0]}))).sum() == 0


def test_a_frame_over_an_argument_s_memory_is_parted_from_it():
    argument, cached = np.zeros((2, 2)), memoize(lambda array: pd.DataFrame(array, copy=False))
    cached(argument)
    argument += 1
    assert cached(np.zeros((2, 2))).to_numpy().sum() == 0


def test_each_buffer_is_weighed_once():
    frame = pd.DataFrame(np.zeros((100_000, 10)))
    assert_weighs(frame, 8 * 10**6)
    assert_weighs([frame, frame[3], frame[:10]], 8 * 10**6)
    for kind in "O", "string[pyarrow]":
        assert_weighs(pd.Series(["a" * 10**6], dtype=kind), 10**6)
    assert_weighs(pd.Series(pd.Categorical.from_codes(np.zeros(10**6, "i1"), [7])), 10**6)
    cached = memoize(max_bytes=12 * 10**6)(frame.copy)
    assert cached().equals(cached()) and cached.stats().hits == 1


@pytest.mark.parametrize(
    ("function", "tags_of"),
    [
        (lambda frame: frame["tags"][0], lambda tags: tags),
        (lambda frame: frame[frame["n"] == 1], lambda frame: frame["tags"][0]),
        (lambda frame: frame["tags"].sort_index(ascending=False), lambda series: series[0]),
    ],
)
def test_changing_a_list_in_a_cell_of_an_argument_never_changes_a_result(function, tags_of):
    def make():
        return pd.DataFrame({"n": [1, 2], "tags": [["x"], ["y"]]})

    argument, cached = make(), memoize(function)
    cached(argument)
    argument["tags"][0].append("changed")
    assert (tags_of(cached(make())), cached.stats().hits) == (["x"], 1)


@pytest.mark.parametrize(
    "write",
    [
        "frame['x'] *= 10",
        "frame.loc[0, 'x'] = 9",
        "frame.iloc[0] = frame.iloc[1]",
        "frame.sort_values('x', ascending=False, inplace=True)",
        "frame.columns.name = frame.index.name = 'mine'",
        "frame.attrs['notes'].append(1)",
        "frame['gaps'].values[0] = 9",
        "frame['kind'].values[0] = 'b'",
        "frame['lists'][0].append(9)",
        "source[0] = 9",
    ],
)
def test_by_default_no_write_reaches_the_next_caller(write):
    def make(source):
        columns = {
            "x": source,
            "gaps": pd.array([1, None]),
            "lists": [[1], [2]],
            "text": ["a", "b"],
        }
        frame = pd.DataFrame(columns | {"kind": pd.Categorical(["a", "b"])}, copy=False)
        frame.attrs["notes"] = []
        return frame

    source = np.arange(2.0)
    cached = memoize(lambda: make(source))
    for _ in range(2):
        exec(write, {"frame": cached(), "source": source})
    pd.testing.assert_frame_equal(cached(), make(np.arange(2.0)))
    assert (cached().attrs, cached.stats().misses) == ({"notes": []}, 1)


def test_a_frame_is_keyed_without_the_private_shortcut():
    class Public(pd.DataFrame):
        _iter_column_arrays = property()  # Reading it raises AttributeError.

    assert_keyed_apart(lambda: [Public({"x": [1], "y": [y]}) for y in (1, 2, "a")])
