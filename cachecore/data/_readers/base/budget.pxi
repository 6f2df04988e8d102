# The budget for read-ahead, and what an element takes of it.

DEFAULT_RAM_BUDGET = 256 << 20

# A lazy or broadcast array may claim any size, and sums of sizes must not overflow.
cdef double MAX_ELEMENT_BYTES = min(2.0**38, PY_SSIZE_T_MAX / 4096.0)
# They live on whether an element refers to them or not.
cdef tuple SHARED_KINDS = (type, ModuleType, FunctionType, DatasetBase)


cdef inline Py_ssize_t bytes_in(element) noexcept:
    cdef double size = 0
    if type(element) is BatchSlot:
        element = (<BatchSlot>element).element
    if type(element) is tuple and len(<tuple>element) == 2:  # features and a label, as most are
        for part in <tuple>element:
            size += bytes_in_part(part)
    else:
        size = bytes_in_part(element)
    return <Py_ssize_t>min(size, MAX_ELEMENT_BYTES)


cdef inline double bytes_in_part(value) noexcept:
    # The commonest are worth sparing the call into the engine.
    if type(value) is int:
        return 0
    if is_flat_array(value):
        return cnp.PyArray_NBYTES(<cnp.ndarray>value)
    if type(value) is StoredRow:
        return (<StoredRow>value).nbytes
    return estimate_weight(value, SHARED_KINDS)


def size_in_bytes(value):
    """About how much memory the arrays and text in a value take."""
    return bytes_in(value)


@cython.final
@cython.internal
cdef class RamBudget:
    """The bytes that all the threads of an iterator have read ahead, and how many they may."""

    cdef Py_ssize_t limit
    cdef Py_ssize_t used  # changed within the critical section; a stale reading does no harm

    cdef inline void charge(self, Py_ssize_t count) noexcept:
        with cython.critical_section(self):
            self.used += count
