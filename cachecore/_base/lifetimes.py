"""How long a result is kept, and when it is refreshed."""

import datetime
import math
import numbers
import random
from typing import Any, NamedTuple

from cachecore._base.checks import as_seconds

_jitter = random.SystemRandom()  # The global one is the user's, and forked workers share its state.


class Ages(NamedTuple):
    """In seconds from when the result was built."""

    refresh: float = math.inf
    stale: float = math.inf  # Its `ttl`.
    end: float = math.inf  # That and `stale_if_error`.


class Lifetimes:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._ttl, self._jitter = settings["ttl"], settings["jitter"]
        self._refresh_after = settings["refresh_after"]
        self._grace = settings["stale_if_error"] or 0.0

    def of(self, result: object) -> Ages:
        ttl = self._ttl
        if callable(ttl):
            ttl = ttl(result)
            if isinstance(ttl, datetime.timedelta):
                ttl = ttl.total_seconds()
            has_passed = isinstance(ttl, numbers.Real) and float(ttl) < 0
            ttl = 0.0 if has_passed else as_seconds(ttl, "what ttl returned")
        share = 1 - self._jitter * _jitter.random() if self._jitter else 1
        refresh, stale = (
            math.inf if seconds is None else seconds * share
            for seconds in (self._refresh_after, ttl)
        )
        return Ages(refresh, stale, stale + self._grace)

    def within_settings(self, stored: Ages) -> Ages:
        """For a result from a store, which another run may have kept under other settings."""
        ttl = self._ttl if isinstance(self._ttl, float) else math.inf
        stale = min(stored.stale, ttl)
        refresh = math.inf if self._refresh_after is None else min(stored[0], self._refresh_after)
        return Ages(refresh, stale, min(stored.end, stale + self._grace))


def set_terms(outcome: Any, ages: Ages, age: float = 0.0) -> None:
    """Has the engine keep an Outcome, whose result is so old already."""
    outcome.lifetime = max(0.0, ages.end - age)
    outcome.refresh_after = ages.refresh - age if ages.refresh < ages.stale else math.inf
    outcome.stale_after = ages.stale - age if ages.stale < ages.end else math.inf
