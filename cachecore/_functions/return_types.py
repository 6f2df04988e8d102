"""The check behind CapturedFunction's `ret_types`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.errors import InvalidArgumentError


class ReturnTypes:
    def __init__(self, ret_types: Sequence[Any]) -> None:
        if isinstance(ret_types, str) or not isinstance(ret_types, Sequence):
            raise wrong_type("ret_types", "a sequence of dtypes", ret_types)
        self.dtypes = tuple(map(_as_dtype, ret_types))

    def __call__(self, result: Any) -> None:
        results = self._split(result)
        if len(results) != len(self.dtypes):
            raise InvalidArgumentError(
                f"the function gave {len(results)} results, and ret_types has {len(self.dtypes)}"
            )
        for position, (value, wanted) in enumerate(zip(results, self.dtypes, strict=True)):
            found = _dtype_of(value)
            if not (_matches(found, wanted) or _holds_text(value, wanted)):
                raise InvalidArgumentError(
                    f"result {position} has the dtype {found}, and ret_types says {wanted}"
                )

    def _split(self, result: Any) -> Sequence[Any]:
        if isinstance(result, tuple) or (isinstance(result, list) and len(self.dtypes) != 1):
            return result
        return () if result is None and not self.dtypes else (result,)


def _as_dtype(wanted: Any) -> Any:
    if type(wanted).__name__.lower() == "dtype":  # torch's or TensorFlow's
        return wanted
    if wanted is None:
        raise wrong_type("each of ret_types", "a dtype", wanted)
    try:
        return np.dtype(wanted)
    except TypeError as error:
        raise TypeError(f"ret_types has {wanted!r}, which is not a dtype") from error


def _dtype_of(value: Any) -> Any:
    try:
        return value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    except ValueError:  # Ragged lists.
        return np.dtype(object)


def _matches(found: Any, wanted: Any) -> bool:
    if not isinstance(wanted, np.dtype):
        return bool(wanted == found)
    if not isinstance(found, np.dtype):
        return False
    # A dtype that names no length or unit, such as `str` or `datetime64`, stands for any.
    if wanted.itemsize == 0 or (wanted.kind in "mM" and np.datetime_data(wanted)[0] == "generic"):
        return found.kind in ("UT" if wanted.kind == "U" else wanted.kind)
    return bool(found == wanted)


def _holds_text(value: Any, wanted: Any) -> bool:
    """Whether `str` or `bytes` is wanted, and the value is an object array of nothing else."""
    if not (isinstance(wanted, np.dtype) and wanted.kind in "US" and wanted.itemsize == 0):
        return False
    if not (isinstance(value, np.ndarray) and value.dtype == object):
        return False
    return all(isinstance(item, str if wanted.kind == "U" else bytes) for item in value.flat)
