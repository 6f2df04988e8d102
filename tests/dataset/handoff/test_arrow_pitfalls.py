"""Gaps, and files that Arrow would misread or cut short without a word."""

import itertools

import numpy as np
import pytest

from cachecore.data import Dataset
from cachecore.errors import DataLossError, FailedPreconditionError, InvalidArgumentError

pa = pytest.importorskip("pyarrow")
csv, datasets, parquet = map(
    pytest.importorskip, ["pyarrow.csv", "pyarrow.dataset", "pyarrow.parquet"]
)


def test_gaps_in_floats_and_times_keep_the_dtype_of_the_spec():
    table = pa.table(
        {
            "x": pa.array([None, 1], pa.float32()),
            "xs": pa.array([[None, 2], [3, 4]], pa.list_(pa.float64())),
            "at": pa.array([None, 5], pa.timestamp("s")),
        }
    )
    batches = Dataset.from_arrow(table).batch(2)
    (batch,) = batches
    assert all(spec.is_compatible_with(batch[name]) for name, spec in batches.element_spec.items())
    np.testing.assert_equal(batch["x"], [np.nan, 1])
    np.testing.assert_equal(batch["xs"], [[np.nan, 2], [3, 4]])
    assert np.isnat(batch["at"]).tolist() == [True, False]


def test_timestamp_beyond_python_names_its_column():
    table = pa.table({"until": pa.array([2**40, 0], pa.timestamp("s", "UTC"))})
    with pytest.raises(InvalidArgumentError, match="column 'until'"):
        list(Dataset.from_arrow(table))
    assert len(list(Dataset.from_arrow(table).ignore_errors())) == 1


def rows_of(path, **options):
    return Dataset.from_arrow(datasets.dataset(path, format=datasets.CsvFileFormat(**options)))


@pytest.mark.parametrize("delimiter", ";\t|")
def test_another_delimiter_is_refused_with_its_option(delimiter, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"a{delimiter}b\n1{delimiter}2\n")
    with pytest.raises(InvalidArgumentError, match=r"ParseOptions\(delimiter=") as refusal:
        rows_of(path)
    assert repr(delimiter) in str(refusal.value)
    assert list(rows_of(path, parse_options=csv.ParseOptions(delimiter=delimiter))) == [
        {"a": 1, "b": 2}
    ]


@pytest.mark.parametrize("text", ["a\ncafé\n", "café\n1\n"])
def test_another_encoding_is_refused_with_its_option(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text, "cp1252")
    with pytest.raises(InvalidArgumentError, match=r"ReadOptions\(encoding="):
        rows_of(path)
    with pytest.raises(InvalidArgumentError, match=r"ReadOptions\(encoding="):
        list(Dataset.from_arrow(datasets.dataset(path, format="csv").scanner()).ignore_errors())
    (row,) = rows_of(path, read_options=csv.ReadOptions(encoding="cp1252"))
    assert "café" in (*row, *row.values())


@pytest.mark.parametrize("is_filtered", [False, True])
def test_type_that_changes_late_is_not_ignored(is_filtered, tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n" + "1,\n" * 99 + "2,x\n3,\n")
    options = {"read_options": csv.ReadOptions(block_size=64)}
    source = datasets.dataset(path, format=datasets.CsvFileFormat(**options))
    source = source.filter(datasets.field("a") > 0) if is_filtered else source
    with pytest.raises(ValueError if is_filtered else DataLossError, match="CSV conversion"):
        list(Dataset.from_arrow(source).ignore_errors())
    options["convert_options"] = csv.ConvertOptions(column_types={"b": pa.string()})
    assert len(list(rows_of(path, **options))) == 101


@pytest.mark.parametrize("is_filtered", [False, True])
def test_column_that_the_first_file_lacks_is_refused(is_filtered, tmp_path):
    parquet.write_table(pa.table({"x": [1], "z": [0]}), tmp_path / "a.parquet")
    parquet.write_table(pa.table({"x": [2], "y": [3], "z": [0]}), tmp_path / "b.parquet")
    source = datasets.dataset(tmp_path)
    source = source.filter(datasets.field("x") > 0) if is_filtered else source
    with pytest.raises(InvalidArgumentError, match=r"b.parquet has the columns \['y'\]"):
        list(Dataset.from_arrow(source).ignore_errors())
    for names, expected in [("xyz", [(1, None, 0), (2, 3, 0)]), ("x", [(1,), (2,)])]:
        chosen = datasets.dataset(tmp_path, pa.schema([(name, pa.int64()) for name in names]))
        assert [tuple(row.values()) for row in Dataset.from_arrow(chosen)] == expected


def test_later_file_of_another_type_is_not_ignored(tmp_path):
    parquet.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    parquet.write_table(pa.table({"x": [2.5]}), tmp_path / "b.parquet")
    with pytest.raises(DataLossError, match="give the dataset a schema"):
        list(Dataset.from_arrow(datasets.dataset(tmp_path)).ignore_errors())


def test_file_that_was_rewritten_is_refused(tmp_path):
    parquet.write_table(pa.table({"x": range(3)}), path := tmp_path / "a.parquet")
    rows = Dataset.from_arrow(datasets.dataset(path))
    parquet.write_table(pa.table({"x": range(10, 15)}), path)
    with pytest.raises(FailedPreconditionError, match="has been rewritten"):
        list(rows.ignore_errors())


@pytest.mark.parametrize("done", [3, 4])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_state_is_refused_on_other_rows(format, done, tmp_path):
    def rows(numbers):
        table, path = pa.table({"x": numbers}), tmp_path / "rows"
        csv.write_csv(table, path) if format == "csv" else parquet.write_table(table, path, 4)
        return iter(Dataset.from_arrow(datasets.dataset(path, format=format)).ignore_errors())

    first = rows(range(9))
    list(itertools.islice(first, done))
    state, other = first.state_dict(), rows(range(1, 10))
    other.load_state_dict(state)
    with pytest.raises(DataLossError, match="other rows"):
        next(other)
    same = rows(range(9))
    same.load_state_dict(other.state_dict())
    assert [row["x"] for row in same] == list(range(done, 9))


def test_folder_is_read_through_its_metadata_file(tmp_path):
    table, footers = pa.table({"x": range(6), "part": [0, 1] * 3}), []
    parquet.write_to_dataset(table, tmp_path, ["part"], metadata_collector=footers)
    parquet.write_metadata(table.drop(["part"]).schema, tmp_path / "_metadata", footers)
    for source in (datasets.parquet_dataset(tmp_path / "_metadata"), datasets.dataset(tmp_path)):
        assert sorted(row["x"] for row in Dataset.from_arrow(source)) == list(range(6))
    parquet.write_table(pa.table({"x": [7, 8, 9]}), source.files[0])
    with pytest.raises(FailedPreconditionError, match="has been rewritten"):
        list(Dataset.from_arrow(datasets.parquet_dataset(tmp_path / "_metadata")))


@pytest.mark.parametrize("schema", [None, pa.schema([("x", pa.int64())])])
def test_index_that_pandas_wrote_to_a_later_file_is_no_missing_column(schema, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"x": range(4)})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.iloc[[3, 0, 1]].to_parquet(tmp_path / "b.parquet")
    rows = Dataset.from_arrow(datasets.dataset(tmp_path, schema))
    assert [row["x"] for row in rows] == [0, 1, 2, 3, 3, 0, 1]
