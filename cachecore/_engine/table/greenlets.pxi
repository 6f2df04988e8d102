# Under gevent's monkey-patching, a greenlet stands in for a thread: it has an id of its own in the
# wait-for graph, and waits by napping, which lets the others run.

cdef double LONGEST_NAP = 0.02

cdef uint32_t modules_seen = 0    # Atomic: how many were loaded when we last looked for gevent.
cdef uint8_t gevent_loaded = False
cdef object greenlet_ids = weakref.WeakKeyDictionary()


cdef inline object gevent_in_use():
    # Its module, or None.
    if not pf_likely(pf_load32(&modules_seen) == <uint32_t>len(loaded_modules)):
        pf_store32(&modules_seen, <uint32_t>len(loaded_modules))
        pf_store8(&gevent_loaded, "gevent.monkey" in loaded_modules)
    return None if pf_likely(not pf_load8(&gevent_loaded)) else gevent_if_patched()


cdef object gevent_if_patched():
    is_patched = getattr(loaded_modules.get("gevent.monkey"), "is_module_patched", None)
    return loaded_modules.get("gevent") if is_patched and is_patched("threading") else None


cdef inline uint32_t caller_id() except 0:
    # The thread's serial number, or its greenlet's.
    gevent = gevent_in_use()
    return pf_thread_serial() if pf_likely(gevent is None) else greenlet_id(gevent)


cdef uint32_t greenlet_id(object gevent) except 0:
    current = gevent.getcurrent()
    if current.parent is None:
        return pf_thread_serial()
    return greenlet_ids.get(current) or greenlet_ids.setdefault(current, pf_new_serial())
