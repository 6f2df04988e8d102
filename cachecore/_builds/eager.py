"""Starting a task at once, so that it sees its arguments as a plain `await` would."""

import asyncio
import contextlib
import contextvars
import sys
import types
from collections.abc import Coroutine, Generator
from typing import Any

_Work = Coroutine[Any, Any, None]

if sys.version_info >= (3, 12):

    def start_eagerly(work: _Work, context: contextvars.Context, name: str) -> asyncio.Task[None]:
        """A task for the coroutine, which has already run up to its first wait."""
        loop = asyncio.get_running_loop()
        return asyncio.Task(work, loop=loop, name=name, context=context, eager_start=True)

else:
    # Python 3.11 has no `eager_start`. This does the same by asyncio's documented hooks for other
    # kinds of tasks and futures.

    def start_eagerly(work: _Work, context: contextvars.Context, name: str) -> asyncio.Task[None]:
        loop, caller = asyncio.get_running_loop(), asyncio.current_task()
        awaited: list[Any] = []
        rest = _finish(work, awaited)
        rest.send(None)  # Up to where a cancellation can reach `work`.
        task = asyncio.Task(rest, loop=loop, name=name, context=context)
        if caller is not None:
            asyncio._leave_task(loop, caller)
        asyncio._enter_task(loop, task)
        try:
            with contextlib.suppress(StopIteration):
                awaited.append(context.run(work.send, None))
                if asyncio.isfuture(awaited[0]):
                    awaited[0]._asyncio_future_blocking = False
        finally:
            asyncio._leave_task(loop, task)
            if caller is not None:
                asyncio._enter_task(loop, caller)
        return task

    async def _finish(work: _Work, awaited: list[Any]) -> None:
        await _pass_on(work, awaited)

    @types.coroutine
    def _pass_on(work: _Work, awaited: list[Any]) -> Generator[Any, None, None]:
        error: BaseException | None = None
        try:
            yield
        except asyncio.CancelledError as cancelled:
            error = cancelled
        if not awaited:
            return
        waits_for = awaited.pop()
        with contextlib.closing(work), contextlib.suppress(StopIteration):
            if error is not None and not (asyncio.isfuture(waits_for) and waits_for.cancel()):
                waits_for = work.throw(error)
            elif asyncio.isfuture(waits_for):
                waits_for._asyncio_future_blocking = True
            while True:
                error = None
                try:
                    yield waits_for
                except GeneratorExit:
                    raise
                except BaseException as thrown:
                    error = thrown
                waits_for = work.send(None) if error is None else work.throw(error)
