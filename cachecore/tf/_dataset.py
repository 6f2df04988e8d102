"""`cachecore.data.Dataset`, with TensorFlow's conversions wherever the program meets an element."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from cachecore import CapturedFunction, data
from cachecore.data._stages import checks, pickling
from cachecore.data._stages.options import WithOptions
from cachecore.data._stages.stage import Stage
from cachecore.tf import _draws, _kernels
from cachecore.tf._kernels import Iterator, handed_in, handed_out


def _is_wrapped(function: Any, argument: str) -> bool:
    """False for the kinds that a stage has to see as they are, and no TensorFlow program has."""
    checks.function(function, argument)
    return not (isinstance(function, CapturedFunction) or inspect.iscoroutinefunction(function))


def _calling(function: Any, argument: str, call: Callable[..., Any] = _kernels.call) -> Any:
    return partial(call, Dataset, function) if _is_wrapped(function, argument) else function


class Dataset(data.Dataset):
    """A `cachecore.data.Dataset` whose elements are converted as tf.data converts them.

    Python's numbers and lists become int32 and float32 tensors, and text compares equal to a `str`.
    A list from a `map` function is a tuple. Random ops in a function draw as `random_map` does.
    The methods have the parameters of `cachecore.data.Dataset`'s.

    Examples
    --------
    >>> rows = tf.data.Dataset.from_tensor_slices((["cat", "dog"], [0.5, 1.5]))
    >>> [(name == "dog", weight.dtype.name) for name, weight in rows]
    [(False, 'float32'), (True, 'float32')]
    """

    __module__ = "cachecore.tf.data"

    # Sources

    @classmethod
    def from_tensors(cls, tensors: Any, name: str | None = None) -> data.Dataset:
        return super().from_tensors(handed_in(tensors), name)

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: str | None = None) -> data.Dataset:
        return super().from_tensor_slices(handed_in(tensors), name)

    @classmethod
    def from_generator(
        cls,
        generator: Any,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> data.Dataset:
        if isinstance(args, list | tuple):
            args = handed_out(handed_in(tuple(args)))
        declared = output_types, output_shapes, args, output_signature
        return super().from_generator(generator, *declared, name)

    # Stages whose order a global seed decides

    @classmethod
    def list_files(cls, *args: Any, **kwargs: Any) -> data.Dataset:
        return _with_global_seed(super().list_files(*args, **kwargs))

    @classmethod
    def random(cls, *args: Any, **kwargs: Any) -> data.Dataset:
        return _with_global_seed(super().random(*args, **kwargs))

    @classmethod
    def sample_from_datasets(cls, *args: Any, **kwargs: Any) -> data.Dataset:
        return _with_global_seed(super().sample_from_datasets(*args, **kwargs))

    def shuffle(self, *args: Any, **kwargs: Any) -> data.Dataset:
        return _with_global_seed(super().shuffle(*args, **kwargs))

    def shard(self, *args: Any, **kwargs: Any) -> data.Dataset:
        return _of(_plain(_draws.ready_for_shard(self._stage)).shard(*args, **kwargs))

    # Stages whose functions can draw random numbers

    def _seeded(self) -> data.Dataset:
        # A `map` right after the seeds would make a generator of them for every element.
        return _plain(WithOptions(_draws.seeded_elements(self._stage), {}, None))

    def _drawing(self, function: Any, argument: str, call: Any) -> tuple[data.Dataset, Any]:
        """The input and the function for such a stage."""
        if _is_wrapped(function, argument):
            return self._seeded(), partial(call, Dataset, function)
        return _plain(self._stage), function

    def map(self, map_func: Any, *args: Any, **kwargs: Any) -> data.Dataset:
        source, function = self._drawing(map_func, "map_func", _kernels.map_seeded)
        return _of(source.map(function, *args, **kwargs))

    def map_and_batch(self, map_func: Any, *args: Any, **kwargs: Any) -> data.Dataset:
        source, function = self._drawing(map_func, "map_func", _kernels.map_seeded)
        return _of(source.map_and_batch(function, *args, **kwargs))

    def flat_map(self, map_func: Any, name: str | None = None) -> data.Dataset:
        source, function = self._drawing(map_func, "map_func", _kernels.call_seeded)
        return _with_global_seed(source.flat_map(function, name))

    def interleave(self, map_func: Any, *args: Any, **kwargs: Any) -> data.Dataset:
        source, function = self._drawing(map_func, "map_func", _kernels.call_seeded)
        return _with_global_seed(source.interleave(function, *args, **kwargs))

    def scan(self, initial_state: Any, scan_func: Any, name: str | None = None) -> data.Dataset:
        source, function = self._drawing(scan_func, "scan_func", _kernels.scan_seeded)
        return _of(source.scan(handed_in(initial_state), function, name))

    def filter(self, predicate: Any, name: str | None = None) -> data.Dataset:
        return self._selecting(data.Dataset.filter, predicate, name)

    def take_while(self, predicate: Any, name: str | None = None) -> data.Dataset:
        return self._selecting(data.Dataset.take_while, predicate, name)

    def _selecting(self, method: Any, predicate: Any, name: str | None) -> data.Dataset:
        source, function = self._drawing(predicate, "predicate", _kernels.call_seeded)
        selected = method(source, function, name)
        return _of(selected if function is predicate else selected.map(_kernels.without_seeds))

    # Other stages with functions

    def random_map(self, map_func: Any, *args: Any, **kwargs: Any) -> data.Dataset:
        function = _calling(map_func, "map_func", _kernels.convert_call)
        return _of(_plain(self._stage).random_map(function, *args, **kwargs))

    def group_by_window(
        self,
        key_func: Any,
        reduce_func: Any,
        window_size: int | None = None,
        window_size_func: Any = None,
        name: str | None = None,
    ) -> data.Dataset:
        functions = _calling(key_func, "key_func"), _calling(reduce_func, "reduce_func")
        if window_size_func is not None:
            window_size_func = _calling(window_size_func, "window_size_func")
        groups = super().group_by_window(*functions, window_size, window_size_func, name)
        return _with_global_seed(groups)

    def bucket_by_sequence_length(
        self, element_length_func: Any, *args: Any, **kwargs: Any
    ) -> data.Dataset:
        function = _calling(element_length_func, "element_length_func")
        return super().bucket_by_sequence_length(function, *args, **kwargs)

    def rejection_resample(self, class_func: Any, *args: Any, **kwargs: Any) -> data.Dataset:
        function = _calling(class_func, "class_func")
        return _with_global_seed(super().rejection_resample(function, *args, **kwargs))

    def batch(self, *args: Any, collate_fn: Any = None, **kwargs: Any) -> data.Dataset:
        function = None if collate_fn is None else _calling(collate_fn, "collate_fn", _collate)
        return super().batch(*args, collate_fn=function, **kwargs)

    # Reading

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        function = _calling(reduce_func, "reduce_func", _kernels.convert_call)
        return handed_out(super().reduce(handed_in(initial_state), function, name), Dataset)

    def get_single_element(self, name: str | None = None) -> Any:
        return handed_out(super().get_single_element(name), Dataset)

    def make_iterator(self, *args: Any, **kwargs: Any) -> Any:
        return Iterator(super().make_iterator(*args, **kwargs), Dataset)

    def __iter__(self) -> Any:
        return self.make_iterator()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (pickling.save(self._stage),), vars(self) or None


def _of(dataset: data.Dataset) -> data.Dataset:
    return Dataset._from_stage(dataset._stage)


def _plain(stage: Stage) -> data.Dataset:
    return data.Dataset._from_stage(stage)


def _with_global_seed(dataset: data.Dataset) -> data.Dataset:
    return Dataset._from_stage(_draws.with_global_seed(dataset._stage))


# Stored pickles name this function and the next.
def _collate(dataset_class: type, function: Callable[..., Any], rows: list[Any]) -> Any:
    batch = _kernels.call(dataset_class, function, rows)
    # A list stays one, since its rows may differ in length.
    return list(map(handed_in, batch)) if type(batch) is list else handed_in(batch)


def _restore(nodes: list[pickling.Node]) -> data.Dataset:
    return Dataset._from_stage(pickling.load(nodes))


class _FileSource(Dataset):
    """As in `cachecore.data`, calling such a class gives an ordinary Dataset."""

    _source: Callable[..., data.Dataset]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return _of(cls._source(*args, **kwargs))


class TextLineDataset(_FileSource):
    """`cachecore.data.TextLineDataset`, as a `tf.data.Dataset`."""

    __module__ = "cachecore.tf.data"
    _source = data.TextLineDataset


class TFRecordDataset(_FileSource):
    """`cachecore.data.TFRecordDataset`, as a `tf.data.Dataset`."""

    __module__ = "cachecore.tf.data"
    _source = data.TFRecordDataset


class FixedLengthRecordDataset(_FileSource):
    """`cachecore.data.FixedLengthRecordDataset`, as a `tf.data.Dataset`."""

    __module__ = "cachecore.tf.data"
    _source = data.FixedLengthRecordDataset
