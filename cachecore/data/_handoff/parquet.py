"""The pyarrow dataset that a path, a pattern or a folder of Parquet files stands for."""

import os
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from cachecore.data._files import urls
from cachecore.data._files.globbing import matching_files
from cachecore.data._files.paths import as_path, as_status, is_url
from cachecore.errors import DataLossError, NotFoundError

_NO_DATA = (".", "_")  # how the names start that writers give to checksums and markers


def parquet_dataset(source: Any) -> Any:
    pattern = as_path(source, "source")
    system, path = urls.file_system(pattern) if is_url(pattern) else (None, pattern)
    try:
        with as_status(f"cannot open {pattern}"):
            if system.isdir(path) if system else os.path.isdir(path):
                # Folders such as `year=2024` hold a column that their files lack.
                found = pyarrow.dataset.dataset(path, None, "parquet", system, "hive")
            else:
                paths = [path] if not system and os.path.isfile(path) else _matches(pattern)
                found = pyarrow.dataset.dataset(paths, None, "parquet", system)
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


def _matches(pattern: str) -> list[str]:
    paths = sorted(matching_files(pattern))
    if not os.path.basename(pattern).startswith(_NO_DATA):
        paths = [path for path in paths if not os.path.basename(path).startswith(_NO_DATA)]
    return [urls.file_system(path)[1] for path in paths] if is_url(pattern) else paths
