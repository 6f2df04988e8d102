# A lease is one hold on a pool's entry.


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
    cdef Holder holder  # Its place on the budget's list of leases, if `holder.entry` is set.
    cdef object task    # Keeps the address in `holder.task` from passing to a later task.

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
        return self.enter(False)

    @cython.binding(False)
    def __exit__(self, _kind, _error, _traceback, /):
        self.give_back()

    def __del__(self):
        if self.entry != NULL:
            key = <object>given_key_of(self.entry)
            self.give_back()
            try:
                label = repr(key)
            except Exception:
                label = object.__repr__(key)
            PyErr_ResourceWarning(NULL, 1, "the lease on %U was never released", <PyObject*>label)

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

    cdef inline object enter(self, bint awaited):
        cdef KernelPool pool
        cdef size_t task
        cdef uint32_t thread
        if not pf_likely(pf_load(<void**>&self.holder.entry) == NULL):
            task, thread = current_task_id(awaited), caller_id()
            with cython.critical_section(self):
                pool = self.pool
                self.task = None if task == 0 or pool is None else <object><PyObject*>task
            if pool is not None:
                lock_all(pool.table)
                self.holder.thread, self.holder.task, self.holder.inside = thread, task, True
                if not list_is_empty(&self.holder.of_user):  # Or another thread has released it.
                    list_remove(&self.holder.of_user)
                    list_append(bucket_in(pool.budget.users, task or thread), &self.holder.of_user)
                unlock_all(pool.table)
        return self.kernel()

    cdef inline int give_back(self) except -1:
        cdef KernelPool pool
        cdef Entry* entry
        with cython.critical_section(self):
            pool, entry = self.pool, self.entry
            self.pool, self.entry = None, NULL
        if entry == NULL:
            return 0
        if not pf_likely(self.holder.entry == NULL):
            lock_all(pool.table)
            list_remove(&self.holder.link)
            list_remove(&self.holder.of_user)
            unlock_all(pool.table)
            with cython.critical_section(self):
                self.task = None
        return release_hold(pool, entry)


@cython.final
@cython.internal
cdef class AsyncLease:
    # What `alease` returns. It takes its lease on entry, so one that is never entered has none.
    cdef KernelPool pool
    cdef object key
    cdef double seconds
    cdef Lease lease
    cdef bint entered

    @cython.binding(False)
    def __aenter__(self):
        cdef bint again
        with cython.critical_section(self):
            again, self.entered = self.entered, True
        if again:
            raise FailedPreconditionError("the result of alease() can be entered only once")
        cdef LeaseLookup lookup = LeaseLookup.__new__(LeaseLookup)
        lookup.context = self
        return lookup

    async def after_miss(self):
        return self.keep(await self.pool._await_kernel(self.key, self.seconds, False))

    cdef inline object keep(self, Lease lease):
        self.lease = lease
        return lease.enter(True)

    @cython.binding(False)
    def __aexit__(self, _kind, _error, _traceback, /):
        cdef Lease lease
        with cython.critical_section(self):
            lease, self.lease = self.lease, None
        cdef void* outer = begin_awaited(self.pool.table)
        try:
            if lease is not None:
                lease.give_back()
        finally:
            end_awaited(outer)
        return FINISHED


@cython.final
@cython.internal
cdef class LeaseLookup(AwaitedLookup):
    cdef AsyncLease context

    cdef object look_up(self):
        lease = self.context.pool.try_lease_for_task(self.context.key)
        if pf_likely(lease is not None):
            return self.context.keep(lease)
        self.miss = self.context.after_miss()


py_enable_send(LeaseLookup, <void*>resume_lookup)


@cython.final
@cython.internal
cdef class Finished:
    # An awaitable that gives None at once, any number of times.
    def __await__(self):
        return NO_ITEMS


cdef Finished FINISHED = Finished()
cdef object NO_ITEMS = iter(())
next(NO_ITEMS, None)  # An iterator that has ended never changes, so threads can share it.


cdef inline void count_lease_locked(Table* table, Budget* budget, Holder* holder,
                                    Entry* entry) noexcept nogil:
    table.leases += 1
    if not pf_likely(budget == NULL):
        holder.entry, holder.thread = entry, holder.thread or pf_thread_serial()
        list_append(&budget.leases, &holder.link)
        list_append(bucket_in(budget.users, holder.thread), &holder.of_user)


cdef void end_budgeted_lease_locked(Budget* budget, Entry* entry) noexcept nogil:
    adopt_budget_locked(budget)
    budget.unchanged = entry.holds > 1
    if budget.copies and entry.holds == 1 and entry.state == READY and has_waiters(budget):
        release_copy_locked(budget, entry)
    else:
        drop_hold_locked(budget.table, entry)


cdef int release_hold(KernelPool pool, Entry* entry) except -1:
    cdef pf_thread_state* thread = pf_thread()
    if not pf_likely(thread.releases < MAX_NESTED_RELEASES):
        return defer_release(pool, entry)
    thread.releases += 1
    try:
        write_lock(pool.table)
        pool.table.leases -= 1
        if pf_likely(pool.budget == NULL):
            drop_hold_locked(pool.table, entry)
        else:
            end_budgeted_lease_locked(pool.budget, entry)
        return quick_unlock(pool.table)
    finally:
        end_release(thread)


cdef int defer_release(KernelPool pool, Entry* entry) except -1:
    cdef Lease lease = Lease.__new__(Lease)
    defer(lease.release)
    lease.pool, lease.entry = pool, entry
    return 0
