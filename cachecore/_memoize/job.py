"""Making the results that memory lacks, where there is more to that than calling the function.

The engine has claimed the keys by now, so one Job runs for each in this process. It asks its
`Keeper` which results are in the store and which it is to build. It gives the engine an Outcome
for each.
"""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cachecore._base.call import Call
from cachecore._base.keeper import NO_KEEPER
from cachecore._base.lifetimes import Ages, set_terms
from cachecore._base.locks import held_leases
from cachecore._builds.loops import on_thread
from cachecore._core import (
    CallKey,
    Outcome,
    Source,
    current_recorder,
    is_disabled,
    refreshing,
    writable_copy,
)

if TYPE_CHECKING:
    from cachecore._memoize.spec import Spec

_ABSENT = object()


class Job:
    def __init__(self, spec: "Spec", cache: Any, call: Call, is_absent: bool = False) -> None:
        self._spec, self._cache, self._call, self._is_absent = spec, cache, call, is_absent
        self._outcomes: list[Any] = [None] * (1 if call.place is None else len(call.batch))
        self._is_disabled = is_disabled()
        self._is_refresh = spec.has_lifetimes and refreshing.get() == cache._table_id
        self._keeper = NO_KEEPER
        self._started = 0.0
        if self._is_refresh:
            refreshing.set(0)  # What its function calls is served as usual.

    def run(self) -> Any:
        recorder, leases = current_recorder.get(), held_leases.get()
        try:
            self._begin()
            self._run_steps()
            self._close()
        except BaseException:  # Ctrl-C may have cut any step short, and this context lives on.
            if (own := current_recorder.get()) is not recorder:
                own.stop_hearing()
                current_recorder.set(recorder)
            held_leases.set(leases)
            self._close()
            raise
        return self._result()

    def _run_steps(self) -> None:
        while step := self._keeper.advance(self._outcomes):
            if isinstance(step, float):
                time.sleep(step)
                continue
            try:
                built = self._function_for(step)()
            except Exception as error:
                if not self._fall_back(step, error):
                    raise
            else:
                self._keep(step, built)()
            finally:
                self._keeper.stop_recording()

    async def arun(self) -> Any:
        self._begin()
        try:
            while step := await self._off_loop(self._keeper.advance, self._outcomes):
                if isinstance(step, float):
                    await asyncio.sleep(step)
                    continue
                try:
                    built = await self._function_for(step)()
                except Exception as error:
                    if not await self._off_loop(self._fall_back, step, error):
                        raise
                else:
                    await self._off_loop(self._keep(step, built))
                finally:
                    self._keeper.stop_recording()
        finally:
            self._close()
        return self._result()

    def _begin(self) -> None:
        if not self._is_disabled:
            self._keeper = self._spec.keeper_for(
                self._cache, self._call, self._is_refresh, self._is_absent
            )

    async def _off_loop(self, function: Callable[..., Any], *args: Any) -> Any:
        step = functools.partial(function, *args)
        return await on_thread(step) if self._keeper.may_block else step()

    def _function_for(self, positions: list[int]) -> Callable[[], Any]:
        call = self._call.with_items(positions)
        if self._is_refresh:
            self._cache._count(refreshes=len(positions))
        self._keeper.start_recording()
        self._started = time.perf_counter()
        if call.place is None:
            return functools.partial(self._spec.function, *call.args, **call.kwargs)
        return functools.partial(self._spec.batcher.call, self._cache, call)

    def _keep(self, positions: list[int], built: Any) -> Callable[[], None]:
        """Makes the outcomes, and returns what is left to do, which may block."""
        seconds = (time.perf_counter() - self._started) / len(positions)
        spec, cache_if = self._spec, self._spec.settings["cache_if"]
        awaits = spec.is_async and self._keeper.may_block
        if awaits or len(positions) < self._outcomes.count(None):
            built = writable_copy(built)  # The function's next call may write to the same buffer.
        ages = []
        for position, result in zip(
            positions, [built] if self._call.place is None else built, strict=True
        ):
            outcome = Outcome(result, None, Source.REFRESHED if self._is_refresh else Source.BUILT)
            if self._is_disabled:
                outcome.reason = "caching is disabled"
            elif cache_if is not None and not cache_if(result):
                outcome.reason, outcome.is_shared = "cache_if refused its result", True
            ages.append(Ages() if outcome.reason else spec.lifetimes.of(result))
            if spec.has_lifetimes:
                set_terms(outcome, ages[-1])
            self._outcomes[position] = outcome
        built_now = {position: self._outcomes[position] for position in positions}
        return self._keeper.keep(built_now, ages, seconds)

    def _fall_back(self, positions: list[int], error: Exception) -> bool:
        """Takes old results in place of the error, if each has one."""
        settings = self._spec.settings
        if settings["stale_if_error"] is None or self._is_disabled:
            return False
        if self._is_refresh and not settings["share_errors"]:  # Its waiters try for themselves.
            return False
        args, kwargs, _ = self._call.with_items(positions)
        for position, key in zip(positions, CallKey.of(self._cache, args, kwargs), strict=True):
            old = key.old_result(args[0] if args else None, _ABSENT)
            if old is _ABSENT:
                old = self._keeper.old_result(position, _ABSENT)
            if old is _ABSENT:
                return False
            watch = self._keeper.watch_for_stale(position)
            outcome = self._outcomes[position] = Outcome(old, watch, Source.STALE)
            outcome.reason, outcome.is_shared = "it failed, and an old result was served", True
        self._spec.advisor.note_failure("served a stale result", error)
        return True

    def _close(self) -> None:
        self._keeper.close(on_loop=self._spec.is_async)

    def _result(self) -> Any:
        if self._spec.has_lifetimes and not self._is_refresh:
            due = {
                position: outcome
                for position, outcome in enumerate(self._outcomes)
                if outcome.source == Source.FROM_STORE
                and outcome.refresh_after <= 0
                and outcome.take_turn()
            }
            if due:
                self._spec.refresh(self._cache, [*due.values()], *self._call.with_items([*due]))
        return self._outcomes[0] if self._call.place is None else self._outcomes
