"""Handles of scalar constants, by value, dtype, context and device."""

from cachecore import _core
from cachecore._base.checks import as_bound
from cachecore._mixins import Described, StaysInProcess

__all__ = ["TensorHandleCache"]

_process_wide: dict[None, "TensorHandleCache"] = {}


@_core.adopt_methods("lookup", "insert")
class TensorHandleCache(_core.TensorHandleCache, Described, StaysInProcess):
    """Maps scalar constants to the handles, such as tensors, that your runtime made for them.

    Handles in steady use survive a stream of one-off values. For NumPy, PyTorch or JAX, an
    EagerContext does the lookups and conversions for you.

    Parameters
    ----------
    maxsize : int or None, default 1024
        How many handles to keep. None lifts the bound.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If `maxsize` is negative.

    Examples
    --------
    >>> constants, ctx = TensorHandleCache(), object()
    >>> constants.insert(0.0, "float32", ctx, "CPU:0", "handle of zero")
    'handle of zero'
    >>> constants.lookup(0.0, "float32", ctx, "CPU:0")
    'handle of zero'
    >>> constants.lookup(-0.0, "float32", ctx, "CPU:0") is None
    True
    """

    __slots__ = ()
    _send_instead = "the values"

    def __init__(self, *, maxsize: int | None = 1024, name: str | None = None) -> None:
        self._open(name, max_count=as_bound(maxsize, "maxsize"))

    @staticmethod
    def get() -> "TensorHandleCache":
        """The process-wide cache, which is made on first use and named "tensor_handle_cache"."""
        if not _process_wide:
            _process_wide.setdefault(None, TensorHandleCache(name="tensor_handle_cache"))
        return _process_wide[None]
