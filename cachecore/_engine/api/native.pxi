# The functions of _core.pxd for a NativeCache. A cc_native is a Table, and a cc_ref is a pin.


cdef cc_native* cc_native_of(object cache) except NULL:
    if not py_is_type_or_child(<PyObject*>cache, NativeCache):
        raise wrong_type("cache", "a NativeCache", cache)
    return <cc_native*>(<CacheBase>cache).table


cdef int cc_get_or_build(cc_native* cache, const void* key, size_t size, cc_build_fn build,
                         void* arg, cc_ref** ref) noexcept nogil:
    cdef RawKey raw
    if not pf_likely(size <= MAX_RAW_BYTES):
        ref[0] = NULL
        return CC_KEY_TOO_LONG
    raw = raw_key(key, size)
    ref[0] = <cc_ref*>try_native_hit(<Table*>cache, &raw, False)
    if pf_likely(ref[0] != NULL):
        return 0
    return native_find_or_build(<Table*>cache, raw, <NativeBuilder>build, arg, <void**>ref)


cdef cc_ref* cc_find(cc_native* cache, const void* key, size_t size) noexcept nogil:
    cdef RawKey raw
    if not pf_likely(size <= MAX_RAW_BYTES):
        return NULL
    raw = raw_key(key, size)
    return <cc_ref*>try_native_hit(<Table*>cache, &raw, True)


cdef void* cc_pointer(const cc_ref* ref) noexcept nogil:
    return pointer_of(pinned_entry(ref))


cdef void cc_unref(cc_native* cache, cc_ref* ref) noexcept nogil:
    if pf_likely(ref != NULL):
        native_unpin(<Table*>cache, ref)


cdef int cc_erase(cc_native* cache, const void* key, size_t size) noexcept nogil:
    cdef RawKey raw
    if size > MAX_RAW_BYTES:
        return False
    raw = raw_key(key, size)
    return native_remove(<Table*>cache, &raw)
