"""Bad arguments are refused when the stage is made, and nothing crashes."""

import inspect
import itertools
from concurrent.futures import Executor

import numpy as np
import pytest
from support import run_script

from cachecore.data import Dataset, Options
from cachecore.data._handoff.methods import HandOffMethods
from cachecore.errors import InvalidArgumentError, OpError, UnimplementedError

DS = Dataset.range(3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Dataset(), TypeError, "source"),
        (lambda: Dataset.range(), InvalidArgumentError, "1 to 3"),
        (lambda: Dataset.range(1.0), TypeError, "range"),
        (lambda: Dataset.range(2**63), InvalidArgumentError, "range"),
        (lambda: Dataset.range(0, 3, 0), InvalidArgumentError, "step"),
        (lambda: Dataset.range(300, output_type=np.uint8), InvalidArgumentError, "uint8"),
        (lambda: Dataset.from_tensor_slices(3), InvalidArgumentError, "single int"),
        (lambda: Dataset.from_tensor_slices(()), InvalidArgumentError, "empty"),
        (lambda: Dataset.from_tensor_slices(([1], [1, 2])), InvalidArgumentError, "1 and of 2"),
        (lambda: Dataset.from_tensor_slices([1, [1, 2]]), InvalidArgumentError, "shape"),
        (lambda: Dataset.from_generator(iter([])), TypeError, "generator"),
        (lambda: Dataset.from_generator(list, "what"), TypeError, "output_types"),
        (lambda: Dataset.from_generator(list, output_shapes=()), TypeError, "output_types"),
        (lambda: Dataset.from_generator(list, output_signature=int), TypeError, "signature"),
        (lambda: Dataset.from_iterable(3), TypeError, "iterable"),
        (lambda: Dataset.zip(), TypeError, "zip"),
        (lambda: Dataset.zip([DS, DS]), TypeError, "zip"),
        (lambda: DS.map(None), TypeError, "map_func"),
        (lambda: DS.map(abs, 0), InvalidArgumentError, "num_parallel_calls"),
        (lambda: DS.map(abs, 10**9), InvalidArgumentError, "num_parallel_calls"),
        (lambda: DS.map(abs, True), TypeError, "num_parallel_calls"),
        (lambda: DS.map(abs, 2, synchronous=True), InvalidArgumentError, "synchronous"),
        (lambda: DS.map(abs, executor=3), TypeError, "executor"),
        (lambda: DS.map(abs, chunk_size=3), InvalidArgumentError, "chunk_size"),
        (lambda: DS.map(abs, executor=Executor(), chunk_size=0), InvalidArgumentError, "chunk_"),
        (lambda: DS.map(abs, name=3), TypeError, "name"),
        (lambda: DS.take_while(3), TypeError, "predicate"),
        (lambda: DS.unique(name=3), TypeError, "name"),
        (lambda: DS.interleave(abs, 0), InvalidArgumentError, "cycle_length"),
        (lambda: DS.interleave(abs, 1, 0), InvalidArgumentError, "block_length"),
        (lambda: DS.group_by_window(abs, max), InvalidArgumentError, "window_size"),
        (lambda: DS.group_by_window(abs, max, 0), InvalidArgumentError, "window_size"),
        (lambda: DS.batch(0), InvalidArgumentError, "batch_size"),
        (lambda: DS.batch(2, "no"), TypeError, "drop_remainder"),
        (lambda: DS.padded_batch(2, [1.5]), TypeError, "padded_shapes"),
        (lambda: DS.padded_batch(2, [-2]), InvalidArgumentError, "padded_shapes"),
        (lambda: DS.padded_batch(2, None, [1, 2]), InvalidArgumentError, "padding_values"),
        (lambda: DS.shuffle(0), InvalidArgumentError, "buffer_size"),
        (lambda: DS.shard(2, 2), InvalidArgumentError, "index"),
        (lambda: DS.prefetch(-2), InvalidArgumentError, "buffer_size"),
        (lambda: DS.concatenate([1]), TypeError, "dataset"),
        (lambda: DS.cache("s3://bucket/file"), UnimplementedError, "local file"),
        (lambda: DS.cache(3), TypeError, "filename"),
        (lambda: DS.batch(2, collate_fn=3), TypeError, "collate_fn"),
        (lambda: DS.shard(2, 2, drop_remainder=True), InvalidArgumentError, "index"),
        (lambda: DS.shard(2, 0, drop_remainder=1), TypeError, "drop_remainder"),
        (lambda: DS.pack(0), InvalidArgumentError, "length"),
        (lambda: DS.pack(2, split=1), TypeError, "split"),
        (lambda: DS.pack(2, padding_value={"a": "b"}), TypeError, "padding_value"),
        (lambda: Dataset.from_tar(3), TypeError, "filenames"),
        (lambda: DS.window(0), InvalidArgumentError, "size"),
        (lambda: DS.window(1, 0), InvalidArgumentError, "shift"),
        (lambda: DS.window(1, 1, 0), InvalidArgumentError, "stride"),
        (lambda: DS.rebatch(0), InvalidArgumentError, "batch_size"),
        (lambda: DS.rebatch([0, 0]), InvalidArgumentError, "positive"),
        (lambda: DS.rebatch([1, -1]), InvalidArgumentError, "each of batch_size"),
        (lambda: DS.bucket_by_sequence_length(abs, [1], [1]), InvalidArgumentError, "need 2"),
        (lambda: DS.bucket_by_sequence_length(abs, [2, 1], [1] * 3), InvalidArgumentError, "rise"),
        (lambda: DS.bucket_by_sequence_length(abs, 1, [1, 1]), TypeError, "bucket_boundaries"),
        (lambda: Dataset.counter(0.5), TypeError, "start"),
        (lambda: Dataset.counter(300, 1, np.uint8), InvalidArgumentError, "start"),
        (lambda: Dataset.counter(dtype=str), InvalidArgumentError, "dtype"),
        (lambda: Dataset.random("x"), TypeError, "seed"),
        (lambda: Dataset.choose_from_datasets([], DS), InvalidArgumentError, "empty"),
        (lambda: Dataset.choose_from_datasets(DS, DS), TypeError, "list of Datasets"),
        (lambda: Dataset.choose_from_datasets([DS], [0]), TypeError, "choice_dataset"),
        (lambda: Dataset.sample_from_datasets([DS], [1, 1]), InvalidArgumentError, "1 numbers"),
        (lambda: Dataset.sample_from_datasets([DS], [0]), InvalidArgumentError, "weights"),
        (lambda: Dataset.sample_from_datasets([DS], [np.nan]), InvalidArgumentError, "weights"),
        (lambda: Dataset.sample_from_datasets([DS] * 2, [2, -1]), InvalidArgumentError, "weights"),
        (lambda: DS.rejection_resample(abs, ["a"]), TypeError, "target_dist"),
        (lambda: DS.rejection_resample(abs, [1, 1], [1, 0]), InvalidArgumentError, "lacks"),
        (lambda: DS.with_options({}), TypeError, "Options"),
        (lambda: DS.apply(list), TypeError, "transformation_func"),
        (lambda: DS.make_iterator(3), TypeError, "ctx"),
    ],
)
def test_error_names_the_argument(call, error, words):
    with pytest.raises(error, match=words):
        call()


ODD_VALUES = [None, True, -1, -2, 0, 2, 2**62, 2**63 - 1, -(2**63), 2**200, 1.5, "x", (), [], DS]
GOOD_VALUES = {
    **dict.fromkeys(["map_func", "predicate", "key_func", "reduce_func", "scan_func"], abs),
    **dict.fromkeys(["batch_size", "buffer_size", "count", "num_shards", "window_size"], 2),
    **{"index": 0, "initial_state": 0, "dataset": DS, "tensors": [1], "iterable": [1]},
    **{"generator": list, "transformation_func": Dataset.cache, "options": Options()},
    **{"size": 2, "datasets": [DS], "choice_dataset": DS, "class_func": abs, "target_dist": [1]},
    **{"element_length_func": abs, "bucket_boundaries": [1], "bucket_batch_sizes": [1, 2]},
    **{"length": 2, "filenames": []},
}
METHODS = [
    name
    for name in dir(Dataset)
    if name[0] != "_" and callable(getattr(Dataset, name, 0)) and not hasattr(HandOffMethods, name)
]


@pytest.mark.parametrize("name", METHODS)
def test_odd_value_in_any_argument_is_refused_or_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the file of a cache
    method = getattr(DS, name)
    parameters = inspect.signature(method).parameters
    good = {key: GOOD_VALUES[key] for key in parameters if key in GOOD_VALUES}
    for key, value in itertools.product(parameters, ODD_VALUES):
        try:
            result = method(value) if name in ("range", "zip") else method(**{**good, key: value})
        except (TypeError, OpError):
            continue
        if isinstance(result, Dataset):
            assert len(list(result.ignore_errors().take(3))) <= 3


def test_subclass_that_skips_construction_is_refused():
    class Hollow(Dataset):
        def __init__(self):
            pass

    for use in (iter, len, repr, Dataset.cache, DS.concatenate, Dataset.unbatch):
        with pytest.raises(TypeError, match="source"):
            use(Hollow())


def test_element_that_contains_itself_is_refused():
    loop, ring = {}, []
    loop["self"] = loop
    ring.append(ring)
    for element in (loop, ring):
        with pytest.raises(InvalidArgumentError, match="nested"):
            Dataset.from_tensors(element)
        with pytest.raises(InvalidArgumentError, match="nested"):
            next(iter(Dataset.from_iterable([element]).batch(1)))


def test_long_chains_work_up_to_the_limit_on_a_small_stack():
    output = run_script("""
        import functools, pickle, threading
        from cachecore.data import Dataset
        from cachecore.errors import InvalidArgumentError

        def main():
            for stage in [
                lambda d: d.map(abs), lambda d: d.repeat(1), Dataset.zip, Dataset.cache,
                lambda d: d.map_and_batch(abs, 1).unbatch(), lambda d: d.prefetch(1),
                Dataset.unique,
            ]:
                dataset, stages = Dataset.range(3), 0
                try:
                    while True:
                        dataset, stages = stage(dataset), stages + 1
                except InvalidArgumentError:
                    print(stages, sum(pickle.loads(pickle.dumps(dataset))))

            parts = [Dataset.range(1, 2)] * 50_000
            print(sum(pickle.loads(pickle.dumps(functools.reduce(Dataset.concatenate, parts)))))

            def bottomless(_):
                return Dataset.range(1).flat_map(bottomless)

            try:
                next(iter(bottomless(0)))
            except InvalidArgumentError as error:
                print(error)

        threading.stack_size(2 << 20)
        thread = threading.Thread(target=main)
        thread.start()
        thread.join()
    """)
    assert output.splitlines() == [
        *["1000 3"] * 4,
        "500 3",
        "1000 3",
        "100 3",
        "50000",
        "a pipeline may be at most 1000 stages deep",
    ]


def test_long_chains_of_iterators_and_of_buffered_elements_are_freed():
    output = run_script("""
        import threading
        from cachecore.data import Dataset

        iterator = iter([1])
        for _ in range(50_000):
            iterator = iter(Dataset.from_iterable(iterator))
        try:
            print(next(iterator) == 1)
        except RecursionError:
            print(True)
        del iterator

        full = threading.Event()
        dataset = Dataset.range(300_000).map(lambda x: x == 299_999 and full.set())
        with iter(dataset.prefetch(300_000)) as iterator:
            next(iterator)
            print(full.wait(30))
    """)
    assert output.split() == ["True", "True"]
