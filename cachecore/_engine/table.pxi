# The hash table: chained buckets, and the ways in and out of them.

cdef void table_init(Table* table) noexcept nogil:
    # The memory is zeroed already.
    table.buckets = table.first_buckets
    table.shift = 64 - SMALLEST_BITS
    table.ttl = INFINITY
    table.max_count = table.max_bytes = INT64_MAX
    list_init(&table.retired)
    list_init(&table.expiring)
    list_init(&table.cold.head)
    list_init(&table.hot.head)


cdef void table_free(Table* table) noexcept:
    # The table has been cleared. What is still retired was in use by a thread that is gone.
    cdef Entry* entry
    cdef Stripe* stripe
    while not list_is_empty(&table.retired):
        entry = <Entry*>table.retired.next
        list_remove(&entry.link)
        entry_free(table, entry)
    while table.home.next != NULL:
        stripe = table.home.next
        table.home.next = stripe.next
        free(stripe)
    if table.buckets != table.first_buckets:
        free(table.buckets)


cdef inline int64_t bucket_count(Table* table) noexcept nogil:
    return <int64_t>1 << (64 - table.shift)


cdef inline Entry** bucket_of(Table* table, uint64_t hash_) noexcept nogil:
    return &table.buckets[hash_ >> table.shift]


cdef inline int64_t buckets_wanted(int64_t linked) noexcept nogil:
    # A second entry in a chain costs a mispredicted branch, so small tables buy speed with space.
    return 2 * linked + min(6 * linked, 1 << 16)


cdef inline bint buckets_fit(Table* table) noexcept nogil:
    cdef int64_t wanted = buckets_wanted(table.linked)
    return wanted <= bucket_count(table) <= 8 * wanted + 64


cdef void resize_locked(Table* table) noexcept nogil:
    cdef Entry** old = table.buckets
    cdef Entry** fresh
    cdef Entry* entry
    cdef int64_t old_count = bucket_count(table), i
    cdef int bits = SMALLEST_BITS
    while <int64_t>1 << bits < buckets_wanted(table.linked):
        bits += 1
    fresh = <Entry**>calloc(<size_t>1 << bits, sizeof(Entry*))
    if fresh == NULL:
        return  # Longer chains still work.
    table.buckets = fresh
    table.shift = 64 - bits
    for i in range(old_count):
        while old[i] != NULL:
            entry = old[i]
            old[i] = entry.chain
            push(bucket_of(table, entry.hash), entry)
    if old != table.first_buckets:
        free(old)


cdef inline void push(Entry** stack, Entry* entry) noexcept nogil:
    entry.chain = stack[0]
    stack[0] = entry


cdef inline void link_locked(Table* table, Entry* entry) noexcept nogil:
    push(bucket_of(table, entry.hash), entry)
    table.linked += 1
    table.serial += 1
    entry.serial = table.serial


cdef void fill_locked(Table* table, Entry* entry, PyObject* value) noexcept nogil:
    # Gives an entry its value. If it is still linked, that ends the build.
    wake_locked(entry)
    incref(value)
    entry.value = value
    entry.generation = <uint16_t>pf_generation
    if entry.state != BUILDING:
        return
    entry.state = READY
    table.entries += 1
    table.bytes += weight_of(table, entry)
    admit_locked(table, entry)


cdef void unlink_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Entry** place
    if entry.state == ANCHOR:
        cut_loose_locked(table, entry)
    elif entry.value == NULL:
        wake_locked(entry)
    else:
        table.entries -= 1
        table.bytes -= weight_of(table, entry)
    dequeue_locked(table, entry)
    place = bucket_of(table, entry.hash)
    while place[0] != entry:
        place = &place[0].chain
    place[0] = entry.chain
    table.linked -= 1
    entry.state = VOID if entry.value == NULL else ENDED
    count_slot_pins_locked(table, entry)
    list_append(&table.retired, &entry.link)
    if entry.holds == 0:
        unpin_locked(table, entry)


cdef void cut_loose_locked(Table* table, Entry* anchor) noexcept nogil:
    anchor.holds = 0
    while not list_is_empty(&anchor.link):
        unlink_locked(table, <Entry*>anchor.link.next)
    if target_of(anchor)[0] != NULL:
        drop_hold_locked(table, target_of(anchor)[0])


cdef inline void hold_locked(Table* table, Entry* entry) noexcept nogil:
    if entry.state == COLD and table.policy == IDLE:
        dequeue_locked(table, entry)
    # A count that reaches the top stays there, rather than wrap and free what is in use.
    entry.holds += entry.holds < UINT32_MAX


cdef void drop_hold_locked(Table* table, Entry* entry) noexcept nogil:
    entry.holds -= entry.holds < UINT32_MAX
    if entry.holds > 0:
        return
    if entry.state == ENDED or entry.state == VOID:
        unpin_locked(table, entry)
    elif entry.state < READY or table.policy == COUNTED:
        unlink_locked(table, entry)
    elif table.policy == IDLE:
        make_idle_locked(table, entry)


cdef void clear_locked(Table* table) noexcept nogil:
    cdef int64_t i
    while not list_is_empty(&table.cold.head):
        unlink_locked(table, <Entry*>table.cold.head.next)
    for i in range(bucket_count(table)):
        while table.buckets[i] != NULL:
            unlink_locked(table, table.buckets[i])
    forget_ghosts_locked(table)


cdef int table_close(Table* table, bint raising) except -1:
    if checks_on_close:
        check_invariants(table)
    write_lock(table)
    table.status = CLOSED
    clear_locked(table)
    return write_unlock(table, raising)


cdef int table_clear(Table* table) except -1:
    write_lock_open(table)
    clear_locked(table)
    return write_unlock(table, True)


cdef Entry* next_entry(Table* table, Entry* entry) noexcept nogil:
    # Walks the linked entries, from NULL to NULL.
    cdef int64_t i = 0
    if entry != NULL:
        if entry.chain != NULL:
            return entry.chain
        i = <int64_t>(entry.hash >> table.shift) + 1
    while i < bucket_count(table):
        if table.buckets[i] != NULL:
            return table.buckets[i]
        i += 1
    return NULL
