from collections.abc import Callable, Mapping
from typing import Any, Self, final

@final
class Cursor:
    """Reads what `start(position)` yields, which are pairs of a position and a list of elements.

    It can call `start` again at any time. So it does after an interrupt, which ends a generator,
    and in a forked child, which would otherwise move its parent's place in the file.
    """
    def __new__(cls, start: Callable[[Any], Any], position: Any, end: object) -> Self: ...
    def read(self) -> Any:
        """The next element, or `end`."""
    def tell(self) -> Any:
        """The position of the next element, or None."""
    def close(self) -> None:
        """Closes the file. Nothing more is read."""

def split_lines(data: bytes, as_str: bool) -> tuple[list[Any], bytes]:
    """The whole lines in the data, and what follows the last. `as_str` decodes them as UTF-8."""

def split_records(data: bytes) -> tuple[list[bytes], int, int, str | None]:
    """The whole, sound records at the start of the data, and what is known of the next.

    Returns them, the bytes that they take, the bytes that the next takes at least, and the part of
    it that is damaged: "length", "data" or None.
    """

def frame_record(record: bytes) -> bytes:
    """The record as it stands in a file."""

def serialize(features: Mapping[str, Any]) -> bytes:
    """The Example with these values, in the order of their names."""

def parse(
    serialized: Any, features: Mapping[str, Any], example_names: Any, may_be_batch: bool
) -> dict[str, Any]:
    """The features of one serialized Example or, where that is allowed, of a batch of them."""
