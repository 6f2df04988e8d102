"""Who builds what, among the processes that share a folder.

A lease is a symbolic link whose text is its holder's token. A process that has leases keeps one
file locked, which the system unlocks if it dies, and touches that file as its sign of life.
"""

import contextlib
import os
import re
import threading
import time
import weakref
from collections.abc import Sequence
from typing import BinaryIO

from cachecore._base.locks import is_unlocked, lock, this_host
from cachecore._process.fork import in_forked_child
from cachecore._process.registry import maker_of, this_process
from cachecore._process.threads import call_locked, shielded
from cachecore._store import backend
from cachecore._store.backend import RETRY
from cachecore._store.secret import privately

_BEAT_SECONDS = 2.0
_FORGOTTEN_SECONDS = 3600  # For what another machine has left.
_PROCESS = r"[0-9a-f]{8}-\d+-[0-9a-f]{12}"
_TOKEN = re.compile(rf"{_PROCESS}\.\d+{RETRY}?")
_OF_A_PROCESS = re.compile(
    rf"(?:[0-9a-f-]+\.)?({_PROCESS})(?:\.\d+)?\.(?:alive|partial|waits|next)"
)
_all: "weakref.WeakSet[Leases]" = weakref.WeakSet()


class Leases:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start()
        _all.add(self)

    def _start(self) -> None:
        self._lock = threading.RLock()
        self._tokens: set[str] = set()
        self._alive: BinaryIO | None = None

    def _path(self, name: str, kind: str) -> str:
        return f"{self._folder}/{name}.{kind}"

    def take(self, names: Sequence[str], token: str, is_retry: bool) -> list[str]:
        call_locked(self._lock, lambda: self._show_life_for(token))
        living: dict[str, bool] = {}
        return [self._take(self._path(it, "lease"), token, is_retry, living) for it in names]

    def _take(self, path: str, token: str, is_retry: bool, living: dict[str, bool]) -> str:
        for _ in range(10):
            try:
                os.symlink(token + RETRY * is_retry, path)
                return token
            except FileExistsError:
                pass
            except FileNotFoundError:
                raise
            except OSError:  # No links here, or no room. The write will say if it matters.
                return token
            with contextlib.suppress(FileNotFoundError):
                holder = _holder_at(path)
                if living.get(holder) or not self._take_over(path, holder, token):
                    living[holder] = True
                    return holder
                return token
        return token

    def _take_over(self, path: str, holder: str, token: str) -> bool:
        with contextlib.ExitStack() as stack:
            if _TOKEN.fullmatch(holder):
                with contextlib.suppress(FileNotFoundError):
                    alive = stack.enter_context(
                        open(self._path(maker_of(holder), "alive"), "r+b", 0)
                    )
                    try:
                        lock(alive)  # Which also keeps the other waiters out.
                    except OSError:
                        if time.time() - os.fstat(alive.fileno()).st_mtime < backend.SILENT_SECONDS:
                            return False
            if _holder_at(path) != holder:
                raise FileNotFoundError  # Look again.
            os.symlink(token, self._path(token, "next"))
            os.replace(self._path(token, "next"), path)
        return True

    def release(self, names: Sequence[str], token: str) -> None:
        try:
            for name in names:
                with contextlib.suppress(OSError):
                    if os.readlink(path := self._path(name, "lease")).rstrip(RETRY) == token:
                        os.remove(path)
        finally:
            self._tokens.discard(token)

    def note_wait(self, tokens: Sequence[str], holder: str | None) -> None:
        for token in tokens:
            with contextlib.suppress(OSError):
                os.remove(self._path(token, "waits"))
            with contextlib.suppress(OSError):
                if holder is not None:
                    os.symlink(holder, self._path(token, "waits"))

    def awaited_by(self, token: str) -> str | None:
        with contextlib.suppress(OSError):
            return os.readlink(self._path(token, "waits")) if _TOKEN.fullmatch(token) else None
        return None

    def _show_life_for(self, token: str) -> None:
        self._tokens.add(token)
        if self._alive is not None and os.fstat(self._alive.fileno()).st_nlink > 0:
            return
        path = self._path(this_process(), "alive")
        self._alive = alive = open(path, "a+b", 0, opener=privately)  # noqa: SIM115
        with contextlib.suppress(OSError):
            lock(alive)
        remove = weakref.finalize(alive, _remove_own, path, os.getpid())
        with contextlib.suppress(RuntimeError):  # With no thread, others stop waiting in the end.
            beat = threading.Thread(
                None, self._beat, "cachecore-leases", (alive, remove), daemon=True
            )
            shielded(beat.start)

    def _beat(self, alive: BinaryIO, remove: weakref.finalize) -> None:  # type: ignore[type-arg]
        while True:
            time.sleep(_BEAT_SECONDS)
            with self._lock:
                if self._alive is not alive or not self._tokens:
                    if self._alive is alive:
                        self._alive = None
                        remove()
                    remove.detach()
                    return alive.close()
            with contextlib.suppress(OSError):
                os.utime(alive.fileno())

    def sweep(self) -> None:
        """Removes the files of processes that have died."""
        by_process: dict[str, list[str]] = {}
        for name in os.listdir(self._folder):
            path = f"{self._folder}/{name}"
            with contextlib.suppress(OSError):
                owned = (
                    f"{_holder_at(path).rstrip(RETRY)}.next" if name.endswith(".lease") else name
                )
                if match := _OF_A_PROCESS.fullmatch(owned):
                    by_process.setdefault(match[1], []).append(path)
        for process, paths in by_process.items():
            if self._has_died(process, paths):
                for path in sorted(paths, key=lambda path: path.endswith(".alive")):
                    with contextlib.suppress(OSError):
                        if not path.endswith(".lease") or maker_of(_holder_at(path)) == process:
                            os.remove(path)

    def _has_died(self, process: str, paths: list[str]) -> bool:
        alive = self._path(process, "alive")
        try:
            if process.startswith(this_host()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(process.split("-")[1]), 0)
                    # Its file is locked a moment after it is made.
                    if time.time() - os.path.getmtime(alive) < _BEAT_SECONDS:
                        return False
                if is_unlocked(alive):
                    return True
            return all(time.time() - os.lstat(path).st_mtime > _FORGOTTEN_SECONDS for path in paths)
        except (OSError, OverflowError):
            return False


def _holder_at(path: str) -> str:
    """Empty if something else than a link has its name."""
    try:
        return os.readlink(path)
    except FileNotFoundError:
        raise
    except OSError:
        return ""


def _remove_own(path: str, pid: int) -> None:
    if os.getpid() == pid:
        with contextlib.suppress(OSError):
            os.remove(path)


@in_forked_child
def _leave_to_parent() -> None:
    # A copy of the descriptor would keep the lock after the parent has died.
    for leases in _all:
        if leases._alive is not None:
            leases._alive.close()
        leases._start()
