# A native table: its keys are bytes, its values are pointers, and any thread may write to it.
#
# A writer takes only the home stripe, so readers go on meanwhile. They may be passing through an
# entry as it is unlinked. So it keeps its `next_in_bucket` and the pin that it had for being linked,
# until the writer has unlocked and has seen each stripe free once. From then on no reader has it,
# except by a pin. Only resizing stops the readers.

# Follows the Entry, and is followed by the key's bytes. The entry's `value` points to it.
cdef struct NativeValue:
    void* pointer
    void (*destroy)(void*) noexcept nogil

# Threads without the GIL go on during a fork, so that waits until they have left these tables.
cdef struct NativeTables:
    uint32_t lock
    Link tables  # Of each one's `among_native`.

cdef NativeTables native_tables
list_init(&native_tables.tables)


cdef inline NativeValue* native_value_of(Entry* entry) noexcept nogil:
    return <NativeValue*>(entry + 1)


cdef inline char* raw_bytes_of(Entry* entry) noexcept nogil:
    return <char*>(native_value_of(entry) + 1)


cdef inline Entry* native_entry_new(Table* table, RawKey* key) noexcept nogil:
    cdef void* memory = malloc(entry_bytes(table, 0) + sizeof(NativeValue) + key.size)
    if memory == NULL:
        return NULL
    cdef Entry* entry = entry_init(table, memory, key.hash, key.size, BUILDING)
    if key.size > 0:
        memcpy(raw_bytes_of(entry), key.data, key.size)
    return entry


cdef void native_entry_free(Entry* entry) noexcept nogil:
    # No lock is held. The destructor may use the table, or free it.
    cdef NativeValue value = NativeValue(NULL, NULL)
    if entry.value != NULL and entry.generation == <uint16_t>pf_generation:
        value = native_value_of(entry)[0]
    free(extra_of(entry))
    if value.destroy != NULL:
        value.destroy(value.pointer)


cdef inline Entry* probe_raw_locked(Table* table, RawKey* key) noexcept nogil:
    # Under a reader's stripe, the entry may have just been unlinked.
    cdef Entry* entry = <Entry*>pf_load(<void**>bucket_of(table, key.hash))
    while pf_likely(entry != NULL) and not pf_likely(
        entry.hash == key.hash and raw_key_is(key, raw_bytes_of(entry), entry.size)
    ):
        entry = <Entry*>pf_load(<void**>&entry.next_in_bucket)
    return entry


cdef inline void* try_native_hit(Table* table, RawKey* key, bint counts_miss) noexcept nogil:
    # A pin, or NULL.
    cdef void* pin = NULL
    cdef Stripe* stripe = read_lock(table)
    cdef Entry* entry = probe_raw_locked(table, key)
    if pf_likely(entry != NULL and pf_load8(&entry.state) >= READY):
        count_hit_locked(stripe, entry)
        pin = pin_locked(stripe, entry)
    elif counts_miss:
        stripe.misses += 1
    pf_unlock(&stripe.lock)
    return pin


cdef inline void native_unpin(void* pin) noexcept nogil:
    cdef Entry* entry = drop_pin(pin)
    if not pf_likely(entry == NULL):
        native_entry_free(entry)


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


cdef inline void push_native_garbage_locked(Table* table, Entry* entry) noexcept nogil:
    entry.link.next = <Link*>table.garbage
    table.garbage = entry


cdef void release_native_garbage(Table* table, Entry* garbage) noexcept nogil:
    cdef Entry* entry
    cdef Entry* in_order = NULL
    # Either a reader finds the entries gone, or we find its stripe locked.
    pf_fence()
    cdef Stripe* stripe = <Stripe*>pf_load(<void**>&table.home.next)
    while stripe != NULL:
        pf_await_unlock(&stripe.lock)
        entry = garbage
        while entry != NULL:
            count_pins_in(stripe, entry)
            entry = <Entry*>entry.link.next
        stripe = stripe.next
    while garbage != NULL:
        entry, garbage = garbage, <Entry*>garbage.link.next
        if drop_link_pin(entry):
            push_unlinked(&in_order, entry)
    while in_order != NULL:
        entry, in_order = in_order, in_order.next_unlinked
        native_entry_free(entry)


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
    table.is_native = table.has_extras = True
    # A reader that can't have a stripe uses the home stripe, whose slots nobody looks through.
    for i in range(PIN_SLOTS):
        table.home.slots[i] = table
    pf_lock(&native_tables.lock)
    list_append(&native_tables.tables, &table.among_native)
    pf_unlock(&native_tables.lock)


cdef void forget_native_table(Table* table) noexcept nogil:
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
