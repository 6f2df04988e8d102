# The readers that make batches.


cdef class GatheringReader(Reader):
    cdef list rows
    cdef Py_ssize_t size
    cdef bint drop_remainder
    cdef Joiner joiner
    cdef BufferPool pool

    @cython.final
    cdef int configure(self, StageBase stage, padder) except -1:
        self.size = stage.keyword("batch_size")
        self.drop_remainder = stage.keyword("drop_remainder")
        self.joiner = Joiner(padder)
        self.rows = []
        self.pool = BufferPool()
        self.pool.expected_rows = max(0, min(stage.inputs[0].cardinality, self.size))
        return 0

    cdef object join(self, list rows):
        return self.joiner.merge(rows, ())

    @cython.final
    cdef Saved save_rows(self, Saved source, bint brief, dict fields):
        if self.rows:  # only after Ctrl-C
            if brief:
                raise _HoldsValues
            fields["rows"] = [unstored_element(row) for row in self.rows]
        if self.joiner.precedents:
            fields["precedents"] = self.joiner.precedents.copy()
        return new_saved(self.stage, self.position, [source], fields, brief)

    @cython.final
    cdef int restore_rows(self, Saved saved, Py_ssize_t buffer_rows) except -1:
        self.joiner.precedents = saved.fields.get("precedents", {})
        self.rows = [self.stored_apart(row, buffer_rows) for row in saved.fields.get("rows", ())]
        return 0

    @cython.final
    cdef object stored_apart(self, element, Py_ssize_t buffer_rows):
        return new_slot(self.pool, {}, 0, min(buffer_rows, 1)).walk(element, 0)

    @cython.final
    cdef object emit_batch(self):
        rows, self.rows = self.rows, []
        if not rows or (self.drop_remainder and len(rows) < self.size):
            return END
        self.pool.expected_rows = max(self.pool.expected_rows, len(rows))
        try:
            return self.join(rows)
        except KeyboardInterrupt:
            self.rows = rows
            raise


@cython.final
cdef class BatchReader(GatheringReader):
    """`batch`, and with a padder `padded_batch`. An error costs the rows so far."""

    cdef dict buffers
    cdef Py_ssize_t buffer_rows
    cdef Rows source  # None unless the input gives indices

    cdef int start(self, StageBase stage) except -1:
        cdef StageBase source = stage.inputs[0]
        self.configure(stage, stage.keyword("padder"))
        if stage.keyword("padder") is None:
            self.buffer_rows = self.size
        self.buffers = {}
        if self.buffer_rows and source.indexing & (FROM_ARRAYS | FROM_SEQUENCE) == FROM_ARRAYS:
            self.source = rows_of(source, self.scope)
            self.input = open_indices(self, source)
        else:
            self.input = self.open(source)
        return 0

    cdef object join(self, list rows):
        if self.source is None:
            return self.joiner.merge(rows, ())
        return self.source.batch(rows, self.joiner, self.pool, ())

    cdef Saved save(self, bint brief):
        return self.save_rows(self.input.save(brief), brief, {})

    cdef int restore(self, Saved saved, list later) except -1:
        self.restore_rows(saved, self.buffer_rows)
        return Reader.restore(self, saved, later)

    cdef object pull(self):
        cdef BatchSlot slot = None
        element = None
        try:
            while len(self.rows) < self.size:
                self.check_interrupts()
                element = self.input.next()
                if element is END:
                    self.finish()
                    break
                if self.source is None and not is_scalar(element):
                    slot = new_slot(self.pool, self.buffers, len(self.rows), self.buffer_rows)
                    element = slot.walk(element, 0)
                    slot = None
                self.rows.append(element)
        except KeyboardInterrupt:
            if slot is not None:
                self.input = put_back(self.input, element)
            raise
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
            self.row, self.buffers, self.pool.expected_rows = 0, {}, self.size
        return slot

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"row": self.row})

    cdef int restore(self, Saved saved, list later) except -1:
        self.row = saved.fields["row"]
        if not 0 <= self.row < self.size:
            raise damaged(self.stage.label)
        return Reader.restore(self, saved, later)

    cdef object pull(self):
        try:
            element = self.input.next()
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
    cdef bint is_inline  # on the reading thread, where Ctrl-C may come
    cdef tuple in_hand  # None, or the result that this kept from being stored

    cdef object transform(self, element):
        cdef BatchSlot slot = <BatchSlot?>element
        result = Call.transform(self, slot.element)
        if result is END or is_scalar(result):
            return result
        try:
            return slot.walk(result, 0)
        except KeyboardInterrupt:
            if self.is_inline:
                self.in_hand = (result,)
            raise


@cython.final
cdef class MapAndBatchReader(GatheringReader):
    """Batches keep their boundaries: an error spoils its whole batch and no other."""

    cdef object error
    cdef SlotCall call

    cdef int start(self, StageBase stage) except -1:
        cdef Reader place = self
        cdef MapReader inline_map
        cdef ThreadedReader threaded
        cdef WorkQueue queue = None
        self.configure(stage, None)
        function = stage.keyword("function")
        workers = stage.keyword("workers")
        if workers:
            self.input = threaded = self.helper(ParallelMapReader)
            # A whole batch ahead keeps the workers busy while the consumer uses the last one.
            threaded.queue = queue = WorkQueue(threaded, workers, self.size, True)
            place = queue.feed.place
        cdef SlotReader slots = place.helper(SlotReader)
        slots.size, slots.pool, slots.buffers = self.size, self.pool, {}
        slots.input = slots.open(stage.inputs[0])
        if queue is None:
            self.input = inline_map = self.helper(MapReader)
            inline_map.call = self.call = SlotCall(function, self.scope)
            inline_map.input, self.call.is_inline = slots, True
        else:
            queue.feed.attach(slots)
            queue.call = SlotCall(function, queue.scope)
        return 0

    cdef Saved save(self, bint brief):
        fields = {} if self.error is None else {"error": self.error}
        return self.save_rows(self.input.save(brief), brief, fields)

    cdef int restore(self, Saved saved, list later) except -1:
        self.error = saved.fields.get("error")
        self.restore_rows(saved, 1)
        Reader.restore(self, saved, later)
        cdef Reader reader = self.input
        while type(reader) is HoldingReader:
            (<HoldingReader>reader).held = [
                (failed, value if failed else self.stored_apart(value, 1), variables)
                for failed, value, variables in (<HoldingReader>reader).held
            ]
            reader = reader.input
        return 0

    cdef object pull(self):
        while len(self.rows) < self.size:
            self.check_interrupts()
            try:
                row = self.input.next()
            except KeyboardInterrupt:
                if self.call is not None and self.call.in_hand is not None:
                    self.rows.append(self.call.in_hand[0])
                    self.call.in_hand = None
                    self.input.position += 1
                raise
            except Exception as error:
                row = None
                if self.error is None or spoils_all(error):
                    self.error = error
            if row is END:
                self.finish()
                break
            self.rows.append(row)
        if self.error is None:
            return self.emit_batch()
        failure, self.error, self.rows = self.error, None, []
        raise failure
