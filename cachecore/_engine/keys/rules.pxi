# What the engine knows of the types that are not built into it. The knowledge itself is in
# cachecore/_libraries, which hands over its table of `Rules` as it is imported. Every facade
# that may need them imports it.

cdef dict rules_by_type_id = {}
cdef object find_rules = None, NO_RULES = None
# Whether a user has registered a key for a type that the engine would key without asking.
cdef uint8_t natives_registered = False

cdef str INSTANCE_CACHES = "_cachecore_caches"  # Where `memoize` keeps an instance's caches.
cdef object state_of = object.__getstate__


def use_rules(dict table, find, none):
    """`table` has Rules by the id of a class, `find(cls)` adds to it, and `none` says nothing."""
    global rules_by_type_id, find_rules, NO_RULES
    rules_by_type_id, find_rules, NO_RULES = table, find, none


def ask_about_natives():
    pf_store8(&natives_registered, True)


cdef inline object rules_of(object value):
    rules = rules_by_type_id.get(<size_t>type_of(<PyObject*>value))
    return find_rules(type(value)) if rules is None else rules


class Unkeyable(Exception):
    """Raised with a value and the rest of a sentence: "is unhashable". Callers get a TypeError."""


@cython.final
cdef class OwnEquality:
    """In what a rule gives for a key, marks a value that is matched by its `==` alone."""

    cdef readonly object value

    def __cinit__(self, value):
        self.value = value


@cython.final
cdef class Identity:
    """In what a rule gives for a key, marks a value that matches only itself."""

    cdef readonly object value

    def __cinit__(self, value):
        self.value = value


cpdef dict attributes_of(object value):
    """A new dict of what is in the value's `__dict__` and slots, whatever its class pickles."""
    if is_its_own_dict(value):
        return {}
    state = state_of(value)
    in_dict, in_slots = state if type(state) is tuple else (state, None)
    cdef dict attributes = {} if in_dict is None else dict(in_dict)
    if in_slots is not None:
        attributes.update(in_slots)
    attributes.pop(INSTANCE_CACHES, None)
    return attributes


cdef bint is_its_own_dict(object value) except -1:
    # The `self.__dict__ = self` of a dict whose items are read as attributes.
    return (
        isinstance(value, dict)
        and type_of(<PyObject*>value).tp_dictoffset != 0
        and PyObject_GenericGetDict(value, NULL) is value
    )


cpdef object compiled_base(object kind):
    """The class written in C that lays out these instances. All that they add is attributes."""
    while kind.__flags__ & Py_TPFLAGS_HEAPTYPE and not kind.__flags__ & Py_TPFLAGS_IMMUTABLETYPE:
        kind = kind.__base__
    return kind
