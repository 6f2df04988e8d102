# The functions of _core.pxd, which has their contracts. A cc_cache is a Table, a cc_key is a Key on
# the heap, and a cc_pin is described in table/pin.pxi. A key's kind shows in its number of parts.

cdef enum:
    SESSION_PARTS = 1
    KERNEL_PARTS = 2

cdef const char* TWIN_WARNING = (
    b"cc_insert found its key under a dtype that is equal but another object, so cc_acquire, which "
    b"can't run ==, will never find it. Make all keys with one dtype object, or with its name."
)


cdef cc_cache* cc_cache_of(object cache) except NULL:
    if not isinstance(cache, (OpSegment, TensorHandleCache)):
        raise wrong_type("cache", "an OpSegment or a TensorHandleCache", cache)
    cdef Table* table = (<CacheBase>cache).table
    if not pf_load32(&table.used_without_gil):
        pf_lock(&table.home.lock)
        pf_store32(&table.used_without_gil, True)
        pf_unlock(&table.home.lock)
    return <cc_cache*>table


cdef Key* heap_key_new() except NULL:
    cdef Key* key = <Key*>malloc(sizeof(Key))
    if key == NULL:
        raise MemoryError
    key_init(key)
    key_own(key)
    return key


cdef cc_key* heap_key_of_texts(tuple texts) except NULL:
    cdef Key* key = heap_key_new()
    for text in texts:
        key_push_text(key, text)
    return <cc_key*>key


cdef cc_key* cc_session_key(object session_handle) except NULL:
    return heap_key_of_texts((as_text(session_handle, "session_handle"),))


cdef cc_key* cc_kernel_key(object session_handle, object node_name) except NULL:
    return heap_key_of_texts(
        (as_text(session_handle, "session_handle"), as_text(node_name, "node_name"))
    )


cdef cc_key* cc_constant_key(object value, object dtype, object ctx,
                             object device_name) except NULL:
    cdef Key* key = heap_key_new()
    try:
        key_add_constant(key, value, dtype, ctx, device_name)
    except BaseException:
        cc_key_free(<cc_key*>key)
        raise
    return <cc_key*>key


cdef void cc_key_free(cc_key* key) noexcept:
    if key != NULL:
        key_free(<Key*>key)
        free(key)


cdef inline void view_shared_key(Key* view, const cc_key* key) noexcept nogil:
    # A probe takes notes in its key, and this one may be in use on other threads.
    key_view(view, (<Key*>key).parts, (<Key*>key).size, (<Key*>key).hash)


cdef cc_pin* cc_insert(cc_cache* cache, const cc_key* key, object value) except NULL:
    cdef Table* table = <Table*>cache
    cdef Key view, session
    cdef Claim claim
    cdef void* pin = NULL
    view_shared_key(&view, key)
    cdef bint is_kernel = table.has_parents
    if is_kernel:
        if view.size != KERNEL_PARTS:
            raise TypeError("key must come from cc_kernel_key for an OpSegment")
        key_of_text(&session, <object>view.parts[0])
    elif view.size <= KERNEL_PARTS:
        raise TypeError("key must come from cc_constant_key for a TensorHandleCache")
    elif value is None:
        raise TypeError("value must not be None in a TensorHandleCache")
    claim_init(&claim)
    try:
        claim.has_value = True
        if not claim_key(table, &view, &claim, &session if is_kernel else NULL):
            raise no_such_session(<object>session.parts[0])
        if view.owns:  # It has taken the stored key's parts, which only `==` could match.
            PyErr_WarnEx(RuntimeWarning, TWIN_WARNING, 1)
        publish(table, &claim, value, None, 0)
        pin = pin_by_count(claim.entry)
        claim_drop(table, &claim)
    except BaseException:
        if pin != NULL:
            unpin(table, pin)
        claim_drop(table, &claim)
        raise
    finally:
        key_free(&view)
    return <cc_pin*>pin


cdef int cc_drain(cc_cache* cache) except -1:
    return drain(<Table*>cache)


cdef cc_pin* cc_acquire(cc_cache* cache, const cc_key* key) noexcept nogil:
    cdef Key view
    cdef void* pin = NULL
    view_shared_key(&view, key)
    cdef Stripe* stripe = read_lock(<Table*>cache)
    cdef Entry* entry = probe_locked(<Table*>cache, &view)
    if pf_likely(entry != NULL and entry.state >= READY):
        count_hit_locked(stripe, entry)
        pin = pin_locked(stripe, entry)
    else:
        stripe.misses += 1
    pf_unlock(&stripe.lock)
    return <cc_pin*>pin


cdef PyObject* cc_value(const cc_pin* pin) noexcept nogil:
    return pinned_entry(pin).value


cdef void cc_release(cc_cache* cache, cc_pin* pin) noexcept nogil:
    unpin(<Table*>cache, pin)


cdef Entry* lock_and_find_session(Table* table, const cc_key* key) noexcept nogil:
    cdef Key view
    view_shared_key(&view, key)
    lock_all(table)
    return probe_locked(table, &view) if view.size == SESSION_PARTS else NULL


cdef bint cc_add_hold(cc_cache* cache, const cc_key* session) noexcept nogil:
    cdef Entry* anchor = lock_and_find_session(<Table*>cache, session)
    if anchor != NULL:
        hold_locked(<Table*>cache, anchor)
    unlock_all(<Table*>cache)
    return anchor != NULL


cdef bint cc_remove_hold(cc_cache* cache, const cc_key* session) noexcept nogil:
    cdef Entry* anchor = lock_and_find_session(<Table*>cache, session)
    if anchor != NULL and anchor.holds == 1:
        doom_parent_locked(<Table*>cache, anchor)
    elif anchor != NULL:
        drop_hold_locked(<Table*>cache, anchor)
    unlock_all(<Table*>cache)
    return anchor != NULL
