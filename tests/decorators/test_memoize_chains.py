"""Results that hold earlier results. We count how often a link is looked at, not the time."""

import dataclasses
import weakref

import numpy as np
import pytest
from support import Thing, collector_off

from cachecore import memoize, register_type

LENGTH = 1000


@dataclasses.dataclass
class Link:
    head: object
    tail: object


@pytest.mark.parametrize(
    ("link", "options", "argument"),
    [
        (lambda *parts: parts, {}, None),
        (lambda *parts: list(parts), {"max_bytes": 10**12}, [1]),
        (Link, {}, [1]),
        (Link, {"max_bytes": 10**12}, None),
    ],
)
def test_each_link_is_looked_at_a_bounded_number_of_times(link, options, argument):
    looks = []

    class Watched(list):
        __slots__ = ("unset",)

        def __getattr__(self, name):  # Reading its attributes comes here.
            looks.append(1)
            raise AttributeError(name)

    register_type(Watched, weigh=lambda _: looks.append(1) or 1)

    @memoize(copy=False, **options)
    def path(i, argument):
        return link(Watched(), path(i - 1, argument) if i else None)

    counts = []
    for i in range(2 * LENGTH):
        path(i, argument)
        counts.append(len(looks))
    assert counts[-1] < 2.1 * counts[LENGTH]


@dataclasses.dataclass(frozen=True)
class FrozenLink:
    head: object
    tail: object


@pytest.mark.parametrize("link", [lambda *parts: parts, lambda *parts: list(parts), FrozenLink])
def test_so_it_is_by_default_where_callers_can_share_the_links(link):
    looks = []

    class Watched(tuple):
        def __getattribute__(self, name):
            looks.append(1)
            return super().__getattribute__(name)

    @memoize
    def path(i):
        return link(Watched(), path(i - 1) if i else None)

    counts = []
    for i in range(2 * LENGTH):
        path(i)
        counts.append(len(looks))
    assert 0 < counts[-1] - counts[LENGTH] < 10 * LENGTH


def test_a_chain_shares_its_links_and_protects_each():
    @memoize
    def path(i):
        return np.array([i]), path(i - 1) if i else None

    links = [path(i) for i in range(200)]
    assert all(link[1] is links[i] for i, link in enumerate(links[101:], 100))
    assert not any(link[0].flags.writeable for link in links)


@pytest.mark.parametrize("step_back", [(1,), (2, 1), (3,)])
def test_a_link_weighs_what_it_keeps_alive_and_shared_memory_once(step_back):
    shared = bytes(10**6)

    @memoize(None, max_bytes=10**12, copy=False)
    def path(i):
        return shared, bytes(10_000), [path(i - step) for step in step_back if i >= step]

    for i in range(300):
        before = path.stats().bytes
        path(i)
        links = i // min(step_back) + 1
        assert 0 < path.stats().bytes - before - 10**6 - 10_000 * links < 500 * links + 500


def test_a_large_result_that_is_passed_back_in_is_still_parted_from_the_argument():
    rows = memoize(lambda: [[i] for i in range(100)])()
    keep, cached = memoize(lambda: rows), memoize(lambda rows: (rows,))
    cached(keep())
    rows[0].append(1)
    assert cached([[i] for i in range(100)])[0][0] == [0]


def test_a_large_result_is_freed_with_its_entry():
    cached = memoize(max_bytes=10**9)(lambda: [Thing() for _ in range(100)])
    alive = weakref.ref(cached()[0])
    with collector_off():
        cached.cache_clear()
        assert alive() is None
