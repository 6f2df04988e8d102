"""Finds which of the values in a Snapshot are filled on first need, and by which functions."""

import collections
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from cachecore._base.bytecode import ANY_ITEM, Access, Path
from cachecore._core import attributes_of, follow
from cachecore._libraries.own_code import is_own
from cachecore._store import lazy, slots
from cachecore._store.code import Code, facts_of, is_counting
from cachecore._store.slots import Reading, Slot

_CONSTRUCTORS = ("__init__", "__post_init__", "__attrs_post_init__")


class Fillers:
    """`describe` gives a value's origin. Without `checks`, no Fill is found to be out of date."""

    def __init__(self, describe: Callable[[Any], tuple[bytes, list[str]]], checks: bool) -> None:
        self._describe, self._checks = describe, checks
        self._functions: dict[Any, Any] = {}  # By a slot's key, or by the name of an attribute.
        self._owners: dict[Any, tuple[Slot, frozenset[Path]]] = {}  # By an attribute's slot.
        self._writers = collections.defaultdict[Any, set[Any]](set)  # By each name on the way.
        self._found: list[tuple[lazy.Fill, Any, Slot, lazy.Origin]] = []

    def note_function(self, function: Any, facts: Code, starts: dict[Any, list[Slot]]) -> None:
        """`starts` has the slots of its variables."""
        for use in facts.uses if function.__name__ not in _CONSTRUCTORS else ():
            if use.access is Access.ASSIGN or is_counting(use):
                for name in use.variable, *use.path:
                    self._writers[name].add(function)
        for use in facts.lazy:
            for start in starts.get(use[:2], ()):
                slot, rest, _ = slots.resolve(start, use.path)
                if len(rest) <= 1:
                    self._functions[(slot.then(*rest) if rest else slot).key] = function
            if use.path and isinstance(use.path[-1], str):
                self._functions[use.path[-1]] = function
            elif len(use.path) > 1 and use.path[-1] == ANY_ITEM:
                self._functions[use.path[-2:]] = function

    def note_instance(self, reading: Reading) -> list[str]:
        """Returns the attributes that its methods fill, which are to be read apart from it."""
        instance = reading.slot.value()
        if reading.slot.key in self._owners or not slots.has_plain_attributes(instance):
            return []
        filled = {
            name: function
            for name, function in _filled_by_methods(type(instance)).items()
            if not any(ignored[0] == name for ignored in reading.ignored if ignored)
        }
        left_out = reading.ignored | {(name,) for name in filled}
        for name, function in filled.items():
            key = reading.slot.then(name).key
            self._functions[key], self._owners[key] = function, (reading.slot, left_out)
        return sorted(filled)

    def fill_in(self, slot: Slot) -> lazy.Fill | None:
        """If the code has filled that slot or is yet to, or fills the table in it."""
        value, in_class = slot.value(), isinstance(slot.root, type)
        whole = self._functions.get(slot.steps[0] if in_class else slot.key)
        items = self._functions.get(
            (*slot.steps, ANY_ITEM) if in_class else slot.then(ANY_ITEM).key
        )
        for function, is_table in (whole, False), (items if lazy.is_table(value) else None, True):
            if function is None:
                continue
            fill = lazy.fill_of(function, slot, is_table)
            origin = functools.partial(self._origin, function, slot)
            is_checked = fill.origin is not None and self._checks
            if is_checked and not (fill.is_fresh() and fill.origin == origin()[0]):
                fill.forget()
            if is_table or not fill.counted(value):
                self._found.append((fill, function, slot, origin))
                return fill
        return None

    def _origin(self, function: Any, slot: Slot) -> tuple[bytes, list[str]]:
        if slot.key not in self._owners:
            return self._describe(function)
        owner, left_out = self._owners[slot.key]
        attributes = attributes_of(owner.value()).items()
        return self._describe((function, {n: it for n, it in attributes if (n,) not in left_out}))

    def start(self) -> list[lazy.Filling]:
        """As a call is about to run. What other code in it may write is never taken for filled."""
        return [
            lazy.Filling(fill, function, slot, origin)
            for fill, function, slot, origin in self._found
            if all(self._writers[name] <= {function} for name in _names_of(slot, function))
        ]


def _names_of(slot: Slot, function: Any) -> list[Any]:
    """How code spells the last step to it."""
    if slot.steps == ("cell_contents",):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        return [name for name, cell in cells if cell is slot.root]
    step = slot.steps[-1]
    return [step, step[0]] if isinstance(step, tuple) else [step]


def _filled_by_methods(cls: type) -> dict[str, types.FunctionType]:
    """Not by a method with arguments, such as `fit`, on which the attribute would depend."""
    members = [it for base in cls.__mro__[::-1] if is_own(base) for it in vars(base).values()]
    return {
        use.path[0]: function
        for function in (it.fget if type(it) is property else it for it in members)
        if type(function) is types.FunctionType and _takes_only_self(function.__code__)
        for use in facts_of(function.__code__).lazy
        if use[:2] == (function.__code__.co_varnames[0], False) and len(use.path) == 1
        if isinstance(use.path[0], str) and not isinstance(follow(cls, use.path, None), property)
    }


def _takes_only_self(code: types.CodeType) -> bool:
    takes_any = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return code.co_argcount == 1 and not (code.co_kwonlyargcount or takes_any)
