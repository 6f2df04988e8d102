"""What the results of one memoized function depend on."""

import contextlib
import enum
import importlib
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cachecore._base.call import Call
from cachecore._core import Unkeyable, all_hold, digest_of_bytes, ends_of_paths
from cachecore._libraries.own_code import is_among_installed
from cachecore._store.code import counted_attributes
from cachecore._store.definitions import find_by_name
from cachecore._store.files import paths_among, unrecorded
from cachecore._store.keys import (
    ATOMS,
    Handle,
    Keyer,
    Token,
    as_bytes,
    quickly,
    stably,
)
from cachecore._store.recorder import Needs, Recorder
from cachecore._store.slots import Scope
from cachecore._store.snapshot import Snapshot
from cachecore.errors import InvalidArgumentError

_MOST_SNAPSHOTS = 4  # Each keeps alive the functions and classes that its arguments were of.
_WHOLE = Scope(True, frozenset())
_by_name: dict[str, Snapshot] = {}


class Subject(NamedTuple):
    """The arguments of a call, or of one item of a batch."""

    tokens: dict[str, Token]  # In which a NumPy scalar or an enum's member is its plain value.
    exact: tuple[Any, ...] = ()  # The tokens of those as they are.
    keyers: tuple[Keyer, ...] = ()

    @property
    def reached(self) -> tuple[Any, ...]:
        return tuple(defined for keyer in self.keyers for defined in keyer.reached)


class Tracker:
    def __init__(self, function: Any, parameters: Any, key: Any, batch: str, tracks: bool) -> None:
        self.tracks, self.batch_name = tracks, batch
        self.allows_changes = False  # To its arguments, such as a draw from a random generator.
        self._function, self._parameters, self._key = function, parameters, key
        self._scope = Scope(tracks, parameters.ignored_variables, frozenset(parameters.ignored))
        self._snapshots: dict[tuple[int, ...], Snapshot] = {}
        code = getattr(inspect.unwrap(function), "__code__", None)
        is_own = isinstance(code, types.CodeType) and not is_among_installed(code.co_filename)
        name = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
        self.no_needs = Needs((code, name) if code and is_own else None)

    def snapshot(self, reached: tuple[Any, ...] = ()) -> Snapshot:
        ids = tuple(map(id, reached))
        snapshot = self._snapshots.get(ids)
        if snapshot is None or not all_hold(snapshot.guards):
            if len(self._snapshots) >= _MOST_SNAPSHOTS:
                self._snapshots = {}
            snapshot = self._snapshots[ids] = Snapshot(self._function, self._scope, reached)
        return snapshot

    def forget_snapshots(self) -> None:
        self._snapshots = {}

    def stand_in(self, value: Any, label: str, name: str | None) -> bytes:
        """For an argument in the key in memory. The result's guards keep what it reaches alive."""
        token, keyer = quickly(self._key_argument, value, label, name)
        return digest_of_bytes(as_bytes((token, list(map(id, keyer.reached)))))

    def _key_argument(self, value: Any, label: str, name: str | None) -> tuple[Token, Keyer]:
        paths = self._parameters.ignored_paths.get(name, [])
        if name == "self" == self._parameters.first:
            paths = [*paths, *((it,) for it in counted_attributes(value, self._function))]
        keyer = Keyer(ends_of_paths(value, paths) if paths else None)
        try:
            return keyer.token_of(value, self.allows_changes), keyer
        except (Handle, Unkeyable) as error:
            raise _refusal(label, value, error, name) from None

    def subjects_of(self, call: Call) -> list[Subject]:
        if self._key is not None:
            calls = [call] if call.place is None else [call.with_batch(it) for it in call.batch]
            return [self.subject_of({"key=": self._key(*it.args, **it.kwargs)}) for it in calls]
        if call.place is None:
            return [self.subject_of(self._parameters.by_name(call.args, call.kwargs))]
        others = self._parameters.by_name(*call.with_batch(None)[:2])
        others.pop(self.batch_name, None)
        shared = self.subject_of(others)
        return [
            Subject(
                shared.tokens | own.tokens, shared.exact + own.exact, shared.keyers + own.keyers
            )
            for own in (self.subject_of({self.batch_name: item}) for item in call.batch)
        ]

    def subject_of(self, arguments: dict[str, Any]) -> Subject:
        if ATOMS.issuperset(map(type, arguments.values())):
            return Subject(arguments)
        tokens, exact, keyers = dict(arguments), [], []
        for name, value in sorted(arguments.items(), key=lambda pair: pair[0]):
            if type(value) not in ATOMS:
                tokens[name], keyer = stably(self._key_argument, value, f"argument {name!r}", name)
                keyers.append(keyer)
                if type(plain := _plain(value)) in ATOMS:
                    exact.append((name, tokens[name]))
                    tokens[name] = plain
        return Subject(tokens, tuple(exact), tuple(keyers))

    def paths_in(self, subject: Subject, is_batch: bool) -> list[str]:
        atoms = [
            it for name, it in subject.tokens.items() if not (is_batch and name == self.batch_name)
        ]
        return paths_among([atoms, *(texts for keyer in subject.keyers for texts in keyer.texts)])

    def search(self, call: Call) -> tuple[tuple[Any, ...], list[str]]:
        """The own code and the paths among the arguments of a function that has no store."""
        arguments = self._parameters.by_name(call.args, call.kwargs)
        if call.place is not None:
            arguments[self.batch_name] = [it for it in call.batch if type(it) is not str]
        if "self" in arguments:  # A hit doesn't go through it, so neither does a miss.
            arguments["self"] = type(arguments["self"])
        if ATOMS.issuperset(map(type, arguments.values())):
            return (), paths_among([arguments.values()])
        keyer = Keyer(skips_handles=True, only_searches=True)
        with contextlib.suppress(Exception):  # What it has found by then has to do.
            keyer.token_of(list(arguments.values()), is_held=True)
        return tuple(keyer.reached), paths_among(keyer.texts)

    def needs_of(self, recorder: Recorder, snapshot: Snapshot | None) -> Needs:
        """After the function has run."""
        recorder.stop_hearing()
        files, functions = recorder.files(), dict(recorder.functions)
        for code, name in recorder.called.copy().items():
            if snapshot is not None and code not in snapshot.codes:
                functions[name] = found = snapshot_by_name(name)
                if found is None or code not in found.codes:
                    del functions[name]
                    recorder.problem = f"it calls {name}, which it doesn't name and we can't find"
        problem = recorder.problem or (snapshot.problem if snapshot else None)
        if not (files or functions or problem):
            return self.no_needs
        return Needs(self.no_needs.own, files, functions, problem)


def snapshot_by_name(name: str) -> Snapshot | None:
    """Of a function that a call has come to by a way that its code doesn't show."""
    module, _, qualname = name.partition(":")
    try:
        with unrecorded():
            importlib.import_module(module)
    except (Exception, SystemExit):
        return None
    function: Callable[..., Any] | None = find_by_name(module, qualname)
    snapshot = _by_name.get(name)
    if function is not None and (
        snapshot is None or snapshot.function is not function or not all_hold(snapshot.guards)
    ):
        snapshot = _by_name[name] = Snapshot(function, _WHOLE)
    return None if function is None else snapshot


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum) and isinstance(value, int | str):
        return value.value
    is_plain = isinstance(value, np.generic) and value.dtype.kind in "biufSU"
    return value.item() if is_plain else value


def _refusal(label: str, value: Any, error: Handle | Unkeyable, name: str | None) -> Exception:
    culprit = type(error.args[0]).__name__
    where = "a" if error.args[0] is value else f"a {type(value).__name__} that holds a"
    reason = "means nothing in another process" if isinstance(error, Handle) else error.args[1]
    option = f"ignore=[{name!r}]" if name else "ignore="
    if name and error.args[0] is not value:
        holders = [n for n, it in getattr(value, "__dict__", {}).items() if it is error.args[0]]
        option = f"ignore=[{'.'.join([name, *holders[:1]])!r}]"
    kind = InvalidArgumentError if reason == "is nested too deep" else TypeError
    return kind(
        f"{label} can't be a key in a store: it is {where} {culprit} that {reason}. If it makes no "
        f"difference to the result, give {option}. Or say how to key the type with "
        f"register_type({culprit}, key=...)"
    )
