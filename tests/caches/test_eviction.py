"""Hit rates on patterns that defeat LRU, on those where it is right, and with sizes and costs."""

import random

import pytest
from subjects import Constants, Lru, Memoize
from support import Thing

from cachecore import Cache, _core, memoize
from cachecore.bench._weighted import Workload, gdsf, lru, ours

policies = pytest.mark.parametrize("kind", [Constants, Memoize])


def hit_rate(subject, keys):
    before = subject.counts()[0]
    for key in keys:
        subject.get(key, Thing)
    return (subject.counts()[0] - before) / len(keys)


@policies
def test_a_loop_over_twice_the_room_settles_on_a_part_of_itself(kind):
    assert hit_rate(kind(bound=1000), list(range(2000)) * 20) > 0.46


@policies
@pytest.mark.parametrize("full_at_first", [False, True])
def test_keys_in_steady_use_survive_a_stream_of_one_off_keys(kind, full_at_first):
    subject, steady = kind(bound=100), list(range(50))
    one_off = iter(range(1000, 10**6))
    if full_at_first:
        hit_rate(subject, [next(one_off) for _ in range(500)])
    hit_rate(subject, steady * 10)
    hit_rate(subject, [next(one_off) for _ in range(5000)])
    assert hit_rate(subject, steady) == 1


@policies
def test_a_new_working_set_takes_over_from_the_old(kind):
    subject = kind(bound=100)
    hit_rate(subject, list(range(100)) * 20)
    hit_rate(subject, list(range(1000, 1080)) * 10)
    assert hit_rate(subject, list(range(1000, 1080))) == 1


@policies
def test_it_stays_close_to_lru_where_recency_is_everything(kind):
    rng = random.Random(0)
    keys = [step // 10 - int(rng.expovariate(1 / 60)) for step in range(30_000)]
    assert hit_rate(kind(bound=200), keys) > hit_rate(Lru(bound=200), keys) - 0.03


def zipf(count, seed=0):
    weights = [(rank + 1) ** -0.8 for rank in range(2000)]
    return random.Random(seed).choices(range(2000), weights, k=count)


def by_key(values, weights):
    return dict(enumerate(random.Random(1).choices(values, weights, k=2000)))


def built_by_cache(keys, seconds_for, cache):
    built = []

    def build():
        built.append(key)
        _core._pretend_to_build(seconds_for(key))

    for key in keys:
        cache.get_or_create(key, build)
    return built


@pytest.mark.parametrize("through", ["memoize", "get_or_create"])
def test_results_that_are_slow_to_build_are_kept_longer(through):
    work = Workload(zipf(20_000), costs=by_key([5e-5, 5e-4, 5e-3], [7, 2, 1]))
    if through == "memoize":
        built = ours(work, 200)
    else:
        built = built_by_cache(work.keys, work.cost_of, Cache(200))
    assert work.seconds(built) < 0.47 * work.seconds(lru(work, 200))


def test_under_a_bound_on_bytes_small_values_are_kept_longer():
    work = Workload(zipf(20_000), sizes=by_key([100, 3000, 100_000], [5, 4, 1]))
    room = sum(work.sizes.values()) // 20
    assert len(ours(work, room)) < 1.05 * len(gdsf(work, room)) < 0.8 * len(lru(work, room))


def test_sizes_do_not_count_while_it_is_the_number_of_entries_that_binds():
    keys, sizes = zipf(5000), by_key([100, 100_000], [1, 1])
    weighed = memoize(100, max_bytes=10**9, weigh=int)(sizes.get)
    unweighed = memoize(100)(sizes.get)
    assert list(map(weighed, keys)) == list(map(unweighed, keys))
    assert weighed.stats().hits == unweighed.stats().hits > 0


@pytest.mark.parametrize("usual", [1e-6, 2**-10])
@pytest.mark.parametrize("share", [0.001, 0.02, 0.2])
def test_builds_that_are_slow_by_chance_change_nothing(usual, share):
    keys, chance = [-1, *zipf(20_000)], random.Random(2)  # The first call loads a model.

    def noisy(key):
        hiccup = chance.uniform(0.002, 0.02) if chance.random() < share else 0
        return 3000 if key < 0 else usual * chance.uniform(0.7, 1.5) + hiccup

    quiet = built_by_cache(keys, lambda key: 3000 if key < 0 else usual, Cache(200))
    assert built_by_cache(keys, noisy, Cache(200)) == quiet


@pytest.mark.parametrize("place", [0, 500])
@pytest.mark.parametrize("uses", [1, 3])
def test_a_very_slow_result_is_kept_the_first_time(place, uses):
    keys = [key for start in range(0, 2000, 8) for key in list(range(start, start + 8)) * uses]
    keys = [*keys[:place], -1, *keys[place:], -1]
    built = built_by_cache(keys, lambda key: 60 if key < 0 else 0.001, Cache(16))
    assert built.count(-1) == 1


def test_a_full_cache_has_room_for_a_tenth_of_new_keys():
    cache = Cache(1000)
    cache.update(dict.fromkeys(range(5000)))
    assert all(key in cache for key in range(4900, 5000))


def test_popitem_empties_a_cache_whose_entries_differ_in_rank():
    cache = Cache(None, max_bytes=10**6, weigh=int)
    cache.update({key: 2**key for key in range(12)})
    assert sorted(cache.popitem()[0] for _ in range(12)) == list(range(12))
    assert not cache


@policies
@pytest.mark.parametrize("bound", [4, 16, 128])
def test_a_new_loop_that_just_fits_comes_to_hit_always(kind, bound):
    for start in range(1000, 6000, 1000):
        subject, loop = kind(bound=bound), list(range(start, start + bound))
        hit_rate(subject, list(range(bound)) * 3)
        hit_rate(subject, loop * 30)
        assert hit_rate(subject, loop) == 1
