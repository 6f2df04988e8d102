"""A Cache against a plain model of one, with a clock that the test moves.

The model can't know which entry the policy evicts. It follows the reports, and checks that there
was a need for each.
"""

import dataclasses
import math

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from cachecore import Cache, _core

KEYS = st.sampled_from([0, 1, 2, "a", "b", (0, "a"), None])
SECONDS = st.integers(0, 12)
TTLS = st.sampled_from([..., None]) | SECONDS
WEIGHTS = st.integers(0, 12)


@dataclasses.dataclass(eq=False)
class Value:
    weight: int


@dataclasses.dataclass
class Record:
    value: Value
    deadline: float
    last_use: float


def bound(option):
    return math.inf if option is None else option


class CacheMachine(RuleBasedStateMachine):
    @initialize(
        maxsize=st.none() | st.integers(0, 5),
        max_bytes=st.none() | st.integers(5, 30),
        ttl=st.none() | SECONDS,
        idle_ttl=st.none() | SECONDS,
    )
    def open(self, maxsize, max_bytes, ttl, idle_ttl):
        self.now, self.records, self.reports, self.expected = 0, {}, [], []
        self.maxsize, self.max_bytes = bound(maxsize), bound(max_bytes)
        self.ttl, self.idle_ttl = bound(ttl), bound(idle_ttl)
        self.hits = self.misses = 0
        self.wait(1)
        reports = self.reports
        self.cache = Cache(
            maxsize,
            max_bytes=max_bytes,
            weigh=lambda value: value.weight,
            ttl=ttl,
            idle_ttl=idle_ttl,
            on_remove=lambda key, value, cause: reports.append((key, value, cause.name)),
        )

    def teardown(self):
        _core._stop_expiry_clock(0)

    def leave(self, key, cause):
        self.expected.append((key, self.records.pop(key).value, cause))

    def expire(self):
        for key, record in list(self.records.items()):
            if min(record.deadline, record.last_use + self.idle_ttl) <= self.now:
                self.leave(key, "EXPIRED")

    def is_over(self):
        weight = sum(record.value.weight for record in self.records.values())
        return len(self.records) > self.maxsize or weight > self.max_bytes

    def stored(self, key, value, ttl=...):
        if key in self.records and self.records[key].value is value:
            del self.records[key]
        elif key in self.records:
            self.leave(key, "REPLACED")
        lifetime = self.ttl if ttl is ... else bound(ttl)
        self.records[key] = Record(value, self.now + lifetime, self.now)
        if value.weight > self.max_bytes or self.maxsize == 0:
            self.leave(key, "EVICTED")
        for victim, evicted, cause in self.reports:
            was_known = (victim, evicted, cause) in self.expected
            if cause == "EVICTED" and victim != key and not was_known and self.is_over():
                assert self.records[victim].value is evicted
                self.leave(victim, "EVICTED")
        assert not self.is_over()
        self.expire()

    def use(self, key):
        if key not in self.records:
            self.misses += 1
            return None
        self.hits += 1
        self.records[key].last_use = self.now
        return self.records[key].value

    @rule(seconds=SECONDS)
    def wait(self, seconds):
        self.now += seconds
        _core._stop_expiry_clock(self.now)
        self.expire()

    @rule(key=KEYS, weight=WEIGHTS, ttl=TTLS, again=st.booleans())
    def set(self, key, weight, ttl, again):
        value = self.records[key].value if again and key in self.records else Value(weight)
        self.cache.set(key, value, ttl=ttl)
        self.stored(key, value, ttl)

    @rule(key=KEYS, seconds=SECONDS)
    def wait_and_get(self, key, seconds):
        # In one step, since the checks between steps would expire entries themselves.
        self.wait(seconds)
        assert self.cache.get(key) is self.use(key)

    @rule(key=KEYS, weight=WEIGHTS, ttl=TTLS, builds=st.booleans(), seconds=SECONDS)
    def get_or_store(self, key, weight, ttl, builds, seconds):
        self.wait(seconds // 4)
        value, found = Value(weight), self.use(key)
        if builds:
            assert self.cache.get_or_create(key, lambda: value, ttl=ttl) is (found or value)
        else:
            assert self.cache.setdefault(key, value) is (found or value)
        if found is None:
            self.stored(key, value, ttl if builds else ...)

    @rule(key=KEYS)
    def pop(self, key):
        record = self.records.get(key)
        assert self.cache.pop(key, None) is (record and record.value)
        if record:
            self.leave(key, "REMOVED")

    @rule()
    def popitem(self):
        if not self.records:
            with pytest.raises(KeyError):
                self.cache.popitem()
            return
        key, value = self.cache.popitem()
        assert value is self.records[key].value
        self.leave(key, "REMOVED")

    @invariant()
    def agrees_with_the_model(self):
        assert list(self.cache.items()) == [(key, r.value) for key, r in self.records.items()]
        stats, weight = self.cache.stats(), sum(r.value.weight for r in self.records.values())
        assert (stats.hits, stats.misses, stats.bytes) == (self.hits, self.misses, weight)
        assert sorted(self.reports, key=lambda report: id(report[1])) == sorted(
            self.expected, key=lambda report: id(report[1])
        )
        self.reports.clear()
        self.expected.clear()
        self.cache._check_invariants()


TestCacheMachine = CacheMachine.TestCase
TestCacheMachine.settings = settings(max_examples=150, stateful_step_count=40)
