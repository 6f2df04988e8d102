"""NumPy's dtypes as JSON: the `str` of a simple one, and the `descr` of one with fields."""

import functools
import json
import re
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

# NumPy's parser takes far more than it writes, and some of that crashes it, as "M8[s/0]" does.
_SIMPLE = re.compile(r"\|O|[<>|][biufcSUV][1-9]\d*|[<>][mM]8(\[([1-9]\d*)?[a-zA-Z]+\])?")


def describe_dtype(dtype: np.dtype[Any]) -> Any:
    """The description, or None if it would not give the dtype back."""
    if dtype.metadata or not dtype.itemsize or dtype.type is np.record:
        return None
    try:
        description = dtype.str if dtype.names is None else json.loads(json.dumps(dtype.descr))
        return description if parse_dtype(description) == dtype else None
    except (TypeError, ValueError):
        return None


def parse_dtype(description: Any) -> np.dtype[Any]:
    if type(description) is str:
        return _simple_dtype(description)
    return descr_to_dtype(_checked(description))


@functools.lru_cache
def _simple_dtype(description: str) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(_checked(description))
    return dtype


def _checked(description: Any) -> Any:
    if type(description) is list:
        return [(name, _checked(field), *shape) for name, field, *shape in description]
    if not _SIMPLE.fullmatch(description):
        raise ValueError(f"{description!r:.50} is no dtype")
    return description
