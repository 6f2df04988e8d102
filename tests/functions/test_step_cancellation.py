"""Whom a cancellation reaches: sibling steps, nested ones, and not a fork's parent."""

import asyncio
import copy
import threading

import pytest
from marks import needs_fork
from support import PATIENCE, Background, Gate, run_script

from cachecore import CancellationManager, CapturedFunction, IteratorContext, current_step
from cachecore.data import Dataset

CTX = IteratorContext()


def manager():
    return current_step().cancellation_manager


def raiser(error):
    def callback(*_):
        raise error

    return callback


@pytest.mark.parametrize("error", [asyncio.CancelledError, KeyboardInterrupt, SystemExit])
def test_close_cancels_every_step_and_then_raises(error, caplog):
    together, closed, called = threading.Barrier(4), threading.Event(), []

    def body():
        manager().register_callback(raiser(error))
        manager().register_callback(lambda: called.append(True))
        together.wait(PATIENCE)
        assert closed.wait(PATIENCE)
        return manager().is_cancelled()

    function = CapturedFunction(body)
    calls = [Background(function.run, CTX, []) for _ in range(3)]
    together.wait(PATIENCE)
    with pytest.raises(error):
        function.close()
    closed.set()
    assert [call.result() for call in calls] == called == [True] * 3
    assert [record.exc_info[0] for record in caplog.records] == [error] * 2


def test_every_flag_is_set_before_the_first_callback_runs():
    managers, seen = [], []

    def body(depth):
        managers.append(manager())
        manager().register_callback(lambda: seen.append(all(m.is_cancelled() for m in managers)))
        function.run(CTX, [depth - 1]) if depth else function.close()

    function = CapturedFunction(body)
    function.run(CTX, [2])
    assert seen == [True] * 3


NESTINGS = {
    "run": lambda f: CapturedFunction(f).run(CTX, []),
    "async": lambda f: CapturedFunction(f).run_async(CTX, []).result(PATIENCE),
    "twice": lambda f: NESTINGS["run"](lambda: NESTINGS["async"](f)),
    "dataset": lambda f: next(iter(Dataset.range(1).map(lambda _: f()))),
    "generator": lambda f: next(CapturedFunction(lambda: (f() for _ in "a")).run(CTX, [])),
}


@pytest.mark.parametrize("outer_asks", [False, True])
@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_closing_a_function_cancels_the_steps_that_it_runs(nest, outer_asks):
    gate = Gate()

    def inner():
        manager().register_callback(gate.open)
        return gate.pass_through(manager()).is_cancelled()

    def outer():
        if outer_asks:
            current_step()
        return nest(inner), nest(lambda: manager().is_cancelled())

    function = CapturedFunction(outer)
    call = Background(function.run, CTX, [])
    gate.await_entry()
    function.close()
    assert call.result() == (True, True)


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_cancelling_an_inner_step_leaves_the_outer_one_alone(nest):
    def outer():
        nest(lambda: manager().start_cancel() or 0)
        return manager().is_cancelled()

    assert CapturedFunction(outer).run(CTX, []) is False


def test_a_call_that_outlives_the_step_that_started_it_is_on_its_own():
    gate = Gate()
    inner = CapturedFunction(lambda: gate.pass_through(manager()).is_cancelled())
    with CapturedFunction(inner.run_async) as outer:
        future = outer.run(CTX, [CTX, []])
        gate.await_entry()
    gate.open()
    assert future.result(PATIENCE) is False


def test_a_copy_of_a_manager_has_its_flag_callbacks_and_attributes():
    class Labelled(CancellationManager):
        pass

    original, calls = Labelled(), []
    original.label = "mine"
    token = original.register_callback(lambda: calls.append("kept"))
    withdrawn = original.register_callback(lambda: calls.append("withdrawn"))
    twin, token, withdrawn = copy.deepcopy((original, token, withdrawn))
    assert twin.deregister_callback(withdrawn)
    twin.start_cancel()
    assert (twin.label, calls, original.is_cancelled()) == ("mine", ["kept"], False)
    assert copy.copy(twin).is_cancelled()


def test_a_done_callback_that_is_cancelled_keeps_no_other_from_running(caplog):
    gate, finished = Gate(), threading.Event()
    function = CapturedFunction(gate.pass_through)
    future = function.run_async(CTX, [], raiser(asyncio.CancelledError))
    future.add_done_callback(lambda _: finished.set())
    gate.open()
    assert finished.wait(PATIENCE)
    assert [record.exc_info[0] for record in caplog.records] == [asyncio.CancelledError]


@needs_fork
@pytest.mark.parametrize("cancel", ["function.close()", "shared.start_cancel()", "pass"])
def test_a_child_calls_no_callback_of_a_thread_that_stayed_in_the_parent(cancel):
    output = run_script(f"""
        import os, sys
        import cachecore
        from support import Gate

        gate, shared, parent = Gate(), cachecore.CancellationManager(), os.getpid()

        def body():
            for manager in shared, cachecore.current_step().cancellation_manager:
                manager.register_callback(lambda: print("called", os.getpid() == parent))
            gate.pass_through()

        function = cachecore.CapturedFunction(body)
        future = function.run_async(cachecore.IteratorContext(), [])
        gate.await_entry()
        if os.fork() == 0:
            {cancel}
            sys.exit()
        assert os.wait()[1] == 0
        function.close()
        gate.open()
    """)
    assert output == "called True\n"


@needs_fork
def test_the_step_that_forks_can_be_cancelled_in_the_child():
    output = run_script("""
        import os
        import cachecore

        def body():
            called, manager = [], cachecore.current_step().cancellation_manager
            manager.register_callback(lambda: called.append(1))
            if os.fork() == 0:
                function.close()
                os._exit(len(called))
            print(os.waitstatus_to_exitcode(os.wait()[1]), called)

        function = cachecore.CapturedFunction(body)
        function.run(cachecore.IteratorContext(), [])
    """)
    assert output == "1 []\n"
