"""The end of the program: cancelling `run_async` calls, and disposing what is still stored."""

import atexit
import concurrent.futures.thread  # noqa: F401  Its exit hook must be older than ours, to run later.
import logging
import multiprocessing
import os
import sys
import threading
from multiprocessing import util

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
        logging.getLogger("cachecore").exception("a cancellation callback failed")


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

    was_called = False

    def __call__(self) -> None:
        self.was_called = True

    def __del__(self) -> None:
        if self.was_called:
            _dispose_remaining()


def _end_forked_worker() -> None:
    if multiprocessing.parent_process() is None or multiprocessing.get_start_method() == "spawn":
        return  # It ends as any program does.
    # The worker's next step is to wait for its threads, and those may be using a cache. If it has
    # failed, waiting here would hold back its traceback.
    if any(map(_core.disposes_values, _core.caches())) or _core.unfinished_calls():
        if not isinstance(sys.exception(), Exception):
            threading._shutdown()  # type: ignore[attr-defined]
        _dispose_remaining()


def _watch_worker(_: object = None) -> None:
    util.Finalize(None, _end_forked_worker, exitpriority=-1001)  # After the pools have closed.


threading._register_atexit(_cancel_async_calls)  # type: ignore[attr-defined]
atexit.register(_AfterExitHandlers())
# A forked worker skips that. It runs these finalizers, but only those added after it started.
_watch_worker()
util.register_after_fork(_watch_worker, _watch_worker)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_calls)
