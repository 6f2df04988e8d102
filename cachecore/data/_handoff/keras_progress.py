"""How far a `fit` has trained. Only a callback hears of that: an adapter sees what is read."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from cachecore.data._handoff.keras_calls import forget_length, keras_call
from cachecore.data._handoff.keras_passes import Pass, State


class Place(NamedTuple):
    """Where training stands. As a dict it is the state of `as_keras()`, and so a stored format."""

    epoch: int
    step: int = 0  # how many that epoch has had
    iterator: State | None = None  # None if the epoch is to begin a pass


class Progress(keras.callbacks.Callback):  # type: ignore[misc]
    """That of one `fit`. The batches are those of the latest generator that it has read."""

    def __init__(self, callbacks: Any) -> None:
        super().__init__()
        # First, so that the user's see the step counted. They may bring their list to another fit.
        callbacks.callbacks = [self, *_others(callbacks)]
        self.misleads = False  # whether this epoch is the rest of a pass of unknown length
        self.begun, self.steps_per_epoch = Place(0), 0
        self.steps = 0  # that this `fit` has made in this epoch
        self.earlier = self.handed = 0  # batches: of earlier epochs, and all that Keras has read
        self.passes: list[Pass] = []
        self.owner: Callable[[], object] = lambda: None

    def begin_epoch(self, begun: Place, steps_per_epoch: int) -> None:
        self.earlier, self.steps = self.trained(), 0
        self.begun, self.steps_per_epoch = begun, steps_per_epoch

    def follow(self, passes: list[Pass], owner: object) -> None:
        """`owner` has the generator, which closes the open pass when it is collected."""
        self.passes, self.owner, self.earlier, self.handed = passes, weakref.ref(owner), 0, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.misleads:
            self.misleads = False
            forget_length(keras_call())

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.on_train_batch_end(batch - 1)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # These calls may come late and on other threads, if no other callback minds that.
        self.steps = max(self.steps, batch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if callbacks := keras_call().get("callbacks"):
            callbacks.callbacks = _others(callbacks)

    def trained(self) -> int:
        # The last execution of an epoch may have had fewer batches than steps.
        return min(self.earlier + self.steps, self.handed)

    def place(self) -> Place:
        trained, _kept_open = self.trained(), self.owner()
        if not (begun := [each for each in self.passes if each.first <= trained]):
            return self.begun
        del self.passes[: len(begun) - 1]
        state = begun[-1].state_after(trained - begun[-1].first)
        epoch, step = self.begun.epoch, self.begun.step + self.steps
        if self.steps and (state is None or 0 < self.steps_per_epoch <= step):
            return Place(epoch + 1, 0, state)
        return Place(epoch, step, state)


def _others(callbacks: Any) -> list[Any]:
    return [each for each in callbacks.callbacks if not isinstance(each, Progress)]
