"""Stored results: their protection, weight and expiry."""

import collections
import dataclasses
import random
import threading

import numpy as np
import pytest
from support import Thing

from cachecore import memoize

Pair = collections.namedtuple("Pair", "left right")


def test_arrays_come_back_read_only_also_inside_containers():
    other = Thing()
    result = memoize(
        lambda: {"a": [Pair(np.zeros(2), other)], "b": (np.ones((2, 2), order="F"),)}
    )()
    for array in result["a"][0].left, result["b"][0]:
        with pytest.raises(ValueError, match="read-only"):
            array += 5
        with pytest.raises(ValueError):
            array.setflags(write=True)
    assert result["a"][0].right is other
    assert result["b"][0].flags.f_contiguous


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[:2], lambda x: x[0]])
def test_an_argument_is_neither_frozen_nor_shared(part):
    argument, cached = np.zeros(3, "f8,f8"), memoize(part)
    cached(argument)
    argument["f0"] = 7
    assert not np.any(cached(np.zeros(3, "f8,f8"))["f0"])


def test_a_global_array_is_not_frozen():
    table = np.zeros(2)
    cached = memoize(lambda: table)
    cached()
    table += 1
    assert cached().tolist() == [0, 0]


def test_a_list_that_was_an_argument_is_not_shared():
    argument, cached = [[1], bytearray(1)], memoize(lambda x: tuple(x))
    cached(argument)
    argument[0].append(2)
    argument[1][0] = 9
    assert cached([[1], bytearray(1)]) == ([1], bytearray(1))


def test_without_copies_other_results_keep_their_identity():
    registry = [Thing()]
    registry.append(registry)
    assert memoize(copy=False)(lambda: registry)() is registry


@pytest.mark.parametrize(("mask", "items"), [([True, False], [None, 2]), (np.ma.nomask, [1, 2])])
def test_a_masked_result_keeps_a_mask_that_cannot_change(mask, items):
    result = memoize(lambda: np.ma.masked_array([1, 2], mask))()
    with pytest.raises(ValueError):
        result[1] = np.ma.masked
    assert result.tolist() == items


def test_a_read_only_file_mapping_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(2))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    assert memoize(lambda: mapped)() is mapped


@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: [array]])
def test_copies_are_writable_and_independent(wrap):
    cached = memoize(copy=True)(lambda: wrap(np.zeros((1, 1))))
    for _ in range(3):
        result = cached()
        result[0] += 5
        assert np.sum(result) == 5
    assert cached.stats().misses == 1
    assert memoize(copy=True)(str)(1) == "1"


@pytest.mark.parametrize("view", [iter, dict.keys, lambda d: (key for key in d)])
def test_a_result_that_works_once_or_looks_into_an_argument_is_not_stored(view):
    cached, argument = memoize(lambda d: (view(d),)), {"a": 1}
    assert list(cached(argument)[0]) == ["a"]
    argument.clear()
    assert (list(cached({"a": 1})[0]), cached.stats().entries) == (["a"], 0)


def test_arrays_inside_an_array_of_objects_are_protected_too():
    def ragged(x):
        return np.array([x[:1], x], object)

    argument, cached = np.zeros(2), memoize(ragged)
    cached(argument)
    argument += 1
    result = cached(np.zeros(2))
    assert [part.tolist() for part in result] == [[0], [0, 0]]
    assert not result.flags.writeable and not result[1].flags.writeable


def test_an_array_of_objects_may_contain_itself_and_stays_read_only():
    loop = np.empty(2, object)
    loop[0], loop[1] = loop, [1, 2]
    result = memoize(lambda: loop)()
    assert result[0] is result and result[1] == [1, 2]
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.setflags(write=True)


def test_objects_in_the_fields_of_an_array_are_not_stored():
    argument, cached = [1], memoize(lambda items: np.array([(1, items)], "i4,O"))
    cached(argument)
    argument.append(2)
    assert cached([1])["f1"][0] == [1]


@pytest.mark.parametrize("copy", [False, True])
def test_masked_scalars_come_back_as_they_are(copy):
    table = np.ma.masked_array([(1, 2)], [(True, False)], "i4,i4")
    assert memoize(copy=copy)(lambda: [np.ma.masked, np.zeros(1)])()[0] is np.ma.masked
    assert memoize(copy=copy)(lambda: table[0])().tolist() == (None, 2)


def test_a_container_with_attributes_keeps_them():
    class Batch(dict):
        pass

    batch = Batch(x=np.zeros(1))
    batch.lock, batch.weights = threading.Lock(), np.ones(1)
    result = memoize(lambda: batch)()
    assert (type(result), result.lock, result.weights.flags.writeable) == (Batch, batch.lock, False)


def test_a_broadcast_result_is_not_expanded():
    row = np.arange(300_000.0)
    result = memoize(lambda: np.broadcast_to(row, (300_000, 300_000)))()
    row[5] = -1
    assert (result.shape, result[7, 5]) == ((300_000, 300_000), 5)


def test_the_byte_bound_holds_after_every_call():
    cached = memoize(None, max_bytes=100_000)(lambda size: np.zeros(size, "u1"))
    sizes = random.Random(0)
    for _ in range(2000):
        size = sizes.choice([10, 1000, 20_000, 95_000]) + sizes.randrange(5)
        result = cached(size)
        assert size <= cached.stats().bytes <= 100_000
        if sizes.random() < 0.5:
            assert cached(size) is result
    assert cached.stats().evictions > 0


def test_a_result_above_the_bound_is_returned_uncached_and_evicts_nothing():
    cached = memoize(max_bytes=10_000)(lambda size: np.zeros(size, "u1"))
    small = cached(10)
    assert cached(20_000) is not cached(20_000)
    assert (cached(10) is small, cached.stats().entries) == (True, 1)


@dataclasses.dataclass
class Model:
    weights: object


class Chatty(Model):
    def nbytes(self):
        return "a method"


class Tensor:
    nbytes = 10**6


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytes(10**6),
        lambda: [np.zeros(10**6, "u1")] * 3,
        lambda: Model(np.zeros(10**6, "u1")[:1]),
        lambda: np.array([bytes(10**6), None], object),
        lambda: {"x" * 10**6: 1},
        lambda: Model(memoryview(bytes(10**6))[:1]),
        Tensor,
        lambda: (lambda array: lambda: array)(np.zeros(10**6, "u1")),
        lambda: Chatty(bytes(10**6)),
    ],
)
def test_what_a_result_keeps_alive_is_weighed_once(make):
    cached = memoize(max_bytes=10**9, copy=False)(lambda: make())
    cached()
    assert 10**6 < cached.stats().bytes < 10**6 + 5000


def test_a_torch_view_weighs_what_its_storage_does():
    torch = pytest.importorskip("torch")
    shared = memoize(max_bytes=5 * 10**6, copy=False)
    cached = shared(lambda: (torch.ones(10**6)[:1], torch.eye(2).to_sparse()))
    cached()
    assert cached.stats().bytes > 4 * 10**6
    rows = shared(lambda: torch.ones(1000, 1000).unbind())
    assert rows() is rows()


def test_keys_are_weighed_too():
    cached = memoize(max_bytes=10**9)(len)
    cached("x" * 10**6)
    assert cached.stats().bytes > 10**6


def test_a_result_expires_from_when_it_was_stored_however_often_it_is_hit(clock):
    cached = memoize(ttl=50)(Thing)
    cached("never asked for again")
    first = cached("a")
    for _ in range(7):
        clock.advance(7)
        assert cached("a") is first
    clock.advance(2)
    assert cached("a") is not first
    assert cached.stats().evictions >= 2
