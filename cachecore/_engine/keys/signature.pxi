# Makes one key of the calls that differ only in how they pass their arguments. The key has the
# named parameters in order, then what is left over as it came. It checks nothing: a call that
# doesn't fit gets a key of its own, and the function's own TypeError.


@cython.final
cdef class CallSignature:
    cdef tuple names      # Of the named parameters, interned.
    cdef tuple labels     # The same, as errors call them.
    cdef tuple defaults   # OMITTED where there is none, or it might change.
    cdef dict positions   # Of those that can be passed by keyword.
    cdef Py_ssize_t positional

    def __cinit__(self, names, defaults, Py_ssize_t positional_only, Py_ssize_t positional):
        self.names = tuple(names)
        self.labels = tuple([f"argument {name!r}" for name in self.names])
        self.defaults = tuple([defaults.get(name, OMITTED) for name in self.names])
        self.positions = {name: i for i, name in enumerate(self.names) if i >= positional_only}
        self.positional = max(0, min(positional, len(self.names)))

    cdef inline int add_call(self, Key* key, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) except -1:
        cdef Py_ssize_t i
        if not pf_likely(keywords == NULL and count <= self.positional):
            return self.add_any_call(key, args, count, keywords)
        for i in range(count):
            self.add_named(key, i, args[i])
        for i in range(count, size_of(<PyObject*>self.names)):
            self.add_named(key, i, py_tuple_items(<PyObject*>self.defaults)[i])
        return 0

    cdef inline int add_named(self, Key* key, Py_ssize_t i, PyObject* value) except -1:
        if value == <PyObject*>OMITTED:
            return key_push_identity(key, OMITTED)
        return key_add_hot(
            key, <object>value, ARGUMENT, <str>py_tuple_items(<PyObject*>self.labels)[i]
        )

    cdef int add_any_call(self, Key* key, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) except -1:
        cdef Key named, left_over
        cdef Py_ssize_t filled = min(count, self.positional), i, position
        key_init(&named)
        key_init(&left_over)
        try:
            for i in range(len(self.names)):
                key_append(
                    &named, args[i] if i < filled else py_tuple_items(<PyObject*>self.defaults)[i]
                )
            for i in range(filled, count):
                key_append(&left_over, args[i])
            for i in range(0 if keywords == NULL else size_of(keywords)):
                position = self.positions.get(<object>py_tuple_items(keywords)[i], -1)
                if position >= filled:
                    replace_part(&named, position, args[count + i])
                else:
                    key_append(&left_over, <PyObject*>KEYWORDS)
                    key_append(&left_over, py_tuple_items(keywords)[i])
                    key_append(&left_over, args[count + i])
            for i in range(named.size):
                self.add_named(key, i, named.parts[i])
            for i in range(left_over.size):
                key_add(key, <object>left_over.parts[i], ARGUMENT, "an argument", 0)
        finally:
            key_free(&named)
            key_free(&left_over)
        return 0


cdef inline void replace_part(Key* key, Py_ssize_t i, PyObject* part) noexcept:
    if key.owns:
        incref(part)
        decref(key.parts[i])
    key.parts[i] = part
