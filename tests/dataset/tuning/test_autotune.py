"""AUTOTUNE: what the tuner decides in a simulated world, and that stages obey it."""

import math
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE

from cachecore.data import AUTOTUNE, Dataset
from cachecore.data._parallel import processors, tuner
from cachecore.data._stages import nesting


class World:
    """Runs a tuner on made-up clocks. `rate(threads)` is what the workers can do in a second."""

    def __init__(self, monkeypatch, cpus, quota=math.inf):
        monkeypatch.setattr(tuner, "processors", lambda: cpus)
        monkeypatch.setattr(tuner, "cpu_quota", lambda: quota)
        monkeypatch.setattr(tuner, "usable_processors", lambda: math.ceil(min(cpus, quota)))
        self.now = self.cpu = 0.0
        self.tuner = tuner.Tuner(lambda: self.now, lambda: self.cpu)
        self.count, self.seen = 1, set()

    def run(self, seconds, rate, cpu_seconds=0.0, demand=math.inf):
        """Returns the thread count that was in use for longest."""
        end, spent = self.now + seconds, {}
        while self.now < end:
            threads = self.tuner.threads
            took = self.count / min(rate(threads), demand)
            self.now += took
            self.cpu += self.count * cpu_seconds
            spent[threads] = spent.get(threads, 0) + took
            self.count = self.tuner.note(self.count, self.count if rate(threads) < demand else 0)
        self.seen |= set(spent)
        return max(spent, key=spent.get)


def test_threads_are_added_while_they_pay_and_no_longer(monkeypatch):
    assert World(monkeypatch, 2).run(5, lambda n: 200 * n) == 64
    assert World(monkeypatch, 2).run(5, lambda n: 200 * min(n, 8)) == 8


def test_threads_that_only_contend_are_given_up(monkeypatch):
    assert World(monkeypatch, 32).run(5, lambda n: 1000 / (1 + n / 50)) == 1


def test_slow_consumer_gets_no_more_threads_than_it_needs(monkeypatch):
    world = World(monkeypatch, 2)
    assert world.run(9, lambda n: 200 * n, demand=700) == 4 == max(world.seen)


def test_tuner_follows_work_that_changes(monkeypatch):
    world = World(monkeypatch, 2)
    assert world.run(60, lambda n: 5000) == 1
    assert world.run(3, lambda n: 50 * min(n, 16)) == 16


def test_quota_bounds_threads_that_compute_but_not_those_that_wait(monkeypatch):
    # A burst may run on any number of processors before the quota stops it.
    world = World(monkeypatch, 64, quota=2)
    assert world.run(5, lambda n: 1000 * n, cpu_seconds=0.001) == 2 == max(world.seen)
    assert World(monkeypatch, 64, quota=2).run(5, lambda n: 200 * n) == 64


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 0.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        *(
            (line, {f"{mount}/cpu.cfs_quota_us": "2", f"{mount}/cpu.cfs_period_us": "1"}, 2)
            for line, mount in [("4:cpuacct,cpu:/", "cpu,cpuacct"), ("4:cpu,cpuacct:/", "cpu")]
        ),
        ("nonsense", {}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_quota_is_read_from_either_version_of_cgroups(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
    assert processors.cpu_quota(tmp_path) == expected


def test_an_executor_is_kept_as_busy_as_the_quota_allows(monkeypatch):
    monkeypatch.setattr(processors, "processors", lambda: 64)
    monkeypatch.setattr(processors, "cpu_quota", lambda: 2.5)
    with ThreadPoolExecutor(1) as pool:
        iterator = Dataset.range(3).map(abs, executor=pool).make_iterator(profile=True)
        assert list(iterator) == [0, 1, 2] and iterator.profile().stages[-1].threads == 3


def test_quota_changes_no_order(monkeypatch):
    monkeypatch.setattr(nesting, "processors", lambda: 4)
    monkeypatch.setattr(processors, "cpu_quota", lambda: 0.5)
    tuned = Dataset.range(9).interleave(Dataset.range, num_parallel_calls=AUTOTUNE)
    assert list(tuned) == list(Dataset.range(9).interleave(Dataset.range, 4))


TUNED = {
    "map": lambda ds, f: ds.map(f, AUTOTUNE),
    "map_and_batch": lambda ds, f: ds.map_and_batch(f, 2, num_parallel_calls=AUTOTUNE).unbatch(),
    "interleave": lambda ds, f: ds.batch(4).interleave(
        lambda xs: Dataset.from_tensor_slices(xs).map(f), 32, 4, AUTOTUNE
    ),
}


@pytest.mark.parametrize("stage", TUNED.values(), ids=TUNED)
def test_stage_that_waits_gets_more_threads_than_there_are_processors(stage, monkeypatch):
    monkeypatch.setattr(tuner, "usable_processors", lambda: 1)
    running, crowded = set(), threading.Event()

    def wait(x):
        running.add(x)
        if len(running) >= 4:
            crowded.set()
        time.sleep(0.005)
        running.remove(x)
        return x

    deadline = time.monotonic() + PATIENCE
    with iter(stage(Dataset.range(10**9), wait)) as iterator:
        for expected, found in enumerate(iterator):
            assert found == expected and time.monotonic() < deadline
            if crowded.is_set():
                break


def test_order_is_kept_while_the_threads_change(monkeypatch):
    def swing(self, elements, waits):
        self.threads = self.threads * 3 % 7 or 1
        return 5

    monkeypatch.setattr(tuner.Tuner, "note", swing)
    for stage in TUNED.values():
        assert list(stage(Dataset.range(2000), abs)) == list(range(2000))


@pytest.mark.parametrize("call", [("map", abs), ("interleave", Dataset.range)])
def test_autotune_stays_symbolic_in_a_pickle(call):
    dataset = getattr(Dataset.range(3), call[0])(call[1], num_parallel_calls=AUTOTUNE)
    assert pickle.loads(pickle.dumps(dataset))._stage.workers == AUTOTUNE
