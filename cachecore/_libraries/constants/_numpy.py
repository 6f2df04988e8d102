"""`np.asarray`. Its only modes are what it does about a lossy cast, so those go uncached."""

from typing import Any

import numpy as np

from cachecore._libraries.constants import Adapter


def convert(value: Any, dtype: Any, device: Any) -> Any:
    if device is None:  # NumPy 1 has no such argument.
        return np.asarray(value, dtype)
    return np.asarray(value, dtype, device=device)


def convert_for_cache(value: Any, dtype: Any, device: Any) -> tuple[Any, bool]:
    result = convert(value, dtype, device)
    return result, result.ndim == 0 and converts_quietly(value, result.dtype)


def converts_quietly(value: Any, dtype: Any) -> bool:
    """Whether the cast gives a number, with nothing to warn or raise about under any `errstate`."""
    if dtype.kind not in "biufc" or (np.iscomplexobj(value) and dtype.kind != "c"):
        return False
    return (dtype.kind not in "iu" or fits(value, dtype)) and casts_quietly(value, dtype)


def fits(value: Any, integer_dtype: Any) -> bool:
    """NumPy 1 wraps a number that does not, with a warning that no `errstate` governs."""
    limits = np.iinfo(integer_dtype)
    try:
        return bool(limits.min <= int(value) <= limits.max)
    except (OverflowError, TypeError, ValueError):
        return False


def casts_quietly(value: Any, dtype: Any) -> bool:
    try:
        with np.errstate(all="raise"):
            np.asarray(value, dtype)
    except (FloatingPointError, OverflowError):
        return False
    return True


ADAPTER = Adapter("numpy", convert, convert_for_cache)
