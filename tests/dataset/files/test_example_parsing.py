"""Writing and parsing Examples, beyond the recorded results of `programs.py`."""

import doctest
import pickle

import numpy as np
import pytest
from dataset.files.file_support import example, field, plain
from hypothesis import given
from hypothesis import strategies as st
from support import on_threads

from cachecore.data import Dataset, io
from cachecore.data.io import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from cachecore.errors import InvalidArgumentError

VALUES = {
    np.int64: st.integers(-(2**63), 2**63 - 1),
    np.float32: st.floats(width=32),
    object: st.binary(max_size=200),
}


def parse_one(record, feature):
    return io.parse_single_example(record, {"x": feature})["x"]


@given(st.data(), st.dictionaries(st.text(max_size=3), st.sampled_from(list(VALUES)), min_size=1))
def test_what_is_written_is_parsed(data, dtypes):
    lists = {name: st.lists(VALUES[dtype], max_size=4) for name, dtype in dtypes.items()}
    rows = data.draw(st.lists(st.fixed_dictionaries(lists), max_size=3))
    features = {name: VarLenFeature(dtype) for name, dtype in dtypes.items()}
    parsed = io.parse_example([io.serialize_example(row) for row in rows], features)
    expected = {name: [np.array(row[name], dtypes[name]) for row in rows] for name in dtypes}
    assert plain(parsed) == plain(expected)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (True, np.int64, [1]),
        (-(2**63), np.int64, [-(2**63)]),
        (np.uint8(200), np.int64, [200]),
        (np.arange(6, dtype=">u2").reshape(2, 3).T, np.int64, [0, 3, 1, 4, 2, 5]),
        (range(2), np.int64, [0, 1]),
        ((1, 2.5), np.float32, [1, 2.5]),
        (0.1, np.float32, [np.float32(0.1)]),
        (-np.inf, np.float32, [-np.inf]),
        (np.float16(2), np.float32, [2]),
        (["é", b"\0"], bytes, ["é".encode(), b"\0"]),
        (np.array(["ab", "c"]), bytes, [b"ab", b"c"]),
        (bytearray(b"ab"), bytes, [b"ab"]),
        (np.bytes_(b"a\0"), bytes, [b"a\0"]),
        ([], bytes, []),
    ],
)
def test_a_value_is_stored_as_its_kind(value, dtype, expected):
    assert parse_one(io.serialize_example({"x": value}), VarLenFeature(dtype)).tolist() == expected


@pytest.mark.parametrize(
    ("value", "error"),
    [
        *[(it, TypeError) for it in (None, 1j, {"a": 1}, np.datetime64(0, "s"), np.ma.masked)],
        *[(it, InvalidArgumentError) for it in (2**63, 2**64, np.uint64(2**63), 1e39, [-1e39])],
        *[(it, InvalidArgumentError) for it in ([1, "a"], [[1], [2, 3]])],
    ],
)
def test_a_value_that_an_example_cannot_hold_is_refused(value, error):
    with pytest.raises(error, match="the value of the feature 'x'"):
        io.serialize_example({"x": value})


def test_equal_values_give_equal_bytes():
    assert io.serialize_example({"a": 1, "b": 2}) == io.serialize_example({"b": [2], "a": [1]})


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (FixedLenFeature([], np.int64), "'x' has 2 values in record 1 .* shape \\[\\] needs 1"),
        (FixedLenSequenceFeature([2], "int64", True), "has 1 values .* needs a multiple of 2"),
        (VarLenFeature(bytes), "'x' holds int64 in record 0 of the batch, but bytes was asked"),
    ],
)
def test_a_feature_that_does_not_fit_is_named_with_its_record(feature, message):
    records = [io.serialize_example({"x": values}) for values in ([1], [1, 2])]
    with pytest.raises(InvalidArgumentError, match=message):
        io.parse_example(records, {"x": feature})


def test_a_missing_feature_is_named_with_the_name_of_its_example():
    records = [io.serialize_example({"x": 1}), b""]
    with pytest.raises(InvalidArgumentError, match=r"'x' is missing from record 1 .*\('b'\)"):
        io.parse_example(records, {"x": FixedLenFeature([], np.int64)}, ["a", "b"])
    with pytest.raises(InvalidArgumentError, match="1 example_names for 2 records"):
        io.parse_example(records, {"x": VarLenFeature(np.int64)}, ["a"])


@pytest.mark.parametrize(
    ("feature", "error", "message"),
    [
        (np.int64, TypeError, "must be a FixedLenFeature"),
        (VarLenFeature(np.int32), InvalidArgumentError, "int64, float32 or bytes, not int32"),
        (VarLenFeature(float), InvalidArgumentError, "not float64"),
        (VarLenFeature("nonsense"), TypeError, "dtype"),
        (FixedLenFeature([None], bytes), InvalidArgumentError, "use FixedLenSequenceFeature"),
        (FixedLenFeature(None, bytes), InvalidArgumentError, "positive sizes"),
        (FixedLenFeature([0], bytes), InvalidArgumentError, "positive sizes"),
        (FixedLenFeature([2**40] * 2, bytes), InvalidArgumentError, "at most"),
        (FixedLenFeature([1] * 31, bytes), InvalidArgumentError, "at most 30 dimensions"),
        (FixedLenFeature([2], np.int64, 3), InvalidArgumentError, "has 1 values, and needs 2"),
        (FixedLenFeature([], np.int64, 1.5), TypeError, "default_value .* of int64, not float64"),
        (FixedLenFeature([], bytes, 0), TypeError, "default_value"),
        (FixedLenFeature([], np.float32, b""), TypeError, "default_value"),
        (FixedLenSequenceFeature([], bytes), InvalidArgumentError, "allow_missing=True"),
        (FixedLenSequenceFeature([2], "int64", True, [1, 2]), InvalidArgumentError, "needs 1"),
    ],
)
def test_a_bad_description_is_named_even_if_no_record_needs_it(feature, error, message):
    with pytest.raises(error, match=message) as caught:
        io.parse_example([], {"x": feature})
    assert "the feature 'x'" in str(caught.value)


@pytest.mark.parametrize(
    ("serialized", "features", "error", "message"),
    [
        ("text", {"x": VarLenFeature(bytes)}, TypeError, "must be bytes, not str"),
        ([b""], {"x": VarLenFeature(bytes)}, InvalidArgumentError, "use parse_example"),
        (b"", {}, InvalidArgumentError, "at least one feature"),
        (b"", {1: VarLenFeature(bytes)}, TypeError, "name of a feature"),
        (b"", ["x"], TypeError, "features must be a mapping"),
    ],
)
def test_other_bad_arguments_are_named(serialized, features, error, message):
    with pytest.raises(error, match=message):
        io.parse_single_example(serialized, features)


@pytest.mark.parametrize(
    "spell", [bytearray, memoryview, np.bytes_, lambda record: np.array(record, object)]
)
def test_a_record_may_be_any_bytes(spell):
    record = io.serialize_example({"x": 0})
    assert record.endswith(b"\0")
    assert parse_one(spell(record), FixedLenFeature([], np.int64)) == 0


@pytest.mark.parametrize(
    "record",
    [
        b"junk",
        b"\0\0",
        io.serialize_example({"x": 1})[:-1],
        b"\x0a" + b"\xff" * 9 + b"\x01",
        example(x=field(3, field(1, b"\x80"))),
        example(x=field(3, field(1, b"\x80" * 10 + b"\0"))),
        example(x=field(3, b"\x0d\0\0\0\0")),
        example(x=field(3) + field(3)),
    ],
)
def test_a_malformed_record_is_refused(record):
    with pytest.raises(InvalidArgumentError, match=r"not a serialized Example|'x' is malformed"):
        parse_one(record, VarLenFeature(np.int64))


def test_any_valid_encoding_is_read():
    unknown = field(9, b"?") + b"\x50\x01" + b"\x59" + bytes(8)
    values = field(1, b"\1\2") + unknown + b"\x08\x03" + field(1, b"\4")
    entry = field(2, unknown, field(3, values)) + unknown + field(1, b"x")
    record = unknown + field(1, unknown, field(1, entry))
    assert parse_one(record, VarLenFeature(np.int64)).tolist() == [1, 2, 3, 4]


def test_a_later_entry_without_a_list_counts_as_in_tensorflows_parse_example():
    record = io.serialize_example({"x": 7}) + example(x=b"")
    assert parse_one(record, VarLenFeature(np.int64)).tolist() == []
    assert parse_one(record, FixedLenFeature([], np.int64, 0)) == 7


def test_results_share_no_memory_with_a_default():
    feature = FixedLenFeature([2], np.int64, np.array([1, 2]))
    parse_one(b"", feature)[:] = 0
    assert parse_one(b"", feature).tolist() == [1, 2]


def test_threads_parse_large_batches_of_many_features_at_once():
    names = [f"feature {number}" for number in range(300)]
    records = [
        io.serialize_example({name: [row, n] for n, name in enumerate(names)}) for row in range(9)
    ]
    features = {name: FixedLenFeature([2], np.int64) for name in reversed(names)}
    expected = {name: [[row, n] for row in range(9)] for n, name in enumerate(names)}
    for parsed in on_threads(4, lambda _: io.parse_example(records, features)):
        assert {name: values.tolist() for name, values in parsed.items()} == expected


def test_parsing_before_and_after_batching_agree():
    records = [io.serialize_example({"n": n, "s": b"a" * n, "v": [0.5] * n}) for n in range(5)]
    features = {
        "n": FixedLenFeature([], np.int64),
        "s": FixedLenFeature([], bytes),
        "v": FixedLenSequenceFeature([], np.float32, allow_missing=True),
    }
    dataset = Dataset.from_iterable(records)
    early = dataset.map(lambda record: io.parse_single_example(record, features)).padded_batch(2)
    late = dataset.batch(2).map(lambda batch: io.parse_example(batch, features))
    assert plain(list(early)) == plain(list(late))


def test_a_feature_pickles_by_its_public_name():
    pickled = pickle.dumps(feature := FixedLenFeature([2], np.int64))
    assert b"cachecore.data.io" in pickled and pickle.loads(pickled) == feature


def test_the_examples_in_the_docstrings_give_what_they_show():
    outcome = doctest.testmod(io, extraglobs={"np": np}, verbose=False)
    assert outcome.attempted and not outcome.failed
