# A session is an anchor with the key (handle), and a kernel an entry with the key (handle, name)
# on that anchor's list. A hit probes once and never looks at the session.


cdef class OpSegment(CacheBase):
    cdef TableOwner lapse_owner  # The holds from keep_alive, once there has been one.
    cdef Table* lapses           # Atomic: its table, or NULL.

    def __cinit__(self):
        self.table.has_parents = True

    def _start(self, name, dispose, background):
        if self.table.status == UNOPENED:
            self.table.has_extras = dispose is not None  # For each kernel's Origin.
        self._open(name, dispose=dispose, background=background)

    @cython.final
    cdef inline int notice_lapses(self) except -1:
        cdef Table* lapses = <Table*>pf_load(<void**>&self.lapses)
        if pf_likely(lapses == NULL) or not has_lapsed(lapses):
            return 0
        write_lock(lapses)
        # This only ends holds. Who disposes the kernels is up to the segment's own table.
        return write_unlock(lapses, INTENDED)

    def add_hold(self, session_handle):
        """Hold a session, which keeps its kernels alive until the matching `remove_hold`.

        Parameters
        ----------
        session_handle : str
            The session's name. The first hold creates the session.

        Raises
        ------
        FailedPreconditionError
            If the segment is closed.
        """
        self.notice_lapses()
        hold_session(self.table, as_text(session_handle, "session_handle"))

    def _hold(self, session_handle):
        cdef SessionHold hold = SessionHold.__new__(SessionHold)
        hold.segment, hold.handle = self, as_text(session_handle, "session_handle")
        return hold

    def keep_alive(self, session_handle, seconds):
        """Hold a session until it has gone that long without another call to this method.

        A session has at most one such hold, so call it on each request of a client that may vanish.
        A lapse is noticed on the next use of the segment, or on time with `background=True`.

        Parameters
        ----------
        session_handle : str
            The session's name. It is created if nobody holds it.
        seconds : float
            How long from now the hold lasts, whatever an earlier call said. 0 ends it.

        Raises
        ------
        FailedPreconditionError
            If the segment is closed.

        Examples
        --------
        >>> segment = OpSegment()
        >>> segment.keep_alive("client", 60)
        >>> segment.sessions()
        ['client']
        >>> segment.keep_alive("client", 0)
        >>> segment.sessions()
        []
        """
        handle = as_text(session_handle, "session_handle")
        if seconds is None:
            raise wrong_type("seconds", "a number", seconds)
        cdef double lifetime = as_duration(seconds, "seconds")
        if pf_load(<void**>&self.lapses) == NULL:
            check_open(self.table)
            fresh = new_lapse_table(self.table.background)
            with cython.critical_section(self):
                if self.lapse_owner is None:
                    self.lapse_owner = fresh
                    pf_store(<void**>&self.lapses, &self.lapse_owner.table)
        self.notice_lapses()
        keep_session_alive(self, self.lapses, handle, lifetime)
        self.notice_lapses()

    def sessions(self):
        """A list of the handles of the sessions that are held, oldest first."""
        self.notice_lapses()
        return list_entries(self.table, handle_of_session)

    def stats(self):
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`."""
        self.notice_lapses()
        return table_stats(self.table)

    def remove_hold(self, session_handle):
        """Drop one hold on a session. The last one disposes its kernels, oldest first.

        An exception from `dispose` goes to the `cachecore` logger.

        Parameters
        ----------
        session_handle : str
            The session's name. If nobody holds it, nothing happens.
        """
        cdef Key key
        handle = as_text(session_handle, "session_handle")
        key_of_text(&key, handle)
        drop_anchor_hold(self.table, &key, False)
        self.notice_lapses()

    def find_or_create(self, session_handle, node_name, create_fn):
        """The session's kernel of that name, which is built if the session has none yet.

        Threads that ask together share one build. Keep a hold for as long as you use the kernel.

        Parameters
        ----------
        session_handle : str
            The name of a session that is held.
        node_name : str
            The kernel's name within the session.
        create_fn : callable
            `create_fn()` builds the kernel. If it raises, nothing is stored.

        Raises
        ------
        NotFoundError
            If nobody holds the session, or its last hold goes during the build. The new kernel is
            then disposed.
        FailedPreconditionError
            If the segment is closed, or `create_fn` returns a coroutine.

        Examples
        --------
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     queue = segment.find_or_create("session", "queue", list)
        ...     segment.find_or_create("session", "queue", list) is queue
        True
        """
        cdef PyObject* kernel = try_kernel_hit(self, session_handle, node_name, create_fn)
        if kernel != NULL:
            return py_steal(kernel)
        self.notice_lapses()
        return create_kernel(self.table, session_handle, node_name, create_fn)

    async def afind_or_create(self, session_handle, node_name, create_fn):
        """`find_or_create` for a task. It never blocks the loop, and a hit does not yield to it.

        Tasks and threads that ask together share one build. Cancelling one cancels no other.

        Parameters
        ----------
        session_handle : str
            The name of a session that is held.
        node_name : str
            The kernel's name within the session.
        create_fn : callable
            `create_fn()` builds the kernel, or returns a coroutine that does. Unless it is an
            `async def`, it is called on a worker thread.

        Raises
        ------
        NotFoundError
            If nobody holds the session, or its last hold goes during the build.
        FailedPreconditionError
            If the segment is closed.

        Examples
        --------
        >>> import asyncio
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     asyncio.run(segment.afind_or_create("session", "queue", list))
        []
        """
        cdef PyObject* found = try_kernel_hit(self, session_handle, node_name, create_fn)
        if found != NULL:
            return py_steal(found)
        cdef KernelMiss miss = KernelMiss.__new__(KernelMiss)
        miss.function = create_fn
        return await miss.arun([claim_kernel(self, session_handle, node_name, create_fn)], [None])

    def close(self):
        """End all holds, dispose all kernels, and refuse new ones with `FailedPreconditionError`.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        try:
            table_close(self.table, True)
        finally:
            if pf_load(<void**>&self.lapses) != NULL:
                table_clear(self.lapses)


cdef uint32_t hold_session(Table* table, str handle) except? 0:
    # Returns the session's serial. If it raises, it has added no hold.
    cdef Key key
    cdef Entry* session
    key_of_text(&key, handle)
    lock_and_link(table, &key, ANCHOR, &session)
    hold_locked(table, session)
    cdef uint32_t serial = session.serial
    try:
        write_unlock(table)
    except BaseException:
        drop_anchor_hold(table, &key, False)
        raise
    return serial


cdef PyObject* handle_of_session(Entry* entry) noexcept nogil:
    return parts_of(entry)[0] if entry.state == ANCHOR else NULL


cdef inline PyObject* try_kernel_hit(OpSegment segment, object handle, object name,
                                     object create_fn) except? NULL:
    if not pf_likely(type(handle) is str and type(name) is str and py_is_callable(create_fn)):
        return NULL
    cdef Table* lapses = <Table*>pf_load(<void**>&segment.lapses)
    if not pf_likely(lapses == NULL) and has_lapsed(lapses):
        return NULL
    cdef uint64_t hash_ = hash_step(hash_step(0, text_hash(handle)), text_hash(name))
    return try_short_hit(segment.table, hash_, 2, <PyObject*>handle, <PyObject*>name, NULL, NULL)


@cython.final
@cython.internal
cdef class KernelMiss(Miss):
    cdef object outcome(self):
        cdef KeyClaim claim = self.claims[0]
        lock_all(self.table)
        cdef bint is_stored = claim.claim.entry != NULL and claim.claim.entry.state >= READY
        unlock_all(self.table)
        if not is_stored:
            check_open(self.table)
            raise no_such_session(claim.parent)
        return self.values[0]


cdef KeyClaim claim_kernel(OpSegment segment, object session_handle, object node_name,
                           object create_fn):
    cdef Key key
    handle, name = as_text(session_handle, "session_handle"), as_text(node_name, "node_name")
    check_callable(create_fn, "create_fn")
    cdef void* outer = begin_awaited(segment.table)
    try:
        segment.notice_lapses()
    finally:
        end_awaited(outer)
    key_of_text(&key, handle)
    key_push_text(&key, name)
    cdef KeyClaim claim = new_claim(segment.table, &key)
    claim.parent = handle
    return claim


cdef object create_kernel(Table* table, object session_handle, object node_name, object create_fn):
    cdef Key key, session
    cdef Claim claim
    handle, name = as_text(session_handle, "session_handle"), as_text(node_name, "node_name")
    check_callable(create_fn, "create_fn")
    key_init(&key)
    key_push_text(&key, handle)
    key_view(&session, key.parts, 1, key.hash)
    key_push_text(&key, name)
    claim_init(&claim)
    try:
        if not try_claim_new(table, &key, &claim, &session):
            claim_key(table, &key, &claim, &session)
        if claim.builds:
            kernel = refuse_coroutine(create_fn(), "create_fn", "afind_or_create")
            if try_publish_and_drop(table, &claim, kernel):
                return kernel
            publish(table, &claim, kernel, None, 0)
        if not claim.stored:
            check_open(table)
            raise no_such_session(handle)
        kernel = <object>claim.entry.value
    finally:
        if claim.entry != NULL:
            claim_drop(table, &claim)
    return kernel


cdef object no_such_session(object handle):
    return NotFoundError(f"nobody holds the session {handle!r}")
