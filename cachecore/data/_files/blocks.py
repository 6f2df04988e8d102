"""Cutting a file's content into elements, a block of them at a time.

Each format turns chunks into `(position, elements)`, and can start from any position that it gave
before. A record that is bad by itself has its error for an element. Any other error comes after the
elements before it, and ends the file.
"""

import codecs
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from cachecore.data._failures import as_ending_pass, as_unignorable
from cachecore.data._files._formats import split_lines, split_records
from cachecore.data._files.streams import Stream
from cachecore.data._iterators import fingerprint
from cachecore.errors import OpError

MAX_ELEMENT_BYTES = 2**31  # of a line, or of a record with its frame
_FRAME_BYTES = 16
_CHECKED_ELEMENTS = 4


class Position(NamedTuple):
    """The place of an element: read from `offset`, and pass over `skip` elements."""

    offset: int = 0
    skip: int = 0
    decoder_state: int | None = None  # at `offset`, as in `IncrementalDecoder.getstate`

    checked: int = 0  # how many of the skipped elements, the last ones, `digest` is of
    digest: int = 0

    def after(self, count: int) -> "Position":
        return Position(self.offset, self.skip + count, self.decoder_state)

    def after_reading(self, elements: list[Any], count: int) -> "Position":
        """The same, with what it takes to notice there that the file has changed."""
        last = elements[max(count - _CHECKED_ELEMENTS, 0) : count]
        return Position(
            self.offset, self.skip + count, self.decoder_state, len(last), _digest(last)
        )


def _digest(elements: list[Any]) -> int:
    return fingerprint([each for each in elements if not isinstance(each, Exception)])


Blocks: TypeAlias = Iterator[tuple[Position, list[Any]]]
Chunks: TypeAlias = Iterator[bytes]
Format: TypeAlias = Callable[[Stream, Chunks, Position], Blocks]


def read_blocks(format: Format, stream: Stream, start: Position) -> Blocks:
    """The elements from `start` on, in blocks that are not empty."""
    skip = start.skip
    last: list[Any] = []
    try:
        # An error's traceback would keep the file open.
        with contextlib.closing(stream.chunks(start.offset, start != Position())) as chunks:
            for position, elements in format(stream, chunks, start):
                if skip and start.checked:
                    last = (last + elements[:skip])[-start.checked :]
                    if skip <= len(elements) and _digest(last) != start.digest:
                        break
                first, skip = skip, max(skip - len(elements), 0)
                if first < len(elements):
                    yield position.after(first), elements[first:] if first else elements
        if skip:
            fault = "the file has changed since it was read up to here: restore it, or start over"
            raise stream.data_loss(start.offset, fault)
    except Exception as error:
        # Only a fault that the file has had all along may make the pass go on without its rest.
        if skip or not isinstance(error, OpError):
            as_ending_pass(error)
        raise


def check_size(stream: Stream, offset: int, size: int, noun: str) -> None:
    if size > MAX_ELEMENT_BYTES:
        raise stream.data_loss(offset, f"the {noun} is over the limit of {MAX_ELEMENT_BYTES} bytes")


# Lines


def lines(stream: Stream, chunks: Chunks, start: Position, *, encoding: str | None) -> Blocks:
    # Decoding hides where in the file a line starts. So a position names the chunk where the line
    # before it ended. Reading from there starts inside a line, but one that is skipped.
    position = Position(start.offset, 0, start.decoder_state)
    pieces: list[bytes] = []
    size, is_first = 0, start.offset == 0
    for chunk_start, text in _text(stream, chunks, start, encoding):
        pieces.append(text)
        size += len(text)
        if b"\n" in text:
            joined = b"".join(pieces)
            joined, is_first = _without_mark(stream, joined) if is_first else joined, False
            found, rest = split_lines(joined, encoding is not None)
            pieces, size = [rest], len(rest)
            yield position, found
            position = chunk_start.after(len(found))
        check_size(stream, chunk_start.offset, size, "line")
    last = b"".join(pieces)
    if is_first:  # With no line feed in the whole file, carriage returns end its lines.
        last = _without_mark(stream, last).replace(b"\r", b"\n")
    if last not in (b"", b"\r"):
        yield position, split_lines(last.removesuffix(b"\n") + b"\n", encoding is not None)[0]


def _without_mark(stream: Stream, head: bytes) -> bytes:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        codec = "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        raise as_unignorable(stream.data_loss(0, f"the text is {codec}: pass encoding={codec!r}"))
    return head.removeprefix(codecs.BOM_UTF8)


def _text(
    stream: Stream, chunks: Chunks, start: Position, encoding: str | None
) -> Iterator[tuple[Position, bytes]]:
    """Each chunk with its position. With an encoding it is recoded to UTF-8."""
    offset = start.offset
    if encoding is None:
        for chunk in chunks:
            yield Position(offset), chunk
            offset += len(chunk)
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    if start.decoder_state is not None:
        decoder.setstate((b"", start.decoder_state))
    for chunk in itertools.chain(chunks, [b""]):
        state = undecoded, flags = decoder.getstate()
        position = Position(offset - len(undecoded), 0, flags)
        offset += len(chunk)
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            bad = len(chunk)  # bytes, counted back from the end
            if isinstance(error, UnicodeDecodeError):
                bad = len(error.object) - error.start
            decoder.setstate(state)
            try:
                text = decoder.decode(chunk[:-bad])
            except UnicodeError as earlier:  # UTF-16 looks for its mark only in sound input.
                raise _not_text(stream, position.offset, encoding, earlier) from None
            yield position, text.encode("utf-8", "surrogatepass")
            raise _not_text(stream, offset - bad, encoding, error) from None
        yield position, text.encode("utf-8", "surrogatepass")


def _not_text(stream: Stream, offset: int, encoding: str, error: UnicodeError) -> Exception:
    advice = "pass its encoding, or none and decode each line in a map"
    return as_unignorable(stream.data_loss(offset, f"{_not_in(encoding, 'text', error)}: {advice}"))


def _not_in(encoding: str, noun: str, error: UnicodeError) -> str:
    return f"the {noun} is not valid {encoding} ({getattr(error, 'reason', error)})"


# Records


class _Window:
    """The bytes from `offset` on that have been read, and not yet used."""

    def __init__(self, chunks: Chunks, offset: int) -> None:
        self.offset = offset
        self.data = b""
        self._chunks = chunks

    def fill(self, size: int) -> bool:
        """Reads until it has that many bytes, or the file ends. Memory grows only as they come."""
        pieces, held = [self.data] if self.data else [], len(self.data)
        while held < size and (chunk := next(self._chunks, b"")):
            pieces.append(chunk)
            held += len(chunk)
        self.data = b"".join(pieces)
        return held >= size

    def advance(self, size: int) -> None:
        self.offset += size
        self.data = self.data[size:]


def tfrecords(stream: Stream, chunks: Chunks, start: Position, *, encoding: str | None) -> Blocks:
    window, needed = _Window(chunks, start.offset), 1
    while window.fill(needed):
        records, used, needed, damaged = split_records(window.data)
        offset = window.offset
        window.advance(used)
        yield from _decoded(stream, offset, records, _FRAME_BYTES, encoding)
        if damaged:
            fault = f"the record's {damaged} does not match its checksum"
            if window.offset == 0 and damaged == "length":
                fault += ", so this may not be a TFRecord file"
            if damaged == "length":
                raise stream.data_loss(window.offset, fault)
            yield Position(window.offset), [stream.data_loss(window.offset, fault)]
            window.advance(needed)
            needed = 1
        check_size(stream, window.offset, needed, "record")
    if window.data:
        fault = f"the record is truncated: {len(window.data)} bytes are left, and it needs {needed}"
        raise stream.data_loss(window.offset, fault)


def fixed_length_records(
    stream: Stream,
    chunks: Chunks,
    start: Position,
    *,
    encoding: str | None,
    record_bytes: int,
    header_bytes: int,
    footer_bytes: int,
) -> Blocks:
    window = _Window(chunks, start.offset)
    while window.offset < header_bytes and window.fill(1):
        window.advance(min(header_bytes - window.offset, len(window.data)))
    # Only the end of the file shows where the footer is, so that many bytes are always held back.
    while window.fill(record_bytes + footer_bytes):
        data, offset = window.data, window.offset
        used = (len(data) - footer_bytes) // record_bytes * record_bytes
        window.advance(used)
        records = [data[at : at + record_bytes] for at in range(0, used, record_bytes)]
        yield from _decoded(stream, offset, records, 0, encoding)
    left = len(window.data) - footer_bytes
    if window.offset < header_bytes or left < 0:
        raise stream.data_loss(window.offset, "the file is shorter than its header and footer")
    if left:
        fault = f"the record is truncated: {left} bytes are left, and it needs {record_bytes}"
        raise stream.data_loss(window.offset, fault)


def _decoded(
    stream: Stream, offset: int, records: list[bytes], frame_bytes: int, encoding: str | None
) -> Blocks:
    """The block of the records that start at an offset, as text if there is an encoding."""
    if encoding is None:
        yield Position(offset), records
        return
    texts: list[str | Exception] = []
    at = offset
    for record in records:
        try:
            texts.append(record.decode(encoding))
        except UnicodeError as error:
            texts.append(stream.data_loss(at, _not_in(encoding, "record", error)))
        at += len(record) + frame_bytes
    yield Position(offset), texts
