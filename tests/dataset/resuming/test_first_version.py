"""What version 0.1 stored of pipelines whose states or defaults have changed since.

That release wrote the two files named `version-1-changed` in `fixtures/states/changed` from
`record()`, in an empty folder. Never rewrite them.
"""

import gzip
import itertools
import json
import pickle
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, pulls
from dataset.resuming.random_pipelines import Counting
from support import FIXTURES

from cachecore import data
from cachecore.data import AUTOTUNE, Dataset, Iterator
from cachecore.data._handoff.splitting import share_of
from cachecore.errors import DataLossError

FOLDER = FIXTURES / "states" / "changed"
POOL = ThreadPoolExecutor(2)
NUMBERS = Dataset.range(40)


def lines(*names, **options):
    text = "".join(f"{n}\r\n" if n % 3 else f"{n}\n" for n in range(3000)).encode()
    for name in names:
        Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    return data.TextLineDataset(names, buffer_size=4096, **options).map(int)


def records():
    with data.io.TFRecordWriter("records") as writer:
        for number in range(40):
            writer.write(str(number))
    return data.TFRecordDataset("records").map(int)


def coin():
    sides = [Dataset.from_tensors(side).repeat() for side in (0, 1)]
    return Dataset.sample_from_datasets(sides).take(12)


def worker(dataset):
    return Dataset._from_stage(share_of(dataset._stage, 1, 2, lambda *_: None))


def parquet():
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pa.table({"x": range(40)}), "rows.parquet", row_group_size=4)
    files = pytest.importorskip("pyarrow.dataset").dataset("rows.parquet")
    return Dataset.from_arrow(files).map(lambda row: row["x"])


def hugging_face():
    rows = pytest.importorskip("datasets").Dataset.from_dict({"x": list(range(40))})
    return Dataset.from_iterable(rows.to_iterable_dataset(4)).map(lambda row: row["x"])


def held():
    return NUMBERS.map(abs).shuffle(8)


PIPELINES = {
    "results ahead": lambda: held().batch(2).map(np.sum).prefetch(3),
    "results of threads": lambda: held().repeat(2).map(np.negative, 3),
    "results of an executor": lambda: held().map(np.negative, 2, executor=POOL, chunk_size=2),
    "results in a batch": lambda: held().map_and_batch(abs, 3, num_parallel_calls=2).map(np.sum),
    "results of a sequence": lambda: (
        Dataset.from_sequence(range(40), num_parallel_calls=2).shuffle(9).shuffle(5)
    ),
    "results of a source": lambda: Dataset.from_generator(Counting, args=[30]).map(abs, 2),
    "unseeded shard": lambda: NUMBERS.shuffle(40).shard(3, 1).repeat(2),
    "unseeded even shard": lambda: held().shard(3, 1, drop_remainder=True).repeat(2),
    "default cycle": lambda: NUMBERS.interleave(lambda x: Dataset.range(x, x + 3)).shard(2, 0),
    "unseeded sampler": lambda: coin().repeat(3).prefetch(2),
    "unseeded random": lambda: Dataset.random().take(8).repeat(3),
    "cached shuffle": lambda: NUMBERS.take(6).shuffle(6).repeat(2).cache().repeat(2),
    "generator": lambda: Dataset.from_generator(range, args=[30]).prefetch(2),
    "text": lambda: lines("a.txt").skip(2970),
    "encoded text": lambda: lines("a.gz", compression_type="GZIP", encoding="utf-8").skip(2970),
    "texts": lambda: lines("a.txt", "b.txt", num_parallel_reads=AUTOTUNE).shard(99, 7),
    "records": lambda: records().shuffle(4).map(abs, 2),
    "worker": lambda: worker(held().map(np.negative, 2).batch(2).map(np.sum).prefetch(2)),
    "worker of a generator": lambda: worker(
        Dataset.from_generator(range, args=[60]).filter(bool).map(abs).batch(2).map(np.sum)
    ),
    "parquet": parquet,
    "hugging face": hugging_face,
}
PICKLED = {
    "unseeded shard": lambda: NUMBERS.shuffle(40).shard(3, 1).repeat(2),
    "default cycle": lambda: NUMBERS.take(9).interleave(Dataset.range).shard(2, 0),
    "unseeded sampler": lambda: coin().repeat(2),
    "generator": lambda: Dataset.from_generator(range, args=[9]).shuffle(4).cache().repeat(2),
}


def of_dead_worker(*lost):
    return NUMBERS.take(12).map(abs).shuffle(2, 1).map(FailAt(*lost, error=BrokenExecutor), 4)


def cut(dataset, count, epoch=None):
    iterator = Iterator(dataset, epoch=epoch)
    assert len(list(itertools.islice(iterator, count))) == count
    time.sleep(0.2)  # for the threads to read ahead
    return {"state": iterator.state_dict(), "rest": list(map(int, iterator))}


def record():
    states = {
        f"{name}, epoch {epoch}": cut(build(), 5, epoch)
        for name, build in PIPELINES.items()
        for epoch in (None, 2)
    }
    Path("version-1-changed.json").write_text(json.dumps(states) + "\n")
    datasets = {name: build() for name, build in PICKLED.items()}
    pickles = {name: (pickle.dumps(each), list(each)) for name, each in datasets.items()}
    with iter(of_dead_worker(4, 5)) as iterator:
        next(iterator)
        time.sleep(0.2)
        pickles["dead worker"] = iterator.state_dict()
    Path("version-1-changed.pickle").write_bytes(pickle.dumps(pickles))


@pytest.mark.parametrize("name", PIPELINES)
def test_state_gives_the_elements_that_followed_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    states = json.loads((FOLDER / "version-1-changed.json").read_text("utf-8"))
    for stored in (states[f"{name}, epoch {epoch}"] for epoch in (None, 2)):
        assert stored["state"]["version"] == 1
        with iter(PIPELINES[name]()) as first, iter(PIPELINES[name]()) as second:
            first.load_state_dict(stored["state"])
            found = [next(first), next(first)]
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            assert [*found, *first] == [*found, *second] == stored["rest"]


@pytest.mark.parametrize("name", PICKLED)
def test_pickle_gives_the_elements_of_its_original(name):
    pickled, elements = pickle.loads((FOLDER / "version-1-changed.pickle").read_bytes())[name]
    assert list(pickle.loads(pickled)) == elements


def test_elements_that_a_state_lost_to_a_dead_worker_are_errors_and_the_rest_follow():
    state = pickle.loads((FOLDER / "version-1-changed.pickle").read_bytes())["dead worker"]
    expected = [DataLossError if x in (4, 5) else x for x in of_dead_worker()][1:]
    with iter(of_dead_worker()) as iterator:
        iterator.load_state_dict(state)
        assert pulls(iterator) == expected
