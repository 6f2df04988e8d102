"""A Dataset as the input of Keras 3.

Keras's public inputs don't fit: a generator lasts for one epoch, and a PyDataset is read by index
and can't end unannounced. It also takes a ready-made adapter, whose class is not public. Ours is
its adapter for generators, with a new generator for each pass, so Keras does all the converting.

Keras may begin a pass only to build the model, and then `reset` and begin again.
"""

import itertools
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import keras

from cachecore._base.checks import wrong_type
from cachecore.data._handoff import keras_epochs, keras_shapes
from cachecore.data._handoff.keras_calls import (
    keras_call,
    set_steps,
    steps_per_epoch,
    unknown_keras,
)
from cachecore.data._handoff.keras_epochs import Start
from cachecore.data._handoff.keras_passes import Pass
from cachecore.data._handoff.keras_progress import Place, Progress
from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase
from cachecore.data._iterators import Iterator as DatasetIterator
from cachecore.data._stages import checks
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

try:
    from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter
except ImportError as error:
    raise unknown_keras() from error

_BATCHES_FOR_SHAPES = 2
_MAX_PEEKED_STEPS = 8  # beside those of one execution; a backend may read a few ahead
_IN_THE_ELEMENTS = ("y", "sample_weight", "class_weight")


class _Batches:
    """Keeps the first ones for the reader that takes over from one that only peeked."""

    def __init__(self, dataset: DatasetBase, start: Start) -> None:
        self.passes: list[Pass] = []
        self.batches, self.start = keras_epochs.batches_from(dataset, start, self.passes), start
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
    """What `Dataset.as_keras` returns, by the rules that are given there."""

    def __init__(self, dataset: DatasetBase) -> None:
        self._dataset = dataset
        self._output_signature = None
        self._first_epoch = 0  # of the `fit` that it serves, unless that has an `initial_epoch`
        self._start = Start()  # of the next pass
        self._most_peeked = 0  # 0 once Keras is known to read in earnest
        self._peeked: _Batches | None = None
        self._next: Place | None = None  # where the user wants the next epoch to begin
        # Of the latest `fit`:
        self._shift: int | None = None  # from its epochs to ours, once it has gone to `_next`
        self._is_loaded = False
        self._progress: Progress | None = None

    def generator(self) -> Iterator[Any]:
        start, batches = self._start, self._peeked
        if batches is None or batches.peeked is None or batches.start != start:
            batches = _Batches(self._dataset, start)
        self._peeked = batches if self._most_peeked else None
        progress = None if start.epoch is None or self._most_peeked else self._progress
        if progress is not None:
            progress.follow(batches.passes, batches)
        for batch in batches.read(self._most_peeked):
            if progress is not None:
                progress.handed += 1
            signature = self._output_signature
            yield batch if signature is None else keras_shapes.check_shapes(batch, signature)

    def on_epoch_begin(self) -> None:
        call = keras_call()
        start = self._start = self._start_for(call)
        if start.epoch is None:
            return
        keras_epochs.note_used(self._dataset._stage, start.epoch)
        if "epoch" in call:  # Otherwise it only peeks.
            if self._next is not None:
                self._next, self._shift = None, start.epoch - call["epoch"]
                self._is_loaded = start.is_loaded
            self._progress = self._progress or Progress(call["callbacks"])
            begun = Place(start.epoch, start.step, start.state)
            self._progress.begin_epoch(begun, steps_per_epoch(call))
            if start.is_loaded and start.steps:
                set_steps(call, start.steps - start.step)
            elif start.state is not None and self._dataset._stage.cardinality < 0:
                self._progress.misleads = True

    def _start_for(self, call: dict[str, Any]) -> Start:
        if call.get("x") is not self or "initial_epoch" not in call:
            return Start()
        initial, steps = call["initial_epoch"], steps_per_epoch(call)
        epoch = call.get("epoch", initial)
        if self._next is not None:
            epoch, step, state = self._next
            is_loaded = self._is_loaded or state is not None or step > 0
            return Start(epoch, 0, steps, is_loaded, state, steps and step % steps)
        if self._shift is not None:
            return Start(self._shift + epoch, 0, steps, self._is_loaded)
        if not initial:
            return Start(self._first_epoch + epoch)
        if not steps or (epoch > initial and self._dataset._stage.cardinality < 0):
            return Start(epoch)
        return Start(epoch, epoch, steps)

    def set_epoch(self, epoch: int) -> None:
        """Makes this the number of the next epoch of `fit`. Later ones count on from it.

        Parameters
        ----------
        epoch : int
            From 0. It decides the order of the pass, whatever the `initial_epoch` is. If a state of
            this epoch was just loaded, training still goes on from there.
        """
        epoch = checks.integer(epoch, "epoch", 0, checks.INT64_MAX - 1)
        if self._next is None or self._next.epoch != epoch:
            self._next = Place(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch that `fit` has trained on.

        Call it from a callback, or after `fit`. What Keras has only read ahead does not count.

        Returns
        -------
        dict
            What `load_state_dict` takes. Its "epoch" is the `initial_epoch` to go on with.

        Raises
        ------
        FailedPreconditionError
            If Keras has read ahead in a pipeline with `deterministic=False`.
        """
        if self._next is not None:
            return self._next._asdict()
        if self._progress is not None:
            return self._progress.place()._asdict()
        unused = keras_epochs.first_unused_epoch(self._dataset._stage)
        return Place(unused if self._start.epoch is None else self._start.epoch)._asdict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the first epoch of the next `fit` the rest of the one whose state this is.

        Parameters
        ----------
        state_dict : dict
            From `state_dict()`. It may be of another rank or world, as that of an iterator may.

        Raises
        ------
        InvalidArgumentError
            If the state is damaged, or is of another pipeline.
        FailedPreconditionError
            If `fit` has begun, since Keras then has the length of its epochs.
        """
        if not isinstance(state_dict, Mapping):
            raise wrong_type("state_dict", "a dict from state_dict()", state_dict)
        if state_dict.keys() != set(Place._fields):
            raise InvalidArgumentError("the state is not from the state_dict() of as_keras()")
        if "initial_epoch" in (call := keras_call()) and call["x"] is self:
            raise FailedPreconditionError("load the state before fit, and not in a callback")
        epoch = checks.integer(state_dict["epoch"], "the state's epoch", 0, checks.INT64_MAX - 1)
        step, state = checks.integer(state_dict["step"], "its step", 0), state_dict["iterator"]
        if state is not None:
            with DatasetIterator(self._dataset, epoch=epoch) as iterator:
                iterator.load_state_dict(state)
                state = iterator.state_dict()  # which is of this rank, and a copy
        self._next = Place(epoch, step, state)

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf

        options = tf.data.Options()
        options.experimental_warm_start = False  # Keras makes iterators that it never reads.
        return super().get_tf_dataset().with_options(options)

    @property
    def _first_batches(self) -> list[Any]:
        # Only the TensorFlow backend asks.
        batches = list(itertools.islice(self.generator(), _BATCHES_FOR_SHAPES))
        model = keras_call().get("self")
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
        start = self._start
        if (count < 0 and start.epochs_done) or (start.is_loaded and start.steps):
            return sys.maxsize  # Keras would take the rest of a pass for the length of all.
        return count if count >= 0 else None

    def _begin_call(self, given: dict[str, Any]) -> None:
        for argument in _IN_THE_ELEMENTS:  # Keras would drop these without a word.
            if given.get(argument) is not None:
                raise InvalidArgumentError(
                    f"{argument} cannot go with a Dataset: map its batches to (x, y, sample_weight)"
                )
        call = keras_call()
        if "epoch" in call and call["x"] is self:  # It validates the `fit` that it also serves.
            self._start = Start()
        else:
            if "initial_epoch" in call:
                self._first_epoch = keras_epochs.first_unused_epoch(self._dataset._stage)
                self._shift = self._progress = None
                self._is_loaded = False
            self._start, self._output_signature = self._start_for(call), None
        at_once = given.get("steps_per_execution", 1)
        if self._start.is_loaded and at_once > 1 and keras.backend.backend() == "torch":
            raise FailedPreconditionError(
                "on torch, Keras fails if the batches end in the middle of an execution, as those "
                "after a state may: compile with steps_per_execution=1"
            )
        self._peeked = None
        self._most_peeked = _MAX_PEEKED_STEPS + at_once
