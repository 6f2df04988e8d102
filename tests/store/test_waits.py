"""Leases among the other things that a caller waits for: no hang, and nothing stale."""

import asyncio
import itertools
import os
import sys
import threading

import pytest
from store.store_support import Server
from support import PATIENCE, Background, Gate, await_waiters, eventually, on_threads

from cachecore import Store, memoize, testing
from cachecore._base.locks import held_leases
from cachecore._core import current_recorder


def in_a_process(location, **options):
    """Each stands for one more process. `run` makes the result."""
    decorate = memoize(store=location, name="f", version=1, ignore="run", **options)
    return decorate(lambda x, run: run())


def fail():
    raise OSError("down")


@pytest.fixture
def pollers(location, monkeypatch):
    """The threads that have asked for a lease."""
    backend, found = type(Store(location)._open()[0]), set()
    lease = backend.lease

    def watched(*args):
        holders = lease(*args)
        found.add(threading.get_ident())
        return holders

    monkeypatch.setattr(backend, "lease", watched)
    return found


def test_two_threads_that_wait_for_each_other_go_on(location):
    f, both = in_a_process(location), threading.Barrier(2)

    def call(x):
        return f(x, lambda: (both.wait(PATIENCE), f(1 - x, lambda: 7))[1])

    assert on_threads(2, call) == [7, 7]


def test_a_task_takes_over_from_a_loop_that_has_stopped(location):
    @memoize(store=location, version=1, ignore="entered")
    async def f(entered=None):
        if entered is not None:
            entered.set()
            await asyncio.Event().wait()
        return 7

    loop, entered = asyncio.new_event_loop(), asyncio.Event()
    first = loop.create_task(f(entered))
    loop.run_until_complete(entered.wait())
    try:
        assert asyncio.run(asyncio.wait_for(f(), PATIENCE)) == 7
    finally:
        assert loop.run_until_complete(first) == 7
        loop.close()


def test_nobody_waits_for_a_build_that_invalidate_where_has_beaten(location):
    first, second, gates = in_a_process(location), in_a_process(location), [Gate(), Gate()]
    calls = [Background(first, x, gates[x].pass_through) for x in (0, 1)]
    for gate in gates:
        gate.await_entry()
    second.invalidate_where(x=0)
    assert Background(second, 0, lambda: "new").result() == "new"
    for gate in gates:
        gate.open()
    assert [it.result() for it in calls] == [None, None]
    assert [in_a_process(location)(x, fail) for x in (0, 1)] == ["new", None]


@pytest.mark.parametrize("end", ["invalidated", "pruned"])
def test_a_stale_result_that_went_during_a_wait_is_not_served(location, pollers, end):
    builder, waiter = (in_a_process(location, ttl=10, stale_if_error=100) for _ in range(2))
    with testing.clock() as clock:
        builder(1, lambda: "old")
        clock.advance(11)
        gate = Gate()
        building = Background(builder, 1, lambda: (gate.pass_through(), fail()))
        gate.await_entry()
        # It may take over while `invalidate` is still at work, and has to fail only after that.
        waiting = Background(waiter, 1, lambda: (gate.pass_through(), fail()))
        eventually(lambda: waiting.thread.ident in pollers)
        if end == "invalidated":
            builder.invalidate(1, None)
        else:
            clock.advance(100)
            Store(location).prune()
        gate.open()
        for call in building, waiting:
            with pytest.raises(OSError, match="down"):
                call.result()


def test_a_batch_that_waits_keeps_no_lease_and_its_items_age_meanwhile(location, pollers):
    def batched():
        options = {"batched": True, "ttl": 10, "stale_if_error": 100, "ignore": "run"}
        return memoize(store=location, name="f", version=1, **options)(
            lambda items, run: [run() for _ in items]
        )

    with testing.clock() as clock:
        batched()(["failing"], lambda: "old")
        clock.advance(11)
        batched()(["found"], lambda: "old")
        gate, waiter, has_failed = Gate(), batched(), threading.Event()
        slow = Background(batched(), ["slow"], gate.pass_through)
        gate.await_entry()
        waiting = Background(
            waiter, ["found", "failing", "slow"], lambda: has_failed.set() or fail()
        )
        assert has_failed.wait(PATIENCE)
        assert Background(batched(), ["failing"], lambda: "new").result() == ["new"]
        clock.advance(11)
        gate.open()
        assert slow.result() == [None] and waiting.result() == ["old", "old", None]
        assert waiter(["found"], lambda: "new") == ["new"]


def test_those_who_wait_share_a_result_with_no_lifetime(location):
    f, gate = in_a_process(location, ttl=lambda _: 0), Gate()
    calls = [Background(f, 1, lambda: gate.pass_through(7))]
    gate.await_entry()
    calls += [Background(f, 1, fail) for _ in range(2)]
    await_waiters(2)
    gate.open()
    assert [it.result() for it in calls] == [7] * 3 and f(1, lambda: 8) == 8


def test_while_redis_is_down_callers_do_not_queue_for_one_key():
    with Server() as server:
        f, gate, together = in_a_process(server.url), Gate(), threading.Barrier(3)
        server.kill()
        first = Background(f, 1, gate.pass_through)
        gate.await_entry()
        calls = [Background(f, 1, lambda: together.wait(PATIENCE)) for _ in range(3)]
        await_waiters(3)
        gate.open()
        assert sorted(it.result() for it in calls) == [0, 1, 2] and first.result() is None


def test_ctrl_c_in_any_function_of_a_miss_leaves_no_lease_file_or_recorder(tmp_path):
    f = memoize(store=tmp_path, batched=True, max_wait=0)(lambda items: items)
    f([-1])

    def interrupt(frame, event, _):
        module = frame.f_globals["__name__"]
        is_ours = module.startswith("cachecore.") and frame.f_code.co_name != "<genexpr>"
        if event == "call" and is_ours and next(calls) == at:
            raise KeyboardInterrupt

    for at in itertools.count():
        calls = itertools.count()
        try:
            sys.setprofile(interrupt)
            f([at])
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert current_recorder.get() is None and held_leases.get() == ()
        assert not [it for it in tmp_path.glob("*/work/*") if it.suffix != ".alive"]
    assert at > 50


@pytest.mark.skipif(sys.platform != "linux", reason="lists its descriptors in /proc")
@pytest.mark.parametrize("use", ["miss", "hit", "invalidate"])
def test_ctrl_c_after_any_system_call_leaves_no_file_open(tmp_path, use):
    f = memoize(0, store=tmp_path, name="f", version=1)(lambda x: bytes(20_000))
    f(-1)
    uses = {"miss": f, "hit": lambda _: f(-1), "invalidate": f.invalidate}

    def interrupt(frame, event, _):
        is_ours = frame.f_globals["__name__"] in ("cachecore._store.folder", "cachecore._store.log")
        if event == "c_return" and is_ours and next(calls) == at:
            raise KeyboardInterrupt

    def open_files():
        with os.scandir("/proc/self/fd") as descriptors:
            paths = [os.path.realpath(it) for it in descriptors]
        return [it for it in paths if it.startswith(str(tmp_path)) and not it.endswith(".alive")]

    before = open_files()
    for at in itertools.count():
        calls = itertools.count()
        try:
            sys.setprofile(interrupt)
            uses[use](at)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert open_files() == before
    assert at > 2
