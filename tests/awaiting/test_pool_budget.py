"""`max_kernels`, `max_bytes` and `copies`."""

import asyncio
import dataclasses
import pickle
import threading

import pytest
from async_subjects import HeldBuild, cancel, returning, until, waiters
from marks import needs_fork
from pool_support import Models
from support import Background, Gate, await_waiters, on_threads, run_script

from cachecore import KernelPool
from cachecore.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)


@dataclasses.dataclass(frozen=True)
class Name:
    text: str


def test_an_idle_kernel_is_disposed_before_the_next_load():
    models = Models(max_kernels=2)
    for key in "abac":
        models.use(key, timeout=0)
    assert models.log == ["+a", "+b", "-b", "+c"]
    stats = models.pool.stats()
    assert (stats.hits, stats.misses, stats.evictions, stats.waits) == (1, 3, 1, 0)


async def test_a_task_has_it_disposed_on_a_worker():
    models = Models(max_kernels=1)
    first = await models.ause("a")
    await models.ause("b", timeout=0)
    assert (models.log, first.disposed_on) == (["+a", "-a", "+b"], "cachecore-worker")


def test_only_as_much_is_evicted_as_the_bytes_need():
    models = Models(max_bytes=10, estimate=int)
    for key in "0", "4", "3", "2", "5":
        models.use(key)
    assert (models.pool.keys(), models.pool.stats().bytes) == (["0", "3", "2", "5"], 10)


@pytest.mark.parametrize("state", ["loading", "leased", "replaced", "disposing"])
def test_a_kernel_counts_from_its_load_to_its_disposal(state):
    models, gate = Models(max_bytes=1, estimate=len), Gate()

    def keep():
        with models.pool.lease("a"):
            if state == "replaced":
                models.pool.invalidate("a")
            if state in ("leased", "replaced"):
                gate.pass_through()
        if state == "disposing":
            models.pool.invalidate("a")

    hook = {"loading": "before_load", "disposing": "before_dispose"}.get(state, "unused")
    setattr(models, hook, gate.pass_through)
    keeper = Background(keep)
    gate.await_entry()
    with pytest.raises(DeadlineExceededError, match="room"):
        models.use("b", timeout=0.01)
    assert models.pool.stats().bytes == 1
    waiter = Background(models.use, "b")
    await_waiters(1)
    gate.open()
    keeper.result(), waiter.result()
    assert models.log == ["+a", "-a", "+b"]


async def test_waiters_are_served_in_order_and_hits_do_not_wait():
    models = Models(max_bytes=10, estimate=int)
    lease, tasks = models.pool.lease("8"), []
    for key in "9", "1", "10":
        tasks.append(models.start(key))
        await waiters(len(tasks))
    assert (await models.ause("8", timeout=0), models.log) == (lease.value, ["+8"])
    lease.release()
    await asyncio.gather(*tasks)
    assert (models.log[1], models.log[-1], models.pool.stats().waits) == ("-8", "+10", 3)


async def test_a_waiter_that_leaves_lets_those_behind_it_in():
    models = Models(max_bytes=10, estimate=int)
    lease = models.pool.lease("8")
    large = models.start("9")
    await waiters(1)
    small = models.start("1")
    await waiters(2)
    await cancel(large)
    await small
    lease.release()
    assert models.log == ["+8", "+1"]


@pytest.mark.parametrize("make_key", [str, Name])
async def test_a_crowd_for_one_key_makes_one_estimate_and_one_eviction(make_key):
    estimated = []
    models = Models(max_bytes=3, estimate=lambda key: estimated.append(key) or 1)
    leases = [models.pool.lease(key) for key in "abc"]
    tasks = [models.start(make_key("cold")) for _ in range(200)]
    await until(lambda: len(estimated) == 4)
    await waiters(200)
    for lease in leases:
        lease.release()
    assert len(set(await asyncio.gather(*tasks))) == 1
    assert (len(estimated), models.pool.keys()) == (4, ["b", "c", make_key("cold")])


async def test_a_failed_estimate_goes_to_each_caller_in_turn():
    models = Models(max_bytes=1, estimate=int)
    errors = await asyncio.gather(*[models.ause("x") for _ in range(20)], return_exceptions=True)
    assert {type(error) for error in errors} == {ValueError} and models.log == []


def test_an_underestimate_is_kept_and_holds_back_loads():
    models = Models(max_bytes=10, estimate=lambda key: 1, weigh=lambda model: int(model.key))
    lease = models.pool.lease("12")
    with pytest.raises(DeadlineExceededError):
        models.use("1", timeout=0)
    lease.release()
    assert (models.pool.keys(), models.pool.stats().bytes) == (["12"], 12)
    models.use("1")
    assert models.log == ["+12", "-12", "+1"]


@pytest.mark.parametrize("fails", ["load", "weigh"])
def test_a_failed_load_gives_its_room_back(fails):
    models = Models(max_kernels=1, weigh=lambda model: int(model.key) if fails == "weigh" else 0)
    models.before_load = int if fails == "load" else str
    with pytest.raises(ValueError, match="bad"):
        models.use("bad")
    assert models.use("1", timeout=0).key == "1"


@pytest.mark.parametrize("budget", [{"max_kernels": 0}, {"max_bytes": 10, "estimate": int}])
async def test_what_could_never_fit_is_refused_and_evicts_nothing(budget):
    models = Models(**budget)
    kept = [models.use("1").key] if "max_bytes" in budget else []
    with pytest.raises(ResourceExhaustedError, match="'11' can never fit"):
        models.use("11")
    with pytest.raises(ResourceExhaustedError, match="'11' can never fit"):
        await models.ause("11")
    assert models.pool.keys() == kept


@pytest.mark.parametrize("budget", [{"max_kernels": 1}, {"copies": 1}])
async def test_a_caller_is_refused_room_that_only_it_could_make(budget):
    models = Models(**budget)
    other = "a" if "copies" in budget else "b"
    with models.pool.lease("a"), pytest.raises(ResourceExhaustedError):
        models.use(other)
    with models.pool.lease("a"), pytest.raises(ResourceExhaustedError):
        await inside_a_build(lambda: models.ause(other))
    async with models.pool.alease("a"):
        with pytest.raises(ResourceExhaustedError):
            await models.ause(other)
    with pytest.raises(ResourceExhaustedError):
        await models.pool.arun("a", lambda model: models.use(other))


async def inside_a_build(build):
    async with KernelPool(lambda key: build()).alease(0):
        pass


def test_the_newest_of_threads_that_wait_for_each_other_is_refused():
    models, barrier = Models(max_kernels=2), threading.Barrier(2)

    def serve(index):
        with models.pool.lease(index):
            barrier.wait()
            await_waiters(index)
            try:
                return models.use(f"more for {index}").key
            except ResourceExhaustedError:
                return "refused"

    assert on_threads(2, serve) == ["more for 0", "refused"]


async def test_a_lease_outside_a_with_or_of_a_running_task_is_waited_for():
    models, leased, done = Models(max_kernels=2), asyncio.Event(), asyncio.Event()

    async def run():
        async with models.pool.alease("running"):
            leased.set()
            await done.wait()

    runner = asyncio.create_task(run())
    await leased.wait()
    with models.pool.lease("own"), pytest.raises(DeadlineExceededError):
        await models.ause("more", timeout=0.01)
    lease = models.pool.lease("own")
    with pytest.raises(DeadlineExceededError):
        await models.ause("more", timeout=0.01)
    lease.release()
    done.set()
    await runner


async def test_a_caller_overtakes_one_that_waits_for_its_lease():
    models = Models(max_bytes=10, estimate=int)
    async with models.pool.alease("5"):
        large = models.start("9")
        await waiters(1)
        await models.ause("2")
    await large
    assert models.log[:2] == ["+5", "+2"]


@pytest.mark.parametrize("callback", ["before_load", "before_dispose"])
async def test_a_callback_is_refused_the_room_of_its_own_kernel(callback):
    models, refused = Models(max_kernels=1), []

    def lease_another(key):
        with pytest.raises(ResourceExhaustedError):
            models.use("inner")
        refused.append(key)

    setattr(models, callback, lease_another)
    await models.ause("a")
    models.pool.invalidate("a")
    models.use("b")
    models.pool.invalidate("b")
    assert refused == ["a", "b"]


async def test_a_deadlock_through_a_load_that_was_joined_is_seen():
    models, gate = Models(max_kernels=2), Gate()
    models.before_load = lambda key: key == "b" and models.use(gate.pass_through("inner"))
    async with models.pool.alease("a"):
        loader = models.start("b")
        await until(gate.entered.is_set)
        gate.open()
        await waiters(1)
        models.before_load = str
        await models.ause("b")
    with pytest.raises(ResourceExhaustedError):
        await loader


@pytest.mark.parametrize("user", ["lease", "load", "loaded", "dispose"])
async def test_a_blocking_lease_does_not_wait_for_room_that_its_loop_has(user):
    held, gate = HeldBuild(), Gate()
    loads = {"load": held, "loaded": gate.pass_through}
    pool = KernelPool(
        lambda key: loads.get(key, str)(),
        dispose=lambda kernel: returning(None)() if user == "dispose" else None,
        max_kernels=1,
    )

    async def use():
        async with pool.alease(user):
            if user == "lease":
                await held()

    task = asyncio.create_task(use())
    await until(lambda: held.calls or gate.entered.is_set() or task.done())
    gate.open()
    with pytest.raises(FailedPreconditionError, match="alease"):
        pool.lease("other")
    held.opened.set()
    await task
    await pool.aclose()


@pytest.mark.parametrize("stopped_in", ["load", "queue"])
def test_a_loop_that_stays_stopped_keeps_no_room_from_others(stopped_in, new_loop):
    held, loop = HeldBuild(), new_loop()
    pool = KernelPool(lambda key: held() if key == "load" else key, max_kernels=1)

    async def use():
        async with pool.alease(stopped_in) as kernel:
            return kernel

    lease = pool.lease("first")
    if stopped_in == "load":
        lease.release()
    task = loop.create_task(use())
    loop.run_until_complete(held.entered.wait() if stopped_in == "load" else waiters(1))
    lease.release()
    Background(lambda: pool.lease("other").release()).result()
    held.opened.set()
    assert loop.run_until_complete(task) in ("built", "queue")
    loop.close()


async def test_closing_refuses_those_who_wait():
    models = Models(max_kernels=1)
    lease = models.pool.lease("a")
    task, thread = models.start("b"), Background(models.use, "c")
    await waiters(2)
    models.pool.close()
    for waiter in task, asyncio.wrap_future(thread.future):
        with pytest.raises(FailedPreconditionError, match="closed"):
            await waiter
    lease.release()


@pytest.mark.parametrize("make_key", [str, Name])
def test_each_copy_has_one_lease_and_a_key_has_no_more_than_asked(make_key):
    models = Models(copies=2)
    first, second = (models.pool.lease(make_key("a")) for _ in range(2))
    assert first.value is not second.value
    assert (models.pool.keys(), models.pool.leases()) == ([make_key("a")], {make_key("a"): 2})
    waiter = Background(models.use, make_key("a"))
    await_waiters(1)
    copy = second.value
    second.release()
    assert waiter.result() is copy
    first.release()
    assert models.pool.invalidate(make_key("a")) and len(models.log) == 4


@pytest.mark.parametrize("max_idle", [0, 8])
async def test_a_copy_goes_to_its_waiters_in_order(max_idle):
    models, served = Models(copies=1, max_idle=max_idle), []

    async def use(number):
        async with models.pool.alease("a"):
            served.append(number)
            await asyncio.sleep(0)

    lease, tasks = models.pool.lease("a"), []
    for number in range(5):
        tasks.append(asyncio.create_task(use(number)))
        await waiters(number + 1)
    lease.release()
    await use("latecomer")
    assert (served, models.log.count("+a")) == ([0, 1, 2, 3, 4, "latecomer"], 1)


async def test_callers_load_copies_side_by_side():
    models, barrier = Models(copies=3), threading.Barrier(3)
    models.before_load = lambda key: barrier.wait(20)
    assert len(set(await asyncio.gather(*[models.ause("a") for _ in range(20)]))) == 3


def test_a_further_copy_evicts_no_other_key():
    models = Models(copies=2, max_kernels=2)
    models.use("other")
    lease = models.pool.lease("a")
    with pytest.raises(DeadlineExceededError):
        models.use("a", timeout=0)
    assert models.pool.keys() == ["other", "a"]
    lease.release()


def test_unless_its_caller_would_otherwise_wait_for_itself():
    models = Models(copies=2, max_kernels=2)
    models.use("other")
    with models.pool.lease("a") as first:
        assert models.use("a") is not first


def test_retired_copies_do_not_count_towards_the_number():
    models = Models(copies=1)
    with models.pool.lease("a") as old:
        models.pool.invalidate("a")
        assert models.use("a", timeout=0) is not old
        assert old.disposed_on is None


async def test_those_who_wait_for_a_copy_share_the_error_of_its_load():
    build = HeldBuild(KeyError("bad"))
    pool = KernelPool(lambda key: build(), copies=1, share_errors=True)
    tasks = [asyncio.create_task(pool.arun("a", str)) for _ in range(5)]
    await waiters(4)
    build.opened.set()
    assert await asyncio.gather(*tasks, return_exceptions=True) == [build.result] * 5
    assert build.calls == 1


@needs_fork
@pytest.mark.parametrize("budget", ["max_kernels=1", "copies=1"])
@pytest.mark.parametrize("inside", ["load", "lease", "dispose"])
def test_a_child_does_not_count_what_threads_that_are_gone_were_using(budget, inside):
    output = run_script(f"""
        import os
        from support import Background, Gate, Thing, await_waiters
        from cachecore import KernelPool

        gate, parent, seen = Gate(), os.getpid(), []

        def pause(where, result=None):
            if where == {inside!r} and os.getpid() == parent:
                gate.pass_through()
            return result

        def use(key):
            with pool.lease(key) as kernel:
                seen.append(kernel)
                pause("lease")
            pool.invalidate(key)

        pool = KernelPool(
            lambda key: pause("load", Thing()), dispose=lambda kernel: pause("dispose"), {budget}
        )
        users = [Background(use, "a")]
        gate.await_entry()
        if {inside!r} != "dispose":
            users.append(Background(use, "a" if "copies" in {budget!r} else "b"))
            await_waiters(1)
        if os.fork() == 0:
            for key in ("a", "b") if "copies" in {budget!r} else ("b", "c"):
                with pool.lease(key, timeout=0) as kernel:
                    assert kernel not in seen
            print("served", flush=True)
            os._exit(0)
        os.wait()
        gate.open()
        [user.result() for user in users]
    """)
    assert output == "served\n"


@needs_fork
def test_a_child_still_counts_its_own_leases():
    output = run_script("""
        import os
        from cachecore import KernelPool

        pool = KernelPool(str, max_kernels=1)
        lease = pool.lease("a")
        if os.fork() == 0:
            try:
                pool.lease("b", timeout=0)
            except TimeoutError:
                lease.release()
                with pool.lease("b", timeout=0):
                    print(pool.keys(), flush=True)
            os._exit(0)
        os.wait()
        lease.release()
    """)
    assert output == "['b']\n"


def test_the_options_go_to_another_process():
    pool = KernelPool(str, max_kernels=1, max_bytes=3, estimate=len, copies=2, background=True)
    output = run_script(f"""
        import pickle
        pool = pickle.loads({pickle.dumps(pool)!r})
        for key in "ab", "c", "long":
            try:
                pool.lease(key).release()
            except Exception as error:
                print(type(error).__name__, pool.keys())
    """)
    assert output == "ResourceExhaustedError ['c']\n"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_kernels": -1}, InvalidArgumentError),
        ({"max_kernels": 1.5}, TypeError),
        ({"max_bytes": 1}, InvalidArgumentError),
        ({"estimate": 1}, TypeError),
        ({"copies": 0}, InvalidArgumentError),
        ({"copies": True}, TypeError),
        ({"share_errors": "no"}, TypeError),
        ({"background": 1}, TypeError),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        KernelPool(str, **options)


@pytest.mark.parametrize(("size", "error"), [(1.5, TypeError), (-1, InvalidArgumentError)])
def test_so_is_a_bad_estimate(size, error):
    with pytest.raises(error, match="estimate"):
        KernelPool(str, max_bytes=5, estimate=lambda key: size).lease("a")
