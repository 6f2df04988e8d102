"""Sources that may be good for one pass only, and looking at their first elements before that."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeAlias

from cachecore.data._iterators import fingerprint, snapshot
from cachecore.data._state.sources import for_a_peek, has_own_state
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
        if has_own_state(source):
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


class History:
    """What the passes over one `from_generator` or `from_iterable` leave for the next."""

    peeked: SinglePass | None = None  # begun by a peek, for the next pass to go on with
    peeker = (0, 0)  # that process and thread
    has_resumed = False
    resumed_start = 0

    def peek(self, iterable: Any) -> Iterator[Any]:
        """The elements, none of which the next pass will lack, even if they came from a queue."""
        if isinstance(iterable, SinglePass):
            return iterable.preview()
        if isinstance(iterable, Sized) or hasattr(iterable, "set_epoch"):  # They are read anew.
            return for_a_peek(iterable)
        if has_own_state(iterable):
            return _rewinding(iterable)
        peeked = SinglePass([iter(iterable)])
        if not has_own_state(peeked.unused[0]):
            self.peeked, self.peeker = peeked, (os.getpid(), threading.get_ident())
        return peeked.preview()

    def continued(self, peeks: bool) -> Iterator[Any] | None:
        """What a peek has begun. A forked child would share its files, and so begins anew."""
        peeked = self.peeked
        if peeked is None or self.peeker[0] != os.getpid():
            return None
        try:
            return peeked.preview() if peeks else iter(peeked)
        except FailedPreconditionError:  # Another pass has it.
            return None
        finally:
            self.peeked = peeked if peeks else None

    def is_of_another_thread(self) -> bool:
        return self.peeker[1] != threading.get_ident()

    def repeats_start(self, start: Any, is_resumed: bool) -> bool:
        """Notes how a resumed pass starts, or tells whether a whole one starts the same way."""
        if not is_resumed:
            return fingerprint(start) == self.resumed_start
        self.has_resumed, self.resumed_start = True, fingerprint(start)
        return False
