# A native table: its keys are bytes, its values are pointers, and any thread may write to it.
#
# A writer takes only the home stripe, so readers go on meanwhile; only resizing stops them. They
# may be passing through an entry as it is unlinked, so it keeps its `next_in_bucket`, and is
# freed only after a *grace period*: each stripe has been seen unlocked since.
#
# An entry that readers have `found` may be pinned in a stripe's slot, or be about to be. It needs a
# grace period before its pins can be counted. The others, which are most of those evicted, don't.

cdef enum:
    DEAD_BYTES = 512  # How much memory may wait in a stripe, to share one grace period.

# An entry's `value` is the user's pointer, or in place of NULL the address of this.
cdef char null_pointer

# Threads without the GIL go on during a fork, so that waits until they have left these tables.
cdef struct NativeTables:
    uint32_t lock
    Link tables  # Of each one's `among_native`.

cdef NativeTables native_tables
list_init(&native_tables.tables)


cdef inline void* pointer_of(Entry* entry) noexcept nogil:
    return NULL if entry.value == <PyObject*>&null_pointer else entry.value


cdef inline char* raw_bytes_of(Entry* entry) noexcept nogil:
    return <char*>(entry + 1)


cdef inline size_t native_entry_bytes(size_t key_size) noexcept nogil:
    return sizeof(NativeExtra) + sizeof(Entry) + key_size


cdef inline Entry* native_entry_new(RawKey* key) noexcept nogil:
    cdef NativeExtra* extra = <NativeExtra*>malloc(native_entry_bytes(key.size))
    if extra == NULL:
        return NULL
    cdef Entry* entry = <Entry*>(extra + 1)
    extra[0] = NativeExtra(NULL, 0)
    entry_init(entry, key.hash, key.size, BUILDING)
    if key.size > 0:
        memcpy(raw_bytes_of(entry), key.data, key.size)
    return entry


cdef void native_entry_destroy(Table* table, Entry* entry) noexcept nogil:
    # Its last pin has gone. No lock is held.
    cdef NativeExtra* extra = native_extra_of(entry)
    cdef Entry* dead = NULL
    if extra.destroy != NULL and entry.generation == <uint16_t>pf_generation:
        extra.destroy(pointer_of(entry))
    cdef Stripe* stripe = read_lock(table)
    push_native(&stripe.dead, entry)
    stripe.dead_bytes += native_entry_bytes(entry.size)
    if stripe.dead_bytes > DEAD_BYTES:
        dead, stripe.dead, stripe.dead_bytes = stripe.dead, NULL, 0
    pf_unlock(&stripe.lock)
    if dead != NULL:
        await_grace_period(table)
        free_native_entries(dead)


cdef inline void push_native(Entry** stack, Entry* entry) noexcept nogil:
    # Not push_unlinked, which would overwrite `next_in_bucket`.
    entry.link.next = <Link*>stack[0]
    pf_store(<void**>stack, entry)


cdef void free_native_entries(Entry* following) noexcept nogil:
    cdef Entry* entry
    while following != NULL:
        entry, following = following, <Entry*>following.link.next
        free(native_extra_of(entry))


cdef inline void await_grace_period(Table* table) noexcept nogil:
    cdef Stripe* stripe = <Stripe*>pf_load(<void**>&table.home.next)
    while stripe != NULL:
        pf_await_unlock(&stripe.lock)
        stripe = stripe.next


cdef inline Entry* probe_raw_locked(Table* table, RawKey* key) noexcept nogil:
    # Under a reader's stripe, the entry may have just been unlinked. The loads are in order, so
    # that a writer that has seen the stripe unlocked knows that we see its unlinking.
    cdef Entry* entry = <Entry*>pf_load_in_order(<void**>bucket_of(table, key.hash))
    while pf_likely(entry != NULL) and not pf_likely(
        entry.hash == key.hash and raw_key_is(key, raw_bytes_of(entry), entry.size)
    ):
        entry = <Entry*>pf_load_in_order(<void**>&entry.next_in_bucket)
    return entry


cdef inline bint may_pin_locked(Entry* entry) noexcept nogil:
    if not pf_likely(pf_load32_in_order(&entry.found)):
        # Either we see that it has been unlinked, or its writer sees this.
        pf_store32(&entry.found, True)
        pf_fence()
    return pf_load8_in_order(&entry.state) >= READY


cdef inline void* try_native_hit(Table* table, RawKey* key, bint counts_miss) noexcept nogil:
    # A pin, or NULL.
    cdef void* pin = NULL
    cdef Stripe* stripe = read_lock(table)
    cdef Entry* entry = probe_raw_locked(table, key)
    if pf_likely(entry != NULL and may_pin_locked(entry)):
        count_hit_locked(stripe, entry)
        pin = pin_locked(stripe, entry)
    elif counts_miss:
        stripe.misses += 1
    pf_unlock(&stripe.lock)
    return pin


cdef inline void native_unpin(Table* table, void* pin) noexcept nogil:
    cdef Entry* entry = drop_pin(pin)
    if not pf_likely(entry == NULL):
        native_entry_destroy(table, entry)


cdef inline void native_lock(Table* table) noexcept nogil:
    pf_lock(&table.home.lock)


cdef inline void native_unlock(Table* table) noexcept nogil:
    # Destroys what the write freed.
    cdef Entry* garbage = table.garbage
    if not pf_likely(buckets_fit(table)):
        lock_stripes_locked(table)
        resize_locked(table)
        unlock_stripes_locked(table)
    if garbage != NULL:
        table.garbage = NULL
    pf_unlock(&table.home.lock)
    if garbage != NULL:
        release_native_garbage(table, garbage)


cdef void release_native_garbage(Table* table, Entry* garbage) noexcept nogil:
    # Drops the pins that these entries had for being linked.
    cdef Entry* entry
    cdef Entry* unpinned = NULL
    cdef bint waited = False
    pf_fence()  # Either a reader finds them gone, or we find its traces.
    while garbage != NULL:
        entry, garbage = garbage, <Entry*>garbage.link.next
        if pf_load32(&entry.found):
            if not waited:
                await_grace_period(table)
                waited = True
            count_slot_pins(<Stripe*>pf_load(<void**>&table.home.next), entry, add_pins)
        if drop_link_pin(entry):
            push_native(&unpinned, entry)
    while unpinned != NULL:
        entry, unpinned = unpinned, <Entry*>unpinned.link.next
        native_entry_destroy(table, entry)


cdef bint native_remove(Table* table, RawKey* key) noexcept nogil:
    # Also calls off a build. Returns whether there was a value.
    native_lock(table)
    cdef Entry* entry = probe_raw_locked(table, key)
    cdef bint had_value = entry != NULL and entry.state >= READY
    if entry != NULL:
        unlink_locked(table, entry)
    native_unlock(table)
    return had_value


cdef void make_table_native(Table* table) noexcept nogil:
    cdef int i
    table.is_native = table.used_without_gil = True
    # A reader that can't have a stripe uses the home stripe, whose slots nobody looks through.
    for i in range(PIN_SLOTS):
        table.home.slots[i] = table
    pf_lock(&native_tables.lock)
    list_append(&native_tables.tables, &table.among_native)
    pf_unlock(&native_tables.lock)


cdef void forget_native_table(Table* table) noexcept nogil:
    cdef Stripe* stripe = &table.home
    while stripe != NULL:
        free_native_entries(stripe.dead)
        stripe = stripe.next
    pf_lock(&native_tables.lock)
    list_remove(&table.among_native)
    pf_unlock(&native_tables.lock)


cdef void lock_for_fork() noexcept nogil:
    pf_lock(&native_tables.lock)
    cdef Link* link = native_tables.tables.next
    while link != &native_tables.tables:
        pf_lock(&(<Table*>link).home.lock)
        link = link.next
    pf_lock(&graph.lock)


cdef void unlock_after_fork() noexcept nogil:
    # In the parent. To the child, they read as free.
    pf_unlock(&graph.lock)
    cdef Link* link = native_tables.tables.next
    while link != &native_tables.tables:
        pf_unlock(&(<Table*>link).home.lock)
        link = link.next
    pf_unlock(&native_tables.lock)


if pf_around_forks(lock_for_fork, unlock_after_fork) != 0:
    raise MemoryError
