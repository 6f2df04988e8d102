# Noticing a memoized function whose keys or copies cost more than it saves. What to tell its user
# is up to cachecore/_memoize/advice.py.

cdef enum:
    SUSPICIOUS_MISSES = 16  # In a row, on objects with state.

cdef double SLOW_KEY_SECONDS = 1e-4, COSTLY_KEYS_SECONDS = 0.1, COSTLY_COPIES_SECONDS = 1


# Threads may lose each other's updates.
cdef struct Overhead:
    uint32_t misses_in_a_row
    uint32_t slow_keys
    double key_seconds
    double recheck_seconds  # The part of its builds' time that went on keying the arguments again.
    double copy_seconds


cdef int note_overhead(CallSteps cache, double seconds, bint hit, PyObject** args, Py_ssize_t count,
                       PyObject* keywords) except -1:
    cdef Overhead* overhead = &cache.overhead
    cdef Counts counts
    overhead.misses_in_a_row = 0 if hit else overhead.misses_in_a_row + 1
    if SUSPICIOUS_MISSES <= overhead.misses_in_a_row % 256 < 2 * SUSPICIOUS_MISSES:
        cache.spec.advisor.look_for_changes(*unpack_call(args, count, keywords))
    if seconds >= SLOW_KEY_SECONDS:
        overhead.slow_keys += 1
        overhead.key_seconds += seconds
        if overhead.slow_keys > 2 and overhead.key_seconds > COSTLY_KEYS_SECONDS:
            read_counts(cache.table, &counts)
            ended = counts.entries + counts.totals.evictions + counts.totals.uncached
            if overhead.key_seconds * (counts.misses if hit else ended) > (
                (counts.totals.build_seconds - overhead.recheck_seconds) * overhead.slow_keys
            ):
                cache.spec.advisor.warn_of_slow_keys(*unpack_call(args, count, keywords))
            overhead.slow_keys, overhead.key_seconds = 0, 0
    return 0


cdef object timed_copy(CallSteps cache, Recipe recipe, object instance):
    cdef Counts counts
    cdef double started = py_coarse_monotonic()  # Right on average.
    twin = recipe.make(instance)
    cdef double seconds = py_coarse_monotonic() - started
    if seconds > 0:
        cache.overhead.copy_seconds += seconds
        if cache.overhead.copy_seconds > COSTLY_COPIES_SECONDS:
            read_counts(cache.table, &counts)
            if cache.overhead.copy_seconds > counts.totals.build_seconds:
                cache.overhead.copy_seconds = -INFINITY
                cache.spec.advisor.warn_of_slow_copies()
    return twin
