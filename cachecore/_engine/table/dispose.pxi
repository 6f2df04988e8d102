# Disposing and freeing what a write unlinked. No lock is held here.


cdef object disposer_of(Table* table, PyObject* attachment):
    if table.disposer_attached:
        return (<tuple>attachment)[0]
    return None if table.dispose == NULL else <object>table.dispose


cdef int dispose_garbage(Table* table, Entry* garbage, bint raising) except -1:
    cdef Entry* in_order = NULL
    cdef Entry* entry
    cdef list errors = None
    while garbage != NULL:
        entry = garbage
        garbage = entry.next_unlinked
        push_unlinked(&in_order, entry)
    while in_order != NULL:
        entry = in_order
        in_order = entry.next_unlinked
        if disposes(table) and entry.value != NULL and (
            entry.generation == <uint16_t>pf_generation or table.disposes_inherited
        ):
            errors = try_dispose(
                disposer_of(table, extra_of(entry).attachment if table.has_extras else NULL),
                <object>entry.value,
                errors,
            )
        entry_free(table, entry)
    return 0 if errors is None else report(errors, raising)


cdef inline bint disposes(Table* table) noexcept nogil:
    return table.dispose != NULL or table.disposer_attached


cdef int dispose_unstored(Table* table, object value, object attachment) except -1:
    cdef list errors = try_dispose(disposer_of(table, <PyObject*>attachment), value, None)
    return 0 if errors is None else report(errors, False)


cdef list try_dispose(object dispose, object value, list errors):
    cdef PyObject* argument = <PyObject*>value
    if dispose is not None:
        try:
            call_through(dispose, &argument, 1, NULL, PF_STACK_FOR_DISPOSE)
        except BaseException as error:
            if errors is None:
                errors = []
            errors.append(error)
    return errors


cdef inline object call_through(object function, PyObject** args, size_t count, PyObject* keywords,
                                size_t stack):
    # Caches that call each other can recurse in C, where no Python frame counts the depth.
    if pf_stack_is_below(stack):
        raise RecursionError("the C stack is nearly used up")
    Py_EnterRecursiveCall(" in a cache's callback")
    try:
        return PyObject_Vectorcall(function, args, count, keywords)
    finally:
        Py_LeaveRecursiveCall()


cdef int report(list errors, bint raising) except -1:
    # An interrupt or an exit always goes on to the caller. What is not raised is logged.
    raised = errors[0] if raising else None
    for error in errors:
        if not isinstance(error, Exception):
            raised = error
            break
    for error in errors:
        if error is not raised:
            logger.error("dispose failed", exc_info=error)
    if raised is not None:
        raise raised
    return 0
