"""TFRecordWriter and its options."""

import gzip
import os
import random
import zlib

import numpy as np
import pytest
from dataset.files.file_support import framed, outcomes
from marks import needs_fork
from support import on_threads, run_script

from cachecore.data import TFRecordDataset, io
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError


def written(path, records, options=None):
    with io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return path.read_bytes()


def test_checksums_are_right_for_every_length(tmp_path):
    records = [random.Random(size).randbytes(size) for size in [*range(40), 33_333]]
    assert written(tmp_path / "file", records) == framed(*records)


def test_a_record_may_be_any_bytes_or_text(tmp_path):
    records = ["é", bytearray(b"a"), memoryview(b"abc")[::2], np.bytes_(b"z\0")]
    assert written(tmp_path / "file", records) == framed("é".encode(), b"a", b"ac", b"z\0")
    with pytest.raises(TypeError, match="record must be bytes or a str, not int"):
        written(tmp_path / "file", [3])


@pytest.mark.parametrize(
    ("kind", "inflate"), [("GZIP", gzip.decompress), ("ZLIB", zlib.decompress)]
)
@pytest.mark.parametrize("window_bits", [None, 9, 31])
def test_options_reach_zlib(kind, inflate, window_bits, tmp_path):
    stored, packed = (
        written(
            tmp_path / "file",
            [bytes(999)],
            io.TFRecordOptions(kind, window_bits=window_bits, compression_level=level),
        )
        for level in (0, 9)
    )
    assert inflate(stored) == inflate(packed) == framed(bytes(999))
    assert len(packed) < 100 < 999 < len(stored)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_reader_finds_what_was_flushed(compression, tmp_path):
    with io.TFRecordWriter(tmp_path / "file", compression) as writer:
        writer.write(b"early")
        writer.flush()
        assert outcomes(TFRecordDataset(tmp_path / "file", compression))[0] == b"early"


def test_a_closed_writer_refuses(tmp_path):
    with io.TFRecordWriter(tmp_path / "file") as writer:
        writer.close()
    for use in (writer.flush, lambda: writer.write(b"")):
        with pytest.raises(FailedPreconditionError, match="file is closed"):
            use()


def test_a_writer_that_is_never_closed_completes_its_file(tmp_path):
    script = """
        import sys
        from cachecore.data import io

        io.TFRecordWriter(sys.argv[1], "GZIP").write(b"dropped")
        writer = io.TFRecordWriter(sys.argv[2], "GZIP")
        writer.write(b"left open")
    """
    paths = tmp_path / "a", tmp_path / "b"
    run_script(script, *paths)
    assert list(TFRecordDataset(paths, "GZIP")) == [b"dropped", b"left open"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_files_alone(tmp_path):
    script = """
        import os, sys
        from cachecore.data import io
        from cachecore.errors import FailedPreconditionError

        with io.TFRecordWriter(sys.argv[1]) as plain, io.TFRecordWriter(sys.argv[2], "GZIP") as gz:
            plain.write(b"before"), gz.write(b"before")
            if os.fork() == 0:
                try:
                    plain.write(b"child")
                except FailedPreconditionError as error:
                    print("parent process" in str(error))
                sys.exit()
            os.wait()
            plain.write(b"after"), gz.write(b"after")
    """
    assert run_script(script, tmp_path / "a", tmp_path / "b") == "True\n"
    assert list(TFRecordDataset(tmp_path / "a")) == [b"before", b"after"]
    assert list(TFRecordDataset(tmp_path / "b", "GZIP")) == [b"before", b"after"]


def test_threads_may_share_a_writer(tmp_path):
    records = [[random.Random(n).randbytes(20_000 * (n % 3)) for n in range(12)]] * 4
    with io.TFRecordWriter(tmp_path / "file", "ZLIB") as writer:
        on_threads(4, lambda index: list(map(writer.write, records[index])))
    assert sorted(TFRecordDataset(tmp_path / "file", "ZLIB")) == sorted(records[0] * 4)


def test_bad_options_leave_an_existing_file_alone(write):
    path = write(b"precious")
    for options in ("gz", io.TFRecordOptions("GZIP", compression_level=99)):
        with pytest.raises(InvalidArgumentError, match="compression_"):
            io.TFRecordWriter(path, options)
    with pytest.raises(InvalidArgumentError, match="flush_mode"):
        io.TFRecordWriter(path, io.TFRecordOptions("GZIP", flush_mode=zlib.Z_FINISH))
    assert path.read_bytes() == b"precious"


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(NotFoundError, match="absent"):
        io.TFRecordWriter(tmp_path / "absent" / "file")


@needs_fork
def test_a_writer_left_open_in_a_worker_loses_nothing():
    output = run_script("""
        import multiprocessing, os
        from cachecore import data
        from cachecore.errors import DataLossError

        def leave_open(path, compression):
            global writer
            writer = data.io.TFRecordWriter(path, compression)
            writer.write(b"a"), writer.write(b"b")

        fork = multiprocessing.get_context("fork")
        for compression in ("", "GZIP"):
            worker = fork.Process(target=leave_open, args=["ended", compression])
            worker.start(), worker.join()
            print(len(list(data.TFRecordDataset("ended", compression))))
            worker = fork.Process(target=lambda: (leave_open("killed", compression), os._exit(0)))
            worker.start(), worker.join()
            try:
                print(len(list(data.TFRecordDataset("killed", compression))))
            except DataLossError:
                print("cut")
    """)
    assert output.split() == ["2", "2", "2", "cut"]
