"""The ranks of a `shard` agree. Each builds its own pipeline here, as in a process of its own."""

import itertools
import pickle

import numpy as np
import pytest

from cachecore.data import Dataset
from cachecore.data._stages import nesting
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

COUNT = 60


def part(index):
    return Dataset.range(index, COUNT, 6)


def with_prebuilt_inner():
    parts = [part(index).shuffle(9) for index in range(6)]
    return Dataset.range(6).flat_map(parts.__getitem__)


BEFORE = {
    "shuffle": lambda: Dataset.range(COUNT).shuffle(COUNT),
    "fixed shuffle": lambda: Dataset.range(COUNT).map(abs).shuffle(9, None, False),
    "cached shuffle": lambda: Dataset.range(COUNT).shuffle(9).cache(),
    "sampler": lambda: Dataset.sample_from_datasets([part(index) for index in range(6)]),
    "default cycle": lambda: Dataset.range(6).interleave(part, num_parallel_calls=-1),
    "inner shuffle": lambda: Dataset.range(6).flat_map(lambda index: part(index).shuffle(9)),
    "inner cycle": lambda: Dataset.range(1).flat_map(lambda _: Dataset.range(6).interleave(part)),
    "prebuilt inner": with_prebuilt_inner,
    "pickled": lambda: pickle.loads(pickle.dumps(Dataset.range(COUNT).shuffle(9))),
}


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("before", BEFORE.values(), ids=BEFORE)
def test_defaults_are_the_same_on_unequal_machines(before, drop_remainder, monkeypatch):
    passes = []
    for rank in range(3):
        monkeypatch.setattr(nesting, "processors", lambda rank=rank: rank + 2)
        shard = before().shard(3, rank, drop_remainder=drop_remainder)
        passes.append([list(shard), list(shard), list(shard.make_iterator(epoch=5))])
    for shares in zip(*passes, strict=True):
        assert sorted(np.concatenate(shares)) == list(range(COUNT))


def test_passes_still_differ_and_so_do_unsharded_datasets():
    shard = Dataset.range(COUNT).shuffle(COUNT).shard(2, 0)
    assert list(shard) != list(shard)
    assert list(BEFORE["shuffle"]()) != list(BEFORE["shuffle"]())


@pytest.mark.parametrize("seed", [None, 1])
def test_shards_of_one_dataset_count_their_own_passes(seed):
    shuffled = Dataset.range(COUNT).shuffle(COUNT, seed)

    def read():
        shards = [shuffled.map(abs).shard(2, a).shard(3, b) for a in range(2) for b in range(3)]
        return [x for shard in shards for x in shard]

    first, second = read(), read()
    assert sorted(first) == sorted(second) == list(range(COUNT)) and first != second


def test_held_out_part_stays_apart_from_the_shards():
    shuffled = Dataset.range(COUNT).shuffle(COUNT, reshuffle_each_iteration=False)
    held_out, shards = shuffled.take(10), [shuffled.skip(10).shard(2, rank) for rank in range(2)]
    assert sorted([*held_out, *shards[0], *shards[1]]) == list(range(COUNT))


@pytest.mark.parametrize("name", ["fixed shuffle", "cached shuffle"])
def test_random_order_that_was_given_and_has_to_stay_is_refused(name):
    dataset = BEFORE[name]()
    list(dataset.take(10))
    with pytest.raises(FailedPreconditionError, match="give that stage a seed"):
        dataset.skip(10).shard(2, 0)


def test_full_cache_of_inner_datasets_stays_full():
    calls = []
    cached = Dataset.range(6).flat_map(lambda index: calls.append(index) or part(index)).cache()
    assert list(cached)[::2] == list(cached.shard(2, 0)) and len(calls) == 6


def test_set_of_text_is_refused():
    with pytest.raises(InvalidArgumentError, match="sorted"):
        Dataset.from_iterable({"a", "b"}).map(str.upper).shard(2, 0)


@pytest.mark.parametrize("source", [Dataset.range(2), Dataset.from_generator(range, args=[2])])
def test_rank_with_nothing_to_repeat_is_refused(source):
    assert list(source.shard(3, 1).repeat().take(2)) == [1, 1]
    assert list(source.shard(3, 2).repeat(5)) == list(source.skip(2).repeat()) == []
    with pytest.raises(FailedPreconditionError, match=r"no element after shard\(3, 2\)"):
        list(source.shard(3, 2).batch(2).repeat().ignore_errors())


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("source", [Dataset.range(10), Dataset.range(10).map(abs)])
def test_state_of_another_shard_is_refused_in_the_users_words(source, drop_remainder):
    state = iter(source.shard(4, 1, drop_remainder=drop_remainder).take(2)).state_dict()
    words = r"has shard\(num_shards=3, index=0.*had shard\(num_shards=4, index=1"
    with pytest.raises(InvalidArgumentError, match=words):
        iter(source.shard(3, 0, drop_remainder=drop_remainder).take(2)).load_state_dict(state)


def shuffled_shard(rank):
    return Dataset.range(COUNT).shuffle(COUNT).shard(2, rank)


@pytest.mark.parametrize(
    "join",
    [
        lambda parts: Dataset.zip(*parts).flat_map(lambda *x: Dataset.from_iterable(x)),
        lambda parts: Dataset.choose_from_datasets(parts, Dataset.range(3).repeat()),
        lambda parts: parts[0].concatenate(parts[1]).concatenate(parts[2]),
    ],
    ids=["zip", "choose", "concatenate"],
)
def test_branches_of_one_shape_get_orders_of_their_own(join):
    def branches(rank):
        parts = [shuffled_shard(rank).map(lambda x, tag=tag: [tag, x]) for tag in range(3)]
        found = list(join(parts))
        return [tuple(x for each, x in found if each == tag) for tag in range(3)]

    first, second = branches(0), branches(1)
    assert len(set(first)) == 3
    assert all(sorted(a + b) == list(range(COUNT)) for a, b in zip(first, second, strict=True))


def test_shards_that_are_put_together_again_are_whole():
    shuffled, other = BEFORE["shuffle"](), BEFORE["shuffle"]()
    for whole in [
        shuffled_shard(0).concatenate(shuffled_shard(1)),
        shuffled.shard(2, 0).concatenate(shuffled.shard(2, 1)),
        Dataset.range(2).flat_map(shuffled_shard),
        Dataset.range(2).interleave(shuffled_shard, 2, num_parallel_calls=2),
        Dataset.range(3).flat_map(lambda index: other.shard(3, index)),
    ]:
        assert sorted(whole) == sorted(whole) == list(range(COUNT))


@pytest.mark.parametrize("calls", [None, 2])
def test_shard_within_a_function_has_a_new_order_in_each_call_and_pass(calls):
    def rank(index):
        return Dataset.range(3).interleave(
            lambda _: shuffled_shard(index).batch(COUNT), 1, 1, calls
        )

    first, second = ([tuple(x) for x in rank(index).repeat(2)] for index in range(2))
    assert len(set(first)) == 6
    assert all(sorted(a + b) == list(range(COUNT)) for a, b in zip(first, second, strict=True))
    for done in range(6):
        broken, resumed = iter(rank(0).repeat(2)), iter(rank(0).repeat(2))
        found = list(itertools.islice(broken, done))
        resumed.load_state_dict(broken.state_dict())
        assert list(map(tuple, [*found, *resumed])) == first


def test_ranks_may_open_the_sharded_inner_datasets_in_orders_of_their_own():
    def rank(index):
        return BEFORE["shuffle"]().flat_map(
            lambda outer: shuffled_shard(index).map(lambda x: outer * COUNT + x)
        )

    ranks = [rank(0), rank(1)]
    for _ in range(2):
        assert sorted([*ranks[0], *ranks[1]]) == list(range(COUNT**2))
