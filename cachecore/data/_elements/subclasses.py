"""Making an instance of a user's dict or named tuple class around other values."""

import contextlib
from collections import OrderedDict
from typing import Any

from cachecore._core import attributes_of, shallow_copy, writable_copy


def rebuild_subclass(template: Any, children: list[Any]) -> Any:
    """One with the template's class and keys, and copies of its attributes."""
    if isinstance(template, dict):
        result, items = shallow_copy(template), dict(zip(template, children, strict=True))
    else:
        result, items = type(template)._make(children), {}
    attributes, made = attributes_of(template), attributes_of(result)
    # Many classes offer their items as attributes too.
    mirrored = {name for name in attributes if name in items and template[name] is attributes[name]}
    for name, value in attributes.items():
        # Where the class's own methods have made an attribute anew, that one stays.
        if name not in mirrored and made.get(name, value) is value:
            object.__setattr__(result, name, writable_copy(value))
    for key, child in items.items():
        _set_item(result, key, child)
        if key in mirrored:
            object.__setattr__(result, key, child)
    return result


def _set_item(mapping: Any, key: Any, value: Any) -> None:
    # Its own method comes first, since a class may keep an index of its items.
    with contextlib.suppress(Exception):
        mapping[key] = value
        if mapping[key] is value:
            return
    # The class is frozen, or converts what it is given.
    (OrderedDict if isinstance(mapping, OrderedDict) else dict).__setitem__(mapping, key, value)
