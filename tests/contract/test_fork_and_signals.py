"""Fork, signals and the end of the interpreter."""

import pytest
from marks import needs_fork
from subjects import each
from support import run_script

PRELUDE = """
        import os, sys, threading, traceback
        import subjects
        from support import Background, Gate, Thing, await_waiters

        def in_child(check):
            child = os.fork()
            if child == 0:
                try:
                    check()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


@needs_fork
@each()
def test_a_child_keeps_values_and_forgets_other_threads_builds(kind):
    output = run_script(f"""{PRELUDE}
        Kind, disposed = subjects.{kind.__name__}, []
        subject = Kind(dispose=disposed.append) if Kind.disposes else Kind()
        old, gate = subject.get("old", Thing), Gate()
        builder = Background(subject.get, "slow", lambda: gate.pass_through(Thing("parent")))
        gate.await_entry()
        if Kind.builds_once:
            Background(subject.get, "slow", Thing)
            await_waiters(1)

        def check():
            if isinstance(subject, subjects.Pool):  # It lends no kernel of the parent's.
                assert "old" not in subject.cache
            else:
                assert subject.get("old", Thing) is old
            own = Background(subject.get, "slow", lambda: Thing("child")).result()
            assert own.label == "child"
            subject.flush()
            assert disposed == ([own] if Kind.disposes else [])
            assert subject.get("old", Thing) is not old
            subject.cache._check_invariants()

        in_child(check)
        gate.open()
        print(builder.result().label)
    """)
    assert output == "parent\n"


@needs_fork
@each("builds_once")
def test_a_build_that_forks_ends_in_both_processes(kind):
    output = run_script(f"""{PRELUDE}
        subject, waiters = subjects.{kind.__name__}(), []

        def build():
            child = os.fork()
            waiters.append(Background(subject.get, "key", Thing))
            await_waiters(1)
            return Thing(child)

        value = subject.get("key", build)
        assert waiters[0].result() is value
        if value.label == 0:
            os._exit(0)
        print(os.waitpid(value.label, 0)[1])
    """)
    assert output == "0\n"


@needs_fork
@each("disposes")
def test_a_waiter_left_in_the_parent_keeps_nothing_alive_in_the_child(kind):
    output = run_script(f"""{PRELUDE}
        disposed = []
        subject = subjects.{kind.__name__}(dispose=disposed.append)

        def build():
            Background(subject.get, "key", Thing)
            await_waiters(1)
            return Thing(os.fork())

        value = subject.get("key", build)
        if value.label == 0:
            subject.flush()
            os._exit(disposed != [value])
        print(os.waitpid(value.label, 0)[1])
    """)
    assert output == "0\n"


@needs_fork
def test_a_fork_under_load_leaves_every_class_usable():
    output = run_script(f"""{PRELUDE}
        import random
        from cachecore.errors import InvalidArgumentError, NotFoundError

        everything = [kind(bound=4) if kind.bounded else kind() for kind in subjects.ALL]
        stop = threading.Event()
        sys.setswitchinterval(1e-5)

        def churn(seed):
            keys = random.Random(seed)
            while not stop.is_set():
                subject = keys.choice(everything)
                try:
                    subject.get(str(keys.randrange(8)), Thing)
                    if keys.random() < 0.2:
                        subject.flush()
                except (InvalidArgumentError, NotFoundError, IndexError):
                    pass  # Another thread's flush came between two of our calls.

        def check():
            everything[0].cache.add_hold("session")
            for subject in everything:
                assert all(subject.get(str(key), Thing) for key in range(8))
                subject.cache._check_invariants()

        load = [Background(churn, seed) for seed in range(3)]
        for _ in range(40):
            in_child(check)
        stop.set()
        print([thread.result() for thread in load])
    """)
    assert output == "[None, None, None]\n"


@needs_fork
def test_a_fork_while_threads_make_and_drop_caches_leaves_no_lock_held():
    output = run_script(f"""{PRELUDE}
        import cachecore, random

        class Model:
            @cachecore.memoize
            def predict(self, x):
                return x

        models, stop = [Model(), Model()], threading.Event()
        sys.setswitchinterval(1e-5)

        def churn():
            while not stop.is_set():
                index = random.randrange(2)
                models[index].predict(1)
                models[index] = Model()

        load = [Background(churn) for _ in range(6)]
        for _ in range(200):
            in_child(lambda: Model().predict(1))
        stop.set()
        print(set(thread.result() for thread in load))
    """)
    assert output == "{None}\n"


@needs_fork
def test_a_child_keeps_leases_and_gets_a_new_runner():
    output = run_script(f"""{PRELUDE}
        import cachecore

        disposed = []
        pool = cachecore.KernelPool(Thing, dispose=disposed.append)
        lease = pool.lease("model")
        ctx, function = cachecore.IteratorContext(), cachecore.CapturedFunction(os.getpid)
        assert function.run_async(ctx, []).result(20) == os.getpid()

        def check():
            assert function.run_async(ctx, []).result(20) == os.getpid()
            assert pool.leases() == dict(model=1)
            lease.release()
            pool.close()
            assert disposed == []

        in_child(check)
        lease.release()
        pool.close()
        print(disposed)
    """)
    assert output == "[Thing('model')]\n"


@each("builds_once")
@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)"])
def test_the_interpreter_exits_quietly_with_builds_and_waits_in_flight(kind, ending):
    output = run_script(f"""{PRELUDE}
        subject, gate = subjects.{kind.__name__}(), Gate()
        Background(subject.get, "key", gate.pass_through)
        gate.await_entry()
        Background(subject.get, "key", Thing)
        await_waiters(1)
        print("exiting")
        {ending}
    """)
    assert output == "exiting\n"


def test_a_finalizer_at_exit_does_not_wait_for_a_thread_that_will_never_run():
    output = run_script("""
        import os, threading
        from functools import partial
        import cachecore
        from support import Gate

        segment, gate = cachecore.OpSegment(), Gate()
        segment.add_hold("s")
        find = partial(segment.find_or_create, "s", "n")
        threading.Thread(target=find, args=[gate.pass_through], daemon=True).start()
        gate.await_entry()

        class Late:
            def __del__(self, find=find, write=os.write):
                write(1, find(lambda: b"built"))

        late = Late()
    """)
    assert output == "built"


def test_importing_loads_no_framework_and_starts_no_thread():
    output = run_script("""
        import sys, threading
        import cachecore

        cachecore.memoize(repr)([object(), (1.5, "text")])
        print({"numpy", "torch", "jax", "rich"} & set(sys.modules), threading.active_count())
    """)
    assert output == "set() 1\n"
