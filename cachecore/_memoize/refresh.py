"""Rebuilding results in the background, while the old ones are served.

A refresh is the same call again, in a context where the engine passes over a result that is due,
and builds its replacement. See `replace_old_result` in _engine/memoize/outcome.pxi.
"""

import asyncio
import contextvars
import functools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cachecore._base.call import Call
from cachecore._base.locks import held_leases
from cachecore._core import Outcome, leave_build, refreshing, writable_copy
from cachecore._process.threads import worker_threads

if TYPE_CHECKING:
    from cachecore._memoize.spec import Spec

_SHORTEST_PAUSE = 0.1
_DAY = 86400


class Refresh:
    """Of the results with these outcomes, whose turn its maker has taken."""

    def __init__(self, spec: "Spec", cache: Any, outcomes: Sequence[Outcome]) -> None:
        self._spec, self._cache, self._outcomes = spec, cache, outcomes

    def start(self, call: Call) -> None:
        context = contextvars.copy_context()
        context.run(leave_build)
        context.run(held_leases.set, ())
        context.run(refreshing.set, self._cache._table_id)
        try:
            # The caller goes on, and may change them. A method's instance has to stay itself.
            kept = call.args[:1] if self._spec.is_in_class else ()
            args, kwargs = writable_copy((call.args[len(kept) :], call.kwargs))
            function = functools.partial(self._cache, *kept, *args, **kwargs)
            if self._spec.is_async:
                self._follow(
                    context.run(asyncio.get_running_loop().create_task, self._await(function))
                )
            else:
                job = functools.partial(context.run, self._call, function)
                worker_threads.submit(job, "refreshes", self._cache._table_id)
        except BaseException as error:
            self._end()
            if not isinstance(error, Exception):
                raise
            self._spec.advisor.note_failure("could not begin a refresh", error)

    def _call(self, function: Any) -> None:
        try:
            function()
        except Exception as error:
            self._spec.advisor.note_failure("could not be refreshed", error)
        finally:
            self._end()

    async def _await(self, function: Any) -> None:
        try:
            await function()
        except Exception as error:
            self._spec.advisor.note_failure("could not be refreshed", error)

    def _follow(self, task: asyncio.Task[None]) -> None:
        """A loop keeps no task alive, but does keep its timers, until it is closed."""
        timer = task.get_loop().call_later(_DAY, task.done)
        end = weakref.finalize(task, self._end)
        end.atexit = False
        task.add_done_callback(lambda _: timer.cancel())
        task.add_done_callback(lambda _: end())

    def _end(self) -> None:
        """If the old results are still there, each try comes twice as late, up to a point."""
        period = self._spec.settings["refresh_after"]
        for outcome in self._outcomes:
            outcome.try_again_after(max(_SHORTEST_PAUSE, period / 2 ** max(0, 3 - outcome.tries)))
            outcome.tries += 1
