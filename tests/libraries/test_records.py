"""The records of attrs, msgspec and pydantic, which follow the rules for dataclasses."""

import functools

import pytest
from library_support import assert_keyed_apart, assert_one_entry

from cachecore import memoize

attrs = pytest.importorskip("attrs")
msgspec = pytest.importorskip("msgspec")
pydantic = pytest.importorskip("pydantic")


@attrs.frozen(cache_hash=True)
class FrozenAttrs:
    value: object
    note: object = attrs.field(default=None, eq=False)

    @functools.cached_property
    def doubled(self):
        return 2 * self.value


@attrs.define(slots=False)
class OpenAttrs:
    value: object
    note: object = attrs.field(default=None, eq=False)


class FrozenStruct(msgspec.Struct, frozen=True):
    value: object
    note: object = None


class OpenStruct(msgspec.Struct, dict=True):
    value: object
    note: object = None


class FrozenModel(pydantic.BaseModel, frozen=True):
    value: object
    note: object = None


class OpenModel(pydantic.BaseModel, extra="allow"):
    value: object
    note: object = None


FROZEN, OPEN = [FrozenAttrs, FrozenStruct, FrozenModel], [OpenAttrs, OpenStruct, OpenModel]


@pytest.mark.parametrize("kind", FROZEN + OPEN)
def test_all_fields_count_exactly(kind):
    assert_keyed_apart(
        lambda: [*(kind(value=value) for value in (1, True, 1.0, [1])), kind(value=1, note="a")]
    )


def test_what_attrs_caches_does_not_count():
    used = FrozenAttrs(1)
    assert (used.doubled, hash(used)) == (2, hash(FrozenAttrs(1)))
    assert_one_entry(FrozenAttrs(1), used)


@pytest.mark.parametrize("kind", FROZEN + OPEN)
@pytest.mark.parametrize("copy", [None, True])
def test_each_caller_gets_a_copy(kind, copy):
    cached = memoize(copy=copy)(lambda: kind(value=[1]))
    for _ in range(2):
        record = cached()
        record.value.append(2)
        if kind in OPEN:
            record.note = "mine"
    assert (cached(), cached().note, cached.stats().misses) == (kind(value=[1]), None, 1)


@pytest.mark.parametrize("kind", FROZEN)
def test_one_that_cannot_change_is_shared(kind):
    cached = memoize(lambda: kind(value=(1,)))
    assert cached() is cached()


@pytest.mark.parametrize("kind", [OpenAttrs, OpenStruct])
def test_one_with_other_state_is_keyed_by_it_and_never_copied(kind):
    def connected(session):
        record = kind(value=1)
        record.session = session
        return record

    assert_keyed_apart(lambda: [connected("a"), connected("b")])
    cached = memoize(connected)
    assert cached("a") is cached("a")


def test_a_method_of_a_model_may_call_its_instance_anything():
    class Scaler(pydantic.BaseModel):
        k: int

        @memoize
        def scale(this, x):
            return this.k * x

    scaler = Scaler(k=2)
    assert (scaler.scale(2), scaler.scale(2), scaler.scale.stats().hits) == (4, 4, 1)
    scaler.k = 5
    assert scaler.scale(2) == 10
