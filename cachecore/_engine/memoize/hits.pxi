# Finding a stored result that this caller may have. A spoiled one is removed. One that was made in
# another mode stays for its own callers, and this caller's key gets its mode for one more part.
# That part leaves the hash alone, so that `invalidate` finds both. RENEWAL is such a part too.


cdef inline bint is_plain_hit(object stored) noexcept:
    # If not, ask `pass_over`.
    return is_plainly_usable(stored) and not is_diverted() and (
        type(stored) is not Stored
        or (<Stored>stored).due == 0 or coarse_expiry_clock() < (<Stored>stored).due
    )


cdef bint is_outdated(object stored) except -1:
    # A tracked caller trusts only what was built tracked, and comes to depend on what that does.
    cdef Outcome outcome = outcome_of(stored)
    cdef Watch watch = None if outcome is None else outcome.watch
    recorder = tracking_recorder()
    if is_spoiled(stored):
        return True
    if watch is None:
        return recorder is not None
    if (watch.is_binding or recorder is not None) and not watch.holds():
        return True
    if recorder is not None:
        recorder.absorb(watch.needs)
    return False


cdef inline bint is_servable(object stored) except -1:
    return is_plain_hit(stored) or not is_outdated(stored) and other_mode(stored) is None


cdef object renewal_of(Table* table, Key* key, object stored):
    # RENEWAL if this caller is to build the result's replacement, or else None.
    cdef Outcome outcome = outcome_of(stored)
    if outcome is None or (<Stored>stored).due == 0 or ends_in_renewal(key.parts, key.size):
        return None
    cdef double age = expiry_clock() - outcome.made_at
    if age >= outcome.stale_after:
        return RENEWAL
    if age >= outcome.refresh_after:
        if value_of(refreshing_variable) == <size_t>table:
            return RENEWAL
        key.is_due = True
    return None


cdef inline int find_usable_hit(Table* table, Key* key, PyObject** found) except -1:
    # Finds a new reference to what is stored, or NULL. To return that NULL would cost each miss a
    # check for an exception.
    cdef PyObject* stored
    stored = try_hit(table, key) if pf_likely(not table.has_extras) else try_fresh_hit(table, key)
    if not pf_likely(stored != NULL) and key.unsure:
        stored = try_equal_hit(table, key)
    if stored != NULL and not pf_likely(is_plain_hit(<object>stored)):
        stored = vet_hit(table, key, py_steal(stored))
    found[0] = stored
    return 0


cdef PyObject* vet_hit(Table* table, Key* key, object stored) except? NULL:
    cdef PyObject* found = <PyObject*>stored
    if pass_over(table, key, stored):
        find_usable_hit(table, key, &found)
    else:
        incref(found)
    return found


cdef bint pass_over(Table* table, Key* key, object stored) except -1:
    # For what a lookup of the key has found. Returns False if it is usable. Otherwise it takes the
    # hit back, and the key is to be looked up again.
    cdef Entry* entry
    cdef bint is_gone = False
    if is_disabled():
        mode = object()
    else:
        is_gone = is_outdated(stored)
        mode = None if is_gone else other_mode(stored)
        if not is_gone and mode is None:
            mode = renewal_of(table, key, stored)
    if not is_gone and mode is None:
        return False
    lock_and_find(table, key, &entry)
    table.home.hits -= 1
    if is_gone and entry != NULL and entry.value == <PyObject*>stored:
        unlink_locked(table, entry)
    write_unlock(table)
    if not is_gone:
        key_own(key)
        key_append(key, <PyObject*>mode)
        key.compared = key.unsure = False
    return True


@cython.internal
cdef class MemoizedMiss(Miss):
    cdef Memoized cache

    cdef KeyClaim take(self, KeyClaim claim):
        Miss.take(self, claim)
        return claim_instead(claim, self.values[claim.slot])


cdef KeyClaim claim_instead(KeyClaim claim, object stored):
    # For a claim that was given another's result: None if that is usable, or else the next claim.
    cdef Key key
    if is_plain_hit(stored):
        return None
    key_init(&key)
    try:
        for part in claim.parts:
            key_append(&key, <PyObject*>part)
        key.hash = claim.hash
        if pass_over(claim.table, &key, stored):
            return new_claim(claim.table, &key, claim.item, claim.slot)
    finally:
        key_free(&key)
