"""A file's content as chunks of bytes, decompressed if it has to be."""

import contextlib
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachecore._checks import check_text
from cachecore.data._files.paths import open_file
from cachecore.errors import DataLossError, FailedPreconditionError, InvalidArgumentError

# What zlib calls `wbits`: the largest window, with the header that each type has.
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_SAMPLE_BYTES = 1024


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


@dataclass(frozen=True)
class Stream:
    """The content of one file. Offsets count its bytes after decompression."""

    path: str
    compression: str
    chunk_bytes: int

    def chunks(self, offset: int, is_resumed: bool) -> Generator[bytes, None, None]:
        """The content from an offset on. No chunk is empty, or longer than `chunk_bytes`."""
        with open_file(self.path, "rb") as file:
            if is_resumed and not file.seekable():
                raise FailedPreconditionError(
                    f"cannot go on in the middle of {self.path}: it can be read only once"
                )
            chunks: Iterator[bytes] = iter(partial(file.read, self.chunk_bytes), b"")
            unwanted = offset
            if self.compression:
                chunks = self._inflated(chunks)
            elif offset:
                # One byte short, to see that the file still reaches the offset.
                file.seek(offset - 1)
                unwanted = 1
            else:
                chunks = self._plain(chunks)
            for chunk in chunks:
                if len(chunk) > unwanted:
                    yield chunk[unwanted:]
                unwanted = max(unwanted - len(chunk), 0)
        if unwanted:
            raise self.data_loss(offset, "the file has become shorter than this")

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
            raise DataLossError(
                f"{self.path} is compressed with {found}: pass compression_type={found!r}"
            )

    def _inflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        # Compressed files may be joined end to end, so the end of one stream starts the next.
        inflater, offset = None, 0
        for index, data in enumerate(chunks):
            if index == 0:
                self._check_compression(data)
            content = b""
            while data or (inflater and content):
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
                    data, inflater = inflater.unused_data, None
        if inflater:
            raise self.data_loss(offset, f"the {self.compression} data is truncated")


def _sound_part(inflater: Any, data: bytes) -> bytes:
    """What comes before the damage. A call that fails returns nothing, so this goes bytewise."""
    content = bytearray()
    with contextlib.suppress(zlib.error):
        for index in range(len(data)):
            content += inflater.decompress(data[index : index + 1])
    return bytes(content)
