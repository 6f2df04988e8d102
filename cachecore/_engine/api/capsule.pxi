# The functions that cachecore.h imports, in the order of its `cc_api`. Compiled modules depend on
# that order, so a new function goes at the end, and raises the version here and in the header.

cdef struct Api:
    size_t version
    void* functions[18]

cdef Api c_api
c_api.version = 1
c_api.functions[:] = [
    <void*>cc_native_of,
    <void*>cc_get_or_build,
    <void*>cc_find,
    <void*>cc_pointer,
    <void*>cc_unref,
    <void*>cc_erase,
    <void*>cc_cache_of,
    <void*>cc_session_key,
    <void*>cc_kernel_key,
    <void*>cc_constant_key,
    <void*>cc_key_free,
    <void*>cc_insert,
    <void*>cc_drain,
    <void*>cc_acquire,
    <void*>cc_value,
    <void*>cc_release,
    <void*>cc_add_hold,
    <void*>cc_remove_hold,
]
_C_API = PyCapsule_New(&c_api, b"cachecore._core._C_API", NULL)
