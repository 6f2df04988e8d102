"""Going on from the state of an iterator over files."""

import json

import pytest
from dataset.files.file_support import COMPRESS, framed, list_files, outcomes
from marks import needs_signals
from support import run_script

from cachecore.data import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from cachecore.errors import DataLossError, InvalidArgumentError

ITEMS = [b"%02d" % number for number in range(7)]
TEXT = "上\r\n\n不不不\na\n\nlast"
SOURCES = {
    "lines": (TextLineDataset, TEXT.encode(), {}),
    "utf-8-sig": (TextLineDataset, TEXT.encode("utf-8-sig"), {"encoding": "utf-8-sig"}),
    "utf-16": (TextLineDataset, b"\xfe\xff" + TEXT.encode("utf-16-be"), {"encoding": "utf-16"}),
    "shifting": (TextLineDataset, TEXT.encode("iso2022_jp"), {"encoding": "iso2022_jp"}),
    "records": (TFRecordDataset, framed(*ITEMS), {}),
    "damaged": (TFRecordDataset, framed(*ITEMS)[:-1], {}),
    "fixed": (
        FixedLengthRecordDataset,
        b"head:" + b"".join(ITEMS) + b"end",
        {"record_bytes": 2, "header_bytes": 5, "footer_bytes": 3},
    ),
}


def state_after(dataset, count):
    with iter(dataset) as iterator:
        for _ in range(count):
            try:
                next(iterator)
            except DataLossError:
                continue
        return json.loads(json.dumps(iterator.state_dict()))


def resumed(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return iterator


def reprs(dataset):
    return list(map(repr, outcomes(dataset)))


@pytest.mark.parametrize(("source", "content", "options"), SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(("compression", "reads"), [("", None), ("GZIP", None), ("", 2)])
@pytest.mark.parametrize(("before", "after"), [(3, 1000), (1000, 5), (1, 2)])
def test_every_state_gives_the_rest_with_any_buffer(
    source, content, options, compression, reads, before, after, write, tiny_chunks
):
    paths = [write(COMPRESS[compression](content))] * 2
    options = {**options, "compression_type": compression, "num_parallel_reads": reads}
    first, second = (source(paths, buffer_size=size, **options) for size in (before, after))
    whole = reprs(first)
    assert len(whole) >= 12
    for count in range(len(whole) + 1):
        # The state of an iterator that was itself resumed has to be as good.
        state = resumed(first, state_after(first, count)).state_dict()
        assert reprs(resumed(second, state)) == whole[count:]


@pytest.mark.parametrize(
    ("source", "content"),
    [
        (TextLineDataset, b"".join(b"%09d\n" % n for n in range(3000))),
        (lambda *it, **options: TextLineDataset(*it, encoding="utf-16", **options), None),
        (TFRecordDataset, framed(*[b"%d" % n for n in range(3000)])),
    ],
    ids=["lines", "decoded lines", "records"],
)
def test_what_lies_before_the_offset_is_not_read_again(source, content, write):
    content = content or "".join(f"{n}\n" for n in range(3000)).encode("utf-16")
    dataset = source(path := write(content), buffer_size=4096)
    state = state_after(dataset.prefetch(3), 2500)
    path.write_bytes(b"?" * 10_000 + content[10_000:])
    assert list(map(int, resumed(dataset.prefetch(3), state))) == list(range(2500, 3000))


@pytest.mark.parametrize("done", [5, 2500])
def test_a_file_that_has_shrunk_is_an_error(done, write):
    dataset = TextLineDataset(path := write(b"line\n" * 3000), buffer_size=4096)
    state = state_after(dataset, done)
    path.write_bytes(b"line\n")
    with pytest.raises(DataLossError, match=r"has (become shorter|changed)"):
        next(resumed(dataset, state))


def test_a_state_is_refused_by_other_files_and_layouts(write):
    paths = [write(b"abcd"), write(b"efgh")]
    state = state_after(FixedLengthRecordDataset(paths, 2), 1)
    with pytest.raises(InvalidArgumentError, match="filenames"):
        resumed(FixedLengthRecordDataset(paths[::-1], 2), state)
    with pytest.raises(InvalidArgumentError, match=r"FixedLengthRecordDataset.*record_bytes"):
        resumed(FixedLengthRecordDataset(paths, 1), state)


def test_an_unseeded_listing_goes_on_in_its_order(write, tmp_path):
    for number in range(9):
        write(b"%d.0\n%d.1" % (number, number))
    first, second = (TextLineDataset(list_files(tmp_path / "*")).repeat(2) for _ in range(2))
    iterator = iter(first)
    for _ in range(5):
        next(iterator)
    assert list(resumed(second, iterator.state_dict())) == list(iterator)


@pytest.mark.parametrize("done", [1, 700])
@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("is_text", [True, False], ids=["text", "records"])
def test_a_file_that_has_changed_is_refused_and_one_that_has_grown_is_not(
    is_text, compression, done, tmp_path
):
    def store(numbers, width=6):
        rows = [b"%0*d" % (width, number) for number in numbers]
        content = b"\n".join(rows) if is_text else framed(*rows)
        (tmp_path / "file").write_bytes(COMPRESS[compression](content))

    source = TextLineDataset if is_text else TFRecordDataset
    dataset = source(tmp_path / "file", compression, 4096).map(int).ignore_errors()
    store(range(800))
    state = state_after(dataset, done)
    for changed in [(range(800, 0, -1),), (range(800), 9), (range(1, 800),)]:
        store(*changed)
        iterator = resumed(dataset, state)
        with pytest.raises(DataLossError):
            next(iterator)
    store(range(900))
    assert list(resumed(dataset, iterator.state_dict())) == list(range(done, 900))


@needs_signals
def test_ctrl_c_at_any_moment_loses_no_record():
    output = run_script(
        """
        import random, signal
        from cachecore import data

        def interrupt(number, frame):
            if is_reading:
                raise KeyboardInterrupt

        names = [f"{index}.tfrecord" for index in range(40)]
        for index, name in enumerate(names):
            with data.io.TFRecordWriter(name) as writer:
                writer.write(f"{2 * index}"), writer.write(f"{2 * index + 1}")
        dataset = data.TFRecordDataset(names).map(int)
        signal.signal(signal.SIGALRM, interrupt)
        choose, interrupts, is_reading = random.Random(0), 0, False
        while interrupts < 150:
            iterator, found = iter(dataset), []
            try:
                is_reading = True
                signal.setitimer(signal.ITIMER_REAL, choose.uniform(1e-5, 1e-3))
                found.extend(iterator)
                is_reading = False
            except KeyboardInterrupt:
                is_reading, interrupts = False, interrupts + 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            if interrupts % 2:
                state, iterator = iterator.state_dict(), iter(dataset)
                iterator.load_state_dict(state)
            assert found + list(iterator) == list(range(80))
        print("whole")
    """,
        quiet=False,
    )
    assert output.split() == ["whole"]
