"""The number of threads of a stage with AUTOTUNE."""

import time
from collections.abc import Callable

from cachecore.data._parallel.processors import cpu_quota, processors, usable_processors

_MAX_THREADS = 64  # unless there are more processors
_MIN_PERIOD_SECONDS = 0.01
_CALLS_PER_THREAD = 2  # in a period, at least
_WORTHWHILE_GAIN = 1.25  # of twice the threads
_HARMLESS_LOSS = 0.95  # of half the threads
_MAX_REST = 128  # periods


class Tuner:
    """Finds the fewest threads that give the most elements a second, by trying.

    It measures a period, then doubles or halves the threads and measures another. A change that
    paid is repeated. One that did not is undone, and the next trial goes the other way, after a
    rest that gets longer each time. The stage's consumer alone uses it.
    """

    def __init__(
        self,
        clock: Callable[[], float] = time.perf_counter,
        cpu_clock: Callable[[], float] = time.process_time,
    ) -> None:
        self._most = max(_MAX_THREADS, processors())
        self._cpus = min(processors(), cpu_quota())
        self._clock, self._cpu_clock = clock, cpu_clock
        self.threads = usable_processors()
        self._before: tuple[int, float] | None = None  # in a trial: the earlier threads and rate
        self._grows = True
        self._last_rate = 0.0
        self._rest, self._next_rest = 0, 2
        self._began: tuple[float, float] | None = None  # None while a change takes effect
        self._elements = self._waits = 0

    def note(self, elements: int, waits: int) -> int:
        """Counts elements taken and waits for busy workers. Returns after how many to call next."""
        now, least = self._clock(), _CALLS_PER_THREAD * self.threads
        if self._began is None:
            self._begin_period(now)
            return least
        self._elements += elements
        self._waits += waits
        seconds = now - self._began[0]
        if seconds < _MIN_PERIOD_SECONDS:
            return max(self.threads, min(self._elements, 256))
        before = self.threads
        self._decide(self._elements / seconds, (self._cpu_clock() - self._began[1]) / seconds)
        if self.threads != before:
            self._began = None
            return max(before, self.threads)
        self._begin_period(now)
        return least

    def _begin_period(self, now: float) -> None:
        self._began, self._elements, self._waits = (now, self._cpu_clock()), 0, 0

    def _decide(self, rate: float, cpus_busy: float) -> None:
        if self._before is not None:
            (threads, earlier_rate), self._before = self._before, None
            if rate < earlier_rate * (_WORTHWHILE_GAIN if self._grows else _HARMLESS_LOSS):
                self.threads = threads
                self._turn()
                return
            self._next_rest = 2
        elif rate < self._last_rate / 2:  # The work has changed, so what was learnt is stale.
            self._grows, self._rest, self._next_rest = True, 0, 2
        self._last_rate = rate
        if self._rest:
            self._rest -= 1
            return
        if not self._grows:
            wanted = max(1, self.threads // 2)
        elif self._waits and cpus_busy < 0.85 * self._cpus:
            wanted = min(2 * self.threads, self._most)
        else:  # The workers keep up, or have no processor left to run on.
            wanted = self.threads
        if wanted == self.threads:
            self._turn()
        else:
            self._before, self.threads = (self.threads, rate), wanted

    def _turn(self) -> None:
        self._grows = not self._grows
        # Too few threads cost far more than too many, so giving some up can wait.
        self._rest = self._next_rest * (1 if self._grows else 4)
        self._next_rest = min(2 * self._next_rest, _MAX_REST)
