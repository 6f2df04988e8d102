# A function with a store or the options of a service is run by a Job, in cachecore/_memoize/job.py.
# For each result that gives an Outcome, which says on what terms to keep it.


@cython.final
cdef class Watch:
    """What a result depends on. It is made before the result is built or read.

    `check()` is for what guards can't tell, and `needs` is what a tracked caller is to absorb.
    Unless it `is_binding`, only such callers look at it.
    """

    cdef readonly tuple guards, topics
    cdef public object check, needs
    cdef public double expires  # By the wall clock.
    cdef Notices notices
    cdef uint32_t stamp
    cdef bint is_binding

    def __cinit__(self, tuple guards not None, bint is_binding, Notices notices=None,
                  tuple topics not None=()):
        self.guards, self.is_binding, self.expires = guards, is_binding, INFINITY
        self.notices, self.topics = notices, topics
        self.stamp = 0 if notices is None else stamp_of(notices, topics)

    cpdef bint is_invalidated(self) except -1:
        return self.notices is not None and not (
            are_current(self.notices) and stamp_of(self.notices, self.topics) == self.stamp
        )

    cdef inline bint holds(self) except -1:
        return (
            not self.is_invalidated()
            and (self.expires == INFINITY or wall_clock() < self.expires)
            and all_hold(self.guards)
            and (self.check is None or bool(self.check()))
        )


cpdef enum Source:
    BUILT
    FROM_STORE
    STALE      # An old result, in place of an error.
    REFRESHED


@cython.final
cdef class Outcome:
    """A result. With a `reason` it isn't kept, and only if it `is_shared` do waiters get it.

    Times are seconds from when it is made. A `lifetime` below 0 is the table's own.
    """

    cdef public object result
    cdef public Watch watch
    cdef public Source source
    cdef public str reason
    cdef public bint is_shared
    cdef public double lifetime, refresh_after, stale_after, seconds_saved
    cdef public int tries  # To refresh it.
    cdef double made_at, next_try
    cdef uint32_t generation

    def __cinit__(self, result, Watch watch=None, Source source=BUILT):
        self.result, self.watch, self.source = result, watch, source
        self.lifetime, self.refresh_after, self.stale_after = -1, INFINITY, INFINITY
        self.made_at = expiry_clock()

    cpdef bint take_turn(self) noexcept:
        """Whether the caller is the one to start a refresh. One from before a fork never ends."""
        cdef double now = expiry_clock()
        cdef bint is_free
        with cython.critical_section(self):
            is_free = now >= self.next_try or self.generation != pf_generation
            if is_free:
                self.next_try, self.generation = INFINITY, pf_generation
        return is_free

    def try_again_after(self, double seconds):
        """Ends a refresh."""
        cdef double now = expiry_clock()
        with cython.critical_section(self):
            self.next_try = now + seconds


cdef inline object result_in(object built):
    return (<Outcome>built).result if type(built) is Outcome else built


cdef inline Outcome outcome_of(object stored):
    return <Outcome>(<Stored>stored).outcome if type(stored) is Stored else None


cdef object with_terms(object stored, object built):
    # What to keep for an Outcome whose result has been protected. For a bare result, `stored`.
    cdef Stored kept
    if pf_likely(type(built) is not Outcome) or type(stored) is Unstored:
        return stored
    cdef Outcome outcome = <Outcome>built
    if outcome.reason is not None and not outcome.is_shared:
        return Unstored(outcome.reason)
    kept = stored if type(stored) is Stored else new_stored(stored, None)
    if kept is not stored and numpy_in_use() and np_is_plain_array(stored):
        kept.arrays, kept.has_conditions = [stored], True
    kept.outcome, outcome.result = outcome, None
    kept.has_conditions |= outcome.watch is not None and outcome.watch.is_binding
    if min(outcome.refresh_after, outcome.stale_after) < INFINITY:
        kept.due = (
            outcome.made_at + min(outcome.refresh_after, outcome.stale_after) - COARSE_CLOCK_LAG
        )
    return kept


cdef int count_outcome(Table* table, object built) except -1:
    # Its claim has counted a miss.
    if pf_likely(type(built) is not Outcome) or (<Outcome>built).source == BUILT:
        return 0
    cdef Source source = (<Outcome>built).source
    cdef double saved = (<Outcome>built).seconds_saved
    lock_all(table)
    table.home.misses -= 1
    table.home.hits += source != REFRESHED
    table.totals.store_hits += source == FROM_STORE
    table.totals.stale_hits += source == STALE
    table.totals.build_failures += source == STALE
    table.totals.seconds_saved += saved
    unlock_all(table)
    return 0


cdef object publish_result(Table* table, Claim* claim, object stored, int64_t weight):
    # Returns what the builder is to have. Of two builds that overlapped, the first is kept.
    cdef Outcome outcome = outcome_of(stored)
    cdef double lifetime = -1
    if outcome is not None and outcome.reason is not None:
        publish_to_waiters(table, claim, stored, outcome.source != STALE)
        return stored
    if outcome is not None:
        replace_old_result(table, claim.entry)
        if outcome.lifetime >= 0:  # It may have waited for the rest of its batch, or for its store.
            lifetime = max(0.0, outcome.lifetime - (expiry_clock() - outcome.made_at))
    publish(table, claim, stored, None, weight, lifetime)
    first = <object>claim.entry.value
    return first if pf_likely(first is stored) or outcome is None and is_servable(first) else stored


cdef int publish_to_waiters(Table* table, Claim* claim, object stored, bint counts) except -1:
    write_lock(table)
    end_build_locked(table, claim, False)
    table.totals.uncached += counts
    if claim.entry.state == BUILDING:
        unlink_locked(table, claim.entry)
        fill_locked(table, claim.entry, <PyObject*>stored, UNTIMED)
        pf_store8(&claim.entry.state, ENDED)
    return write_unlock(table)


cdef int replace_old_result(Table* table, Entry* built) except -1:
    # A result's replacement is built under its key plus RENEWAL, so that the old one can be served
    # meanwhile, and an invalidation ends both. Now it takes over the key itself.
    cdef Entry* entry
    cdef Entry* following
    cdef bint is_renewal
    write_lock(table)
    is_renewal = built.state == BUILDING and ends_in_renewal(parts_of(built), built.size)
    if is_renewal:
        built.size -= 1
        entry = first_with_hash_locked(table, built.hash)
        while entry != NULL:
            following = entry.next_in_bucket
            if entry != built and entry.hash == built.hash and entry.size == built.size and (
                match_parts(parts_of(entry), parts_of(built), built.size, False, 0) != DIFFERENT
            ):
                unlink_locked(table, entry)
            entry = following
    try:
        return write_unlock(table)
    finally:
        if is_renewal:
            decref(<PyObject*>RENEWAL)


cdef inline bint ends_in_renewal(PyObject** parts, Py_ssize_t size) noexcept:
    return size > 0 and parts[size - 1] == <PyObject*>RENEWAL
