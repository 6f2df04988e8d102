"""Variables that a function fills on first need, such as a model or a table of results.

What a tracked call has filled in doesn't count: the code, values and files that made it do, in its
place. Once those have changed it is out of date, and counts like any other value. So does all that
was put there in another way, such as a table's first rows, or a setting in place of a default.
"""

import collections
import contextlib
import itertools
import sys
import traceback
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from cachecore._process.fork import in_forked_child
from cachecore._store.definitions import is_own_module
from cachecore._store.files import Kind, Place, TooManyFiles, changed_among, summary, survey
from cachecore._store.slots import MISSING, Slot

_MOST_FILES = 100  # Each hit looks at them.
_MOST_COMPARED = 100  # In a larger table, others' changes show only by its length.
_TABLES = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_LISTS = (list, collections.deque)
_VALUE = object()  # The key of a variable that is filled as a whole.

# Gives the digest of all that the filling function can reach, and the paths that this names.
Origin = Callable[[], tuple[bytes, list[str]]]

_fills: "weakref.WeakKeyDictionary[Any, dict[Any, Fill]]" = weakref.WeakKeyDictionary()
_under_way: set["Filling"] = set()


class Fill:
    """What one function has put into one variable. That is a table, or is filled as a whole."""

    def __init__(self, is_table: bool) -> None:
        self.is_table = is_table
        self.fillings: set[Filling] = set()
        self._others: list[Any] = []  # The keys of what counts, when we last looked.
        self.forget()

    def forget(self) -> None:
        self.origin: bytes | None = None
        self.files: dict[Place, str] = {}
        self._own: dict[Any, Callable[[], Any]] = {}
        self._seen = 0, 0  # The address and the length of a table.

    def is_fresh(self) -> bool:
        return not self.files or changed_among(self.files) is None

    def counted(self, value: Any) -> dict[Any, Any]:
        """The items that it has not filled in. While a call runs, all that is new is the call's."""
        is_as_seen = self.is_table and self._seen == (id(value), len(value))
        is_filling = self.fillings and (self.is_table or not self._own)
        if is_filling or (is_as_seen and len(value) > _MOST_COMPARED):
            items = self.items_of(value) if self._others else {}
            return {key: items[key] for key in self._others if key in items}
        items, own = self.items_of(value), self._own
        counted = {key: it for key, it in items.items() if key not in own or own[key]() is not it}
        if own and len(counted) == len(items):
            self.forget()
        elif len(own) > len(items) - len(counted):  # Some were removed, and may be filled anew.
            self._own = {key: own[key] for key in items if key not in counted}
        self._others, self._seen = list(counted), (id(value), len(items))
        return counted

    def adopt(self, value: Any) -> bool:
        """Takes what is new for its own. Returns whether there was any.

        What it has replaced is not new: that is state, such as the best so far.
        """
        address, length = self._seen
        if type(value) in _TABLES and address == id(value) and length > _MOST_COMPARED:
            items = dict(itertools.islice(reversed(value.items()), max(0, len(value) - length)))
        else:
            items = self.items_of(value)
        others, own = set(self._others), self._own
        new = {key: it for key, it in items.items() if key not in others and key not in own}
        own.update((key, _reference_to(it)) for key, it in new.items())
        self._seen = id(value), len(value) if self.is_table else 0
        return bool(new)

    def items_of(self, value: Any) -> dict[Any, Any]:
        if not self.is_table:
            is_empty = type(value) in (list, dict, set) and not value
            return {} if is_empty or value is None or value is MISSING else {_VALUE: value}
        if type(value) in _LISTS:
            return dict(enumerate(list(value)))
        return dict.fromkeys(value) if type(value) is set else dict(value)


def fill_of(filler: Any, slot: Slot, is_table: bool) -> Fill:
    return _fills.setdefault(filler, {}).setdefault((slot.key, is_table), Fill(is_table))


def is_table(value: Any) -> bool:
    kind = type(value)
    is_mapping = issubclass(kind, dict | weakref.WeakKeyDictionary | weakref.WeakValueDictionary)
    return kind in (*_LISTS, set) or (is_mapping and not is_own_module(kind.__module__))


def _reference_to(value: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(value)  # So that a model is freed when its variable is cleared.
    except TypeError:
        return lambda: value


class Filling:
    """One call's chance to fill a variable."""

    def __init__(self, fill: Fill, filler: types.FunctionType, slot: Slot, origin: Origin) -> None:
        self.fill, self._filler, self._slot, self._origin = fill, filler, slot, origin
        self._places: dict[Place, None] = {}
        with contextlib.suppress(Exception):  # Another thread may have replaced the table.
            fill.counted(slot.value())
        fill.fillings.add(self)
        _under_way.add(self)

    def hear(self, place: Place, codes: set[types.CodeType]) -> None:
        if self._filler.__code__ in codes and (
            self.fill.is_table or not self.fill.items_of(self._slot.value())
        ):
            self._places[place] = None

    def end(self) -> None:
        if self not in _under_way:
            return
        fill = self.fill
        _under_way.discard(self)
        try:
            is_filled = fill.adopt(self._slot.value())
            if is_filled and fill.origin is None:
                fill.origin, paths = self._origin()
                self._places |= dict.fromkeys(Place(Kind.NAMED, path) for path in paths)
            if fill.origin is not None:
                self._note_files(self._places)
        except Exception:
            fill.forget()
        finally:
            fill.fillings.discard(self)

    def _note_files(self, places: Iterable[Place]) -> None:
        files = dict(self.fill.files)
        for place in places:
            if place not in files and len(files) < _MOST_FILES:
                with contextlib.suppress(TooManyFiles):
                    files[place] = summary(survey(place, settles=True), place.skipped)
        self.fill.files = files


def hear_of(place: Place) -> None:
    """A file that is used from inside a function which is filling a variable."""
    if _under_way:
        codes = {frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())}
        for filling in _under_way.copy():
            filling.hear(place, codes)


@in_forked_child
def _stop_all() -> None:
    while _under_way:
        _under_way.pop().fill.fillings.clear()
