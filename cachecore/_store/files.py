"""The state of the files and folders that a result depends on."""

import contextlib
import enum
import glob
import itertools
import os
import re
import stat
import sys
import time
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import xxhash

from cachecore._core import current_recorder
from cachecore._libraries.own_code import STANDARD_LIBRARY, is_among_installed
from cachecore._store.keys import as_bytes

STORE_PREFIX = "cachecore-store-"  # Of the folder that a store makes.
LARGEST_READ = 1 << 28  # A larger file goes by its size and time.
MOST_FILES = 100_000  # In one folder or pattern.

_MOST_DIGESTS = 200_000
_TICK = 0.02  # A file may be written again within so long, and have the same times.
_PATH = re.compile(r"[^\0\n<]*(?:[^\0\n</.]/|/[^\0\n</]|[^\0\n<]\.\w{1,10}$)[^\0\n<]*")
_ANYWHERE = re.compile(r"/+[^/]*[*?[]")  # The tail of a pattern, which would search the machine.
_NOT_DATA = (".py", ".pyc", ".ipynb", ".log", ".DS_Store")
_NOT_ENTERED = (".", "__pycache__", "site-packages", STORE_PREFIX)
_MOST_ABSENT_PATHS = 1000  # Of more strings, those that name nothing are taken for text.
_SYSTEM = ("/proc/", "/sys/", "/usr/lib/", "/usr/lib64/", "/usr/share/", "/lib/", "/System/")
_EVERYBODYS = ("/tmp", "/var/tmp", "/dev/shm", "/dev")  # Naming these says nothing.

# A file's digest or "" if there is none. For a folder, each file's size and time by its path.
State = str | dict[str, str]
Identity = tuple[int, ...]
_known_digests: dict[Identity, str] = {}


class Kind(enum.IntEnum):
    OPENED = 0  # A file's content.
    NAMED = 1  # That, or all that is in a folder or matches a pattern.
    ONE_OF_MANY = 2  # The same, but a file goes by its size and time.
    LISTED = 3  # The entries of one folder.
    GLOBBED = 4  # What matches a pattern.


class Place(NamedTuple):
    kind: Kind
    path: str  # A relative one stays so, and follows the working folder.
    skipped: tuple[str, ...] = ()  # What the call has written there.


class TooManyFiles(Exception):
    pass


def paths_among(groups: Iterable[Iterable[Any]]) -> list[str]:
    """The paths, and the strings that have a separator or a suffix and are more than that."""
    found = []
    for value in itertools.chain.from_iterable(groups):
        if type(value) is bytes and len(value) < 4096 and b"\0" not in value:
            value = os.fsdecode(value)
        if type(value) is str:
            if len(value) < 4096 and ("." in value or "/" in value) and "://" not in value:
                found += [value] if _PATH.fullmatch(value) and not _ANYWHERE.match(value) else []
        elif isinstance(value, os.PathLike):
            with contextlib.suppress(Exception):  # That of a cloud's path may refuse.
                found.append(os.fsdecode(value))
    return found


def data_among(paths: Iterable[str]) -> list[str]:
    """Those of the named paths that are followed."""
    distinct = dict.fromkeys(map(os.path.expanduser, paths))
    if len(distinct) > _MOST_ABSENT_PATHS:
        distinct = dict.fromkeys(filter(os.path.lexists, distinct))
    return [path for path in distinct if is_data(path) and path.rstrip("/") not in _EVERYBODYS]


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been removed.
        return None


def is_data(path: str) -> bool:
    """Not the system's, a library's or a store's, and no module's source."""
    whole = os.path.abspath(path) if working_folder() else path
    if f"{whole}/".startswith((*_SYSTEM, STANDARD_LIBRARY)) or is_among_installed(whole):
        return False
    if whole.startswith("/dev/") and not whole.startswith("/dev/shm/"):
        return False
    if whole.endswith(".py"):
        modules = sys.modules.copy().values()
        sources = [vars(it).get("__file__") for it in modules if type(it) is types.ModuleType]
        return whole not in sources and path not in sources
    return "__pycache__" not in whole and STORE_PREFIX not in whole


def summary(state: State, skipped: Iterable[str] = ()) -> str:
    if isinstance(state, str):
        return state
    left_out = set(skipped)
    kept = sorted(item for item in state.items() if item[0] not in left_out)
    return xxhash.xxh3_128_hexdigest(as_bytes(kept))


def changed_among(files: dict[Place, str]) -> Place | None:
    for place, before in files.items():
        try:
            if summary(survey(place), place.skipped) != before:
                return place
        except TooManyFiles:
            return place
    return None


def as_rows(files: dict[Place, str]) -> list[Any]:
    """For JSON. With each file's identity, so that one which is as it was need not be read."""
    rows = []
    for place, state in files.items():
        try:
            identity = identity_of(os.stat(place.path))
        except (OSError, ValueError):
            identity = ()
        rows.append([*place, state, identity if _known_digests.get(identity) == state else None])
    return rows


def from_rows(rows: list[Any]) -> dict[Place, str]:
    files = {}
    for kind, path, skipped, state, identity in rows:
        files[Place(Kind(kind), path, tuple(skipped))] = state
        if identity is not None:
            _remember_digest(tuple(identity), state)
    return files


def survey(place: Place, *, settles: bool = False) -> State:
    """With `settles`, it waits until a later write would show in the times that it reports."""
    kind, path, _ = place
    try:
        status = None if kind is Kind.GLOBBED else os.stat(path)
    except (OSError, ValueError):
        status = None
        if kind in (Kind.OPENED, Kind.LISTED) or not any(mark in path for mark in "*?["):
            return ""
    if status is not None and not stat.S_ISDIR(status.st_mode):
        if not stat.S_ISREG(status.st_mode):
            return "special"
        if kind is not Kind.ONE_OF_MANY and status.st_size <= LARGEST_READ:
            return _digest_of(path, status)
        _settle([status] if settles else [])
        return _size_and_time(status)
    if kind is Kind.OPENED:
        return "folder"
    with unrecorded():
        if status is not None:
            paths: Iterable[str] = _entries_of(path)
        else:
            paths = glob.iglob(path, recursive=True, include_hidden=True)
        found = _statuses(paths, is_deep=kind < Kind.LISTED)
    _settle(found.values() if settles else [])
    return {name: _size_and_time(it) for name, it in found.items()}


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """For our own use of files, inside a tracked build."""
    outer = current_recorder.set(None)
    try:
        yield
    finally:
        current_recorder.reset(outer)


def identity_of(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _size_and_time(status: os.stat_result) -> str:
    return "folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} {status.st_mtime_ns}"


def _settle(statuses: Iterable[os.stat_result]) -> None:
    now = time.time()
    if any(0 <= now - it.st_mtime < _TICK for it in statuses if not stat.S_ISDIR(it.st_mode)):
        time.sleep(_TICK)


def _digest_of(path: str, status: os.stat_result) -> str:
    identity = identity_of(status)
    if (digest := _known_digests.get(identity)) is not None:
        return digest
    tick = _TICK if status.st_ctime_ns % 10**9 else 2  # Some file systems count whole seconds.
    is_settled = time.time() - max(status.st_ctime, status.st_mtime) > tick
    hasher = xxhash.xxh3_128()
    try:
        with unrecorded(), open(path, "rb", 0) as file:
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
            is_settled = is_settled and identity_of(os.fstat(file.fileno())) == identity
    except OSError:
        return "unreadable"
    if is_settled:
        _remember_digest(identity, hasher.hexdigest())
    return hasher.hexdigest()


def _remember_digest(identity: Identity, digest: str) -> None:
    if len(_known_digests) >= _MOST_DIGESTS:
        _known_digests.clear()
    _known_digests[identity] = digest


def _entries_of(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.path for entry in entries)


def _statuses(paths: Iterable[str], is_deep: bool) -> dict[str, os.stat_result]:
    """A deep search gives only files."""
    found: dict[str, os.stat_result] = {}
    pending, entered, count = [paths], set(), 0
    while pending:
        for path in pending.pop():
            if (count := count + 1) > MOST_FILES:
                raise TooManyFiles
            name = os.path.basename(path)
            if STORE_PREFIX in path or name == "__pycache__":
                continue
            if is_deep and name.endswith(_NOT_DATA):
                continue
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if not (is_deep and stat.S_ISDIR(status.st_mode)):
                    found[path] = status
                elif not name.startswith(_NOT_ENTERED) and status[1:3] not in entered:
                    entered.add(status[1:3])
                    pending.append(_entries_of(path))
    return found
