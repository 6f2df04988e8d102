"""Files that pyarrow reads without complaint, but not as they were meant."""

import contextlib
from typing import Any

from cachecore.data._failures import as_ending_pass
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

_DELIMITERS = ",;\t|"
_PANDAS_INDEX = "__index_level_"  # pandas writes it to some files and not to others


def is_csv(format: Any) -> bool:
    return type(format).__name__ == "CsvFileFormat"


def check_csv(format: Any, schema: Any) -> None:
    """Raises if the columns that were inferred show that an option is missing."""
    declared = format.default_fragment_scan_options.convert_options.column_types
    try:
        fields = [(field.name, field.type) for field in schema]
    except UnicodeDecodeError:
        raise _not_utf8("the header") from None
    for name, kind in fields:
        if str(kind) == "binary" and name not in declared:
            raise _not_utf8(f"the column {name!r}")
    if len(fields) == 1 and fields[0][0] not in declared:
        for delimiter in _DELIMITERS:
            if delimiter in fields[0][0] and delimiter != format.parse_options.delimiter:
                raise InvalidArgumentError(
                    f"the CSV file has only the column {fields[0][0]!r}: give its CsvFileFormat "
                    f"parse_options=pyarrow.csv.ParseOptions(delimiter={delimiter!r})"
                )


def _not_utf8(part: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{part} of the CSV file is not UTF-8: give its CsvFileFormat read_options="
        "pyarrow.csv.ReadOptions(encoding=...), such as 'cp1252' or 'utf-16'"
    )


def advice_for(error: Exception, file: Any, schema: Any) -> str | None:
    """The way to read a file's remaining rows, or None if it is damaged."""
    if not is_csv(file.format):
        with contextlib.suppress(OSError, ValueError):
            types = dict(zip(schema.names, schema.types, strict=True))
            if any(
                types.get(field.name, field.type) != field.type for field in file.physical_schema
            ):
                return "its types are not those of the first file, so give the dataset a schema"
        return None
    if "conversion error" in str(error) and "UTF8" not in str(error):
        return (
            "types are inferred from the first rows, so give its CsvFileFormat "
            "convert_options=pyarrow.csv.ConvertOptions(column_types=...)"
        )
    return (
        "see delimiter, newlines_in_values and invalid_row_handler of pyarrow.csv.ParseOptions, "
        "and encoding of ReadOptions"
    )


def check_columns(file: Any, first: Any, schema: Any) -> None:
    """A dataset takes its columns from its first file, unless the user has chosen among those."""
    try:
        names = [name for name in file.physical_schema.names if not name.startswith(_PANDAS_INDEX)]
        extra = [name for name in names if name not in schema.names]
        is_chosen = extra and not set(first.physical_schema.names) <= set(schema.names)
    except (OSError, ValueError):  # The error comes again, in its place among the rows.
        return
    if extra and not is_chosen:
        message = (
            f"{file.path} has the columns {extra}, which the first file lacks: give the dataset a "
            "schema with all of them, or choose columns with its scanner(columns=...)"
        )
        raise as_ending_pass(InvalidArgumentError(message))


def check_footer(file: Any) -> None:
    """A Parquet fragment keeps the footer that it first read, and the length was taken from it."""
    if file.filesystem is not None:
        now = file.format.make_fragment(file.path, file.filesystem)
        # One from a `_metadata` file has the footer of all the files.
        if not (now.metadata.equals(file.metadata) or _row_groups(file) <= _row_groups(now)):
            message = (
                f"{file.path} has been rewritten: make the pyarrow dataset and from_arrow anew"
            )
            raise as_ending_pass(FailedPreconditionError(message))


def _row_groups(file: Any) -> set[str]:
    groups = [group.metadata for group in file.row_groups]
    columns = [group.column(place) for group in groups for place in range(group.num_columns)]
    return {repr({**column.to_dict(), "file_path": None}) for column in columns}
