"""A Job's way to the store: it reads what is there, and writes what the Job builds."""

import contextlib
import contextvars
import functools
import math
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cachecore._base.call import Call
from cachecore._base.keeper import Keeper
from cachecore._base.lifetimes import Ages, set_terms
from cachecore._base.locks import held_leases
from cachecore._core import Outcome, Source, Watch, all_hold, tracking_recorder, wall_clock
from cachecore._libraries import current_mode
from cachecore._process.threads import worker_threads
from cachecore._store import entry, values
from cachecore._store.backend import Backend, Found, Request
from cachecore._store.recorder import Needs, Recorder
from cachecore._store.secret import Secret
from cachecore._store.snapshot import Snapshot
from cachecore._store.tracker import Subject
from cachecore._store.turn import Turn
from cachecore.errors import DataLossError, UnavailableError

if TYPE_CHECKING:
    from cachecore._store.function import StoredFunction

_AT_ONCE = 1e-9  # As a pause.
_MOST_VERIFIED = 4096
_verified: set[Any] = set()  # Mapped files whose arrays have passed their check.
_STALE = Needs(problem="it was given a stale result")


class Wanted(Request):
    __slots__ = ("digests", "is_damaged", "mode", "old", "position", "snapshot", "subject")

    digests: dict[str, str]

    def __init__(self, position: int, subject: Subject, snapshot: Snapshot, mode: str) -> None:
        self.position, self.subject, self.snapshot, self.mode = position, subject, snapshot, mode
        self.address, self.fence, self.awaited, self.is_damaged = "", None, None, False
        self.old: tuple[entry.Entry, Found] | None = None  # An entry that is past its `ttl`.


class StoreKeeper(Keeper):
    may_block = True

    _backend: Backend | None = None  # None once it has failed.
    _secret: Secret
    _recorder: Recorder | None = None
    _is_closed = False
    is_known_absent = False  # The store has just been asked, and has none of the entries.

    def __init__(
        self, function: "StoredFunction", cache: Any, call: Call, is_refresh: bool, is_async: bool
    ) -> None:
        self._function, self._cache, self._call = function, cache, call
        self._is_refresh, self._is_async = is_refresh, is_async
        tracker, mode = function.tracker, current_mode()
        plain = None  # The snapshot of all those whose arguments reach no code.
        self._wanted = []
        for position, subject in enumerate(tracker.subjects_of(call)):
            if subject.keyers and (reached := subject.reached):
                snapshot = tracker.snapshot(reached)
            else:
                snapshot = plain = plain or tracker.snapshot()
            self._wanted.append(Wanted(position, subject, snapshot, mode))
        self._turn = Turn(function.tokens)
        self._building: list[Wanted] = []
        self._busy = threading.Lock()  # A cancelled task may close it while a thread is at work.

    def advance(self, outcomes: list[Any]) -> list[int] | float:
        missing = [it for it in self._wanted if outcomes[it.position] is None]
        if not missing:
            return []
        with self._busy:
            try:
                step = [] if self._is_closed else self._advance(missing, outcomes)
            except (OSError, UnavailableError) as error:
                self._fail("store", f"can't use its store, and runs without it: {error}")
                self._backend, step = None, [it for it in missing if outcomes[it.position] is None]
        if isinstance(step, float):
            return step
        self._building = step
        return [it.position for it in step]

    def _advance(self, missing: list[Wanted], outcomes: list[Any]) -> list[Wanted] | float:
        began = time.monotonic()
        store, self._secret = self._function.open()
        self._backend = store
        if self._building:  # If it kept leases while it waits, two could wait for each other.
            self._building = []
            self._turn.release(store)
        has_problem = any(it.snapshot.problem for it in missing)
        if self.is_known_absent and not has_problem:
            self.is_known_absent = False
            self._watch(store, missing)
        else:
            missing = self._read(store, missing, outcomes)
        if not missing or has_problem:
            return missing
        self._building = self._turn.take(store, missing)
        if not self._building:
            return self._turn.pause_after(began)
        # It may have been stored between the read and the lease.
        return self._read(store, self._building, outcomes) or _AT_ONCE

    def _watch(self, store: Backend, missing: list[Wanted]) -> None:
        try:
            store.catch_up()
        finally:  # What is built while the store is down has to heed its notices too.
            for wanted in missing:
                if not wanted.address:
                    self._function.locate(self._secret, wanted)
                wanted.watch = Watch(wanted.snapshot.guards, True, store.notices, wanted.topics)
                wanted.old = None  # The new watch knows of no invalidation since that was read.

    def _read(self, store: Backend, missing: list[Wanted], outcomes: list[Any]) -> list[Wanted]:
        """Returns those that it doesn't find."""
        self._watch(store, missing)
        left = []
        for wanted, found in zip(missing, store.read([it.address for it in missing]), strict=True):
            outcome = None if found is None else self._outcome_of(wanted, found)
            if outcome is None:
                left.append(wanted)
            else:
                outcomes[wanted.position] = outcome
        return left

    def _outcome_of(self, wanted: Wanted, found: Found) -> Outcome | None:
        function, needs = self._function, self._function.tracker.no_needs
        try:
            stored = entry.unpack(self._secret, wanted.address, found.data)
            if stored.needs:
                needs, changed = function.unpack_needs(self._secret, stored.needs)
                if changed is not None:
                    return None
            head, age = stored.head, max(0.0, wall_clock() - stored.head.created)
            ages = function.lifetimes.within_settings(head.ages)
            self._complete(wanted.watch, needs, head.created + ages.end, found)
            if age >= ages.stale or (self._is_refresh and age >= ages.refresh):
                wanted.old = stored, found
                return None
            result = self._decoded(wanted, stored, found)
        except Exception as error:  # Unpickling may raise anything.
            if not wanted.is_damaged:
                wanted.is_damaged = True
                self._fail("entry", f"has an entry that can't be read, and is run again: {error!r}")
            return None
        if function.accepts is not None and not function.accepts(head):
            return None
        outcome = Outcome(
            result, wanted.watch, Source.REFRESHED if self._is_refresh else Source.FROM_STORE
        )
        outcome.seconds_saved = 0 if self._is_refresh else head.seconds
        if ages.end < math.inf or ages.refresh < math.inf:
            set_terms(outcome, ages, age)
        if (outer := tracking_recorder()) is not None:
            outer.absorb(needs)
        return outcome

    def _decoded(self, wanted: Wanted, stored: entry.Entry, found: Found) -> Any:
        if stored.arrays and found.identity not in _verified:
            stored.verify_arrays()
            if len(_verified) >= _MOST_VERIFIED:
                _verified.clear()
            _verified.update([found.identity] if found.identity else ())
        return values.decode(
            stored.body, stored.arrays, wanted.snapshot.classes, self._function.maps_arrays
        )

    def _complete(self, watch: Watch, needs: Needs, expires: float, found: Found | None) -> None:
        watch.needs, watch.expires = needs, expires
        is_unchanged = found and found.is_unchanged
        if needs is not self._function.tracker.no_needs:
            watch.check = lambda: needs.hold() and (not is_unchanged or is_unchanged())
        else:
            watch.check = is_unchanged or None

    def old_result(self, position: int, default: Any) -> Any:
        wanted = self._wanted[position]
        watch = wanted.watch if wanted.old is not None else None
        if wanted.old is None or watch is None or watch.is_invalidated():
            return default
        if wall_clock() >= watch.expires or not (watch.check is None or watch.check()):
            return default
        with contextlib.suppress(Exception):
            return self._decoded(wanted, *wanted.old)
        return default

    def watch_for_stale(self, position: int) -> Watch | None:
        watch: Watch | None = getattr(self._wanted[position], "watch", None)
        if watch is not None:
            watch.needs = _STALE
        return watch

    def start_recording(self) -> None:
        tracker, is_batch = self._function.tracker, self._call.place is not None
        self._outer_leases, token = held_leases.get(), self._turn.token
        held_leases.set((*self._outer_leases, token) if token else self._outer_leases)
        self._recorder = recorder = Recorder(tracker.tracks)
        recorder.absorb(tracker.no_needs)
        named = (path for it in self._building for path in tracker.paths_in(it.subject, is_batch))
        snapshots = {id(it.snapshot): it.snapshot for it in self._building}.values()
        recorder.start(snapshots, named if tracker.tracks else ())

    def stop_recording(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder is not None:
            recorder.end()
            if held_leases.get()[-1:] == (self._turn.token,):
                held_leases.set(self._outer_leases)

    def keep(
        self, built: dict[int, Outcome], ages: list[Ages], seconds: float
    ) -> Callable[[], None]:
        assert self._recorder is not None
        self._recorder.stop_hearing()
        for snapshot in {id(it.snapshot): it.snapshot for it in self._building}.values():
            if not all_hold(tuple(snapshot.draws)):
                self._recorder.problem = "it draws from a random generator that outlives the call"
            elif not all_hold(snapshot.steady):
                self._recorder.problem = "code or a value that it reads was replaced while it ran"
        if self._arguments_changed():
            self._recorder.problem = (
                "it changed an argument, or that was changed while it ran. If that only loads an "
                "attribute on first need, make it a cached_property or name it in ignore="
            )
        return functools.partial(self._store, self._recorder, built, ages, seconds)

    def _arguments_changed(self) -> bool:
        tracker = self._function.tracker
        keyers = [keyer for it in self._building for keyer in it.subject.keyers]
        if tracker.allows_changes or not any(
            keyer.has_state or (self._is_async and keyer.is_mutable and not keyer.is_opaque)
            for keyer in keyers
        ):
            return False
        try:
            now = tracker.subjects_of(self._call.with_items([it.position for it in self._building]))
        except TypeError:
            return True
        return any(a.tokens != b.subject.tokens for a, b in zip(now, self._building, strict=True))

    def _store(
        self, recorder: Recorder, built: dict[int, Outcome], ages: list[Ages], seconds: float
    ) -> None:
        function, entries = self._function, []
        shared = function.tracker.needs_of(recorder, self._building[0].snapshot)
        each_needs = self._needs_of_each(shared)
        for wanted, needs, lasts in zip(self._building, each_needs, ages, strict=True):
            outcome = built[wanted.position]
            if problem := needs.problem or wanted.snapshot.problem:
                outcome.reason, outcome.is_shared = problem, False
                self._fail("untracked", f"was not stored, since {problem}")
                continue
            # It has none if the store could not even be opened.
            outcome.watch = getattr(wanted, "watch", None) or Watch(wanted.snapshot.guards, True)
            # Those who have waited for a result may have it, even if it has no lifetime at all.
            self._complete(outcome.watch, needs, wall_clock() + (lasts.end or math.inf), None)
            if self._backend is None and outcome.watch.is_invalidated():
                # No waiter could take it, and they would run the function one after another.
                outcome.reason, outcome.is_shared = "its store can't be reached", False
            is_kept = self._backend is not None and outcome.reason is None and lasts.end > 0
            if is_kept and (pieces := self._packed(wanted, outcome.result, lasts, seconds)):
                entries.append((wanted, pieces, lasts.end))
        with self._busy:
            if self._backend is None or self._is_closed:
                return
            try:
                written = self._backend.write(entries, self._turn.token) if entries else []
                self._turn.release(self._backend)
                for (wanted, pieces, _), is_written in zip(entries, written, strict=True):
                    if is_written and len(pieces) > 2:
                        self._map_back(self._backend, wanted, built[wanted.position], pieces[0])
            except (OSError, UnavailableError) as error:
                self._fail("store", f"could not write to its store: {error}")

    def _needs_of_each(self, shared: Needs) -> list[Needs]:
        """An item of a batch doesn't depend on the file that another item names."""
        if self._call.place is None or not shared.files:
            return [shared] * len(self._building)
        items = [self._call.batch[it.position] for it in self._building]
        names = [os.fspath(it) if isinstance(it, str | os.PathLike) else None for it in items]
        by_name: dict[Any, dict[Any, str]] = {name: {} for name in (*names, None)}
        others = set(
            self._function.tracker.paths_in(self._building[0].subject._replace(keyers=()), True)
        )
        for place, state in shared.files.items():
            is_own = place.path in by_name and place.path not in (
                *others,
                *self._building[0].snapshot.paths,
            )
            by_name[place.path if is_own else None][place] = state
        return [
            Needs(shared.own, by_name[None] | by_name[name], shared.functions, shared.problem)
            for name in names
        ]

    def _packed(self, wanted: Wanted, result: Any, ages: Ages, seconds: float) -> Any:
        assert self._backend is not None
        function, secret = self._function, self._secret
        try:
            body, arrays = values.encode(result, wanted.snapshot.classes)
        except Exception as error:
            return self._fail("result", f"has a result that can't be stored: {error!r}")
        head = function.head_for(secret, wanted, ages, seconds)
        needs = function.pack_needs(secret, wanted.watch.needs)
        size = sum(map(len, (*body, *arrays, needs, head.parts)))
        if size <= self._backend.largest_entry:
            pieces = entry.pack(secret, wanted.address, head, needs, body, arrays)
            if sum(map(len, pieces)) <= self._backend.largest_entry:
                return pieces
        return self._fail(
            "size", f"has a result of {size:,} bytes, which is too large for its store"
        )

    def _map_back(self, store: Backend, wanted: Wanted, outcome: Outcome, start: Any) -> None:
        """So that the builder shares the one copy of its arrays too."""
        if not (store.maps_entries and self._function.maps_arrays):
            return
        [found] = store.read([wanted.address])
        if found is not None and found.identity and found.data[: len(start)] == start:
            with contextlib.suppress(DataLossError):
                stored = entry.unpack(self._secret, wanted.address, found.data)
                if not values.has_pickle(stored.body):
                    outcome.result = self._decoded(wanted, stored, found)
                    self._complete(wanted.watch, wanted.watch.needs, wanted.watch.expires, found)

    def _fail(self, topic: str, message: str) -> None:
        if self._cache is not None:
            self._cache._count(store_failures=1)
        self._function.warn(topic, message)

    def close(self, on_loop: bool) -> None:
        self._is_closed = True
        self._turn.end()
        if on_loop and (self._turn.has_leases or self._busy.locked()):
            with contextlib.suppress(RuntimeError):
                return worker_threads.submit(
                    functools.partial(contextvars.copy_context().run, self._close)
                )
        if self._turn.has_leases:
            # A blocking call has no other thread, and on Python 3.14 Ctrl-C may have left it busy.
            self._close() if on_loop else self._release()

    def _close(self) -> None:
        with self._busy:
            self._release()

    def _release(self) -> None:
        with contextlib.suppress(OSError, UnavailableError):
            self._turn.release(self._function.open()[0])
