# Writes: taking the whole lock, catching up on what came due, and disposing after the unlock.

# Why a write frees what it frees.
cdef enum Purpose:
    INCIDENTAL  # The caller is a bystander: it came for something else.
    RAISING     # The caller asked for it, and gets the first error from `dispose`.
    INTENDED    # The caller asked for it, and errors are logged.


cdef void write_lock(Table* table) noexcept nogil:
    # For attached threads. It first catches up on what came due since the last write, so the
    # caller meets no DOOMED entry, and an expired one only if that queue `is_behind`.
    lock_all(table)
    catch_up_locked(table)


cdef inline void catch_up_locked(Table* table) noexcept nogil:
    if table.doomed != NULL:
        unlink_doomed_locked(table)
    if pf_load(<void**>&table.released) != NULL:
        collect_released_locked(table)
    if next_deadline_locked(table) < INFINITY:
        expire_some_locked(table)


cdef int write_lock_unexpired(Table* table) except -1:
    # write_lock for a caller that counts or lists the entries. It removes all that have expired,
    # and lets other threads in between its steps.
    write_lock(table)
    while table.expiry.is_behind:
        expire_locked(table, 16 * EXPIRED_IN_A_STEP)
        if table.expiry.is_behind:
            write_unlock(table)
            with nogil:
                pass
            write_lock(table)
    return 0


cdef inline bint is_quiet_locked(Table* table) noexcept nogil:
    # Whether write_lock would have nothing to catch up on, nor write_unlock anything to follow up.
    return (
        table.status == OPENED and table.doomed == NULL and not table.has_follow_up
        and pf_load(<void**>&table.released) == NULL and table.expiry.next_deadline == INFINITY
    )


cdef int write_unlock(Table* table, int purpose=INCIDENTAL) except -1:
    # Disposes what the write freed. Unless RAISING, only an interrupt can come out of that.
    if not pf_likely(not table.has_follow_up):
        return unlock_and_follow_up(table, purpose)
    cdef Entry* garbage = unlock_with_garbage(table)
    return 0 if garbage == NULL else dispose_garbage(table, garbage, purpose)


cdef inline int quick_unlock(Table* table) except -1:
    # write_unlock for a hot write that links nothing, and most often frees nothing.
    if not pf_likely(table.garbage == NULL and not table.has_follow_up):
        return write_unlock(table)
    unlock_all(table)
    return 0


cdef inline Entry* unlock_with_garbage(Table* table) noexcept nogil:
    cdef Entry* garbage = table.garbage
    if garbage != NULL:
        table.garbage = NULL
        if needs_disposal(table):
            count_disposal_locked(table)
    fit_buckets_locked(table)
    unlock_all(table)
    return garbage


cdef int unlock_and_follow_up(Table* table, int purpose) except -1:
    if table.after_write != NULL:
        table.after_write(table.after_write_context)
    cdef bint has_woken = table.has_woken
    cdef double alarm = earlier_alarm_locked(table) if table.background else INFINITY
    table.has_woken = False
    table.has_follow_up = table.background or table.after_write != NULL
    cdef Entry* garbage = unlock_with_garbage(table)
    try:
        if has_woken:
            notify_woken(table)
        if alarm < INFINITY:
            set_alarm(table, alarm)
    finally:
        if garbage != NULL:
            dispose_garbage(table, garbage, purpose)
    return 0


cdef int drain(Table* table) except -1:
    write_lock(table)
    return write_unlock(table)


cdef inline int write_lock_open(Table* table) except -1:
    lock_all(table)
    catch_up_locked(table)
    return require_open_locked(table)


cdef inline int require_open_locked(Table* table) except -1:
    # If it raises, it has unlocked the table.
    return 0 if pf_likely(table.status == OPENED) else unlock_and_refuse(table)


cdef int unlock_and_refuse(Table* table) except -1:
    cdef Status status = table.status
    write_unlock(table)
    raise not_open(status)


cdef int check_open(Table* table) except -1:
    write_lock_open(table)
    return write_unlock(table)


cdef object unlock_with_value(Table* table, PyObject* value, object default):
    if value == NULL:
        write_unlock(table)
        return default
    incref(value)
    result = py_steal(value)
    write_unlock(table)
    return result


cdef int lock_and_link(Table* table, Key* key, State state, Entry** found) except -1:
    # lock_and_find, which links a new entry in the given state if there is none. Returns 1 if so.
    return lock_and_link_entry(table, key, entry_new(table, key, state), found)


cdef inline int lock_and_find_or_free(Table* table, Key* key, Entry* fresh,
                                      Entry** found) except -1:
    # lock_and_find, for a caller with an entry to link. That is freed if this raises.
    cdef bint locked = False
    try:
        lock_and_find_inline(table, key, found)
        locked = True
    finally:
        if not locked:
            entry_free(table, fresh)
    return 0


cdef int lock_and_link_entry(Table* table, Key* key, Entry* fresh, Entry** found) except -1:
    # lock_and_link with an entry that the caller made, and gives up.
    lock_and_find_or_free(table, key, fresh, found)
    if found[0] != NULL:
        push_unlinked(&table.garbage, fresh)
        return 0
    link_locked(table, fresh)
    found[0] = fresh
    return 1


cdef object table_insert(Table* table, Key* key, object value, object default):
    # Stores the value and returns `default`, unless there is one already: then it returns that.
    cdef Entry* entry
    lock_and_link(table, key, BUILDING, &entry)
    if entry.state >= READY:
        return unlock_with_value(table, entry.value, default)
    fill_locked(table, entry, <PyObject*>value, UNTIMED)
    return unlock_with_value(table, NULL, default)


cdef bint table_remove(Table* table, Key* key) except -1:
    # Also calls off a build. Returns whether there was a value.
    cdef Entry* entry
    leave_expired_to_background(table)
    lock_and_find(table, key, &entry)
    cdef bint had_value = entry != NULL and entry.state >= READY
    if entry != NULL:
        unlink_locked(table, entry)
    write_unlock(table, INTENDED)
    return had_value


cdef int64_t table_remove_by_hash(Table* table, uint64_t hash_, bint in_any_state) except -1:
    # table_remove for all keys with that hash, or with its CALL_BITS, which means a search of all.
    # Returns how many had a value.
    cdef int64_t count = 0
    cdef uint64_t bits = CALL_BITS if in_any_state else UINT64_MAX
    write_lock_open(table)
    table.removals += 1
    cdef Entry* following
    cdef Entry* entry = (
        next_entry(table, NULL) if in_any_state else first_with_hash_locked(table, hash_)
    )
    while entry != NULL:
        following = next_entry(table, entry) if in_any_state else entry.next_in_bucket
        if (entry.hash ^ hash_) & bits == 0 and not expire_if_due_locked(table, entry):
            count += entry.state >= READY
            unlink_locked(table, entry)
        entry = following
    write_unlock(table, INTENDED)
    return count


cdef int table_close(Table* table, bint raising) except -1:
    if checks_on_close:
        check_invariants(table)
    write_lock(table)
    table.status = CLOSED
    clear_locked(table)
    return write_unlock(table, RAISING if raising else INTENDED)


cdef int table_clear(Table* table) except -1:
    write_lock_open(table)
    table.removals += 1
    clear_locked(table)
    return write_unlock(table, RAISING)
