"""Other ways to run `function(0)` to `function(count - 1)` on threads, in order."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

EXECUTOR = "ThreadPoolExecutor.map"
IMAP = "ThreadPool.imap in chunks"
TORCHDATA = "torchdata"


@dataclass(frozen=True)
class Job:
    function: Callable[[Any], Any]
    workers: int | None = None  # None: on the caller's thread
    batch: int | None = None
    trivial: bool = False  # so cheap that a peer may hand its threads many elements at once


# From a job and a count, a function that starts the pipeline. Only starting and draining it are
# timed, so tf.data's tracing is not.
Pipeline = Callable[[Job, int], Callable[[], Iterable[Any]]]


def _stacked(elements: Iterator[Any], size: int | None) -> Iterator[Any]:
    if size is None:
        return elements
    return map(np.stack, iter(lambda: list(itertools.islice(elements, size)), []))


def builtin_map(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    return lambda: _stacked(map(job.function, range(count)), job.batch)


def _executor(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    def start() -> Iterator[Any]:
        with ThreadPoolExecutor(job.workers) as pool:
            yield from _stacked(pool.map(job.function, range(count)), job.batch)

    return start


def _imap(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    """Its read-ahead has no bound, so its threads seldom have to wake each other."""

    def passes() -> Iterator[Iterator[Any]]:
        with ThreadPool(job.workers) as pool:
            yield pool.imap(job.function, range(count), chunksize=256)

    # Unlike `yield from`, `chain` adds no Python frame to each element.
    return lambda: _stacked(itertools.chain.from_iterable(passes()), job.batch)


def _tf_data(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    tf = import_module("tensorflow")
    sample = np.asarray(job.function(0))

    def call(index: Any) -> Any:
        result = tf.numpy_function(job.function, [index], sample.dtype, stateful=False)
        result.set_shape(sample.shape)
        return result

    dataset = tf.data.Dataset.range(count).map(call, num_parallel_calls=job.workers)
    if job.batch:
        dataset = dataset.batch(job.batch)  # which tf.data fuses with the map
    if job.workers:
        options = tf.data.Options()  # or it would run no more calls at once than there are cores
        options.threading.private_threadpool_size = job.workers
        dataset = dataset.with_options(options)
    return lambda: dataset


def _grain(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    grain = import_module("grain")
    dataset = grain.MapDataset.range(count).map(job.function)
    if job.batch:
        dataset = dataset.batch(job.batch)  # so that its threads stack the batches too
    ahead = 0 if job.workers is None else 4 if job.batch else 500
    options = grain.ReadOptions(num_threads=job.workers or 0, prefetch_buffer_size=ahead)
    return lambda: dataset.to_iter_dataset(options)


def _torchdata(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    nodes = import_module("torchdata.nodes")

    def start() -> Any:
        source = nodes.IterableWrapper(range(count))
        # No snapshots for checkpoints, which the others don't take.
        node = nodes.ParallelMapper(
            source,
            job.function,
            job.workers or 0,
            snapshot_frequency=0,
            prebatch=64 if job.trivial and job.workers else None,
        )
        if job.batch:
            node = nodes.Mapper(nodes.Batcher(node, job.batch), np.stack)
        return nodes.Loader(node)

    return start


def pipeline_peers(job: Job, packages: Collection[str]) -> dict[str, Pipeline]:
    peers: dict[str, Pipeline] = {EXECUTOR: _executor} if job.workers else {}
    if job.workers and job.trivial:
        peers[IMAP] = _imap
    for package, name, pipeline in (
        ("tensorflow", "tf.data", _tf_data),
        ("grain", "grain", _grain),
        ("torchdata", TORCHDATA, _torchdata),
    ):
        if package in packages:
            peers[name] = pipeline
    return peers
