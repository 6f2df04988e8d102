"""What one function's code is and names, whatever its comments, its layout and its file."""

import dis
import hashlib
import re
import types
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from cachecore._base.bytecode import ANY_ITEM, Access, Path, Step, Use, flow_of, steps_of, uses_in
from cachecore._store import path_constants
from cachecore._store.keys import as_bytes

APPENDERS = frozenset(("append", "appendleft", "extend", "insert", "add", "update"))
_NOTES_OF_A_CLASS = ("__doc__", "__firstlineno__", "__qualname__")
_LOOKUPS = ("eval", "exec", "globals")
# By what the code calls: how a string that it passes names a global.
_NAMES_IN_STRINGS = {
    **{("LOAD_GLOBAL", name): r"[^\W\d]\w*" for name in _LOOKUPS},
    **{("LOAD_ATTR", name): r"@(\w+)" for name in ("eval", "query")},
    ("LOAD_ATTR", "sql"): r"(?i:from|join)\s+(\w+)",
}


class Import(NamedTuple):
    module: str
    level: int
    attribute: str | None
    is_top: bool  # The variable gets the top-level package, as in `import a.b`.
    variable: tuple[str, bool] | None  # With whether it is global.


class Code:
    """The facts about a code object and those inside it."""

    def __init__(self, code: types.CodeType) -> None:
        self.uses: list[Use] = []
        self.lazy: list[Use] = []  # What it fills if that is empty. ANY_ITEM ends a container's.
        self.imports: list[Import] = []
        self.texts: list[str] = []  # The constants that may be paths.
        self._tails: dict[
            Path, list[str]
        ] = {}  # What it puts after each global, if that is a folder.
        self.inner: list[types.CodeType] = []
        self.digest = self._add(code)
        # Whether it may get at any of its module's functions.
        self.looks_up = any(
            (use.is_global and use.variable in _LOOKUPS)
            or use == Use("sys", True, ("modules", ANY_ITEM), Access.READ)
            for use in self.uses
        )

    def tails_of(self, use: Use) -> tuple[str, ...]:
        """The paths under it to which the code keeps, if that is all that it does with it."""
        tails = self._tails.get((use.variable, *use.path), []) if use.is_global else []
        return tuple(tails) if all(tails) else ()

    def _add(self, code: types.CodeType) -> bytes:
        steps = _without_notes(steps_of(code))
        uses = list(uses_in(code))
        self.uses += [*uses, *_uses_in_strings(steps)]
        self.texts += path_constants.whole_texts(steps)
        for base, tail in path_constants.tails_of_globals(steps, code.co_names):
            self._tails.setdefault(base, []).append(tail)
        self.lazy += _lazily_filled(uses, code.co_names)
        self.imports += _imports_in(steps)
        values = [None if step.jumps else self._constant(step.value) for step in steps]
        body = [(values[at], *rest) for at, *rest in flow_of(code, steps)]
        count = code.co_argcount + code.co_kwonlyargcount
        kinds = code.co_posonlyargcount, code.co_argcount, code.co_flags & _MEANINGFUL_FLAGS
        return hashlib.sha256(as_bytes((code.co_varnames[:count], kinds, body))).digest()

    def _constant(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            self.inner.append(value)
            return [self._add(value)]
        if isinstance(value, frozenset):
            return {"set": sorted(as_bytes(self._constant(item)) for item in value)}
        if isinstance(value, tuple):
            return tuple(self._constant(item) for item in value)
        return {"slice": repr(value)} if isinstance(value, slice) else value


_MEANINGFUL_FLAGS = sum(
    flag
    for flag, name in dis.COMPILER_FLAG_NAMES.items()
    if name in ("VARARGS", "VARKEYWORDS", "GENERATOR", "COROUTINE", "ASYNC_GENERATOR")
)
_known: "weakref.WeakKeyDictionary[types.CodeType, Code]" = weakref.WeakKeyDictionary()


def facts_of(code: types.CodeType) -> Code:
    return _known.get(code) or _known.setdefault(code, Code(code))


def _without_notes(steps: list[Step]) -> list[Step]:
    """The body of a class stores its docstring and its line."""
    notes = {
        at
        for end, step in enumerate(steps)
        if step.name == "STORE_NAME" and step.value in _NOTES_OF_A_CLASS
        if steps[end - 1].name == "LOAD_CONST"
        for at in (end - 1, end)
    }
    return [step for at, step in enumerate(steps) if at not in notes]


def _uses_in_strings(steps: list[Step]) -> Iterator[Use]:
    """As in `eval("LIMIT")`, pandas' `query("x < @LIMIT")` and polars' `sql("... FROM frame")`."""
    calls = {step[:2] for step in steps if isinstance(step.value, str)}
    texts = [it.value for it in steps if it.name == "LOAD_CONST" and isinstance(it.value, str)]
    for call, pattern in _NAMES_IN_STRINGS.items():
        for text in texts if call in calls else ():
            yield from (Use(name, True, (), Access.READ) for name in re.findall(pattern, text))


def _imports_in(steps: list[Step]) -> Iterator[Import]:
    def variable_at(at: int) -> tuple[str, bool] | None:
        name, variable = steps[at][:2]
        is_global = name in ("STORE_GLOBAL", "STORE_NAME")  # As `uses_in` has a class's names.
        return (variable, is_global) if name.startswith("STORE_") else None

    module, level, has_names = "", 0, False
    for at, step in enumerate(steps):
        if step.name == "IMPORT_NAME":
            module, level, has_names = step.value, steps[at - 2].value, bool(steps[at - 1].value)
            if not has_names:  # `import a.b as c` goes on in several steps, and counts as a whole.
                yield Import(module, 0, None, variable_at(at + 1) is not None, variable_at(at + 1))
        elif step.name == "IMPORT_FROM" and has_names:
            yield Import(module, level, step.value, False, variable_at(at + 1))


def _lazily_filled(uses: list[Use], names: tuple[str, ...]) -> Iterator[Use]:
    seen = set(uses)
    for use in uses:
        owner, last = use.path[:-1], use.path[-1] if use.path else None

        def has(path: Path, access: Access, use: Use = use) -> bool:
            return use._replace(path=path, access=access) in seen

        if use.access is Access.ASSIGN:
            is_item = isinstance(last, tuple)
            asks = has((*owner, ANY_ITEM), Access.TEST) or has((*owner, "get"), Access.READ)
            catches = (
                "KeyError" if is_item else "AttributeError" if last else "NameError"
            ) in names
            if has(use.path, Access.TEST) or (is_item and asks) or catches:
                yield use
                if is_item and last != ANY_ITEM:
                    yield use._replace(path=(*owner, ANY_ITEM))
        elif last == "setdefault" or (
            last in APPENDERS and (has(owner, Access.TEST) or has((*owner, ANY_ITEM), Access.TEST))
        ):
            yield use._replace(path=(*owner, ANY_ITEM))


def is_counting(use: Use) -> bool:
    """Whether it may merely increment a value or append to it."""
    return use.access is Access.INCREMENT or (len(use.path) > 0 and use.path[-1] in APPENDERS)


def counted_attributes(instance: Any, method: Any) -> frozenset[str]:
    """Those that a method, with the others that it calls, merely increments or appends to."""
    cls, counted, read = type(instance), set(), set()
    methods = [method]
    for member in methods:
        while type(member) is not types.FunctionType or hasattr(member, "__wrapped__"):
            member = getattr(member, "__wrapped__", None) or getattr(member, "fget", None)
            if member is None:
                return frozenset()
        code = member.__code__
        if "super" in code.co_names or not code.co_argcount:
            return frozenset()
        for use in facts_of(code).uses:
            if use.variable != code.co_varnames[0] or use.is_global:
                continue
            if not use.path or use.path[0] == "__dict__" or not isinstance(use.path[0], str):
                return frozenset()  # Something else gets the instance, and may read them.
            name = use.path[0]
            defined = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
            if hasattr(defined, "__get__") and not isinstance(defined, types.MemberDescriptorType):
                methods += [] if defined in methods else [defined]
            elif use.access is Access.INCREMENT or (
                is_counting(use)
                and len(use.path) == 2
                and type(getattr(instance, name, None)) in (list, set)
            ):
                counted.add(name)
            else:
                read.add(name)
    return frozenset(counted - read)
