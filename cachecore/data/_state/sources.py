"""Sources that have a `state_dict` and a `load_state_dict`, or a `set_epoch`, of their own."""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from cachecore.data._elements.reachable import reachable
from cachecore.data._failures import as_ending_pass
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

# By the id of an iterable. Its `state_dict` tells of the pass that began last, and of no other.
_LATEST: "weakref.WeakValueDictionary[int, OwnState]" = weakref.WeakValueDictionary()


# In a DataLoader's worker, what gives a lock that its siblings share.
_workers_lock: Callable[[], AbstractContextManager[Any]] | None = None


def take_turns_with_workers(lock: Callable[[], AbstractContextManager[Any]]) -> None:
    global _workers_lock
    _workers_lock = _workers_lock or lock


def set_epoch(source: Any, epoch: int) -> None:
    """A Hugging Face stream adds the difference to shared memory, so two at once overshoot."""
    with _workers_lock() if _workers_lock else nullcontext():
        source.set_epoch(epoch)


def has_own_state(source: object) -> bool:
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


class OwnState:
    """One pass over such a source. `fields` are from `save`, when it has given `position`."""

    def __init__(
        self, label: str, history: Any, fields: dict[str, Any] | None, position: int
    ) -> None:
        self.label, self.history, self.fields = label, history, fields or {}
        self.is_resumed = position > 0
        self.epoch: int | None = self.fields.get("epoch")
        self.keepers: list[Any] = [None, None]  # the iterable and the iterator, if they have states
        self.is_kept = False

    def prepare(self, iterable: Any, epoch: int | None) -> Any:
        """Returns what to iterate. Without an epoch, that is left to the source's owner."""
        if hasattr(iterable, "set_epoch"):
            self.epoch = epoch if self.epoch is None else self.epoch
            if self.epoch is not None:
                set_epoch(iterable, self.epoch)
            elif type(current := getattr(iterable, "epoch", None)) is int:
                self.epoch = current
        if _is_of_hugging_face(original := iterable):
            iterable = _own_stream(original)
            original.load_state_dict({})  # It keeps a state for all the passes of that epoch.
        self._load(iterable, 0)
        return iterable

    def adopt(self, iterable: Any, iterator: Any) -> None:
        self._load(iterator, 1)
        # Skipping takes longer, but loses nothing.
        if "states" in self.fields or not (self.is_resumed or _leaves_out_a_buffer(iterable)):
            sources = iterable, None if iterator is iterable else iterator
            self.keepers = [each if has_own_state(each) else None for each in sources]
            self.is_kept = any(each is not None for each in self.keepers)
        if self.keepers[0] is not None:
            _LATEST[id(iterable)] = self

    def _load(self, source: Any, place: int) -> None:
        if (state := self.fields.get("states", [None, None])[place]) is None:
            return
        if not has_own_state(source):
            raise InvalidArgumentError(
                f"the state of {self.label} is of a source that has load_state_dict, "
                f"which a {type(source).__name__} lacks"
            )
        source.load_state_dict(state[0])

    def check_start(self, first: list[Any] | None) -> None:
        """Sees to it that a loaded state serves one pass only. `first` has the first element."""
        iterable: Any = None if _is_of_hugging_face(self.keepers[0]) else self.keepers[0]
        is_in_doubt = iterable is not None and (self.is_resumed or self.history.has_resumed)
        if is_in_doubt and self.history.repeats_start(
            [first, iterable.state_dict()], self.is_resumed
        ):
            message = (
                f"the source of {self.label} starts a new pass where the loaded state was: "
                "have its load_state_dict apply to the next pass only"
            )
            raise as_ending_pass(FailedPreconditionError(message))

    def save(self) -> dict[str, Any]:
        fields: dict[str, Any] = {} if self.epoch is None else {"epoch": self.epoch}
        if self.keepers[0] is not None and _LATEST.get(id(self.keepers[0])) is not self:
            raise FailedPreconditionError(
                f"the state of {self.label} cannot be saved: its source has begun another pass, "
                "and keeps one state only. Give each pass a source of its own"
            )
        if self.is_kept:
            fields["states"] = [None if it is None else [it.state_dict()] for it in self.keepers]
        return fields


def _is_of_hugging_face(source: object) -> bool:
    return isinstance(source, getattr(sys.modules.get("datasets"), "IterableDataset", ()))


def _own_stream(part: Any) -> Any:
    """Passes over a Hugging Face stream, or those made from it, keep their places in its parts."""
    if type(part) is list:
        return list(map(_own_stream, part))
    is_part = type(part).__module__ == "datasets.iterable_dataset" or _is_of_hugging_face(part)
    if not is_part:
        return part
    twin = object.__new__(type(part))
    vars(twin).update({name: _own_stream(value) for name, value in vars(part).items()})
    return twin


def for_a_peek(source: Any) -> Iterator[Any]:
    """Its elements from the start, while a pass may be under way."""
    _LATEST.pop(id(source), None)
    own: Iterable[Any] = _own_stream(source) if _is_of_hugging_face(source) else source
    return iter(own)


def _leaves_out_a_buffer(source: object) -> bool:
    """The state of a shuffled Hugging Face stream lacks the rows in its buffer."""
    module = sys.modules.get("datasets.iterable_dataset")
    shuffler = getattr(module, "BufferShuffledExamplesIterable", None)
    return shuffler is not None and bool(reachable([source], (shuffler,))[0])
