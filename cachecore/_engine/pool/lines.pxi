# Where a pool's waiters stand. The tasks of one loop that want the same key form a *line*, and only
# its head is in the queue. So what a pass costs doesn't grow with the crowd. A thread, and a
# reload, is a line by itself.

# A waiter that is this late in answering a notice is on a loop that stands still.
cdef double GRACE_SECONDS = 1.0


cdef inline bint is_waiting(Place* place) noexcept nogil:
    return place.standing >= QUEUED


cdef inline bint is_head(Place* place) noexcept nogil:
    return not list_is_empty(&place.same_hash)


cdef inline bint is_sociable(Place* place) noexcept nogil:
    return not (place.blocks or place.reloads or place.alone)


cdef Place* next_head_locked(Budget* budget, uint64_t hash_, Place* after) noexcept nogil:
    # Goes through the heads with that hash. NULL is before the first and after the last.
    cdef Link* bucket = bucket_in(budget.heads, hash_)
    cdef Link* link = bucket.next if after == NULL else after.same_hash.next
    while link != bucket and (<Place*>(link - 1)).key.hash != hash_:
        link = link.next
    return NULL if link == bucket else <Place*>(link - 1)


cdef Place* next_head_for_locked(Budget* budget, Key* key, Place* after) noexcept nogil:
    # The same for those with that key. Equal keys have the very same part: see QueuedClaim.
    cdef Place* head = next_head_locked(budget, key.hash, after)
    while head != NULL and match_parts(head.key.parts, key.parts, 1, True, 0) != SAME:
        head = next_head_locked(budget, key.hash, head)
    return head


cdef inline void move_to_locked(Link* before, Place* place, Standing standing) noexcept nogil:
    list_remove(&place.link)
    if before != NULL:
        list_append(before, &place.link)
    place.standing = standing


cdef void join_queue_locked(Budget* budget, Place* place) noexcept nogil:
    # One that comes back has its old place.
    cdef Place* head = NULL
    if place.arrival == 0:
        budget.arrivals += 1
        place.arrival = budget.arrivals
        if place.blocks:  # Its loop stands still while this one waits.
            set_aside_locked(budget, place.thread)
    if not is_waiting(place):
        place.since = py_monotonic()
        budget.overtakers += place.overtakes
    if not is_head(place):
        while (head := next_head_for_locked(budget, &place.key, head)) != NULL:
            if can_follow(budget, place, head):
                move_to_locked(&head.behind, place, BEHIND)
                return
            if place.bytes < 0 and not place.reloads:
                place.bytes = head.bytes
    head_line_locked(budget, place)


cdef inline bint can_follow(Budget* budget, Place* place, Place* head) noexcept nogil:
    return (
        is_sociable(place) and is_sociable(head) and not place.overtakes
        and head.thread == place.thread and head.holds == place.holds
        and not (budget.copies and (head.has_room or head.copy != NULL))
    )


cdef void head_line_locked(Budget* budget, Place* place) noexcept nogil:
    # Puts it in the queue, which is searched from the nearer end.
    cdef Link* queue = &budget.queue
    cdef Link* later = queue
    list_remove(&place.link)
    if not is_head(place):
        list_append(bucket_in(budget.heads, place.key.hash), &place.same_hash)
    if not list_is_empty(queue) and 2 * place.arrival < (
        (<Place*>queue.next).arrival + (<Place*>queue.prev).arrival
    ):
        later = queue.next
        while (<Place*>later).arrival < place.arrival:
            later = later.next
    while later.prev != queue and (<Place*>later.prev).arrival > place.arrival:
        later = later.prev
    move_to_locked(later, place, QUEUED)


cdef Place* hand_on_line_locked(Budget* budget, Place* head) noexcept nogil:
    # The next in its line becomes the head of the rest, and is returned. Or else NULL.
    cdef Place* following = <Place*>head.behind.next
    if list_is_empty(&head.behind):
        return NULL
    list_remove(&following.link)
    if not list_is_empty(&head.behind):
        list_append(&head.behind, &following.behind)
        list_remove(&head.behind)
    following.bytes = head.bytes
    head_line_locked(budget, following)
    return following


cdef void tell_locked(Budget* budget, Place* place) noexcept nogil:
    place.due = budget.last_pass + GRACE_SECONDS
    move_to_locked(&budget.told, place, TOLD)
    wake_place_locked(budget, place)


cdef inline void wake_place_locked(Budget* budget, Place* place) noexcept nogil:
    if not place.is_notified:
        place.is_notified = True
        wake_waiters_locked(budget.table, place)


cdef void break_up_line_locked(Budget* budget, Place* head, bint invites) noexcept nogil:
    # Wakes all of it. None is granted anything, so it doesn't matter how soon they look.
    cdef Place* place = head
    list_remove(&head.same_hash)
    while True:
        place.invited |= invites
        move_to_locked(NULL, place, ASIDE)
        wake_place_locked(budget, place)
        if list_is_empty(&head.behind):
            return
        place = <Place*>head.behind.next


cdef void set_aside_locked(Budget* budget, uint32_t thread) noexcept nogil:
    # For a thread whose loop stands still. Its tasks come back when they run again.
    set_aside_among_locked(budget, &budget.told, thread)
    set_aside_among_locked(budget, &budget.queue, thread)


cdef void set_aside_among_locked(Budget* budget, Link* places, uint32_t thread) noexcept nogil:
    cdef Link* link = places.next
    cdef Place* place
    while link != places:
        place, link = <Place*>link, link.next
        if place.thread == thread:
            take_back_locked(budget, place)
            move_to_locked(NULL, place, ASIDE)
            wake_place_locked(budget, place)


cdef void take_back_locked(Budget* budget, Place* place) noexcept nogil:
    if place.has_room:
        place.has_room = False
        budget.granted -= 1
        add_to(&budget.used, -1, place.bytes)
    if place.copy != NULL:
        drop_hold_locked(budget.table, place.copy)
        place.copy = NULL


cdef Place* step_out_locked(Budget* budget, Place* place) noexcept nogil:
    # Returns the new head of its line, or NULL.
    take_back_locked(budget, place)
    budget.overtakers -= is_waiting(place) and place.overtakes
    list_remove(&place.same_hash)
    move_to_locked(NULL, place, OUTSIDE)
    if budget.starving == place:
        end_turn_locked(budget)
    return hand_on_line_locked(budget, place)


cdef void leave_queue_of_locked(Budget* budget, Place* place) noexcept nogil:
    cdef Place* following = step_out_locked(budget, place)
    if place.estimating:
        share_estimate_locked(budget, place)
    if following != NULL:  # A pass may end before it comes to that one.
        budget.last_pass = py_monotonic()
        offer_locked(budget, following)


cdef void empty_queue_locked(Budget* budget) noexcept nogil:
    cdef int i
    for i in range(BUCKETS):
        while not list_is_empty(&budget.heads[i]):
            step_out_locked(budget, <Place*>(budget.heads[i].next - 1))


cdef bint must_estimate_locked(Budget* budget, Place* place) noexcept nogil:
    # A head estimates for its line, and a thread for all. A task's loop might stop meanwhile.
    cdef Place* head = NULL
    move_to_locked(NULL, place, ASIDE)
    while not place.reloads and (head := next_head_for_locked(budget, &place.key, head)) != NULL:
        if head.estimating and head.blocks and head.thread != place.thread:
            return False
    place.estimating = True
    return True


cdef void share_estimate_locked(Budget* budget, Place* place) noexcept nogil:
    # Ends its turn at estimating, with or without a figure.
    cdef Place* head = NULL
    place.estimating = False
    while (head := next_head_for_locked(budget, &place.key, head)) != NULL:
        if head.bytes < 0 and not head.estimating and not head.reloads:
            head.bytes = place.bytes
            wake_place_locked(budget, head)


cdef void forget_estimates_locked(Budget* budget, Link* bucket) noexcept nogil:
    # The next kernel of a key in that bucket may have another size. A figure that is forgotten in
    # vain is asked for again.
    cdef Link* link = bucket.next
    cdef Place* place
    budget.last_pass = py_monotonic()
    while link != bucket:
        place, link = <Place*>(link - 1), link.next
        if place.bytes > 0:
            take_back_locked(budget, place)
            place.bytes = -1
            tell_locked(budget, place)


cdef void share_failure_locked(Budget* budget, Place* loader, PyObject* failure,
                               bint with_all) noexcept nogil:
    # Those in the queue for this key waited for the load too, unless it has a kernel to serve them.
    # Without `with_all`, it is only for those that have seen another fail.
    cdef Place* head = NULL
    cdef Link* link
    cdef Entry* first = probe_locked(budget.table, &loader.key)
    if ready_copy_locked(budget.table, first, &loader.key) != NULL:
        return
    while (head := next_head_for_locked(budget, &loader.key, head)) != NULL:
        if not head.reloads:
            note_failure_locked(budget, head, failure, with_all)
            link = head.behind.next
            while link != &head.behind:
                note_failure_locked(budget, <Place*>link, failure, with_all)
                link = link.next


cdef inline void note_failure_locked(Budget* budget, Place* place, PyObject* failure,
                                     bint is_shared) noexcept nogil:
    if place.failure == NULL and (is_shared or place.saw_failure):
        incref(failure)
        place.failure = failure
        wake_place_locked(budget, place)
    place.saw_failure = True
