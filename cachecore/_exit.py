"""The end of the program: cancelling `run_async` calls, closing pools, and disposing the rest."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from cachecore import _core, _threads
from cachecore._cancellation import CancellationManager

# Cancelled when the main thread ends, before Python waits for the threads of executors.
program_end = CancellationManager()


def _forget_parents_calls() -> None:
    global program_end
    program_end = CancellationManager()


def _cancel_async_calls() -> None:
    try:
        program_end.start_cancel()
    except KeyboardInterrupt:
        raise
    except BaseException:
        # Out of this hook, it would keep Python from waiting for any thread.
        _threads.log_exception("a cancellation callback failed")


@functools.cache
def cancel_ahead_of_executors() -> None:
    """Makes sure that the calls are cancelled before their executors are waited for."""
    # The newest hook runs first. Once the main thread has ended, none can be added or is needed.
    with contextlib.suppress(RuntimeError):
        import concurrent.futures.thread  # noqa: F401

        threading._register_atexit(_cancel_async_calls)  # type: ignore[attr-defined]


def _pools() -> list[Any]:
    return [cache for cache in _core.caches() if isinstance(cache, _core.KernelPool)]


def _close_pools() -> None:
    # Newest first: a kernel may hold a lease from an older pool.
    for pool in reversed(_pools()):
        pool._close(raising=False)
    _threads.finish_jobs()


def _dispose_remaining() -> None:
    daemons = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    _core.end_calls(_core.unfinished_calls()[::-1], daemons)
    # Newest first, but functions last: any other value's `dispose` may run one.
    caches = _core.caches()[::-1]
    caches.sort(key=_holds_functions)
    try:
        _core.dispose_remaining(caches)
    finally:
        _threads.finish_jobs()


def _holds_functions(cache: object) -> bool:
    return isinstance(cache, _core.FunctionHandleCache | _core.FunctionLibraryRuntime)


class _AfterExitHandlers:
    """An `atexit` handler that acts when it is dropped.

    Python drops the handlers once it has called them all, the older ones too, and before it takes
    any module apart. It may also drop them uncalled, as multiprocessing does in a new worker.
    """

    def __init__(self) -> None:
        self.was_called = False
        self.postponed = contextlib.ExitStack()

    def __call__(self) -> None:
        self.was_called = True
        self.postponed.close()

    def __del__(self) -> None:
        if self.was_called:
            _dispose_remaining()


# Their `atexit` handlers close the log files and join the child processes, which a pool's `dispose`
# may need, or be the one to stop. That of a module imported after us would run before ours.
_YOUNGER_HANDLERS = [
    (module, name)
    for module, name in (("logging", "shutdown"), ("multiprocessing.util", "_exit_function"))
    if module not in sys.modules
]


def _postpone_younger_handlers() -> None:
    if (ours := _after_pools()) is None or not _pools():
        return
    for module, name in _YOUNGER_HANDLERS:
        if (handler := getattr(sys.modules.get(module), name, None)) is not None:
            atexit.unregister(handler)
            ours.postponed.callback(handler)


def _wait_for_threads() -> None:
    # A worker's next step is to wait for its threads, and those may be using a cache. If it has
    # failed, waiting here would hold back its traceback.
    if not isinstance(sys.exception(), Exception):
        threading._shutdown()  # type: ignore[attr-defined]


def _end_worker() -> None:
    import multiprocessing

    if _pools():
        _wait_for_threads()
    _close_pools()
    if multiprocessing.parent_process() is None or multiprocessing.get_start_method() == "spawn":
        return  # It ends as any program does.
    if any(map(_core.disposes_values, _core.caches())) or _core.unfinished_calls():
        _wait_for_threads()
        _dispose_remaining()


def _watch_this_process(_: object = None) -> None:
    # A worker may skip atexit. It runs these finalizers, but only those added after it started.
    from multiprocessing import util

    util.Finalize(None, _end_worker, exitpriority=-1000)


@functools.cache
def _watch_forked_workers() -> None:
    from multiprocessing import util

    util.register_after_fork(_watch_this_process, _watch_this_process)


def _before_fork() -> None:
    # multiprocessing is slow to import, and makes no worker until somebody else has done that.
    if hasattr(sys.modules.get("multiprocessing.util"), "Finalize"):
        _watch_forked_workers()
    if hasattr(sys.modules.get("celery.signals"), "worker_process_shutdown"):
        _watch_celery_workers()


@functools.cache
def _watch_celery_workers() -> None:
    # Its own kind of worker runs neither `atexit` handlers nor multiprocessing's finalizers.
    sys.modules["celery.signals"].worker_process_shutdown.connect(_end_celery_worker)


def _end_celery_worker(**_: object) -> None:
    _close_pools()
    _dispose_remaining()


_after_pools: Callable[[], Any] = weakref.ref(atexit.register(_AfterExitHandlers()))
atexit.register(_close_pools)
with contextlib.suppress(RuntimeError):  # The main thread has ended.
    threading._register_atexit(_postpone_younger_handlers)  # type: ignore[attr-defined]
    threading._register_atexit(_cancel_async_calls)  # type: ignore[attr-defined]
if "multiprocessing.util" in sys.modules:
    _watch_this_process()
    _watch_forked_workers()  # A fork server's worker imports its script before it has started.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_forget_parents_calls)
