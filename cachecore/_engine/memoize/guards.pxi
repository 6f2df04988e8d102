# Checks that the code and the values which made a result are still there, quickly enough for each
# hit. cachecore/_store/snapshot.py says what to check.

cpdef enum Sameness:
    IDENTICAL     # It is `expected` itself.
    SAME_ADDRESS  # `expected` is its class. It isn't kept alive, and what is in it doesn't count.
    SAME_CONTENT  # That, and it has the same `held_hash`.
    SAME_CODE     # A function whose code and defaults have not been replaced.
    SAME_LENGTH
    AS_CHECKED    # `expected(value)` is true.


def follow(root, tuple steps not None, missing):
    """What the steps lead to, without running anything. Each is an attribute's name or `(key,)`."""
    found = follow_steps(root, steps)
    return missing if found is ABSENT else found


cdef inline object follow_steps(object value, tuple steps):
    for step in steps:
        if type(step) is not tuple:
            value = plain_attribute(value, step)
        elif isinstance(value, dict):
            value = dict.get(value, (<tuple>step)[0], ABSENT)
        else:
            return ABSENT
    return value


cdef object plain_attribute(object owner, object name):
    if PyModule_Check(owner):
        return (<dict>PyModule_GetDict(owner)).get(name, ABSENT)
    if PyCell_Check(owner) or PyFunction_Check(owner):
        return py_attribute_or(owner, name, ABSENT)
    if isinstance(owner, type):
        return py_unbound_attribute(owner, name)
    return py_plain_attribute(owner, name, ABSENT)


cdef inline object or_none(PyObject* value):
    return None if value == NULL else <object>value


@cython.final
cdef class Guard:
    """That what the steps lead to stays the same. `detail` is `held_hash`'s second argument for
    SAME_CONTENT, and the check for AS_CHECKED."""

    cdef object root, expected
    cdef tuple steps
    cdef Sameness sameness
    cdef dict ignored
    cdef size_t address
    cdef uint64_t number

    def __cinit__(self, root, tuple steps not None, Sameness sameness, detail=None):
        self.root, self.steps, self.sameness = root, steps, sameness
        value = follow_steps(root, steps)
        self.address = <size_t><PyObject*>value
        self.expected = value if sameness == IDENTICAL else type(value)
        if sameness == SAME_CONTENT:
            self.ignored, self.number = detail, held_hash(value, detail)
        elif sameness == SAME_CODE:
            if not PyFunction_Check(value):
                raise wrong_type("what has code", "a function", value)
            self.expected = value.__code__, value.__defaults__, value.__kwdefaults__
        elif sameness == SAME_LENGTH:
            self.number = len(value)
        elif sameness == AS_CHECKED:
            self.expected = detail

    cdef inline bint holds(self) except -1:
        cdef PyObject** before
        value = follow_steps(self.root, self.steps)
        if self.sameness == IDENTICAL:
            return value is self.expected
        if <size_t><PyObject*>value != self.address:
            return False
        if self.sameness == SAME_CODE:
            before = py_tuple_items(<PyObject*>self.expected)
            return (
                PyFunction_Check(value) and PyFunction_GET_CODE(value) == before[0]
                and or_none(PyFunction_GET_DEFAULTS(value)) is <object>before[1]
                and or_none(PyFunction_GET_KW_DEFAULTS(value)) is <object>before[2]
            )
        try:
            if self.sameness == AS_CHECKED:
                return bool(self.expected(value))
            if self.sameness == SAME_CONTENT and held_hash(value, self.ignored) != self.number:
                return False
        except Exception:
            return False
        if self.sameness == SAME_LENGTH:
            return <uint64_t>len(value) == self.number
        return type(value) is self.expected


cpdef bint all_hold(tuple guards) except -1:
    cdef Guard guard
    for guard in guards:
        if guard is None or not guard.holds():
            return False
    return True
