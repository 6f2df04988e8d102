"""Cutting a tar file into samples, as WebDataset lays them out. It is a format of `blocks.py`.

A member is a header of 512 bytes and its data, filled up to a multiple of that. What doesn't fit in
a header comes in a member of its own just before: pax's records, or GNU's long name. The standard
library's reader is several times as slow, and takes a damaged header for the end of the file.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cachecore.data._failures import as_unignorable
from cachecore.data._files.blocks import Blocks, Chunks, Position, check_size
from cachecore.data._files.streams import Stream

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_MAX_EXTENSION_BYTES = 1 << 20
_MAX_REMEMBERED_KEYS = 1 << 18  # of one file, which take some 40 MB

# The type flags of members.
_FILES, _LINKS, _WITHOUT_DATA = b"07\0", b"12", b"123456"
_PAX, _LONG_NAME, _OTHER_EXTENSIONS, _SPARSE = b"xX", b"L", b"gK", b"S"

_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=]+)=")
# The key ends at the first dot of the last component. Hidden files and `__meta__` have none.
_SAMPLE_NAME = re.compile(r"(?!__[^/]*__(?:/|\Z))((?:.*/)?[^./]+)\.([^/]*)", re.DOTALL)


class _BadHeader(Exception):
    pass


class _Scattered(Exception):
    """Its argument is the error for the user."""


class _Member(NamedTuple):
    offset: int  # of its first header
    name: str
    kind: int
    size: int
    follows_end: bool  # It is the first of another archive, which was appended.


class _Content:
    """A file's bytes in order. Memory grows only as they come."""

    def __init__(self, stream: Stream, chunks: Chunks, offset: int) -> None:
        self.stream, self.chunks, self.offset = stream, chunks, offset
        self.chunk, self.at = b"", 0

    def pieces(self, size: int) -> Iterator[bytes]:
        """That many bytes, or all that are left."""
        while size:
            if self.at == len(self.chunk):
                self.chunk, self.at = next(self.chunks, b""), 0
                if not self.chunk:
                    return
            piece = self.chunk[self.at : self.at + size]
            self.at, self.offset = self.at + len(piece), self.offset + len(piece)
            size -= len(piece)
            yield piece

    def header(self) -> bytes:
        """The next block, which is short at the end of the file."""
        start, stop = self.at, self.at + _BLOCK
        if stop > len(self.chunk):
            return b"".join(self.pieces(_BLOCK))
        self.at, self.offset = stop, self.offset + _BLOCK
        return self.chunk[start:stop]

    def data(self, size: int, offset: int, is_wanted: bool = True) -> bytes:
        """That of the member at `offset`."""
        start, filled = self.at, size + -size % _BLOCK
        if start + filled <= len(self.chunk):
            self.at, self.offset = start + filled, self.offset + filled
            return self.chunk[start : start + size]
        before = self.offset
        pieces = [piece for piece in self.pieces(size) if is_wanted]
        if (found := self.offset - before) < size:
            fault = f"the member is truncated: {found} bytes are left, and it needs {size}"
            raise self.stream.data_loss(offset, fault)
        list(self.pieces(filled - size))
        return b"".join(pieces)


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's way for what octal digits can't hold
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip() or b"0"
    if digits.strip(b"01234567"):
        raise _BadHeader("a number in it has other digits")
    return int(digits, 8)


def _size_in(header: bytes) -> int:
    """It checks the header too, whose checksum counts itself as spaces."""
    checksum = header[148:156]
    if _number(checksum) != sum(header) - sum(checksum) + 8 * ord(" "):
        raise _BadHeader("its checksum does not match")
    return _number(header[124:136])


def _name_in(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header.startswith(b"ustar\0", 257):  # GNU's format has times there.
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each is its own length in decimal digits, a space, `key=value` and a line feed."""
    at = 0
    while at < len(data) and data[at]:
        record = _PAX_RECORD.match(data, at)
        end = at + int(record[1]) if record else 0
        if not (record and record.end() < end <= len(data) and data[end - 1] == ord("\n")):
            raise _BadHeader("its pax records are malformed")
        yield record[2], data[record.end() : end - 1]
        at = end


def _members(content: _Content) -> Iterator[_Member]:
    """The caller reads each one's data. A file that ends without a block of zeros was cut short."""
    stream, follows_end = content.stream, False
    extended: dict[bytes, bytes] = {}
    first: int | None = None  # where the extensions of the next member began
    while len(header := content.header()) == _BLOCK:
        offset, kind = content.offset - _BLOCK, header[156]
        if header == _ZEROS and first is None:
            follows_end = True
            continue
        first = offset if first is None else first
        try:
            size = _size_in(header)
            if kind in _PAX or kind in _LONG_NAME or kind in _OTHER_EXTENSIONS:
                if size > _MAX_EXTENSION_BYTES:
                    raise _BadHeader(f"its extension is over {_MAX_EXTENSION_BYTES} bytes")
                data = content.data(size, offset)
                if kind in _PAX:
                    extended.update(_pax_records(data))
                elif kind in _LONG_NAME:
                    extended[b"path"] = data.partition(b"\0")[0]
                elif kind == ord("g") and first == offset:  # It is of no member.
                    first = None
                continue
            if b"size" in extended:
                if not (extended[b"size"].isdigit() and len(extended[b"size"]) < 100):
                    raise _BadHeader("its pax records are malformed")
                size = int(extended[b"size"])
        except _BadHeader as error:
            doubt = "" if offset else ", so this may not be a tar file"
            raise stream.data_loss(offset, f"the header is damaged ({error}){doubt}") from None
        name = (extended.get(b"path") or _name_in(header)).decode("utf-8", "surrogateescape")
        if kind in _SPARSE or b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended:
            fault = f"{name} is stored as a sparse file: make the tar without --sparse"
            raise as_unignorable(stream.data_loss(first, fault))
        yield _Member(first, name, kind, 0 if kind in _WITHOUT_DATA else size, follows_end)
        extended, first, follows_end = {}, None, False
    if any(header) or first is not None or not follows_end:
        doubt = "" if content.offset >= _BLOCK else ", or is no tar file"
        raise stream.data_loss(content.offset - len(header), f"the file is truncated{doubt}")


class _Keys:
    """Notices a sample in two parts. A key that comes again with the same members is no such."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.members: dict[str, tuple[str, ...]] = {}
        self.kinds: dict[tuple[str, ...], tuple[str, ...]] = {}  # so that samples share them

    def check(self, key: str, sample: dict[str, Any], offset: int) -> None:
        key, members = key.removeprefix("./"), tuple(sample)[1:]
        if (earlier := self.members.get(key)) is None:
            if len(self.members) < _MAX_REMEMBERED_KEYS:
                self.members[key] = self.kinds.setdefault(members, members)
        elif members and earlier and set(members).isdisjoint(earlier):
            fault = (
                f"{key}.{members[0]} does not follow {key}.{earlier[-1]}, so this file's samples "
                "lack members: make the tar from a sorted list of names, or with --sort=name"
            )
            raise _Scattered(as_unignorable(self.stream.data_loss(offset, fault)))


def _samples(content: _Content) -> Iterator[tuple[int, Any]]:
    """Each with its offset. One is known to be whole only from the header that follows it."""
    stream, key, start = content.stream, None, 0
    keys, is_from_start, stray = _Keys(stream), not content.offset, None
    sample: dict[str, Any] = {}
    error: Exception | None = None
    for offset, name, kind, size, follows_end in _members(content):
        parts = _SAMPLE_NAME.fullmatch(name) if kind in _FILES or kind in _LINKS else None
        if key is not None and (follows_end or (parts and parts[1] != key)):
            keys.check(key, sample, start)
            yield start, error or sample
            key = None
        if parts is None:
            stray = name if size and "." not in name.rpartition("/")[2] else stray
            content.data(size, offset, is_wanted=False)
            continue
        if key is None:
            key, start, sample, error = parts[1], offset, {"__key__": parts[1]}, None
        if kind in _LINKS:
            fault = f"{name} is a link: make the tar with --dereference --hard-dereference"
            error = as_unignorable(stream.data_loss(offset, fault))
        elif parts[2].lower() in sample:
            error = stream.data_loss(offset, f"the sample {key} has {name} twice")
        check_size(stream, offset, size, "member")
        sample[parts[2].lower()] = content.data(size, offset)
    if key is not None:
        keys.check(key, sample, start)
        yield start, error or sample
    elif is_from_start and stray is not None and not sample:
        fault = f"it has no sample, since names such as {stray} are not of the form key.extension"
        raise as_unignorable(stream.data_loss(0, fault))


def tar_samples(stream: Stream, chunks: Chunks, start: Position) -> Blocks:
    content = _Content(stream, chunks, start.offset)
    block: list[Any] = []
    first = 0
    try:
        for offset, sample in _samples(content):
            first = first if block else offset
            block.append(sample)
            if content.offset - first >= stream.chunk_bytes:
                yield Position(first), block
                block = []
    except _Scattered as scattered:  # Those in hand may be parts too.
        raise scattered.args[0] from None
    except Exception:
        yield Position(first), block
        raise
    yield Position(first), block
