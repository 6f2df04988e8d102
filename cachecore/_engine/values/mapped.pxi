# A file in memory. Unlike the standard library's, it keeps no descriptor open.


@cython.final
cdef class MappedFile:
    """The first `size` bytes of an open file, as a read-only buffer."""

    cdef void* start
    cdef Py_ssize_t size

    def __cinit__(self, int descriptor, Py_ssize_t size):
        self.start, self.size = pf_map(descriptor, size), size
        if self.start == NULL:
            PyErr_SetFromErrno(OSError)

    def __dealloc__(self):
        if self.start != NULL:
            pf_unmap(self.start, self.size)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, True, flags)


cdef bint is_mapped(object array) except -1:
    # Whether it is a view of a MappedFile, which nobody can write to.
    while np_is_array(array):
        array = array.base
    return type(array.obj if type(array) is memoryview else array) is MappedFile


cdef object frozen_view(object array):
    # For a contiguous one that `is_mapped`. Its base has its shape, as that of a frozen copy does.
    return numpy.ndarray(array.shape, array.dtype, memoryview(array.reshape(-1).view("u1"))).view()
