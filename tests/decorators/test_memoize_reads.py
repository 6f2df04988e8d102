"""A memoized method follows the attributes that it reads."""

import asyncio
import dataclasses
import functools
import json
import types
import weakref

import numpy as np
import pytest
from support import Thing, collector_off

from cachecore import memoize


def helper(model):
    return model.k


def passing_on(method):
    @functools.wraps(method)
    def wrapper(self, *args):
        return method(self, *args)

    return wrapper


def opaque(method):
    return lambda *args: method(*args)


class Base:
    k = 1

    def inherited(self):
        return self.k

    def __getitem__(self, _):
        return self.k


class Model(Base):
    __slots__ = ("slot",)
    plain = memoize(lambda self: self.k)

    @property
    def through(self):
        return self.inherited()

    def inherited(self):
        return super().inherited()

    def recursive(self, depth):
        return self.recursive(depth - 1) if depth else self.k

    @passing_on
    def decorated(self):
        return self.k

    @memoize
    def inner(self):
        return self.k


READERS = {
    "directly": lambda self: self.k,
    "property and super": lambda self: self.through,
    "recursion": lambda self: self.recursive(2),
    "comprehension": lambda self: sum(self.k * x for x in [self.k and 1]),
    "closure": lambda self: (lambda: self.k)(),
    "decorated method": lambda self: self.decorated(),
    "memoized method": lambda self: self.inner(),
    "own decorator": passing_on(lambda self: self.k),
}
ESCAPING = {
    "function": lambda self: helper(self),
    "getattr": lambda self: getattr(self, "K".lower()),
    "alias": lambda self: (other := self) and other.k,
    "operator": lambda self: self[0],
    "unwrapped decorator": opaque(lambda self: self.k),
}


@pytest.mark.parametrize("name", READERS | ESCAPING)
def test_a_result_follows_an_attribute_however_it_is_read(name):
    class Sub(Model):
        read = memoize((READERS | ESCAPING)[name])

    model = Sub()
    assert (model.read(), model.read()) == (1, 1)
    Sub.k = 2
    assert model.read() == 2
    for model.k in 5, 5.0, 6:
        assert repr(model.read()) == repr(model.read()) == repr(model.k)
    del model.k
    assert (model.read(), model.read.stats().hits, model.read.stats().entries) == (2, 4, 1)
    if name in READERS:
        model.unread = 1
        assert (model.read(), model.read.stats().hits) == (2, 5)


def test_a_slot_a_nested_attribute_and_a_replaced_method_count():
    class Sub(Model):
        @memoize
        def read(self):
            return self.slot, self.options.rate, self.inherited()

    model = Sub()
    model.slot, model.options = 1, types.SimpleNamespace(rate=1, other=1)
    assert model.read() == (1, 1, 1)
    model.slot = 2
    assert model.read() == (2, 1, 1)
    model.options.rate = 3
    assert model.read() == (2, 3, 1)
    model.inherited = lambda: 4
    model.read()
    model.options.other = 0
    assert (model.read(), model.read.stats().hits) == ((2, 3, 4), 1)


def test_what_the_code_assigns_does_not_count():
    class Counted:
        calls, _model, k = 0, None, 1

        def __init__(self):
            self.stats, self.log = types.SimpleNamespace(calls=0), []

        def load(self):
            if self._model is None:
                self._model = Thing()
            return self._model

        @memoize
        def read(self, x):
            self.calls += 1
            self.stats.calls += 1
            self.log.append(x)
            return self.load() and self.k * x

    counted = Counted()
    assert [counted.read(x) for x in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert (counted.calls, counted.stats.calls, counted.log) == (2, 2, [1, 2])


def test_a_cached_property_counts_once_it_is_given_another_value():
    class Lazy:
        k = 1

        @functools.cached_property
        def total(self):
            return [self.k]

        @memoize
        def read(self):
            return self.total[0]

    lazy = Lazy()
    assert (lazy.read(), lazy.read(), lazy.read.stats().hits) == (1, 1, 1)
    lazy.total = [7]
    assert lazy.read() == 7
    del lazy.total
    assert (lazy.read(), lazy.read(), lazy.read.stats().hits) == (1, 1, 2)


def test_an_attribute_that_is_new_each_time_is_passed_over():
    class Matrix(np.ndarray):
        @memoize
        def first(self):
            return float(self.T.flat[0])

    matrix = np.ones((2, 2)).view(Matrix)
    assert (matrix.first(), matrix.first(), matrix.first.stats().hits) == (1, 1, 1)


@pytest.mark.parametrize("options", [{}, {"key": lambda self, x: x}, {"batched": True}])
def test_ignore_takes_an_attribute_of_self(options):
    class Service:
        client, k = None, 1

        @memoize(ignore=["self.client"], **options)
        def fetch(self, x):
            return [self.client or self.k]

    service = Service()
    service.fetch([1])
    service.client = 0
    assert (service.fetch([1]), service.fetch.stats().hits) == ([1], 1)
    service.k = 2
    assert service.fetch([1]) == [2]


def test_a_class_method_follows_its_class():
    class Unit:
        factor = 1

        @classmethod
        @memoize
        def scale(cls, x):
            return cls.factor * x

    class Kilo(Unit):
        factor = 1000

    assert [Unit.scale(2), Kilo.scale(2), Unit().scale(2)] == [2, 2000, 2]
    Unit.factor = 3
    assert (Unit.scale(2), Kilo.scale(2), Unit.scale.stats().hits) == (6, 2000, 2)


def test_a_value_that_was_there_only_during_the_call_leaves_no_result():
    class Slow:
        k = 1

        @memoize
        async def read(self):
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            return self.k

    async def main():
        slow = Slow()
        call = asyncio.ensure_future(slow.read())
        await asyncio.sleep(0)
        slow.k = 5
        during = await call
        slow.k = 1
        return during, await slow.read()

    assert asyncio.run(main()) == (5, 1)


def test_a_replaced_attribute_is_freed_at_once_and_is_not_weighed():
    class Holder:
        @memoize(max_bytes=10_000)
        def label(self):
            return len(self.model.label) + len(self.table)

    holder = Holder()
    holder.model, holder.table = Thing(bytes(10**6)), [0] * 10**5
    assert holder.label() == holder.label() and holder.label.stats().hits == 1
    alive = weakref.ref(holder.model)
    with collector_off():
        holder.model = Thing("")
        assert (alive(), holder.label()) == (None, 10**5)


def test_the_attributes_of_an_instance_can_still_be_written_as_json():
    model = Model()
    model.k = 2
    model.inner()
    assert json.loads(json.dumps(vars(model))) == {"k": 2, "_cachecore_caches": {}}


def test_a_class_with_only_slots_is_refused_as_it_is_defined():
    with pytest.raises((TypeError, RuntimeError)) as caught:  # Python 3.11 wraps it.

        @dataclasses.dataclass(slots=True)
        class Point:
            x: int

            @memoize
            def norm(self):
                return self.x

    assert "list '__dict__' in its __slots__" in str(caught.value.__cause__ or caught.value)


def test_a_partial_method_can_be_memoized():
    class Power:
        base, calls = 2, 0

        def power(self, exponent, plus=0):
            self.calls += 1
            return self.base**exponent + plus

        square = memoize(functools.partialmethod(power, 2))

    power = Power()
    assert (power.square(), power.square(), power.square(plus=1), power.calls) == (4, 4, 5, 2)
    power.base = 3
    assert (power.square(), power.square.invalidate()) == (9, True)


class Options(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


@pytest.mark.parametrize("kind", [Options, types.SimpleNamespace])
def test_a_nested_attribute_counts_behind_a_property_and_as_an_item(kind):
    class Trainer:
        options = property(lambda self: self._options)
        rate = memoize(lambda self: self.options.rate)

    trainer = Trainer()
    trainer._options = kind(rate=1)
    for trainer.options.rate in 1, 2:
        assert trainer.rate() == trainer.rate() == trainer.options.rate
    assert trainer.rate.stats().hits == 2


def test_what_other_code_of_the_class_assigns_counts():
    class Sub(Base):
        def __call__(self, k):
            self.k = k

        def reset(self):
            self.k = 0

        escaping = memoize(lambda self: helper(self))

        @memoize
        def inherited(self):
            return super().inherited(), types.SimpleNamespace(reset=1).reset

    model = Sub()
    for k in 1, 2:
        model(k)
        assert (model.escaping(), model.inherited()) == (k, (k, 1))


def test_naming_its_class_does_not_make_all_attributes_count():
    class Sub(Base):
        label = memoize(lambda self: f"{self.__class__.__name__}{self.__class__.k}")

    model = Sub()
    assert [model.label() for model.calls in range(2)] == ["Sub1"] * 2
    Sub.k = 2
    assert (model.label(), model.label.stats().hits) == ("Sub2", 1)


@pytest.mark.parametrize("batched", [False, True])
def test_a_bound_method_that_is_memoized_follows_its_instance(batched):
    class Scaler:
        def __init__(self):
            self.scale = memoize(self._scale, batched=batched, max_bytes=10**6)

        def _scale(self, xs):
            return [self.k * x for x in xs]

    scaler = Scaler()
    for scaler.k in 1, 2:
        assert scaler.scale([3]) == scaler.scale([3]) == [3 * scaler.k]
    assert scaler.scale.stats().hits == 2 and scaler.scale.invalidate([3])
