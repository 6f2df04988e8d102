"""Variables that a function fills on first need. What it has filled in doesn't count, but what was
there before does, such as the rows that a table starts with, or a setting in place of a default."""

import weakref
from collections.abc import Callable, Collection
from typing import Any

MISSING = object()

# By the function that fills them, and then by slot: the value that it left there, or a container
# and the keys that this had when we first saw it.
_filled: "weakref.WeakKeyDictionary[Any, dict[Any, Any]]" = weakref.WeakKeyDictionary()
_first_seen: "weakref.WeakKeyDictionary[Any, dict[Any, Any]]" = weakref.WeakKeyDictionary()


def is_as_good_as_empty(filler: Any, slot: Any, value: Any) -> bool:
    is_empty = value is None or value is MISSING or (type(value) in (list, dict, set) and not value)
    if not is_empty and _filled.get(filler, {}).get(slot, MISSING) is value:
        return True
    _filled.get(filler, {}).pop(slot, None)
    return is_empty


def note_filled(filler: Any, slot: Any, value: Any) -> None:
    if value is not None and value is not MISSING:
        _filled.setdefault(filler, {}).setdefault(slot, value)


def whole(value: Any) -> Any:
    return value


def view_as_first_seen(filler: Any, slot: Any, container: Any) -> Callable[[Any], Any]:
    """A function that gives what counts of the container."""
    seen = _first_seen.setdefault(filler, {})
    if not isinstance(container, Collection):
        return whole
    if seen.get(slot, (MISSING,))[0] is not container:
        is_known = isinstance(container, dict) or len(container) == 0
        seen[slot] = container, list(container) if is_known else None
    keys = seen[slot][1]
    if keys is None:
        return whole
    return lambda now: {key: now[key] for key in keys if key in now}
