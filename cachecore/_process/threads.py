"""cachecore's own threads: workers for what must not run on an event loop, and the background one.

They start on first need. Finalizers and signal handlers hand them work too, so handing it over
takes no lock that the same thread could be holding already.
"""

import _thread
import atexit
import contextlib
import contextvars
import heapq
import itertools
import logging
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

from cachecore._process.fork import in_forked_child

_Result = TypeVar("_Result")
_Kind = TypeVar("_Kind", bound="_Threads")
Job = Callable[[], object]

CHORES = "chores"  # The lane of disposals and other jobs that are no build or run.

_MOST_THREADS = 64  # In one lane, as long as its jobs keep ending.
_MOST_SHARED_JOBS = 16  # In a lane that all caches use.
_STALL_SECONDS = 1.0
_FEW_ALARMS = 64
_IDLE_SECONDS = 10.0  # A worker that has had no job for so long ends.
# Free-threaded Python leaves freeing an object to the thread that made it, which has to be awake
# for that. So there, a worker that may have loaded a kernel spends its idle time in short naps.
_NAPS = 100 if "t" in getattr(sys, "abiflags", "") else 1


def call_locked(lock: "threading.RLock", function: Callable[[], _Result]) -> _Result:
    """`with lock`, which on Python 3.14 keeps the lock for good if Ctrl-C comes as it is taken."""
    try:
        lock.acquire()
        return function()
    finally:
        try:  # noqa: SIM105  Entering `suppress` could be interrupted too.
            lock.release()
        except RuntimeError:
            pass  # The interrupt came first.


def _check_threads_can_run() -> None:
    """Python 3.11 lets a late finalizer start a thread, which never runs, and so `start` hangs."""
    if sys.is_finalizing():
        raise RuntimeError("no thread can run while the interpreter is finalizing")


def shielded(function: Callable[[], object]) -> None:
    """Calls a function that Ctrl-C must not interrupt. The wait for it may be interrupted.

    `Thread.start` is one: it may be left holding a lock that the new thread needs. Python runs
    signal handlers on the main thread alone, so that leaves the call to a bare thread.
    """
    if threading.get_ident() != threading.main_thread().ident:
        function()
        return
    _check_threads_can_run()
    errors: list[BaseException] = []
    returned = _thread.allocate_lock()
    returned.acquire()

    def call() -> None:
        try:
            function()
        except BaseException as error:
            errors.append(error)
        finally:
            returned.release()

    _thread.start_new_thread(contextvars.copy_context().run, (call,))
    returned.acquire()
    if errors:
        raise errors.pop()


class _Expiring(Protocol):
    def notice_expiry(self) -> None: ...


_Alarm = tuple[float, int, "weakref.ref[_Expiring]"]


class _Threads:
    """Threads that take jobs from one queue."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._unfinished: set[int] = set()  # The ids of the jobs that are queued or running.
        self.is_inherited = False  # Its threads stayed in the parent, but for one that has forked.

    def _start(self, name: str, serve: Job) -> None:
        _check_threads_can_run()
        # A thread may inherit context variables, and would keep one caller's for all later jobs.
        contextvars.Context().run(threading.Thread(target=serve, name=name, daemon=True).start)

    def _put(self, job: Job) -> None:
        _check_threads_can_run()
        try:
            self._unfinished.add(id(job))
            self._jobs.put(job)
        except BaseException:
            self._unfinished.discard(id(job))
            raise

    def _run(self, job: Job) -> None:
        try:
            job()
        except BaseException:
            logging.getLogger("cachecore").exception("a job on one of cachecore's threads failed")
        finally:
            self._unfinished.discard(id(job))

    def count_jobs(self) -> int:
        return len(self._unfinished)


# By name. Each is made on first need, since until then gevent may replace the class of its queue.
_in_use: dict[str, _Threads] = {}


def _threads_called(name: str, kind: type[_Kind]) -> _Kind:
    return cast(_Kind, _in_use.get(name) or _in_use.setdefault(name, kind()))


@in_forked_child
def _forget_parents_threads() -> None:
    while _in_use:
        _in_use.popitem()[1].is_inherited = True


class _Lane(_Threads):
    """A thread for each job under way, up to a bound, so that no job waits for one slow one.

    There is always one thread that is free or starting while a job is queued. Whoever takes a job
    starts the next, so a burst of short jobs needs few threads, and costs its loop one start. The
    running jobs may be waiting for a queued one, so the bound gives way while none of them ends.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._free: set[object] = set()  # A token for each thread that has no job.
        self._busy: set[object] = set()
        self._most = _MOST_THREADS
        self._last_end = 0.0

    def submit(self, job: Job) -> None:
        call_locked(self._lock, lambda: self._submit_locked(job))

    def _submit_locked(self, job: Job) -> None:
        self._have_one_free()
        self._put(job)

    def _have_one_free(self) -> None:
        if not self._free:
            token = object()
            try:
                self._free.add(token)
                self._start("cachecore-worker", lambda: self._serve(token))
            except BaseException:
                self._free.discard(token)
                raise

    def _serve(self, token: object) -> None:
        jobs = self._jobs
        self._await_room()
        while not self.is_inherited:  # A job may fork.
            try:
                job = _next_job(jobs)
            except queue.Empty:
                with self._lock:
                    self._free.discard(token)
                    if jobs.empty():
                        return
                    self._free.add(token)
                continue
            # If the system has no more threads, the queue waits for those that there are.
            with self._lock, contextlib.suppress(RuntimeError):
                self._free.discard(token)
                self._busy.add(token)
                if not jobs.empty():
                    self._have_one_free()
            self._run(job)
            del job
            self._last_end, self._most = time.monotonic(), _MOST_THREADS
            self._busy.discard(token)
            if len(self._busy) >= _MOST_THREADS and self._free:
                return
            self._free.add(token)

    def _await_room(self) -> None:
        since = time.monotonic()
        while len(self._busy) >= self._most:
            time.sleep(min(_STALL_SECONDS, 0.05))
            if time.monotonic() - max(since, self._last_end) >= _STALL_SECONDS:
                self._most = len(self._busy) + len(self._busy) // 8 + 1


def _next_job(jobs: queue.SimpleQueue[Job]) -> Job:
    for _ in range(_NAPS):
        with contextlib.suppress(queue.Empty):
            return jobs.get(timeout=_IDLE_SECONDS / _NAPS)
    raise queue.Empty


class WorkerThreads:
    """Jobs of one kind share a *lane*, so that loads can't hold up the runs of loaded models."""

    def submit(self, job: Job, lane: str = CHORES, cache_id: int | None = None) -> None:
        """Run `job()` soon. Raises `RuntimeError`, and does not, if no thread can be had.

        Where the lane is crowded, a cache's jobs go to one of its own. So one whose upstream hangs
        holds up no other.
        """
        threads = _threads_called(lane, _Lane)
        if cache_id is not None and threads.count_jobs() >= _MOST_SHARED_JOBS:
            threads = _threads_called(f"{lane} of {cache_id}", _Lane)
        threads.submit(job)


class BackgroundThread(_Threads):
    """The one thread that notices expiry and disposes for every cache with `background=True`."""

    def __init__(self) -> None:
        super().__init__()
        self._ident: dict[None, int] = {}  # Of the thread, once it runs.
        self._is_started = False
        # Its own. Of a table's alarms in the heap only the earliest rings, and that sets the next.
        self._alarms: list[_Alarm] = []
        self._earliest: dict[int, _Alarm] = {}  # By the id of the table's one weak reference.
        self._most_alarms = _FEW_ALARMS
        self._order = itertools.count()

    def submit(self, job: Job) -> None:
        """Run `job()` after the earlier ones. Raises `RuntimeError` if no thread can be had."""
        # A race or an interrupt may start a second thread, which ends at once.
        if not self._is_started:
            self._start("cachecore-background", self._serve)
            self._is_started = True
        self._put(job)

    def is_current(self) -> bool:
        return self._ident.get(None) == threading.get_ident()

    def notice_expiry_at(self, when: float, table: "weakref.ref[_Expiring]") -> None:
        """Have the table look for expired entries at that time of `time.monotonic`."""
        self.submit(lambda: self._add_alarm(when, table))

    def _add_alarm(self, when: float, table: "weakref.ref[_Expiring]") -> None:
        if id(table) in self._earliest and self._earliest[id(table)][0] <= when:
            return
        self._earliest[id(table)] = alarm = when, next(self._order), table
        heapq.heappush(self._alarms, alarm)
        if len(self._alarms) > self._most_alarms:  # Those that won't ring may be far off.
            self._alarms[:] = sorted(it for it in self._earliest.values() if it[2]() is not None)
            self._earliest = {id(it[2]): it for it in self._alarms}
            self._most_alarms = 2 * len(self._alarms) + _FEW_ALARMS

    def _serve(self) -> None:
        jobs, alarms = self._jobs, self._alarms
        if self._ident.setdefault(None, threading.get_ident()) != threading.get_ident():
            return
        while not self.is_inherited:  # A job may fork.
            left = alarms[0][0] - time.monotonic() if alarms else threading.TIMEOUT_MAX
            if left <= 0:
                self._ring(heapq.heappop(alarms))
            with contextlib.suppress(queue.Empty):
                self._run(jobs.get(timeout=min(max(left, 0), 3600)))

    def _ring(self, alarm: _Alarm) -> None:
        reference = alarm[2]
        if self._earliest.get(id(reference)) is not alarm:
            return
        del self._earliest[id(reference)]
        if (table := reference()) is not None:
            job = table.notice_expiry
            self._unfinished.add(id(job))
            self._run(job)


worker_threads = WorkerThreads()


def background_thread() -> BackgroundThread:
    return _threads_called("background", BackgroundThread)


def is_busy() -> bool:
    # Twice over, since a job may hand one to threads that have just been found idle.
    return any(threads.count_jobs() for _ in range(2) for threads in list(_in_use.values()))


@atexit.register
def finish_jobs() -> None:
    """Wait for all jobs, as a program does at its end: the threads are daemons, and would die."""
    while is_busy():
        time.sleep(0.002)
