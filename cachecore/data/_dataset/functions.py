"""The methods of Dataset that map, filter or expand each element by a function."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from cachecore.data._iterators import DatasetBase
from cachecore.data._stages import (
    checks,
    filtering,
    mapping,
    nesting,
)
from cachecore.data._stages.checks import Function
from cachecore.errors import InvalidArgumentError

if TYPE_CHECKING:
    from cachecore.data._dataset import Dataset


class FunctionMethods(DatasetBase):
    __slots__ = ()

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
            `OutOfRangeError`. An `async def` is awaited, on an event loop of our own.
        num_parallel_calls : int, optional
            The number of threads, of calls awaited at once, or of the executor's workers to keep
            busy. `AUTOTUNE` adds threads while that pays, or awaits 64 calls. With neither this nor
            `executor`, the reading thread calls, or one call is awaited at a time.
        deterministic : bool, optional
            With False, parallel calls may deliver elements as they are ready. By default, order is
            kept, unless the pipeline's options say otherwise.
        synchronous : bool, optional
            True insists that the reading thread makes the calls.
        use_unbounded_threadpool : bool, default False
            Has no effect: every stage owns its threads.
        name : str, optional
            A label for the stage.
        executor : concurrent.futures.Executor, optional
            Runs the calls, in chunks. It is left open. In another process, the global random
            generators of Python, NumPy and torch get new seeds.
        chunk_size : int, optional
            The number of elements in a chunk. By default it adapts to the work.

        Raises
        ------
        TypeError
            If `map_func` is not a function, or `executor` not an Executor.
        InvalidArgumentError
            If a number is out of range, `synchronous` comes with parallel calls, `chunk_size`
            without `executor`, or an async function with `synchronous` or `executor`.

        Examples
        --------
        >>> list(Dataset.range(4).map(lambda x: x * x, num_parallel_calls=2))
        [0, 1, 4, 9]
        """
        checks.function(map_func, "map_func")
        workers = checks.parallel_calls(num_parallel_calls)
        ordered = checks.deterministic(deterministic)
        checks.flag(use_unbounded_threadpool, "use_unbounded_threadpool")
        if checks.flag(synchronous, "synchronous") and (workers or executor is not None):
            raise InvalidArgumentError("synchronous excludes num_parallel_calls and executor")
        is_awaited = checks.is_awaited(map_func)
        if is_awaited and (synchronous or executor is not None):
            raise InvalidArgumentError(
                "an async map_func runs on our event loop, so it excludes synchronous and executor"
            )
        stage = self._stage
        if executor is not None:
            stage = mapping.ExecutorMap(
                stage, map_func, workers, ordered, executor, chunk_size, name
            )
        elif chunk_size is not None:
            raise InvalidArgumentError("chunk_size needs an executor")
        elif is_awaited:
            stage = mapping.AsyncMap(stage, map_func, workers or 1, ordered, name)
        elif workers:
            stage = mapping.ParallelMap(stage, map_func, workers, ordered, name)
        else:
            stage = mapping.Map(stage, map_func, name)
        return self._from_stage(stage)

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
        seeded = self._from_stage(mapping.Seeding(self._stage, seed))
        return seeded.map(map_func, num_parallel_calls, name=name, executor=executor)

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
        return self._from_stage(mapping.Scan(self._stage, initial_state, scan_func, name))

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
        return self._from_stage(filtering.Filter(self._stage, predicate, name))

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
        return self._from_stage(filtering.TakeWhile(self._stage, predicate, name))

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
        return self._from_stage(nesting.FlatMap(self._stage, map_func, name))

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
            `num_parallel_calls`. Before a `shard` it is 8, on every machine.
        block_length : int, optional
            How many elements to take from one before moving on. By default, 1.
        num_parallel_calls : int, optional
            The number of threads that open and read them, or `AUTOTUNE`. By default, none.
        deterministic : bool, optional
            With False, parallel calls may deliver elements as they are ready. By default, order is
            kept, unless the pipeline's options say otherwise.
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
        return self._from_stage(stage)
