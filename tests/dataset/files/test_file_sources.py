"""What the file sources give for sound files, and what they take as arguments."""

import gc
import gzip
import os
import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from dataset.files.file_support import COMPRESS, framed, outcomes
from marks import needs_fork
from support import run_script

from cachecore.data import (
    AUTOTUNE,
    Dataset,
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
    io,
)
from cachecore.data._files import streams
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)

ITEMS = [b"%04d" % number for number in range(3000)]
SOURCES = {
    "lines": (TextLineDataset, b"\r\n".join(ITEMS)),
    "records": (TFRecordDataset, framed(*ITEMS)),
    "fixed": (
        lambda names, **options: FixedLengthRecordDataset(names, 4, 5, 7, **options),
        b"head:" + b"".join(ITEMS) + b":footer",
    ),
}
each_source = pytest.mark.parametrize(("source", "content"), SOURCES.values(), ids=SOURCES)


@each_source
@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("size", [None, 3, 37, 2**40])
def test_the_size_of_the_buffer_changes_nothing(
    source, content, compression, size, write, tiny_chunks
):
    path = write(COMPRESS[compression](content))
    assert list(source(path, compression_type=compression, buffer_size=size)) == ITEMS


@each_source
def test_an_encoding_gives_str(source, content, write):
    assert list(source(write(content), encoding="ascii")) == [item.decode() for item in ITEMS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "iso2022_jp"])
@pytest.mark.parametrize("size", [1, 5, None])
def test_text_is_decoded_before_it_is_split(encoding, size, write, tiny_chunks):
    # In UTF-16, one byte of 上 is a line feed, and one of 不 a carriage return.
    path = write("上a\r\n\n不\x0cb\nlast".encode(encoding))
    lines = list(TextLineDataset(path, buffer_size=size, encoding=encoding))
    assert lines == ["上a", "", "不\x0cb", "last"]


def test_elements_may_be_larger_than_the_buffer(write, tmp_path):
    large = [b"a" * 700_000, b"", b"b" * 300_001]
    with io.TFRecordWriter(tmp_path / "large") as writer:
        for record in large:
            writer.write(record)
    assert list(TFRecordDataset(tmp_path / "large")) == large
    assert list(TextLineDataset(write(b"\n".join(large)))) == large
    assert list(FixedLengthRecordDataset(write(large[0] * 2), 700_000)) == large[:1] * 2


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_files_may_be_joined_end_to_end(compression, write):
    joined = b"".join(map(COMPRESS[compression], [b"a\nb", b"", b"c\nd\n"]))
    assert list(TextLineDataset(write(joined), compression)) == [b"a", b"bc", b"d"]
    assert list(TextLineDataset(write(b""), compression)) == []


@pytest.mark.parametrize(
    "spell",
    [
        lambda paths: paths,
        lambda paths: tuple(map(os.fsencode, paths)),
        lambda paths: iter(paths),
        lambda paths: np.array(list(map(str, paths))),
        lambda paths: Dataset.from_iterable(paths),
        lambda paths: Dataset.from_tensor_slices(np.array(list(map(os.fsencode, paths)))),
    ],
)
def test_filenames_may_be_spelled_in_many_ways(spell, write):
    dataset = TextLineDataset(spell([write(b"a"), write(b"b")]))
    assert list(dataset.repeat(2)) == [b"a", b"b", b"a", b"b"]


def test_a_source_can_be_the_function_of_interleave(write):
    names = Dataset.from_iterable([write(b"a\nb"), write(b"c")])
    dataset = pickle.loads(pickle.dumps(names.interleave(TextLineDataset, 2, num_parallel_calls=2)))
    assert list(dataset) == [b"a", b"c", b"b"]


def test_autotune_reads_every_file_in_its_order(write):
    paths = [write(b"\n".join(ITEMS[start::3])) for start in range(3)]
    lines = list(TextLineDataset(paths, num_parallel_reads=AUTOTUNE))
    assert [[it for it in lines if int(it) % 3 == n] for n in range(3)] == [
        ITEMS[start::3] for start in range(3)
    ]


@each_source
@pytest.mark.parametrize("reads", [None, 2, AUTOTUNE])
def test_a_pickle_holds_the_arguments_and_nothing_of_ours(source, content, reads, write):
    path = write(gzip.compress(content))
    dataset = source(path, compression_type="GZIP", num_parallel_reads=reads, encoding="ascii")
    pickled = pickle.dumps(dataset)
    assert list(pickle.loads(pickled)) == [item.decode() for item in ITEMS]
    assert b"cachecore.data._files" not in pickled


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"filenames": 3}, TypeError, "filenames must be a path or several, not int"),
        ({"filenames": np.arange(2)}, TypeError, "each of filenames"),
        ({"compression_type": "gzip"}, InvalidArgumentError, "'GZIP', 'ZLIB' or ''"),
        ({"compression_type": 1}, TypeError, "compression_type"),
        ({"buffer_size": -2}, InvalidArgumentError, "buffer_size"),
        ({"num_parallel_reads": 0}, InvalidArgumentError, "num_parallel_reads"),
        ({"encoding": "base64"}, InvalidArgumentError, "'base64' is not a text encoding"),
        ({"record_bytes": 0}, InvalidArgumentError, "record_bytes must be at least 1"),
        ({"header_bytes": -1}, InvalidArgumentError, "header_bytes"),
        ({"footer_bytes": 1.0}, TypeError, "footer_bytes"),
    ],
)
def test_a_bad_argument_is_named_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        FixedLengthRecordDataset(**{"filenames": "any", "record_bytes": 1, **arguments})


def test_a_dataset_of_other_things_than_paths_is_refused():
    [error] = outcomes(TextLineDataset(Dataset.range(1)))
    assert "each of filenames must be a str, bytes or path, not int" in str(error)


@each_source
def test_no_python_frame_runs_for_each_element(source, content, write):
    dataset, calls = source(write(content)), []
    sys.setprofile(lambda frame, event, argument: calls.append(event))
    try:
        elements = list(dataset)
    finally:
        sys.setprofile(None)
    assert calls.count("call") < len(elements) / 20


@pytest.fixture
def opened(monkeypatch):
    """Every file that a source opens."""
    files = []

    def noting(*args, **keywords):
        files.append(open(*args, **keywords))  # noqa: SIM115
        return files[-1]

    monkeypatch.setattr(streams, "open", noting, raising=False)
    return files


def test_a_file_is_open_only_while_it_is_read(write, opened):
    iterator = iter(TextLineDataset([write(b"a\n"), write(b"b\nc\n")]))
    assert opened == []
    assert [next(iterator), next(iterator)] == [b"a", b"b"]
    assert [file.closed for file in opened] == [True, False]
    iterator.close()
    assert opened[1].closed


def test_a_dropped_iterator_and_a_kept_error_hold_no_file(write, opened):
    gc.disable()
    try:
        next(iter(TextLineDataset(write(b"a\nb\n"))))
        [error] = outcomes(TFRecordDataset(write(b"not a record at all")))
    finally:
        gc.enable()
    assert isinstance(error, DataLossError)
    assert [file.closed for file in opened] == [True, True]


@each_source
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_an_interrupt_loses_nothing(source, content, compression, write, monkeypatch):
    chunks, interrupts = streams.Stream.chunks, [KeyboardInterrupt] * 2

    def interrupted(*arguments):
        for index, chunk in enumerate(chunks(*arguments)):
            if index == 1 and interrupts:
                raise interrupts.pop()
            yield chunk

    monkeypatch.setattr(streams.Stream, "chunks", interrupted)
    path = write(COMPRESS[compression](content))
    iterator, found = iter(source(path, compression_type=compression, buffer_size=1)), []
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            found += iterator
    assert [*found, *iterator] == ITEMS


@needs_fork
def test_a_forked_child_does_not_move_its_parents_place(write):
    script = """
        import os, sys
        from cachecore.data import TextLineDataset

        iterator = iter(TextLineDataset(sys.argv[1], buffer_size=1))
        next(iterator)
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        print(list(map(int, iterator)) == list(range(1, 3000)), flush=True)
    """
    assert run_script(script, write(SOURCES["lines"][1])).split() == ["True", "True"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_gives_each_line_as_it_comes(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    seen = threading.Event()

    def feed():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write(b"first\n")
            pipe.write(b"second" if seen.wait(20) else b"too late")

    threading.Thread(target=feed).start()
    iterator = iter(TextLineDataset(tmp_path / "pipe"))
    assert next(iterator) == b"first"
    seen.set()
    assert list(iterator) == [b"second"]


@pytest.mark.skipif(os.name != "posix" or not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_not_resumed_as_if_it_started_again():
    source, sink = os.pipe()
    with open(source, "rb"), open(sink, "wb", buffering=0) as pipe:
        dataset = TextLineDataset(f"/dev/fd/{source}")
        pipe.write(b"a\n")
        with iter(dataset) as first, iter(dataset) as second:
            assert next(first) == b"a"
            pipe.write(b"b\nc\n")
            second.load_state_dict(first.state_dict())
            with pytest.raises(FailedPreconditionError, match="can be read only once"):
                next(second)


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_urls_go_through_fsspec(scheme, tmp_path):
    pytest.importorskip("fsspec")
    url = f"{scheme}://{tmp_path.as_posix()}/part[0].gz"
    with io.TFRecordWriter(url, "GZIP") as writer:
        writer.write(b"a")
    assert Path(tmp_path, "part[0].gz").exists() == (scheme == "file")
    record, error = outcomes(TFRecordDataset([url, url + "x"], "GZIP"))
    assert record == b"a"
    assert isinstance(error, NotFoundError) and url + "x" in error.message


def test_a_url_without_fsspec_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    with pytest.raises(ImportError, match="pip install fsspec"):
        list(TextLineDataset("memory://lines").ignore_errors())
