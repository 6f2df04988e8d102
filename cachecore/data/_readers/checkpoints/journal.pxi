# Keeping the arguments of a function that runs ahead of the consumer, so that a state can hold
# those and not its results. The function may be another when the state is loaded, as on another
# rank, and a result may be the failure of a worker that has been replaced since.
#
# An input such as a `shuffle` has no brief state, and can't be taken back to where a mark is. So
# the reader that calls the function puts a JournalReader in between. Its brief state is a gap: the
# point from which it has recorded the outcomes. To make a state of a mark with gaps, the consumer
# asks the thread for a full one, and fills each gap with the outcomes since and the state after.
#
# An even shard does the same, so that a state has the elements of every rank and not only its own.

cdef enum:
    BYTES_PER_OUTCOME = 128  # beside its value


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Segment:
    """The outcomes from one brief state to the next. It lives as long as an earlier mark does."""

    cdef list outcomes  # as a HoldingReader has them
    cdef list shared  # pairs of a value that could not be copied whole, and its fingerprint
    cdef bint is_void  # it lacks some outcomes, and so keeps none
    cdef Segment next
    cdef Saved rest  # without a `next`: the input's brief state, or None if it is no longer read
    cdef RamBudget budget
    cdef Py_ssize_t size

    def __dealloc__(self):
        if self.budget is not None:
            self.budget.charge(-self.size)

    cdef int add(self, list outcome) except -1:
        cdef Py_ssize_t size = bytes_in(outcome[1]) + BYTES_PER_OUTCOME
        if self.size > self.budget.limit:  # A `filter` may drop any number of results.
            return self.give_up()
        self.outcomes.append(outcome)
        self.size += size
        self.budget.charge(size)
        return 0

    cdef int give_up(self) except -1:
        self.is_void = True
        self.outcomes.clear()
        self.shared.clear()
        self.budget.charge(-self.size)
        self.size = 0
        return 0

    cdef list intact_outcomes(self):
        outcomes, shared = self.outcomes.copy(), self.shared.copy()
        if self.is_void or any([fingerprint(value) != was for value, was in shared]):
            raise _HoldsValues
        return outcomes


@cython.final
@cython.internal
cdef class JournalReader(Reader):
    cdef Segment segment  # None while its input has brief states
    cdef bint is_forced  # to record even then
    cdef bint feeds_copier  # a batch or an even shard, which writes to no element
    cdef uint64_t changes  # of the ledger, when its values were last recorded

    cdef object pull(self):
        if self.segment is None or self.segment.is_void:
            return self.input.next()
        try:
            element = self.input.next()
        except BaseException as error:
            self.record_outcome(True if isinstance(error, Exception) else None, error)
            raise
        if element is END:
            self.record_outcome(None, None)
        elif is_scalar(element) or (self.feeds_copier and is_unshared(<PyObject*>element, 0)):
            self.record_outcome(False, element)
        elif type(element) is BatchSlot:
            self.record_copy((<BatchSlot>element).element)
        else:
            self.record_copy(element)
        return element

    cdef int record_copy(self, element) except -1:
        try:
            copy = kept_copy(element)
        except Exception:
            return self.segment.give_up()
        if shares_objects(element, copy, 0):
            self.segment.shared.append((copy, fingerprint(copy)))
        return self.record_outcome(False, copy)

    cdef int record_outcome(self, failed, value) except -1:
        variables = None
        if self.stage.has_variables and self.ledger.count_changes() != self.changes:
            self.changes = self.ledger.count_changes()
            variables, named = self.ledger.save(self.stage)
            variables += named
        if failed is not None or variables is not None:
            self.segment.add([failed, None if failed is None else value, variables])
        return 0

    cdef Saved save(self, bint brief):
        cdef Saved saved
        if not brief:
            saved = self.input.save(False)
            if saved is not None and self.segment is not None:
                saved = new_saved(self.stage, saved.position, [saved], NO_SKIP, True)
                saved.segment, saved.recorded = self.segment, len(self.segment.outcomes)
            return saved
        if not self.is_forced:
            try:
                saved = self.input.save(True)
            except _HoldsValues:
                return self.open_gap()
            if self.segment is not None:
                self.segment.rest, self.segment = saved, None
            return saved
        return self.open_gap()

    cdef Saved open_gap(self):
        cdef Segment segment = Segment.__new__(Segment)
        cdef Saved gap = new_saved(self.stage, self.position, [], {"held": None}, True)
        segment.outcomes, segment.shared, segment.budget = [], [], self.scope.budget
        if self.segment is not None:
            self.segment.next = segment
        self.segment = gap.segment = segment
        gap.has_gaps = True
        return gap


cdef dict NO_SKIP = {"skip": 0, "owed": []}


cdef JournalReader new_journal(Reader source):
    cdef JournalReader journal = source.helper(JournalReader)
    journal.input, journal.position = source, source.position
    journal.changes = source.ledger.count_changes()
    return journal


cdef Saved without_gaps(Saved brief, WorkItem answer):
    # `answer` has a later, full state of the same readers, or is None if they have ended. Raises
    # _HoldsValues if a journal is incomplete.
    cdef Saved saved
    cdef dict ends = {}
    cdef list waiting = [] if answer is None else [answer.outcome()]
    for saved in waiting:
        if saved is not None:
            waiting += saved.inputs
            if saved.segment is not None:
                ends[saved.segment] = saved
    return fill_gaps(brief, ends)


cdef Saved fill_gaps(Saved saved, dict ends):
    # Makes new nodes, since the mark may be used again.
    cdef Saved filled
    if saved is None or not saved.has_gaps:
        return saved
    if saved.segment is not None:
        return fill_gap(saved, ends)
    inputs = [fill_gaps(source, ends) for source in saved.inputs]
    filled = new_saved(saved.stage, saved.position, inputs, saved.fields, True)
    filled.variables, filled.pipeline = saved.variables, saved.pipeline
    return filled


cdef Saved fill_gap(Saved gap, dict ends):
    cdef Segment segment = gap.segment
    cdef Saved source
    cdef list held = []
    while segment not in ends and segment.next is not None:
        held += segment.intact_outcomes()
        segment = segment.next
    if segment in ends:
        source = ends[segment]
        held += segment.intact_outcomes()[:source.recorded]
    else:
        source = fill_gaps(segment.rest, ends)
        held += segment.intact_outcomes()
    # Nothing writes to these values, so they need not be packed before they are known to be needed.
    return new_saved(gap.stage, gap.position, [source], {"held": held}, True) if held else source
