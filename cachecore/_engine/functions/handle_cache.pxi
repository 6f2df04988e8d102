# One owner's references to a runtime's instances, under the keys that its callers gave.

cdef enum:
    MAX_OWN_CLEARS = 100

cdef dict NO_ATTRS = {}
cdef object plain_release_handle = FunctionLibraryRuntime.release_handle


def _release_reference(FunctionLibraryRuntime lib not None, tuple reference not None):
    # The runtime's own release_handle would log a failed dispose, which clear() has to raise.
    release = lib.release_handle
    if getattr(release, "__func__", None) is plain_release_handle:
        lib.release(as_handle(reference[0]), True)
    else:
        release(reference[0])


cdef inline PyObject* try_instance_hit(Table* table, object name, object attrs,
                                       object options) except? NULL:
    # try_hit for a few attrs that are all atoms. It borrows them, since no Python runs meanwhile.
    cdef Key key
    cdef Py_ssize_t size = 3, position = 0, i
    cdef uint64_t hash_
    cdef PyObject* chosen = <PyObject*>NO_OPTIONS
    cdef PyObject* pairs = <PyObject*>NO_ATTRS if attrs is None else <PyObject*>attrs
    if not pf_likely(type(name) is str and type(<object>pairs) is dict):
        return NULL
    if options is not None:
        if not isinstance(options, InstantiateOptions):
            return NULL
        chosen = <PyObject*>options
    key_init(&key)
    key.inline[0] = <PyObject*>(<InstantiateOptions>chosen).overlay_lib
    key.inline[1] = <PyObject*>(<InstantiateOptions>chosen).state_handle
    key.inline[2] = <PyObject*>name
    key.hash = hash_step(0, <size_t>key.inline[0])
    with cython.critical_section(<object>pairs):
        if size + 2 * len(<dict>pairs) > INLINE_PARTS:
            return NULL
        for _ in range(len(<dict>pairs)):
            PyDict_Next(<dict>pairs, &position, &key.inline[size], &key.inline[size + 1])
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

    def _attach(self, lib, name, maxsize):
        if not isinstance(lib, FunctionLibraryRuntime):
            raise wrong_type("lib", "a FunctionLibraryRuntime", lib)
        if maxsize is not None and self.table.status == UNOPENED:
            self.table.policy = LIRS
        self._open(name, dispose=functools.partial(_release_reference, lib), max_count=maxsize)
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
            A handle for `lib.run`, good until it is evicted or the cache is cleared or closed.
            Don't release it: the cache does. Where that could happen meanwhile, use `run`.

        Raises
        ------
        NotFoundError
            If no function has that name.
        FailedPreconditionError
            If the cache or its runtime is closed.
        """
        cdef PyObject* reference = try_instance_hit(self.table, name, attrs, options)
        if pf_likely(reference != NULL):
            return self.handle_in(reference)
        return self.find(name, attrs, options, NULL)

    def run(self, name, args, attrs=None, options=None):
        """Call this cache's own instance of a function, which is built on first use.

        No eviction or `clear` can break the call: the instance is disposed only after it has ended.
        If it returns a new generator or coroutine, that is when this has finished.

        Parameters
        ----------
        name : str
            The function's name.
        args : list or tuple
            The body's positional arguments.
        attrs : mapping, optional
            As for `instantiate`.
        options : InstantiateOptions, optional
            Likewise.

        Returns
        -------
        object
            What the body returns.

        Raises
        ------
        NotFoundError
            If no function has that name.
        FailedPreconditionError
            If the cache or its runtime is closed.

        Examples
        --------
        >>> lib = FunctionLibraryRuntime()
        >>> lib.register("scale", lambda factor: lambda x: factor * x)
        >>> functions = FunctionHandleCache(lib, maxsize=2)
        >>> [functions.run("scale", [10], {"factor": factor}) for factor in range(4)]
        [0, 10, 20, 30]
        >>> lib.stats().entries
        2
        """
        cdef Key arguments
        cdef PyObject* reference
        cdef void* pin = NULL
        key_init(&arguments)
        try:
            copy_arguments(&arguments, args)
            reference = try_instance_hit(self.table, name, attrs, options)
            if pf_likely(reference != NULL):
                pin = self.lib.try_pin(as_handle(self.handle_in(reference)))
            if pin == NULL:
                self.find(name, attrs, options, &pin)
            result = call_pinned(pin, &arguments)
            if is_suspended_call(result):
                result = proxy_for(result, None, self.lib, &pin)
        finally:
            key_free(&arguments)
            if pin != NULL:
                self.lib.unpin(pin)
        return result

    @cython.final
    cdef inline object handle_in(self, PyObject* reference):
        # Takes over the tuple that a hit gave. Closing the runtime leaves ours in the table.
        handle = <object>py_tuple_items(reference)[0]
        decref(reference)
        if not pf_likely(self.lib.table.status == OPENED):
            check_open(self.lib.table)
        return handle

    cdef object find(self, object name, object attrs, object options, void** pin):
        # Returns the handle. Given a `pin`, it also pins the instance, even if it then raises.
        cdef Key key
        cdef PyObject* reference
        key_init(&key)
        try:
            key_add_instance(&key, name, attrs, options)
            reference = try_hit(self.table, &key)
            if reference != NULL:
                handle = self.handle_in(reference)
                if pin != NULL:
                    pin[0] = self.lib.try_pin(as_handle(handle))
                if pin == NULL or pin[0] != NULL:
                    return handle
            return self.ask_runtime(&key, name, attrs, as_options(options), pin)
        finally:
            key_free(&key)

    cdef object ask_runtime(self, Key* key, object name, object attrs, InstantiateOptions options,
                            void** pin):
        cdef Claim claim
        cdef int own_clears = 0
        attrs = key_of_snapshot(key, name, attrs, options)
        claim_init(&claim)
        while own_clears < MAX_OWN_CLEARS:
            try:
                claim_key(self.table, key, &claim, NULL)
                if claim.builds:
                    own = self.own_options(options)
                    handle = self.lib.instantiate_for(name, attrs, own, claim.is_impatient)
                    publish(self.table, &claim, (handle,), None, 0)
                handle = (<tuple>claim.entry.value)[0]
                check_open(self.lib.table)
                if pin != NULL:
                    # The claim keeps the reference, whether or not it is still in the table.
                    check_open(self.table)
                    pin[0] = self.lib.pin(as_handle(handle))
            finally:
                is_settled = claim.stored or pin != NULL
                claim_drop(self.table, &claim)
            if is_settled:
                return handle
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
        if has_references_in_flight_locked(self.table):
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


cdef bint has_references_in_flight_locked(Table* table) noexcept nogil:
    # Those that a clear can't release before it returns: being built, claimed, or just evicted.
    return (
        table.linked > table.entries
        or not list_is_empty(&table.retired)
        or pf_load32(&table.disposing) > 0
    )


cdef str new_state_handle():
    return str(int.from_bytes(os.urandom(8), signed=True))
