"""What each stage gives, errors included, on one thread."""

import collections
import copy
import itertools
import pickle
import sys
import traceback
import types

import numpy as np
import pytest
from pipeline_support import FailAt, failing, pulls

import cachecore
from cachecore import errors
from cachecore.data import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset

Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    "bounds",
    [(0,), (3,), (-3,), (5, -5, -3), (2**63 - 3, 2**63 - 1, 5), (-(2**63), 2**63 - 1, 2**62)],
)
def test_range_is_the_builtin_range(bounds):
    dataset = Dataset.range(*bounds)
    assert [(type(x), x) for x in dataset] == [(int, x) for x in range(*bounds)]
    assert len(dataset) == len(range(*bounds))


def test_only_plain_tuples_unpack():
    dataset = Dataset.from_iterable([(1, 2), Pair(1, 2), [1, 2], (), {"a": 1}])
    assert list(dataset.map(lambda *args: len(args))) == [2, 1, 1, 0, 1]


def test_from_iterable_gives_the_very_objects():
    objects = [None, np.zeros(2), object(), ValueError("a value")]
    assert list(map(id, Dataset.from_iterable(objects).prefetch(1).map(lambda x: x, 2))) == list(
        map(id, objects)
    )


def test_second_pass_over_an_iterator_is_an_error_and_not_empty():
    dataset = Dataset.from_iterable(iter([1, 2]))
    assert pulls(dataset.repeat()) == [1, 2, errors.FailedPreconditionError]


def test_generator_gets_args_and_its_error_ends_it():
    def count(stop):
        yield from range(stop)
        raise KeyError

    assert pulls(Dataset.from_generator(count, args=(2,)).repeat(2)) == [0, 1, KeyError] * 2


def test_generator_is_held_to_its_signature():
    spec = types.SimpleNamespace(shape=(None,), dtype=np.uint8)
    yielded = [([1, 2],), [(3,)], ([[1]],), ([300],), ([1.5],), (["1"],), 7, ([],)]
    dataset = Dataset.from_generator(lambda: yielded, output_signature=(spec,))
    assert pulls(dataset.map(lambda x: (x.dtype, x.tolist()))) == [
        (np.uint8, [1, 2]),
        (np.uint8, [3]),
        *[errors.InvalidArgumentError] * 5,
        (np.uint8, []),
    ]


def test_slices_keep_structure_and_python_scalars():
    dataset = Dataset.from_tensor_slices({"n": Pair([1, 2], ["a", "b\0"]), "m": [[1, 2], (3, 4)]})
    last = list(dataset)[-1]
    assert last["n"] == Pair(2, "b\0")
    assert (type(last["n"]), type(last["n"].left)) == (Pair, int)
    assert last["m"].tolist() == [3, 4]


@pytest.mark.parametrize(
    "make",
    [
        lambda array: Dataset.from_tensor_slices(array),
        lambda array: Dataset.from_tensors(array).unbatch(),
        lambda array: Dataset.from_tensors(array[0]).repeat(2),
        lambda array: Dataset.range(2).map(lambda _: np.zeros(1)).cache(),
        lambda array: Dataset.range(1).scan(array[0], lambda s, _: (s, s)).repeat(2),
    ],
)
def test_writes_by_the_caller_or_a_function_do_not_reach_a_later_pass(make):
    array = np.zeros((2, 1))
    dataset = make(array).map(lambda x: np.add(x, 1, out=x))
    array += 50
    assert [pulls(dataset) for _ in range(3)] == [[[1], [1]]] * 3


def test_read_only_array_is_sliced_where_it_lies():
    huge = np.broadcast_to(np.arange(3.0), (10**12, 3))
    assert pulls(Dataset.from_tensor_slices(huge).take(1)) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (failing(6, 3), [0, 1, 2, KeyError, 4, 5]),
        (failing(6, 1).take(3), [0, KeyError, 2, 3]),
        (failing(6, 1).skip(3), [KeyError, 4, 5]),
        (failing(8, 2).shard(2, 0), [0, KeyError, 3, 5, 7]),
        (failing(3, 1).enumerate(5), [(5, 0), KeyError, (7, 2)]),
        (Dataset.zip(failing(3, 1), Dataset.range(9)), [(0, 0), KeyError, (2, 2)]),
        (failing(2, 0).repeat(2), [KeyError, 1, KeyError, 1]),
        (failing(1, 0).repeat(), [KeyError]),
        (failing(3, 1).cache().repeat(2), [0, KeyError, 2] * 2),
        (failing(3, 1).shuffle(1), [0, KeyError, 2]),
        (failing(6, 1).padded_batch(2), [KeyError, [2, 3], [4, 5]]),
        (failing(2, 1).concatenate(failing(2, 0)), [0, KeyError, KeyError, 1]),
        (failing(4, 1, 2).ignore_errors(), [0, 3]),
        (Dataset.from_iterable([[1], 2, [3]]).unbatch(), [1, errors.InvalidArgumentError, 3]),
        (Dataset.range(2).scan(0, lambda s, x: x), [errors.InvalidArgumentError] * 2),
        (Dataset.range(2).flat_map(lambda x: [x]), [errors.InvalidArgumentError] * 2),
        (
            Dataset.range(2).filter(FailAt(0, 1, error=errors.OutOfRangeError)),
            [errors.OutOfRangeError] * 2,
        ),
    ],
)
def test_error_takes_its_elements_place(dataset, expected):
    assert pulls(dataset) == expected


@pytest.mark.parametrize("calls", [None, 2])
def test_error_keeps_its_traceback(calls):
    def culprit(x):
        raise KeyError(x)

    with pytest.raises(KeyError) as caught:
        next(iter(Dataset.range(1).map(culprit, calls)))
    assert traceback.extract_tb(caught.tb)[-1].name == "culprit"


def leak(*args):
    raise StopIteration


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.range(1).map(leak),
        Dataset.range(1).map(leak, 2),
        Dataset.range(1).map_and_batch(leak, 2),
        Dataset.range(1).filter(leak),
        Dataset.range(1).flat_map(leak),
        Dataset.range(1).interleave(leak, 2, num_parallel_calls=2),
        Dataset.range(1).scan(0, leak),
        Dataset.range(1).group_by_window(leak, leak, 1),
        Dataset.range(1).group_by_window(abs, leak, 1),
        Dataset.range(1).group_by_window(abs, leak, window_size_func=leak),
        Dataset.from_generator(leak),
    ],
)
def test_leaked_stop_iteration_is_a_runtime_error(dataset):
    assert pulls(dataset) == [RuntimeError]


def test_stop_iteration_from_an_elements_own_methods_ends_nothing():
    class Odd:
        __array__ = staticmethod(lambda *args, **kwargs: leak())

    assert pulls(Dataset.from_iterable([Odd(), 1]).batch(1)) == [RuntimeError, [1]]


def test_failed_window_gives_one_error_and_is_gone():
    def reduce(key, window):
        FailAt(0)(key)
        return window

    dataset = Dataset.range(6).group_by_window(lambda x: x % 2, reduce, 2)
    assert pulls(dataset) == [KeyError, 1, 3, KeyError, 5]


def test_ignore_errors_logs_on_request_and_lets_ctrl_c_through(caplog):
    assert list(failing(2, 0).ignore_errors(log_warning=True)) == [1]
    assert "KeyError('bad 0')" in caplog.text
    with pytest.raises(KeyboardInterrupt):
        list(Dataset.range(2).map(FailAt(1, error=KeyboardInterrupt)).ignore_errors())


def test_cache_keeps_only_a_whole_pass():
    calls = []
    dataset = Dataset.range(3).map(lambda x: calls.append(x) or x).cache()
    assert [list(dataset.take(2)), list(dataset.take(3)), list(dataset)] == [
        [0, 1],
        [0, 1, 2],
        [0, 1, 2],
    ]
    assert calls == [0, 1, 0, 1, 2]


def test_cache_is_not_cut_short_by_a_stale_length():
    items = [0]
    dataset = Dataset.from_iterable(items).cache()
    items += [1, 2]
    assert list(dataset) == list(dataset) == [0, 1, 2]


def test_shuffle_is_a_permutation_that_follows_its_seed():
    def passes(**options):
        dataset = Dataset.range(50).shuffle(20, **options)
        return list(dataset), list(dataset)

    first, second = passes(seed=1)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert passes(seed=1) == (first, second) != passes(seed=2)
    assert passes() != passes()
    first, second = passes(reshuffle_each_iteration=False)
    assert first == second
    # As TensorFlow 2.22 gave.
    assert list(Dataset.range(10).shuffle(10, seed=42)) == [5, 9, 6, 4, 7, 1, 2, 8, 3, 0]


def test_length_is_known_infinite_or_unknown():
    assert len(Dataset.range(10).batch(4).repeat(2).skip(1)) == 5
    for dataset, cardinality, word in [
        (Dataset.range(1).repeat(), INFINITE_CARDINALITY, "infinite"),
        (Dataset.from_iterable(itertools.count()), UNKNOWN_CARDINALITY, "unknown"),
    ]:
        assert dataset.cardinality() == cardinality
        with pytest.raises(TypeError, match=word):
            len(dataset)
    assert Dataset.range(0)


def test_reduce_and_apply():
    pairs = Dataset.range(4).apply(lambda dataset: dataset.enumerate(1))
    assert pairs.reduce(0, lambda total, pair: total + pair[0] * pair[1]) == 20
    assert Dataset.range(0).reduce(None, max) is None
    with pytest.raises(KeyError):
        failing(3, 1).reduce(0, max)


@pytest.mark.parametrize("calls", [None, 2])
def test_each_call_has_a_step_of_its_own(calls):
    disposed = []

    def step_id(x):
        step = cachecore.current_step()
        step.container.lookup_or_create("scratch", lambda: x, disposed.append)
        return step.id

    assert len(set(Dataset.range(5).map(step_id, calls))) == 5
    assert sorted(disposed) == [0, 1, 2, 3, 4]


def test_registered_function_runs_in_the_given_context_and_stays_open():
    lib = cachecore.FunctionLibraryRuntime()
    lib.register("affine", lambda scale: lambda x, offset: x * scale + offset)
    function = cachecore.CapturedFunction("affine", [1], attrs={"scale": 10})
    dataset = Dataset.range(3).map(abs).map(function, 2)
    with pytest.raises(errors.NotFoundError):
        iter(dataset)
    for _ in range(2):
        with dataset.make_iterator(cachecore.IteratorContext(lib)) as iterator:
            assert list(iterator) == [1, 11, 21]


def test_sequential_map_runs_no_python_frame_of_ours():
    iterator = iter(Dataset.range(100).map(abs))
    files = []
    sys.setprofile(
        lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename)
    )
    try:
        total = sum(itertools.islice(iterator, 100))
    finally:
        sys.setprofile(None)
    assert (total, [name for name in files if name.endswith(".py")]) == (4950, [])


def test_pickled_shards_split_one_shuffle():
    whole = Dataset.zip(Dataset.range(20).map(abs, 2), Dataset.from_iterable(range(20)))
    whole = whole.cache().shuffle(20).padded_batch(1).unbatch().prefetch(1)
    shards = [pickle.loads(pickle.dumps(whole.shard(3, index))) for index in range(3)]
    assert [shard.cardinality() for shard in shards] == [UNKNOWN_CARDINALITY] * 3
    assert sorted(pair for shard in shards for pair in shard) == [(x, x) for x in range(20)]


def test_pickle_leaves_cached_elements_behind():
    dataset = Dataset.range(10_000).cache()
    assert list(dataset) == list(copy.deepcopy(dataset))
    assert len(pickle.dumps(dataset)) < 1000


def test_iterator_refuses_to_be_pickled():
    with pytest.raises(TypeError, match="send its Dataset"):
        pickle.dumps(iter(Dataset.range(1)))
