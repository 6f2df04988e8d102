"""What a state holds, what it refuses, and that stored ones load."""

import collections
import copy
import io
import itertools
import json
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from multiprocessing import get_context

import numpy as np
import pytest
from dataset.pipeline_support import TwoPartError, pipeline_threads
from dataset.resuming.random_pipelines import Counting
from support import PATIENCE, run_script

from cachecore.data import AUTOTUNE, Dataset
from cachecore.data._stages import nesting
from cachecore.data._state import layout
from cachecore.data._state.values import pack, unpack
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def as_json(state):
    return json.loads(json.dumps(state, sort_keys=True, allow_nan=False))


def state_after(dataset, count):
    with iter(dataset) as iterator:
        take(iterator, count)
        return iterator.state_dict()


def resume(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return iterator


def test_shuffled_indices_are_drawn_again_and_no_call_is_repeated():
    calls = []

    def build():
        source = Dataset.from_tensor_slices(np.arange(5000)).shuffle(5000).repeat()
        return source.map(lambda x: calls.append(x) or x).batch(10)

    first = iter(build())
    take(first, 1234)
    state = first.state_dict()
    expected = take(first, 600)
    calls.clear()
    assert np.array_equal(take(resume(build(), as_json(state)), 600), expected)
    assert len(calls) == 6000 and len(json.dumps(state)) < 1500


def test_read_ahead_is_not_in_the_state():
    dataset = (
        Dataset.range(99).shuffle(99).map(lambda x: np.full(10_000, x), 4).batch(2).prefetch(8)
    )
    assert len(json.dumps(state_after(dataset, 5))) < 2500


def test_state_is_taken_while_the_source_and_a_call_are_blocked():
    release, blocked = threading.Event(), threading.Semaphore(0)

    def hold(x):
        blocked.release()
        assert release.wait(PATIENCE)
        return x

    def source():
        yield from range(2)
        yield hold(2)

    dataset = Dataset.from_generator(source).map(lambda x: x and hold(x), 2)
    with iter(dataset) as iterator:
        assert next(iterator) == 0
        assert blocked.acquire(timeout=PATIENCE) and blocked.acquire(timeout=PATIENCE)
        state = iterator.state_dict()
        release.set()
    assert list(resume(dataset, state)) == [1, 2]


UNORDERED = {
    "map": lambda ds, f, calls: ds.map(f, calls, deterministic=False),
    "map of shuffled values": lambda ds, f, calls: ds.map(int).shuffle(1).map(f, calls, False),
    "beneath a prefetch": lambda ds, f, calls: ds.map(f, calls, False).prefetch(1),
    "beneath a cache": lambda ds, f, calls: ds.map(f, calls, False).cache(),
    "function of an interleave": lambda ds, f, calls: ds.batch(1).interleave(
        lambda x: Dataset.from_tensors(int(f(x[0]))), 4, 1, calls, False
    ),
    "inner dataset": lambda ds, f, calls: ds.interleave(
        lambda x: Dataset.from_tensors(x).map(f), 4, 1, calls, False
    ),
}


@pytest.mark.parametrize("calls", [None, 3])
@pytest.mark.parametrize("stage", UNORDERED.values(), ids=UNORDERED)
def test_unordered_stage_owes_what_was_overtaken(stage, calls):
    release = threading.Event()
    source = Dataset.range(40)
    with iter(stage(source, lambda x: x or release.wait(PATIENCE) * 0, 4)) as iterator:
        found = take(iterator, 3)
        release.set()
        state = iterator.state_dict()
    assert 0 not in found
    for count in (0, 1, 5):
        iterator = resume(stage(source, lambda x: x, calls), as_json(state))
        found += take(iterator, count)
        state = iterator.state_dict()
    assert sorted(found + list(resume(stage(source, int, None), state))) == list(range(40))


def test_state_moves_between_processes_threads_and_the_reading_thread():
    source = Dataset.range(-200, 0).map(int).shuffle(20, 1, False)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found, state = [], iter(source.map(abs)).state_dict()
        for options in ({"executor": pool}, {"num_parallel_calls": 3}, {}, {"executor": pool}):
            with resume(source.map(abs, **options), state) as iterator:
                found += take(iterator, 50)
                state = iterator.state_dict()
    assert found == list(source.map(abs))


@pytest.mark.parametrize("ahead", [0, 3])
@pytest.mark.parametrize("cut", [0, 4, 12, 13])
def test_later_passes_of_the_dataset_follow_on(cut, ahead):
    first, second = (Dataset.range(6).shuffle(6).repeat(2).prefetch(ahead) for _ in range(2))
    list(first)
    iterator = iter(first)
    take(iterator, cut)
    resumed = resume(second, as_json(iterator.state_dict()))
    assert [list(resumed), list(second)] == [list(iterator), list(first)]


@pytest.mark.parametrize("epoch", [None, 2])
@pytest.mark.parametrize("calls", [(None, None), (2, None), (None, 3), (2, 3)])
def test_prebuilt_inner_datasets_go_on_with_their_own_passes(calls, epoch):
    def build(calls):
        parts = [Dataset.range(9 * n, 9 * n + 9).shuffle(9) for n in range(3)]
        return Dataset.range(12).interleave(lambda n: parts[n % 3], 2, 1, calls)

    iterator = build(calls[0]).make_iterator(epoch=epoch)
    take(iterator, 58)
    assert list(resume(build(calls[1]), as_json(iterator.state_dict()))) == list(iterator)


def test_default_cycle_length_comes_from_the_state(monkeypatch):
    def build(processors):
        monkeypatch.setattr(nesting, "processors", lambda: processors)
        return Dataset.range(9).interleave(Dataset.range, num_parallel_calls=AUTOTUNE).repeat(2)

    expected = list(build(3))
    assert list(build(5)) != expected
    for cut in (0, 7):
        assert list(resume(build(5), state_after(build(3), cut))) == expected[cut:]


def test_datasets_in_a_list_are_not_copied_into_the_state():
    parts = [Dataset.range(5).map(lambda x, n=n: x + 10 * n) for n in range(4)]
    dataset = Dataset.from_iterable(parts).interleave(lambda part: part, 2)
    assert list(resume(dataset, as_json(state_after(dataset, 13)))) == list(dataset)[13:]


def test_cache_is_filled_again_in_the_same_order_and_only_once():
    calls = []

    def build():
        return Dataset.range(8).shuffle(8).map(lambda x: calls.append(x) or x).cache().repeat(3)

    first = build()
    next(iter(first))  # so that it is not the first pass of the shuffle that is kept
    iterator = iter(first)
    take(iterator, 11)
    calls.clear()
    assert list(resume(build(), as_json(iterator.state_dict()))) == list(iterator)
    assert len(calls) == 8


@pytest.mark.parametrize("ahead", [0, 4])
def test_source_with_a_state_of_its_own_is_not_replayed(ahead):
    class Watched(Counting):
        def __next__(self):
            reads.append(self.at)
            return super().__next__()

    reads = []
    dataset = Dataset.from_generator(Watched, args=[50]).prefetch(ahead)
    state = state_after(dataset, 40)
    reads.clear()
    assert list(resume(dataset, as_json(state))) == list(range(123, 151, 3))
    assert min(reads) >= 40


@pytest.mark.parametrize("ahead", [0, 2])
def test_source_that_has_shrunk_is_an_error_that_cannot_be_ignored(ahead):
    def build(count):
        return Dataset.from_generator(lambda: range(count)).prefetch(ahead).ignore_errors()

    with pytest.raises(InvalidArgumentError, match="from_generator has fewer elements"):
        list(resume(build(3), state_after(build(20), 10)))


def test_batch_keeps_the_dtype_of_the_batch_before():
    dataset = Dataset.from_iterable([[1], [2], [], []]).padded_batch(2)
    assert next(resume(dataset, as_json(state_after(dataset, 1)))).dtype == np.int64


@dataclass
class Box:
    items: list


def test_state_shares_nothing_with_the_pass_and_loads_twice():
    def fill(box):
        box.items.append(1)
        return len(box.items)

    dataset = Dataset.range(9).map(lambda _: Box([])).shuffle(4).map(fill, 2).prefetch(2)
    iterator = iter(dataset)
    next(iterator)
    state = iterator.state_dict()
    assert list(iterator) == [1] * 8
    for each in (state, state, pickle.loads(pickle.dumps(state))):
        iterator.load_state_dict(each)
        assert list(iterator) == [1] * 8


Point = collections.namedtuple("Point", "x y")


@pytest.mark.parametrize(
    "value",
    [
        (1, [2.5, None], {3: b"\xff", "a": {4}, (5,): frozenset([True])}),
        [float("nan"), -float("inf"), -0.0, 2**80, "\ud800", {"tuple": [1]}, {"object": 1}],
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.array(["a", (1, 2), None], object),
        np.array(["2020-01-01"], "M8[ms]"),
        [np.empty((0, 3), np.float32), np.array(7), np.float16(1.5), np.bool_(1), np.str_("é")],
        [np.str_(""), np.bytes_(b""), complex(-0.0, float("inf"))],
    ],
)
def test_values_come_back_from_json_as_they_were(value):
    assert repr(unpack(as_json(pack(value)))) == repr(value)


@pytest.mark.parametrize(
    "value", [Point(1, 2), np.ma.masked_equal([1, 2], 2), TwoPartError("a", "b"), KeyError(1)]
)
def test_other_values_come_back_from_a_pickle(value):
    assert repr(unpack(pickle.loads(pickle.dumps(pack(value))))) == repr(value)


@pytest.mark.parametrize(
    "value", [Point(1, 2), collections.Counter([7]), collections.OrderedDict(a=1), HTTPStatus.OK]
)
def test_json_refuses_a_state_whose_values_it_would_change(value):
    dataset = Dataset.from_iterable([value] * 3).shuffle(3)
    state = state_after(dataset, 1)
    with pytest.raises(TypeError, match="not JSON serializable"):
        json.dumps(state)
    assert repr(list(resume(dataset, pickle.loads(pickle.dumps(state))))) == repr([value] * 2)


def test_value_that_cannot_be_copied_refuses_the_state_and_the_pass_goes_on():
    iterator = iter(Dataset.range(5).map(lambda _: threading.Lock()).shuffle(3, name="mix"))
    next(iterator)
    with pytest.raises(FailedPreconditionError, match=r"'mix' \(shuffle\) cannot be saved"):
        iterator.state_dict()
    assert len(list(iterator)) == 4


def pipeline(count=20, seed=1, shard=0, size=3, inner=4):
    source = Dataset.range(count).shuffle(5, seed).shard(2, shard)
    return source.flat_map(lambda x: Dataset.range(x, x + inner).take(inner)).batch(size)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (pipeline(count=21), r"range\(.*count=21\), that had range\(.*count=20\)"),
        (pipeline(seed=2), r"shuffle\(.*seed=2"),
        (pipeline(seed=None), "shuffle"),
        (pipeline(shard=1), "shard"),
        (pipeline(size=4), r"batch\(batch_size=4"),
        (pipeline(inner=5), r"range\(.*count=5"),
        (pipeline().unbatch(), "unbatch, that had no more stages"),
        (Dataset.range(20), "that had shuffle"),
    ],
)
def test_state_of_another_pipeline_is_refused_and_the_pass_goes_on(other, named):
    iterator = other.make_iterator(epoch=1)
    next(iterator)
    with pytest.raises(InvalidArgumentError, match=named):
        iterator.load_state_dict(state_after(pipeline(), 1))
    assert repr(list(iterator)) == repr(list(other.make_iterator(epoch=1))[1:])


def test_argument_of_64_bits_matches_as_version_1_packed_it(monkeypatch):
    dataset = Dataset.range(-(2**63), 0).take(9)
    with monkeypatch.context() as patch:
        patch.setattr(layout, "pack", lambda value: value if type(value) is int else pack(value))
        state = state_after(dataset, 2)
    assert str(2**63) in json.dumps(state["readers"][0]["pipeline"])
    assert len(list(resume(dataset, state))) == 7


def damaged_copies(value):
    """The value with one of its parts changed or left out, for each of its parts."""
    if not isinstance(value, dict | list):
        yield value + 1 if type(value) is int else "damage"
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        twin = copy.copy(value)
        del twin[key]
        yield twin
        for part in damaged_copies(value[key]):
            twin = copy.copy(value)
            twin[key] = part
            yield twin


def test_any_damage_is_refused():
    state, iterator = state_after(pipeline(), 1), iter(pipeline())
    copies = list(damaged_copies(state))
    assert len(copies) > 200
    for damaged in copies:
        with pytest.raises(InvalidArgumentError, match=r"is damaged|needs a later cachecore"):
            iterator.load_state_dict(damaged)
    next(each for each in state["readers"] if each["stage"] == "shard")["position"] += 1
    with pytest.raises(InvalidArgumentError, match="state of shard is damaged"):
        iterator.load_state_dict(state)
    with pytest.raises(TypeError, match="state must be a dict"):
        iterator.load_state_dict(json.dumps(state))


def test_loading_into_a_running_iterator_ends_its_threads():
    others = set(pipeline_threads())  # of iterators that wait for the collector
    with iter(Dataset.range(99).map(abs, 2).prefetch(2)) as iterator:
        state = iterator.state_dict()
        take(iterator, 9)
        assert set(pipeline_threads()) - others
        iterator.load_state_dict(state)
        assert set(pipeline_threads()) <= others
        assert next(iterator) == 0
    for refused in (iterator.state_dict, lambda: iterator.load_state_dict(state)):
        with pytest.raises(FailedPreconditionError, match="closed"):
            refused()


def test_state_that_is_taken_during_close_is_refused():
    class Closing(Counting):
        def state_dict(self):
            iterator.close()
            return super().state_dict()

    iterator = iter(Dataset.from_generator(Closing, args=[5]))
    next(iterator)
    with pytest.raises(FailedPreconditionError, match="closed"):
        iterator.state_dict()


@pytest.mark.parametrize("calls", [None, 2])
def test_error_of_a_function_that_loading_calls_keeps_its_type(calls):
    def build(parts):
        return Dataset.range(2).interleave(parts.__getitem__, 1, 1, calls)

    with pytest.raises(KeyError) as caught:
        resume(build({}), state_after(build([Dataset.range(3)] * 2), 1))
    assert caught.value.__notes__ == ["in the Dataset stage interleave, at element 0"]


def test_prebuilt_inner_dataset_never_takes_the_seed_of_another():
    def build(seeds):
        parts = {seed: Dataset.range(9).shuffle(9, seed) for seed in seeds}
        return Dataset.range(4).flat_map(lambda n: parts[n % 2]), parts[0]

    state = state_after(build([0, 1])[0], 20)
    swapped, part = build([1, 0])
    with pytest.raises(InvalidArgumentError, match="built its Datasets in another order"):
        list(resume(swapped, state))
    assert list(part.make_iterator(epoch=0)) == list(Dataset.range(9).shuffle(9, 0))


def test_deepest_pipeline_has_a_state():
    dataset = Dataset.range(5)
    for _ in range(999):
        dataset = dataset.map(abs)
    assert list(resume(dataset, as_json(state_after(dataset, 2)))) == [2, 3, 4]


def test_torch_loads_a_state_with_arrays_as_weights_only():
    torch = pytest.importorskip("torch")
    dataset = Dataset.range(9).map(lambda x: (np.full(2, x), b"x")).shuffle(4, 1, False)
    file = io.BytesIO()
    torch.save({"data": state_after(dataset, 2)}, file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)["data"]
    assert repr(list(resume(dataset, state))) == repr(list(dataset)[2:])


def test_stateful_data_loader_saves_our_iterator_and_we_save_it():
    pytest.importorskip("torchdata")
    output = run_script(
        """
        import itertools, torch
        from torchdata.stateful_dataloader import StatefulDataLoader
        from cachecore.data import Dataset

        class Ours(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(Dataset.range(40).shuffle(40).map(float, 2))

        def ours_inside():
            return StatefulDataLoader(Ours(), batch_size=4)

        def ours_outside():
            loader = StatefulDataLoader(range(40), batch_size=4, shuffle=True)
            return iter(Dataset.from_iterable(loader).prefetch(2))

        for make in (ours_inside, ours_outside):
            first, second = make(), make()
            batches = list(itertools.islice(iter(first), 3))
            second.load_state_dict(first.state_dict())
            print(sorted(torch.cat([*batches, *second]).tolist()) == list(range(40)))
        """,
        quiet=False,
    )
    assert output.split() == ["True", "True"]
