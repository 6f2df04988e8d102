"""A store in a folder, beside diskcache and joblib."""

import copy
import functools
import itertools
import os
import sys
import tempfile
import time
import types
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from cachecore import Store, memoize
from cachecore.bench import _floor
from cachecore.bench._environment import LINUX
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import (
    FEW_ROUNDS,
    Contender,
    alternate,
    alternate_briefly,
    compile_loop,
    in_turns,
    looping,
    require,
    time_pass,
)
from cachecore.bench._together import in_processes, meet

_OURS, _DISKCACHE, _JOBLIB = "memoize", "diskcache.memoize", "joblib.Memory"
_MAPPED, _EMPTY_HOOK = "joblib.Memory, mmap_mode", "an empty audit hook"
_PEERS = ["diskcache", "joblib"]

# As a user's module, since no code of cachecore's own is tracked.
_PROGRAM = """
import time
import numpy

runs = []
A, B, C, D, E = 1, 2.5, "text", (1, 2), None

def a(x): return x + A
def b(x): return x * B
def c(x): return x + len(C)
def d(x): return x + D[0]
def e(x): return x if E is None else -x

def with_helpers(x):
    return a(b(c(d(e(x)))))

def small(x):
    runs.append(x)
    return x + 1

def large(size):
    runs.append(size)
    return numpy.arange(size // 8, dtype=float)

def slow(seconds):
    runs.append(seconds)
    time.sleep(seconds)
    return time.time()
"""


def users_program() -> Any:
    """With a file, in which joblib looks for the source."""
    module = sys.modules["benchmarked"] = types.ModuleType("benchmarked")
    path = Path(tempfile.mkdtemp(), "benchmarked.py")
    path.write_text(_PROGRAM, encoding="utf-8")
    exec(compile(_PROGRAM, path, "exec"), vars(module))
    return module


def store_at(location: str | None = None, **options: Any) -> Store:
    return Store(location or tempfile.mkdtemp(), secret="benchmark", **options)


def _joblib(function: Any, **options: Any) -> Any:
    return import_module("joblib").Memory(tempfile.mkdtemp(), verbose=0, **options).cache(function)


def _lineup(function: Any) -> dict[str, Any]:
    """Ours keeps nothing in memory, so that each call goes to the folder."""
    return {
        _OURS: memoize(0, store=store_at())(function),
        _DISKCACHE: import_module("diskcache").Cache(tempfile.mkdtemp()).memoize()(function),
        _JOBLIB: _joblib(function),
    }


def hits_of(name: str, role: Role, cached: Any, keys: list[Any], program: Any) -> Contender:
    expected = list(map(cached, keys))

    def check() -> None:
        program.runs.clear()
        is_right = repr(list(map(cached, keys))) == repr(expected)
        require(is_right and not program.runs, name, "did not hit")

    return Contender(name, role, looping("key", "cached(key)", {"cached": cached}, keys), check)


def _role(name: str) -> Role:
    return Role.OURS if name == _OURS else Role.PEER


def _small_hit(settings: Settings) -> list[Row]:
    program, keys = users_program(), list(range(settings.many // 1000))
    lineup = _lineup(program.small).items()
    return alternate(
        [hits_of(name, _role(name), it, keys, program) for name, it in lineup], settings
    )


def _misses(cached: Any, numbers: Any, count: int) -> Callable[[], tuple[int, int]]:
    loop = compile_loop("key", "cached(key)", {"cached": cached})
    return lambda: time_pass(loop, list(itertools.islice(numbers, count)))


def _small_miss(settings: Settings) -> list[Row]:
    program = users_program()

    def contender(name: str, cached: Any) -> Contender:
        def check() -> None:
            program.runs.clear()
            require(cached(0) == 1 and not program.runs, name, "did not store")

        trial = _misses(cached, itertools.count(), settings.many // 2000)
        return Contender(name, _role(name), trial, check)

    return alternate([contender(*pair) for pair in _lineup(program.small).items()], settings)


def _array(is_first: bool, settings: Settings) -> list[Row]:
    program, store, keys = users_program(), store_at(), [100 * settings.many]
    ours = hits_of(_OURS, Role.OURS, memoize(0, store=store)(program.large), keys, program)
    if not is_first:
        mapped = _joblib(program.large, mmap_mode="r")
        return alternate([ours, hits_of(_MAPPED, Role.PEER, mapped, keys, program)], settings)
    [path] = Path(store.location).glob("*/entries/*/*")
    moments = itertools.count(time.time_ns())

    def as_if_new() -> tuple[int, int]:
        os.utime(path, ns=(0, next(moments)))  # A file that has changed is verified again.
        return ours.trial()

    peer = hits_of(_JOBLIB, Role.PEER, _joblib(program.large), keys, program)
    return alternate_briefly([Contender(_OURS, Role.OURS, as_if_new, ours.check), peer], settings)


def _proportional_bytes() -> int:
    """Resident memory, in which a page that four processes share counts a quarter."""
    fields = Path("/proc/self/smaps_rollup").read_text().split()
    return 1024 * int(fields[fields.index("Pss:") + 1])


def _use_array(_index: int, location: str, size: int) -> int:
    large = memoize(store=store_at(location))(users_program().large)
    large(8)
    meet()
    before = _proportional_bytes()
    array = large(size)
    require(array.sum() > 0, _OURS, "gave a wrong array")
    meet()
    used = _proportional_bytes() - before
    meet()
    return used


def _shared(settings: Settings) -> list[Row]:
    size = 500 * settings.many
    used = sum(in_processes(4, _use_array, tempfile.mkdtemp(), size))
    return [Row(_OURS, Role.OURS, [used / size])]


def _in_memory(settings: Settings) -> list[Row]:
    program, keys = users_program(), list(range(1000))
    function = program.with_helpers
    stored = memoize(store=store_at())(function)
    tracked, plain = alternate(
        [
            hits_of("with a store", Role.REFERENCE, stored, keys, program),
            hits_of("without one", Role.REFERENCE, memoize(function), keys, program),
        ],
        settings,
    )
    require(stored.stats().store_hits == 0, _OURS, "went to the store")
    extra = [a - b for a, b in zip(tracked.samples, plain.samples, strict=True)]
    return [Row("the difference", Role.OURS, extra), tracked, plain]


def _at_the_bound(settings: Settings) -> list[Row]:
    program, most = users_program(), settings.many**2 // 5_000_000  # Filling is slow.
    storing, hitting = [], []
    for count in most, most // 10:
        store, numbers = store_at(max_bytes=4096 * count), itertools.count()
        cached = memoize(0, store=store)(program.small)
        _misses(cached, numbers, count + count // 50)()
        storing.append(_misses(cached, numbers, max(most // 100, 20)))
        kept = functools.partial(_kept_keys, cached, count)
        hitting.append(lambda cached=cached, kept=kept: _misses(cached, iter(kept()), 500)())

    def ratios(trials: list[Any]) -> list[float]:
        large, small = in_turns(trials, min(settings.rounds, FEW_ROUNDS))
        return [(a[0] / a[1]) / (b[0] / b[1]) for a, b in zip(large, small, strict=True)]

    return [Row("a hit", Role.OURS, ratios(hitting)), Row("a store", Role.OURS, ratios(storing))]


def _kept_keys(cached: Any, count: int) -> list[int]:
    """Spread over the store. What had been evicted is stored again."""
    keys = list(range(0, count, max(1, count // 500)))
    for key in keys:
        cached(key)
    return keys


def miss_together(_index: int, location: str) -> tuple[int, float]:
    """How many builds this process made, and how long after the build's end it went on."""
    program = users_program()
    slow = memoize(store=store_at(location))(program.slow)
    slow.explain(0)
    meet()
    ended = slow(0.5)
    return len(program.runs), time.time() - ended


def _once(_settings: Settings) -> list[Row]:
    builds = sum(count for count, _ in in_processes(4, miss_together, tempfile.mkdtemp()))
    return [Row(_OURS, Role.OURS, [builds])]


def _deep_copies(has_store: bool, count: int) -> float:
    small = users_program().small
    memoize(store=store_at(), version=None if has_store else 1)(small)(1)
    if not has_store:
        _floor.add_empty_audit_hook()
    tree = [{"name": str(number), "items": [[number], {1: (2, [])}]} for number in range(20)]
    trial = looping("tree", "deepcopy(tree)", {"deepcopy": copy.deepcopy}, [tree] * 10)
    return min(trial()[0] for _ in range(count)) / 10


def _audit_hook(settings: Settings) -> list[Row]:
    """Each sample takes a new process, since a hook can't be removed."""
    count = settings.many // 20_000
    measures = [
        functools.partial(in_fresh_process, _deep_copies, it, count) for it in (True, False)
    ]
    ours, empty = in_turns(measures, min(settings.rounds, FEW_ROUNDS))
    return [Row("with a store", Role.OURS, ours), Row(_EMPTY_HOOK, Role.REFERENCE, empty)]


CASES = [
    Case(
        "store-hit",
        "small hit from a store in a folder",
        _small_hit,
        [Target(Kind.SPEED, 2, _DISKCACHE), Target(Kind.SPEED, 6, _JOBLIB)],
        needs=_PEERS,
    ),
    Case(
        "store-miss",
        "small miss that stores",
        _small_miss,
        [Target(Kind.SPEED, 1, _DISKCACHE)],
        needs=_PEERS,
    ),
    Case(
        "store-array",
        "first hit on a 100 MB array in a process, verified",
        functools.partial(_array, True),
        [Target(Kind.SPEED, 2.5, _JOBLIB)],
        needs=["joblib"],
    ),
    Case(
        "store-array-again",
        "later hit on a 100 MB array in a store",
        functools.partial(_array, False),
        [Target(Kind.SPEED, 1, _MAPPED)],
        needs=["joblib"],
    ),
    Case(
        "store-shared",
        "memory of four processes with one 500 MB result, against its size",
        _shared,
        [Target(Kind.AT_MOST, 1.2)],
        Unit.GROWTH,
        needs=[LINUX],
    ),
    Case(
        "store-tracking",
        "what five helpers and five globals add to a hit in memory",
        _in_memory,
        [Target(Kind.AT_MOST, 1000)],
    ),
    Case(
        "store-bound",
        "time at the bound with 200,000 entries, against 20,000",
        _at_the_bound,
        [Target(Kind.AT_MOST, 2)],
        Unit.GROWTH,
    ),
    Case(
        "store-once",
        "builds when four processes miss one key",
        _once,
        [Target(Kind.AT_MOST, 1)],
        Unit.BUILDS,
    ),
    Case(
        "store-audit",
        "deepcopy of a small tree, once a store is in use",
        _audit_hook,
        [Target(Kind.COST, 1.05, _EMPTY_HOOK)],
    ),
]
