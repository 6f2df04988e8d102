"""Arrow's arrays, tables and types. They never change, but may look into an array that does."""

import io
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cachecore._core import Unkeyable, digest_of_bytes, new_hasher
from cachecore._libraries._exact import holds
from cachecore._libraries.rules import Rules
from cachecore.errors import InvalidArgumentError

_DATA = (pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table)

# Each has an `==` that overlooks metadata, the names of inner fields, or the sign of a zero.
_DESCRIPTIONS: dict[type, Callable[[Any], Any]] = {
    pa.Schema: lambda schema: schema.serialize().to_pybytes(),
    pa.Field: lambda field: pa.schema([field]),
    pa.DataType: lambda kind: pa.field("", kind),
    pa.Scalar: lambda scalar: pa.repeat(scalar, 1),
}


def rules(cls: type) -> Rules | None:
    if issubclass(cls, _DATA):
        is_table = issubclass(cls, pa.RecordBatch | pa.Table)
        return Rules(
            key=_data_key,
            is_immutable=True,
            unshare=_copy,
            buffers=_buffers,
            as_array=_table_as_array if is_table else _column_as_array,
        )
    if issubclass(cls, pa.Buffer):
        return Rules(key=_buffer_key, unshare=_copy, buffers=_buffers)
    for base, key in _DESCRIPTIONS.items():
        if issubclass(cls, base):
            return Rules(key=_or_unkeyable(key), falls_back=True, is_immutable=True)
    return None


def _or_unkeyable(key: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        try:
            return key(value)
        except pa.ArrowException as error:
            raise Unkeyable(value, f"Arrow can't write down ({error})") from None

    return checked


class _Digester(io.RawIOBase):
    """A file that keeps only the digest of what is written to it."""

    def __init__(self) -> None:
        self.hasher = new_hasher()

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self.hasher.update(piece)
        return len(piece)


def _check_on_cpu(value: Any) -> None:
    if not getattr(value, "is_cpu", True):
        raise Unkeyable(value, "is not on the CPU")


def _buffer_key(buffer: Any) -> bytes:
    _check_on_cpu(buffer)
    return digest_of_bytes(buffer)


@_or_unkeyable
def _data_key(data: Any) -> tuple[Any, ...]:
    # Arrow's stream format has the types, the metadata and only the rows that a slice shows.
    _check_on_cpu(data)
    table = data if isinstance(data, pa.RecordBatch | pa.Table) else pa.table([data], [""])
    file = _Digester()
    with pa.ipc.new_stream(file, table.schema) as stream:
        stream.write(table)
    return file.hasher.digest(), len(data), [len(array) for array in _arrays(data)]


def _arrays(data: Any) -> Iterator[Any]:
    if isinstance(data, pa.Array):
        yield data
    else:
        for part in data.chunks if isinstance(data, pa.ChunkedArray) else data.columns:
            yield from _arrays(part)


def _copy(data: Any) -> Any:
    return pickle.loads(pickle.dumps(data, protocol=4))  # Protocol 5 would lend the buffers.


def _buffers(data: Any) -> Iterator[tuple[int, int]]:
    if isinstance(data, pa.Buffer):
        yield data.address, data.size
        return
    for array in _arrays(data):
        yield from ((part.address, part.size) for part in array.buffers() if part is not None)
        if isinstance(array, pa.DictionaryArray):
            yield from _buffers(array.dictionary)


def _column_as_array(column: Any) -> Any:
    """An array or chunked array as NumPy would have it, or else as exact objects."""
    if pa.types.is_dictionary(column.type):
        # pyarrow fills the gaps of a chunked one with values from its dictionary.
        column = pa.chunked_array(
            [chunk.dictionary_decode() for chunk in _arrays(column)], column.type.value_type
        )
    if _changes_in_numpy(column):
        return np.fromiter(column.to_pylist(), object, len(column))
    return np.asarray(column)


def _changes_in_numpy(array: Any, as_objects: bool = False) -> bool:
    """Integers with gaps become floats, times lose their zone, and nanoseconds their type."""
    kind = array.type
    if pa.types.is_integer(kind):
        return array.null_count > 0 and not holds(np.dtype(float), np.asarray(array.drop_null()))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return getattr(kind, "tz", None) is not None or (as_objects and kind.unit == "ns")
    if pa.types.is_dictionary(kind):
        return True
    if pa.types.is_struct(kind):
        return any(_changes_in_numpy(field, True) for field in array.flatten())
    items = [chunk.values for chunk in _arrays(array) if hasattr(chunk, "values")]
    return bool(items) and _changes_in_numpy(pa.chunked_array(items))


def _table_as_array(table: Any) -> Any:
    """The rows of a table or record batch, in the common dtype of its columns."""
    columns = [_column_as_array(column) for column in table.columns]
    if not columns:
        return np.asarray(table)
    kinds = {column.dtype.kind for column in columns}
    is_mixed = len(kinds) > 1 and not kinds <= set("biuf")
    dtype = np.dtype(object) if is_mixed else np.result_type(*[c.dtype for c in columns])
    rows = np.empty((len(table), len(columns)), dtype)
    for position, column in enumerate(columns):
        if dtype.kind == "O" and column.dtype.kind in "Mm":
            column = np.fromiter(column, object, len(column))  # or they would be bare integers
        elif not holds(dtype, column):
            raise InvalidArgumentError(
                f"the column {table.schema.names[position]!r} would change in rows of {dtype}: "
                "use table.to_pydict(), in which each column keeps its type"
            )
        rows[:, position] = column
    return rows
