"""Finds in a method's bytecode which attributes of its instance it reads.

It follows the class's other methods and properties. Where the code hands the instance to something
that we can't follow, all its attributes count.
"""

import contextlib
import functools
import itertools
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from cachecore._base.bytecode import Access, steps_of, uses_in
from cachecore._core import Reads
from cachecore._libraries.own_code import class_data, slot_names

Path = tuple[str, ...]

# What `self(x)`, `self[i]`, `len(self)` and the like call.
_OPERATORS = ("__call__", "__contains__", "__getitem__", "__iter__", "__len__")
_MOST_PROPERTIES = 4  # That lead to each other.
_ABSENT = object()


class MethodReads:
    def __init__(self, function: Any, ignored: Iterable[Path]) -> None:
        self._function, self._ignored = function, set(ignored)
        self._by_class: weakref.WeakKeyDictionary[type, Reads | None] = weakref.WeakKeyDictionary()

    def of(self, instance: Any) -> Reads | None:
        """What the method reads of instances like this one, or of this class. None for nothing."""
        cls = instance if isinstance(instance, type) else type(instance)
        try:
            return self._by_class[cls]
        except KeyError:
            search = _Search(cls, self._ignored)
            search.follow(self._function)
            return self._by_class.setdefault(cls, search.reads(instance))


class _Search:
    def __init__(self, cls: type, ignored: set[Path]) -> None:
        self._cls = cls
        self._ignored = ignored
        self._left_out = set(ignored)  # And what the code assigns.
        self._paths: dict[Path, None] = {}
        self._methods: dict[str, None] = {}
        self._lazy: dict[str, None] = {}
        self._reads_all = False
        self._followed: set[types.CodeType] = set()
        self._is_sure = True  # That the method runs the code which is being followed.

    def reads(self, instance: Any) -> Reads | None:
        if self._reads_all:
            self._read_all()
        paths = {self._up_to_left_out(path): None for path in self._paths}
        steady = [path for path in paths if path and _is_steady(instance, path[0])]
        longer = {path[:length] for path in steady for length in range(1, len(path))}
        lazy = [name for name in self._lazy if (name,) not in self._left_out]
        if not (steady or self._methods or lazy or self._reads_all):
            return None
        return Reads(
            [path for path in steady if path not in longer],
            [name for name in self._methods if (name,) not in self._left_out],
            () if isinstance(instance, type) else lazy,
            [path[0] for path in self._left_out if len(path) == 1] if self._reads_all else None,
        )

    def _up_to_left_out(self, path: Path) -> Path:
        ends = (end for end in range(len(path)) if path[: end + 1] in self._left_out)
        return path[: next(ends, len(path))]

    def follow(self, function: Any) -> None:
        """Go through a function that is called with the instance as its first argument."""
        layers = [function]
        while (inner := _wrapped_by(layers[-1])) is not None and len(layers) < 100:
            layers.append(inner)
        for layer in layers:
            code = layer.__code__ if isinstance(layer, types.FunctionType) else None
            is_innermost = layer is layers[-1]
            if code is not None and code.co_argcount:
                # A wrapper hands the instance to what it wraps.
                if self._follow_code(code, code.co_varnames[0]) and is_innermost:
                    self._reads_all = True
            elif is_innermost:
                self._reads_all = True

    def _follow_code(self, code: types.CodeType, variable: str) -> bool:
        """Returns whether it uses the instance in another way than for an attribute."""
        if code in self._followed:
            return False
        self._followed.add(code)
        escapes = False
        for path, is_assigned in _uses(code, variable):
            if is_assigned:
                self._assign(path)
            elif path and path[0] != "__dict__":
                self._read(path)
            else:
                escapes = True
        for name in _names_after_super(code):
            for member in self._definitions(name):
                self._follow_member(member)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType) and variable in inner.co_freevars:
                escapes |= self._follow_code(inner, variable)
        return escapes

    def _definitions(self, name: str) -> list[Any]:
        return [vars(base)[name] for base in self._cls.__mro__ if name in vars(base)]

    def _read(self, path: Path, depth: int = 0) -> None:
        if path[:1] in self._ignored:
            return
        member = next(iter(self._definitions(path[0])), _ABSENT)
        if not self._follow_member(member):
            self._paths[path] = None
        elif hasattr(member, "func") and not isinstance(member, functools.partialmethod):
            self._lazy[path[0]] = None  # A cached property, of functools or of a framework.
        elif not isinstance(member, property):
            self._methods[path[0]] = None
        elif (
            len(path) > 1
            and depth < _MOST_PROPERTIES
            and isinstance(member.fget, types.FunctionType)
        ):
            # `self.options.rate`, where the property gives `self._options`.
            code = member.fget.__code__
            for source, is_assigned in _uses(code, code.co_varnames[0]):
                if source and not is_assigned and source[0] != path[0]:
                    self._read(source + path[1:], depth + 1)

    def _follow_member(self, member: Any) -> bool:
        """Returns False if it is a value, or a descriptor that keeps one."""
        kind = type(member)
        keeps_value = hasattr(kind, "__set__") and not isinstance(member, property)
        if keeps_value or not hasattr(kind, "__get__"):
            return False
        if not isinstance(member, staticmethod):
            self.follow(member.fget if isinstance(member, property) else member)
        return True

    def _assign(self, path: Path) -> None:
        if not self._is_sure:
            return
        self._left_out.add(path)
        member = next(iter(self._definitions(path[0])), None)
        if len(path) > 1:
            self._read(path[:-1])
        elif isinstance(member, property) and member.fset is not None:
            self.follow(member.fset)

    def _read_all(self) -> None:
        self._is_sure = False
        for name in (*slot_names(self._cls), *class_data(self._cls)):
            self._read((name,))
        for base in self._cls.__mro__:
            for name, member in vars(base).items():
                if isinstance(member, functools.cached_property):
                    self._lazy[name] = None
                elif name in _OPERATORS and isinstance(member, types.FunctionType):
                    self.follow(member)


def _wrapped_by(function: Any) -> Any:
    return getattr(function, "__wrapped__", None) or getattr(function, "func", None)


def _is_steady(instance: Any, name: str) -> bool:
    """False for an attribute that is made anew each time it is read, and so tells us nothing."""
    with contextlib.suppress(Exception):
        first, second = getattr(instance, name), getattr(instance, name)
        return first is second or (type(first) in (int, float, str) and first == second)
    return True


def _names_after_super(code: types.CodeType) -> Iterator[str]:
    """The `f` of each `super().f`, and all names if `super()` is used in another way."""
    steps = steps_of(code)
    for position, step in enumerate(steps):
        if step[:2] == ("LOAD_GLOBAL", "super"):
            for later, following in itertools.pairwise(steps[position:]):
                if later.name == "LOAD_SUPER_ATTR":
                    yield later.value
                    break
                if later.name == "CALL":
                    yield from [following.value] if following.name == "LOAD_ATTR" else code.co_names
                    break


def _uses(code: types.CodeType, variable: str) -> Iterator[tuple[Path, bool]]:
    """For each use of the variable: the attributes that follow it, and whether the last is set."""
    for use in uses_in(code):
        is_set = use.access in (Access.ASSIGN, Access.INCREMENT)
        if use.variable == variable and not use.is_global and (use.path or not is_set):
            names = tuple(itertools.takewhile(lambda step: isinstance(step, str), use.path))
            yield names, is_set and names == use.path
