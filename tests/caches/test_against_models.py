"""Random sequences of operations, against models made of dicts and lists."""

import collections
import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support import Thing

import cachecore
from cachecore.errors import NotFoundError

names = st.sampled_from(["", "a", "b", "é"])


class SegmentMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.disposed, self.expected = [], []
        self.segment = cachecore.OpSegment(dispose=self.disposed.append)
        self.holds = collections.Counter()
        self.kernels = collections.defaultdict(dict)

    @rule(session=names)
    def add_hold(self, session):
        self.segment.add_hold(session)
        self.holds[session] += 1

    @rule(session=names)
    def remove_hold(self, session):
        self.segment.remove_hold(session)
        self.holds[session] = max(0, self.holds[session] - 1)
        if not self.holds[session]:
            self.expected += self.kernels.pop(session, {}).values()

    @rule(session=names, node=names)
    def find_or_create(self, session, node):
        kernel = Thing()
        find = functools.partial(self.segment.find_or_create, session, node, lambda: kernel)
        if self.holds[session]:
            assert find() is self.kernels[session].setdefault(node, kernel)
        else:
            with pytest.raises(NotFoundError):
                find()

    @invariant()
    def agrees(self):
        self.segment._check_invariants()
        assert self.disposed == self.expected
        assert self.segment.stats().entries == sum(map(len, self.kernels.values()))


class PoolMachine(RuleBasedStateMachine):
    """A key is its kernel's weight."""

    def __init__(self):
        super().__init__()
        self.disposed, self.expected = [], []
        self.pool = cachecore.KernelPool(
            Thing,
            dispose=self.disposed.append,
            max_idle=3,
            max_idle_bytes=6,
            weigh=lambda k: k.label,
        )
        self.stored, self.idle, self.leases = {}, [], []

    @rule(key=st.integers(0, 7))
    def lease(self, key):
        lease = self.pool.lease(key)
        assert lease.value is self.stored.setdefault(key, lease.value)
        assert lease.value not in self.disposed
        self.idle = [kernel for kernel in self.idle if kernel is not lease.value]
        self.leases.append(lease)

    @precondition(lambda self: self.leases)
    @rule(index=st.integers(0, 9))
    def release(self, index):
        lease = self.leases.pop(index % len(self.leases))
        kernel = lease.value
        lease.release()
        if any(other.value is kernel for other in self.leases):
            return
        if self.stored.get(kernel.label) is not kernel:
            self.expected.append(kernel)
        elif kernel.label > 6:
            self.expected.append(self.stored.pop(kernel.label))
        else:
            self.idle.append(kernel)
            while len(self.idle) > 3 or sum(kernel.label for kernel in self.idle) > 6:
                self.expected.append(self.stored.pop(self.idle.pop(0).label))

    @rule(key=st.integers(0, 7))
    def invalidate(self, key):
        kernel = self.stored.pop(key, None)
        assert self.pool.invalidate(key) == (kernel is not None)
        if kernel in self.idle:
            self.idle.remove(kernel)
            self.expected.append(kernel)

    @invariant()
    def agrees(self):
        self.pool._check_invariants()
        assert self.disposed == self.expected
        assert self.pool.leases() == collections.Counter(each.value.label for each in self.leases)
        assert self.pool.stats().bytes == sum(self.stored)

    def teardown(self):
        for lease in self.leases:
            lease.release()


class ConstantsMachine(RuleBasedStateMachine):
    """The model doesn't know which entry is evicted: only how many, and what may be found."""

    contexts = ([], [])

    def __init__(self):
        super().__init__()
        self.cache = cachecore.TensorHandleCache(maxsize=4)
        self.stored = {}

    def lookup(self, value, ctx):
        return self.cache.lookup(value, None, self.contexts[ctx], "")

    @rule(value=st.integers(0, 5), ctx=st.integers(0, 1))
    def insert(self, value, ctx):
        handle = Thing()
        expected = self.stored.setdefault((value, ctx), handle)
        assert self.cache.insert(value, None, self.contexts[ctx], "", handle) is expected
        if len(self.stored) > 4:
            (victim,) = [key for key in self.stored if self.lookup(*key) is None]
            assert self.stored.pop(victim) is not handle

    @rule(value=st.integers(0, 5), ctx=st.integers(0, 1))
    def find(self, value, ctx):
        assert self.lookup(value, ctx) is self.stored.get((value, ctx))

    @rule(ctx=st.integers(0, 1))
    def clear_context(self, ctx):
        self.cache.clear_context(self.contexts[ctx])
        self.stored = {key: handle for key, handle in self.stored.items() if key[1] != ctx}

    @invariant()
    def agrees(self):
        self.cache._check_invariants()
        assert self.cache.stats().entries == len(self.stored)


TestSegment = SegmentMachine.TestCase
TestPool = PoolMachine.TestCase
TestConstants = ConstantsMachine.TestCase

values = st.sampled_from([0, 1, -1, 1.0, True, 0.0, -0.0, 2**70, 2.0**70, "a", (1,), (1.0,), None])
calls = st.tuples(st.lists(values, max_size=2), st.dictionaries(names, values, max_size=2))


@given(st.sampled_from([None, 0, 1, 3, 20]), st.booleans(), st.lists(calls, min_size=20))
def test_lru_cache_gives_what_functools_gives(maxsize, typed, sequence):
    def describe(*args, **kwargs):
        return repr((args, kwargs))

    ours, theirs = (module.lru_cache(maxsize, typed)(describe) for module in (cachecore, functools))
    for args, kwargs in sequence * 2:
        assert ours(*args, **kwargs) == theirs(*args, **kwargs)
        assert ours.cache_info() == theirs.cache_info()
    ours._check_invariants()


arguments = st.recursive(
    values | st.binary(max_size=1),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(values, inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.lists(arguments, min_size=20))
def test_memoize_misses_exactly_on_arguments_that_print_differently(sequence):
    cached = cachecore.memoize(None)(repr)
    assert [cached(value) for value in sequence] == [repr(value) for value in sequence]
    assert cached.stats().misses == len(set(map(repr, sequence)))
