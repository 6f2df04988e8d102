"""What is particular to a folder: damage, full disks, locks, the bound, and mapped arrays."""

import errno
import logging
import os
import pickle
import random
import shutil
import signal
import stat
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from store.store_support import ask, entry_files, finish, stop
from support import FIXTURES, Background, Gate, eventually

from cachecore import Store, memoize, testing
from cachecore.__main__ import main
from cachecore._base.lifetimes import Ages
from cachecore._store import backend, entry, folder, leases, log, values
from cachecore._store.secret import Secret
from cachecore.errors import DataLossError, InvalidArgumentError


def filled_in(store, maxsize=0):
    return memoize(maxsize, store=store, name="filled", version=1)(
        lambda x, size=3: np.full(size, x)
    )


def overwrite(path, at, data):
    with open(path, "r+b") as file:
        file.seek(at, os.SEEK_END if at < 0 else os.SEEK_SET)
        file.write(data)


DAMAGE = {
    "start": lambda path: overwrite(path, 0, b"x"),
    "fields": lambda path: overwrite(path, 45, b"x"),
    "end": lambda path: overwrite(path, -8, b"12345678"),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path: os.truncate(path, 0),
    "longer": lambda path: overwrite(path, path.stat().st_size, b"x"),
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("size", [3, 10_000, 300_000])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_a_miss_and_is_replaced(tmp_path, caplog, damage, size):
    f = filled_in(tmp_path)
    f(1, size), f(1, size)
    damage(*entry_files(tmp_path))
    assert (f(1, size) == 1).all() and (f(1, size) == 1).all()
    assert (f.stats().misses, f.stats().store_failures, len(caplog.records)) == (2, 1, 1)


def test_a_mapped_result_in_memory_is_not_served_once_its_file_is_damaged(tmp_path):
    f = filled_in(tmp_path, maxsize=1)
    f(1, 300_000)
    overwrite(*entry_files(tmp_path), -8, b"12345678")
    assert (f(1, 300_000) == 1).all()


def test_swapped_entries_are_misses(tmp_path, capsys):
    f = filled_in(tmp_path)
    f(1), f(2)
    first, second = entry_files(tmp_path)
    shutil.copy(first, second)
    assert main(["verify", str(tmp_path)]) == 1 and "1 damaged" in capsys.readouterr().out
    assert (f(1)[0], f(2)[0], f.stats().misses) == (1, 2, 3)


@pytest.mark.parametrize("content", [b"", b"\xff" * 3000, b" 12"])
def test_damage_to_the_other_files_changes_no_result(tmp_path, content):
    f = filled_in(tmp_path, maxsize=9)
    f(1), f(2), f.invalidate(2)
    for name in "notices", "usage":
        next(tmp_path.glob(f"*/{name}")).write_bytes(content)
    f(2), f(3)
    time.sleep(0.06)  # A file that has been rewritten to the same size is noticed a moment later.
    filled_in(tmp_path).invalidate(1)
    assert not f.explain(1).hit and len(entry_files(tmp_path)) == 2


SECRET = Secret(b"fuzz")
PACKED = b"".join(
    entry.pack(
        SECRET,
        "address",
        entry.Head(1.0, Ages(), 2.0, b"name", b"8 bytes!"),
        b"needs",
        *values.encode([np.zeros(2100), {"a": Path("b")}], {}),
    )
)


@settings(max_examples=500)
@given(st.integers(0, 330) | st.integers(0, len(PACKED)), st.binary(max_size=9), st.integers(0, 9))
def test_the_reader_takes_no_mutation_for_another_value(at, inserted, removed):
    data = PACKED[:at] + inserted + PACKED[at + removed :]
    entry.peek(data)
    try:
        found = entry.unpack(SECRET, "address", data)
        found.verify_arrays()
    except DataLossError:
        return
    array, rest = values.decode(found.body, found.arrays, {}, True)  # Only padding can differ.
    assert not array.any() and rest == {"a": Path("b")}


def test_a_forged_pickle_is_not_run(tmp_path):
    class Bomb:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "exploded"),)

    f = filled_in(tmp_path)
    f(1)
    [path] = entry_files(tmp_path)
    head = entry.peek(path.read_bytes())
    path.write_bytes(b"".join(entry.pack(SECRET, path.name, head, b"", *values.encode(Bomb(), {}))))
    assert f(1)[0] == 1 and not (tmp_path / "exploded").exists()


def test_no_argument_or_value_is_written_down_and_the_folders_are_private(tmp_path):
    token = "value-hunter2"
    memoize(store=tmp_path / "new/store")(lambda x: len(x + token))("alice@hunter2.example")
    paths = list((tmp_path / "new").rglob("*"))
    assert not any(b"hunter2" in path.read_bytes() for path in paths if path.is_file())
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_this_users_key_is_kept_outside_the_store(project, tmp_path):
    source = "memoize(store=STORE)(lambda: ran())()"
    for home, runs in ("first", 1), ("first", 1), ("second", 2):
        process = project.spawn(source, CACHECORE_SECRET="", XDG_CONFIG_HOME=str(tmp_path / home))
        errors = process.communicate()[1]
        assert project.runs_in_processes == runs
        assert errors.count("CACHECORE_SECRET") == (home == "second")
    key = tmp_path / "first/cachecore/secret"
    assert sys.platform != "linux" or stat.S_IMODE(key.stat().st_mode) == 0o600


@pytest.mark.parametrize("call", ["write", "symlink", "replace", "open"])
def test_a_full_disk_gives_the_result_and_leaves_nothing(tmp_path, monkeypatch, caplog, call):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    f = filled_in(tmp_path, maxsize=9)
    f(0)
    with monkeypatch.context() as patch:
        patch.setattr(os, call, refuse)
        assert [f(x)[0] for x in (1, 2, 1)] == [1, 2, 1]
    failures = 0 if call == "symlink" else 2
    assert (f.stats().store_failures, len(caplog.records)) == (failures, failures // 2)
    assert not [it for it in tmp_path.glob("*/work/*") if it.suffix != ".alive"]


def test_a_location_that_is_a_file_gives_the_result(tmp_path, caplog):
    (tmp_path / "file").touch()
    f = filled_in(tmp_path / "file", maxsize=9)
    assert f(1) is f(1) and f.stats().store_failures == len(caplog.records) == 1


@pytest.mark.parametrize("location", ["s3://bucket", "", "a\0b"])
def test_a_bad_location_is_refused(location):
    with pytest.raises(InvalidArgumentError):
        memoize(store=location)


def test_a_store_that_is_deleted_meanwhile_goes_on(tmp_path):
    f = filled_in(tmp_path / "store", maxsize=9)
    f(1)
    shutil.rmtree(tmp_path / "store")
    f(2), f(3)
    assert len(entry_files(tmp_path / "store")) == 2 and f.stats().store_failures == 0


def test_arrays_are_mapped_also_for_their_builder_and_keep_no_descriptor(tmp_path):
    f = filled_in(tmp_path, maxsize=99)
    f(0)
    descriptors = len(os.listdir("/dev/fd"))
    arrays = [f(x, 200_000) for x in range(20)]
    assert len(os.listdir("/dev/fd")) <= descriptors + 1
    Store(tmp_path).clear()
    assert [array[-1] for array in arrays] == list(range(20))
    if sys.platform == "linux":
        assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 20
        assert all(array.ctypes.data % 64 == 0 and not array.flags.writeable for array in arrays)


def test_past_the_bound_what_saves_least_for_its_size_goes(tmp_path):
    (tmp_path / "mine.txt").write_text("a user's")

    @memoize(0, store=Store(tmp_path, max_bytes=200_000), version=1)
    def f(number, seconds=0):
        time.sleep(seconds)
        return bytes(15_000)

    f(-1, 0.3)
    stray = entry_files(tmp_path)[0].with_name("notes")
    stray.touch()
    for number in range(60):
        f(number)
        assert Store(tmp_path).stats().bytes <= 200_000
    assert f.explain(-1, 0.3).hit and Store(tmp_path).stats().entries >= 10
    Store(tmp_path).clear()
    assert stray.exists() and (tmp_path / "mine.txt").exists()


def test_the_bound_holds_when_it_is_kept_by_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_SAMPLE", 20)
    f = filled_in(Store(tmp_path, max_bytes=300 * 4096))
    for x in range(900):
        f(x)
    assert 280 <= len(entry_files(tmp_path)) <= 300
    assert (
        main(["prune", str(tmp_path), "--max-bytes", "40K"]) == 0
        and len(entry_files(tmp_path)) == 10
    )


def test_a_result_past_the_bound_evicts_nothing(tmp_path, caplog):
    f = filled_in(Store(tmp_path, max_bytes=10_000))
    f(1), f(2, 2000)
    assert f.explain(1).hit and "too large" in caplog.text


def test_writers_that_are_killed_at_random_leave_no_wrong_value_and_no_litter(project):
    source = """
        f = memoize(0, store=STORE, name="filled", version=1)(lambda x, size=3: np.full(size, x))
        print(flush=True)
        while True:
            for x in range(4):
                assert (f(x, 400_000) == x).all()
                f.invalidate((x + 2) % 4, 400_000)
    """
    draw, f = random.Random(0), filled_in(project.store)
    for _ in range(3):
        writers = [project.spawn(source) for _ in range(2)]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            time.sleep(draw.random() / 10)
            assert writer.poll() is None, writer.stderr.read()
            stop(writer)
        assert all((f(x, 400_000) == x).all() for x in range(4))
    Store(project.store).prune()
    left = [it for it in Path(project.store).glob("*/work/*") if f"-{os.getpid()}-" not in it.name]
    assert f.stats().store_failures == 0 and left == []


def test_where_locks_do_nothing_each_builds_and_the_result_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    gates = [Gate(), Gate()]

    def call(gate):
        return memoize(store=tmp_path, name="f", version=1, ignore="g")(
            lambda g: g.pass_through(7)
        )(gate)

    calls = [Background(call, gate) for gate in gates]
    for gate in gates:
        gate.await_entry()
    Store(tmp_path).prune()
    gates[0].open()
    assert calls[0].result() == 7 and len(entry_files(tmp_path)) == 1
    gates[1].open()
    assert calls[1].result() == call(None) == 7


SLOW = """
    @memoize(store=STORE, name="f", version=1)
    def f():
        print("building", flush=True)
        return input()
    print(f())
"""


def test_a_waiter_goes_on_without_a_sign_of_life_from_the_builder(project, monkeypatch):
    builder = project.spawn(SLOW)
    assert builder.stdout.readline() == "building\n"
    [alive] = Path(project.store).glob("*/work/*.alive")
    began = alive.stat().st_mtime
    eventually(lambda: alive.stat().st_mtime > began)
    builder.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(backend, "SILENT_SECONDS", 0.2)
    assert memoize(store=project.store, name="f", version=1)(lambda: "own")() == "own"
    builder.send_signal(signal.SIGCONT)
    assert ask(builder, "late") == "late" and finish(builder) == ""


def test_a_log_that_is_started_anew_loses_no_notice(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_MOST_BYTES", 30)
    reader, remover = filled_in(tmp_path, maxsize=9), filled_in(Store(tmp_path, max_bytes=None))
    for count in range(1, 8):
        reader(1)
        assert reader.stats().misses == count
        remover.invalidate(1)
    assert sum(it.stat().st_size for it in tmp_path.glob("*/notices")) < 30


def test_an_idle_process_keeps_no_thread_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "_BEAT_SECONDS", 0.01)
    filled_in(tmp_path)(1)
    eventually(lambda: not list(tmp_path.glob("*/work/*")))


def sample_functions(location):
    """Those whose entries are in the sample. Neither they nor their calls may change."""
    options = {"store": Store(location, secret="sample"), "version": "1"}
    plain = memoize(name="plain", **options)(
        lambda text, sizes, k=2: {"text": text * k, "sizes": sizes, "array": np.arange(3000)}
    )
    pickled = memoize(name="pickled", **options)(lambda array: [Path("a"), array.sum()])
    return plain, pickled


def test_the_sample_of_version_1_is_read(tmp_path, caplog):
    shutil.copytree(FIXTURES / "store-1", tmp_path / "store")
    plain, pickled = sample_functions(tmp_path / "store")
    with caplog.at_level(logging.WARNING), testing.clock():
        found = plain("é", {1, (2.5, None)})
        assert (found["text"], found["sizes"], found["array"][-1]) == ("éé", {1, (2.5, None)}, 2999)
        assert pickled(np.ones(200, "<i8")) == [Path("a"), 200]
    assert plain.stats().store_hits == pickled.stats().store_hits == 1 and not caplog.records
    store = pickle.loads((FIXTURES / "store-1/store.pickle").read_bytes())
    assert (store.location, store.max_bytes) == ("/data/cache", 1000)
