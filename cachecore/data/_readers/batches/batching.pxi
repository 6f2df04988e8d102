# The readers that make batches.


cdef class GatheringReader(Reader):
    """An error takes the place of one element, and the rows so far wait for the next."""

    cdef list rows
    cdef Py_ssize_t size
    cdef Py_ssize_t misfits  # rows that were left out of the batch that is being gathered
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

    cdef Saved save(self, bint brief):
        cdef Saved source = self.input.save(brief)
        cdef dict fields = {}
        if self.misfits:
            fields["misfits"] = self.misfits
        if self.rows:  # only after an error or Ctrl-C
            if brief:
                raise _HoldsValues
            fields["rows"] = [unstored_element(row) for row in self.rows]
        if self.joiner.precedents:
            fields["precedents"] = self.joiner.precedents.copy()
        return new_saved(self.stage, self.position, [source], fields, brief)

    @cython.final
    cdef int restore_rows(self, Saved saved, Py_ssize_t buffer_rows) except -1:
        self.joiner.precedents = saved.fields.get("precedents", {})
        self.misfits = saved.fields.get("misfits", 0)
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
            batch = self.join(rows)
        except BaseException as error:
            self.rows = rows
            if isinstance(error, Exception) and not halts(error):
                self.leave_out_misfit(error)
            raise
        self.misfits = 0
        return batch

    @cython.final
    cdef int leave_out_misfit(self, error) except -1:
        precedents = self.joiner.precedents.copy()
        try:
            place = find_misfit(self.rows, lambda some: self.join(some), self.misfits)
        finally:
            self.joiner.precedents = precedents
        if place is None:
            as_unignorable(error)
            self.rows, self.misfits = [], 0
        else:
            del self.rows[place]
            self.misfits += 1
        return 0


@cython.final
cdef class BatchReader(GatheringReader):
    """`batch`, and with a padder `padded_batch`."""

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
            self.source = rows_by_index(source, self.scope)
            self.input = open_indices(self, source)
        else:
            self.input = self.open(source)
        return 0

    cdef object join(self, list rows):
        if self.source is None:
            return self.joiner.merge(rows, ())
        return self.source.batch(rows, self.joiner, self.pool, ())

    cdef Reader journaled(self):
        # Its rows can be recorded as they are, where a batch would have to be copied.
        if self.rows or type(self.input) is JournalReader:
            return new_journal(self)
        self.input = new_journal(self.input)
        (<JournalReader>self.input).feeds_copier = True
        return self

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
        except BaseException:
            if slot is not None:
                self.put_back_if_interrupted(element)
            raise
        self.buffers = {}
        return self.emit_batch()


@cython.final
@cython.internal
cdef class SlotReader(Reader):
    """Gives each element its BatchSlot, before anything can reorder them."""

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
        element = self.input.next()
        if element is END:
            return END
        cdef BatchSlot slot = self.next_slot()
        slot.element = element
        return slot


@cython.final
@cython.internal
cdef class SlotCall(Call):
    cdef BufferPool pool

    cdef object transform(self, element):
        cdef BatchSlot slot
        if type(element) is BatchSlot:
            slot = element
        else:  # from a state
            slot = new_slot(self.pool, {}, 0, 1)
            slot.element = element
        result = Call.transform(self, slot.element)
        slot.position = 0  # It may have been interrupted before.
        return result if result is END or is_scalar(result) else slot.walk(result, 0)


@cython.final
cdef class MapAndBatchReader(GatheringReader):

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
        cdef SlotCall call = SlotCall(function, place.scope)
        call.pool = self.pool
        if queue is None:
            self.input = inline_map = self.helper(MapReader)
            inline_map.call, inline_map.input = call, slots
        else:
            slots.input = securing(slots.input)
            queue.feed.attach(slots)
            queue.call = call
        return 0

    cdef int restore(self, Saved saved, list later) except -1:
        self.restore_rows(saved, 1)
        Reader.restore(self, saved, later)
        cdef Reader reader = self.input
        while type(reader) is HoldingReader:
            (<HoldingReader>reader).held = [
                (failed, value if failed else self.stored_apart(value, 1), variables)
                for failed, value, variables in (<HoldingReader>reader).held
            ]
            reader = reader.input
        if "error" in saved.fields:  # In version 1 it waited for the end of its batch.
            self.rows = [row for row in self.rows if row is not None]
            self.input = put_back(self.input, saved.fields["error"], True)
        return 0

    cdef object pull(self):
        while len(self.rows) < self.size:
            self.check_interrupts()
            row = self.input.next()
            if row is END:
                self.finish()
                break
            self.rows.append(row)
        return self.emit_batch()
