# The lock by which the callers of an iterator take turns. Every `next` takes it.

cdef extern from "_readers/base/exchange.h":
    size_t exchange_word(size_t* at, size_t word) noexcept
    size_t thread_id() noexcept

cdef enum:
    FREE = 0
    TAKEN = 1
    AWAITED = 2  # taken, and whoever gives it back has to notify

cdef list last_joining = LAST_JOINING
cdef object IS_FINALIZING = sys.is_finalizing  # From then on, no other thread gives a turn back.


@cython.final
@cython.internal
cdef class Turn:
    cdef size_t state  # changed only by `exchange_word`
    cdef ThreadWakeup over
    # Written by the thread whose turn it is:
    cdef size_t owner  # that thread, or 0
    cdef size_t outsider  # a thread that did not work for the iterator
    cdef object outsider_as_of  # the item of LAST_JOINING when that was so

    def __cinit__(self):
        self.over = ThreadWakeup()

    cdef inline bint take(self, Scope scope) except -1:
        # Returns False if the caller would wait for itself: it has the turn, or works for `scope`.
        cdef size_t caller = thread_id()
        if exchange_word(&self.state, TAKEN) != FREE and not self.wait(scope, caller):
            return False
        self.owner = caller
        if scope.threads is None or (
            caller == self.outsider
            and tuple_items(last_joining)[0] == <PyObject*>self.outsider_as_of
        ):
            return True
        return self.keep_if_outsider(scope)

    cdef bint keep_if_outsider(self, Scope scope) except -1:
        cdef bint keeps = False
        try:
            as_of = last_joining[0]
            keeps = not works_for(scope)
            if keeps:
                self.outsider, self.outsider_as_of = self.owner, as_of
            return keeps
        finally:
            if not keeps:
                self.give_back()

    cdef bint wait(self, Scope scope, size_t caller) except -1:
        # Even a caller that may not wait has to put back the AWAITED that `take` may have replaced.
        while exchange_word(&self.state, AWAITED) != FREE:
            if self.owner == caller or works_for(scope) or IS_FINALIZING():
                return False
            self.over.wait()
        return True

    cdef inline void give_back(self) noexcept:
        self.owner = 0
        if exchange_word(&self.state, FREE) == AWAITED:
            self.over.notify()

    cdef bint was_lost_in_fork(self, unsigned long generation) noexcept:
        # Whether a thread has had it since `generation` that a fork left behind. The caller's id
        # can't tell, because a child's new threads get the ids of the parent's.
        return self.owner != 0 and (self.owner != forker or generation < forker_since)


cdef bint works_for(Scope scope) except -1:
    return scope.threads is not None and scope.threads in <frozenset>THIS_THREAD.groups
