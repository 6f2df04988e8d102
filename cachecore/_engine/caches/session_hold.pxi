# Holds on a session that end by themselves: with a `with` block, or when nobody renews them.

@cython.final
@cython.internal
cdef class SessionHold:
    # Compiled, because an interrupt can come between any two lines of Python, and lose a hold.
    cdef OpSegment segment
    cdef str handle
    cdef Py_ssize_t entered

    @cython.binding(False)
    def __enter__(self):
        self.segment.add_hold(self.handle)
        with cython.critical_section(self):
            self.entered += 1

    @cython.binding(False)
    def __exit__(self, _kind, _error, _traceback, /):
        self.leave()

    def __call__(self, function):
        @functools.wraps(function)
        def holding(*args, **kwargs):
            with self:
                return function(*args, **kwargs)

        return holding

    def __del__(self):
        # The interpreter itself may skip `__exit__`, if an interrupt comes just before the call.
        while self.entered > 0:
            self.leave()

    cdef int leave(self) except -1:
        cdef bint was_entered
        with cython.critical_section(self):
            was_entered = self.entered > 0
            self.entered -= was_entered
        if was_entered:
            self.segment.remove_hold(self.handle)
        return 0


@cython.final
@cython.internal
cdef class LapsingHold:
    # The value of an entry that expires, in a segment's second table. Disposing it ends the hold.
    cdef TableOwner sessions
    cdef str handle
    cdef uint32_t serial  # The session's. A later one of the same name is not the one it held.

    cdef Entry* lock_and_find_session(self) except? NULL:
        cdef Key key
        key_of_text(&key, self.handle)
        write_lock(&self.sessions.table)
        cdef Entry* session = probe_locked(&self.sessions.table, &key)
        return session if session != NULL and session.serial == self.serial else NULL

    def end(self):
        cdef Entry* session = self.lock_and_find_session()
        if session != NULL:
            drop_hold_locked(&self.sessions.table, session)
        write_unlock(&self.sessions.table)


cdef TableOwner new_lapse_table(bint background):
    cdef TableOwner owner = TableOwner.__new__(TableOwner)
    owner.table.has_extras = owner.table.disposes_inherited = True
    table_open(&owner.table, LapsingHold.end, None, None, None)
    if background:
        use_background(&owner.table)
    return owner


cdef int keep_session_alive(OpSegment segment, Table* lapses, str handle,
                            double seconds) except -1:
    # The new hold is taken before the old one ends, so renewing never lets the session go.
    cdef Key key
    cdef Entry* entry
    cdef Entry* old
    cdef LapsingHold hold = LapsingHold.__new__(LapsingHold)
    hold.sessions, hold.handle = segment.owner, handle
    key_of_text(&key, handle)
    hold.serial = hold_session(segment.table, handle)
    try:
        entry = entry_new(lapses, &key, BUILDING)
    except BaseException:
        hold.end()
        raise
    write_lock(lapses)
    old = probe_locked(lapses, &key)
    if old != NULL:
        unlink_locked(lapses, old)
    link_locked(lapses, entry)
    fill_locked(lapses, entry, <PyObject*>hold, UNTIMED)
    start_expiry_locked(lapses, entry, seconds)
    return write_unlock(lapses, INTENDED)


cdef bint has_lapsed(Table* lapses) noexcept nogil:
    cdef Stripe* stripe = read_lock_attached(lapses)
    cdef bint is_current = is_current_locked(lapses, NULL)
    pf_unlock(&stripe.lock)
    return not is_current
