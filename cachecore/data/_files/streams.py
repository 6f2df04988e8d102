"""A file's content as chunks of bytes, decompressed if it has to be."""

import contextlib
import itertools
import re
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachecore._base.checks import check_text
from cachecore.data._failures import as_unignorable
from cachecore.data._files import urls
from cachecore.data._files.paths import as_status, is_url
from cachecore.errors import DataLossError, FailedPreconditionError, InvalidArgumentError

# What zlib calls `wbits`: the largest window, with the header that each type has.
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_SAMPLE_BYTES = 1024

# How the files start that would be misread as plain ones.
_UNREAD_FORMATS = re.compile(
    rb"(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\x00)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<lz4>\x04\x22\x4d\x18)|(?P<zip>PK\x03\x04)"
)


def checked_compression(value: Any) -> str:
    """A key of WINDOW_BITS, or "" for no compression."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    check_text(value, "compression_type")
    if value and value not in WINDOW_BITS:
        raise InvalidArgumentError(f"compression_type must be 'GZIP', 'ZLIB' or '', not {value!r}")
    return str(value)


def compression_of(head: bytes) -> str:
    """The compression of a file that starts like this, or "".

    Plain data can start with a header by chance: "x^" is one. So the rest has to decompress too.
    """
    sample = head[:_SAMPLE_BYTES]
    for compression, bits in WINDOW_BITS.items():
        inflater = zlib.decompressobj(bits)
        with contextlib.suppress(zlib.error):
            content = inflater.decompress(sample)
            if inflater.eof or (content and len(sample) == _SAMPLE_BYTES and not sample.isascii()):
                return compression
    return ""


@dataclass
class Stream:
    """The content of one file. Offsets count its bytes after decompression."""

    path: str
    compression: str
    chunk_bytes: int
    detects_compression: bool = False  # and sets it, once the file is open

    def chunks(self, offset: int, is_resumed: bool) -> Generator[bytes, None, None]:
        """The content from an offset on. No chunk is empty, or longer than `chunk_bytes`."""
        if self.detects_compression and offset:
            with contextlib.closing(self._stored(0, is_resumed)) as stored:
                self._detect(stored)
        # One byte short, to see that the file still reaches the offset.
        start = 0 if self.compression else max(offset - 1, 0)
        unwanted = offset - start
        with contextlib.closing(self._stored(start, is_resumed)) as stored:
            chunks = self._detect(stored) if self.detects_compression and not offset else stored
            chunks = self._inflated(chunks) if self.compression else chunks
            for chunk in chunks if self.compression or offset else self._plain(chunks):
                if len(chunk) > unwanted:
                    yield chunk[unwanted:]
                unwanted = max(unwanted - len(chunk), 0)
        if unwanted:
            raise self.data_loss(offset, "the file has become shorter than this")

    def _detect(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Returns the same chunks, since a pipe can't be opened again."""
        head = next(chunks, b"")
        self.compression = "GZIP" if head.startswith(b"\x1f\x8b") else compression_of(head)
        return itertools.chain([head] if head else [], chunks)

    def _stored(self, start: int, is_resumed: bool) -> Generator[bytes, None, None]:
        with as_status(f"cannot open {self.path}"):
            if is_url(self.path):
                yield from urls.chunks(self.path, start, self.chunk_bytes)
                return
            # Unbuffered, so that a pipe gives what is there.
            with open(self.path, "rb", buffering=0) as file:
                if is_resumed and not file.seekable():
                    raise FailedPreconditionError(
                        f"cannot go on in the middle of {self.path}: it can be read only once"
                    )
                if start:
                    file.seek(start)
                yield from iter(partial(file.read, self.chunk_bytes), b"")

    def data_loss(self, offset: int, fault: str) -> DataLossError:
        content = " of its decompressed content" if self.compression else ""
        return DataLossError(f"{self.path}, at offset {offset}{content}: {fault}")

    def _plain(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        head = next(chunks, b"")
        self._check_compression(head)
        if head:
            yield head
            yield from chunks

    def _check_compression(self, head: bytes) -> None:
        found = compression_of(head)
        if found and found != self.compression:
            advice = f"pass compression_type={found!r}"
        elif unread := _UNREAD_FORMATS.match(head):
            found = str(unread.lastgroup)
            advice = "only GZIP and ZLIB are read, so unpack it, or open it in from_generator"
        else:
            return
        raise as_unignorable(DataLossError(f"{self.path} is compressed with {found}: {advice}"))

    def _inflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        # Compressed files may be joined end to end, so the end of one stream starts the next.
        inflater, offset, is_between = None, 0, False
        for index, data in enumerate(chunks):
            if index == 0:
                self._check_compression(data)
            content = b""
            while data or (inflater and content):
                # Tapes and some archivers fill a file up with zeros.
                if is_between and not (data := data.lstrip(b"\0")):
                    break
                is_between = False
                inflater = inflater or zlib.decompressobj(WINDOW_BITS[self.compression])
                before = inflater.copy()
                try:
                    content = inflater.decompress(data, self.chunk_bytes)
                except zlib.error as error:
                    content = _sound_part(before, data)
                    yield content
                    fault = f"the data is damaged, or not {self.compression} ({error})"
                    raise self.data_loss(offset + len(content), fault) from None
                yield content
                offset += len(content)
                data = inflater.unconsumed_tail
                if inflater.eof:
                    data, inflater, is_between = inflater.unused_data, None, True
        if inflater:
            raise self.data_loss(offset, f"the {self.compression} data is truncated")


def _sound_part(inflater: Any, data: bytes) -> bytes:
    """What comes before the damage. A call that fails returns nothing, so this goes bytewise."""
    content = bytearray()
    with contextlib.suppress(zlib.error):
        for index in range(len(data)):
            content += inflater.decompress(data[index : index + 1])
    return bytes(content)
