# Readers that another thread pulls, and how their consumer knows their state.
#
# That thread is ahead, and may be blocked. So after some of the outcomes it saves a brief state, a
# mark, and sends it along. The consumer's state is the last mark that it got, and the number of
# outcomes since. An outcome that might not come again in the same place always gets a mark. If the
# readers have no brief state, the consumer has to ask the thread for a full one, and add the
# outcomes that are on their way. `journal.pxi` keeps those from being the results of a function.

cdef enum:
    MAX_OUTCOMES_PER_MARK = 1024
    TIME_PER_MARK = 50  # as a multiple of the time that a mark takes


@cython.final
@cython.internal
cdef class Checkpoint:
    cdef Saved saved  # None if there was no brief state
    cdef uint64_t position  # of the next outcome
    cdef dict variables  # the values of the thread's ledger
    cdef bint is_journaled  # so that all the outcomes after it are recorded
    cdef bint was_wanted  # by a reader, and so is by the consumer's own consumer too


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class WorkItem:
    """An element on its way. Until it is done, `value` belongs to the thread that claimed it."""

    cdef object value  # an element, END, or the exception if `failed`
    cdef bint done, failed
    cdef bint halts  # then it is no outcome, and is never taken
    cdef WorkItem next
    cdef Checkpoint mark
    cdef Inner inner  # what an interleave has made of the element
    cdef uint64_t position
    cdef Py_ssize_t size  # in bytes, as charged to the budget

    cdef int fail(self, error) except -1:
        self.value, self.failed, self.halts = error, True, halts(error)
        return 0

    cdef inline object outcome(self):
        value, self.value = self.value, None
        if self.failed:
            raise value
        return value


@cython.final
@cython.internal
cdef class CheckpointFeed:
    """A reader that belongs to another thread from `detach` on."""

    cdef Reader place  # opens it, in the threads' scope and ledger
    cdef StageBase stage
    cdef SeedLedger ledger  # the reader's: that of `place`, or one within it
    cdef bint is_detached
    cdef bint reports  # whether the consumer's ledger is to follow
    cdef bint feeds_calls  # whether the outcomes are the arguments of a function
    cdef bint is_unordered  # whether the consumer may take them in any order
    # The thread's:
    cdef Reader reader
    cdef uint64_t position, next_mark, stride
    cdef double marked_at
    cdef dict marked_values
    cdef bint is_replayed  # whether a state would read again what has come since the last mark
    # The consumer's:
    cdef Checkpoint mark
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
            item.fail(error)
        item.position = self.position
        self.position += 1
        cdef SeedLedger ledger = self.place.ledger
        if (
            self.position >= self.next_mark
            or ledger.values is not self.marked_values
            or (item.failed | ledger.wants_mark | (ledger.forbids_replay & self.is_replayed))
        ):
            item.mark = self.new_mark()
            if item.failed:  # A `batch` holds its rows now, and will not after the next outcome.
                self.next_mark = 0
        return 0

    cdef Checkpoint new_mark(self):
        cdef Checkpoint mark = Checkpoint.__new__(Checkpoint)
        cdef SeedLedger ledger = self.place.ledger
        cdef double began = perf_counter()
        mark.position = self.position
        mark.variables = self.marked_values = ledger.values
        mark.was_wanted, ledger.wants_mark = ledger.wants_mark, False
        try:
            mark.saved = self.capture_briefly()
        except Exception:  # If it is more than _HoldsValues, a full state will raise it too.
            pass
        if type(self.reader) is JournalReader:
            mark.is_journaled = (<JournalReader>self.reader).is_forced
        self.is_replayed = mark.saved is not None and not mark.is_journaled
        cdef double now = perf_counter()
        cdef double share = (now - began) * TIME_PER_MARK / max(now - self.marked_at, 1e-9)
        self.stride = <uint64_t>min(self.stride * min(share, 2.0), MAX_OUTCOMES_PER_MARK) or 1
        self.marked_at, self.next_mark = now, self.position + self.stride
        return mark

    cdef Saved capture_briefly(self):
        if self.is_unordered and self.place.ledger.is_unrepeatable:
            # Its consumer is seldom just at a mark, so only a journal will do.
            self.force_journal()
        while True:
            try:
                return self.capture(True)
            except _HoldsValues:
                if not self.feeds_calls:
                    raise
                self.reader = self.reader.journaled()
                if type(self.reader) is JournalReader and self.place.ledger.forbids_replay:
                    self.force_journal()  # which spares it a mark for each outcome

    cdef int force_journal(self) except -1:
        if type(self.reader) is not JournalReader:
            self.reader = new_journal(self.reader)
        (<JournalReader>self.reader).is_forced = True
        return 0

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

    cdef int note_mark(self, Checkpoint mark, bint is_oldest) except -1:
        if is_oldest:
            self.mark = mark
        if mark.was_wanted:
            self.place.ledger.outer.ask_for_mark()
        if self.reports and mark.variables is not self.reported_values:
            self.reported_values = mark.variables
            self.place.ledger.outer.catch_up(mark.variables)
        return 0

    cdef bint can_replay(self) except -1:
        cdef SeedLedger ledger = self.place.ledger
        if self.mark.saved is None:
            return False
        if self.is_unordered and ledger.is_unrepeatable:
            return self.mark.is_journaled or self.reached == self.mark.position
        return True

    cdef Saved replay(self, list waiting):
        # `waiting` has the items before `reached` that were not taken.
        cdef WorkItem item
        owed = [self.reached - item.position for item in waiting]
        return skipping(self.mark.saved, self.reached - self.mark.position, owed[::-1])

    cdef list outcome_to_hold(self, WorkItem item, value, bint failed, StageBase stage):
        # For a HoldingReader of `stage`.
        variables = None
        if item.mark is not None and self.reports and stage.has_variables:
            variables = [item.mark.variables.get(variable) for variable in stage.variables()]
        return [failed, value, variables]
