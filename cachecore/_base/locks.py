"""Locks. Those on files show that a writer is alive, and may be refused, or do nothing."""

import contextlib
import contextvars
import os
import socket
import sys
import threading
from typing import IO, Any

from xxhash import xxh3_64_hexdigest

if sys.platform != "win32":
    import fcntl

# The tokens of the leases in stores that can't end while the current context waits.
held_leases = contextvars.ContextVar[tuple[str, ...]]("cachecore.leases", default=())


class Latch:
    """An event that stays set. Ctrl-C may leave `threading.Event` locked for good, but not this."""

    def __init__(self) -> None:
        self._is_set, self._lock = False, threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self._is_set = True
        with contextlib.suppress(RuntimeError):
            self._lock.release()

    def wait(self, seconds: float = -1) -> None:
        try:
            self._lock.acquire(timeout=seconds)
        finally:
            try:  # Entering `suppress` could be interrupted, and the next waiter left waiting.
                if self._is_set:
                    self._lock.release()
            except RuntimeError:
                pass


def lock(file: IO[Any]) -> None:
    """Raises BlockingIOError if it has another holder. Closing the file unlocks it."""
    if sys.platform != "win32":  # There an open file cannot be removed anyway.
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_unlocked(path: str) -> bool:
    """False also where locks are refused or do nothing, as on some network file systems."""
    with contextlib.suppress(OSError), open(path, "r+b") as first, open(path, "r+b") as second:
        lock(first)
        try:
            lock(second)
        except BlockingIOError:
            return True
        return sys.platform == "win32"
    return False


def this_host() -> str:
    """Eight hex digits. Another machine's lock may not show here."""
    return xxh3_64_hexdigest(os.fsencode(socket.gethostname()))[:8]
