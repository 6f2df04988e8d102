"""Tensors that are kept between the runs of a session."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from cachecore import _core
from cachecore._checks import as_int, check_text, wrong_type
from cachecore._mixins import Described, StaysInProcess

__all__ = ["SessionState", "TensorAndKey", "TensorId", "TensorStore", "parse_tensor_name"]

_MAX_INDEX = 2**31 - 1


class TensorId(NamedTuple):
    """A node and one of its outputs. The index of a control dependency is -1."""

    node: str
    index: int  # type: ignore[assignment]


def parse_tensor_name(name: str) -> TensorId:
    """Split "node:index". "^node" gives the index -1, and any other name the index 0."""
    check_text(name, "name")
    node, colon, digits = name.rpartition(":")
    if colon and digits.isascii() and digits.isdigit():
        # Eleven digits are enough to tell that a number is too large.
        index = int(digits.lstrip("0")[:11] or "0")
        if index <= _MAX_INDEX:
            return TensorId(node, index)
    return TensorId(name[1:], -1) if name.startswith("^") else TensorId(name, 0)


@dataclasses.dataclass(frozen=True, slots=True)
class TensorAndKey:
    """A tensor, with what makes its handle unique."""

    tensor: Any
    id: int
    device_name: str

    def __post_init__(self) -> None:
        as_int(self.id, "id")
        check_text(self.device_name, "device_name")

    def get_handle(self, tensor_name: str) -> str:
        """The handle "name;id;device". Nothing in it is escaped."""
        check_text(tensor_name, "tensor_name")
        return ";".join((tensor_name, str(int(self.id)), self.device_name))


@_core.adopt_methods("get_tensor")
class SessionState(_core.SessionState, Described, StaysInProcess):
    """Any objects by handle, stored without a copy and never evicted."""

    __slots__ = ()
    _send_instead = "the tensors and their handles"

    TENSOR_HANDLE_RESOURCE_TYPE_NAME: Final = "TensorHandle"

    def __init__(self, *, name: str | None = None) -> None:
        self._open(name)


class TensorStore(_core.TensorStore, Described, StaysInProcess):
    """The tensors that one run might keep, by the name of the node that made them."""

    __slots__ = ()
    _send_instead = "the tensors and their names"

    def __init__(self) -> None:
        self._open(None, listed=False)

    def add_tensor(self, name: str, tk: TensorAndKey) -> None:
        """Note a tensor. Raises InvalidArgumentError if the name is taken."""
        if not isinstance(tk, TensorAndKey):
            raise wrong_type("tk", "a TensorAndKey", tk)
        self._add(name, tk)

    def save_tensors(self, output_names: Iterable[str], state: SessionState) -> list[str]:
        """Add to `state` the tensors of those outputs that are here, and return their handles.

        It stops at the first handle that is taken. What it saved until then stays saved.
        """
        if isinstance(output_names, str) or not isinstance(output_names, Iterable):
            raise wrong_type("output_names", "an iterable of names", output_names)
        if not isinstance(state, SessionState):
            raise wrong_type("state", "a SessionState", state)
        names = list(output_names)
        for name in names:
            check_text(name, "each of output_names")
        handles = []
        for node, _ in map(parse_tensor_name, names):
            if (tk := self._find(node)) is not None:
                handles.append(tk.get_handle(node))
                state.add_tensor(handles[-1], tk.tensor)
        return handles
