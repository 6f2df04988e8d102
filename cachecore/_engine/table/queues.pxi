# The queues that entries wait on for eviction, and the plain policies, which use only the cold
# one. eviction.pxi has the policy of most caches.

cdef inline void enqueue_locked(Table* table, Entry* entry, State state) noexcept nogil:
    cdef Queue* queue = &table.hot if state == HOT else &table.cold
    list_append(hot_list_locked(table, entry) if state == HOT else &queue.head, &entry.link)
    queue.count += 1
    queue.bytes += weight_of(table, entry)
    table.clock += 1
    entry.queued_at = table.clock
    pf_store8(&entry.state, state)


cdef inline void leave_queue_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Queue* queue = &table.hot if entry.state == HOT else &table.cold
    list_remove(&entry.link)
    if entry.state > READY:
        queue.count -= 1
        queue.bytes -= weight_of(table, entry)
        pf_store8(&entry.state, READY)


cdef inline void dequeue_locked(Table* table, Entry* entry) noexcept nogil:
    leave_queue_locked(table, entry)
    if table.has_extras:
        stop_expiry_locked(table, entry)


cdef inline void requeue_locked(Table* table, Entry* entry, State state) noexcept nogil:
    leave_queue_locked(table, entry)
    enqueue_locked(table, entry, state)


cdef inline void touch_locked(Table* table, Entry* entry) noexcept nogil:
    list_remove(&entry.link)
    list_append(&table.cold.head, &entry.link)


cdef inline void evict_locked(Table* table, Entry* entry) noexcept nogil:
    table.totals.evictions += 1
    unlink_for_locked(table, entry, EVICTED)


cdef inline bint could_fit(Table* table, Entry* entry) noexcept nogil:
    return table.max_count > 0 and weight_of(table, entry) <= table.max_bytes


cdef inline void admit_locked(Table* table, Entry* entry) noexcept nogil:
    # Places an entry that has just got its value. It is on no queue yet, so it is no victim.
    if (
        table.policy == LIRS and not table.has_extras and not table.is_native
        and table.entries <= table.max_hot_count
    ):
        enqueue_locked(table, entry, HOT)  # A cache that is still filling.
    else:
        admit_by_policy_locked(table, entry)


cdef void admit_by_policy_locked(Table* table, Entry* entry) noexcept nogil:
    if table.policy == IDLE or table.policy == COUNTED:
        return  # Its builder holds it.
    if not could_fit(table, entry):
        table.totals.uncached += 1
        unlink_for_locked(table, entry, EVICTED)
    elif table.policy == LIRS:
        admit_by_reuse_locked(table, entry)
    elif list_is_empty(&entry.link):  # Otherwise it is on its parent's list.
        queue_within_bounds_locked(table, entry)


cdef void make_idle_locked(Table* table, Entry* entry) noexcept nogil:
    if could_fit(table, entry):
        queue_within_bounds_locked(table, entry)
    else:
        evict_locked(table, entry)


cdef inline void queue_within_bounds_locked(Table* table, Entry* entry) noexcept nogil:
    enqueue_locked(table, entry, COLD)
    start_expiry_locked(table, entry, table.ttl)
    while table.cold.count > table.max_count or table.cold.bytes > table.max_bytes:
        evict_locked(table, <Entry*>table.cold.head.next)


cdef inline void prefetch_admission_locked(Table* table, Entry* entry) noexcept nogil:
    # Starts to load what admitting the entry will touch, as writers wait for each other's loads.
    prefetch_entry(table.cold.head.next)
    pf_prefetch(table.cold.head.prev)
    if table.ghosts != NULL:
        pf_prefetch(ghost_slots(table, entry))


cdef inline void prefetch_next_victims_locked(Table* table) noexcept nogil:
    prefetch_entry(table.cold.head.next)
    prefetch_entry(table.cold.head.next.next)
    pf_prefetch(table.hot.head.next.next)


cdef inline void prefetch_entry(Link* link) noexcept nogil:
    # It may straddle two lines. An empty queue's head is no entry, which does no harm.
    pf_prefetch(link)
    pf_prefetch(&(<Entry*>link).next_in_bucket)
