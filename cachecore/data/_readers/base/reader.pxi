# The base class of readers, opening one for a stage, and saving and restoring it.

cdef object END = object()
cdef object PENDING = object()  # from a read that does not wait: nothing yet
cdef str NOTE = "in the Dataset stage "


class _HoldsValues(Exception):
    """A reader has no brief state now."""


class Halt(BaseException):
    """Carries an error that spoils all to the Iterator, and leaves each reader as it was before."""


@cython.final
@cython.internal
cdef class Saved:
    """The state of one reader. `_state/layout.py` describes the attributes, and stores them."""

    cdef public StageBase stage
    cdef public object pipeline, contents
    cdef public uint64_t position
    cdef public list inputs, variables
    cdef public dict fields
    cdef public bint is_packed
    # For `journal.pxi`:
    cdef Segment segment  # where a gap begins, or the last one of the journal whose input this is
    cdef Py_ssize_t recorded  # for the second, the outcomes that it had
    cdef bint has_gaps  # itself or in its inputs


cdef Saved new_saved(StageBase stage, uint64_t position, list inputs, dict fields, bint brief):
    cdef Saved saved = Saved.__new__(Saved)
    saved.stage, saved.position, saved.inputs = stage, position, inputs
    # Packing copies, and has to be done before the reader goes on.
    saved.is_packed = not brief and fields is not None
    saved.fields = packed_fields(stage, fields) if saved.is_packed else fields
    for source in inputs:
        saved.has_gaps |= source is not None and (<Saved>source).has_gaps
    return saved


@cython.trashcan(True)
cdef class Reader:
    """One pass over one stage. By itself, a pass that has ended, or a place to open others from."""

    cdef Scope scope
    cdef Reader input  # replaced by ENDED as soon as it is of no more use, which frees it
    cdef StageBase stage
    cdef SeedLedger ledger
    cdef Record record  # None unless the iterator is profiled
    cdef uint64_t position  # the outcomes so far
    cdef int depth
    cdef unsigned int loops
    cdef bint is_timed
    cdef bint gives_indices  # see indexing.pxi

    cdef int start(self, StageBase stage) except -1:
        # Takes the stage's keywords and opens the inputs. Calls no function of the pipeline.
        return 0

    cdef object pull(self):
        # Only `next` calls this.
        return END

    cdef int release(self) except -1:
        # Ends the sources and threads that feed this reader, which is not pulled again. Dropping
        # it would too, but without the GIL only the thread that made an object may free it.
        self.finish()
        return 0

    cdef Saved save(self, bint brief):
        # None for a pass that has ended. A brief state takes next to no time, runs nothing of the
        # user's, and shares nothing that will change. A reader that has none raises _HoldsValues.
        if self is ENDED:
            return None
        raise cannot_save(self.stage, "its reader does not say how")

    cdef int restore(self, Saved saved, list later) except -1:
        # Follows `start`, and gets `later` only to hand it to `resume`.
        self.input = resume(self.input, saved.inputs[0], later)
        return 0

    cdef uint64_t culprit(self) noexcept:
        # The position to name for an error that arises here.
        return self.position

    @cython.final
    cdef inline object next(self):
        # A `try`, or a variable that counts a reference, would cost as much as a simple stage.
        cdef PyObject* element = (<UncheckedPull><void*>pull_from)(self)
        if element == NULL:
            return self.note_failure()
        self.position += 1
        return result_of(element)

    @cython.final
    cdef object timed_pull(self):
        cdef Stopwatch stopwatch = Stopwatch()
        element = END
        try:
            element = self.pull()
        finally:
            stopwatch.stop(self.record, element is not END, True)
        return element

    @cython.final
    cdef object note_failure(self):
        # Raises the pending exception.
        try:
            result_of(NULL)
        except Exception as error:
            if halts(error):
                add_note(error, self.stage, self.culprit())
                raise Halt(error) from None
            try:
                add_note(error, self.stage, self.culprit())
            finally:
                self.position += 1
            raise

    @cython.final
    cdef object raise_with_in_hand(self, element):
        # Raises the pending exception. If that is no outcome, the input gives the element again.
        try:
            result_of(NULL)
        finally:
            self.put_back_if_interrupted(element)

    @cython.final
    cdef int put_back_if_interrupted(self, element) except -1:
        if is_interrupted():
            self.input = put_back(self.input, element)
        return 0

    @cython.final
    cdef Reader helper(self, type kind):
        # A reader that does a part of this one's work.
        cdef Reader reader = kind.__new__(kind)
        reader.scope, reader.ledger, reader.record = self.scope, self.ledger, self.record
        reader.stage, reader.depth, reader.input = self.stage, self.depth, ENDED
        reader.gives_indices = self.gives_indices
        return reader

    @cython.final
    cdef Reader open(self, StageBase stage):
        check_depth(self.depth + 1 + stage.depth)
        if self.ledger.peeks:
            stage = stage.for_peeking()
        if stage.indexing and not self.gives_indices and is_fetched_late(stage):
            return open_fetching(self, stage)
        kind = index_reader_class(stage) if self.gives_indices else stage.reader_class
        cdef Reader reader = self.helper(kind)
        reader.stage = stage
        reader.depth += 1
        if self.record is not None:
            reader.record, reader.is_timed = self.record.beside(stage), True
        reader.start(stage)
        return reader

    @cython.final
    cdef Reader open_or_undo(self, StageBase stage):
        # For the middle of a pass. Opening counts passes, and after Ctrl-C it is done again.
        if not stage.has_variables:
            return self.open(stage)
        cdef list before = [(each, self.ledger.get(each)) for each in stage.variables()]
        try:
            return self.open(stage)
        except BaseException:
            for variable, value in before:
                self.ledger.put(variable, value)
            raise

    @cython.final
    cdef Reader place_before_shard(self):
        # From which to open an input that other processes have to read alike.
        cdef Reader place = self.helper(Reader)
        place.ledger = self.ledger.nested()
        place.ledger.keeps_order = True
        place.ledger.is_sharded |= self.stage.spans_machines
        return place

    @cython.final
    cdef bint is_ordered(self) except -1:
        # For a parallel stage. Without a `deterministic` of its own, the pipeline's options decide.
        ordered = self.stage.keyword("ordered")
        if ordered is None:
            ordered = self.ledger.origins.root.ordered
        return ordered is not False or self.ledger.keeps_order

    @cython.final
    cdef Saved saved(self, bint brief, dict fields=None):
        # For the `save` of a reader with one input, or none.
        return new_saved(self.stage, self.position, [self.input.save(brief)], fields, brief)

    @cython.final
    cdef Saved save_arguments(self, bint brief):
        # The state of an input whose elements go to a function. See journal.pxi.
        while True:
            try:
                return self.input.save(brief)
            except _HoldsValues:
                self.input = self.input.journaled()

    cdef Reader journaled(self):
        # What to read in this reader's place, to get a step closer to having a brief state.
        return new_journal(self)

    @cython.final
    cdef object finish(self):
        cdef Reader source = self.input
        if source is not None and source is not ENDED:
            self.input = ENDED
            source.release()
        return END

    @cython.final
    cdef inline int check_interrupts(self) except -1:
        # For every loop that may run long: it might call no Python code for ever.
        if self.scope.stopped:
            raise Stopped
        self.loops += 1
        if self.loops % 1024 == 0:
            yield_to_interpreter()
        return 0


cdef Reader ENDED = Reader()

ctypedef PyObject* (*UncheckedPull)(Reader reader) noexcept  # a new reference, or NULL


cdef inline object pull_from(Reader reader):
    if reader.is_timed:
        return reader.timed_pull()
    return reader.pull()


cdef class StatelessReader(Reader):
    """Its state is its position and its input's state."""

    cdef Saved save(self, bint brief):
        return self.saved(brief)


cdef inline uint64_t last_of(Reader source) noexcept:
    # For the `culprit` of a reader that does not give one element for each that it reads.
    return source.position - (source.position > 0)


cdef bint halts(error) except -1:
    # As `ends_pass`, which Ctrl-C could interrupt.
    if isinstance(error, (Halt, BrokenExecutor)) or ENDS_PASS in error.__dict__:
        return True
    if PyThread_get_thread_ident() != main_thread or notes_of(error) or not is_of_handler(error):
        return False
    error.__dict__[ENDS_PASS] = BY_SIGNAL
    return True


cdef str BY_SIGNAL = "by a signal"  # Such a Halt leaves the pass open, as Ctrl-C does.
cdef object ALARM = getattr(signal, "SIGALRM", None)


cdef bint is_of_handler(error) except -1:
    # A signal's handler is called with its number and the frame that it interrupts. An alarm
    # mostly limits the time for one element, and so is that element's failure.
    whole = error.__traceback__ if isinstance(error, Exception) else None
    cdef PyTracebackObject* trace = NULL if whole is None else <PyTracebackObject*>whole
    cdef int count, has_rest
    while trace != NULL:
        frame, code = <object>trace.tb_frame, result_of(<PyObject*>PyFrame_GetCode(trace.tb_frame))
        count, trace = (<PyCodeObject*>code).co_argcount, trace.tb_next
        has_rest = (<PyCodeObject*>code).co_flags & CO_VARARGS
        if (count >= 2 or has_rest) and frame.f_back is not None:
            given = [frame.f_locals.get(name) for name in code.co_varnames[:count + 1]]
            if has_rest and type(given[-1]) is tuple:
                given += given.pop()
            for place in range(1, len(given)):
                if given[place] is frame.f_back and type(given[place - 1]) is int:
                    return given[place - 1] != ALARM
    return False


cdef bint is_interrupted() except -1:
    # For a `finally` block that has to keep an element from being lost. No signal comes to our own
    # threads, so there it is the function that raises, and it would do so again.
    error = sys.exception()
    return halts(error) or not (isinstance(error, Exception) or THIS_THREAD.groups)


cdef list notes_of(error):
    notes = getattr(error, "__notes__", None)
    if type(notes) is not list:
        return []
    return [note for note in notes if type(note) is str and note.startswith(NOTE)]


cdef int add_note(error, StageBase stage, uint64_t position) except -1:
    # Only the stage in which it arose leaves one.
    if isinstance(error, Exception) and not notes_of(error):
        try:
            error.add_note(f"{NOTE}{stage.label}, at element {position}")
        except Exception:  # such as that of a frozen dataclass
            pass
    return 0
