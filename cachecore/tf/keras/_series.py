"""`timeseries_dataset_from_array`."""

from functools import partial
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.data._stages import checks
from cachecore.errors import InvalidArgumentError
from cachecore.tf._dataset import Dataset
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import tensor
from cachecore.tf.keras import _order


@ops_of("tf.keras.utils")
def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Any:
    """A Dataset of the windows of a series, or of pairs of a window and its target.

    Parameters
    ----------
    data : array
        The series, with time along its first axis. It is copied.
    targets : array or None
        `targets[i]` goes with the window that starts at `data[i]`.
    sequence_length : int
        The steps in a window.
    sequence_stride : int, default 1
        How far apart the windows start.
    sampling_rate : int, default 1
        How far apart a window's steps are.
    batch_size : int or None, default 128
        None gives single windows.
    shuffle : bool, default False
        Whether each pass has the windows in a random order.
    seed : int, optional
        Gives the order that Keras gives.
    start_index, end_index : int, optional
        The part of the series and of the targets to use.
    format : str, default "tf"
        Must be "tf".

    Examples
    --------
    >>> windows = tf.keras.utils.timeseries_dataset_from_array([1, 2, 3, 4], [7, 8], 3)
    >>> [(x.tolist(), y.tolist()) for x, y in windows]
    [([[1, 2, 3], [2, 3, 4]], [7, 8])]
    """
    _order.check_format(format)
    series, batch_size = tensor(data), _order.checked_batch_size(batch_size)
    total = len(series)
    length = checks.integer(sequence_length, "sequence_length", 1)
    stride = checks.integer(sequence_stride, "sequence_stride", 1)
    rate = checks.integer(sampling_rate, "sampling_rate", 1)
    start = checks.integer(start_index or 0, "start_index", 0, max(total - 1, 0))
    end = total if end_index is None else checks.integer(end_index, "end_index", start + 1, total)
    count = end - start - (length - 1) * rate
    if targets is not None:
        targets = tensor(targets)
        count = min(count, len(targets))
        targets = targets[start:end].copy()
    starts = np.arange(0, count, stride)
    if targets is not None and len(starts) and starts[-1] >= len(targets):
        raise InvalidArgumentError(f"the window at {start + len(targets)} has no target")
    rows = Dataset.from_tensor_slices(starts[_order.first_order(len(starts), shuffle, seed)])
    if shuffle:
        rows = _order.in_passes(rows, batch_size, seed)
    if batch_size is not None:
        rows = rows.batch(batch_size)
    return rows.map(partial(_windows, series[start:end].copy(), targets, np.arange(length) * rate))


# Stored pickles name this function.
def _windows(series: Array, targets: Array | None, offsets: Array, starts: Any) -> Any:
    windows = series.take(np.add.outer(starts, offsets), 0)
    return windows if targets is None else (windows, targets.take(starts, 0))
