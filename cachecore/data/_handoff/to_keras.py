"""A Dataset as the input of Keras 3.

Keras's public inputs don't fit: a generator lasts for one epoch, and a PyDataset is read by index
and can't end unannounced. It also takes a ready-made adapter, whose class is not public. Ours is
its adapter for generators, with a new generator for each pass, so Keras does all the converting.

Keras tells an adapter nothing of the call that it serves, so the arguments of `fit` are read from
its frame. It may also begin a pass only to build the model, and then `reset` and begin again.
"""

import itertools
import sys
import threading
from collections import deque
from collections.abc import Iterator
from types import FrameType
from typing import Any

from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter

from cachecore.data._handoff import keras_epochs, keras_shapes
from cachecore.data._handoff.keras_epochs import Start
from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase
from cachecore.errors import InvalidArgumentError

_BATCHES_FOR_SHAPES = 2
_MAX_PEEKED_STEPS = 8  # beside those of one execution; a backend may read a few ahead
_IN_THE_ELEMENTS = ("y", "sample_weight", "class_weight")


def _keras_call() -> dict[str, Any]:
    """The variables of the innermost `fit`, `evaluate` or `predict` of Keras, or none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_of_keras = frame.f_globals.get("__name__", "").startswith("keras.")
        if is_of_keras and frame.f_code.co_name in ("fit", "evaluate", "predict"):
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


class _Pass:
    """Keeps its first batches for the reader that takes over from one that only peeked."""

    def __init__(self, batches: Iterator[Any], start: Start) -> None:
        self.batches, self.start = batches, start
        self.peeked: list[Any] | None = []  # None once there were too many to be a peek
        self.reader: object = None
        self.lock = threading.Lock()  # TensorFlow reads on threads of its own.

    def read(self, most_to_keep: int) -> Iterator[Any]:
        with self.lock:
            self.reader = reader = object()
            first = deque(self.peeked or ())
            self.peeked = self.peeked if most_to_keep else None
        while first:
            yield first.popleft()
        while True:
            with self.lock:
                batch = (
                    next(self.batches, END_OF_SEQUENCE)
                    if self.reader is reader
                    else END_OF_SEQUENCE
                )
                if batch is END_OF_SEQUENCE:
                    return
                if self.peeked is not None:
                    self.peeked = [*self.peeked, batch] if len(self.peeked) < most_to_keep else None
            yield batch


class KerasDataset(GeneratorDataAdapter):  # type: ignore[misc]
    """What `Dataset.as_keras` returns. Its docstring tells the rules."""

    def __init__(self, dataset: DatasetBase) -> None:
        self._dataset = dataset
        self._output_signature = None
        self._first_epoch = 0  # of the `fit` that it serves, unless that has an `initial_epoch`
        self._start = Start()  # of the next pass
        self._most_peeked = 0  # 0 once Keras is known to read in earnest
        self._peeked: _Pass | None = None

    def generator(self) -> Iterator[Any]:
        batches = self._peeked
        if batches is None or batches.peeked is None or batches.start != self._start:
            batches = _Pass(keras_epochs.batches_from(self._dataset, self._start), self._start)
        self._peeked = batches if self._most_peeked else None
        for batch in batches.read(self._most_peeked):
            signature = self._output_signature
            yield batch if signature is None else keras_shapes.check_shapes(batch, signature)

    def on_epoch_begin(self) -> None:
        call = _keras_call()
        self._start = self._start_for(call)
        if self._start.epoch is not None:
            keras_epochs.note_used(self._dataset._stage, self._start.epoch)

    def _start_for(self, call: dict[str, Any]) -> Start:
        if call.get("x") is not self or "initial_epoch" not in call:
            return Start()
        initial = call["initial_epoch"]
        epoch = call.get("epoch", initial)
        if not initial:
            return Start(self._first_epoch + epoch)
        if not call["steps_per_epoch"] or (
            epoch > initial and self._dataset._stage.cardinality < 0
        ):
            return Start(epoch)
        at_once = call["self"].steps_per_execution
        return Start(epoch, epoch, -(-call["steps_per_epoch"] // at_once) * at_once)

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf

        options = tf.data.Options()
        options.experimental_warm_start = False  # Keras makes iterators that it never reads.
        return super().get_tf_dataset().with_options(options)

    @property
    def _first_batches(self) -> list[Any]:
        # Only the TensorFlow backend asks.
        batches = list(itertools.islice(self.generator(), _BATCHES_FOR_SHAPES))
        model = _keras_call().get("self")
        return keras_shapes.samples_for_shapes(batches, self._dataset._stage, model)

    @property
    def num_batches(self) -> int | None:
        # Keras asks when it is given the adapter, and again in each `reset`.
        given = sys._getframe(1).f_locals
        if given.get("x") is self:
            self._begin_call(given)
        else:
            self._most_peeked = 0
        count: int = self._dataset._stage.cardinality
        if count < 0 and self._start.epochs_done:
            return sys.maxsize  # Keras would take the rest of a pass for the length of all.
        return count if count >= 0 else None

    def _begin_call(self, given: dict[str, Any]) -> None:
        for argument in _IN_THE_ELEMENTS:  # Keras would drop these without a word.
            if given.get(argument) is not None:
                raise InvalidArgumentError(
                    f"{argument} cannot go with a Dataset: map its batches to (x, y, sample_weight)"
                )
        call = _keras_call()
        if "epoch" in call and call["x"] is self:  # It validates the `fit` that it also serves.
            self._start = Start()
        else:
            self._first_epoch = keras_epochs.first_unused_epoch(self._dataset._stage)
            self._start, self._output_signature = self._start_for(call), None
        self._peeked = None
        self._most_peeked = _MAX_PEEKED_STEPS + given.get("steps_per_execution", 1)
