"""Tensors that are kept between the runs of a session."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from cachecore import _core
from cachecore._base.checks import as_int, check_text, wrong_type
from cachecore._mixins import Described, StaysInProcess

__all__ = ["SessionState", "TensorAndKey", "TensorId", "TensorStore", "parse_tensor_name"]

_MAX_INDEX = 2**31 - 1


class TensorId(NamedTuple):
    """A node of a graph and one of its outputs, from `parse_tensor_name`.

    Attributes
    ----------
    node : str
        The node's name.
    index : int
        The output's position, or -1 for a control dependency.
    """

    node: str
    index: int  # type: ignore[assignment]


def parse_tensor_name(name: str) -> TensorId:
    """Split a name of the form "node:index" into its parts.

    Parameters
    ----------
    name : str
        It is split at a final ":index" of up to 2**31 - 1. Without one, "^node" has the index -1,
        and any other name the index 0.

    Examples
    --------
    >>> parse_tensor_name("sum:1")
    TensorId(node='sum', index=1)
    >>> parse_tensor_name("^init")
    TensorId(node='init', index=-1)
    """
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
    """A tensor for a TensorStore, with what makes its handle unique. Immutable.

    Parameters
    ----------
    tensor : object
        The value to keep.
    id : int
        Usually from `SessionState.get_new_id`.
    device_name : str
        Where the tensor lives.

    Examples
    --------
    >>> TensorAndKey([1, 2], 7, "CPU:0").get_handle("sum")
    'sum;7;CPU:0'
    """

    tensor: Any
    id: int
    device_name: str

    def __post_init__(self) -> None:
        as_int(self.id, "id")
        check_text(self.device_name, "device_name")

    def get_handle(self, tensor_name: str) -> str:
        """The handle to save this tensor under: "tensor_name;id;device_name", with nothing escaped.

        Parameters
        ----------
        tensor_name : str
            The name of the node that made the tensor.
        """
        check_text(tensor_name, "tensor_name")
        return ";".join((tensor_name, str(int(self.id)), self.device_name))


@_core.adopt_methods("get_tensor")
class SessionState(_core.SessionState, Described, StaysInProcess):
    """Keeps tensors, or any objects, between the runs of a session, each under a string *handle*.

    Nothing is copied or evicted. `len(state)` and `handle in state` work.

    Parameters
    ----------
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Examples
    --------
    >>> state = SessionState()
    >>> state.add_tensor("weights", [1, 2])
    >>> state.get_tensor("weights")
    [1, 2]
    >>> state.delete_tensor("weights")
    >>> "weights" in state
    False
    """

    __slots__ = ()
    _send_instead = "the tensors and their handles"

    TENSOR_HANDLE_RESOURCE_TYPE_NAME: Final = "TensorHandle"

    def __init__(self, *, name: str | None = None) -> None:
        self._open(name)


class TensorStore(_core.TensorStore, Described, StaysInProcess):
    """Collects the tensors of one run, so that those asked for can be saved to a SessionState.

    Examples
    --------
    >>> state, store = SessionState(), TensorStore()
    >>> store.add_tensor("sum", TensorAndKey([1, 2], state.get_new_id(), "CPU:0"))
    >>> store.save_tensors(["sum:0", "other:0"], state)
    ['sum;0;CPU:0']
    >>> state.get_tensor("sum;0;CPU:0")
    [1, 2]
    """

    __slots__ = ()
    _send_instead = "the tensors and their names"

    def __init__(self) -> None:
        self._open(None, listed=False)

    def add_tensor(self, name: str, tk: TensorAndKey) -> None:
        """Add a tensor that `save_tensors` may save later.

        Parameters
        ----------
        name : str
            The name of the node that made it.
        tk : TensorAndKey
            The tensor, with its id and device.

        Raises
        ------
        InvalidArgumentError
            If the name is taken.
        """
        if not isinstance(tk, TensorAndKey):
            raise wrong_type("tk", "a TensorAndKey", tk)
        self._add(name, tk)

    def save_tensors(self, output_names: Iterable[str], state: SessionState) -> list[str]:
        """Add the tensors of the given outputs to a SessionState.

        Parameters
        ----------
        output_names : iterable of str
            Names such as "sum:0". Those whose node has no tensor in this store are passed over.
        state : SessionState
            Where to save the tensors.

        Returns
        -------
        list of str
            The handles of the saved tensors.

        Raises
        ------
        InvalidArgumentError
            If `state` has one of the handles already. What was saved until then stays saved.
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
