"""Finds the rules for a class: those of its library, overlaid with what users have registered."""

import dataclasses
import functools
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from cachecore._base.checks import check_callable, wrong_type
from cachecore._core import (
    Identity,
    Matching,
    OwnEquality,
    ask_about_natives,
    forget_plans,
    use_rules,
)
from cachecore._libraries import _stdlib, own_code
from cachecore._libraries.own_code import slot_names
from cachecore._libraries.rules import (
    Rules,
    adds_hidden_state,
    by_attributes,
    compares_by_identity,
    instance_rules,
)
from cachecore._process.fork import load
from cachecore.errors import InvalidArgumentError

T = TypeVar("T")

# Our module for each top-level package that defines classes, and the package that it imports.
_LIBRARIES = {
    "PIL": ("_pillow", "PIL.Image"),
    "jax": ("_jax", "jax"),
    "jaxlib": ("_jax", "jax"),
    "keras": ("_keras", "keras"),
    "msgspec": ("_msgspec", "msgspec"),
    "numpy": ("_numpy", "numpy"),
    "pandas": ("_pandas", "pandas"),
    "polars": ("_polars", "polars"),
    "pyarrow": ("_pyarrow", "pyarrow"),
    "pydantic": ("_pydantic", "pydantic"),
    "scipy": ("_scipy", "scipy.sparse"),
    "sklearn": ("_sklearn", "sklearn.base"),
    "tokenizers": ("_tokenizers", "tokenizers"),
    "torch": ("_torch", "torch"),
    "tqdm": ("_tqdm", "tqdm"),
    "transformers": ("_transformers", "transformers"),
    "xarray": ("_xarray", "xarray"),
}
# These can take over a class without being among its bases.
_SQLALCHEMY, _ATTRS = ("_sqlalchemy", "sqlalchemy"), ("_attrs", "attr")
# The engine keys these without asking, until one of them is registered.
_NATIVES = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, type)
_NO_RULES = Rules()
_SIGNS_OF_UNSEEN_CHANGE = ("__next__", "__array__", "__array_interface__", "__dlpack__")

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
        type always counts as well. With `id`, a value matches only itself, and is kept alive for as
        long as a result depends on it.
    copy : callable, optional
        Gives an independent copy, for each caller of a memoized function and for the elements of a
        `Dataset`.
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
        del fields["key"]
        fields["registered_key"] = Identity if key is id else key
        fields |= {"registration": next(_serials), "is_handle": key is id}
        if covers_native:
            ask_about_natives()
    _registered.append((cls, fields))
    _forget_all()


def _forget_all() -> None:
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


def current_mode() -> str:
    """The settings of this thread that bear on what a library computes. Usually empty."""
    # While torch is still being imported, it has no such attribute.
    is_loaded = hasattr(sys.modules.get("torch"), "compile")
    mode: str = load(f"{__package__}._torch").mode_name() if is_loaded else ""
    return mode


def _forget(
    identity: int, _reference: object, tables: tuple[dict[int, Any], ...] = (_found, _watched)
) -> None:
    # The tables are bound here because a class may outlive this module's globals.
    for table in tables:
        table.pop(identity, None)


def _built_in(cls: type) -> Rules:
    bases = [_LIBRARIES.get(name) for name in dict.fromkeys(map(own_code.package_of, cls.__mro__))]
    for module, needed in filter(None, [_SQLALCHEMY, *bases, _ATTRS]):
        if sys.modules.get(needed) is not None:
            rules: Rules | None = load(f"{__package__}.{module}").rules(cls)
            if rules is not None:
                return _NO_RULES if rules == _NO_RULES else rules  # The engine knows that one.
    return _stdlib.rules(cls) or _other_rules(cls)


def _other_rules(cls: type) -> Rules:
    if _stdlib.is_left_to_engine(cls):
        return _NO_RULES
    if cls.__hash__ is None or any(hasattr(cls, name) for name in _SIGNS_OF_UNSEEN_CHANGE):
        # It is refused as an argument. As an attribute, we do the best we can.
        can_be_read = own_code.is_own(cls) or (
            cls.__hash__ is None and not adds_hidden_state(cls, object)
        )
        return Rules(held_key=instance_rules(cls).key) if can_be_read else _NO_RULES
    if not own_code.is_own(cls):
        return _NO_RULES
    if compares_by_identity(cls):
        return instance_rules(cls)
    # What a library's base keeps in slots, as a path does its text and hash, is left to the `==`.
    theirs = {n for base in cls.__mro__ if not own_code.is_own(base) for n in slot_names(base)}
    key = by_attributes(cls, Matching.BY_EQUALITY, without=theirs, has_state=True)
    return Rules(key=key, has_members=True, is_immutable=_stdlib.never_changes(cls))


def _with_registered(cls: type, rules: Rules) -> Rules:
    def distance(base: type) -> float:
        # A virtual base is further than any real one but `object`.
        return cls.__mro__.index(base) if base in cls.__mro__ else len(cls.__mro__) - 1.5

    if cls is OwnEquality or cls is Identity:
        return rules
    fitting = [(base, fields) for base, fields in _registered if issubclass(cls, base)]
    for _, fields in sorted(fitting, key=lambda pair: -distance(pair[0])):
        rules = dataclasses.replace(rules, **fields)
    if rules.registration and rules.key is None and _stdlib.never_changes(cls):
        rules = dataclasses.replace(rules, is_immutable=True)
    return rules


own_code.when_claimed.append(_forget_all)
use_rules(_found, rules_for, _NO_RULES)
