"""Tells a user, once, why a memoized function saves nothing. The engine says when to look."""

import itertools
import logging
import math
import time
import types
import warnings
from collections.abc import Iterator
from typing import Any

from cachecore._core import AttributeKey, held_hash
from cachecore._libraries import rules_for
from cachecore._memoize.signatures import Parameters

_CHANGES_IN_A_ROW = 4
_MOST_REASONS = _MOST_MEMBERS = 32
_QUIET_SECONDS = 60
_logger = logging.getLogger("cachecore")


class Advisor:
    def __init__(self, name: str, parameters: Parameters) -> None:
        self.name, self._parameters = name, parameters
        self._unstored: dict[int, str] = {}  # The latest reasons, by the hash of the call.
        self._last_failure = -math.inf
        self._said: set[str] = set()
        # By an attribute's path: its object's id, its hash, and how often in a row that has
        # changed.
        self._seen: dict[str, tuple[int, int, int]] = {}

    def note_unstored(self, reason: str, call: int) -> None:
        if len(self._unstored) >= _MOST_REASONS:
            self._unstored = {}
        self._unstored[call] = reason
        if reason not in self._said and len(self._said) < _MOST_REASONS:
            self._said.add(reason)
            _logger.info("a call of %s was not cached: %s", self.name, reason)

    def why_unstored(self, call: int) -> str | None:
        return self._unstored.get(call)

    def note_failure(self, what: str, error: Exception) -> None:
        """For an error that no caller gets. An outage makes one line a minute."""
        if time.monotonic() - self._last_failure >= _QUIET_SECONDS:
            self._last_failure = time.monotonic()
            _logger.warning("%s %s: %r", self.name, what, error, exc_info=error)

    def look_for_changes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """For one of a run of misses."""
        if "argument" in self._said:
            return
        before, self._seen = self._seen, {}
        for path, owner, attribute in self._attributes(args, kwargs):
            now = held_hash(attribute)
            identity, then, changes = before.get(path, (0, now, 0))
            changes = changes + 1 if identity == id(owner) and now != then else 0
            self._seen[path] = id(owner), now, changes
        if paths := [path for path, seen in self._seen.items() if seen[2] >= _CHANGES_IN_A_ROW]:
            verb = "keeps" if len(paths) == 1 else "keep"
            self._warn_of_argument(f"never hits, because {', '.join(paths)} {verb} changing", paths)

    def warn_of_slow_keys(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if "argument" in self._said:
            return
        seconds = {}
        for path, _, attribute in self._attributes(args, kwargs):
            started = time.perf_counter()
            held_hash(attribute)
            seconds[path] = time.perf_counter() - started
        if seconds:
            path = max(seconds, key=seconds.__getitem__)
            self._warn_of_argument(f"takes longer to read {path} than to run", [path])

    def warn_of_slow_copies(self) -> None:
        self._warn(
            "copies",
            "has spent longer copying results for its callers than making them. If no caller "
            "changes a result, use memoize(copy=False)",
        )

    def _attributes(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[str, object, object]]:
        """The path, the object and the value of each attribute that counts."""
        for name, argument in self._parameters.by_name(args, kwargs).items():
            ignored = [".".join((name, *p)) for p in self._parameters.ignored_paths.get(name, ())]
            for path, instance in () if name == "self" else _instances_in(name, argument):
                for inner, value in _members(path, instance):
                    if inner not in ignored and path not in ignored:
                        yield inner, instance, value

    def _warn_of_argument(self, trouble: str, paths: list[str]) -> None:
        can_be_ignored = not any("[" in path for path in paths)
        option = f"use memoize(ignore={paths!r}), or " if can_be_ignored else ""
        self._warn(
            "argument",
            f"{trouble}. If that makes no difference to its result, {option}match the whole "
            f"object by identity with register_type(cls, key=id)",
            level=4,
        )

    def _warn(self, topic: str, message: str, level: int = 3) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warnings.warn(f"{self.name} {message}", RuntimeWarning, stacklevel=level)


def _instances_in(path: str, value: object, depth: int = 2) -> Iterator[tuple[str, object]]:
    """The value if it is an instance, or else those among its first few members."""
    rules = rules_for(type(value))
    if rules.is_instance and not rules.registration:
        yield path, value
    elif depth > 0 and not rules.registration:
        for inner, member in itertools.islice(_members(path, value), _MOST_MEMBERS):
            yield from _instances_in(inner, member, depth - 1)


def _members(path: str, value: Any) -> Iterator[tuple[str, object]]:
    """Each with its path."""
    key = rules_for(type(value)).key
    if isinstance(key, AttributeKey):
        parts = key.attributes(value)
        yield from zip([f"{path}.{name}" for name in parts[::2]], parts[1::2], strict=True)
    elif isinstance(value, types.MethodType):
        yield f"{path}.__self__", value.__self__
    elif isinstance(value, dict | list | tuple):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        first = list(itertools.islice(pairs, _MOST_MEMBERS))
        yield from ((f"{path}[{place!r}]", item) for place, item in first)
