# The hash table itself: chained buckets, chosen by the top bits of the hash.
#
# A resize moves the entries over the writes that follow, in the order of their hashes.

cdef enum:
    BUCKETS_AHEAD = 32  # They lead all over memory, so a pass over them loads ahead.
    MOVED_BITS = 11  # A write empties 2**MOVED_BITS of the old buckets.


cdef inline bint is_unmoved(Table* table, uint64_t hash_) noexcept nogil:
    return not pf_likely(table.old_buckets == NULL) and hash_ >= table.unmoved


cdef inline Entry** bucket_of(Table* table, uint64_t hash_) noexcept nogil:
    if is_unmoved(table, hash_):
        return &table.old_buckets[hash_ >> table.old_shift]
    return &table.buckets[hash_ >> table.shift]


cdef inline uint64_t after_bucket(Table* table, uint64_t hash_) noexcept nogil:
    # The first hash of the next bucket, or 0 after the last.
    cdef int shift = table.old_shift if is_unmoved(table, hash_) else table.shift
    return (hash_ >> shift) + 1 << shift


@cython.cdivision(True)
cdef int64_t room_in_buckets(Table* table, int64_t count) noexcept nogil:
    # A second entry in a chain costs a mispredicted branch, so small tables buy speed with space.
    # Without the interpreter's own work to hide it, a load that misses the cache costs more.
    return max(count // 8, (count - (1 << 13 if table.is_native else 1 << 16)) // 2)


cdef void use_buckets_locked(Table* table, Entry** buckets, int bits) noexcept nogil:
    table.buckets, table.shift = buckets, 64 - bits
    table.fewest_linked = room_in_buckets(table, ((<int64_t>1 << bits) - 64) >> 3)
    table.most_linked = room_in_buckets(table, <int64_t>1 << bits)


cdef inline bint buckets_fit(Table* table) noexcept nogil:
    return table.fewest_linked <= table.linked <= table.most_linked and table.old_buckets == NULL


cdef inline void fit_buckets_locked(Table* table) noexcept nogil:
    if not pf_likely(buckets_fit(table)):
        resize_locked(table)


cdef void resize_locked(Table* table) noexcept nogil:
    # One step of it.
    cdef Entry** fresh
    cdef int bits = SMALLEST_BITS
    if table.old_buckets == NULL:
        while room_in_buckets(table, <int64_t>1 << bits) < table.linked:
            bits += 2 if bits < 13 else 1  # Up to 64 KiB, half as many resizes are worth the room.
        fresh = <Entry**>calloc(<size_t>1 << bits, sizeof(Entry*))
        if fresh == NULL:
            return  # Longer chains still work.
        table.old_buckets, table.old_shift, table.unmoved = table.buckets, table.shift, 0
        use_buckets_locked(table, fresh, bits)
    move_buckets_locked(table)


cdef void move_buckets_locked(Table* table) noexcept nogil:
    # A step ends where a bucket of either kind does.
    cdef int step = min(max(table.old_shift + MOVED_BITS, table.shift), 64)
    cdef Entry** old = bucket_of(table, table.unmoved)
    cdef Entry** fresh
    cdef Entry* entry
    cdef int64_t count = <int64_t>1 << (step - table.old_shift), i
    for i in range(count):
        if i + BUCKETS_AHEAD < count and old[i + BUCKETS_AHEAD] != NULL:
            pf_prefetch(&old[i + BUCKETS_AHEAD].hash)
        while old[i] != NULL:
            entry, fresh = old[i], &table.buckets[old[i].hash >> table.shift]
            old[i] = entry.next_in_bucket
            entry.next_in_bucket, fresh[0] = fresh[0], entry
    table.unmoved += <uint64_t>count << table.old_shift
    if table.unmoved == 0:
        free_buckets(table, table.old_buckets)
        table.old_buckets = NULL


cdef void empty_buckets_locked(Table* table) noexcept nogil:
    free_buckets(table, table.buckets)
    free_buckets(table, table.old_buckets)
    memset(table.first_buckets, 0, sizeof(table.first_buckets))
    table.old_buckets = NULL
    use_buckets_locked(table, table.first_buckets, SMALLEST_BITS)


cdef inline void free_buckets(Table* table, Entry** buckets) noexcept nogil:
    if buckets != table.first_buckets:
        free(buckets)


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
    cdef uint64_t cursor = 0
    if entry != NULL:
        if entry.next_in_bucket != NULL:
            return entry.next_in_bucket
        if (cursor := after_bucket(table, entry.hash)) == 0:
            return NULL
    while (entry := bucket_of(table, cursor)[0]) == NULL:
        if (cursor := after_bucket(table, cursor)) == 0:
            break
    return entry


cdef Entry* next_entry_or_retired(Table* table, Entry* entry) noexcept nogil:
    # The same, and then those that are unlinked but still in use.
    cdef Link* link = &table.retired
    if entry != NULL and is_retired(entry):
        link = &entry.link
    elif (entry := next_entry(table, entry)) != NULL:
        return entry
    return NULL if link.next == &table.retired else <Entry*>link.next
