"""The Dataset class: each method checks its arguments and adds one recipe."""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
import secrets
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import Executor
from typing import Any, TypeAlias

import numpy as np

from cachecore import CapturedFunction, IteratorContext
from cachecore._checks import check_callable, wrong_type
from cachecore.data import _cardinality as counts
from cachecore.data import _checks as check
from cachecore.data import _graph, _pickling, _sources
from cachecore.data import _iterators as stages
from cachecore.data._arrays import cast
from cachecore.data._checks import AUTOTUNE, INT64_MAX
from cachecore.data._executor import Sender
from cachecore.data._iterators import Iterator
from cachecore.data._padding import Padder
from cachecore.errors import InvalidArgumentError, UnimplementedError

_Function: TypeAlias = Callable[..., Any] | CapturedFunction

_MAX_CYCLE_LENGTH = 1 << 20
_MAX_BLOCK_LENGTH = 1 << 40
_MAX_CHUNK_SIZE = 1 << 20
# With these two, a seed shuffles as it does in tf.data when no global seed is set.
_GRAPH_SEED = 87654321
_SEED_MODULUS = 2**31 - 1


class Dataset(stages.Recipe):
    """An immutable recipe for a sequence of elements, with the methods of `tf.data.Dataset`.

    Functions are plain Python callables or CapturedFunctions. An exception takes the place of its
    element, and the next `next()` goes on. `name` is accepted everywhere and has no effect.
    """

    __slots__ = ("__weakref__",)
    __module__ = "cachecore.data"

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Dataset must come from a source such as Dataset.from_iterable")

    def _then(
        self, kind: type[stages.Stage], options: tuple[Any, ...], count: int, name: str | None
    ) -> Dataset:
        return _node(kind, (self,), options, count, name)

    # Sources

    @staticmethod
    def range(*args: int, output_type: Any = None, name: str | None = None) -> Dataset:
        """The integers of the built-in `range`; with `output_type`, as NumPy scalars."""
        if not 1 <= len(args) <= 3:
            raise InvalidArgumentError(f"range takes 1 to 3 integers, not {len(args)}")
        numbers = [check.integer(number, "each argument of range") for number in args]
        if numbers[2:] == [0]:
            raise InvalidArgumentError("the step of range must not be 0")
        span = builtins.range(*numbers)
        count = (span[-1] - span[0]) // span.step + 1 if span else 0
        dataset = _node(stages.RangeStage, (), (span.start, span.step, count), count, name)
        if output_type is None:
            return dataset
        dtype = _sources.numpy_dtype(output_type, "output_type")
        if dtype.kind not in "iuf":
            raise InvalidArgumentError(f"output_type must be a type of real numbers, not {dtype}")
        cast(np.array([*span[:1], *span[-1:]]), dtype, "the range")
        return dataset.map(dtype.type)

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element. Lists in it become arrays."""
        return _node(stages.SingleStage, (), (stages.map_leaves(_sources.own, tensors),), 1, name)

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of an array or list, or of several in nested tuples and dicts."""
        arrays, rows = stages.sliceable(stages.map_leaves(_sources.own_rows, tensors))
        return _node(stages.SlicesStage, (), (arrays, rows), rows, name)

    @staticmethod
    def from_generator(
        generator: _Function,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Copies of what `generator(*args)` yields, converted and checked if types are declared."""
        check.function(generator, "generator")
        if not isinstance(args, Iterable | None):
            raise wrong_type("args", "a tuple", args)
        declared = (output_types, output_shapes, output_signature)
        signature = None if all(d is None for d in declared) else _sources.Signature(*declared)
        options = (generator, () if args is None else tuple(args), signature)
        return _node(stages.GeneratorStage, (), options, counts.UNKNOWN, name)

    @staticmethod
    def from_iterable(iterable: Iterable[Any], *, name: str | None = None) -> Dataset:
        """The very objects that the iterable gives. An iterator is good for one pass."""
        if not (isinstance(iterable, Iterable) or hasattr(type(iterable), "__getitem__")):
            raise wrong_type("iterable", "iterable", iterable)
        count = counts.UNKNOWN
        if isinstance(iterable, Dataset):
            count = iterable.cardinality()
        elif isinstance(iterable, Sized):
            # Some classes have a length only at times, and a range's may be too large.
            with contextlib.suppress(TypeError, OverflowError):
                count = len(iterable)
        return _node(
            stages.IterableStage, (), (iter, (_sources.rereadable(iterable),)), count, name
        )

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Elements of several datasets side by side, nested as the datasets are."""
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes datasets either by position or as datasets=")
        inputs: list[Dataset] = []

        def position(dataset: object) -> int:
            inputs.append(_dataset(dataset, "each input of zip"))
            return len(inputs) - 1

        layout = stages.map_leaves(position, args[0] if len(args) == 1 else args or datasets)
        if not inputs:
            raise InvalidArgumentError("zip needs at least one dataset")
        count = counts.zipped([dataset.cardinality() for dataset in inputs])
        return _node(stages.ZipStage, tuple(inputs), (layout,), count, name)

    # Stages that call a function

    def map(
        self,
        map_func: _Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
        *,
        executor: Executor | None = None,
        chunk_size: int | None = None,
    ) -> Dataset:
        """`map_func` of each element; a plain tuple is unpacked into its arguments.

        The calls run on `num_parallel_calls` threads, if that is given. With an `executor` they go
        there in chunks, and `num_parallel_calls` is the number of its workers to keep busy.
        """
        check.function(map_func, "map_func")
        workers = check.parallel_calls(num_parallel_calls)
        ordered = check.flag(deterministic, "deterministic", default=True)
        check.flag(use_unbounded_threadpool, "use_unbounded_threadpool")
        if check.flag(synchronous, "synchronous") and (workers or executor is not None):
            raise InvalidArgumentError("synchronous excludes num_parallel_calls and executor")
        count = self.cardinality()
        if executor is not None:
            if not isinstance(executor, Executor):
                expected = "a concurrent.futures.Executor, such as Dask's client.get_executor()"
                raise wrong_type("executor", expected, executor)
            if chunk_size is not None:
                chunk_size = check.integer(chunk_size, "chunk_size", 1, _MAX_CHUNK_SIZE)
            workers = workers or check.processors()
            sender = functools.partial(Sender, map_func, executor, workers, chunk_size)
            return self._then(stages.ExecutorMapStage, (sender, ordered), count, name)
        if chunk_size is not None:
            raise InvalidArgumentError("chunk_size needs an executor")
        if workers:
            return self._then(stages.ParallelMapStage, (map_func, workers, ordered), count, name)
        return self._then(stages.MapStage, (map_func,), count, name)

    def map_and_batch(
        self,
        map_func: _Function,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`map` and `batch` in one, with the copying shared among the threads."""
        check.function(map_func, "map_func")
        workers = check.parallel_calls(num_parallel_calls)
        return self._batched(
            stages.MapAndBatchStage, batch_size, drop_remainder, (map_func, workers), name
        )

    def filter(self, predicate: _Function, name: str | None = None) -> Dataset:
        """The elements for which `predicate` returns True. It must return one bool."""
        check.function(predicate, "predicate")
        return self._then(stages.FilterStage, (predicate,), counts.UNKNOWN, name)

    def flat_map(self, map_func: _Function, name: str | None = None) -> Dataset:
        """The elements of each Dataset that `map_func` returns, in turn."""
        return self.interleave(map_func, 1, name=name)

    def interleave(
        self,
        map_func: _Function,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Blocks of elements from `cycle_length` of the Datasets that `map_func` returns."""
        check.function(map_func, "map_func")
        workers = check.parallel_calls(num_parallel_calls)
        ordered = check.flag(deterministic, "deterministic", default=True)
        cycle = AUTOTUNE if cycle_length is None else cycle_length
        cycle = check.size_or(AUTOTUNE, "AUTOTUNE", cycle, "cycle_length", _MAX_CYCLE_LENGTH)
        if cycle == AUTOTUNE:
            cycle = min(check.processors(), workers or _MAX_CYCLE_LENGTH)
        block = 1 if block_length is None else block_length
        options = (map_func, cycle, check.integer(block, "block_length", 1, _MAX_BLOCK_LENGTH))
        if workers:
            return self._then(
                stages.ParallelInterleaveStage, (*options, workers, ordered), counts.UNKNOWN, name
            )
        return self._then(stages.InterleaveStage, options, counts.UNKNOWN, name)

    def group_by_window(
        self,
        key_func: _Function,
        reduce_func: _Function,
        window_size: int | None = None,
        window_size_func: _Function | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Gathers elements by integer key, and gives those of each `reduce_func(key, window)`."""
        check.function(key_func, "key_func")
        check.function(reduce_func, "reduce_func")
        if (window_size is None) == (window_size_func is None):
            raise InvalidArgumentError("give exactly one of window_size and window_size_func")
        if window_size is None:
            check.function(window_size_func, "window_size_func")
        else:
            window_size = check.integer(window_size, "window_size", 1)
        options = (key_func, reduce_func, window_size, window_size_func)
        return self._then(stages.GroupStage, options, counts.UNKNOWN, name)

    def scan(self, initial_state: Any, scan_func: _Function, name: str | None = None) -> Dataset:
        """The outputs of `state, output = scan_func(state, element)`."""
        options = (check.function(scan_func, "scan_func"), stages.snapshot(initial_state))
        return self._then(stages.ScanStage, options, self.cardinality(), name)

    # Batches

    def _batched(
        self,
        kind: type[stages.Stage],
        batch_size: int,
        drop_remainder: bool,
        options: tuple[Any, ...],
        name: str | None,
    ) -> Dataset:
        size, drop = check.batch_size(batch_size), check.flag(drop_remainder, "drop_remainder")
        count = counts.batched(self.cardinality(), size, drop)
        return self._then(kind, (size, drop, *options), count, name)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks consecutive elements, leaf by leaf, into NumPy arrays. It starts no thread."""
        check.parallel_calls(num_parallel_calls)
        check.flag(deterministic, "deterministic")
        return self._batched(stages.BatchStage, batch_size, drop_remainder, (None,), name)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, with each dimension padded to the given size or the batch's longest."""
        padder = Padder(padded_shapes, padding_values)
        return self._batched(stages.BatchStage, batch_size, drop_remainder, (padder,), name)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element."""
        count = counts.unbatched(self.cardinality(), _graph.rows_per_element(self))
        return self._then(stages.UnbatchStage, (), count, name)

    # Order and number

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws at random from a buffer. `UNKNOWN_CARDINALITY` buffers the whole input."""
        size = check.size_or(counts.UNKNOWN, "UNKNOWN_CARDINALITY", buffer_size, "buffer_size")
        reshuffle = check.flag(reshuffle_each_iteration, "reshuffle_each_iteration", default=True)
        if seed is None:
            seeds = stages.Seeds(secrets.randbits(64), secrets.randbits(64), reshuffle)
        else:
            seeds = stages.Seeds(
                _GRAPH_SEED, check.integer(seed, "seed") % _SEED_MODULUS, reshuffle
            )
        options = (INT64_MAX if size == counts.UNKNOWN else size, seeds)
        return self._then(stages.ShuffleStage, options, self.cardinality(), name)

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """`count` passes over this dataset; for None or -1, as long as they give elements."""
        times = -1 if count is None else check.integer(count, "count")
        total = counts.repeated(self.cardinality(), times)
        return self._then(stages.RepeatStage, (times,), total, name)

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements; for -1, all."""
        limit, total = check.integer(count, "count"), self.cardinality()
        if limit < 0:
            return self._then(stages.TakeStage, (INT64_MAX,), total, name)
        return self._then(stages.TakeStage, (limit,), counts.taken(total, limit), name)

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """All but the first `count` elements; for -1, none."""
        first, total = check.integer(count, "count"), self.cardinality()
        if first < 0:
            return self._then(stages.TakeStage, (0,), min(total, 0), name)
        return self._then(stages.StrideStage, (first, 0), counts.strided(total, first, 1), name)

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, from position `index` on."""
        step = check.integer(num_shards, "num_shards", 1)
        first = check.integer(index, "index", 0, step - 1)
        count = counts.strided(self.cardinality(), first, step)
        return self._then(stages.StrideStage, (first, step - 1), count, name)

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs of an index and an element."""
        options = (check.integer(start, "start"),)
        return self._then(stages.EnumerateStage, options, self.cardinality(), name)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """This dataset's elements, then the other's."""
        count = counts.concatenated(self.cardinality(), _dataset(dataset, "dataset").cardinality())
        return _node(stages.ConcatenateStage, (self, dataset), (), count, name)

    def prefetch(self, buffer_size: int | None, name: str | None = None) -> Dataset:
        """Reads up to `buffer_size` elements ahead, on a thread."""
        size = AUTOTUNE if buffer_size is None else check.integer(buffer_size, "buffer_size", -1)
        if size == 0:
            return self.take(-1, name)
        options = (2, True) if size == AUTOTUNE else (size, False)
        return self._then(stages.PrefetchStage, options, self.cardinality(), name)

    def cache(self, filename: str = "", name: str | None = None) -> Dataset:
        """Keeps the first pass that is complete and free of errors in memory, for later ones."""
        if not isinstance(filename, str | bytes | os.PathLike):
            raise wrong_type("filename", "a str", filename)
        if filename:
            raise UnimplementedError("cache keeps elements in memory only: leave out filename")
        return self._then(stages.CacheStage, (stages.Recording(),), self.cardinality(), name)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leaves out every element that is an Exception, except for a broken executor."""
        options = (check.flag(log_warning, "log_warning"),)
        return self._then(stages.IgnoreErrorsStage, options, counts.UNKNOWN, name)

    # Using a dataset

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func(self)`, for chaining."""
        check_callable(transformation_func, "transformation_func")
        return _dataset(transformation_func(self), "the result of transformation_func")

    def reduce(self, initial_state: Any, reduce_func: _Function, name: str | None = None) -> Any:
        """The final `state = reduce_func(state, element)`. The first error is raised."""
        options = (check.function(reduce_func, "reduce_func"), initial_state)
        with iter(self._then(stages.ReduceStage, options, 1, name)) as iterator:
            return next(iterator)

    def make_iterator(self, ctx: IteratorContext | None = None) -> Iterator:
        """A fresh pass, whose functions are instantiated in `ctx`."""
        return Iterator(self, ctx)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(self)`: elements are never tensors."""
        return Iterator(self)

    def cardinality(self) -> int:
        """The number of elements, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
        return self._cardinality

    def __iter__(self) -> Iterator:
        return Iterator(self)

    def __len__(self) -> int:
        if self._cardinality < 0:
            raise TypeError(f"the length of this dataset is {self._length_in_words()}")
        return self._cardinality

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset of length {self._length_in_words()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (_pickling.save(self),)

    def __copy__(self) -> Dataset:
        return self

    def _length_in_words(self) -> str:
        words = {counts.INFINITE: "infinite", counts.UNKNOWN: "unknown"}
        return words.get(self._cardinality) or str(self._cardinality)


# Stored pickles name this function and have this argument. Where a method of Dataset is a stage's
# function, as in `flat_map(Dataset.range)`, they name the class in this module too.
def _restore(nodes: list[_pickling.Node]) -> stages.Recipe:
    return _pickling.load(Dataset, nodes)


def _node(
    kind: type[stages.Stage],
    inputs: tuple[Dataset, ...],
    options: tuple[Any, ...],
    count: int,
    name: str | None,
) -> Dataset:
    check.name(name)
    return Dataset._make(kind, inputs, options, count)


def _dataset(value: object, what: str) -> Dataset:
    if not isinstance(value, Dataset):
        raise wrong_type(what, "a Dataset", value)
    return value
