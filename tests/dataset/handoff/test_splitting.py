"""How a pipeline is split between a DataLoader's workers, which takes no torch to test."""

import collections
import itertools
import json
import random
import threading

import numpy as np
import pytest
from support import PATIENCE

from cachecore.data import Dataset, Options
from cachecore.data._handoff.splitting import share_of
from cachecore.errors import FailedPreconditionError, OutOfRangeError


def shares(dataset, count):
    stages = [share_of(dataset._stage, n, count, lambda *_: None) for n in range(count)]
    return list(map(Dataset._from_stage, stages))


def read(dataset, epoch=0):
    return [repr(element) for element in dataset.make_iterator(epoch=epoch)]


def in_turn(lists):
    """As a DataLoader takes them."""
    return [x for row in itertools.zip_longest(*lists) for x in row if x is not None]


def digest(*parts):
    """Depends on every value, dtype, container and place."""
    return sum(place * ord(letter) for place, letter in enumerate(repr(parts))) % 1009


def fail_sometimes(*parts):
    return 1 // (digest(*parts) % 5) + digest(*parts)


async def digest_later(*parts):
    return digest(*parts)


def random_pipeline(rng, stages):
    if stages == 0:
        size = rng.randrange(25)
        return rng.choice(
            [
                Dataset.range(size),
                Dataset.from_sequence(range(5, size), num_parallel_calls=rng.choice([None, 2])),
                Dataset.from_tensor_slices((np.arange(size), np.ones((size, 2), "f4"))),
                Dataset.from_generator(lambda: ((x,) for x in range(size))),
            ]
        )
    ds, n = random_pipeline(rng, stages - 1), rng.randrange(1, 5)
    threads, seed = rng.choice([None, 2]), rng.choice([None, 3])
    choices = [
        lambda: ds.map(digest, threads),
        lambda: ds.map(digest_later, threads),
        lambda: ds.map(lambda *x: [digest(*x)] * (digest(*x) % 4)).pack(n + 2, split=n > 2),
        lambda: ds.map(lambda *x: (digest(*x),)),
        lambda: ds.random_map(lambda *x: digest(*x[:-1], x[-1].random()), seed, threads),
        lambda: ds.map(digest).batch(n, drop_remainder=n == 3),
        lambda: ds.map(lambda *x: [1] * (digest(*x) % 3 + 1)).padded_batch(n),
        lambda: ds.map_and_batch(digest, n, num_parallel_calls=threads),
        lambda: ds.map(digest).batch(n).unbatch(),
        lambda: ds.shuffle(n * 3, seed),
        lambda: ds.repeat(2),
        lambda: ds.repeat().take(n * 7),
        lambda: ds.skip(n),
        lambda: ds.shard(2, n % 2),
        lambda: ds.shard(3, n % 3, drop_remainder=True),
        lambda: ds.batch(n, collate_fn=digest),
        lambda: ds.map(digest).batch(n).rebatch(3),
        lambda: ds.map(digest).window(3, n).map(list).unique(),
        lambda: ds.map(digest).unique(),
        lambda: ds.take_while(lambda *x: digest(*x) % 19 > 0),
        lambda: ds.rejection_resample(lambda *x: digest(*x) % 2, [n, 2], seed=seed),
        lambda: Dataset.sample_from_datasets(
            [ds, random_pipeline(rng, stages // 2)], [n, 2], seed, n == 2, n > 2
        ),
        lambda: Dataset.choose_from_datasets(
            [ds, ds.map(digest)], Dataset.range(30).map(lambda x: x % n % 2), n == 2
        ),
        lambda: ds.prefetch(n),
        lambda: ds.enumerate(n),
        lambda: ds.cache(),
        lambda: ds.filter(lambda *x: digest(*x) % 3 > 0),
        lambda: ds.map(fail_sometimes).ignore_errors(),
        lambda: ds.map(fail_sometimes).take(n * 3).ignore_errors(),
        lambda: ds.scan(0, lambda total, x: (digest(total, x),) * 2),
        lambda: ds.flat_map(lambda *x: Dataset.range(digest(*x) % 5).shuffle(4).take(2)),
        lambda: Dataset.zip({"a": ds, "b": (random_pipeline(rng, stages // 2),)}),
        lambda: Dataset.zip(ds, ds.map(digest)),
        lambda: ds.concatenate(random_pipeline(rng, stages // 2)),
    ]
    return rng.choice(choices)()


def test_shares_of_random_pipelines_add_up_and_resume():
    for number in range(200):
        rng = random.Random(number)
        dataset, epoch = random_pipeline(rng, rng.randrange(7)), rng.randrange(3)
        count = rng.randrange(2, 5)
        try:
            whole = read(dataset, epoch)
        except FailedPreconditionError:  # It repeats an empty shard.
            with pytest.raises(FailedPreconditionError, match="no element after shard"):
                read(shares(dataset, count)[0], epoch)
            continue
        parts = [read(share, epoch) for share in shares(dataset, count)]
        assert sorted(in_turn(parts)) == sorted(whole), number

        iterator, resumed = (shares(dataset, count)[1].make_iterator(epoch=epoch) for _ in "ab")
        first = [repr(x) for x in itertools.islice(iterator, rng.randrange(4))]
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert first + [repr(x) for x in resumed] == parts[1], number


class Counted:
    """The identity as a function and as a sequence, which counts its calls."""

    def __init__(self):
        self.calls = []

    def __call__(self, x, *rng):
        self.calls.append(x)
        return x

    __getitem__ = __call__

    async def awaited(self, x, *rng):
        return self(x)

    def __len__(self):
        return 22


NUMBERS = Dataset.from_generator(lambda: range(22))
IN_ORDER = {
    "map": lambda f: NUMBERS.map(f).prefetch(2),
    "threads": lambda f: NUMBERS.map(f, 2).batch(4),
    "async": lambda f: NUMBERS.map(f.awaited, 3).random_map(f.awaited).shuffle(9).batch(4),
    "async branches": lambda f: Dataset.zip(
        NUMBERS.concatenate(NUMBERS.map(f.awaited)), NUMBERS.repeat(2).map(f.awaited)
    ).map(lambda *pair: pair),
    "shuffle": lambda f: NUMBERS.map(f).shuffle(9).batch(4).prefetch(2),
    "repeated batches": lambda f: NUMBERS.map(f).batch(4).shuffle(3).repeat(3),
    "batches of batches": lambda f: NUMBERS.map(f).batch(2).batch(11),
    "random_map": lambda f: NUMBERS.map(f).random_map(f).shuffle(5).padded_batch(4),
    "collate_fn": lambda f: NUMBERS.map(f).batch(4, collate_fn=lambda rows: f(sum(rows))),
    "even shard": lambda f: Dataset.from_sequence(f).shard(3, 1, drop_remainder=True).batch(2),
    "sample": lambda f: Dataset.sample_from_datasets([NUMBERS.map(f), NUMBERS.map(f, 2)]).batch(4),
    "choose": lambda f: Dataset.choose_from_datasets(
        [NUMBERS.map(f), Dataset.from_sequence(f)], Dataset.range(2).map(abs).repeat(9)
    ),
    "even shard of results": lambda f: NUMBERS.map(f).shard(1, 0, drop_remainder=True).batch(2),
    "map_and_batch": lambda f: NUMBERS.map_and_batch(f, 4),
    "sequence": lambda f: Dataset.from_sequence(f).shuffle(22).enumerate().batch(4),
    "zip": lambda f: Dataset.zip(NUMBERS.map(f), Dataset.from_sequence(f)).batch(4),
    "concatenate": lambda f: NUMBERS.map(f).concatenate(Dataset.from_sequence(f)).batch(4),
    "options": lambda f: NUMBERS.map(f).with_options(Options()).batch(4).with_options(Options()),
    "after a filter": lambda f: NUMBERS.filter(lambda x: x % 3 > 0).map(f).batch(4),
    "after a cache": lambda f: NUMBERS.cache().map(f).batch(4),
}
IN_ANOTHER_ORDER = {
    "filter": lambda f: NUMBERS.map(f).shuffle(5).filter(lambda x: f(x) % 4 > 0),
    "ignore_errors": lambda f: NUMBERS.random_map(f).map(fail_sometimes).ignore_errors(),
    "unbatch": lambda f: NUMBERS.map(f).batch(4).unbatch().map(f),
}


@pytest.mark.parametrize("name", IN_ORDER | IN_ANOTHER_ORDER)
def test_no_call_is_made_twice(name):
    function = Counted()
    dataset = (IN_ORDER | IN_ANOTHER_ORDER)[name](function)
    whole, calls = read(dataset), collections.Counter(function.calls)
    function.calls.clear()
    together = in_turn([read(share) for share in shares(dataset, 3)])
    assert collections.Counter(function.calls) == calls
    assert together == whole if name in IN_ORDER else sorted(together) == sorted(whole)


def test_buffers_that_a_source_or_a_function_reuses_are_read_in_time():
    buffer = np.zeros(1, int)

    def filled(x):
        buffer[:] = x
        return buffer

    class Reusing:
        def __iter__(self):
            return map(filled, range(10))

    reused, threaded = Dataset.range(10).map(filled), Dataset.range(10).map(np.atleast_1d, 2)
    for dataset in [
        Dataset.range(10).map(filled).batch(3),
        Dataset.from_iterable(Reusing()).map(np.copy).batch(3),
        Dataset.from_iterable(Reusing()).map(np.copy).shuffle(5),
        Dataset.from_iterable(Reusing()).map(np.copy).take(9),
        Dataset.range(10).map(filled).filter(np.any).map(np.copy).batch(3),
        Dataset.range(10).map(filled).filter(np.any).random_map(lambda x, _: +x).shuffle(5),
        Dataset.range(2).flat_map(lambda _: Dataset.from_iterable(Reusing())).map(abs).batch(3),
        Dataset.range(10).group_by_window(int, lambda _, w: w.map(filled), 1).map(abs).batch(3),
        reused.shard(2, 0, drop_remainder=True).map(np.copy, 2),
        Dataset.zip(reused, threaded).batch(3),
        Dataset.zip(Dataset.from_iterable(Reusing()), threaded),
        reused.concatenate(threaded),
        Dataset.sample_from_datasets([reused, threaded]),
    ]:
        assert in_turn([read(share) for share in shares(dataset, 2)]) == read(dataset)


def test_an_object_that_cannot_be_copied_is_read_in_time():
    class Reusing:
        def __iter__(self):
            for self.number in range(10):
                yield self

    numbers = Dataset.from_iterable(Reusing()).map(lambda source: source.number)
    for dataset in [
        numbers.shard(2, 0, drop_remainder=True),
        Dataset.zip(Dataset.range(10).map(abs, 2), numbers),
    ]:
        assert in_turn([read(share) for share in shares(dataset, 2)]) == read(dataset)


def test_workers_agree_on_the_order_even_where_it_was_left_open():
    third_has_begun = threading.Event()

    def first_is_late(x):
        if x == 2:
            third_has_begun.set()
        assert x != 0 or third_has_begun.wait(PATIENCE)
        return x

    dataset = Dataset.range(6).map(first_is_late, 2, deterministic=False).take_while(lambda _: True)
    assert [list(share) for share in shares(dataset, 2)] == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize("then", [lambda d: d, lambda d: d.batch(2), lambda d: d.ignore_errors()])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_map_that_would_end_only_one_worker_is_refused(then, is_async):
    def until_four(x):
        if x == 4:
            raise OutOfRangeError("enough")
        return x

    async def awaited(x):
        return until_four(x)

    with pytest.raises(FailedPreconditionError, match="take_while"):
        list(shares(then(Dataset.range(9).map(awaited if is_async else until_four)), 2)[0])


def test_a_source_that_can_be_read_once_is_refused():
    dataset = Dataset.from_iterable(iter(range(3))).batch(2)
    with pytest.raises(FailedPreconditionError, match="only once, and 2 workers"):
        shares(dataset, 2)
    assert len(read(shares(dataset, 1)[0])) == 2


def test_a_deep_pipeline_is_split():
    dataset = Dataset.range(5)
    for _ in range(400):
        dataset = dataset.map(lambda x: x + 1).skip(0)
    assert [list(share) for share in shares(dataset, 2)] == [[400, 402, 404], [401, 403]]


def test_a_wide_pipeline_is_split():
    parts = [Dataset.range(n, n + 1).map(abs) for n in range(1100)]
    for dataset in [Dataset.zip(*parts).map(max), Dataset.sample_from_datasets(parts).take(5)]:
        assert in_turn([read(share) for share in shares(dataset, 2)]) == read(dataset)
