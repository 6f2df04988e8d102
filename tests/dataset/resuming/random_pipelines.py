"""Random pipelines of integers. The seed decides the stages, and `threads` only how they run."""

import asyncio
import functools
import itertools
import json
import pickle
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cachecore.data import AUTOTUNE, Dataset, Options

POOL = ThreadPoolExecutor(2)
LIMIT = 60  # outcomes that are compared, since some pipelines are endless

CACHES = tempfile.TemporaryDirectory()  # Another process has its own, so its files are missing.
FILE_NUMBERS = itertools.count()


class Counting:
    """A source that keeps its own state."""

    def __init__(self, stop):
        self.at, self.stop = 0, stop

    def __iter__(self):
        return self

    def __next__(self):
        if self.at >= self.stop:
            raise StopIteration
        self.at += 1
        return 3 * self.at

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


def digest(value):
    parts = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | tuple):
        return sum((n + 1) * digest(part) for n, part in enumerate(parts)) % 1009
    return int(np.sum(np.ravel(value) * np.arange(1, np.size(value) + 1))) % 1009


def digest_all(*parts):
    return digest(parts)


def fail_sometimes(x):
    if x % 7 == 3:
        raise KeyError(int(x))
    return x + 1


def accumulate(total, x):
    total += x
    return total, int(total[0]) % 1009


def double_in_place(row):
    row *= 2
    return digest(row)


async def doubled(x):
    await asyncio.sleep(0)
    return 2 * x


async def fail_later(x):
    return fail_sometimes(await doubled(x))


class Builder:
    def __init__(self, seed, threads, unseeded):
        self.choose = random.Random(seed)
        self.running = random.Random(f"{seed} {threads}")
        self.threads, self.unseeded = threads, unseeded

    def calls(self):
        return self.running.choice([None, 1, 3, AUTOTUNE]) if self.threads else None

    def seed(self):
        seed = self.choose.choice([1, 2, None])
        return seed if self.unseeded else seed or 3

    def source(self):
        count = self.choose.randrange(50)
        rows = np.arange(2 * count).reshape(count, 2)
        return self.choose.choice(
            [
                lambda: Dataset.range(count),
                lambda: Dataset.range(count, 0, -2, output_type=np.int32).map(int),
                lambda: Dataset.from_tensors(count),
                lambda: Dataset.counter(count, 3).take(count),
                lambda: Dataset.random(self.seed(), count % 2 == 0).take(count).map(digest),
                lambda: self.indexed(Dataset.from_tensor_slices(rows)).map(double_in_place),
                lambda: (
                    self.indexed(Dataset.from_tensor_slices({"x": rows, "y": range(count)}))
                    .batch(3)
                    .map(digest)
                ),
                lambda: self.indexed(
                    Dataset.zip(
                        self.indexed(Dataset.range(count)),
                        self.indexed(Dataset.from_tensor_slices(rows)),
                    )
                ).map(digest_all),
                lambda: self.indexed(Dataset.range(count)),
                lambda: Dataset.from_generator(range, args=[count]),
                lambda: Dataset.from_generator(Counting, args=[count]),
                lambda: Dataset.from_iterable(list(range(count))),
                lambda: Dataset.from_tensor_slices(rows).interleave(
                    lambda row: Dataset.range(double_in_place(row) % 4), 3, 1, self.calls()
                ),
            ]
        )()

    def indexed(self, ds):
        for _ in range(self.choose.randrange(4)):
            ds = self.choose.choice(self.selections(ds))()
        return ds

    def selections(self, ds):
        n = self.choose.randrange(1, 6)
        return [
            lambda: ds.shuffle(n * n, self.seed(), n != 2),
            lambda: ds.shuffle(50, self.seed()),
            lambda: ds.repeat(n % 4),
            lambda: ds.take(7 * n).repeat(3),
            lambda: ds.take(6 * n),
            lambda: ds.skip(n),
            lambda: ds.shard(2, n % 2),
            lambda: ds.shard(3, n % 3, drop_remainder=True),
            lambda: ds.with_options(Options()),
        ]

    def inner(self, depth):
        """A function that builds a small pipeline for an element."""
        seed, threads, unseeded = self.choose.random(), self.threads, self.unseeded
        return lambda x: Builder(f"{seed} {x % 5}", threads, unseeded).pipeline(depth + 1).take(4)

    def add_stage(self, ds, depth):
        n, calls = self.choose.randrange(1, 5), self.calls()
        ahead = self.running.choice([0, 1, 5, AUTOTUNE]) if self.threads else 0
        pool = POOL if self.threads and self.running.random() < 0.3 else None
        stages = [
            *self.selections(ds),
            lambda: ds.prefetch(ahead),
            lambda: ds.prefetch(ahead),
            lambda: ds.map(lambda x: 2 * x + 1, calls, executor=pool),
            lambda: ds.map(fail_sometimes, calls, executor=pool),
            lambda: ds.map(fail_sometimes, calls).ignore_errors(),
            lambda: ds.random_map(
                lambda x, rng: x + int(rng.integers(99)), self.seed(), calls, executor=pool
            ),
            lambda: ds.map_and_batch(
                lambda x: np.full(2, fail_sometimes(x)), n, num_parallel_calls=calls
            ).map(digest),
            lambda: ds.map(fail_later, calls),
            lambda: (
                ds.map(lambda x: np.arange(x % 5) + x).pack(4 + n, split=n % 2 == 0).map(digest)
            ),
            lambda: ds.filter(lambda x: x % 5 != n),
            lambda: ds.take_while(lambda x: x % 41 != 40),
            lambda: ds.unique(),
            lambda: ds.batch(n, n == 2).unbatch().map(int),
            lambda: ds.map(lambda x: np.arange(x % 3 + 1)).padded_batch(n).map(digest),
            lambda: ds.map(lambda x: np.full(2, x)).shuffle(4, 1).map(double_in_place, calls),
            lambda: ds.scan(np.zeros(1, int), accumulate),
            lambda: ds.scan(0, lambda total, x: (total + x, total % 1009)),
            lambda: ds.enumerate(n).map(digest_all),
            lambda: ds.cache(),
            lambda: ds.cache().repeat(2),
            lambda: ds.cache(f"{CACHES.name}/{next(FILE_NUMBERS)}").repeat(n % 2 + 1),
            lambda: ds.batch(n, n == 2, collate_fn=digest),
            lambda: ds.batch(n).rebatch([3, n - 1], n == 2).map(digest),
            lambda: ds.window(3, n, n % 2 + 1, n == 2).flat_map(lambda w: w.batch(2)).map(digest),
            lambda: ds.window(n).map(lambda window: digest(list(window)), calls),
            lambda: (
                ds.map(lambda x: np.arange(x % 4) + x)
                .bucket_by_sequence_length(len, [2, 4], [n, 2, 1], pad_to_bucket_boundary=n == 2)
                .map(digest)
            ),
            lambda: ds.rejection_resample(
                lambda x: x % 2, [n, 2], [1, 1] if n % 2 else None, self.seed()
            ).map(digest_all),
            lambda: Dataset.from_iterable(ds),
            lambda: ds.group_by_window(lambda x: x % 3, lambda _, w: w.shuffle(3, 1), n),
        ]
        if depth < 2:
            stages += [
                lambda: ds.concatenate(self.pipeline(depth + 1)),
                lambda: Dataset.zip(ds, self.pipeline(depth + 1)).map(digest_all),
                lambda: Dataset.choose_from_datasets(
                    [ds, self.pipeline(depth + 1)], Dataset.range(2).repeat(9 * n), n == 2
                ),
                lambda: Dataset.sample_from_datasets(
                    [ds, self.pipeline(depth + 1)],
                    Dataset.from_tensors([n, 2]).repeat(40) if n % 2 else [n, 2],
                    self.seed(),
                    n == 2,
                    n > 2,
                ),
                lambda: ds.flat_map(self.inner(depth)),
                lambda: ds.interleave(self.inner(depth), n, n % 2 + 1, calls),
                lambda: ds.interleave(self.inner(depth), 2, None, calls),
            ]
        return self.choose.choice(stages)()

    def pipeline(self, depth=0):
        stages = range(self.choose.randrange(1, 7 - 2 * depth))
        return functools.reduce(lambda ds, _: self.add_stage(ds, depth), stages, self.source())


def build(seed, threads, unseeded=True):
    return Builder(seed, threads, unseeded).pipeline()


def outcomes(iterator, count):
    """The next ones: integers, and for a KeyError its text."""
    found = []
    while len(found) < count:
        try:
            found.append(int(next(iterator)))
        except StopIteration:
            break
        except KeyError as error:
            found.append(f"KeyError {error}")
    return found


def resumed(seed, threads, state, count):
    with iter(build(seed, threads)) as iterator:
        iterator.load_state_dict(state)
        return outcomes(iterator, count)


def cuts(seed, threads):
    """An uninterrupted pass, and the states that were taken along it, by position."""
    choose, found, states = random.Random(seed), [], {}
    with build(seed, threads).make_iterator(epoch=choose.choice([None, None, 0, 4])) as iterator:
        while len(found) < LIMIT:
            states[len(found)] = iterator.state_dict()
            if not (more := outcomes(iterator, min(choose.randrange(1, 12), LIMIT - len(found)))):
                break
            found += more
    return found, states


if __name__ == "__main__":
    jobs = pickle.load(sys.stdin.buffer)
    print(json.dumps([resumed(*job) for job in jobs]))
