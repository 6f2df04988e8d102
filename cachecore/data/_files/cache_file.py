"""Writing and reading the file of `cache(filename)`. See `docs/internals/cache-file-format.md`.

A file is written under another name, and gets its own only when it is complete and on the disk.
Both classes may be carried through a fork, so neither relies on the offset of its descriptor there.
"""

import contextlib
import glob
import os
import secrets
import struct
import sys
import time
import weakref
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from cachecore._base.locks import is_unlocked, lock, this_host
from cachecore.data._failures import as_ending_pass
from cachecore.data._files.paths import as_status
from cachecore.errors import DataLossError, UnimplementedError

SUFFIX = ".cachecore"
VERSION = 2  # Which has a note after its records. A file without one is of version 1.

_MAGIC = b"CCCACHE\n"
_WORD = struct.Struct("<Q")
_HEADER = struct.Struct("<8sQ")  # the magic, and the version
_FOOTER = struct.Struct("<QQ8s")  # its own offset, the last checksum, and the magic
_CHUNK_BYTES = 1 << 18
_IDLE_SECONDS = 24 * 3600


class RecordPosition(NamedTuple):
    """A point between records. Each checksum seeds the next, so it vouches for all before it."""

    offset: int = _HEADER.size
    checksum: int = 0

    def after(self, payload: bytes | memoryview) -> "RecordPosition":
        size = len(payload) + 2 * _WORD.size
        return RecordPosition(self.offset + size, xxh3_64_intdigest(payload, self.checksum))


def _remove_abandoned(path: str) -> None:
    """Another machine's lock may not show here, so its file has to have been idle for long."""
    for partial in glob.glob(f"{glob.escape(path)}.{'[0-9a-f]' * 16}.partial"):
        with contextlib.suppress(OSError):
            is_idle = time.time() - os.path.getmtime(partial) > _IDLE_SECONDS
            if is_idle or (partial.startswith(f"{path}.{this_host()}") and is_unlocked(partial)):
                os.remove(partial)


def _discard(file: BinaryIO, owner: int) -> None:
    file.close()
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            os.remove(file.name)


class CacheWriter:
    """Leaves nothing behind unless it commits. In the child of a fork it writes nothing."""

    def __init__(self, path: str, has_note: bool) -> None:
        self.path, self.place, self.owner = path, RecordPosition(), os.getpid()
        self.pending = bytearray(_HEADER.pack(_MAGIC, VERSION if has_note else 1))
        _remove_abandoned(path)
        partial = f"{path}.{this_host()}{secrets.token_hex(4)}.partial"
        with as_status(f"cannot write {path}"):
            self.file = open(partial, "xb", 0)  # noqa: SIM115
        self.discard = weakref.finalize(self, _discard, self.file, self.owner)
        with contextlib.suppress(OSError):  # Without locks, only its age makes it abandoned.
            lock(self.file)

    def append(self, payload: bytes) -> None:
        self.place = self.place.after(payload)
        self.pending += _WORD.pack(len(payload))
        self.pending += payload
        self.pending += _WORD.pack(self.place.checksum)
        if len(self.pending) >= _CHUNK_BYTES:
            self._flush()

    def _flush(self) -> None:
        rest, self.pending = memoryview(self.pending), bytearray()
        while rest and os.getpid() == self.owner:
            rest = rest[self.file.write(rest) :]

    def commit(self, note: bytes = b"", replaces: Callable[[], bool] = lambda: True) -> None:
        """Gives the file its name. If another has that, only if it `replaces` that one."""
        if os.getpid() == self.owner:
            if note:
                self.pending += note + _WORD.pack(self.place.after(note).checksum)
            self.pending += _FOOTER.pack(*self.place, _MAGIC)
            self._flush()
            os.fsync(self.file.fileno())
            try:
                os.link(self.file.name, self.path)  # Unlike renaming, this never replaces a file.
            except OSError:  # Or the file system has no hard links.
                if not os.path.exists(self.path) or replaces():
                    self.file.close()
                    # Another writer may have taken the partial file for an abandoned one.
                    with contextlib.suppress(*([FileNotFoundError] if note else [])):
                        os.replace(self.file.name, self.path)
            _remove_abandoned(self.path)
        self.discard()


class CacheReader:
    """Raises NotFoundError if there is no such file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.chunk, self.chunk_offset = memoryview(b""), 0
        with as_status(f"cannot read {path}"):
            self.file = open(path, "rb", 0)  # noqa: SIM115
        self.close = weakref.finalize(self, self.file.close)
        _remove_abandoned(path)  # With the file there, no later writer will come to do it.
        size = os.fstat(self.file.fileno()).st_size
        magic, version = _HEADER.unpack(self._read(0, _HEADER.size))
        if magic == _MAGIC and version > VERSION:
            message = f"{path} is of version {version}, which needs a later cachecore"
            raise as_ending_pass(UnimplementedError(message))
        if magic != _MAGIC or version < 1:
            raise self.damaged("it does not begin as a cache file does")
        end = max(size - _FOOTER.size, _HEADER.size)
        offset, checksum, magic = _FOOTER.unpack(self._read(end, _FOOTER.size))
        is_in_place = offset == end if version == 1 else _HEADER.size <= offset < end - _WORD.size
        if magic != _MAGIC or not is_in_place:
            raise self.damaged("it does not end as a complete one does")
        self.end, self.note = RecordPosition(offset, checksum), b""
        if version > 1:
            self.note = bytes(self._read(offset, end - _WORD.size - offset))
            if self._word(end - _WORD.size) != self.end.after(self.note).checksum:
                raise self.damaged("its note fails its check")

    def damaged(self, reason: str) -> DataLossError:
        message = f"the cache file {self.path} is damaged: {reason}. Delete it to have it made anew"
        return as_ending_pass(DataLossError(message))

    def has(self, place: RecordPosition) -> bool:
        """Whether the file begins with the records that lead to this place."""
        if place == RecordPosition() or place.offset > self.end.offset:
            return place == RecordPosition()
        return self._word(place.offset - _WORD.size) == place.checksum

    def record_at(self, place: RecordPosition) -> tuple[memoryview, RecordPosition]:
        """The payload of the record that starts there, and the place after it."""
        size = self._word(place.offset)
        if size <= self.end.offset - place.offset - 2 * _WORD.size:
            record = self._read(place.offset + _WORD.size, size + _WORD.size)
            after = place.after(record[:size])
            if _WORD.unpack_from(record, size)[0] == after.checksum:
                return record[:size], after
        raise self.damaged(f"the record at offset {place.offset} fails its check")

    def _word(self, offset: int) -> int:
        word: int = _WORD.unpack(self._read(offset, _WORD.size))[0]
        return word

    def _read(self, offset: int, size: int) -> memoryview:
        start = offset - self.chunk_offset
        if start < 0 or start + size > len(self.chunk):
            data = self._read_some(offset, max(size, _CHUNK_BYTES))
            while len(data) < size:
                if not (more := self._read_some(offset + len(data), size - len(data))):
                    raise self.damaged(f"it ends at offset {offset + len(data)}")
                data += more
            self.chunk, self.chunk_offset, start = memoryview(data), offset, 0
        return self.chunk[start : start + size]

    def _read_some(self, offset: int, size: int) -> bytes:
        if sys.platform != "win32":
            return os.pread(self.file.fileno(), size, offset)
        self.file.seek(offset)
        return self.file.read(size)
