# The hash table itself: chained buckets, chosen by the top bits of the hash.


cdef inline int64_t bucket_count(Table* table) noexcept nogil:
    return <int64_t>1 << (64 - table.shift)


cdef inline Entry** bucket_of(Table* table, uint64_t hash_) noexcept nogil:
    return &table.buckets[hash_ >> table.shift]


cdef inline int64_t buckets_wanted(Table* table) noexcept nogil:
    # A second entry in a chain costs a mispredicted branch, so small tables buy speed with space.
    # Without the interpreter's own work to hide it, a load that misses the cache costs more.
    return 2 * table.linked + min(6 * table.linked, 1 << 13 if table.is_native else 1 << 16)


cdef inline bint buckets_fit(Table* table) noexcept nogil:
    cdef int64_t wanted = buckets_wanted(table)
    return wanted <= bucket_count(table) <= 8 * wanted + 64


cdef inline void fit_buckets_locked(Table* table) noexcept nogil:
    if not pf_likely(buckets_fit(table)):
        resize_locked(table)


cdef void resize_locked(Table* table) noexcept nogil:
    cdef Entry** old = table.buckets
    cdef Entry** fresh
    cdef Entry* entry
    cdef int64_t old_count = bucket_count(table), i
    cdef int bits = SMALLEST_BITS
    while <int64_t>1 << bits < buckets_wanted(table):
        bits += 2 if bits < 13 else 1  # Up to 64 KiB, half as many resizes are worth the room.
    fresh = <Entry**>calloc(<size_t>1 << bits, sizeof(Entry*))
    if fresh == NULL:
        return  # Longer chains still work.
    table.buckets = fresh
    table.shift = 64 - bits
    for i in range(old_count):
        while old[i] != NULL:
            entry = old[i]
            old[i] = entry.next_in_bucket
            add_to_bucket_locked(table, entry)
    if old != table.first_buckets:
        free(old)


cdef void empty_buckets_locked(Table* table) noexcept nogil:
    cdef Entry** old = table.buckets
    memset(table.first_buckets, 0, sizeof(table.first_buckets))
    table.shift = 64 - SMALLEST_BITS
    table.buckets = table.first_buckets
    if old != table.first_buckets:
        free(old)


cdef inline void add_to_bucket_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Entry** bucket = bucket_of(table, entry.hash)
    entry.next_in_bucket = bucket[0]
    pf_store(<void**>bucket, entry)


cdef inline void remove_from_bucket_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Entry** place = bucket_of(table, entry.hash)
    while place[0] != entry:
        place = &place[0].next_in_bucket
    pf_store(<void**>place, entry.next_in_bucket)


cdef Entry* next_entry(Table* table, Entry* entry) noexcept nogil:
    # Walks the linked entries, from NULL to NULL.
    cdef int64_t i = 0
    if entry != NULL:
        if entry.next_in_bucket != NULL:
            return entry.next_in_bucket
        i = <int64_t>(entry.hash >> table.shift) + 1
    while i < bucket_count(table):
        if table.buckets[i] != NULL:
            return table.buckets[i]
        i += 1
    return NULL


cdef Entry* next_entry_or_retired(Table* table, Entry* entry) noexcept nogil:
    # The same, and then those that are unlinked but still in use.
    cdef Link* link = &table.retired
    if entry != NULL and is_retired(entry):
        link = &entry.link
    elif (entry := next_entry(table, entry)) != NULL:
        return entry
    return NULL if link.next == &table.retired else <Entry*>link.next
