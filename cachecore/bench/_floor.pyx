"""What a call from Python into Cython costs when the method does nothing."""

cimport cython

include "../_digest.pxi"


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
