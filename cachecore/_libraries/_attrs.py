"""The classes of attrs."""

import dataclasses

import attr

from cachecore._libraries.own_code import package_of
from cachecore._libraries.rules import Rules, adds_hidden_state, record_rules


def rules(cls: type) -> Rules | None:
    if not attr.has(cls) or issubclass(cls, tuple | list | dict | set | frozenset):
        return None
    names = [field.name for field in attr.fields(cls)]
    # In a class with slots, attrs turns each cached property into one, and it may cache the hash.
    generated = [base for base in cls.__mro__ if "__attrs_attrs__" in vars(base)]
    caches = {name for base in generated for name in vars(base).get("__slots__", ())} - set(names)
    rules = record_rules(
        cls, names, is_frozen=_is_frozen(cls), also=caches | {"_attrs_cached_hash"}
    )
    return dataclasses.replace(rules, fields=None) if adds_hidden_state(cls, object) else rules


def _is_frozen(cls: type) -> bool:
    # Only a frozen class is given a `__delattr__`.
    return package_of(cls.__delattr__) == "attr"
