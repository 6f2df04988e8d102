"""The methods of Dataset that decide which elements come, in what order and when."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from cachecore.data._files import caching
from cachecore.data._files.paths import as_path
from cachecore.data._iterators import DatasetBase
from cachecore.data._stages import (
    buffering,
    filtering,
    sampling,
    selecting,
    sharding,
)
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import INFINITE
from cachecore.errors import InvalidArgumentError

if TYPE_CHECKING:
    from cachecore.data._dataset import Dataset


class OrderMethods(DatasetBase):
    __slots__ = ()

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
        return self._from_stage(stage)

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """Several passes over this dataset, one after the other.

        Parameters
        ----------
        count : int, optional
            The number of passes. With None or -1 they go on until one gives no element. After a
            `shard` that is a `FailedPreconditionError`, since other ranks would wait for this one.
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
        return self._from_stage(selecting.Repeat(self._stage, count, name))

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
        return self._from_stage(selecting.Take(self._stage, count, name))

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
        return self._from_stage(selecting.Skip(self._stage, count, name))

    def shard(
        self, num_shards: int, index: int, name: str | None = None, *, drop_remainder: bool = False
    ) -> Dataset:
        """Every `num_shards`-th element, from position `index` on.

        All ranks have to read the same order, so from now on the stages before it have fixed
        defaults for their seeds and cycle lengths, and `deterministic=False` is ignored there.

        Parameters
        ----------
        num_shards : int
            The number of parts that the dataset is split into.
        index : int
            Which part to give, from 0.
        name : str, optional
            A label for the stage.
        drop_remainder : bool, default False
            Whether to leave out a last round that is short, so that all parts are equally long.
            A state then loads under any `index` and `num_shards`, if nothing but `map`,
            `random_map`, `batch` and `prefetch` follows.

        Raises
        ------
        InvalidArgumentError
            Unless `0 <= index < num_shards`, or if a source is a set.
        FailedPreconditionError
            If an unseeded stage before it has given an order that has to stay, as under a `cache`.

        Examples
        --------
        >>> list(Dataset.range(10).shard(3, 1))
        [1, 4, 7]
        """
        stage = sharding.shard_stage(self._stage, num_shards, index, drop_remainder, name)
        return self._from_stage(stage)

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
        return self._from_stage(filtering.Unique(self._stage, name))

    def rejection_resample(
        self,
        class_func: Function,
        target_dist: Any,
        initial_dist: Any = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Drops elements at random so that classes have the wanted shares. Gives (class, element).

        Parameters
        ----------
        class_func : callable or CapturedFunction
            Returns an element's class, an integer from 0.
        target_dist : list of numbers
            The share that each class is to have, in any scale.
        initial_dist : list of numbers, optional
            The share that each has in the input. By default, they are counted as they come.
        seed : int, optional
            Makes the draws repeatable, though not those of tf.data. Each pass has new ones.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If the shares are negative or all zero, or a wanted class has no initial share. Also in
            the place of an element whose class is out of range.

        Examples
        --------
        >>> list(Dataset.range(6).rejection_resample(lambda x: x % 2, [0, 1]))
        [(1, 1), (1, 3), (1, 5)]
        """
        stage = sampling.RejectionResample(
            self._stage, class_func, target_dist, initial_dist, seed, name
        )
        return self._from_stage(stage)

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
        Exception
            Those of the input that would cost good elements too, such as `BrokenExecutor`.

        Examples
        --------
        >>> list(Dataset.from_iterable(["1", "x", "3"]).map(int).ignore_errors())
        [1, 3]
        """
        return self._from_stage(filtering.IgnoreErrors(self._stage, log_warning, name))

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
        return self._from_stage(buffering.Prefetch(self._stage, buffer_size, name))

    def cache(
        self,
        filename: str | bytes | os.PathLike[Any] = "",
        name: str | None = None,
        *,
        version: str | int | None = None,
    ) -> Dataset:
        """Keeps the first complete pass without errors, and replays it from then on.

        Parameters
        ----------
        filename : path, optional
            Keeps it in a file whose name begins so, instead of in memory. The file is served only
            to the same stages, sources and functions, and is otherwise written anew.
        name : str, optional
            A label for the stage.
        version : str or int, optional
            With a `filename`: functions and files are not tracked, and you change this instead.

        Raises
        ------
        UnimplementedError
            If `filename` is a URL.
        NotFoundError, DataLossError
            In the place of an element, if the folder is missing or the file is damaged.

        Examples
        --------
        >>> calls = []
        >>> dataset = Dataset.range(2).map(lambda x: calls.append(x) or x).cache()
        >>> list(dataset), list(dataset), calls
        ([0, 1], [0, 1], [0, 1])
        """
        if path := as_path(filename, "filename"):
            return self._from_stage(caching.FileCache(self._stage, path, version, name))
        if version is not None:
            raise InvalidArgumentError("version has no effect without a filename")
        return self._from_stage(buffering.Cache(self._stage, name))

    def save(self, path: str | bytes | os.PathLike[Any]) -> None:
        """Writes one pass to a file, for `Dataset.load`. An old one is replaced once that is whole.

        Parameters
        ----------
        path : path
            A local file.

        Raises
        ------
        InvalidArgumentError
            If the dataset is endless, or an element can't be pickled.
        """
        if self._stage.cardinality == INFINITE:
            raise InvalidArgumentError("an endless dataset can't be saved")
        with iter(self) as elements:  # type: ignore[call-overload]
            caching.save(elements, as_path(path, "path"))

    @classmethod
    def load(cls, path: str | bytes | os.PathLike[Any], name: str | None = None) -> Dataset:
        """The elements of a file that `save` or `cache` has written, whatever pipeline made them.

        Load only files that you trust, since they may hold pickles.

        Parameters
        ----------
        path : path
            A local file, or the `filename` that `cache` was given.
        name : str, optional
            A label for the stage.

        Raises
        ------
        NotFoundError, DataLossError
            If the file is missing or damaged.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Dataset.range(3).save(f"{folder}/numbers")
        ...     list(Dataset.load(f"{folder}/numbers"))
        [0, 1, 2]
        """
        return cls._from_stage(caching.Load(as_path(path, "path"), name))
