"""What a training loop asks of Dataset: arrays in memory, resuming, and AUTOTUNE."""

import itertools
import json
import os
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

import numpy as np

from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, alternate_briefly, require, time_drain
from cachecore.data import AUTOTUNE, Dataset

_OURS = "Dataset"
_NUMPY = "NumPy loop"
_TF_DATA = "tf.data"
_AUTOTUNE = "AUTOTUNE"
_BATCH = 128


def _timed(name: str, role: Role, start: Callable[[], Iterable[Any]], count: int) -> Contender:
    return Contender(name, role, lambda: (time_drain(start), count))


def _shuffled_batches(columns: dict[str, Any], settings: Settings) -> list[Row]:
    """Each contender makes a pass over the columns. The one called "row" numbers the rows."""
    count, generator = len(columns["row"]), np.random.default_rng(0)

    def numpy_loop() -> Iterator[Any]:
        order = generator.permutation(count)
        for first in range(0, count, _BATCH):
            rows = order[first : first + _BATCH]
            # `take` is the quicker of NumPy's two ways to gather rows.
            yield {name: column.take(rows, axis=0) for name, column in columns.items()}

    ours = Dataset.from_tensor_slices(columns).shuffle(count).batch(_BATCH)
    starts = [(_OURS, Role.OURS, ours.as_numpy_iterator), (_NUMPY, Role.REFERENCE, numpy_loop)]
    if "tensorflow" in settings.packages:
        theirs = import_module("tensorflow").data.Dataset.from_tensor_slices(columns)
        theirs = theirs.shuffle(count).batch(_BATCH).prefetch(AUTOTUNE)
        starts.append((_TF_DATA, Role.PEER, theirs.as_numpy_iterator))
    for name, _, start in starts:
        batches = list(start())
        order = np.concatenate([batch["row"] for batch in batches])
        is_shuffled = np.array_equal(np.sort(order), columns["row"]) and (np.diff(order) < 0).any()
        is_whole = all(
            np.array_equal(np.concatenate([batch[key] for batch in batches]), column[order])
            for key, column in columns.items()
        )
        require(bool(is_shuffled) and is_whole, name, "gave wrong batches")
    contenders = [_timed(name, role, start, count) for name, role, start in starts]
    return alternate_briefly(contenders, settings)


def _images(settings: Settings) -> list[Row]:
    images = np.random.default_rng(0).integers(256, size=(60_000, 28, 28), dtype=np.uint8)
    return _shuffled_batches({"image": images, "row": np.arange(len(images))}, settings)


def _columns(settings: Settings) -> list[Row]:
    values = np.random.default_rng(0).random((19, 60_000), np.float32)
    columns = {f"feature {number}": column for number, column in enumerate(values)}
    return _shuffled_batches({**columns, "row": np.arange(values.shape[1])}, settings)


def _resume() -> tuple[int, int]:
    """The bytes of the state after 128,000 elements, and the calls that resuming repeats."""
    calls: list[int] = []

    def call(number: int) -> int:
        calls.append(number)
        return number

    def start() -> Any:
        return iter(Dataset.range(50_000).shuffle(10_000).repeat().map(call).batch(_BATCH))

    first, second = start(), start()
    deque(itertools.islice(first, 128_000 // _BATCH), maxlen=0)
    stored = json.dumps(first.state_dict())
    expected = [batch.tolist() for batch in itertools.islice(first, 200)]
    calls.clear()
    second.load_state_dict(json.loads(stored))
    found = [batch.tolist() for batch in itertools.islice(second, 200)]
    require(found == expected, _OURS, "resumed with other elements")
    return len(stored.encode()), len(calls) - 200 * _BATCH


def _state_size(settings: Settings) -> list[Row]:
    size, repeated = _resume()
    require(repeated == 0, _OURS, f"repeated {repeated} calls of the map")
    return [Row(_OURS, Role.OURS, [size], "no call of the map was repeated")]


def _state_memory(settings: Settings) -> list[Row]:
    """The peak while a state is taken, beyond what the buffer holds, as a multiple of that."""
    rows, total = [], 200 * settings.many  # 200 MB
    kinds: list[tuple[str, int, Callable[[int], Any]]] = [
        ("images", 150_000, lambda size: np.ones(size, np.uint8)),
        ("records of 1 KB", 1000, os.urandom),
    ]
    for name, size, make in kinds:
        count = max(total // size, 100)
        dataset = Dataset.from_tensors(size).repeat(count).map(make)
        tracemalloc.start()
        try:
            iterator = iter(dataset.shuffle(count))
            next(iterator)
            held = tracemalloc.get_traced_memory()[0]
            state = iterator.state_dict()
            more = tracemalloc.get_traced_memory()[1] - held
        finally:
            tracemalloc.stop()
        iterator.load_state_dict(state)
        require(sum(1 for _ in iterator) == count - 1, name, "resumed with other elements")
        rows.append(Row(name, Role.OURS, [more / held]))
    return rows


def _wait(value: int) -> int:
    time.sleep(0.005)
    return value


def _spin(value: int) -> int:
    total = 0
    for step in range(2000):
        total = (total * 31 + step) % 1009
    return value


def _tuned(
    function: Callable[[int], int], count: int, fixed: Iterable[int], settings: Settings
) -> list[Row]:
    """Every pass starts a new iterator, so the time that tuning takes is in the figure."""
    contenders = []
    for calls in (AUTOTUNE, *fixed):
        dataset = Dataset.range(count).map(function, num_parallel_calls=calls)
        name = _AUTOTUNE if calls == AUTOTUNE else f"{calls} thread{'s' * (calls > 1)}"
        require(list(dataset.take(16)) == list(range(16)), name, "gave wrong elements")
        role = Role.OURS if calls == AUTOTUNE else Role.PEER
        contenders.append(_timed(name, role, dataset.as_numpy_iterator, count))
    return alternate_briefly(contenders, settings)


CASES = [
    Case(
        "shuffle-images",
        "60,000 images of 28×28 shuffled and batched, per image",  # noqa: RUF001
        _images,
        [Target(Kind.COST, 1.5, _NUMPY)],
    ),
    Case(
        "shuffle-columns",
        "a dict of 20 columns shuffled and batched, per row",
        _columns,
        [Target(Kind.SPEED, 10, _TF_DATA)],
        needs=["tensorflow"],
    ),
    Case(
        "resume",
        "the state after 128,000 shuffled and mapped elements, as JSON",
        _state_size,
        [Target(Kind.AT_MOST, 4096)],
        Unit.BYTES,
    ),
    Case(
        "state-memory",
        "memory to save a shuffle buffer of 200 MB, as a multiple of it",
        _state_memory,
        [Target(Kind.AT_MOST, 1.7)],
        Unit.GROWTH,
    ),
    Case(
        "autotune-wait",
        "1,000 waits of 5 ms with AUTOTUNE, per element",
        lambda settings: _tuned(_wait, 1000, [16], settings),
        [Target(Kind.SPEED, 0.8, "16 threads")],
    ),
    Case(
        "autotune-gil",
        "2,000 calls that hold the GIL with AUTOTUNE, per element",
        lambda settings: _tuned(_spin, 2000, [1, 2, 4], settings),
        [Target(Kind.SPEED, 0.9)],
    ),
]
