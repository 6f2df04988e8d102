# The policies: which entry goes when there is no room.
#
# LIRS keeps nine tenths of the room for *hot* entries and passes newcomers through a *cold* queue,
# which alone is evicted from. A hit only marks its entry. A key that is used again, while cold or
# soon after its eviction, displaces the oldest unmarked hot entry, but only if it was queued more
# recently than that one. So a scan never reaches the hot entries, and a loop that is too long for
# the cache settles on a part of itself.
#
# Evicted keys leave a *ghost*: a fingerprint and when they were queued, in a slot that a later one
# may overwrite. A lost or mistaken ghost can only cost a hit.
#
# The readers of a native table mark entries while we clear the marks, so a search of a queue ends
# after one lap.

cdef inline void enqueue_locked(Table* table, Entry* entry, State state) noexcept nogil:
    cdef Queue* queue = &table.hot if state == HOT else &table.cold
    list_append(&queue.head, &entry.link)
    queue.count += 1
    queue.bytes += weight_of(table, entry)
    table.clock += 1
    entry.queued_at = table.clock
    pf_store8(&entry.state, state)
    pf_store8(&entry.referenced, False)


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
        and table.entries <= hot_share(table.max_count)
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


cdef void admit_by_reuse_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Ghost ghost = Ghost(0, 0)
    if table.ghosts != NULL:
        ghost = ghost_of(table, entry)[0]
    while table.entries > table.max_count or table.bytes > table.max_bytes:
        evict_cold_locked(table)
    if has_hot_room(table, entry) or (
        ghost.fingerprint == fingerprint_of(entry)
        and displace_locked(table, entry, ghost.queued_at)
    ):
        enqueue_locked(table, entry, HOT)
    else:
        enqueue_locked(table, entry, COLD)
    start_expiry_locked(table, entry, table.ttl)


cdef inline void prefetch_admission_locked(Table* table, Entry* entry) noexcept nogil:
    # Starts to load what admitting the entry will touch, as writers wait for each other's loads.
    prefetch_entry(table.cold.head.next)
    pf_prefetch(table.cold.head.prev)
    if table.ghosts != NULL:
        pf_prefetch(ghost_of(table, entry))


cdef inline void prefetch_next_victims_locked(Table* table) noexcept nogil:
    prefetch_entry(table.cold.head.next)
    prefetch_entry(table.cold.head.next.next)
    pf_prefetch(table.hot.head.next.next)


cdef inline void prefetch_entry(Link* link) noexcept nogil:
    # It may straddle two lines. An empty queue's head is no entry, which does no harm.
    pf_prefetch(link)
    pf_prefetch(&(<Entry*>link).next_in_bucket)


cdef void evict_cold_locked(Table* table) noexcept nogil:
    cdef Entry* entry
    cdef int64_t chances = table.cold.count
    while True:
        if table.cold.count == 0:
            requeue_locked(table, oldest_unreferenced_hot_locked(table), COLD)
        entry = <Entry*>table.cold.head.next
        if chances == 0 or not pf_load8(&entry.referenced):
            leave_ghost_locked(table, entry)
            evict_locked(table, entry)
            return
        chances -= 1
        if has_hot_room(table, entry) or displace_locked(table, entry, entry.queued_at):
            requeue_locked(table, entry, HOT)
        else:
            requeue_locked(table, entry, COLD)


@cython.cdivision(True)
cdef inline int64_t hot_share(int64_t bound) noexcept nogil:
    return bound - max(1, bound // 10)


cdef inline bint has_hot_room(Table* table, Entry* entry) noexcept nogil:
    return (
        table.hot.count < hot_share(table.max_count)
        and table.hot.bytes + weight_of(table, entry) <= hot_share(table.max_bytes)
    )


cdef bint displace_locked(Table* table, Entry* entry, uint32_t queued_at) noexcept nogil:
    # Cools the hot entries that were queued before `queued_at`, until there is room for this one.
    cdef Entry* oldest
    while table.hot.count > 0 and weight_of(table, entry) <= hot_share(table.max_bytes):
        oldest = oldest_unreferenced_hot_locked(table)
        if age(table.clock, queued_at) >= age(table.clock, oldest.queued_at):
            break
        requeue_locked(table, oldest, COLD)
        if has_hot_room(table, entry):
            return True
    return False


cdef Entry* oldest_unreferenced_hot_locked(Table* table) noexcept nogil:
    cdef Entry* entry = <Entry*>table.hot.head.next
    cdef int64_t chances = table.hot.count
    while chances > 0 and pf_load8(&entry.referenced):
        chances -= 1
        requeue_locked(table, entry, HOT)
        entry = <Entry*>table.hot.head.next
    return entry


cdef inline Ghost* ghost_of(Table* table, Entry* entry) noexcept nogil:
    return &table.ghosts[(entry.hash >> 32) * <uint64_t>table.ghost_count >> 32]


cdef inline uint32_t fingerprint_of(Entry* entry) noexcept nogil:
    return <uint32_t>(entry.hash >> 8) | 1


cdef inline void leave_ghost_locked(Table* table, Entry* entry) noexcept nogil:
    if table.ghost_count < table.entries:
        forget_ghosts_locked(table)
        table.ghosts = <Ghost*>calloc(2 * table.entries, sizeof(Ghost))
        if table.ghosts == NULL:
            return
        table.ghost_count = 2 * table.entries
    ghost_of(table, entry)[0] = Ghost(fingerprint_of(entry), entry.queued_at)


cdef void forget_ghosts_locked(Table* table) noexcept nogil:
    free(table.ghosts)
    table.ghosts = NULL
    table.ghost_count = 0
