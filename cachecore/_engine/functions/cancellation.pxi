# What a CancellationManager does. It is compiled because an interrupt can come between any two
# lines of Python, and would leave steps uncancelled or linked for ever.
#
# A manager's `_dependents` are the managers that are cancelled with it. Its `_callbacks` map a
# token to a callback and the thread that registered it. Whoever takes a callback out calls it, so
# there is no lock to be left held.

cdef str CALLBACK_FAILED = "a cancellation callback failed"


def cancel_all(managers):
    """Set the flags of these managers and their dependents, and only then call the callbacks."""
    cdef list found = list(managers), errors = []
    cdef set seen = set(found)
    for manager in found:
        manager._cancelled = True
        for dependent in manager._dependents.copy():
            if dependent not in seen:
                seen.add(dependent)
                found.append(dependent)
    for manager in found:
        for token in manager._callbacks.copy():
            call_back(manager, token, errors)
    report(errors, False, CALLBACK_FAILED)


def add_cancellation_callback(manager, token, callback):
    manager._callbacks[token] = (callback, pf_thread_serial())
    if manager._cancelled:
        errors = []
        call_back(manager, token, errors)
        report(errors, False, CALLBACK_FAILED)


cdef int call_back(object manager, object token, list errors) except -1:
    callback, thread = manager._callbacks.pop(token, (None, 0))
    # After a fork, the work that another thread's callback would stop is the parent's.
    if callback is not None and not pf_thread_was_left_in_parent(thread):
        try:
            callback()
        except BaseException as error:
            errors.append(error)
    return 0


cdef int link_manager(object manager, tuple scope) except -1:
    # Linking before looking means that a cancellation on another thread is not missed.
    for parent in scope:
        parent._dependents.add(manager)
        if parent._cancelled and not manager._cancelled:
            cancel_all((manager,))
    return 0


cdef int unlink_manager(object manager, tuple scope) except -1:
    for parent in scope:
        parent._dependents.discard(manager)
    return 0
