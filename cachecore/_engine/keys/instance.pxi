# The key of a function's instance: (overlay, state handle, name, *attrs), the attrs by name.


cdef class InstantiateOptions:
    cdef readonly str state_handle
    cdef readonly object overlay_lib

    def __cinit__(self, *, state_handle="", overlay_lib=None):
        if overlay_lib is not None and not isinstance(overlay_lib, Mapping):
            raise wrong_type("overlay_lib", "a mapping from names to definitions", overlay_lib)
        self.state_handle = as_text(state_handle, "state_handle")
        self.overlay_lib = overlay_lib


cdef InstantiateOptions NO_OPTIONS = InstantiateOptions()


cdef inline InstantiateOptions as_options(object options):
    if options is None:
        return NO_OPTIONS
    if not isinstance(options, InstantiateOptions):
        raise wrong_type("options", "an InstantiateOptions", options)
    return <InstantiateOptions>options


cdef int key_add_instance(Key* key, object name, object attrs, object options) except -1:
    cdef InstantiateOptions chosen = as_options(options)
    key_own(key)
    key_push_identity(key, chosen.overlay_lib)
    key_push_text(key, chosen.state_handle)
    key_push_text(key, name if type(name) is str else as_text(name, "name"))
    if attrs is None:
        return 0
    if type(attrs) is not dict:
        if not isinstance(attrs, Mapping):
            raise wrong_type("attrs", "a mapping", attrs)
        attrs = dict(attrs)
    return key_add_attrs(key, <dict>attrs)


cdef dict key_of_snapshot(Key* key, object name, object attrs, object options):
    # Makes the key anew from a copy of the attrs, which it returns. The caller's may change while
    # we wait, or while a body that kept them runs.
    snapshot = copy.deepcopy({} if attrs is None else dict(attrs))
    key_free(key)
    key_init(key)
    key_add_instance(key, name, snapshot, options)
    return snapshot


cdef int by_attr_name(const void* a, const void* b) noexcept:
    return PyUnicode_Compare((<PyObject**>a)[0], (<PyObject**>b)[0])


cdef int key_add_attrs(Key* key, dict attrs) except -1:
    cdef Key pairs
    cdef Py_ssize_t i
    key_init(&pairs)
    key_own(&pairs)
    try:
        for name, value in attrs.items():
            if type(name) is not str:
                name = as_text(name, "each name in attrs")
            key_append(&pairs, <PyObject*>name)
            key_append(&pairs, <PyObject*>value)
        sort_pairs(pairs.parts, pairs.size)
        for i in range(0, pairs.size, 2):
            key_push_text(key, <object>pairs.parts[i])
            key_add_hot(key, <object>pairs.parts[i + 1], ATTR, "attrs")
    finally:
        key_free(&pairs)
    return 0


cdef inline void sort_pairs(PyObject** items, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i, j
    if size > INLINE_PARTS:
        qsort(items, size >> 1, 2 * sizeof(PyObject*), <Comparison><void*>by_attr_name)
        return
    # For the usual handful, a call to qsort would cost as much as the rest of the lookup.
    for i in range(2, size, 2):
        j = i
        while j > 0 and PyUnicode_Compare(items[j - 2], items[j]) > 0:
            items[j - 2], items[j] = items[j], items[j - 2]
            items[j - 1], items[j + 1] = items[j + 1], items[j - 1]
            j -= 2


def instance_key(name, attrs, options):
    """An instance's key as (overlay, state handle, name, *attrs), with containers as lists."""
    cdef Key key
    key_init(&key)
    try:
        key_add_instance(&key, name, attrs, options)  # Refuses what may not be safe to copy.
        key_of_snapshot(&key, name, attrs, options)   # A copy may differ: dtype "q" turns into "l".
        parts = key_parts(&key)
    finally:
        key_free(&key)
    open_lists = [[]]
    for part in parts:
        if part is OPEN:
            open_lists.append([])
        else:
            item = open_lists.pop() if part is CLOSE else part
            open_lists[-1].append(item)
    return open_lists[0]
