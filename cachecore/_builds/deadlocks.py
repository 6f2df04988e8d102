"""Whether the callers that wait for room in a pool are waiting for one another.

This works on a snapshot, with no lock held. That is sound, since a deadlock doesn't end by itself.
The fields of holders and waiters are described in _engine/pool/waits.pxi.
"""

import collections
import enum
from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]


class Verdict(enum.Enum):
    WAIT = enum.auto()
    ALL_WAIT = enum.auto()  # Nor is there anything else to do for any other waiter.
    OVERTAKE = enum.auto()  # It could go on, and those ahead of it may need what it holds.
    REFUSE = enum.auto()  # Only waiting callers could make room, and it is the newest of them.
    BLOCKS_LOOP = enum.auto()  # Only tasks on the loop that it is blocking could make room.


def judge(state: Record) -> Verdict:
    """What the waiter whose arrival is `state["own"]` should do."""
    waits = _Waits(state)
    if waits.none_is_held_up():
        return Verdict.ALL_WAIT
    own = next((w for w in waits.waiters if w["arrival"] == state["own"]), None)
    if own is None or not own["holds"]:
        return Verdict.WAIT
    if waits.could_go_on(own, _pinned(waits.waiters)):
        return Verdict.OVERTAKE if waits.is_in_the_way(own) else Verdict.WAIT
    stuck = waits.stuck()
    if own is not max(
        (w for w in stuck if w["holds"] and not w["entry"]),
        key=lambda waiter: waiter["arrival"],
        default=None,
    ):
        return Verdict.WAIT
    others = [waiter for waiter in stuck if waiter is not own]
    without_loop = _pinned([*others, {"holds": own["own_holds"]}])
    return Verdict.BLOCKS_LOOP if waits.could_go_on(own, without_loop) else Verdict.REFUSE


def _pinned(waiters: list[Record]) -> dict[int, Record]:
    return {holder["kernel"]: holder for waiter in waiters for holder in waiter["holds"]}


class _Waits:
    def __init__(self, state: Record) -> None:
        self._state = state
        self.waiters: list[Record] = state["waiters"]
        self._holders: dict[tuple[str, int], list[Record]] = collections.defaultdict(list)
        for holder in state["holders"]:
            for role in _roles(holder):
                self._holders[role].append(holder)
        for waiter in self.waiters:
            waiter["own_holds"] = [h for role in _own_roles(waiter) for h in self._holders[role]]
            waiter["holds"] = waiter["own_holds"] + self._held_by_loop_of(waiter)

    def _held_by_loop_of(self, waiter: Record) -> list[Record]:
        return self._holders["loop", waiter["thread"]] if waiter["blocks"] else []

    def none_is_held_up(self) -> bool:
        """Whether each could go on without anything that a waiter holds."""
        pinned = _pinned(self.waiters)
        return all(
            self.could_go_on(w, pinned) and not _needs_further_copy(w, pinned) for w in self.waiters
        )

    def stuck(self) -> list[Record]:
        """Those that are left when all that could go on have, and let go of what they hold."""
        stuck = self.waiters
        while True:
            pinned = _pinned(stuck)
            left = [waiter for waiter in stuck if not self.could_go_on(waiter, pinned)]
            if len(left) == len(stuck):
                return stuck
            stuck = left

    def is_in_the_way(self, own: Record) -> bool:
        """Whether it has to leave the usual order: a queue that needs its leases won't move."""
        pinned = _pinned(self.waiters)
        ahead = (w for w in self.waiters if not w["entry"] and w["arrival"] < own["arrival"])
        return _needs_further_copy(own, pinned) or not all(
            self.could_go_on(w, pinned) for w in ahead
        )

    def could_go_on(self, waiter: Record, pinned: dict[int, Record]) -> bool:
        """Whether it would, if every kernel but the pinned ones were given back."""
        if waiter["entry"]:
            return not any(h["is_load"] and h["entry"] == waiter["entry"] for h in pinned.values())
        if self._state["max_copies"] and not waiter["reloads"]:
            if waiter["copies"] > _pinned_copies(waiter, pinned):
                return True
            if waiter["copies"] >= self._state["max_copies"]:
                return False
        sizes = {kernel: holder["bytes"] for kernel, holder in pinned.items()}
        if waiter["kept"]:
            sizes[waiter["kept"]] = waiter["kept_bytes"]
        return bool(
            len(sizes) < self._state["max_kernels"]
            and sum(sizes.values()) + waiter["bytes"] <= self._state["max_bytes"]
        )


def _pinned_copies(waiter: Record, pinned: dict[int, Record]) -> int:
    return sum(h["is_copy"] and h["hash"] == waiter["hash"] for h in pinned.values())


def _needs_further_copy(waiter: Record, pinned: dict[int, Record]) -> bool:
    return not waiter["entry"] and bool(0 < waiter["copies"] <= _pinned_copies(waiter, pinned))


def _roles(holder: Record) -> Iterator[tuple[str, int]]:
    """Who it belongs to, and whose loop it needs."""
    for role in "build", "task":
        if holder[role]:
            yield role, holder[role]
            yield "loop", holder["thread"]
            return
    yield "thread", holder["thread"]


def _own_roles(waiter: Record) -> set[tuple[str, int]]:
    """Who is held up while it waits: its caller, and the callers of the builds that it is in."""
    callers = [(0, waiter["thread"], waiter["task"]), *waiter["within"]]
    return {
        role for caller in callers for role in zip(("build", "thread", "task"), caller, strict=True)
    }
