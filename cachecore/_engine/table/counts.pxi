# Hits and misses are counted in the stripes, and added up when somebody asks.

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


cdef void add_counts(Table* table, Counts* counts) noexcept nogil:
    lock_all(table)
    table.home.hits += counts.hits
    table.home.misses += counts.misses
    table.evictions += counts.evictions
    unlock_all(table)


cdef void count_miss(Table* table) noexcept nogil:
    pf_lock(&table.home.lock)
    table.home.misses += 1
    pf_unlock(&table.home.lock)
