# Hits and misses are counted in the stripes, and added up when somebody asks.

cdef struct Counts:
    uint64_t hits
    uint64_t misses
    int64_t entries
    int64_t bytes
    int64_t leases
    Totals totals


cdef int read_counts(Table* table, Counts* counts) except -1:
    cdef Stripe* stripe = &table.home
    write_lock_unexpired(table)
    counts.hits = counts.misses = 0
    counts.entries, counts.bytes, counts.leases = table.entries, table.bytes, table.leases
    counts.totals = table.totals
    while stripe != NULL:
        counts.hits += stripe.hits
        counts.misses += stripe.misses
        stripe = stripe.next
    # One may have been taken back after a reset.
    counts.hits, counts.misses = max(0, <int64_t>counts.hits), max(0, <int64_t>counts.misses)
    return write_unlock(table)


cdef int64_t count_entries(Table* table) except -1:
    cdef Counts counts
    read_counts(table, &counts)
    return counts.entries


cdef object table_stats(Table* table):
    cdef Counts counts
    read_counts(table, &counts)
    return stats_of(&counts)


cdef object stats_of(Counts* counts):
    # The fields of Totals have the names of those of Stats.
    return Stats(
        counts.hits, counts.misses, entries=counts.entries, bytes=counts.bytes,
        leases=counts.leases, **<dict>counts.totals,
    )


cdef int table_reset(Table* table) except -1:
    # Clears the entries and the counts, as functools' cache_clear does.
    cdef Stripe* stripe = &table.home
    write_lock(table)
    clear_locked(table)
    memset(&table.totals, 0, sizeof(Totals))
    table.removals += 1
    while stripe != NULL:
        stripe.hits = stripe.misses = 0
        stripe = stripe.next
    return write_unlock(table)


cdef void add_counts(Table* table, Counts* counts) noexcept nogil:
    lock_all(table)
    table.home.hits += counts.hits
    table.home.misses += counts.misses
    table.totals.evictions += counts.totals.evictions
    table.totals.expirations += counts.totals.expirations
    table.totals.waits += counts.totals.waits
    table.totals.build_failures += counts.totals.build_failures
    table.totals.uncached += counts.totals.uncached
    table.totals.refreshes += counts.totals.refreshes
    table.totals.stale_hits += counts.totals.stale_hits
    table.totals.build_seconds += counts.totals.build_seconds
    unlock_all(table)


cdef void count_miss(Table* table) noexcept nogil:
    pf_lock(&table.home.lock)
    table.home.misses += 1
    pf_unlock(&table.home.lock)
