# A pool's entries are held by their leases.

cdef inline PyObject* given_key_of(Entry* entry) noexcept nogil:
    # The key as the user gave it, where the entry's parts are its flattened form.
    return extra_of(entry).attachment


cdef class KernelPool(CacheBase):
    cdef object loader
    cdef object weigher

    def __cinit__(self):
        self.table.policy = IDLE
        self.table.has_extras = True

    def _start(self, load, dispose, max_idle, idle_ttl, max_idle_bytes, weigh, name):
        # Before the table opens: threads that unpickle one pool may come here together.
        with cython.critical_section(self):
            if self.loader is None:
                self.loader, self.weigher = load, weigh
        self._open(
            name, dispose=dispose, max_count=max_idle, max_bytes=max_idle_bytes, ttl=idle_ttl
        )

    def lease(self, key, timeout=None):
        """Borrow the kernel for a key, loading it if the pool does not have it.

        Threads that ask together share one load. An exception from `load` reaches the caller
        that ran it, and is not stored.

        Parameters
        ----------
        key : hashable
            What `load` is called with. Types count, so `1` and `1.0` are different keys.
        timeout : float, optional
            How many seconds to wait for another thread's load. It does not limit one's own.

        Returns
        -------
        Lease
            Use it in a `with` statement, which gives the kernel and releases it at the end.

        Raises
        ------
        DeadlineExceededError
            If `timeout` runs out.
        FailedPreconditionError
            If the pool is closed.

        Examples
        --------
        >>> pool = KernelPool(str.upper)
        >>> with pool.lease("encoder") as model:
        ...     model, pool.leases()
        ('ENCODER', {'encoder': 1})
        """
        cdef Key exact
        cdef double seconds = FOREVER if timeout is None else as_duration(timeout, "timeout")
        cdef Lease lease = Lease.__new__(Lease)
        lease.pool = self
        key_init(&exact)
        try:
            key_add(&exact, key, HASHABLE, "key", 0)
            hold_if_ready(self.table, &exact, &lease.entry)
            if lease.entry == NULL:
                lease.entry = self.load(&exact, key, seconds)
        finally:
            key_free(&exact)
        return lease

    @cython.final
    cdef Entry* load(self, Key* exact, object key, double timeout) except NULL:
        # Returns the entry with a hold on it.
        cdef Claim claim
        claim_init(&claim)
        try:
            claim_key(self.table, exact, &claim, NULL, timeout)
            if claim.builds:
                kernel = self.loader(key)
                publish(self.table, &claim, kernel, key, self.weigh(kernel, claim.entry))
        except BaseException:
            claim_drop(self.table, &claim)
            raise
        return claim.entry

    @cython.final
    cdef int64_t weigh(self, object kernel, Entry* entry) except -1:
        if self.weigher is None:
            return 0
        try:
            weight = self.weigher(kernel)
            if not isinstance(weight, numbers.Integral):
                raise wrong_type("what weigh returns", "an int", weight)
            if not 0 <= weight <= MAX_WEIGHT:
                raise InvalidArgumentError(f"weigh must return 0 to 2**48 bytes, not {weight}")
            return weight
        except BaseException:
            if entry.value != <PyObject*>kernel:  # An overlapping build may have stored it.
                dispose_unstored(self.table, kernel, None)
            raise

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
        cdef Key exact
        key_init(&exact)
        try:
            key_add(&exact, key, HASHABLE, "key", 0)
            return table_remove(self.table, &exact)
        finally:
            key_free(&exact)

    def clear(self):
        """Invalidate every key. A leased kernel is disposed when its last lease is released.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        table_clear(self.table)

    def _close(self, bint raising):
        table_close(self.table, raising)

    def leases(self):
        """A dict of how many leases are out by key, those on invalidated kernels included.

        Keys that a dict takes for equal, such as `1` and `1.0`, are added up.
        """
        cdef Py_ssize_t count, i
        write_lock(self.table)
        count = list_leased_locked(self.table, NULL)
        cdef Leased* leased = <Leased*>calloc(count + 1, sizeof(Leased))
        if leased != NULL:
            list_leased_locked(self.table, leased)
        try:
            write_unlock(self.table)
            if leased == NULL:
                raise MemoryError
            totals = {}
            for i in range(count):
                key = <object>leased[i].key
                totals[key] = totals.get(key, 0) + leased[i].leases
            return totals
        finally:
            for i in range(count if leased != NULL else 0):
                decref(leased[i].key)
            free(leased)


cdef struct Leased:
    PyObject* key
    uint32_t leases


cdef Py_ssize_t list_leased_locked(Table* table, Leased* out) noexcept nogil:
    # Returns how many entries are leased. With `out`, it lists them too, with new references.
    cdef Py_ssize_t count = 0
    cdef Entry* entry = next_entry(table, NULL)
    cdef Link* link = table.retired.next
    while entry != NULL:
        count = note_leased_locked(entry, out, count)
        entry = next_entry(table, entry)
    while link != &table.retired:
        count = note_leased_locked(<Entry*>link, out, count)
        link = link.next
    return count


cdef Py_ssize_t note_leased_locked(Entry* entry, Leased* out, Py_ssize_t count) noexcept nogil:
    if entry.holds == 0 or entry.value == NULL:
        return count
    if out != NULL:
        incref(given_key_of(entry))
        out[count] = Leased(given_key_of(entry), entry.holds)
    return count + 1
