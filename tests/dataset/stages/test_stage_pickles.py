"""What a Dataset's pickle holds, and that old ones open.

`release-0.1/datasets.pickle` is `every_stage()` as version 0.1 wrote it, and each file in
`fixtures/stages` is the entry of `later_stages()` with its name. Never rewrite one: for a new
stage, add an entry and store `pickle.dumps` of its dataset.
"""

import asyncio
import copy
import functools
import importlib
import io
import operator
import pickle

import numpy as np
import pytest
from dataset.pipeline_support import pulls
from support import FIXTURES

from cachecore import CapturedFunction, data
from cachecore.data import AUTOTUNE, UNKNOWN_CARDINALITY, Dataset
from cachecore.data._stages.stage import Stage
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError

STORED = FIXTURES / "release-0.1" / "datasets.pickle"
STORED_LATER = sorted((FIXTURES / "stages").glob("*.pickle"))
STORED_ARROW = sorted((FIXTURES / "stages" / "arrow").glob("*.pickle"))


def every_stage():
    five = Dataset.range(5)
    parity, keep_window = (1).__and__, {}.get
    shuffled = five.shuffle(5, seed=7)
    list(shuffled)
    return {
        "range": Dataset.range(9, 0, -4, output_type=np.int8),
        "from_tensors": Dataset.from_tensors([1, 2]),
        "from_tensor_slices": Dataset.from_tensor_slices({"x": np.arange(2), "y": ["a", "b"]}),
        "from_generator": Dataset.from_generator(range, args=[2]),
        "typed": Dataset.from_generator(
            zip, (np.int8, float), ([], [1]), args=[[1, 300, 3], [[1], [2], [3, 3]]]
        ),
        "from_iterable": Dataset.from_iterable("ab").repeat(2),
        "single pass": Dataset.from_iterable(iter([1, 2])).repeat(2),
        "zip": Dataset.zip({"a": five.take(2), "b": five.skip(2)}),
        "map": five.map(CapturedFunction(operator.mul, [3])).map(operator.neg, 2),
        "map_and_batch": five.map_and_batch(abs, 2, drop_remainder=True, num_parallel_calls=3),
        "filter": five.filter(bool).shard(3, 1).concatenate(five.take(1)),
        "flat_map": five.take(4).flat_map(Dataset.range),
        "interleave": five.interleave(Dataset.range, 3, 2),
        "parallel interleave": five.interleave(Dataset.range, 3, 2, 4),
        "group_by_window": five.group_by_window(parity, keep_window, 2),
        "window_size_func": five.group_by_window(parity, keep_window, None, (2).__sub__),
        "window": next(iter(five.group_by_window(parity, as_element, 2))),
        "scan": five.skip(1).scan(23, divmod),
        "batch": five.batch(2),
        "unbatch": five.batch(2, drop_remainder=True).unbatch(),
        "padded_batch": Dataset.from_iterable([[1], [2, 3]]).padded_batch(2, [3], -1),
        "shuffle": shuffled.repeat(2),
        "fixed shuffle": five.shuffle(3, 7, False).repeat(2),
        "enumerate": five.take(2).enumerate(7).prefetch(1).cache().prefetch(AUTOTUNE),
        "ignore_errors": five.map((4).__floordiv__).ignore_errors(),
    }


def as_element(key, window):
    return Dataset.from_iterable([window])


EXPECTED = {
    "range": [9, 5, 1],
    "from_tensors": [[1, 2]],
    "from_tensor_slices": [{"x": 0, "y": "a"}, {"x": 1, "y": "b"}],
    "from_generator": [0, 1],
    "typed": [(1, [1.0]), InvalidArgumentError, InvalidArgumentError],
    "from_iterable": list("abab"),
    "single pass": [1, 2, FailedPreconditionError],
    "zip": [{"a": 0, "b": 2}, {"a": 1, "b": 3}],
    "map": [0, -3, -6, -9, -12],
    "map_and_batch": [[0, 1], [2, 3]],
    "filter": [2, 0],
    "flat_map": [0, 0, 1, 0, 1, 2],
    "interleave": [0, 0, 1, 0, 1, 0, 1, 2, 2, 3],
    "parallel interleave": [0, 0, 1, 0, 1, 0, 1, 2, 2, 3],
    "group_by_window": [0, 2, 1, 3, 4],
    "window_size_func": [1, 0, 2, 3, 4],
    "window": [0, 2],
    "scan": [0, 1, 2, 3],
    "batch": [[0, 1], [2, 3], [4]],
    "unbatch": [0, 1, 2, 3],
    "padded_batch": [[[1, -1, -1], [2, 3, -1]]],
    "shuffle": [4, 3, 1, 0, 2, 1, 2, 3, 4, 0],
    "fixed shuffle": [0, 2, 3, 1, 4, 0, 2, 3, 1, 4],
    "enumerate": [(7, 0), (8, 1)],
    "ignore_errors": [4, 2, 1, 1],
}


needs_numpy_2_pickles = pytest.mark.skipif(
    np.__version__ == "1.26.0", reason="NumPy reads the pickles of NumPy 2 from 1.26.1 on"
)


@pytest.mark.parametrize(
    "make",
    [
        every_stage,
        lambda: pickle.loads(pickle.dumps(every_stage())),
        pytest.param(lambda: pickle.loads(STORED.read_bytes()), marks=needs_numpy_2_pickles),
    ],
    ids=["unpickled never", "pickled now", "pickled by 0.1"],
)
def test_every_stage_runs_as_it_was_made(make):
    datasets = make()
    assert {name: pulls(dataset) for name, dataset in datasets.items()} == EXPECTED
    assert [datasets[name].cardinality() for name in ("batch", "unbatch", "filter")] == [3, 4, -2]
    assert next(iter(datasets["typed"]))[0].dtype == np.int8


ROLL = operator.methodcaller("integers", 100)


def later_stages():
    five, pairs, options = Dataset.range(5), Dataset.range(2).repeat(3), data.Options()
    options.deterministic, options.autotune.ram_budget = True, 1000
    options.experimental_distribute.auto_shard_policy = data.experimental.AutoShardPolicy.OFF
    return {
        "typed_range": Dataset.range(9, 0, -4, output_type=np.int8),
        "flat_map": five.take(4).flat_map(Dataset.range),
        "skip": five.skip(3).concatenate(five.skip(-1)).take(-1).prefetch(0),
        "shard": five.shard(3, 1, name="a part"),
        "take_while": five.take_while(CapturedFunction(operator.lt, [3])),
        "unique": Dataset.from_iterable("abba").unique(),
        "list_files": Dataset.list_files(".", shuffle=False),
        "text_lines": data.TextLineDataset([], "GZIP", encoding="utf-8"),
        "tfrecords": data.TFRecordDataset([], num_parallel_reads=2),
        "fixed_length_records": data.FixedLengthRecordDataset([], 3, 2, 1),
        "dataset": Dataset.from_iterable(five.skip(3)),
        "seeding": five.random_map(slice, 7, 2).map(operator.attrgetter("stop")).map(ROLL),
        "counter": Dataset.counter(1, 0.5, np.float32).take(2),
        "random": Dataset.random(4, True).take(1).repeat(2),
        "choose_from_datasets": Dataset.choose_from_datasets([five, five.skip(4)], pairs, False),
        "sample_from_datasets": Dataset.sample_from_datasets([five, five.skip(3)], [1, 2], 7),
        "rejection_resample": five.rejection_resample((1).__and__, [1, 3], [1, 1], 7),
        "window": five.window(2, 1, 2, True).flat_map(operator.methodcaller("batch", 2)),
        "window_elements": next(iter(five.window(2))),
        "rebatch": five.batch(2).rebatch([1, 3], True),
        "bucket_by_sequence_length": Dataset.from_iterable(
            [[1], [2, 3], [4]]
        ).bucket_by_sequence_length(len, [2, 4], [2, 1, 1], None, -1, True),
        "collated_batch": five.batch(2, collate_fn=sum),
        "even_shard": five.map(abs).shard(2, 0, drop_remainder=True),
        "with_options": five.map(abs, 2).with_options(options),
        "file_cache": five.cache("kept"),
        "from_sequence": Dataset.from_sequence("abc", num_parallel_calls=2),
        "even_stride": five.shard(2, 0, drop_remainder=True),
        "async_map": five.map(functools.partial(asyncio.sleep, 0), 2),
        "pack": Dataset.from_iterable([[1], [2, 3], [4]])
        .pack(2, split=False, padding_value={"tokens": 9})
        .map(operator.itemgetter("tokens")),
        "tar_samples": Dataset.from_tar([], num_parallel_reads=2),
    }


def arrow_stages():
    """Those that need pyarrow. Their pickles are in `fixtures/stages/arrow`."""
    import pyarrow as pa
    import pyarrow.dataset

    table = pa.table({"x": [1, 2]})
    file = pa.dataset.CsvFileFormat().make_fragment(pa.py_buffer(b"x\n1\n2\n"))
    files = pa.dataset.FileSystemDataset([file], table.schema, file.format)
    return {
        "arrow_table": Dataset.from_arrow(table),
        "arrow_files": Dataset.from_arrow(files),
        "arrow_stream": Dataset.from_arrow(table.to_struct_array()),
    }


LATER_EXPECTED = {
    "typed_range": ([9, 5, 1], 3),
    "flat_map": ([0, 0, 1, 0, 1, 2], UNKNOWN_CARDINALITY),
    "skip": ([3, 4], 2),
    "shard": ([1, 4], 2),
    "take_while": ([0, 1, 2], UNKNOWN_CARDINALITY),
    "unique": (["a", "b"], UNKNOWN_CARDINALITY),
    "list_files": ([b"."], 1),
    "text_lines": ([], UNKNOWN_CARDINALITY),
    "tfrecords": ([], UNKNOWN_CARDINALITY),
    "fixed_length_records": ([], UNKNOWN_CARDINALITY),
    "dataset": ([3, 4], 2),
    "seeding": ([99, 64, 43, 98, 53], 5),
    "counter": ([1.0, 1.5], 2),
    "random": ([1905554911, 1683472663], 2),
    "choose_from_datasets": ([0, 4, 1, 2], UNKNOWN_CARDINALITY),
    "sample_from_datasets": ([3, 0, 1, 4, 2, 3, 4], UNKNOWN_CARDINALITY),
    "rejection_resample": ([(1, 1), (1, 3)], UNKNOWN_CARDINALITY),
    "window": ([[0, 2], [1, 3], [2, 4]], UNKNOWN_CARDINALITY),
    "window_elements": ([0, 1], 2),
    "rebatch": ([[0], [1, 2, 3], [4]], UNKNOWN_CARDINALITY),
    "bucket_by_sequence_length": ([[[2, 3, -1]], [[1], [4]]], UNKNOWN_CARDINALITY),
    "collated_batch": ([1, 5, 4], 3),
    "even_shard": ([0, 2], 2),
    "with_options": ([0, 1, 2, 3, 4], 5),
    "file_cache": ([0, 1, 2, 3, 4], 5),
    "from_sequence": (["a", "b", "c"], 3),
    "even_stride": ([0, 2], 2),
    "async_map": ([0, 1, 2, 3, 4], 5),
    "pack": ([[2, 3], [1, 4]], UNKNOWN_CARDINALITY),
    "tar_samples": ([], UNKNOWN_CARDINALITY),
}


@pytest.mark.parametrize(
    "make",
    [
        later_stages,
        lambda: pickle.loads(pickle.dumps(later_stages())),
        lambda: {path.stem: pickle.loads(path.read_bytes()) for path in STORED_LATER},
    ],
    ids=["unpickled never", "pickled now", "stored"],
)
def test_later_stages_run_as_they_were_made(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the file of the cache
    datasets = make()
    assert {name: (pulls(d), d.cardinality()) for name, d in datasets.items()} == LATER_EXPECTED
    assert type(next(iter(datasets["typed_range"]))) is np.int8
    assert datasets["shard"]._stage.name == "a part"
    assert datasets["with_options"].options() == later_stages()["with_options"].options()
    assert (tmp_path / "kept.all.cachecore").exists()


@pytest.mark.parametrize(
    "make",
    [
        lambda: pickle.loads(pickle.dumps(arrow_stages())),
        lambda: {path.stem: pickle.loads(path.read_bytes()) for path in STORED_ARROW},
    ],
    ids=["pickled now", "stored"],
)
def test_arrow_stages_run_as_they_were_made(make):
    pytest.importorskip("pyarrow.dataset")
    found = {dataset._stage.tag: list(dataset) for dataset in make().values()}
    assert found == {path.stem: [{"x": 1}, {"x": 2}] for path in STORED_ARROW}


def stored_tags(path):
    """The tags in the file itself, whatever they are loaded as."""
    tags = set()

    class TagCollector(pickle.Unpickler):
        def find_class(self, module, name):
            if name == "_restore":
                return lambda nodes: tags.update(node[0] for node in nodes)
            return super().find_class(module, name)

    TagCollector(io.BytesIO(path.read_bytes())).load()
    return tags


def our_subclasses(base):
    for kind in base.__subclasses__():
        if kind.__module__.startswith("cachecore."):
            yield kind
            yield from our_subclasses(kind)


@needs_numpy_2_pickles
def test_every_stage_has_a_stored_pickle():
    importlib.import_module("cachecore.data._handoff.splitting")  # Only `as_torch` does.
    kinds = set(our_subclasses(Stage))
    assert len(stored_tags(STORED)) == 26
    stored = set().union(*map(stored_tags, [STORED, *STORED_LATER]))
    stored |= {path.stem for path in STORED_ARROW}  # which open only with pyarrow
    assert {kind.tag for kind in kinds if kind.tag} == stored
    untagged = {kind.__name__ for kind in kinds if not kind.tag and not kind.__subclasses__()}
    of_workers = {"_ComparingShard", "_Group", "_Positions"}
    assert untagged == {"ExecutorMap", "OneFile", "Reduce", *of_workers}


def test_pickle_names_only_what_is_promised():
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}:{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps([every_stage(), later_stages()]))).load()
    assert {name for name in named if name.startswith("cachecore.data")} == {
        "cachecore.data._dataset:_restore",
        "cachecore.data:Dataset",
    }


def test_stage_of_a_later_release_is_named_in_the_error():
    pickled = pickle.dumps(Dataset.range(1).take(1)).replace(b"take", b"sort")
    with pytest.raises(UnimplementedError, match="'sort' needs a later"):
        pickle.loads(pickled)


def test_copy_shares_the_cache():
    calls = []
    dataset = Dataset.range(2).map(calls.append).cache()
    assert list(dataset) == list(copy.copy(dataset))
    assert calls == [0, 1]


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
