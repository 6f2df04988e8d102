# A Claim in an object, for a caller that has several, or whose claim has to outlive a C frame.

# What the holder of a claim is to do next.
cdef enum Next:
    AGAIN     # Nothing is decided yet.
    TAKE      # Its entry has a value. Or it has no entry, since its parent anchor is missing.
    BUILD
    WAIT
    ESTIMATE  # A pool has to know the kernel's size first.


@cython.internal
cdef class KeyClaim:
    # One caller's claim on one key. A pool's claims override the steps, to queue for room too.

    cdef TableOwner owner
    cdef Table* table
    cdef tuple parts
    cdef uint64_t hash
    cdef object parent    # The text that is its parent anchor's key, or None.
    cdef object item      # The key as the caller gave it.
    cdef Py_ssize_t slot  # Where its value goes among the caller's.
    cdef Claim claim
    cdef Waiter* waiter
    cdef bint blocks      # It is a blocking call's.
    cdef Origin origin

    def __del__(self):
        self.drop()

    def __dealloc__(self):
        if self.waiter != NULL:
            waiter_free(self.waiter)

    cdef int aim(self, Table* table, Key* key) except -1:
        self.owner = <TableOwner>table.owner
        self.table = table
        self.parts = tuple(key_parts(key))
        self.hash = key.hash
        return 0

    cdef inline void view(self, Key* key) noexcept:
        cdef PyObject* parts = <PyObject*>self.parts
        key_view(key, py_tuple_items(parts), size_of(parts), self.hash)

    cdef int advance(self, uint32_t builder) except -1:
        # A Next. If that is BUILD, the entry is now `builder`'s.
        cdef Key key, parent
        cdef bint settled
        self.view(&key)
        try:
            if self.parent is not None:
                key_of_text(&parent, self.parent)
            while not (self.claim.builds or self.claim.found):
                if self.claim.entry != NULL:
                    write_lock(self.table)
                elif not lock_and_hold(
                    self.table, &key, &self.claim, NULL if self.parent is None else &parent
                ):
                    return TAKE
                settled = settle_locked(self.table, &self.claim, builder)
                write_unlock(self.table)
                if not settled:
                    return WAIT
                if not (self.claim.builds or self.claim.found):
                    claim_retry(self.table, &self.claim)
            return BUILD if self.claim.builds else TAKE
        finally:
            key_free(&key)

    cdef bint listen(self, object wakeup) except -1:
        # Has `wakeup()` called, or its thread woken, when something changes. Returns whether to
        # wait for that: not if it has already, or if waiting would deadlock. It then builds for
        # itself.
        cdef bint waits = False
        self.prepare_to_wait(wakeup)
        write_lock(self.table)
        if builder_of_locked(self.claim.entry) != 0:
            self.waiter.held = self.claim.entry if self.blocks else NULL
            waits = start_waiting_locked(self.waiter, self.claim.entry)
            if not waits:
                start_build_locked(self.table, &self.claim)
        write_unlock(self.table)
        return waits

    cdef int prepare_to_wait(self, object wakeup) except -1:
        if self.waiter == NULL:
            self.waiter = waiter_new(self.blocks)
        if not self.blocks:
            reference = weakref.ref(wakeup)
            incref(<PyObject*>reference)
            unlist_waiter(self.waiter)
            decref(<PyObject*>pf_exchange(<void**>&self.waiter.wakeup, <PyObject*>reference))
        return 0

    cdef double deadline(self) noexcept:
        return FOREVER

    cdef int time_out(self) except -1:
        # Its deadline has come. It returns if there is one more thing to try.
        raise DeadlineExceededError("timeout: another caller is still building this key")

    cdef size_t crowd(self) noexcept:
        # The same number for waiting tasks that can poll for one another.
        return <size_t>self.table

    cdef KeyClaim detach(self):
        # A second claim on the entry, which takes over the duty to build.
        cdef KeyClaim twin = KeyClaim.__new__(KeyClaim)
        self.hand_duty_to(twin)
        if disposes(self.table) and self.table.has_extras:
            twin.origin = Origin.__new__(Origin)
            twin.origin.note_loop()
        return twin

    cdef void hand_duty_to(self, KeyClaim twin) noexcept:
        twin.owner, twin.table, twin.item = self.owner, self.table, self.item
        lock_all(self.table)
        hold_locked(self.table, self.claim.entry)
        twin.claim = self.claim
        self.claim.builds = self.claim.owns = False
        self.claim.started = 0
        unlock_all(self.table)

    cdef int note_loop(self, object loop) except -1:
        # A coroutine on this loop builds its value.
        return 0

    cdef object publish(self, object value, int64_t weight):
        # Returns the entry's value: this one, or one that came first.
        publish(self.table, &self.claim, value, self.origin, weight)
        return <object>self.claim.entry.value

    cdef int fail(self, object error) except -1:
        return claim_fail(self.table, &self.claim, error)

    cdef int release_room(self) except -1:
        # Its build may never end.
        return 0

    cdef int drop(self) except -1:
        # From any thread, and any number of times.
        cdef Claim claim
        if self.table == NULL:
            return 0
        if self.waiter != NULL:
            unlist_waiter(self.waiter)
        lock_all(self.table)
        claim = self.claim
        claim_init(&self.claim)
        self.claim.waited, self.claim.batch = claim.waited, claim.batch
        unlock_all(self.table)
        cdef void* outer = begin_awaited(NULL if self.blocks else self.table)
        try:
            return claim_drop(self.table, &claim)
        finally:
            end_awaited(outer)


cdef KeyClaim new_claim(Table* table, Key* key, object item=None, Py_ssize_t slot=0):
    # It copies the key, and holds nothing yet.
    cdef KeyClaim claim = KeyClaim.__new__(KeyClaim)
    claim.aim(table, key)
    claim.item, claim.slot = item, slot
    return claim


cdef inline object value_or_gap(PyObject* found, Table* table, Key* key, object item,
                                Py_ssize_t slot, list claims):
    # What a hit has found. Or else ABSENT, and `claims` has one more.
    if pf_likely(found != NULL):
        return py_steal(found)
    claims.append(new_claim(table, key, item, slot))
    return ABSENT


cdef int label_batch(list claims) except -1:
    # So that an error, which may quote any key of its batch, reaches only callers with those keys.
    cdef KeyClaim claim
    cdef uint64_t label = 0, hash_
    if claims and (<KeyClaim>claims[0]).table.shares_errors:
        hashes = {claim.hash for claim in claims}
        for hash_ in hashes if len(hashes) > 1 else ():
            label += raw_key(&hash_, sizeof(hash_)).hash
        for claim in claims:
            claim.claim.batch = label
    return 0


cdef list without_superseded(list own, list pending):
    # A write or a delete may have unlinked an entry since it was claimed, and then a repeat of its
    # key has claimed a new one. After two failures, repeats all claim to build. Moves such claims
    # to `pending`, to start again, and returns the rest. One is always left, so that every round
    # builds something.
    cdef KeyClaim claim
    cdef dict by_entry = {}
    for claim in own:
        if is_being_built(claim):
            by_entry.setdefault(<size_t>claim.claim.entry, claim)
    cdef list linked = list(by_entry.values()) or own[:1]
    if len(linked) < len(own):
        kept = set(linked)
        for claim in own:
            if claim not in kept:
                claim.claim.started = 0  # Its build has not failed.
                claim.drop()
                pending.append(claim)
    return linked


cdef bint is_being_built(KeyClaim claim) noexcept:
    lock_all(claim.table)
    cdef uint32_t builder = builder_of_locked(claim.claim.entry)
    unlock_all(claim.table)
    return builder != 0


cdef int break_deadlock_together(KeyClaim first, list waiting) except -1:
    # If waiting would deadlock `first`, it builds for itself. Then so do all that wait for the same
    # builder, one for each key, or else each key would be a batch of its own.
    cdef KeyClaim claim
    cdef Entry* entry
    if not first.claim.builds or first.claim.owns:
        return 0
    cdef dict by_entry = {<size_t>claim.claim.entry: claim for claim in (*waiting, first)}
    cdef list distinct = list(by_entry.values())
    lock_all(first.table)
    cdef uint32_t builder = builder_of_locked(first.claim.entry)
    for claim in distinct:
        entry = claim.claim.entry
        if builder != 0 and builder_of_locked(entry) == builder and not claim.claim.builds:
            start_build_locked(first.table, &claim.claim)
    unlock_all(first.table)
    return 0


cdef inline uint32_t builder_of_locked(Entry* entry) noexcept nogil:
    return entry.builder if entry != NULL and entry.state == BUILDING else 0


cdef int drop_all(list claims) except -1:
    # An interrupt from one disposal must not leave the others' waiters waiting.
    cdef list interrupts = []
    for claim in claims:
        try:
            (<KeyClaim>claim).drop()
        except BaseException as error:
            interrupts.append(error)
    return report(interrupts, True) if interrupts else 0
