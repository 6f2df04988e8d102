# What a Cache does to its table. An entry's attachment is its key as the user gave it, or a
# KeyOrigin with that. A value that is set needs none, unless its removal is reported.


cdef object attachment_for(Table* table, object given, Origin built):
    # `built` is the origin of a detached build, which may end on another thread than its loop's.
    if not table.reports_removals or built is None and get_running_loop() is None:
        return given
    cdef KeyOrigin origin = KeyOrigin.__new__(KeyOrigin)
    origin.key = given
    if built is None:
        origin.note_loop()
    else:
        origin.loop, origin.loop_thread = built.loop, built.loop_thread
    return origin


cdef inline object mapping_get(Table* table, object given, object default):
    cdef Key key
    cdef PyObject* value = NULL
    cdef Stripe* stripe
    cdef Entry* entry
    cdef bint settled
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        stripe = read_lock_attached(table)
        entry = probe_locked(table, &key)
        settled = entry != NULL or not key.unsure and table.status == OPENED
        settled = settled and is_current_locked(table, entry)
        if pf_likely(settled):
            value = take_locked(stripe, entry)
        pf_unlock(&stripe.lock)
        if not pf_likely(settled):
            return get_by_equality(table, &key, default)
        return py_steal(value) if pf_likely(value != NULL) else default
    finally:
        key_free(&key)


cdef object mapping_peek(Table* table, object given, object default):
    # As mapping_get, but it counts as no use.
    cdef Key key
    cdef Entry* entry
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        lock_and_find(table, &key, &entry)
        return unlock_with_value(table, NULL if entry == NULL else entry.value, default)
    finally:
        key_free(&key)


cdef inline object mapping_put(Table* table, Key* key, object given, object value, int64_t weight,
                               double lifetime, bint replaces):
    # Returns the value that the key has now. A build of the key loses to it.
    if table.reports_removals:
        given = attachment_for(table, given, None)
    cdef Entry* fresh = entry_new(table, key, BUILDING)
    cdef Entry* old
    if table.reports_removals:
        incref(<PyObject*>given)
        extra_of(fresh).attachment = <PyObject*>given
    extra_of(fresh).weight = weight
    lock_and_find_or_free(table, key, fresh, &old)
    if old != NULL:
        if not replaces and old.state >= READY:
            count_hit_locked(&table.home, old)
            note_use_locked(table, old)
            push_unlinked(&table.garbage, fresh)
            return unlock_with_value(table, old.value, None)
        unlink_for_locked(table, old, UNREPORTED if old.value == <PyObject*>value else REPLACED)
    table.home.misses += not replaces
    link_locked(table, fresh)
    fill_locked(table, fresh, <PyObject*>value, UNTIMED)
    if fresh.state >= READY:
        start_lifetime_locked(table, fresh, lifetime)
    write_unlock(table)
    return value


cdef object mapping_pop(Table* table, object given):
    # The value or ABSENT. A build of the key is called off.
    cdef Key key
    cdef Entry* entry
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        leave_expired_to_background(table)
        lock_and_find(table, &key, &entry)
        return unlock_with_removed(table, entry)[1]
    finally:
        key_free(&key)


cdef tuple mapping_pop_any(Table* table):
    leave_expired_to_background(table)
    write_lock_unexpired(table)
    require_open_locked(table)
    return unlock_with_removed(table, victim_locked(table) if table.entries > 0 else NULL)


cdef tuple unlock_with_removed(Table* table, Entry* entry):
    # Unlinks the entry, if there is one. Returns its key and its value, or else ABSENT twice.
    cdef bint had_value = entry != NULL and entry.state >= READY
    given = value = ABSENT
    if had_value:  # These drop references only to ABSENT.
        given, value = <object>key_of_stored(entry), <object>entry.value
    if entry != NULL:
        unlink_locked(table, entry)
    table.removals += 1
    write_unlock(table, INTENDED)
    return given, value


cdef object mapping_publish(Table* table, Claim* claim, object given, object value, int64_t weight,
                            double lifetime, Origin origin):
    # Returns the entry's value: this one, or one that came first.
    cdef Key key
    cdef Entry* built = claim.entry
    cdef Entry* current
    publish(table, claim, value, attachment_for(table, given, origin), weight, lifetime)
    if table.reports_removals and not claim.stored:
        # If the builder itself has stored this very object meanwhile, it has not left the cache.
        key_view(&key, parts_of(built), built.size, built.hash)
        try:
            lock_and_find(table, &key, &current)
            if current != NULL and current.value == built.value:
                built.cause = UNREPORTED
            write_unlock(table)
        finally:
            key_free(&key)
    return <object>built.value


cdef PyObject* key_of_stored(Entry* entry) noexcept nogil:
    cdef PyObject* attachment = extra_of(entry).attachment
    if entry.state < READY:
        return NULL
    return parts_of(entry)[0] if attachment == NULL else key_in(attachment)
