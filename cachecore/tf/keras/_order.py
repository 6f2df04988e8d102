"""How Keras's helpers shuffle: once as a whole, and in each pass within a buffer."""

from typing import Any

import numpy as np

from cachecore import data
from cachecore.data._elements.arrays import Array
from cachecore.data._stages import checks
from cachecore.tf._ops import unsupported


def check_format(format: str) -> None:
    if format != "tf":
        raise unsupported(f"format={format!r}", "leave it out")


def checked_batch_size(batch_size: int | None) -> int | None:
    return None if batch_size is None else checks.integer(batch_size, "batch_size", 1)


def first_order(count: int, shuffle: bool, seed: int | None) -> Array:
    """With a seed it is Keras's. Without, it is left to `in_passes`, whose seeds a state holds."""
    return (
        np.random.RandomState(seed).permutation(count)
        if shuffle and seed is not None
        else np.arange(count)
    )


def in_passes(rows: Any, batch_size: int | None, seed: int | None) -> data.Dataset:
    """The rows, shuffled anew for each pass."""
    buffered = len(rows) if seed is None else 8 * batch_size if batch_size else 1024
    shuffled: data.Dataset = rows.shuffle(max(buffered, 1), seed)
    return shuffled
