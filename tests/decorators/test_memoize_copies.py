"""By default, no caller can change what another gets."""

import collections
import copy
import dataclasses
import json
import pickle
import threading
import types
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Background, Gate, Thing, await_waiters

from cachecore import memoize, register_type


@dataclasses.dataclass
class Record:
    value: object


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


Pair = collections.namedtuple("Pair", "value other")
WRAPPERS = [
    lambda inner: [inner, 1],
    lambda inner: (inner, 1),
    lambda inner: {"value": inner},
    lambda inner: Pair(inner, inner),
    lambda inner: collections.OrderedDict(value=inner),
    lambda inner: collections.defaultdict(list, value=inner),
    lambda inner: collections.deque([inner]),
    lambda inner: types.SimpleNamespace(value=inner),
    lambda inner: types.MappingProxyType({"value": inner}),
    Record,
    Slotted,
    Frozen,
]
LEAVES = [list, set, dict, bytearray, int, lambda: list(range(1001)), lambda: [[0]] * 600]


def spoil(value):
    """Writes to all in it that lets itself be written to."""
    if hasattr(value, "value"):
        members = [value.value]
    elif isinstance(value, collections.abc.Mapping):
        members = list(value.values())
    else:
        members = list(value) if isinstance(value, collections.abc.Iterable) else []
    for member in members[:2]:
        spoil(member)
    for write in "append(1)", "add(1)", "update(value=-1)", "__setattr__('value', -1)":
        try:
            eval(f"value.{write}", {"value": value})
        except (TypeError, AttributeError):
            continue


@pytest.mark.parametrize("copy", [None, True])
@given(st.sampled_from(LEAVES), st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_nothing_that_a_caller_or_the_function_writes_reaches_the_next(copy, leaf, wrappers):
    def make():
        value = leaf()
        for wrap in wrappers:
            value = wrap(value)
        return value

    returned = make()
    cached = memoize(copy=copy)(lambda: returned)
    for _ in range(2):
        result = cached()
        assert result == make()
        spoil(result)
        spoil(returned)
    assert (cached(), cached.stats().misses) == (make(), 1)


def test_what_cannot_change_is_shared():
    proxy = types.MappingProxyType({"a": 1})
    for result in (1, ("a",)), Pair(1, 2), Frozen((1,)), frozenset([1]), proxy, Frozen(np.ones(1)):
        cached = memoize(lambda result=result: result)
        assert cached() is cached()
    assert not cached().value.flags.writeable


def test_an_array_in_a_copy_is_shared_read_only():
    cached = memoize(lambda: Record({"x": np.zeros(2)}))
    first, second = cached(), cached()
    assert first.value is not second.value and first.value["x"] is second.value["x"]
    assert not first.value["x"].flags.writeable


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: (array,)])
@pytest.mark.parametrize(("name", "value"), [("shape", (2, 2)), ("dtype", np.int64)])
def test_an_array_whose_layout_was_assigned_to_is_not_served(wrap, name, value):
    cached = memoize(lambda: wrap(np.ones(4)))
    result = cached()
    setattr(result if isinstance(result, np.ndarray) else result[0], name, value)
    assert repr(cached()) == repr(cached()) == repr(wrap(np.ones(4)))
    assert (cached.stats().hits, cached.stats().misses) == (1, 2)


LARGE = {
    list: (list(range(1001)), "append(0) sort() pop() clear() __iadd__([]) __setitem__(0,0)"),
    dict: (dict.fromkeys(range(1001)), "pop(0) update() __ior__({}) setdefault(0) __delitem__(0)"),
    set: (set(range(1001)), "add(0) discard(0) __isub__(set()) clear() __init__()"),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_container_is_shared_read_only(kind):
    plain, writes = LARGE[kind]
    cached = memoize(lambda: plain)
    result = cached()
    assert result is cached() and isinstance(result, kind)
    for write in writes.split():
        with pytest.raises(TypeError, match=rf"{kind.__name__} is read-only.*copy=True"):
            eval(f"result.{write}", {"result": result})
    twins = [result.copy(), copy.copy(result), copy.deepcopy(result), type(result)(result)]
    for twin in *twins, pickle.loads(pickle.dumps(result)), memoize(copy=True)(cached)():
        assert type(twin) is kind and twin == plain == result
    assert repr(result) == repr(plain) and b"cachecore" not in pickle.dumps(result)
    size = memoize(len)
    assert size(result) == size(plain) and size.stats().hits == 1


def test_items_are_counted_in_all():
    small, large = (
        memoize(lambda: [[0] * 99] * 9),
        memoize(lambda: {"a": [[n] for n in range(600)]}),
    )
    assert type(small()) is list and type(memoize(lambda: [0] * 1000)()) is list
    assert large() is large() and json.loads(json.dumps(large())) == large()
    with pytest.raises(TypeError, match="read-only"):
        large()["a"][0].append(1)


def test_only_the_large_part_of_what_has_to_be_copied_is_read_only():
    cached = memoize(lambda: {"words": Record(list(range(2000))), "tags": ["a"]})
    first, second = cached(), cached()
    first["tags"].append("b")
    assert first["words"] is not second["words"] and first["words"].value is second["words"].value
    assert second["tags"] == ["a"]


def test_what_cannot_be_copied_faithfully_is_shared_whole():
    @dataclasses.dataclass
    class Connected:
        rows: list

        def __post_init__(self):
            self.lock = threading.Lock()

    @dataclasses.dataclass
    class Closing:
        rows: list

        def __del__(self):
            self.rows.clear()

    for result in Connected([1]), Closing([1]), Thing([1]):
        for option in None, True, False:
            assert memoize(copy=option)(lambda result=result: [result])()[0] is result
    argument, first = Connected([1]), memoize(lambda records: records[0])
    argument.lock = None
    assert first([argument]) is argument and first.stats().entries == 0


@pytest.mark.parametrize("option", [None, False])
@pytest.mark.parametrize(
    ("keep", "read"),
    [
        (Thing, lambda kept: kept.label),
        (lambda data: Thing({"part": data[:]}), lambda kept: kept.label["part"]),
        (lambda data: lambda: data, lambda kept: kept()),
    ],
)
def test_an_object_that_keeps_its_argument_is_served_until_that_changes(option, keep, read):
    data, cached = np.zeros(2), memoize(copy=option)(keep)
    first = cached(data)
    assert cached(np.zeros(2)) is first
    data += 1
    assert read(cached(np.zeros(2))).tolist() == [0, 0]


def test_those_who_waited_get_copies_of_their_own():
    gate = Gate()
    cached = memoize(lambda: gate.pass_through([1]))
    calls = [Background(cached) for _ in range(3)]
    await_waiters(2)
    gate.open()
    results = [call.result() for call in calls]
    assert results == [[1]] * 3 and len(set(map(id, results))) == 3


def test_each_item_of_a_batch_is_a_copy_of_its_own():
    cached = memoize(batched=True)(lambda words: [[word] for word in words])
    first, second = cached(["a", "a"])
    first.append(1)
    assert second == ["a"] and cached(["a"]) == [["a"]]


def test_copying_that_costs_more_than_building_gets_one_warning():
    class Heavy:
        pass

    register_type(Heavy, copy=lambda heavy: threading.Event().wait(0.02) or Heavy())
    cached = memoize(Heavy)
    with warnings.catch_warnings(record=True, action="always") as caught:
        while not caught:
            cached()
        cached()
    assert len(caught) == 1 and "copy=False" in str(caught[0].message)


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda: {"a": 1}.keys(), "dict_keys that works only once"), (lambda: bytes(2000), "larger")],
)
def test_a_result_that_is_not_stored_leaves_a_trace(function, reason, caplog):
    cached = memoize(max_bytes=1000)(function)
    with caplog.at_level("INFO", "cachecore"):
        assert cached() == cached()
    [record] = caplog.records
    assert reason in record.getMessage() and cached.stats().uncached == 2


@pytest.mark.parametrize("base", [dict, collections.UserDict])
def test_a_container_that_writes_through_is_shared_whole(base):
    class Settings(base):
        def __setitem__(self, name, value):
            super().__setitem__(name, value)
            self.save(dict(self))

    saved, settings = [], Settings()
    settings.save = saved.append
    cached = memoize(lambda: settings)
    cached()["a"], cached()["b"] = 1, 2
    assert saved[-1] == {"a": 1, "b": 2}


@pytest.mark.parametrize("copy", [None, True])
def test_an_ordered_dict_keeps_its_attributes(copy):
    weights = collections.OrderedDict(w=[1])
    weights.versions = {"w": 2}
    cached = memoize(copy=copy)(lambda: weights)
    cached().versions.clear()
    assert (cached(), cached().versions) == (weights, {"w": 2})


def test_a_record_that_compares_by_identity_stays_itself():
    @dataclasses.dataclass(eq=False)
    class Node:
        name: str

    a, b = Node("a"), Node("b")
    path = memoize(lambda start: [start, b])
    assert path(a) == path(a) == [a, b] and path.stats().hits == 1


def test_a_tree_of_arrays_stays_plain_unless_it_is_huge():
    cached = memoize(lambda layers: {n: {"w": np.ones(1), "b": np.ones(1)} for n in range(layers)})
    for _ in range(2):
        tree = cached(500)
        assert type(tree) is type(tree.pop(0)) is dict
    assert cached(7000) is cached(7000)
