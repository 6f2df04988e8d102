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

    cdef tuple paths, methods, lazy
    cdef frozenset unread

    def __cinit__(self, paths, methods, lazy, unread):
        self.paths, self.methods, self.lazy = tuple(paths), tuple(methods), tuple(lazy)
        self.unread = None if unread is None else frozenset((*unread, *lazy, INSTANCE_CACHES))

    cdef int add(self, Key* key, object instance) except -1:
        key_own(key)
        key.has_state = True
        for path in self.paths:
            value = attribute_or_absent(instance, (<tuple>path)[0])
            key_push_watched(key, value)
            if not pf_likely(size_of(<PyObject*>path) == 1):
                for name in (<tuple>path)[1:]:
                    value = py_plain_attribute(value, name, ABSENT)
                    if value is ABSENT:
                        break
                    key_push_watched(key, value)
                key_push_identity(key, CLOSE)
        for name in self.methods:
            key_push_identity(key, py_unbound_attribute(instance, name))
        if self.unread is not None:
            for name, value in own_attributes(instance).items():
                if name not in self.unread:
                    key_push_watched(key, name)
                    key_push_watched(key, value)
        return key_push_identity(key, END_OF_WATCHED)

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


cdef inline object attribute_or_absent(object instance, object name):
    try:
        return PyObject_GetAttr(instance, name)
    except Exception:  # The method meets it too, if it does read this one.
        return ABSENT


cdef inline int key_push_watched(Key* key, object value) except -1:
    cdef uint64_t hash_
    if atom_hash(value, &hash_):
        return key_push(key, value, hash_)
    if py_supports_weak_references(value):
        # So that a replaced model is freed at once. It is the same reference while a key has it.
        return key_push_identity(key, PyWeakref_NewRef(value, NULL))
    return key_push_identity(key, value)
