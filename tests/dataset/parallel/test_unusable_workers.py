"""Executors whose workers differ from this process."""

import concurrent.futures
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from support import run_script

from cachecore.data import Dataset


class WithoutCachecore(Executor):
    def submit(self, function, /, *args):
        future = Future()
        future.set_exception(ImportError("cachecore cannot be loaded here"))
        return future


def test_worker_that_can_run_no_chunk_is_an_error_even_under_ignore_errors():
    with pytest.raises(ImportError, match="cannot be loaded"):
        list(Dataset.range(9).map(abs, executor=WithoutCachecore()).ignore_errors())
    if sys.version_info >= (3, 14):
        with concurrent.futures.InterpreterPoolExecutor(1) as pool, pytest.raises(Exception):  # noqa: B017
            list(Dataset.range(2).map(abs, executor=pool).ignore_errors())


def test_so_is_a_function_that_cannot_cross():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        dataset = Dataset.range(9).map(lambda x: x, executor=pool)
        with pytest.raises(Exception, match="lambda"):
            list(Dataset.zip(dataset, dataset).ignore_errors())


def test_function_from_main_sees_the_globals_of_an_mpi_worker():
    pytest.importorskip("cloudpickle")
    output = run_script("""
        import concurrent.futures
        from cachecore.data import Dataset

        class Pool(concurrent.futures.Executor):
            '''Like MPI's, it is no ProcessPoolExecutor, and its workers import this script.'''

            __module__ = "mpi4py.futures.pool"

            def submit(self, *args):
                return processes.submit(*args)

        def initialise():
            global OFFSET
            OFFSET = 10

        def add(x):
            return x + OFFSET

        if __name__ == "__main__":
            with concurrent.futures.ProcessPoolExecutor(1, initializer=initialise) as processes:
                for function in (add, lambda x: -x):
                    print(*Dataset.range(2).map(function, executor=Pool()))
    """)
    assert output.splitlines() == ["10 11", "0 -1"]
