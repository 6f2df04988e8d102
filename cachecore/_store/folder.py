"""A store in a folder: one file for each entry, which is renamed into place and never changed.

    entries/xx/   The entries, by the first two digits of their calls' digests.
    work/         Leases, and entries that are being written.
    notices       The log of invalidations.
    usage         How many bytes each of the 256 *shards* has, as last known.

Nothing is synced to the disk: after a crash, an entry that is not whole fails its check.
"""

import contextlib
import functools
import logging
import os
import random
import stat
import struct
import time
from collections.abc import Iterable, Iterator, Sequence

from cachecore._codec.outline import Buffer
from cachecore._core import MappedFile, wall_clock
from cachecore._store import entry
from cachecore._store._hits import Opened, read_small_file
from cachecore._store.backend import ADDRESS, Backend, Found, Listed, Request, worth
from cachecore._store.files import STORE_PREFIX, identity_of
from cachecore._store.leases import Leases
from cachecore._store.log import Log
from cachecore._store.secret import VARIABLE

_SHARDS = [f"{number:02x}" for number in range(256)]
_USAGE, _WORD = struct.Struct("<256q"), struct.Struct("<q")
_BLOCK = 4096  # A file takes whole ones.
_SMALLEST_MAPPED = 1 << 20
_TOUCH_SECONDS = 60
_SAMPLE = 1000  # Eviction chooses among at least so many entries.
_MOST_NAMED_TOPICS = 10  # Some file systems allow a name only 143 bytes.
_random = random.SystemRandom()


class Folder(Backend):
    notices: Log
    maps_entries = True

    def __init__(self, location: str, fingerprint: str, max_bytes: int | None) -> None:
        self._root = os.path.join(location, f"{STORE_PREFIX}{entry.VERSION}-{fingerprint}")
        self._entries, self._work = f"{self._root}/entries", f"{self._root}/work"
        self._usage = f"{self._root}/usage"
        self.max_bytes = max_bytes
        self.largest_entry = 1 << 62 if max_bytes is None else max_bytes // _BLOCK * _BLOCK
        self._leases = Leases(self._work)
        self.notices = Log(f"{self._root}/notices", functools.partial(_make_folders, self._work))
        self.notices.is_current()
        with contextlib.suppress(OSError):
            self._leases.sweep()
        with contextlib.suppress(OSError):
            others = [it for it in os.listdir(location) if it.startswith(STORE_PREFIX)]
            others = [it for it in others if not it.endswith(fingerprint)]
            if any(os.path.isdir(os.path.join(location, it, "entries")) for it in others):
                logging.getLogger("cachecore").warning(
                    "%s has entries under another secret, which are neither used nor removed. To "
                    "share them among users, containers or machines, give all the same %s",
                    location,
                    VARIABLE,
                )

    def _path(self, address: str) -> str:
        return f"{self._entries}/{address[17:19]}/{address}"

    def catch_up(self) -> None:
        self.notices.is_current()

    def read(self, addresses: Sequence[str], is_use: bool = True) -> list[Found | None]:
        return [self._read(address, is_use) for address in addresses]

    def read_small(self, addresses: Sequence[str]) -> list[bytes | None]:
        entries = self._entries
        return [read_small_file(f"{entries}/{it[17:19]}/{it}", _TOUCH_SECONDS) for it in addresses]

    def _read(self, address: str, is_use: bool) -> Found | None:
        path = self._path(address)
        try:
            opened = Opened(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        with opened as descriptor:
            status = os.fstat(descriptor)
            if is_use and time.time() - status.st_mtime > _TOUCH_SECONDS:
                with contextlib.suppress(OSError):
                    os.utime(descriptor)
                    status = os.fstat(descriptor)
            if status.st_size < _SMALLEST_MAPPED:
                return Found(os.read(descriptor, status.st_size))
            data, identity = memoryview(MappedFile(descriptor, status.st_size)), identity_of(status)

        def is_unchanged() -> bool:
            try:
                return identity_of(os.stat(path)) == identity
            except OSError:
                return False

        return Found(data, identity, is_unchanged)

    def lease(self, requests: Sequence[Request], token: str, is_retry: bool) -> list[str]:
        names = list(map(_lease_name, requests))
        try:
            return self._leases.take(names, token, is_retry)
        except FileNotFoundError:  # Somebody has emptied the folder.
            _make_folders(self._work)
            self.notices.catch_up()
            return self._leases.take(names, token, is_retry)

    def release(self, requests: Sequence[Request], token: str) -> None:
        self._leases.release(list(map(_lease_name, requests)), token)

    def note_wait(self, tokens: Sequence[str], holder: str | None) -> None:
        self._leases.note_wait(tokens, holder)

    def awaited_by(self, token: str) -> str | None:
        return self._leases.awaited_by(token)

    def write(
        self, entries: Sequence[tuple[Request, list[Buffer], float]], token: str
    ) -> list[bool]:
        written = [self._write(request, pieces, token) for request, pieces, _ in entries]
        sizes = [
            (request.address, _in_blocks(sum(map(len, pieces))))
            for (request, pieces, _), is_written in zip(entries, written, strict=True)
            if is_written
        ]
        with contextlib.suppress(OSError):
            total = self._add_usage(sizes)
            if self.max_bytes is not None and total > self.max_bytes:
                self._make_room(self.max_bytes)
        return written

    def _write(self, request: Request, pieces: list[Buffer], token: str) -> bool:
        partial = f"{self._work}/{request.address}.{token}.partial"
        path = self._path(request.address)
        if len(pieces) == 2 and len(pieces[1]) < 1 << 16:
            pieces = [b"".join(pieces)]
        is_renamed = False
        try:
            with Opened(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
                for piece in pieces:
                    rest = memoryview(piece)
                    while rest:
                        rest = rest[os.write(descriptor, rest) :]
            # An invalidation gives notice and then removes partial files. Either stops this.
            if not request.watch.is_invalidated():
                with contextlib.suppress(FileNotFoundError):
                    try:
                        os.replace(partial, path)
                    except FileNotFoundError:
                        _make_folders(os.path.dirname(path))
                        os.replace(partial, path)
                    is_renamed = True
        finally:
            if not is_renamed:
                with contextlib.suppress(OSError):
                    os.remove(partial)
        return is_renamed

    def call_off(self, prefixes: Sequence[str], topics: Sequence[int]) -> None:
        self.notices.announce(topics)
        marks = [f"-{topic:04x}" if topic else "" for topic in topics]
        for name in _names_in(self._work):
            is_freed = name.endswith(".lease") and any(mark in f"-{name}" for mark in marks)
            if name.startswith(tuple(prefixes)) and (is_freed or name.endswith(".partial")):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(f"{self._work}/{name}")

    def addresses(self, prefixes: Sequence[str]) -> list[str]:
        shards = {shard for it in prefixes for shard in ([it[17:19]] if it[17:] else _SHARDS)}
        return [
            name
            for shard in shards
            for name in _names_in(f"{self._entries}/{shard}")
            if name.startswith(tuple(prefixes)) and ADDRESS.fullmatch(name)
        ]

    def listing(self, prefix: str = "") -> Iterator[Listed]:
        return filter(None, map(self._listed, self.addresses([prefix])))

    def _listed(self, address: str) -> Listed | None:
        try:
            opened = Opened(self._path(address), os.O_RDONLY)
        except FileNotFoundError:
            return None
        with opened as descriptor:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                return None
            head = entry.peek(os.read(descriptor, entry.HEAD_BYTES))
        return Listed(address, _in_blocks(status.st_size), status.st_mtime, head)

    def discard(self, addresses: Iterable[str], topics: Sequence[int] = ()) -> None:
        sizes = []
        try:
            for address in addresses:
                with contextlib.suppress(FileNotFoundError):
                    size = os.stat(path := self._path(address)).st_size
                    os.remove(path)
                    sizes.append((address, -_in_blocks(size)))
        finally:
            if topics:
                self.notices.announce(topics)
        with contextlib.suppress(OSError):
            self._add_usage(sizes)

    def tidy(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._leases.sweep()
        if self._recount() > (self.max_bytes or 0) and self.max_bytes is not None:
            self._make_room(self.max_bytes)

    # The bound. `usage` may be off, after a race or a kill. Each sample puts its shards right.

    def _add_usage(
        self, sizes: Sequence[tuple[str, int]], exact: dict[str, int] | None = None
    ) -> int:
        """Returns the total."""
        with Opened(self._usage, os.O_RDWR | os.O_CREAT) as descriptor:
            data = os.pread(descriptor, _USAGE.size, 0)
            if len(data) < _USAGE.size and exact is None:
                return self._recount()
            usage = list(_USAGE.unpack(data.ljust(_USAGE.size, b"\0")))
            changed = {int(shard, 16): size for shard, size in (exact or {}).items()}
            for address, size in sizes:
                shard = int(address[17:19], 16)
                changed[shard] = changed.get(shard, usage[shard]) + size
            for shard, size in changed.items():
                usage[shard] = min(max(size, 0), 1 << 62)
                os.pwrite(descriptor, _WORD.pack(usage[shard]), _WORD.size * shard)
        return sum(usage) if min(usage) >= 0 or exact is not None else self._recount()

    def _recount(self) -> int:
        exact = dict.fromkeys(_SHARDS, 0)
        for address in self.addresses([""]):
            with contextlib.suppress(FileNotFoundError):
                exact[address[17:19]] += _in_blocks(os.stat(self._path(address)).st_size)
        return self._add_usage([], exact)

    def _make_room(self, bound: int) -> None:
        """Evicts the least worth of a sample of shards, and some more, so as to do so seldom."""
        start, sample = _random.randrange(len(_SHARDS)), list[Listed]()
        sampled = excess = 0
        for shard in _SHARDS[start:] + _SHARDS[:start]:
            names = filter(ADDRESS.fullmatch, _names_in(f"{self._entries}/{shard}"))
            listed = list(filter(None, map(self._listed, names)))
            size = sum(it.size for it in listed)
            sample += listed
            sampled += size
            excess = self._add_usage([], {shard: size}) - bound
            if excess <= 0 or (len(sample) >= _SAMPLE and sampled >= 10 * excess):
                break
        now, victims, freed = wall_clock(), [], 0
        for it in sorted(sample, key=lambda it: worth(it, now)) if excess > 0 else ():
            if freed >= excess and freed + it.size > sampled // 10:
                break
            victims.append(it.address)
            freed += it.size
        self.discard(victims)


def _lease_name(request: Request) -> str:
    """Each of its topics begins one of the name's parts, so that a notice can free it."""
    topics = sorted(request.topics[2:])[:_MOST_NAMED_TOPICS]
    return request.address + "".join([f"-{topic:04x}" for topic in topics])


def _in_blocks(size: int) -> int:
    return max(1, -(-size // _BLOCK)) * _BLOCK


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _make_folders(path: str) -> None:
    """Unlike `os.makedirs`, it makes the new parents private too."""
    if not os.path.isdir(path):
        _make_folders(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
