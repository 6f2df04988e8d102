"""The methods of Dataset that take from other libraries and hand to them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cachecore.data._handoff.arrow import arrow_stage
from cachecore.data._handoff.sequence import FromSequence
from cachecore.data._iterators import DatasetBase

if TYPE_CHECKING:
    from cachecore.data import Dataset
    from cachecore.data._handoff.to_keras import KerasDataset
    from cachecore.data._handoff.to_torch import TorchDataset


class HandOffMethods(DatasetBase):
    """A base class of Dataset."""

    __slots__ = ()

    @classmethod
    def from_sequence(
        cls, source: Any, *, num_parallel_calls: int | None = None, name: str | None = None
    ) -> Dataset:
        """The items of anything with `len` and `[i]`, such as a torch dataset.

        An item is fetched only when it is needed. A `shuffle`, `shard`, `skip` or `take` that
        follows works on indices, so shuffling all of a large source is cheap, and so is its state.

        Parameters
        ----------
        source : sequence
            Its length is read now. Containers, arrays, tensors and images in an item are copied.
        num_parallel_calls : int, optional
            The number of threads that fetch items, or `AUTOTUNE`. By default, the reading thread.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `source` lacks one of the two, or is a mapping, a pandas object or an Arrow table.

        Examples
        --------
        >>> list(Dataset.from_sequence(range(0, 10**15, 5)).skip(10**3).take(2))
        [5000, 5005]
        """
        return cls._from_stage(FromSequence(source, num_parallel_calls, name))

    @classmethod
    def from_arrow(cls, source: Any, *, name: str | None = None) -> Dataset:
        """The rows of Arrow data, as dicts. It needs pyarrow.

        Numbers are NumPy scalars, lists of numbers are arrays, and a null is None, or among
        floats and times NaN and NaT.

        Parameters
        ----------
        source : path, pyarrow.Table, pyarrow.dataset.Dataset, or Arrow stream
            A path or URL names a Parquet file, a folder of them, or a pattern as for `list_files`.
            A table or record batch is read by index, like `from_sequence`. A dataset, such as one
            of Parquet or CSV files, is read in order, and so is a scanner or any object with
            `__arrow_c_stream__`. A RecordBatchReader is good for one pass only.
        name : str, optional
            A label for the stage.

        Raises
        ------
        TypeError
            If `source` is none of those.
        InvalidArgumentError
            If two columns have one name, a column's type has no exact Python value, a CSV file
            needs another delimiter or encoding, or a file has columns that the first lacks.
        NotFoundError, DataLossError
            If a path has no Parquet file. Also in the place of the rest of a file that is missing
            or damaged.
        FailedPreconditionError
            In a second pass over a reader, or if a Parquet file has been rewritten.
        """
        return cls._from_stage(arrow_stage(source, name))

    def as_keras(self) -> KerasDataset:
        """These batches as an input for `fit`, `evaluate` and `predict` of Keras 3.

        As with `tf.data`, an element is `x`, `(x, y)` or `(x, y, sample_weight)`, each epoch is a
        new pass, and an infinite dataset needs `steps_per_epoch`. A `fit` with an `initial_epoch`
        gets the batches that an uninterrupted one would have had from there.

        Returns
        -------
        object
            What to give for `x` or `validation_data`, any number of times and on any backend.
            For `fit` it has `set_epoch(epoch)`, `state_dict()` and `load_state_dict(state_dict)`.

        Raises
        ------
        InvalidArgumentError
            From Keras's method, if it also gets `y`, `sample_weight` or `class_weight`.
        """
        from cachecore.data._handoff.to_keras import KerasDataset

        return KerasDataset(self)

    def as_torch(self, *, auto_shard: bool = True) -> TorchDataset:
        """These elements as a torch `IterableDataset`, with tensors for numbers and their arrays.

        Pass `n`, counted from 0, gives the elements of `make_iterator(epoch=n)`. The workers of a
        DataLoader share them out, and with them the work of the last maps and batches.

        Parameters
        ----------
        auto_shard : bool, default True
            With False, each worker runs the whole pipeline. That is for a source that shards
            itself by `get_worker_info()`, as a Hugging Face stream does.

        Returns
        -------
        torch.utils.data.IterableDataset
            It also has `set_epoch(epoch)`, `state_dict()` and `load_state_dict(state_dict)`. If the
            elements are batches, give the DataLoader `batch_size=None`.

        Raises
        ------
        FailedPreconditionError
            From a worker, if it reads other elements than the others, or if a function's own random
            generator repeats another worker's draws. Without `set_epoch`, from a pass over a
            reshuffled `shard` that shows an earlier, unfinished one to have been no epoch.
        """
        from cachecore.data._handoff.to_torch import TorchDataset

        return TorchDataset(self, auto_shard)
