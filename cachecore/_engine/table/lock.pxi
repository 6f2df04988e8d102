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
    lock_home(table)
    return &table.home


cdef inline void lock_home(Table* table) noexcept nogil:
    # No holder lets go of the GIL, so that is lock enough if all users need it. Unlocking a word
    # that nobody ever locks does no harm.
    if PY_FREE_THREADED or not pf_likely(not table.used_without_gil):
        pf_lock(&table.home.lock)


cdef inline void lock_all(Table* table) noexcept nogil:
    lock_home(table)
    lock_stripes_locked(table)


cdef inline void unlock_all(Table* table) noexcept nogil:
    unlock_stripes_locked(table)
    pf_unlock(&table.home.lock)


cdef inline void lock_stripes_locked(Table* table) noexcept nogil:
    # The caller has the home stripe, and takes the others.
    cdef Stripe* stripe = table.home.next
    while stripe != NULL:
        pf_lock(&stripe.lock)
        stripe = stripe.next


cdef inline void unlock_stripes_locked(Table* table) noexcept nogil:
    cdef Stripe* stripe = table.home.next
    while stripe != NULL:
        pf_unlock(&stripe.lock)
        stripe = stripe.next
