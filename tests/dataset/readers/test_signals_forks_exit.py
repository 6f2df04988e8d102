"""Signals, forks and exit, each in a program of its own."""

import sys

import pytest
from dataset.pipeline_support import THREADED
from marks import needs_fork, needs_signals
from support import run_script

stages = pytest.mark.parametrize("stage", THREADED)


@needs_signals
@stages
def test_ctrl_c_is_answered_while_calls_run_and_loses_nothing(stage):
    script = """
        import os, signal, sys, threading
        from dataset.pipeline_support import THREADED
        from cachecore.data import Dataset

        signal.signal(signal.SIGINT, signal.default_int_handler)
        reading, release = threading.Event(), threading.Event()

        def function(x):
            if x == 2:
                reading.wait()
                os.kill(os.getpid(), signal.SIGINT)
            release.wait()
            return x

        source = Dataset.range(2).concatenate(THREADED[sys.argv[1]](Dataset.range(2, 6), function))
        iterator = iter(Dataset.zip(Dataset.range(9), source).ignore_errors().batch(6))
        threading.Timer(0.05, reading.set).start()
        try:
            next(iterator)
        except KeyboardInterrupt:
            release.set()
            print([sorted(part.tolist()) for part in next(iterator)])
    """
    assert run_script(script, stage).strip() == str([list(range(6))] * 2)


@needs_signals
def test_ctrl_c_interrupts_close_a_with_block_and_a_loop_without_python():
    output = run_script("""
        import signal, threading
        from cachecore.data import Dataset

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        entered = threading.Event()
        stuck = Dataset.range(9).map(lambda x: x and (entered.set(), threading.Event().wait()), 2)

        def close():
            iterator = iter(stuck)
            next(iterator)
            entered.wait()
            iterator.close()

        def block():
            with iter(stuck) as iterator:
                list(iterator)

        for wait in (close, block, lambda: next(iter(Dataset.range(2**62).filter(callable)))):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                wait()
            except KeyboardInterrupt:
                print("interrupted")
    """)
    assert output.split() == ["interrupted"] * 3


@stages
def test_exit_is_prompt_and_quiet_with_iterators_in_flight(stage):
    script = """
        import sys, threading, time
        from dataset.pipeline_support import THREADED
        from cachecore.data import Dataset

        stage, endless = THREADED[sys.argv[1]], Dataset.range(2**62)
        idle = iter(stage(endless, abs))
        stuck = iter(stage(endless, lambda x: x and time.sleep(1000) or x))
        noisy = iter(stage(endless, lambda x: print(end="", flush=True) or x))
        next(idle), next(stuck), next(noisy)
        threading.Thread(target=sum, args=[noisy], daemon=True).start()
        print("done")
    """
    assert run_script(script, stage, timeout=30) == "done\n"


@needs_fork
@stages
def test_forked_child_refuses_a_threaded_iterator_and_can_start_anew(stage):
    script = """
        import os, sys
        from dataset.pipeline_support import THREADED
        from cachecore.data import Dataset
        from cachecore.errors import FailedPreconditionError

        dataset = THREADED[sys.argv[1]](Dataset.range(2000), abs)
        threaded, plain = iter(dataset.ignore_errors()), iter(Dataset.range(4).map(abs))
        total = next(threaded) + next(plain)
        if os.fork() == 0:
            try:
                next(threaded)
            except FailedPreconditionError:
                threaded.close()
                del threaded
                print(list(plain), sum(dataset))
            sys.exit()
        print(os.wait()[1], list(plain), total + sum(threaded))
    """
    assert run_script(script, stage).splitlines() == ["[1, 2, 3] 1999000", "0 [1, 2, 3] 1999000"]


@needs_fork
def test_forked_child_refuses_an_iterator_that_another_thread_was_reading():
    output = run_script("""
        import os
        from support import Background, Gate
        from cachecore.data import Dataset
        from cachecore.errors import FailedPreconditionError

        gate = Gate()
        iterator = iter(Dataset.range(3).map(gate.pass_through))
        reader = Background(list, iterator)
        gate.await_entry()
        if os.fork() == 0:
            try:
                next(iterator)
            except FailedPreconditionError:
                iterator.close()
                os._exit(0)
            os._exit(1)
        gate.open()
        print(os.wait()[1], reader.result())
    """)
    assert output == "0 [0, 1, 2]\n"


@needs_fork
@pytest.mark.parametrize("forks_again", ["", "yes"])
def test_a_childs_new_thread_is_not_taken_for_the_one_that_was_reading(forks_again):
    script = """
        import os, sys
        from support import Background, Gate
        from cachecore.data import Dataset
        from cachecore.errors import FailedPreconditionError

        def read():  # This thread is likely to have the reader's id.
            if sys.argv[1] and os.fork() != 0:
                return os.wait()
            try:
                next(iterator)
            except FailedPreconditionError as error:
                print("stayed in the parent" in str(error), flush=True)
            os._exit(0)

        gate = Gate()
        iterator = iter(Dataset.range(3).map(gate.pass_through))
        reader = Background(list, iterator)
        gate.await_entry()
        if os.fork() == 0:
            Background(read).result()
            os._exit(0)
        gate.open()
        print(os.wait()[1], reader.result())
    """
    assert run_script(script, forks_again) == "True\n0 [0, 1, 2]\n"


@needs_fork
@pytest.mark.skipif("t" in getattr(sys, "abiflags", ""), reason="the GIL holds the rival back")
def test_a_childs_threads_take_turns_though_the_parent_was_waking_one():
    output = run_script("""
        import os, sys, time
        from support import Background
        from cachecore.data import Dataset

        def start_a_rival(x):
            if x in (0, rival_at):
                rivals.append(Background(next, iterator))
                time.sleep(0.05)  # Nothing shows that it waits for its turn.
            return x

        sys.setswitchinterval(100)
        rivals, rival_at = [], None
        iterator = iter(Dataset.range(5).map(start_a_rival))
        next(iterator)
        deadline = time.monotonic() + 0.05
        while time.monotonic() < deadline:  # The rival wakes, and waits for the GIL.
            pass
        if os.fork() == 0:
            rival_at = 2
            while next(iterator) < rival_at:
                pass
            os._exit(rivals[-1].result())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert output == "3\n"


def test_iterator_that_outlives_our_globals_ends_quietly():
    output = run_script("""
        import sys, threading
        from cachecore.data import Dataset, _iterators

        iterator = iter(Dataset.range(99).map(abs, 2).prefetch(2))
        next(iterator)
        threading.excepthook = lambda _: None  # At a real exit, no other thread still runs.
        sys.unraisablehook = print
        for name in [name for name in vars(_iterators) if not name.startswith("__")]:
            setattr(_iterators, name, None)  # as Python does at exit
        del iterator
    """)
    assert output == ""


@pytest.mark.parametrize("calls", [None, 1])
def test_with_block_that_ends_as_the_interpreter_does_waits_for_no_thread(calls):
    output = run_script(f"""
        import sys, threading, time
        from cachecore.data import Dataset

        def batches():
            with iter(Dataset.from_tensors(1000).map(time.sleep, {calls}).map(abs)) as iterator:
                threading.Thread(target=next, args=[iterator], daemon=True).start()
                # For the call to begin. One in Python could tell us, but would keep our globals.
                time.sleep(0.2)
                try:
                    yield
                finally:
                    print(sys.is_finalizing())

        unfinished = batches()
        next(unfinished)
    """)
    assert output == "True\n"


def test_finalizer_that_needs_threads_as_the_interpreter_ends_gets_an_error():
    output = run_script("""
        from cachecore.data import Dataset

        class Last:
            def __del__(self, dataset=Dataset.range(3).prefetch(1)):
                try:
                    list(dataset)
                except RuntimeError as error:
                    print(type(error).__name__)

        last = Last()
    """)
    assert output == "BrokenExecutor\n"
