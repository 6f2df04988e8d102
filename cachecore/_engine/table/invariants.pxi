# What must hold of a table whenever its lock is free. The tests check it after every test.

# Most tables die with their test, so the tests have each one checked as it closes, too.
cdef bint checks_on_close = False


def _check_tables_on_close():
    global checks_on_close
    checks_on_close = True


cdef int check_invariants(Table* table) except -1:
    write_lock(table)
    cdef const char* broken = broken_invariant_locked(table)
    write_unlock(table)
    if broken != NULL:
        raise AssertionError(broken.decode())
    return 0


cdef const char* broken_invariant_locked(Table* table) noexcept nogil:
    cdef int64_t linked = 0, entries = 0, weight = 0, queued = 0
    cdef Entry* entry = next_entry(table, NULL)
    cdef Link* link = table.retired.next
    while entry != NULL:
        if is_retired(entry) or pf_load32(&entry.pins) == 0:
            return "a linked entry has ended"
        if entry.state != DOOMED and (entry.state >= READY) != (entry.value != NULL):
            return "an entry's state and value disagree"
        if entry.holds == 0 and (entry.state <= ANCHOR or table.policy == COUNTED):
            return "nobody holds a placeholder, an anchor or an instance"
        if table.policy == IDLE and (entry.holds == 0) != (entry.state == COLD):
            return "the idle queue and the holds disagree"
        if entry.link.next.prev != &entry.link or entry.link.prev.next != &entry.link:
            return "a list is torn"
        linked += 1
        entries += entry.value != NULL
        queued += entry.state > READY
        weight += weight_of(table, entry)
        entry = next_entry(table, entry)
    if linked != table.linked or entries != table.entries or weight != table.bytes:
        return "the totals and the buckets disagree"
    if not (queue_adds_up(table, &table.cold, COLD) and queue_adds_up(table, &table.hot, HOT)):
        return "a queue and its totals disagree"
    if queued != table.cold.count + table.hot.count:
        return "an entry is missing from its queue"
    if queued > table.max_count or table.cold.bytes + table.hot.bytes > table.max_bytes:
        return "a bound is exceeded"
    if not expiry_is_in_order(&table.expiry):
        return "the expiry queue is out of order"
    if table.status != OPENED and linked > 0:
        return "a table that is not open has entries"
    while link != &table.retired:
        if not is_retired(<Entry*>link):
            return "a retired entry has not ended"
        link = link.next
    return NULL


cdef bint queue_adds_up(Table* table, Queue* queue, State state) noexcept nogil:
    cdef int64_t count = 0, weight = 0
    cdef Link* head
    cdef Link* link
    cdef int rank
    for rank in range(RANKS):
        if rank == PLAIN_RANK:
            head = &queue.head
        elif state == HOT and table.ranks != NULL and table.ranks.in_use >> rank & 1:
            head = list_of_rank(table, rank)
        else:
            continue
        link = head.next
        while link != head:
            if (<Entry*>link).state != state:
                return False
            count, weight, link = count + 1, weight + weight_of(table, <Entry*>link), link.next
    return count == queue.count and weight == queue.bytes


@cython.cdivision(True)
cdef bint expiry_is_in_order(ExpiryQueue* queue) noexcept nogil:
    cdef double earliest = INFINITY, last = -INFINITY
    cdef Link* link = queue.in_order.next
    cdef HeapSlot slot
    cdef size_t i
    while link != &queue.in_order:
        if (<Extra*>link).deadline < last or (<Entry*>(<Extra*>link + 1)).state < READY:
            return False
        last = (<Extra*>link).deadline
        earliest = min(earliest, last)
        link = link.next
    for i in range(queue.size):
        slot = queue.heap[i]
        if <size_t>slot.extra.expiring.next != i or (<Entry*>(slot.extra + 1)).state < READY:
            return False
        if i > 0 and queue.heap[(i - 1) // HEAP_ARITY].deadline > slot.deadline:
            return False
        earliest = min(earliest, slot.deadline)
    return earliest == queue.next_deadline


def _count_waiters():
    pf_lock(&graph.lock)
    cdef Py_ssize_t count = graph.waiters
    pf_unlock(&graph.lock)
    return count
