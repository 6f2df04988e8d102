# A reader-writer lock, striped by thread: a hit writes only its own thread's stripe.

cdef Stripe* add_stripe(Table* table, uint32_t index) noexcept nogil:
    cdef Stripe* stripe
    pf_lock(&table.home.lock)
    stripe = table.stripes[index]
    if stripe == NULL:
        stripe = <Stripe*>calloc(1, sizeof(Stripe))
        if stripe == NULL:
            stripe = &table.home
        else:
            # Writers learn of it before readers do, so a fork between the two is harmless.
            stripe.next = table.home.next
            pf_store(<void**>&table.home.next, stripe)
            pf_store(<void**>&table.stripes[index], stripe)
    pf_unlock(&table.home.lock)
    return stripe


cdef inline Stripe* read_lock(Table* table) noexcept nogil:
    cdef uint32_t index = pf_thread_serial() % <uint32_t>STRIPES
    cdef Stripe* stripe = <Stripe*>pf_load(<void**>&table.stripes[index])
    if not pf_likely(stripe != NULL):
        stripe = add_stripe(table, index)
    pf_lock(&stripe.lock)
    return stripe


cdef inline Stripe* read_lock_attached(Table* table) noexcept nogil:
    if PY_FREE_THREADED:
        return read_lock(table)
    # Threads that take turns with the GIL can share a stripe.
    pf_lock(&table.home.lock)
    return &table.home


cdef inline void lock_all(Table* table) noexcept nogil:
    pf_lock(&table.home.lock)
    cdef Stripe* stripe = table.home.next
    while stripe != NULL:
        pf_lock(&stripe.lock)
        stripe = stripe.next


cdef void unlock_all(Table* table) noexcept nogil:
    cdef Stripe* stripe = table.home.next
    while stripe != NULL:
        pf_unlock(&stripe.lock)
        stripe = stripe.next
    pf_unlock(&table.home.lock)


cdef void write_lock(Table* table) noexcept nogil:
    # For attached threads. It first catches up on what came due since the last write, so the
    # caller meets no DOOMED or expired entry.
    lock_all(table)
    if table.doomed != NULL:
        unlink_doomed_locked(table)
    if pf_load(<void**>&table.released) != NULL:
        collect_released_locked(table)
    if not list_is_empty(&table.expiring):
        expire_locked(table)


cdef int write_unlock(Table* table, bint raising=False) except -1:
    # Disposes what the write freed. Unless `raising`, only an interrupt can come out of that.
    cdef Entry* garbage = table.garbage
    table.garbage = NULL
    if not pf_likely(buckets_fit(table)):
        resize_locked(table)
    unlock_all(table)
    return 0 if garbage == NULL else dispose_garbage(table, garbage, raising)


cdef int drain(Table* table) except -1:
    write_lock(table)
    return write_unlock(table)
