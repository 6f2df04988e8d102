/* cachecore's API for C99 and C++17. Its manual is native.md and cython-api.md, in docs/internals.
 *
 * There is nothing to link. Call cachecore_import() as your module loads; that serves all of its
 * source files. A module that is built with this header runs on every later release of cachecore.
 * No pointer passed in may be NULL, unless its function says so. */
#ifndef CACHECORE_H
#define CACHECORE_H

#include <Python.h>
#include <stddef.h>

#define CACHECORE_API_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* Borrowed from a NativeCache, which you keep alive while you use it or any of its pins. */
typedef struct cc_native cc_native;

/* A pin: it keeps one value from being destroyed. Any thread may drop it. */
typedef struct cc_ref cc_ref;

/* What a builder fills in. It starts out zeroed, and `destroy` may stay NULL. */
typedef struct {
    void *pointer;
    size_t bytes;
    void (*destroy)(void *pointer);
} cc_built;

/* Returns 0, or a positive code of your own. Neither it nor `destroy` may throw or longjmp. */
typedef int (*cc_build_fn)(const void *key, size_t size, void *arg, cc_built *out);

enum { CC_CLOSED = -1, CC_NO_MEMORY = -2, CC_KEY_TOO_LONG = -3 }; /* A key may have 1 MiB. */

/* Borrowed from an OpSegment or a TensorHandleCache, which you keep alive. */
typedef struct cc_cache cc_cache;

/* Immutable and hashed. Any number of threads and caches may share one. */
typedef struct cc_key cc_key;

/* Keeps one Python value alive and undisposed. Any thread may release it. */
typedef struct cc_pin cc_pin;

/* Private: call the functions below. A later version only adds to the end. */
typedef struct {
    size_t version;
    cc_native *(*native_of)(PyObject *);
    int (*get_or_build)(cc_native *, const void *, size_t, cc_build_fn, void *, cc_ref **);
    cc_ref *(*find)(cc_native *, const void *, size_t);
    void *(*pointer)(const cc_ref *);
    void (*unref)(cc_native *, cc_ref *);
    int (*erase)(cc_native *, const void *, size_t);
    cc_cache *(*cache_of)(PyObject *);
    cc_key *(*session_key)(PyObject *);
    cc_key *(*kernel_key)(PyObject *, PyObject *);
    cc_key *(*constant_key)(PyObject *, PyObject *, PyObject *, PyObject *);
    void (*key_free)(cc_key *);
    cc_pin *(*insert)(cc_cache *, const cc_key *, PyObject *);
    int (*drain)(cc_cache *);
    cc_pin *(*acquire)(cc_cache *, const cc_key *);
    PyObject *(*value)(const cc_pin *);
    void (*release)(cc_cache *, cc_pin *);
    int (*add_hold)(cc_cache *, const cc_key *);
    int (*remove_hold)(cc_cache *, const cc_key *);
} cc_api;

/* Each source file defines it, and the linker keeps one for the module. */
#ifdef _WIN32
#define CACHECORE_ONE_PER_MODULE __declspec(selectany)
#else
#define CACHECORE_ONE_PER_MODULE __attribute__((weak, visibility("hidden")))
#endif
extern CACHECORE_ONE_PER_MODULE const cc_api *cc_imported;
CACHECORE_ONE_PER_MODULE const cc_api *cc_imported = NULL;

/* With the GIL, before anything else here. Returns 0, or -1 with an exception set. */
static inline int cachecore_import(void) {
    const cc_api *api = (const cc_api *)PyCapsule_Import("cachecore._core._C_API", 0);
    if (api == NULL && !PyErr_ExceptionMatches(PyExc_AttributeError)) return -1;
    if (api == NULL || api->version < CACHECORE_API_VERSION) {
        PyErr_Clear();
        PyErr_Format(PyExc_ImportError,
                     "this module needs version %d of cachecore's C API, and the cachecore that is "
                     "installed has %zu: upgrade it",
                     CACHECORE_API_VERSION, api == NULL ? 0 : api->version);
        return -1;
    }
    if (cc_imported != api) cc_imported = api;
    return 0;
}

/* ---- NativeCache ---- */

/* With the GIL. Returns NULL with a TypeError unless `cache` is a NativeCache. */
static inline cc_native *cc_native_of(PyObject *cache) { return cc_imported->native_of(cache); }

/* The rest of this part never needs or takes the GIL, and works on any thread. */

/* Pins the key's value, which one caller builds while the others wait. Returns 0, or the builder's
 * code or ours with `*ref` NULL. Call it without the GIL if a builder may take that. */
static inline int cc_get_or_build(cc_native *cache, const void *key, size_t size, cc_build_fn build,
                                  void *arg, cc_ref **ref) {
    return cc_imported->get_or_build(cache, key, size, build, arg, ref);
}

/* Pins the key's value, or returns NULL if it is absent or still being built. */
static inline cc_ref *cc_find(cc_native *cache, const void *key, size_t size) {
    return cc_imported->find(cache, key, size);
}

/* Good until the pin is dropped. */
static inline void *cc_pointer(const cc_ref *ref) { return cc_imported->pointer(ref); }

/* Call it once for each pin. It accepts a NULL `ref`, and may run a destructor. */
static inline void cc_unref(cc_native *cache, cc_ref *ref) { cc_imported->unref(cache, ref); }

/* Removes the key, and returns whether it had a value. A build that is running is not stored. */
static inline int cc_erase(cc_native *cache, const void *key, size_t size) {
    return cc_imported->erase(cache, key, size);
}

/* ---- OpSegment and TensorHandleCache ---- */

/* With the GIL. These steal no reference, and fail with NULL or -1 and an exception set. */

static inline cc_cache *cc_cache_of(PyObject *cache) { return cc_imported->cache_of(cache); }

/* You own a new key, and free it with cc_key_free, which accepts NULL. */
static inline cc_key *cc_session_key(PyObject *session_handle) {
    return cc_imported->session_key(session_handle);
}

static inline cc_key *cc_kernel_key(PyObject *session_handle, PyObject *node_name) {
    return cc_imported->kernel_key(session_handle, node_name);
}

static inline cc_key *cc_constant_key(PyObject *value, PyObject *dtype, PyObject *ctx,
                                      PyObject *device_name) {
    return cc_imported->constant_key(value, dtype, ctx, device_name);
}

static inline void cc_key_free(cc_key *key) { cc_imported->key_free(key); }

/* Stores `value` unless the key has one, and pins whichever is stored. It never waits. */
static inline cc_pin *cc_insert(cc_cache *cache, const cc_key *key, PyObject *value) {
    return cc_imported->insert(cache, key, value);
}

/* Disposes the values whose last pin or hold went without the GIL. */
static inline int cc_drain(cc_cache *cache) { return cc_imported->drain(cache); }

/* With or without the GIL. These never take it, or wait for a build. */

/* Pins the key's value, or returns NULL if there is none. */
static inline cc_pin *cc_acquire(cc_cache *cache, const cc_key *key) {
    return cc_imported->acquire(cache, key);
}

/* A borrowed reference, good until the pin is released. */
static inline PyObject *cc_value(const cc_pin *pin) { return cc_imported->value(pin); }

static inline void cc_release(cc_cache *cache, cc_pin *pin) { cc_imported->release(cache, pin); }

/* `session` comes from cc_session_key. Both return 0, and do nothing, if nobody holds it. */
static inline int cc_add_hold(cc_cache *cache, const cc_key *session) {
    return cc_imported->add_hold(cache, session);
}

static inline int cc_remove_hold(cc_cache *cache, const cc_key *session) {
    return cc_imported->remove_hold(cache, session);
}

#ifdef __cplusplus
}
#endif
#endif
