import copy
import dataclasses
import gc
import inspect
import pickle
import sys
import weakref

import numpy as np
import pytest
from support import Thing, collector_off, on_threads

from cachecore import memoize


@dataclasses.dataclass
class Scaler:
    """Unhashable, and equal to others of its factor."""

    factor: int

    @memoize(2)
    def scale(self, x):
        return Thing(self.factor * x)

    @memoize
    def myself(this):
        return [this]

    @property
    @memoize
    def double(self):
        return Thing(2 * self.factor)

    @classmethod
    @memoize
    def make(cls, factor):
        return cls(factor)

    @staticmethod
    @memoize
    def helper(x):
        return Thing(x)


def test_each_instance_has_a_cache_and_a_bound_of_its_own():
    first, second = Scaler(2), Scaler(2)
    results = [scaler.scale(x) for scaler in (first, second) for x in (1, 2)]
    assert len(set(results)) == 4
    assert first.scale(x=1) is Scaler.scale(first, 1) is results[0]
    assert (first.scale.cache_info(), second.scale.cache_info()) == ((2, 2, 2, 2), (0, 2, 2, 2))
    assert first.scale.invalidate(1) is Scaler.scale.invalidate(first, 2) is True
    first.scale.cache_clear()
    assert second.scale(1) is results[2]
    assert str(inspect.signature(first.scale)) == "(x)"


def test_the_class_counts_and_clears_for_all_instances():
    Scaler.scale.cache_clear()
    kept = Scaler(1)
    for scaler in kept, kept, Scaler(2):
        scaler.scale(1)
    del scaler
    assert Scaler.scale.cache_info() == (1, 2, 2, 1)
    Scaler.scale.cache_clear()
    assert kept.scale.stats().entries == 0


def test_an_instance_and_its_results_die_together():
    with collector_off():
        scaler = Scaler(2)
        alive = [weakref.ref(value) for value in (scaler, scaler.scale(1), scaler.double)]
        twin = copy.copy(scaler)
        del scaler
        assert [reference() for reference in alive] == [None] * 3
        assert twin.scale(1).label == 2


def test_a_result_that_refers_to_its_instance_is_collected():
    scaler = Scaler(2)
    assert Scaler.myself(scaler)[0] is scaler.myself()[0] is scaler
    assert scaler.myself.stats().hits == 1
    scaler = weakref.ref(scaler)
    gc.collect()
    assert scaler() is None


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_copies_and_pickles_of_an_instance_start_empty(duplicate):
    original = Scaler(2)
    result = original.scale(1)
    twin = duplicate(original)
    twin.factor = 3
    assert (twin.scale(1).label, original.scale(1)) == (3, result)


def test_a_bound_method_pickles():
    assert pickle.loads(pickle.dumps(Scaler(2).scale))(4).label == 8


def test_it_works_under_property_classmethod_and_staticmethod():
    scaler = Scaler.make(3)
    hits = Scaler.make.stats().hits
    assert scaler == scaler.make(3) and Scaler.make.stats().hits == hits + 1
    assert scaler.double is scaler.double
    assert scaler.helper(1) is Scaler.helper(1)
    with pytest.raises(TypeError, match="below @classmethod"):
        memoize(classmethod(len))


def test_threads_that_reach_a_new_instance_together_share_its_cache():
    scalers = [copy.copy(Scaler.make(1)) for _ in range(300)]
    results = on_threads(4, lambda _: [scaler.scale(1) for scaler in scalers])
    assert results == [results[0]] * 4


def test_an_instance_needs_a_dict_but_no_weak_references():
    class Slotted:
        __slots__ = ()

        @memoize
        def method(self):
            return Thing()

    class WithDict(Slotted):
        __slots__ = ("__dict__",)

    with pytest.raises(TypeError, match="__dict__"):
        Slotted().method()
    instance = WithDict()
    assert instance.method() is instance.method() is not copy.copy(instance).method()


def test_a_method_of_a_container_may_return_its_instance():
    class Rows(list):
        @memoize
        def with_total(self):
            return self, np.sum(self, keepdims=True)

    rows = Rows([1, 2])
    assert rows.with_total()[0] is rows


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_a_bound_method_in_a_copy_has_the_cache_of_the_copy(duplicate):
    original = Scaler(2)
    original.steps = [original.scale]
    result = original.steps[0](1)
    twin = duplicate(original)
    twin.factor = 3
    assert twin.steps[0](1) is twin.scale(1) is not result
    assert twin.steps[0].stats().entries == 1
    assert twin.steps[0].invalidate(1)
    twin.steps[0].cache_clear()
    assert original.steps[0](1) is result


def test_a_bound_method_behaves_like_python_s_own():
    scaler = Scaler(2)
    bound = scaler.scale
    assert inspect.ismethod(bound)
    assert (bound.__self__, bound.__func__, bound.__name__) == (scaler, Scaler.scale, "scale")
    assert (bound.__doc__, bound.__module__) == (None, __name__)
    assert len({bound, scaler.scale, Scaler(2).scale, scaler.myself}) == 3
    assert weakref.WeakMethod(bound)()(1) is bound(*[1]) is bound(**{"x": 1})
    assert list(map(bound, [1])) == [bound(1)]
    assert "Scaler.scale" in repr(bound) and {"stats", "invalidate"} <= set(dir(bound))


if sys.version_info >= (3, 14):  # Until then, annotations are evaluated at once.

    def test_an_annotation_may_name_the_class_that_is_being_defined():
        class Filter:
            @memoize
            def scaled(self) -> Filter:  # noqa: F821
                return Filter()

        original = Filter()
        assert original.scaled() is original.scaled()


def test_a_call_outlives_the_loss_of_its_instances_caches():
    class Model:
        @memoize
        def run(self, forgets):
            if forgets:
                forget(self)
            return Thing(forgets)

    def forget(model):
        vars(model).clear()
        gc.collect()

    model = Model()
    first = weakref.ref(model.run(False))
    assert model.run(False) is first()
    assert model.run(True).label is True
    gc.collect()
    assert first() is None
    assert model.run(False) is model.run(False)


def test_threads_call_methods_while_instances_die_and_lose_their_caches():
    scalers = [Scaler(factor) for factor in range(3)]

    def work(index):
        for step in range(3000):
            scaler = scalers[step // 50 % 3]
            assert scaler.scale(step % 3).label == scaler.factor * (step % 3)
            if index == 0 and step % 7 == 0:
                vars(scaler).pop("_cachecore_caches", None)
            elif index == 1 and step % 11 == 0:
                scalers[step % 3] = Scaler(step)

    on_threads(4, work)
