"""The end of the program: cancelling `run_async` calls, closing pools, and disposing the rest."""

import atexit
import concurrent.futures
import functools
import logging
import multiprocessing
import sys
import threading

# Its `atexit` handler, like logging's, is then older than ours and runs later. So a pool's
# `dispose` can still stop a child process, and log.
from multiprocessing import util
from typing import Any

from cachecore import _core
from cachecore._cancellation import CancellationManager
from cachecore._process import threads
from cachecore._process.fork import before_fork, in_forked_child

_program_end: dict[None, CancellationManager] = {}
in_forked_child(_program_end.clear)


def program_end() -> CancellationManager:
    """It is cancelled as the main thread ends, while Python waits for the threads of executors."""
    if (manager := _program_end.get(None)) is not None:
        return manager
    if (manager := _program_end.setdefault(None, new := CancellationManager())) is new:
        # The only public sign of that moment is that an idle executor's thread ends.
        try:
            idle = concurrent.futures.ThreadPoolExecutor(1, "cachecore-exit")
            arguments = idle, idle.submit(threading.current_thread), new
            threading.Thread(None, _cancel_after, "cachecore-exit", arguments, daemon=False).start()
        except RuntimeError:  # It has ended already, or there is no thread to be had just now.
            _program_end.clear()
            new.start_cancel()
    return manager


def _cancel_after(
    _idle: object, thread: concurrent.futures.Future[threading.Thread], manager: CancellationManager
) -> None:
    thread.result().join()
    try:
        manager.start_cancel()
    except BaseException:
        logging.getLogger("cachecore").exception("a cancellation callback failed")


def _pools() -> list[Any]:
    return [cache for cache in _core.caches() if isinstance(cache, _core.KernelPool)]


def _close_pools() -> None:
    # Newest first: a kernel may hold a lease from an older pool.
    for pool in reversed(_pools()):
        pool._close(raising=False)
    threads.finish_jobs()


def _dispose_remaining() -> None:
    daemons = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    _core.end_calls(_core.unfinished_calls()[::-1], daemons)
    # Newest first, but functions last: any other value's `dispose` may run one.
    caches = _core.caches()[::-1]
    caches.sort(key=_holds_functions)
    try:
        _core.dispose_remaining(caches)
    finally:
        threads.finish_jobs()


def _holds_functions(cache: object) -> bool:
    return isinstance(cache, _core.FunctionHandleCache | _core.FunctionLibraryRuntime)


class _AfterExitHandlers:
    """An `atexit` handler that acts when it is dropped.

    Python drops the handlers once it has called them all, the older ones too, and before it takes
    any module apart. It may also drop them uncalled, as multiprocessing does in a new worker.
    """

    def __init__(self) -> None:
        self.was_called = False

    def __call__(self) -> None:
        self.was_called = True

    def __del__(self) -> None:
        if self.was_called:
            _dispose_remaining()


def _end_worker() -> None:
    # A worker's next step is to wait for its threads, and those may be using a cache.
    if not _other_threads():
        _clean_up_worker()
    elif any(map(_core.disposes_values, _core.caches())) or _pools() or _core.unfinished_calls():
        threading.Thread(target=_clean_up_worker, name="cachecore-exit", daemon=False).start()


def _other_threads() -> list[threading.Thread]:
    others = set(threading.enumerate()) - {threading.current_thread()}
    return [thread for thread in others if not thread.daemon and thread.is_alive()]


def _clean_up_worker() -> None:
    while others := _other_threads():
        others[0].join()
    _close_pools()
    _dispose_remaining()


def _watch_this_process(_: object = None) -> None:
    # A forked worker may skip atexit. It runs these finalizers, if they were added after it
    # started.
    if multiprocessing.parent_process() and multiprocessing.get_start_method(True) != "spawn":
        util.Finalize(None, _end_worker, exitpriority=-1000)


@before_fork
def _look_for_celery() -> None:
    if hasattr(sys.modules.get("celery.signals"), "worker_process_shutdown"):
        _watch_celery_workers()


@functools.cache
def _watch_celery_workers() -> None:
    # Its own kind of worker runs neither `atexit` handlers nor multiprocessing's finalizers.
    sys.modules["celery.signals"].worker_process_shutdown.connect(_end_celery_worker)


def _end_celery_worker(**_: object) -> None:
    _close_pools()
    _dispose_remaining()


atexit.register(_AfterExitHandlers())
atexit.register(_close_pools)
util.register_after_fork(_watch_this_process, _watch_this_process)
_watch_this_process()
