# Under gevent's monkey-patching, a greenlet stands in for a thread: it has an id of its own in the
# wait-for graph, and waits by napping, which lets the others run.

cdef double LONGEST_NAP = 0.02

cdef uint32_t modules_seen = 0    # Atomic: how many were loaded when we last looked for gevent.
cdef uint8_t gevent_loaded = False
cdef object greenlet_ids = weakref.WeakKeyDictionary()


cdef inline bint is_gevent_loaded() except -1:
    cdef PyObject* modules = <PyObject*>loaded_modules
    if not pf_likely(pf_load32(&modules_seen) == <uint32_t>PyDict_GET_SIZE(modules)):
        pf_store32(&modules_seen, <uint32_t>PyDict_GET_SIZE(modules))
        pf_store8(&gevent_loaded, "gevent.monkey" in loaded_modules)
    return pf_load8(&gevent_loaded)


cdef inline object gevent_in_use():
    # Its module, or None.
    return gevent_if_patched() if is_gevent_loaded() else None


cdef object gevent_if_patched():
    is_patched = getattr(loaded_modules.get("gevent.monkey"), "is_module_patched", None)
    return loaded_modules.get("gevent") if is_patched and is_patched("threading") else None


cdef inline uint32_t caller_id() except 0:
    # The thread's serial number, or its greenlet's.
    return pf_thread_serial() if pf_likely(not is_gevent_loaded()) else greenlet_id()


cdef uint32_t greenlet_id() except 0:
    gevent = gevent_if_patched()
    if gevent is None or (current := gevent.getcurrent()).parent is None:
        return pf_thread_serial()
    return greenlet_ids.get(current) or greenlet_ids.setdefault(current, pf_new_serial())
