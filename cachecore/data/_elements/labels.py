"""Arrays have no labels, so labelled values may be stacked only where theirs agree."""

import functools
import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from cachecore.data._failures import as_unignorable
from cachecore.errors import InvalidArgumentError


def labels_of(leaf: Any) -> Sequence[Any] | None:
    """A tuple of a frame's columns or an array's dimensions, a list for a series, or None."""
    name = _labels_attribute(type(leaf))  # type: ignore[arg-type]
    if name is None:
        return None
    return leaf.index.to_numpy().tolist() if name == "iloc" else tuple(getattr(leaf, name))


@functools.lru_cache
def _labels_attribute(kind: type) -> str | None:
    # Those of an Arrow table, a frame, an array of xarray, and what marks a series.
    names = "column_names", "columns", "dims", "iloc"
    return next((name for name in names if hasattr(kind, name)), None)


def _runs_into(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether they overlap as windows of one series do. Columns may not be shifted."""
    starts = [at for at, label in enumerate(one) if other and label == other[0]]
    overlaps = [at for at in starts if one[at : at + len(other)] == other[: len(one) - at]]
    return bool(overlaps) if type(one) is list else 0 in overlaps


def check_labels(first: Sequence[Any], other: Sequence[Any]) -> None:
    """Raises if the labels are in another order, or a name that both have would be misplaced."""
    if list(first) == list(other) or not (common := set(first) & set(other)):
        return
    has_names = any(isinstance(label, str | tuple) for label in common)
    is_misplaced = has_names and not (_runs_into(first, other) or _runs_into(other, first))
    if is_misplaced or (common == {*first, *other} and Counter(first) == Counter(other)):
        raise as_unignorable(
            InvalidArgumentError(
                f"one element has the labels {reprlib.repr(first)} and another "
                f"{reprlib.repr(other)}, so their values would be mixed up: put them in one order, "
                "as reindex does, or drop the labels with to_numpy()"
            )
        )
