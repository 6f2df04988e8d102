import array
import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import gc
import io
import pathlib
import threading
import time
import types
import typing
import weakref
import zoneinfo

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_refused, numbered
from support import run_script

from cachecore import memoize


def tagged(value, tag):
    value.tag = tag
    return value


def test_containers_count_by_all_that_they_show():
    def make():
        return [
            *(collections.defaultdict(kind, a=1) for kind in (int, list, None)),
            collections.defaultdict(int, a=1.0),
            *(collections.Counter(text) for text in ("ab", "ba", "abb")),
            collections.Counter(a=1, b=1, c=0),
            *(collections.deque([1], size) for size in (None, 1, 2)),
            *(collections.ChainMap(*maps) for maps in ([{1: 2}], [{1: 2}, {}], [{1: 2}, {1: 3}])),
            *(collections.UserDict(a=value) for value in (1, True)),
            *(collections.UserList([value]) for value in (0.0, -0.0)),
            *(types.SimpleNamespace(**{name: 1}) for name in "ab"),
            *(types.MappingProxyType({1: value}) for value in (1, [1])),
            *(array.array(code, [0]) for code in "iIf"),
            array.array("i", [1]),
        ]

    assert_keyed_apart(make)


@pytest.mark.parametrize(
    "base", [dict, list, set, tuple, frozenset, bytearray, str, bytes, int, float, complex]
)
def test_the_attributes_and_slots_of_a_subclass_count(base):
    kinds = [type("WithDict", (base,), {})]
    if base not in (tuple, bytes, int):
        kinds.append(type("WithSlots", (base,), {"__slots__": ("tag",)}))
    assert_keyed_apart(
        lambda: (
            [base(), *(kind() for kind in kinds)]
            + [tagged(kind(), tag) for kind in kinds for tag in ("m", "ft", np.zeros(1))]
        )
    )


def test_a_subclass_is_read_past_its_own_methods():
    class Secretive(dict):
        def __iter__(self):
            return iter(())

        items = keys = values = __iter__

    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    assert_keyed_apart(
        lambda: [kind(a=value) for kind in (Secretive, Attributes) for value in "xy"]
    )


def test_dates_count_by_zone_and_fold():
    london, hour = zoneinfo.ZoneInfo("Europe/London"), datetime.timedelta(hours=1)

    def make():
        zones = [None, london, datetime.UTC, datetime.timezone(hour), datetime.timezone(hour, "A")]
        night = datetime.datetime(2025, 10, 26, 1, 30)
        return [
            *(night.replace(tzinfo=zone, fold=fold) for zone in zones for fold in (0, 1)),
            *(datetime.time(1, 30, tzinfo=zone, fold=fold) for zone in zones for fold in (0, 1)),
            night.replace(tzinfo=datetime.UTC).astimezone(datetime.timezone(2 * hour)),
            *zones[1:],
            night.date(),
            *(time.struct_time((*night.timetuple(), name, 0)) for name in ("GMT", "UTC")),
        ]

    assert_keyed_apart(make)


def test_dates_in_an_unhashable_zone_are_keyed():
    tz = pytest.importorskip("dateutil.tz")
    assert_keyed_apart(
        lambda: [
            datetime.datetime(2025, 10, 26, 1, 30, tzinfo=zone, fold=fold)
            for zone in (tz.tzlocal(), tz.tzoffset("A", 60), tz.tzoffset("B", 60), tz.UTC)
            for fold in (0, 1)
        ]
    )


def test_numbers_and_paths_that_only_compare_equal_are_apart():
    texts = ("1", "1.0", "1.00", "0", "-0", "1E+1", "10", "NaN", "NaN7", "sNaN")
    assert_keyed_apart(
        lambda: [
            *map(decimal.Decimal, texts),
            fractions.Fraction(1),
            *map(pathlib.PureWindowsPath, "aA"),
        ]
    )


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object
    note: str = dataclasses.field(default="", compare=False)

    @functools.cached_property
    def doubled(self):
        return 2 * self.value


@dataclasses.dataclass(slots=True)
class Open:
    value: object


def test_a_dataclass_goes_by_all_its_fields_exactly():
    values = (1, 1.0, True, (1,), [1], np.ones(1), np.zeros(1), Frozen(1), Open(1))
    assert_keyed_apart(lambda: [kind(copy.copy(one)) for kind in (Frozen, Open) for one in values])
    read = Frozen(1)
    assert read.doubled == 2
    assert_one_entry(Frozen(1), read)
    assert_keyed_apart(lambda: [Frozen(1, "a"), Frozen(1, "b")])


def test_a_change_inside_a_dataclass_is_seen():
    total, record = memoize(lambda record: record.value.sum()), Frozen(np.zeros(2))
    assert total(record) == 0
    record.value[:] = 1
    assert total(record) == 2


def test_a_stream_in_a_field_goes_by_identity_and_an_iterator_is_refused():
    first, second, cached = io.StringIO(), io.StringIO(), numbered()
    assert [cached(Frozen((one, 1))) for one in (first, second, first)] == [0, 1, 0]
    assert cached(Frozen((first, 1.0))) == 2
    first = iter([])
    assert_refused(Frozen(first), "Frozen that holds a list_iterator")
    assert_refused(Open([first]), "Open that holds a list_iterator")


def test_a_dataclass_with_an_equality_of_its_own_is_matched_by_its_fields_too():
    @dataclasses.dataclass(eq=False)
    class ByIdentity:
        value: int

    @dataclasses.dataclass
    class ByParity:
        value: int

        def __eq__(self, other):
            return self.value % 2 == other.value % 2

    one, cached = ByIdentity(1), numbered()
    assert [cached(value) for value in (one, ByIdentity(1), one)] == [0, 1, 0]
    one.value = 2
    assert cached(one) == 2
    assert_keyed_apart(lambda: [ByParity(1), ByParity(3)])


def test_records_may_be_nested_to_any_depth():
    def chain(kind, end):
        return functools.reduce(lambda inner, _: kind(inner), range(5000), end)

    assert_keyed_apart(lambda: [chain(kind, end) for kind in (Frozen, Open) for end in (0, 1)])


@dataclasses.dataclass
class Node:
    name: object
    following: object = ()
    rank: int = dataclasses.field(init=False)

    def __hash__(self):
        return hash(self.name)


@pytest.mark.parametrize("holder", [list, frozenset])
def test_a_key_does_not_follow_each_path_through_a_graph(holder):
    nodes = []
    for name in range(26):
        nodes.append(Node(name, holder(nodes[-2:])))
    cached = memoize(max_bytes=10**5)(lambda node: node.name)
    assert [cached(node) for node in nodes[-2:] * 2] == [24, 25] * 2
    assert cached.stats().hits == 2


def test_records_with_a_hash_of_their_own_go_by_their_fields_however_many():
    assert_keyed_apart(
        lambda: [
            [*map(Node, range(2000)), Node(0, [Node(1, np.full(2, fill))])] for fill in (0, 0.0)
        ]
    )


def test_a_field_may_be_unset():
    ranked = Node(1)
    ranked.rank = 0
    assert_keyed_apart(lambda: [Node(1), Node(2), ranked])


def test_a_proxy_may_show_a_mapping_that_has_no_copy_method():
    class Single(collections.abc.Mapping):
        def __init__(self, item):
            self.item = item

        def __getitem__(self, name):
            return {"a": self.item}[name]

        def __iter__(self):
            return iter("a")

        def __len__(self):
            return 1

    assert_keyed_apart(lambda: [types.MappingProxyType(Single(item)) for item in (1, 2)])


def test_a_class_needs_no_module():
    kinds = eval("type('Plain', (), {}), type('Rows', (list,), {})", {})
    values = [kind() for kind in kinds]
    assert memoize(copy=True, max_bytes=10**6)(lambda values: values)(values) == values


def test_members_of_an_enum_are_one_entry_whatever_is_noted_on_them():
    class Size(tuple, enum.Enum):
        SMALL = (1, 2)

    cached = numbered()
    assert cached(Size.SMALL) == cached(tagged(Size.SMALL, 1))
    assert memoize(copy=True)(lambda: [Size.SMALL])()[0] is Size.SMALL


class Items(tuple):
    def __new__(cls, *items):
        return super().__new__(cls, items)


class Named(list):
    __slots__ = ("name",)

    def __init__(self, name, items):
        super().__init__(items)
        self.name = name


class Sealed(dict):
    def __setitem__(self, name, value):
        raise TypeError("read-only")

    def __copy__(self):
        return self


class Indexed(dict):
    """Keeps an index of its items, and says how it is copied."""

    def __init__(self, items):
        super().__init__(items)
        self.index = threading.local()
        self.index.owner = id(self)

    def __reduce__(self):
        return type(self), (dict(self),)


def reordered(item):
    mapping = collections.OrderedDict(a=1, b=item)
    mapping.move_to_end("a")
    return mapping


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda item: Items(item, 2, 3),
        lambda item: tagged(Items(1), item),
        lambda item: Named("n", [item, 2]),
        lambda item: Sealed(a=item),
        lambda item: collections.defaultdict(list, a=item),
        lambda item: tagged(collections.Counter(a=item), 1),
        lambda item: collections.deque([item], 5),
        lambda item: time.struct_time((item, *range(8), "GMT", 0)),
        reordered,
    ],
)
def test_a_result_keeps_its_type_and_content(wrap, copies):
    own = np.arange(3)
    cached, same = memoize(copy=copies)(lambda: wrap(own)), numbered()
    cached()
    own += 1
    assert same(cached()) == same(wrap(np.arange(3)))


def test_a_container_that_says_how_it_is_copied_is_copied_so():
    result = memoize(copy=True)(lambda: Indexed({"a": np.zeros(1)}))()
    assert (result.index.owner, result["a"].flags.writeable) == (id(result), True)


def test_a_dict_that_is_its_own_attributes_stays_so():
    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    result = memoize(lambda: Attributes(a=np.zeros(1)))()
    assert result.a is result["a"] and not result.a.flags.writeable


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: (inner,)])
def test_a_result_may_be_nested_to_any_depth(wrap, copies):
    nested = functools.reduce(lambda inner, _: wrap(inner), range(50_000), np.ones(1))
    result = memoize(copy=copies)(lambda: nested)()
    for _ in range(50_000):
        [result] = result
    assert (result.tolist(), result.flags.writeable) == ([1], copies)


def test_what_a_result_holds_twice_or_in_a_cycle_stays_so():
    shared = [np.zeros(1)]
    loop = (shared, shared)
    shared.append(loop)
    result = memoize(copy=True)(lambda: loop)()
    assert result[0] is result[1] is not shared
    assert result[0][1] is result


def test_wrappers_and_records_are_copied_for_each_caller():
    def make():
        return (
            collections.UserDict(a=[1]),
            types.SimpleNamespace(a=[1]),
            array.array("i"),
            Open([1]),
        )

    cached = memoize(copy=True)(make)
    mapping, namespace, numbers, record = cached()
    for items in mapping["a"], namespace.a, numbers, record.value:
        items.append(2)
    assert cached() == make()


@pytest.mark.parametrize(
    ("make", "items_of"),
    [
        (lambda: collections.deque([1]), lambda value: value),
        (lambda: collections.defaultdict(int, a=[1]), lambda value: value["a"]),
        (lambda: collections.UserDict(a=[1]), lambda value: value["a"]),
        (lambda: types.MappingProxyType({"a": [1]}), lambda value: value["a"]),
        (lambda: array.array("i", [1]), lambda value: value),
        (lambda: Open([1]), lambda value: value.value),
        (lambda: Frozen([1]), lambda value: value.value),
    ],
)
@pytest.mark.parametrize("wrap", [list, Open])
def test_changing_an_argument_never_changes_a_result(make, items_of, wrap):
    argument, cached = make(), memoize(lambda value: wrap((value,)))
    cached(argument)
    items_of(argument).append(2)
    assert cached(make()) == wrap((make(),))


def test_what_a_mapping_proxy_shows_is_parted_from_the_result():
    items, first = [1], memoize(lambda mapping: mapping["a"])
    first(types.MappingProxyType({"a": items}))
    items.append(2)
    assert first(types.MappingProxyType({"a": [1]})) == [1]


def test_a_dataclass_that_is_an_exception_keeps_its_arguments():
    @dataclasses.dataclass
    class RejectedError(Exception):
        rows: list

    assert memoize(lambda rows: RejectedError(rows))([1]).args == ([1],)


def test_a_generic_dataclass_is_parted_from_an_argument():
    @dataclasses.dataclass
    class Page(typing.Generic[typing.AnyStr]):
        rows: list

    rows, page_of = [1], memoize(lambda rows: Page(rows))
    page_of(rows)
    rows.append(2)
    assert page_of([1]) == Page([1])


def test_without_copies_a_record_that_has_no_part_in_an_argument_is_returned_itself():
    record, argument = Open(np.zeros(1)), Frozen(1)
    result = memoize(copy=False)(lambda *_: (record, argument))([1], argument)
    assert result[0] is record and result[1] is argument


def test_a_class_that_was_keyed_can_be_freed():
    kinds = [type("Rows", (list,), {}), dataclasses.make_dataclass("Record", [])]
    cached = numbered()
    assert [cached(kind()) for kind in kinds] == [0, 1]
    alive = [weakref.ref(kind) for kind in kinds]
    del kinds, cached
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


def test_no_library_is_imported_to_look_for_its_types():
    source = """
        import collections, datetime, sys
        from cachecore import memoize

        class Frame:
            __module__ = "pandas.core.frame"

        cached = memoize(max_bytes=10**6, copy=True)(lambda value: [value])
        for value in Frame(), collections.deque(), datetime.time():
            cached(value)
        print(sorted({"numpy", "torch", "jax", "pandas", "pyarrow", "PIL"} & set(sys.modules)))
    """
    assert run_script(source) == "[]\n"
