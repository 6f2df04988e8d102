# `shuffle`. The generator and the way it is drawn from give tf.data's order for the same seed.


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
        self.input = securing(self.open(source))
        return 0

    @cython.final
    @cython.cdivision(True)
    cdef inline Py_ssize_t draw(self, Py_ssize_t count) noexcept:
        if self.drawn & 3 == 0:
            philox_block(self.key, self.stream, self.drawn >> 2, self.words)
        cdef uint32_t word = self.words[self.drawn & 3]
        self.drawn += 1
        return word % <uint32_t>count if <uint64_t>count >> 32 == 0 else word

    cdef Py_ssize_t count(self) except -1:
        return len(self.buffer) - self.first

    cdef list contents(self):
        return self.buffer[self.first:]

    cdef int set_contents(self, list elements) except -1:
        self.buffer = elements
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
        cdef PyObject** items = tuple_items(buffer) + self.first
        cdef Py_ssize_t chosen = self.draw(count)
        items[0], items[chosen] = items[chosen], items[0]
        element = <object>items[0]
        with cython.boundscheck(False), cython.wraparound(False):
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
        if brief and self.count() > 0:
            raise _HoldsValues
        return self.saved(brief, {**fields, "buffer": self.contents()})

    cdef int restore(self, Saved saved, list later) except -1:
        cdef uint64_t drawn = saved.fields["drawn"]
        self.key, self.stream = saved.fields["seeds"]
        if drawn > self.position:
            raise damaged(self.stage.label)
        if self.is_redrawn:
            while self.drawn < drawn and self.pull() is not END:
                self.check_interrupts()
            return 0
        self.set_contents(saved.fields["buffer"])
        self.drawn = drawn
        philox_block(self.key, self.stream, drawn >> 2, self.words)
        return Reader.restore(self, saved, later)


@cython.final
@cython.internal
cdef class IndexShuffleReader(ShuffleReader):
    """The same for the indices of one source, kept unboxed: a Python int is a cache miss each."""

    cdef cnp.ndarray indices  # those from `first` to `end` are in use
    cdef Py_ssize_t end

    cdef Py_ssize_t count(self) except -1:
        return self.end - self.first

    cdef list contents(self):
        return [] if self.indices is None else self.indices[self.first:self.end].tolist()

    cdef int set_contents(self, list elements) except -1:
        self.indices, self.end = np.fromiter(elements, np.int64), len(elements)
        return 0

    cdef int make_room(self) except -1:
        cdef Py_ssize_t count = self.end - self.first
        known = min(self.stage.cardinality, self.buffer_size, 1 << 20)
        indices = NUMPY_EMPTY(max(2 * count, known) + 1024, np.int64)
        if count:
            indices[:count] = self.indices[self.first:self.end]
        self.indices, self.first, self.end = indices, 0, count
        return 0

    cdef int refill(self) except -1:
        cdef Reader source
        cdef int64_t* indices
        cdef Py_ssize_t wanted, step
        while self.input is not ENDED and self.end - self.first < self.buffer_size:
            self.check_interrupts()
            if self.indices is None or self.end == self.indices.shape[0]:
                self.make_room()
            source, indices = self.input, <int64_t*>cnp.PyArray_DATA(self.indices) + self.end
            wanted = min(self.buffer_size - self.count(), self.indices.shape[0] - self.end)
            wanted = (<IndexReader>source).at_hand(wanted) if type(source) is IndexReader else 0
            if wanted:
                for step in range(wanted):
                    indices[step] = source.position + step
                source.position += wanted
                self.end += wanted
            elif (index := source.next()) is END:
                self.finish()
            else:
                indices[0] = <int64_t><uint64_t>index
                self.end += 1
        return 0

    cdef object pull(self):
        if self.input is not ENDED:
            self.refill()
        if self.first == self.end:
            return END
        cdef int64_t* indices = <int64_t*>cnp.PyArray_DATA(self.indices) + self.first
        cdef Py_ssize_t chosen = self.draw(self.end - self.first)
        cdef uint64_t index = indices[chosen]
        indices[chosen] = indices[0]
        self.first += 1
        return index
