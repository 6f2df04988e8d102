"""Dataset.from_arrow."""

import datetime
import decimal
import itertools
import json
import pickle

import numpy as np
import pytest
from dataset.pipeline_support import pulls

from cachecore.data import UNKNOWN_CARDINALITY, Dataset
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)

pa = pytest.importorskip("pyarrow")
pads = pytest.importorskip("pyarrow.dataset")
csv = pytest.importorskip("pyarrow.csv")
parquet = pytest.importorskip("pyarrow.parquet")

NOON = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
POINT = pa.struct({"x": pa.int8(), "tags": pa.list_(pa.string())})
COLUMNS = [
    (pa.int64(), [2**62 + 1, -1]),
    (pa.uint64(), [2**64 - 1, 0]),
    (pa.float32(), [0.5, -2.0]),
    (pa.bool_(), [True, False]),
    (pa.string(), ["é\0", ""]),
    (pa.string_view(), ["a long text that is not inline", ""]),
    (pa.binary(2), [b"a\0", b"\0\0"]),
    (pa.null(), [None, None]),
    (pa.decimal128(5, 2), [decimal.Decimal("1.10"), decimal.Decimal(0)]),
    (pa.date32(), [NOON.date(), datetime.date(1, 1, 1)]),
    (pa.time64("us"), [NOON.time(), datetime.time(0, 0, 0, 1)]),
    (pa.timestamp("us"), [datetime.datetime(2020, 1, 1), datetime.datetime(9999, 1, 1)]),
    (pa.timestamp("s", "UTC"), [NOON, NOON]),
    (pa.duration("ms"), [datetime.timedelta(1), datetime.timedelta(0)]),
    (pa.dictionary(pa.int8(), pa.string()), ["cat", "dog"]),
    (pa.list_(pa.int64()), [[2**62 + 1, None], [1, 2, 3], []]),
    (pa.large_list(pa.bool_()), [[True, False], [None]]),
    (pa.list_view(pa.int16()), [[1, 2], [], [3]]),
    (pa.list_(pa.float32(), 2), [[1, 2], [3, 4]]),
    (pa.list_(pa.list_(pa.int8(), 2)), [[[1, 2], None], [[3, 4]]]),
    (pa.list_(pa.dictionary(pa.int8(), pa.string())), [["a", None, "b"], ["b"]]),
    (POINT, [{"x": 1, "tags": ["a", None]}, {"x": None, "tags": None}]),
    (pa.list_(POINT), [[{"x": 1, "tags": []}, None], []]),
    (pa.map_(pa.string(), pa.int8()), [[("a", 1), ("a", None)], [("b", 2)]]),
]


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def rows(source):
    return [plain(row) for row in source]


def reader_of(table):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(3))


@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
def test_values_are_arrows_own_with_nulls_slices_and_chunks(kind, values):
    gappy, full = pa.array([*values, None] * 4, kind), pa.array(values * 2, kind)
    table = pa.table({"c": pa.chunked_array([gappy[1:], full[:0], full[1:], gappy[9:], full])})
    expected = table.to_pylist()
    if pa.types.is_floating(kind):
        expected = [
            {"c": pytest.approx(np.nan, nan_ok=True)} if x["c"] is None else x for x in expected
        ]
    assert rows(Dataset.from_arrow(table)) == expected
    assert rows(Dataset.from_arrow(reader_of(table))) == expected


def test_dtypes_reach_the_batch():
    images = np.arange(12, dtype="u1").reshape(2, 2, 3)
    columns = {
        "n": pa.array([1, 2], pa.int16()),
        "when": pa.array([1, 2], pa.timestamp("ns")),
        "vector": pa.array([[1, 2], []], pa.list_(pa.float32())),
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(images),
        "turned": pa.FixedShapeTensorArray.from_numpy_ndarray(images.transpose(0, 2, 1)),
    }
    (batch,) = Dataset.from_arrow(pa.record_batch(columns)).padded_batch(2)
    assert [leaf.dtype for leaf in batch.values()] == ["i2", "M8[ns]", "f4", "u1", "u1"]
    assert batch["when"].view("i8").tolist() == [1, 2]
    assert batch["vector"].tolist() == [[1, 2], [0, 0]]
    assert np.array_equal(batch["image"], images)
    assert np.array_equal(batch["turned"], images.transpose(0, 2, 1))


def test_a_null_stays_none_in_a_batch_and_in_a_dictionary():
    words = pa.DictionaryArray.from_arrays([1, 0], ["a", None])
    (batch,) = Dataset.from_arrow(pa.table({"n": [2**62 + 1, None], "word": words})).batch(2)
    assert plain(batch) == {"n": [2**62 + 1, None], "word": [None, "a"]}


def test_writing_to_a_row_changes_no_other():
    column = pa.DictionaryArray.from_arrays([0, 0], pa.array([[0, 0]]))
    for row in Dataset.from_arrow(pa.table({"c": column})).repeat(2):
        assert not row["c"].any()
        row["c"] += 1


@pytest.mark.parametrize(
    "table",
    [
        pa.table([[1], [2]], names=["c", "c"]),
        pa.table({"c": pa.StructArray.from_arrays([[1], [2]], names=["x", "x"])}),
        pa.table({"c": pa.array([[1]], pa.list_(pa.time64("ns")))}),
        pa.table({"c": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])}),
    ],
)
def test_a_column_that_would_lose_something_is_refused_by_name(table):
    with pytest.raises(InvalidArgumentError, match="'c'"):
        Dataset.from_arrow(table)


def test_what_is_not_arrow_is_refused():
    with pytest.raises(TypeError, match="Arrow stream"):
        Dataset.from_arrow([{"x": 1}])


TABLE = pa.table({"n": range(20), "text": [f"row {n}" for n in range(20)]})


def test_from_sequence_refuses_a_table_because_its_items_are_columns():
    for source in [TABLE, *TABLE.to_batches()]:
        with pytest.raises(TypeError, match="use from_arrow"):
            Dataset.from_sequence(source)


class Exporter:
    def __arrow_c_stream__(self, requested_schema=None):
        return reader_of(TABLE).__arrow_c_stream__(requested_schema)


def files(folder, format="parquet"):
    for name, part in [("a", TABLE[:7]), ("b", TABLE[:0]), ("c", TABLE[7:])]:
        if (folder / name).exists():
            continue
        if format == "csv":
            csv.write_csv(part, folder / name)
        else:
            parquet.write_table(part, folder / name, row_group_size=3)
    return pads.dataset(folder, format=format, schema=TABLE.schema)


SOURCES = {
    "table": lambda folder: TABLE,
    "parquet": files,
    "csv": lambda folder: files(folder, "csv"),
    "in memory": lambda folder: pads.dataset(TABLE),
    "exporter": lambda folder: Exporter(),
    "scanner": lambda folder: files(folder).scanner(),
    "reader": lambda folder: reader_of(TABLE),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_resumes_at_every_row(kind, tmp_path):
    dataset = Dataset.from_arrow(SOURCES[kind](tmp_path))
    assert dataset.cardinality() == (20 if kind in ("table", "parquet") else UNKNOWN_CARDINALITY)
    iterator = iter(dataset.prefetch(2))
    for count in range(22):
        resumed = iter(Dataset.from_arrow(SOURCES[kind](tmp_path)).prefetch(0))
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert rows(resumed) == TABLE.to_pylist()[count:]
        next(iterator, None)


@pytest.mark.parametrize("kind", ["table", "parquet", "csv", "exporter"])
def test_a_pickle_gives_the_rows_in_every_pass(kind, tmp_path):
    dataset = pickle.loads(pickle.dumps(Dataset.from_arrow(SOURCES[kind](tmp_path))))
    assert rows(dataset.repeat(2)) == TABLE.to_pylist() * 2


def test_a_reader_refuses_a_second_pass():
    dataset = Dataset.from_arrow(reader_of(TABLE))
    assert len(list(dataset)) == 20
    assert pulls(dataset) == [FailedPreconditionError]


def test_partitions_and_filters_of_a_dataset_hold(tmp_path):
    table = pa.table({"n": [1, 2, 3], "part": ["x", "y", "y"]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["part"])
    source = pads.dataset(tmp_path, partitioning="hive")
    assert rows(pickle.loads(pickle.dumps(Dataset.from_arrow(source)))) == table.to_pylist()
    filtered = Dataset.from_arrow(source.filter(pads.field("n") > 2))
    assert rows(filtered) == [{"n": 3, "part": "y"}]


def test_resuming_reads_no_row_group_before_the_state(tmp_path):
    dataset = Dataset.from_arrow(files(tmp_path))
    iterator, resumed = iter(dataset), iter(dataset)
    assert len(list(itertools.islice(iterator, 4))) == 4
    with open(tmp_path / "a", "r+b") as file:
        file.write(b"\xff" * 30)
    resumed.load_state_dict(iterator.state_dict())
    assert rows(resumed) == TABLE.to_pylist()[4:]
    assert pulls(dataset.map(lambda row: row["n"])) == [DataLossError, *range(7, 20)]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_missing_or_damaged_file_is_named_and_the_others_are_read(format, tmp_path):
    source = files(tmp_path, format)
    (tmp_path / "a").unlink()
    (tmp_path / "b").write_text("n,text\n1,2,3\n")
    iterator = iter(Dataset.from_arrow(source))
    for error, name in [(NotFoundError, "a"), (DataLossError, "b")]:
        with pytest.raises(error, match=f"{tmp_path.name}/{name}"):
            next(iterator)
    assert rows(iterator) == TABLE.to_pylist()[7:]


def test_a_state_of_other_files_or_of_a_longer_stream_is_refused(tmp_path):
    state = iter(Dataset.from_arrow(files(tmp_path))).state_dict()
    with pytest.raises(InvalidArgumentError, match="from_arrow"):
        iter(Dataset.from_arrow(pads.dataset(tmp_path / "a"))).load_state_dict(state)
    iterator, shorter = (iter(Dataset.from_arrow(reader_of(t))) for t in (TABLE, TABLE[:2]))
    assert len(list(itertools.islice(iterator, 3))) == 3
    shorter.load_state_dict(iterator.state_dict())
    with pytest.raises(DataLossError, match="fewer rows"):
        next(shorter)


def write_rows(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table({"x": [2 * number, 2 * number + 1]}), folder / name)


def test_a_path_a_pattern_or_a_folder_names_parquet_files(tmp_path, monkeypatch):
    write_rows(tmp_path / "all [1]", "rows-0.parquet", "rows-1.parquet", "sub/rows-2.parquet")
    for name in "_SUCCESS", ".rows-0.parquet.crc":
        (tmp_path / "all [1]" / name).write_text("no rows")
    monkeypatch.chdir(tmp_path / "all [1]")
    for source, expected in [
        (tmp_path / "all [1]" / "rows-1.parquet", [2, 3]),
        (b"rows-*.parquet", range(4)),
        ("**/*.parquet", range(6)),
        ("**", range(6)),
        (tmp_path / "all [1]", range(6)),
    ]:
        dataset = pickle.loads(pickle.dumps(Dataset.from_arrow(source)))
        first, second = iter(dataset), iter(Dataset.from_arrow(source))
        found = [next(first)]
        second.load_state_dict(first.state_dict())
        assert [row["x"] for row in [*found, *second]] == list(expected)
        assert len(dataset) == len(expected)


def test_the_names_of_partition_folders_are_columns(tmp_path):
    write_rows(tmp_path / "run=1", "year=2023/a.parquet", "year=2024/a.parquet")
    for source in tmp_path / "run=1", tmp_path / "run=1" / "year=*" / "*.parquet":
        rows = list(pickle.loads(pickle.dumps(Dataset.from_arrow(source))))
        assert rows == [{"x": x, "year": 2023 + x // 2} for x in range(4)]


def test_a_partition_keeps_its_zeros_and_yields_to_a_column_of_the_files(tmp_path):
    write_rows(tmp_path, "zip=01067/x=9/a.parquet", "zip=10115/x=9/a.parquet")
    rows = list(Dataset.from_arrow(tmp_path))
    assert rows == [{"x": x, "zip": ["01067", "10115"][x // 2]} for x in range(4)]


def test_parquet_files_may_be_at_a_url(tmp_path):
    write_rows(tmp_path, "a.parquet", "b.parquet")
    memory, folder = pytest.importorskip("fsspec").filesystem("memory"), tmp_path.as_posix()
    memory.pipe({path.as_posix(): path.read_bytes() for path in tmp_path.iterdir()})
    for name, count in [("", 4), ("/*.parquet", 4), ("/a.parquet", 2)]:
        rows = Dataset.from_arrow(f"memory://{folder}{name}")
        assert [row["x"] for row in rows] == list(range(count))


def test_a_path_without_parquet_is_refused_at_once(tmp_path):
    for source in tmp_path, tmp_path / "missing.parquet", tmp_path / "*.parquet":
        with pytest.raises(NotFoundError, match="no Parquet file at"):
            Dataset.from_arrow(source)
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n3,4\n")
    for source in tmp_path, tmp_path / "rows.csv":
        with pytest.raises(DataLossError, match=r"rows\.csv.*format=\.\.\."):
            Dataset.from_arrow(source)
