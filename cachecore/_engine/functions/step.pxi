# Steps. A thread's `step` is NULL outside a call. Inside one it owns the call's *scope*, the tuple
# of the cancellation managers that can cancel it, until `step_of_this_call` swaps that for a real
# step. So a call that never asks pays two stores.
#
# Linking a step and finishing it run no Python of ours, in which an interrupt could land.

def step_of_this_call(make_step):
    cdef pf_thread_state* thread = pf_thread()
    if thread.step == NULL:
        raise FailedPreconditionError("current_step() works only inside a CapturedFunction's call")
    if type_of(thread.step) == &PyTuple_Type:
        step = make_step(<object>thread.step)
        if thread.step != NULL and type_of(thread.step) == &PyTuple_Type:
            swap_step(step)
            link_manager(step.cancellation_manager, step._scope)
    return <object>thread.step if thread.step != NULL else step


def is_in_step():
    return pf_thread().step != NULL


def call_in_scope(tuple scope not None, function, *args):
    """Call `function(*args)`, so that these managers can also cancel the steps that it runs."""
    return call_in_step(function, py_tuple_items(<PyObject*>args), len(args), scope)


cdef object swap_step(object step):
    cdef PyObject* old = pf_thread().step
    incref(<PyObject*>step)
    pf_thread().step = <PyObject*>step
    return py_steal(old)


cdef tuple enclosing_scope():
    # What cancels a step also cancels the calls that it makes.
    cdef PyObject* step = pf_thread().step
    if step == NULL:
        return ()
    return <tuple>step if type_of(step) == &PyTuple_Type else ((<object>step).cancellation_manager,)


cdef PyObject* enter_nested(tuple scope) except? NULL:
    # Returns the outer step. It is read last, since allocating may run a finalizer that swaps it.
    cdef pf_thread_state* thread = pf_thread()
    nested = enclosing_scope() + scope
    cdef PyObject* outer = thread.step
    incref(<PyObject*>nested)
    thread.step = <PyObject*>nested
    return outer


cdef inline object call_in_step(object body, PyObject** args, size_t count, tuple scope):
    cdef pf_thread_state* thread = pf_thread()
    cdef PyObject* outer = thread.step
    cdef PyObject* step
    if pf_likely(outer == NULL):
        incref(<PyObject*>scope)
        thread.step = <PyObject*>scope
    else:
        outer = enter_nested(scope)
    try:
        result = PyObject_Vectorcall(body, args, count, NULL)
    finally:
        step = thread.step
        thread.step = outer
        # It is NULL only if greenlets have interleaved their calls on this thread.
        if pf_likely(step == NULL or type_of(step) == &PyTuple_Type):
            decref(step)
        else:
            finish_step(py_steal(step))
    return result


cdef object resume_in_step(object method, tuple args, object step):
    # For a step that outlasts the call. Until it returns, the resuming step can cancel it too.
    cdef pf_thread_state* thread = pf_thread()
    cdef PyObject* own
    manager = step.cancellation_manager
    borrowed = tuple([parent for parent in enclosing_scope() if parent not in step._scope])
    cdef PyObject* outer = thread.step
    incref(<PyObject*>step)
    thread.step = <PyObject*>step
    try:
        link_manager(manager, borrowed)
        result = method(*args)
    finally:
        own, thread.step = thread.step, outer
        decref(own)
        unlink_manager(manager, borrowed)
    return result


cdef int finish_step(object step) except -1:
    try:
        unlink_manager(step.cancellation_manager, step._scope)
        step.cancellation_manager._callbacks.clear()
    finally:
        step.container._clean()
    return 0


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
        check_callable(create_fn, "create_fn")
        check_callable(dispose, "dispose", True)
        key_of_text(&key, text)
        claim_init(&claim)
        try:
            claim_key(self.table, &key, &claim, NULL)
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
