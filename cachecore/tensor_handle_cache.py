"""Handles of scalar constants, by value, dtype, context and device."""

from cachecore import _core
from cachecore._checks import as_bound
from cachecore._mixins import Described, StaysInProcess

__all__ = ["TensorHandleCache"]

_process_wide: dict[None, "TensorHandleCache"] = {}


@_core.adopt_methods("lookup", "insert")
class TensorHandleCache(_core.TensorHandleCache, Described, StaysInProcess):
    """Keeps up to `maxsize` handles. Those in steady use survive a stream of one-off values.

    A value matches by type and bits, a context by identity.
    """

    __slots__ = ()
    _send_instead = "the values"

    def __init__(self, *, maxsize: int | None = 1024, name: str | None = None) -> None:
        self._open(name, max_count=as_bound(maxsize, "maxsize"))

    @staticmethod
    def get() -> "TensorHandleCache":
        """The process-wide cache."""
        if not _process_wide:
            _process_wide.setdefault(None, TensorHandleCache(name="tensor_handle_cache"))
        return _process_wide[None]
