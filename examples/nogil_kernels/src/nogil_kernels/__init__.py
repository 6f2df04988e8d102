"""Filters a batch of signals in parallel, each with the kernel of the session that sent it."""

from nogil_kernels._batch import Fir, Route, run_batch

__all__ = ["Fir", "Route", "run_batch"]
