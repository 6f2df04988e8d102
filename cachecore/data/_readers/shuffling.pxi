# `shuffle`. The generator and the way it is drawn from give tf.data's order for the same seed.


cdef uint32_t philox(uint64_t key, uint64_t stream, uint64_t position) noexcept nogil:
    # One word of Philox4x32-10 (Salmon and others, 2011), which has four to each counter value.
    cdef uint32_t[4] words = [
        <uint32_t>(position >> 2), <uint32_t>(position >> 34),
        <uint32_t>stream, <uint32_t>(stream >> 32),
    ]
    cdef uint32_t low = <uint32_t>key, high = <uint32_t>(key >> 32)
    cdef uint64_t left, right
    for _ in range(10):
        left = <uint64_t>0xD2511F53U * words[0]
        right = <uint64_t>0xCD9E8D57U * words[2]
        words[0] = <uint32_t>(right >> 32) ^ words[1] ^ low
        words[1] = <uint32_t>right
        words[2] = <uint32_t>(left >> 32) ^ words[3] ^ high
        words[3] = <uint32_t>left
        low += 0x9E3779B9U
        high += 0xBB67AE85U
    return words[position & 3]


@cython.final
cdef class Seeds:
    """The seeds of one `shuffle`, pass by pass. A pickle goes on from the same pass."""

    cdef readonly uint64_t key, stream, passes
    cdef readonly bint reshuffle

    def __cinit__(self, uint64_t key, uint64_t stream, bint reshuffle, uint64_t passes=0):
        self.key = key
        self.stream = stream
        self.reshuffle = reshuffle
        self.passes = passes

    cdef (uint64_t, uint64_t) for_next_pass(self) noexcept:
        cdef uint64_t position
        if not self.reshuffle:
            return self.key, self.stream
        with cython.critical_section(self):
            position = 2 * self.passes
            self.passes += 1
        return philox(self.key, self.stream, position), philox(self.key, self.stream, position + 1)


@cython.final
cdef class ShuffleReader(Reader):
    cdef list buffer  # the elements are those from `first` on
    cdef Py_ssize_t first
    cdef int64_t buffer_size
    cdef uint64_t key, stream, drawn

    cdef int start(self, StageBase stage) except -1:
        cdef Seeds seeds = stage.keyword("seeds")
        self.buffer_size = stage.keyword("buffer_size")
        self.key, self.stream = seeds.for_next_pass()
        self.buffer = []
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        cdef list buffer = self.buffer
        while self.input is not ENDED and len(buffer) - self.first < self.buffer_size:
            self.check_interrupts()
            element = self.input.pull()
            if element is END:
                self.finish()
            else:
                buffer.append(element)
        cdef Py_ssize_t count = len(buffer) - self.first
        if count == 0:
            return END
        cdef Py_ssize_t chosen = self.first + philox(self.key, self.stream, self.drawn) % count
        self.drawn += 1
        element = buffer[chosen]
        buffer[chosen] = buffer[self.first]
        buffer[self.first] = None
        self.first += 1
        if self.first >= count:
            del buffer[:self.first]
            self.first = 0
        return element
