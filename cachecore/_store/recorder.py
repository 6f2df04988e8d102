"""Hears which files and which other memoized functions one run of a function uses."""

import dataclasses
import glob
import logging
import os
import sys
import types
from collections.abc import Iterable
from typing import Any

from cachecore._core import all_hold, current_recorder, divert, hear_file_events
from cachecore._process.fork import in_forked_child
from cachecore._store import lazy
from cachecore._store.files import (
    MOST_FILES,
    Kind,
    Place,
    State,
    TooManyFiles,
    changed_among,
    data_among,
    is_data,
    summary,
    survey,
    working_folder,
)

_MOST_READ_FILES = 1000  # Of more, each goes by its size and time.
_under_way: set["Recorder"] = set()


@dataclasses.dataclass(frozen=True, slots=True)
class Needs:
    """What a result depends on beyond its own function's snapshot."""

    own: tuple[types.CodeType, str] | None = None  # The function's code, and its name.
    files: dict[Place, str] = dataclasses.field(default_factory=dict)
    # Snapshots of memoized functions that it called, and that its own doesn't cover, by name.
    functions: dict[str, Any] = dataclasses.field(default_factory=dict)
    problem: str | None = None  # Why that is not all.

    def hold(self) -> bool:
        return (
            self.problem is None
            and all(all_hold(snapshot.guards) for snapshot in self.functions.values())
            and changed_among(self.files) is None
        )


class Recorder:
    """Unless it `tracks`, it hears only of `depends_on`."""

    def __init__(self, tracks: bool) -> None:
        self.tracks, self.is_open = tracks, True
        self.problem: str | None = None
        self.called: dict[types.CodeType, str] = {}
        self.functions: dict[str, Any] = {}
        self._before: dict[Place, State] = {}
        self._written: set[str] = set()
        self._trees: set[str] = set()  # Folders of which all is the call's own.
        self._fillings: list[lazy.Filling] = []
        self._last_absorbed: Needs | None = None
        self._outer = outer = current_recorder.get()
        # What those share that are inside one outermost tracked build.
        self.shared: dict[Any, Any] = outer.shared if outer is not None and outer.tracks else {}
        self._folder = working_folder() if tracks else None
        current_recorder.set(self)
        if tracks:
            hear_file_events()
            divert(1)
            _under_way.add(self)

    def stop_hearing(self) -> None:
        self.tracks = self.is_open = False
        while self._fillings:
            self._fillings.pop().end()
        try:
            _under_way.remove(self)
        except KeyError:
            return
        divert(-1)

    def end(self) -> None:
        """Its caller depends on all that it did, also if that ended in an error."""
        self.stop_hearing()
        if current_recorder.get() is self:
            current_recorder.set(self._outer)
        if self._outer is not None and self._outer.tracks:
            self._outer.take_over(self)
        else:
            self.shared.clear()
        self._outer = None

    def take_over(self, inner: "Recorder") -> None:
        self._before = inner._before | self._before
        self._written |= inner._written
        self._trees |= inner._trees
        self.called |= inner.called
        self.functions |= inner.functions
        self.problem = self.problem or inner.problem

    def absorb(self, needs: Needs) -> None:
        """Those of a result that the call has been given."""
        if needs is self._last_absorbed:
            return
        self._last_absorbed = needs
        self.called.update([needs.own] if needs.own else ())
        self.functions |= needs.functions
        self.problem = self.problem or needs.problem
        for place, before in needs.files.items():
            now = self._note(place)
            if summary(now, place.skipped) != before and not self._wrote(place.path):
                self.problem = f"{place.path} changed while it ran"

    def together(self, recorders: list["Recorder"]) -> "Together":
        return Together(recorders)

    def start(self, snapshots: Iterable[Any], paths: Iterable[str]) -> None:
        """With the Snapshots of what is about to run, and the paths among its arguments."""
        named = list(paths)
        for snapshot in snapshots:
            named += snapshot.paths
            self._fillings += snapshot.fillers.start()
        if self.tracks:
            named = data_among(named)
            kind = Kind.NAMED if len(named) <= _MOST_READ_FILES else Kind.ONE_OF_MANY
            loaded = [place for it in self._fillings for place in it.fill.files]
            for place in *(Place(kind, path) for path in named), *loaded:
                self._note(place)

    def declare(self, path: str) -> None:
        if self.is_open:
            self._note(Place(Kind.NAMED, self._located(path) if self.tracks else path))

    def _note(self, place: Place) -> State:
        lazy.hear_of(place)
        state = self._before.get(place)
        if state is None:
            try:
                state = survey(place, settles=True)
            except TooManyFiles:
                state = ""
                self.problem = (
                    f"{place.path} has more than {MOST_FILES:,} files, which is too many to track. "
                    "Give a version="
                )
            self._before[place] = state
        return state

    def saw(self, event: str, args: tuple[Any, ...], depth: int = 1) -> None:
        """An audit event, which comes before what it is about. An error here would prevent that."""
        try:
            if not isinstance(args[0], int):  # A descriptor has been heard of as it was opened.
                frame = sys._getframe(depth)
                # Unlike the rest of pathlib, that lists a folder for no pattern.
                is_listing = frame.f_code.co_name == "iterdir"
                caller = "" if is_listing else str(frame.f_globals.get("__name__"))
                self._hear(event, self._located(args[0] or "."), args, caller)
        except RecursionError:
            self.problem = "it came too near the recursion limit to be tracked"
        except (TypeError, ValueError):  # It is no path, and the function will be told so.
            pass

    def _hear(self, event: str, path: str, args: tuple[Any, ...], caller: str) -> None:
        if event == "open" and not args[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
            self._read(Kind.OPENED, path)
        elif event == "sqlite3.connect":
            database = path.removeprefix("file:").partition("?")[0]
            self._read(Kind.OPENED, database)
            self._read(Kind.OPENED, f"{database}-wal")
        elif event in ("os.listdir", "os.scandir"):
            # Imports list folders, and so does a pattern that we have heard of.
            is_pattern = event == "os.scandir" and caller.partition(".")[0] in ("glob", "pathlib")
            is_pattern = is_pattern and any(place.kind is Kind.GLOBBED for place in self._before)
            if not (is_pattern or caller.startswith(("importlib", "_frozen_importlib"))):
                self._read(Kind.LISTED, path)
        elif event == "glob.glob/2":
            root = glob.escape(os.fsdecode(args[2] or ""))
            self._read(Kind.GLOBBED, self._located(os.path.join(root, os.fsdecode(args[0]))))
        elif event.startswith("pathlib."):
            depths = ["**"] if event.endswith("rglob") else []
            self._read(Kind.GLOBBED, os.path.join(glob.escape(path), *depths, os.fspath(args[1])))
        elif event in ("tempfile.mkdtemp", "shutil.rmtree") or (
            event == "os.mkdir" and not os.path.exists(path)
        ):
            self._trees.add(os.path.abspath(path))
        elif event == "os.rename":
            target = os.path.abspath(os.fsdecode(args[1]))
            (self._trees if os.path.isdir(path) else self._written).update(
                (os.path.abspath(path), target)
            )
        elif event != "os.mkdir":
            self._written.add(os.path.abspath(path))

    def _read(self, kind: Kind, path: str) -> None:
        if Place(kind, path) not in self._before and is_data(path) and not self._wrote(path):
            if (
                kind is Kind.OPENED
                and len(self._before) > _MOST_READ_FILES
                and os.path.isfile(path)
            ):
                kind = Kind.ONE_OF_MANY
            self._note(Place(kind, path))

    def _located(self, path: Any) -> str:
        text = os.fsdecode(path)
        return (
            text
            if os.path.isabs(text) or working_folder() == self._folder
            else os.path.abspath(text)
        )

    def _wrote(self, path: str) -> bool:
        if not (self._written or self._trees):
            return False
        path = os.path.abspath(path)
        if path in self._written:
            return True
        while path not in self._trees and (parent := os.path.dirname(path)) != path:
            path = parent
        return path in self._trees

    def files(self) -> dict[Place, str]:
        """What it has read and not written. If that has changed meanwhile, there is a `problem`."""
        files = {}
        if self._before:
            self._written |= _log_files()
        for place, before in self._before.copy().items():
            if isinstance(before, str) and self._wrote(place.path):
                continue
            try:
                now = survey(place)
            except TooManyFiles:
                now = "too many"
            names = [name for it in (before, now) if isinstance(it, dict) for name in it]
            skipped = tuple(sorted({*place.skipped, *filter(self._wrote, names)}))
            files[place._replace(skipped=skipped)] = state = summary(before, skipped)
            if summary(now, skipped) != state:
                self.problem = self.problem or (
                    f"{place.path} changed while it ran. If native code in the call writes it, "
                    "hand that code an open file, or pass the path as an argument in ignore="
                )
        return files


class Together:
    """Stands for the Recorders of all those whose items are in one gathered batch."""

    def __init__(self, recorders: list[Recorder]) -> None:
        self._recorders, self.shared = recorders, recorders[0].shared

    @property
    def tracks(self) -> bool:
        return any(recorder.tracks for recorder in self._recorders)

    def __getattr__(self, name: str) -> Any:
        def tell_all(*args: Any) -> None:
            for recorder in self._recorders:
                if recorder.is_open:
                    getattr(recorder, name)(*args, *((2,) if name == "saw" else ()))

        return tell_all


@in_forked_child
def _stop_all() -> None:
    # A worker that was forked inside a build would go on recording for as long as it lives.
    for recorder in list(_under_way):
        recorder.problem = "it was forked while it ran"
        recorder.stop_hearing()


def _log_files() -> set[str]:
    loggers = [logging.root, *logging.Logger.manager.loggerDict.copy().values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    return {it.baseFilename for it in handlers if isinstance(it, logging.FileHandler)}
