"""The older spellings that `tf.data.experimental` has for methods of Dataset.

Each takes its arguments as TensorFlow does. Those that add a stage are for `Dataset.apply`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeAlias

from cachecore.data import _missing, io
from cachecore.data._dataset import Dataset
from cachecore.data._options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ServiceOptions,
    ThreadingOptions,
)
from cachecore.data._stages import checks
from cachecore.data._stages.checks import AUTOTUNE, Function
from cachecore.data._stages.sources import FromTensors
from cachecore.data._stages.stage import INFINITE as INFINITE_CARDINALITY
from cachecore.data._stages.stage import UNKNOWN as UNKNOWN_CARDINALITY
from cachecore.errors import InvalidArgumentError

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "AutotuneAlgorithm",
    "AutotuneOptions",
    "Counter",
    "DistributeOptions",
    "ExternalStatePolicy",
    "OptimizationOptions",
    "RandomDataset",
    "ServiceOptions",
    "ThreadingOptions",
    "bucket_by_sequence_length",
    "cardinality",
    "choose_from_datasets",
    "enumerate_dataset",
    "from_list",
    "get_single_element",
    "get_structure",
    "group_by_window",
    "ignore_errors",
    "map_and_batch",
    "parallel_interleave",
    "parse_example_dataset",
    "rejection_resample",
    "sample_from_datasets",
    "scan",
    "shuffle_and_repeat",
    "take_while",
    "unbatch",
    "unique",
]

_Transformation: TypeAlias = Callable[[Dataset], Dataset]

RandomDataset = Dataset.random


def Counter(start: float = 0, step: float = 1, dtype: Any = None) -> Dataset:
    """`Dataset.counter`."""
    return Dataset.counter(start, step, dtype)


def from_list(elements: Iterable[Any], name: str | None = None) -> Dataset:
    """These elements, each converted and copied as by `Dataset.from_tensors`."""
    return Dataset.from_sequence([FromTensors(each, None).element for each in elements], name=name)


def choose_from_datasets(
    datasets: Iterable[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`Dataset.choose_from_datasets`, with another default."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(
    datasets: Iterable[Dataset],
    weights: Any = None,
    seed: int | None = None,
    stop_on_empty_dataset: bool = False,
) -> Dataset:
    """`Dataset.sample_from_datasets`."""
    return Dataset.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def cardinality(dataset: Dataset) -> int:
    """`dataset.cardinality()`."""
    return Dataset.cardinality(checks.dataset(dataset, "dataset"))


def get_single_element(dataset: Dataset) -> Any:
    """`dataset.get_single_element()`."""
    return checks.dataset(dataset, "dataset").get_single_element()


def get_structure(dataset_or_iterator: Dataset) -> Any:
    """`dataset.element_spec`. An iterator has none here."""
    return checks.dataset(dataset_or_iterator, "dataset_or_iterator").element_spec


def bucket_by_sequence_length(
    element_length_func: Function,
    bucket_boundaries: Iterable[int],
    bucket_batch_sizes: Iterable[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> _Transformation:
    """`Dataset.bucket_by_sequence_length`."""
    buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
    padding = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
    return methodcaller("bucket_by_sequence_length", *buckets, *padding, drop_remainder)


def enumerate_dataset(start: int = 0) -> _Transformation:
    """`Dataset.enumerate`."""
    return methodcaller("enumerate", start)


def group_by_window(
    key_func: Function,
    reduce_func: Function,
    window_size: int | None = None,
    window_size_func: Function | None = None,
) -> _Transformation:
    """`Dataset.group_by_window`."""
    return methodcaller("group_by_window", key_func, reduce_func, window_size, window_size_func)


def ignore_errors(log_warning: bool = False) -> _Transformation:
    """`Dataset.ignore_errors`."""
    return methodcaller("ignore_errors", log_warning)


def map_and_batch(
    map_func: Function,
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
) -> _Transformation:
    """`Dataset.map_and_batch`. Unless `num_parallel_calls` is given, the threads are tuned."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise InvalidArgumentError("num_parallel_batches excludes num_parallel_calls")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    keywords = {"drop_remainder": drop_remainder, "num_parallel_calls": calls}
    return methodcaller("map_and_batch", map_func, batch_size, **keywords)


def parallel_interleave(
    map_func: Function,
    cycle_length: int,
    block_length: int = 1,
    sloppy: bool | None = False,
    buffer_output_elements: int | None = None,
    prefetch_input_elements: int | None = None,
) -> _Transformation:
    """`Dataset.interleave` on `cycle_length` threads. The last two arguments have no effect."""
    ordered = None if sloppy is None else not checks.flag(sloppy, "sloppy")
    return methodcaller("interleave", map_func, cycle_length, block_length, cycle_length, ordered)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: int = 1, deterministic: bool | None = None
) -> _Transformation:
    """A `map` of `io.parse_example`, for batches of records."""
    parse = partial(io.parse_example, features=features)
    return methodcaller("map", parse, num_parallel_calls, deterministic)


def rejection_resample(
    class_func: Function, target_dist: Any, initial_dist: Any = None, seed: int | None = None
) -> _Transformation:
    """`Dataset.rejection_resample`."""
    return methodcaller("rejection_resample", class_func, target_dist, initial_dist, seed)


def scan(initial_state: Any, scan_func: Function) -> _Transformation:
    """`Dataset.scan`."""
    return methodcaller("scan", initial_state, scan_func)


def shuffle_and_repeat(
    buffer_size: int, count: int | None = None, seed: int | None = None
) -> _Transformation:
    """`Dataset.shuffle`, and then `Dataset.repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def take_while(predicate: Function) -> _Transformation:
    """`Dataset.take_while`."""
    return methodcaller("take_while", predicate)


def unbatch() -> _Transformation:
    """`Dataset.unbatch`."""
    return Dataset.unbatch


def unique() -> _Transformation:
    """`Dataset.unique`."""
    return Dataset.unique


if not TYPE_CHECKING:  # A type checker would take every name for valid.

    def __getattr__(name):
        raise _missing.no_attribute("data.experimental", name)
