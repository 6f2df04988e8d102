"""The methods of Dataset that start a pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cachecore.data._files.stages import TarSamples, list_files
from cachecore.data._iterators import DatasetBase
from cachecore.data._stages import (
    endless,
    iterables,
    sources,
)
from cachecore.data._stages.checks import Function

if TYPE_CHECKING:
    from cachecore.data._dataset import Dataset


class SourceMethods(DatasetBase):
    __slots__ = ()

    @classmethod
    def range(cls, *args: int, output_type: Any = None, name: str | None = None) -> Dataset:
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
            return cls._from_stage(sources.Range(args, name))
        return cls._from_stage(sources.TypedRange(args, output_type, name))

    @classmethod
    def from_tensors(cls, tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of one element.

        Parameters
        ----------
        tensors : object
            The element. Lists in it become arrays. Arrays are copied, unless nothing can write
            to them or they are memory-mapped.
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
        return cls._from_stage(sources.FromTensors(tensors, name))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: str | None = None) -> Dataset:
        """The rows of an array or list, or of several in nested tuples and dicts.

        Each row is handed out as a copy, so a function may write to it.

        Parameters
        ----------
        tensors : array, list, tuple or mapping
            What to slice along the first axis. Arrays are copied, unless nothing can write
            to them or they are memory-mapped. The rows of a list may differ in length.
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
        return cls._from_stage(sources.FromTensorSlices(tensors, name))

    @classmethod
    def from_generator(
        cls,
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
        return cls._from_stage(stage)

    @classmethod
    def from_iterable(cls, iterable: Iterable[Any], *, name: str | None = None) -> Dataset:
        """The very objects that an iterable gives. Only a stage that holds some may copy them.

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
        if isinstance(iterable, DatasetBase):
            return cls._from_stage(iterables.FromDataset(iterable, name))
        return cls._from_stage(iterables.FromIterable(iterable, name))

    @classmethod
    def list_files(
        cls,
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
            Local paths or URLs, with `*`, `?` and `[...]`, and `**` for any number of folders.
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
            If a pattern matches nothing.
        PermissionDeniedError
            If a folder that may have matches cannot be read.
        """
        return cls._from_stage(list_files(file_pattern, shuffle, seed, name, encoding))

    @classmethod
    def from_tar(
        cls, filenames: Any, *, num_parallel_reads: int | None = None, name: str | None = None
    ) -> Dataset:
        """The samples of tar files in WebDataset's layout. Nothing is extracted.

        Members that follow each other and whose names agree up to the first dot are one sample. It
        is a dict of "__key__", which is that part, and of the bytes of each under its extension.

        Parameters
        ----------
        filenames : path, sequence of paths, or Dataset of paths
            Local files, or URLs that fsspec can open. Each may be compressed with gzip.
        num_parallel_reads : int, optional
            How many files to read at once, on threads. They take turns, one sample each.
        name : str, optional
            A label for the stage.

        Raises
        ------
        NotFoundError
            In the place of a file that is missing.
        DataLossError
            In the place of a sample that has a link or one extension twice, or else of the rest of
            a file that is truncated, damaged, in another compression, or not grouped by key.
        """
        return cls._from_stage(TarSamples(filenames, num_parallel_reads, name))

    @classmethod
    def counter(
        cls, start: float = 0, step: float = 1, dtype: Any = None, name: str | None = None
    ) -> Dataset:
        """Counts for ever.

        Parameters
        ----------
        start, step : number
            The first element, and what is added for each next one. Fractions need a float `dtype`.
        dtype : dtype, optional
            Gives NumPy scalars of this type instead of Python ints.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            In the place of an integer that does not fit `dtype`, and of all that follow.

        Examples
        --------
        >>> list(Dataset.counter(10, -3).take(3))
        [10, 7, 4]
        """
        return cls._from_stage(endless.Counter(start, step, dtype, name))

    @classmethod
    def random(
        cls,
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Random integers below 2**32, for ever.

        Parameters
        ----------
        seed : int, optional
            Gives the numbers that tf.data gives for this seed. By default, the seed is random.
        rerandomize_each_iteration : bool, optional
            Whether each pass has new numbers. By default it has, unless there is a seed.
        name : str, optional
            A label for the stage.

        Examples
        --------
        >>> list(Dataset.random(seed=4).take(2))
        [3128586565, 2023892699]
        """
        return cls._from_stage(endless.Random(seed, rerandomize_each_iteration, name))
