# A large result is stored inside a Sealed, which says that we have been through it. A later result
# that holds it need not go through it again, so a chain of results takes linear time.

cdef enum:
    WORTH_SEALING = 64  # Values inside a result.

cdef dict seals_by_id = {}  # Weak references, by the id of the result.


@cython.final
@cython.internal
cdef class Sealed:
    cdef object result
    cdef Py_ssize_t links  # The length of the longest chain of sealed results inside it.
    cdef list tallies      # Empty, or its Tally, which the next link of the chain takes away.
    cdef object __weakref__


cdef Sealed seal(object result, Py_ssize_t links):
    cdef Sealed sealed = Sealed.__new__(Sealed)
    sealed.result, sealed.links, sealed.tallies = result, links, []
    forget = functools.partial(seals_by_id.pop, id(result))
    seals_by_id[id(result)] = weakref.ref(sealed, forget)
    return sealed


cdef inline Sealed seal_of(object identity):
    reference = seals_by_id.get(identity)
    return None if reference is None else reference()


cdef inline object unsealed(object stored):
    return (<Sealed>stored).result if type(stored) is Sealed else stored
