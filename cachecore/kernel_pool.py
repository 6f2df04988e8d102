"""Models and other costly objects, shared by lease."""

import asyncio
import functools
import math
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from cachecore import _core
from cachecore._base.checks import as_bound, as_int, as_seconds, check_callable, check_flag
from cachecore._builds.disposal import may_wait_for_loops
from cachecore._builds.loops import on_thread, running_loop_or_none, start_on_thread
from cachecore._core import Lease
from cachecore._mixins import Closing, Described
from cachecore._process import registry
from cachecore._process.fork import in_forked_child
from cachecore._process.pickling import OnePerProcess, restore
from cachecore.errors import FailedPreconditionError, InvalidArgumentError

__all__ = ["KernelPool", "Lease"]

_Key = TypeVar("_Key", bound=Hashable)
_Kernel = TypeVar("_Kernel")
_Result = TypeVar("_Result")
_Rest = ParamSpec("_Rest")

_POLL_SECONDS = 0.005  # How often a closing pool looks whether its leases are back.


@_core.adopt_methods("lease", "alease")
class KernelPool(
    _core.KernelPool[_Key, _Kernel], Described, Closing, OnePerProcess, Generic[_Key, _Kernel]
):
    """Shares objects that are costly to load and have to be closed, such as models.

    The pool loads each such *kernel* once, and lends it to any number of threads and tasks at a
    time. A leased kernel is never disposed. An idle one is kept within the bounds below, and the
    longest idle goes first. Leaving a `with` or `async with` block closes the pool, and so does the
    program's normal end.
    Unpickled in another process, it is that process's own pool with the same settings. A deep copy
    is a new, empty pool.

    Parameters
    ----------
    load : callable
        `load(key)` returns the kernel for a key. For awaiting callers it may be async.
    dispose : callable, optional
        `dispose(kernel)` is called exactly once for each kernel, when the pool is done with it.
        It may be async.
    max_idle : int or None, default 8
        How many idle kernels to keep. None lifts the bound.
    idle_ttl : float, optional
        For how many seconds a kernel may be idle. Expiry is noticed on the next use of the pool,
        or on time with `background`.
    max_idle_bytes : int, optional
        A bound on the total size of the idle kernels. It needs `weigh`.
    weigh : callable, optional
        `weigh(kernel)` returns its size in bytes, an int. It is called once, after `load`.
    max_kernels, max_bytes : int, optional
        The budget: bounds on all kernels that are loading, leased, idle, replaced or being
        disposed. A load first has idle kernels disposed, and otherwise waits its turn for room.
    estimate : callable, optional
        `estimate(key)` returns the bytes to reserve before a load, which `weigh` then corrects.
        `max_bytes` needs it.
    copies : int, optional
        For kernels that are not thread-safe: each has one lease at a time, and a key has up to
        this many.
    share_errors : bool, default False
        Whether those who waited for a failed load get its exception. Otherwise one tries again, and
        the rest get the exception of that.
    background : bool, default False
        Whether a shared thread notices expiry on time, and disposes the kernels that a `lease` or
        a release would otherwise have to.
    share_after_fork : bool, default False
        Whether a forked child is lent the kernels that its parent loaded, although they have a
        `dispose`. That suits a model in memory, and not a file or a connection.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If a bound is negative, `max_idle_bytes` lacks `weigh`, or `max_bytes` lacks `estimate`.

    Examples
    --------
    >>> pool = KernelPool(str.upper, dispose=lambda model: print("closing", model))
    >>> with pool.lease("encoder") as model:
    ...     print("using", model)
    using ENCODER
    >>> pool.close()
    closing ENCODER
    """

    __slots__ = ("_arrived_with", "_settings", "_token")

    @overload
    def __init__(
        self,
        load: Callable[[_Key], Coroutine[Any, Any, _Kernel]],
        *,
        dispose: Callable[[_Kernel], object] | None = None,
        max_idle: int | None = 8,
        idle_ttl: float | None = None,
        max_idle_bytes: int | None = None,
        weigh: Callable[[_Kernel], int] | None = None,
        max_kernels: int | None = None,
        max_bytes: int | None = None,
        estimate: Callable[[_Key], int] | None = None,
        copies: int | None = None,
        share_errors: bool = False,
        background: bool = False,
        share_after_fork: bool = False,
        name: str | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        load: Callable[[_Key], _Kernel],
        *,
        dispose: Callable[[_Kernel], object] | None = None,
        max_idle: int | None = 8,
        idle_ttl: float | None = None,
        max_idle_bytes: int | None = None,
        weigh: Callable[[_Kernel], int] | None = None,
        max_kernels: int | None = None,
        max_bytes: int | None = None,
        estimate: Callable[[_Key], int] | None = None,
        copies: int | None = None,
        share_errors: bool = False,
        background: bool = False,
        share_after_fork: bool = False,
        name: str | None = None,
    ) -> None: ...
    def __init__(
        self,
        load: Callable[[_Key], Any],
        *,
        dispose: Callable[[_Kernel], object] | None = None,
        max_idle: int | None = 8,
        idle_ttl: float | None = None,
        max_idle_bytes: int | None = None,
        weigh: Callable[[_Kernel], int] | None = None,
        max_kernels: int | None = None,
        max_bytes: int | None = None,
        estimate: Callable[[_Key], int] | None = None,
        copies: int | None = None,
        share_errors: bool = False,
        background: bool = False,
        share_after_fork: bool = False,
        name: str | None = None,
    ) -> None:
        check_callable(load, "load")
        check_callable(dispose, "dispose", optional=True)
        check_callable(weigh, "weigh", optional=True)
        check_callable(estimate, "estimate", optional=True)
        check_flag(share_errors, "share_errors")
        check_flag(background, "background")
        check_flag(share_after_fork, "share_after_fork")
        settings: dict[str, Any] = {
            "load": load,
            "dispose": dispose,
            "max_idle": as_bound(max_idle, "max_idle"),
            "idle_ttl": as_seconds(idle_ttl, "idle_ttl"),
            "max_idle_bytes": as_bound(max_idle_bytes, "max_idle_bytes"),
            "weigh": weigh,
            "name": name,
            "max_kernels": as_bound(max_kernels, "max_kernels"),
            "max_bytes": as_bound(max_bytes, "max_bytes"),
            "estimate": estimate,
            "copies": None if copies is None else as_int(copies, "copies"),
            "share_errors": share_errors,
            "background": background,
            "share_after_fork": share_after_fork,
        }
        if max_idle_bytes is not None and weigh is None:
            raise InvalidArgumentError("max_idle_bytes needs weigh, to tell a kernel's size")
        if max_bytes is not None and estimate is None:
            raise InvalidArgumentError("max_bytes needs estimate, to reserve room before a load")
        if copies is not None and copies < 1:
            raise InvalidArgumentError("copies must be 1 or more, or None to share one kernel")
        self._open_with(settings)

    async def arun(
        self,
        key: _Key,
        fn: Callable[Concatenate[_Kernel, _Rest], _Result],
        /,
        *args: _Rest.args,
        **kwargs: _Rest.kwargs,
    ) -> _Result:
        """Lease a kernel, and call a function with it on a worker thread.

        The lease lasts until the function returns, also if the caller is cancelled meanwhile.

        Parameters
        ----------
        key : hashable
            As for `alease`.
        fn : callable
            `fn(kernel, *args, **kwargs)` runs with the caller's context variables, and its result
            is returned. It is not async.
        *args, **kwargs
            Passed on to `fn`.

        Examples
        --------
        >>> import asyncio
        >>> asyncio.run(KernelPool(str.upper).arun("encoder", str.count, "E"))
        2
        """
        check_callable(fn, "fn")
        lease = await self._alease(key)
        try:
            outcome = start_on_thread(
                functools.partial(_run_under, lease, fn, args, kwargs), "runs", id(self)
            )
        except RuntimeError:  # There is no thread to be had.
            lease.release()
            raise
        result: _Result = await outcome()
        return result

    async def areload(self, key: _Key) -> None:
        """`reload` for a task. It never blocks the loop.

        Parameters
        ----------
        key : hashable
            As given to `alease`.
        """
        await self._await_kernel(key, math.inf, True)

    def close(self, timeout: float | None = 0) -> None:
        """Dispose the idle kernels now, and each leased one on its last release.

        New leases are then refused, with `FailedPreconditionError`, and so are waiting callers.
        If `dispose` raises, the rest are still disposed, and then the first error is raised.

        Parameters
        ----------
        timeout : float or None, default 0
            For how many seconds to wait until all leases are back and their kernels disposed. It
            then returns in any case. None waits for ever.

        Raises
        ------
        FailedPreconditionError
            If it would have to wait for ever on the thread of a running event loop.
        """
        deadline = _deadline(timeout)
        self._unregister()
        try:
            self._close(raising=True)
        except Exception:
            self._wait_until_finished(deadline)
            raise
        self._wait_until_finished(deadline)

    def _unregister(self) -> None:
        registry.unregister(getattr(self, "_token", ""), self)
        self._token = ""

    def _wait_until_finished(self, deadline: float) -> None:
        while time.monotonic() < deadline and any(self._unfinished()):
            if deadline == math.inf and running_loop_or_none():
                raise FailedPreconditionError(
                    "the pool is closed, but waiting for its leases would block the event loop "
                    "that may have to release them: use aclose"
                )
            time.sleep(_POLL_SECONDS)

    async def aclose(self, timeout: float | None = 0) -> None:
        """`close` for a task. It never blocks the loop, and awaits the disposals under way.

        Parameters
        ----------
        timeout : float or None, default 0
            For how many seconds to wait for leases, as for `close`.
        """

        def close() -> None:
            may_wait_for_loops.set(True)
            self._close(raising=True)

        deadline = _deadline(timeout)
        self._unregister()
        try:
            await on_thread(close)
        except Exception:
            await self._await_finished(deadline)
            raise
        await self._await_finished(deadline)

    async def _await_finished(self, deadline: float) -> None:
        while True:
            in_use, disposing = self._unfinished()
            if not disposing and not (in_use and time.monotonic() < deadline):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def __aenter__(self) -> Self:
        """Return the pool itself."""
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """Await `aclose()`."""
        await self.aclose()

    def __reduce__(self) -> tuple[Any, ...]:
        if not getattr(self, "_token", ""):
            raise FailedPreconditionError("a KernelPool that is not open can't be pickled")
        return self._reduce()


def _deadline(timeout: float | None) -> float:
    seconds = as_seconds(timeout, "timeout")
    return math.inf if seconds is None or seconds >= 1e300 else time.monotonic() + seconds


def _run_under(
    lease: Lease[Any], fn: Callable[..., _Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Result:
    with lease:  # No variable, which would keep the kernel in memory once its room is given away.
        result = fn(lease.value, *args, **kwargs)
    if isinstance(result, Coroutine):
        result.close()
        raise TypeError("fn returned a coroutine, which would run after the lease: use alease")
    return result


_restore = restore  # Stored pickles name it.

# Never freed: a kernel's finalizer might flush or close what the parent is still using.
_inherited: list[object] = []


@in_forked_child
def _leave_kernels_to_parent() -> None:
    for pool in _core.caches():
        settings = getattr(pool, "_settings", {})
        has_own = settings.get("dispose") is not None and not settings.get("share_after_fork")
        if has_own and isinstance(pool, KernelPool):
            _inherited.extend(pool._drop_inherited())
