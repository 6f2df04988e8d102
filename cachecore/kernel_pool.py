"""Models and other costly objects, shared by lease."""

import atexit
import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from cachecore import _core, _travel
from cachecore._checks import as_bound, as_seconds, check_callable
from cachecore._core import Lease
from cachecore._mixins import Closing, Described
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

__all__ = ["KernelPool", "Lease"]

_Key = TypeVar("_Key", bound=Hashable)
_Kernel = TypeVar("_Kernel")


class KernelPool(_core.KernelPool, Described, Closing, Generic[_Key, _Kernel]):
    """Builds each kernel once with `load(key)`, and never disposes one that is leased.

    Idle kernels are kept within `max_idle`, `idle_ttl` seconds and `max_idle_bytes`, as told by
    `weigh(kernel)`; the longest idle goes first. In another process, an unpickled pool is that
    process's own pool with the same settings.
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
        settings = {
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
        self._set_up(_travel.new_token(), settings)
        _travel.announce(self._token, self)

    def _set_up(self, token: str, settings: dict[str, Any]) -> None:
        self._start(**settings)
        self._token = token
        self._settings = settings
        _close_pools_at_exit()

    if TYPE_CHECKING:

        def lease(self, key: _Key, timeout: float | None = None) -> Lease[_Kernel]: ...
        def leases(self) -> dict[_Key, int]: ...

    def close(self) -> None:
        """Dispose the idle kernels now, and each leased one on its last release.

        Raises the first error from `dispose`.
        """
        _travel.withdraw(getattr(self, "_token", ""))
        self._close(raising=True)

    def __reduce__(self) -> tuple[Any, ...]:
        if not _travel.is_announced(getattr(self, "_token", "")):
            raise FailedPreconditionError("a KernelPool that is not open can't be pickled")
        return _restore, (type(self), self._token, self._settings, getattr(self, "__dict__", {}))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


# Stored pickles name this function and have these arguments.
def _restore(
    kind: type[KernelPool[Any, Any]], token: str, settings: dict[str, Any], state: dict[str, Any]
) -> KernelPool[Any, Any]:
    def make() -> KernelPool[Any, Any]:
        pool = kind.__new__(kind)
        pool._set_up(token, settings)
        if state:
            vars(pool).update(state)
        return pool

    return _travel.arrive(token, make)


def _close_pools() -> None:
    # Newest first: a kernel may hold a lease from an older pool.
    for cache in reversed(_core.caches()):
        if isinstance(cache, KernelPool):
            cache._close(raising=False)


@functools.cache
def _close_pools_at_exit() -> None:
    from multiprocessing import util

    def finalize_worker(_: object = None) -> None:
        util.Finalize(None, _close_pools, exitpriority=0)

    # A multiprocessing worker may skip atexit. It runs these finalizers, but only those that were
    # added after it started.
    finalize_worker()
    util.register_after_fork(_close_pools, finalize_worker)
    atexit.register(_close_pools)
