"""Programs for tf.data, run unchanged on `cachecore.tf` and on TensorFlow's native ops."""

import functools
import tempfile
import time
import wave
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from cachecore.bench._cases.files import _HEIGHT, _WIDTH, _at_its_best, _write_photos
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._timing import Trial, alternate_briefly, require
from cachecore.data._parallel.processors import processors

_OURS = "cachecore.tf"
_TF = "tf.data"
_FILES = 32
_SIZE = 224


@dataclass(frozen=True)
class _Program:
    """`rows.map(function(tf)).batch(batch)`, where the rows are `prepare(folder)`, repeated."""

    prepare: Callable[[str], Any]
    function: Callable[[Any], Callable[..., Any]]
    share: int  # of `Settings.many`, for the number of elements
    batch: int
    is_same: Callable[[Any, Any], bool]  # for the last batches of two runs
    batches_first: bool = False


def _is_equal(ours: Any, theirs: Any) -> bool:
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


# Images


def _photos(folder: str) -> list[str]:
    return list(_write_photos(folder, _FILES))


def _finished(tf: Any, image: Any) -> Any:
    return tf.image.random_flip_left_right(tf.image.resize(image, [_SIZE, _SIZE])) / 255


def _whole_image(tf: Any) -> Callable[..., Any]:
    return lambda path: _finished(tf, tf.io.decode_jpeg(tf.io.read_file(path), 3))


def _cropped_image(tf: Any) -> Callable[..., Any]:
    def load(path: Any) -> Any:
        # From a tenth of the area to all of it, as for ImageNet.
        shares = tf.random.uniform([3])
        side = tf.sqrt(0.1 + 0.9 * shares[0])
        whole = tf.constant([_HEIGHT, _WIDTH], tf.float32)
        size = tf.floor(whole * side)
        window = tf.cast(tf.concat([(whole - size) * shares[1:], size], 0), tf.int32)
        return _finished(tf, tf.io.decode_and_crop_jpeg(tf.io.read_file(path), window, 3))

    return load


def _is_same_or_flipped(ours: Any, theirs: Any) -> bool:
    return ours.shape == theirs.shape and all(
        min(np.abs(one - other).max(), np.abs(one - other[:, ::-1]).max()) < 0.01
        for one, other in zip(ours, theirs, strict=True)
    )


def _is_as_bright(ours: Any, theirs: Any) -> bool:
    is_alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return is_alike and bool(abs(ours.mean() - theirs.mean()) < 0.02)


# Tables and small arrays


def _table(folder: str) -> list[str]:
    rng = np.random.default_rng(0)
    return [
        "{},{:.2f},{:.4f},{:.1f},{},city {},{}".format(
            n, *rng.normal(50, 20, 3), n % 90, n % 7, label
        )
        for n, label in enumerate(rng.choice(['"yes, twice"', "no", ""], 1000))
    ]


def _fields(tf: Any) -> Callable[..., Any]:
    return lambda line: tuple(tf.io.decode_csv(line, [0, 0.0, 0.0, 0.0, 0, "", "unknown"]))


def _digits(folder: str) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(1000, 28, 28), dtype=np.uint8), rng.integers(10, size=1000)


def _flattened(tf: Any) -> Callable[..., Any]:
    return lambda image, label: (tf.reshape(tf.cast(image, tf.float32), [784]), label)


# Sound


def _clips(folder: str) -> list[str]:
    """A second each, at 16 kHz."""
    rng, paths = np.random.default_rng(0), [f"{folder}/{n}.wav" for n in range(_FILES)]
    for path in paths:
        with wave.open(path, "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(rng.integers(-9000, 9000, 16_000).astype("<i2").tobytes())
    return paths


def _spectrogram(tf: Any) -> Callable[..., Any]:
    def load(path: Any) -> Any:
        audio, _ = tf.audio.decode_wav(tf.io.read_file(path), desired_channels=1)
        return tf.abs(tf.signal.stft(tf.squeeze(audio, -1), frame_length=255, frame_step=128))

    return load


def _is_close(ours: Any, theirs: Any) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-4)


def _pipelines(tf: Any, program: _Program, data: Any, count: int) -> dict[str, Any]:
    """The program in each setting that is raced, which are the same for both libraries."""

    def source() -> Any:
        return tf.data.Dataset.from_tensor_slices(data).repeat().take(count)

    def pipeline(calls: int | None) -> Any:
        function = program.function(tf)
        if program.batches_first:
            batches = source().batch(program.batch).map(function, calls)
        else:
            batches = source().map(function, calls).batch(program.batch)
        return batches.prefetch(tf.data.AUTOTUNE) if calls else batches

    settings = {"sequential": None, "AUTOTUNE": tf.data.AUTOTUNE}
    settings |= {f"{calls} calls": calls for calls in (processors(), 2 * processors())}
    pipelines = {label: pipeline(calls) for label, calls in settings.items()}
    if not program.batches_first:
        fused = tf.data.experimental.map_and_batch(
            program.function(tf), program.batch, num_parallel_calls=processors()
        )
        pipelines["map_and_batch"] = source().apply(fused).prefetch(tf.data.AUTOTUNE)
    return pipelines


def _measure(program: _Program, settings: Settings) -> list[Row]:
    batches = max(1, settings.many // program.share // program.batch)
    count = batches * program.batch
    libraries = {_OURS: (Role.OURS, import_module("cachecore.tf"))}
    if "tensorflow" in settings.packages:
        libraries[_TF] = Role.PEER, import_module("tensorflow")
    expected: list[Any] = []

    def trial(name: str, dataset: Any) -> Trial:
        def run() -> tuple[int, int]:
            began = time.perf_counter_ns()
            [(given, last)] = deque(enumerate(dataset.as_numpy_iterator(), 1), maxlen=1)
            elapsed = time.perf_counter_ns() - began
            expected[:] = expected or [last]
            require(
                given == batches and program.is_same(expected[0], last), name, "gave wrong elements"
            )
            return elapsed, count

        return run

    with tempfile.TemporaryDirectory() as folder:
        data, contenders = program.prepare(folder), []
        for name, (role, tf) in libraries.items():
            pipelines = _pipelines(tf, program, data, count)
            trials = {label: trial(name, dataset) for label, dataset in pipelines.items()}
            contenders.append(_at_its_best(name, role, trials))
        return alternate_briefly(contenders, settings)


def _case(name: str, title: str, speed: float, program: _Program, *needs: str) -> Case:
    measure = functools.partial(_measure, program)
    return Case(name, title, measure, [Target(Kind.SPEED, speed, _TF)], needs=needs)


CASES = [
    _case(
        "tf-images",
        "read, decode, resize, flip, scale and batch, per JPEG",
        1,
        _Program(_photos, _whole_image, 1500, 32, _is_same_or_flipped),
        *("simplejpeg", "pillow"),
    ),
    _case(
        "tf-crops",
        "the same with a random crop while decoding, per JPEG",
        1,
        _Program(_photos, _cropped_image, 1500, 32, _is_as_bright),
        *("simplejpeg", "pillow"),
    ),
    _case(
        "tf-csv",
        "map(decode_csv).batch(256), per line of 7 fields",
        2,
        _Program(_table, _fields, 50, 256, _is_equal),
    ),
    _case(
        "tf-csv-batch",
        "batch(256).map(decode_csv), per line of 7 fields",
        2,
        _Program(_table, _fields, 10, 256, _is_equal, batches_first=True),
    ),
    _case(
        "tf-cast",
        "cast, reshape and batch(256), per image of 28 by 28",
        2,
        _Program(_digits, _flattened, 50, 256, _is_equal),
    ),
    _case(
        "tf-audio",
        "read, decode_wav, stft, abs and batch, per second of sound",
        1,
        _Program(_clips, _spectrogram, 500, 32, _is_close),
    ),
]
