"""Pickling and copying a cache, which takes its settings along and leaves its values."""

import contextlib
import copy
import functools
import types
from typing import Any, Self

from cachecore._process import registry
from cachecore.errors import FailedPreconditionError


class OnePerProcess:
    """A cache that is pickled as a token and its settings, and whose deep copy is a new one.

    The settings come second, as the pickle's state, because a callback may refer back to the cache.
    """

    __slots__ = ()

    def _open_with(self: Any, settings: dict[str, Any]) -> None:
        self._start(**settings)
        self._settings, self._token = settings, registry.new_token()
        registry.register(self._token, self)

    def _reduce(self: Any) -> tuple[Any, ...]:
        state = dict(self._settings), dict(getattr(self, "__dict__", {}))
        return restore, (type(self), self._token, self._stamp()), state

    def _stamp(self: Any) -> registry.Stamp:
        made_of = self._settings, type(self), getattr(self, "__dict__", None)
        return registry.stamp_of(self, getattr(self, "_arrived_with", None), *made_of)

    def __setstate__(self: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        settings, attributes = state
        if not hasattr(self, "_settings"):
            for name, value in attributes.items():
                vars(self).setdefault(name, value)
            with contextlib.suppress(FailedPreconditionError):  # Another thread came first.
                self._start(**settings)
            self._settings = settings

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        """An empty one with copies of the settings, since its values were made for the original."""
        kind: Any = type(self)
        twin = memo[id(self)] = kind.__new__(kind)
        if hasattr(self, "__dict__"):
            vars(twin).update(copy.deepcopy(vars(self), memo))
        twin._open_with({name: _copy_of(value, memo) for name, value in self._settings.items()})
        return twin


# Stored pickles have these arguments, and name this function here or as `_restore` in `mapping` or
# `kernel_pool`.
def restore(kind: type[OnePerProcess], token: str, stamp: registry.Stamp | None = None) -> Any:
    def make() -> Any:
        cache: Any = kind.__new__(kind)
        cache._token, cache._arrived_with = token, stamp
        return cache

    return registry.find_or_restore(token, stamp, make, kind._stamp)


def _copy_of(setting: Any, memo: dict[int, Any]) -> Any:
    # A method of an object that is being copied follows that. Any other callback is shared, as a
    # function is: its object may be a client, or a log that the user goes on reading.
    if isinstance(setting, functools.partial):
        args = [memo.get(id(value), value) for value in setting.args]
        keywords = {name: memo.get(id(value), value) for name, value in setting.keywords.items()}
        return functools.partial(_copy_of(setting.func, memo), *args, **keywords)
    if isinstance(setting, types.MethodType) and id(setting.__self__) in memo:
        return copy.deepcopy(setting, memo)
    return memo.get(id(setting), setting)
