# A queued load gets its turn. Once the first that lacks room has waited a while, it is *starving*.
# Enough leased kernels are then chosen to go, and later callers are held back from those, so that
# they become idle. A caller that has the use of a kernel already is never held back.
#
# A lease may be waiting for a task that is held back, which we can't see. So after some time all go
# ahead, and there is a pause. So does a caller whose own `timeout` runs out.

cdef double STARVING_SECONDS = 1, LONGEST_HOLD_SECONDS = 5, PAUSE_SECONDS = 5


def _set_fairness_seconds(double starving, double longest_hold, double pause):
    """For tests. Returns the former values."""
    global STARVING_SECONDS, LONGEST_HOLD_SECONDS, PAUSE_SECONDS
    former = STARVING_SECONDS, LONGEST_HOLD_SECONDS, PAUSE_SECONDS
    STARVING_SECONDS, LONGEST_HOLD_SECONDS, PAUSE_SECONDS = starving, longest_hold, pause
    return former


cdef inline bint has_to_go(Budget* budget, Entry* entry) noexcept nogil:
    return budget.starving != NULL and entry.state >= READY and (
        usage_of(entry).has_to_go == budget.turn
    )


cdef inline bint is_held_back(Budget* budget, Place* place, Entry* entry) noexcept nogil:
    return has_to_go(budget, entry) and not (
        place.holds or place.invited or 0 < place.arrival < budget.starving.arrival
    )


cdef void hold_back_locked(Budget* budget, Place* place) noexcept nogil:
    budget.holding_since = min(budget.holding_since, budget.last_pass)
    move_to_locked(&budget.held_back, place, HELD_BACK)


cdef void give_turn_locked(Budget* budget, Place* place, Amount* wanted) noexcept nogil:
    # For the first place in a pass that lacks room.
    cdef double now = budget.last_pass
    if now - budget.holding_since >= LONGEST_HOLD_SECONDS:
        budget.paused_until = now + PAUSE_SECONDS
    if budget.starving != NULL and (budget.starving != place or now < budget.paused_until):
        end_turn_locked(budget)
    if now - place.since < STARVING_SECONDS or now < budget.paused_until:
        return
    if budget.starving == NULL:
        budget.starving, budget.next_choice = place, now
        budget.turn += 1
    # Again and again, since a kernel that is still loading can't be chosen.
    if now >= budget.next_choice:
        budget.next_choice = now + POLL_INTERVAL
        while choose_one_to_go_locked(budget, wanted, kept_for_locked(budget, place)):
            pass


cdef bint choose_one_to_go_locked(Budget* budget, Amount* wanted, Entry* kept) noexcept nogil:
    # The one whose oldest lease is the youngest, as that is likely to be idle first. Returns False
    # if enough have been chosen, or there is no other.
    cdef Amount staying = Amount(
        budget.used.count - budget.leaving.count, budget.used.bytes - budget.leaving.bytes
    )
    cdef Link* link = budget.leases.next
    cdef Entry* entry
    cdef Usage* usage
    cdef Usage* chosen = NULL
    budget.searches += 1
    while link != &budget.leases:
        entry, link = (<Holder*>link).entry, link.next
        usage = usage_of(entry)
        if usage.search != budget.searches and usage.generation == budget.generation:
            usage.search = budget.searches
            if usage.has_to_go == budget.turn:
                add_to(&staying, -1, usage.bytes)
            elif entry != kept and usage.reloads == 0:
                chosen = usage
    if chosen == NULL or staying.count + wanted.count <= budget.limit.count and (
        staying.bytes + wanted.bytes <= budget.limit.bytes
    ):
        return False
    chosen.has_to_go = budget.turn
    return True


cdef void end_turn_locked(Budget* budget) noexcept nogil:
    cdef Place* place
    budget.starving, budget.holding_since = NULL, INFINITY
    while not list_is_empty(&budget.held_back):
        place = <Place*>budget.held_back.next
        place.since = py_monotonic()
        move_to_locked(NULL, place, ASIDE)
        wake_place_locked(budget, place)
