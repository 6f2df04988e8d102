"""A Job's record of what its results depend on, where its function has no store."""

import functools
from collections.abc import Callable
from typing import Any

from cachecore._base.call import Call
from cachecore._base.keeper import Keeper
from cachecore._base.lifetimes import Ages
from cachecore._core import Outcome, Watch, all_hold, tracking_recorder
from cachecore._store.recorder import Needs, Recorder
from cachecore._store.snapshot import Snapshot
from cachecore._store.tracker import Tracker


class MemoryKeeper(Keeper):
    """For a function with no store that a tracked one calls, or that calls `depends_on`."""

    def __init__(self, tracker: Tracker, call: Call, is_tracked: bool, is_binding: bool) -> None:
        self._tracker, self._call = tracker, call
        self._is_tracked, self._is_binding = is_tracked, is_binding
        self._snapshot: Snapshot | None = None
        self._recorder: Recorder | None = None

    def start_recording(self) -> None:
        self._recorder = recorder = Recorder(self._is_tracked)
        if self._is_tracked:
            reached, paths = self._tracker.search(self._call)
            key = self._tracker, *map(id, reached)  # One for each outer build is enough.
            if key not in recorder.shared:
                recorder.shared[key] = self._tracker.snapshot(reached)
            self._snapshot = snapshot = recorder.shared[key]
            recorder.absorb(self._tracker.no_needs)
            recorder.start([snapshot], paths)

    def stop_recording(self) -> None:
        if self._recorder is not None:
            self._recorder.end()

    def keep(
        self, built: dict[int, Outcome], ages: list[Ages], seconds: float
    ) -> Callable[[], None]:
        assert self._recorder is not None
        watch = Watch((), self._is_binding)
        watch.needs = self._tracker.needs_of(self._recorder, self._snapshot)
        watch.check = functools.partial(
            _is_valid, watch.needs, self._snapshot, self._recorder.shared
        )
        for outcome in built.values():
            outcome.watch = watch
        return lambda: None


def _is_valid(needs: Needs, snapshot: Snapshot | None, shared: dict[Any, Any]) -> bool:
    recorder = tracking_recorder()
    if recorder is None:
        return needs.hold()
    # Within one build it is served as it would be with no tracking, or recursion could take ages.
    return snapshot is not None and (
        recorder.shared is shared or (all_hold(snapshot.guards) and needs.hold())
    )
