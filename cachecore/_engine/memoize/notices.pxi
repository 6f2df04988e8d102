# What a process has heard of a store's invalidations. Each is about a *topic*: a number that stands
# for a function, a call or an argument, or for everything if it is 0. Topics may collide, which
# costs only another look at the store.

cdef enum:
    TOPICS = 1 << 16


cdef class Notices:
    """Counts notices by topic. The counts are trusted until `trusted_until` of `time.monotonic`,
    and if there is a `descriptor`, while that file ends at `offset`. Otherwise it calls
    `catch_up()`, which a subclass defines, and which returns whether they can be trusted now."""

    cdef uint32_t* counts
    cdef public double trusted_until
    cdef public int descriptor
    cdef public int64_t offset

    def __cinit__(self, *_args):
        self.counts, self.descriptor = <uint32_t*>calloc(TOPICS, sizeof(uint32_t)), -1
        if self.counts == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.counts)

    def note(self, topics):
        cdef uint16_t topic
        for topic in topics:
            pf_add32(&self.counts[topic], 1)

    def stamp(self, tuple topics not None):
        """A number that changes with each notice about any of these, or about everything."""
        return stamp_of(self, topics)

    cpdef bint is_current(self) except -1:
        return are_current(self)


cdef inline bint are_current(Notices notices) except -1:
    if pf_likely(py_coarse_monotonic() < notices.trusted_until) and (
        notices.descriptor < 0 or pf_ends_at(notices.descriptor, notices.offset)
    ):
        return True
    return bool(notices.catch_up())


cdef inline uint32_t stamp_of(Notices notices, tuple topics) except? 0:
    cdef uint32_t total = pf_load32(&notices.counts[0])
    cdef uint16_t topic
    for topic in topics:
        total += pf_load32(&notices.counts[topic])
    return total
