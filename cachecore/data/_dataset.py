"""The Dataset class. Each method adds one stage, which checks the arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

from cachecore import IteratorContext
from cachecore._checks import check_callable
from cachecore.data._files.stages import list_files
from cachecore.data._handoff.methods import HandOffMethods
from cachecore.data._iterators import Iterator
from cachecore.data._stages import (
    batching,
    buffering,
    checks,
    combining,
    filtering,
    iterables,
    mapping,
    nesting,
    pickling,
    selecting,
    sources,
)
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import INFINITE, UNKNOWN


class Dataset(HandOffMethods):
    """An immutable description of a sequence of elements, with the methods of `tf.data.Dataset`.

    Start from a source such as `Dataset.from_tensor_slices`. Each method returns a new Dataset,
    and each `iter(dataset)` starts a fresh pass. Elements are any objects.

    A function is a plain callable or a CapturedFunction. It gets the element as its one argument,
    except that a plain tuple is unpacked. An exception takes the place of its element, and the
    next `next()` goes on.

    Arguments are checked when a stage is added: a wrong type gives `TypeError`, and a wrong value
    or a pipeline more than 1,000 stages deep gives `InvalidArgumentError`.

    Raises
    ------
    TypeError
        If the class is called, instead of one of its sources.

    Examples
    --------
    >>> dataset = Dataset.range(10).filter(lambda x: x % 2 == 0).map(lambda x: x * x).batch(3)
    >>> [batch.tolist() for batch in dataset]
    [[0, 4, 16], [36, 64]]
    """

    __slots__ = ("__weakref__",)
    __module__ = "cachecore.data"

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Dataset must come from a source such as Dataset.from_iterable")

    # Sources

    @staticmethod
    def range(*args: int, output_type: Any = None, name: str | None = None) -> Dataset:
        """The integers of the built-in `range`.

        Parameters
        ----------
        *args : int
            `stop`, or `start, stop`, or `start, stop, step`, each within 64 bits.
        output_type : dtype, optional
            Gives NumPy scalars of this type instead of Python ints.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If the step is 0, or a number does not fit 64 bits or `output_type`.

        Examples
        --------
        >>> list(Dataset.range(1, 10, 3))
        [1, 4, 7]
        """
        if output_type is None:
            return _from_stage(sources.Range(args, name))
        return _from_stage(sources.TypedRange(args, output_type, name))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of one element.

        Parameters
        ----------
        tensors : object
            The element. Lists in it become arrays. Arrays are copied, unless they are read-only or
            memory-mapped.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a list in it does not make one array.

        Examples
        --------
        >>> list(Dataset.from_tensors([1, 2]))
        [array([1, 2])]
        """
        return _from_stage(sources.FromTensors(tensors, name))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of an array or list, or of several in nested tuples and dicts.

        Each row is handed out as a copy, so a function may write to it.

        Parameters
        ----------
        tensors : array, list, tuple or mapping
            What to slice along the first axis. Arrays are copied, unless they are read-only or
            memory-mapped. The rows of a list may differ in length.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a component is a single value, the components differ in length, or the rows of a
            DataFrame have no dtype that holds them exactly.

        Examples
        --------
        >>> list(Dataset.from_tensor_slices({"x": [1, 2], "label": ["a", "b"]}))
        [{'x': 1, 'label': 'a'}, {'x': 2, 'label': 'b'}]
        """
        return _from_stage(sources.FromTensorSlices(tensors, name))

    @staticmethod
    def from_generator(
        generator: Function,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. It is called again for each pass.

        Containers, arrays, tensors, frames and images are copied, so it may reuse a buffer.

        Parameters
        ----------
        generator : callable or CapturedFunction
            Returns an iterable.
        output_types : dtype, or nested dtypes, optional
            What each component is converted to.
        output_shapes : shape, or nested shapes, optional
            What each component is checked against. None stands for any size.
        args : tuple, optional
            The arguments of `generator`.
        output_signature : spec, or nested specs, optional
            Objects with `shape` and `dtype`, instead of `output_types` and `output_shapes`.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `generator` is not a function, or the declarations exclude each other.
        InvalidArgumentError
            In the place of an element that does not fit what was declared.

        Examples
        --------
        >>> def squares(stop):
        ...     for x in range(stop):
        ...         yield x * x
        >>> list(Dataset.from_generator(squares, args=(4,)))
        [0, 1, 4, 9]
        """
        stage = iterables.FromGenerator(
            generator, output_types, output_shapes, args, output_signature, name
        )
        return _from_stage(stage)

    @staticmethod
    def from_iterable(iterable: Iterable[Any], *, name: str | None = None) -> Dataset:
        """The very objects that an iterable gives, uncopied.

        Parameters
        ----------
        iterable : iterable
            Read anew in each pass. An iterator is good for one pass only.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `iterable` is not iterable.
        FailedPreconditionError
            In a second pass over an iterator.

        Examples
        --------
        >>> list(Dataset.from_iterable(["a", None, 3]))
        ['a', None, 3]
        """
        if isinstance(iterable, Dataset):
            return _from_stage(iterables.FromDataset(iterable, name))
        return _from_stage(iterables.FromIterable(iterable, name))

    @staticmethod
    def list_files(
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
    ) -> Dataset:
        """The names of the files and directories that match now, as `bytes`.

        Parameters
        ----------
        file_pattern : path, or sequence of paths
            Local paths or URLs, with `*`, `?` and `[...]`. No wildcard matches a slash.
        shuffle : bool, optional
            False sorts the names. By default they are shuffled for each pass.
        seed : int, optional
            Gives the order that tf.data gives.
        name : str, optional
            A label for the stage.
        encoding : str, optional
            Gives `str`, decoded by this codec.

        Raises
        ------
        InvalidArgumentError
            If nothing matches.
        """
        return _from_stage(list_files(file_pattern, shuffle, seed, name, encoding))

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Elements of several datasets side by side, up to the end of the shortest.

        Parameters
        ----------
        *args : Dataset, or tuples and dicts of them
            The inputs. Each element is nested as they are.
        datasets : tuple or dict, optional
            The same, by keyword.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If an input is not a Dataset, or not exactly one of `args` and `datasets` is given.

        Examples
        --------
        >>> list(Dataset.zip(Dataset.range(5), Dataset.from_iterable("ab")))
        [(0, 'a'), (1, 'b')]
        """
        return _from_stage(combining.Zip(args, datasets, name))

    # Stages that call a function

    def map(
        self,
        map_func: Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
        *,
        executor: Executor | None = None,
        chunk_size: int | None = None,
    ) -> Dataset:
        """What `map_func` returns for each element.

        Parameters
        ----------
        map_func : callable or CapturedFunction
            Gets an element, or the items of a plain tuple. It can end the stage by raising
            `OutOfRangeError`.
        num_parallel_calls : int, optional
            The number of threads, or of the executor's workers to keep busy. `AUTOTUNE` adds
            threads while that pays. With neither this nor `executor`, the reading thread calls.
        deterministic : bool, optional
            With False, parallel calls may deliver elements as they are ready. By default, order is
            kept.
        synchronous : bool, optional
            True insists that the reading thread makes the calls.
        use_unbounded_threadpool : bool, default False
            Has no effect: every stage owns its threads.
        name : str, optional
            A label for the stage.
        executor : concurrent.futures.Executor, optional
            Runs the calls, in chunks. It is left open.
        chunk_size : int, optional
            The number of elements in a chunk. By default it adapts to the work.

        Raises
        ------
        TypeError
            If `map_func` is not a function, or `executor` not an Executor.
        InvalidArgumentError
            If a number is out of range, `synchronous` comes with parallel calls, or `chunk_size`
            without `executor`.

        Examples
        --------
        >>> list(Dataset.range(4).map(lambda x: x * x, num_parallel_calls=2))
        [0, 1, 4, 9]
        """
        stage = mapping.map_stage(
            self._stage,
            map_func,
            num_parallel_calls=num_parallel_calls,
            deterministic=deterministic,
            synchronous=synchronous,
            use_unbounded_threadpool=use_unbounded_threadpool,
            executor=executor,
            chunk_size=chunk_size,
            name=name,
        )
        return _from_stage(stage)

    def random_map(
        self,
        map_func: Function,
        seed: int | None = None,
        num_parallel_calls: int | None = None,
        *,
        executor: Executor | None = None,
        name: str | None = None,
    ) -> Dataset:
        """A `map` whose function also gets a NumPy Generator, made for that element alone.

        The generator depends only on the seed, the epoch, the pass and the element's position, so
        threads, processes and resuming change no random number.

        Parameters
        ----------
        map_func : callable or CapturedFunction
            Gets an element, or the items of a plain tuple, and then the generator.
        seed : int, optional
            By default, the seed is random. Copies of this Dataset share it.
        num_parallel_calls : int, optional
            As for `map`.
        executor : concurrent.futures.Executor, optional
            As for `map`.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `map_func` is not a function, `seed` not an integer, or `executor` not an Executor.

        Examples
        --------
        >>> noisy = Dataset.range(3).random_map(lambda x, rng: x + rng.random(), seed=7)
        >>> list(noisy.make_iterator(epoch=1)) == list(noisy.make_iterator(epoch=1))
        True
        """
        seeded = _from_stage(mapping.Seeding(self._stage, seed))
        return seeded.map(map_func, num_parallel_calls, name=name, executor=executor)

    def map_and_batch(
        self,
        map_func: Function,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`map` and `batch` in one: each thread copies its results straight into the batch.

        An error replaces its whole batch, and later batches keep their boundaries.

        Parameters
        ----------
        map_func : callable or CapturedFunction
            As for `map`.
        batch_size : int
            The number of elements in a batch.
        drop_remainder : bool, default False
            Whether to leave out a last batch that is short.
        num_parallel_calls : int, optional
            The number of threads, or `AUTOTUNE`. By default, the reading thread calls.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a number is out of range. Also in the place of a batch that can't be stacked.

        Examples
        --------
        >>> list(Dataset.range(3).map_and_batch(lambda x: x * 10, 2))
        [array([ 0, 10]), array([20])]
        """
        stage = batching.MapAndBatch(
            self._stage, map_func, batch_size, drop_remainder, num_parallel_calls, name
        )
        return _from_stage(stage)

    def filter(self, predicate: Function, name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true.

        Parameters
        ----------
        predicate : callable or CapturedFunction
            Returns one bool for an element.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `predicate` is not a function.
        InvalidArgumentError
            In the place of an element for which it returns anything but one bool.

        Examples
        --------
        >>> list(Dataset.range(6).filter(lambda x: x % 2 == 1))
        [1, 3, 5]
        """
        return _from_stage(filtering.Filter(self._stage, predicate, name))

    def take_while(self, predicate: Function, name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false.

        An error, from the input or from `predicate`, is passed on and does not end the stage.

        Parameters
        ----------
        predicate : callable or CapturedFunction
            Returns one bool for an element.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `predicate` is not a function.
        InvalidArgumentError
            In the place of an element for which it returns anything but one bool.

        Examples
        --------
        >>> list(Dataset.from_iterable([1, 2, 9, 3]).take_while(lambda x: x < 5))
        [1, 2]
        """
        return _from_stage(filtering.TakeWhile(self._stage, predicate, name))

    def flat_map(self, map_func: Function, name: str | None = None) -> Dataset:
        """The elements of each Dataset that `map_func` returns, in turn.

        Parameters
        ----------
        map_func : callable or CapturedFunction
            Returns a Dataset for an element.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `map_func` is not a function.
        InvalidArgumentError
            In the place of an element for which `map_func` returns no Dataset.

        Examples
        --------
        >>> list(Dataset.range(1, 4).flat_map(Dataset.range))
        [0, 0, 1, 0, 1, 2]
        """
        return _from_stage(nesting.FlatMap(self._stage, map_func, name))

    def interleave(
        self,
        map_func: Function,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Blocks of elements, taken in rotation from the Datasets that `map_func` returns.

        Parameters
        ----------
        map_func : callable or CapturedFunction
            Returns a Dataset for an element.
        cycle_length : int, optional
            How many of them are open at once. The default is the number of processors, at most
            `num_parallel_calls`: give one for the same order on every machine.
        block_length : int, optional
            How many elements to take from one before moving on. By default, 1.
        num_parallel_calls : int, optional
            The number of threads that open and read them, or `AUTOTUNE`. By default, none.
        deterministic : bool, optional
            With False, parallel calls may deliver elements as they are ready. By default, order is
            kept.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a number is out of range. Also in the place of an element for which `map_func`
            returns no Dataset.

        Examples
        --------
        >>> words = Dataset.from_iterable(["abc", "XYZ"])
        >>> "".join(words.interleave(Dataset.from_iterable, cycle_length=2))
        'aXbYcZ'
        """
        stage = nesting.interleave_stage(
            self._stage,
            map_func,
            cycle_length=cycle_length,
            block_length=block_length,
            num_parallel_calls=num_parallel_calls,
            deterministic=deterministic,
            name=name,
        )
        return _from_stage(stage)

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: int | None = None,
        window_size_func: Function | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Gathers elements into windows by key, and gives what `reduce_func` makes of each.

        A window is reduced when it is full. Those left at the end follow in order of key.

        Parameters
        ----------
        key_func : callable or CapturedFunction
            Returns an integer for an element.
        reduce_func : callable or CapturedFunction
            `reduce_func(key, window)` gets the window as a Dataset, and returns a Dataset.
        window_size : int, optional
            The number of elements in a full window.
        window_size_func : callable or CapturedFunction, optional
            Returns that number for a key.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            Unless exactly one of `window_size` and `window_size_func` is given. Also in the place
            of an element or window for which a function returns the wrong kind of value.

        Examples
        --------
        >>> list(Dataset.range(5).group_by_window(lambda x: x % 2, lambda key, w: w.batch(2), 2))
        [array([0, 2]), array([1, 3]), array([4])]
        """
        stage = nesting.GroupByWindow(
            self._stage, key_func, reduce_func, window_size, window_size_func, name
        )
        return _from_stage(stage)

    def scan(self, initial_state: Any, scan_func: Function, name: str | None = None) -> Dataset:
        """A `map` that carries a state from each element to the next.

        Parameters
        ----------
        initial_state : object
            The first state. Each pass gets its own copy.
        scan_func : callable or CapturedFunction
            `scan_func(state, element)` returns `(new_state, output)`. The output is copied, so the
            state may be updated in place.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `scan_func` is not a function.
        InvalidArgumentError
            In the place of an element for which it returns no pair.

        Examples
        --------
        >>> list(Dataset.range(1, 5).scan(0, lambda total, x: (total + x, total + x)))
        [1, 3, 6, 10]
        """
        return _from_stage(mapping.Scan(self._stage, initial_state, scan_func, name))

    # Batches

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks consecutive elements into NumPy arrays, one for each leaf of their structure.

        Mappings with the same keys give a dict. Tensors of a dtype that NumPy lacks give a tensor.

        An error from the input costs the elements gathered so far: put `ignore_errors` before it.

        Parameters
        ----------
        batch_size : int
            The number of elements in a batch.
        drop_remainder : bool, default False
            Whether to leave out a last batch that is short.
        num_parallel_calls : int, optional
            Has no effect: this stage starts no thread.
        deterministic : bool, optional
            Has no effect: order is kept.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If `batch_size` is not positive. Also in the place of a batch whose elements differ in
            shape or structure, or have no dtype that holds them all exactly.

        Examples
        --------
        >>> list(Dataset.range(5).batch(2))
        [array([0, 1]), array([2, 3]), array([4])]
        """
        stage = batching.Batch(
            self._stage,
            batch_size,
            drop_remainder,
            name,
            num_parallel_calls=num_parallel_calls,
            deterministic=deterministic,
        )
        return _from_stage(stage)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, for elements of different sizes, which it pads at the end.

        Parameters
        ----------
        batch_size : int
            The number of elements in a batch.
        padded_shapes : shape, or nested shapes, optional
            The shape of each leaf after padding. None or -1 stands for the batch's longest.
        padding_values : scalar, or nested scalars, optional
            What to pad with. By default, zero or empty text.
        drop_remainder : bool, default False
            Whether to leave out a last batch that is short.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a size or a padding value is not valid. Also in the place of a batch whose elements
            differ in rank or structure.
        DataLossError
            In the place of a batch with an element larger than `padded_shapes`.

        Examples
        --------
        >>> [batch.tolist() for batch in Dataset.from_iterable([[1], [2, 3]]).padded_batch(2)]
        [[[1, 0], [2, 3]]]
        """
        padding = padded_shapes, padding_values
        stage = batching.Batch(self._stage, batch_size, drop_remainder, name, padding=padding)
        return _from_stage(stage)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element, as copies.

        Parameters
        ----------
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            In the place of an element that has a single value for a leaf, or leaves of different
            lengths.

        Examples
        --------
        >>> [int(x) for x in Dataset.from_iterable([[1, 2], [3]]).unbatch()]
        [1, 2, 3]
        """
        return _from_stage(batching.Unbatch(self._stage, name))

    # Order and number

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws elements at random from a buffer, which it refills from the input.

        Parameters
        ----------
        buffer_size : int
            The number of elements to draw from. `UNKNOWN_CARDINALITY` buffers the whole input.
        seed : int, optional
            Gives the order that tf.data gives for this seed. By default, the seed is random.
        reshuffle_each_iteration : bool, default True
            Whether each pass has a new order.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If `buffer_size` is neither positive nor `UNKNOWN_CARDINALITY`.

        Examples
        --------
        >>> list(Dataset.range(10).shuffle(10, seed=42))
        [5, 9, 6, 4, 7, 1, 2, 8, 3, 0]
        """
        stage = buffering.Shuffle(self._stage, buffer_size, seed, reshuffle_each_iteration, name)
        return _from_stage(stage)

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """Several passes over this dataset, one after the other.

        Parameters
        ----------
        count : int, optional
            The number of passes. With None or -1 they go on until one gives no element.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `count` is not an integer.

        Examples
        --------
        >>> list(Dataset.range(2).repeat(3))
        [0, 1, 0, 1, 0, 1]
        """
        return _from_stage(selecting.Repeat(self._stage, count, name))

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements. Errors are passed on, and not counted.

        Parameters
        ----------
        count : int
            The most elements to give, or -1 for all.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `count` is not an integer.

        Examples
        --------
        >>> list(Dataset.range(10).take(3))
        [0, 1, 2]
        """
        return _from_stage(selecting.Take(self._stage, count, name))

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """All but the first `count` elements. Errors are passed on, and not counted.

        Parameters
        ----------
        count : int
            The number of elements to leave out, or -1 for all.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `count` is not an integer.

        Examples
        --------
        >>> list(Dataset.range(5).skip(3))
        [3, 4]
        """
        return _from_stage(selecting.Skip(self._stage, count, name))

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, from position `index` on.

        Parameters
        ----------
        num_shards : int
            The number of parts that the dataset is split into.
        index : int
            Which part to give, from 0.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            Unless `0 <= index < num_shards`.

        Examples
        --------
        >>> list(Dataset.range(10).shard(3, 1))
        [1, 4, 7]
        """
        return _from_stage(selecting.Shard(self._stage, num_shards, index, name))

    def unique(self, name: str | None = None) -> Dataset:
        """The first of each set of equal elements.

        Elements may be numbers, text, bytes, None and NumPy arrays, in tuples, lists and dicts.
        Numbers are equal within their kind: 1 equals `np.int32(1)`, but neither 1.0 nor True. A
        pass remembers each distinct element, so its memory grows with their number.

        Parameters
        ----------
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            In the place of an element that holds a value of any other type.

        Examples
        --------
        >>> list(Dataset.from_iterable([3, 1, 3, np.int64(1), "a", "a"]).unique())
        [3, 1, 'a']
        """
        return _from_stage(filtering.Unique(self._stage, name))

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs of an index and an element. An error uses up an index.

        Parameters
        ----------
        start : int, default 0
            The first index.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `start` is not an integer.

        Examples
        --------
        >>> list(Dataset.from_iterable("ab").enumerate(1))
        [(1, 'a'), (2, 'b')]
        """
        return _from_stage(combining.Enumerate(self._stage, start, name))

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """This dataset's elements, then another's.

        Parameters
        ----------
        dataset : Dataset
            What comes second.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `dataset` is not a Dataset.

        Examples
        --------
        >>> list(Dataset.range(2).concatenate(Dataset.range(7, 9)))
        [0, 1, 7, 8]
        """
        return _from_stage(combining.Concatenate(self._stage, dataset, name))

    def prefetch(self, buffer_size: int | None, name: str | None = None) -> Dataset:
        """The same elements, read ahead on a thread.

        Parameters
        ----------
        buffer_size : int or None
            The most elements to read ahead. With `AUTOTUNE` or None that is 2, and grows to 256
            while they are taken quickly and fit the budget. With 0 no thread starts.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If `buffer_size` is negative and not `AUTOTUNE`.

        Examples
        --------
        >>> list(Dataset.range(3).prefetch(2))
        [0, 1, 2]
        """
        return _from_stage(buffering.Prefetch(self._stage, buffer_size, name))

    def cache(self, filename: str = "", name: str | None = None) -> Dataset:
        """Keeps the first complete pass without errors in memory, and replays it from then on.

        Parameters
        ----------
        filename : str, optional
            Must be empty.
        name : str, optional
            A label for the stage.

        Raises
        ------
        UnimplementedError
            If a file name is given.

        Examples
        --------
        >>> calls = []
        >>> dataset = Dataset.range(2).map(lambda x: calls.append(x) or x).cache()
        >>> list(dataset), list(dataset), calls
        ([0, 1], [0, 1], [0, 1])
        """
        return _from_stage(buffering.Cache(self._stage, filename, name))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leaves out each element in whose place there is an Exception.

        Parameters
        ----------
        log_warning : bool, default False
            Whether to log each one, to the logger `cachecore`.
        name : str, optional
            A label for the stage.

        Raises
        ------
        concurrent.futures.BrokenExecutor
            From the input. It is passed on, because it would spoil every later element too.

        Examples
        --------
        >>> list(Dataset.from_iterable(["1", "x", "3"]).map(int).ignore_errors())
        [1, 3]
        """
        return _from_stage(filtering.IgnoreErrors(self._stage, log_warning, name))

    # Using a dataset

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Returns `transformation_func(self)`, so that a function can stand in a chain of methods.

        Parameters
        ----------
        transformation_func : callable
            Takes a Dataset and returns one.

        Raises
        ------
        TypeError
            If it is not callable, or returns no Dataset.

        Examples
        --------
        >>> list(Dataset.range(5).apply(lambda dataset: dataset.skip(1).take(2)))
        [1, 2]
        """
        check_callable(transformation_func, "transformation_func")
        result = transformation_func(self)
        checks.dataset(result, "the result of transformation_func")
        return result

    def reduce(self, initial_state: Any, reduce_func: Function, name: str | None = None) -> Any:
        """Runs one pass, and folds its elements into one value.

        Parameters
        ----------
        initial_state : object
            The first state. Arrays and built-in containers in it are copied.
        reduce_func : callable or CapturedFunction
            `reduce_func(state, element)` returns the new state.
        name : str, optional
            A label for the stage.

        Returns
        -------
        object
            The last state.

        Raises
        ------
        Exception
            The first error of the pipeline or of `reduce_func`, which ends the pass.

        Examples
        --------
        >>> Dataset.range(5).reduce(0, lambda total, x: total + x)
        10
        """
        stage = mapping.Reduce(self._stage, initial_state, reduce_func, name)
        with Iterator(_from_stage(stage)) as iterator:
            return next(iterator)

    def make_iterator(
        self, ctx: IteratorContext | None = None, *, epoch: int | None = None, profile: bool = False
    ) -> Iterator:
        """Starts a fresh pass, whose functions are instantiated in `ctx`.

        Parameters
        ----------
        ctx : IteratorContext, optional
            Holds the library in which named functions are found. By default, a new context.
        epoch : int, optional
            Decides every seeded choice, so the pass is the same in any process and whatever was
            iterated before. Epoch 0 is the first pass of a new Dataset. By default, this is the
            Dataset's next pass, as with `iter`.
        profile : bool, default False
            Whether to time every stage, for the iterator's `profile()`.

        Returns
        -------
        Iterator
            The pass. Close it, or use it in a `with` block, to stop early.

        Raises
        ------
        TypeError
            If `ctx` is not an IteratorContext.
        InvalidArgumentError
            If `epoch` is negative.
        NotFoundError
            If a CapturedFunction names a function that the context does not have.

        Examples
        --------
        >>> with Dataset.range(10).make_iterator() as iterator:
        ...     next(iterator)
        0
        """
        return Iterator(self, ctx, epoch=epoch, profile=profile)

    def as_numpy_iterator(self) -> Iterator:
        """The same as `iter(self)`, since elements need no conversion.

        Returns
        -------
        Iterator
            The pass. Close it, or use it in a `with` block, to stop early.

        Examples
        --------
        >>> list(Dataset.range(3).as_numpy_iterator())
        [0, 1, 2]
        """
        return Iterator(self)

    def cardinality(self) -> int:
        """The number of elements, as far as it is known without running the pipeline.

        Returns
        -------
        int
            The number, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`. It assumes no error and no
            early end.

        Examples
        --------
        >>> Dataset.range(10).batch(4).cardinality()
        3
        """
        count: int = self._stage.cardinality
        return count

    def __iter__(self) -> Iterator:
        """Starts a fresh pass."""
        return Iterator(self)

    def __len__(self) -> int:
        """The cardinality, or `TypeError` where that is infinite or unknown."""
        if (count := self.cardinality()) < 0:
            raise TypeError(f"the length of this dataset is {self._length_in_words()}")
        return count

    def __bool__(self) -> bool:
        """Always True, whatever the length."""
        return True

    def __repr__(self) -> str:
        return f"<Dataset of length {self._length_in_words()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (pickling.save(self._stage),)

    def __copy__(self) -> Dataset:
        return self

    def _length_in_words(self) -> str:
        count = self.cardinality()
        return {INFINITE: "infinite", UNKNOWN: "unknown"}.get(count) or str(count)


_from_stage = Dataset._from_stage


# Stored pickles name this function and have this argument. Where a method of Dataset is a stage's
# function, as in `flat_map(Dataset.range)`, they name the class in this module too.
def _restore(nodes: list[pickling.Node]) -> Dataset:
    return _from_stage(pickling.load(nodes))
