# Build once. A caller that missed *claims* the key, which gives it a hold on the entry:
#
#     claim_init(&claim)
#     try:
#         claim_key(table, &key, &claim, NULL)
#         if claim.builds:
#             publish(table, &claim, build(), None, 0)
#         value = <object>claim.entry.value
#     except Exception as error:  # Only where the table may share errors.
#         claim_fail(table, &claim, error)
#         raise
#     finally:
#         claim_drop(table, &claim)
#     return value  # Cython would leak it, if it were returned before the `finally` raised.
#
# Builders and waiters all hold the one placeholder, so the first value published reaches them all,
# even if it is evicted before they wake. Tasks, batches and pools do the same: see miss.pxi.
#
# When a build fails, one waiter takes it over. When that fails too, all who still wait build at
# once, as they would with no cache. In a pool, where that would cost the most, they get its error.

cdef double FOREVER = INFINITY

# Reading the clock twice would make a trivial build half as slow again. So after a run of those,
# builds are timed by the coarse clock, which is right on average, until one is seen to take time.
cdef enum:
    QUICK_BUILDS = 100

cdef double QUICK_SECONDS = 5e-6
cdef double pretended_seconds = 0

cdef struct Claim:
    Entry* entry
    bint builds  # The caller has to build and publish.
    bint owns    # Others wait for this caller. One that builds to avoid a deadlock doesn't own.
    bint found   # Somebody else's value is there.
    bint stored  # The value was in the table when the caller got it, and not about to be disposed.
    bint waited
    bint has_value  # Its caller has built already, so it never waits, and counts no hit or miss.
    bint is_impatient  # It has sat through a second failure, and waits for no other build.
    bint saw_failure   # Of another batch, whose error it didn't get.
    uint8_t failures  # Its entry's, when it took its hold.
    uint64_t batch    # Stands for all the keys that its caller is missing, if there are others.
    bint roughly    # Its build is timed by the coarse clock.
    bint times_batch  # Its time is that of other keys' builds too.
    double started  # When its build began. 0 if it has none to account for.


def _pretend_to_build(double seconds):
    """For replays and tests: the builds under way have taken that much longer."""
    global pretended_seconds
    pretended_seconds += seconds


cdef inline double build_clock(Claim* claim) noexcept nogil:
    return (py_coarse_monotonic() if claim.roughly else py_monotonic()) + pretended_seconds


cdef inline void claim_init(Claim* claim) noexcept nogil:
    memset(claim, 0, sizeof(Claim))


cdef inline int hold_if_ready(Table* table, Key* key, Entry** held) except -1:
    # A hit that takes a hold. On a miss it leaves `held` alone, and counts nothing.
    cdef Entry* entry
    lock_and_find(table, key, &entry)
    if pf_likely(entry != NULL and entry.state >= READY):
        table.home.hits += 1
        hold_locked(table, entry)
        held[0] = entry
    return write_unlock(table)


cdef inline bint try_claim_new(Table* table, Key* key, Claim* claim, Key* parent) except -1:
    # claim_key in a straight line, for a key that nobody else has asked for. Returns False, with
    # nothing changed, if there is more to it than that.
    cdef uint32_t caller = caller_id()
    cdef Entry* entry = entry_new(table, key, BUILDING)
    cdef Entry* anchor = NULL
    entry.builder, entry.holds = caller, 1
    lock_all(table)
    if parent != NULL:
        anchor = probe_locked(table, parent)
    if not pf_likely(
        is_quiet_locked(table) and first_with_hash_locked(table, key.hash) == NULL
        and (parent == NULL or anchor != NULL)
    ):
        unlock_all(table)
        entry_free(table, entry)
        return False
    link_locked(table, entry)
    if parent != NULL:
        list_append(&anchor.link, &entry.link)
    claim.entry, claim.owns = entry, True
    start_build_locked(table, claim)
    fit_buckets_locked(table)
    unlock_all(table)
    return True


cdef inline bint try_publish_and_drop(Table* table, Claim* claim, object value) except -1:
    # publish and claim_drop in one write, for a build that nobody waits for, in a table without
    # extras. Returns False, with nothing changed, if there is more to it than that.
    cdef Entry* entry = claim.entry
    lock_all(table)
    if not pf_likely(
        is_quiet_locked(table) and not table.has_extras and entry.state == BUILDING
        and entry.holds == 1
    ):
        unlock_all(table)
        return False
    cdef int cost = end_build_locked(table, claim, False)
    claim.entry = NULL
    entry.holds = 0
    fill_locked(table, entry, <PyObject*>value, cost)
    cdef Entry* garbage = unlock_with_garbage(table)
    if garbage != NULL:
        dispose_garbage(table, garbage, INCIDENTAL)
    return True


cdef bint claim_key(Table* table, Key* key, Claim* claim, Key* parent) except -1:
    # A new entry joins the anchor with the key `parent`, if one is given.
    # Returns False if nobody holds that.
    cdef uint32_t caller = caller_id()
    cdef bint settled
    while lock_and_hold(table, key, claim, parent):
        settled = settle_locked(table, claim, caller)
        write_unlock(table)
        if not settled:
            await_build(table, claim)
        if claim.builds or claim.found:
            return True
        claim_retry(table, claim)
    return False


cdef inline bint lock_and_hold(Table* table, Key* key, Claim* claim, Key* parent) except -1:
    # Returns True with the write lock held. Returns False without it, if the parent is missing.
    cdef Entry* entry
    cdef Entry* anchor
    if lock_and_link(table, key, BUILDING, &entry) and parent != NULL:
        anchor = probe_locked(table, parent)
        if anchor == NULL:
            unlink_locked(table, entry)
            write_unlock(table)
            return False
        list_append(&anchor.link, &entry.link)
    join_entry_locked(table, claim, entry)
    return True


cdef inline void join_entry_locked(Table* table, Claim* claim, Entry* entry) noexcept nogil:
    hold_locked(table, entry)
    claim.entry = entry
    claim.failures = entry.failures if entry.state == BUILDING else 0


cdef bint settle_locked(Table* table, Claim* claim, uint32_t builder) noexcept nogil:
    # Decides what the claimant does next. Returns False if that is to wait. If it neither builds
    # nor has found a value, it calls claim_retry. With 0 for `builder`, it never builds.
    cdef Entry* entry = claim.entry
    if entry.state == BUILDING and is_abandoned(entry):
        call_off_locked(table, entry)
    if entry.state == VOID or entry.state == DOOMED or entry.state == FAILED:
        return True
    if entry.state != BUILDING:
        claim.found = True
        claim.stored = entry.state >= READY
        if not claim.has_value:
            count_hit_locked(&table.home, entry)
            note_use_locked(table, entry)
        return True
    claim.is_impatient |= entry.failures >> 1 != claim.failures >> 1
    if entry.builder == 0:
        if builder == 0:
            return True
        entry.builder = builder
        claim.owns = True
    elif not claim.has_value:
        if entry.builder == builder:  # Its own batch has the key twice.
            return False
        if not claim.is_impatient:
            count_wait_locked(table, claim)
            return False
    claim.builds = True
    if not claim.has_value:
        start_build_locked(table, claim)
    return True


cdef inline bint is_abandoned(Entry* placeholder) noexcept nogil:
    if placeholder.builder != 0:
        return builder_is_gone(placeholder.builder)
    # Its build failed before a fork, and the waiters that were to take over still have their holds.
    return placeholder.generation != <uint16_t>pf_generation


cdef inline void start_build_locked(Table* table, Claim* claim) noexcept nogil:
    claim.builds = True
    claim.roughly = table.quick_builds == QUICK_BUILDS
    claim.started = build_clock(claim)
    table.home.misses += 1


cdef inline void count_wait_locked(Table* table, Claim* claim) noexcept nogil:
    table.totals.waits += not claim.waited
    claim.waited = True


cdef inline int end_build_locked(Table* table, Claim* claim, bint failed) noexcept nogil:
    # Returns its cost.
    if claim.started == 0:
        return UNTIMED
    cdef double seconds = build_clock(claim) - claim.started
    table.totals.build_seconds += seconds
    table.totals.build_failures += failed
    table.quick_builds = min(table.quick_builds + 1, QUICK_BUILDS) if seconds < QUICK_SECONDS else 0
    claim.started = 0
    return UNTIMED if claim.times_batch else cost_of(seconds)


cdef void end_build(Table* table, Claim* claim, bint failed) noexcept nogil:
    # For a build that publishes nothing. Otherwise dropping its claim counts it as a failure.
    lock_all(table)
    end_build_locked(table, claim, failed)
    unlock_all(table)


cdef void end_unstored_build(Table* table, Claim* claim) noexcept nogil:
    # For a build whose value is its caller's alone. Another try would fare no better, so it counts
    # as a second failure once the claim is dropped.
    lock_all(table)
    end_build_locked(table, claim, False)
    table.totals.uncached += 1
    if claim.owns and claim.entry.state == BUILDING:
        claim.entry.failures |= 1
    unlock_all(table)


cdef void call_off_locked(Table* table, Entry* entry) noexcept nogil:
    # For a placeholder whose builder may never end. Its waiters start again with a new one.
    if entry.state == BUILDING:
        unlink_locked(table, entry)
    if entry.value == NULL:
        entry.builder = 0


cdef int publish(Table* table, Claim* claim, object value, object attachment,
                 int64_t weight, double lifetime=-1) except -1:
    # Afterwards the entry has a value: this one, or one that came first. A table without a `ttl`
    # of its own may give it a lifetime.
    cdef Entry* entry = claim.entry
    cdef PyObject* failure = NULL
    write_lock(table)
    cdef int cost = end_build_locked(table, claim, False)
    if entry.state == DOOMED:  # A fork came while its parent was being marked.
        unlink_locked(table, entry)
    if entry.state == FAILED:  # That was an overlapping build.
        failure, entry.value, entry.state = entry.value, NULL, VOID
    if entry.value == NULL:
        if table.has_extras:
            incref(<PyObject*>attachment)
            extra_of(entry).attachment = <PyObject*>attachment
            extra_of(entry).weight = weight
        fill_locked(table, entry, <PyObject*>value, cost)
        if lifetime >= 0 and entry.state >= READY:
            start_lifetime_locked(table, entry, lifetime)
    claim.stored = entry.state >= READY
    try:
        write_unlock(table)
    finally:
        decref(failure)
        if entry.value != <PyObject*>value:
            dispose_unstored(table, value, attachment)
    return 0


cdef int claim_fail(Table* table, Claim* claim, object error) except -1:
    # Gives the build's exception to those who wait for it, if they are to have it.
    if not (table.shares_errors or table.policy == IDLE):
        return 0
    if not (claim.owns and isinstance(error, Exception)):
        return 0
    failure = (error, error.__traceback__, claim.batch)
    write_lock(table)
    if claim.entry.state == BUILDING:
        if table.shares_errors or claim.entry.failures:
            fail_locked(table, claim.entry, <PyObject*>failure)
        else:
            claim.entry.failures = 1
    return write_unlock(table)


cdef void fail_locked(Table* table, Entry* entry, PyObject* failure) noexcept nogil:
    unlink_locked(table, entry)
    incref(failure)
    entry.value = failure
    entry.state = FAILED


cdef int claim_retry(Table* table, Claim* claim) except -1:
    # Lets go of an entry that came to nothing. Raises the error of its build, if that is shared,
    # and was about the very keys that this caller is missing.
    cdef Claim before = claim[0]
    write_lock(table)
    failure = unlock_with_value(
        table, claim.entry.value if claim.entry.state == FAILED else NULL, None
    )
    claim_drop(table, claim)
    claim.waited, claim.has_value, claim.batch = before.waited, before.has_value, before.batch
    if failure is not None and failure[2] == claim.batch:
        raise_shared(failure)
    claim.is_impatient = before.saw_failure and failure is not None
    claim.saw_failure = before.saw_failure or failure is not None
    return 0


cdef int raise_shared(tuple failure) except -1:
    # Each waiter starts from the builder's traceback, and not from the last waiter's.
    error, traceback = failure[:2]
    raise error.with_traceback(traceback)


cdef int claim_drop(Table* table, Claim* claim) except -1:
    if claim.entry == NULL:
        return 0
    write_lock(table)
    cdef uint32_t deserted = claim_drop_locked(table, claim)
    write_unlock(table)
    if deserted != 0 and (build := build_with_id(deserted)) is not None:
        build.cancel_if_unwanted()
    return 0


cdef inline uint32_t claim_drop_locked(Table* table, Claim* claim) noexcept nogil:
    # Returns the detached build that nobody else waits for, or 0.
    cdef Entry* entry = claim.entry
    cdef uint32_t deserted = 0
    end_build_locked(table, claim, True)
    if entry.value == NULL:
        if claim.owns or entry.builder == 0:
            # The build failed, or the waiter that was woken for it has left. Whoever comes next, a
            # waiter or not, takes it over.
            if claim.owns and entry.state == BUILDING and table.policy != IDLE:
                entry.failures += 1
            if claim.owns and entry.failures & 1 == 0:
                wake_locked(table, entry)
            else:
                wake_successor_locked(table, entry)
            entry.builder = 0
        elif entry.holds == 2 and is_detached(entry.builder):
            deserted = entry.builder  # The other hold is the builder's own.
    claim_init(claim)
    drop_hold_locked(table, entry)
    return deserted
