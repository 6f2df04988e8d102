# What memoize keeps of a result. Most that callers can share are kept bare, and the rest in a
# Stored.
#
# A large shared result is also *sealed*: noted as one that we have been through. A later result
# that holds it need not go through it again, so a chain of results takes linear time.

cdef enum:
    WORTH_SEALING = 64  # Values inside a result.

# What callers get, by memoize's `copy`.
cdef enum Copying:
    SHARE     # False: the one result, with read-only arrays.
    SAFE      # None: nothing by which one could change what another gets.
    WRITABLE  # True: copies of all that can be copied.

cdef dict seals_by_id = {}  # Weak references to a Stored, by the id of its result.


@cython.internal
cdef class Recipe:
    # How to make one caller's copy of a value: see lending.pxi.
    cdef object value
    cdef bint is_quick  # It takes too little time to be worth measuring.

    cdef object make(self, object instance):
        raise NotImplementedError


@cython.final
@cython.internal
cdef class Stored:
    cdef object result
    cdef Recipe recipe     # None if callers share the result.

    # When it may be served. Each is None if it sets no condition.
    cdef bint has_conditions
    cdef list arrays       # Read-only ones, whose shape or dtype a caller could still assign to.
    cdef list checks       # Functions that are true as long as it is whole.
    cdef object in_mode    # Gives None if it suits the caller's mode, and otherwise that mode.
    cdef object outcome    # An Outcome with more of them: see memoize/outcome.pxi.
    cdef double due        # From shortly before that one's first deadline, or else 0.
    cdef bint borrows_model  # It has kept a part of an argument that has a model.

    # For a sealed one.
    cdef bint is_frozen    # Nothing that we can see in it is writable.
    cdef Py_ssize_t items  # Of its lists, dicts and sets.
    cdef Py_ssize_t links  # The length of the longest chain of sealed results inside it.
    cdef list tallies      # Empty, or its Tally, which the next link of the chain takes away.
    cdef object __weakref__


@cython.final
@cython.internal
cdef class Unstored:
    # In place of what to store, if nothing may be.
    cdef str reason

    def __cinit__(self, str reason):
        self.reason = reason


cdef inline Stored new_stored(object result, Recipe recipe):
    cdef Stored stored = Stored.__new__(Stored)
    stored.result, stored.recipe = result, recipe
    return stored


cdef int seal(Stored stored, Py_ssize_t links) except -1:
    stored.links, stored.tallies = links, []
    return remember(seals_by_id, id(stored.result), stored)


cdef inline Stored seal_of(object identity):
    reference = seals_by_id.get(identity)
    return None if reference is None else reference()


cdef inline object result_of(object stored):
    return (<Stored>stored).result if type(stored) is Stored else stored


cdef inline bint is_plainly_usable(object stored) noexcept:
    # If not, ask `is_spoiled` and `other_mode`.
    if type(stored) is Stored:
        return not (<Stored>stored).has_conditions
    return not (pf_load8(&numpy_loaded) and np_is_plain_array(stored)) or np_mirrors_base(stored)


cdef bint is_spoiled(object stored) except -1:
    if type(stored) is not Stored:
        return not is_plainly_usable(stored)
    for array in (<Stored>stored).arrays or ():
        if not np_mirrors_base(array):
            return True
    for is_whole in (<Stored>stored).checks or ():
        if not is_whole():
            return True
    return False


cdef inline object other_mode(object stored):
    # The caller's mode, such as torch's for gradients, if the result doesn't suit it. Or else None.
    if type(stored) is Stored and (<Stored>stored).in_mode is not None:
        return (<Stored>stored).in_mode()
    return None
