# cython: language_level=3, freethreading_compatible=True, auto_pickle=False
# cython: boundscheck=False, wraparound=False
"""A prange loop that reads kernels from an OpSegment and constants from a TensorHandleCache."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject

from cachecore._core cimport (
    cc_acquire,
    cc_add_hold,
    cc_cache,
    cc_cache_of,
    cc_constant_key,
    cc_drain,
    cc_insert,
    cc_kernel_key,
    cc_key,
    cc_key_free,
    cc_pin,
    cc_release,
    cc_remove_hold,
    cc_session_key,
    cc_value,
)

import numpy as np
from cython.parallel import prange


cdef extern from "Python.h":
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t index) nogil


cnp.import_array()

# Constants are filed under this context, so every one that we find is an array that we made.
cdef object CONTEXT = object()


@cython.final
cdef class Fir:
    """A kernel: a causal filter, `y[i] = taps[0] * x[i] + taps[1] * x[i - 1] + ...`."""

    cdef const double[::1] taps

    def __cinit__(self, taps):
        self.taps = np.array(taps, dtype=np.float64)

    cdef void apply(self, const double* x, double* y, Py_ssize_t size, double gain) noexcept nogil:
        cdef Py_ssize_t i, lag
        cdef double total
        for i in range(size):
            total = 0
            for lag in range(min(i + 1, self.taps.shape[0])):
                total += self.taps[lag] * x[i - lag]
            y[i] = gain * total


@cython.final
cdef class Route:
    """Which kernel a signal goes through, and its gain. Make it once: this is what hashes."""

    cdef cc_key* session
    cdef cc_key* kernel
    cdef cc_key* constant
    cdef double gain

    def __cinit__(self, session, node, double gain):
        self.session = cc_session_key(session)
        self.kernel = cc_kernel_key(session, node)
        self.constant = cc_constant_key(gain, np.float64, CONTEXT, "cpu")
        self.gain = gain

    def __dealloc__(self):
        cc_key_free(self.session)
        cc_key_free(self.kernel)
        cc_key_free(self.constant)

    cdef double read_gain(self, cc_cache* constants) except? -1 nogil:
        cdef cc_pin* pin = cc_acquire(constants, self.constant)
        if pin == NULL:
            # Never made, or evicted since. Only this path takes the GIL.
            with gil:
                pin = cc_insert(constants, self.constant, np.array(self.gain))
        cdef PyObject* array = cc_value(pin)
        cdef double gain = (<double*>cnp.PyArray_DATA(<cnp.ndarray>array))[0]
        cc_release(constants, pin)
        return gain

    cdef bint filter(
        self, cc_cache* segment, const double* x, double* y, Py_ssize_t size, double gain
    ) noexcept nogil:
        # The pin keeps this kernel. The hold keeps the whole session, as a run of its graph would.
        if not cc_add_hold(segment, self.session):
            return False
        cdef cc_pin* pin = cc_acquire(segment, self.kernel)
        cdef PyObject* kernel
        cdef bint served = False
        if pin != NULL:
            kernel = cc_value(pin)
            # Python code may have stored anything under this name.
            served = kernel.ob_type == <PyTypeObject*>Fir
            if served:
                (<Fir>kernel).apply(x, y, size, gain)
            cc_release(segment, pin)
        cc_remove_hold(segment, self.session)
        return served


def run_batch(segment, constants, routes, signals, *, int threads=2):
    """Sends row i of `signals` along `routes[i]`. Returns the filtered rows and which were served.

    A row stays NaN and unserved if its session has ended or has no Fir of that name.
    """
    cdef cc_cache* kernel_cache = cc_cache_of(segment)
    cdef cc_cache* constant_cache = cc_cache_of(constants)
    cdef tuple plan = tuple([<Route?>given for given in routes])
    cdef const double[:, ::1] x = np.ascontiguousarray(signals, dtype=np.float64)
    if len(plan) != x.shape[0]:
        raise ValueError(f"routes must have one Route for each of the {x.shape[0]} signals")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")

    filtered = np.full((x.shape[0], x.shape[1]), np.nan)
    served = np.zeros(x.shape[0], dtype=np.bool_)
    cdef double[:, ::1] y = filtered
    cdef cnp.npy_bool[::1] done = served
    cdef PyObject* route
    cdef Py_ssize_t row
    cdef double gain
    try:
        for row in prange(x.shape[0], nogil=True, num_threads=threads, schedule="dynamic"):
            route = PyTuple_GET_ITEM(<PyObject*>plan, row)
            gain = (<Route>route).read_gain(constant_cache)
            done[row] = (<Route>route).filter(
                kernel_cache, &x[row, 0], &y[row, 0], x.shape[1], gain
            )
    finally:
        # The loop may have had the last pin or hold on something, and could not dispose of it.
        cc_drain(kernel_cache)
        cc_drain(constant_cache)
    return filtered, served
