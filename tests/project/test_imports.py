"""`import cachecore` is a guest in the process, and leaves nothing to be imported later."""

import multiprocessing

import pytest
from marks import needs_fork
from support import run_script


def test_it_loads_no_framework_starts_no_thread_and_patches_nothing():
    loaded = run_script("""
        import asyncio, atexit, importlib, logging, multiprocessing.util, sys, threading

        def state():
            modules = [module for module in before.values() if module is not sys]
            values = [(name, id(value)) for it in modules for name, value in vars(it).items()]
            return set(values), list(threading._threading_atexits), threading.enumerate()

        before = {name: module for name, module in sys.modules.items() if name != "__main__"}
        atexit.unregister = threading._shutdown = None
        values, hooks, threads = state()
        import cachecore
        cachecore.KernelPool(str).lease(1).release()
        assert values <= state()[0] and (hooks, threads) == state()[1:]
        threading._shutdown = int
        print(*sys.modules.keys() - before.keys())
    """).split()
    assert "cachecore._core" in loaded and not {"numpy", "rich", "torch"} & set(loaded)


def test_every_name_and_module_is_there_without_an_import_of_its_own():
    run_script("""
        import cachecore
        assert set(cachecore.__all__) <= set(dir(cachecore))
        assert cachecore.kernel_pool.KernelPool is cachecore.KernelPool
        assert cachecore.session_state.TensorId is cachecore.TensorId
        from cachecore import *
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


@needs_fork
def test_a_child_does_not_wait_for_a_first_use_by_a_thread_of_its_parent():
    run_script("""
        import importlib.machinery, os, signal, sys, threading, cachecore, numpy

        entered, forked = threading.Event(), threading.Event()
        execute = importlib.machinery.SourceFileLoader.exec_module

        def pause(loader, module):
            if module.__name__ == "cachecore._libraries._numpy" and not entered.is_set():
                entered.set()
                forked.wait()
            execute(loader, module)

        importlib.machinery.SourceFileLoader.exec_module = pause
        use = lambda: cachecore.memoize(len)(numpy.ma.zeros(0))
        threading.Thread(target=use).start()
        assert entered.wait(20)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(use())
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
