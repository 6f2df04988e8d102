"""Fourier transforms of many signals of different lengths, in parallel, with shared plans."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cachecore import NativeCache
from fft_plans._batch import transform_all

__all__ = ["fft_all", "plans"]

plans = NativeCache(max_bytes=16 << 20, name="fft_plans")


def fft_all(
    signals: Iterable[ArrayLike],
    *,
    inverse: bool = False,
    threads: int = 2,
    cache: NativeCache = plans,
) -> list[NDArray[np.complex128]]:
    """What `np.fft.fft`, or `ifft`, gives for each signal. `cache` must hold nothing but plans."""
    arrays = [np.asarray(signal, dtype=np.complex128) for signal in signals]
    if any(array.ndim != 1 or array.size == 0 for array in arrays):
        raise ValueError("each signal must have one dimension and at least one sample")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    if not arrays:
        return []
    bounds = np.cumsum([0, *map(len, arrays)], dtype=np.intp)
    spectra = np.empty(bounds[-1], dtype=np.complex128)
    transform_all(cache, np.concatenate(arrays), spectra, bounds, inverse, threads)
    return np.split(spectra, bounds[1:-1])
