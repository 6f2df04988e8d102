"""Hit rates on patterns that defeat LRU, and on those where it is right."""

import random

import pytest
from subjects import Constants, Lru, Memoize
from support import Thing

policies = pytest.mark.parametrize("kind", [Constants, Memoize])


def hit_rate(subject, keys):
    before = subject.counts()[0]
    for key in keys:
        subject.get(key, Thing)
    return (subject.counts()[0] - before) / len(keys)


@policies
def test_a_loop_over_twice_the_room_settles_on_a_part_of_itself(kind):
    assert hit_rate(kind(bound=1000), list(range(2000)) * 20) > 0.40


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
