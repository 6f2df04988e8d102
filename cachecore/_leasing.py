"""What a pool's caller does after a miss: wait for room, a copy or a load, or load.

The engine decides each step, the same for threads and tasks: see _engine/caches/request.pxi.
"""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

from cachecore._claims import Request
from cachecore._deadlocks import Verdict, judge
from cachecore.errors import FailedPreconditionError, ResourceExhaustedError

Estimate = Callable[[Any], int]

# Looking for a deadlock takes time for each waiter. So in a crowd one looks for all, and if it
# finds none, nobody looks again for about twenty times as long as that took.
_CROWD = 32
_PAUSE_PER_WAITER = 2e-4


def obtain(request: Request, estimate: Estimate, timeout: float) -> None:
    """Return once the request holds a kernel."""
    deadline = time.monotonic() + timeout
    while (step := request.advance(None)) != "take":
        if step == "build":
            return request.load_here()
        if step == "estimate":
            request.set_estimate(estimate(request.item))
            continue
        _look_around(request)
        if request.listen(None) and not _takes_over(request):
            request.sleep(math.inf if request.makes_own_room else deadline)


async def aobtain(
    request: Request, load: Callable[[Any], Any], estimate: Estimate, weighs: bool, timeout: float
) -> None:
    """`obtain` for a task."""
    from cachecore._builds import GIVEN_UP, Build
    from cachecore._loops import Wakeup, on_thread

    deadline = time.monotonic() + timeout
    while True:
        with Build(request) as build:
            step = request.advance(build.builder)
            if step == "build":
                create = functools.partial(load, request.item)
                if await build.run([request], create, _publish, store_blocks=weighs) is GIVEN_UP:
                    continue
        del build  # In a crowd, each object that a waiter keeps is work for the collector.
        if step in ("take", "build"):
            return
        if step == "estimate":
            request.set_estimate(await on_thread(functools.partial(estimate, request.item)))
            continue
        _look_around(request)
        wakeup = Wakeup(request.drop)
        waits = request.listen(wakeup)
        awaited = request.awaited_build()  # Held meanwhile, as a loop keeps no task alive.
        if waits and not _takes_over(request):
            left = math.inf if request.makes_own_room else deadline - time.monotonic()
            if left <= 0:
                raise request.timed_out()
            await wakeup.wait_in(request.crowd, left)
        del awaited


def _publish(claims: list[Request], kernel: object) -> None:
    claims[0].publish(kernel)


def _takes_over(request: Request) -> bool:
    build = request.awaited_build()
    return build is not None and build.give_up_if_stalled()


def _look_around(request: Request) -> None:
    """Make sure that room can come."""
    for build in request.loads_under_way():
        build.give_up_if_stalled()
    state = request.wait_state()
    if state is None:
        return
    verdict = judge(state)
    if verdict is Verdict.ALL_WAIT and len(state["waiters"]) > _CROWD:
        request.skip_judging(len(state["waiters"]) * _PAUSE_PER_WAITER)
    elif verdict is Verdict.OVERTAKE:
        request.overtake()
    elif verdict is Verdict.REFUSE:
        raise ResourceExhaustedError(
            f"waiting for {request.item!r} would never end: all that could make room for it is in "
            f"use by this caller, or by others that are waiting too"
        )
    elif verdict is Verdict.BLOCKS_LOOP:
        raise FailedPreconditionError(
            f"waiting for {request.item!r} would block the event loop whose tasks have to make "
            f"room for it: use alease"
        )
