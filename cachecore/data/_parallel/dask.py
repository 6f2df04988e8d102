"""Submitting to the client behind Dask's `get_executor()`.

That executor's own futures never complete if fetching a result fails or the client closes, and
cancelling one blocks and logs tracebacks. These complete whatever happens, and cancel quietly.
"""

import asyncio
import functools
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

_STATUS_CHECK_SECONDS = 0.5
_OF_THE_EXECUTOR = ("_client", "_shutdown", "_kwargs")


def submitter(executor: Executor) -> Callable[..., Future[Any]]:
    """The executor's `submit`, or for Dask's a stand-in."""
    kind = getattr(sys.modules.get("distributed.cfexecutor"), "ClientExecutor", None)
    # These are not public. Without them its own `submit` works, but for the cases above.
    if type(executor) is kind and all(hasattr(executor, name) for name in _OF_THE_EXECUTOR):
        return functools.partial(_submit, executor)
    return executor.submit


def is_killed_worker(error: BaseException) -> bool:
    """Whether Dask has given up on a task that its workers keep dying of."""
    return type(error) is getattr(sys.modules.get("distributed"), "KilledWorker", None)


def _submit(executor: Any, function: Callable[..., Any], *args: Any) -> Future[Any]:
    client = executor._client
    if executor._shutdown or client.status != "running":
        raise RuntimeError("the Dask client or its executor has been shut down")
    task = client.submit(function, *args, **{**executor._kwargs, "pure": False})
    return asyncio.run_coroutine_threadsafe(_fetch(client, task), client.loop.asyncio_loop)


async def _fetch(client: Any, task: Any) -> Any:
    # Dask withdraws a task once it is released. Dropping it isn't enough: tracebacks may hold it.
    ending = asyncio.ensure_future(task.exception(asynchronous=True))
    try:
        await _while_open(client, ending)
    except BaseException:
        ending.cancel()
        task.release()
        raise
    # Never cancelled: the client merges concurrent gathers, and would cancel them all.
    gathering = asyncio.ensure_future(client.gather(task, asynchronous=True))
    gathering.add_done_callback(lambda _: task.release())
    return await _while_open(client, gathering)


async def _while_open(client: Any, work: "asyncio.Future[Any]") -> Any:
    # Looking at the exception keeps asyncio from logging it when nobody waits any more.
    work.add_done_callback(lambda done: done.cancelled() or done.exception())
    while not work.done():
        if client.status in ("closing", "closed"):
            raise BrokenExecutor("the Dask client was closed before this element came back")
        await asyncio.wait([work], timeout=_STATUS_CHECK_SECONDS)
    return work.result()
