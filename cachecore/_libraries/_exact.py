"""Whether a NumPy dtype holds some values exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT_IN_DOUBLE = 2**53


def holds(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    """Whether the array keeps its values in `dtype`, which is a promotion of its own."""
    if array.dtype == dtype:
        return True
    if dtype.kind in "Mm":
        try:
            return np.array_equal(array.astype(dtype).astype(array.dtype), array, equal_nan=True)
        except OverflowError:  # NumPy before 2.5 wraps around instead
            return False
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return True
    # Python compares an int with a float exactly; NumPy would round the int first.
    large = array[(array > _EXACT_IN_DOUBLE) | (array < -_EXACT_IN_DOUBLE)]
    return bool(large.astype(dtype).tolist() == large.tolist())
