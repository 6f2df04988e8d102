# How many elements a threaded reader reads ahead. `budget.pxi` has the limit on their bytes.

cdef enum:
    MAX_READ_AHEAD = 256

# A period is the time that the consumer needs to take a whole read-ahead.
cdef double GROW_BELOW_SECONDS = 0.002
cdef double SHRINK_ABOVE_SECONDS = 0.010


@cython.final
@cython.internal
cdef class ReadAhead:
    """How far to read ahead. The consumer alone uses it.

    Waking a thread costs far more than a cheap element, so those have to cross in bulk. Elements
    that come slowly may be large, and gain nothing from it.
    """

    cdef Py_ssize_t size, least, most, taken
    cdef double period_began
    cdef bint is_quick  # at its largest, and the last period was still short

    def __cinit__(self, Py_ssize_t least, bint grows):
        self.size = self.least = least
        self.most = max(least, MAX_READ_AHEAD) if grows else least

    cdef void set_least(self, Py_ssize_t least) noexcept:
        self.least, self.most = least, max(least, MAX_READ_AHEAD)
        self.size = min(max(self.size, least), self.most)
        self.is_quick = False

    cdef inline bint note_element(self) except -1:
        # Returns whether `size` may have changed.
        self.taken += 1
        return self.taken >= self.size and self.least != self.most and self.end_period()

    cdef bint end_period(self) except -1:
        cdef double now = monotonic()
        self.is_quick = self.size == self.most and now - self.period_began < GROW_BELOW_SECONDS
        if now - self.period_began < GROW_BELOW_SECONDS:
            self.size = min(2 * self.size, self.most)
        elif now - self.period_began > SHRINK_ABOVE_SECONDS:
            self.size = max(self.size // 2, self.least)
        self.period_began = now
        self.taken = 0
        return True
