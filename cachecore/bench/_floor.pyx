"""What a call from Python into Cython costs when the method does nothing."""

cimport cython
from cpython.object cimport PyObject

include "../_digest.pxi"

cdef extern from "Python.h":
    int PySys_AddAuditHook(int (*)(const char*, PyObject*, void*) noexcept, void*) except -1


cdef int hear_nothing(const char* _event, PyObject* _args, void* _data) noexcept:
    return 0


def add_empty_audit_hook():
    """The least that any audit hook costs the process."""
    PySys_AddAuditHook(hear_nothing, NULL)


# Plain C methods, which the interpreter calls directly, as it does cachecore's hot ones.
@cython.binding(False)
cdef class Floor:
    """Empty methods, named for their number of arguments."""

    def one(self, a):
        pass

    def two(self, a, b):
        pass

    def three(self, a, b, c):
        pass

    def four(self, a, b, c, d):
        pass
