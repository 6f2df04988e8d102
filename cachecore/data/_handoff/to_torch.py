"""A Dataset as torch's IterableDataset."""

import itertools
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from cachecore._base.checks import wrong_type
from cachecore.data._failures import as_ending_pass, passes_out_of_step
from cachecore.data._handoff.epochs import EpochCounter
from cachecore.data._handoff.masks import refuse_masked
from cachecore.data._handoff.sequence import FromSequence
from cachecore.data._handoff.splitting import share_of
from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase, Iterator, Seeds, map_leaves
from cachecore.data._parallel import draws
from cachecore.data._stages import checks
from cachecore.data._stages.iterables import FromGenerator, FromIterable
from cachecore.data._stages.mapping import ExecutorMap, Seeding
from cachecore.data._stages.stage import Stage, Values
from cachecore.data._state import sources
from cachecore.data._state.layout import in_order
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

_USE_STATEFUL = "use the state of torchdata's StatefulDataLoader"


def _as_tensor(leaf: Any) -> Any:
    if type(leaf) is list:
        return [map_leaves(_as_tensor, item) for item in leaf]
    if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
        return leaf
    array = np.asarray(refuse_masked(leaf))
    if array.dtype.kind not in "biufc":
        return leaf
    # torch knows one byte order and one name for each dtype, and has no read-only tensors. Its
    # strides are whole items, and not negative.
    dtype = np.dtype(f"{array.dtype.kind}{array.itemsize}")
    has_odd_stride = any(stride < 0 or stride % dtype.itemsize for stride in array.strides)
    if has_odd_stride or not (array.flags.behaved and array.dtype.isnative):
        array = array.astype(dtype, order="C")
    return torch.from_numpy(array.view(dtype))


def _reader() -> list[int]:
    """The number of this process among those that read, and how many they are."""
    worker = get_worker_info()
    return [0, 1] if worker is None else [worker.id, worker.num_workers]


def _compare(epochs: EpochCounter, key: tuple[int, ...], digest: int) -> None:
    if not epochs.agrees((epochs.pass_name, key), digest):
        message = (
            "the DataLoader's workers read different elements, so sharing them out would lose some "
            "and repeat others. If the source shards itself by get_worker_info(), use "
            "as_torch(auto_shard=False). Otherwise draw at random only with shuffle and "
            "random_map, and open files inside the generator, or use num_workers=0"
        )
        raise as_ending_pass(FailedPreconditionError(message))


def _generators_of(root: Stage) -> draws.HeldGenerators:
    # Those of a generator or an iterable decide the order, on which the workers have to agree.
    stages = [each for each in in_order(root) if not isinstance(each, FromGenerator | FromIterable)]
    functions = [value for stage in stages for value in vars(stage).values() if callable(value)]
    sequences = [stage.source for stage in stages if isinstance(stage, FromSequence)]
    return draws.HeldGenerators([*functions, *sequences])


def _with_own_draws(root: Stage, index: int) -> Stage:
    """The same with other seeds for `random_map`, since each worker counts positions from 0."""

    def changes(stage: Stage) -> Values:
        if not (index and isinstance(stage, Seeding)):
            return {}
        key, stream, _ = stage.seeds.value
        return {"seeds": Seeds(key ^ index << 32, stream, True)}

    return root.changed(changes)


class _InStep:
    """A pass that is refused if it shows that an earlier one was no epoch. See `passes.pxi`."""

    def __init__(self, iterator: Iterator, root: Stage, epochs: EpochCounter) -> None:
        self.iterator, self.root, self.epochs = iterator, root, epochs
        self.reads = 1  # its opening, and then each element; 0 once it has ended

    def __iter__(self) -> "_InStep":
        return self

    def __next__(self) -> Any:
        if not self.reads:
            raise StopIteration
        element = next(self.iterator, END_OF_SEQUENCE)
        is_last = element is END_OF_SEQUENCE or self.reads == self.root.cardinality
        self.reads += 1
        if self.epochs.note_reads(0 if is_last else self.reads) and (
            self.root.shares_order or self.iterator._shares_inner_order
        ):
            self.reads = 0
            raise passes_out_of_step("set_epoch(n)")
        if element is END_OF_SEQUENCE:
            self.reads = 0
            raise StopIteration
        return element


class TorchDataset(IterableDataset):  # type: ignore[misc]
    """What `Dataset.as_torch` returns, by the rules that are given there."""

    _auto_shard = True  # for pickles of version 0.1

    def __init__(self, dataset: DatasetBase, auto_shard: bool) -> None:
        self._dataset = dataset
        self._auto_shard = checks.flag(auto_shard, "auto_shard")
        self._epochs = EpochCounter()
        self._made_in = os.getpid()
        self._forget_pass()

    def _forget_pass(self) -> None:
        self._iterator: Iterator | None = None  # of the last pass that was begun or loaded
        self._epoch = 0
        self._is_loaded = False  # and not yet handed out
        self._opened_in = os.getpid()

    def __iter__(self) -> Any:
        if self._is_loaded and self._opened_in != os.getpid():
            raise FailedPreconditionError(f"a loaded state does not reach workers: {_USE_STATEFUL}")
        self._epoch = self._epochs.begin(self._epoch if self._is_loaded else None)
        if not self._is_loaded or self._iterator is None:
            self._iterator = self._open(self._epoch)
        root = self._dataset._stage
        elements: Any = self._iterator
        if root.has_variables and not self._is_loaded and _reader()[0] == 0:
            elements = _InStep(elements, root, self._epochs)
        self._is_loaded, self._opened_in = False, os.getpid()
        root.announce_epoch(self._epoch)  # A share has its sequences as functions.
        if get_worker_info() is not None:
            held = _generators_of(root)
            elements = map(partial(self._check_draws, held), elements, itertools.count(1))
        # Unlike a generator, this goes on after an error.
        return map(partial(map_leaves, _as_tensor), elements)

    def _open(self, epoch: int) -> Iterator:
        stage, (index, count) = self._dataset._stage, _reader()
        if self._made_in != os.getpid() and ExecutorMap in map(type, in_order(stage)):
            raise FailedPreconditionError("an executor stays in its process: use num_workers=0")
        if count > 1:
            sources.take_turns_with_workers(self._epochs.locked)
        if self._auto_shard:
            stage = share_of(stage, index, count, partial(_compare, self._epochs))
        else:
            stage = _with_own_draws(stage, index)
        return Iterator(type(self._dataset)._from_stage(stage), epoch=epoch)

    def _check_draws(self, held: draws.HeldGenerators, element: Any, count: int) -> Any:
        if count.bit_count() == 1:  # Looking takes some time, so it is done ever more rarely.
            drawer = hash((self._epoch, _reader()[0]))
            if not all(self._epochs.agrees((start,), drawer) for start, _ in held.take_used()):
                raise draws.repeated_draws()
            if count == 1:
                held.look()
        return element

    def set_epoch(self, epoch: int) -> None:
        """Makes this the epoch of the next pass, in the workers too. Later passes count on from it.

        Parameters
        ----------
        epoch : int
            From 0. If a state of this epoch was just loaded, the pass still resumes from there.
        """
        epoch = checks.integer(epoch, "epoch", 0, checks.INT64_MAX - 1)
        if not (self._is_loaded and epoch == self._epoch):
            self._forget_pass()
        self._epochs.set_next(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Returns the epoch, and where its pass stands in this process.

        Returns
        -------
        dict
            What `load_state_dict` takes. Its "epoch" is the one that will then be read.

        Raises
        ------
        FailedPreconditionError
            If workers read the last pass, so that only they know where it stands.
        """
        epoch, workers_are_reading = self._epochs.status()
        if workers_are_reading and get_worker_info() is None:
            raise FailedPreconditionError(f"the position is in the workers: {_USE_STATEFUL}")
        if self._iterator is None or self._opened_in != os.getpid():
            return {"epoch": epoch, "reader": None, "iterator": None}
        return {"epoch": self._epoch, "reader": _reader(), "iterator": self._iterator.state_dict()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass the rest of the one whose state this is.

        Parameters
        ----------
        state_dict : dict
            From `state_dict()`, with the same number of workers.

        Raises
        ------
        InvalidArgumentError
            If the state is damaged, or is of another pipeline or another number of workers.
        """
        if not isinstance(state_dict, Mapping):
            raise wrong_type("state_dict", "a dict from state_dict()", state_dict)
        if state_dict.keys() != {"epoch", "reader", "iterator"}:
            raise InvalidArgumentError("the state is not from the state_dict() of as_torch()")
        epoch, position = state_dict["epoch"], state_dict["iterator"]
        if position is None:
            self.set_epoch(epoch)
            self._forget_pass()
            return
        if state_dict["reader"] != _reader():
            raise InvalidArgumentError(
                f"the state is of [worker, workers] {state_dict['reader']}, not of {_reader()}"
            )
        iterator = self._open(0)
        iterator.load_state_dict(position)
        if epoch != position["epoch"]:
            raise InvalidArgumentError("the epoch of the state is damaged")
        if get_worker_info() is None:
            self._epochs.set_next(epoch)
        self._iterator, self._epoch = iterator, epoch
        self._is_loaded, self._opened_in = True, os.getpid()

    def __len__(self) -> int:
        """The elements of all workers together, or `TypeError` as for the Dataset."""
        return len(self._dataset)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        # A copy has the epoch but not the pass. If one was loaded, `__iter__` refuses to lose it.
        return {**vars(self), "_iterator": None, "_opened_in": None}
