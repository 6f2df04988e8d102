"""How the processes that share a folder hear of each other's invalidations.

Each appends its topics to one file. A hit in memory asks only whether that file has grown.
"""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence

from cachecore._core import Notices
from cachecore._process.fork import in_forked_child
from cachecore._process.threads import call_locked
from cachecore._store._hits import Opened
from cachecore._store.backend import EVERYTHING

_TRUSTED_SECONDS = 0.05  # After so long we look whether the file has been replaced.
_MOST_BYTES = 1 << 20


@in_forked_child
def _make_lock() -> None:
    global _lock
    _lock = threading.RLock()


_lock: threading.RLock
_make_lock()


class Log(Notices):
    """`make_folder()` is called when the file is missing."""

    def __init__(self, path: str, make_folder: Callable[[], None]) -> None:
        self._path, self._make_folder = path, make_folder
        self._opened: list[tuple[int, os.stat_result]] = []
        weakref.finalize(self, _close, self._opened).atexit = False

    def catch_up(self) -> bool:
        call_locked(_lock, self._catch_up)
        return True

    def _catch_up(self) -> None:
        began = time.monotonic()
        try:
            status = os.stat(self._path)
            is_same = _is_open(self._opened) and os.path.samestat(status, self._opened[0][1])
        except OSError:
            is_same = False
        if not is_same or status.st_size < self.offset:
            self._reopen()
        elif status.st_size > self.offset:
            news = os.pread(
                self.descriptor, min(status.st_size - self.offset, _MOST_BYTES), self.offset
            )
            self.note(_topics_in(news) if len(news) < _MOST_BYTES else EVERYTHING)
            self.offset = status.st_size
        self.trusted_until = began + _TRUSTED_SECONDS if self._opened else 0

    def _reopen(self) -> None:
        had_file = bool(self._opened)
        self.trusted_until, self.descriptor = 0, -1
        _close(self._opened)
        with contextlib.suppress(OSError):  # A store that we can't write to may have none.
            if not os.path.exists(self._path):
                self._make_folder()
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_NONBLOCK, 0o600)
            self._opened.append((descriptor, os.fstat(descriptor)))
            self.descriptor, self.offset = descriptor, self._opened[0][1].st_size
        if had_file or self._opened:
            self.note(EVERYTHING)

    def announce(self, topics: Sequence[int]) -> None:
        line = "".join(f" {topic:04x}" for topic in topics).encode() + b"\n"
        try:
            with Opened(self._path, os.O_WRONLY | os.O_APPEND) as descriptor:
                is_written = os.write(descriptor, line) == len(line)
                status = os.fstat(descriptor)
            if is_written and status.st_nlink > 0 and status.st_size < _MOST_BYTES:
                return
        except OSError:
            pass
        # It is gone, or it or the disk is full. A new file tells each reader to trust nothing.
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._path)
        self.catch_up()  # Which makes it. A reader may not be allowed to.
        time.sleep(2 * _TRUSTED_SECONDS)


def _topics_in(news: bytes) -> Sequence[int]:
    try:
        words = news.split()
        is_whole = news.startswith(b" ") and news.endswith(b"\n") and {*map(len, words)} == {4}
        return [int(word, 16) & 0xFFFF for word in words] if is_whole else EVERYTHING
    except ValueError:
        return EVERYTHING


def _is_open(opened: list[tuple[int, os.stat_result]]) -> bool:
    """A process that becomes a daemon closes all descriptors, and the number is then another's."""
    try:
        return bool(opened) and os.path.samestat(os.fstat(opened[0][0]), opened[0][1])
    except OSError:
        return False


def _close(opened: list[tuple[int, os.stat_result]]) -> None:
    if _is_open(opened):
        os.close(opened[0][0])
    opened.clear()
