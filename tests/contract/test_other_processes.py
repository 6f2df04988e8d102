"""Pools and memoized functions in other processes."""

import copy
import multiprocessing
import pickle
import subprocess
import sys

import pytest
from support import child_environment, run_script

import cachecore
from cachecore.errors import FailedPreconditionError

CACHES = """
import os, sys
import cachecore

def note(event):
    with open(os.environ["EVENTS"], "a") as log:
        log.write(event + "\\n")

def load(key):
    note("load")
    return key

def dispose(kernel):
    note("dispose" if isinstance(pool, cachecore.KernelPool) else "the pool is missing")

pool = cachecore.KernelPool(load, dispose=dispose)

@cachecore.memoize
def factorial(n):
    if n == 3:
        note("compute")
    return n * factorial(n - 1) if n else 1

def task(pool, function):
    with pool.lease("model") as model:
        assert (model, function(3), factorial(3)) == ("model", 6, 6)

def meet(barrier):
    global both_workers
    both_workers = barrier

def task_on_both(pool, function):
    task(pool, function)
    both_workers.wait(60)
"""
ON_PROCESSES = """
if __name__ == "__main__":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context(sys.argv[1])
    with ProcessPoolExecutor(2, context, meet, (context.Barrier(2),)) as executor:
        list(executor.map(task_on_both, [pool] * 40, [factorial] * 40))
"""
ON_DASK = """
if __name__ == "__main__":
    import dask
    from distributed import Client, LocalCluster

    dask.config.set({"distributed.worker.multiprocessing-method": sys.argv[1]})
    options = dict(host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None)
    options["scheduler_kwargs"] = dict(dashboard_address="127.0.0.1:0", dashboard=False)
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        with Client(cluster) as client:
            workers = list(client.nthreads()) * 20
            client.gather(
                [client.submit(task, pool, factorial, workers=[w], pure=False) for w in workers]
            )
"""
start_methods = pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())


def events_of(program, home, method, folder):
    """Runs 40 tasks on 2 workers, with the caches defined in a module, a script or a notebook."""
    (folder / "caches.py").write_text(CACHES)
    source = ("from caches import *\n" if home == "module" else CACHES) + program
    (folder / "script.py").write_text(source)
    # Like a notebook's, the __main__ of `python -c` has no file that a worker could import.
    command = ["-c", source] if home == "notebook" else ["script.py"]
    environment = {**child_environment(folder), "EVENTS": str(folder / "events")}
    subprocess.run(
        [sys.executable, *command, method], cwd=folder, env=environment, check=True, timeout=100
    )
    return sorted((folder / "events").read_text().split())


TWO_OF_EACH = ["compute", "compute", "dispose", "dispose", "load", "load"]


@start_methods
@pytest.mark.parametrize("home", ["module", "script"])
def test_two_processes_build_twice_and_dispose_as_they_end(home, method, tmp_path):
    assert events_of(ON_PROCESSES, home, method, tmp_path) == TWO_OF_EACH


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forked_processes_use_a_notebooks_caches(tmp_path):
    assert events_of(ON_PROCESSES, "notebook", "fork", tmp_path) == TWO_OF_EACH


@pytest.mark.parametrize(
    ("home", "method"),
    [("module", "spawn"), ("script", "spawn")]
    + [("notebook", method) for method in multiprocessing.get_all_start_methods()],
)
def test_two_dask_workers_build_twice_and_dispose_as_they_end(home, method, tmp_path):
    pytest.importorskip("distributed")
    assert events_of(ON_DASK, home, method, tmp_path) == TWO_OF_EACH


@cachecore.memoize
def importable(x):
    return x


class Models(cachecore.KernelPool):
    def __init__(self, folder):
        super().__init__(self.load, max_idle=1)
        self.folder = folder

    def load(self, key):
        return f"{self.folder}/{key}"


@pytest.mark.parametrize(
    "make", [lambda: importable, lambda: cachecore.memoize(abs), lambda: Models("f")]
)
def test_in_one_process_a_copy_or_a_pickle_is_the_same_object(make):
    cache = make()
    assert copy.copy(cache) is pickle.loads(pickle.dumps(cache)) is cache


def test_a_pool_that_arrives_is_empty_and_is_the_same_until_it_is_closed():
    with Models("folder") as pool:
        pool.lease("a").release()
        sent = pickle.dumps(pool)
    with pytest.raises(FailedPreconditionError):
        pickle.dumps(pool)
    kept = pickle.loads(sent)
    for key in "aab":
        pickle.loads(sent).lease(key).release()
    with pickle.loads(pickle.dumps(pickle.loads(sent))) as arrived:
        assert arrived is kept
        assert (type(arrived), arrived.folder) == (Models, "folder")
        assert arrived.stats() == cachecore.Stats(hits=1, misses=2, evictions=1, entries=1)
    with pickle.loads(sent) as again:
        assert again.stats() == cachecore.Stats()


def test_open_pools_close_at_exit_newest_first():
    output = run_script("""
        import cachecore

        older = cachecore.KernelPool(str, dispose=print)
        newer = cachecore.KernelPool(older.lease, dispose=lambda lease: lease.release())
        newer.lease("disposed").release()
    """)
    assert output == "disposed\n"


@start_methods
def test_a_workers_pools_outlast_its_threads(method):
    output = run_script(
        """
        import multiprocessing, sys, threading
        import cachecore

        def serve(pool):
            threading.main_thread().join()
            pool.lease("served").release()

        def work():
            global pool
            pool = cachecore.KernelPool(str, dispose=print)
            threading.Thread(target=serve, args=[pool]).start()

        if __name__ == "__main__":
            worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
            worker.start()
            worker.join()
    """,
        method,
    )
    assert output == "served\n"
