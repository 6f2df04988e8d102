# The supported Cython API of OpSegment and TensorHandleCache: see docs/cython-api.md.
# No pointer passed in may be NULL, unless its function says so.

from cpython.object cimport PyObject

# Borrowed from a cache object, which the caller keeps alive.
cdef struct cc_cache:
    char _opaque

# Immutable and hashed. Any number of threads and caches may share one.
cdef struct cc_key:
    char _opaque

# Keeps one value alive and undisposed. Any thread may release it.
cdef struct cc_pin:
    char _opaque


# With the GIL. Failure raises.

# `cache` is an OpSegment or a TensorHandleCache.
cdef cc_cache* cc_cache_of(object cache) except NULL

# The caller owns a new key and frees it with cc_key_free, which accepts NULL. Until then the key
# keeps its arguments alive, out of the collector's sight.
cdef cc_key* cc_session_key(object session_handle) except NULL
cdef cc_key* cc_kernel_key(object session_handle, object node_name) except NULL
cdef cc_key* cc_constant_key(object value, object dtype, object ctx, object device_name) except NULL
cdef void cc_key_free(cc_key* key) noexcept

# Stores `value` unless the key has one, and pins whichever is stored. It never waits for a build.
# An OpSegment disposes a value that lost; for an unknown session it raises NotFoundError and
# leaves the value with the caller.
cdef cc_pin* cc_insert(cc_cache* cache, const cc_key* key, object value) except NULL

# Disposes the values whose last pin or hold went without the GIL. So does any write from Python.
cdef int cc_drain(cc_cache* cache) except -1


# With or without the GIL. These never take it, raise, or wait for a build.

# Pins the key's value, or returns NULL if there is none. No `==` can run here, so a dtype of a
# class of your own must be the very object that was stored.
cdef cc_pin* cc_acquire(cc_cache* cache, const cc_key* key) noexcept nogil

# A borrowed reference, good until the pin is released.
cdef PyObject* cc_value(const cc_pin* pin) noexcept nogil

# Call it once for each pin, with the cache that gave it.
cdef void cc_release(cc_cache* cache, cc_pin* pin) noexcept nogil

# `session` comes from cc_session_key. Both return False, and do nothing, if nobody holds it.
cdef bint cc_add_hold(cc_cache* cache, const cc_key* session) noexcept nogil
cdef bint cc_remove_hold(cc_cache* cache, const cc_key* session) noexcept nogil
