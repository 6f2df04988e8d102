"""Models and other costly objects, shared by lease."""

import atexit
import contextlib
import sys
import threading
from collections.abc import Callable, Hashable
from multiprocessing import util
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from cachecore import _core, _registry
from cachecore._checks import as_bound, as_seconds, check_callable, check_text
from cachecore._core import Lease
from cachecore._mixins import Closing, Described
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

__all__ = ["KernelPool", "Lease"]

_Key = TypeVar("_Key", bound=Hashable)
_Kernel = TypeVar("_Kernel")


@_core.adopt_methods("lease")
class KernelPool(_core.KernelPool, Described, Closing, Generic[_Key, _Kernel]):
    """Shares objects that are costly to load and have to be closed, such as models.

    The pool loads each such *kernel* once, and lends it to any number of threads at a time. A
    leased kernel is never disposed. An idle one is kept within the bounds below, and the longest
    idle goes first. Leaving a `with` block closes the pool, and so does the program's normal end.
    Unpickled in another process, it is that process's own pool with the same settings.

    Parameters
    ----------
    load : callable
        `load(key)` returns the kernel for a key.
    dispose : callable, optional
        `dispose(kernel)` is called exactly once for each kernel, when the pool is done with it.
    max_idle : int or None, default 8
        How many idle kernels to keep. None lifts the bound.
    idle_ttl : float, optional
        For how many seconds a kernel may be idle. Expiry is noticed on the next use of the pool.
    max_idle_bytes : int, optional
        A bound on the total size of the idle kernels. It needs `weigh`.
    weigh : callable, optional
        `weigh(kernel)` returns its size in bytes, an int. It is called once, after `load`.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If a bound is negative, or `max_idle_bytes` is given without `weigh`.

    Examples
    --------
    >>> pool = KernelPool(str.upper, dispose=lambda model: print("closing", model))
    >>> with pool.lease("encoder") as model:
    ...     print("using", model)
    using ENCODER
    >>> pool.close()
    closing ENCODER
    """

    __slots__ = ("_settings", "_token")

    def __init__(
        self,
        load: Callable[[_Key], _Kernel],
        *,
        dispose: Callable[[_Kernel], object] | None = None,
        max_idle: int | None = 8,
        idle_ttl: float | None = None,
        max_idle_bytes: int | None = None,
        weigh: Callable[[_Kernel], int] | None = None,
        name: str | None = None,
    ) -> None:
        check_callable(load, "load")
        check_callable(dispose, "dispose", optional=True)
        check_callable(weigh, "weigh", optional=True)
        settings: dict[str, Any] = {
            "load": load,
            "dispose": dispose,
            "max_idle": as_bound(max_idle, "max_idle"),
            "idle_ttl": as_seconds(idle_ttl, "idle_ttl"),
            "max_idle_bytes": as_bound(max_idle_bytes, "max_idle_bytes"),
            "weigh": weigh,
            "name": name,
        }
        if max_idle_bytes is not None and weigh is None:
            raise InvalidArgumentError("max_idle_bytes needs weigh, to tell a kernel's size")
        if name is not None:
            check_text(name, "name")
        self._start(**settings)
        self._settings = settings
        self._token = _registry.new_token()
        _registry.register(self._token, self)

    # The compiled methods again, with the pool's type parameters. A test holds the texts equal.
    if TYPE_CHECKING:

        def lease(self, key: _Key, timeout: float | None = None) -> Lease[_Kernel]:
            """Borrow the kernel for a key, loading it if the pool does not have it.

            Threads that ask together share one load. An exception from `load` reaches the caller
            that ran it, and is not stored.

            Parameters
            ----------
            key : hashable
                What `load` is called with. Types count, so `1` and `1.0` are different keys.
            timeout : float, optional
                How many seconds to wait for another thread's load. It does not limit one's own.

            Returns
            -------
            Lease
                Use it in a `with` statement, which gives the kernel and releases it at the end.

            Raises
            ------
            DeadlineExceededError
                If `timeout` runs out.
            FailedPreconditionError
                If the pool is closed.

            Examples
            --------
            >>> pool = KernelPool(str.upper)
            >>> with pool.lease("encoder") as model:
            ...     model, pool.leases()
            ('ENCODER', {'encoder': 1})
            """

        def leases(self) -> dict[_Key, int]:
            """A dict of how many leases are out by key, those on invalidated kernels included.

            Keys that a dict takes for equal, such as `1` and `1.0`, are added up.
            """

    def close(self) -> None:
        """Dispose the idle kernels now, and each leased one on its last release.

        New leases are then refused, with `FailedPreconditionError`.
        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        _registry.unregister(getattr(self, "_token", ""))
        self._close(raising=True)

    def __reduce__(self) -> tuple[Any, ...]:
        if not _registry.is_registered(getattr(self, "_token", "")):
            raise FailedPreconditionError("a KernelPool that is not open can't be pickled")
        # The state comes second, because `load` and `dispose` may refer back to the pool.
        state = dict(self._settings), dict(getattr(self, "__dict__", {}))
        return _restore, (type(self), self._token), state

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        settings, attributes = state
        if not hasattr(self, "_settings"):
            for name, value in attributes.items():
                vars(self).setdefault(name, value)
            with contextlib.suppress(FailedPreconditionError):  # Another thread came first.
                self._start(**settings)
            self._settings = settings

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


# Stored pickles name this function and have these arguments.
def _restore(kind: type[KernelPool[Any, Any]], token: str) -> KernelPool[Any, Any]:
    def make() -> KernelPool[Any, Any]:
        pool = kind.__new__(kind)
        pool._token = token
        return pool

    return _registry.find_or_restore(token, make)


def _pools() -> list[KernelPool[Any, Any]]:
    return [cache for cache in _core.caches() if isinstance(cache, KernelPool)]


def _close_pools() -> None:
    # Newest first: a kernel may hold a lease from an older pool.
    for pool in reversed(_pools()):
        pool._close(raising=False)


def _end_worker() -> None:
    # The worker's next step is to wait for its threads, and those may be using a pool. If it has
    # failed, waiting here would hold back its traceback.
    if _pools() and not isinstance(sys.exception(), Exception):
        threading._shutdown()  # type: ignore[attr-defined]
    _close_pools()


def _close_pools_when_worker_ends(_: object = None) -> None:
    util.Finalize(None, _end_worker, exitpriority=-1000)


# A multiprocessing worker may skip atexit. It runs these finalizers, but only those that were added
# after it started.
atexit.register(_close_pools)
_close_pools_when_worker_ends()
util.register_after_fork(_close_pools, _close_pools_when_worker_ends)
