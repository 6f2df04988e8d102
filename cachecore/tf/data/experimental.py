"""`cachecore.data.experimental`, with sources that give a `tf.data.Dataset`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from cachecore import data
from cachecore.data.experimental import *  # noqa: F403
from cachecore.tf import io
from cachecore.tf._dataset import Dataset
from cachecore.tf._kernels import handed_in

__all__ = list(data.experimental.__all__)

RandomDataset = Dataset.random


def Counter(start: float = 0, step: float = 1, dtype: Any = None) -> data.Dataset:  # type: ignore[no-redef]
    """`Dataset.counter`."""
    return Dataset.counter(start, step, dtype)


def from_list(elements: Iterable[Any], name: str | None = None) -> data.Dataset:  # type: ignore[no-redef]
    """These elements, each converted and copied as by `Dataset.from_tensors`."""
    return Dataset._from_stage(data.experimental.from_list(map(handed_in, elements), name)._stage)


def choose_from_datasets(  # type: ignore[no-redef]
    datasets: Iterable[data.Dataset],
    choice_dataset: data.Dataset,
    stop_on_empty_dataset: bool = False,
) -> data.Dataset:
    """`Dataset.choose_from_datasets`, with another default."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(  # type: ignore[no-redef]
    datasets: Iterable[data.Dataset],
    weights: Any = None,
    seed: int | None = None,
    stop_on_empty_dataset: bool = False,
) -> data.Dataset:
    """`Dataset.sample_from_datasets`."""
    return Dataset.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def parse_example_dataset(  # type: ignore[no-redef]
    features: Mapping[str, Any], num_parallel_calls: int = 1, deterministic: bool | None = None
) -> Callable[[data.Dataset], data.Dataset]:
    """A `map` of `tf.io.parse_example`, for batches of records."""
    parse = partial(io.parse_example, features=features)
    return methodcaller("map", parse, num_parallel_calls, deterministic)
