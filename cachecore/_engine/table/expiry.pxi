# When entries expire. Each table has one queue of deadlines, in two parts. A deadline that is no
# earlier than the last one joins a list in constant time, as all do where lifetimes are equal. Any
# other goes in a heap, and its entry's `expiring` is then a NULL and the number of its slot.
#
# A hit can't reorder the queue, since it has only a stripe. So it only notes the time of the use,
# and an idle deadline is put off when it comes due.
#
# Millions of entries may expire at once, so a write to a cache removes only some. The queue then
# `is_behind`, and whoever finds an entry has to check its deadline.

cdef enum:
    EXPIRED_IN_A_STEP = 256
    HEAP_ARITY = 4  # The children of a slot fill one cache line.
    SMALLEST_HEAP = 16

cdef double COARSE_CLOCK_LAG = 0.25  # Far more than it is seen to be behind: 1 to 10 ms.
cdef double stopped_clock = 0


def _stop_expiry_clock(double at):
    """For tests: entries expire as if it were that time. 0 lets the clock run again."""
    global stopped_clock
    stopped_clock = at


cdef inline double expiry_clock() noexcept nogil:
    return py_monotonic() if pf_likely(stopped_clock == 0) else stopped_clock


cdef inline double coarse_expiry_clock() noexcept nogil:
    return py_coarse_monotonic() if pf_likely(stopped_clock == 0) else stopped_clock


cpdef double wall_clock() except? -1:
    """`time.time()`, which stops and moves with the clock by which entries expire."""
    return time.time() + (0 if stopped_clock == 0 else stopped_clock - py_monotonic())


cdef inline double next_deadline_locked(Table* table) noexcept nogil:
    # One stripe is lock enough.
    return table.expiry.next_deadline


cdef inline bint is_current_locked(Table* table, Entry* used) noexcept nogil:
    # For a reader. Returns False if something is due, which only a writer can see to. Otherwise no
    # entry has expired, and it notes the use of `used`, unless that is NULL.
    if pf_likely(table.expiry.next_deadline == INFINITY):
        return True
    if table.idle_ttl == INFINITY and (
        coarse_expiry_clock() + COARSE_CLOCK_LAG < table.expiry.next_deadline
    ):
        return True
    cdef double now = expiry_clock()
    if not pf_likely(now < table.expiry.next_deadline):
        return False
    if table.idle_ttl < INFINITY and used != NULL:
        pf_store64(&idleness_of(used).last_use, double_bits(&now))
    return True


cdef inline void note_use_locked(Table* table, Entry* entry) noexcept nogil:
    cdef double now
    if table.idle_ttl < INFINITY:
        now = expiry_clock()
        pf_store64(&idleness_of(entry).last_use, double_bits(&now))


cdef inline void start_expiry_locked(Table* table, Entry* entry, double seconds) noexcept nogil:
    # The entry is not expiring already.
    if seconds < INFINITY:
        add_deadline_locked(&table.expiry, extra_of(entry), expiry_clock() + seconds)


cdef inline void start_lifetime_locked(Table* table, Entry* entry, double seconds) noexcept nogil:
    # start_expiry_locked for a table that may have an idle_ttl.
    if pf_likely(table.idle_ttl == INFINITY):
        start_expiry_locked(table, entry, seconds)
        return
    cdef double now = expiry_clock()
    idleness_of(entry)[0] = Idleness(now + seconds, double_bits(&now))
    add_deadline_locked(&table.expiry, extra_of(entry), now + min(seconds, table.idle_ttl))


cdef inline void stop_expiry_locked(Table* table, Entry* entry) noexcept nogil:
    # Harmless on an entry that is not expiring.
    if not list_is_empty(&extra_of(entry).expiring):
        remove_deadline_locked(&table.expiry, extra_of(entry))


cdef void expire_some_locked(Table* table) noexcept nogil:
    if table.policy != LIRS:  # Pools and sessions are few, and waiters may need their room.
        expire_locked(table, INT64_MAX)
    elif table.background and table.expiry.is_behind:
        expire_locked(table, 0)  # That thread does the rest.
    else:
        expire_locked(table, EXPIRED_IN_A_STEP)


cdef void expire_locked(Table* table, int64_t most) noexcept nogil:
    cdef ExpiryQueue* queue = &table.expiry
    cdef double now = expiry_clock(), deadline
    cdef Extra* extra
    cdef Entry* entry
    while queue.next_deadline <= now and most > 0:
        most -= 1
        extra = <Extra*>queue.in_order.next
        if queue.size > 0 and queue.heap[0].deadline == queue.next_deadline:
            extra = queue.heap[0].extra
        entry = <Entry*>(extra + 1)
        deadline = idle_deadline_locked(table, entry) if table.idle_ttl < INFINITY else now
        if deadline > now:
            remove_deadline_locked(queue, extra)
            add_deadline_locked(queue, extra, deadline)
        else:
            unlink_expired_locked(table, entry)
    queue.is_behind = queue.next_deadline <= now


cdef inline void unlink_expired_locked(Table* table, Entry* entry) noexcept nogil:
    table.totals.evictions += 1
    table.totals.expirations += 1
    unlink_for_locked(table, entry, EXPIRED)


cdef inline bint has_expired_locked(Table* table, Entry* entry) noexcept nogil:
    # For a writer, which has caught up.
    return not pf_likely(not table.expiry.is_behind) and is_past_deadline_locked(table, entry)


cdef bint is_past_deadline_locked(Table* table, Entry* entry) noexcept nogil:
    if not table.has_extras or list_is_empty(&extra_of(entry).expiring):
        return False
    if table.idle_ttl < INFINITY:
        return idle_deadline_locked(table, entry) <= expiry_clock()
    return extra_of(entry).deadline <= expiry_clock()


cdef inline bint expire_if_due_locked(Table* table, Entry* entry) noexcept nogil:
    if not has_expired_locked(table, entry):
        return False
    unlink_expired_locked(table, entry)
    return True


cdef inline double idle_deadline_locked(Table* table, Entry* entry) noexcept nogil:
    cdef uint64_t bits = pf_load64(&idleness_of(entry).last_use)
    cdef double last_use
    memcpy(&last_use, &bits, sizeof(bits))
    return min(idleness_of(entry).latest, last_use + table.idle_ttl)


cdef void add_deadline_locked(ExpiryQueue* queue, Extra* extra, double deadline) noexcept nogil:
    cdef Link* later = &queue.in_order
    extra.deadline = deadline
    queue.next_deadline = min(queue.next_deadline, deadline)
    while later.prev != &queue.in_order and (<Extra*>later.prev).deadline > deadline:
        if queue.size < queue.room or resize_heap(queue, 2 * queue.room or SMALLEST_HEAP):
            extra.expiring.prev = NULL
            queue.size += 1
            sift(queue, queue.size - 1, HeapSlot(deadline, extra))
            return
        later = later.prev  # There is no memory for the heap, but the list still works.
    list_append(later, &extra.expiring)


cdef void remove_deadline_locked(ExpiryQueue* queue, Extra* extra) noexcept nogil:
    cdef size_t slot = <size_t>extra.expiring.next
    if extra.expiring.prev != NULL:
        list_remove(&extra.expiring)
    else:
        list_init(&extra.expiring)
        queue.size -= 1
        if slot < queue.size:
            sift(queue, slot, queue.heap[queue.size])
        if queue.room > SMALLEST_HEAP and queue.size < queue.room >> 2:
            resize_heap(queue, queue.room >> 1)
    queue.next_deadline = INFINITY if queue.size == 0 else queue.heap[0].deadline
    if not list_is_empty(&queue.in_order):
        queue.next_deadline = min(queue.next_deadline, (<Extra*>queue.in_order.next).deadline)


cdef bint resize_heap(ExpiryQueue* queue, size_t room) noexcept nogil:
    cdef HeapSlot* heap = <HeapSlot*>realloc(queue.heap, room * sizeof(HeapSlot))
    if heap != NULL:
        queue.heap, queue.room = heap, room
    return heap != NULL


@cython.cdivision(True)
cdef void sift(ExpiryQueue* queue, size_t hole, HeapSlot moving) noexcept nogil:
    # Moves the hole up or down to where this deadline belongs, and puts it there.
    cdef HeapSlot* heap = queue.heap
    cdef size_t first, child, earliest
    while hole > 0 and heap[(hole - 1) // HEAP_ARITY].deadline > moving.deadline:
        put_in_slot(heap, hole, heap[(hole - 1) // HEAP_ARITY])
        hole = (hole - 1) // HEAP_ARITY
    while HEAP_ARITY * hole + 1 < queue.size:
        first = earliest = HEAP_ARITY * hole + 1
        for child in range(first + 1, min(first + HEAP_ARITY, queue.size)):
            if heap[child].deadline < heap[earliest].deadline:
                earliest = child
        if heap[earliest].deadline >= moving.deadline:
            break
        put_in_slot(heap, hole, heap[earliest])
        hole = earliest
    put_in_slot(heap, hole, moving)


cdef inline void put_in_slot(HeapSlot* heap, size_t slot, HeapSlot item) noexcept nogil:
    heap[slot] = item
    item.extra.expiring.next = <Link*>slot
