"""Reading files: TFRecords, text lines and JPEGs, from the page cache."""

import functools
import itertools
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from cachecore import data
from cachecore.bench._environment import LINUX, resident_bytes
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, Trial, alternate_briefly, require
from cachecore.data._parallel.processors import processors

_OURS = "Dataset"
_TF = "tf.data"
_BATCH = 256


def _at_its_best(name: str, role: Role, trials: Mapping[str, Trial]) -> Contender:
    """The contender in the fastest of its settings, which its note names."""
    times = {label: trial()[0] for label, trial in trials.items()}
    finalists = sorted(times, key=times.__getitem__)[:2]
    best = min(finalists, key=lambda label: min(times[label], trials[label]()[0]))
    return Contender(name, role, trials[best], lambda: best)


# Records and lines. Both libraries run the same program, which gets `data`, `io`, the
# `num_parallel_calls` of its map and a path.

Program = Callable[[Any, Any, int | None, str], Any]


def _features(io: Any) -> dict[str, Any]:
    return {
        "id": io.FixedLenFeature([], "int64"),
        "tokens": io.FixedLenFeature([8], "int64"),
        "values": io.FixedLenFeature([16], "float32"),
        "text": io.FixedLenFeature([], "string"),
    }


def _batch_then_parse(data: Any, io: Any, calls: int | None, path: str) -> Any:
    features = _features(io)
    batches = data.TFRecordDataset(path).batch(_BATCH)
    return batches.map(lambda it: io.parse_example(it, features), calls)


def _parse_then_batch(data: Any, io: Any, calls: int | None, path: str) -> Any:
    def parse(record: Any) -> Any:
        # Made for each record, as most programs do. That is free for tf.data, which traces it once.
        return io.parse_single_example(record, _features(io))

    return data.TFRecordDataset(path).map(parse, calls).batch(_BATCH)


def _batch_lines(data: Any, io: Any, calls: int | None, path: str) -> Any:
    return data.TextLineDataset(path).batch(_BATCH)


def _write_records(path: Path, count: int, compression: str = "") -> None:
    rng = np.random.default_rng(0)
    rows = (
        {"id": n, "tokens": rng.integers(30_000, size=8), "values": rng.random(16), "text": f"#{n}"}
        for n in range(1000)
    )
    with data.io.TFRecordWriter(path, compression) as writer:
        for record in itertools.islice(
            itertools.cycle(map(data.io.serialize_example, rows)), count
        ):
            writer.write(record)


def _write_lines(path: Path, count: int) -> None:
    with path.open("wb") as file:
        file.writelines(b"%d,%s\n" % (n, b"some words " * (n % 9)) for n in range(count))


def _summary(batches: Iterable[Any]) -> tuple[int, Any]:
    """The number of batches, and the last."""
    [(count, last)] = deque(enumerate(batches, 1), maxlen=1)
    if isinstance(last, dict):
        return count, {name: values.tolist() for name, values in last.items()}
    return count, last.tolist()


def _against_tensorflow(
    program: Program, write: Callable[[Path, int], None], share: int, settings: Settings
) -> list[Row]:
    count = settings.many // share
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "file"), count)
        ours = program(data, data.io, None, str(path))
        expected = _summary(ours)
        require(expected[0] == -(-count // _BATCH), _OURS, "lost elements")

        def trial(name: str, dataset: Any) -> Trial:
            def run() -> tuple[int, int]:
                began = time.perf_counter_ns()
                summary = _summary(dataset.as_numpy_iterator())
                elapsed = time.perf_counter_ns() - began
                require(summary == expected, name, "gave wrong elements")
                return elapsed, count

            return run

        contenders = [Contender(_OURS, Role.OURS, trial(_OURS, ours))]
        if "tensorflow" in settings.packages:
            tf = import_module("tensorflow")
            plain = program(tf.data, tf.io, None, str(path))
            tuned = program(tf.data, tf.io, tf.data.AUTOTUNE, str(path))
            datasets = {"sequential": plain, "AUTOTUNE": tuned.prefetch(tf.data.AUTOTUNE)}
            trials = {label: trial(_TF, dataset) for label, dataset in datasets.items()}
            contenders.append(_at_its_best(_TF, Role.PEER, trials))
        return alternate_briefly(contenders, settings)


def _memory(settings: Settings) -> list[Row]:
    def peak(dataset: data.Dataset) -> int:
        return max(resident_bytes() for _ in dataset)

    def records(compression: str, path: Path, count: int) -> data.Dataset:
        _write_records(path, count, compression)
        batches = data.TFRecordDataset(path, compression).batch(_BATCH)
        return batches.map(functools.partial(data.io.parse_example, features=_features(data.io)))

    def lines(path: Path, count: int) -> data.Dataset:
        _write_lines(path, count)
        return data.TextLineDataset(path).batch(_BATCH)

    sources: dict[str, Callable[[Path, int], data.Dataset]] = {
        "TFRecordDataset": functools.partial(records, ""),
        "with GZIP": functools.partial(records, "GZIP"),
        "TextLineDataset": lines,
    }
    few, many, rows = settings.many // 10, settings.many, []
    with tempfile.TemporaryDirectory() as folder:
        for name, source in sources.items():
            small, large = (source(Path(folder, str(count)), count) for count in (few, many))
            before = peak(small)
            rows.append(Row(name, Role.OURS, [(peak(large) - before) / (many - few)]))
    return rows


# JPEG files

_IMAGES_PER_BATCH = 32
_HEIGHT, _WIDTH, _CROP = 375, 500, 224


@dataclass(frozen=True)
class _Photos:
    """Images, each read, decoded, cropped and perhaps flipped when it is asked for."""

    paths: Sequence[str]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        top, left = index * 7 % (_HEIGHT - _CROP), index * 13 % (_WIDTH - _CROP)
        pillow = import_module("PIL.Image")
        with pillow.open(self.paths[index % len(self.paths)]) as image:
            cropped = image.crop((left, top, left + _CROP, top + _CROP))
        return np.array(cropped.transpose(pillow.FLIP_LEFT_RIGHT) if index % 2 else cropped)


def _write_photos(folder: str, count: int) -> Iterator[str]:
    """Smooth shapes with some grain, which compress about as photographs do."""
    pillow, rng = import_module("PIL.Image"), np.random.default_rng(0)
    for index in range(count):
        shapes = pillow.fromarray(rng.integers(230, size=(15, 20, 3), dtype=np.uint8))
        smooth = np.asarray(shapes.resize((_WIDTH, _HEIGHT)))
        grainy = smooth.clip(max=230) + rng.integers(25, size=smooth.shape, dtype=np.uint8)
        pillow.fromarray(grainy).save(path := f"{folder}/{index}.jpg", quality=90)
        yield path


# For each setting of a library, a function that starts a pass over the batches.
Loaders = dict[str, Callable[[], Iterable[Any]]]


def _worker_counts() -> list[int]:
    return [0, processors(), 2 * processors()]


def _our_loaders(photos: _Photos) -> Loaders:
    def start(threads: int) -> Iterable[Any]:
        indices = data.Dataset.range(len(photos))
        return indices.map(photos.__getitem__, threads or None).batch(_IMAGES_PER_BATCH)

    return {f"{n} threads": functools.partial(start, n) for n in _worker_counts()}


def _grain_loaders(photos: _Photos) -> Loaders:
    grain = import_module("grain")
    import_module("absl.flags").FLAGS.mark_as_parsed()  # its worker processes read some

    def start(threads: int, processes: int) -> Iterable[Any]:
        batches = grain.MapDataset.source(photos).batch(_IMAGES_PER_BATCH)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        workers = grain.MultiprocessingOptions(num_workers=processes)
        loader: Iterable[Any] = batches.to_iter_dataset(options).mp_prefetch(workers)
        return loader

    loaders: Loaders = {f"{n} threads": functools.partial(start, n, 0) for n in _worker_counts()}
    return loaders | {f"{processors()} processes": functools.partial(start, 0, processors())}


def _torch_loaders(photos: _Photos) -> Loaders:
    loader = import_module("torch.utils.data").DataLoader
    return {
        f"{n} processes": functools.partial(loader, photos, _IMAGES_PER_BATCH, num_workers=n)
        for n in _worker_counts()
    }


def _tensorflow_loaders(photos: _Photos) -> Loaders:
    """The same work in TensorFlow's own ops, which can decode just the part that is kept."""
    tf = import_module("tensorflow")
    paths = tf.constant(photos.paths)

    def load(index: Any) -> Any:
        index = tf.cast(index, tf.int32)
        window = [index * 7 % (_HEIGHT - _CROP), index * 13 % (_WIDTH - _CROP), _CROP, _CROP]
        content = tf.io.read_file(paths[index % len(photos.paths)])
        image = tf.io.decode_and_crop_jpeg(content, window, 3, dct_method="INTEGER_ACCURATE")
        return tf.cond(index % 2 == 1, lambda: tf.reverse(image, [1]), lambda: image)

    images = tf.data.Dataset.range(len(photos)).map(load, tf.data.AUTOTUNE)
    return {"AUTOTUNE": images.batch(_IMAGES_PER_BATCH).as_numpy_iterator}


def _jpeg(settings: Settings) -> list[Row]:
    # Workers finish in waves, so the time is taken over whole waves. The first ones are left out,
    # because a long epoch hides what it costs to start workers.
    wave = 2 * processors()
    timed = wave * max(1, settings.many // 60_000 // wave)
    with tempfile.TemporaryDirectory() as folder:
        paths = list(_write_photos(folder, _IMAGES_PER_BATCH))
        photos = _Photos(paths, (wave + timed) * _IMAGES_PER_BATCH)
        expected = photos[len(photos) - 1].astype(int)

        def run(name: str, start: Callable[[], Iterable[Any]]) -> tuple[int, int]:
            ends = [(time.perf_counter_ns(), np.asarray(batch)[-1].copy()) for batch in start()]
            # Decoders may round differently.
            is_right = len(ends) == wave + timed and np.abs(ends[-1][1] - expected).mean() < 1
            require(is_right, name, "gave wrong images")
            return ends[-1][0] - ends[wave - 1][0], timed * _IMAGES_PER_BATCH

        contenders = []
        for package, name, role, loaders in (
            (None, _OURS, Role.OURS, _our_loaders),
            ("grain", "grain", Role.PEER, _grain_loaders),
            ("torch", "DataLoader", Role.PEER, _torch_loaders),
            ("tensorflow", "tf.data, native ops", Role.REFERENCE, _tensorflow_loaders),
        ):
            if package is None or package in settings.packages:
                trials = {
                    label: functools.partial(run, name, start)
                    for label, start in loaders(photos).items()
                }
                contenders.append(_at_its_best(name, role, trials))
        return alternate_briefly(contenders, settings)


CASES = [
    Case(
        "records-batch",
        "TFRecordDataset.batch(256).map(parse_example), per record",
        functools.partial(_against_tensorflow, _batch_then_parse, _write_records, 10),
        [Target(Kind.SPEED, 2, _TF)],
    ),
    Case(
        "records-single",
        "map(parse_single_example).batch(256), per record",
        functools.partial(_against_tensorflow, _parse_then_batch, _write_records, 10),
        [Target(Kind.SPEED, 3, _TF)],
    ),
    Case(
        "text-lines",
        "TextLineDataset.batch(256), per line",
        functools.partial(_against_tensorflow, _batch_lines, _write_lines, 1),
        [Target(Kind.SPEED, 3, _TF)],
    ),
    Case(
        "jpeg-files",
        "read, decode, crop, flip and batch with Pillow, per image",
        _jpeg,
        [Target(Kind.SPEED, 1, "grain"), Target(Kind.SPEED, 1, "DataLoader")],
        needs=["pillow"],
    ),
    Case(
        "file-memory",
        "memory gained per element, in a file ten times as large",
        _memory,
        [Target(Kind.AT_MOST, 1)],  # a leak would cost at least a pointer for each
        Unit.BYTES,
        needs=[LINUX],
    ),
]
