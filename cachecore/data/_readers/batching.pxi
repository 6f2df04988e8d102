# The readers that make batches.


cdef class GatheringReader(Reader):
    cdef list rows
    cdef Py_ssize_t size
    cdef bint drop_remainder
    cdef Joiner joiner

    @cython.final
    cdef int configure(self, StageBase stage, padder) except -1:
        self.size = stage.keyword("batch_size")
        self.drop_remainder = stage.keyword("drop_remainder")
        self.joiner = Joiner(padder)
        self.rows = []
        return 0

    @cython.final
    cdef object emit_batch(self):
        rows, self.rows = self.rows, []
        if not rows or (self.drop_remainder and len(rows) < self.size):
            return END
        try:
            return self.joiner.merge(rows, ())
        except KeyboardInterrupt:
            self.rows = rows
            raise


@cython.final
cdef class BatchReader(GatheringReader):
    """`batch`, and with a padder `padded_batch`. An error costs the rows so far."""

    cdef BufferPool pool
    cdef dict buffers
    cdef Py_ssize_t buffer_rows

    cdef int start(self, StageBase stage) except -1:
        self.configure(stage, stage.keyword("padder"))
        if stage.keyword("padder") is None:
            self.buffer_rows = self.size
        self.pool, self.buffers = BufferPool(), {}
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        cdef BatchSlot slot
        try:
            while len(self.rows) < self.size:
                self.check_interrupts()
                element = self.input.pull()
                if element is END:
                    self.finish()
                    break
                if not is_scalar(element):
                    slot = new_slot(self.pool, self.buffers, len(self.rows), self.buffer_rows)
                    element = slot.walk(element, 0)
                self.rows.append(element)
        except Exception:
            self.rows, self.buffers = [], {}
            raise
        self.buffers = {}
        return self.emit_batch()


@cython.final
@cython.internal
cdef class SlotReader(Reader):
    """Gives each element its BatchSlot, before anything can reorder them. An error takes one."""

    cdef BufferPool pool
    cdef dict buffers
    cdef Py_ssize_t row, size

    cdef BatchSlot next_slot(self):
        cdef BatchSlot slot = new_slot(self.pool, self.buffers, self.row, self.size)
        self.row += 1
        if self.row == self.size:
            self.row, self.buffers = 0, {}
        return slot

    cdef object pull(self):
        try:
            element = self.input.pull()
        except Exception:
            self.next_slot()
            raise
        if element is END:
            return END
        cdef BatchSlot slot = self.next_slot()
        slot.element = element
        return slot


@cython.final
@cython.internal
cdef class SlotCall(Call):
    cdef object transform(self, element):
        cdef BatchSlot slot = element
        result = Call.transform(self, slot.element)
        return result if result is END or is_scalar(result) else slot.walk(result, 0)


@cython.final
cdef class MapAndBatchReader(GatheringReader):
    """Batches keep their boundaries: an error spoils its whole batch and no other."""

    cdef object error

    cdef int start(self, StageBase stage) except -1:
        cdef Scope scope = self.scope
        cdef MapReader inline_map
        cdef ThreadedReader threaded
        cdef WorkQueue queue = None
        self.configure(stage, None)
        function = stage.keyword("function")
        workers = stage.keyword("workers")
        if workers:
            # A whole batch ahead keeps the workers busy while the consumer uses the last one.
            queue = WorkQueue(scope, ReadAhead(self.size + 2 * workers, True), workers, True)
            self.input = threaded = new_reader(ThreadedReader, scope, self.depth)
            threaded.queue = queue
            scope = queue.scope
        cdef SlotReader slots = new_reader(SlotReader, scope, self.depth)
        slots.size, slots.pool, slots.buffers = self.size, BufferPool(), {}
        slots.input = slots.open(stage.inputs[0])
        if queue is None:
            self.input = inline_map = new_reader(MapReader, scope, self.depth)
            inline_map.input, inline_map.call = slots, SlotCall(function, scope)
        else:
            queue.input, queue.call = slots, SlotCall(function, scope)
        return 0

    cdef object pull(self):
        while len(self.rows) < self.size:
            self.check_interrupts()
            try:
                row = self.input.pull()
            except Exception as error:
                row = None
                if self.error is None or isinstance(error, BrokenExecutor):
                    self.error = error
            if row is END:
                self.finish()
                break
            self.rows.append(row)
        if self.error is None:
            return self.emit_batch()
        failure, self.error, self.rows = self.error, None, []
        raise failure
