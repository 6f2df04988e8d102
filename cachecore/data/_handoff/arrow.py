"""The sources that read Arrow data.

Loading a pickle needs their tags, so this module is always imported, and pyarrow only when used.
"""

import bisect
import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import xxhash

from cachecore._base.checks import wrong_type
from cachecore.data._failures import as_ending_pass, as_unignorable, ends_pass
from cachecore.data._handoff import arrow_checks
from cachecore.data._handoff.sequence import ByIndex
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader, fingerprint
from cachecore.data._stages.single_pass import SinglePass
from cachecore.data._stages.stage import UNKNOWN, PythonStage, Stage, Values
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
)

_BATCH_ROWS = 4096
_CHECKED_ROWS = 8


def arrow_stage(source: Any, name: str | None) -> Stage:
    """The kind of source that suits this kind of data."""
    import pyarrow as pa

    if isinstance(source, str | bytes | os.PathLike):
        from cachecore.data._handoff.parquet import parquet_dataset

        source = parquet_dataset(source)
    if isinstance(source, pa.RecordBatch):
        source = pa.Table.from_batches([source])
    if isinstance(source, pa.Table):
        return ArrowTable(source, name)
    # Whoever has one of its datasets has imported this module, which some builds lack.
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets and isinstance(source, datasets.Dataset | datasets.Scanner):
        if isinstance(source, datasets.FileSystemDataset):
            if arrow_checks.is_csv(source.format):
                arrow_checks.check_csv(source.format, source.schema)
            try:
                files = list(source.get_fragments())
            except ValueError:  # It has a filter, which its files would not apply.
                paths = source.files if source.filesystem else []
                files = [source.format.make_fragment(path, source.filesystem) for path in paths]
                for file in files[1:]:
                    arrow_checks.check_columns(file, files[0], source.schema)
            else:
                return ArrowFiles(files, source.schema, name)
        return ArrowStream(source, name)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowStream(source, name)
    raise wrong_type("source", "a path, a table, a pyarrow dataset or an Arrow stream", source)


def _row_opener(schema: Any) -> Callable[[list[Any]], Callable[[int], Any]]:
    from cachecore.data._handoff.arrow_values import row_opener

    return row_opener(schema)


def _row_spec(schema: Any) -> Any:
    from cachecore.data._handoff.arrow_specs import row_spec

    return row_spec(schema)


def _row_fingerprint(row_at: Callable[[int], Any], index: int) -> int:
    with contextlib.suppress(InvalidArgumentError):  # That error takes the row's place.
        return fingerprint(row_at(index))
    return 0


class ArrowTable(ByIndex, tag="arrow_table"):
    operation = "from_arrow"
    fields = ("table",)
    decides_order = ("length", "columns")

    table: Any
    batches: list[Any]
    starts: list[int]
    open_rows: Callable[[list[Any]], Callable[[int], Any]]
    opened: dict[int, Callable[[int], Any]]  # by batch; threads that race store equal values

    def __init__(self, table: Any, name: str | None) -> None:
        self.define((), name, **self.load({"table": table}))

    @classmethod
    def load(cls, fields: Values) -> Values:
        table = fields["table"]
        batches = table.to_batches()
        return {
            "table": table,
            "length": table.num_rows,
            "columns": table.schema.names,
            "workers": 0,
            "batches": batches,
            "starts": [0, *itertools.accumulate(batch.num_rows for batch in batches)],
            "open_rows": _row_opener(table.schema),
            "opened": {},
        }

    def compute_spec(self, inputs: list[Any]) -> Any:
        return _row_spec(self.table.schema)

    def content_fingerprint(self) -> int:
        rows = range(0, self.length, self.length // _CHECKED_ROWS + 1)
        return fingerprint([_row_fingerprint(self.element_at, row) for row in rows])

    def element_at(self, index: int) -> Any:
        batch = bisect.bisect(self.starts, index) - 1
        if batch not in self.opened:
            self.opened[batch] = self.open_rows(self.batches[batch].columns)
        return self.opened[batch](index - self.starts[batch])


class _ArrowParts(PythonStage):
    """Rows that are read in order, from one part after another. A state is a part and a row."""

    operation = "from_arrow"
    holds_values = False

    def count_parts(self) -> int:
        return 1

    def read_part(self, part: int, row: int) -> Iterator[Any]:
        """Record batches, and integers for rows that were left out because they precede `row`."""
        raise NotImplementedError

    class Reader(PythonReader):
        row_at: Callable[[int], Any]

        def __init__(self, stage: "_ArrowParts") -> None:
            self.stage, self.part, self.row = stage, 0, 0
            self.batches: Iterator[Any] | None = None
            self.start = self.stop = 0  # the rows of the part that `row_at` has
            self.last: int | None = None  # from a state, the fingerprint of the row before `row`

        def read(self) -> Any:
            while self.row >= self.stop:
                if self.part == self.stage.count_parts():
                    return END_OF_SEQUENCE
                self.check_interrupts()
                try:
                    self.next_batch()
                except Exception as error:  # Arrow cannot go on after one.
                    if self.stop < self.row or ends_pass(error) or not isinstance(error, OpError):
                        raise as_ending_pass(error) from error.__cause__
                    self.next_part()
                    raise
            try:
                element = self.row_at(self.row - self.start)
            except Exception:
                self.row += 1
                raise
            self.row += 1
            return element

        def next_batch(self) -> None:
            # Ctrl-C may end the generator, so then the part is opened anew and read from `row`.
            batches, self.batches = self.batches, None
            if batches is None:
                self.last = self.last_fingerprint()
                batches, self.stop = self.stage.read_part(self.part, max(self.row - 1, 0)), 0
            if (batch := next(batches, None)) is None:
                if self.stop < self.row:
                    raise DataLossError(f"{self.stage.label} has fewer rows than a state had read")
                self.next_part()
                return
            stop = self.stop + (batch if isinstance(batch, int) else batch.num_rows)
            if stop > self.stop and stop >= self.row:
                row_at = _row_opener(batch.schema)(batch.columns)
                is_checked = self.stop < self.row and self.last is not None
                if is_checked and _row_fingerprint(row_at, self.row - 1 - self.stop) != self.last:
                    raise DataLossError(
                        f"{self.stage.label} has other rows than when the state was saved: "
                        "restore its data, or start over"
                    )
                self.last = self.last_fingerprint()
                self.row_at, self.start = row_at, self.stop
            self.batches, self.stop = batches, stop

        def last_fingerprint(self) -> int | None:
            if self.start < self.row <= self.stop:
                return _row_fingerprint(self.row_at, self.row - 1 - self.start)
            return self.last

        def next_part(self) -> None:
            self.batches, self.part, self.last = None, self.part + 1, None
            self.row = self.start = self.stop = 0

        def save(self) -> Values:
            return {"part": self.part, "row": self.row, "last": self.last_fingerprint()}

        def restore(self, state: Values) -> None:
            self.part, self.row, self.last = state["part"], state["row"], state.get("last")

        def close(self) -> None:
            self.batches = None


class ArrowFiles(_ArrowParts, tag="arrow_files"):
    fields = ("files", "schema")

    files: list[Any]  # pyarrow's fragments
    schema: Any

    def __init__(self, files: list[Any], schema: Any, name: str | None) -> None:
        _row_opener(schema)
        self.define((), name, files=files, schema=schema)

    def compute_cardinality(self) -> int:
        # Parquet tells it in its footer. Counting the rows of a CSV file takes reading them.
        total = 0
        for file in self.files:
            if not _is_parquet(file):
                return UNKNOWN
            try:
                total += sum(group.num_rows for group in file.row_groups)
            except (OSError, ValueError):  # The error comes again, in its place among the rows.
                return UNKNOWN
        return total

    def compute_spec(self, inputs: list[Any]) -> Any:
        return _row_spec(self.schema)

    def order_arguments(self) -> Values:
        paths = "\0".join(file.path for file in self.files).encode(errors="surrogatepass")
        return {"columns": self.schema.names, "files": xxhash.xxh3_64_hexdigest(paths)}

    def describe(self) -> Values:
        return {**super().describe(), "paths": [file.path for file in self.files]}

    def count_parts(self) -> int:
        return len(self.files)

    def read_part(self, part: int, row: int) -> Iterator[Any]:
        file = self.files[part]
        try:
            if _is_parquet(file):
                arrow_checks.check_footer(file)
            if part:
                arrow_checks.check_columns(file, self.files[0], self.schema)
            # A row group at a time, since a scan reads ahead far more than we want in memory.
            for piece in file.split_by_row_group() if _is_parquet(file) else [file]:
                count = piece.row_groups[0].num_rows if piece is not file else None
                if count is not None and count <= row:
                    yield count
                else:
                    yield from piece.to_batches(
                        self.schema, batch_size=_BATCH_ROWS, batch_readahead=1, use_threads=False
                    )
                row -= count or 0
        except FileNotFoundError as error:
            raise NotFoundError(f"there is no file {file.path}") from error
        except (OSError, ValueError) as error:  # Arrow reports much damage as an OSError.
            if getattr(error, "errno", None) or isinstance(error, OpError):
                raise
            if advice := arrow_checks.advice_for(error, file, self.schema):
                message = f"cannot read {file.path}: {error}: {advice}"
                raise as_unignorable(DataLossError(message)) from error
            raise DataLossError(f"cannot read {file.path}: {error}") from error


def _is_parquet(file: Any) -> bool:
    return hasattr(type(file), "row_groups")


def _lazily(batches: SinglePass) -> Iterator[Any]:
    yield from batches


class ArrowStream(_ArrowParts, tag="arrow_stream"):
    fields = ("sources", "single_pass")

    sources: list[Any]  # the source, until a pass takes one that is good for a single pass
    single_pass: bool

    def __init__(self, source: Any, name: str | None) -> None:
        single_pass = hasattr(source, "read_next_batch") or isinstance(source, Iterator)
        self.define((), name, sources=[source], single_pass=single_pass)

    def for_peeking(self) -> Stage:
        if not (self.single_pass and self.sources):
            return self
        import pyarrow as pa

        reader: Any = self.read_part(0, 0)
        once = SinglePass([reader])
        self.sources.append(pa.RecordBatchReader.from_batches(reader.schema, _lazily(once)))
        return ArrowStream(pa.RecordBatchReader.from_batches(reader.schema, once.preview()), None)

    def read_part(self, part: int, row: int) -> Iterator[Any]:
        import pyarrow as pa

        try:
            source = self.sources.pop() if self.single_pass else self.sources[0]
        except IndexError:
            raise FailedPreconditionError(
                "an Arrow reader can be read only once: give from_arrow a table or a dataset"
            ) from None
        batches: Iterable[Any]
        if isinstance(source, pa.RecordBatchReader):
            batches = source
        elif hasattr(source, "__arrow_c_stream__"):
            batches = pa.RecordBatchReader.from_stream(source)
        else:
            batches = _scanned(source.scanner() if hasattr(source, "scanner") else source)
        return iter(batches)


def _scanned(scanner: Any) -> Iterator[Any]:
    """A scanner tells the format of its files only with their rows."""
    for number, (batch, file) in enumerate(scanner.scan_batches()):
        if not number and arrow_checks.is_csv(getattr(file, "format", None)):
            try:
                arrow_checks.check_csv(file.format, batch.schema)
            except InvalidArgumentError as error:
                raise as_ending_pass(error) from None
        yield batch
