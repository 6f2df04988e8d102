"""Text as editors, spreadsheets and compressors save it: read right, or refused by name."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import zipfile

import pytest
from dataset.files.file_support import COMPRESS, framed, outcomes

from cachecore.data import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from cachecore.errors import DataLossError


@pytest.mark.parametrize("size", [None, 1, 2])
@pytest.mark.parametrize("encoding", [None, "utf-8"])
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b"1\r2\r\r3\r", ["1", "2", "", "3"]),
        (b"1\r2", ["1", "2"]),
        (b"a\rb\r\nc\r\r\n\rd\r", ["a\rb", "c\r", "\rd"]),
        (codecs.BOM_UTF8 + b"a\n" + codecs.BOM_UTF8 + b"b", ["a", "\ufeffb"]),
        (codecs.BOM_UTF8 + b"a", ["a"]),
        (codecs.BOM_UTF8, []),
    ],
)
def test_only_the_ends_of_lines_and_the_mark_are_dropped(
    content, lines, encoding, size, write, tiny_chunks
):
    dataset = TextLineDataset(write(content), buffer_size=size, encoding=encoding)
    expected = lines if encoding else [line.encode() for line in lines]
    assert list(dataset) == expected
    for done in range(len(lines) + 1):
        first, second = iter(dataset), iter(dataset)
        list(itertools.islice(first, done))
        second.load_state_dict(first.state_dict())
        assert list(second) == expected[done:]


@pytest.mark.parametrize("codec", ["utf-16", "utf-32"])
def test_wide_text_needs_its_encoding(codec, write):
    path = write("a\nb\n".encode(codec))
    with pytest.raises(DataLossError, match=f"pass encoding='{codec}'"):
        list(TextLineDataset(path).ignore_errors())
    assert list(TextLineDataset(path, encoding=codec)) == ["a", "b"]
    little_endian = write("\ufeffa\n".encode(f"{codec}-le"))
    assert list(TextLineDataset(little_endian, encoding=f"{codec}-le")) == ["a"]


def test_a_byte_of_another_encoding_is_not_ignored_with_all_the_lines_after_it(write):
    with pytest.raises(DataLossError, match="pass its encoding"):
        list(TextLineDataset(write(b"a\ncaf\xe9\nb\n"), encoding="utf-8").ignore_errors())


def test_a_record_of_another_encoding_costs_only_itself(write):
    records = TFRecordDataset(write(framed(b"a", b"\xe9", b"b")), encoding="utf-8")
    assert list(records.ignore_errors()) == ["a", "b"]


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", content)
    return file.getvalue()


OTHERS = {
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zstd": lambda content: bytes.fromhex("28b52ffd2004210000") + content,  # one stored block
    "GZIP": gzip.compress,
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_compression_is_refused_by_name(name, write):
    path = write(OTHERS[name](b"a\nb\n"))
    for source in (
        TextLineDataset(path, "ZLIB"),
        TextLineDataset(path),
        FixedLengthRecordDataset(path, 1),
    ):
        (error,) = outcomes(source.ignore_errors())
        assert isinstance(error, DataLossError) and f"compressed with {name}" in str(error)


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize("kind", ["GZIP", "ZLIB"])
def test_zeros_may_follow_a_compressed_stream(kind, size, write, tiny_chunks):
    padded = COMPRESS[kind](b"a\n") + bytes(512)
    assert list(TextLineDataset(write(2 * padded), kind, size)) == [b"a", b"a"]
    assert isinstance(
        outcomes(TextLineDataset(write(padded + b"junk"), kind, size))[-1], DataLossError
    )
