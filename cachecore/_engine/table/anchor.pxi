# An anchor is an entry with no value, which lives for as long as somebody holds it. It may be the
# *parent* of other entries, which end with it, or have a *target*: one entry that it holds.

cdef inline Entry** target_of(Entry* anchor) noexcept nogil:
    # An anchor has one word after its key.
    return <Entry**>(parts_of(anchor) + anchor.size)


cdef inline Entry** next_doomed(Entry* anchor) noexcept nogil:
    # Only parents are doomed, and they have no target, so the same word is free for this.
    return target_of(anchor)


cdef void release_dependents_locked(Table* table, Entry* anchor) noexcept nogil:
    anchor.holds = 0
    while not list_is_empty(&anchor.link):
        unlink_locked(table, <Entry*>anchor.link.next)
    if target_of(anchor)[0] != NULL:
        drop_hold_locked(table, target_of(anchor)[0])


cdef int drop_anchor_hold(Table* table, Key* key, bint raising) except -1:
    leave_expired_to_background(table)
    write_lock(table)
    cdef Entry* anchor = probe_locked(table, key)
    if anchor != NULL:
        drop_hold_locked(table, anchor)
    return write_unlock(table, RAISING if raising else INTENDED)


cdef void doom_parent_locked(Table* table, Entry* anchor) noexcept nogil:
    # Ends an anchor without touching a list or a reference. The order of the stores leaves a
    # process that is forked halfway through with a table that it can use.
    cdef Link* child = anchor.link.next
    while child != &anchor.link:
        wake_locked(table, <Entry*>child)
        pf_store8(&(<Entry*>child).state, DOOMED)
        child = child.next
    pf_store8(&anchor.state, DOOMED)
    next_doomed(anchor)[0] = table.doomed
    pf_store(<void**>&table.doomed, anchor)


cdef void unlink_doomed_locked(Table* table) noexcept nogil:
    cdef Entry* anchor
    while table.doomed != NULL:
        anchor = table.doomed
        table.doomed = next_doomed(anchor)[0]
        next_doomed(anchor)[0] = NULL
        anchor.state = ANCHOR
        unlink_locked(table, anchor)
