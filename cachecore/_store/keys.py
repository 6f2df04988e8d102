"""Turns values into *tokens*, which are the same in every process for values that are alike.

A number, a string, bytes or None is its own token. Any other value's is a tuple of one digest.
Own functions, classes and modules go by their names, and are listed for a Snapshot to look into.
"""

import collections
import copyreg
import enum
import functools
import hashlib
import io
import itertools
import marshal
import os
import pathlib
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from cachecore._base.read_only import ReadOnlyDict, ReadOnlyList, ReadOnlySet
from cachecore._core import (
    AttributeKey,
    CacheBase,
    Identity,
    Matching,
    OwnEquality,
    Unkeyable,
    attributes_of,
    digest_algorithm,
    digest_of_array,
    digest_of_bytes,
    follow,
)
from cachecore._libraries import rules_for
from cachecore._libraries.own_code import is_own, package_of
from cachecore._libraries.rules import adds_hidden_state, cached_properties
from cachecore._store.definitions import find_by_name, is_own_module, name_of, spec_of

T = TypeVar("T")
Token = Any

ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes))
_PLAIN: dict[type, type] = {ReadOnlyDict: dict, ReadOnlyList: list, ReadOnlySet: set}
_PLAIN |= {kind: kind for kind in (tuple, list, dict, set, frozenset, collections.OrderedDict)}
# Their objects are loggers, locks and the like, on which no result depends.
_SERVICES = {"logging", "threading", "_thread", "asyncio", "_asyncio", "multiprocessing", "loguru"}
_SERVICES |= {"concurrent", "queue", "_queue", "unittest"}
_WRAPPED = ("__wrapped__", "__func__", "func", "fget", "fset", "fdel", "dispatcher")


def _with_digests(algorithm: Any, function: Callable[..., T], *args: Any) -> T:
    outer = digest_algorithm.set(algorithm)
    try:
        return function(*args)
    finally:
        digest_algorithm.reset(outer)


# They call a function with SHA-256 for digests, or with the quicker ones of this process alone.
stably = functools.partial(_with_digests, hashlib.sha256)
quickly = functools.partial(_with_digests, None)


def as_bytes(tokens: Any) -> bytes:
    # Version 2 has the type and the bits of each atom, and nothing about which are one object.
    return marshal.dumps(tokens, 2)


class Handle(Exception):
    """Raised with a value that means nothing in another process, and whether it is a service."""


class Keyer:
    """For one value. Afterwards its attributes tell what was met on the way.

    With `skips_handles` they go by their class. Otherwise only a logger or a lock inside an
    instance does, and any other raises `Handle`. `ignored` is as for `held_hash`. With
    `only_searches` the token is of no use, and libraries' values are left alone.
    """

    def __init__(
        self,
        ignored: dict[int, set[str]] | None = None,
        *,
        skips_handles: bool = False,
        only_searches: bool = False,
    ) -> None:
        self._ignored, self._skips_handles = ignored or {}, skips_handles
        self._only_searches = only_searches
        self.reached: list[Any] = []
        self.packages: set[str] = set()
        self.texts: list[Iterable[Any]] = []  # Strings and paths, among other atoms.
        self.handles: dict[type, bool] = {}  # With whether each is a service.
        self.is_mutable = self.has_state = self.has_generator = False
        self.is_opaque = False  # It holds something that the engine knows only by identity.
        self._known: dict[int, tuple[Token, Any]] = {}
        self._open: dict[int, int | None] = {}  # With a number, once a cycle has led back to it.
        self._numbers = itertools.count()
        self._queue: list[Any] = []
        self._is_held = self._in_library = self._in_pickle = False
        self._applying = 0

    def token_of(self, value: Any, is_held: bool = False) -> Token:
        """`is_held` takes what is refused as an argument, such as a random generator."""
        self._is_held = is_held
        try:
            token = self._token(value)
            # Instances come last, so that each is read once however deep or cyclic their graph is.
            self._is_held = True
            later = [self._attributes(it, rule) for it, rule in self._queue]  # It grows meanwhile.
        except RecursionError:
            raise Unkeyable(value, "is nested too deep") from None
        self.reached.sort(key=name_of)  # The order in which a set gives them is not the same twice.
        return (digest_of_bytes(as_bytes([token, later])),) if later else token

    def _token(self, value: Any) -> Token:
        if type(value) in ATOMS:
            if type(value) in (str, bytes) and not self._in_library:
                self.texts.append((value,))
            return value
        identity = id(value)
        if identity in self._known:
            return self._known[identity][0]
        if identity in self._open:
            if self._open[identity] is None:
                self._open[identity] = next(self._numbers)
            return ["again", self._open[identity]]
        self._open[identity] = None
        sizes = len(self.reached), len(self._queue), len(self._known)
        try:
            parts = self._parts(value)
        except Handle as handle:
            culprit, is_service = handle.args
            if self._in_pickle or not (self._skips_handles or (is_service and self._is_held)):
                raise
            del self.reached[sizes[0] :], self._queue[sizes[1] :]
            while len(self._known) > sizes[2]:
                self._known.popitem()
            self.handles[type(culprit)] = is_service
            parts = ["handle"]
        finally:
            number = self._open.pop(identity)
        token = (digest_of_bytes(as_bytes((number, parts))),)
        self._known[identity] = token, value
        return token

    def _tokens(self, values: Iterable[Any]) -> list[Token]:
        values = list(values)
        if not ATOMS.issuperset(map(type, values)):
            return list(map(self._token, values))
        if not self._in_library:
            self.texts.append(values)
        return values

    def _inside(self, flags: tuple[str, ...], function: Callable[..., T], *args: Any) -> T:
        before = {flag: getattr(self, flag) for flag in flags}
        vars(self).update(dict.fromkeys(flags, True))
        try:
            return function(*args)
        finally:
            vars(self).update(before)

    def _parts(self, value: Any) -> list[Token]:
        kind = type(value)
        if kind in _PLAIN:
            return self._container(value, _PLAIN[kind])
        if (
            kind is types.FunctionType
            or issubclass(kind, type | types.ModuleType)
            or spec_of(value)
        ):
            return self._definition(value)
        if kind is Identity or kind is OwnEquality:
            return self._library_object(value.value)
        if self._in_pickle and _is_numpys_generator(value):
            return ["library", "numpy.random"]  # Each of SciPy's distributions holds it.
        rules = rules_for(kind)
        if rules.is_handle:
            raise Handle(value, False)
        if rules.registered_key is not None and rules.registration != self._applying:
            return self._registered(value, rules)
        if issubclass(kind, enum.Enum):
            return [self._token(kind), value.value if isinstance(value, enum.Flag) else value.name]
        if issubclass(kind, pathlib.PurePath) and not is_own_module(kind.__module__):
            self.texts.append((value,))
            return ["path", str(value)]
        if kind in (np.ndarray, np.memmap) or (rules.key is None and issubclass(kind, np.generic)):
            return [kind is np.ndarray or kind is np.memmap, *self._array(value)]
        rule = rules.stable_key or (self._is_held and rules.held_key) or rules.key
        if rule is None or (package_of(kind) == "cachecore" and not rules.is_immutable):
            return self._library_object(value)
        self.has_generator |= rules.is_generator
        self.is_mutable |= not rules.is_immutable
        self.is_opaque |= rules.key is None and rules.stable_key is not None
        if not isinstance(rule, AttributeKey):
            return [self._token(kind), *self._by_rule(value, rule, rules)]
        if rule.check is not None:
            rule.check(value)
        if rule.has_state and rule.matching != Matching.BY_EQUALITY:
            self.has_state = True
            self._queue.append((value, rule))
            return ["instance", len(self._queue)]
        return self._inside(("_is_held",) if rule.has_state else (), self._attributes, value, rule)

    def _container(self, value: Any, kind: type) -> list[Token]:
        self.is_mutable |= kind is type(value) and kind not in (tuple, frozenset)
        if issubclass(kind, dict):
            snapshot = value.copy()
            return [kind.__name__, self._tokens(snapshot), self._tokens(snapshot.values())]
        if kind in (tuple, list):
            return [kind.__name__, self._tokens(value)]
        is_plain = ATOMS.issuperset(map(type, value))
        tokens = self._tokens(value if is_plain else sorted(value, key=_plain_attributes))
        return [kind.__name__, sorted(map(as_bytes, tokens))]

    def _definition(self, value: Any) -> list[Token]:
        """A function, a class or a module."""
        if isinstance(value, types.ModuleType):
            module, is_own = value.__name__, is_own_module(value.__name__)
        else:
            module = getattr(value, "__module__", "")
            is_own = is_own_module(module) or spec_of(value) is not None
        if type(value) is types.FunctionType and not is_own:
            # A library's wrapper, closure or lambda is more than its name: it may hold own code.
            is_own = find_by_name(module, name_of(value)) is not value
            is_own = is_own or is_own_module(value.__globals__.get("__name__"))
        if not is_own:
            self.packages.add(str(module).partition(".")[0])
            return ["library", str(module), name_of(value)]
        name = name_of(value)
        self.reached.append(value)
        return ["own", name, sum(name_of(it) == name for it in self.reached)]

    def _registered(self, value: Any, rules: Any) -> list[Token]:
        stand_in, outer = rules.registered_key(value), self._applying
        self.is_mutable = True
        # As in the engine, `key=lambda t: (t.cpu(), t.device)` means the usual key of that tensor.
        is_leaf = rules.key is not None and not rules.has_members
        if is_leaf or rules_for(type(stand_in)).registration == rules.registration:
            self._applying = rules.registration
        opened = self._open.pop(id(value))  # The stand-in may be the value itself, or hold it.
        try:
            return [self._token(type(value)), self._token(stand_in)]
        finally:
            self._applying, self._open[id(value)] = outer, opened

    def _by_rule(self, value: Any, rule: Callable[[Any], Any], rules: Any) -> list[Token]:
        if self._only_searches and not rules.has_members:
            return []
        was_opaque = self.is_opaque
        try:
            stand_in = rule(value)
        except Unkeyable:
            if not rules.falls_back:
                raise
            return self._library_object(value)
        except NotImplementedError:
            raise Unkeyable(value, "does not tell its settings") from None
        parts = stand_in if type(stand_in) is tuple else (stand_in,)
        tokens = self._inside(() if rules.has_members else ("_in_library",), self._tokens, parts)
        self.is_opaque = was_opaque if not rules.has_members else self.is_opaque
        return tokens

    def _attributes(self, value: Any, rule: Any) -> list[Token]:
        kind, listed = type(value), rule.attributes(value)
        ignored = self._ignored.get(id(value), ())
        named = sorted(
            (
                (str(name), it)
                for name, it in zip(listed[::2], listed[1::2], strict=True)
                if name not in ignored
            ),
            key=lambda pair: pair[0],
        )
        parts = [
            self._token(kind),
            [name for name, _ in named],
            self._tokens(it for _, it in named),
        ]
        if rule.more is not None:
            parts.append(self._token(rule.more(value)))
        has_library_base = any(
            vars(base).get("__slots__") and not is_own_module(base.__module__)
            for base in kind.__mro__
        )
        if (rule.matching == Matching.BY_EQUALITY and has_library_base) or (
            rule.matching != Matching.BY_TYPE and adds_hidden_state(kind, object)
        ):
            parts.append(self._pickled(value))
        return parts

    def _array(self, value: Any) -> list[Token]:
        self.packages.add("numpy")
        self.is_mutable |= isinstance(value, np.ndarray | np.void)
        if self._only_searches:
            return []
        if isinstance(value, str | bytes):  # As an array, it would lose the zeros at its end.
            return [self._token("".join(value) if isinstance(value, str) else b"%b" % value)]
        array = np.asarray(value)
        dtype = array.dtype
        if dtype.kind in "SU" and not self._in_library:
            self.texts.append(text for whole in [array] for text in whole.reshape(-1).tolist())
        if dtype.names is not None:  # Field by field, to leave out padding.
            content: Any = [self._array(array[name]) for name in dtype.names]
        elif dtype.hasobject:
            content = self._tokens(array.reshape(-1).tolist())
        else:
            content = digest_of_array(array)
        return [
            str(dtype),
            (dtype.metadata and self._token(dict(dtype.metadata))) or None,
            array.shape,
            content,
        ]

    def _library_object(self, value: Any) -> list[Token]:
        kind = type(value)
        package = package_of(kind)
        if package in _SERVICES and not issubclass(kind, types.SimpleNamespace):
            if package == "logging" and self._in_pickle:
                return ["logger"]
            raise Handle(value, package not in ("queue", "_queue", "unittest"))
        if package == "cachecore" and hasattr(kind, "_description"):  # A Dataset.
            self.is_mutable = self.is_opaque = True
            return ["dataset", self._token(value._description())]
        if issubclass(kind, CacheBase):
            load = getattr(value, "_settings", {}).get("load")  # What a pool lends follows that.
            if not load:
                raise Handle(value, False)
            return ["pool", self._token(load)]
        if issubclass(kind, io.IOBase) or hasattr(kind, "__next__") or value is os.environ:
            raise Handle(value, False)
        if kind is functools.partialmethod:
            return ["partialmethod", self._tokens((value.func, value.args, value.keywords))]
        if callable(value) or hasattr(kind, "__get__"):
            try:
                names = [
                    getattr(value, it, None) for it in ("__module__", "__qualname__", "__name__")
                ]
            except Exception:  # A proxy with nothing behind it.
                raise Handle(value, False) from None
            module, name = str(names[0]), str(names[1] or names[2])
            if find_by_name(module, name) is value and not is_own_module(module):
                self.packages.add(module.partition(".")[0])
                return ["library", module, name]
            wrapped = [follow(value, (attribute,), None) for attribute in _WRAPPED]
            if wrapped[0] is not None or hasattr(kind, "__get__"):
                return [self._token(kind), name, self._tokens(wrapped)]
        return [] if self._only_searches else self._pickled(value)

    def _pickled(self, value: Any) -> list[Token]:
        """By what pickle would write, which is gone through in the same way as any other value."""
        kind = type(value)
        try:
            reduced = copyreg.dispatch_table.get(kind, lambda it: it.__reduce_ex__(4))(value)
            if isinstance(reduced, str):
                return [self._token(kind), str(getattr(value, "__module__", "")), reduced]
            make, args, state, items, pairs = (*reduced, None, None, None)[:5]
            items, pairs = list(items or ()), list(pairs or ())
        except (MemoryError, RecursionError):
            raise
        except Exception:
            raise Handle(value, False) from None
        if type(state) is dict and all(type(name) is str for name in state):
            left_out = cached_properties(kind).union(self._ignored.get(id(value), ()))
            state = {name: state[name] for name in sorted(state) if name not in left_out}
        if isinstance(value, os.PathLike):
            self.texts.append((value,))
        was_mutable, was_opaque = self.is_mutable, self.is_opaque
        flags = "_is_held", "_in_library", "_in_pickle"
        try:
            tokens = self._inside(flags, self._tokens, (kind, make, args, state, items, pairs))
        except Handle:
            self.is_mutable, self.is_opaque = was_mutable, was_opaque
            raise Handle(value, False) from None
        # What is hashed by its value had better not change.
        hashes: Any = kind.__hash__
        changes = hashes in (None, object.__hash__) and kind is not object
        self.is_mutable, self.is_opaque = was_mutable or changes, was_opaque or changes
        return tokens


def _is_numpys_generator(value: Any) -> bool:
    return type(value).__name__ == "RandomState" and value is getattr(
        np.random.rand, "__self__", None
    )


def _plain_attributes(member: Any) -> bytes:
    """Puts a set's instances in an order, since they are numbered as they are met."""
    attributes = attributes_of(member) if is_own(type(member)) else {}
    return as_bytes([it for it in attributes.values() if type(it) in ATOMS])
