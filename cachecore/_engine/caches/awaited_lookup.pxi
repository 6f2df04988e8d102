# The coroutine of the hottest awaited lookups. A hit through Cython's own kind takes three objects
# and a slow StopIteration, which cost more than the lookup.

cdef enum:
    RETURNED = 0  # As PyIter_Send has it.
    YIELDED = 1


@cython.internal
cdef class AwaitedLookup:
    cdef object miss  # While it is suspended: the coroutine that it has passed on to.
    cdef bint started

    cdef object look_up(self):
        # Returns the result, or sets `miss`.
        raise NotImplementedError

    def __dealloc__(self):
        if not pf_likely(self.started):
            PyErr_WarnEx(RuntimeWarning, "a memoized call or a lease was never awaited", 1)

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        cdef PyObject* result
        cdef int outcome = resume_lookup(self, value, &result)
        if outcome == YIELDED:
            return py_steal(result)
        raise StopIteration(py_steal(result))

    def throw(self, *error):
        miss, self.miss, self.started = self.miss, None, True
        # Any generator that has not started raises what is thrown into it.
        waits_for = ((_ for _ in ()) if miss is None else miss).throw(*error)
        self.miss = miss
        return waits_for

    def close(self):
        miss, self.miss, self.started = self.miss, None, True
        if miss is not None:
            miss.close()

    # For `inspect.getcoroutinestate`, which anyio calls.

    @property
    def cr_running(self):
        return self.miss is not None and self.miss.cr_running

    @property
    def cr_suspended(self):
        return self.miss is not None and not self.miss.cr_running

    @property
    def cr_frame(self):
        return None

    @property
    def cr_state(self):  # From Python 3.15 on, it reads only this.
        if self.miss is None:
            return "CORO_CLOSED"
        return "CORO_RUNNING" if self.miss.cr_running else "CORO_SUSPENDED"


cdef int resume_lookup(AwaitedLookup self, object value, PyObject** result) except -1:
    cdef int outcome = -1
    result[0] = NULL
    if pf_likely(not self.started):
        self.started = True
        try:
            found = self.look_up()
            outcome = RETURNED
        finally:  # Unlike `except`, this costs nothing until there is an exception.
            if outcome != RETURNED and isinstance(sys.exception(), StopIteration):
                raise RuntimeError("coroutine raised StopIteration")  # It would pass for a result.
        if pf_likely(self.miss is None):
            incref(<PyObject*>found)
            result[0] = <PyObject*>found
            return RETURNED
    miss, outcome = self.miss, -1
    if miss is None:
        raise RuntimeError("cannot reuse already awaited coroutine")
    try:
        outcome = PyIter_Send(miss, value, result)
    finally:
        if outcome != YIELDED:
            self.miss = None
    return outcome
