# An instance is an entry with its body as the value and (dispose, handle) as the attachment. A live
# handle is an anchor with the key (None, handle): it counts the references, and has one hold on the
# instance for all of them.


cdef inline object handle_of(Entry* instance):
    return (<tuple>extra_of(instance).attachment)[1]


cdef inline int key_of_handle(Key* key, object handle) except -1:
    key_init(key)
    key_push_identity(key, None)
    return key_push(key, handle, int_hash(<PyObject*>handle))


cdef inline object as_handle(object handle):
    if type(handle) is int:
        return handle
    if type(handle) is bool or not py_type_defines(handle, "__index__"):
        raise wrong_type("handle", "an int", handle)
    return operator.index(handle)


cdef inline int copy_arguments(Key* arguments, object args) except -1:
    # A copy, because the function may change the list while it runs. A Key is cheaper than a tuple.
    cdef Py_ssize_t i
    if not pf_likely(type(args) is list):
        if not isinstance(args, (list, tuple)):
            raise wrong_type("args", "a list or a tuple", args)
        args = tuple(args)
    arguments.owns = True
    with cython.critical_section(args):
        for i in range(size_of(<PyObject*>args)):
            key_append(arguments, PySequence_Fast_ITEMS(args)[i])
    return 0


cdef inline object call_pinned(void* pin, Key* arguments):
    return PyObject_Vectorcall(
        <object>pinned_entry(pin).value, arguments.parts, arguments.size, NULL
    )


cdef class FunctionLibraryRuntime(CacheBase):
    cdef dict definitions
    cdef object handles

    def __cinit__(self):
        self.table.policy = COUNTED
        self.table.identity_first = True
        self.table.has_extras = True
        self.table.disposer_attached = True
        self.definitions = {}
        self.handles = itertools.count()

    def register(self, name, definition, *, dispose=None):
        """Give a function's definition a name, by which `instantiate` finds it.

        Parameters
        ----------
        name : str
            The function's name.
        definition : callable
            `definition(**attrs)` builds the body of an instance, and returns it as a callable.
        dispose : callable, optional
            `dispose(body)` is called once for each instance, when it ends.

        Raises
        ------
        AlreadyExistsError
            If the name is taken.
        FailedPreconditionError
            If the runtime is closed.
        """
        name = as_text(name, "name")
        check_callable(definition, "definition")
        check_callable(dispose, "dispose", True)
        check_open(self.table)
        record = (definition, dispose)
        if self.definitions.setdefault(name, record) is not record:
            raise AlreadyExistsError(f"a function with the name {name!r} is registered already")

    def instantiate(self, name, attrs=None, options=None):
        """Take a reference to a function's instance, which is built if there is none yet.

        Threads that ask together share one build. Match each call with one `release_handle`.

        Parameters
        ----------
        name : str
            The function's name.
        attrs : mapping, optional
            Keywords for the definition, which gets a deep copy. The values are None, numbers,
            strings, bytes, enum members, classes, dtypes, ufuncs, arrays, slices, ranges and `...`,
            or lists, tuples, sets and dicts of them. Their types count, and the order of the
            keywords does not.
        options : InstantiateOptions, optional
            Asks for an instance with separate state, or from other definitions.

        Returns
        -------
        int
            The instance's handle, for `run`. No other instance in this runtime ever gets it.

        Raises
        ------
        NotFoundError
            If no function has that name.
        TypeError
            If an attr is of another type, or the definition returns something not callable.
        FailedPreconditionError
            If the runtime is closed.

        Examples
        --------
        >>> lib = FunctionLibraryRuntime()
        >>> lib.register("scale", lambda factor: lambda x: factor * x)
        >>> [lib.instantiate("scale", {"factor": factor}) for factor in (2, 2, 2.0)]
        [0, 0, 1]
        """
        return self.instantiate_for(name, attrs, options, False)

    @cython.final
    cdef object instantiate_for(self, object name, object attrs, object options, bint is_impatient):
        cdef Key key
        cdef Claim claim
        key_init(&key)
        claim_init(&claim)
        claim.is_impatient = is_impatient
        try:
            key_add_instance(&key, name, attrs, options)
            hold_if_ready(self.table, &key, &claim.entry)
            if claim.entry == NULL:
                attrs = key_of_snapshot(&key, name, attrs, options)
                claim_key(self.table, &key, &claim, NULL)
            if claim.builds:
                self.build(&claim, as_text(name, "name"), attrs, as_options(options).overlay_lib)
            return self.add_reference(claim.entry)
        finally:
            key_free(&key)
            claim_drop(self.table, &claim)

    cdef int build(self, Claim* claim, str name, object attrs, object overlay) except -1:
        definition, dispose = self.look_up(name, overlay)
        if definition is ABSENT:
            raise NotFoundError(f"no function has the name {name!r}")
        body = definition(**attrs)
        if not py_is_callable(body):
            dispose_unstored(self.table, body, (dispose,))
            raise wrong_type(f"what the definition of {name!r} returns", "callable", body)
        return publish(self.table, claim, body, (dispose, next(self.handles)), 0)

    cdef tuple look_up(self, str name, object overlay):
        # The definition, or ABSENT, and its `dispose`.
        if overlay is not None and name in overlay:
            return overlay[name], None
        return self.definitions.get(name, (ABSENT, None))

    cdef object add_reference(self, Entry* instance):
        cdef Key key
        cdef Entry* anchor
        handle = handle_of(instance)
        key_of_handle(&key, handle)
        if lock_and_link(self.table, &key, ANCHOR, &anchor):
            target_of(anchor)[0] = instance
            hold_locked(self.table, instance)
        hold_locked(self.table, anchor)
        write_unlock(self.table)
        return handle

    def release_handle(self, handle):
        """Drop one reference to an instance. The last one ends it, once no call is running.

        An exception from `dispose` goes to the `cachecore` logger.

        Parameters
        ----------
        handle : int
            From `instantiate`. If its instance has ended, nothing happens.
        """
        self.release(as_handle(handle), False)

    cdef int release(self, object handle, bint raising) except -1:
        cdef Key key
        key_of_handle(&key, handle)
        return drop_anchor_hold(self.table, &key, raising)

    def run(self, handle, args):
        """Call an instance's body, and return its result. It is not disposed during the call.

        Parameters
        ----------
        handle : int
            From `instantiate`.
        args : list or tuple
            The body's positional arguments.

        Raises
        ------
        NotFoundError
            If the handle is unknown, or its last reference has been released.
        FailedPreconditionError
            If the runtime is closed.
        """
        cdef Key arguments
        cdef void* pin = NULL
        key_init(&arguments)
        try:
            copy_arguments(&arguments, args)
            pin = self.pin(as_handle(handle))
            result = call_pinned(pin, &arguments)
        finally:
            key_free(&arguments)
            if pin != NULL:
                self.unpin(pin)
        return result

    def get_function_body(self, handle):
        """The callable that the definition returned for an instance.

        Holding it does not keep the instance from being disposed.

        Parameters
        ----------
        handle : int
            From `instantiate`.

        Raises
        ------
        NotFoundError
            If the handle is unknown, or its last reference has been released.
        FailedPreconditionError
            If the runtime is closed.
        """
        cdef void* pin = self.pin(as_handle(handle))
        body = <object>pinned_entry(pin).value
        self.unpin(pin)
        return body

    @cython.final
    cdef void* pin(self, object handle) except NULL:
        cdef void* pin = self.try_pin(handle)
        if pin == NULL:
            check_open(self.table)
            raise NotFoundError(f"no live instance has the handle {handle}")
        return pin

    @cython.final
    cdef inline void* try_pin(self, object handle) except? NULL:
        cdef Key key
        cdef void* pin = NULL
        key_of_handle(&key, handle)
        cdef Stripe* stripe = read_lock_attached(self.table)
        cdef Entry* anchor = probe_locked(self.table, &key)
        if anchor != NULL:
            pin = pin_locked(stripe, target_of(anchor)[0])
        pf_unlock(&stripe.lock)
        return pin

    @cython.final
    cdef int unpin(self, void* pin) except -1:
        return drain(self.table) if unpin(self.table, pin) else 0

    def close(self):
        """End every instance, and refuse new ones with `FailedPreconditionError`.

        An instance that is running is disposed when its call ends.
        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
        table_close(self.table, True)
