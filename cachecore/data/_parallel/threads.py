"""The threads of an iterator, as a group to wait for, and to stop at exit.

They are not among cachecore's shared workers, whose jobs a program waits for at its end: a
pipeline may be endless, and `close` promises that its threads have ended.
"""

import atexit
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol

from cachecore._core import current_recorder
from cachecore._process.threads import shielded

# Python ends a daemon thread wherever it stands, which can abort a process whose C++ library or
# standard output the thread was in. So running calls get this long to return by themselves.
_EXIT_GRACE_SECONDS = 0.2


class _Scope(Protocol):
    def cancel(self) -> None: ...


def yield_to_interpreter() -> None:
    """Entering any Python function lets signals, the collector and other threads have a turn.

    Without the GIL, it is also when a thread frees what it made and other threads have dropped.
    """


class _ThreadState(threading.local):
    # The thread groups whose calls may be waiting for this thread, also through nested pipelines.
    groups: "frozenset[ThreadGroup]" = frozenset()
    depth = 0  # of the deep iterators that it is reading, one within the other
    timed_seconds = 0.0  # see Stopwatch


THIS_THREAD = _ThreadState()
# Reading `groups` costs as much as a cheap element. A thread may remember that it is not in one for
# as long as this list has the same item.
LAST_JOINING = [object()]


def work_for(groups: "frozenset[ThreadGroup]") -> None:
    THIS_THREAD.groups = groups
    LAST_JOINING[0] = object()


class _Worker(threading.Thread):
    def __init__(
        self, group: "ThreadGroup", target: Callable[..., None], args: tuple[object, ...]
    ) -> None:
        super().__init__(target=target, args=args, name="cachecore.data", daemon=True)
        self.group = group
        self.groups: frozenset[ThreadGroup] = THIS_THREAD.groups | {group}
        # Before Python 3.13, an interrupted `join` marks a running thread as ended.
        self.finished = threading.Event()
        self.recorder = current_recorder.get()  # Whoever reads the pipeline depends on its files.

    def run(self) -> None:
        work_for(self.groups)
        current_recorder.set(self.recorder)
        try:
            super().run()
        finally:
            self.finished.set()


def _workers() -> list[_Worker]:
    return [t for t in threading.enumerate() if isinstance(t, _Worker) and t.ident is not None]


class ThreadGroup:
    """All the threads of one iterator."""

    def __init__(self, scope: _Scope) -> None:
        self._scope = weakref.ref(scope)
        self._stopped_by_exit = False

    def spawn(self, target: Callable[..., None], *args: object) -> None:
        shielded(_Worker(self, target, args).start)

    def wait(self) -> None:
        if sys.is_finalizing():  # A thread that is still in a call will never come back.
            return
        while workers := [worker for worker in _workers() if worker.group is self]:
            for worker in workers:
                while not worker.finished.wait(0.05):  # in slices, for Ctrl-C on Windows
                    pass
                worker.join()

    def stop_for_exit(self) -> None:
        self._stopped_by_exit = True
        if (scope := self._scope()) is not None:
            scope.cancel()

    def is_outlived_by_caller(self) -> bool:
        """Whether the caller is a daemon thread still reading at exit, which should end quietly."""
        return self._stopped_by_exit and threading.current_thread().daemon


@atexit.register
def _stop_all() -> None:
    workers = _workers()
    for group in {worker.group for worker in workers}:
        group.stop_for_exit()
    deadline = time.monotonic() + _EXIT_GRACE_SECONDS
    for worker in workers:
        worker.finished.wait(max(0.0, deadline - time.monotonic()))
