"""How a class is keyed is remembered, and has to follow whatever happens to the class."""

import enum
import gc
import sys
import weakref
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import pytest
from support import on_threads

from cachecore import lru_cache, memoize, register_type
from cachecore._libraries import registry


def counting():
    calls = []

    @memoize(maxsize=None)
    def function(value):
        calls.append(None)
        return len(calls)

    return function


def test_members_of_different_enums_are_different_keys():
    first, second = (enum.Enum("Mode", "FAST EXACT") for _ in range(2))
    function = counting()
    members = [first.FAST, first.EXACT, second.FAST, first.FAST, (first.FAST,), (first.FAST,)]
    assert [function(member) for member in members] == [1, 2, 3, 1, 4, 4]


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum, enum.StrEnum])
def test_an_enum_with_more_members_than_version_tags(base):
    names = [f"m{number}" for number in range(1100)]
    first, second = base("Code", names), base("Code", names)
    function = counting()
    values = [*first, *second, first.m0.value]
    assert [function(value) for value in 2 * values] == 2 * list(range(1, len(values) + 1))


def test_an_enum_with_an_equality_of_its_own_is_matched_by_it():
    class Size(enum.Enum):
        SMALL, LITTLE, LARGE = 1, 2, 10

        def __eq__(self, other):
            return self.value // 10 == other.value // 10

        def __hash__(self):
            return self.value // 10

    function = counting()
    assert [function(size) for size in Size] == [1, 1, 2]


def test_a_class_that_gains_equality_is_matched_by_it():
    class Token:
        pass

    function = counting()
    assert [function(Token()) for _ in range(3)] == [1, 2, 3]
    Token.__eq__, Token.__hash__ = lambda a, b: True, lambda a: 0
    assert [function(Token()) for _ in range(3)] == [4, 4, 4]


def test_a_class_whose_base_loses_its_hash_is_refused():
    class Base:
        pass

    class Token(Base):
        pass

    function, token = counting(), Token()
    assert [function(token) for _ in range(3)] == [1, 1, 1]
    Base.__hash__ = None
    with pytest.raises(TypeError, match="unhashable"):
        function(token)


def test_a_class_that_becomes_an_iterator_is_refused():
    class Token:
        pass

    function, token = counting(), Token()
    assert [function(token) for _ in range(3)] == [1, 1, 1]
    Token.__next__ = lambda self: 0
    with pytest.raises(TypeError, match="without our seeing it"):
        function(token)


def test_a_hash_of_ones_own_still_tells_states_apart():
    class Counter:
        count = 0

        def __hash__(self):
            return self.count

    function, counter = counting(), Counter()
    assert [function(counter) for _ in range(3)] == [1, 1, 1]
    counter.count = 1
    assert function(counter) == 2


@pytest.mark.parametrize("decorate", [lambda cls: cls, dataclass(frozen=True)])
def test_a_registration_overrules_what_was_remembered(decorate):
    @decorate
    class Token:
        size: int = 0

    function, token = counting(), Token()
    assert [function(token) for _ in range(3)] == [1, 1, 1]
    versions = iter(range(2))
    register_type(Token, key=lambda token: next(versions))
    assert [function(token), function(token)] == [2, 3]


def test_a_registration_overrules_what_was_being_worked_out(monkeypatch):
    class Token:
        pass

    class Overtaken(list):
        """Does what two other threads might, while the rules for Token are being found."""

        def __iter__(self):
            earlier = self.copy()
            if not steps:
                steps.append("registered")
                register_type(Token, key=lambda token: 0)
            return iter(earlier)

        def __len__(self):
            if steps == ["registered"]:
                steps.append(function(Token()))
            return super().__len__()

    function, steps = counting(), []
    monkeypatch.setattr(registry, "_registered", Overtaken())
    registry.rules_for(Token)
    assert function(Token()) == function(Token())


def test_a_class_that_changes_all_the_time_keeps_hitting():
    class Token:
        pass

    function, token = counting(), Token()
    for turn in range(1500):  # Python 3.13 stops giving it version tags after 1,000.
        Token.__doc__ = str(turn)
        assert function(token) == 1


def test_thousands_of_classes_are_not_confused():
    function = counting()
    for index in range(1200):
        equal = {"__eq__": lambda a, b: True, "__hash__": lambda a: 0} if index % 3 else {}
        kind = type("Token", (), equal)
        assert (function(kind()) == function(kind()) == function(kind())) == bool(equal)


def test_an_error_from_a_hash_reaches_the_caller():
    class Broken:
        def __eq__(self, other):
            return True

        def __hash__(self):
            raise ZeroDivisionError

    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            counting()(Broken())


def test_the_fields_of_a_record_count_exactly():
    @dataclass(frozen=True)
    class Config:
        rate: object
        note: str = field(default="", compare=False)

    function = counting()
    configs = [Config(1), Config(1.0), Config(1, "other"), Config(Config(1)), Config(Config(1))]
    assert [function(config) for config in configs] == [1, 2, 3, 4, 4]


def test_the_names_of_fields_may_be_of_a_subclass_of_str():
    class Name(str):
        pass

    function, record = counting(), make_dataclass("Record", [Name("size")])
    assert [function(record(size)) for size in (1, 2, 1)] == [1, 2, 1]


def test_sets_of_text_match_by_content_and_type():
    class Name(str):
        pass

    function = counting()
    sets = [
        frozenset(["a", "b"]),
        frozenset(["c", "b", "a"]) - {"c"},
        frozenset([Name("a"), "b"]),
        {"a", "b"},
        frozenset(),
        frozenset([1]),
        frozenset([1.0]),
    ]
    assert [function(each) for each in sets] == [1, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("decorator", [memoize, lru_cache, lru_cache(None)])
class TestEqualCopies:
    def test_each_is_one_hit(self, decorator):
        function = decorator(lambda path, mode: object())
        results = {function(Path("a", "b"), "r") for _ in range(4)}
        assert len(results) == 1 and function.cache_info()[:2] == (3, 1)

    def test_keys_with_one_hash_are_told_apart(self, decorator):
        class Colliding:
            def __init__(self, number):
                self.number = number

            def __hash__(self):
                return 7

            def __eq__(self, other):
                return self.number == other.number

        function = decorator(lambda key: key.number)
        numbers = [0, 1, 2] * 3
        assert [function(Colliding(number)) for number in numbers] == numbers
        assert function.cache_info()[:2] == (6, 3)

    def test_the_cache_may_be_cleared_while_they_are_compared(self, decorator):
        class Clearing:
            def __hash__(self):
                return 7

            def __eq__(self, other):
                function.cache_clear()
                return True

        function = decorator(lambda key: object())
        assert function(Clearing()) is not function(Clearing())
        assert function.cache_info()[:2] == (0, 1)

    def test_threads_count_every_call(self, decorator):
        function = decorator(lambda path: path.name)
        on_threads(4, lambda _: [function(Path(str(number % 9))) for number in range(500)])
        hits, misses, _, size = function.cache_info()
        assert (hits + misses, size) == (2000, 9)


@pytest.mark.parametrize("decorator", [memoize(None), lru_cache(None)])
class TestTheCollector:
    @pytest.mark.parametrize("cleared", [False, True])
    @pytest.mark.parametrize("place", ["key", "result"])
    def test_one_cycle_among_numbers_is_found(self, decorator, place, cleared):
        class Holder:
            pass

        holder, results = Holder(), {}
        holder.function = function = decorator(lambda key: results.pop(key, 0))
        if cleared:
            function(Holder())
            function.cache_clear()
        for number in range(200):
            function(number)
        results[-1] = holder if place == "result" else 0
        function(holder if place == "key" else -1)
        alive = weakref.ref(holder)
        results.clear()
        del holder, function
        gc.collect()
        assert alive() is None

    def test_clearing_lets_go_of_each_key_and_result_once(self, decorator):
        text = "a text" * len(sys.argv)
        before = sys.getrefcount(text)
        function = decorator(lambda number, text: text)
        for number in range(300):
            function(number, text)
        function.cache_clear()
        function._check_invariants()
        assert sys.getrefcount(text) == before
        assert function(1, text) is text and function.cache_info().currsize == 1


def test_a_method_is_the_same_called_directly_bound_or_through_its_class():
    class Model:
        @memoize
        def first(self, size):
            return object()

        @memoize
        def second(self, size):
            return object()

    model, other = Model(), Model()
    bound = model.first
    assert model.first(1) is bound(1) is Model.first(model, size=1)
    assert model.second(1) is model.second(1) is not model.first(1)
    assert other.second(1) is not model.second(1)
    assert other.first(1) is other.first(1) is not model.first(1)


def test_a_function_that_was_decorated_in_a_call_is_freed_without_the_collector():
    gc.disable()
    try:
        alive = [weakref.ref(decorator(lambda: 0)) for decorator in (memoize, lru_cache)]
        assert [reference() for reference in alive] == [None, None]
    finally:
        gc.enable()
