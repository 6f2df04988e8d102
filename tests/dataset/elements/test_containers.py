"""Subclasses, other mappings, and shared, cyclic or deep structures, as elements."""

import array
import collections
import dataclasses
import multiprocessing
import threading
import types
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from dataset.elements.element_support import COPIERS, batch_of, padded, rows_of
from dataset.pipeline_support import pulls

from cachecore import register_type
from cachecore.data import Dataset
from cachecore.errors import DataLossError, InvalidArgumentError


class Namespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("frozen")

    def __copy__(self):
        return self


class Converting(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, np.asarray(value))


class Indexed(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.index = dict(items)

    def __getitem__(self, key):
        return self.index[key]

    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        self.index[key] = value


class Tally(collections.defaultdict):
    def __init__(self, **items):
        super().__init__(list, items)


class Sourced(collections.OrderedDict):
    __slots__ = ("history",)

    def __init__(self, *, x):
        super().__init__(x=x)
        self.history = ["read"]


class ReadOnly(Mapping):
    def __init__(self, **items):
        self._items = items

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Labelled(collections.namedtuple("Labelled", "x")):
    pass


class Varargs(tuple):
    def __new__(cls, *items):
        return super().__new__(cls, items)


class Row(list):
    pass


class Signal(np.ndarray):
    pass


DICTS = [
    *(Namespace, Mirrored, Dotted, Frozen, Converting, Indexed, Tally, Sourced),
    *(collections.OrderedDict, collections.Counter),
]
MAPPINGS = [
    collections.UserDict,
    ReadOnly,
    lambda **items: types.MappingProxyType(items),
    lambda **items: collections.ChainMap({}, items),
]


@pytest.mark.parametrize("kind", DICTS)
def test_dict_subclass_keeps_its_type_through_batch_and_unbatch(kind):
    elements = [kind(x=np.array([1])), kind(x=np.array([2]))]
    batch = batch_of(*elements)
    assert type(batch) is kind and batch["x"].tolist() == [[1], [2]]
    for rows in (elements, rows_of(batch), Dataset.from_tensors(batch).unbatch()):
        assert [(type(row), row["x"].tolist()) for row in rows] == [(kind, [1]), (kind, [2])]


@pytest.mark.parametrize("kind", [Namespace, Mirrored, Dotted])
def test_attributes_that_are_items_show_the_new_items(kind):
    batch = batch_of(kind(x=1), kind(x=2))
    assert batch.x is batch["x"]
    assert [row.x for row in rows_of(batch)] == [1, 2]


def test_other_attributes_are_kept_and_not_shared():
    labelled = Labelled(np.arange(2))
    labelled.history = ["read"]
    for value in (labelled, Sourced(x=np.arange(2))):
        first, second = rows_of(value)
        first.history.append("changed")
        assert second.history == value.history == ["read"]
    assert batch_of(Tally(x=1)).default_factory is list


@pytest.mark.parametrize("make", MAPPINGS)
def test_other_mappings_batch_pad_and_slice_as_dicts(make):
    batch = batch_of(make(x=1, inner=make(y="a")), {"inner": make(y="b"), "x": 2})
    assert type(batch) is type(batch["inner"]) is dict
    assert (batch["x"].tolist(), batch["inner"]["y"].tolist()) == ([1, 2], ["a", "b"])
    assert padded(make(x=[1]), make(x=[2, 3]))["x"].tolist() == [[1, 0], [2, 3]]
    options = {"padded_shapes": make(x=[2]), "padding_values": make(x="-")}
    assert padded(make(x=["a"]), **options)["x"].tolist() == [["a", "-"]]
    assert rows_of(make(x=[1, 2])) == [{"x": 1}, {"x": 2}]
    assert pulls(Dataset.from_iterable([make(x=[1, 2])]).unbatch()) == [{"x": 1}, {"x": 2}]
    assert pulls(Dataset.from_generator(lambda: [make(x=1)], {"x": np.int8})) == [{"x": 1}]


@pytest.mark.parametrize("make", MAPPINGS)
def test_mappings_that_make_no_dict_of_arrays_stay_whole(make):
    first = make(x=[1])
    for other in (make(y=[2]), make(x=[2, 3]), None):
        batch = batch_of(first, other)
        assert batch.dtype == object and list(batch) == [first, other]
        assert type(batch[0]) is type(first)
    with pytest.raises(DataLossError):
        padded(first, make(x=[2, 3]), padded_shapes={"x": [1]})
    with pytest.raises(InvalidArgumentError, match=r"element 1 is a mapping with keys \['x'\]"):
        batch_of({"y": 1}, first)


@pytest.mark.parametrize("make", [*MAPPINGS, Namespace])
def test_mapping_around_a_reused_buffer_batches_each_state(make):
    element = make(x=np.zeros(1))

    def fill(x):
        element["x"][0] = x
        return element

    source = Dataset.range(2)
    filled = source.map(fill)
    for dataset in (filled.batch(2), filled.padded_batch(2), source.map_and_batch(fill, 2)):
        assert [batch["x"].tolist() for batch in dataset] == [[[0], [1]]]


def boxed(value):
    box = np.empty(1, object)
    box[0] = value
    return box


def with_object_field(value):
    records = np.empty(1, [("field", object)])
    records["field"][0] = value
    return records


# How to make a value around the list `[0]`, and how to find what stands for that list in it.
HOLDERS = {
    "list subclass": (Row, lambda value: value),
    "tuple subclass": (lambda x: Varargs(1, x), lambda value: value[1]),
    "named tuple": (Labelled, lambda value: value.x),
    "frozen dict": (lambda x: Frozen(x=x), lambda value: value["x"]),
    "namespace": (lambda x: Namespace(x=x), lambda value: value.x),
    "UserDict": (lambda x: collections.UserDict(x=x), lambda value: value["x"]),
    "UserList": (collections.UserList, lambda value: value),
    "ChainMap": (lambda x: collections.ChainMap({"x": x}), lambda value: value["x"]),
    "proxy": (lambda x: types.MappingProxyType({"x": x}), lambda value: value["x"]),
    "deque": (lambda x: collections.deque([x], 3), lambda value: value[0]),
    "bytearray": (bytearray, lambda value: value),
    "array.array": (lambda x: array.array("i", x), lambda value: value),
    "memoryview": (lambda x: memoryview(array.array("i", x)), lambda value: value),
    "array subclass": (lambda x: np.array(x).view(Signal), lambda value: value),
    "masked array": (np.ma.array, lambda value: value),
    "view": (lambda x: np.array(x * 4)[::-4], lambda value: value),
    "record": (lambda x: np.rec.array([(*x, 1.0)])[0], lambda value: value),
    "object array": (boxed, lambda value: value[0]),
    "object field": (with_object_field, lambda value: value["field"][0]),
    "row with an object": (lambda x: with_object_field(x)[0], lambda value: value["field"]),
}


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_writing_to_an_element_changes_no_other(copier, holder):
    make, find = HOLDERS[holder]
    value = make([0])
    dataset = COPIERS[copier](value)
    [first], [second] = dataset, dataset
    find(first)[0] = 7
    [third] = dataset
    assert type(first) is type(value)
    assert [find(each)[0] for each in (first, second, third, value)] == [7, 0, 0, 0]


@pytest.mark.parametrize("holder", ["object array", "object field", "UserDict", "deque"])
def test_sources_copy_what_is_within_a_leaf(holder):
    make, find = HOLDERS[holder]
    value = make([0])
    single = Dataset.from_tensors(value)
    sliced = Dataset.from_tensor_slices([{"x": value}])
    [row] = Dataset.from_iterable([value]).batch(1).unbatch()
    [converted] = Dataset.from_generator(lambda: [boxed(value)], object)
    find(value)[0] = 7
    [first], [second] = single, sliced
    assert [find(each)[0] for each in (first, second["x"], row, converted[0])] == [0] * 4


@pytest.mark.parametrize("wrap", [np.rec.array, np.ma.array])
def test_row_of_a_structured_array_is_no_view_of_it(wrap):
    dataset = Dataset.from_tensor_slices(wrap(np.zeros(1, [("a", int), ("b", float)])))
    for _ in range(2):
        [row] = dataset
        assert row["a"] == 0
        row["a"] = 7


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_array_that_occurs_twice_gives_two_arrays(copier, kind):
    tokens = np.zeros(1)
    [element] = COPIERS[copier](kind(inputs=tokens, labels=tokens))
    element["labels"][0] = -100
    assert element["inputs"][0] == 0


@pytest.mark.parametrize("copier", COPIERS)
def test_cyclic_deep_and_shared_structures_are_copied(copier):
    ring = {"values": np.zeros(1)}
    ring["next"] = [ring]
    [copy] = COPIERS[copier](ring)
    assert copy["next"][0] is copy and copy["values"] is not ring["values"]

    doubled = bottom = [0]
    for _ in range(5_000):
        doubled = [doubled, doubled]
    [copy] = COPIERS[copier](doubled)
    for _ in range(5_000):
        copy = copy[1]
    is_copy = copy == bottom and copy is not bottom
    assert is_copy


@pytest.mark.parametrize(
    "output", [lambda x: x, lambda x: x[:], lambda x: (1, x), lambda x: {"x": [x[::-1]]}]
)
def test_output_of_scan_does_not_follow_its_state(output):
    def add(total, x):
        total += x
        return total, output(total)

    outputs = list(Dataset.range(1, 4).scan(np.zeros(1), add))
    assert repr(outputs) == repr([output(np.array([total])) for total in (1.0, 3.0, 6.0)])


@pytest.mark.parametrize("output", [lambda x: x, lambda x: x[:], lambda x: {"x": (x,)}])
def test_first_pass_of_cache_hands_out_copies_too(output):
    buffer = np.zeros(1)
    dataset = Dataset.range(3).map(lambda x: output(np.add(x, 0.0, out=buffer))).cache()
    for _ in range(2):
        assert repr(list(dataset)) == repr([output(np.array([x])) for x in (0.0, 1.0, 2.0)])


BUFFER = np.zeros(1)


def fill_buffer(x):
    BUFFER[0] = x
    return BUFFER


def test_function_in_another_process_may_reuse_its_buffer():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        dataset = Dataset.range(4).map(fill_buffer, 1, executor=pool, chunk_size=4)
        assert pulls(dataset) == [[0], [1], [2], [3]]


def test_fill_value_of_masked_arrays_is_kept_and_not_shared():
    values = np.ma.array([1, 2], dtype=np.uint8, mask=[True, False], fill_value=9)
    dataset = Dataset.from_tensors(values)
    next(iter(dataset)).fill_value = 5
    [batch] = dataset.repeat(2).batch(2)
    assert batch.filled().tolist() == [[9, 2]] * 2


def test_program_can_talk_to_its_generator_through_args():
    def serve(queue, control):
        while not control.stop:
            yield queue.popleft()

    queue, control = collections.deque([1]), types.SimpleNamespace(stop=False)
    iterator = iter(Dataset.from_generator(serve, args=(queue, control)))
    assert next(iterator) == 1
    queue.extend([2, 3])
    assert next(iterator) == 2
    control.stop = True
    assert list(iterator) == []


@pytest.mark.parametrize("copier", COPIERS)
def test_own_classes_are_shared_until_they_are_registered(copier):
    class Sample:
        def __init__(self, values):
            self.values, self.lock = values, threading.Lock()

    sample = Sample([0])
    assert next(iter(COPIERS[copier](sample))) is sample
    register_type(Sample, copy=lambda value: Sample(value.values.copy()))
    [copy], batch = COPIERS[copier](sample), batch_of(sample)
    sample.values[0] = 7
    assert copy.values == batch[0].values == [0]


def test_registered_copy_wins_over_ours():
    class Vocabulary(dict):
        pass

    register_type(Vocabulary, copy=lambda value: value)
    shared = Vocabulary(a=1)
    assert next(iter(COPIERS["cache"]([shared])))[0] is shared


def test_unique_compares_a_registered_class_by_its_key():
    @dataclasses.dataclass
    class Page:
        address: str
        visits: int

    register_type(Page, key=lambda page: page.address)
    pages = [Page("a", 1), Page("a", 2), "a", Page("b", 1)]
    assert list(Dataset.from_iterable(pages).unique()) == [pages[0], *pages[2:]]


def test_unique_refuses_a_named_tuple_whose_attributes_it_would_miss():
    plain, marked = Labelled(1), Labelled(1)
    marked.source = "b"
    assert pulls(Dataset.from_iterable([plain, marked]).unique()) == [plain, InvalidArgumentError]
