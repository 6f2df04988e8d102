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


cdef inline tuple as_arguments(object args):
    # A copy, because the function may change the list while it runs.
    if type(args) is list:
        return tuple(<list>args)
    if not isinstance(args, (list, tuple)):
        raise wrong_type("args", "a list or a tuple", args)
    return tuple(args)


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
        """Name a function. `definition(**attrs)` builds its body, and `dispose(body)` ends it."""
        name = as_text(name, "name")
        if not py_is_callable(definition):
            raise wrong_type("definition", "callable", definition)
        if dispose is not None and not py_is_callable(dispose):
            raise wrong_type("dispose", "callable", dispose)
        check_open(self.table)
        record = (definition, dispose)
        if self.definitions.setdefault(name, record) is not record:
            raise AlreadyExistsError(f"a function with the name {name!r} is registered already")

    def instantiate(self, name, attrs=None, options=None):
        """The handle of the function's instance for these attrs, with one more reference."""
        cdef Key key
        cdef Claim claim
        key_init(&key)
        claim_init(&claim)
        try:
            key_add_instance(&key, name, attrs, options)
            hold_if_ready(self.table, &key, &claim.entry)
            if claim.entry == NULL:
                attrs = key_of_snapshot(&key, name, attrs, options)
                claim_key(self.table, &key, &claim, NULL, FOREVER)
            if claim.builds:
                self.build(&claim, as_text(name, "name"), attrs, as_options(options).overlay_lib)
            return self.add_reference(claim.entry)
        finally:
            key_free(&key)
            claim_drop(self.table, &claim)

    cdef int build(self, Claim* claim, str name, object attrs, object overlay) except -1:
        if overlay is not None and name in overlay:
            definition, dispose = overlay[name], None
        elif name in self.definitions:
            definition, dispose = self.definitions[name]
        else:
            raise NotFoundError(f"no function has the name {name!r}")
        body = definition(**attrs)
        if not py_is_callable(body):
            dispose_unstored(self.table, body, (dispose,))
            raise wrong_type(f"what the definition of {name!r} returns", "callable", body)
        return publish(self.table, claim, body, (dispose, next(self.handles)), 0)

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
        """Drop one reference, if there is any. The last one ends the instance."""
        self.release(as_handle(handle), False)

    cdef int release(self, object handle, bint raising) except -1:
        cdef Key key
        key_of_handle(&key, handle)
        return drop_anchor_hold(self.table, &key, raising)

    def run(self, handle, args):
        """Call the instance's body with `*args`. It is not disposed before the call ends."""
        cdef tuple arguments = as_arguments(args)
        cdef void* pin = self.pin(as_handle(handle))
        try:
            return (<object>pinned_entry(pin).value)(*arguments)
        finally:
            self.unpin(pin)

    def get_function_body(self, handle):
        """What the definition returned for this instance."""
        cdef void* pin = self.pin(as_handle(handle))
        body = <object>pinned_entry(pin).value
        self.unpin(pin)
        return body

    cdef void* pin(self, object handle) except NULL:
        cdef Key key
        cdef void* pin = NULL
        key_of_handle(&key, handle)
        cdef Stripe* stripe = read_lock_attached(self.table)
        cdef Entry* anchor = probe_locked(self.table, &key)
        if anchor != NULL:
            pin = pin_locked(stripe, target_of(anchor)[0])
        pf_unlock(&stripe.lock)
        if pin == NULL:
            check_open(self.table)
            raise NotFoundError(f"no live instance has the handle {handle}")
        return pin

    cdef int unpin(self, void* pin) except -1:
        return drain(self.table) if unpin(self.table, pin) else 0

    def close(self):
        """End every instance. Raises the first error from a `dispose`."""
        table_close(self.table, True)
