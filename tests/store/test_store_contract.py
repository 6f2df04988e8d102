"""What holds for a folder and for Redis alike."""

import asyncio
import collections
import dataclasses
import enum
import functools
import json
import logging
import pickle
import sqlite3
import threading
from pathlib import Path

import numpy as np
import pytest
from marks import needs_fork
from store.store_support import ask, finish, stop, tell
from support import Background, Gate, eventually

from cachecore import Store, memoize, testing
from cachecore.__main__ import main

Pair = collections.namedtuple("Pair", "a b")


class Color(enum.IntEnum):
    RED = 7


@dataclasses.dataclass
class Record:
    values: np.ndarray


def identity_in(location, **options):
    """It keeps nothing in memory, unless it is given a `maxsize`."""
    return memoize(**{"maxsize": 0, "store": location, "name": "identity", **options})(lambda x: x)


LARGE = np.arange(300_000.0)
RESULTS = [
    None,
    2**70,
    "\ud800",
    {"a": [1.5, (b"x", {2})]},
    LARGE,
    {"rows": LARGE.reshape(3, -1).T, "path": Path("a")},
    Pair(1, Color.RED),
    Record(LARGE),
    np.float32(1),
    np.rec.array([(1, 2.0)])[0],
]


@pytest.mark.parametrize("result", RESULTS, ids=lambda it: type(it).__name__)
def test_a_result_comes_back_as_it_was(location, result):
    f = identity_in(location)
    f(result)
    found = f(result)
    assert f.stats().store_hits == 1 and type(found) is type(result) and repr(found) == repr(result)


@pytest.mark.parametrize("options", [{}, {"ttl": 1000}, {"version": 1}])
def test_a_plain_hit_takes_the_quick_path_and_hears_of_invalidations(
    location, options, monkeypatch
):
    decorate = functools.partial(memoize, store=location, name="f", **options)
    single = decorate()(lambda x, y=2, **more: x)
    batched = decorate(batched=True, name="g")(lambda items, k: list(items))
    atoms = [None, True, 2**70, -1, 0.1, float("inf"), "é\ud800", "{", b"b"]
    for is_quick in False, True:
        testing.clear_all()
        if is_quick:
            monkeypatch.setattr("cachecore._memoize.spec.Job", None)
        assert [single(it, z=1) for it in atoms] == batched(atoms, k=1) == atoms
    decorate()(lambda x, y=2, **more: x).invalidate_where(x=-1)
    assert single.explain(0.1, z=1).hit and not single.explain(-1, z=1).hit


def test_what_a_result_shares_it_still_shares(location):
    @memoize(0, store=location, copy=True)
    def tangle():
        row, loop, record = [1], [], Record(np.ones(1))
        loop.append(loop)
        return row, row, loop, [record, record]

    tangle()
    first, second, loop, records = tangle()
    assert tangle.stats().store_hits == 1
    assert first is second and loop[0] is loop and records[0] is records[1]


def test_no_caller_changes_what_another_gets(location):
    f = memoize(store=location)(lambda: {"array": LARGE * 2, "list": [1]})
    for _ in range(3):
        result = f()
        assert result["list"] == [1] and not result["array"].flags.writeable
        with pytest.raises(ValueError):
            result["array"].setflags(write=True)
        result["list"].append(2)
        testing.clear_all()


def test_types_count_and_spelling_does_not(location):
    f = memoize(0, store=location)(lambda x, y=2, **more: repr((x, y, more)))
    values = [1, 1.0, True, np.int64(1), "1", b"1", (1,), [1], {1}, 0.0, -0.0, 7, Color.RED]
    for _ in range(2):
        assert [f(it) for it in values] == [repr((it, 2, {})) for it in values]
    assert f(x=1) == f(1, 2) == f(y=2, x=1) and f.stats().misses == len(values)
    assert f(1, a=1, b=2) != f(1, b=2, a=1)
    with pytest.raises(TypeError):
        f(1, x=1)


@pytest.mark.parametrize(
    "handle", [threading.Lock(), logging.getLogger("a"), iter([]), sqlite3.connect(":memory:")]
)
def test_a_handle_is_refused_as_an_argument_unless_it_is_ignored(location, handle):
    with pytest.raises(TypeError, match=r"ignore=\['x'\]"):
        identity_in(location)(handle)
    assert memoize(store=location, ignore="x")(lambda x: 1)(handle) == 1


def test_a_method_goes_by_its_instances_attributes(anywhere):
    source = """
        import threading
        class Scaler:
            def __init__(self, k): self.k, self.lock, self.calls = k, threading.Lock(), 0
            @memoize(store=STORE)
            def scale(self, x):
                runs.append(x)
                self.calls += 1
                return x * self.k
    """
    scaler = anywhere.start(source).Scaler(2)
    assert scaler.scale(1) == anywhere.start(source).Scaler(2).scale(1) == 2
    assert anywhere.take_runs() == 1 and scaler.scale.explain(1).hit
    scaler.k = 3
    assert scaler.scale(1) == 3 and scaler.scale.invalidate(1) and not scaler.scale.explain(1).hit
    assert scaler.scale(2) == 6 and scaler.scale.invalidate_where(x=2) == 1
    scaler.k = sqlite3.connect(":memory:")
    with pytest.raises(TypeError, match=r"ignore=\['self.k'\]"):
        scaler.scale(1)
    scaler.k.close()


def test_a_call_that_changes_its_argument_is_not_stored(location):
    class Model:
        steps = 0

    @memoize(store=location)
    def train(model):
        model.steps = model.steps + 1

    for _ in range(2):
        train(model := Model())
        assert model.steps == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_batch_is_stored_item_by_item(anywhere, is_async):
    source = f"""
        @memoize(store=STORE, batched=True)
        {"async " * is_async}def f(items, k):
            runs.extend(items)
            return np.array([[item * k] for item in items])
    """
    run = asyncio.run if is_async else lambda rows: rows
    run(anywhere.start(source).f([1, 2], 10))
    f = anywhere.start(source).f
    assert np.concatenate(run(f([3, 2, 3, 1], k=10))).tolist() == [30, 20, 30, 10]
    assert anywhere.runs == [1, 2, 3] and f.stats().store_hits == 2
    assert f.invalidate([1, 9], 10) and not f.explain([1, 2], 10).hit and f.explain([2], 10).hit
    assert f.invalidate_where(items=[2]) == 1 and f.invalidate_where(k=10) == 1


def test_tasks_share_one_build_and_a_cancelled_one_leaves_no_lease(location):
    runs = []

    @memoize(0, store=location)
    async def f(x):
        runs.append(x)
        await asyncio.sleep(x)
        return [x]

    async def main():
        assert await asyncio.gather(f(0.01), f(0.01)) == [[0.01]] * 2 and await f(0.01) == [0.01]
        for count in 2, 3:
            task = asyncio.ensure_future(f(1000))
            while len(runs) < count:
                await asyncio.sleep(0.001)
            task.cancel()

    asyncio.run(main())
    assert runs == [0.01, 1000, 1000]


def test_stats_count_a_store_hit_as_a_hit(location):
    f = identity_in(location, maxsize=1)
    for x in 1, 1, 2, 1:
        f(x)
    stats = f.stats()
    assert (stats.hits, stats.misses, stats.store_hits, stats.store_failures) == (2, 2, 1, 0)
    assert stats.seconds_saved > 0 and Store(location).stats().entries == 2


def test_a_result_that_cant_be_stored_is_returned_with_one_warning(location, caplog):
    f = memoize(store=location)(lambda x: threading.Lock())
    assert f(1) is f(1) is not f(2) and f.stats().store_failures == 2
    assert ["can't be stored" in record.message for record in caplog.records] == [True]


def test_ttl_goes_by_the_wall_clock_and_the_shorter_setting(location):
    with testing.clock() as clock:
        identity_in(location, ttl=100)(1)
        clock.advance(60)
        later = identity_in(location, ttl=100, maxsize=1)
        assert not identity_in(location, ttl=50).explain(1).hit
        later(1)
        clock.advance(41)
        assert "expired" in str(later.explain(1)) and Store(location).prune() == 1
        later(1)
        assert (later.stats().store_hits, later.stats().misses) == (1, 1)


def test_invalidation_reaches_all_versions_and_only_that_call(location):
    old, new = (identity_in(location, version=it, maxsize=9) for it in (1, 2))
    for f in old, new:
        f(7), f(Color.RED), f(8)
    assert new.invalidate(np.int64(7)) and not new.invalidate(7)
    assert [old.explain(it).hit for it in (7, Color.RED, 8)] == [False, False, True]
    new.cache_clear()
    assert not old.explain(8).hit and Store(location).stats().entries == 0


REMOVALS = {
    "invalidate": lambda f, location: f.invalidate(1),
    "invalidate_where": lambda f, location: f.invalidate_where(x=1),
    "cache_clear": lambda f, location: f.cache_clear(),
    "Store.clear": lambda f, location: Store(location).clear(),
    "command": lambda f, location: main(["clear", location]),
}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_a_build_that_began_before_an_invalidation_is_not_stored(location, remove):
    gate = Gate()
    building = memoize(store=location, name="f", version=1, ignore="g")(
        lambda x, g: g.pass_through("old")
    )
    other = memoize(store=location, name="f", version=1, ignore="g")(lambda x, g=None: "new")
    call = Background(building, 1, gate)
    gate.await_entry()
    remove(other, location)
    gate.open()
    assert call.result() == "old" and other(1) == building(1, gate) == "new"


SERVER = """
    @memoize(store=STORE, name="f", version=1)
    def f(x): return os.environ["ANSWER"]
    for line in sys.stdin:
        os.environ["ANSWER"] = line.strip()
        print(f(1), f(2), flush=True)
"""


def test_an_invalidation_reaches_the_memory_of_another_process(anywhere):
    other, f = (
        anywhere.spawn(SERVER),
        memoize(store=anywhere.store, name="f", version=1)(lambda x: 0),
    )
    assert ask(other, "a") == ask(other, "b") == "a a"
    for (name, remove), word in zip(REMOVALS.items(), "cdefg", strict=True):
        remove(f, anywhere.store)
        expected = f"{word} {'a' if name.startswith('invalidate') else word}"
        if "://" in anywhere.store:  # It takes a moment.
            eventually(lambda: ask(other, word) == expected)  # noqa: B023
        assert ask(other, word) == expected
    finish(other)


BUILDER = """
    @memoize(store=STORE, name="f", version=1)
    def f():
        ran()
        print("building", flush=True)
        return {RESULTS}[input()]()
    print("ready", flush=True)
    input()
    try:
        print(type(f()).__name__)
    except ZeroDivisionError:
        print("failed")
""".replace(
    "{RESULTS}", "{'text': str, 'lock': __import__('threading').Lock, 'error': lambda: 1 / 0}"
)


def builder_and_waiters(project, count):
    processes = [project.spawn(BUILDER) for _ in range(count + 1)]
    assert [it.stdout.readline() for it in processes] == ["ready\n"] * len(processes)
    assert ask(processes[0]) == "building"
    for process in processes[1:]:
        tell(process)
    return processes[0], processes[1:]


def test_of_four_processes_one_builds(anywhere):
    builder, waiters = builder_and_waiters(anywhere, 3)
    tell(builder, "text")
    assert [finish(it) for it in (builder, *waiters)] == ["str"] * 4
    assert anywhere.runs_in_processes == 1


def test_one_waiter_takes_over_from_a_killed_builder(anywhere):
    builder, waiters = builder_and_waiters(anywhere, 3)
    stop(builder)
    for waiter in waiters:
        tell(waiter, "text")
    assert sorted(finish(it) for it in waiters) == ["building\nstr", "str", "str"]


@pytest.mark.parametrize("outcome", ["lock", "error"])
def test_waiters_all_build_at_once_if_nothing_was_stored(location, outcome, monkeypatch):
    gate, together, polled = Gate(), threading.Barrier(3), set()
    backend = type(Store(location)._open()[0])
    lease = backend.lease

    def watched(*args):
        holders = lease(*args)
        polled.add(threading.get_ident())
        return holders

    def call(wait):
        @memoize(store=location, name="f", version=1, ignore=["wait", "outcome"])
        def f():
            wait()
            return threading.Lock() if outcome == "lock" else 1 / 0

        with pytest.raises(ZeroDivisionError):
            f() and 1 / 0

    monkeypatch.setattr(backend, "lease", watched)
    calls = [Background(call, gate.pass_through)]
    gate.await_entry()
    calls += [Background(call, lambda: together.wait(20)) for _ in range(3)]
    eventually(lambda: len(polled) == 4)
    gate.open()
    assert [it.result() for it in calls] == [None] * 4


def test_two_processes_that_wait_for_each_other_go_on(anywhere):
    source = """
        @memoize(store=STORE, version=1, ignore="other")
        def f(key, other=None):
            if other:
                print("holding", flush=True)
                input()
                f(other)
            return key
        print(f(*sys.argv[1:]))
    """
    processes = [anywhere.spawn(source, *keys) for keys in ("ab", "ba")]
    assert [it.stdout.readline() for it in processes] == ["holding\n"] * 2
    for process in processes:
        tell(process)
    assert [finish(it) for it in processes] == ["a", "b"]


@needs_fork
def test_a_forked_child_shares_the_store_and_hears_of_invalidations(anywhere):
    source = """
        import time
        @memoize(store=STORE, version=1, ignore="forks")
        def f(x, forks=False):
            if forks:  # The child asks for the very key that its parent is building.
                os.wait() if os.fork() else os._exit(f(x) and 0)
            return os.getpid()
        first, (read, write) = f(1), os.pipe()
        f(2, True)
        if os.fork() == 0:
            was = f(1)
            os.write(write, b"x")
            while f(1) == first:
                time.sleep(0.01)
            os._exit(was != first)
        os.read(read, 1)
        f.invalidate(1)
        print(os.wait()[1])
    """
    assert anywhere.run(source) == "0"


def test_another_secret_finds_nothing_and_removes_nothing(location):
    ours, theirs = identity_in(location), identity_in(Store(location, secret="other"))
    ours(1), theirs(1)
    assert theirs.stats().misses == 1
    assert Store(location, secret="other").clear() == 1 and ours.explain(1).hit


def test_a_pickled_store_has_no_secret_and_a_worker_takes_it_from_the_environment(anywhere):
    store = Store(anywhere.store, secret="hunter2")
    identity_in(store)(1)
    pickled = pickle.dumps(store)
    assert b"hunter2" not in pickled and pickle.loads(pickled).stats().entries == 1
    source = f"""
        store = __import__("pickle").loads({pickled!r})
        try:
            print(store.stats().entries)
        except cachecore.errors.FailedPreconditionError as error:
            print(error)
    """
    assert anywhere.run(source, CACHECORE_SECRET="hunter2") == "1"
    assert "CACHECORE_SECRET" in anywhere.run(source)


def test_the_command_lists_verifies_and_clears(location, capsys):
    def report(*arguments):
        assert main([*arguments, location, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    name = "[red]a\x1b[2J"
    identity_in(location, name=name)(LARGE), identity_in(location)(1), identity_in(location)(2)
    rows = report("ls")["functions"]
    assert [(row["name"], row["entries"]) for row in rows] == [(name, 1), ("identity", 2)]
    assert rows[0]["bytes"] > LARGE.nbytes and report("verify")["checked"] == 3
    assert main(["ls", location]) == 0 and "[red]a\\x1b[2J" in capsys.readouterr().out
    assert (
        report("prune")["removed"] == 0
        and report("clear", "--function", "identity")["removed"] == 2
    )
    assert main(["clear", location, "--function", "identity"]) == 2
    assert report("clear")["removed"] == 1
