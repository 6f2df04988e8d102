# The base class of the caches, and the list of those that are alive.


cdef int remember(dict registry, object cache) except -1:
    # Unlike a WeakSet, this keeps order, and a copy is safe to take while other threads add to it.
    registry[id(cache)] = weakref.ref(cache, functools.partial(registry.pop, id(cache)))
    return 0


cdef list still_alive(dict registry):
    caches = [reference() for reference in registry.copy().values()]
    return [cache for cache in caches if cache is not None]


cdef dict live_caches = {}


def caches():
    """List the caches that are alive in this process, oldest first.

    Each has a `name` and `stats()`. The list leaves out `lru_cache` wrappers, tensor stores and
    step containers.

    Examples
    --------
    >>> segment = OpSegment()
    >>> segment in caches()
    True
    """
    return still_alive(live_caches)


# Each subclass has a field, be it only `own_layout`, so that Python refuses a class with two of
# them as bases: they would share one table.
cdef class CacheBase:
    cdef Table* table
    cdef TableOwner owner
    cdef readonly object name
    """The label of the cache in metrics, or None if it was given none."""
    cdef object __weakref__

    def __cinit__(self):
        self.owner = TableOwner.__new__(TableOwner)
        self.table = &self.owner.table

    def _open(self, name, *, dispose=None, max_count=None, max_bytes=None, ttl=None, listed=True):
        if name is not None:
            name = as_text(name, "name")
        table_open(self.table, dispose, max_count, max_bytes, ttl)
        self.name = name
        if listed:
            remember(live_caches, self)

    def stats(self):
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`."""
        return table_stats(self.table)

    def _check_invariants(self):
        check_invariants(self.table)


# Stored pickles name `Cache.stats` in this module.
Cache = CacheBase
