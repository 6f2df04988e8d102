# What a memoized method reads of its instance. The values are parts of each key, so a result is
# served only while they are the same. cachecore/_memoize/reads.py finds the names.

cdef object END_OF_WATCHED = object()
py_make_immortal(END_OF_WATCHED)


@cython.final
cdef class Reads:
    """The attributes that one method reads of the instances of one class.

    A path is a tuple of the names that lead to an attribute. `methods` are looked up without being
    bound, and `lazy` ones may be filled once. With `unread`, all the instance's other attributes
    count too, but for those names.
    """

    cdef tuple names  # The paths of one name, which are all that most methods have.
    cdef tuple paths, methods, lazy
    cdef frozenset unread
    cdef bint has_more

    def __cinit__(self, paths, methods, lazy, unread):
        self.names = tuple([sys.intern(path[0]) for path in paths if len(path) == 1])
        self.paths = tuple([tuple(map(sys.intern, path)) for path in paths if len(path) > 1])
        self.methods, self.lazy = tuple(map(sys.intern, methods)), tuple(lazy)
        self.unread = None if unread is None else frozenset((*unread, *lazy, INSTANCE_CACHES))
        self.has_more = bool(self.paths or self.methods or self.lazy) or unread is not None

    cdef inline int add(self, Key* key, object instance) except -1:
        # An error from an attribute is left to the method, which may not come to read it.
        cdef Py_ssize_t i
        key_own(key)
        key.has_state = True
        for i in range(size_of(<PyObject*>self.names)):
            name = <object>py_tuple_items(<PyObject*>self.names)[i]
            key_push_watched(key, py_attribute_or(instance, name, ABSENT))
        return self.add_more(key, instance) if self.has_more else 0

    cdef int add_more(self, Key* key, object instance) except -1:
        cdef tuple path
        cdef Py_ssize_t i
        for path in self.paths:
            value = py_attribute_or(instance, path[0], ABSENT)
            key_push_watched(key, value)
            for i in range(1, len(path)):
                owner, value = value, py_plain_attribute(value, path[i], ABSENT)
                if value is ABSENT and isinstance(owner, dict):  # Its items may be its attributes.
                    value = dict.get(owner, path[i], ABSENT)
                elif value is ABSENT and isinstance(owner, type):  # One that a base has.
                    value = py_unbound_attribute(owner, path[i])
                key_push_watched(key, value)
        for name in self.methods:
            key_push_identity(key, py_unbound_attribute(instance, name))
        if self.unread is not None:
            for name, value in own_attributes(instance).items():
                if name not in self.unread:
                    key_push_watched(key, name)
                    key_push_watched(key, value)
        return key_push_identity(key, END_OF_WATCHED)

    cdef Py_ssize_t count_parts(self, PyObject** parts) noexcept:
        # How many of a key's first parts are its own.
        cdef Py_ssize_t count = size_of(<PyObject*>self.names)
        while self.has_more and parts[count] != <PyObject*>END_OF_WATCHED:
            count += 1
        return count

    cdef bint refill(self, object instance, dict filled) except -1:
        # Notes the lazy attributes that have been filled. Returns whether one has changed since.
        cdef bint changed = False
        cdef dict attributes = PyObject_GenericGetDict(instance, NULL)
        for name in self.lazy:
            now = attributes.get(name, ABSENT)
            if now is ABSENT:
                changed |= filled.pop(name, ABSENT) is not ABSENT
            elif filled.setdefault(name, now) is not now:
                filled[name], changed = now, True
        return changed


cdef dict own_attributes(object instance):
    if isinstance(instance, type):
        return {}
    return PyDict_Copy(PyObject_GenericGetDict(instance, NULL))


cdef inline int key_push_watched(Key* key, object value) except -1:
    cdef uint64_t hash_
    if atom_hash(value, &hash_):
        return key_push(key, value, hash_)
    if py_supports_weak_references(value):
        # So that a replaced model is freed at once. It is the same reference while a key has it.
        return key_push_identity(key, PyWeakref_NewRef(value, NULL))
    return key_push_identity(key, value)
