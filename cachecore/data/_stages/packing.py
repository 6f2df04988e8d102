"""The stage that puts sequences together into rows of one length."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data._elements.arrays import Array, as_array, cast, common_dtype
from cachecore.data._failures import as_ending_pass, as_unignorable
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader, is_keyed
from cachecore.data._specs import TensorSpec, tensor_spec
from cachecore.data._stages import checks
from cachecore.data._stages.stage import INFINITE, UNKNOWN, PythonStage, Stage, Values
from cachecore.errors import InvalidArgumentError

_TOKENS = "tokens"
_ADDED = ("segment_ids", "positions")
_MAX_LENGTH = 2**31 - 1  # Those two are int32.
# More would fill the rows a little better, and hold elements back for longer. It decides the order.
_OPEN_ROWS = 16

Sequence: TypeAlias = dict[Any, Array]  # arrays of one length, which is not 0


def _checked_padding(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _checked_number(each) for key, each in value.items()}
    return _checked_number(value)


def _checked_number(value: Any) -> Any:
    array = as_array(value)
    if not isinstance(array, np.ndarray) or array.ndim or array.dtype.kind not in "biufc":
        raise wrong_type("padding_value", "a number, or a dict of numbers", value)
    return array.item()


def _own_array(value: Any, key: Any) -> Array:
    """A copy, since its maker may write to it again."""
    array = as_array(value)
    if type(array) is not np.ndarray or not array.ndim or array.dtype.kind not in "biufc":
        raise InvalidArgumentError(
            f"pack takes a list or array of numbers, or a dict of them, but {key!r} would be the "
            f"{type(value).__name__} {reprlib.repr(value)}"
        )
    return array if type(value) is list else array.copy()


def _as_sequence(element: Any) -> tuple[Sequence, int]:
    if type(element) is np.ndarray or type(element) is list or not is_keyed(element):
        tokens = _own_array(element, _TOKENS)
        return {_TOKENS: tokens}, len(tokens)
    sequence = {key: _own_array(value, key) for key, value in element.items()}
    if len(set(map(len, sequence.values()))) != 1:
        lengths = {key: len(array) for key, array in sequence.items()}
        raise InvalidArgumentError(f"pack needs values of one length in a dict, not {lengths}")
    return sequence, _length_of(sequence)


def _length_of(sequence: Sequence) -> int:
    return len(next(iter(sequence.values())))


def _part(sequence: Sequence, start: int, stop: int | None) -> Sequence:
    return {key: array[start:stop] for key, array in sequence.items()}


class Pack(PythonStage, tag="pack"):
    fields = ("length", "split", "padding_value")
    decides_order = ("length", "split")
    lends = False
    rereads = True

    length: int
    split: bool
    padding_value: Any  # a number, or one for each key

    def __init__(
        self, input: Stage, length: int, split: bool, padding_value: Any, name: str | None
    ) -> None:
        self.define(
            (input,),
            name,
            length=checks.integer(length, "length", 1, _MAX_LENGTH),
            split=checks.flag(split, "split", default=True),
            padding_value=_checked_padding(padding_value),
        )

    def compute_cardinality(self) -> int:
        return self.input.cardinality if self.input.cardinality in (0, INFINITE) else UNKNOWN

    def rows_per_element(self) -> int:
        return self.length

    def compute_spec(self, inputs: list[Any]) -> Any:
        specs = inputs[0] if isinstance(inputs[0], dict) else {_TOKENS: inputs[0]}
        if not all(isinstance(each, TensorSpec) and each.shape for each in specs.values()):
            return NotImplemented
        return {
            **{
                key: tensor_spec((self.length, *it.shape[1:]), it.dtype)
                for key, it in specs.items()
            },
            **dict.fromkeys(_ADDED, tensor_spec((self.length,), np.dtype(np.int32))),
        }

    def padding_for(self, key: Any, dtype: np.dtype[Any]) -> Array:
        """What is wrong here is wrong for every row."""
        value = self.padding_value
        try:
            if key in _ADDED:
                raise InvalidArgumentError(f"pack adds {key!r}, and the elements have it already")
            if isinstance(value, dict) and key not in value:
                raise InvalidArgumentError(f"padding_value has nothing for {key!r}")
            value = value[key] if isinstance(value, dict) else value
            return cast(np.array(value), dtype, f"the padding value for {key!r}")
        except InvalidArgumentError as error:
            raise as_ending_pass(error) from None

    class Reader(PythonReader):
        def __init__(self, stage: "Pack") -> None:
            self.stage = stage
            # The open rows, oldest first, and the room in each. With `split` there is one at most,
            # and its last sequence may reach beyond it.
            self.rows: list[list[Sequence]] = []
            self.rooms: list[int] = []
            self.shapes: dict[Any, tuple[int, ...]] | None = None  # of the first sequence
            self.paddings: dict[tuple[Any, np.dtype[Any]], Array] = {}

        def read(self) -> Any:
            rooms = self.rooms
            while len(rooms) <= _OPEN_ROWS:
                if rooms and (least := min(rooms)) <= 0:
                    return self.emit(rooms.index(least))
                if (element := self.read_input()) is END_OF_SEQUENCE:
                    break
                sequence, size = _as_sequence(element)
                if size:
                    self.check(sequence, size)
                    self.add(sequence, size)
            return self.emit(0) if rooms else END_OF_SEQUENCE

        def check(self, sequence: Sequence, size: int) -> None:
            if size > self.stage.length and not self.stage.split:
                raise InvalidArgumentError(
                    f"a sequence of length {size} does not fit in pack({self.stage.length}, "
                    "split=False): cut it short, filter it out, or let pack split it"
                )
            shapes = {key: array.shape[1:] for key, array in sequence.items()}
            if self.shapes is not None and shapes != self.shapes:
                message = (
                    f"cannot pack a sequence whose items have the keys and shapes {shapes} "
                    f"with those of the first, which has {self.shapes}"
                )
                raise as_unignorable(InvalidArgumentError(message))  # The first may be the odd one.
            for key, array in sequence.items():
                if (key, array.dtype) not in self.paddings:
                    self.paddings[key, array.dtype] = self.stage.padding_for(key, array.dtype)
            self.shapes = shapes

        def add(self, sequence: Sequence, size: int) -> None:
            needed = 1 if self.stage.split else size
            for place, room in enumerate(self.rooms):
                if needed <= room:
                    self.rows[place] += [sequence]
                    self.rooms[place] = room - size
                    break
            else:
                self.rows += [[sequence]]
                self.rooms += [self.stage.length - size]
            self.keep_input()

        def emit(self, place: int) -> Any:
            sequences, room = self.rows[place], self.rooms[place]
            rest_rows, rest_rooms = [], []
            if room < 0:
                *whole, last = sequences
                sequences = [*whole, _part(last, 0, room)]
                rest_rows, rest_rooms = [[_part(last, room, None)]], [self.stage.length + room]
            at = slice(place, place + 1)
            try:
                row = self.joined(sequences, max(room, 0))
            except Exception as error:
                self.rows[at], self.rooms[at] = rest_rows, rest_rooms
                as_unignorable(error)
                raise
            self.rows[at], self.rooms[at] = rest_rows, rest_rooms
            return row

        def joined(self, sequences: list[Sequence], room: int) -> dict[Any, Array]:
            length, row = self.stage.length, {}
            for key, first in sequences[0].items():
                parts = [sequence[key] for sequence in sequences]
                dtype = first.dtype
                if any(part.dtype != dtype for part in parts):
                    dtype = common_dtype(parts, (key,), "pack")
                row[key] = values = np.empty((length, *first.shape[1:]), dtype)
                np.concatenate(parts, out=values[: length - room], casting="unsafe")
                if room:
                    padding = self.paddings.get((key, dtype))
                    values[-room:] = (
                        self.stage.padding_for(key, dtype) if padding is None else padding
                    )
            segment_ids, positions = np.zeros(length, np.int32), np.zeros(length, np.int32)
            counting, start = np.arange(length, dtype=np.int32), 0
            for number, size in enumerate(map(len, parts), 1):
                segment_ids[start : start + size] = number
                positions[start : start + size] = counting[:size]
                start += size
            row["segment_ids"], row["positions"] = segment_ids, positions
            return row

        def save(self) -> Values:
            return {"rows": self.rows, "shapes": self.shapes}

        def restore(self, state: Values) -> None:
            self.rows, self.shapes = state["rows"], state["shapes"]
            self.rooms = [self.stage.length - sum(map(_length_of, row)) for row in self.rows]
