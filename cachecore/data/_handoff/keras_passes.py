"""A pass that Keras reads, and its state after the batches that have been trained on.

A backend may have read further than that. The state is then an earlier one of the iterator, with a
number of batches to skip. Each one that is asked for leaves a later one to start from next time.
"""

import itertools
import threading
from collections.abc import Iterator
from typing import Any

from cachecore.data._handoff.masks import refuse_masked
from cachecore.data._iterators import DatasetBase, map_leaves, secured_item
from cachecore.data._iterators import Iterator as DatasetIterator
from cachecore.data._state.layout import advanced, unordered_places
from cachecore.errors import FailedPreconditionError

State = dict[str, Any]


class Pass:
    """`first` is the place of its first batch among all that Keras gets from one generator."""

    def __init__(
        self, dataset: DatasetBase, epoch: int | None, first: int = 0, state: State | None = None
    ) -> None:
        self.dataset, self.epoch, self.first = dataset, epoch, first
        self.states = {0: state}  # by the batches before them; None is the start of the epoch
        self.iterator: DatasetIterator | None = None  # while it is open
        self.count = 0  # of the batches that the iterator has given
        self.ahead: list[Any] = []  # the last of those, if Keras has not got it
        self.failure: Exception | None = None  # what came in its place
        self.has_ended = False
        self.lock = threading.Lock()  # TensorFlow reads on threads of its own.

    def skipping(self, count: int) -> "Pass":
        """Leaves out its first batches, and with them what the last maps would have cost."""
        if count:
            self.states = {0: advanced(self.first_state(), count)}
        return self

    def first_state(self) -> State:
        with DatasetIterator(self.dataset, epoch=self.epoch) as iterator:
            return iterator.state_dict()

    def __iter__(self) -> Iterator[Any]:
        with DatasetIterator(self.dataset, epoch=self.epoch) as iterator:
            if (state := self.states[0]) is not None:
                iterator.load_state_dict(state)
            try:
                self.iterator = iterator
                while box := self.take():
                    yield box.pop()
            finally:
                with self.lock:
                    self.iterator = None

    def take(self) -> list[Any]:
        with self.lock:
            self.look_ahead()
            box, self.ahead = self.ahead, []
            # Keras stops at the last batch, but a `cache` has to see the end to be complete.
            if self.count == self.dataset._stage.cardinality:
                self.look_ahead()
            if self.failure is not None:
                try:
                    raise self.failure
                finally:  # Its traceback will hold the model.
                    self.iterator = self.failure = None
            return box

    def look_ahead(self) -> None:
        if self.iterator is None or self.ahead or self.failure is not None:
            return
        try:
            if box := list(itertools.islice(self.iterator, 1)):
                # Keras reads ahead, so a batch must not be a buffer that is filled again.
                is_lent = self.dataset._stage.is_lent
                self.ahead = [map_leaves(refuse_masked, secured_item(box) if is_lent else box[0])]
                self.count += 1
            self.has_ended = not self.ahead
        except Exception as error:
            self.failure = error

    def state_after(self, count: int) -> State | None:
        """None if those are all its batches."""
        with self.lock:
            if self.iterator is not None and self.failure is None and not self.has_ended:
                if self.count not in self.states:
                    self.states[self.count] = self.iterator.state_dict()
                if self.count == count:
                    self.look_ahead()
            if self.has_ended and count >= self.count:
                return None
            start = max(each for each in self.states if each <= count)
            self.states = {each: state for each, state in self.states.items() if each >= start}
            state = self.states[start] or self.first_state()
        if start == count:
            return state
        if unordered_places(self.dataset._stage):
            raise FailedPreconditionError(
                "Keras has read ahead, and with deterministic=False nothing tells which batches "
                "those were: keep the order, or take the state at the end of an epoch"
            )
        return advanced(state, count - start)
