"""Calling a batched function within `max_batch`, and with `max_wait` for several callers at once.

The first caller to miss opens a *group*, which others join until it is full or its time is up. One
call then serves them all: on the first caller's thread, or in a task of the group's own. If that
fails, each caller tries its own items.
"""

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from cachecore._base.call import Call
from cachecore._base.locks import Latch, held_leases
from cachecore._core import (
    CallKey,
    GatheredCall,
    WaitFor,
    current_recorder,
    rows_of_batch,
    writable_copy,
)
from cachecore._libraries import current_mode
from cachecore._process import registry
from cachecore._process.threads import call_locked

# Inside a group's call, the same function's misses can't wait for another group.
_is_gathered = contextvars.ContextVar("cachecore.is_gathered", default=False)


class _Group:
    def __init__(self, key: Hashable, is_async: bool) -> None:
        self.key, self.size, self.is_open = key, 0, True
        self.calls: list[Call] = []
        self.recorders: list[Any] = []
        self.key_checks: list[Callable[[], bool]] = []
        self.leases: tuple[str, ...] = ()  # All that its callers hold.
        self.in_graph = GatheredCall(blocks=not is_async)
        self.rows: list[list[Any]] | None = None  # For each call, unless it has failed.
        self.error: Exception | None = None
        self.lock = threading.RLock()
        self.closed: Any = asyncio.Event() if is_async else Latch()
        self.ended: Any = asyncio.Event() if is_async else Latch()
        self.task: asyncio.Task[None] | None = None
        self.waiting = 0

    def admits(self, call: Call, most: int, key_check: Callable[[], bool]) -> int | None:
        """Adds the call, if it fits, and returns its place."""
        size = len(call.batch)

        def add() -> int | None:
            if not self.is_open or self.size + size > most:
                return None
            self.recorders.append(current_recorder.get())
            self.key_checks.append(key_check)
            self.leases += held_leases.get()
            self.size += size
            self.calls.append(call)
            return len(self.calls) - 1

        return call_locked(self.lock, add)


class Batcher:
    def __init__(self, function: Any, settings: dict[str, Any], is_async: bool) -> None:
        self._function, self._is_async = function, is_async
        self._most, self._wait = settings["max_batch"] or sys.maxsize, settings["max_wait"]
        self._has_key = settings["key"] is not None
        self._groups: dict[Hashable, _Group] = {}

    def call(self, cache: Any, call: Call) -> Any:
        """A list of rows, or a coroutine that gives one."""
        return (self._await_all if self._is_async else self._call_all)(cache, call)

    def _call_all(self, cache: Any, call: Call) -> list[Any]:
        rows = []
        for piece in self._pieces(call):
            opened: list[_Group] = []
            try:
                group, number = self._join(cache, piece, opened)
                if group is not None and number == 0:
                    self._lead(group)
                elif group is not None:
                    with WaitFor(group.in_graph):
                        group.ended.wait()
            except BaseException:
                self._end(*opened)  # Or those who join it would wait for ever.
                raise
            found = self._share_of(group, number)
            rows += _settled(self._call_once(piece), call) if found is None else found
        return rows

    async def _await_all(self, cache: Any, call: Call) -> list[Any]:
        rows = []
        for piece in self._pieces(call):
            opened: list[_Group] = []
            try:
                group, number = self._join(cache, piece, opened)
                if group is not None:
                    await self._await_group(group, number)
            except BaseException:
                self._end(*[it for it in opened if it.task is None])
                raise
            found = self._share_of(group, number)
            rows += _settled(await self._await_once(piece), call) if found is None else found
        return rows

    def _pieces(self, call: Call) -> list[Call]:
        positions = range(len(call.batch))
        if len(positions) <= self._most:
            return [call]
        return [call.with_items(positions[at : at + self._most]) for at in positions[:: self._most]]

    def _call_once(self, call: Call) -> list[Any]:
        given = call.with_items(range(len(call.batch)))  # The function may move its items.
        return rows_of_batch(self._function(*given[0], **given[1]), list(call.batch), given.batch)

    async def _await_once(self, call: Call) -> list[Any]:
        given = call.with_items(range(len(call.batch)))
        batch = await self._function(*given[0], **given[1])
        return rows_of_batch(batch, list(call.batch), given.batch)

    def _join(self, cache: Any, call: Call, opened: list[_Group]) -> tuple[_Group | None, int]:
        """A group, unless the call is to go alone, and the call's place in that.

        One that it opens is in `opened` before anybody can find it, in case of Ctrl-C.
        """
        size, kind = len(call.batch), _kind_of(call.batch)
        if self._wait is None or size == self._most or kind is None or _is_gathered.get():
            return None, 0
        try:
            others = CallKey.of_others(cache, call.args, call.kwargs)
        except TypeError:  # Only a `key` function can match them, and that takes an item.
            return None, 0
        recorder, key_check = current_recorder.get(), self._key_check(cache, call)
        key = (
            others,
            asyncio.get_running_loop() if self._is_async else registry.this_process(),
            kind,
            recorder and recorder.tracks,
            current_mode(),
        )
        while True:
            if (group := self._groups.get(key)) is not None:
                number = group.admits(call, self._most, key_check)
            else:
                opened[:] = [group := _Group(key, self._is_async)]
                number = group.admits(call, self._most, key_check)
                if self._groups.setdefault(key, group) is not group:
                    continue
            if number is None or group.size == self._most:
                self._close(group)
            if number is not None:
                return group, number

    def _key_check(self, cache: Any, call: Call) -> Callable[[], bool]:
        """Whether the call has the same keys where it is run. `key` may read the current tenant."""
        if not self._has_key:
            return lambda: True
        keys = CallKey.of(cache, call.args, call.kwargs)
        return lambda: CallKey.of(cache, call.args, call.kwargs) == keys

    def _close(self, group: _Group) -> None:
        def unlist() -> None:
            group.is_open = False
            if self._groups.get(group.key) is group:
                del self._groups[group.key]

        call_locked(group.lock, unlist)
        group.closed.set()

    def _lead(self, group: _Group) -> None:
        with self._ending(group):
            group.closed.wait(self._wait)
            context = contextvars.copy_context()
            _hand_out(group, context.run(self._call_once, context.run(self._gathered, group)))

    async def _alead(self, group: _Group) -> None:
        group.in_graph.enter()
        timer = asyncio.get_running_loop().call_later(self._wait, group.closed.set)
        with self._ending(group):
            await group.closed.wait()
            timer.cancel()
            _hand_out(group, await self._await_once(self._gathered(group)))

    async def _await_group(self, group: _Group, number: int) -> None:
        if number == 0:
            group.task = asyncio.create_task(self._alead(group))
            group.task.add_done_callback(lambda _: self._end(group))
        group.waiting += 1
        try:
            with WaitFor(group.in_graph):
                await group.ended.wait()
        finally:
            group.waiting -= 1
            if group.waiting == 0 and group.task is not None and not group.ended.is_set():
                self._close(group)
                group.task.cancel()

    @contextlib.contextmanager
    def _ending(self, group: _Group) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            group.error = error
        finally:
            self._end(group)

    def _end(self, *groups: _Group) -> None:
        for group in groups:
            self._close(group)
            group.in_graph.end()
            group.ended.set()

    def _gathered(self, group: _Group) -> Call:
        """Its one call, for which the current context then stands for all its callers."""
        self._close(group)
        if not all(holds() for holds in group.key_checks[1:]):
            raise LookupError("the callers' contexts differ")  # So each tries its own items.
        first = group.recorders[0]
        current_recorder.set(first and first.together(group.recorders))
        held_leases.set(group.leases)
        _is_gathered.set(True)
        return group.calls[0].with_batch(_joined([call.batch for call in group.calls]))

    def _share_of(self, group: _Group | None, number: int) -> list[Any] | None:
        if group is not None and group.error is not None and len(group.calls) == 1:
            raise group.error
        return None if group is None or group.rows is None else group.rows[number]


def _settled(rows: list[Any], whole: Call) -> list[Any]:
    """Copies, if the function is to be called again first. It may write to the same buffer."""
    return rows if len(rows) == len(whole.batch) else writable_copy(rows)


def _hand_out(group: _Group, rows: list[Any]) -> None:
    remaining = iter(writable_copy(rows))
    group.rows = [[next(remaining) for _ in range(len(call.batch))] for call in group.calls]


def _kind_of(batch: Any) -> Any:
    """The same for batches that can be joined, and None for one that can't."""
    if isinstance(batch, list):
        return list
    is_known = type(batch).__module__ in ("numpy", "torch")
    return (
        (type(batch), batch.dtype, tuple(batch.shape[1:]), str(getattr(batch, "device", "")))
        if is_known
        else None
    )


def _joined(batches: list[Any]) -> Any:
    if isinstance(batches[0], list):
        return [item for batch in batches for item in batch]
    return sys.modules[type(batches[0]).__module__].concatenate(batches)
