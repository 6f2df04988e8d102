"""The pyarrow dataset that a path, a pattern or a folder of Parquet files stands for."""

import os
import re
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset

from cachecore.data._files import urls
from cachecore.data._files.globbing import matching_files
from cachecore.data._files.paths import as_path, as_status, is_url
from cachecore.errors import DataLossError, NotFoundError

_NO_DATA = (".", "_")  # how the names start that writers give to checksums and markers
_WILDCARD = re.compile(r"[*?[]")
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}|__HIVE_DEFAULT_PARTITION__")  # The last is null.


def parquet_dataset(source: Any) -> Any:
    pattern = as_path(source, "source")
    system, path = urls.file_system(pattern) if is_url(pattern) else (None, pattern)
    paths: str | list[str]
    try:
        with as_status(f"cannot open {pattern}"):
            if system.isdir(path) if system else os.path.isdir(path):
                base, paths = path, path
            elif not system and os.path.isfile(path):
                base, paths = os.path.dirname(path), [path]
            else:
                base, paths = os.path.dirname(_WILDCARD.split(path)[0]), _matches(pattern)
            found = pyarrow.dataset.dataset(paths, None, "parquet", system)
            if columns := _folder_columns(found, base):
                hive = pyarrow.dataset.partitioning(pa.schema(columns), flavor="hive")
                found = pyarrow.dataset.dataset(found.files, None, "parquet", system, hive)
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataLossError(
            f"cannot read {pattern} as Parquet: {error}. Give a pattern that matches only Parquet "
            "files, or for another format a pyarrow.dataset.dataset(path, format=...)"
        ) from error
    if not found.files:
        raise NotFoundError(f"there is no Parquet file at {pattern}")
    return found


def _folder_columns(found: Any, base: str) -> dict[str, Any]:
    """The types of those that folders such as `year=2024` hold, if the files lack them.

    pyarrow's own guess makes a number of `zip=01067`, and clashes with a column of the files.
    """
    named = set(PurePath(base).parts)
    columns: dict[str, Any] = {}
    for folder in dict.fromkeys(part for path in found.files for part in PurePath(path).parts[:-1]):
        key, equals, value = map(unquote, folder.partition("="))
        if equals and folder not in named and key not in found.schema.names:
            is_number = _NUMBER.fullmatch(value) and columns.get(key) != pa.string()
            columns[key] = pa.int64() if is_number else pa.string()
    return columns


def _matches(pattern: str) -> list[str]:
    paths = sorted(matching_files(pattern))
    if not os.path.basename(pattern).startswith(_NO_DATA):
        paths = [path for path in paths if not os.path.basename(path).startswith(_NO_DATA)]
    return [urls.file_system(path)[1] for path in paths] if is_url(pattern) else paths
