"""The counts of every named cache, for Prometheus. Needs the `metrics` extra."""

import collections
import dataclasses
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import REGISTRY, Collector, CollectorRegistry

from cachecore._base.stats import Stats
from cachecore._core import caches
from cachecore._process.threads import call_locked

__all__ = ["CacheCollector", "register"]

_COUNTERS = {
    "hits": "Lookups that found their value.",
    "misses": "Lookups that did not find their value.",
    "evictions": "Entries dropped for room or age.",
    "expirations": "Entries dropped for age.",
    "build_seconds": "Time spent building values.",
    "build_failures": "Builds that raised an exception.",
    "waits": "Lookups that waited for a build, for room or for a copy.",
    "uncached": "Values that were returned but not stored.",
    "store_hits": "Hits that came from a store.",
    "store_failures": "Results that a store could not keep or read.",
    "seconds_saved": "Time that the hits from a store have saved.",
    "refreshes": "Rebuilds that were begun ahead of expiry.",
    "stale_hits": "Expired values that were served in place of an error.",
}
_GAUGES = {
    "entries": "Values that are stored now.",
    "bytes": "Their weight, where the cache weighs them.",
    "leases": "Leases that are out now.",
}


class CacheCollector(Collector):
    """A Prometheus collector of the counts of every cache that has a `name`.

    It reads the caches at each scrape, so it costs a lookup nothing. Caches with the same name are
    added up under one `cache` label, whose counters don't go down when one of them dies or is
    reset. `register` makes a collector and adds it to a registry.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._seen: dict[int, tuple[weakref.ref[Any], Stats]] = {}
        self._totals: dict[str, collections.Counter[str]] = {}

    def describe(self) -> Iterator[Metric]:
        """The metric families without samples, by which a registry checks for clashing names."""
        return _families({})

    def collect(self) -> Iterator[Metric]:
        """The metric families with the present counts. A registry calls this at each scrape."""
        return _families(call_locked(self._lock, self._read))

    def _read(self) -> dict[str, collections.Counter[str]]:
        seen = {}
        totals: dict[str, collections.Counter[str]] = {}
        for cache in caches():
            if cache.name is None:
                continue
            label = cache.name.encode(errors="backslashreplace").decode()
            if label not in totals:
                earlier = self._totals.get(label, collections.Counter())
                totals[label] = collections.Counter({field: earlier[field] for field in _COUNTERS})
            now = cache.stats()
            before = self._last_reading(cache, now)
            now = dataclasses.replace(now, misses=max(now.misses, before.misses))
            for field in _COUNTERS:
                totals[label][field] += getattr(now, field) - getattr(before, field)
            for field in _GAUGES:
                totals[label][field] += getattr(now, field)
            seen[id(cache)] = (weakref.ref(cache), now)
        self._seen, self._totals = seen, totals
        return totals

    def _last_reading(self, cache: object, now: Stats) -> Stats:
        reference, before = self._seen.get(id(cache), (None, Stats()))
        fallen = {field for field in _COUNTERS if getattr(now, field) < getattr(before, field)}
        if now.store_hits or now.stale_hits or now.refreshes:
            fallen.discard("misses")  # Each of those counts as one until it has ended.
        was_reset = bool(fallen)
        return Stats() if reference is None or reference() is not cache or was_reset else before


def _families(totals: dict[str, collections.Counter[str]]) -> Iterator[Metric]:
    for kind, fields in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for field, description in fields.items():
            family = kind(f"cachecore_{field}", description, labels=["cache"])
            for label, counts in totals.items():
                family.add_metric([label], counts[field])
            yield family


def register(registry: CollectorRegistry = REGISTRY) -> CacheCollector:
    """Export the counts of every cache that has a `name` to Prometheus.

    There is a series for each field of `Stats`, with the label `cache`. `cachecore_entries`,
    `cachecore_bytes` and `cachecore_leases` are gauges. The others are counters, such as
    `cachecore_hits_total`.

    Parameters
    ----------
    registry : prometheus_client.CollectorRegistry, optional
        By default, the one that `start_http_server` serves.

    Returns
    -------
    CacheCollector
        The new collector, which `registry.unregister` takes.

    Raises
    ------
    ValueError
        If the registry has these series already.

    Examples
    --------
    >>> from prometheus_client import CollectorRegistry
    >>> from cachecore import metrics
    >>> registry = CollectorRegistry()
    >>> collector = metrics.register(registry)
    >>> state = SessionState(name="results")
    >>> state.add_tensor("handle", 1.5)
    >>> registry.get_sample_value("cachecore_entries", {"cache": "results"})
    1
    """
    collector = CacheCollector()
    registry.register(collector)
    return collector
