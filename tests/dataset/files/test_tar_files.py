"""Dataset.from_tar, on what the standard library and webdataset write."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import os
import random
import tarfile
import tracemalloc

import pytest
from dataset.files.file_support import outcomes
from dataset.files.fuzz import mutated
from support import Background

from cachecore.data import Dataset, TensorSpec
from cachecore.data._files import stages
from cachecore.errors import DataLossError, NotFoundError

KEYS = ["a", "v1.2/" + "deep/" * 25 + "b", "é/猫 1", "d"]
SAMPLES = [
    {"__key__": key, "cls": b"%d" % n, "seg.png": bytes([n + 1]) * (n * 256)}
    for n, key in enumerate(KEYS)
]


def member(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, io.BytesIO(data)


def members_of(samples):
    pairs = [(each["__key__"], *item) for each in samples for item in list(each.items())[1:]]
    return [member(f"{key}.{extension}", data) for key, extension, data in pairs]


def tar(members, **options):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", **options) as archive:
        for each in members:
            archive.addfile(*each)
    return file.getvalue()


WHOLE = tar(members_of(SAMPLES))
END = -(-len(WHOLE.rstrip(b"\0")) // 512) * 512  # where its last member ends


@pytest.fixture(params=[100, 3000, 1 << 18])
def any_chunks(request, monkeypatch, tiny_chunks):
    monkeypatch.setattr(stages, "_DEFAULT_CHUNK_BYTES", request.param)


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_format_is_read_and_resumes_anywhere(format, compress, write, any_chunks):
    dataset = Dataset.from_tar([write(compress(tar(members_of(SAMPLES), format=format)))] * 2)
    assert list(dataset) == SAMPLES * 2
    for count in range(9):
        first, second = iter(dataset), iter(dataset)
        for sample in itertools.islice(first, count):
            sample.clear()  # It is the reader's to change.
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert list(second) == (SAMPLES * 2)[count:]


@pytest.mark.parametrize("name", ["shard.tar", "shard.tar.gz"])
def test_shards_of_webdataset_give_what_it_reads_itself(name, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    keys = [*KEYS, "x" * 300, "ü" * 200 + "/y"]
    with webdataset.TarWriter(path := str(tmp_path / name)) as writer:
        for n, key in enumerate(keys):
            writer.write({"__key__": key, "cls": n, "TXT": b"caf\xc3\xa9", "meta.json": {"n": n}})
    theirs = list(webdataset.WebDataset(path, shardshuffle=False))
    for sample in theirs:
        del sample["__url__"]
        sample.pop("__local_path__", None)
    assert list(Dataset.from_tar(path)) == theirs
    assert [sample["__key__"] for sample in theirs] == keys


def test_urls_are_read_and_resumed(tmp_path):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.pipe(
        {f"{tmp_path.as_posix()}/0": WHOLE, f"{tmp_path.as_posix()}/1": gzip.compress(WHOLE)}
    )
    names = Dataset.list_files(f"memory://{tmp_path.as_posix()}/*", shuffle=False)
    first, second = (iter(Dataset.from_tar(names, num_parallel_reads=2)) for _ in range(2))
    found = list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert [*found, *second] == [sample for sample in SAMPLES for _ in range(2)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_compressed_pipe_is_opened_once(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writing = Background(path.write_bytes, gzip.compress(WHOLE))
    assert list(Dataset.from_tar(path)) == SAMPLES and writing.result()


def test_what_belongs_to_no_sample_is_passed_over_and_nothing_is_extracted(write, tmp_path):
    members = [
        member("folder.d", type=tarfile.DIRTYPE),
        member("../up.JPG", b"1"),
        *(member(name, b"x" * 600) for name in ["README", "../._up.jpg", "__meta__/a.json"]),
        member("up.fifo", type=tarfile.FIFOTYPE),
        member("../up.cls"),
        member("caf\udce9.txt", b"2"),
    ]
    path = write(tar(members, pax_headers={"comment": "for all"}))
    expected = [
        {"__key__": "../up", "jpg": b"1", "cls": b""},
        {"__key__": "caf\udce9", "txt": b"2"},
    ]
    assert list(Dataset.from_tar(path)) == expected and list(tmp_path.iterdir()) == [path]


def test_archives_that_were_joined_are_read_to_the_last(write):
    one, empty = tar([member("a.x", b"1")]), tar([])
    for content in one + empty + one, gzip.compress(one) * 2:
        assert list(Dataset.from_tar(write(content))) == [{"__key__": "a", "x": b"1"}] * 2
    assert list(Dataset.from_tar(write(empty))) == []


@pytest.mark.parametrize(
    "archives",
    [
        [["a.x", "b.x", "a.y", "b.y"]],
        [["a.x", "b.x", "b.y", "a.y"]],
        [["a.x"], ["a.y"]],
        [["./a.x", "a.y"]],
    ],
    ids=["by kind", "last", "joined", "two spellings"],
)
def test_members_that_are_not_grouped_by_key_are_refused(archives, write):
    path = write(b"".join(tar(map(member, names)) for names in archives))
    error, *rest = outcomes(Dataset.from_tar([path, write(WHOLE)]).ignore_errors())
    assert isinstance(error, DataLossError) and rest == SAMPLES
    assert "a.y does not follow a.x" in str(error) and "--sort=name" in str(error)


def test_a_resumed_pass_refuses_them_too(write, monkeypatch):
    monkeypatch.setattr(stages, "_DEFAULT_CHUNK_BYTES", 1024)
    dataset = Dataset.from_tar(write(tar(member(f"{n}.{x}") for x in "xy" for n in range(9))))
    *parts, _ = outcomes(dataset)
    assert len(parts) > 4
    for count in range(len(parts) + 1):
        first, second = iter(dataset), iter(dataset)
        list(itertools.islice(first, count))
        second.load_state_dict(first.state_dict())
        with pytest.raises(DataLossError, match="does not follow"):
            list(second)


def test_a_key_may_come_again_with_a_sample_of_its_own(write):
    path = write(tar(map(member, ["a.x", "b.x", "a.x", "a.y"])))
    assert [len(sample) - 1 for sample in Dataset.from_tar(path)] == [1, 1, 2]


def test_files_that_make_no_sample_at_all_are_refused(write):
    [error] = outcomes(Dataset.from_tar(write(tar([member("0001", b"x")]))).ignore_errors())
    assert isinstance(error, DataLossError) and "such as 0001" in str(error)


def test_sizes_beyond_octal_digits_are_read(write):
    header = bytearray(tar([member("a.x", b"abc")], format=tarfile.GNU_FORMAT))
    header[124:136], header[148:156] = b"\x80" + (3).to_bytes(11, "big"), b" " * 8
    header[148:155] = b"%06o\0" % sum(header[:512])
    assert list(Dataset.from_tar(write(header))) == [{"__key__": "a", "x": b"abc"}]


@pytest.mark.parametrize(
    ("bad", "words", "is_ignorable"),
    [
        (member("b.X"), "has b.X twice", True),
        (member("b.__key__"), "twice", True),
        (member("b.y", type=tarfile.LNKTYPE, linkname="a.x"), "--hard-dereference", False),
        (member("b.y", type=tarfile.SYMTYPE, linkname="a.x"), "b.y is a link", False),
    ],
)
def test_a_bad_sample_costs_only_itself(bad, words, is_ignorable, write):
    dataset = Dataset.from_tar(write(tar([member("a.x"), member("b.x"), bad, member("c.x")])))
    first, error, last = outcomes(dataset)
    assert (first["__key__"], last["__key__"], type(error)) == ("a", "c", DataLossError)
    assert words in str(error) and len(outcomes(dataset.ignore_errors())) == 3 - is_ignorable


def test_a_cut_file_gives_whole_samples_and_one_error_and_the_next_file_follows(write, any_chunks):
    counts = set()
    for size in [*range(0, END + 512, 256), 1, END - 1, END + 511]:
        path = write(WHOLE[:size])
        *found, error = outcomes(Dataset.from_tar([path, write(WHOLE)]))[: -len(SAMPLES)]
        assert found == SAMPLES[: len(found)] and isinstance(error, DataLossError)
        assert f"{path}, at offset" in str(error) and "truncated" in str(error)
        counts.add(len(found))
    assert counts == {0, 1, 2, 3}


def test_a_damaged_or_zeroed_header_is_not_taken_for_the_end(write):
    at = WHOLE.index(b"d.seg.png")
    for damage in b"e", bytes(512):
        *found, error = outcomes(
            Dataset.from_tar(write(WHOLE[:at] + damage + WHOLE[at + len(damage) :]))
        )
        assert found == SAMPLES[:3] and "the header is damaged" in str(error)


def test_the_checksum_at_the_end_of_a_gzip_stream_is_looked_at(write):
    content = bytearray(gzip.compress(WHOLE))
    content[-5] ^= 1
    assert "damaged" in str(outcomes(Dataset.from_tar(write(content)))[-1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a line\n", "no tar file"),
        (b"many lines\n" * 99, "may not be a tar file"),
        (bz2.compress(WHOLE), "compressed with bzip2"),
        (lzma.compress(WHOLE), "compressed with xz"),
        (tar([member("a.x", type=tarfile.GNUTYPE_SPARSE)]), "without --sparse"),
        (tar([member("a.x", b"9 path=a", type=tarfile.XHDTYPE)]), "pax records are malformed"),
        (tar([member("a.x", pax_headers={"size": "-1"})]), "pax records are malformed"),
    ],
    ids=itertools.count(),
)
def test_other_files_are_refused_by_name(content, words, write, tmp_path):
    error, missing = outcomes(Dataset.from_tar([write(content), tmp_path / "missing"]))
    assert isinstance(error, DataLossError) and words in str(error)
    assert isinstance(missing, NotFoundError)


@pytest.mark.parametrize(
    ("name", "size", "kind", "words"),
    [
        ("a.x", 2**31, tarfile.REGTYPE, "truncated"),
        ("a.x", 2**70, tarfile.REGTYPE, "over the limit"),
        ("README", 2**70, tarfile.REGTYPE, "truncated"),
        ("a.x", 2**31, tarfile.GNUTYPE_LONGNAME, "extension is over"),
    ],
)
def test_a_claimed_size_costs_no_more_than_the_file_holds(name, size, kind, words, write):
    header = member(name, size=size, type=kind)[0].tobuf(tarfile.GNU_FORMAT)
    dataset = Dataset.from_tar(write(header + b"x" * 4_000_000))
    tracemalloc.start()
    try:
        [error] = outcomes(dataset)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert words in str(error) and peak < 4_000_000 + 600_000  # with two chunks


def test_any_damage_gives_samples_and_data_loss_errors(write):
    rng, kinds = random.Random(0), set()
    for _ in range(300):
        kinds |= set(map(type, outcomes(Dataset.from_tar(write(mutated(rng, WHOLE[: END + 512]))))))
    assert kinds == {dict, DataLossError}


def test_a_plain_file_is_resumed_by_seeking_and_a_changed_one_refused(write, monkeypatch):
    monkeypatch.setattr(stages, "_DEFAULT_CHUNK_BYTES", 4096)
    samples = [{"__key__": str(n), "x": b"%05d" % n * 100} for n in range(40)]
    dataset = Dataset.from_tar(path := write(content := tar(members_of(samples))))
    iterator = iter(dataset)
    assert list(itertools.islice(iterator, 30)) == samples[:30]
    state = iterator.state_dict()
    path.write_bytes(b"?" * 20_000 + content[20_000:])
    iterator.load_state_dict(state)
    assert list(iterator) == samples[30:]
    path.write_bytes(content.replace(b"00029", b"other"))
    iterator.load_state_dict(state)
    with pytest.raises(DataLossError, match="has changed"):
        next(iterator)


def test_the_spec_is_that_of_the_first_sample(write):
    spec = Dataset.from_tar(write(WHOLE)).element_spec
    assert spec == dict.fromkeys(SAMPLES[0], TensorSpec((), object))
