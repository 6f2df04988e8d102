"""A bad file gives its good elements, then an error that names it, and then the next file."""

import gzip
import random
import tracemalloc
import zlib

import pytest
from dataset.files.file_support import COMPRESS, framed, header, outcomes

from cachecore.data import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset, io
from cachecore.data._files import blocks
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)

RECORDS = [b"one", b"", b"three"]
STARTS = [0, 19, 35]
SOUND = framed(*RECORDS)


def good_then_loss(dataset):
    *good, error = outcomes(dataset)
    assert isinstance(error, DataLossError), error
    return good, error.message


@pytest.mark.parametrize("reads", [None, 1])
def test_a_file_that_cannot_be_opened_is_one_error(reads, write, tmp_path):
    paths = [tmp_path / "missing", write(b"a"), tmp_path, write(b"b")]
    missing, a, folder, b = outcomes(TextLineDataset(paths, num_parallel_reads=reads))
    assert (a, b) == (b"a", b"b")
    assert isinstance(missing, NotFoundError) and str(paths[0]) in missing.message
    assert isinstance(folder, FailedPreconditionError) and "is a directory" in folder.message


def test_ignore_errors_goes_on_with_the_next_file(write, tmp_path):
    paths = [write(SOUND[:-1]), tmp_path / "missing", write(SOUND)]
    assert list(TFRecordDataset(paths).ignore_errors()) == RECORDS[:2] + RECORDS


@pytest.mark.parametrize("size", [None, 7])
def test_damage_to_any_byte_is_found_at_its_record(size, write, tiny_chunks):
    for at in range(len(SOUND)):
        path = write(SOUND[:at] + bytes([SOUND[at] ^ 1]) + SOUND[at + 1 :])
        index = sum(start <= at for start in STARTS) - 1
        found = outcomes(TFRecordDataset(path, buffer_size=size))
        part, error = "length" if at - STARTS[index] < 12 else "data", found.pop(index)
        # Without its length, nothing tells where the next record is.
        assert found == RECORDS[:index] + (RECORDS[index + 1 :] if part == "data" else [])
        assert isinstance(error, DataLossError)
        assert f"{path}, at offset {STARTS[index]}: the record's {part} does not" in str(error)


def test_a_cut_inside_any_record_is_found(write):
    for at in set(range(len(SOUND))) - set(STARTS):
        index = sum(start <= at for start in STARTS) - 1
        good, message = good_then_loss(TFRecordDataset(write(SOUND[:at])))
        assert good == RECORDS[:index]
        assert f"at offset {STARTS[index]}: the record is truncated" in message


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_cut_anywhere_in_a_compressed_file_is_found(compression, write):
    whole = COMPRESS[compression](b"one\ntwo\nthree\n")
    for at in range(1, len(whole)):
        good, message = good_then_loss(TextLineDataset(write(whole[:at]), compression))
        assert good == [b"one", b"two", b"three"][: len(good)]
        assert f"of its decompressed content: the {compression} data is truncated" in message
    assert len(good) == 3


def test_the_records_before_damage_to_compressed_data_are_given(write):
    compressor = zlib.compressobj()
    start = compressor.compress(SOUND) + compressor.flush(zlib.Z_FULL_FLUSH)
    good, message = good_then_loss(TFRecordDataset(write(start + b"\xff" * 20), "ZLIB"))
    assert good == RECORDS
    assert f"at offset {len(SOUND)} of its decompressed content: the data is damaged" in message


@pytest.mark.parametrize(
    "source",
    [
        TextLineDataset,
        TFRecordDataset,
        lambda path, compression: FixedLengthRecordDataset(path, 1, 9, 0, None, compression),
    ],
)
@pytest.mark.parametrize("size", [10, 50_000])
@pytest.mark.parametrize(
    ("written", "read"), [("GZIP", ""), ("ZLIB", ""), ("GZIP", "ZLIB"), ("ZLIB", "GZIP")]
)
def test_the_right_compression_is_named(source, size, written, read, write):
    path = write(COMPRESS[written](random.Random(0).randbytes(size).hex().encode()))
    expected = f"{path} is compressed with {written}: pass compression_type='{written}'"
    assert good_then_loss(source(path, read)) == ([], expected)


def test_a_file_in_another_format_says_so(write):
    assert "or not GZIP" in good_then_loss(TFRecordDataset(write(SOUND), "GZIP"))[1]
    assert "may not be a TFRecord" in good_then_loss(TFRecordDataset(write(b"text, " * 9)))[1]


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78, 0x0178, 0x039C78])
def test_a_length_that_looks_like_a_compressed_header_is_a_length(length, tmp_path):
    with io.TFRecordWriter(tmp_path / "file") as writer:
        writer.write(record := random.Random(0).randbytes(length))
    assert list(TFRecordDataset(tmp_path / "file")) == [record]


def test_text_that_starts_like_a_compressed_header_is_text(write):
    for line in [b"x^", b"x^2 + 1", "x^2 ≤ 1".encode()]:
        assert list(TextLineDataset(write((line + b"\n") * 999))) == [line] * 999


@pytest.mark.parametrize(
    ("length", "fault"), [(2**30, "truncated"), (2**31, "over the limit"), (2**64 - 1, "over the")]
)
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_length_allocates_no_more_than_the_file_holds(length, fault, compression, write):
    path = write(COMPRESS[compression](SOUND + header(length) + bytes(100)))
    tracemalloc.start()
    try:
        good, message = good_then_loss(TFRecordDataset(path, compression))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert good == RECORDS
    assert f"at offset {len(SOUND)}" in message and fault in message
    assert peak < 2_000_000


def test_the_limit_on_size_holds_for_lines_and_for_the_writer(write, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ELEMENT_BYTES", 10_000)
    path = write(gzip.compress(b"short\n" + bytes(10**7)))
    good, message = good_then_loss(TextLineDataset(path, "GZIP"))
    assert good == [b"short"] and "the line is over the limit of 10000 bytes" in message
    with io.TFRecordWriter(path) as writer, pytest.raises(InvalidArgumentError, match="10000"):
        writer.write(bytes(10_000))


@pytest.mark.parametrize(
    ("content", "expected", "fault"),
    [
        (b"HHaabbcF", [b"aa", b"bb"], "at offset 6: the record is truncated: 1 bytes are left"),
        (b"HH", [], "shorter than its header and footer"),
        (b"H", [], "shorter than its header and footer"),
    ],
)
def test_fixed_length_records_have_to_fill_their_file(content, expected, fault, write):
    good, message = good_then_loss(FixedLengthRecordDataset(write(content), 2, 2, 1))
    assert good == expected and fault in message


@pytest.mark.parametrize("size", [1, 4, None])
@pytest.mark.parametrize(
    ("content", "encoding", "offset"),
    [
        (b"\xc3\xa9\nab\xffc\nd", "utf-8", 5),
        (b"\xc3\xa9\nab\xc3", "utf-8", 5),
        (b"\xef\xbb\xbf\xc3\xa9\n\xe2\x82x\n", "utf-8-sig", 6),
        ("é\n".encode("utf-16") + b"\xdc\xdc", "utf-16", 6),
    ],
)
def test_a_byte_that_the_codec_refuses_is_located(
    content, encoding, offset, size, write, tiny_chunks
):
    dataset = TextLineDataset(write(content), buffer_size=size, encoding=encoding)
    good, message = good_then_loss(dataset)
    assert good == ["é"]
    assert f"at offset {offset}: the text is not valid {encoding}" in message


@pytest.mark.parametrize("content", [b"a\0\n\0", b"a\0\n\0\0\xdca\0"])
def test_text_without_the_mark_that_its_codec_needs_is_refused(content, write):
    good, message = good_then_loss(TextLineDataset(write(content), encoding="utf-16"))
    assert good == [] and "BOM" in message


def test_a_record_that_the_codec_refuses_is_located(write):
    good, message = good_then_loss(TFRecordDataset(write(framed(b"one", b"\xff")), encoding="utf8"))
    assert good == ["one"] and "at offset 19: the record is not valid utf8" in message
