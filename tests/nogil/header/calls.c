/* Calls every function of the header, and returns what they gave. */
#include <cachecore.h>
#include <string.h>

static int answer = 42, destroyed;

static void destroy(void *pointer) { destroyed += pointer == &answer; }

static int build(const void *key, size_t size, void *arg, cc_built *out) {
    if (size != 3 || memcmp(key, "key", 3) != 0) return 9;
    out->pointer = arg;
    out->bytes = sizeof answer;
    out->destroy = destroy;
    return 0;
}

PyObject *use_native(PyObject *module, PyObject *object) {
    cc_native *cache = cc_native_of(object);
    cc_ref *built, *found;
    (void)module;
    if (cache == NULL) return NULL;
    int refused = cc_get_or_build(cache, "bad", 3, build, NULL, &built);
    int code = cc_get_or_build(cache, "key", 3, build, &answer, &built);
    if (code != 0) return PyBool_FromLong(code == CC_CLOSED);
    found = cc_find(cache, "key", 3);
    int erased = cc_erase(cache, "key", 3), value = *(int *)cc_pointer(found);
    cc_unref(cache, built);
    int early = destroyed;
    cc_unref(cache, found);
    return Py_BuildValue("iiiii", refused, value, erased, early, destroyed);
}

PyObject *use_objects(PyObject *module, PyObject *args) {
    PyObject *segment, *constants, *session, *node, *number;
    if (!PyArg_ParseTuple(args, "OOOOO", &segment, &constants, &session, &node, &number)) return NULL;
    cc_cache *kernels = cc_cache_of(segment), *handles = cc_cache_of(constants);
    cc_key *hold = cc_session_key(session), *kernel = cc_kernel_key(session, node);
    cc_key *constant = cc_constant_key(number, node, Py_None, session);
    cc_release(handles, cc_insert(handles, constant, module));
    cc_release(kernels, cc_insert(kernels, kernel, number));
    cc_pin *pin = cc_acquire(kernels, kernel);
    int holds = cc_add_hold(kernels, hold);
    while (cc_remove_hold(kernels, hold)) holds += 10;
    PyObject *result = Py_BuildValue("Oi", cc_value(pin), holds);
    cc_release(kernels, pin);
    cc_key_free(hold);
    cc_key_free(kernel);
    cc_key_free(constant);
    if (cc_drain(kernels) != 0) Py_CLEAR(result);
    return result;
}
