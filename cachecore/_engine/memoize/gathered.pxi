# A gathered batch in the wait-for graph. Its function may ask for an item that one of its own
# callers has claimed, which is a cycle. cachecore/_memoize/batcher.py does the gathering.


@cython.final
cdef class GatheredCall:
    """It runs on the thread that makes this, and unless it `blocks`, in a task of its own."""

    cdef Builder builder  # None if it blocks.
    cdef uint32_t id

    def __cinit__(self, bint blocks):
        if blocks:
            self.id = caller_id()
            return
        self.builder = Builder()
        self.id, self.builder.outer, self.builder.task = self.builder.id, None, 0
        self.builder.run_on(self.builder.starter.thread)
        unlist_waiter(self.builder.starter)

    def enter(self):
        """In its task, which outlives the caller whose context it has."""
        leave_build()
        enclosing_build.set(self.builder)

    def end(self):
        if self.builder is not None:
            self.builder.leave_graph()


@cython.final
cdef class WaitFor:
    """In its block, the caller is known to be waiting for that call."""

    cdef Waiter* waiter
    cdef uint32_t target

    def __cinit__(self, GatheredCall call not None):
        self.waiter, self.target = waiter_new(call.builder is None), call.id

    def __enter__(self):
        pf_lock(&graph.lock)
        list_waiter_locked(self.waiter, NULL, self.target)
        pf_unlock(&graph.lock)

    def __exit__(self, *_error):
        unlist_waiter(self.waiter)

    def __dealloc__(self):
        if self.waiter != NULL:
            waiter_free(self.waiter)
