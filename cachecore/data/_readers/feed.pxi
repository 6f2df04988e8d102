# Readers that another thread pulls, and how their consumer knows their state.
#
# That thread is ahead, and may be blocked. So after some of the outcomes it saves a brief state, a
# mark, and sends it along. The consumer's state is the last mark that it got, and the number of
# outcomes since. If the readers have no brief state, the consumer has to ask the thread for a full
# one, and add the outcomes that are on their way.

cdef enum:
    MAX_OUTCOMES_PER_MARK = 1024
    TIME_PER_MARK = 50  # as a multiple of the time that a mark takes


@cython.final
@cython.internal
cdef class Mark:
    cdef Saved saved  # None if there was no brief state
    cdef uint64_t position  # of the next outcome
    cdef dict variables  # the values of the thread's ledger


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class WorkItem:
    """An element on its way. Until it is done, `value` belongs to the thread that claimed it."""

    cdef object value  # an element, END, or the exception if `failed`
    cdef bint done, failed
    cdef WorkItem next
    cdef Mark mark
    cdef Inner inner  # what an interleave has made of the element
    cdef uint64_t position
    cdef Py_ssize_t size  # in bytes, as charged to the budget

    cdef inline object outcome(self):
        value, self.value = self.value, None
        if self.failed:
            raise value
        return value


@cython.final
@cython.internal
cdef class Feed:
    """A reader that belongs to another thread from `detach` on."""

    cdef Reader place  # opens it, in the threads' scope and ledger
    cdef StageBase stage
    cdef Ledger ledger  # the reader's: that of `place`, or one within it
    cdef bint is_detached
    cdef bint reports  # whether the consumer's ledger is to follow
    # The thread's:
    cdef Reader reader
    cdef uint64_t position, next_mark, stride
    cdef double marked_at
    cdef dict marked_values
    # The consumer's:
    cdef Mark mark
    cdef uint64_t reached  # one past the furthest position that it took
    cdef dict reported_values

    def __cinit__(self, Reader consumer, Scope scope):
        self.place = consumer.helper(Reader)
        self.place.scope, self.place.ledger = scope, consumer.ledger.nested()
        self.place.ledger.is_for_threads = self.reports = True
        self.reader = ENDED

    cdef int attach(self, Reader reader) except -1:
        self.reader, self.stage, self.ledger = reader, reader.stage, reader.ledger
        return 0

    cdef int restore(self, Saved saved, list later) except -1:
        self.reader = resume(self.reader, saved, later)
        return 0

    cdef int detach(self) except -1:
        if not self.is_detached:
            is_input = self.ledger is self.place.ledger
            self.place.ledger.detach(self.stage.variables() if is_input else ())
            self.position = self.reached = self.reader.position
            self.stride = 1
            self.mark = self.new_mark()
            self.reported_values = self.marked_values
            self.is_detached = True
        return 0

    cdef bint is_on_index_path(self) noexcept:
        # So that reading it calls no function, and any thread will do.
        return self.stage.indexing != 0 and not self.stage.indexing & FROM_SEQUENCE

    # The thread's side

    cdef inline int read(self, WorkItem item) except -1:
        item.failed = False
        try:
            item.value = self.reader.next()
        except BaseException as error:
            item.value = error
            item.failed = True
            self.next_mark = 0  # It might not fail again.
        item.position = self.position
        self.position += 1
        if self.position >= self.next_mark or self.place.ledger.values is not self.marked_values:
            item.mark = self.new_mark()
        return 0

    cdef Mark new_mark(self):
        cdef Mark mark = Mark.__new__(Mark)
        cdef double began = perf_counter()
        mark.position = self.position
        mark.variables = self.marked_values = self.place.ledger.values
        if not self.place.ledger.is_unrepeatable:
            try:
                mark.saved = self.capture(True)
            except Exception:  # If it is more than _HoldsValues, a full state will raise it too.
                pass
        cdef double now = perf_counter()
        cdef double share = (now - began) * TIME_PER_MARK / max(now - self.marked_at, 1e-9)
        self.stride = <uint64_t>min(self.stride * min(share, 2.0), MAX_OUTCOMES_PER_MARK) or 1
        self.marked_at, self.next_mark = now, self.position + self.stride
        return mark

    cdef Saved capture(self, bint brief):
        if self.ledger is self.place.ledger and not (self.ledger.is_detached or self.ledger.values):
            return self.reader.save(brief)  # The consumer's ledger still has the values.
        return with_ledger(self.reader.save(brief), self.ledger, self.stage)

    cdef int answer(self, WorkItem request) except -1:
        request.position = self.position
        try:
            request.value = self.capture(False)
        except BaseException as error:
            request.value, request.failed = error, True
        return 0

    # The consumer's side

    cdef inline int note_taken(self, WorkItem item, bint is_oldest) except -1:
        self.reached = max(self.reached, item.position + 1)
        if item.mark is not None:
            self.note_mark(item.mark, is_oldest)
        return 0

    cdef int note_mark(self, Mark mark, bint is_oldest) except -1:
        if is_oldest:
            self.mark = mark
        if self.reports and mark.variables is not self.reported_values:
            self.reported_values = mark.variables
            self.place.ledger.outer.catch_up(mark.variables)
        return 0

    cdef bint can_replay(self) noexcept:
        return self.mark.saved is not None and not self.place.ledger.is_unrepeatable

    cdef Saved replay(self, list waiting):
        # `waiting` has the items that were not taken, or at least those before `reached`.
        cdef WorkItem item
        owed = [self.reached - item.position for item in waiting if item.position < self.reached]
        return skipping(self.mark.saved, self.reached - self.mark.position, owed[::-1])

    cdef list outcome_to_hold(self, WorkItem item, value, bint failed, StageBase stage):
        # For a HoldingReader of `stage`.
        variables = None
        if item.mark is not None and self.reports and stage.has_variables:
            variables = [item.mark.variables.get(variable) for variable in stage.variables()]
        return [failed, value, variables]
