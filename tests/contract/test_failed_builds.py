"""Nobody sits through more than two failures of others."""

import threading
import types

import pytest
from subjects import BudgetedPool, Pool, each
from support import PATIENCE, Background, Gate, Thing, await_waiters

from cachecore import KernelPool, memoize

CROWD = 6


def fail_twice(subject, later_build):
    """A first caller and a crowd. Returns the crowd's calls once the second build has failed."""
    gates = [Gate(), Gate()]
    unused = gates.copy()

    def build():
        if unused:
            raise unused.pop(0).pass_through(KeyError("down"))
        return later_build()

    first = Background(subject.get, "k", build)
    gates[0].await_entry()
    crowd = [Background(subject.get, "k", build) for _ in range(CROWD)]
    await_waiters(CROWD)
    gates[0].open()
    gates[1].await_entry()
    await_waiters(CROWD - 1)
    gates[1].open()
    with pytest.raises(KeyError):
        first.result()
    return crowd


def outcomes(calls):
    return [call.future.exception(PATIENCE) or call.result() for call in calls]


@each("builds_once")
def test_after_a_second_failure_all_try_at_once_or_in_a_pool_get_it(kind):
    subject, together = kind(), threading.Barrier(CROWD - 1)

    def meet_and_fail():
        raise ValueError(together.wait(PATIENCE))

    errors = outcomes(fail_twice(subject, meet_and_fail))
    tried = 0 if isinstance(subject, Pool) else CROWD - 1
    assert [type(error) for error in errors].count(ValueError) == tried
    assert [type(error) for error in errors].count(KeyError) == CROWD - tried
    assert subject.get("k", lambda: Thing("up")).label == "up"


@each("builds_once", but=[Pool, BudgetedPool])
def test_the_first_of_those_that_succeeds_is_kept_and_the_rest_disposed(kind):
    disposed, together = [], threading.Barrier(CROWD - 1)
    subject = kind(dispose=disposed.append) if kind.disposes else kind()
    results = outcomes(fail_twice(subject, lambda: Thing(together.wait(PATIENCE))))
    kept = subject.get("k", Thing)
    assert [result for result in results if not isinstance(result, KeyError)] == [kept] * (
        CROWD - 1
    )
    assert len(disposed) == (CROWD - 2 if kind.disposes else 0) and kept not in disposed


def test_those_who_waited_for_a_result_that_is_not_stored_all_run_at_once():
    gate, together = Gate(), threading.Barrier(CROWD)
    steps = [gate.pass_through]
    cached = memoize(lambda: iter([steps.pop()() if steps else together.wait(PATIENCE)]))
    first = Background(cached)
    gate.await_entry()
    crowd = [Background(cached) for _ in range(CROWD)]
    await_waiters(CROWD)
    gate.open()
    assert {next(call.result()) for call in [first, *crowd]} == {None, *range(CROWD)}


def test_a_failing_estimate_is_a_failed_load():
    builds = []
    pool = KernelPool(str, max_bytes=10, estimate=lambda _: builds[-1]())
    subject = types.SimpleNamespace(get=lambda key, build: builds.append(build) or pool.lease(key))
    errors = outcomes(fail_twice(subject, lambda: 1))
    assert [type(error) for error in errors] == [KeyError] * CROWD


def test_batches_that_share_no_error_also_stop_waiting_after_two():
    gates, together = [Gate(), Gate()], threading.Barrier(CROWD - 1)
    unused = gates.copy()

    @memoize(batched=True, share_errors=True)
    def fetch(items):
        if 0 in items:
            raise KeyError(unused.pop(0).pass_through() if unused else together.wait(PATIENCE))
        return items

    calls = [Background(fetch, [0])]
    gates[0].await_entry()
    calls += [Background(fetch, [0, 1 + other]) for other in range(CROWD)]
    for gate, waiting in zip(gates, (CROWD, CROWD - 1), strict=True):
        gate.await_entry()
        await_waiters(waiting)
        gate.open()
    assert [type(error) for error in outcomes(calls)] == [KeyError] * len(calls)
