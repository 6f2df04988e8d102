"""Scalar constants for NumPy, PyTorch and JAX, converted once."""

from cachecore import _core
from cachecore._base.checks import as_bound, check_text
from cachecore._libraries.constants import Adapter, load_adapter
from cachecore._mixins import Described, StaysInProcess
from cachecore.tensor_handle_cache import TensorHandleCache

__all__ = ["EagerContext"]


@_core.adopt_methods("constant")
class EagerContext(_core.EagerContext, Described, StaysInProcess):
    """Converts numbers to NumPy, PyTorch or JAX scalars, and caches the conversions.

    It gains most in JAX, where a conversion is slow, and next to nothing in NumPy.

    Parameters
    ----------
    framework : {"numpy", "torch", "jax"}
        The library whose arrays `constant` returns. It is imported here.
    maxsize : int or None, default 1024
        How many constants to keep. None lifts the bound.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If `framework` is none of the three, or `maxsize` is negative.
    ImportError
        If the framework is not installed.

    Examples
    --------
    >>> ctx = EagerContext("numpy")
    >>> ctx.constant(1.5, "float32")
    array(1.5, dtype=float32)
    """

    __slots__ = ("_adapter",)
    _send_instead = "the framework's name"
    _adapter: Adapter

    def __init__(
        self, framework: str, *, maxsize: int | None = 1024, name: str | None = None
    ) -> None:
        check_text(framework, "framework")
        cache = TensorHandleCache.__new__(TensorHandleCache)
        cache._open(name, max_count=as_bound(maxsize, "maxsize"), listed=False)
        adapter = load_adapter(framework)
        self._attach(cache, adapter, name)
        self._adapter = adapter

    @property
    def framework(self) -> str:
        """The name of the context's library: "numpy", "torch" or "jax"."""
        return self._adapter.framework
