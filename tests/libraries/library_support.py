"""What the tests of the libraries' rules share."""

import itertools

import pytest

from cachecore import memoize


def numbered(**options):
    """A memoized function whose result tells which build it came from."""
    builds = itertools.count()
    return memoize(None, **options)(lambda *args, **kwargs: next(builds))


def assert_keyed_apart(make):
    """Each value that `make()` lists is an entry of its own, which the next list's twin finds."""
    cached, first, second = numbered(), make(), make()
    assert [cached(value) for value in first] == list(range(len(first)))
    assert [cached(value) for value in second] == list(range(len(first)))


def assert_one_entry(*values):
    cached = numbered()
    assert [cached(value) for value in values] == [0] * len(values)


def assert_refused(value, reason):
    cached = memoize(lambda first, second: None)
    with pytest.raises(TypeError, match=rf"argument 'second' .*{reason}.*key=.*register_type"):
        cached(1, value)
    assert cached.stats().misses == 0


def weight_of(result, copy=False):
    cached = memoize(max_bytes=10**10, copy=copy)(lambda: result)
    cached()
    return cached.stats().bytes


def assert_weighs(result, size):
    assert size <= weight_of(result) < size + 20_000
