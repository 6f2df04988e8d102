"""One rank looks at its data. The ranks then still agree on their epochs, or it is refused."""

import gc
import itertools
import pickle

import numpy as np
import pytest

from cachecore.data import Dataset
from cachecore.errors import FailedPreconditionError

COUNT = 240
EVERY = list(range(COUNT))


def part(index):
    return Dataset.range(index, COUNT, 6)


def rewind(iterator):
    start = iterator.state_dict()
    next(iterator)
    iterator.load_state_dict(start)


ORDERS = {
    "shuffle": lambda: Dataset.range(COUNT).shuffle(COUNT),
    "seeded": lambda: Dataset.range(COUNT).map(abs).shuffle(50, seed=3),
    "read ahead": lambda: Dataset.range(COUNT).shuffle(COUNT).map(abs, 2),
    "sampler": lambda: Dataset.sample_from_datasets([part(index) for index in range(6)]),
    "interleave": lambda: Dataset.range(6).shuffle(6).interleave(lambda x: part(x).shuffle(9), 2),
}
TAILS = {"plain": lambda ds: ds, "threads": lambda ds: ds.shuffle(9).map(abs, 2).prefetch(2)}
LOOKS = {
    "next": lambda whole, shard: next(iter(shard)),
    "several": lambda whole, shard: [next(iter(shard.batch(size))) for size in (1, 2, 3)],
    "zip": lambda whole, shard: list(Dataset.zip(shard, Dataset.range(3))),
    "kept iterator": lambda whole, shard: [iterator := iter(shard), next(iterator)],
    "iter alone": lambda whole, shard: [iter(shard).close() for _ in range(3)],
    "take": lambda whole, shard: [list(shard.take(count)) for count in (1, 1, 9, 25)],
    "next of a take": lambda whole, shard: next(iter(shard.take(100))),
    "before the shard": lambda whole, shard: [list(whole), next(iter(whole))],
    "rewound": lambda whole, shard: rewind(iter(shard)),
    "spec of a wrapper": lambda whole, shard: Dataset.from_generator(shard.__iter__).element_spec,
    "named epoch": lambda whole, shard: list(shard.make_iterator(epoch=7)),
}


def ranks(order=ORDERS["shuffle"]):
    return [order().shard(2, rank) for rank in range(2)]


def together(passes):
    return sorted(itertools.chain(*passes))


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_look_is_no_epoch(order, tail, look):
    whole = order()
    looking, other = tail(whole.shard(2, 0)), tail(order().shard(2, 1))
    shares = []
    for _ in range(3):
        kept = look(whole, looking)
        shares.append(list(looking))
        assert together([shares[-1], other]) == EVERY, kept
    assert len(set(map(frozenset, shares))) == 3


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_pass_before_the_shard_was_built_is_no_epoch(order):
    whole = order()
    list(whole)
    assert together([whole.shard(2, 0), order().shard(2, 1)]) == EVERY
    assert together([order().shard(2, 0), whole.shard(2, 1)]) == EVERY


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_look_leaves_an_endless_pass_alone(look):
    whole = ORDERS["shuffle"]()
    shards = [whole.shard(2, 0).repeat(), ranks()[1].repeat()]
    endless = list(map(iter, shards))
    for _ in range(3):
        assert together(itertools.islice(each, COUNT // 2) for each in endless) == EVERY
        look(whole, shards[0].take(200))


@pytest.mark.parametrize(
    "look",
    [
        lambda shard: list(itertools.islice(shard, 5)),
        lambda shard: list(shard.take(40)),
        lambda shard: [next(iter(shard)) for _ in range(4)],
        lambda shard: list(itertools.islice(shard, COUNT // 2 - 1)),
        lambda shard: list(shard.filter(np.isfinite).take(100)),
    ],
    ids=["break", "long take", "many looks", "late break", "most of it"],
)
def test_look_that_might_be_a_short_epoch_is_refused_when_it_turns_out_to_be_none(look):
    looking, other = ranks()
    look(looking)
    for _ in range(2):
        iterator = iter(looking)
        with pytest.raises(FailedPreconditionError, match=r"make_iterator\(epoch=n\)"):
            list(iterator)
        assert list(iterator) == []
    assert together([looking.make_iterator(epoch=0), other]) == EVERY


@pytest.mark.parametrize(
    "build",
    [
        lambda rank: Dataset.range(6).flat_map(lambda x: part(x).shuffle(9)).shard(2, rank),
        lambda rank: Dataset.range(6).flat_map(lambda x: part(x).shuffle(9).shard(2, rank)),
    ],
    ids=["shuffle", "shard"],
)
def test_look_is_refused_where_the_order_is_made_inside_a_function(build):
    looking, other = build(0), build(1)
    assert together([looking, other]) == together([looking, other]) == EVERY
    next(iter(looking))
    with pytest.raises(FailedPreconditionError, match="stopped short"):
        list(looking)


@pytest.mark.parametrize("steps", [2, 20, 50, COUNT // 2])
@pytest.mark.parametrize("cut", [itertools.islice, Dataset.take])
def test_epochs_that_every_rank_cuts_short_differ_and_agree(cut, steps):
    shards, epochs = ranks(), set()
    for _ in range(4):
        next(iter(shards[0]))
        shares = [tuple(cut(shard, steps)) for shard in shards]
        assert len(set(together(shares))) == 2 * steps
        epochs.add(shares[0])
    assert len(epochs) == 4


@pytest.mark.parametrize("tail", [lambda ds: ds, lambda ds: ds.filter(np.isfinite)])
def test_look_is_refused_at_the_end_of_an_epoch_of_fewer_batches(tail):
    shard = tail(ranks()[0])
    list(shard.take(50))
    with pytest.raises(FailedPreconditionError, match="stopped short"):
        list(shard.batch(32))


def test_take_that_cuts_nothing_is_an_epoch():
    taking, other = ranks()
    assert together([taking.take(1000), other]) == together([taking, other]) == EVERY


@pytest.mark.parametrize("lookers", [[0], [1], [0, 1]])
@pytest.mark.parametrize(
    ("batches", "look"),
    [
        (1, lambda shard: next(iter(shard))),
        (10, lambda shard: list(shard.take(10))),
        (10, lambda shard: list(Dataset.zip(shard, Dataset.range(10)))),
    ],
    ids=["next", "take", "zip"],
)
def test_look_that_covers_the_shorter_shard_is_none(batches, look, lookers):
    count = 2 * 4 * batches + 1
    shards = [Dataset.range(count).shuffle(count).shard(2, rank).batch(4) for rank in range(2)]
    assert list(map(len, shards)) == [batches + 1, batches]
    for _ in range(3):
        for rank in lookers:
            look(shards[rank])
        assert together(itertools.chain(*shards)) == list(range(count))


# With the epoch itself, "several" are too many passes in a row at their first element.
@pytest.mark.parametrize("name", [name for name in LOOKS if name != "several"])
def test_look_during_the_first_step_of_each_epoch_is_none(name):
    whole, look = ORDERS["shuffle"](), LOOKS[name]
    looking, other = whole.shard(2, 0), ranks()[1]
    for _ in range(4):
        iterator = iter(looking)
        first = next(iterator)
        look(whole, looking)
        assert together([[first], iterator, other]) == EVERY


def test_loop_of_looks_gets_new_elements():
    shard = ranks()[0].batch(8)
    assert len({tuple(next(iter(shard))) for _ in range(20)}) == 17


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_look_in_the_middle_of_an_epoch_or_before_a_pickle_is_none(look):
    whole = ORDERS["shuffle"]()
    looking, other = whole.shard(2, 0), ranks()[1]
    iterator = iter(looking.repeat(2))
    first = list(itertools.islice(iterator, 3))
    look(whole, looking)
    assert together([first, iterator, other.repeat(2)]) == sorted(EVERY * 2)
    assert together([looking, other]) == EVERY
    look(whole, looking)
    assert together([pickle.loads(pickle.dumps(looking)), other]) == EVERY


def test_passes_leave_nothing_behind():
    shard = ranks()[0].filter(np.isfinite)

    def tracked_after(count):
        for _ in range(count):
            list(zip(shard, shard, strict=True))
        gc.collect()
        return len(gc.get_objects())

    assert tracked_after(10) + 20 > tracked_after(100)


def test_passes_that_are_read_side_by_side_differ():
    shard = ranks()[0]
    first, second = zip(*zip(shard, shard, strict=True), strict=True)
    assert set(first) != set(second)


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.range(COUNT).shard(2, 0).shuffle(COUNT),
        Dataset.range(COUNT).shuffle(COUNT, 1, False).shard(2, 0),
        Dataset.range(COUNT).shuffle(COUNT, 1).cache().shard(2, 0),
        Dataset.range(COUNT // 2).shuffle(COUNT).shard(1, 0),
        Dataset.range(6).interleave(part).shard(2, 0),
        Dataset.range(6).interleave(lambda x: part(x).shuffle(9, seed=1)).shard(2, 0),
    ],
)
def test_any_look_is_free_where_ranks_have_no_order_to_agree_on(dataset):
    list(itertools.islice(dataset, 5))
    assert len(list(dataset)) == COUNT // 2


def test_state_and_pickle_go_on_from_the_same_pass():
    looking, other = ranks()
    assert together([looking, other]) == EVERY
    other, fresh = pickle.loads(pickle.dumps(other)), ranks()[0]
    next(iter(looking))
    list(itertools.islice(fresh, 5))
    iterator, resumed = iter(looking), iter(fresh)
    first = next(iterator)
    resumed.load_state_dict(iterator.state_dict())
    assert together([[first], resumed, other]) == together([fresh, other]) == EVERY
