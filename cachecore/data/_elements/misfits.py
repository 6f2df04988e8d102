"""Finding the element that keeps the others from making a batch."""

from collections.abc import Callable
from typing import Any


def find_misfit(rows: list[Any], join: Callable[[list[Any]], Any], left_out: int) -> int | None:
    """The place of a row that fails alone or goes against most, or None if there is no such one.

    `left_out` rows have been taken for misfits since the last batch. They count against the
    majority, or a few bad rows at the start would drive out all the good ones after them.
    """

    def fit(*some: Any) -> bool:
        try:
            join(list(some))
        except Exception:
            return False
        return True

    usual, lead = None, 0  # Boyer and Moore's vote
    for place, row in enumerate(rows):
        if not fit(row):
            return place
        usual = usual if lead else row
        lead += 1 if fit(usual, row) else -1
    misfits = [place for place, row in enumerate(rows) if not fit(usual, row)]
    is_clear = misfits and len(misfits) + left_out < len(rows) - len(misfits)
    return misfits[0] if is_clear else None
