# A lease is one hold on a pool's entry.
#
# A kernel may own a lease on another kernel, and so on. Past a depth, a release is put on the
# thread's `deferred` list, and the outermost release does it, so that the stack stays shallow.

cdef enum:
    MAX_NESTED_RELEASES = 20


@cython.final
cdef class Lease:
    """The right to use one of a pool's kernels, from `KernelPool.lease`.

    The kernel is not disposed before the lease is released. A `with` statement gives the kernel and
    releases the lease at its end. Otherwise use `value` and `release`. A lease that is dropped
    unreleased is released with a `ResourceWarning`.

    Examples
    --------
    >>> lease = KernelPool(str.upper).lease("encoder")
    >>> lease.value
    'ENCODER'
    >>> lease.release()
    """

    # Both are guarded by the lease's critical section, and cleared on release.
    cdef KernelPool pool
    cdef Entry* entry

    def __init__(self):
        raise TypeError("a Lease comes from KernelPool.lease()")

    @property
    def value(self):
        """The kernel. Raises `FailedPreconditionError` once the lease is released."""
        return self.kernel()

    def release(self):
        """Give the kernel back to the pool, which may dispose it. A second call does nothing."""
        self.give_back()

    @cython.binding(False)
    def __enter__(self):
        return self.kernel()

    @cython.binding(False)
    def __exit__(self, _kind, _error, _traceback, /):
        self.give_back()

    def __del__(self):
        if self.entry != NULL:
            key = <object>given_key_of(self.entry)
            self.give_back()
            PyErr_ResourceWarning(NULL, 1, "the lease on %R was never released", <PyObject*>key)

    def __reduce__(self):
        raise TypeError("a Lease can't be pickled or copied: send the pool and the key")

    @classmethod
    def __class_getitem__(cls, item):
        return types.GenericAlias(cls, item)

    cdef inline object kernel(self):
        with cython.critical_section(self):
            if self.entry != NULL:
                return <object>self.entry.value
        raise FailedPreconditionError("this lease has been released")

    cdef inline int give_back(self) except -1:
        cdef KernelPool pool
        cdef Entry* entry
        with cython.critical_section(self):
            pool, entry = self.pool, self.entry
            self.pool, self.entry = None, NULL
        return 0 if entry == NULL else release_hold(pool, entry)


cdef int release_hold(KernelPool pool, Entry* entry) except -1:
    cdef pf_thread_state* thread = pf_thread()
    if not pf_likely(thread.releases < MAX_NESTED_RELEASES):
        return defer_release(thread, pool, entry)
    thread.releases += 1
    try:
        write_lock(pool.table)
        drop_hold_locked(pool.table, entry)
        return write_unlock(pool.table)
    finally:
        thread.releases -= 1
        if thread.deferred != NULL and thread.releases == 0:
            release_deferred(thread)


cdef int defer_release(pf_thread_state* thread, KernelPool pool, Entry* entry) except -1:
    cdef Lease lease = Lease.__new__(Lease)
    waiting = []  # First, because allocating may run a finalizer that comes here too.
    if thread.deferred == NULL:
        incref(<PyObject*>waiting)
        thread.deferred = <PyObject*>waiting
    (<list>thread.deferred).append(lease)
    lease.pool, lease.entry = pool, entry
    return 0


cdef int release_deferred(pf_thread_state* thread) except -1:
    thread.releases += 1  # So that what these defer comes back to this loop.
    try:
        while thread.deferred != NULL:
            waiting = py_steal(thread.deferred)
            thread.deferred = NULL
            for lease in waiting:
                (<Lease>lease).give_back()
    finally:
        thread.releases -= 1
    return 0
