# Finding a key: under a stripe where no `==` has to run, else by way of the write lock.

cdef enum:
    # An `==` that adds a colliding key each time it runs would keep a lookup going for ever.
    MAX_COMPARE_ROUNDS = 1000


cdef inline Entry* first_with_hash_locked(Table* table, uint64_t hash_) noexcept nogil:
    cdef Entry* entry = table.buckets[hash_ >> table.shift]
    if not pf_likely(entry != NULL) and table.old_buckets != NULL:
        entry = bucket_of(table, hash_)[0]  # Only now, so that a hit pays nothing for resizes.
    while pf_likely(entry != NULL) and not pf_likely(entry.hash == hash_):
        entry = entry.next_in_bucket
    return entry


cdef inline bint has_part(Table* table, Entry* entry, Py_ssize_t i, PyObject* part) noexcept nogil:
    cdef PyObject* stored = parts_of(entry)[i]
    if pf_likely(stored == part):
        return True
    if i == 0 and table.identity_first:
        return False
    if type_of(stored) == &PyUnicode_Type and type_of(part) == &PyUnicode_Type:
        return py_same_text(stored, part)
    return match_part(stored, part, table.loose, 0) == SAME


cdef inline Entry* probe_locked(Table* table, Key* key) noexcept nogil:
    cdef Entry* entry = first_with_hash_locked(table, key.hash)
    cdef Py_ssize_t i
    if entry == NULL:
        return NULL
    if pf_likely(entry.size == key.size and entry.state != DOOMED):
        for i in range(key.size):
            if not has_part(table, entry, i, key.parts[i]):
                break
        else:
            return entry
    return probe_by_content_locked(table, entry, key)


cdef Entry* probe_by_content_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    cdef Match match
    while entry != NULL:
        match = match_entry_locked(table, entry, key)
        if match == SAME:
            return entry
        key.unsure |= match == UNSURE
        entry = entry.next_in_bucket
    return NULL


cdef inline Match match_entry_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    cdef Match match
    if entry.hash != key.hash or entry.size != key.size or entry.state == DOOMED:
        return DIFFERENT
    if table.identity_first and parts_of(entry)[0] != key.parts[0]:
        return DIFFERENT
    match = match_parts(parts_of(entry), key.parts, key.size, table.loose, 0)
    if match == UNSURE and key.compared and (
        age(table.serial, entry.serial) >= age(table.serial, key.compared_to)
    ):
        return DIFFERENT
    return match


cdef inline uint32_t age(uint32_t now, uint32_t then) noexcept nogil:
    # Right across the counter's wrap.
    return now - then


cdef inline void count_hit_locked(Stripe* stripe, Entry* entry) noexcept nogil:
    stripe.hits += 1
    cdef uint8_t merit = pf_load8(&entry.merit)
    if not pf_likely(merit & MARK):
        pf_store8(&entry.merit, merit | MARK)


cdef inline PyObject* try_hit(Table* table, Key* key) noexcept nogil:
    # A new reference to the value. NULL counts as nothing yet: the caller goes on to the write
    # lock. For attached threads, and tables without expiry.
    cdef PyObject* value = NULL
    cdef Stripe* stripe = read_lock_attached(table)
    cdef Entry* entry = probe_locked(table, key)
    if pf_likely(entry != NULL and entry.state >= READY):
        count_hit_locked(stripe, entry)
        value = entry.value
        incref(value)
    pf_unlock(&stripe.lock)
    return value


cdef inline PyObject* try_short_hit(Table* table, uint64_t hash_, uint32_t size, PyObject* a,
                                    PyObject* b, PyObject* c, PyObject* d) noexcept nogil:
    # try_hit for a key of `size` parts, up to four, which stays in registers. It looks no further
    # than the first entry with that hash.
    cdef PyObject* value = NULL
    cdef Stripe* stripe = read_lock_attached(table)
    cdef Entry* entry = first_with_hash_locked(table, hash_)
    if pf_likely(
        entry != NULL and entry.size == size and entry.state >= READY
        and has_part(table, entry, 0, a)
        and (size < 2 or has_part(table, entry, 1, b))
        and (size < 3 or has_part(table, entry, 2, c))
        and (size < 4 or has_part(table, entry, 3, d))
    ):
        count_hit_locked(stripe, entry)
        value = entry.value
        incref(value)
    pf_unlock(&stripe.lock)
    return value


cdef PyObject* try_fresh_hit(Table* table, Key* key) noexcept nogil:
    # try_hit for a table whose entries expire.
    cdef PyObject* value = NULL
    cdef Stripe* stripe = read_lock_attached(table)
    cdef Entry* entry = probe_locked(table, key)
    if entry != NULL and entry.state >= READY and is_current_locked(table, entry):
        count_hit_locked(stripe, entry)
        value = entry.value
        incref(value)
    pf_unlock(&stripe.lock)
    return value


cdef inline void copy_likeliest_key_locked(Table* table, Key* key, Key* stored) noexcept nogil:
    # For a key whose probe was unsure: the first stored key with its hash, or else an empty one.
    cdef Entry* entry = first_with_hash_locked(table, key.hash)
    cdef Py_ssize_t i
    key_init(stored)
    if entry != NULL and entry.size == key.size and key.size <= INLINE_PARTS:
        stored.hash, stored.size, stored.owns = key.hash, key.size, True
        for i in range(key.size):
            stored.parts[i] = parts_of(entry)[i]
            incref(stored.parts[i])


cdef PyObject* try_equal_hit(Table* table, Key* key) except? NULL:
    # try_fresh_hit for a key whose probe was unsure. It runs one `==`, and takes no write lock.
    cdef Key stored
    cdef Stripe* stripe = read_lock_attached(table)
    copy_likeliest_key_locked(table, key, &stored)
    pf_unlock(&stripe.lock)
    try:
        if stored.size > 0 and parts_equal(stored.parts, key.parts, key.size, table.loose):
            return try_fresh_hit(table, &stored)
        return NULL
    finally:
        key_free(&stored)


cdef int lock_and_find(Table* table, Key* key, Entry** found) except -1:
    # Returns with the write lock held, or raises without it.
    return lock_and_find_inline(table, key, found)


cdef inline int lock_and_find_inline(Table* table, Key* key, Entry** found) except -1:
    cdef int rounds = 0
    while True:
        write_lock_open(table)
        key.unsure = False
        found[0] = probe_locked(table, key)
        if found[0] != NULL and expire_if_due_locked(table, found[0]):
            found[0] = NULL
            return 0
        if pf_likely(found[0] != NULL or not key.unsure) or rounds == MAX_COMPARE_ROUNDS:
            return 0
        unlock_and_compare(table, key)
        rounds += 1


cdef int unlock_and_compare(Table* table, Key* key) except -1:
    # Runs `==` on the stored keys that may be equal. If one is, the key takes over its parts, so
    # that the next probe finds it by identity.
    cdef Key stored
    cdef Py_ssize_t size = key.size, start = 0, i
    cdef uint64_t hash_ = key.hash
    cdef bint copied = copy_unsure_keys_locked(table, key, &stored)
    key.compared = True
    key.compared_to = table.serial
    try:
        write_unlock(table)
        if not copied:
            raise MemoryError
        while start < stored.size:
            if parts_equal(stored.parts + start, key.parts, size, table.loose):
                key_free(key)
                key_init(key)
                key_own(key)
                key.hash = hash_
                for i in range(start, start + size):
                    key_append(key, stored.parts[i])
                break
            start += size
    finally:
        key_free(&stored)
    return 0


cdef bint copy_unsure_keys_locked(Table* table, Key* key, Key* copies) noexcept nogil:
    cdef Entry* entry = bucket_of(table, key.hash)[0]
    key_init(copies)
    key_own(copies)
    while entry != NULL:
        if match_entry_locked(table, entry, key) == UNSURE and not copy_parts(entry, copies):
            return False
        entry = entry.next_in_bucket
    return True


cdef bint copy_parts(Entry* entry, Key* copies) noexcept nogil:
    # Returns False for want of memory.
    cdef uint32_t i
    for i in range(entry.size):
        if copies.size == copies.room and not key_grow(copies):
            return False
        incref(parts_of(entry)[i])
        copies.parts[copies.size] = parts_of(entry)[i]
        copies.size += 1
    return True


cdef object table_get(Table* table, Key* key, object default):
    # The whole lookup, counted as a hit or a miss.
    cdef PyObject* value = NULL
    cdef Stripe* stripe = read_lock_attached(table)
    cdef Entry* entry = probe_locked(table, key)
    cdef bint settled = table.status == OPENED and (entry != NULL or not key.unsure)
    if settled:
        value = take_locked(stripe, entry)
    pf_unlock(&stripe.lock)
    if settled:
        return default if value == NULL else py_steal(value)
    return get_by_equality(table, key, default)


cdef inline PyObject* take_locked(Stripe* stripe, Entry* entry) noexcept nogil:
    if entry == NULL or entry.state < READY:
        stripe.misses += 1
        return NULL
    count_hit_locked(stripe, entry)
    incref(entry.value)
    return entry.value


cdef object get_by_equality(Table* table, Key* key, object default):
    cdef Entry* entry
    lock_and_find(table, key, &entry)
    if entry == NULL or entry.state < READY:
        table.home.misses += 1
        return unlock_with_value(table, NULL, default)
    count_hit_locked(&table.home, entry)
    note_use_locked(table, entry)
    if table.policy == LRU:
        touch_locked(table, entry)
    return unlock_with_value(table, entry.value, default)
