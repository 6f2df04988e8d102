"""What made a cache file: the stages, their arguments and functions, and the files they read."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from typing import TypeVar

from cachecore._core import all_hold, current_recorder
from cachecore._store import files
from cachecore._store.recorder import Recorder
from cachecore._store.slots import Scope
from cachecore._store.snapshot import Snapshot
from cachecore.data._stages.description import describe
from cachecore.data._stages.stage import Stage

T = TypeVar("T")


class Provenance:
    """Of one pipeline. `label` names its cache in a warning."""

    def __init__(self, root: Stage, version: str | int | None, label: str) -> None:
        self.root, self._version, self._label = root, version, label
        self._snapshot: Snapshot | None = None
        self._digest = ""
        self._is_unknowable = False

    def _look(self) -> Snapshot:
        description = describe(self.root, with_functions=self._version is None)
        self._snapshot = Snapshot(description, Scope(self._version is None, frozenset()))
        return self._snapshot

    def digest(self) -> str:
        if self._is_unknowable or (self._snapshot is not None and all_hold(self._snapshot.guards)):
            return self._digest
        snapshot = self._look()
        self._digest = hashlib.sha256(repr(self._version).encode() + snapshot.digest).hexdigest()
        handle = snapshot.handles and f"it has a {snapshot.handles[0].__name__}"
        if self._version is None and (reason := snapshot.problem or handle):
            self._give_up(f"{reason}, which can't be compared")
        return self._digest

    def _give_up(self, reason: str) -> None:
        self._is_unknowable, self._digest = True, os.urandom(16).hex()
        logging.getLogger("cachecore").warning(
            "%s serves only this Dataset, since %s. With version= it would serve later runs too",
            self._label,
            reason,
        )

    def has_made(self, note: bytes) -> bool:
        made = json.loads(note or b"{}")
        if made.get("pipeline") != self.digest():
            return False
        return self._is_unknowable or files.changed_among(files.from_rows(made["files"])) is None

    def start_pass(self) -> "Pass":
        digest = self.digest()
        snapshot = None if self._is_unknowable else self._snapshot
        return Pass(self, digest, snapshot, tracks=snapshot is not None and self._version is None)

    def end_pass(self, problem: str | None) -> None:
        """What the pass itself has changed, such as a generator, makes no other pipeline."""
        if self._snapshot is not None and not self._is_unknowable:
            if not all_hold(self._snapshot.guards) and all_hold(self._snapshot.steady):
                self._look()
            if problem is not None:
                self._give_up(problem)


class Pass:
    """Hears of the files that one pass over the input reads. Its threads inherit the Recorder."""

    def __init__(
        self, provenance: Provenance, digest: str, snapshot: Snapshot | None, tracks: bool
    ) -> None:
        self._provenance, self._digest, self._snapshot = provenance, digest, snapshot
        outer = current_recorder.get()
        self._recorder = Recorder(tracks)
        current_recorder.set(outer)
        self._recorder.start([snapshot] if snapshot else (), ())
        self._first_problem = self._recorder.problem

    def run(self, function: Callable[[], T]) -> T:
        outer = current_recorder.set(self._recorder)
        try:
            return function()
        finally:
            current_recorder.reset(outer)

    def note(self) -> bytes:
        """After the last element."""
        self._recorder.stop_hearing()
        read = self._recorder.files()
        self._provenance.end_pass(self._first_problem)
        digest = self._provenance.digest() if self._first_problem else self._digest
        if self._snapshot is not None and not all_hold(self._snapshot.steady):
            digest = ""  # Something was replaced meanwhile, so no pipeline gives these elements.
        return json.dumps({"pipeline": digest, "files": files.as_rows(read)}).encode()

    def end(self) -> None:
        self._recorder.end()

    def __del__(self) -> None:  # An iterator may be dropped without being closed.
        self.end()
