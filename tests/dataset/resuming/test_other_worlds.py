"""The state of an even shard loads on any rank of any world."""

import itertools
import json
import pickle
import random
import threading

import numpy as np
import pytest
from dataset.pipeline_support import failing
from dataset.resuming import conserving_pipelines
from dataset.resuming.conserving_pipelines import COUNT, Conserving
from dataset.resuming.random_pipelines import POOL, doubled
from support import FIXTURES, PATIENCE, eventually

from cachecore.data import AUTOTUNE, Dataset, Options
from cachecore.data._handoff.splitting import share_of
from cachecore.errors import InvalidArgumentError


def even(dataset, world, rank):
    return dataset.shard(world, rank, drop_remainder=True)


def state_after(dataset, count, epoch=None):
    with dataset.make_iterator(epoch=epoch) as iterator:
        assert len(list(itertools.islice(iterator, count))) == count
        return json.loads(json.dumps(iterator.state_dict()))


def rest_of(dataset, state, count=None):
    with iter(dataset) as iterator:
        iterator.load_state_dict(state)
        return [np.asarray(each).tolist() for each in itertools.islice(iterator, count)]


async def halved(x):
    return x // 2


class Elastic(Conserving):
    """The numbers below COUNT in some order, an even shard, and what may follow it."""

    def before(self):
        if self.choose.random() < 0.3:  # Only indices are read, and the second shuffle holds some.
            source = self.choose.choice([Dataset.from_tensor_slices, Dataset.from_sequence])
            return source(np.arange(COUNT)).shuffle(7).shuffle(self.choose.choice([1, 9]))
        return self.sharded(0, 0)

    def follower(self, ds):
        n, calls = self.choose.randrange(1, 4), self.calls()
        pool = POOL if self.threads and self.running.random() < 0.3 else None
        is_batched = any(stage.operation.endswith("batch") for stage in self.stages)
        ahead = self.running.choice([0, 1, 5, AUTOTUNE]) if self.threads else 0
        batches = [
            lambda: ds.batch(n),
            lambda: ds.padded_batch(n),
            lambda: ds.batch(n, collate_fn=np.array),
            lambda: ds.map_and_batch(abs, n, num_parallel_calls=calls),
        ]
        ds = self.choose.choice(
            [
                lambda: ds.map(abs, calls, executor=pool),
                lambda: ds.map(doubled, calls).map(halved, calls),
                lambda: ds.random_map(lambda x, rng: x, None, calls),
                lambda: ds.prefetch(ahead),
                lambda: ds.prefetch(ahead),
                lambda: ds.with_options(Options()),
                *([] if is_batched else batches),
            ]
        )()
        self.stages.append(ds._stage)
        return ds

    def of_rank(self, world, rank):
        ds, self.stages = even(self.before(), world, rank), []
        for _ in range(self.choose.randrange(5)):
            ds = self.follower(ds)
        return ds


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    conserving_pipelines.write_parts(folder := tmp_path_factory.mktemp("parts"))
    return folder


@pytest.mark.parametrize("seeds", np.arange(120).reshape(4, -1).tolist(), ids="abcd")
def test_random_jobs_see_each_element_once_through_changes_of_world(seeds, folder):
    for seed in seeds:
        chance, epoch = random.Random(seed), [None, 2][seed % 2]
        order = np.ravel(
            list(even(Elastic(seed, 0, folder).before(), 1, 0).make_iterator(epoch=epoch))
        ).tolist()
        given, states = 0, []
        for life in range(4):
            world, steps, found, saved = chance.randrange(1, 5), chance.randrange(6), [], []
            for rank in range(world):
                dataset = Elastic(seed, chance.randrange(3), folder).of_rank(world, rank)
                with dataset.make_iterator(epoch=epoch) as iterator:
                    if states:
                        iterator.load_state_dict(chance.choice(states))
                    taken = list(itertools.islice(iterator, steps if life < 3 else None))
                    saved.append(pickle.loads(pickle.dumps(iterator.state_dict())))
                found.append([x for each in taken for x in np.ravel(each).tolist()])
            together = [x for row in zip(*found, strict=True) for x in row]
            assert together == order[given:][: len(together)], seed
            given, states = given + len(together), saved
            if COUNT - given < world:
                break
        assert COUNT - given < world, seed


SOURCES = {
    "indices": lambda: Dataset.range(23),
    "held indices": lambda: Dataset.from_sequence(range(23)).shuffle(1).shuffle(1),
    "stream": lambda: Dataset.from_generator(range, args=[23]),
    "held values": lambda: Dataset.range(23).map(abs).batch(5).unbatch(),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_what_one_world_would_drop_reaches_the_next_though_threads_have_read_to_the_end(source):
    calls = []
    with iter(even(source(), 4, 3).map(lambda x: calls.append(x) or x).prefetch(9)) as iterator:
        assert [next(iterator), next(iterator)] == [3, 7]
        eventually(lambda: len(calls) == 5)
        state = iterator.state_dict()
    for world, stop in [(1, 23), (2, 22), (5, 23), (6, 20), (16, 8)]:
        for rank in range(world):
            resumed = even(source(), world, rank).map(int).prefetch(9)
            assert rest_of(resumed, state) == list(range(8 + rank, stop, world))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("ahead", [0, 2])
def test_nothing_follows_a_short_last_batch(source, ahead):
    def batches(world, rank):
        return even(source(), world, rank).batch(2).prefetch(ahead)

    assert rest_of(batches(1, 0), state_after(batches(4, 2), 3)) == []


@pytest.mark.parametrize("source", [Dataset.range(50), Dataset.range(50).map(abs)])
def test_no_function_after_the_shard_is_called_for_what_was_given(source):
    with iter(even(source.repeat(), 2, 0).map(abs).prefetch(AUTOTUNE)) as iterator:
        list(itertools.islice(iterator, 9000))
        state = iterator.state_dict()
    calls = []
    resumed = even(source.repeat(), 5, 1).map(lambda x: calls.append(x) or x).prefetch(0)
    assert rest_of(resumed, state, 3) == calls == [1, 6, 11]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_batch_size_may_change_with_the_world_only(source):
    state = state_after(even(source(), 2, 0).batch(3).prefetch(2), 2)
    assert rest_of(even(source(), 3, 1).batch(2).prefetch(2), state) == [[13, 16], [19]]
    with pytest.raises(InvalidArgumentError, match=r"batch\(batch_size=2"):
        rest_of(even(source(), 2, 1).batch(2).prefetch(2), state)


@pytest.mark.parametrize("seed_of", [lambda rank: None, lambda rank: rank], ids=["none", "rank"])
def test_ranks_that_drew_apart_go_on_doing_so(seed_of):
    def draws(world, rank):
        ds = even(Dataset.range(24).shuffle(24), world, rank)
        ds = ds.random_map(lambda x, rng: rng.random(), seed_of(rank))
        return ds.batch(1, collate_fn=sum).prefetch(1)

    state, found = state_after(draws(2, 0), 3), []
    for rank in range(3):
        dataset = draws(3, rank)
        found += [*rest_of(dataset, state), *dataset]
        assert rest_of(draws(3, rank), state) == found[-14:-8]
    assert len(set(found)) == len(found) == 18 + 24


def test_ranks_with_one_seed_draw_as_they_would_have():
    def draws(rank):
        return even(Dataset.range(20), 2, rank).random_map(lambda x, rng: rng.random(), 7, 2)

    assert (
        rest_of(draws(1), state_after(draws(0), 4, 3)) == list(draws(1).make_iterator(epoch=3))[4:]
    )


def test_later_passes_follow_on_in_the_new_world():
    def shard(world, rank):
        return even(Dataset.range(12).shuffle(12), world, rank)

    old = shard(2, 0)
    list(old)
    state, new = state_after(old, 3), [shard(3, rank) for rank in range(3)]
    assert sum(len(rest_of(each, state)) for each in new) == 6
    whole = shard(1, 0)
    third = [list(whole) for _ in range(3)][-1]
    assert [list(each) for each in new] == [third[rank::3] for rank in range(3)]


def test_an_error_before_the_shard_is_passed_by_all_ranks_alike():
    def batches(world, rank):
        return even(failing(20, 3), world, rank).batch(2).prefetch(2)

    with iter(batches(2, 1)) as iterator:
        with pytest.raises(KeyError):
            next(iterator)
        assert next(iterator).tolist() == [1, 4]
        state = iterator.state_dict()
    assert rest_of(batches(3, 0), state) == [[5, 8], [11, 14], [17]]


@pytest.mark.parametrize("source", [Dataset.range(20), Dataset.range(20).map(abs)])
@pytest.mark.parametrize(
    ("then", "words"),
    [
        (lambda ds: ds.shuffle(3).batch(2), "follows the shard, and here shuffle does"),
        (lambda ds: ds.filter(bool, name="odd").map(abs), r"here 'odd' \(filter\) does"),
        (lambda ds: ds.repeat(2), "here repeat does"),
        (lambda ds: Dataset.zip(ds, Dataset.range(99).shard(2, 0)), "here zip does"),
        (lambda ds: ds.map(abs, 2, False), "map had deterministic=False"),
        (
            lambda ds: Dataset._from_stage(share_of(ds.map(abs).batch(2)._stage, 0, 2, print)),
            "here 'DataLoader workers'",
        ),
    ],
)
def test_stages_that_keep_a_state_to_its_rank_are_named(source, then, words):
    state = state_after(then(even(source, 2, 0)), 1)
    numbers = r"has shard\(num_shards=4, index=3.*had shard\(num_shards=2, index=0.*"
    with pytest.raises(InvalidArgumentError, match=numbers + words):
        rest_of(then(even(source, 4, 3)), state)
    assert rest_of(then(even(source, 2, 0)), state)


def test_an_unordered_stage_before_the_shard_is_no_obstacle():
    def numbers(world, rank):
        return even(Dataset.range(9).map(abs, 2, False), world, rank).map(abs, 2)

    assert rest_of(numbers(3, 1), state_after(numbers(2, 0), 1)) == [3, 6]


def test_a_state_with_rows_of_one_rank_is_refused_elsewhere():
    def batches(world, rank):
        return even(Dataset.range(12), world, rank).map(lambda x: 12 // (x - 2) * 0 + x).batch(2)

    with iter(batches(2, 0)) as iterator:
        with pytest.raises(ZeroDivisionError):
            next(iterator)
        state = iterator.state_dict()
    with pytest.raises(InvalidArgumentError, match="one rank's, and batch did"):
        rest_of(batches(2, 1), state)
    assert rest_of(batches(2, 0), state) == [[0, 4], [6, 8], [10]]


class Unreadable(list):
    def __getitem__(self, index):
        return unless_two(index)


def unless_two(x):
    return 1 // (int(x) - 2) * 0 + x


@pytest.mark.parametrize("ahead", [0, 2])
@pytest.mark.parametrize(
    "batches",
    [
        lambda shard: shard(Dataset.range(40)).map(unless_two).batch(2),
        lambda shard: shard(SOURCES["held values"]()).map(unless_two, 2).batch(2),
        lambda shard: shard(SOURCES["stream"]()).map_and_batch(unless_two, 2),
        lambda shard: shard(Dataset.range(40)).map(unless_two).batch(2, collate_fn=list),
        lambda shard: shard(Dataset.from_sequence(Unreadable(range(40)))).batch(2),
        lambda shard: shard(Dataset.range(40)).map(unless_two),
    ],
    ids=itertools.count(),
)
def test_a_rank_that_has_read_past_its_own_error_speaks_only_for_itself(batches, ahead):
    def of_rank(world, rank):
        return batches(lambda ds: even(ds, world, rank)).prefetch(ahead)

    def state_of(world):
        with iter(of_rank(world, 0)) as iterator:
            with pytest.raises(ZeroDivisionError):
                list(iterator)
            last = np.ravel(next(iterator))[-1]
            iterator.load_state_dict(iterator.state_dict())  # A restart does not forget it.
            return iterator.state_dict(), last

    state, last = state_of(2)
    for world, rank in (2, 1), (3, 0):
        with pytest.raises(InvalidArgumentError, match="rank 0 had had an error of its own"):
            rest_of(of_rank(world, rank), state)
    assert np.ravel(rest_of(of_rank(2, 0), state, 1))[0] == last + 2

    state, last = state_of(1)  # It has no others.
    with iter(of_rank(2, 0)) as iterator:
        iterator.load_state_dict(state)
        assert np.ravel(rest_of(of_rank(3, 1), iterator.state_dict(), 1))[0] == last + 2


def test_a_state_from_within_a_round_is_refused_elsewhere():
    with iter(even(failing(9, 1), 2, 0)) as iterator:
        with pytest.raises(KeyError):
            next(iterator)
        with pytest.raises(InvalidArgumentError, match="one rank's, and shard did"):
            rest_of(even(failing(9, 1), 2, 1), iterator.state_dict())


def test_read_ahead_beyond_the_budget_names_it():
    options, is_ahead = Options(), threading.Event()
    options.autotune.ram_budget = 100

    def images(world, rank):
        ds = Dataset.range(64).map(lambda x: np.full(500, x)).shuffle(2).with_options(options)
        return even(ds, world, rank).map(lambda x: is_ahead.set() or x).prefetch(3)

    with iter(images(4, 0)) as iterator:
        next(iterator), next(iterator)
        is_ahead.clear()
        next(iterator)
        assert is_ahead.wait(PATIENCE)
        state = iterator.state_dict()
    with pytest.raises(InvalidArgumentError, match="ram_budget"):
        rest_of(images(2, 0), state)
    assert len(rest_of(images(4, 0), state)) == 13


@pytest.mark.parametrize("source", [Dataset.range(20), Dataset.range(20).map(abs)])
def test_other_differences_are_still_refused(source):
    state = state_after(even(source, 2, 0).batch(2), 1)
    for other in [
        even(source.skip(0), 4, 0).batch(2),
        even(source, 4, 0).batch(2, True),
        even(source, 4, 0).batch(2).map(abs),
        even(source, 4, 0),
        source.shard(4, 0).batch(2),
    ]:
        with pytest.raises(InvalidArgumentError, match="another pipeline"):
            rest_of(other, state)
    with pytest.raises(InvalidArgumentError, match="both shards have drop_remainder=True"):
        rest_of(source.shard(4, 0), state_after(source.shard(2, 0), 1))


def test_states_from_before_they_were_elastic_load_on_their_rank_and_on_others():
    states = json.loads((FIXTURES / "even_shard_states.json").read_text())
    for name in "indices", "stream":
        for world, rank, expected in [(4, 1, [[9, 13], [17]]), (3, 2, [[10, 13], [16, 19], [22]])]:
            batches = even(SOURCES[name](), world, rank).map(abs).batch(2).prefetch(1)
            assert rest_of(batches, states[name]) == expected
