"""The arguments of one call of a memoized function."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    place: int | str | None = None  # Of its batch: an index of `args`, or a name in `kwargs`.

    @property
    def batch(self) -> Any:
        """A list, or an array or tensor of rows."""
        return (
            self.kwargs[self.place] if isinstance(self.place, str) else self.args[self.place or 0]
        )

    def with_batch(self, batch: Any) -> "Call":
        args, kwargs, place = self
        if isinstance(place, int):
            return Call((*args[:place], batch, *args[place + 1 :]), kwargs, place)
        return self if place is None else Call(args, kwargs | {place: batch}, place)

    def with_items(self, positions: Sequence[int]) -> "Call":
        """With a new batch of these items. A call without a batch stays as it is."""
        if self.place is None:
            return self
        if isinstance(batch := self.batch, list):
            return self.with_batch([batch[position] for position in positions])
        numpy = sys.modules.get("numpy")
        return self.with_batch(batch[numpy.array(positions) if numpy else list(positions)])
