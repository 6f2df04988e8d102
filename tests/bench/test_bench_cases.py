"""Every case runs, and a contender that does the wrong work is caught."""

import gc
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest

from cachecore.bench import _environment, _runner, _workloads
from cachecore.bench._adapters import HANDLES, SEGMENT, Instance
from cachecore.bench._cases import CASES, fleets, pipelines
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._keys import SCALAR, TWO_STRINGS
from cachecore.bench._model import BenchError, Role, Settings, Unit
from cachecore.bench._peers import (
    BARE_DICT,
    FUNCTOOLS,
    LOCKED_DICT,
    UNTYPED,
    all_peers,
    functools_peer,
)
from cachecore.bench._pipeline_peers import Job
from cachecore.bench._timing import Contender, alternate, compile_loop

BRIEF = Settings(rounds=1, sample_ns=100_000, packages=frozenset(), many=30_000)
PIPELINE_PEERS = {"tensorflow": "tf.data", "grain": "grain", "torchdata": "torchdata"}


@pytest.fixture(scope="module")
def packages():
    return _environment.usable_packages()[0]


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    """Runs cases in one other process, which imports each framework once."""
    folder, spawn = str(tmp_path_factory.mktemp("cases")), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, keep_temporary_files_in, (folder,)) as process:
        yield lambda name, packages: process.submit(
            _runner.measure, name, replace(BRIEF, packages=frozenset(packages))
        ).result()


def keep_temporary_files_in(folder):
    tempfile.tempdir = os.environ["TMPDIR"] = folder


@pytest.mark.parametrize("name", CASES)
def test_the_case_runs_and_its_targets_can_be_judged(name, packages, measure):
    case = CASES[name]
    if not packages.issuperset(case.needs):
        pytest.skip(f"needs {case.needs}")
    # The pipeline peers take seconds to import, and the memory cases start a process for each peer.
    usable = packages - set(PIPELINE_PEERS) if case.unit is not Unit.BYTES else frozenset()
    result = measure(name, usable)
    assert result.ours.role is Role.OURS
    assert len({row.name for row in result.rows}) == len(result.rows)
    assert len(f"{name}: {result.title}") <= 80
    for verdict in result.verdicts:
        against = verdict.target.against or ""
        is_left_out = against in PIPELINE_PEERS.values() or (
            against == "DataLoader" and "torch" not in usable
        )
        is_absent = against.partition(" ")[0] in _environment.CACHE_PEERS.keys() - usable
        is_refused = against == fleets._CLIENT_SIDE  # By an older server.
        if not (is_left_out or is_absent or is_refused):
            assert verdict.met is not None
        is_timed = name.startswith(("refresh-", "redis-"))  # A busy machine misses a deadline.
        if case.unit in (Unit.BUILDS, Unit.REQUESTS, Unit.KERNELS, Unit.HIT_RATE) and not is_timed:
            assert verdict.met


def test_every_installed_cache_peer_takes_part(packages, measure):
    result = measure("handle-hit", packages)
    expected = {FUNCTOOLS, UNTYPED, BARE_DICT, LOCKED_DICT}
    expected |= packages & _environment.CACHE_PEERS.keys()
    assert {row.name for row in result.rows if row.role is Role.PEER} == expected
    assert result.rows[-1].role is Role.FLOOR


@pytest.mark.parametrize("adapter", [HANDLES, *all_peers(SCALAR, ())], ids=lambda each: each.name)
def test_every_form_of_a_peer_keeps_equal_numbers_of_other_types_apart(adapter):
    instance, keys = Instance(adapter, SCALAR, 10), [1, 1.0, True]
    values = instance.fill(keys)
    assert instance.loop(adapter.fetch, collect=True)(keys) == values
    assert len(set(values)) == adapter.entries(instance.cache) == 3


@pytest.mark.parametrize("package", PIPELINE_PEERS)
def test_a_pipeline_peer_gives_the_same_batches(package, packages, measure):
    if package not in packages:
        pytest.skip(f"needs {package}")
    assert measure("map-and-batch", [package]).row(PIPELINE_PEERS[package])


def test_tensorflow_gives_the_same_parsed_records(packages, measure):
    if "tensorflow" not in packages:
        pytest.skip("needs tensorflow")
    assert measure("records-batch", ["tensorflow"]).row("tf.data")


def test_a_pipeline_with_wrong_elements_is_caught():
    with pytest.raises(BenchError, match="gave wrong elements"):
        pipelines._contender("backwards", lambda job, n: lambda: range(n)[::-1], Job(abs), 1)


def test_the_safety_case_can_see_a_closed_model():
    assert _runner.measure("pool-safety", BRIEF).row("LRU, close on eviction").median > 0


def test_the_server_cases_can_see_too_many_models_and_failed_requests():
    assert _runner.measure("pool-budget", BRIEF).row("max_idle=2").median > 2
    assert _runner.measure("pool-reload", BRIEF).row("invalidate").median > 0


def test_contenders_take_turns_in_alternating_order():
    order = []

    def contender(name):
        return Contender(name, Role.PEER, lambda: (order.append(name) or 500, 10))

    rows = alternate([contender("a"), contender("b")], replace(BRIEF, rounds=3, sample_ns=0))
    assert "".join(order) == "ab" + "ab" + "ba" + "ab"
    assert [row.samples for row in rows] == [[50, 50, 50]] * 2


def test_a_loop_survives_a_collection_while_it_runs():
    statement = "collect(); litter = [[] for _ in keys]; found = type(key)"
    names = {"collect": gc.collect}
    assert compile_loop("key", statement, names, collect=True)([1] * 5) == [int] * 5


def cramped(adapter):
    return replace(adapter, make=lambda size, build: adapter.make(10, build))


@pytest.mark.parametrize(
    "adapter",
    [
        cramped(HANDLES),
        cramped(functools_peer(SCALAR)),
        replace(HANDLES, hit=HANDLES.hit.replace("value", "0.5")),
    ],
    ids=["finds nothing", "builds again", "finds another key"],
)
def test_a_contender_that_does_not_hit_is_caught(adapter):
    with pytest.raises(BenchError, match="did not hit"):
        _workloads.race_hits([adapter], SCALAR, BRIEF, "value")


def test_a_contender_that_does_not_evict_is_caught():
    roomy = replace(HANDLES, make=lambda size, build: HANDLES.make(100 * size, build))
    with pytest.raises(BenchError, match="did not evict"):
        _workloads.race(_workloads.evictions, [roomy], SCALAR, BRIEF)


def test_a_contender_that_does_not_miss_is_caught():
    one_node = replace(SEGMENT, fetch=SEGMENT.fetch.replace("node", "'node'"))
    with pytest.raises(BenchError, match="did not miss"):
        _workloads.race(_workloads.misses, [one_node], TWO_STRINGS, BRIEF)


@pytest.mark.parametrize(("free_threaded", "bound"), [(False, 2), (True, 1.5)])
def test_targets_follow_the_interpreter(monkeypatch, free_threaded, bound):
    monkeypatch.setattr(_environment, "FREE_THREADED", free_threaded)
    targets = _runner.measure("segment-hit", BRIEF).targets
    assert [target.bound for target in targets if target.against == FUNCTOOLS] == [bound]


def test_a_peer_that_turns_the_gil_on_is_left_out_with_a_note(monkeypatch, tmp_path):
    (tmp_path / "lru.py").write_text("import sys\nsys._is_gil_enabled = lambda: True\n")
    (tmp_path / "theine.py").write_text("import sys\nsys._is_gil_enabled = lambda: False\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_environment, "gil_enabled", lambda: False)
    monkeypatch.setattr(_environment, "versions", lambda: {"lru-dict": "1", "theine": "1"})
    usable, notes = _environment.usable_packages()
    assert usable - {_environment.LINUX, _environment.REDIS_SERVER} == {"theine"}
    assert notes == ["lru-dict is left out: importing it turns the GIL back on."]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((int, "x"), "ValueError: invalid literal"),
        ((os._exit, 7), "ended with status 7"),
        ((sys.exit, "last words"), "status 1: last words"),
    ],
)
def test_a_failure_in_the_other_process_is_reported(call, message):
    with pytest.raises(BenchError, match=message):
        in_fresh_process(*call)


def test_the_other_process_ignores_a_checkout_in_the_working_directory(monkeypatch, tmp_path):
    (tmp_path / "cachecore").mkdir()
    (tmp_path / "cachecore/__init__.py").write_text("raise ImportError('not built')")
    monkeypatch.setattr(sys, "path", [os.path.abspath(entry) for entry in sys.path])
    monkeypatch.chdir(tmp_path)
    assert in_fresh_process(abs, -3) == 3
