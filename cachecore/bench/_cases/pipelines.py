"""Dataset on one thread, on several, on processes and on Dask."""

import functools
import itertools
import logging
import math
import multiprocessing
import time
import timeit
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np

from cachecore.bench._environment import LINUX, resident_bytes
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._pipeline_peers import (
    EXECUTOR,
    IMAP,
    TORCHDATA,
    Job,
    Pipeline,
    builtin_map,
    pipeline_peers,
)
from cachecore.bench._timing import Contender, alternate_briefly, require, time_drain
from cachecore.data import Dataset

_OURS = "Dataset"
_BUILTIN = "builtin map"
_DASK = "client.map in chunks"


def _identity(value: Any) -> Any:
    return value


def _wait(value: Any) -> Any:
    time.sleep(0.002)
    return value


def _spin(steps: int, value: int) -> int:
    for step in range(steps):
        value = (value * 31 + step) % 1009
    return value


def _dataset(job: Job, count: int) -> Callable[[], Iterable[Any]]:
    source = Dataset.range(count)
    if job.batch:
        dataset = source.map_and_batch(job.function, job.batch, num_parallel_calls=job.workers)
    else:
        dataset = source.map(job.function, num_parallel_calls=job.workers)
    return lambda: dataset


def _contender(name: str, pipeline: Pipeline, job: Job, pass_ns: int) -> Contender:
    """Each gets enough elements for a pass of `pass_ns`, and of eight times its start-up."""
    if name == TORCHDATA and job.workers:
        pass_ns *= 5  # its threads poll, which can add a tenth of a second to any pass
    step = job.batch or 8  # whole batches, and whole turns of the workers
    count = 2 * step
    made, expected = (list(each(job, count)()) for each in (pipeline, builtin_map))
    require(np.array_equal(made, expected), name, "gave wrong elements")
    single = pipeline(job, 1)
    pass_ns = max(pass_ns, 8 * min(time_drain(single), time_drain(single)))
    start = pipeline(job, count)
    while (elapsed := time_drain(start)) < pass_ns:
        count = step * math.ceil(count / step * min(16, 1.3 * pass_ns / max(elapsed, 1)))
        start = pipeline(job, count)

    role = {_OURS: Role.OURS, _BUILTIN: Role.REFERENCE}.get(name, Role.PEER)
    return Contender(name, role, lambda: (time_drain(start), count))


def _race(
    job: Job, pipelines: Mapping[str, Pipeline], settings: Settings, samples_per_pass: int
) -> list[Row]:
    pass_ns = samples_per_pass * settings.sample_ns
    contenders = [_contender(name, each, job, pass_ns) for name, each in pipelines.items()]
    return alternate_briefly(contenders, settings)


def _on_threads(job: Job, settings: Settings) -> list[Row]:
    pipelines = {_OURS: _dataset, **pipeline_peers(job, settings.packages), _BUILTIN: builtin_map}
    return _race(job, pipelines, settings, 10)


def _images(settings: Settings) -> list[Row]:
    images = np.random.default_rng(0).integers(256, size=(16, 224, 224, 3), dtype=np.uint8)

    def normalise(index: Any) -> Any:
        scaled = np.multiply(images[index % len(images)], 2 / 255, dtype=np.float32)
        return np.subtract(scaled, 1, out=scaled)

    return _on_threads(Job(normalise, workers=2, batch=32), settings)


def _memory(settings: Settings) -> list[Row]:
    dataset = Dataset.range(settings.many + 1000).map(float, num_parallel_calls=2)
    marks = settings.many // 10, settings.many - settings.many // 10
    resident = []
    with iter(dataset.shuffle(1000, seed=0).batch(8).prefetch(4).unbatch()) as elements:
        for count in marks:
            taken = sum(1 for _ in itertools.islice(elements, count))
            require(taken == count, _OURS, "lost elements")
            resident.append(resident_bytes())
    return [Row(_OURS, Role.OURS, [(resident[1] - resident[0]) / marks[1]])]


def _millisecond_job() -> Job:
    steps = 10_000
    seconds = min(timeit.repeat(lambda: _spin(steps, 1), number=1, repeat=20))
    return Job(functools.partial(_spin, round(steps * 0.001 / seconds)))


def _through(executor: Executor) -> Pipeline:
    return lambda job, count: lambda: Dataset.range(count).map(job.function, executor=executor)


def _processes(settings: Settings) -> list[Row]:
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_wait, range(500)))  # both workers start, and import this module

        def chunked(job: Job, count: int) -> Callable[[], Iterable[Any]]:
            return lambda: pool.map(job.function, range(count), chunksize=16)

        pipelines = {_OURS: _through(pool), "pool.map in chunks": chunked, _BUILTIN: builtin_map}
        return _race(_millisecond_job(), pipelines, settings, 25)


def _map_chunk(function: Callable[[Any], Any], chunk: range) -> list[Any]:
    return list(map(function, chunk))


def _dask(settings: Settings) -> list[Row]:
    distributed = import_module("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        # The scheduler serves HTTP even without a dashboard, by default on the port of the user's.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, distributed.Client(cluster) as client:
        client.run(_wait, None)  # the workers import this module

        def gathered(job: Job, count: int, tasks: int = 0) -> Callable[[], Iterable[Any]]:
            # By default as many tasks for each worker, of up to 128 ms: about the length of ours.
            tasks = tasks or 2 * math.ceil(count / 256)
            chunks = [range(count * n // tasks, count * (n + 1) // tasks) for n in range(tasks)]
            run = functools.partial(_map_chunk, job.function)
            return lambda: itertools.chain(*client.gather(client.map(run, chunks, pure=False)))

        pipelines: dict[str, Pipeline] = {
            _OURS: _through(client.get_executor()),
            # The least that the scheduler can be given to do.
            "client.map, a task for each worker": functools.partial(gathered, tasks=2),
            _DASK: gathered,
            _BUILTIN: builtin_map,
        }
        return _race(_millisecond_job(), pipelines, settings, 40)


CASES = [
    Case(
        "map",
        "range(n).map(identity), per element",
        functools.partial(_on_threads, Job(_identity, trivial=True)),
        [Target(Kind.COST, 2, _BUILTIN)],
    ),
    Case(
        "map-parallel",
        "map(identity, num_parallel_calls=2), per element",
        functools.partial(_on_threads, Job(_identity, workers=2, trivial=True)),
        [Target(Kind.SPEED, 10, EXECUTOR), Target(Kind.SPEED, 1, IMAP)],
    ),
    Case(
        "map-wait",
        "a 2 ms wait per element, 8 parallel calls",
        functools.partial(_on_threads, Job(_wait, workers=8)),
        [Target(Kind.SPEED, 7, _BUILTIN)],
    ),
    Case(
        "map-and-batch",
        "normalising images, 2 parallel calls, per image",
        _images,
        [Target(Kind.SPEED, 1)],
    ),
    Case(
        "map-memory",
        "memory gained per element, from 100,000 to a million",
        _memory,
        [Target(Kind.AT_MOST, 1)],  # a leak would cost at least a pointer for each
        Unit.BYTES,
        needs=[LINUX],
    ),
    Case(
        "map-processes",
        "1 ms of Python per element, on two processes",
        _processes,
        [Target(Kind.SPEED, 1.6, _BUILTIN)],
    ),
    Case(
        "map-dask",
        "1 ms of Python per element, on two Dask workers",
        _dask,
        [Target(Kind.SPEED, 1, _DASK)],
        needs=["distributed"],
    ),
]
