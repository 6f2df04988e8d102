"""The short-time Fourier transform."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cachecore.data._elements.arrays import Array
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import FLOAT32, DType, as_dtype, of_kind, tensor

__all__ = ["hann_window", "stft"]

_op = ops_of("tf.signal")


@functools.lru_cache(maxsize=32)
def _hann(length: int, is_periodic: bool, dtype: DType) -> Array:
    if length < 1 or dtype.kind != "f":
        raise InvalidArgumentError(f"there is no window of {length} values of {dtype}")
    # As in TensorFlow, a window of odd length is symmetric even if it is to be periodic.
    period = length if is_periodic and length % 2 == 0 else length - 1
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / period) if period else np.ones(1)
    return window.astype(dtype)


@_op
def hann_window(
    window_length: int, periodic: bool = True, dtype: Any = FLOAT32, name: str | None = None
) -> Any:
    """A raised cosine. With `periodic` and an even length, it stops one step before its end.

    Parameters
    ----------
    window_length : int
        The number of values.
    periodic : bool, default True
        As for a spectrum, or with False as for a filter.
    dtype : dtype, default float32
        A float.
    name : str, optional
        A label for errors.
    """
    return _hann(operator.index(window_length), bool(periodic), as_dtype(dtype)).copy()


@_op
def stft(
    signals: Any,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: Callable[..., Any] | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Any:
    """The spectrum of each frame, as complex numbers of `[..., frames, fft_length // 2 + 1]`.

    Parameters
    ----------
    signals : tensor
        Of float32 or float64, with the samples along the last axis.
    frame_length, frame_step : int
        The samples in a frame, and from one frame's start to the next's.
    fft_length : int, optional
        Each frame is filled up with zeros to this, or cut. By default, the next power of two.
    window_fn : callable or None, default hann_window
        `window_fn(frame_length, dtype=dtype)` gives the weights of a frame's samples.
    pad_end : bool, default False
        Whether frames may reach past the end, into zeros.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.signal.stft(tf.zeros([16000]), frame_length=255, frame_step=128).shape
    (124, 129)
    """
    array = of_kind(signals, "f", "signals")
    length, step = operator.index(frame_length), operator.index(frame_step)
    size = 1 << (length - 1).bit_length() if fft_length is None else operator.index(fft_length)
    if not array.ndim or array.itemsize not in (4, 8):
        raise InvalidArgumentError("signals must have an axis, and be float32 or float64")
    if min(length, step, size) < 1:
        raise InvalidArgumentError("frame_length, frame_step and fft_length must be positive")
    *batch, samples = array.shape
    count = -(-samples // step) if pad_end else max(0, (samples - length) // step + 1)
    kept = min(length, size)
    # NumPy transforms several frames at once only if it need not fill them up itself.
    frames = np.zeros((*batch, count, size), array.dtype)
    if frames.size:
        if (lacking := (count - 1) * step + length - samples) > 0:
            array = np.concatenate([array, np.zeros((*batch, lacking), array.dtype)], -1)
        strides = (*array.strides[:-1], step * array.strides[-1], array.strides[-1])
        frames[..., :kept] = np.lib.stride_tricks.as_strided(array, (*batch, count, kept), strides)
    if window_fn is not None:
        weights = np.zeros(size, array.dtype)
        window = tensor(window_fn(length, dtype=array.dtype), array.dtype)
        weights[:kept] = np.broadcast_to(window, [length])[:kept]
        frames *= weights
    return np.fft.rfft(frames).astype(np.promote_types(array.dtype, np.complex64), copy=False)
