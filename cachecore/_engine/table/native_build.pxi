# Build once in a native table. It takes the steps of build.pxi, with codes in place of exceptions.

# The same as in the public declarations, which this layer is below.
cdef enum:
    NATIVE_CLOSED = -1
    NATIVE_NO_MEMORY = -2

cdef struct NativeBuilt:
    void* pointer
    size_t bytes
    void (*destroy)(void*) noexcept nogil

ctypedef int (*NativeBuilder)(const void*, size_t, void*, NativeBuilt*) noexcept nogil

cdef struct NativeWaiter:
    Waiter waiter
    pf_event event


cdef int native_find_or_build(Table* table, RawKey key, NativeBuilder build, void* argument,
                              void** result) noexcept nogil:
    # What follows a miss. Gives 0 and a pin, or a code and NULL. It writes `result` last, since a
    # builder or destructor may use the same variable for a lookup of its own.
    cdef void* pin = NULL
    cdef NativeBuilt built = NativeBuilt(NULL, 0, NULL)
    cdef Claim claim
    cdef bint lost = False
    claim_init(&claim)
    cdef int code = native_lock_and_claim(table, &key, &claim)
    if claim.builds:
        prefetch_admission_locked(table, claim.entry)
        native_unlock(table)
        code = build(key.data, key.size, argument, &built)
        native_lock(table)
        if code == 0 and claim.entry.value == NULL:
            pin = native_publish_locked(table, &claim, &built)
        elif code == 0:  # An overlapping build came first.
            end_build_locked(table, &claim, False)
            lost = built.pointer != pointer_of(claim.entry)
    if code == 0 and pin == NULL:
        pin = pin_by_count(claim.entry)
    if claim.entry != NULL:
        claim_drop_locked(table, &claim)
    native_unlock(table)
    if lost and built.destroy != NULL:
        built.destroy(built.pointer)
    result[0] = pin
    return code


cdef inline int native_lock_and_claim(Table* table, RawKey* key, Claim* claim) noexcept nogil:
    # Returns with the lock held. Unless it gives a code, the claim builds or has found a value.
    cdef Entry* fresh
    cdef bint waited
    cdef int code = 0
    cdef uint32_t thread = pf_thread_serial()
    while True:
        fresh = native_entry_new(key)
        native_lock(table)
        claim.entry = probe_raw_locked(table, key)
        if claim.entry == NULL and fresh != NULL and table.status == OPENED:
            link_unnumbered_locked(table, fresh)
            claim.entry = fresh
        elif fresh != NULL:
            push_native(&table.garbage, fresh)
        if claim.entry == NULL:
            return NATIVE_NO_MEMORY if table.status == OPENED else NATIVE_CLOSED
        join_entry_locked(table, claim, claim.entry)
        if not settle_locked(table, claim, thread):
            code = native_await_build_locked(table, claim)
        if code != 0 or claim.builds or claim.found:
            return code
        waited = claim.waited
        claim_drop_locked(table, claim)
        claim.waited = waited
        native_unlock(table)


cdef int native_await_build_locked(Table* table, Claim* claim) noexcept nogil:
    # Unlocks the table while it sleeps. Returns 0 once the claim is settled.
    cdef NativeWaiter* own = <NativeWaiter*>calloc(1, sizeof(NativeWaiter))
    if own == NULL or not pf_event_init(&own.event):
        free(own)
        return NATIVE_NO_MEMORY
    own.waiter.thread = pf_thread_serial()
    own.waiter.held = claim.entry
    own.waiter.event = &own.event
    while not settle_or_wait_locked(table, claim, &own.waiter):
        native_unlock(table)
        # Nothing announces that the interpreter is ending, which may stop the builder for good.
        pf_event_wait(&own.event, poll_interval())
        native_lock(table)
    unlist_waiter(&own.waiter)
    pf_event_free(&own.event)
    free(own)
    return 0


cdef inline void* native_publish_locked(Table* table, Claim* claim,
                                        NativeBuilt* built) noexcept nogil:
    # Returns the builder's pin.
    cdef Entry* entry = claim.entry
    cdef void* value = <void*>&null_pointer if built.pointer == NULL else built.pointer
    cdef int64_t weight = <int64_t>min(<uint64_t>built.bytes, <uint64_t>MAX_WEIGHT)
    cdef int cost = end_build_locked(table, claim, False)
    native_extra_of(entry)[0] = NativeExtra(built.destroy, weight)
    entry.pins += 1  # Nobody else can pin it yet, and an atomic add would stall under the lock.
    set_value_locked(table, entry, <PyObject*>value, cost)
    prefetch_next_victims_locked(table)
    return tagged(entry)
