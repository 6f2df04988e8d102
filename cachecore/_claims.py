"""The engine's objects that _builds.py and _leasing.py take through the steps of a miss."""

import contextvars
from collections.abc import Callable
from typing import Any, Protocol


class Build(Protocol):
    """What the engine and its waiters ask of a `_builds.Build`."""

    def cancel_if_unwanted(self) -> None: ...
    def give_up_if_stalled(self) -> bool: ...


class Builder(Protocol):
    """A detached build's place in the engine's wait-for graph."""

    @property
    def depth(self) -> int:
        """How many unfinished builds it is inside."""

    def context(self) -> contextvars.Context:
        """A copy of the caller's context, in which whatever waits is a part of this build."""

    def runs_on_loop(self, runs: bool, /) -> None:
        """Say whether it needs the loop of the thread that started it to go on."""

    def runs_on_this_thread(self) -> None:
        """Say that it goes on only while the calling thread does."""

    def starter_left(self) -> None:
        """Say that the caller that started it waits for it no more."""

    def end(self) -> None:
        """Leave the graph. Its claims have been dropped."""


class KeyClaim(Protocol):
    """One caller's claim on one key of a table."""

    item: Any

    def new_builder(self, build: Build, /) -> Builder: ...

    def settle(self, builder: Builder, /) -> str:
        """What to do next: "take" the value, "build" it, "wait", or give up on an "orphan"."""

    def value(self) -> Any:
        """The value that it was told to take."""

    def join_build(self) -> None:
        """Say that it is built along with another key, whose claim accounts for the time."""

    @property
    def crowd(self) -> int:
        """The same number for waiters that can look up for one another."""

    def listen(self, wakeup: Callable[[], None] | None, /) -> bool:
        """Have `wakeup()` called when there is news. Returns whether to wait for that.

        Not if there is news already, or if waiting would deadlock: it then builds for itself.
        """

    def label_batch(self, claims: "list[KeyClaim]", /) -> None:
        """Say that these are asked for together. An error is shared only between equal batches."""

    def drop_beaten(self, own: "list[KeyClaim]", pending: "list[KeyClaim]", /) -> "list[KeyClaim]":
        """Those of `own` that are still worth building. The others join `pending`."""

    def break_deadlock_together(self, waiting: "list[KeyClaim]", /) -> None:
        """If `listen` had it build for itself, so do those that wait for the same builder."""

    def awaited_build(self) -> Build | None:
        """The build that it last listened for, unless that is a thread's."""

    def detach(self) -> "KeyClaim":
        """A second claim on the entry, which takes over the duty to build."""

    def publish(self, value: Any, weight: int = 0, /) -> Any:
        """Store what was built. Returns the entry's value: this one, or one that came first."""

    def end_build(self, error: BaseException | None, is_shared: bool, /) -> None:
        """Drop a detached claim, whose build ended with that error or with None."""

    def call_off(self, claims: "list[KeyClaim]", if_unwanted: bool, /) -> bool:
        """Unlink the placeholders of one build's claims: all, or if one is wanted, none."""

    def note_loop(self, loop: object, /) -> None:
        """Say that a coroutine on this loop builds its value."""

    def write_off(self) -> None:
        """Give up whatever else its build has reserved, since that may never end."""

    def drop(self) -> None:
        """Let go of the entry. It may be called from any thread, and more than once."""


class Request(KeyClaim, Protocol):
    """A claim on a pool's key, which also knows about the budget."""

    @property
    def makes_own_room(self) -> bool:
        """Whether it only waits for the disposal of what it evicted. No timeout applies to that."""

    def advance(self, builder: Builder | None, /) -> str:
        """What to do next: "take" the kernel, "build" it, "estimate" its size, or "wait"."""

    def set_estimate(self, size: int, /) -> None: ...

    def wait_state(self) -> dict[str, Any] | None:
        """A snapshot for `_deadlocks.judge`, or None if this caller is in nobody's way."""

    def skip_judging(self, seconds: float, /) -> None:
        """Have `wait_state` give None for that long, to all the pool's callers."""

    def overtake(self) -> None:
        """Let it have room ahead of those that came earlier."""

    def loads_under_way(self) -> list[Build]:
        """The detached loads that have the room which it is waiting for."""

    def sleep(self, deadline: float, /) -> None:
        """After `listen`, block until there is news or it is time to look up."""

    def timed_out(self) -> Exception: ...

    def load_here(self) -> None:
        """Load, weigh and publish on this thread."""

    def lease(self) -> Any:
        """Turn its hold on the kernel into a lease."""
