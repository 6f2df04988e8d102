"""Checks of as_torch that start workers. test_as_torch.py runs them all in one fresh process.

It runs those that its arguments name, and prints as JSON the traceback of each, or null.
"""

import contextlib
import functools
import importlib.util
import io
import itertools
import json
import multiprocessing
import pathlib
import random
import sys
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from dataset.resuming.conserving_pipelines import EVERY, Conserving, write_parts
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from cachecore.data import Dataset, TFRecordDataset
from cachecore.data.io import TFRecordWriter
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

FORK = multiprocessing.get_context("fork")


def add_noise(x, rng):
    return 1000 * x + int(rng.integers(1000))


def pipeline(seed=None):
    source = Dataset.from_sequence(range(23)).shuffle(23, seed)
    return source.random_map(add_noise, seed, 2).batch(3).prefetch(2)


def load(source, workers=2, start="fork", kind=DataLoader, **options):
    context = start if workers else None
    return kind(source, None, num_workers=workers, multiprocessing_context=context, **options)


def load_stateful(source, workers=2, start="fork", **options):
    from torchdata.stateful_dataloader import StatefulDataLoader  # Spawned workers can do without.

    return load(source, workers, start, StatefulDataLoader, **options)


def read(batches):
    return [batch.tolist() for batch in batches]


def epoch(dataset, number):
    return read(dataset.make_iterator(epoch=number))


# This one is first, so that no earlier fork has set anything up for it.
def check_spawned_workers_count_on_from_each_other():
    dataset = pipeline()
    source = dataset.as_torch()
    assert read(source) == epoch(dataset, 0)
    loader = load(source, start="spawn", persistent_workers=True)
    assert [read(loader), read(loader)] == [epoch(dataset, 1), epoch(dataset, 2)]
    source.set_epoch(9)
    assert read(loader) == epoch(dataset, 9)
    # These get a pickle too, but only their server imports torch.
    multiprocessing.set_forkserver_preload(["torch", "pytest", "cachecore.data"])
    loader = load(source, start="forkserver")
    assert [read(loader), read(loader)] == [epoch(dataset, 10), epoch(dataset, 11)]


def check_epochs_count_whatever_the_seed_of_torch():
    for workers, persistent in [(0, False), (1, False), (1, True), (2, False), (3, True)]:
        dataset = pipeline()
        source = dataset.as_torch()
        loader = load(source, workers, persistent_workers=persistent)
        assert epoch(dataset, 0) != epoch(dataset, 1)
        for number in range(3):
            torch.manual_seed(0)
            assert read(loader) == epoch(dataset, number)
        source.set_epoch(7)
        assert [read(loader), read(loader)] == [epoch(dataset, 7), epoch(dataset, 8)]
        next(iter(loader))
        assert read(loader) == epoch(dataset, 10)
        source.set_epoch(7)
        assert read(loader) == epoch(dataset, 7)


def sharded_loaders(workers):
    ranks = [Dataset.range(400).shuffle(400).shard(2, rank).batch(2) for rank in range(2)]
    return [load(rank.as_torch(), workers) for rank in ranks]


def check_a_look_on_one_rank_is_refused_until_the_epoch_is_set():
    for workers in (0, 2):
        loaders = sharded_loaders(workers)
        next(iter(loaders[0]))
        with pytest.raises(FailedPreconditionError, match="set_epoch"):
            read(loaders[0])
        for loader in loaders:
            loader.dataset.set_epoch(1)
        assert sorted(np.ravel([read(loader) for loader in loaders])) == list(range(400))


def check_a_look_that_workers_have_read_far_beyond_is_refused_too():
    source = Dataset.range(1200).shuffle(1200).shard(2, 0).as_torch()
    loader = DataLoader(source, 64, num_workers=2, multiprocessing_context="fork")
    next(iter(loader))
    with pytest.raises(FailedPreconditionError, match="set_epoch"):
        read(loader)


def check_ranks_may_cut_all_their_epochs_short():
    for workers in (0, 2):
        loaders = sharded_loaders(workers)
        epochs = [[read(itertools.islice(each, 60)) for each in loaders] for _ in range(2)]
        assert epochs[0] != epochs[1] and [len(set(np.ravel(each))) for each in epochs] == [240] * 2


def check_workers_agree_on_files_and_on_unseeded_inner_shuffles():
    with tempfile.TemporaryDirectory() as folder:
        for shard in range(3):
            with TFRecordWriter(f"{folder}/{shard}", "GZIP") as writer:
                for row in range(10):
                    writer.write(f"{shard}{row}")
        records = Dataset.list_files(f"{folder}/*").interleave(
            lambda path: TFRecordDataset(path, "GZIP").shuffle(5), 2, num_parallel_calls=2
        )
        dataset = records.map(int).shuffle(8).batch(4)
        loader = load(dataset.as_torch())
        assert [read(loader), read(loader)] == [epoch(dataset, 0), epoch(dataset, 1)]


def hold_back_second(event, worker):
    assert worker == 0 or event.wait(60)


def check_a_late_worker_joins_its_own_pass():
    dataset, event = pipeline(), FORK.Event()
    source = dataset.as_torch()
    slow = iter(load(source, worker_init_fn=partial(hold_back_second, event)))
    first = next(slow)
    source.set_epoch(5)
    assert read(load(source, 3)) == epoch(dataset, 5)
    event.set()
    assert read([first, *slow]) == epoch(dataset, 0)
    assert read(source) == epoch(dataset, 6)


def check_a_worker_that_never_began_costs_no_later_pass():
    dataset = pipeline()
    source = dataset.as_torch()
    with pytest.raises(ZeroDivisionError):
        read(load(source, worker_init_fn=lambda worker: 1 / (1 - worker)))
    assert read(load(source)) == epoch(dataset, 1)


def check_ranks_count_their_own_epochs():
    dataset = pipeline()
    source = dataset.as_torch()

    parent_has_read = FORK.Event()

    def rank():
        assert parent_has_read.wait(60)
        loader = load(source)
        assert [read(loader), read(loader)] == [epoch(dataset, 0), epoch(dataset, 1)]

    ranks = [FORK.Process(target=rank) for _ in range(2)]
    for process in ranks:
        process.start()
    assert read(source) == epoch(dataset, 0)
    parent_has_read.set()
    for process in ranks:
        process.join()
        assert process.exitcode == 0


def check_an_epoch_can_be_set_in_the_workers():
    dataset = pipeline()
    loader = load(
        dataset.as_torch(), worker_init_fn=lambda _: get_worker_info().dataset.set_epoch(4)
    )
    assert read(loader) == epoch(dataset, 4)


def check_each_element_is_computed_once():
    calls = FORK.Value("i")

    def counted(x):
        with calls.get_lock():
            calls.value += 1
        return x

    dataset = Dataset.range(50).map(counted).shuffle(20).batch(4).repeat(2)
    assert (len(read(load(dataset.as_torch(), 3))), calls.value) == (26, 100)


def check_the_loader_can_do_the_batching():
    source = Dataset.range(9).map(lambda x: {"x": x, "name": str(x)}).as_torch()
    batches = list(DataLoader(source, 4, num_workers=2, multiprocessing_context="fork"))
    assert [batch["x"].tolist() for batch in batches] == [[0, 2, 4, 6], [1, 3, 5, 7], [8]]
    assert batches[2]["name"] == ["8"]


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def check_a_stateful_loader_resumes_and_goes_on_to_the_next_epoch():
    dataset = pipeline(seed=1)
    for workers, persistent in [(0, False), (2, False), (2, True)]:
        loader, *others = (
            load_stateful(pipeline(1).as_torch(), workers, persistent_workers=persistent)
            for _ in range(5)
        )
        read(loader)
        states = [through_a_file(loader.state_dict()) for _ in loader]
        states.append(through_a_file(loader.state_dict()))
        for done, resumed in zip([1, 4, 8, 9], others, strict=True):
            resumed.load_state_dict(states[done - 1])
            if done <= 8:  # The ninth was taken after the loop, and so resumes with the next one.
                assert read(resumed) == epoch(dataset, 1)[done:]
            assert read(resumed) == epoch(dataset, 2)


def check_a_position_is_never_lost_between_processes():
    source = pipeline().as_torch()
    next(iter(source))
    state = source.state_dict()
    read(load(source))
    with pytest.raises(FailedPreconditionError, match="StatefulDataLoader"):
        source.state_dict()
    source.load_state_dict(state)
    with pytest.raises(FailedPreconditionError, match="StatefulDataLoader"):
        read(load(source))
    assert len(read(source)) == 7

    loader = load_stateful(source)
    assert len(read(itertools.islice(loader, 3))) == 3
    of_a_worker = loader.state_dict()["_snapshot"]["_worker_snapshots"]["worker_1"]["dataset_state"]
    with pytest.raises(InvalidArgumentError, match=r"\[1, 2\], not of \[0, 1\]"):
        source.load_state_dict(of_a_worker)


class SelfSharding(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(range(worker.id, 100, worker.num_workers))


def refused(source, words, **options):
    """It reads on to the end, since a loader that is dropped after an error takes long to stop."""
    iterator, errors = iter(load(source, **options)), []
    while True:
        try:
            read(iterator)
            break
        except FailedPreconditionError as error:
            errors.append(str(error))
    assert errors and all(words in error for error in errors)


def check_workers_that_read_different_elements_are_refused():
    def shuffling():
        yield from random.sample(range(100), 100)

    with tempfile.TemporaryFile("w+") as shared:
        shared.write("".join(f"{x}\n" for x in range(100)))
        shared.seek(0)
        for dataset in [
            Dataset.from_iterable(SelfSharding()),
            Dataset.from_generator(shuffling).batch(8),
            Dataset.from_generator(lambda: map(int, shared)),
            Dataset.from_generator(lambda: range(40 + get_worker_info().id)),
            Dataset.from_generator(lambda: [*range(45), get_worker_info().id, *range(9)]),
            Dataset.range(100).filter(lambda _: random.random() < 0.5).batch(2),
        ]:
            refused(dataset.ignore_errors().as_torch(), "auto_shard=False")


def check_a_source_that_shards_itself_is_read_once_with_its_own_draws():
    dataset = Dataset.from_iterable(SelfSharding()).random_map(lambda x, rng: [x, rng.random()], 0)
    numbers, draws = zip(
        *read(map(torch.tensor, load(dataset.as_torch(auto_shard=False)))), strict=True
    )
    assert sorted(numbers) == list(range(100)) and len(set(draws)) == 100


def check_a_function_may_seed_its_generator_for_each_element():
    generator = torch.Generator()
    for draw in [
        lambda x: torch.rand(1, generator=generator.manual_seed(x)),
        lambda x: torch.rand(1, generator=torch.manual_seed(x)),
    ]:
        loader = load(Dataset.range(8).map(draw).as_torch())
        assert read(loader) == read(loader) == read(map(draw, range(8)))


def check_a_generator_that_a_function_makes_once_is_refused():
    made_once = functools.cache(lambda: np.random.default_rng(0))
    refused(Dataset.range(8).map(lambda _: made_once().random()).as_torch(), "use random_map")


def check_a_workers_state_is_refused_on_another_split():
    def source(indices):
        return Dataset.from_sequence(torch.utils.data.Subset(range(9), indices)).as_torch()

    def state_and_verdict(_):
        shares = source([1, 2, 3]), source([3, 2, 1])
        next(iter(shares[0]))
        with pytest.raises(InvalidArgumentError, match="of other data"):
            shares[1].load_state_dict(shares[0].state_dict())
        return True

    assert read(load(Dataset.range(2).map(state_and_verdict).as_torch())) == [True, True]


def check_a_hugging_face_stream_is_read_once_in_each_epoch_and_resumes():
    if not importlib.util.find_spec("datasets"):
        return
    import datasets

    def source(**options):
        stream = datasets.Dataset.from_dict({"x": list(range(40))}).to_iterable_dataset(8)
        return Dataset.from_iterable(stream).map(lambda row: row["x"]).as_torch(**options)

    refused(source(), "auto_shard=False")
    loader, resumed = (load_stateful(source(auto_shard=False)) for _ in range(2))
    first, iterator = read(loader), iter(loader)
    second = read(itertools.islice(iterator, 15))
    resumed.load_state_dict(loader.state_dict())
    assert (rest := read(resumed)) == read(iterator) and second + rest != first
    assert sorted(first) == sorted(second + rest) == sorted(read(resumed)) == list(range(40))


class AddingEpochs:
    """Sets its epoch as Hugging Face does, and waits in the middle of that for a second worker."""

    def __init__(self):
        self.shared, self.barrier = FORK.Value("i"), FORK.Barrier(2)

    def set_epoch(self, epoch):
        difference = epoch - self.shared.value
        with contextlib.suppress(threading.BrokenBarrierError):
            self.barrier.wait(0.3)
        with self.shared.get_lock():
            self.shared.value += difference

    def __iter__(self):
        return iter([self.shared.value])


def check_workers_take_turns_to_set_the_epoch_of_a_source():
    source = Dataset.from_iterable(AddingEpochs()).as_torch(auto_shard=False)
    source.set_epoch(3)
    assert read(load(source)) == [3, 3]


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 20

    def __getitem__(self, index):
        return self.rng.random()


def check_a_generator_that_a_function_holds_is_refused_unless_it_is_reseeded():
    def reseed(_):
        noisy.rng = np.random.default_rng(get_worker_info().seed)

    noisy = Noisy()
    for dataset in [Dataset.range(20).map(noisy.__getitem__), Dataset.from_sequence(noisy)]:
        refused(dataset.as_torch(), "use random_map")
        loader = load(dataset.as_torch(), worker_init_fn=reseed)
        assert len({*read(loader), *read(loader)}) == 40
    source = dataset.as_torch()
    assert len(set(read(load(source, 1)))) == 20
    refused(source, "use random_map", workers=1)


def check_random_pipelines_give_each_element_once_across_ranks_workers_and_a_resume():
    def loader(seed, rank):
        dataset = Conserving(seed, seed % 2, pathlib.Path(folder)).sharded(2, rank)
        return load_stateful(dataset.as_torch())

    with tempfile.TemporaryDirectory() as folder:
        write_parts(pathlib.Path(folder))
        for seed in range(8):
            found = read(loader(seed, 0))
            first, second = loader(seed, 1), loader(seed, 1)
            found += read(itertools.islice(first, seed + 1))
            second.load_state_dict(first.state_dict())
            del first
            assert sorted(found + read(second)) == EVERY, seed


# This one is last, since freeing the loader that it leaves would take ten seconds.
def check_an_executor_is_refused_instead_of_hanging():
    with ThreadPoolExecutor(1) as pool:
        source = Dataset.range(3).map(abs, executor=pool).as_torch()
        assert read(source) == [0, 1, 2]
        with pytest.raises(FailedPreconditionError, match="num_workers=0"):
            read(load(source))


if __name__ == "__main__":
    failures = {}
    for name in sys.argv[1:]:
        try:
            globals()[name]()
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
        else:
            failures[name] = None
    print(json.dumps(failures))
