"""Finds the rules for a class: those of its library, overlaid with what users have registered."""

import dataclasses
import functools
import importlib
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from cachecore._checks import check_callable, wrong_type
from cachecore._core import OwnEquality, ask_about_natives, forget_plans, use_rules
from cachecore._libraries import _stdlib
from cachecore._libraries.rules import Rules
from cachecore.errors import InvalidArgumentError

T = TypeVar("T")

# Our module for each top-level package that defines classes, and the package that it imports.
_LIBRARIES = {
    "PIL": ("_pillow", "PIL.Image"),
    "jax": ("_jax", "jax"),
    "jaxlib": ("_jax", "jax"),
    "numpy": ("_numpy", "numpy"),
    "pandas": ("_pandas", "pandas"),
    "pyarrow": ("_pyarrow", "pyarrow"),
    "pydantic": ("_pydantic", "pydantic"),
    "tokenizers": ("_tokenizers", "tokenizers"),
    "torch": ("_torch", "torch"),
}
# The engine keys these without asking, until one of them is registered.
_NATIVES = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, type)
_NO_RULES = Rules()

# By id, so that a class can be freed. Its weak reference then removes it from both.
_found: dict[int, Rules] = {}
_watched: dict[int, weakref.ref[type]] = {}

# A class and the fields of Rules that one call gave it, in the order of the calls.
_registered: list[tuple[type, dict[str, Any]]] = []
_serials = itertools.count(1)


def register_type(
    cls: type[T],
    *,
    key: Callable[[T], object] | None = None,
    copy: Callable[[T], T] | None = None,
    weigh: Callable[[T], int] | None = None,
) -> None:
    """Say how the values of a class and of its subclasses are keyed, copied or weighed.

    It holds for the whole process, and wins over what is built in. What you leave out stays as it
    was. Where several registered classes fit a value, the nearest base decides.

    Parameters
    ----------
    cls : type
        The class. An abstract base class covers its virtual subclasses too.
    key : callable, optional
        Gives what `memoize` matches in place of the value: anything that can be keyed. The value's
        type always counts as well.
    copy : callable, optional
        Gives an independent copy, for `memoize(copy=True)` and for the elements of a `Dataset`.
    weigh : callable, optional
        Gives the bytes that the value keeps alive, for `max_bytes`.

    Raises
    ------
    TypeError
        If `cls` is not a class that `issubclass` can ask about, or a function is not callable.
    InvalidArgumentError
        If no function is given.

    Examples
    --------
    >>> class Graph:
    ...     def __init__(self, edges):
    ...         self.edges = edges
    >>> register_type(Graph, key=lambda graph: graph.edges)
    >>> count = memoize(lambda graph: len(graph.edges))
    >>> count(Graph([(0, 1)])), count(Graph([(0, 1)])), count.stats().hits
    (1, 1, 1)
    """
    if not isinstance(cls, type):
        raise wrong_type("cls", "a class", cls)
    hooks = {"key": key, "copy": copy, "weigh": weigh}
    for name, hook in hooks.items():
        check_callable(hook, name, optional=True)
    fields: dict[str, Any] = {name: hook for name, hook in hooks.items() if hook is not None}
    if not fields:
        raise InvalidArgumentError("register_type needs at least one of key, copy and weigh")
    numpy = sys.modules.get("numpy")
    natives = (*_NATIVES, numpy.ndarray, *numpy.sctypeDict.values()) if numpy else _NATIVES
    covers_native = any(issubclass(native, cls) for native in natives)
    if key is not None:
        fields |= {"registered_key": fields.pop("key"), "registration": next(_serials)}
        if covers_native:
            ask_about_natives()
    _registered.append((cls, fields))
    _found.clear()
    forget_plans()


def rules_for(cls: type) -> Rules:
    """The rules for the values of exactly this class."""
    rules = _found.get(id(cls))
    if rules is None:
        count = len(_registered)
        rules = _with_registered(cls, _built_in(cls))
        if id(cls) not in _watched:
            _watched[id(cls)] = weakref.ref(cls, functools.partial(_forget, id(cls)))
        _found[id(cls)] = rules
        if len(_registered) != count:  # Another thread's registration came in between.
            _found.pop(id(cls), None)
            forget_plans()
    return rules


def _forget(
    identity: int, _reference: object, tables: tuple[dict[int, Any], ...] = (_found, _watched)
) -> None:
    # The tables are bound here because a class may outlive this module's globals.
    for table in tables:
        table.pop(identity, None)


def _built_in(cls: type) -> Rules:
    for package in dict.fromkeys(map(_stdlib.package_of, cls.__mro__)):
        module, needed = _LIBRARIES.get(package, ("", ""))
        if sys.modules.get(needed) is not None:
            rules: Rules | None = importlib.import_module(f"{__package__}.{module}").rules(cls)
            if rules is not None:
                return _NO_RULES if rules == _NO_RULES else rules  # The engine knows that one.
    return _stdlib.rules(cls) or _NO_RULES


def _with_registered(cls: type, rules: Rules) -> Rules:
    def distance(base: type) -> float:
        # A virtual base is further than any real one but `object`.
        return cls.__mro__.index(base) if base in cls.__mro__ else len(cls.__mro__) - 1.5

    if cls is OwnEquality:
        return rules
    fitting = [(base, fields) for base, fields in _registered if issubclass(cls, base)]
    for _, fields in sorted(fitting, key=lambda pair: -distance(pair[0])):
        rules = dataclasses.replace(rules, **fields)
    if rules.registration and rules.key is None and _stdlib.never_changes(cls):
        rules = dataclasses.replace(rules, is_immutable=True)
    return rules


use_rules(_found, rules_for, _NO_RULES)
