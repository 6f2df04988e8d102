"""A number that changes when a cache's callbacks would be sent to a worker as something else.

It covers the code of a script or notebook, which picklers send by value, and the values which that
names. Large ones go by identity, since it is taken for each task.
"""

import functools
import math
import types
from collections.abc import Iterable
from typing import Any

from cachecore._base.names import SCRIPTS
from cachecore._core import CacheBase, attributes_of, held_hash
from cachecore._libraries import rules_for

_MOST_VALUES = 10_000
_MOST_ITEMS = 1000
_MOST_BYTES = 1 << 20
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_FUNCTOOLS_WRAPPER = type(functools.cache(id))
_NOTED_BY_PICKLE = ("__slotnames__", "__annotations__")


def fingerprint(values: Iterable[object]) -> int:
    pending, parts = list(values), []
    seen: dict[int, object] = {}
    while pending:
        value = pending.pop()
        if type(value) in _ATOMS:
            parts.append(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            members = _members(value) if len(seen) < _MOST_VALUES else None
            parts.append(id(value) if members is None else len(members))
            pending += members or ()
    return held_hash(parts)


def _members(value: Any) -> list[Any] | None:
    """What stands for the value, or None for its identity."""
    kind = type(value)
    if issubclass(kind, CacheBase) or isinstance(value, _FUNCTOOLS_WRAPPER):
        return [getattr(value, "__wrapped__", None) or id(value)]
    if kind is types.FunctionType:
        return _function_members(value) if _goes_by_value(value) else None
    if issubclass(kind, type):
        if not _goes_by_value(value):
            return None
        members = [item for name, item in vars(value).items() if name not in _NOTED_BY_PICKLE]
        return [*value.__bases__, *members]
    if issubclass(kind, dict | list | tuple | set | frozenset):
        if len(value) > _MOST_ITEMS:
            return [id(value), len(value)]
        return [*value, *value.values()] if issubclass(kind, dict) else list(value)
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if issubclass(kind, functools.partial):
        return [value.func, value.args, value.keywords]
    if issubclass(kind, property):
        return [value.fget]
    if hasattr(kind, "__array__"):
        # A frame has no `nbytes`.
        items = math.prod(length or 0 for length in getattr(value, "shape", [_MOST_BYTES]))
        return [held_hash(value)] if getattr(value, "nbytes", 8 * items) < _MOST_BYTES else None
    if rules_for(kind).key is not None or hasattr(value, "__wrapped__"):
        attributes = attributes_of(value)
        return [kind, *attributes.values()] if attributes else [held_hash(value)]
    return None


def _goes_by_value(defined: Any) -> bool:
    return defined.__module__ in SCRIPTS or "<" in defined.__qualname__


def _function_members(function: types.FunctionType) -> list[Any]:
    members: list[Any] = [hash(function.__code__), function.__defaults__, function.__kwdefaults__]
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        members += [function.__globals__.get(name) for name in code.co_names]
    for cell in function.__closure__ or ():
        try:
            members.append(cell.cell_contents)
        except ValueError:  # It is empty.
            members.append(None)
    return members
