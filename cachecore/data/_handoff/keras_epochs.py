"""Which batches an epoch of Keras's `fit` gets, so that `initial_epoch` goes on as if unbroken."""

import itertools
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from cachecore.data._handoff.masks import refuse_masked
from cachecore.data._iterators import DatasetBase, map_leaves, secured_item
from cachecore.data._iterators import Iterator as DatasetIterator
from cachecore.data._stages.batching import Batch, CollatedBatch, MapAndBatch
from cachecore.data._stages.buffering import Prefetch
from cachecore.data._stages.checks import INT64_MAX
from cachecore.data._stages.mapping import ExecutorMap, Map, ParallelMap, Seeding
from cachecore.data._stages.options import WithOptions
from cachecore.data._stages.seeds import Seeded
from cachecore.data._stages.selecting import Skip
from cachecore.data._stages.stage import INFINITE, UNKNOWN, Stage
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError

# So that another `fit` from epoch 0 gets new orders, also through other batches of one `shuffle`.
_UNUSED_EPOCH: weakref.WeakKeyDictionary[Stage, int] = weakref.WeakKeyDictionary()


class Start(NamedTuple):
    """A pass has the number of the epoch in which it begins, and may last for several."""

    epoch: int | None = None  # None outside `fit`
    epochs_done: int = 0  # by the run that is being resumed, if each was of `steps` batches
    steps: int = 0


def first_unused_epoch(root: Stage) -> int:
    return max(_UNUSED_EPOCH.get(stage, 0) for stage in in_order(root))


def note_used(root: Stage, epoch: int) -> None:
    for stage in in_order(root):
        if stage is root or isinstance(stage, Seeded):
            _UNUSED_EPOCH[stage] = epoch + 1


def batches_from(dataset: DatasetBase, start: Start) -> Iterator[Any]:
    root, (epoch, done, steps) = dataset._stage, start
    if epoch is None or not done:
        yield from _pass(dataset, root, epoch)
        return
    count = root.cardinality
    if count == UNKNOWN:  # Only reading tells whether the first pass has lasted until now.
        count = 0
        for count, batch in enumerate(_pass(dataset, root, epoch - done), 1):
            if count > done * steps:
                yield batch
        if count > done * steps:
            return
        count += 1  # Keras takes one more step to find the end.
    epochs_per_pass = INT64_MAX if count == INFINITE else max(-(-count // steps), 1)
    done %= epochs_per_pass
    if done and root.cardinality == UNKNOWN and done * steps == count - 1:
        raise InvalidArgumentError(
            f"epoch {epoch} gets no batch, since the one before it took the last, and Keras cannot "
            f"begin with such an epoch: pass initial_epoch={epoch + 1}, or repeat() the dataset"
        )
    yield from _pass(dataset, _skipping(root, done * steps), epoch - done)
    # Keras would not know that the rest of the pass has ended.
    if done and root.cardinality > 0 and count % steps == 0:
        for later in itertools.count(epoch - done + epochs_per_pass, epochs_per_pass):
            batches = _pass(dataset, root, later)
            if not (first := list(itertools.islice(batches, 1))):
                return
            yield from itertools.chain(first, batches)


def _pass(dataset: DatasetBase, stage: Stage, epoch: int | None) -> Iterator[Any]:
    with DatasetIterator(dataset._from_stage(stage), epoch=epoch) as iterator:
        batches = _checked(iterator, stage.is_lent)
        if (count := stage.cardinality) > 0:
            # Keras stops at the last batch, but a `cache` has to see the end to be complete.
            yield from itertools.islice(batches, min(count - 1, sys.maxsize))
            yield from list(itertools.islice(batches, 2))
        yield from batches


def _checked(iterator: Iterator[Any], is_lent: bool) -> Iterator[Any]:
    """Keras reads ahead, so a batch must not be a buffer that is filled again."""
    while box := list(itertools.islice(iterator, 1)):
        yield map_leaves(refuse_masked, secured_item(box) if is_lent else box[0])


def _skipping(root: Stage, count: int) -> Stage:
    """`skip`, before the last maps and batches, so that what is left out costs little."""
    stage, later = root, []
    while count and type(stage) in _IN_PROPORTION and type(stage.input) is not Seeding:
        count *= getattr(stage, "batch_size", 1)
        later.append(stage)
        stage = stage.input
    stage = Skip(stage, count, None) if count else stage
    for each in reversed(later):
        stage = each.rebuilt(stage)
    return stage


_IN_PROPORTION = (
    *(Map, ParallelMap, ExecutorMap, Prefetch, WithOptions),
    *(Batch, CollatedBatch, MapAndBatch),
)
