"""Where the values are that a function's code names.

A *slot* is such a place: a root, such as a module's globals, and the steps from that.
"""

import collections
import importlib.util
import numbers
import pathlib
import sys
import types
from typing import Any, NamedTuple

from cachecore._base.bytecode import ANY_ITEM, Path
from cachecore._core import AttributeKey, follow
from cachecore._libraries import rules_for
from cachecore._libraries.own_code import is_among_installed
from cachecore._store.code import APPENDERS, Import
from cachecore._store.definitions import is_own_module
from cachecore._store.keys import ATOMS

MISSING = object()
_CONTAINERS = (list, set, dict, collections.deque, collections.Counter, collections.defaultdict)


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


class Reading(NamedTuple):
    """What counts of the value in a slot."""

    slot: Slot
    ignored: frozenset[Path] = frozenset()
    attribute: str | None = None  # Only this, which the value computes.
    tails: tuple[str, ...] = ()  # If it is a folder, only these paths under it.


def resolve(slot: Slot, path: Path) -> tuple[Slot, Path, list[Slot]]:
    """Follows the path for as long as that runs no code.

    Also returns what is left of it, and the slots of the modules on the way.
    """
    modules = []
    while path:
        value, step = slot.value(), path[0]
        kind = type(value)
        if issubclass(kind, types.ModuleType) and isinstance(step, str):
            is_open = is_own_module(value.__name__) or (value is sys and step == "argv")
            if not is_open or (step not in vars(value) and "__getattr__" in vars(value)):
                break
            modules.append(slot)
            slot = Slot(vars(value), ((step,),))
        elif (kind is dict and isinstance(step, tuple) and step != ANY_ITEM) or (
            isinstance(step, str) and _has_plain_attribute(value, step)
        ):
            slot = slot.then(step)
        else:
            break
        path = path[1:]
    return slot, path, modules


def import_own(imported: Import, home: dict[str, Any]) -> tuple[Slot, Slot] | str:
    """Imports own code, as the function would, and gives the slots of the module and of the value.

    For a library it gives the package's name, and "" for what is missing.
    """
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
            return top
        __import__(name, fromlist=[imported.attribute or "__name__"])
    except (Exception, SystemExit):  # The function may never come to that line.
        return ""
    module = Slot(sys.modules, ((top if imported.is_top else name,),))
    if imported.attribute is None:
        return module, module
    return module, resolve(module, (imported.attribute,))[0]


def is_own_code(value: Any) -> bool:
    try:
        return callable(value) and is_own_module(getattr(value, "__module__", "os"))
    except Exception:  # A proxy with nothing behind it.
        return False


def is_computed_setting(value: Any, name: Any) -> bool:
    """Whether it is a plain value that a library's `__getattr__` gives, as absl's flags are."""
    kind = type(value)
    if not isinstance(name, str) or not hasattr(kind, "__getattr__") or hasattr(kind, name):
        return False
    if is_own_module(kind.__module__) or issubclass(kind, type | types.ModuleType):
        return False
    try:
        setting = getattr(value, name)
    except Exception:
        return False
    return ATOMS.issuperset(map(type, setting if type(setting) in (list, tuple) else [setting]))


def is_path(value: Any) -> bool:
    return type(value) is str or issubclass(type(value), pathlib.PurePath)


def can_count(value: Any) -> bool:
    """Whether to increment it, or to append to it, gives the code nothing of what it holds."""
    return type(value) in _CONTAINERS or issubclass(type(value), numbers.Number)


def has_plain_attributes(value: Any) -> bool:
    """Whether it is keyed by its attributes."""
    rules = rules_for(type(value))
    return isinstance(rules.key, AttributeKey) and not rules.registration


def _has_plain_attribute(value: Any, name: str) -> bool:
    kind = type(value)
    if kind is types.FunctionType:
        return name in vars(value) and name != "__wrapped__"
    if kind is type and is_own_module(value.__module__):  # It may be a mere holder of settings.
        member = follow(value, (name,), MISSING)
        return member is not MISSING and not (
            hasattr(type(member), "__get__") or hasattr(type, name)
        )
    return has_plain_attributes(value) and follow(value, (name,), MISSING) is not MISSING


def only_collects(value: Any, rest: Path) -> bool:
    """For `value.append(...)`, and `value[key].append(...)`."""
    if not rest or rest[-1] not in APPENDERS:
        return False
    if len(rest) == 1:
        return type(value) in _CONTAINERS
    return (
        len(rest) == 2
        and type(value) is collections.defaultdict
        and value.default_factory in _CONTAINERS
    )
