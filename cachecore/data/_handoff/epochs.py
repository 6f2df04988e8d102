"""Counting the passes over a dataset whose copies are in a DataLoader's workers.

A DataLoader does not tell its dataset that a pass begins. Only the copies in the workers hear of
it, and those may be thrown away afterwards. So the count is in shared memory: the first worker to
begin a pass takes the next epoch and notes it there, and the others look it up.

For that, they need a name for the pass. A DataLoader starts its workers one after the other, on
one thread, each by a fork or with a pickle of the dataset. We count both, so a worker that takes
its id from the count gets the same number as its siblings. A persistent one adds its own passes.
"""

import contextlib
import multiprocessing
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torch.utils.data import get_worker_info

from cachecore._process.fork import before_fork, in_forked_child
from cachecore.errors import FailedPreconditionError

# The places in the shared array. After them comes a ring of recent passes: a name, and its epoch.
# Two are for `note_reads`: the reads of an unfinished last pass, and of the shortest earlier one.
_NEXT_EPOCH, _WORKERS_ARE_READING, _READS, _FEWEST_READS, _PASSES, _RING = range(6)
_RING_PASSES = 256
# After that, notes by which the workers compare their passes: a key, and its value.
_NOTES = _RING + 2 * _RING_PASSES
_NOTE_SLOTS = 4096
_LOCK_SECONDS = 60
# What this context makes can be inherited by a fork as well as be sent to a spawned process.
_SPAWN = multiprocessing.get_context("spawn")

_counters: "weakref.WeakSet[EpochCounter]" = weakref.WeakSet()


class EpochCounter:
    """The epochs of one dataset in one process, and in the workers that this process starts."""

    def __init__(self, next_epoch: int = 0, table: Any = None) -> None:
        self.pid = os.getpid()
        if table is None:
            table = _SPAWN.RawArray("q", _NOTES + 2 * _NOTE_SLOTS)
            table[_NEXT_EPOCH] = next_epoch
        self.table = table
        self.thread_lock = threading.Lock()
        # Made for the first child, since it comes with a process that complains after a kill.
        self.process_lock: Any = None
        self.launches: Counter[int] = Counter()  # by thread
        self.launch = (0, 0)  # in a child: the thread that started it, and its count
        self.epoch_at_launch = next_epoch
        self.passes = 0  # that this copy has begun
        self.pass_name = 0  # of the last of those, in a worker
        _counters.add(self)

    def begin(self, epoch: int | None) -> int:
        """The epoch of a new pass: the next one, unless it resumes the one given."""
        worker = get_worker_info()
        is_shared = worker is not None and self.pid != os.getpid()
        self.passes += 1
        with self.locked() as table:
            if is_shared:
                thread, launch = self.launch
                name = self.pass_name = hash((thread, launch - worker.id, self.passes))
                if name in (names := table[_RING:_NOTES:2]):
                    return int(table[_RING + 2 * names.index(name) + 1]) if epoch is None else epoch
            earlier = (table[_READS], table[_FEWEST_READS]) if epoch is None else ()
            table[_FEWEST_READS] = min(filter(None, earlier), default=0)
            table[_READS] = 1 if epoch is None else 0
            epoch = int(table[_NEXT_EPOCH]) if epoch is None else epoch
            table[_NEXT_EPOCH], table[_WORKERS_ARE_READING] = epoch + 1, is_shared
            if is_shared:
                place = _RING + 2 * (table[_PASSES] % _RING_PASSES)
                table[place : place + 2] = name, epoch
                table[_PASSES] += 1
            return epoch

    def note_reads(self, reads: int) -> bool:
        """Notes how far the last pass has got, or with 0 that it has ended.

        Returns whether a pass since `set_next` was left before its end, or not half as far on.
        """
        self.table[_READS] = reads
        fewest = self.table[_FEWEST_READS]
        return bool(fewest and not 0 < reads <= 2 * fewest)

    def agrees(self, key: tuple[Any, ...], value: int) -> bool:
        """Notes a value for the other workers, and tells whether none has lately noted another.

        The key is made of integers, whose hashes are the same in every process.
        """
        name, value = hash(key), hash(value)
        place = _NOTES + 2 * (name % _NOTE_SLOTS)
        with self.locked() as table:
            if table[place] != name:
                table[place : place + 2] = name, value
            return bool(table[place + 1] == value)

    def set_next(self, epoch: int) -> None:
        # A worker that sets it does so for itself: its siblings will do the same.
        self.leave_parent()
        with self.locked() as table:
            table[_NEXT_EPOCH], table[_WORKERS_ARE_READING] = epoch, False
            table[_READS] = table[_FEWEST_READS] = 0

    def status(self) -> tuple[int, bool]:
        """The next epoch, and whether it was workers that began the last one."""
        with self.locked() as table:
            return table[_NEXT_EPOCH], bool(table[_WORKERS_ARE_READING])

    @contextlib.contextmanager
    def locked(self) -> Iterator[Any]:
        self.leave_parent_unless_worker()
        with self.thread_lock:
            lock = self.process_lock
            if lock and not lock.acquire(timeout=_LOCK_SECONDS):
                raise FailedPreconditionError("a worker died beginning a pass: call as_torch again")
            try:
                yield self.table
            finally:
                if lock:
                    lock.release()

    def leave_parent(self) -> None:
        if self.pid != os.getpid():
            EpochCounter.__init__(self, self.epoch_at_launch)

    def leave_parent_unless_worker(self) -> None:
        # Other children, such as the ranks of distributed training, each count their own passes.
        if get_worker_info() is None:
            self.leave_parent()

    def count_launch(self) -> None:
        self.leave_parent_unless_worker()
        with self.thread_lock:
            self.process_lock = self.process_lock or _SPAWN.Lock()
            self.launches[threading.get_ident()] += 1
            self.epoch_at_launch = self.table[_NEXT_EPOCH]

    def last_launch(self) -> tuple[int, int]:
        return threading.get_ident(), self.launches[threading.get_ident()]

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return EpochCounter, (self.status()[0],)
        self.count_launch()
        inherited = {"pid": self.pid, "process_lock": self.process_lock}
        arguments = self.epoch_at_launch, self.table
        return EpochCounter, arguments, {**inherited, "launch": self.last_launch()}


@before_fork
def _before_fork() -> None:
    for counter in list(_counters):
        counter.count_launch()


@in_forked_child
def _after_fork() -> None:
    for counter in _counters:
        counter.launch, counter.passes = counter.last_launch(), 0
        counter.thread_lock = threading.Lock()
