# The supported Cython API. include/cachecore.h has the same for C and C++.
# No pointer passed in may be NULL, unless its function says so.

from cpython.object cimport PyObject

# ---- NativeCache: byte keys and pointers. See docs/internals/native.md.

# Borrowed from a NativeCache, which the caller keeps alive.
cdef struct cc_native:
    char _opaque

# A pin: it keeps one value from being destroyed. Any thread may drop it.
cdef struct cc_ref:
    char _opaque

# What a builder fills in. It starts out zeroed, and `destroy` may stay NULL.
ctypedef struct cc_built:
    void* pointer
    size_t bytes
    void (*destroy)(void* pointer) noexcept nogil

# Returns 0, or a positive code of your own.
ctypedef int (*cc_build_fn)(const void* key, size_t size, void* arg, cc_built* out) noexcept nogil

cdef enum:
    CC_CLOSED = -1
    CC_NO_MEMORY = -2
    CC_KEY_TOO_LONG = -3  # A key may have 1 MiB.

# With the GIL. Anything but a NativeCache raises TypeError.
cdef cc_native* cc_native_of(object cache) except NULL

# The rest never need or take the GIL, and work on any thread.

# Pins the key's value, which one caller builds while the others wait. Returns 0, or the builder's
# code or ours with `ref[0]` NULL. Call it without the GIL if a builder may take that.
cdef int cc_get_or_build(cc_native* cache, const void* key, size_t size, cc_build_fn build,
                         void* arg, cc_ref** ref) noexcept nogil

# Pins the key's value, or returns NULL if it is absent or still being built.
cdef cc_ref* cc_find(cc_native* cache, const void* key, size_t size) noexcept nogil

# Good until the pin is dropped.
cdef void* cc_pointer(const cc_ref* ref) noexcept nogil

# Call it once for each pin. It accepts NULL, and may run a destructor.
cdef void cc_unref(cc_native* cache, cc_ref* ref) noexcept nogil

# Removes the key, and returns whether it had a value. A build that is running is not stored.
cdef int cc_erase(cc_native* cache, const void* key, size_t size) noexcept nogil


# ---- OpSegment and TensorHandleCache: Python objects. See docs/internals/cython-api.md.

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
