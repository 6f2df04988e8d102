"""Scalar constants for NumPy, PyTorch and JAX, converted once."""

from cachecore import _core
from cachecore._checks import as_bound, check_text
from cachecore._libraries import Adapter, load_adapter
from cachecore._mixins import Described, StaysInProcess
from cachecore.tensor_handle_cache import TensorHandleCache

__all__ = ["EagerContext"]


@_core.adopt_methods("constant")
class EagerContext(_core.EagerContext, Described, StaysInProcess):
    """Gives what `np.asarray`, `torch.tensor` or `jnp.asarray` would, from a TensorHandleCache.

    `framework` is "numpy", "torch" or "jax", and is imported here. NumPy and torch results are
    independent and writable; JAX results are shared.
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
        """The name that the context was made with."""
        return self._adapter.framework
