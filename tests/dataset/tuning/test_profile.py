"""The profile, and the notes that say where an exception arose."""

import dataclasses
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dataset.pipeline_support import FailAt, failing
from support import Gate

from cachecore.data import Dataset, _iterators
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

POOL = ThreadPoolExecutor(2)


def profile_of(dataset):
    with dataset.make_iterator(profile=True) as iterator:
        list(iterator)
    return iterator.profile()


class ThreadClock(threading.local):
    """Each thread's own time, which stands still until that thread moves it."""

    now = 0.0

    def __call__(self):
        return self.now


CLOCK = ThreadClock()


def slow(x):
    CLOCK.now += 1
    return x


@pytest.fixture
def stopped_clock(monkeypatch):
    monkeypatch.setattr(_iterators, "perf_counter", CLOCK)
    monkeypatch.setattr(time, "perf_counter", CLOCK)


@pytest.mark.parametrize(
    ("stage", "name", "threads"),
    [
        (lambda ds: ds.map(slow, name="slow"), "slow", 1),
        (lambda ds: ds.map(slow, 2, name="slow"), "slow", 2),
        (lambda ds: ds.map(slow, 2, executor=POOL, name="slow"), "slow", 2),
        (lambda ds: ds.random_map(lambda x, _: slow(x)), "random_map", 1),
        (lambda ds: ds.map_and_batch(slow, 1, num_parallel_calls=2), "map_and_batch", 2),
        (lambda ds: ds.take_while(lambda x: slow(True)), "take_while", 1),
        (lambda ds: Dataset.from_generator(lambda: map(slow, ds)), "from_generator", 1),
        (lambda ds: ds.flat_map(lambda x: Dataset.range(1).map(slow)), "flat_map/map", 1),
        (
            lambda ds: ds.interleave(lambda x: Dataset.range(1).map(slow), 2, 1, 2),
            "interleave/map",
            2,
        ),
    ],
)
def test_time_goes_to_the_stage_that_spent_it(stopped_clock, stage, name, threads):
    profile = profile_of(stage(Dataset.range(10)).batch(5).prefetch(1))
    [found] = [stage for stage in profile.stages if stage.name == name]
    assert found is profile.bottleneck
    assert (found.elements, found.threads, found.seconds) == (10, threads, 10)
    assert sum(stage.seconds for stage in profile.stages) == 10
    [marked] = [line for line in str(profile).splitlines() if line.endswith("<- bottleneck")]
    assert marked.split()[:2] == [name, "10"]


def test_waiting_for_an_input_is_no_work(stopped_clock):
    batch = profile_of(Dataset.range(10).map(slow).batch(5)).stages[-1]
    assert (batch.seconds, batch.waited) == (0, 10)


def test_nor_is_waiting_for_a_thread(stopped_clock, monkeypatch):
    gate, consumer, readings = Gate(), threading.current_thread(), itertools.count(1)

    def clock():
        now = CLOCK()
        # The first is as `next` begins, and the second as it starts to wait.
        if threading.current_thread() is consumer and next(readings) == 2:
            CLOCK.now += 5
            gate.open()
        return now

    dataset = Dataset.range(2).map(lambda x: x and gate.pass_through(x)).prefetch(1)
    with dataset.make_iterator(profile=True) as iterator:
        next(iterator)
        monkeypatch.setattr(_iterators, "perf_counter", clock)
        next(iterator)
    prefetch = iterator.profile().stages[-1]
    assert (prefetch.seconds, prefetch.waited) == (0, 5)


def test_elements_are_counted_over_all_passes_also_as_indices():
    dataset = Dataset.from_tensor_slices(np.arange(10)).shuffle(10).repeat(3).skip(2).batch(7)
    assert [(stage.name, stage.elements) for stage in profile_of(dataset).stages] == [
        ("from_tensor_slices", 30),
        ("shuffle", 30),
        ("repeat", 30),
        ("skip", 28),
        ("batch", 4),
    ]


def test_buffered_bytes_are_the_most_that_was_held():
    stages = profile_of(Dataset.range(20).map(lambda _: bytes(100)).shuffle(5).prefetch(1)).stages
    assert [stage.buffered_bytes for stage in stages[:3]] == [0, 0, 500]
    assert stages[3].buffered_bytes in (100, 200)


def test_profile_has_to_be_asked_for():
    with pytest.raises(FailedPreconditionError, match="profile=True"):
        iter(Dataset.range(1)).profile()


FAIL = FailAt(7)


@pytest.mark.parametrize(
    ("stage", "label"),
    [
        (lambda ds: ds.map(FAIL, name="decode"), "'decode' (map)"),
        (lambda ds: ds.map(FAIL, 3), "map"),
        (lambda ds: ds.map(FAIL, executor=POOL), "map"),
        (lambda ds: ds.random_map(lambda x, _: FAIL(x), 1, 2), "random_map"),
        (lambda ds: ds.map_and_batch(FAIL, 3), "map_and_batch"),
        (lambda ds: ds.map_and_batch(FAIL, 3, num_parallel_calls=2), "map_and_batch"),
        (lambda ds: ds.filter(lambda x: FAIL(x) % 2 == 0), "filter"),
        (lambda ds: ds.scan(0, lambda state, x: (state, FAIL(x))), "scan"),
        (lambda ds: ds.flat_map(lambda x: Dataset.range(FAIL(x))), "flat_map"),
        (lambda ds: ds.interleave(lambda x: Dataset.range(FAIL(x)), 2, 1, 2), "interleave"),
        (lambda ds: ds.flat_map(lambda _: ds.map(FAIL, name="in")), "'in' (map)"),
        (lambda ds: ds.group_by_window(FAIL, lambda _, window: window, 5), "group_by_window"),
        (lambda ds: Dataset.from_generator(lambda: map(FAIL, range(9))), "from_generator"),
    ],
)
def test_exception_gets_one_note_with_its_stage_and_element(stage, label):
    with pytest.raises(KeyError) as caught:
        list(stage(Dataset.range(9)).enumerate().prefetch(2))
    assert caught.value.__notes__ == [f"in the Dataset stage {label}, at element 7"]


def test_our_own_errors_get_a_note_and_a_frozen_exception_is_left_alone():
    with pytest.raises(InvalidArgumentError, match="stage batch, at element 1"):
        list(Dataset.from_iterable([1, 2, 3, "x"]).batch(2))

    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        text: str

    with pytest.raises(FrozenError):
        list(Dataset.range(1).map(FailAt(0, error=FrozenError)))


def test_ignore_errors_logs_the_note(caplog):
    assert list(failing(3, 1).ignore_errors(log_warning=True)) == [0, 2]
    assert "KeyError('bad 1') in the Dataset stage map, at element 1" in caplog.text


def test_ignore_errors_warns_of_a_long_run_and_not_of_scattered_errors(caplog):
    scattered = Dataset.range(4000).map(lambda x: 1 / (x % 2)).ignore_errors()
    assert len(list(scattered)) == 2000 and not caplog.records
    endless = Dataset.from_iterable(itertools.count()).map(lambda x: 1 / (x > 10_000))
    assert next(iter(endless.ignore_errors())) == 1
    assert [record.args[0] for record in caplog.records] == [1000, 10_000]
    assert "ZeroDivisionError" in caplog.text
