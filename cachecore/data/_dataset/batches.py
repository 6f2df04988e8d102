"""The methods of Dataset that make batches and windows, or take them apart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cachecore.data._iterators import DatasetBase
from cachecore.data._stages import (
    batching,
    checks,
    nesting,
    packing,
    regrouping,
)
from cachecore.data._stages.checks import Function

if TYPE_CHECKING:
    from cachecore.data._dataset import Dataset


class BatchMethods(DatasetBase):
    __slots__ = ()

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        collate_fn: Function | None = None,
    ) -> Dataset:
        """Stacks consecutive elements into NumPy arrays, one for each leaf of their structure.

        Mappings with the same keys give a dict. Tensors of a dtype that NumPy lacks give a tensor.

        An error takes the place of one element, and those gathered so far stay for the next batch.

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
        collate_fn : callable or CapturedFunction, optional
            Makes each batch instead, from a list of its elements, as in torch's DataLoader.

        Raises
        ------
        InvalidArgumentError
            If `batch_size` is not positive. Also in the place of an element that differs from most
            in shape, structure, labels or dtype; where none clearly does, of the whole batch.

        Examples
        --------
        >>> list(Dataset.range(5).batch(2))
        [array([0, 1]), array([2, 3]), array([4])]
        """
        checks.parallel_calls(num_parallel_calls)
        checks.deterministic(deterministic)
        if collate_fn is None:
            return self._from_stage(batching.Batch(self._stage, batch_size, drop_remainder, name))
        stage = batching.CollatedBatch(self._stage, batch_size, drop_remainder, collate_fn, name)
        return self._from_stage(stage)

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
            If a size or a padding value is not valid. Also as for `batch`, where elements differ in
            rank or structure.
        DataLossError
            In the place of an element that is larger than `padded_shapes`.

        Examples
        --------
        >>> [batch.tolist() for batch in Dataset.from_iterable([[1], [2, 3]]).padded_batch(2)]
        [[[1, 0], [2, 3]]]
        """
        padding = padded_shapes, padding_values
        stage = batching.Batch(self._stage, batch_size, drop_remainder, name, padding=padding)
        return self._from_stage(stage)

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

        An error takes the place of one element, as in `batch`.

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
            If a number is out of range. Also as for `batch`, where elements can't be stacked.

        Examples
        --------
        >>> list(Dataset.range(3).map_and_batch(lambda x: x * 10, 2))
        [array([ 0, 10]), array([20])]
        """
        stage = batching.MapAndBatch(
            self._stage, map_func, batch_size, drop_remainder, num_parallel_calls, name
        )
        return self._from_stage(stage)

    def pack(
        self, length: int, *, split: bool = True, padding_value: Any = 0, name: str | None = None
    ) -> Dataset:
        """Puts sequences together into rows of one length, for training with little padding.

        An element is a list or array of numbers, or a dict of such that are equally long. A row is
        a dict of "tokens", or of the elements' own keys, and of two int32 arrays: "segment_ids"
        counts the row's sequences from 1, and "positions" their items from 0. Both are 0 in the
        padding. Empty sequences are left out.

        Parameters
        ----------
        length : int
            The number of items in a row.
        split : bool, default True
            With True, sequences are joined in order and cut where a row ends, and only the last row
            is padded. With False, each goes whole into the first of 16 open rows that has room.
        padding_value : number, or dict of numbers, default 0
            What to pad with, for all keys or for each.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If `length` is not positive. Also in the place of an element that is no such sequence,
            has other keys or shapes than the first, or without `split` is longer than a row.

        Examples
        --------
        >>> first, last = Dataset.from_iterable([[5, 6, 7], [8, 9]]).pack(4)
        >>> first["tokens"].tolist(), first["segment_ids"].tolist(), first["positions"].tolist()
        ([5, 6, 7, 8], [1, 1, 1, 2], [0, 1, 2, 0])
        >>> last["tokens"].tolist(), last["segment_ids"].tolist()
        ([9, 0, 0, 0], [1, 0, 0, 0])
        """
        return self._from_stage(packing.Pack(self._stage, length, split, padding_value, name))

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
        return self._from_stage(batching.Unbatch(self._stage, name))

    def rebatch(
        self, batch_size: int | Sequence[int], drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """The rows of these batches, in batches of another size.

        Parameters
        ----------
        batch_size : int, or list of int
            The number of rows in a batch. Those of a list are used in turn, and may be 0.
        drop_remainder : bool, default False
            Whether to leave out a last batch that is short.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If no size is positive. Also in the place of an element that has no rows, and of a
            batch whose rows can't be stacked.

        Examples
        --------
        >>> list(Dataset.range(5).batch(2).rebatch(3))
        [array([0, 1, 2]), array([3, 4])]
        """
        stage = regrouping.Rebatch(self._stage, batch_size, drop_remainder, name)
        return self._from_stage(stage)

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Windows of nearby elements. Each is nested as an element is, with a Dataset for a leaf.

        An error from the input is passed on once, and the windows that would hold it are left out.

        Parameters
        ----------
        size : int
            The number of elements in a full window.
        shift : int, optional
            How far each window starts after the one before. By default, `size`.
        stride : int, default 1
            How far apart the elements of a window are.
        drop_remainder : bool, default False
            Whether to leave out the last windows, which are short.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If a number is not positive. Also in the place of a window whose elements differ in
            structure.

        Examples
        --------
        >>> [list(window) for window in Dataset.range(4).window(3, 1, drop_remainder=True)]
        [[0, 1, 2], [1, 2, 3]]
        """
        stage = regrouping.Windows(self._stage, size, shift, stride, drop_remainder, name)
        return self._from_stage(stage)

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
        return self._from_stage(stage)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Iterable[int],
        bucket_batch_sizes: Iterable[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements that have similar lengths.

        Parameters
        ----------
        element_length_func : callable or CapturedFunction
            Returns an element's length.
        bucket_boundaries : list of int
            The lengths at which the next bucket begins, in rising order.
        bucket_batch_sizes : list of int
            The batch size of each bucket: one more than there are boundaries.
        padded_shapes, padding_values : optional
            As for `padded_batch`.
        pad_to_bucket_boundary : bool, default False
            Whether to pad open sizes to one less than the bucket's boundary. After a function,
            that needs `padded_shapes`, unless all leaves are sequences of one length.
        no_padding : bool, default False
            Whether to stack the elements as `batch` does.
        drop_remainder : bool, default False
            Whether to leave out each bucket's last batch if it is short.
        name : str, optional
            A label for the stage.

        Raises
        ------
        InvalidArgumentError
            If the two lists don't fit each other. With `pad_to_bucket_boundary`, also in the place
            of an element that is beyond the last boundary.

        Examples
        --------
        >>> rows = Dataset.from_iterable([[1], [2, 3, 4], [5, 6]])
        >>> [batch.tolist() for batch in rows.bucket_by_sequence_length(len, [3], [2, 2])]
        [[[1, 0], [5, 6]], [[2, 3, 4]]]
        """
        stage = regrouping.BucketByLength(
            self._stage,
            element_length_func,
            bucket_boundaries,
            bucket_batch_sizes,
            None if checks.flag(no_padding, "no_padding") else (padded_shapes, padding_values),
            pad_to_bucket_boundary,
            drop_remainder,
            name,
        )
        return self._from_stage(stage)
