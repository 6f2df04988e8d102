# cython: language_level=3, freethreading_compatible=True
"""Calls each function that the first release's .pxd declared."""

from cachecore._core cimport (
    cc_acquire,
    cc_add_hold,
    cc_cache,
    cc_cache_of,
    cc_constant_key,
    cc_drain,
    cc_insert,
    cc_kernel_key,
    cc_key,
    cc_key_free,
    cc_pin,
    cc_release,
    cc_remove_hold,
    cc_session_key,
    cc_value,
)


cdef object store_and_find(cc_cache* cache, cc_key* key, object value):
    cdef cc_pin* pin
    cc_release(cache, cc_insert(cache, key, value))
    with nogil:
        pin = cc_acquire(cache, key)
    found = <object>cc_value(pin)
    cc_release(cache, pin)
    cc_key_free(key)
    return found


def use_segment(segment):
    cdef cc_cache* cache = cc_cache_of(segment)
    cdef cc_key* session = cc_session_key("session")
    segment.add_hold("session")
    print(cc_add_hold(cache, session))
    segment.remove_hold("session")
    print(store_and_find(cache, cc_kernel_key("session", "node"), "kernel"))
    print(cc_remove_hold(cache, session))
    cc_key_free(session)
    cc_drain(cache)


def use_constants(constants):
    print(store_and_find(cc_cache_of(constants), cc_constant_key(1, "int32", None, "cpu"), "one"))
