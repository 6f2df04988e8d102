"""`import cachecore` is quick because most of it comes later. Nobody should be able to tell."""

import multiprocessing

import pytest
from support import needs_fork, run_script

import cachecore


def test_nothing_slow_is_imported_for_lru_cache():
    loaded = run_script("""
        import sys
        before = set(sys.modules)
        import cachecore
        square = cachecore.lru_cache(lambda x: x * x)
        assert square(3) == 9 and square.cache_info().misses == 1
        print(*set(sys.modules) - before)
    """).split()
    slow = {"numpy", "rich", "asyncio", "multiprocessing", "concurrent", "logging", "inspect"}
    assert "cachecore._core" in loaded and not slow & set(loaded)


def test_every_name_and_module_is_there_without_an_import_of_its_own():
    run_script("""
        import cachecore
        assert set(cachecore.__all__) <= set(dir(cachecore))
        assert cachecore.kernel_pool.KernelPool is cachecore.KernelPool
        assert cachecore.session_state.TensorId is cachecore.TensorId
        from cachecore import *
    """)
    with pytest.raises(AttributeError, match="no attribute 'Memoize'"):
        cachecore.Memoize  # noqa: B018


def test_threads_may_be_the_first_to_ask_together():
    run_script("""
        import cachecore
        from support import on_threads
        names = cachecore.__all__
        found = on_threads(len(names), lambda index: getattr(cachecore, names[index]))
        assert found == [getattr(cachecore, name) for name in names]
    """)


def test_a_name_may_be_first_used_after_the_main_thread_has_ended():
    printed = run_script("""
        import atexit, threading, cachecore

        def late():
            threading.main_thread().join()
            print(cachecore.CapturedFunction(abs).run(cachecore.IteratorContext(), [-1]))
            global pool
            pool = cachecore.KernelPool(str, dispose=print)
            pool.lease(3).release()

        atexit.register(lambda: print(cachecore.memoize(abs)(-2)))
        threading.Thread(target=late).start()
    """)
    assert printed.split() == ["1", "2", "3"]


def test_a_finalizer_may_be_the_first_to_read_the_counts():
    printed = run_script("""
        import os, cachecore

        class Owner:
            def __del__(self, write=os.write):
                write(1, b"%d" % self.cache.stats().entries)

        owner = Owner()
        owner.cache = cachecore.Cache()
        owner.cache["a"] = 1
    """)
    assert printed == "1"


@pytest.mark.parametrize(
    ("name", "use"),
    [("memoize", "make(size)([0])"), ("Cache", "make(max_bytes=999).setdefault(0, [1])[0]")],
)
def test_a_finalizer_may_make_the_first_cache_as_the_program_ends(name, use):
    printed = run_script(f"""
        import os
        from cachecore import {name}

        class Owner:
            def __del__(self, write=os.write, make={name}, size=len):
                write(1, b"%d" % {use})

        owner = Owner()
    """)
    assert printed == "1"


def test_the_package_may_be_first_imported_by_an_exit_handler():
    printed = run_script("""
        import atexit, threading

        @atexit.register
        def late():
            import cachecore
            print(cachecore.memoize(abs)(-1))
    """)
    assert printed == "1\n"


@pytest.mark.parametrize("module", ["cachecore._libraries", "cachecore._stats", "logging"])
def test_a_first_use_may_be_interrupted(module):
    run_script(f"""
        import contextlib, sys, cachecore

        class Interrupting:
            def find_spec(self, name, *_):
                if name == {module!r}:
                    sys.meta_path.remove(self)
                    raise KeyboardInterrupt

        sys.meta_path.insert(0, Interrupting())
        with contextlib.suppress(KeyboardInterrupt):
            cachecore.memoize(len)
            raise AssertionError("it was not interrupted")
        assert cachecore.memoize(len)([range(3)]) == 1
    """)


@needs_fork
@pytest.mark.parametrize("module", ["cachecore.mapping", "cachecore._libraries.rules", "traceback"])
def test_a_child_does_not_wait_for_a_first_use_by_a_thread_of_its_parent(module):
    run_script(f"""
        import importlib.machinery, os, signal, sys, threading, cachecore

        entered, forked = threading.Event(), threading.Event()
        execute = importlib.machinery.SourceFileLoader.exec_module

        def pause(loader, module):
            if module.__name__ == {module!r} and not entered.is_set():
                entered.set()
                forked.wait()
            execute(loader, module)

        importlib.machinery.SourceFileLoader.exec_module = pause
        threading.Thread(target=lambda: cachecore.Cache()).start()
        assert entered.wait(20)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(cachecore.Cache().stats().entries)
        forked.set()
        assert os.wait()[1] == 0
    """)


def test_pools_close_before_multiprocessing_waits_for_its_processes():
    printed = run_script(
        """
        import atexit, cachecore
        import multiprocessing

        def serve(connection):
            print(connection.poll(20), flush=True)

        def load(key):
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.get_context("spawn").Process(target=serve, args=[theirs]).start()
            return ours

        if __name__ == "__main__":
            atexit.register(lambda: print(pool.keys(), flush=True))
            pool = cachecore.KernelPool(load, dispose=lambda connection: connection.send("stop"))
            pool.lease(1).release()
        """
    )
    assert printed.split() == ["[1]", "True"]


def test_pools_close_before_logging_shuts_down():
    printed = run_script("""
        import cachecore
        import logging

        class Printing(logging.Handler):
            def emit(self, record):
                print(record.msg)

            def close(self):
                print("closed")

        logging.getLogger().addHandler(Printing())
        pool = cachecore.KernelPool(str, dispose=lambda kernel: 1 / 0)
        pool.lease(1).release()
    """)
    assert printed.splitlines() == ["dispose failed", "closed"]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_closes_its_pools_although_multiprocessing_came_second(method):
    printed = run_script(
        """
        import sys, cachecore
        import multiprocessing

        def work():
            global pool
            pool = cachecore.KernelPool(str, dispose=lambda kernel: print(kernel, flush=True))
            pool.lease("disposed").release()

        if __name__ == "__main__":
            worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
            worker.start()
            worker.join()
        """,
        method,
    )
    assert printed == "disposed\n"
