import pickle
import random
import threading
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import Background, Gate, Thing, await_waiters, collector_off, on_threads

from cachecore import memoize
from cachecore.errors import InvalidArgumentError


class Model:
    """A batched function that notes what it is given."""

    def __init__(self, compute=lambda items, *rest: [(item, *rest) for item in items], **options):
        self.batches = []

        @memoize(batched=True, **options)
        def call(items, *rest, **more):
            self.batches.append(items)
            return compute(items, *rest, *more.values())

        self.call = call


def test_the_function_gets_each_missing_item_once():
    model = Model()
    assert model.call(["a", "b", "a"]) == [("a",), ("b",), ("a",)]
    assert model.call(iter("bc")) == model.call(("b", "c")) == [("b",), ("c",)]
    assert model.call([]) == []
    assert model.call([1, 1.0, [1], [1]]) == [(1,), (1.0,), ([1],), ([1],)]
    assert model.batches == [["a", "b"], ["c"], [1, 1.0, [1]]]
    stats = model.call.stats()
    assert (stats.hits, stats.misses, stats.waits, stats.build_failures) == (5, 6, 0, 0)


def test_the_other_arguments_count_however_they_are_passed():
    @memoize(batched=True, ignore="log")
    def scale(numbers, factor=1, log=None):
        return [Thing(number * np.sum(factor)) for number in numbers]

    [first] = scale([2])
    assert scale(factor=1, numbers=[2], log=iter([])) == scale([2], 1) == [first]
    assert [scale([2], np.ones(size))[0].label for size in (2, 3)] == [4, 6]


def test_key_gets_one_item_in_the_place_of_the_batch():
    model = Model(key=lambda item, language: (item.lower(), language))
    assert model.call(["a", "A", "b"], "en") == [("a", "en"), ("a", "en"), ("b", "en")]
    assert model.call(["A"], language="fr") == [("A", "fr")]


def test_invalidate_forgets_each_item():
    model = Model()
    model.call([1, 2, 3], "x")
    assert (model.call.invalidate([1, 3, 4], "x"), model.call.invalidate([2], "y")) == (True, False)
    model.call([1, 2, 3], "x")
    assert model.batches[-1] == [1, 3]


def test_an_array_gives_an_array_of_the_missing_rows():
    model, rows = Model(lambda rows: rows * 2), np.arange(6).reshape(3, 2)
    model.call(rows[1:2])
    results = model.call(rows[[0, 1, 2, 0]])
    assert type(results) is list and np.array_equal(results, rows[[0, 1, 2, 0]] * 2)
    assert np.array_equal(model.batches[-1], rows[[0, 2]]) and not results[0].flags.writeable
    assert model.call(np.array([5, 6])) == [10, 12]


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize("wrap", [lambda batch: batch, list, lambda b: [{"row": r} for r in b]])
def test_a_stored_row_does_not_keep_its_batch_alive(library, wrap):
    ones = pytest.importorskip(library).ones
    model = Model(lambda items: wrap(ones((len(items), 1000))), max_bytes=10**9)
    model.call(ones(1))
    assert type(model.batches[0]) is type(ones(1))
    model.call(list(range(100)))
    assert 100 * 4000 < model.call.stats().bytes < 100 * 10_000


@pytest.mark.parametrize("wrap", [lambda batch: batch, list])
def test_rows_that_need_a_gradient_are_returned_and_not_stored(wrap):
    weight = pytest.importorskip("torch").ones(2, requires_grad=True)
    model = Model(lambda items: wrap(weight.expand(len(items), 2) * 3))
    sum(model.call(["a", "b", "a"])).sum().backward()
    stats = model.call.stats()
    assert (weight.grad.tolist(), stats.entries, stats.build_failures) == ([9, 9], 0, 0)


def test_each_copy_is_the_caller_s_own_and_a_reused_buffer_changes_nothing():
    buffer = np.zeros((2, 1))

    def compute(items):
        buffer[: len(items), 0] = items
        return buffer[: len(items)]

    model = Model(compute, copy=True)
    first, again = model.call([1, 1])
    first += 5
    model.call([2, 3])
    assert (again.tolist(), model.call([1])[0].tolist()) == ([1], [1])


def test_what_does_not_fit_is_still_returned():
    model = Model(maxsize=2)
    assert model.call(list(range(10)) * 2) == [(item,) for item in range(10)] * 2
    assert (len(model.batches), model.call.stats().entries) == (1, 2)


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [
        (["x"], InvalidArgumentError, "each of the 2 items that it was given, and returned 1"),
        (np.zeros((3, 2)), InvalidArgumentError, "returned 3"),
        (np.zeros(()), InvalidArgumentError, "a single value"),
        (("x", "y"), TypeError, "a list, array or tensor, not tuple"),
        ("xy", TypeError, "not str"),
        ({1: "x", 2: "y"}, TypeError, "not dict"),
        (["x", 1], TypeError, "has no len"),
    ],
)
def test_a_bad_result_stores_nothing(result, error, words):
    model = Model(lambda _: result, weigh=len)
    with pytest.raises(error, match=words):
        model.call([1, 2])
    assert (model.call.stats().entries, model.call.stats().build_failures) == (0, 1)


@pytest.mark.parametrize("batch", ["text", b"text", {"a": 1}, {1}, 1, None, [1, iter([])]])
def test_a_bad_batch_runs_nothing(batch):
    model = Model()
    with pytest.raises(TypeError, match=r"first argument must be a list|an item of the batch"):
        model.call(batch)
    with pytest.raises(TypeError, match="as its first argument"):
        model.call(other=[1])
    assert model.batches == []


def test_a_column_is_a_batch_and_a_frame_is_not():
    frame, model = pytest.importorskip("pandas").DataFrame({"text": ["a", "b"]}, [5, 3]), Model()
    assert model.call(frame["text"]) == [("a",), ("b",)]
    with pytest.raises(TypeError, match="not DataFrame"):
        model.call(frame)


class Encoder:
    def __init__(self, factor):
        self.factor = factor

    @memoize(batched=True)
    def encode(self, numbers):
        return [Thing(self.factor * number) for number in numbers]


def test_a_method_has_a_cache_for_each_instance():
    double, triple = Encoder(2), Encoder(3)
    [result] = double.encode([1])
    assert Encoder.encode(double, [1]) == double.encode(numbers=[1]) == [result]
    assert pickle.loads(pickle.dumps(triple.encode))([1])[0].label == 3
    assert double.encode.invalidate([1]) and double.encode([1]) != [result]
    alive = weakref.ref(double.encode([1])[0])
    del double
    assert alive() is None


def test_overlapping_batches_compute_each_item_once():
    model = Model(maxsize=None)

    def work(seed):
        chance = random.Random(seed)
        for _ in range(100):
            batch = chance.choices(range(3000), k=40)
            assert model.call(batch) == [(item,) for item in batch]

    on_threads(12, work)
    computed = [item for batch in model.batches for item in batch]
    assert len(computed) == len(set(computed)) == model.call.stats().entries


@pytest.mark.parametrize("share_errors", [False, True])
def test_a_batch_builds_its_own_items_first_and_takes_over_from_a_failure(share_errors):
    gate = Gate()

    def compute(items):
        if "bad" in items:
            raise gate.pass_through(KeyError("bad"))
        return items

    model = Model(compute, share_errors=share_errors)
    failing = Background(model.call, ["bad", "shared"])
    gate.await_entry()
    other = Background(model.call, ["shared", "own"])
    await_waiters(1)
    assert model.call(["own"]) == ["own"]
    gate.open()
    with pytest.raises(KeyError):
        failing.result()
    assert other.result() == ["shared", "own"]
    assert model.batches[1:] == [["own"], ["shared"]]


@pytest.mark.parametrize(
    ("asked", "gets_error"), [(["b", "a", "b"], True), (["a"], False), (["a", "b", "c"], False)]
)
def test_an_error_is_shared_only_with_a_caller_of_the_same_items(asked, gets_error):
    gate = Gate()

    def compute(items):
        if len(model.batches) == 1:
            raise gate.pass_through(KeyError(items))
        return items

    model = Model(compute, share_errors=True)
    failing = Background(model.call, ["a", "b"])
    gate.await_entry()
    other = Background(model.call, asked)
    await_waiters(1)
    gate.open()
    for call in [failing, other] if gets_error else [failing]:
        with pytest.raises(KeyError):
            call.result()
    assert gets_error or other.result() == asked


@pytest.mark.parametrize(
    "spoil", [list.sort, list.reverse, list.pop, lambda items: items.insert(0, "x")]
)
def test_a_function_that_moves_the_items_of_its_list_is_refused(spoil):
    @memoize(batched=True)
    def upper(texts):
        spoil(texts)
        return ["A", "B"]

    with pytest.raises(InvalidArgumentError, match="changed the list that it was given"):
        upper(["b", "a"])
    assert upper.stats().entries == 0


def test_the_rows_of_an_array_may_be_changed_in_place_but_not_moved():
    scaled = memoize(batched=True)(lambda rows: np.multiply(rows, 2, out=rows))
    assert scaled(np.array([2, 1])) == [4, 2]
    with pytest.raises(InvalidArgumentError, match="changed the ndarray"):
        memoize(batched=True)(lambda rows: rows.sort() or rows)(np.array([2, 1]))


@pytest.mark.parametrize("word", [str, lambda number: Path(str(number))])
def test_the_items_share_the_key_of_the_other_arguments(word):
    vocabulary = [word(number) for number in range(10_000)]
    known = memoize(None, batched=True)(lambda texts, vocabulary: [len(vocabulary)] * len(texts))
    texts = list(map(str, range(500)))
    known(["warm"], vocabulary)
    tracemalloc.start()
    try:
        known(texts, vocabulary)
        assert tracemalloc.get_traced_memory()[0] < 10**6
    finally:
        tracemalloc.stop()
    assert known(texts, vocabulary.copy()) == [10_000] * 500 and known.stats().hits == 500
    vocabulary[-1] = word(0)
    known(texts, vocabulary)
    assert known.stats().hits == 500


def test_batches_that_ask_for_each_other_s_items_finish():
    both_building, outer = threading.Barrier(2), threading.local()

    @memoize(batched=True)
    def fetch(items):
        if not vars(outer):
            outer.entered = True
            both_building.wait()
            assert fetch([0, 1, 2, 3]) == [0, -1, -2, -3]
        return [-item for item in items]

    assert on_threads(2, lambda index: fetch([index, index + 2])) == [[0, -2], [-1, -3]]


def test_a_class_method_takes_its_batch_after_the_class():
    class Base:
        @classmethod
        @memoize(batched=True)
        def label(cls, numbers):
            return [Thing((cls.__name__, number)) for number in numbers]

    class Child(Base):
        pass

    [first] = Base.label([1])
    assert Base().label(numbers=[1]) == [first]
    assert [thing.label for thing in Child.label([1, 2])] == [("Child", 1), ("Child", 2)]


def test_a_function_that_splits_its_batch_gets_the_parts_whole():
    def compute(items):
        if len(items) > 3:
            return model.call(items[:3] * 2)[:3] + model.call(items[3:])
        return [-item for item in items]

    model = Model(compute)
    assert model.call([1, 2, 3, 4, 5]) == [-1, -2, -3, -4, -5]
    assert [sorted(batch) for batch in model.batches[1:]] == [[1, 2, 3], [4, 5]]
    assert model.call.stats().entries == 5


def test_an_arrow_column_is_a_batch_and_a_table_is_not():
    table, model = pytest.importorskip("pyarrow").table({"n": [1, 2]}), Model()
    assert len(model.call(table["n"])) == 2
    with pytest.raises(TypeError, match="not Table"):
        model.call(table)


@pytest.mark.parametrize("batched", [False, True])
def test_a_dropped_function_is_freed_without_the_collector(batched):
    def echo(items):
        return items

    with collector_off():
        cached, original = memoize(batched=batched)(echo), weakref.ref(echo)
        assert cached([1]) == [1]
        del cached, echo
        assert original() is None
