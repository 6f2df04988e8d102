# A table's life, and the ways in and out of it: linking, filling, holding and unlinking entries.

cdef void table_init(Table* table) noexcept nogil:
    # The memory is zeroed already.
    use_buckets_locked(table, table.first_buckets, SMALLEST_BITS)
    table.ttl = table.idle_ttl = table.alarm = table.expiry.next_deadline = INFINITY
    table.generation = pf_generation
    table.cold_share = FIRST_COLD_SHARE
    set_bounds_locked(table, INT64_MAX, INT64_MAX)
    list_init(&table.retired)
    list_init(&table.expiry.in_order)
    list_init(&table.cold.head)
    list_init(&table.hot.head)


cdef int64_t bound_or_max(object bound) except? -1:
    return INT64_MAX if bound is None or bound > INT64_MAX else max(0, bound)


cdef int table_open(Table* table, object dispose, object max_count, object max_bytes,
                    object ttl) except -1:
    # The facade has checked the arguments. Until this is called the table stays empty, so that a
    # hit needs no check of its own.
    cdef int64_t count = bound_or_max(max_count), weight = bound_or_max(max_bytes)
    cdef double seconds = INFINITY if ttl is None or not table.has_extras else ttl
    lock_all(table)
    cdef bint first = table.status == UNOPENED
    if first:
        table.status = OPENED
        set_bounds_locked(table, count, weight)
        table.ttl = seconds
        if dispose is not None:
            incref(<PyObject*>dispose)
            table.dispose = <PyObject*>dispose
    unlock_all(table)
    if not first:
        raise opened_twice()
    return 0


cdef void table_free(Table* table) noexcept:
    # The table has been cleared. What is still retired was in use by a thread that is gone.
    cdef Entry* entry
    cdef Stripe* stripe
    if table.is_native:
        forget_native_table(table)
    while not list_is_empty(&table.retired):
        entry = <Entry*>table.retired.next
        list_remove(&entry.link)
        entry_free(table, entry)
    while table.home.next != NULL:
        stripe = table.home.next
        table.home.next = stripe.next
        free(stripe)
    free(table.after_write_context)
    free(table.expiry.heap)
    empty_buckets_locked(table)


cdef inline void link_locked(Table* table, Entry* entry) noexcept nogil:
    cdef uint32_t i
    for i in range(entry.size):
        if not pf_likely(not py_is_container(parts_of(entry)[i])):
            table.has_containers = True
    link_unnumbered_locked(table, entry)
    table.serial += 1
    entry.serial = table.serial


cdef inline void link_unnumbered_locked(Table* table, Entry* entry) noexcept nogil:
    add_to_bucket_locked(table, entry)
    table.linked += 1


cdef inline void fill_locked(Table* table, Entry* entry, PyObject* value, int cost) noexcept nogil:
    cdef PyObject* attachment = attachment_of(table, entry)
    if py_is_container(value) or attachment != NULL and py_is_container(attachment):
        table.has_containers = True
    incref(value)
    set_value_locked(table, entry, value, cost)


cdef inline void set_value_locked(Table* table, Entry* entry, PyObject* value,
                                  int cost) noexcept nogil:
    # If the entry is still linked, that ends the build.
    wake_locked(table, entry)
    entry.value = value
    entry.generation = <uint16_t>pf_generation
    if entry.state != BUILDING:
        return
    cost = note_cost_locked(&table.costs, entry.hash, cost) if table.policy == LIRS else 0
    pf_store8(&entry.merit, cost << COST_SHIFT)
    pf_store8(&entry.state, READY)
    table.entries += 1
    table.bytes += weight_of(table, entry)
    admit_locked(table, entry)


cdef inline void unlink_locked(Table* table, Entry* entry) noexcept nogil:
    unlink_for_locked(table, entry, REMOVED)


cdef void unlink_for_locked(Table* table, Entry* entry, Cause cause) noexcept nogil:
    remove_from_bucket_locked(table, entry)
    retire_locked(table, entry, cause)


cdef inline void retire_locked(Table* table, Entry* entry, Cause cause) noexcept nogil:
    # All of unlinking but the bucket.
    if table.reports_removals:
        entry.cause = cause
    if entry.state == ANCHOR:
        release_dependents_locked(table, entry)
    elif entry.value == NULL:
        wake_locked(table, entry)
    else:
        table.entries -= 1
        table.bytes -= weight_of(table, entry)
    dequeue_locked(table, entry)
    table.linked -= 1
    pf_store8(&entry.state, VOID if entry.value == NULL else ENDED)
    if not table.is_native:
        if table.policy == COUNTED or not pf_likely(not table.used_without_gil):
            # No other table's entries are pinned there.
            count_slot_pins(&table.home, entry, add_pins)
        if pf_likely(entry.holds == 0 and pf_load32(&entry.pins) == 1):
            push_unlinked(&table.garbage, entry)
            return
        list_append(&table.retired, &entry.link)
    if entry.holds == 0:
        unpin_locked(table, entry)


cdef inline void hold_locked(Table* table, Entry* entry) noexcept nogil:
    if entry.state == COLD and table.policy == IDLE:
        dequeue_locked(table, entry)
    # A count that reaches the top stays there, rather than wrap and free what is in use.
    entry.holds += entry.holds < UINT32_MAX


cdef void drop_hold_locked(Table* table, Entry* entry) noexcept nogil:
    entry.holds -= entry.holds < UINT32_MAX
    if entry.holds > 0:
        return
    if is_retired(entry):
        unpin_locked(table, entry)
    elif entry.state < READY or table.policy == COUNTED:
        unlink_locked(table, entry)
    elif table.policy == IDLE:
        make_idle_locked(table, entry)


cdef void clear_locked(Table* table) noexcept nogil:
    cdef uint64_t cursor = 0
    cdef int rank
    if table.expiry.is_behind:
        expire_locked(table, INT64_MAX)
    if table.linked == table.cold.count + table.hot.count and not table.is_native:
        # The queues are roughly in the order of memory, whereas each bucket is a cache miss.
        empty_buckets_locked(table)
        retire_list_locked(table, &table.cold.head)
        retire_list_locked(table, &table.hot.head)
        for rank in range(0 if table.ranks == NULL else RANKS):
            retire_list_locked(table, &table.ranks.lists[rank])
    while not list_is_empty(&table.cold.head):
        unlink_locked(table, <Entry*>table.cold.head.next)
    while table.linked > 0:
        while bucket_of(table, cursor)[0] != NULL:
            unlink_locked(table, bucket_of(table, cursor)[0])
        cursor = after_bucket(table, cursor)
    forget_history_locked(table)
    table.has_containers = False


cdef void retire_list_locked(Table* table, Link* head) noexcept nogil:
    while not list_is_empty(head):
        retire_locked(table, <Entry*>head.next, REMOVED)
