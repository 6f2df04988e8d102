# Disposing and freeing what a write unlinked. No lock is held here.
#
# That happens at once and on this thread, with three exceptions. What a task frees goes to a worker
# thread. What a bystander frees goes to the background thread, if the table uses it. And where
# `dispose` returns a coroutine, a worker thread sees that through: see _builds/disposal.py.

cdef object Coroutine = collections.abc.Coroutine
cdef tuple REMOVAL_CAUSES = tuple(RemovalCause)


@cython.internal
cdef class Origin:
    # An attachment that says which event loop built the value, for an async `dispose` to run on.
    cdef readonly object loop  # A weak reference, or None.
    cdef uint32_t loop_thread

    cdef int note_loop(self) except -1:
        loop = get_running_loop()
        if loop is not None:
            watch_shutdown_of(loop)
            self.loop, self.loop_thread = weakref.ref(loop), pf_thread_serial()
        return 0

    # The steps of its value's disposal, for a pool with a budget to follow.

    cpdef note_disposer(self):
        pass

    cpdef handed_to_loop(self, bint is_running):
        pass

    cpdef disposed(self):
        pass


@cython.final
@cython.internal
cdef class KeyOrigin(Origin):
    # Stands for the key of a Cache's entry, where an async `on_remove` may need to know the loop.
    cdef object key


cdef inline PyObject* key_in(PyObject* attachment) noexcept nogil:
    if type_of(attachment) == KEY_ORIGIN:
        return <PyObject*>(<KeyOrigin>attachment).key
    return attachment


cdef PyTypeObject* KEY_ORIGIN = <PyTypeObject*>KeyOrigin


cdef inline bint is_coroutine(object value) except -1:
    return py_is_awaitable(value) and isinstance(value, Coroutine)


cdef object disposer_of(Table* table, PyObject* attachment):
    if table.disposer_attached:
        return (<tuple>attachment)[0]
    return None if table.dispose == NULL else <object>table.dispose


cdef inline bint disposes(Table* table) noexcept nogil:
    return table.dispose != NULL or table.disposer_attached


cdef inline bint needs_disposal(Table* table) noexcept nogil:
    # With a budget or the background thread, merely freeing a value counts as disposing it.
    return disposes(table) or table.background or table.after_write != NULL


cdef inline void count_disposal_locked(Table* table) noexcept nogil:
    notice_fork_locked(table)
    pf_add32(&table.disposing, 1)


cdef inline int dispose_garbage(Table* table, Entry* garbage, int purpose) except -1:
    cdef Entry* in_order = NULL
    cdef Entry* entry
    if table.is_native:
        with nogil:  # A destructor may wait for a thread that wants the GIL.
            release_native_garbage(table, garbage)
        return 0
    while garbage != NULL:
        entry = garbage
        garbage = entry.next_unlinked
        push_unlinked(&in_order, entry)
    if needs_disposal(table):
        return dispose_or_hand_over(table, in_order, purpose)
    free_entries(table, in_order)
    return 0


cdef void free_entries(Table* table, Entry* following) noexcept:
    cdef Entry* entry
    while following != NULL:
        entry = following
        following = entry.next_unlinked
        entry_free(table, entry)


cdef inline bint is_handed_over(Table* table, int purpose) noexcept:
    return purpose == INCIDENTAL and (table.background or pf_thread().awaited == table)


cdef int dispose_or_hand_over(Table* table, Entry* entries, int purpose) except -1:
    cdef Entry* entry = entries
    if is_handed_over(table, purpose):
        while entry != NULL and not has_value(entry):
            entry = entry.next_unlinked
        if entry != NULL:
            return new_disposal(table, entries).hand_over()
    return dispose_entries(table, entries, purpose)


cdef int dispose_entries(Table* table, Entry* following, int purpose) except -1:
    # Ends what count_disposal_locked began.
    cdef Entry* entry
    cdef uint32_t generation = pf_generation
    cdef Outcomes outcomes = None
    cdef Origin origin
    try:
        if table.after_write != NULL:
            note_disposer_of_all(table, following)
        while following != NULL:
            entry = following
            following = entry.next_unlinked
            if not has_value(entry):
                entry_free(table, entry)
                continue
            origin = origin_in(attachment_of(table, entry))
            if entry.generation == <uint16_t>pf_generation or table.disposes_inherited:
                outcomes = try_dispose(table, entry, outcomes)
            entry_free(table, entry)
            if origin is not None:
                outcomes = end_unless_awaited(origin, outcomes)
        return 0 if outcomes is None else outcomes.conclude(table, purpose)
    finally:
        if generation == pf_generation:
            pf_add32(&table.disposing, -1)


cdef int note_disposer_of_all(Table* table, Entry* entry) except -1:
    while entry != NULL:
        origin = origin_in(attachment_of(table, entry))
        if origin is not None:
            origin.note_disposer()
        entry = entry.next_unlinked
    return 0


cdef inline Origin origin_in(PyObject* attachment):
    if attachment != NULL and py_is_type_or_child(attachment, Origin):
        return <Origin>attachment
    return None


cdef int dispose_unstored(Table* table, object value, object attachment) except -1:
    # By way of an entry without a key, so that it goes where the table's other values go.
    cdef Key key
    cdef Entry* entry
    if not needs_disposal(table):
        return 0
    key_init(&key)
    entry = entry_new(table, &key, ENDED)
    incref(<PyObject*>value)
    entry.value = <PyObject*>value
    entry.cause = REPLACED
    if table.has_extras:
        incref(<PyObject*>attachment)
        extra_of(entry).attachment = <PyObject*>attachment
    write_lock(table)
    push_unlinked(&table.garbage, entry)
    return write_unlock(table)


cdef Outcomes try_dispose(Table* table, Entry* entry, Outcomes outcomes):
    cdef PyObject* attachment = attachment_of(table, entry)
    dispose = disposer_of(table, attachment)
    if dispose is None or table.reports_removals and entry.cause == UNREPORTED:
        return outcomes
    try:
        if table.reports_removals:
            cause = REMOVAL_CAUSES[entry.cause - 1]
            removal = <object>key_in(attachment), <object>entry.value, cause
            result = call_through(
                dispose, py_tuple_items(<PyObject*>removal), 3, NULL, PF_STACK_FOR_DISPOSE
            )
        else:
            result = call_through(dispose, &entry.value, 1, NULL, PF_STACK_FOR_DISPOSE)
        if is_coroutine(result):
            outcomes = outcomes or Outcomes()
            outcomes.coroutines.append((result, origin_in(attachment)))
    except BaseException as error:
        outcomes = outcomes or Outcomes()
        outcomes.errors.append(error)
    return outcomes


cdef Outcomes end_unless_awaited(Origin origin, Outcomes outcomes):
    try:
        if not (outcomes and outcomes.coroutines and outcomes.coroutines[-1][1] is origin):
            origin.disposed()
    except BaseException as error:
        outcomes = outcomes or Outcomes()
        outcomes.errors.append(error)
    return outcomes


@cython.final
@cython.internal
cdef class Outcomes:
    # What calls to `dispose` left to deal with. Most leave nothing, and need no such object.
    cdef list errors
    cdef list coroutines  # Each with its value's Origin or None.

    def __cinit__(self):
        self.errors, self.coroutines = [], []

    cdef int conclude(self, Table* table, int purpose) except -1:
        if self.coroutines:
            pf_add32(&table.disposing, 1)
            self.errors += await_disposals(
                self.coroutines, new_disposal(table, NULL), purpose != INCIDENTAL
            )
        return report(self.errors, purpose == RAISING) if self.errors else 0


@cython.final
@cython.internal
@cython.no_gc_clear
cdef class Disposal:
    # Entries on their way to another thread, which calls this. Until then the table counts them
    # as being disposed.
    cdef TableOwner owner
    cdef Entry* entries
    cdef uint32_t generation

    def __call__(self):
        cdef Entry* entries
        cdef uint32_t generation
        with cython.critical_section(self):
            entries, self.entries = self.entries, NULL
            generation, self.generation = self.generation, 0
        if generation == pf_generation:
            dispose_entries(&self.owner.table, entries, INCIDENTAL)
        else:
            free_entries(&self.owner.table, entries)

    def __dealloc__(self):
        if self.entries != NULL:
            free_entries(&self.owner.table, self.entries)

    cdef int hand_over(self) except -1:
        try:
            if not self.owner.table.background:
                worker_threads.submit(functools.partial(contextvars.copy_context().run, self))
            elif background_thread().is_current():
                self()
            else:
                background_thread().submit(self)
        except BaseException as error:  # An interrupt, or there is no thread to be had.
            self()
            if not isinstance(error, Exception):
                raise
        return 0


cdef Disposal new_disposal(Table* table, Entry* entries):
    cdef Disposal disposal = Disposal.__new__(Disposal)
    disposal.owner = <TableOwner>table.owner
    disposal.entries = entries
    disposal.generation = pf_generation
    return disposal


cdef inline object call_through(object function, PyObject** args, size_t count, PyObject* keywords,
                                size_t stack):
    # Caches that call each other can recurse in C, where no Python frame counts the depth.
    if pf_stack_is_below(stack):
        raise RecursionError("the C stack is nearly used up")
    Py_EnterRecursiveCall(" in a cache's callback")
    cdef PyObject* result = py_vectorcall(function, args, count, keywords)
    Py_LeaveRecursiveCall()
    return py_steal(result)


cdef int report(list errors, bint raising, str message="dispose failed") except -1:
    # An interrupt or an exit always goes on to the caller. What is not raised is logged.
    raised = errors[0] if raising else None
    for error in errors:
        if not isinstance(error, Exception):
            raised = error
            break
    for error in errors:
        if error is not raised:
            logger.error(message, exc_info=error)
    if raised is not None:
        raise raised
    return 0
