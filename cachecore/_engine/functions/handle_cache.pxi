# One owner's references to a runtime's instances, under the keys that its callers gave.

cdef enum:
    MAX_OWN_CLEARS = 100

cdef object plain_release_handle = FunctionLibraryRuntime.release_handle


def _release_reference(FunctionLibraryRuntime lib not None, tuple reference not None):
    # The runtime's own release_handle would log a failed dispose, which clear() has to raise.
    release = lib.release_handle
    if getattr(release, "__func__", None) is plain_release_handle:
        lib.release(as_handle(reference[0]), True)
    else:
        release(reference[0])


cdef inline PyObject* try_instance_hit(Table* table, object name, dict attrs,
                                       InstantiateOptions options) except? NULL:
    # try_hit for a few attrs that are all atoms. It borrows them, since no Python runs meanwhile.
    cdef Key key
    cdef Py_ssize_t size = 3, position = 0, i
    cdef uint64_t hash_
    key_init(&key)
    key.inline[0] = <PyObject*>options.overlay_lib
    key.inline[1] = <PyObject*>options.state_handle
    key.inline[2] = <PyObject*>name
    key.hash = hash_step(0, <size_t>key.inline[0])
    with cython.critical_section(attrs):
        if size + 2 * len(attrs) > INLINE_PARTS:
            return NULL
        for _ in range(len(attrs)):
            PyDict_Next(attrs, &position, &key.inline[size], &key.inline[size + 1])
            if type_of(key.inline[size]) != &PyUnicode_Type:
                return NULL
            size += 2
        sort_pairs(key.inline + 3, size - 3)
        for i in range(1, size):
            if not atom_hash(<object>key.inline[i], &hash_):
                return NULL
            key.hash = hash_step(key.hash, hash_)
        key.size = size
        return try_hit(table, &key)


# Each value is a new tuple (handle,) that stands for one reference. Were it the bare handle, the
# loser of two overlapping builds would be the same object as the winner, and never be released.
cdef class FunctionHandleCache(CacheBase):
    cdef readonly FunctionLibraryRuntime lib
    """The FunctionLibraryRuntime that builds and runs the instances."""
    cdef readonly str state_handle
    """The random string that keeps this cache's instances apart from all others."""
    # All atomic. When a clear() and a build overlap, we move on to another state handle: under the
    # same one, the runtime would give later callers an instance from before the clear.
    cdef uint32_t clears_under_way
    cdef uint32_t epoch
    cdef uint32_t cleared_by

    def __cinit__(self):
        self.table.identity_first = True
        self.table.disposes_inherited = True
        self.state_handle = new_state_handle()

    def _attach(self, lib, name):
        if not isinstance(lib, FunctionLibraryRuntime):
            raise wrong_type("lib", "a FunctionLibraryRuntime", lib)
        self._open(name, dispose=functools.partial(_release_reference, lib))
        self.lib = lib

    def instantiate(self, name, attrs=None, options=None):
        """The handle of this cache's own instance of a function, which is built on first use.

        Parameters
        ----------
        name : str
            The function's name.
        attrs : mapping, optional
            Keywords for its definition, as for `FunctionLibraryRuntime.instantiate`.
        options : InstantiateOptions, optional
            Its `overlay_lib` is passed on, and its `state_handle` replaced by the cache's own.

        Returns
        -------
        int
            A handle for `lib.run`, good until `clear` or `close`. Don't release it: the cache does.

        Raises
        ------
        NotFoundError
            If no function has that name.
        FailedPreconditionError
            If the cache is closed.
        """
        cdef PyObject* reference
        if pf_likely(type(name) is str and type(attrs) is dict):
            reference = try_instance_hit(self.table, name, <dict>attrs, as_options(options))
            if pf_likely(reference != NULL):
                return (<tuple>py_steal(reference))[0]
        return self.find(name, attrs, options)

    cdef object find(self, object name, object attrs, object options):
        cdef Key key
        cdef PyObject* reference
        key_init(&key)
        try:
            key_add_instance(&key, name, attrs, options)
            reference = try_hit(self.table, &key)
            if reference != NULL:
                return (<tuple>py_steal(reference))[0]
            return self.ask_runtime(&key, name, attrs, as_options(options))
        finally:
            key_free(&key)

    cdef object ask_runtime(self, Key* key, object name, object attrs, InstantiateOptions options):
        cdef Claim claim
        cdef int own_clears = 0
        attrs = key_of_snapshot(key, name, attrs, options)
        claim_init(&claim)
        while own_clears < MAX_OWN_CLEARS:
            try:
                claim_key(self.table, key, &claim, NULL, FOREVER)
                if claim.builds:
                    handle = self.lib.instantiate(name, attrs, self.own_options(options))
                    publish(self.table, &claim, (handle,), None, 0)
                if claim.stored:
                    return (<tuple>claim.entry.value)[0]
            finally:
                claim_drop(self.table, &claim)
            own_clears += pf_load32(&self.cleared_by) == pf_thread_serial()
        raise FailedPreconditionError(f"the definition of {name!r} clears this cache every time")

    cdef object own_options(self, InstantiateOptions options):
        epoch = pf_add32(&self.epoch, pf_load32(&self.clears_under_way) > 0)
        state_handle = f"{self.state_handle}/{epoch}" if epoch else self.state_handle
        return InstantiateOptions(state_handle=state_handle, overlay_lib=options.overlay_lib)

    def clear(self):
        """Release every handle. Later calls to `instantiate` build new instances.

        If a release raises, the others still happen, and then the first error is raised.
        """
        write_lock_open(self.table)
        if self.table.linked > self.table.entries:
            pf_add32(&self.epoch, 1)
            pf_store32(&self.cleared_by, pf_thread_serial())
        pf_add32(&self.clears_under_way, 1)
        clear_locked(self.table)
        try:
            write_unlock(self.table, True)
        finally:
            pf_add32(&self.clears_under_way, -1)

    def close(self):
        """Do as `clear` does, and refuse new requests with `FailedPreconditionError`."""
        table_close(self.table, True)


cdef str new_state_handle():
    return str(int.from_bytes(os.urandom(8), signed=True))
