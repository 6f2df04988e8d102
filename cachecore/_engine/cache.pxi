# The Python objects around a table: Store shows it to the collector, and Cache is the base class.

import functools
import weakref

from cachecore._stats import Stats


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Store:
    cdef Table table
    cdef object unused  # Cython supports the collector only in a class with an object field.

    def __cinit__(self):
        table_init(&self.table)

    def __del__(self):
        # In a cycle, this is the last moment at which the values and the disposer are intact.
        if disposes(&self.table):
            table_close(&self.table, False)

    def __dealloc__(self):
        store_clear(self)
        table_free(&self.table)


cdef int store_traverse(Store store, visitproc visit, void* context) noexcept:
    cdef Table* table = &store.table
    cdef int stop = 0
    if table.buckets == NULL:
        return 0
    cdef Entry* entry = next_entry(table, NULL)
    cdef Link* link = table.retired.next
    while entry != NULL and not stop:
        stop = entry_traverse(table, entry, visit, context)
        entry = next_entry(table, entry)
    while link != &table.retired and not stop:
        stop = entry_traverse(table, <Entry*>link, visit, context)
        link = link.next
    if table.dispose != NULL and not stop:
        stop = visit(table.dispose, context)
    return stop


cdef int store_clear(Store store) noexcept:
    cdef Table* table = &store.table
    cdef PyObject* dispose = table.dispose
    table.dispose = NULL
    table.disposes_by_label = False
    table_close(table, False)
    decref(dispose)
    return 0


py_set_collector_slots(Store, <traverseproc>store_traverse, <inquiry>store_clear)


cdef int remember(dict registry, object cache) except -1:
    # Unlike a WeakSet, this keeps order, and a copy is safe to take while other threads add to it.
    registry[id(cache)] = weakref.ref(cache, functools.partial(registry.pop, id(cache)))
    return 0


cdef list still_alive(dict registry):
    caches = [reference() for reference in registry.copy().values()]
    return [cache for cache in caches if cache is not None]


cdef dict live_caches = {}


def caches():
    """The caches that are alive, oldest first."""
    return still_alive(live_caches)


cdef struct Counts:
    uint64_t hits
    uint64_t misses
    uint64_t evictions
    int64_t entries
    int64_t bytes


cdef int read_counts(Table* table, Counts* counts) except -1:
    cdef Stripe* stripe = &table.home
    write_lock(table)
    counts[0] = Counts(0, 0, table.evictions, table.entries, table.bytes)
    while stripe != NULL:
        counts.hits += stripe.hits
        counts.misses += stripe.misses
        stripe = stripe.next
    return write_unlock(table)


cdef object table_stats(Table* table):
    cdef Counts counts
    read_counts(table, &counts)
    return Stats(counts.hits, counts.misses, counts.evictions, counts.entries, counts.bytes)


cdef int table_reset(Table* table) except -1:
    # Clears the entries and the counts, as functools' cache_clear does.
    cdef Stripe* stripe = &table.home
    write_lock(table)
    clear_locked(table)
    table.evictions = 0
    while stripe != NULL:
        stripe.hits = stripe.misses = 0
        stripe = stripe.next
    return write_unlock(table)


cdef int64_t as_bound(object bound) except? -1:
    return INT64_MAX if bound is None or bound > INT64_MAX else max(0, bound)


cdef int table_open(Table* table, object dispose, object max_count, object max_bytes,
                    object ttl) except -1:
    # The facade has checked the arguments. Until this is called the table stays empty, so that a
    # hit needs no check of its own.
    cdef int64_t count = as_bound(max_count), weight = as_bound(max_bytes)
    cdef double seconds = INFINITY if ttl is None or not table.has_extras else ttl
    lock_all(table)
    cdef bint first = table.status == UNOPENED
    if first:
        table.status = OPENED
        table.max_count = count
        table.max_bytes = weight
        table.ttl = seconds
        if dispose is not None:
            incref(<PyObject*>dispose)
            table.dispose = <PyObject*>dispose
    unlock_all(table)
    if not first:
        raise FailedPreconditionError("__init__ can be called only once")
    return 0


# Each subclass has a field, be it only `own_layout`, so that Python refuses a class with two of
# them as bases: they would share one table.
cdef class Cache:
    cdef Table* table
    cdef Store store
    cdef readonly object name
    cdef object __weakref__

    def __cinit__(self):
        self.store = Store.__new__(Store)
        self.table = &self.store.table

    def _open(self, name, *, dispose=None, max_count=None, max_bytes=None, ttl=None, listed=True):
        if name is not None:
            name = as_text(name, "name")
        table_open(self.table, dispose, max_count, max_bytes, ttl)
        self.name = name
        if listed:
            remember(live_caches, self)

    def stats(self):
        """The cache's counts at this moment."""
        return table_stats(self.table)

    def _check_invariants(self):
        check_invariants(self.table)
