# Without the GIL, threads that call one instance's method would fight over the counts of references
# of its `__dict__` and its cache. So each stripe of the method's table remembers the cache that its
# thread used last, and a call borrows that, with a pin in one of the stripe's slots.
#
# The instance's InstanceCaches keeps the cache alive meanwhile. Before it lets go, it *recalls* the
# cache, which turns the pins into references, as unlinking does for an entry: see table/pin.pxi.


cdef inline object call_instances_cache(Memoized method, PyObject** args, size_t count,
                                        PyObject* keywords):
    cdef Stripe* stripe = read_lock(method.table)
    cdef PyObject* borrowed = stripe.last_cache
    cdef void** pin = NULL
    if borrowed != NULL and is_cache_of(borrowed, <PyObject*>method, args[0]):
        pin = take_slot_locked(stripe, borrowed)
    pf_unlock(&stripe.lock)
    if not pf_likely(pin != NULL):
        cache = remembered_cache(method, <object>args[0])
        return cache.vectorcall(cache, args, count, keywords)
    try:
        return (<Memoized>borrowed).vectorcall(<object>borrowed, args, count, keywords)
    finally:
        if is_tagged(pf_exchange(pin, NULL)):
            decref(borrowed)


cdef inline bint is_cache_of(PyObject* cache, PyObject* method, PyObject* instance) noexcept:
    cdef PyObject* reference = <PyObject*>(<Memoized>cache).instance
    return <PyObject*>(<Memoized>cache).method == method and (
        py_refers_to(<object>reference, <object>instance)
    )


cdef Memoized remembered_cache(Memoized method, object instance):
    cdef Memoized cache = method.cache_of(instance)
    cdef Stripe* stripe = read_lock(method.table)
    if cache.may_be_borrowed:
        stripe.last_cache = <PyObject*>cache
    pf_unlock(&stripe.lock)
    return cache


cdef void forget_last_caches(Memoized method, object instance) noexcept:
    # The instance gets a new cache. Its old one may live on in a copy of its `__dict__`.
    cdef Stripe* stripe = &method.table.home
    lock_all(method.table)
    while stripe != NULL:
        if stripe.last_cache != NULL and (
            is_cache_of(stripe.last_cache, <PyObject*>method, <PyObject*>instance)
        ):
            stripe.last_cache = NULL
        stripe = stripe.next
    unlock_all(method.table)


cdef void recall(Memoized cache) noexcept:
    # The caller has a reference. With the GIL, the method itself remembers the last cache.
    cdef PyObject* address = <PyObject*>cache
    cdef Table* table = cache.method.table
    cdef Stripe* stripe = &table.home
    lock_all(table)
    cache.may_be_borrowed = False
    if cache.method.last_cache == address:
        cache.method.last_cache = NULL
    while stripe != NULL:
        if stripe.last_cache == address:
            stripe.last_cache = NULL
        stripe = stripe.next
    count_slot_pins(&table.home, address, add_reference)
    unlock_all(table)


cdef void add_reference(void* cache, int change) noexcept nogil:
    if change > 0:
        incref(<PyObject*>cache)
    else:
        undo_incref(<PyObject*>cache)
