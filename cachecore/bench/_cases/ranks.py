"""What feeds a language model on many ranks: packing, tar shards, awaited calls, other worlds."""

import asyncio
import functools
import io
import itertools
import json
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from cachecore.bench._cases.training import _timed
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, alternate_briefly, require
from cachecore.data import AUTOTUNE, Dataset

Start = Callable[[], Iterable[Any]]

_OURS = "Dataset"
_GATHER = "asyncio.gather"
_ROW, _LEAST_FULL = 512, 0.95


def _packing(settings: Settings) -> list[Row]:
    """Sequence n is made of the number n, from 1, so that the rows show what became of each."""
    lengths = np.random.default_rng(0).integers(1, 201, settings.many // 50)
    sequences = [{"tokens": np.full(size, n, np.int32)} for n, size in enumerate(lengths, 1)]

    def share_filled(name: str, start: Start) -> float:
        tokens = np.stack([row["tokens"] for row in start()])
        require(np.array_equal(np.bincount(tokens.ravel())[1:], lengths), name, "lost tokens")
        return float(lengths.sum() / tokens.size)

    def contender(name: str, role: Role, start: Start, note: str) -> Contender:
        return replace(_timed(name, role, start, len(lengths)), check=lambda: note)

    ours = Dataset.from_iterable(sequences).pack(_ROW, split=False).as_numpy_iterator
    filled = share_filled(_OURS, ours)
    require(filled > _LEAST_FULL, _OURS, f"filled only {filled:.1%} of its rows")
    contenders = [contender(_OURS, Role.OURS, ours, f"{filled:.1%} full")]
    if "grain" in settings.packages:
        grain = import_module("grain")
        source = grain.MapDataset.source(sequences).to_iter_dataset(grain.ReadOptions(0, 0))
        candidates = []
        for bins in (16, 32, 64, 128, 256):  # The fastest number that fills the rows as well.
            theirs = grain.experimental.FirstFitPackIterDataset(
                source, length_struct={"tokens": _ROW}, num_packing_bins=bins, shuffle_bins=False
            )
            if (filled := share_filled("grain", theirs.__iter__)) > _LEAST_FULL:
                note = f"{bins} bins, {filled:.1%} full"
                candidates.append(contender("grain", Role.PEER, theirs.__iter__, note))
        contenders.append(min(candidates, key=lambda each: each.trial()[0]))
    return alternate_briefly(contenders, settings)


def _tar(settings: Settings) -> list[Row]:
    """The headers are plain ones, which the peer reads faster than the pax ones that it writes."""
    count, rng = settings.many // 200, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "shard.tar"))
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
            for number, extension in itertools.product(range(count // 2), ["jpg", "txt"]):
                member = tarfile.TarInfo(f"{number:06d}.{extension}")
                member.size, last = 10_000, rng.bytes(10_000)
                archive.addfile(member, io.BytesIO(last))
        # What `WebDataset` runs, without the layers around it.
        theirs = import_module("webdataset.tariterators").tarfile_samples
        starts: list[tuple[str, Role, Start]] = [
            (_OURS, Role.OURS, Dataset.from_tar(path).as_numpy_iterator),
            ("webdataset", Role.PEER, functools.partial(theirs, [{"url": path}])),
        ]
        for name, _, start in starts:
            [(found, sample)] = deque(enumerate(start(), 1), maxlen=1)
            require(found == count // 2 and sample["txt"] == last, name, "gave wrong samples")
        return alternate_briefly(
            [_timed(name, role, start, count) for name, role, start in starts], settings
        )


def _awaited(settings: Settings) -> list[Row]:
    count, at_once = settings.many // 500, 200

    async def call(number: int) -> int:
        await asyncio.sleep(0.05)
        return number

    async def gather() -> list[int]:
        semaphore = asyncio.Semaphore(at_once)

        async def limited(number: int) -> int:
            async with semaphore:
                return await call(number)

        return await asyncio.gather(*map(limited, range(count)))

    starts: list[tuple[str, Role, Start]] = [
        (_OURS, Role.OURS, Dataset.range(count).map(call, at_once).as_numpy_iterator),
        (_GATHER, Role.PEER, lambda: asyncio.run(gather())),
    ]
    for name, _, start in starts:
        require(list(start()) == list(range(count)), name, "gave wrong results")
    return alternate_briefly(
        [_timed(name, role, start, count) for name, role, start in starts], settings
    )


def _other_world(settings: Settings) -> list[Row]:
    """Two ranks take a million elements, and three go on. Threads are ahead in both worlds."""
    total, size, rows = 2 * settings.many, 100, []
    sources: dict[str, Callable[[], Dataset]] = {
        "index path": lambda: Dataset.range(total).shuffle(10_000),
        "stream": lambda: Dataset.from_generator(range, args=[total]).shuffle(10_000),
    }
    for name, source in sources.items():
        calls: list[int] = []

        def call(number: int, calls: list[int] = calls) -> int:
            calls.append(number)
            return number

        def start(world: int, rank: int, source: Callable[[], Dataset] = source) -> Any:
            shard = source().shard(world, rank, drop_remainder=True)
            return iter(shard.map(call, 2).batch(size).prefetch(AUTOTUNE))

        order = np.fromiter(source().shard(1, 0).take(settings.many + 3 * size), np.int64)
        with start(2, 1) as iterator:
            deque(itertools.islice(iterator, settings.many // 2 // size), maxlen=0)
            stored = json.dumps(iterator.state_dict())
        calls.clear()
        for rank in range(3):
            with start(3, rank) as iterator:
                iterator.load_state_dict(json.loads(stored))
                is_right = np.array_equal(next(iterator), order[settings.many + rank :: 3])
            require(is_right, name, "resumed with other elements")
        rows.append(Row(name, Role.OURS, [int(np.isin(calls, order[: settings.many]).sum())]))
    return rows


CASES = [
    Case(
        "pack",
        "lengths 1 to 200 packed whole into 512, over 95% full, per sequence",
        _packing,
        [Target(Kind.SPEED, 3, "grain")],
    ),
    Case(
        "tar-shards",
        "from_tar of 10 KB members, per member",
        _tar,
        [Target(Kind.SPEED, 3, "webdataset")],
        needs=["webdataset"],
    ),
    Case(
        "async-map",
        "2,000 awaited calls of 50 ms, 200 at once, per call",
        _awaited,
        [Target(Kind.COST, 1.2, _GATHER)],
    ),
    Case(
        "other-world",
        "calls repeated when 3 ranks resume after a million elements of 2",
        _other_world,
        [Target(Kind.AT_MOST, 0)],
        Unit.BUILDS,
    ),
]
