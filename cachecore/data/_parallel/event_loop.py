"""Awaiting the calls of a `map`, on an event loop of our own.

A process has one, which runs from the first such call on. So a client or a semaphore that has tied
itself to the loop serves every stage and every pass.
"""

import asyncio
import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from cachecore._process.fork import in_forked_child
from cachecore.data._failures import as_ending_pass
from cachecore.data._parallel.threads import THIS_THREAD, ThreadGroup, work_for
from cachecore.errors import CancelledError, FailedPreconditionError

_Task: TypeAlias = asyncio.Task[tuple[bool, Any]]  # whether the call failed, and its outcome

# Stands among the groups of the loop's thread, and so among those of the threads that it starts.
_THE_LOOP: Any = object()

_current: dict[None, "_Loop"] = {}  # `setdefault` settles a race, and no fork finds it locked.
_of_parents: list["_Loop"] = []  # Closing one would take its sockets from the parent's selector.


@in_forked_child
def _leave_to_parent() -> None:
    _of_parents.extend(_current.values())
    _current.clear()


class _Loop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.users: dict[Tasks, ThreadGroup] = {}  # for the loop's thread alone

    def run(self) -> None:
        self.announce_users()
        while True:
            # A task that a function has left behind may raise these, or stop the loop.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def announce_users(self) -> None:
        """Their iterators then refuse to be read from here, where that would wait for ever."""
        work_for(frozenset([_THE_LOOP, *self.users.values()]))


def _the_loop() -> _Loop:
    if not _current:
        new = _Loop()
        thread = threading.Thread(target=new.run, name="cachecore.data.loop", daemon=True)
        if _current.setdefault(None, new) is not new:
            new.loop.close()
        else:
            try:
                thread.start()
            except RuntimeError:
                _current.clear()
                raise
    return _current[None]


class Tasks:
    """Those of one reader. A sleeping thread holds this, and nothing else of the user's."""

    def __init__(self) -> None:
        self.host: _Loop | None = None
        self.running: set[_Task] = set()

    def abandon(self) -> None:
        """Cancels them, and waits until they have ended."""
        if self.host is not None:
            asyncio.run_coroutine_threadsafe(self._cancel(self.host), self.host.loop).result()

    async def _cancel(self, host: _Loop) -> None:
        for task in self.running:
            task.cancel()
        if self.running:
            await asyncio.wait(self.running)
        host.users.pop(self, None)
        host.announce_users()


class AwaitedCalls:
    """One reader's calls of a function. `start` and what it calls back run on the loop."""

    _group: ThreadGroup

    def __init__(
        self, function: Callable[..., Awaitable[Any]], secure: Callable[[list[Any]], Any]
    ) -> None:
        self._function, self._secure = function, secure
        self.tasks = Tasks()

    def prepare(self, group: ThreadGroup) -> None:
        """For the thread that reads the stage."""
        if _THE_LOOP in THIS_THREAD.groups:
            message = (
                "an async function of a pipeline cannot wait for another async map, since both "
                "need one event loop: read that Dataset in asyncio.to_thread"
            )
            raise as_ending_pass(FailedPreconditionError(message))
        self._group = group

    def on_loop(self, callback: Callable[[], object]) -> None:
        if self.tasks.host is None:
            self.tasks.host = _the_loop()
            self.tasks.host.loop.call_soon_threadsafe(self._join, self.tasks.host)
        self.tasks.host.loop.call_soon_threadsafe(callback)

    def _join(self, host: _Loop) -> None:
        host.users[self.tasks] = self._group
        host.announce_users()

    def start(self, element: Any, on_end: Callable[..., None], item: Any) -> None:
        """`on_end(item, failed, value, seconds)` follows the call."""
        # Without a context of its own it would inherit the variables of the call that just ended.
        call = self._call([element])
        task = asyncio.get_running_loop().create_task(call, context=contextvars.Context())
        self.tasks.running.add(task)
        task.add_done_callback(functools.partial(self._end, on_end, item, time.perf_counter()))

    async def _call(self, box: list[Any]) -> tuple[bool, Any]:
        try:
            arguments = box.pop() if type(box[0]) is tuple else (box.pop(),)
            box.append(await self._function(*arguments))
            del arguments
            return False, self._secure(box)
        except asyncio.CancelledError as error:
            return True, _cancelled(error)
        except BaseException as error:
            return True, error
        finally:
            del self  # An error's traceback holds this frame.

    def _end(self, on_end: Callable[..., None], item: Any, began: float, task: _Task) -> None:
        """Not a part of `_call`, which never runs if its task is cancelled at once."""
        self.tasks.running.discard(task)
        failed, value = (True, _cancelled(None)) if task.cancelled() else task.result()
        on_end(item, failed, value, time.perf_counter() - began)


def _cancelled(cause: BaseException | None) -> Exception:
    error = CancelledError("the call of an async function was cancelled")
    error.__cause__ = cause
    return error
