"""`import cachecore` is quick because most of it comes later. Nobody should be able to tell."""

import multiprocessing

import pytest
from support import run_script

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
