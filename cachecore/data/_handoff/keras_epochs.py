"""Which batches an epoch of Keras's `fit` gets, so that `initial_epoch` goes on as if unbroken."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cachecore.data._handoff.keras_passes import Pass, State
from cachecore.data._iterators import DatasetBase
from cachecore.data._stages.checks import INT64_MAX
from cachecore.data._stages.seeds import Seeded
from cachecore.data._stages.stage import INFINITE, UNKNOWN, Stage
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError

# So that another `fit` from epoch 0 gets new orders, also through other batches of one `shuffle`.
_UNUSED_EPOCH: weakref.WeakKeyDictionary[Stage, int] = weakref.WeakKeyDictionary()


class Start(NamedTuple):
    """A pass has the number of the epoch in which it begins, and may last for several."""

    epoch: int | None = None  # None outside `fit`
    epochs_done: int = 0  # by the run that is being resumed, if each was of `steps` batches
    steps: int = 0  # with either that or `is_loaded`, and `steps_per_epoch`
    is_loaded: bool = False  # whether this `fit` goes on from a state
    state: State | None = None  # in its first epoch
    step: int = 0  # and how many of `steps` that epoch has had


def first_unused_epoch(root: Stage) -> int:
    return max(_UNUSED_EPOCH.get(stage, 0) for stage in in_order(root))


def note_used(root: Stage, epoch: int) -> None:
    for stage in in_order(root):
        if stage is root or isinstance(stage, Seeded):
            _UNUSED_EPOCH[stage] = epoch + 1


def batches_from(dataset: DatasetBase, start: Start, passes: list[Pass]) -> Iterator[Any]:
    """All that Keras is to get from one generator. Each pass that begins is put into `passes`."""

    def begun(new: Pass) -> Pass:
        passes.append(new)
        return new

    if start.epoch is None or not (start.epochs_done or start.is_loaded):
        # Outside `fit` no new order is needed, and ranks may evaluate unequally often.
        is_fixed = start.epoch is None and dataset._stage.shares_order
        yield from begun(Pass(dataset, 0 if is_fixed else start.epoch))
        return
    if start.is_loaded:
        yield from begun(Pass(dataset, start.epoch, 0, start.state))
        if start.state is not None and not passes[-1].count:  # Keras can't begin with no batch.
            yield from begun(Pass(dataset, start.epoch + 1))
    else:
        yield from _as_if_unbroken(dataset, start.epoch, start.epochs_done, start.steps, begun)
        if passes[-1].count == dataset._stage.cardinality:
            return
    # Keras does not know where these passes end, and would have an empty epoch to find out.
    while start.steps and dataset._stage.cardinality > 0 and passes[-1].count:
        given = passes[-1].first + passes[-1].count
        epochs, rest = divmod(start.step + given, start.steps)
        if rest:
            return
        yield from begun(Pass(dataset, start.epoch + epochs, given))


def _as_if_unbroken(
    dataset: DatasetBase, epoch: int, done: int, steps: int, begun: Callable[[Pass], Pass]
) -> Iterator[Any]:
    """The rest of the pass that is under way after `done` epochs of `steps` batches."""
    count = total = dataset._stage.cardinality
    if total == UNKNOWN:  # Only reading tells whether the first pass has lasted until now.
        first = begun(Pass(dataset, epoch - done, -done * steps))
        yield from itertools.islice(first, done * steps, None)
        if first.count > done * steps:
            return
        count = first.count + 1  # Keras takes one more step to find the end.
    epochs_per_pass = INT64_MAX if count == INFINITE else max(-(-count // steps), 1)
    done %= epochs_per_pass
    if done and total == UNKNOWN and done * steps == count - 1:
        raise InvalidArgumentError(
            f"epoch {epoch} gets no batch, since the one before it took the last, and Keras cannot "
            f"begin with such an epoch: pass initial_epoch={epoch + 1}, or repeat() the dataset"
        )
    yield from begun(Pass(dataset, epoch - done).skipping(done * steps))
