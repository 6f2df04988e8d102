# Build once. A caller that missed *claims* the key, which gives it a hold on the entry:
#
#     claim_init(&claim)
#     try:
#         claim_key(table, &key, &claim, NULL, FOREVER)
#         if claim.builds:
#             publish(table, &claim, build(), None, 0)
#         return <object>claim.entry.value
#     finally:
#         claim_drop(table, &claim)
#
# Builders and waiters all hold the one placeholder, so the first value published reaches them all,
# even if it is evicted before they wake.

cdef double FOREVER = INFINITY
cdef double NEVER_WAIT = -1  # For a caller that has its value already. It counts no hit or miss.

cdef struct Claim:
    Entry* entry
    bint builds  # The caller has to build and publish.
    bint owns    # Others wait for this caller. One that builds to avoid a deadlock doesn't own.
    bint found   # Somebody else's value is there.
    bint stored  # The value was in the table when the caller got it, and not about to be disposed.


cdef inline void claim_init(Claim* claim) noexcept nogil:
    claim[0] = Claim(NULL, False, False, False, False)


cdef inline int hold_if_ready(Table* table, Key* key, Entry** held) except -1:
    # A hit that takes a hold. On a miss it leaves `held` alone, and counts nothing.
    cdef Entry* entry
    lock_and_find(table, key, &entry)
    if pf_likely(entry != NULL and entry.state >= READY):
        table.home.hits += 1
        hold_locked(table, entry)
        held[0] = entry
    return write_unlock(table)


cdef bint claim_key(Table* table, Key* key, Claim* claim, Key* parent, double timeout) except -1:
    # A new entry joins the anchor with the key `parent`, if one is given.
    # Returns False if nobody holds that.
    cdef double deadline = py_monotonic() + timeout if 0 <= timeout < FOREVER else timeout
    cdef Entry* entry
    cdef Entry* anchor
    cdef bint settled
    while True:
        if lock_and_link(table, key, BUILDING, &entry) and parent != NULL:
            anchor = probe_locked(table, parent)
            if anchor == NULL:
                unlink_locked(table, entry)
                write_unlock(table)
                return False
            list_append(&anchor.link, &entry.link)
        hold_locked(table, entry)
        claim.entry = entry
        settled = settle_locked(table, claim, deadline)
        write_unlock(table)
        if not settled:
            await_build(table, claim, deadline)
        if claim.builds or claim.found:
            return True
        claim_drop(table, claim)


cdef bint settle_locked(Table* table, Claim* claim, double deadline) noexcept nogil:
    # Decides what the claimant does next. Returns False if that is to wait.
    cdef Entry* entry = claim.entry
    if entry.state == BUILDING and pf_thread_was_left_in_parent(entry.builder):
        unlink_locked(table, entry)
    if entry.state == VOID or entry.state == DOOMED:
        return True
    if entry.state != BUILDING:
        claim.found = True
        claim.stored = entry.state >= READY
        if deadline != NEVER_WAIT:
            count_hit_locked(&table.home, entry)
        return True
    if entry.builder == 0:
        entry.builder = pf_thread_serial()
        claim.owns = True
    elif deadline != NEVER_WAIT:
        return False
    claim.builds = True
    table.home.misses += deadline != NEVER_WAIT
    return True


cdef int publish(Table* table, Claim* claim, object value, object attachment,
                 int64_t weight) except -1:
    # Afterwards the entry has a value: this one, or one that came first.
    cdef Entry* entry = claim.entry
    write_lock(table)
    if entry.state == DOOMED:  # A fork came while its parent was being marked.
        unlink_locked(table, entry)
    if entry.value == NULL:
        if table.has_extras:
            incref(<PyObject*>attachment)
            extra_of(entry).attachment = <PyObject*>attachment
            extra_of(entry).weight = weight
        fill_locked(table, entry, <PyObject*>value)
    claim.stored = entry.state >= READY
    try:
        write_unlock(table)
    finally:
        if entry.value != <PyObject*>value:
            dispose_unstored(table, value, attachment)
    return 0


cdef int claim_drop(Table* table, Claim* claim) except -1:
    cdef Entry* entry = claim.entry
    if entry == NULL:
        return 0
    write_lock(table)
    if claim.owns and entry.state == BUILDING:
        # The build failed. Whoever comes next, a waiter or not, takes it over.
        wake_locked(entry)
        entry.builder = 0
    claim_init(claim)
    drop_hold_locked(table, entry)
    return write_unlock(table)
