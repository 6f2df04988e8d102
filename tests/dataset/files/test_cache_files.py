"""`cache(filename)`. `fixtures/caches` has a file of each version: never rewrite one."""

import collections
import errno
import fractions
import itertools
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
import xxhash
from dataset.pipeline_support import FailAt, failing, pulls
from marks import needs_fork
from support import FIXTURES, PATIENCE, child_environment, on_threads, run_script

from cachecore.data import Dataset
from cachecore.data._files.cache_file import CacheWriter
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)

UNPICKLED = [
    *(None, True, 7, -(2**70), 0.1, -0.0, float("inf"), float("nan"), 1 - 2j, "é\ud800", b"\0\xff"),
    {"x": (np.arange(6, dtype=">i2").reshape(2, 3).T, [np.float32(0.5), np.bool_(True)]), 3: ()},
    np.array([[b"a\0", "b"], [None, 2**64]], object),
    np.array(["ab", "c"]),
    np.array([(1, [2.0, 3.0])], [("id", "u1"), ("at", "<f4", (2,))]),
    *(np.empty((0, 2)), np.array(1.5), np.datetime64("2020-02-29")),
    *(np.str_(""), np.bytes_(b"a")),
]
PICKLED = [fractions.Fraction(1, 3), collections.OrderedDict(a=1)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kept"


def file_of(path):
    return path.with_name("kept.all.cachecore")


def listing(path):
    return sorted(each.name for each in path.parent.iterdir())


def test_elements_come_back_as_they_were_without_the_input(path):
    masked = np.ma.array([1, 2], mask=[True, False])
    elements = [*UNPICKLED, *PICKLED, masked, np.str_("a\0"), np.bytes_(b"a\0")]
    assert repr(list(Dataset.from_iterable(elements).cache(path))) == repr(elements)
    found = list(Dataset.load(bytes(path)))
    assert repr(found) == repr(elements) and len(found[-2]) == len(found[-1]) == 2
    assert found[11]["x"][0].flags.writeable
    assert listing(path) == ["kept.all.cachecore"]


def test_numpys_own_strings_come_back(path):
    words = np.array([["é", ""]], getattr(np.dtypes, "StringDType", object))
    assert repr(list(Dataset.from_iterable([words]).cache(path).repeat(2))) == repr([words] * 2)


def test_arrays_numbers_and_text_need_no_pickle(path, monkeypatch):
    list(Dataset.from_iterable(UNPICKLED).cache(path))
    monkeypatch.setattr(pickle, "loads", pytest.fail)
    assert len(list(Dataset.load(path))) == len(UNPICKLED)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_loads(path, version):
    shutil.copy(FIXTURES / "caches" / f"version-{version}.cachecore", file_of(path))
    assert repr(list(Dataset.load(path))) == repr(UNPICKLED + PICKLED)


def test_a_state_of_an_earlier_release_goes_on_in_its_file_of_version_1(path):
    dataset = Dataset.range(20).shuffle(20).cache(path)
    elements = list(dataset)
    with iter(dataset) as iterator:
        next(iterator)
        state = iterator.state_dict()
    Dataset.load(path).save(path.with_name("kept.cachecore"))
    file_of(path).unlink()
    with iter(Dataset.range(20).shuffle(20).cache(path)) as iterator:
        iterator.load_state_dict(state)
        assert list(iterator) == elements[1:] and not file_of(path).exists()


def test_records_stay_as_they_were_since_states_hold_their_checksums(path):
    older = [{1, 2}, frozenset([(3,)]), np.dtype(">f4")]
    list(Dataset.from_iterable(UNPICKLED + older).cache(path))
    written = file_of(path).read_bytes()
    assert all(pickle.dumps(value, 5) in written for value in older)
    file_of(path).unlink()
    Dataset.from_iterable(UNPICKLED).save(file_of(path))
    records = file_of(path).read_bytes()[:-24]
    assert (FIXTURES / "caches" / "version-1.cachecore").read_bytes().startswith(records)


def test_the_bytes_are_as_documented(path):
    list(Dataset.from_iterable([(1, b"ab"), "c"]).cache(path))
    expected, checksum = b"CCCACHE\n" + struct.pack("<Q", 2), 0
    for outline, parts in [(b'{"tuple":[1,{"bytes":2}]}', b"ab"), (b'"c"', b"")]:
        payload = struct.pack("<Q", len(outline)) + outline + parts
        checksum = xxhash.xxh3_64_intdigest(payload, checksum)
        expected += struct.pack("<Q", len(payload)) + payload + struct.pack("<Q", checksum)
    written = file_of(path).read_bytes()
    note = written[len(expected) : -32]
    ending = struct.pack("<QQQ", xxhash.xxh3_64_intdigest(note, checksum), len(expected), checksum)
    assert written == expected + note + ending + b"CCCACHE\n"
    assert json.loads(note).keys() == {"pipeline", "files"}


def test_only_a_whole_pass_without_errors_is_kept(path):
    assert pulls(failing(3, 1).cache(path)) == [0, KeyError, 2]
    assert list(Dataset.range(3).cache(path).take(2)) == [0, 1]
    iterator = iter(Dataset.range(3).cache(path))
    assert next(iterator) == 0
    iterator.close()
    assert listing(path) == []
    assert list(Dataset.range(3).cache(path).take(3)) == list(Dataset.load(path)) == [0, 1, 2]


def test_a_pass_whose_input_was_interrupted_loses_nothing_and_is_not_kept(path):
    function = FailAt(1, error=KeyboardInterrupt)
    with iter(Dataset.range(3).map(function).cache(path)) as iterator:
        with pytest.raises(KeyboardInterrupt):
            list(iterator)
        state, function.bad = iterator.state_dict(), ()
        assert list(iterator) == [1, 2] and listing(path) == []
        iterator.load_state_dict(state)
        assert list(iterator) == [1, 2]
    assert list(Dataset.load(path)) == [0, 1, 2]


def test_an_element_that_cannot_be_stored_ends_the_pass_and_shifts_no_label(path):
    dataset = Dataset.from_iterable([0, threading.Lock(), 2]).cache(path)
    pairs = Dataset.zip(dataset, Dataset.range(3)).ignore_errors()
    assert pulls(pairs) == [(0, 0), InvalidArgumentError]
    assert listing(path) == []


@pytest.fixture
def full_disk(monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(CacheWriter, "_flush", refuse)
    return monkeypatch


LARGE = Dataset.range(6).map(lambda x: np.full(10_000, x))  # The fourth fills a chunk.


@pytest.mark.parametrize("ahead", [0, 2])
def test_a_full_disk_ends_the_pass_and_a_state_goes_on_from_there(path, full_disk, ahead):
    dataset = LARGE.cache(path).map(np.max).ignore_errors().prefetch(ahead)
    assert pulls(dataset) == [0, 1, 2, OSError]
    with iter(dataset) as iterator:
        with pytest.raises(OSError, match=r"writing .*kept\.all\.cachecore"):
            list(iterator)
        assert listing(path) == []
        state = iterator.state_dict()
        full_disk.undo()
        iterator.load_state_dict(state)
        assert list(iterator) == [3, 4, 5]
    assert len(list(Dataset.load(path))) == 6


def test_a_state_from_a_damaged_file_goes_on_once_that_is_deleted(path):
    dataset = Dataset.range(3).cache(path)
    list(dataset)
    file_of(path).write_bytes(file_of(path).read_bytes().replace(b"\x001", b"\x007", 1))
    with iter(dataset) as iterator:
        with pytest.raises(DataLossError):
            list(iterator)
        file_of(path).unlink()
        iterator.load_state_dict(iterator.state_dict())
        assert list(iterator) == [1, 2]


def test_a_missing_folder_is_not_ignored(path):
    assert pulls(Dataset.range(3).cache(path / "deeper").ignore_errors()) == [NotFoundError]


def test_any_cut_or_changed_byte_is_noticed_after_the_good_elements(path):
    list(dataset := Dataset.range(2).cache(path))
    whole = file_of(path).read_bytes()
    cuts = [whole[:size] for size in range(len(whole))]
    changes = [whole[:at] + bytes([x ^ 0x80]) + whole[at + 1 :] for at, x in enumerate(whole)]
    for damaged in [*cuts, *changes, whole + b"\0"]:
        file_of(path).write_bytes(damaged)
        *good, last = pulls(dataset.ignore_errors())
        is_later = damaged[:8] == whole[:8] and len(damaged) > 15 and damaged[8:16] != whole[8:16]
        assert last is (UnimplementedError if is_later else DataLossError)
        assert good == [0, 1][: len(good)]
    with pytest.raises(DataLossError, match=r"kept\.all\.cachecore is damaged.*Delete it"):
        list(dataset)


def test_every_epoch_gets_the_first_pass_whichever_fills_the_file(path):
    shuffled = Dataset.range(20).shuffle(20, seed=1)
    first = list(shuffled)
    assert list(shuffled.cache(path).make_iterator(epoch=3)) == first
    assert list(shuffled.cache(path).repeat(2)) == first * 2


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("has_file", [False, True])
def test_a_state_resumes_with_and_without_the_file(path, from_file, has_file):
    def build():
        return Dataset.range(20).shuffle(20).cache(path)

    dataset = build()
    if from_file:
        list(dataset)
    with iter(dataset) as iterator:
        head = [next(iterator) for _ in range(5)]
        state, rest = json.loads(json.dumps(iterator.state_dict())), list(iterator)
    if not has_file:
        file_of(path).unlink()
    with iter(build()) as iterator:
        iterator.load_state_dict(state)
        assert list(iterator) == rest
    assert list(Dataset.load(path)) == head + rest


def test_a_state_of_a_file_that_was_replaced_is_refused(path):
    starts = iter([10, 0, 0])
    source = Dataset.from_generator(lambda: iter(range(start := next(starts), start + 10)))
    list(dataset := source.cache(path))
    with iter(dataset) as iterator:
        assert next(iterator) == 10
        state = iterator.state_dict()
    file_of(path).unlink()
    list(dataset)
    with iter(dataset) as iterator, pytest.raises(FailedPreconditionError, match="other elements"):
        iterator.load_state_dict(state)
        next(iterator)


def test_threads_that_write_at_once_each_get_their_own_pass(path):
    halfway = threading.Barrier(3)

    def write(writer):
        def meet(x):
            if x == 5:
                halfway.wait(PATIENCE)
            return writer, x

        return list(Dataset.range(10).map(meet).cache(path))

    passes = on_threads(3, write)
    assert passes == [[(writer, x) for x in range(10)] for writer in range(3)]
    assert list(Dataset.load(path)) in passes and listing(path) == ["kept.all.cachecore"]


# It stops in the middle, with much of its file on the disk, until it is given a line.
WRITER = """
import sys
from cachecore.data import Dataset

def element(x):
    if x == 5:
        print("halfway", flush=True)
        input()
    return bytes([x]) * 200_000

print(len(list(Dataset.range(10).map(element).cache(sys.argv[1]))))
"""


@pytest.fixture
def writer(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-Pc", WRITER, path]
    with subprocess.Popen(command, env=child_environment(), **pipes) as process:
        try:
            assert process.stdout.readline() == "halfway\n"
            yield process
        finally:
            process.kill()


def test_a_killed_writer_leaves_no_cache_and_the_next_clears_up(path, writer):
    writer.kill()
    writer.wait()
    [partial] = path.parent.iterdir()
    assert partial.suffix == ".partial" and partial.stat().st_size > 500_000
    assert list(Dataset.range(3).cache(path)) == list(Dataset.load(path)) == [0, 1, 2]
    assert listing(path) == ["kept.all.cachecore"]


def test_a_writer_that_finishes_clears_up_after_one_that_was_killed_meanwhile(path, writer):
    with iter(Dataset.range(3).cache(path)) as iterator:
        next(iterator)
        writer.kill()
        writer.wait()
        assert list(iterator) == [1, 2]
    assert listing(path) == ["kept.all.cachecore"]


def test_of_two_processes_the_first_to_finish_is_kept(path, writer):
    command = [sys.executable, "-Pc", WRITER, path]
    subprocess.run(command, env=child_environment(), input=b"\n", capture_output=True, check=True)
    first = file_of(path).stat()
    assert len(listing(path)) == 2
    assert writer.communicate("\n", PATIENCE)[0] == "10\n"
    assert os.path.samestat(file_of(path).stat(), first) and listing(path) == ["kept.all.cachecore"]


@needs_fork
def test_a_forked_child_reads_on_and_leaves_the_file_to_its_parent(path):
    script = """
        import os, sys
        from cachecore.data import Dataset

        dataset = Dataset.range(6).map(lambda x: bytes([x]) * 200_000).cache(sys.argv[1])
        for _ in "writing", "reading":
            iterator = iter(dataset)
            next(iterator)
            is_child = not os.fork()
            is_child or os.wait()
            print(sum(row[0] for row in iterator), os.path.exists(sys.argv[1] + ".all.cachecore"))
            sys.stdout.flush()
            is_child and sys.exit()
    """
    assert run_script(script, path).splitlines() == ["15 False", *["15 True"] * 3]


@pytest.mark.skipif(sys.platform == "win32", reason="there an open file cannot be removed")
@pytest.mark.parametrize("locks", ["do nothing", "are refused", "stay on their machine"])
def test_on_a_network_disk_only_a_long_idle_partial_file_is_removed(path, locks, monkeypatch):
    def flock(file, operation):
        if locks == "are refused":
            raise OSError(errno.ENOLCK, "no locks")

    with monkeypatch.context() as patch:
        patch.setattr("fcntl.flock", flock)
        if locks == "stay on their machine":
            patch.setattr("socket.gethostname", lambda: "another node")
        live = iter(Dataset.range(9).cache(path))
        next(live)
    if locks != "stay on their machine":
        monkeypatch.setattr("fcntl.flock", flock)
    (partial,) = path.parent.iterdir()
    assert list(Dataset.range(3).cache(path)) == [0, 1, 2] and partial.exists()
    os.utime(partial, (0, 0))
    assert list(Dataset.load(path)) == [0, 1, 2] and listing(path) == ["kept.all.cachecore"]
    assert list(live) == list(range(1, 9))


def test_rows_that_a_batch_had_gathered_outlast_a_full_disk(path, monkeypatch):
    def append(writer, payload, real=CacheWriter.append):
        if next(calls) == 6:
            raise OSError(errno.ENOSPC, "full")
        real(writer, payload)

    calls, batches = itertools.count(), Dataset.range(9).cache(path).batch(4).ignore_errors()
    monkeypatch.setattr(CacheWriter, "append", append)
    iterator, resumed = iter(batches), iter(batches)
    assert next(iterator).tolist() == [0, 1, 2, 3]
    with pytest.raises(OSError, match="full"):
        next(iterator)
    resumed.load_state_dict(iterator.state_dict())
    assert [batch.tolist() for batch in resumed] == [[4, 5, 6, 7], [8]]
