# A pool's entries are held by their leases. An entry's attachment is a Charge.


cdef inline PyObject* given_key_of(Entry* entry) noexcept nogil:
    # The entry's parts are its flattened form.
    return <PyObject*>(<Charge>extra_of(entry).attachment).key


cdef class KernelPool(CacheBase):
    cdef object loader
    cdef object weigher
    cdef object estimator
    cdef Budget* budget  # NULL unless it has `max_kernels`, `estimate` or `copies`.
    cdef tuple loops     # Weak references to those whose coroutines have loaded a kernel.
    cdef uint8_t has_loops  # Atomic.

    def __cinit__(self):
        self.table.policy = IDLE
        self.table.has_extras = self.table.loose = True
        self.loops = ()

    def _start(self, load, dispose, max_idle, idle_ttl, max_idle_bytes, weigh, name,
               max_kernels=None, max_bytes=None, estimate=None, copies=None, share_errors=False,
               background=False, share_after_fork=False):
        # Before the table opens: threads that unpickle one pool may come here together.
        with cython.critical_section(self):
            if self.loader is None:
                if max_kernels is not None or estimate is not None or copies is not None:
                    self.budget = budget_new(self.table, max_kernels, max_bytes, copies)
                self.loader, self.weigher, self.estimator = load, weigh, estimate
        self._open(
            name, dispose=dispose, max_count=max_idle, max_bytes=max_idle_bytes, ttl=idle_ttl,
            share_errors=share_errors, background=background,
        )

    @classmethod
    def __class_getitem__(cls, item):
        return types.GenericAlias(cls, item)

    def lease(self, key, timeout=None):
        """Borrow the kernel for a key, loading it if the pool does not have it.

        Threads that ask together share one load. An exception from `load` reaches the caller
        that ran it, and is not stored.

        Parameters
        ----------
        key : hashable
            What `load` is called with. It is matched as in a dict.
        timeout : float, optional
            How many seconds to wait for another caller's load, for room or for a copy. It
            does not limit one's own load.

        Returns
        -------
        Lease
            Use it in a `with` statement, which gives the kernel and releases it at the end.

        Raises
        ------
        DeadlineExceededError
            If `timeout` runs out.
        FailedPreconditionError
            If the pool is closed, or if only an event loop could load the kernel or make room.
        ResourceExhaustedError
            If the kernel could never fit, or only waiting callers' leases could make room.

        Examples
        --------
        >>> pool = KernelPool(str.upper)
        >>> with pool.lease("encoder") as model:
        ...     model, pool.leases()
        ('ENCODER', {'encoder': 1})
        """
        cdef double seconds = FOREVER if timeout is None else as_duration(timeout, "timeout")
        lease = self.try_lease(key)
        return lease if pf_likely(lease is not None) else self.obtain(key, seconds, False)

    def alease(self, key, timeout=None):
        """`lease` for a task. It never blocks the loop, and a hit does not yield to it.

        Tasks and threads that ask together share one load. Cancelling one cancels no other.
        The lease ends with the block. For work on a thread, which may outlast that, use `arun`.

        Parameters
        ----------
        key : hashable
            What `load` is called with: on a worker thread, unless that is an `async def`.
        timeout : float, optional
            As for `lease`.

        Returns
        -------
        asynchronous context manager
            `async with` gives the kernel and then releases it. It raises as `lease` does.

        Examples
        --------
        >>> import asyncio
        >>> async def serve(pool):
        ...     async with pool.alease("encoder") as model:
        ...         return model
        >>> asyncio.run(serve(KernelPool(str.upper)))
        'ENCODER'
        """
        cdef AsyncLease lease = AsyncLease.__new__(AsyncLease)
        lease.seconds = FOREVER if timeout is None else as_duration(timeout, "timeout")
        lease.pool, lease.key = self, key
        return lease

    async def _alease(self, key):
        lease = self.try_lease_for_task(key)
        return await self._await_kernel(key, FOREVER, False) if lease is None else lease

    def _await_kernel(self, key, double seconds, bint reloads):
        return PoolMiss(self).arun([claim_in_pool(self, key, seconds, False, reloads)], [None])

    @cython.final
    cdef Lease obtain(self, object key, double seconds, bint reloads):
        return PoolMiss(self).run([claim_in_pool(self, key, seconds, True, reloads)], [None])

    def reload(self, key):
        """Load a key anew, and then replace its kernel, which serves until that moment.

        The old kernel is disposed then, or when its last lease is released. It stays if `load`
        raises. Under a budget, this waits for room like any load, and never evicts its own key.

        Parameters
        ----------
        key : hashable
            As given to `lease`. It need not have a kernel yet.

        Raises
        ------
        ResourceExhaustedError
            If the budget can't hold the old kernel and the new one together.
        FailedPreconditionError
            If the pool is closed, or `load` returns a coroutine.

        Examples
        --------
        >>> versions = iter(["first", "second"])
        >>> pool = KernelPool(lambda key: next(versions))
        >>> with pool.lease("encoder") as old:
        ...     pool.reload("encoder")
        ...     with pool.lease("encoder") as new:
        ...         old, new
        ('first', 'second')
        """
        self.obtain(key, FOREVER, True)

    @cython.final
    cdef inline int lease_if_ready(self, Key* wanted, Lease lease) except -1:
        # On a miss it leaves the lease empty, and counts nothing.
        cdef Table* table = self.table
        cdef Entry* entry
        self.drop_orphans()
        lock_and_find(table, wanted, &entry)
        if not pf_likely(self.budget == NULL):
            if self.budget.generation != pf_generation:
                recount_after_fork_locked(self.budget)
                entry = probe_locked(table, wanted)
            if self.budget.copies:
                entry = idle_copy_locked(table, entry, wanted)
            if entry != NULL and has_to_go(self.budget, entry):
                entry = NULL
            self.budget.unchanged = True
        if pf_likely(entry != NULL and entry.state >= READY):
            table.home.hits += 1
            hold_locked(table, entry)
            lease.entry = entry
            count_lease_locked(table, self.budget, &lease.holder, entry)
        return quick_unlock(table)

    @cython.final
    cdef inline Lease try_lease(self, object key):
        cdef Key wanted
        cdef Lease lease = Lease.__new__(Lease)
        lease.pool = self
        key_init(&wanted)
        try:
            key_add_hashable(&wanted, key)
            self.lease_if_ready(&wanted, lease)
        finally:
            key_free(&wanted)
        return lease if pf_likely(lease.entry != NULL) else None

    @cython.final
    cdef inline Lease try_lease_for_task(self, object key):
        cdef void* outer = begin_awaited(self.table)
        try:
            return self.try_lease(key)
        finally:
            end_awaited(outer)

    def invalidate(self, key):
        """Forget a key's kernel, so that the next lease loads it anew.

        The old kernel is disposed now, or when its last lease is released.

        Parameters
        ----------
        key : hashable
            As given to `lease`.

        Returns
        -------
        bool
            Whether the key had a kernel.
        """
        cdef Key wanted
        key_init(&wanted)
        try:
            key_add_hashable(&wanted, key)
            return self.remove(&wanted)
        finally:
            key_free(&wanted)

    @cython.final
    cdef bint remove(self, Key* wanted) except -1:
        # Reloads first: one that gets in meanwhile is then removed with the rest.
        cdef Key reloading
        cdef Entry* first
        leave_expired_to_background(self.table)
        key_view(&reloading, wanted.parts, wanted.size, wanted.hash ^ RELOADING)
        try:
            lock_and_find(self.table, &reloading, &first)
            unlink_copies_locked(self.table, first, &reloading)
            write_unlock(self.table, INTENDED)
        finally:
            key_free(&reloading)
        lock_and_find(self.table, wanted, &first)
        cdef bint had_kernel = ready_copy_locked(self.table, first, wanted) != NULL
        unlink_copies_locked(self.table, first, wanted)
        self.table.removals += 1
        if self.budget != NULL:
            forget_estimates_locked(self.budget, bucket_in(self.budget.heads, wanted.hash))
        write_unlock(self.table, INTENDED)
        return had_kernel

    def clear(self):
        """Invalidate every key. A leased kernel is disposed when its last lease is released.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        cdef int i
        write_lock_open(self.table)
        clear_locked(self.table)
        self.table.removals += 1
        for i in range(0 if self.budget == NULL else <int>BUCKETS):
            forget_estimates_locked(self.budget, &self.budget.heads[i])
        write_unlock(self.table, RAISING)

    @cython.final
    cdef int watch_loop(self, object loop) except -1:
        with cython.critical_section(self):
            if not any([known is loop for known in self.loops]):
                self.loops += (loop,)
        pf_store8(&self.has_loops, True)
        return 0

    @cython.final
    cdef inline int drop_orphans(self) except -1:
        # Invalidates what a coroutine loaded on a loop that has closed since.
        if pf_likely(not pf_load8(&self.has_loops)):
            return 0
        with cython.critical_section(self):
            loops = self.loops
        running = get_running_loop()
        for reference in loops:
            loop = reference()
            if loop is None or loop is not running and loop.is_closed():
                write_lock(self.table)
                unlink_foreign_locked(self.table, <PyObject*>reference)
                write_unlock(self.table)
                with cython.critical_section(self):
                    self.loops = tuple([known for known in self.loops if known is not reference])
        return 0

    def _drop_inherited(self):
        # For a forked child. Returns the kernels, whose finalizers might harm the parent's.
        cdef Link* link
        kernels = list_entries(self.table, kernel_of)
        write_lock(self.table)
        if self.budget != NULL:
            adopt_budget_locked(self.budget)
            link = self.budget.leases.next
            while link != &self.budget.leases:  # A forked worker never ends its parent's `with`.
                uncount_locked(self.budget, usage_of((<Holder*>link).entry))
                link = link.next
        unlink_foreign_locked(self.table, NULL)
        write_unlock(self.table, INTENDED)
        return kernels

    def _close(self, bint raising):
        table_close(self.table, raising)

    def _unfinished(self):
        # For a closed pool: whether leases or loads are still out, and whether disposals are.
        cdef bint in_use = False, disposing
        cdef Entry* entry
        lock_all(self.table)
        notice_fork_locked(self.table)
        cdef Link* link = self.table.retired.next
        while link != &self.table.retired:
            entry, link = <Entry*>link, link.next
            if has_value(entry):
                in_use |= entry.generation == <uint16_t>pf_generation
            elif entry.value == NULL and entry.builder != 0:
                in_use |= not builder_is_gone(entry.builder)
        disposing = pf_load32(&self.table.disposing) > 0
        unlock_all(self.table)
        return in_use, disposing

    def __contains__(self, key):
        cdef Key wanted
        cdef Entry* entry
        if self.table.status == CLOSED:
            return False
        self.drop_orphans()
        key_init(&wanted)
        try:
            key_add_hashable(&wanted, key)
            lock_and_find(self.table, &wanted, &entry)
            entry = ready_copy_locked(self.table, entry, &wanted)
            write_unlock(self.table)
        finally:
            key_free(&wanted)
        return entry != NULL

    def keys(self):
        """A list of the keys that have a kernel, in the order of their loads.

        `key in pool` asks the same about one key. Neither counts as a use.
        """
        self.drop_orphans()
        return list_entries(self.table, key_of_first_copy)

    def stats(self):
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`."""
        cdef Counts counts
        read_counts(self.table, &counts)
        if self.budget != NULL and self.budget.limit.bytes < INT64_MAX:
            lock_all(self.table)
            counts.bytes = self.budget.used.bytes
            unlock_all(self.table)
        return stats_of(&counts)

    def leases(self):
        """A dict of how many leases are out by key, those on invalidated kernels included."""
        totals = {}
        for key, count in list_entries(self.table, key_of_leased, WITH_HOLDS):
            totals[key] = totals.get(key, 0) + count
        return totals


cdef void unlink_copies_locked(Table* table, Entry* entry, Key* key) noexcept nogil:
    cdef Entry* following
    while entry != NULL:
        following = next_copy_locked(table, entry, key)
        unlink_locked(table, entry)
        entry = following


cdef void unlink_foreign_locked(Table* table, PyObject* loop) noexcept nogil:
    # The kernels of that loop, or with NULL all.
    cdef Entry* entry
    cdef Entry* following = next_entry(table, NULL)
    while following != NULL:
        entry, following = following, next_entry(table, following)
        if entry.state >= READY and (
            loop == NULL or <PyObject*>(<Charge>extra_of(entry).attachment).home == loop
        ):
            unlink_locked(table, entry)


cdef PyObject* kernel_of(Entry* entry) noexcept nogil:
    return entry.value if entry.state >= READY else NULL


cdef PyObject* key_of_first_copy(Entry* entry) noexcept nogil:
    cdef Entry* other = entry.next_in_bucket
    if entry.state < READY or usage_of(entry).hidden:
        return NULL
    while other != NULL:
        if other.state >= READY and other.hash == entry.hash and (
            match_parts(parts_of(other), parts_of(entry), 1, True, 0) == SAME
        ):
            return NULL
        other = other.next_in_bucket
    return given_key_of(entry)


cdef PyObject* key_of_leased(Entry* entry) noexcept nogil:
    return given_key_of(entry) if entry.holds > 0 and has_value(entry) else NULL
