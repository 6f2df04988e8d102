import functools
import importlib.util
import inspect
import os
import sys
import types
import unittest

import pytest
from support import run_script

import cachecore


@cachecore.lru_cache()
def cached_func(x, y):
    return 3 * x + y


if importlib.util.find_spec("test") and importlib.util.find_spec("test.test_functools"):
    from test import test_functools

    # functools, with our two decorators in place of its own.
    ours = types.ModuleType("functools")
    vars(ours).update(vars(functools), lru_cache=cachecore.lru_cache, cache=cachecore.cache)

    class TestCPythonsLRU(test_functools.TestLRU, unittest.TestCase):
        module = ours
        cached_func = (cached_func,)

        @cachecore.lru_cache()
        def cached_meth(self, x, y):
            return 3 * x + y

        @staticmethod
        @cachecore.lru_cache()
        def cached_staticmeth(x, y):
            return 3 * x + y

    class TestCPythonsCache(test_functools.TestCache, unittest.TestCase):
        module = ours

else:

    def test_cpythons_own_tests():
        pytest.skip("this interpreter came without test.test_functools")


def test_the_wrapper_looks_like_the_function():
    def area(width: int, height=1, *, unit="m"):
        """Docs."""

    cached = cachecore.cache(area)
    assert inspect.signature(cached) == inspect.signature(area)
    assert (cached.__wrapped__, cached.__doc__, cached.__name__) == (area, "Docs.", "area")
    assert cached.cache_parameters() == {"maxsize": None, "typed": False}
    assert inspect.signature(cachecore.lru_cache).parameters.keys() == {"maxsize", "typed"}


def test_floats_match_by_pythons_equality():
    cached, nan = cachecore.cache(repr), float("nan")
    assert [cached(float(text)) for text in ("0", "-0", "0")] == ["0.0"] * 3
    for value in (nan, nan, float("nan")):
        cached(value)
    assert cached.cache_info()[:2] == (3, 3)


def test_a_keyword_may_be_called_self():
    cached = cachecore.cache(lambda self: self)
    assert (cached(self=1), cached.__call__(self=2)) == (1, 2)


def test_calls_with_many_arguments_are_kept_apart():
    cached = cachecore.lru_cache(typed=True)(lambda *args, **kwargs: (args[-1], kwargs))
    for last in (1, 1.0, 1):
        assert repr(cached(*range(40), last, k=last)) == repr((last, {"k": last}))
    assert cached.cache_info().hits == 1


@pytest.mark.skipif(sys.platform == "win32", reason="the depth is chosen for an 8 MiB stack")
def test_a_long_chain_of_wrappers_is_a_recursion_error():
    output = run_script("""
        import cachecore

        function = abs
        for _ in range(200_000):
            function = cachecore.cache(function)
        try:
            function(1)
        except RecursionError:
            print("refused")
        del function
    """)
    assert output == "refused\n"


@pytest.mark.skipif(
    sys.platform != "linux" or bool({"CACHECORE_SANITIZE", "CACHECORE_COVERAGE"} & set(os.environ)),
    reason="depends on the size of C frames",
)
@pytest.mark.parametrize("decorator", ["cache", "memoize"])
def test_recursion_goes_deep_and_then_raises(decorator):
    output = run_script(f"""
        import sys, threading
        import cachecore

        disposed = []
        pool = cachecore.KernelPool(abs, dispose=disposed.append, max_idle=0)

        @cachecore.{decorator}
        def depth(n):
            with pool.lease(n):
                return n and depth(n - 1) + 1

        def descend():
            if sys.version_info < (3, 12):  # Later ones have a limit of their own.
                assert depth(10_000) == 10_000
            try:
                depth(400_000)
            except RecursionError:
                print(len(disposed) == pool.stats().misses or sys.version_info >= (3, 12))

        sys.setrecursionlimit(10**6)
        threading.stack_size(8 * 2**20)
        threading.Thread(target=descend).start()
    """)
    assert output == "True\n"
