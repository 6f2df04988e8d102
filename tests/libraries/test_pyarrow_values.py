import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_weighs

from cachecore import memoize

pa = pytest.importorskip("pyarrow")


def test_types_content_and_metadata_count():
    def make():
        table = pa.table({"a": [1, 2]})
        return [
            *map(
                pa.array, ([1, 2], [1, 3], [1, None], [1, 0], [0.0], [-0.0], [[1], [2]], [[1, 2]])
            ),
            *(pa.array([1, 2], kind) for kind in (pa.uint64(), pa.timestamp("s", "UTC"))),
            *(pa.array(texts).dictionary_encode() for texts in (["a", "b"], ["a", "c"])),
            *map(pa.chunked_array, ([[1, 2]], [[1], [2]], [[1, 2], pa.array([], pa.int64())])),
            *(table, table.rename_columns(["b"]), table.replace_schema_metadata({"k": "v"})),
            *(table.slice(1), table.slice(0, 1), table.select([]), table.slice(1).select([])),
            table.to_batches()[0],
            *(table.schema, table.schema.with_metadata({"k": "v"})),
            *(pa.list_(pa.field(name, pa.int8())) for name in "xy"),
            *map(pa.scalar, (0.0, -0.0, "a", None)),
            *map(pa.py_buffer, (b"a", b"b")),
        ]

    assert_keyed_apart(make)


def test_a_slice_counts_by_what_it_shows():
    assert_one_entry(pa.array(range(16)).slice(8), pa.array(range(8, 16)))


@pytest.mark.parametrize("function", [pa.array, lambda array: pa.table({"a": array})["a"]])
def test_a_result_does_not_share_memory_with_an_argument(function):
    argument, cached = np.zeros(2), memoize(function)
    cached(argument)
    argument += 1
    assert cached(np.zeros(2)).to_pylist() == [0, 0]


def test_callers_share_what_cannot_change():
    table = pa.table({"a": [1]})
    assert memoize(copy=True)(lambda table: table)(table) is table


def test_each_buffer_is_weighed_once():
    column = pa.array(np.zeros(10**6, "u1"))
    assert_weighs([pa.table({"a": column, "b": column}), column.slice(5, 1)], 10**6)
    assert_weighs(pa.array(["a" * 10**6]).dictionary_encode(), 10**6)
