"""One memoized function's entries in a store."""

import itertools
import json
import logging
from collections.abc import Callable
from typing import Any

from cachecore._base.call import Call
from cachecore._base.lifetimes import Lifetimes
from cachecore._core import wall_clock
from cachecore._libraries import current_mode
from cachecore._store import _hits, entry, files
from cachecore._store._hits import call_of, digest_of, topic_of
from cachecore._store.backend import Backend
from cachecore._store.entry import DIGEST_BYTES, Head, split_digests
from cachecore._store.keeper import StoreKeeper, Wanted
from cachecore._store.keys import as_bytes
from cachecore._store.libraries import version_of
from cachecore._store.recorder import Needs
from cachecore._store.secret import Secret
from cachecore._store.snapshot import Snapshot
from cachecore._store.tracker import Tracker, snapshot_by_name
from cachecore.errors import DataLossError, UnavailableError

_LONGEST_NAME = 500
_MOST_WARNINGS = 8
_MOST_COMPARED = 1000
_MOST_SHOWN = 30


class StoredFunction:
    def __init__(
        self, tracker: Tracker, settings: dict[str, Any], name: str, lifetimes: Lifetimes
    ) -> None:
        self.tracker, self.lifetimes, self.name = tracker, lifetimes, name
        self.store, self._version = settings["store"], settings["version"]
        self.label = name.encode(errors="backslashreplace")[-_LONGEST_NAME:]
        self.has_lifetimes = settings["ttl"] is not None or settings["refresh_after"] is not None
        self.find = _hits.find
        self.maps_arrays = True
        self.accepts: Callable[[Head], bool] | None = None  # One more test of an entry.
        self.prefix = ""
        self.tokens: set[str] = set()  # Of its misses that are under way.
        self._variant: tuple[Any, Any, str] = (None, None, "")  # The latest, after what it is of.
        self._warned: set[str] = set()

    def open(self) -> tuple[Backend, Secret]:
        opened: tuple[Backend, Secret] = self.store._open()
        self.prefix = self.prefix or opened[1].name(as_bytes(("function", self.name)))[:16]
        return opened

    def keeper_for(self, cache: Any, call: Call, is_refresh: bool, is_async: bool) -> StoreKeeper:
        return StoreKeeper(self, cache, call, is_refresh, is_async)

    def warn(self, topic: str, message: str) -> None:
        if topic not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(topic)
            logging.getLogger("cachecore").warning("%s %s", self.name, message)

    def _digests(self, secret: Secret, tokens: dict[str, Any]) -> dict[str, str]:
        return {name: digest_of(secret.naming, self.prefix, name, tokens[name]) for name in tokens}

    def locate(self, secret: Secret, wanted: Wanted) -> None:
        """Gives it its address and its topics."""
        subject, snapshot = wanted.subject, wanted.snapshot
        wanted.digests = digests = self._digests(secret, subject.tokens)
        call = call_of(secret.naming, self.prefix, digests.values())
        more: tuple[Any, ...] = subject.exact, wanted.mode
        if subject.keyers and self.tracker.tracks:
            packages = sorted({name for keyer in subject.keyers for name in keyer.packages})
            more += tuple(filter(None, map(version_of, packages)))
        wanted.address = f"{self.prefix}-{call}-{self.variant(secret, snapshot, more)}"
        wanted.topics = topic_of(self.prefix), topic_of(call), *map(topic_of, digests.values())

    def variant(self, secret: Secret, snapshot: Snapshot, more: tuple[Any, ...]) -> str:
        digest, known, variant = self._variant
        if digest is not snapshot.digest or known != more:
            variant = secret.name(as_bytes((self._version, snapshot.digest, more)))
            self._variant = snapshot.digest, more, variant
        return variant

    def parts_of(self, secret: Secret, snapshot: Snapshot) -> dict[str, bytes]:
        known = snapshot.digests_under.get(secret)
        if known is None:
            known = {label: _short(secret.name(it)) for label, it in snapshot.parts.items()}
            snapshot.digests_under[secret] = known
        return known

    def head_for(self, secret: Secret, wanted: Wanted, ages: Any, seconds: float) -> Head:
        arguments = b"".join(map(_short, wanted.digests.values()))
        parts = b"".join(self.parts_of(secret, wanted.snapshot).values())
        return Head(wall_clock(), ages, seconds, self.label, arguments, parts)

    def pack_needs(self, secret: Secret, needs: Needs) -> bytes:
        if not (needs.files or needs.functions):
            return b""
        functions = {name: snapshot.digest.hex() for name, snapshot in needs.functions.items()}
        return secret.hide(json.dumps([files.as_rows(needs.files), functions]).encode())

    def unpack_needs(self, secret: Secret, packed: bytes) -> tuple[Needs, str | None]:
        """And what of them has changed, if anything."""
        rows, digests = json.loads(secret.reveal(packed))
        places = files.from_rows(rows)
        functions = {name: snapshot_by_name(name) for name in digests}
        needs = Needs(self.tracker.no_needs.own, places, functions)
        for name, snapshot in functions.items():
            if snapshot is None or snapshot.digest.hex() != digests[name]:
                return needs, name
        place = files.changed_among(places)
        return needs, place and place.path

    def forget(self, call: Call) -> bool:
        backend, secret = self.open()
        digests = [self._digests(secret, it.tokens) for it in self.tracker.subjects_of(call)]
        calls = [call_of(secret.naming, self.prefix, it.values()) for it in digests]
        prefixes = [f"{self.prefix}-{it}" for it in calls]
        return bool(calls) and _removed(backend, prefixes, list(map(topic_of, calls))) > 0

    def forget_where(self, wanted: dict[str | None, list[Any]]) -> int:
        """For each name, the values of which any will do. None names a batch's items."""
        backend, secret = self.open()
        groups = []
        for name, values in wanted.items():
            subjects = [
                self.tracker.subject_of({name or self.tracker.batch_name: it}) for it in values
            ]
            groups.append([d for it in subjects for d in self._digests(secret, it.tokens).values()])
        topics = list(map(topic_of, groups[0])) if groups else [topic_of(self.prefix)]
        choices = [set(map(_short, group)) for group in groups]

        def chosen(head: Head) -> bool:
            has = split_digests(head.arguments)
            is_cut = len(head.name) + len(head.arguments) > entry.HEAD_BYTES - 128
            return is_cut or all(has & choice for choice in choices)

        return _removed(backend, [self.prefix], topics, chosen) if topics else 0

    def clear(self) -> None:
        backend, _ = self.open()
        self.tracker.forget_snapshots()
        _removed(backend, [self.prefix], [topic_of(self.prefix)])

    def explain(self, call: Call) -> tuple[list[str | None], list[str]]:
        """Why each item would miss in the store, or None. And lines on what is tracked."""
        subjects = self.tracker.subjects_of(call)
        reasons, paths = [], []
        for position, subject in enumerate(subjects):
            wanted = Wanted(
                position, subject, self.tracker.snapshot(subject.reached), current_mode()
            )
            try:
                reason, needs = self._why_missing(wanted)
            except (OSError, UnavailableError) as error:
                reason, needs = f"the store can't be read: {error}", None
            reasons.append(reason)
            paths += [place.path for place in needs.files] if needs else []
        snapshot = self.tracker.snapshot(subjects[0].reached if subjects else ())
        tracked = [*snapshot.parts, *(f"path {path}" for path in dict.fromkeys(paths))]
        left_out = [
            f"{name} ({why})"
            for name, why in snapshot.left_out.items()
            if f"value {name}" not in snapshot.parts or why != "only written to"
        ]
        if not self.tracker.tracks:
            left_out.insert(0, f"code, globals, libraries and files (version={self._version!r})")
        left_out.append("databases, URLs and the environment")
        return reasons, [f"tracked: {_listed(tracked)}", f"not tracked: {_listed(left_out)}"]

    def _why_missing(self, wanted: Wanted) -> tuple[str | None, Needs | None]:
        if wanted.snapshot.problem is not None:
            return f"it can't be stored, since {wanted.snapshot.problem}", None
        backend, secret = self.open()
        self.locate(secret, wanted)
        [found] = backend.read([wanted.address], is_use=False)
        if found is None:
            return self._what_differs(backend, secret, wanted), None
        try:
            stored = entry.unpack(secret, wanted.address, found.data)
            stored.verify_arrays()
        except DataLossError as error:
            return f"its entry is damaged: {error}", None
        needs, changed = self.unpack_needs(secret, stored.needs) if stored.needs else (None, None)
        if (
            wall_clock() - stored.head.created
            >= self.lifetimes.within_settings(stored.head.ages).stale
        ):
            return "its result has expired", needs
        if self.accepts is not None and not self.accepts(stored.head):
            return "its entry is not accepted", needs
        return changed and f"{changed} has changed", needs

    def _what_differs(self, backend: Backend, secret: Secret, wanted: Wanted) -> str:
        others = backend.addresses([wanted.address.rpartition("-")[0]])
        heads = [
            entry.peek(bytes(it.data[: 1 << 18])) for it in backend.read(others, is_use=False) if it
        ]
        if latest := max(filter(None, heads), default=None):
            had = split_digests(latest.parts)
            changed = [
                n for n, it in self.parts_of(secret, wanted.snapshot).items() if it not in had
            ]
            what = _listed(changed) or "its version, a type of an argument, or a library's mode"
            return f"since it was stored, there is a change in {what}"
        listed = itertools.islice(backend.listing(self.prefix), _MOST_COMPARED)
        differences = [
            [name for name, digest in wanted.digests.items() if _short(digest) not in had]
            for had in (split_digests(it.head.arguments) for it in listed if it.head)
        ]
        if names := min(filter(None, differences), key=len, default=None):
            return (
                f"it differs from a stored call in {_listed([f'argument {it!r}' for it in names])}"
            )
        return "it was never seen, or has been removed"


def _short(digest: str) -> bytes:
    return bytes.fromhex(digest[-2 * DIGEST_BYTES :])


def _listed(names: list[str]) -> str:
    more = [f"{len(names) - _MOST_SHOWN} more"] if len(names) > _MOST_SHOWN else []
    return ", ".join(names[:_MOST_SHOWN] + more)


def _removed(backend: Backend, *args: Any) -> int:
    try:
        return backend.invalidate(*args)
    except OSError as error:
        raise UnavailableError(f"the store could not remove its entries: {error}") from error
