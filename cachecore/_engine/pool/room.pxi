# The pass over a pool's queue, which hands out idle copies and room. See budget.pxi.

# What the pass has seen so far.
cdef struct Pass:
    Place* covered  # Those that will have room once disposals end.
    Amount awaited  # The room for those.
    bint blocked    # Somebody needs more than there is, so later callers get none.


cdef void serve_queue_locked(Budget* budget) noexcept nogil:
    cdef Pass seen = Pass(NULL, Amount(0, 0), False)
    cdef Place* place
    cdef Link* done = &budget.queue
    budget.last_pass = py_monotonic()
    while not list_is_empty(&budget.told) and (<Place*>budget.told.next).due < budget.last_pass:
        set_aside_locked(budget, (<Place*>budget.told.next).thread)
    note_garbage_locked(budget)
    while done.next != &budget.queue and not (seen.blocked and budget.overtakers == 0):
        place = <Place*>done.next
        serve_locked(budget, place, &seen)
        if place.standing == QUEUED:
            done = &place.link
    if not seen.blocked and budget.starving != NULL:
        end_turn_locked(budget)


cdef void look_at_queue_locked(Budget* budget, Place* place) noexcept nogil:
    # For a place that has nothing yet, by its own caller.
    cdef double now = py_monotonic()
    place.is_notified = place.covered = False
    if place.standing != QUEUED and place.standing != BEHIND and place.standing != HELD_BACK:
        join_queue_locked(budget, place)
    if place.standing == QUEUED:
        budget.last_pass = now
        offer_locked(budget, place)
    # Nothing else announces that a loop has stopped, or that a waiter is starving.
    if place.standing != BEHIND or now - budget.last_pass > SIGNAL_INTERVAL:
        serve_queue_locked(budget)


cdef void serve_key_locked(Budget* budget, Key* key) noexcept nogil:
    # For a key that has a new load or an idle copy, whose lines a pass might not come to.
    cdef Place* oldest
    cdef Place* head
    budget.last_pass = py_monotonic()
    while True:
        oldest = head = NULL
        while (head := next_head_for_locked(budget, key, head)) != NULL:
            if head.standing == QUEUED and not (head.reloads or head.alone and not budget.copies):
                if oldest == NULL or head.arrival < oldest.arrival:
                    oldest = head
        if oldest == NULL:
            return
        offer_locked(budget, oldest)
        if oldest.standing == QUEUED:
            return


cdef int64_t offer_locked(Budget* budget, Place* place) noexcept nogil:
    # All of serving it that takes no room. If it has to load, returns how many copies its key has
    # or has been granted room for. Otherwise -1.
    cdef int64_t copies = 0
    place.key.unsure = False
    cdef Entry* first = probe_locked(budget.table, &place.key)
    cdef Entry* shared = entry_to_join_locked(budget, place, first)
    if shared != NULL and is_held_back(budget, place, shared):
        hold_back_locked(budget, place)
        return -1
    if shared != NULL or budget.table.status != OPENED or place.failure != NULL:
        break_up_line_locked(budget, place, shared != NULL)
        return -1
    if first == NULL and place.key.unsure:
        tell_locked(budget, place)
        return -1
    if not place.reloads:
        if budget.copies and grant_idle_copy_locked(budget, place, first):
            return -1
        if budget.copies:
            copies = count_copies_locked(budget.table, first, &place.key)
        if budget.granted > 0 and not has_enough(budget, place, copies):
            copies += count_granted_locked(budget, place)
        if has_enough(budget, place, copies):
            return -1
    if place.bytes >= 0 and not never_fits(budget, place, kept_for_locked(budget, place)):
        return copies
    if place.bytes < 0 or copies == 0:
        tell_locked(budget, place)
    return -1


cdef inline bint has_enough(Budget* budget, Place* place, int64_t copies) noexcept nogil:
    return copies >= max(1, budget.copies) and (budget.copies or not place.alone)


cdef inline Entry* kept_for_locked(Budget* budget, Place* place) noexcept nogil:
    # The kernel that a reload would replace.
    if not place.reloads:
        return NULL
    return ready_copy_locked(budget.table, probe_locked(budget.table, &place.key), &place.key)


cdef void serve_locked(Budget* budget, Place* place, Pass* seen) noexcept nogil:
    cdef int64_t copies = offer_locked(budget, place)
    place.covered = False
    if copies < 0 or seen.blocked and not place.overtakes:
        return
    if not place.reloads:
        copies += count_covered(seen, place)
        if has_enough(budget, place, copies):
            return
    # A further copy is only worth spare room.
    find_room_locked(budget, place, seen, copies == 0 or place.overtakes or place.alone)


cdef void find_room_locked(Budget* budget, Place* place, Pass* seen, bint evicts) noexcept nogil:
    cdef Amount wanted = seen.awaited
    add_to(&wanted, 1, place.bytes)
    if budget.used.count + wanted.count <= budget.limit.count and (
        budget.used.bytes + wanted.bytes <= budget.limit.bytes
    ):
        place.has_room = True
        budget.granted += 1
        add_to(&budget.used, 1, place.bytes)
        tell_locked(budget, place)
        if budget.copies:
            hand_on_line_locked(budget, place)
    elif not evicts:
        return
    elif evict_for_locked(budget, &wanted, kept_for_locked(budget, place)):
        place.covered = True
        seen.awaited = wanted
        place.next_covered, seen.covered = seen.covered, place
    elif not seen.blocked:
        seen.blocked = True
        give_turn_locked(budget, place, &wanted)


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


cdef int64_t count_granted_locked(Budget* budget, Place* place) noexcept nogil:
    cdef int64_t count = 0
    cdef Place* head = NULL
    while (head := next_head_for_locked(budget, &place.key, head)) != NULL:
        count += head.has_room and not head.reloads
    return count


cdef int64_t count_covered(Pass* seen, Place* place) noexcept nogil:
    cdef int64_t count = 0
    cdef Place* other = seen.covered
    while other != NULL:
        count += not other.reloads and (
            match_parts(other.key.parts, place.key.parts, 1, True, 0) == SAME
        )
        other = other.next_covered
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
    cdef Entry* idle = idle_copy_locked(budget.table, first, &place.key)
    if idle == NULL or is_held_back(budget, place, idle):
        return False
    place.copy = idle
    hold_locked(budget.table, idle)
    tell_locked(budget, place)
    hand_on_line_locked(budget, place)
    return True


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


cdef void release_copy_locked(Budget* budget, Entry* entry) noexcept nogil:
    # A waiter gets it before the bounds on idle kernels can evict it.
    cdef Key key
    entry.holds = 0
    enqueue_locked(budget.table, entry, COLD)
    serve_queue_locked(budget)
    if entry.state == COLD:
        key_view(&key, parts_of(entry), entry.size, entry.hash)
        serve_key_locked(budget, &key)
    budget.unchanged = True
    if entry.state == COLD:
        leave_queue_locked(budget.table, entry)
        make_idle_locked(budget.table, entry)
