"""Reading through fsspec, where a failure may be one that passes."""

import contextlib
import io
import os
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, TypeVar
from urllib.parse import unquote

from cachecore.data._failures import as_ending_pass, http_status, is_outage
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    PermissionDeniedError,
    UnavailableError,
)

_T = TypeVar("_T")

_RETRY_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the path within it. Its files may close with it."""
    try:
        core = import_module("fsspec.core")
    except ImportError as error:
        advice = ImportError(f"{url} needs fsspec: pip install fsspec")
        raise as_ending_pass(advice) from error
    system, path = core.url_to_fs(url)
    if url.startswith("file://") and "%" in path:
        # `Path.as_uri` escapes a name, and fsspec's own URLs don't.
        head = path[: f"{path}/".index("/", path.rindex("%"))]
        if not os.path.lexists(head) and os.path.lexists(unquote(head)):
            path = unquote(head) + path[len(head) :]
    return system, path


def is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _pause_or_raise(url: str, error: Exception, failures: int) -> None:
    if not is_outage(error):
        status = http_status(error) or http_status(error.__cause__)
        if 400 <= status < 500 and status not in (404, 410):  # Every other file may follow suit.
            kind = PermissionDeniedError if status in (401, 403, 407) else FailedPreconditionError
            raise as_ending_pass(kind(f"cannot read {url}: {error.__cause__ or error}")) from error
        raise error
    if failures >= len(_RETRY_SECONDS):
        message = f"cannot read {url}, after {failures + 1} tries: {error.__cause__ or error}"
        raise as_ending_pass(UnavailableError(message)) from error
    time.sleep(_RETRY_SECONDS[failures])


def retried(url: str, request: Callable[[], _T]) -> _T:
    failures = 0
    while True:
        try:
            return request()
        except Exception as error:
            _pause_or_raise(url, error, failures)
            failures += 1


def chunks(url: str, offset: int, chunk_bytes: int) -> Iterator[bytes]:
    """The content from an offset on. After a failure it is opened again, and read from there."""
    system, path = retried(url, lambda: file_system(url))
    options: dict[str, int] = {}
    failures, size = 0, None
    while True:
        try:
            with _own_position(system.open(path, "rb", **options)) as file:
                now = getattr(file, "size", None)
                if type(now) is int and (size := now if size is None else size) != now:
                    raise as_ending_pass(DataLossError(f"{url} has changed while it was read"))
                for chunk in _read_from(file, offset, chunk_bytes):
                    offset, failures = offset + len(chunk), 0
                    yield chunk
            return
        except Exception as error:
            if isinstance(error, ValueError) and is_http(path) and not options:
                options = {"block_size": 0}  # How fsspec reads from a server that has no ranges.
            else:
                _pause_or_raise(url, error, failures)
                failures += 1


def _own_position(file: Any) -> Any:
    """`memory://` gives all readers the same file object."""
    return io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file


def _read_from(file: Any, offset: int, chunk_bytes: int) -> Iterator[bytes]:
    unwanted = offset
    with contextlib.suppress(ValueError):  # A stream can't seek.
        file.seek(offset)
        unwanted = 0
    while chunk := file.read(chunk_bytes):
        if len(chunk) > unwanted:
            yield chunk[unwanted:]
        unwanted = max(unwanted - len(chunk), 0)
