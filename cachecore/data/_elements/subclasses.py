"""Making an instance of a user's dict or named tuple class around other values."""

import contextlib
import copy
from collections import OrderedDict, defaultdict
from typing import Any

from cachecore._core import attributes_of, writable_copy


def rebuild_named_tuple(template: Any, children: list[Any]) -> Any:
    result = template._make(children)
    _carry_attributes(template, result, {})
    return result


def rebuild_dict(template: Any, children: list[Any]) -> Any:
    """A dict with the template's class, keys and attributes, that holds the children."""
    items = dict(zip(template, children, strict=True))
    result = _through_own_methods(template, items)
    return _through_base_class(template, items) if result is None else result


def _through_own_methods(template: Any, items: dict[Any, Any]) -> Any:
    """This comes first, since a class may keep an index of its items, or store them its own way.

    It gives None for a class that is frozen, can't be copied, or converts what it is given.
    """
    with contextlib.suppress(Exception):
        result = copy.copy(template)
        if result is not template:
            _carry_attributes(template, result, items)
            for key, child in items.items():
                result[key] = child
            if all(result[key] is child for key, child in items.items()):
                return result
    return None


def _through_base_class(template: Any, items: dict[Any, Any]) -> Any:
    base: Any = OrderedDict if isinstance(template, OrderedDict) else dict
    result = base.__new__(type(template))
    for key, child in items.items():
        base.__setitem__(result, key, child)
    if isinstance(template, defaultdict):
        object.__setattr__(result, "default_factory", template.default_factory)
    _carry_attributes(template, result, items)
    return result


def _carry_attributes(template: Any, result: Any, items: dict[Any, Any]) -> None:
    """Many classes offer their items as attributes too. Those must show the new values."""
    if _is_own_namespace(template):
        object.__setattr__(result, "__dict__", result)
        return
    # Where the class's own methods have made an attribute anew, that one stays.
    made = attributes_of(result)
    for name, value in attributes_of(template).items():
        if name in items and template[name] is value:
            object.__setattr__(result, name, items[name])
        elif made.get(name, value) is value:
            object.__setattr__(result, name, writable_copy(value))


def _is_own_namespace(instance: Any) -> bool:
    """Whether its class did `self.__dict__ = self`."""
    return bool(type(instance).__dictoffset__) and vars(instance) is instance
