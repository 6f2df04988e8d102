"""A Dataset as the input of Keras 3.

Keras's public inputs don't fit: a generator lasts for one epoch, and a PyDataset is read by index
and can't end unannounced. It also takes a ready-made adapter, whose class is not public. Ours is
its adapter for generators, with a new generator for each pass, so Keras does all the converting.
"""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter

from cachecore.data._handoff.masks import refuse_masked
from cachecore.data._iterators import DatasetBase, map_leaves
from cachecore.data._iterators import Iterator as DatasetIterator
from cachecore.errors import InvalidArgumentError

_BATCHES_FOR_SHAPES = 2
_IN_THE_ELEMENTS = ("y", "sample_weight", "class_weight")


class KerasDataset(GeneratorDataAdapter):  # type: ignore[misc]
    """What `Dataset.as_keras` returns. Its docstring tells the rules."""

    def __init__(self, dataset: DatasetBase) -> None:
        self._dataset = dataset
        self._output_signature = None

    def generator(self) -> Iterator[Any]:
        with DatasetIterator(self._dataset) as iterator:
            batches = map(partial(map_leaves, refuse_masked), iterator)
            if (count := self._dataset._stage.cardinality) > 0:
                # Keras stops at the last batch, but a `cache` has to see the end to be complete.
                yield from itertools.islice(batches, min(count - 1, sys.maxsize))
                yield from list(itertools.islice(batches, 2))
            yield from batches

    @property
    def _first_batches(self) -> list[Any]:
        # Only the TensorFlow backend asks. With an epoch, this does not count as a pass.
        with DatasetIterator(self._dataset, epoch=0) as iterator:
            return list(itertools.islice(iterator, _BATCHES_FOR_SHAPES))

    @property
    def num_batches(self) -> int | None:
        # Keras drops these arguments without a word when it is given an adapter. The caller that
        # has them asks for this next, which is our only chance to keep them from being lost.
        given = sys._getframe(1).f_locals
        for argument in _IN_THE_ELEMENTS:
            if given.get("x") is self and given.get(argument) is not None:
                raise InvalidArgumentError(
                    f"{argument} cannot go with a Dataset: map its batches to (x, y, sample_weight)"
                )
        count: int = self._dataset._stage.cardinality
        return count if count >= 0 else None
