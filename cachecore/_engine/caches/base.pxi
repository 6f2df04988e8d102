# The base class of the caches, and the list of those that are alive.


cdef double as_duration(object seconds, str argument) except -1:
    if type(seconds) is not float and (
        type(seconds) is bool or not isinstance(seconds, numbers.Real)
    ):
        if not isinstance(seconds, datetime.timedelta):
            raise wrong_type(argument, "a number of seconds", seconds)
        seconds = seconds.total_seconds()
    if not seconds >= 0:
        raise InvalidArgumentError(f"{argument} must be 0 or more, not {seconds}")
    return min(seconds, 1e300)


# What a snapshot of the entries pairs each item with.
cdef enum Pairing:
    UNPAIRED
    WITH_VALUE
    WITH_HOLDS

cdef struct Listed:
    uint32_t age
    uint32_t holds
    PyObject* item
    PyObject* value


cdef int older_first(const void* a, const void* b) noexcept nogil:
    return ((<Listed*>a).age < (<Listed*>b).age) - ((<Listed*>a).age > (<Listed*>b).age)


cdef list list_entries(Table* table, PyObject* (*item_of)(Entry*) noexcept nogil,
                       Pairing pairing=UNPAIRED):
    # A snapshot of what `item_of` gives for the entries, oldest first. NULL leaves one out.
    cdef Py_ssize_t count = 0, i
    cdef Entry* entry = NULL
    write_lock_unexpired(table)
    cdef Py_ssize_t most = table.linked + length_of(&table.retired)
    cdef Listed* listed = <Listed*>calloc(most + 1, sizeof(Listed))
    while listed != NULL and (entry := next_entry_or_retired(table, entry)) != NULL:
        listed[count] = Listed(age(table.serial, entry.serial), entry.holds, item_of(entry), NULL)
        if listed[count].item != NULL:
            incref(listed[count].item)
            if pairing == WITH_VALUE:
                listed[count].value = entry.value
                incref(entry.value)
            count += 1
    try:
        write_unlock(table)
        if listed == NULL:
            raise MemoryError
        qsort(listed, count, sizeof(Listed), older_first)
        if pairing == WITH_VALUE:
            return [(<object>listed[i].item, <object>listed[i].value) for i in range(count)]
        if pairing == WITH_HOLDS:
            return [(<object>listed[i].item, listed[i].holds) for i in range(count)]
        return [<object>listed[i].item for i in range(count)]
    finally:
        for i in range(count):
            decref(listed[i].item)
            decref(listed[i].value)
        free(listed)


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
        # If this fails, a subclass's `__del__` still runs, and finds all its fields NULL.
        self.owner = TableOwner.__new__(TableOwner)
        self.table = &self.owner.table

    def _open(self, name, *, dispose=None, max_count=None, max_bytes=None, ttl=None, listed=True,
              bint share_errors=False, bint background=False):
        if name is not None:
            name = as_text(name, "name")
        table_open(self.table, dispose, max_count, max_bytes, ttl)
        self.table.shares_errors = share_errors
        if background:
            use_background(self.table)
        self.name = name
        if listed:
            remember(live_caches, id(self), self)

    def stats(self):
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`."""
        return table_stats(self.table)

    def _removals(self):
        lock_all(self.table)
        cdef uint64_t count = self.table.removals
        unlock_all(self.table)
        return count

    def _check_invariants(self):
        check_invariants(self.table)
