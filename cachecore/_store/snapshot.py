"""All the code and the values that a function can reach, as they are at one moment.

It has a digest of each *part*, and *guards* by which a hit sees that they are still the same.
"""

import collections
import enum
import hashlib
import operator
import pathlib
import sys
import types
from collections.abc import Callable
from typing import Any

from cachecore._base.bytecode import Access, Path, Use
from cachecore._base.names import module_of
from cachecore._core import Guard, Sameness, Unkeyable, ends_of_paths, follow
from cachecore._store import lazy, slots
from cachecore._store.code import Code, counted_attributes, facts_of, is_counting
from cachecore._store.definitions import is_own_module, name_of, spec_of
from cachecore._store.files import data_among, paths_among, unrecorded
from cachecore._store.fillers import Fillers
from cachecore._store.keys import Keyer, as_bytes, quickly, stably
from cachecore._store.libraries import version_of
from cachecore._store.slots import MISSING, Reading, Scope, Slot

# The values among the special names of a class that bear on what it does.
_CLASS_SETTINGS = ("__slots__", "__match_args__", "__pydantic_fields__", "__struct_defaults__")


class Snapshot:
    """Of a function, and of the own code that its arguments have `reached`."""

    def __init__(
        self,
        function: Any,
        scope: Scope,
        reached: tuple[Any, ...] = (),
        *,
        checks_fills: bool = True,
    ) -> None:
        self.parts: dict[str, bytes] = {}
        self.left_out: dict[str, str] = {}  # With the reason.
        self.digests_under: dict[Any, dict[str, bytes]] = {}  # The parts as a store has them.
        self.paths: list[str] = []
        self.handles: list[type] = []  # Those in the function itself, if that is an object.
        self.codes: set[types.CodeType] = set()
        self.classes: dict[str, type] = {}
        self.problem: str | None = None  # Why no result can be stored.
        self.draws: list[Guard] = []  # Of values with a random generator.
        self.fillers = Fillers(_origin_of, checks_fills)
        self.function, self._packages = function, set[str]()
        self._guards: dict[tuple[int, Path, Sameness, Any], Guard] = {}
        self._labels: dict[Any, str] = {}
        self._taken: collections.Counter[str] = collections.Counter()
        self._code: collections.deque[tuple[Any, Scope, str]] = collections.deque()
        self._values: collections.deque[tuple[Reading, Scope, str]] = collections.deque()
        self._assigned: set[tuple[int, Path]] = set()
        self._counted, self._read_names = set[str](), set[str]()
        self._kept: list[Any] = []  # So that their ids stay their own.
        self._assigned_names: set[Any] = set()
        try:
            with unrecorded():
                stably(self._take, scope, reached)
        except Exception as error:  # It has run others' hooks, on values that may be changing.
            self.problem = f"what it depends on could not be read ({error!r}). Give a version="
            self._guard(Slot(None, ()), Sameness.AS_CHECKED, bool)  # Try again next time.
        if self.problem is not None:  # So that it finds no entry.
            self._add("what can't be tracked", None)
        self.guards = tuple(self._guards.values())
        # Those that only another thread or task can have broken while the function ran.
        self.steady = tuple(
            guard
            for (root, steps, sameness, _), guard in self._guards.items()
            if sameness in (Sameness.IDENTICAL, Sameness.SAME_CODE)
            and not any((root, steps[:end]) in self._assigned for end in range(len(steps) + 1))
            and not (steps and steps[-1] in self._assigned_names)
        )
        self.digest = hashlib.sha256(as_bytes(sorted(self.parts.items()))).digest()
        del self._labels, self._guards, self._kept

    def _take(self, scope: Scope, reached: tuple[Any, ...]) -> None:
        if type(self.function) is types.FunctionType and is_own_module(self.function.__module__):
            self._reach(self.function, scope, "the function")
        else:
            self._read(Slot({0: self.function}, ((0,),)), scope, "the function")
        if reached:
            inner = scope._replace(parameters=frozenset())
            self._add("the code of its arguments", [self._reach(it, inner) for it in reached])
        # All code comes first, since it tells which values are merely counted or lazily filled.
        while self._code or self._values:
            if self._code:
                self._add_code(*self._code.popleft())
            else:
                self._add_value(*self._values.popleft())
        if scope.tracks:
            self._add("the version of Python", list(sys.version_info[:2]))
            for package in self._packages:
                if (version := version_of(package)) is not None:
                    self._add(f"library {package}", version)

    def _add(self, label: str, tokens: Any) -> None:
        self.parts[label] = hashlib.sha256(as_bytes((label, tokens))).digest()

    def _guard(self, slot: Slot, sameness: Sameness, detail: Any = None, tag: Any = None) -> Guard:
        guard = self._guards[(*slot.key, sameness, tag)] = Guard(*slot, sameness, detail)
        return guard

    def _label(self, key: Any, name: str) -> tuple[str, bool]:
        """A label of its own for what has that key, and whether that is new."""
        if key in self._labels:
            return self._labels[key], False
        self._taken[name] += 1
        self._labels[key] = name if self._taken[name] == 1 else f"{name} ({self._taken[name]})"
        return self._labels[key], True

    def _reach(self, defined: Any, scope: Scope, name: str = "") -> str:
        label, is_new = self._label((id(defined), scope.tracks), name or f"code {name_of(defined)}")
        if is_new:
            self._kept.append(defined)
            self._code.append((defined, scope, label))
        return label

    def _read(self, slot: Slot, scope: Scope, name: str, **how: Any) -> str:
        reading = Reading(slot, **how)
        label, is_new = self._label((slot.key, *reading[1:], scope.tracks), name)
        if is_new:
            self._kept.append(slot.root)
            self._values.append((reading, scope, label))
        return label

    def _merge(self, keyer: Keyer, scope: Scope) -> list[str]:
        if scope.tracks:
            self._packages |= keyer.packages
            self.paths += paths_among(keyer.texts)
        return [self._reach(defined, scope) for defined in keyer.reached]

    # Code

    def _add_code(self, defined: Any, scope: Scope, label: str) -> None:
        tokens: list[Any]
        if (spec := spec_of(defined)) is not None:
            version, parameters = spec.settings["version"], spec.parameters
            ignored = scope.ignored | parameters.ignored_variables
            inner = Scope(scope.tracks and version is None, ignored, frozenset(parameters.ignored))
            name = f"value {name_of(defined)}.__wrapped__"
            tokens = [version, self._read(Slot({0: spec.function}, ((0,),)), inner, name)]
        elif type(defined) is types.FunctionType:
            tokens = self._function_tokens(defined, scope, label)
        elif not scope.tracks:
            name = defined.__module__ if isinstance(defined, type) else defined.__name__
            tokens = [name.replace("__mp_main__", "__main__")]
        elif isinstance(defined, type):
            tokens = self._class_tokens(defined, scope._replace(parameters=frozenset()))
        else:
            tokens = self._namespace_tokens(vars(defined), scope, only_code=False)
        self._add(label, tokens)

    def _function_tokens(self, function: Any, scope: Scope, label: str) -> list[Any]:
        code, home = function.__code__, function.__globals__
        facts, is_own = facts_of(code), is_own_module(home.get("__name__"))
        self._guard(Slot(function, ()), Sameness.SAME_CODE)
        self.codes.update((code, *facts.inner))
        tracks, is_root = scope.tracks and is_own, function is self.function
        if scope.tracks or (code.co_name == "<lambda>" and not is_root):
            tokens: list[Any] = [facts.digest]
        else:
            module = module_of(function) if is_own else str(home.get("__name__"))
            tokens = [] if is_root else [module, code.co_qualname]
        if scope.tracks and not is_own:
            self._packages.add(str(home.get("__name__")).partition(".")[0])
        # Only a wrapper passes on which parameters are ignored.
        inner = (
            scope if hasattr(function, "__wrapped__") else scope._replace(parameters=frozenset())
        )
        tokens += self._defaults_tokens(function, scope, inner, label.removeprefix("code "))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        starts = {(name, False): [Slot(cell, ("cell_contents",))] for name, cell in cells.items()}
        if tracks:
            self.paths += paths_among([facts.texts])
            starts |= {
                (u.variable, True): [Slot(home, ((u.variable,),))]
                for u in facts.uses
                if u.is_global
            }
            for imported in facts.imports:
                found = slots.import_own(imported, home)
                if isinstance(found, str):
                    self._packages.add(found)
                    continue
                self._guard(found[0], Sameness.IDENTICAL)
                if imported.variable is None:
                    tokens.append(self._read(found[1], inner, f"value {imported.module}"))
                else:  # Each branch may import another one under the same name.
                    starts.setdefault(imported.variable, []).append(found[1])
            if facts.looks_up:
                tokens += self._namespace_tokens(home, inner, only_code=True)
        self.fillers.note_function(function, facts, starts)
        for use in facts.uses:
            self._note_names(use)
            tokens += [self._use(use, start, inner, facts) for start in starts.get(use[:2], ())]
        return tokens

    def _defaults_tokens(self, function: Any, scope: Scope, inner: Scope, owner: str) -> list[str]:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount][::-1]
        values = dict(zip(names, reversed(defaults), strict=False))
        found = {name: Slot(values, ((name,),)) for name in values}
        keywords = function.__kwdefaults__ or {}
        found |= {name: Slot(keywords, ((name,),)) for name in keywords}
        return [
            self._read(slot, inner, f"the default {name} of {owner}")
            for name, slot in sorted(found.items())
            if name not in scope.parameters
        ]

    def _note_names(self, use: Use) -> None:
        names = [step for step in use.path if isinstance(step, str)]
        if use.access in (Access.ASSIGN, Access.INCREMENT):
            self._assigned_names.update(use.path[-1:])
        if is_counting(use):
            self._counted.update(names)
        elif use.access is not Access.ASSIGN:
            self._read_names.update(names)

    def _use(self, use: Use, start: Slot, scope: Scope, facts: Code) -> str | None:
        """The label of the value that it reads, if any."""
        slot, rest, modules = slots.resolve(start, use.path)
        for module in modules:
            self._guard(module, Sameness.IDENTICAL)
        value, taken = slot.value(), (use.variable, *use.path[: len(use.path) - len(rest)])
        name = use.variable + "".join(
            f".{s}" if isinstance(s, str) else f"[{s[0]!r}]" for s in taken[1:]
        )
        if any(taken[:end] in scope.ignored for end in range(1, len(taken) + 1)):
            self.left_out[name] = "ignored"
        elif use.access in (Access.ASSIGN, Access.INCREMENT):
            self._assigned.add((slot.then(rest[0]) if rest else slot).key)
            self.left_out.setdefault(name, "only written to")
        elif slots.only_collects(value, rest):
            self.left_out.setdefault(name, "only written to")
        elif rest and slots.is_computed_setting(value, rest[0]):
            if (*taken, rest[0]) not in scope.ignored:
                return self._read(slot, scope, f"value {name}.{rest[0]}", attribute=rest[0])
        elif not rest and (tails := facts.tails_of(use)) and slots.is_path(value):
            return self._read(slot, scope, f"value {name}", tails=tails)
        else:
            ignored = {path[len(taken) :] for path in scope.ignored if path[: len(taken)] == taken}
            if rest and isinstance(rest[0], str) and is_own_module(type(value).__module__):
                method = follow(type(value), rest[:1], None)
                ignored |= {(it,) for it in counted_attributes(value, method)}
            return self._read(slot, scope, f"value {name}", ignored=frozenset(ignored))
        return None

    def _class_tokens(self, cls: Any, scope: Scope) -> list[Any]:
        self.classes.setdefault(cls.__qualname__, cls)
        self._guard(Slot(vars(cls), ()), Sameness.SAME_LENGTH)
        is_enum = issubclass(cls, enum.Enum)
        fixed = {name: it.value for name, it in cls.__members__.items()} if is_enum else {}
        tokens: list[Any] = []
        for name, member in sorted(vars(cls).items()):
            is_special = (
                name.startswith("__") or name == "_abc_impl" or (is_enum and name[0] == "_")
            )
            is_code = hasattr(type(member), "__get__") and not is_own_module(
                type(member).__module__
            )
            if name in fixed or name.startswith(("__annotate", "__dict", "__weakref")):
                continue
            # attrs puts a number of this process into the `__hash__` that it writes.
            if is_code and not (name == "__hash__" and hasattr(cls, "__attrs_attrs__")):
                fixed[name] = member
                self._guard(Slot(cls, (name,)), Sameness.IDENTICAL)
            elif name in _CLASS_SETTINGS:
                fixed[name] = member
            elif not is_special and (cls.__name__, name) not in scope.ignored:
                tokens.append(self._read(Slot(cls, (name,)), scope, f"value {cls.__name__}.{name}"))
        keyer = Keyer(skips_handles=True)
        token = self._token(keyer, (fixed, cls.__bases__, type(cls)), cls.__qualname__)
        return [token, self._merge(keyer, scope), tokens]

    def _namespace_tokens(self, names: dict[str, Any], scope: Scope, only_code: bool) -> list[Any]:
        """For a module whose names may be looked up in any way."""
        self._guard(Slot(names, ()), Sameness.SAME_LENGTH)
        return [
            self._read(Slot(names, ((name,),)), scope, f"value {name}")
            for name, value in sorted(names.items())
            if (name == "__getattr__" or not name.startswith("__")) and (name,) not in scope.ignored
            if not only_code or slots.is_own_code(value)
        ]

    # Values

    def _token(self, keyer: Keyer, value: Any, label: str) -> Any:
        try:
            return keyer.token_of(value, is_held=True)
        except Unkeyable as error:
            self.problem = (
                f"{label} is or holds a {type(error.args[0]).__name__} that {error.args[1]}. If "
                "that makes no difference, name it in ignore=, or else give a version="
            )
            return None

    def _add_value(self, reading: Reading, scope: Scope, label: str) -> None:
        slot, name = reading.slot, label.removeprefix("value ")
        value, in_class = slot.value(), isinstance(slot.root, type)
        is_counted = in_class and slot.steps[0] in self._counted - self._read_names
        if is_counted and slots.can_count(value):
            self.left_out[name] = "only written to"
            return
        view = operator.attrgetter(reading.attribute) if reading.attribute else _whole
        if (fill := self.fillers.fill_in(slot)) is not None:
            self._guard(Slot(fill, ()), Sameness.AS_CHECKED, lazy.Fill.is_fresh)
            factory = getattr(value, "default_factory", None) if fill.is_table else None
            if not (fill.counted(value) or factory):
                self.left_out[name] = "lazily filled"
                self._guard(slot, Sameness.AS_CHECKED, lambda it: not fill.counted(it), "filled")
                return
            if fill.is_table:
                self.left_out[name] = "lazily filled"
                view = lambda it: (factory, fill.counted(it))  # noqa: E731
        if value is MISSING:  # A builtin, as a rule.
            self._guard(slot, Sameness.IDENTICAL)
            return
        if slot.steps == (("__name__",),):
            value = value.replace("__mp_main__", "__main__")
        filled = self.fillers.note_instance(reading)
        apart = [self._read(slot.then(it), scope, f"value {name}.{it}") for it in filled]
        paths = reading.ignored | {(it,) for it in filled}
        ignored = ends_of_paths(value, paths) if paths else None
        keyer = Keyer(ignored, skips_handles=True)
        token = self._token(keyer, view(value), label)
        if reading.tails:
            keyer.texts = [[pathlib.PurePath(value, tail) for tail in reading.tails]]
        self._add(label, [token, self._merge(keyer, scope), *apart])
        if keyer.handles:
            self.left_out[name] = f"a handle, of type {next(iter(keyer.handles)).__name__}"
            if label == "the function":
                self.handles = [
                    kind for kind, is_service in keyer.handles.items() if not is_service
                ]
        guard = self._guard_value(reading, keyer, view, ignored)
        if keyer.has_generator:
            self.draws.append(guard)

    def _guard_value(
        self, reading: Reading, keyer: Keyer, view: Callable[[Any], Any], ignored: Any
    ) -> Guard:
        slot, tag, is_plain = reading.slot, reading[1:], view is _whole and self.problem is None
        if is_plain and not keyer.is_mutable:
            return self._guard(slot, Sameness.SAME_ADDRESS if keyer.handles else Sameness.IDENTICAL)
        if is_plain and not keyer.is_opaque:
            try:
                return self._guard(slot, Sameness.SAME_CONTENT, ignored, tag)
            except ValueError:  # The engine takes no container that holds itself.
                pass

        def token(value: Any) -> Any:
            again = Keyer(ignored, skips_handles=True)
            return quickly(again.token_of, view(value), True), list(map(id, again.reached))

        before = None if self.problem else token(slot.value())
        return self._guard(slot, Sameness.AS_CHECKED, lambda value: token(value) == before, tag)


def _whole(value: Any) -> Any:
    return value


def _origin_of(value: Any) -> tuple[bytes, list[str]]:
    snapshot = Snapshot(value, Scope(True, frozenset()), checks_fills=False)
    return snapshot.digest, data_among(snapshot.paths)
