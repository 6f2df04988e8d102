# A session is an anchor with the key (handle), and a kernel an entry with the key (handle, name)
# on that anchor's list. A hit probes once and never looks at the session.


cdef class OpSegment(CacheBase):
    cdef void* own_layout

    def __cinit__(self):
        self.table.has_parents = True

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
        cdef Key key
        cdef Entry* session
        handle = as_text(session_handle, "session_handle")
        key_of_text(&key, handle)
        lock_and_link(self.table, &key, ANCHOR, &session)
        hold_locked(self.table, session)
        write_unlock(self.table)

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
            If the segment is closed.

        Examples
        --------
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     queue = segment.find_or_create("session", "queue", list)
        ...     segment.find_or_create("session", "queue", list) is queue
        True
        """
        cdef PyObject* kernel = try_kernel_hit(self.table, session_handle, node_name, create_fn)
        if kernel != NULL:
            return py_steal(kernel)
        return create_kernel(self.table, session_handle, node_name, create_fn)

    def close(self):
        """End all holds, dispose all kernels, and refuse new ones with `FailedPreconditionError`.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        table_close(self.table, True)


cdef inline PyObject* try_kernel_hit(Table* table, object handle, object name,
                                     object create_fn) except? NULL:
    if not pf_likely(type(handle) is str and type(name) is str and py_is_callable(create_fn)):
        return NULL
    cdef uint64_t hash_ = hash_step(hash_step(0, text_hash(handle)), text_hash(name))
    return try_short_hit(table, hash_, 2, <PyObject*>handle, <PyObject*>name, NULL, NULL)


cdef object create_kernel(Table* table, object session_handle, object node_name, object create_fn):
    cdef Key key, session
    cdef Claim claim
    handle, name = as_text(session_handle, "session_handle"), as_text(node_name, "node_name")
    if not py_is_callable(create_fn):
        raise wrong_type("create_fn", "callable", create_fn)
    key_of_text(&session, handle)
    key_of_text(&key, handle)
    key_push_text(&key, name)
    claim_init(&claim)
    try:
        if claim_key(table, &key, &claim, &session, FOREVER) and claim.builds:
            publish(table, &claim, create_fn(), None, 0)
        if not claim.stored:
            check_open(table)
            raise no_such_session(handle)
        return <object>claim.entry.value
    finally:
        claim_drop(table, &claim)


cdef object no_such_session(object handle):
    return NotFoundError(f"nobody holds the session {handle!r}")
