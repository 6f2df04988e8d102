# `shuffle`. The generator and the way it is drawn from give tf.data's order for the same seed.


@cython.final
cdef class ShuffleReader(Reader):
    cdef list buffer  # the elements are those from `first` on
    cdef Py_ssize_t first
    cdef int64_t buffer_size
    cdef uint64_t key, stream, drawn
    cdef uint32_t[4] words  # the random words of block `drawn // 4`
    # Whether its input is so cheap and so sure that a state need not hold the buffer.
    cdef bint is_redrawn

    cdef int start(self, StageBase stage) except -1:
        cdef StageBase source = stage.inputs[0]
        self.buffer_size = stage.keyword("buffer_size")
        self.key, self.stream = self.ledger.next_seeds(stage.keyword("seeds"))
        self.buffer = []
        self.is_redrawn = source.indexing and not source.has_variables
        self.input = self.open(source)
        return 0

    cdef object pull(self):
        cdef list buffer = self.buffer
        while self.input is not ENDED and len(buffer) - self.first < self.buffer_size:
            self.check_interrupts()
            element = self.input.next()
            if element is END:
                self.finish()
            else:
                buffer.append(element)
                if self.is_timed:
                    self.record.hold(bytes_in(element))
        cdef Py_ssize_t count = len(buffer) - self.first
        if count == 0:
            return END
        if self.drawn & 3 == 0:
            philox_block(self.key, self.stream, self.drawn >> 2, self.words)
        cdef uint64_t word = self.words[self.drawn & 3]
        cdef Py_ssize_t chosen = self.first + word % <uint64_t>count
        self.drawn += 1
        # Swapping the pointers leaves the other element, which may be far away in memory, untouched.
        cdef PyObject** items = tuple_items(buffer)
        items[chosen], items[self.first] = items[self.first], items[chosen]
        element = buffer[self.first]
        buffer[self.first] = None
        self.first += 1
        if self.first >= count:
            del buffer[:self.first]
            self.first = 0
        if self.is_timed:
            self.record.hold(-bytes_in(element))
        return element

    cdef Saved save(self, bint brief):
        fields = {"seeds": (self.key, self.stream), "drawn": self.drawn}
        if self.is_redrawn:
            return new_saved(self.stage, self.position, [], fields, brief)
        if brief and len(self.buffer) > self.first:
            raise _HoldsValues
        return self.saved(brief, {**fields, "buffer": self.buffer[self.first:]})

    cdef int restore(self, Saved saved, list later) except -1:
        cdef uint64_t drawn = saved.fields["drawn"]
        self.key, self.stream = saved.fields["seeds"]
        if self.is_redrawn:
            while self.drawn < drawn and self.pull() is not END:
                self.check_interrupts()
            return 0
        self.buffer, self.drawn = saved.fields["buffer"], drawn
        philox_block(self.key, self.stream, drawn >> 2, self.words)
        return Reader.restore(self, saved, later)
