"""A worker runs what it was sent, and drops what other code or an earlier removal has left."""

import gc
import pickle
import weakref

import pytest
from marks import needs_fork
from support import run_script

import cachecore

NOTEBOOK = """
    import joblib
    from cachecore import Cache, KernelPool, memoize

    RATE, SCALES = 1, [1] * 5000

    def helper(x):
        return x

    def compute(x):
        return helper(x) * RATE * SCALES[0], open("version").read()

    memoized, pool, cache = memoize(compute), KernelPool(compute), Cache(weigh=lambda _: RATE)

    def task(x):
        with pool.lease(x) as kernel:
            return memoized(x), kernel, memoized.stats().misses, pool.stats().misses

    def check(misses, x=3):
        # The second of two tasks in the one worker.
        *_, result = [workers.submit(task, x).result() for _ in range(2)]
        assert result == (compute(x), compute(x), misses, misses), result

    open("version", "w").write("1")
    with joblib.externals.loky.get_reusable_executor(1) as workers:
        check(1)
        check(2, x=4)
        RATE = 100
        check(1)

        def helper(x):
            return -x

        check(1)
        open("version", "w").write("2")
        memoized.cache_clear()
        pool.clear()
        check(1)
        open("version", "w").write("3")
        memoized.invalidate(3)
        pool.invalidate(3)
        check(1)
        SCALES[0] = 7
        assert workers.submit(memoized, 5).result() == compute(5)
"""


def test_a_function_or_pool_of_a_notebook():
    pytest.importorskip("joblib")
    run_script(NOTEBOOK)


def test_a_small_frame_that_was_edited_in_place():
    pytest.importorskip("joblib")
    pytest.importorskip("pandas")
    run_script("""
        import joblib, pandas, cachecore

        PRICES = pandas.DataFrame({"price": [1]})
        price = cachecore.memoize(lambda row: PRICES.price[row])
        with joblib.externals.loky.get_reusable_executor(1) as workers:
            for PRICES.loc[0, "price"] in 1, 1, 2:
                assert workers.submit(price, 0).result() == PRICES.price[0]
    """)


@cachecore.memoize
def read(path):
    return path.read_text()


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_function_that_travels_by_name(method):
    run_script(f"""
        import multiprocessing, pathlib
        from concurrent.futures import ProcessPoolExecutor
        from contract.test_reused_workers import read
        from cachecore import memoize

        @memoize
        def of_script(path):
            return path.read_text()

        def misses(function):
            return function.stats().misses

        if __name__ == "__main__":
            path = pathlib.Path("version")
            with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as workers:
                for version in "123":
                    path.write_text(version)
                    for function in 2 * [read, of_script]:
                        assert workers.submit(function, path).result() == version
                    assert workers.submit(misses, read).result() == 1
                    read.cache_clear()
                    of_script.invalidate(path)
    """)


@pytest.mark.parametrize("make", [cachecore.Cache, lambda: cachecore.memoize(abs)])
def test_what_this_process_pickled_is_freed_however_often_it_is_loaded(make):
    sent = pickle.dumps(make())
    gc.collect()
    alive = [weakref.ref(pickle.loads(sent)) for _ in range(3)]
    gc.collect()
    assert [reference() for reference in alive] == [None] * 3


def test_another_process_keeps_only_what_comes_twice_and_only_so_many(tmp_path):
    (tmp_path / "sent").write_bytes(
        pickle.dumps([pickle.dumps(cachecore.Cache()) for _ in range(99)])
    )
    output = run_script(
        """
        import pathlib, pickle, sys, cachecore

        for times in 1, 2:
            for sent in pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()):
                for _ in range(times):
                    pickle.loads(sent)["key"] = "value"
            print(len(cachecore.caches()))
        """,
        tmp_path / "sent",
    )
    assert output.split() == ["0", "32"]
