"""Tells a user, once, why a memoized function saves nothing. The engine says when to look."""

import logging
import time
import warnings
from collections.abc import Iterator
from typing import Any

from cachecore._core import AttributeKey, held_hash
from cachecore._libraries import rules_for
from cachecore._memoize.signatures import Parameters

_CHANGES_IN_A_ROW = 4
_MOST_REASONS = 32
_logger = logging.getLogger("cachecore")


class Advisor:
    def __init__(self, name: str, parameters: Parameters) -> None:
        self._name, self._parameters = name, parameters
        self._said: set[str] = set()
        # By an attribute's path: its object's id, its hash, and how often in a row that has
        # changed.
        self._seen: dict[str, tuple[int, int, int]] = {}

    def note_unstored(self, reason: str) -> None:
        if reason not in self._said and len(self._said) < _MOST_REASONS:
            self._said.add(reason)
            _logger.info("a call of %s was not cached: %s", self._name, reason)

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
            rules = rules_for(type(argument))
            is_read = rules.is_instance and not rules.registration and name != "self"
            if is_read and isinstance(rules.key, AttributeKey):
                ignored = self._parameters.ignored_paths.get(name, ())
                parts = rules.key.attributes(argument)
                for attribute, value in zip(parts[::2], parts[1::2], strict=True):
                    if (attribute,) not in ignored:
                        yield f"{name}.{attribute}", argument, value

    def _warn_of_argument(self, trouble: str, paths: list[str]) -> None:
        self._warn(
            "argument",
            f"{trouble}. If that makes no difference to its result, use memoize(ignore={paths!r}), "
            f"or match the whole object by identity with register_type(cls, key=id)",
            level=4,
        )

    def _warn(self, topic: str, message: str, level: int = 3) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warnings.warn(f"{self._name} {message}", RuntimeWarning, stacklevel=level)
