# cython: language_level=3, freethreading_compatible=True, auto_pickle=False, binding=False
"""Each function of the public .pxd, callable from a test. The nogil ones run without the GIL."""

cimport cython
from cpython.object cimport PyObject
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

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


cdef extern from "Python.h":
    enum: PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)


@cython.final
cdef class Key:
    cdef cc_key* key

    def free(self):
        cc_key_free(self.key)
        self.key = NULL

    def __dealloc__(self):
        cc_key_free(self.key)


@cython.final
cdef class Pin:
    cdef object owner
    cdef cc_cache* cache
    cdef cc_pin* pin

    def __cinit__(self, owner):
        self.cache = cc_cache_of(owner)
        self.owner = owner

    @property
    def value(self):
        cdef PyObject* value
        assert self.pin != NULL, "released"
        with nogil:
            value = cc_value(self.pin)
        return <object>value

    def release(self, bint keep_gil=False):
        assert self.pin != NULL, "released"
        if keep_gil:
            cc_release(self.cache, self.pin)
        else:
            with nogil:
                cc_release(self.cache, self.pin)
        self.pin = NULL
        self.owner = None


cdef Key own(cc_key* key):
    cdef Key owner = Key()
    owner.key = key
    return owner


def cache_address(cache):
    return <size_t>cc_cache_of(cache)


def session_key(session_handle):
    return own(cc_session_key(session_handle))


def kernel_key(session_handle, node_name):
    return own(cc_kernel_key(session_handle, node_name))


def constant_key(value, dtype, ctx, device_name):
    return own(cc_constant_key(value, dtype, ctx, device_name))


def insert(cache, Key key not None, value):
    cdef Pin pin = Pin(cache)
    pin.pin = cc_insert(pin.cache, key.key, value)
    return pin


def drain(cache):
    cc_drain(cc_cache_of(cache))


def acquire(cache, Key key not None, bint keep_gil=False):
    cdef Pin pin = Pin(cache)
    if keep_gil:
        pin.pin = cc_acquire(pin.cache, key.key)
    else:
        with nogil:
            pin.pin = cc_acquire(pin.cache, key.key)
    return pin if pin.pin != NULL else None


def add_hold(segment, Key session not None):
    cdef cc_cache* cache = cc_cache_of(segment)
    cdef bint held
    with nogil:
        held = cc_add_hold(cache, session.key)
    return held


def remove_hold(segment, Key session not None):
    cdef cc_cache* cache = cc_cache_of(segment)
    cdef bint held
    with nogil:
        held = cc_remove_hold(cache, session.key)
    return held


@cython.final
cdef class Relay:
    """Lets one thread make every nogil call while another, which waits for it, keeps the GIL."""

    cdef PyThread_type_lock go
    cdef PyThread_type_lock done

    def __cinit__(self):
        self.go = taken_lock()
        self.done = taken_lock()

    def __dealloc__(self):
        PyThread_free_lock(self.go)
        PyThread_free_lock(self.done)

    def end_session(self, segment, Key session not None, Key kernel not None):
        """Takes a hold and a pin, and gives back the pin and the last two holds."""
        cdef cc_cache* cache = cc_cache_of(segment)
        cdef cc_pin* pin
        cdef bint worked
        with nogil:
            PyThread_release_lock(self.done)
            PyThread_acquire_lock(self.go, WAIT_LOCK)
            pin = cc_acquire(cache, kernel.key)
            worked = (
                pin != NULL
                and cc_value(pin) != NULL
                and cc_add_hold(cache, session.key)
                and cc_remove_hold(cache, session.key)
                and cc_remove_hold(cache, session.key)
                and cc_acquire(cache, kernel.key) == NULL
            )
            if pin != NULL:
                cc_release(cache, pin)
            PyThread_release_lock(self.done)
        return worked

    def wait_with_the_gil(self):
        """Returns whether end_session got through within ten seconds."""
        with nogil:
            PyThread_acquire_lock(self.done, WAIT_LOCK)
        PyThread_release_lock(self.go)
        return PyThread_acquire_lock_timed(self.done, 10_000_000, 0) == PY_LOCK_ACQUIRED


include "pinner.pxi"
