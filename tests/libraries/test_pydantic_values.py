import functools
import pickle
import warnings
from typing import Any

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_refused
from support import Thing

from cachecore import lru_cache, memoize

pydantic = pytest.importorskip("pydantic")


class Request(pydantic.BaseModel, extra="allow"):
    value: Any = 1
    _secret: int = 0

    @functools.cached_property
    def doubled(self):
        return 2 * self.value

    @memoize
    def scaled(self, factor):
        return Thing(self.value * factor)


class Frozen(pydantic.BaseModel, frozen=True):
    value: Any

    @lru_cache
    def scaled(self, factor):
        return Thing(self.value * factor)

    @memoize
    def shifted(self, offset):
        return self.value + offset


def with_secret(secret):
    request = Request()
    request._secret = secret
    return request


def test_fields_extras_and_private_attributes_count():
    assert_keyed_apart(
        lambda: [
            Request(),
            *(Request(value=value) for value in (1, 1.0, [1], np.ones(1), Request())),
            *(Request(more=more) for more in (1, 2)),
            *map(with_secret, (1, 2)),
            *(Frozen(value=value) for value in (1, True)),
            *(pydantic.RootModel[list[int]]([item]) for item in (1, 2)),
        ]
    )


def test_what_a_model_has_cached_does_not_count():
    used = Request()
    assert (used.doubled, used.scaled(3).label) == (2, 3)
    assert_one_entry(Request(), used)


def test_no_model_may_hold_what_cannot_be_keyed():
    for kind in Frozen, Request:
        assert_refused(kind(value=iter([])), f"{kind.__name__} that holds a list_iterator")


def test_a_model_with_a_private_attribute_is_never_copied():
    made = memoize(copy=True)(with_secret)
    assert made(5) is made(5)
    argument, itself = with_secret(5), memoize(lambda request: request)
    assert itself(argument) is argument
    argument.value, argument._secret, argument.more = 2, 6, 7
    assert (itself(with_secret(5)), itself.stats().uncached) == (with_secret(5), 2)


@pytest.mark.parametrize("kind", [Request, Frozen])
def test_a_cached_method_leaves_the_model_as_it_was(kind):
    model = kind(value=2)
    assert model.scaled(3) is model.scaled(3)
    assert kind is Request or model.shifted(1) == 3
    with warnings.catch_warnings(action="error"):
        assert model.model_dump() == dict(model) == {"value": 2}
        assert pydantic.TypeAdapter(kind | int).dump_json(model) == b'{"value":2}'
    assert model == kind(value=2) == pickle.loads(pickle.dumps(model))
    for deep in False, True:
        assert model.model_copy(update={"value": 5}, deep=deep).scaled(3).label == 15
