"""States outlive their process, and their release.

Each file in `fixtures/states` has, for each of `stored_pipelines()`, a state and the elements that
followed it. Never rewrite one: for a new stage or version, store `record()` in a new file.
"""

import datetime
import itertools
import json
import subprocess
import sys
import textwrap
from pathlib import PurePosixPath
from types import SimpleNamespace

import numpy as np
import pytest
from dataset.resuming.random_pipelines import (
    CACHES,
    FILE_NUMBERS,
    Counting,
    accumulate,
    digest,
    digest_all,
)
from support import FIXTURES, child_environment

from cachecore.data import Dataset, Options
from cachecore.data._iterators import fingerprint

STORED = {
    f"{path.stem}: {name}": entry
    for path in sorted((FIXTURES / "states").glob("*.json"))
    for name, entry in json.loads(path.read_text(encoding="utf-8")).items()
}


def stored_pipelines():
    numbers = Dataset.range(30)
    rows = Dataset.from_tensor_slices(np.arange(60).reshape(30, 2))
    inner = Dataset.range(3).shuffle(3)
    mixed = Dataset.choose_from_datasets([inner, numbers], Dataset.range(2).repeat(20), False)
    return {
        "indices": Dataset.zip(rows, numbers).shuffle(9).repeat(2).shard(2, 1).batch(2),
        "shuffled twice": numbers.shuffle(30).repeat(2).shuffle(5).skip(1).take(20),
        "read again": numbers.shuffle(9).map(abs, 2).filter(bool).prefetch(3),
        "read ahead": rows.map(np.negative).shuffle(4).map(abs, 2).prefetch(2),
        "random_map": numbers.random_map(lambda x, rng: x + rng.integers(99), None, 2).enumerate(),
        "scan": numbers.scan(np.zeros(1, int), accumulate).unique().take_while(lambda x: x < 300),
        "batches": numbers.map_and_batch(abs, 4, num_parallel_calls=2).unbatch().padded_batch(1),
        "interleave": rows.interleave(lambda row: numbers.take(row[0] % 5).shuffle(3), None, 2, 2),
        "prebuilt inner": Dataset.range(6).flat_map(lambda _: inner),
        "group_by_window": numbers.group_by_window(lambda x: x % 3, lambda _, w: w, 4),
        "cache": Dataset.from_iterable(Dataset.range(4).shuffle(4)).cache().repeat(3),
        "sources": Dataset.from_tensors(7)
        .concatenate(
            Dataset.zip(Dataset.from_generator(Counting, args=[9]), numbers).map(digest_all)
        )
        .ignore_errors(),
        "long buffer": Dataset.range(140).map(np.atleast_1d).shuffle(130),
        "generator": Dataset.from_generator(range, args=[9]),
        "windows": Dataset.counter(1, 2)
        .take(60)
        .window(2, 3)
        .map(lambda window: np.array(list(window)))
        .rebatch([3, 1])
        .batch(2, collate_fn=np.concatenate),
        "buckets": numbers.map(lambda x: np.arange(x % 4)).bucket_by_sequence_length(
            len, [2], [2, 3]
        ),
        "samplers": Dataset.sample_from_datasets(
            [Dataset.random().take(20).map(digest), mixed], [1, 2]
        )
        .rejection_resample(lambda x: x % 2, [1, 2])
        .shard(2, 1, drop_remainder=True),
        "cache file": numbers.shuffle(9)
        .cache(f"{CACHES.name}/{next(FILE_NUMBERS)}")
        .with_options(Options()),
        "pack": numbers.map(lambda x: np.arange(x % 7) + x)
        .pack(9, split=False)
        .map(lambda row: row["tokens"])
        .pack(7)
        .shard(2, 1, drop_remainder=True)
        .prefetch(2),
    }


def record():
    entries = {}
    for name, dataset in stored_pipelines().items():
        iterator = iter(dataset)
        assert len(list(itertools.islice(iterator, 5))) == 5
        entries[name] = {"state": iterator.state_dict(), "rest": list(map(digest, iterator))}
    return entries


def test_every_pipeline_has_a_stored_state():
    assert {key.split(": ")[1] for key in STORED} == set(stored_pipelines())


@pytest.mark.parametrize("key", STORED)
def test_stored_state_gives_the_stored_elements(key):
    iterator = iter(stored_pipelines()[key.split(": ")[1]])
    iterator.load_state_dict(STORED[key]["state"])
    assert list(map(digest, iterator)) == STORED[key]["rest"]


TRAINER = """
    import json, os, sys
    import numpy as np
    from cachecore.data import Dataset

    path, threads = sys.argv[1], int(sys.argv[2])
    dataset = (
        Dataset.from_tensor_slices(np.arange(300.0))
        .shuffle(300, seed=1)
        .random_map(lambda x, rng: x + rng.normal(), 2, threads)
        .shuffle(16, seed=3)
        .batch(10)
        .prefetch(threads)
    )
    weight, first_epoch, state = 0.0, 0, None
    if os.path.exists(path):
        with open(path) as file:
            weight, first_epoch, state = json.load(file)
    for epoch in range(first_epoch, 3):
        iterator = dataset.make_iterator(epoch=epoch)
        if state and epoch == first_epoch:
            iterator.load_state_dict(state)
        for step, batch in enumerate(iterator):
            weight = 0.99 * weight + float(batch @ np.arange(10))
            if step % 7 == 0:
                with open(path + ".new", "w") as file:
                    json.dump([weight, epoch, iterator.state_dict()], file)
                os.replace(path + ".new", path)
            print(weight, flush=True)
            sys.stdin.readline()
"""


def test_trainer_that_is_killed_twice_ends_with_the_same_weight(tmp_path):
    def train(checkpoint, threads, steps=None):
        command = [sys.executable, "-c", textwrap.dedent(TRAINER), tmp_path / checkpoint, threads]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=child_environment(), cwd=tmp_path, **pipes) as process:
            if steps is None:
                return process.communicate("", timeout=60)[0].split()
            print("\n" * (steps - 2), file=process.stdin, flush=True)
            weights = [process.stdout.readline().strip() for _ in range(steps)]
            process.kill()
            return weights

    whole = train("whole", "1")
    assert len(whole) == 90
    assert train("cut", "4", 41) == whole[:41]
    assert train("cut", "2", 20) == whole[38:58]
    assert train("cut", "3") == whole[53:]


def fingerprinted():
    return [
        *(None, True, -1, 2**70, 0.5, "é", "x" * 10**5, b"bytes", np.float32(2), np.arange(10**4)),
        *(np.eye(3)[:, 1], np.array(["a", 1], object), (1, [2]), {"a": {1, 2}}, list(range(999))),
        *(PurePosixPath("a/b"), datetime.date(2020, 1, 2), SimpleNamespace(x=1, _y=object())),
    ]


def test_fingerprints_stay_the_same_since_states_hold_them():
    stored = json.loads((FIXTURES / "states" / "parts" / "fingerprints.json").read_text("utf-8"))
    assert list(map(fingerprint, fingerprinted())) == stored and len(set(stored)) == len(stored)
