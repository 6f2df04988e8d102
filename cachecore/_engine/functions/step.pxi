# Steps. A thread's `step` is NULL outside a call. Inside one it owns the call's *scope*, the tuple
# of the cancellation managers that can cancel it, until `step_of_this_call` swaps that for a real
# step. So a call that never asks pays two stores.

def step_of_this_call(make_step):
    cdef pf_thread_state* thread = pf_thread()
    if thread.step == NULL:
        raise FailedPreconditionError("current_step() works only inside a CapturedFunction's call")
    if type_of(thread.step) == &PyTuple_Type:
        step = make_step(<object>thread.step)
        if thread.step != NULL and type_of(thread.step) == &PyTuple_Type:
            swap_step(step)
    return <object>thread.step if thread.step != NULL else step


cdef object swap_step(object step):
    cdef PyObject* old = pf_thread().step
    incref(<PyObject*>step)
    pf_thread().step = <PyObject*>step
    return py_steal(old)


cdef inline object call_in_step(object body, PyObject** args, size_t count, tuple scope):
    cdef pf_thread_state* thread = pf_thread()
    cdef PyObject* outer = thread.step
    cdef PyObject* step
    incref(<PyObject*>scope)
    thread.step = <PyObject*>scope
    try:
        return PyObject_Vectorcall(body, args, count, NULL)
    finally:
        step = thread.step
        thread.step = outer
        # It is NULL only if greenlets have interleaved their calls on this thread.
        if pf_likely(step == NULL or type_of(step) == &PyTuple_Type):
            decref(step)
        else:
            py_steal(step)._finish()


cdef class ScopedStepContainer(CacheBase):
    cdef void* own_layout

    def __cinit__(self):
        self.table.has_extras = True
        self.table.disposer_attached = True

    def lookup_or_create(self, name, create_fn, dispose=None):
        """The step's resource of that name, which is built if the step has none yet.

        Parameters
        ----------
        name : str
            The resource's name within the step.
        create_fn : callable
            `create_fn()` builds the resource. If it raises, nothing is stored.
        dispose : callable, optional
            If this call builds the resource, `dispose(resource)` is called when the step ends.

        Raises
        ------
        FailedPreconditionError
            If the step has ended.
        """
        cdef Key key
        cdef Claim claim
        text = as_text(name, "name")
        if not py_is_callable(create_fn):
            raise wrong_type("create_fn", "callable", create_fn)
        if dispose is not None and not py_is_callable(dispose):
            raise wrong_type("dispose", "callable", dispose)
        key_of_text(&key, text)
        claim_init(&claim)
        try:
            claim_key(self.table, &key, &claim, NULL, FOREVER)
            if claim.builds:
                publish(self.table, &claim, create_fn(), (dispose,), 0)
            if not claim.stored:
                raise not_open(CLOSED)
            found = <object>claim.entry.value
        finally:
            claim_drop(self.table, &claim)
        return found

    def _clean(self):
        # Newest first: a resource may depend on those before it.
        write_lock(self.table)
        self.table.status = CLOSED
        while not list_is_empty(&self.table.cold.head):
            unlink_locked(self.table, <Entry*>self.table.cold.head.prev)
        clear_locked(self.table)
        write_unlock(self.table)
