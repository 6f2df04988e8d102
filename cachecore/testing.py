"""For testing code that uses caches. Each of these holds for the whole process."""

import contextlib
import time
from collections.abc import Iterator

from cachecore import _core, _lru_cache
from cachecore._base.checks import Duration, as_seconds, wrong_type
from cachecore.mapping import Cache

__all__ = ["Clock", "clear_all", "clock", "disabled"]

_clocks: list["Clock"] = []


class Clock:
    """A stopped clock, which `clock()` gives."""

    def __init__(self) -> None:
        self._now: float = _clocks[-1]._now if _clocks else time.monotonic()

    def advance(self, seconds: Duration) -> None:
        """Move it on, and let the caches drop what has expired.

        Parameters
        ----------
        seconds : float or timedelta
            How far.
        """
        step = as_seconds(seconds, "seconds")
        if step is None:
            raise wrong_type("seconds", "a number of seconds", seconds)
        self._now += step
        _set_time()
        for cache in _core.caches():
            if not isinstance(
                cache, _core.Memoized
            ):  # It has no callbacks, and `explain` can tell.
                cache.stats()


def _set_time() -> None:
    _core._stop_expiry_clock(_clocks[-1]._now if _clocks else 0)


@contextlib.contextmanager
def clock() -> Iterator[Clock]:
    """Stop the time by which entries expire and are refreshed, in stores too.

    Timeouts and `max_wait` go on in real time. Afterwards the caches are back at that.

    Examples
    --------
    >>> cache = Cache(ttl=60)
    >>> with testing.clock() as clock:
    ...     cache["token"] = "abc"
    ...     clock.advance(61)
    ...     "token" in cache
    False
    """
    stopped = Clock()
    _clocks.append(stopped)
    try:
        _set_time()
        yield stopped
    finally:
        _clocks.remove(stopped)
        _set_time()


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Have every call of a memoized function run it. Nothing is stored, read or removed.

    Examples
    --------
    >>> greet = memoize(lambda: print("hello"))
    >>> with testing.disabled():
    ...     greet(), greet()
    hello
    hello
    (None, None)
    """
    _core.divert(1, disables=True)
    try:
        yield
    finally:
        _core.divert(-1, disables=True)


def clear_all() -> None:
    """Empty the memory of every `memoize`, `lru_cache` and `Cache`. Stores and pools stay.

    Examples
    --------
    >>> double = memoize(lambda x: 2 * x)
    >>> _ = double(1)
    >>> testing.clear_all()
    >>> double.stats().entries
    0
    """
    for cache in _core.caches():
        if isinstance(cache, _core.Memoized):
            cache._clear_memory()
        elif isinstance(cache, Cache):
            cache.clear()
    for reference in _lru_cache.wrappers.valuerefs():
        if (wrapper := reference()) is not None:
            wrapper.cache_clear()
