"""Iterators that are good for one pass, and looking at their first elements before that pass."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from cachecore.data._iterators import snapshot
from cachecore.errors import FailedPreconditionError

Outcome: TypeAlias = tuple[bool, Any]  # whether it failed, and the exception or the element


def _raise_or_return(failed: bool, value: Any) -> Any:
    if failed:
        raise value
    return value


class SinglePass:
    """An iterator that refuses a second pass, which would be short or empty without a word."""

    def __init__(self, unused: list[Iterator[Any]], previewed: Iterable[Outcome] = ()) -> None:
        self.unused = unused  # the iterator, until a pass takes it
        self.previewed = deque(previewed)  # what was read from it, and is still owed to that pass

    def __iter__(self) -> Iterator[Any]:
        try:
            rest = self.unused.pop()
        except IndexError:
            raise _used_up() from None
        first, self.previewed = self.previewed, deque()
        return _Continued(first, rest) if first else rest

    def preview(self) -> Iterator[Any]:
        """The same outcomes, which the pass will still get."""
        if not self.unused:
            raise _used_up()
        source = self.unused[0]
        if hasattr(source, "state_dict") and hasattr(source, "load_state_dict"):
            return _rewinding(source)
        return map(self._outcome_at, itertools.repeat(source), itertools.count())

    def _outcome_at(self, source: Iterator[Any], position: int) -> Any:
        if position == len(self.previewed):
            if position:  # The source may be about to write to it again.
                self.previewed[-1] = snapshot(self.previewed[-1])
            try:
                self.previewed.append((False, next(source)))
            except StopIteration:
                raise
            except Exception as error:
                self.previewed.append((True, error))
        return _raise_or_return(*snapshot(self.previewed[position]))


def _used_up() -> FailedPreconditionError:
    return FailedPreconditionError(
        "an iterator given to from_iterable can be read only once: use from_generator"
    )


def _rewinding(source: Any) -> Iterator[Any]:
    # The pass has to get the very source, or its own state would not be saved.
    start = source.state_dict()
    try:
        for element in source:
            yield snapshot(element)
    finally:
        source.load_state_dict(start)


class _Continued(Iterator[Any]):
    def __init__(self, first: deque[Outcome], rest: Iterator[Any]) -> None:
        self.first, self.rest = first, rest

    def __next__(self) -> Any:
        return _raise_or_return(*self.first.popleft()) if self.first else next(self.rest)
