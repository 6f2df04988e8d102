"""The standard library's containers, values, dataclasses and callables, and their subclasses."""

import array
import collections
import copy
import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from cachecore._core import (
    Identity,
    MemoizedMethod,
    OwnEquality,
    attributes_of,
    digest_of_bytes,
    says_how_to_copy,
    writable_copy,
)
from cachecore._libraries.own_code import is_own, package_of
from cachecore._libraries.rules import (
    Rules,
    adds_hidden_state,
    as_class_of,
    attribute_reader,
    by_attributes,
    compares_by_identity,
    generator_rules,
    record_rules,
)

Reader = Callable[[Any], tuple[Any, ...]]


def _pairs(items: Any) -> tuple[Any, ...]:
    return tuple([part for pair in list(items) for part in pair])


def _behind_proxy(proxy: Any) -> tuple[Any, ...]:
    try:
        return (proxy.copy(),)  # Of the mapping's own class, with a default factory, say.
    except AttributeError:
        return (dict(proxy),)


_WRAPPERS = (
    types.SimpleNamespace,
    collections.UserDict,
    collections.UserList,
    collections.ChainMap,
)
# What an instance of each holds besides its attributes, read past a subclass's own methods.
# Each class comes before its bases.
_CONTENTS: dict[type, Reader] = {
    collections.OrderedDict: lambda value: _pairs(collections.OrderedDict.items(value)),
    collections.defaultdict: lambda value: (value.default_factory, *_pairs(dict.items(value))),
    dict: lambda value: _pairs(dict.items(value)),
    list: lambda value: tuple(list.__iter__(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    set: lambda value: (frozenset(set.__iter__(value)),),
    frozenset: lambda value: (frozenset(frozenset.__iter__(value)),),
    collections.deque: lambda value: (value.maxlen, *collections.deque.__iter__(value)),
    bytearray: lambda value: (digest_of_bytes(value),),
    array.array: lambda value: (value.typecode, digest_of_bytes(value)),
    str: lambda value: (str.__str__(value),),
    bytes: lambda value: (bytes(memoryview(value)),),
    int: lambda value: (int.__index__(value),),
    float: lambda value: (float.__float__(value),),
    complex: lambda value: (complex.__complex__(value),),
    types.MappingProxyType: _behind_proxy,
    **dict.fromkeys(_WRAPPERS, lambda value: ()),
}
_IMMUTABLE = (tuple, frozenset, str, bytes, int, float, complex)
# The engine opens these, and their subclasses that have no attributes.
_NATIVE = (tuple, frozenset, float, complex)
_EXACTLY_NATIVE = (*_IMMUTABLE, bool, list, dict, set, bytearray, collections.OrderedDict)


def is_left_to_engine(cls: type) -> bool:
    """For a class without rules: whether it is a number, a container, an enum or a class."""
    return issubclass(cls, (*_CONTENTS, enum.Enum, type))


def never_changes(cls: type) -> bool:
    """Whether the standard library hashes it by value, as it does a path, a date or a UUID."""
    base = next(base for base in cls.__mro__ if "__hash__" in vars(base))
    is_by_value = cls.__hash__ is not None and base is not object
    return is_by_value and package_of(base) in sys.stdlib_module_names


def rules(cls: type) -> Rules | None:
    if cls in _EXACTLY_NATIVE or issubclass(cls, enum.Enum | type):
        return None
    for base in _CONTENTS:
        if base in cls.__mro__:
            return _container_rules(cls, base)
    if dataclasses.is_dataclass(cls):
        return _dataclass_rules(cls)
    for base, key in _CALLABLES.items():
        if issubclass(cls, base):
            return Rules(key=key, has_members=True, is_immutable=True)
    for base in cls.__mro__:
        # By name, so as not to import their modules.
        name = package_of(base), base.__name__
        if name in _BY_NAME:
            state = _BY_NAME[name](cls, base)
            return None if state is None else Rules(key=state, falls_back=True, is_immutable=True)
        if name == ("random", "Random"):
            return generator_rules(_random_state)
        if name == ("argparse", "Namespace"):
            return Rules(key=by_attributes(cls), has_members=True, is_wrapper=True)
        if name in _SERVICES:
            return Rules(weigh=lambda _: 0) if not is_own(cls) else None
    return None


def _container_rules(cls: type, base: type) -> Rules | None:
    content, attributes = _CONTENTS[base], attribute_reader(cls)
    is_hashable = cls.__hash__ is not None and base is not types.MappingProxyType
    if base is types.SimpleNamespace and not adds_hidden_state(cls, base):
        return Rules(key=by_attributes(cls), has_members=True, is_wrapper=True)
    if base is tuple and hasattr(cls, "n_sequence_fields"):
        # A struct sequence may have more fields than items, as a struct_time has its zone.
        return Rules(key=lambda value: value.__reduce__()[1], has_members=True, is_immutable=True)

    def key(value: Any) -> tuple[Any, ...]:
        named = attributes(value)
        return len(named), *named, *content(value)

    # A hashable subclass that brings its own `==` is matched by that.
    has_own_equality = is_hashable and cls.__eq__ is not base.__eq__
    is_native = base in _NATIVE and not _has_attributes(cls)
    if has_own_equality or is_native or adds_hidden_state(cls, base):
        return Rules(is_wrapper=True) if base in _WRAPPERS else None
    return Rules(
        key=key,
        has_members=True,
        falls_back=is_hashable and base not in _NATIVE,
        is_immutable=base in _IMMUTABLE and base not in (tuple, frozenset),
        is_wrapper=base in _WRAPPERS,
        is_tied=_has_live_attribute if _handles_writes(cls) else None,
        copy=_COPIERS.get(base),
        lender=_proxy_lender if base is types.MappingProxyType else None,
    )


def _handles_writes(cls: type) -> bool:
    """Whether it has writing methods of its own, and no word on what they mean for a copy."""
    others = [base for base in cls.__mro__ if package_of(base) not in ("builtins", "collections")]
    names = {name for base in others for name in vars(base)}
    return not (names.isdisjoint(("__setitem__", "append", "add")) or says_how_to_copy(cls))


def _has_live_attribute(container: Any) -> bool:
    """Such as a connection that it writes to, or a callback."""
    return any(
        callable(attribute) or compares_by_identity(type(attribute))
        for attribute in attributes_of(container).values()
        if not isinstance(attribute, type | enum.Enum | None)
    )


def _has_attributes(cls: type) -> bool:
    return cls.__dictoffset__ != 0 or any(vars(base).get("__slots__") for base in cls.__mro__)


def _copy_array(value: Any) -> Any:
    twin = copy.copy(value)
    if type(value) is not array.array:
        twin = array.array.__new__(type(value), value.typecode, twin)
    return as_class_of(value, twin)


def _copy_proxy(proxy: Any) -> Any:
    return types.MappingProxyType(writable_copy(_behind_proxy(proxy)[0]))


def _proxy_lender(proxy: Any) -> Callable[[Any], Any] | None:
    return _copy_proxy if any(writable_copy(item) is not item for item in proxy.values()) else None


_COPIERS: dict[type, Callable[[Any], Any]] = {
    array.array: _copy_array,
    types.MappingProxyType: _copy_proxy,
}


def _dataclass_rules(cls: Any) -> Rules:
    names = [field.name for field in dataclasses.fields(cls)]
    rules = record_rules(cls, names, is_frozen=cls.__dataclass_params__.frozen)
    # An exception, say, has more to it than attributes, and can't be made anew from them.
    return dataclasses.replace(rules, fields=None) if adds_hidden_state(cls, object) else rules


def _bound_to(method: Any) -> tuple[Any, ...]:
    owner = method.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return (Identity(method),)
    return method.__qualname__, owner


_CALLABLES: dict[type, Reader] = {
    functools.partial: lambda call: (call.func, call.args, call.keywords),
    types.MethodType: lambda method: (method.__func__, method.__self__),
    MemoizedMethod: lambda method: (method.__func__, method.__self__),
    types.BuiltinMethodType: _bound_to,
    types.MethodWrapperType: _bound_to,
}
# They lead to much of the program, which lives on whether a result refers to them or not.
_SERVICES = {("logging", "Logger"), ("asyncio", "AbstractEventLoop"), ("threading", "Thread")}


def _random_state(generator: Any) -> object:
    try:
        return generator.getstate()
    except NotImplementedError:  # The system's.
        return Identity(generator)


def _with_state(state: Callable[[Any], Callable[[Any], Any]]) -> Callable[[type, Any], Any]:
    """For a class whose `==` overlooks something. `state(base)` gives a function that doesn't."""

    def make(cls: type, base: Any) -> Callable[[Any], Any]:
        read, attributes = state(base), attribute_reader(cls)
        if cls is base:
            return read
        return lambda value: (read(value), OwnEquality(value), *attributes(value))

    return make


def _clock_state(base: Any) -> Callable[[Any], Any]:
    # What pickle writes: the fields, the fold among them, and the time zone.
    reduce = base.__reduce_ex__
    return lambda value: reduce(value, 4)[1]


def _other_time_zone(cls: Any, _base: type) -> Callable[[Any], Any] | None:
    # dateutil's are unhashable, and equal to those of another name.
    if cls.__eq__ is object.__eq__:
        return None
    describe = repr if cls.__repr__ is not object.__repr__ else type
    return lambda zone: (OwnEquality(zone), describe(zone))


_BY_NAME: dict[tuple[str, str], Callable[[type, Any], Callable[[Any], Any] | None]] = {
    ("datetime", "datetime"): _with_state(_clock_state),
    ("datetime", "time"): _with_state(_clock_state),
    ("datetime", "timezone"): _with_state(lambda base: base.__getinitargs__),
    ("datetime", "tzinfo"): _other_time_zone,
    ("decimal", "Decimal"): _with_state(lambda base: base.__str__),
    ("pathlib", "PureWindowsPath"): lambda cls, base: str,  # Its `==` ignores case.
}
