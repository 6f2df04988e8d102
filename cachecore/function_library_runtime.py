"""Functions that are specialised by their attrs once, and counted by reference."""

import collections
import functools
import struct
import sys
from collections.abc import Mapping
from typing import Any

from cachecore import _core
from cachecore._mixins import Closing, Described, StaysInProcess

__all__ = ["FunctionLibraryRuntime", "InstantiateOptions", "canonicalize"]


class InstantiateOptions(_core.InstantiateOptions):
    """Options that keep function instances with the same name and attrs apart. Immutable.

    Parameters
    ----------
    state_handle : str, default ""
        Requests with different state handles share no instance. A FunctionHandleCache puts its own
        in place of this one.
    overlay_lib : mapping, optional
        Definitions by name, which are tried before the registered ones. Requests share an instance
        only if they give the very same mapping.

    Examples
    --------
    >>> lib = FunctionLibraryRuntime()
    >>> lib.register("log", lambda: [].append)
    >>> private = InstantiateOptions(state_handle="mine")
    >>> lib.instantiate("log", options=private) == lib.instantiate("log")
    False
    """

    __slots__ = ()

    def __repr__(self) -> str:
        fields = f"state_handle={self.state_handle!r}, overlay_lib={self.overlay_lib!r}"
        return f"InstantiateOptions({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        fields: dict[str, Any] = {
            "state_handle": self.state_handle,
            "overlay_lib": self.overlay_lib,
        }
        return functools.partial(type(self), **fields), ()


class FunctionLibraryRuntime(_core.FunctionLibraryRuntime, Described, Closing, StaysInProcess):
    """Builds each variant of a named function once, and keeps it while it is referred to.

    A *definition* is the costly step, such as compiling: it takes settings (*attrs*) as keywords,
    and returns a callable *body*. The runtime keeps one *instance* of the body for each name, attrs
    and options, and counts the references to it. Leaving a `with` block closes the runtime.

    Parameters
    ----------
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Examples
    --------
    >>> lib = FunctionLibraryRuntime()
    >>> lib.register("scale", lambda factor: lambda x: factor * x)
    >>> handle = lib.instantiate("scale", {"factor": 2})
    >>> lib.run(handle, [21])
    42
    >>> lib.release_handle(handle)
    """

    _send_instead = "the names and definitions"

    def __init__(self, *, name: str | None = None) -> None:
        self._open(name)


def canonicalize(
    name: str, attrs: Mapping[str, Any] | None = None, options: InstantiateOptions | None = None
) -> str:
    """Describe a request to `instantiate` as text, for people to read.

    Parameters
    ----------
    name : str
        The function's name. It need not be registered.
    attrs : mapping, optional
        As for `FunctionLibraryRuntime.instantiate`.
    options : InstantiateOptions, optional
        Likewise.

    Returns
    -------
    str
        Equal for two requests exactly when they would share an instance. It may differ between
        processes and releases.

    Examples
    --------
    >>> canonicalize("scale", {"factor": 2, "axis": 0})
    'scale[axis=0,factor=2]'
    """
    # Writing out the runtime's own key is what keeps the two in step.
    overlay, state_handle, function, *pairs = _core.instance_key(name, attrs, options)
    fields = [
        f"{_plain(attr)}={_written(value)}"
        for attr, value in zip(pairs[::2], pairs[1::2], strict=True)
    ]
    text = f"{_plain(function)}[{','.join(fields)}]"
    if state_handle:
        text += f" state_handle={state_handle!r}"
    if overlay is not None:
        text += f" overlay_lib={id(overlay):#x}"
    return text


def _plain(name: str) -> str:
    return name if name.isidentifier() else repr(name)


def _written(part: Any) -> str:
    """A part of a key: an atom, or a list of a container's type and its items."""
    if type(part) is list and len(part) == 2 and type(part[1]) is int and _is_numpy(part[0]):
        scalar = sys.modules["numpy"].frombuffer(struct.pack("Q", part[1]), part[0])[0]
        bits = "" if scalar == scalar else f":{part[1]:x}"
        return f"{_class_name(part[0])}({scalar.item()!r}{bits})"
    if type(part) is list:
        return _container(part[0], list(map(_written, part[1:])))
    if isinstance(part, type):
        return _class_name(part)
    if type(part) is complex:
        return f"<{_written(part.real)},{_written(part.imag)}j>"
    if type(part) is float and part != part:
        return f"nan:{struct.pack('>d', part).hex()}"
    if type(part) is int and part.bit_length() > 64:
        return hex(part)  # Python refuses to write a very long int in decimal.
    if type(part).__name__ == "ufunc":
        return f"{part.__name__}@{id(part):#x}"  # Different ones may have the same name.
    if _is_numpy(type(part)):
        return f"dtype:{_class_name(part.type)}"
    return repr(part)


def _is_numpy(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "numpy"


def _container(kind: type, items: list[str]) -> str:
    if kind is list:
        return f"[{','.join(items)}]"
    if kind is tuple:
        return f"({','.join(items)})"
    if kind in (dict, collections.OrderedDict):
        pairs = [f"{key}:{value}" for key, value in zip(items[::2], items[1::2], strict=True)]
        if kind is dict:
            return f"{{{','.join(sorted(pairs))}}}"
        items = pairs
    elif issubclass(kind, set | frozenset):
        items = sorted(items)
    return f"{_class_name(kind)}({','.join(items)})"


def _class_name(kind: type) -> str:
    name = f"{kind.__module__}.{kind.__qualname__}"
    is_importable = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
    return name if is_importable else f"{name}@{id(kind):#x}"
