"""Finding the objects of some kinds that a function or a source can get at."""

import gc
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cachecore._libraries.own_code import is_own_package, package_of

# What is looked for is part of a setup and not of its data, so it is near and not among many.
_MAX_OBJECTS = 5000
_MAX_ITEMS = 200


def reachable(roots: Iterable[object], kinds: tuple[type, ...]) -> tuple[list[Any], set[str]]:
    """Follows attributes, items and closures, and the globals that the program's own code names.

    Also gives the names that such code uses, outside of constructors.
    """
    waiting = list(roots)
    seen, found, names = set(map(id, waiting)), [], set[str]()
    for value in islice(waiting, _MAX_OBJECTS):
        if issubclass(type(value), kinds):
            found.append(value)
            continue
        if type(value) is FunctionType and _is_own(value) and not value.__name__.endswith("init__"):
            names.update(_names_in(value.__code__))
        for part in _parts(value):
            if id(part) not in seen and type(part) not in (str, int, float, bytes):
                seen.add(id(part))
                waiting.append(part)
    return found, names


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, *_globals_of(value)]
    if issubclass(kind, type):
        return [*value.__bases__, *(part for part in vars(value).values() if _is_own(part))]
    if kind is dict:
        return list(islice(value.copy().values(), _MAX_ITEMS)) if len(value) < _MAX_OBJECTS else ()
    if kind is list or kind is tuple:
        return list(value[:_MAX_ITEMS])
    return () if issubclass(kind, ModuleType) else gc.get_referents(value)[:_MAX_ITEMS]


def _globals_of(function: FunctionType) -> Iterator[Any]:
    if _is_own(function):
        names = list(_names_in(function.__code__))
        for value in [function.__globals__.get(name) for name in names]:
            yield value
            if isinstance(value, ModuleType):
                yield from map(vars(value).get, names)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_own(value: Any) -> bool:
    """False for the functions of libraries, which would lead everywhere."""
    return type(value) is not FunctionType or is_own_package(package_of(value))
