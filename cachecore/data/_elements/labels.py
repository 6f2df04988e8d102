"""Arrays have no labels, so labelled values may be stacked only where theirs agree."""

import functools
import reprlib
from typing import Any

from cachecore.data._failures import as_unignorable
from cachecore.errors import InvalidArgumentError


def labels_of(leaf: Any) -> list[Any] | None:
    """Those of a frame's columns, a series' items or an array's dimensions, or None."""
    name = _labels_attribute(type(leaf))  # type: ignore[arg-type]
    if name is None:
        return None
    return leaf.index.to_numpy().tolist() if name == "iloc" else list(getattr(leaf, name))


@functools.lru_cache
def _labels_attribute(kind: type) -> str | None:
    # Those of an Arrow table, a frame, an array of xarray, and what marks a series.
    names = "column_names", "columns", "dims", "iloc"
    return next((name for name in names if hasattr(kind, name)), None)


def check_labels(first: list[Any], other: list[Any]) -> None:
    """Raises if a name that both have would be at two places, or numbers are in another order."""
    if first == other:
        return
    common = set(first) & set(other)
    if any(isinstance(label, str | tuple) for label in common) or common == {*first, *other}:
        raise as_unignorable(
            InvalidArgumentError(
                f"one element has the labels {reprlib.repr(first)} and another "
                f"{reprlib.repr(other)}, so their values would be mixed up: put them in one order, "
                "as reindex does, or drop the labels with to_numpy()"
            )
        )
