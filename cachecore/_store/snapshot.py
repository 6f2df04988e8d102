"""All the code and the values that a function can reach, as they are at one moment.

It has a digest of each *part*, and *guards* by which a hit sees that they are still the same. A
*slot* is where a value is: a root, such as a module's globals, and the steps from that.
"""

import collections
import enum
import hashlib
import importlib.util
import sys
import types
from typing import Any, NamedTuple

from cachecore._base.bytecode import ANY_ITEM, Access, Path, Use
from cachecore._base.names import module_of
from cachecore._core import AttributeKey, Guard, Sameness, Unkeyable, ends_of_paths, follow
from cachecore._libraries import rules_for
from cachecore._libraries.own_code import is_among_installed
from cachecore._store import lazy
from cachecore._store.code import APPENDERS, Import, counted_attributes, facts_of, is_counting
from cachecore._store.files import paths_among, unrecorded
from cachecore._store.keys import Keyer, as_bytes, is_own_module, name_of, quickly, spec_of, stably
from cachecore._store.lazy import MISSING
from cachecore._store.libraries import version_of

_CONTAINERS = (list, set, dict, collections.deque, collections.Counter, collections.defaultdict)
# The values among the special names of a class that bear on what it does.
_CLASS_SETTINGS = ("__slots__", "__match_args__", "__pydantic_fields__", "__struct_defaults__")


class Scope(NamedTuple):
    """How to go through a function. A memoized one has its own, for all that it reaches."""

    tracks: bool  # Not under `version=`, where only defaults and closures count.
    ignored: frozenset[Path]  # Variables, and attributes of them.
    parameters: frozenset[str] = frozenset()  # Whose defaults don't count.


class Slot(NamedTuple):
    root: Any
    steps: Path

    @property
    def key(self) -> tuple[int, Path]:
        return id(self.root), self.steps

    def value(self) -> Any:
        return follow(self.root, self.steps, MISSING)

    def then(self, step: Any) -> "Slot":
        return Slot(self.root, (*self.steps, step))


class Snapshot:
    """Of a function, and of the own code that its arguments have `reached`."""

    def __init__(self, function: Any, scope: Scope, reached: tuple[Any, ...] = ()) -> None:
        self.parts: dict[str, bytes] = {}
        self.left_out: dict[str, str] = {}  # With the reason.
        self.digests_under: dict[Any, dict[str, bytes]] = {}  # The parts as a store has them.
        self.paths: list[str] = []
        self.handles: list[type] = []  # Those in the function itself, if that is an object.
        self.codes: set[types.CodeType] = set()
        self.classes: dict[str, type] = {}
        self.problem: str | None = None  # Why no result can be stored.
        self.draws: list[Guard] = []  # Of values with a random generator.
        self.unfilled: list[
            tuple[Any, Slot]
        ] = []  # Empty slots, with the function that fills each.
        self.function, self._packages = function, set[str]()
        self._guards: dict[tuple[int, Path, Sameness, Any], Guard] = {}
        self._labels: dict[Any, str] = {}
        self._taken: collections.Counter[str] = collections.Counter()
        self._code: collections.deque[tuple[Any, Scope, str]] = collections.deque()
        self._values: collections.deque[tuple[Slot, Scope, str, Any]] = collections.deque()
        self._fillers: dict[Any, Any] = {}  # By a slot's key, or by the name of an attribute.
        self._assigned: set[tuple[int, Path]] = set()
        self._counted, self._read_names = set[str](), set[str]()
        self._kept: list[Any] = []  # So that their ids stay their own.
        with unrecorded():
            stably(self._take, scope, reached)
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
        del self._labels, self._guards, self._kept, self._fillers

    def _take(self, scope: Scope, reached: tuple[Any, ...]) -> None:
        self._assigned_names: set[Any] = set()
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

    def _read(
        self, slot: Slot, scope: Scope, name: str, ignored: frozenset[Path] = frozenset()
    ) -> str:
        label, is_new = self._label((slot.key, ignored, scope.tracks), name)
        if is_new:
            self._kept.append(slot.root)
            self._values.append((slot, scope, label, ignored))
        return label

    def _merge(self, keyer: Keyer, scope: Scope) -> list[str]:
        if scope.tracks:
            self._packages |= keyer.packages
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
        if tracks or (code.co_name == "<lambda>" and not is_root):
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
        starts = {(name, False): Slot(cell, ("cell_contents",)) for name, cell in cells.items()}
        if tracks:
            self.paths += paths_among([facts.texts])
            starts |= {
                (u.variable, True): Slot(home, ((u.variable,),)) for u in facts.uses if u.is_global
            }
            for imported in facts.imports:
                if (slot := self._import(imported, home)) is None:
                    continue
                if imported.variable is None:
                    tokens.append(self._read(slot, inner, f"value {imported.module}"))
                else:
                    starts.setdefault((imported.variable, False), slot)
            if ("globals", True) in starts or ("eval", True) in starts:
                tokens += self._namespace_tokens(home, inner, only_code=True)
        for use in facts.lazy:
            if (start := starts.get(use[:2])) is not None:
                slot, rest = self._resolve(start, use.path)
                if len(rest) <= 1:
                    self._fillers[(slot.then(*rest) if rest else slot).key] = function
            if use.path and isinstance(use.path[-1], str):
                self._fillers[use.path[-1]] = function
            elif len(use.path) > 1 and use.path[-1] == ANY_ITEM:
                self._fillers[use.path[-2:]] = function
        for use in facts.uses:
            self._note_names(use)
            if (start := starts.get(use[:2])) is not None:
                tokens.append(self._use(use, start, inner))
        return tokens

    def _defaults_tokens(self, function: Any, scope: Scope, inner: Scope, owner: str) -> list[str]:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount][::-1]
        values = dict(zip(names, reversed(defaults), strict=False))
        slots = {name: Slot(values, ((name,),)) for name in values}
        keywords = function.__kwdefaults__ or {}
        slots |= {name: Slot(keywords, ((name,),)) for name in keywords}
        return [
            self._read(slot, inner, f"the default {name} of {owner}")
            for name, slot in sorted(slots.items())
            if name not in scope.parameters
        ]

    def _import(self, imported: Import, home: dict[str, Any]) -> Slot | None:
        """Imports own code, as the function would. None for a library, or what is missing."""
        try:
            relative = "." * imported.level + imported.module
            name = importlib.util.resolve_name(relative, home.get("__package__"))
            top = name.partition(".")[0]
            if top in sys.modules:
                is_own = is_own_module(top)
            elif top in sys.stdlib_module_names or (found := importlib.util.find_spec(top)) is None:
                is_own = False
            else:
                place = found.origin or next(iter(found.submodule_search_locations or ()), "")
                is_own = not is_among_installed(place)
            if not is_own:
                self._packages.add(top)
                return None
            __import__(name, fromlist=[imported.attribute or "__name__"])
        except Exception:
            return None
        slot = Slot(sys.modules, ((top if imported.is_top else name,),))
        if imported.attribute is None:
            return slot
        self._guard(slot, Sameness.IDENTICAL)
        return Slot(vars(slot.value()), ((imported.attribute,),))

    def _note_names(self, use: Use) -> None:
        names = [step for step in use.path if isinstance(step, str)]
        if use.access in (Access.ASSIGN, Access.INCREMENT):
            self._assigned_names.update(use.path[-1:])
        if is_counting(use):
            self._counted.update(names)
        elif use.access is not Access.ASSIGN:
            self._read_names.update(names)

    def _resolve(self, slot: Slot, path: Path) -> tuple[Slot, Path]:
        """Follows the path for as long as that runs no code. Returns what is left of it."""
        while path:
            value, step = slot.value(), path[0]
            kind = type(value)
            if issubclass(kind, types.ModuleType) and isinstance(step, str):
                if not is_own_module(value.__name__) or (
                    step not in vars(value) and "__getattr__" in vars(value)
                ):
                    break
                self._guard(slot, Sameness.IDENTICAL)
                slot = Slot(vars(value), ((step,),))
            elif (kind is dict and isinstance(step, tuple) and step != ANY_ITEM) or (
                isinstance(step, str) and _has_plain_attribute(value, step)
            ):
                slot = slot.then(step)
            else:
                break
            path = path[1:]
        return slot, path

    def _use(self, use: Use, start: Slot, scope: Scope) -> str | None:
        """The label of the value that it reads, if any."""
        slot, rest = self._resolve(start, use.path)
        value, taken = slot.value(), (use.variable, *use.path[: len(use.path) - len(rest)])
        name = use.variable + "".join(
            f".{s}" if isinstance(s, str) else f"[{s[0]!r}]" for s in taken[1:]
        )
        if any(taken[:end] in scope.ignored for end in range(1, len(taken) + 1)):
            self.left_out[name] = "ignored"
        elif use.access in (Access.ASSIGN, Access.INCREMENT):
            self._assigned.add((slot.then(rest[0]) if rest else slot).key)
            self.left_out.setdefault(name, "only written to")
        elif rest and rest[-1] in APPENDERS and _only_collects(value, rest):
            self.left_out.setdefault(name, "only written to")
        else:
            ignored = {path[len(taken) :] for path in scope.ignored if path[: len(taken)] == taken}
            if rest and isinstance(rest[0], str) and is_own_module(type(value).__module__):
                method = follow(type(value), rest[:1], None)
                ignored |= {(it,) for it in counted_attributes(value, method)}
            return self._read(slot, scope, f"value {name}", frozenset(ignored))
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
        return [
            self._read(Slot(names, ((name,),)), scope, f"value {name}")
            for name, value in sorted(names.items())
            if (name == "__getattr__" or not name.startswith("__")) and (name,) not in scope.ignored
            if not only_code
            or (callable(value) and is_own_module(getattr(value, "__module__", "os")))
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

    def _add_value(self, slot: Slot, scope: Scope, label: str, ignored: frozenset[Path]) -> None:
        value, name = slot.value(), label.removeprefix("value ")
        in_class = isinstance(slot.root, type)
        if in_class and slot.steps[0] in self._counted - self._read_names:
            self.left_out[name] = "only written to"
            return
        filler = self._fillers.get(slot.steps[0] if in_class else slot.key)
        if filler is not None and lazy.is_as_good_as_empty(filler, slot.key, value):
            self.left_out[name] = "lazily filled"
            self.unfilled.append((filler, slot))
            self._guard(slot, Sameness.SAME_ADDRESS)
            return
        if value is MISSING:  # A builtin, as a rule.
            self._guard(slot, Sameness.IDENTICAL)
            return
        view: Any = lazy.whole
        filler = self._fillers.get((*slot.steps, ANY_ITEM) if in_class else slot.then(ANY_ITEM).key)
        if (
            filler is not None
            and (view := lazy.view_as_first_seen(filler, slot.key, value)) is not lazy.whole
        ):
            self.left_out[name] = "lazily filled"
            if not view(value):
                self._guard(slot, Sameness.SAME_ADDRESS)
                return
        if slot.steps == (("__name__",),):
            value = value.replace("__mp_main__", "__main__")
        ignored_names = ends_of_paths(value, ignored) if ignored else None
        keyer = Keyer(ignored_names, skips_handles=True)
        self._add(label, [self._token(keyer, view(value), label), self._merge(keyer, scope)])
        if scope.tracks:
            self.paths += paths_among(keyer.texts)
        if keyer.handles:
            self.left_out[name] = f"a handle, of type {next(iter(keyer.handles)).__name__}"
            if label == "the function":
                self.handles = [
                    kind for kind, is_service in keyer.handles.items() if not is_service
                ]
        guard = self._guard_value(slot, keyer, view, ignored_names, ignored)
        if keyer.has_generator:
            self.draws.append(guard)

    def _guard_value(self, slot: Slot, keyer: Keyer, view: Any, ignored: Any, tag: Any) -> Guard:
        if not keyer.is_mutable and self.problem is None:
            return self._guard(slot, Sameness.SAME_ADDRESS if keyer.handles else Sameness.IDENTICAL)
        if not keyer.is_opaque and view is lazy.whole and self.problem is None:
            try:
                return self._guard(slot, Sameness.SAME_CONTENT, ignored, tag)
            except ValueError:  # The engine takes no container that holds itself.
                pass

        def token(value: Any) -> Any:
            again = Keyer(ignored, skips_handles=True)
            return quickly(again.token_of, view(value), True), list(map(id, again.reached))

        before = None if self.problem else token(slot.value())
        return self._guard(slot, Sameness.AS_CHECKED, lambda value: token(value) == before, tag)

    def note_fills(self) -> None:
        """After the function has run."""
        for filler, slot in self.unfilled:
            lazy.note_filled(filler, slot.key, slot.value())


def _has_plain_attribute(value: Any, name: str) -> bool:
    kind = type(value)
    rules = rules_for(kind)
    is_open = isinstance(rules.key, AttributeKey) and not rules.registration
    if kind is types.FunctionType:
        return name in vars(value) and name != "__wrapped__"
    return is_open and follow(value, (name,), MISSING) is not MISSING


def _only_collects(value: Any, rest: Path) -> bool:
    """For `value.append(...)`, and `value[key].append(...)`."""
    if len(rest) == 1:
        return type(value) in _CONTAINERS
    return (
        len(rest) == 2
        and type(value) is collections.defaultdict
        and value.default_factory in _CONTAINERS
    )
