"""Paths and URLs as arguments, and the errors of opening them."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from cachecore import errors
from cachecore._base.checks import wrong_type

_URL = re.compile(r"[A-Za-z][\w+.:-]+://")  # with colons, for fsspec's chains: simplecache::s3://
_STATUSES: dict[type[OSError], tuple[type[errors.OpError], str]] = {
    FileNotFoundError: (errors.NotFoundError, "no such file or directory"),
    NotADirectoryError: (errors.NotFoundError, "no such file or directory"),
    IsADirectoryError: (errors.FailedPreconditionError, "it is a directory"),
    PermissionError: (errors.PermissionDeniedError, "permission denied"),
}


def as_path(value: Any, argument: str) -> str:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(argument, "a str, bytes or path", value)
    return str(os.fsdecode(value))


def as_paths(value: Any, argument: str) -> list[str]:
    """One path, or those in an array or any other iterable, in order."""
    if isinstance(value, str | bytes | os.PathLike):
        return [as_path(value, argument)]
    if hasattr(value, "__array__"):
        return [as_path(item, f"each of {argument}") for item in np.asarray(value).flat]
    if not hasattr(value, "__iter__"):
        raise wrong_type(argument, "a path or several", value)
    return [path for item in value for path in as_paths(item, argument)]


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


@contextlib.contextmanager
def as_status(subject: str) -> Iterator[None]:
    """Turns the failures that TensorFlow has a status for into ours."""
    try:
        yield
    except OSError as error:
        for kind, (status, reason) in _STATUSES.items():
            if isinstance(error, kind):
                raise status(f"{subject}: {reason}") from error
        raise
