"""Random pipelines that give each of COUNT numbers once, and a job that is plagued by faults.

As a script it is one rank of several: it prints what it got of each pipeline in its arguments.
"""

import contextlib
import functools
import itertools
import json
import os
import pathlib
import pickle
import random
import signal
import sys
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
from dataset.resuming.random_pipelines import Builder, Counting

from cachecore import data
from cachecore.data import AUTOTUNE, Dataset
from cachecore.data._files import stages
from cachecore.data._stages import nesting

COUNT, PARTS = 60, 6
EVERY = list(range(COUNT))


def write_parts(folder):
    for index in range(PARTS):
        (folder / f"{index}.txt").write_text("".join(f"{x}\n" for x in EVERY[index::PARTS]))


def part(index):
    return Dataset.range(index, COUNT, PARTS)


def filling_one_buffer():
    buffers = threading.local()

    def fill(x):
        buffer = vars(buffers).setdefault("buffer", np.zeros(1, int))
        buffer[0] = x
        return buffer

    return fill


def take_in_place(row):
    x, row[0] = int(row[0]), -1
    return x


class Conserving(Builder):
    """No stage has a seed. `hazard` is the identity, and `executor` gives a pool or None."""

    def __init__(self, seed, threads, folder, hazard=int, executor=lambda: None):
        super().__init__(seed, threads, unseeded=True)
        self.folder, self.hazard, self.executor = folder, hazard, executor

    def source(self):
        calls, numbers = self.calls(), Dataset.range(PARTS).shuffle(PARTS)
        prebuilt = [part(index).shuffle(4) for index in range(PARTS)]
        return self.choose.choice(
            [
                lambda: Dataset.range(COUNT),
                lambda: Dataset.from_tensor_slices(np.c_[EVERY]).shuffle(COUNT).map(take_in_place),
                lambda: (
                    Dataset.from_sequence(EVERY, num_parallel_calls=calls).shuffle(9).shuffle(9)
                ),
                lambda: Dataset.from_generator(lambda: (self.hazard(x) for x in EVERY)),
                lambda: Dataset.from_generator(Counting, args=[COUNT]).map(lambda x: x // 3 - 1),
                lambda: numbers.interleave(lambda x: part(x).shuffle(4), None, 2, calls),
                lambda: numbers.interleave(part, 3, 1, calls, deterministic=False),
                lambda: numbers.interleave(prebuilt.__getitem__, 2, 1, calls),
                lambda: Dataset.sample_from_datasets(prebuilt),
                lambda: data.TextLineDataset(
                    Dataset.list_files(self.folder / "*.txt"), num_parallel_reads=AUTOTUNE
                ).map(int),
            ]
        )()

    def add_stage(self, ds, depth):
        n, calls, hazard = self.choose.randrange(1, 6), self.calls(), self.hazard
        ahead = self.running.choice([0, 1, 5, AUTOTUNE]) if self.threads else 0
        return self.choose.choice(
            [
                lambda: ds.shuffle(n * n),
                lambda: ds.prefetch(ahead),
                lambda: ds.map(hazard).prefetch(ahead),
                lambda: ds.map(hazard, calls, deterministic=n > 2),
                lambda: self.on_executor(ds, n > 1),
                lambda: ds.map(filling_one_buffer(), calls).shuffle(n).map(take_in_place, calls),
                lambda: ds.random_map(lambda x, rng: hazard(x), None, calls),
                lambda: ds.filter(lambda x: hazard(x) >= 0),
                lambda: ds.scan(0, lambda count, x: (count + 1, hazard(x))),
                lambda: ds.batch(n).map(lambda rows: rows + hazard(0), calls).unbatch().map(int),
                lambda: ds.map_and_batch(hazard, n, num_parallel_calls=calls).unbatch().map(int),
                lambda: ds.batch(n, collate_fn=lambda xs: list(map(hazard, xs))).unbatch().map(int),
                lambda: ds.batch(n).interleave(
                    lambda rows: Dataset.from_tensor_slices(rows).shuffle(2).map(hazard),
                    2,
                    1,
                    calls,
                ),
                lambda: ds.window(n).flat_map(lambda window: window.map(hazard)),
                lambda: ds.group_by_window(lambda x: hazard(x) % 3, lambda _, w: w.shuffle(3), n),
                lambda: ds.enumerate().map(lambda _, x: x, calls).ignore_errors(),
                lambda: ds.cache(),
                lambda: ds.map(self.awaited_hazard, calls, deterministic=n > 2),
                lambda: (
                    ds.map(lambda x: [hazard(x)] + [-1] * (x % 3))
                    .pack(n + 2, split=n > 2, padding_value=-1)
                    .flat_map(lambda row: Dataset.from_tensor_slices(row["tokens"]))
                    .filter(lambda x: x >= 0)
                    .map(int)
                ),
            ]
        )()

    async def awaited_hazard(self, x):
        return self.hazard(x)

    def on_executor(self, ds, is_ordered):
        # Small chunks leave work undone for when its workers are killed.
        pool = self.executor()
        return ds.map(abs, 2, is_ordered, executor=pool, chunk_size=pool and 1)

    def sharded(self, world, rank):
        ds = self.source()
        before, after = (range(self.choose.randrange(4)) for _ in range(2))
        ds = functools.reduce(self.add_stage, before, ds).shard(world, rank) if world else ds
        return functools.reduce(self.add_stage, after, ds)


class Job:
    """Reads one epoch to its end, and starts again from a state after whatever goes wrong."""

    def __init__(self, seed, folder, rank):
        self.seed, self.folder, self.chance = seed, folder, random.Random(f"{seed} {rank}")
        self.pools, self.faults = [], []
        self.calls, self.fatal_call = itertools.count(), None

    def hazard(self, x):
        if next(self.calls) == self.fatal_call:
            is_reading = threading.current_thread() is threading.main_thread()
            raise KeyboardInterrupt if is_reading else BrokenExecutor
        return int(x)

    def executor(self):
        if not self.pools:
            in_processes = hasattr(os, "fork") and self.seed % 3 == 0
            pool = (
                ProcessPoolExecutor(1, get_context("fork"))
                if in_processes
                else ThreadPoolExecutor(2)
            )
            self.pools.append((pool, pool.submit(os.getpid).result()))
        return self.pools[0][0]

    def kill_workers(self):
        for pool, pid in self.pools:
            if pid != os.getpid():
                os.kill(pid, signal.SIGKILL)
                with contextlib.suppress(BrokenExecutor):
                    while True:  # until the pool has noticed
                        pool.submit(int).result()
            pool.shutdown()
        self.pools.clear()

    def read(self, world, rank, epoch):
        found, state = [], None
        for life in itertools.count():
            threads = self.chance.randrange(3)
            builder = Conserving(self.seed, threads, self.folder, self.hazard, self.executor)
            self.fatal_call = None
            with builder.sharded(world, rank).make_iterator(epoch=epoch) as iterator:
                if state is not None:
                    iterator.load_state_dict(pickle.loads(state))
                if life < 4:
                    self.calls, self.fatal_call = itertools.count(), self.chance.randrange(60)
                try:
                    found.extend(itertools.islice(iterator, self.chance.randrange(12)))
                    if life == 1:
                        self.kill_workers()
                    found.extend(itertools.islice(iterator, 5 if life < 4 else None))
                except (KeyboardInterrupt, BrokenExecutor) as error:
                    self.faults.append(type(error).__name__)
                state = pickle.dumps(iterator.state_dict())
            if life == 4:
                self.kill_workers()
                return found


if __name__ == "__main__":
    folder, world, rank, *seeds = pathlib.Path(sys.argv[1]), *map(int, sys.argv[2:])
    nesting.processors = stages.processors = lambda: 2 + 3 * rank  # unequal machines
    jobs = [Job(seed, folder, rank) for seed in seeds]
    found = [job.read(world, rank, [None, 0, 3, None][job.seed % 4]) for job in jobs]
    print(json.dumps([found, [fault for job in jobs for fault in job.faults]]))
