# The pass over a pool's queue, which hands out idle copies and room. See budget.pxi.

# What the pass has seen so far.
cdef struct Pass:
    Place* served   # Those that have room, or will have once disposals end.
    Amount awaited  # The room for the latter.
    bint blocked    # Somebody needs more than there is, so later callers get none.


cdef void serve_queue_locked(Budget* budget) noexcept nogil:
    cdef Pass seen = Pass(NULL, Amount(0, 0), False)
    cdef Place* place
    cdef Link* link = budget.queue.next
    budget.last_pass = py_monotonic()
    while link != &budget.queue:
        place, link = <Place*>link, link.next
        place.covered = False
        if place.due < budget.last_pass:
            take_back_locked(budget, place)
        elif place.has_room:
            place.next_served, seen.served = seen.served, place
    note_garbage_locked(budget)
    link = budget.queue.next
    while link != &budget.queue:
        place, link = <Place*>link, link.next
        if budget.table.status != OPENED or place.failure != NULL:
            tell_locked(budget, place)
        elif place.due >= budget.last_pass and not place.has_room and place.copy == NULL:
            serve_locked(budget, place, &seen)


cdef void serve_locked(Budget* budget, Place* place, Pass* seen) noexcept nogil:
    cdef int64_t copies = 0
    place.key.unsure = False
    cdef Entry* first = probe_locked(budget.table, &place.key)
    cdef Entry* kept = ready_copy_locked(budget.table, first, &place.key) if place.reloads else NULL
    if first == NULL and place.key.unsure or entry_to_join_locked(budget, place, first) != NULL:
        tell_locked(budget, place)
        return
    if not place.reloads:
        if budget.copies and grant_idle_copy_locked(budget, place, first):
            return
        copies = count_served(seen, place)
        if budget.copies:
            copies += count_copies_locked(budget.table, first, &place.key)
        if copies >= max(1, budget.copies) and (budget.copies or not place.alone):
            return
    if place.bytes < 0:
        if not place.follows and not place.estimating:
            tell_locked(budget, place)
    elif never_fits(budget, place, kept):
        if copies == 0:
            tell_locked(budget, place)
    elif place.overtakes or not seen.blocked:
        # A further copy is only worth spare room.
        find_room_locked(budget, place, seen, kept, copies == 0 or place.overtakes or place.alone)


cdef void find_room_locked(Budget* budget, Place* place, Pass* seen, Entry* kept,
                           bint evicts) noexcept nogil:
    cdef Amount wanted = seen.awaited
    add_to(&wanted, 1, place.bytes)
    if budget.used.count + wanted.count <= budget.limit.count and (
        budget.used.bytes + wanted.bytes <= budget.limit.bytes
    ):
        place.has_room = True
        add_to(&budget.used, 1, place.bytes)
        tell_locked(budget, place)
    elif not evicts:
        return
    elif evict_for_locked(budget, &wanted, kept):
        place.covered = True
        seen.awaited = wanted
    else:
        seen.blocked = True
        return
    place.next_served, seen.served = seen.served, place


cdef bint evict_for_locked(Budget* budget, Amount* wanted, Entry* kept) noexcept nogil:
    # Evicts idle kernels, longest idle first. Returns whether enough is leaving now.
    cdef Link* link = budget.table.cold.head.next
    cdef Entry* entry
    cdef bint too_many
    while True:
        too_many = budget.used.count - budget.leaving.count + wanted.count > budget.limit.count
        if not too_many and (
            budget.used.bytes - budget.leaving.bytes + wanted.bytes <= budget.limit.bytes
        ):
            return True
        if link == &budget.table.cold.head:
            return False
        entry, link = <Entry*>link, link.next
        if entry != kept and usage_of(entry).reloads == 0 and (
            too_many or usage_of(entry).bytes > 0
        ):
            note_leaving_locked(budget, usage_of(entry))
            evict_locked(budget.table, entry)


cdef inline bint never_fits(Budget* budget, Place* place, Entry* kept) noexcept nogil:
    cdef Amount least = Amount(1, max(0, place.bytes))
    if kept != NULL and usage_of(kept).generation == budget.generation:
        add_to(&least, 1, usage_of(kept).bytes)
    return least.count > budget.limit.count or least.bytes > budget.limit.bytes


cdef inline void tell_locked(Budget* budget, Place* place) noexcept nogil:
    if not place.has_news:
        place.has_news = True
        wake_waiters_locked(budget.table, place)


cdef inline bint same_key(Place* a, Place* b) noexcept nogil:
    return a.key.hash == b.key.hash and a.key.size == b.key.size and (
        match_parts(a.key.parts, b.key.parts, a.key.size, False, 0) == SAME
    )


cdef int64_t count_served(Pass* seen, Place* place) noexcept nogil:
    cdef int64_t count = 0
    cdef Place* other = seen.served
    while other != NULL:
        count += not other.reloads and same_key(other, place)
        other = other.next_served
    return count


cdef inline Entry* next_copy_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    return probe_by_content_locked(table, entry.next_in_bucket, key)


cdef int64_t count_copies_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    cdef int64_t count = 0
    while entry != NULL:
        count += 1
        entry = next_copy_locked(table, entry, key)
    return count


cdef Entry* ready_copy_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    while entry != NULL and entry.state < READY:
        entry = next_copy_locked(table, entry, key)
    return entry


cdef inline Entry* idle_copy_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    # The one that was used last, so that spare copies grow old and expire.
    cdef Entry* newest = NULL
    while entry != NULL:
        if entry.state == COLD and (
            newest == NULL or age(table.clock, entry.queued_at) < age(table.clock, newest.queued_at)
        ):
            newest = entry
        entry = next_copy_locked(table, entry, key)
    return newest


cdef bint grant_idle_copy_locked(Budget* budget, Place* place, Entry* first) noexcept nogil:
    place.copy = idle_copy_locked(budget.table, first, &place.key)
    if place.copy != NULL:
        hold_locked(budget.table, place.copy)
        tell_locked(budget, place)
    return place.copy != NULL


cdef Entry* entry_to_join_locked(Budget* budget, Place* place, Entry* entry) noexcept nogil:
    # A shared kernel, or the load of one. With none of its own, a key's reload will do.
    cdef Key reloading
    if budget.copies or place.reloads:
        return NULL
    if entry == NULL:
        key_view(&reloading, place.key.parts, place.key.size, place.key.hash ^ RELOADING)
        entry = probe_locked(budget.table, &reloading)
    if entry == NULL or entry.state < READY and (place.alone or entry.builder == 0):
        return NULL
    return entry


cdef void take_back_locked(Budget* budget, Place* place) noexcept nogil:
    if place.has_room:
        place.has_room = False
        add_to(&budget.used, -1, place.bytes)
    if place.copy != NULL:
        drop_hold_locked(budget.table, place.copy)
        place.copy = NULL


cdef void join_queue_locked(Budget* budget, Place* place) noexcept nogil:
    # One that comes back after a failed load has its old place.
    cdef Link* later = &budget.queue
    cdef Link* link = budget.queue.next
    if place.arrival == 0:
        budget.arrivals += 1
        place.arrival = budget.arrivals
    while place.blocks and link != &budget.queue:
        if (<Place*>link).thread == place.thread:  # Its loop stands still while this one waits.
            (<Place*>link).due = 0
        link = link.next
    while later.prev != &budget.queue and (<Place*>later.prev).arrival > place.arrival:
        later = later.prev
    list_remove(&place.link)
    list_append(later, &place.link)
    place.stage = QUEUED


cdef void leave_queue_of_locked(Budget* budget, Place* place) noexcept nogil:
    take_back_locked(budget, place)
    list_remove(&place.link)
    place.stage = OUTSIDE
    if place.estimating:
        share_estimate_locked(budget, place)


cdef void share_estimate_locked(Budget* budget, Place* place) noexcept nogil:
    # Ends its turn at estimating, with or without a figure.
    cdef Link* link = budget.queue.next
    cdef Place* other
    place.estimating = False
    while link != &budget.queue:
        other, link = <Place*>link, link.next
        if other.follows and same_key(other, place):
            other.follows = False
            if place.bytes < 0:
                return  # This one's turn has come.
            if other.bytes < 0:
                other.bytes = place.bytes


cdef bint must_estimate_locked(Budget* budget, Place* place) noexcept nogil:
    # One caller estimates for all that wait for its key, so that a crowd needs no crowd of threads.
    cdef Link* link = budget.queue.next
    cdef Place* other
    while link != &budget.queue and not place.reloads:
        other, link = <Place*>link, link.next
        if other != place and other.due >= budget.last_pass and same_key(other, place):
            if other.bytes >= 0:
                place.bytes = other.bytes
                return False
            place.follows |= other.estimating
    place.estimating = not place.follows
    return place.estimating


cdef void forget_estimates_locked(Budget* budget, uint64_t hash_, bint of_all) noexcept nogil:
    # The key's next kernel may have another size. A figure that is forgotten in vain is asked for
    # again, so the hash is close enough.
    cdef Link* link = budget.queue.next
    cdef Place* place
    while link != &budget.queue:
        place, link = <Place*>link, link.next
        if place.bytes > 0 and (of_all or place.key.hash == hash_):
            take_back_locked(budget, place)
            place.bytes = -1


cdef void share_failure_locked(Budget* budget, Place* loader, PyObject* failure) noexcept nogil:
    # Those in the queue for this key waited for the load too, unless it has a kernel to serve them.
    cdef Link* link = budget.queue.next
    cdef Place* place
    cdef Entry* first = probe_locked(budget.table, &loader.key)
    if ready_copy_locked(budget.table, first, &loader.key) != NULL:
        return
    while link != &budget.queue:
        place, link = <Place*>link, link.next
        if place.failure == NULL and not place.reloads and same_key(place, loader):
            incref(failure)
            place.failure = failure


cdef void release_copy_locked(Budget* budget, Entry* entry) noexcept nogil:
    # A waiter gets it before the bounds on idle kernels can evict it.
    entry.holds = 0
    enqueue_locked(budget.table, entry, COLD)
    serve_queue_locked(budget)
    budget.unchanged = True
    if entry.state == COLD:
        leave_queue_locked(budget.table, entry)
        make_idle_locked(budget.table, entry)
