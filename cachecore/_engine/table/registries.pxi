# Dicts of weak references that any thread adds to, and from which the dead remove themselves.
#
# Free-threaded CPython may hand a dict's own lock to a waiter while that is stopped for a fork, and
# the child then finds it held for good. So threads take turns here, and none waits for that lock.

cdef uint32_t registries_lock = 0
cdef uint32_t registries_holder = 0  # Atomic: the serial number of the thread that has it.


def _in_turn(method, *args):
    # For a call that locks a dict which all threads use.
    cdef uint32_t unlocked = 0
    # A dict that grows may run the finalizers of other objects, and those may come here.
    if not PY_FREE_THREADED or pf_load32(&registries_holder) == pf_thread_serial():
        return method(*args)
    while not pf_cas32(&registries_lock, unlocked, pf_generation):
        with nogil:  # Only to wait: a daemon thread may never come back from here.
            unlocked = pf_await_unlock(&registries_lock)
    pf_store32(&registries_holder, pf_thread_serial())
    try:
        return method(*args)
    finally:
        pf_store32(&registries_holder, 0)
        pf_unlock(&registries_lock)


cdef int remember(dict registry, object identity, object value) except -1:
    # Unlike a WeakValueDictionary, it is safe to copy while other threads add to it.
    forget = functools.partial(_in_turn, registry.pop, identity)
    _in_turn(registry.__setitem__, identity, weakref.ref(value, forget))
    return 0


cdef list still_alive(dict registry):
    # The oldest first.
    values = [reference() for reference in _in_turn(registry.copy).values()]
    return [value for value in values if value is not None]
