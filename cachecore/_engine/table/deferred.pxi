# A value may own a lease or a whole cache, whose values may do the same, and so on. Past a depth,
# releasing one is put on the thread's `deferred` list, and the outermost release does it, so that
# the stack stays shallow.

cdef enum:
    MAX_NESTED_RELEASES = 20


cdef int defer(object release) except -1:
    cdef pf_thread_state* thread = pf_thread()
    waiting = []  # First, because allocating may run a finalizer that comes here too.
    if thread.deferred == NULL:
        incref(<PyObject*>waiting)
        thread.deferred = <PyObject*>waiting
    (<list>thread.deferred).append(release)
    return 0


cdef inline int end_release(pf_thread_state* thread) except -1:
    # For one that has added 1 to `thread.releases`.
    try:
        while thread.deferred != NULL and thread.releases == 1:
            waiting = py_steal(thread.deferred)
            thread.deferred = NULL
            for release in waiting:
                release()
    finally:
        thread.releases -= 1
    return 0
