# Readers that are written in Python.


@cython.final
@cython.internal
cdef class PythonCall(Call):
    def __call__(self, element):
        try:
            return self.on_element(element)
        except Exception as error:
            halts(error)  # which marks one from a signal's handler for `ends_pass`
            raise


cdef class PythonReader:
    """One pass over a `PythonStage`, whose docstring tells the whole protocol.

    The methods that are not for overriding work only while one of those that are is running.
    """

    # Set only during those calls. An exception's traceback holds this object, and must not keep
    # the threads and sources of a dropped iterator alive through it.
    cdef PythonAdapter adapter

    def __init__(self, stage):
        pass

    def save(self):
        """Override: a dict of all that `restore` needs, beside the inputs and the seeds."""
        raise cannot_save(self.running_adapter().stage, "its reader has no save()")

    def restore(self, state):
        """Override: goes on from what `save` returned. It follows `__init__`, and reads nothing."""
        if state:
            raise NotImplementedError(f"{type(self).__qualname__} saves what it cannot restore")

    def close(self):
        """Override: lets go of files and the like, when the pass ends or is closed."""

    @property
    def seeds(self):
        """Two integers below 2**64 for this pass, if the stage has the keyword `seeds`."""
        return self.running_adapter().seeds

    def read_input(self, Py_ssize_t position=0):
        """The next element of an input, or END_OF_SEQUENCE. It also does `check_interrupts`."""
        cdef PythonAdapter adapter = self.running_adapter()
        adapter.in_hand = END
        adapter.check_interrupts()
        element = (<Reader>adapter.inputs[position]).next()
        if adapter.rereads:
            adapter.in_hand, adapter.in_hand_from = element, position
        return element

    def keep_input(self):
        """Says that the reader has made the last element its own, so Ctrl-C is not to repeat it."""
        self.running_adapter().in_hand = END

    def check_interrupts(self):
        """Answers `close()` and Ctrl-C. Call it in any long loop that reads no input."""
        self.running_adapter().check_interrupts()

    def bind(self, function):
        """A callable that runs the user's function on an element as a step, unpacking a tuple."""
        return PythonCall(function, self.running_adapter().scope)

    def dataset_of(self, StageBase stage not None):
        """A Dataset that ends with this stage, for a reader whose elements are datasets."""
        return new_dataset(self.running_adapter().scope.dataset_class, stage)

    cdef PythonAdapter running_adapter(self):
        if self.adapter is None:
            raise FailedPreconditionError("a reader works only inside the methods it overrides")
        return self.adapter


@cython.final
cdef class PythonAdapter(Reader):
    """Runs the stage's `Reader`, a PythonReader, and owns its inputs."""

    cdef PythonReader reader  # None once it has ended
    cdef list inputs
    cdef tuple seeds
    cdef bint holds_values, rereads
    cdef object in_hand  # with `rereads`, what this `read` last got from an input, or END
    cdef Py_ssize_t in_hand_from

    cdef int start(self, StageBase stage) except -1:
        cdef Reader place = self.helper(Reader)
        if stage.spans_machines:
            place = self.place_before_shard()
        place.depth += stage.levels - 1
        if isinstance(seeds := vars(stage).get("seeds"), Seeds):
            self.seeds = self.ledger.next_seeds(seeds)
        self.holds_values, self.rereads, self.in_hand = stage.holds_values, stage.rereads, END
        self.inputs = [place.open(source) for source in stage.inputs]
        return self.make_reader()

    cdef int make_reader(self) except -1:
        cdef type kind = self.stage.Reader
        cdef PythonReader reader = kind.__new__(kind)
        self.run(reader, "__init__", (self.stage,))
        self.reader = reader
        return 0

    cdef object run(self, PythonReader reader, str method, tuple args):
        reader.adapter = self
        try:
            return getattr(reader, method)(*args)
        finally:
            reader.adapter = None

    cdef object pull(self):
        cdef PythonReader reader = self.reader
        if reader is None:
            return END
        reader.adapter = self
        cdef bint failed = True
        try:
            element = reader.read()
            failed = False
        finally:
            reader.adapter = None
            if failed and self.in_hand is not END and is_interrupted():
                position = self.in_hand_from
                self.inputs[position] = put_back(self.inputs[position], self.in_hand)
            self.in_hand = END
        if element is END:
            self.release()
        return element

    cdef int release(self) except -1:
        reader, self.reader = self.reader, None
        inputs, self.inputs = self.inputs, []
        for source in inputs:
            (<Reader>source).release()
        if reader is not None:
            self.run(reader, "close", ())
        return 0

    cdef uint64_t culprit(self) noexcept:
        return last_of(self.inputs[0]) if len(self.inputs) == 1 else self.position

    cdef Saved save(self, bint brief):
        if self.reader is None:
            return None
        if brief and self.holds_values:
            raise _HoldsValues
        fields = {"own": self.run(self.reader, "save", ()), "seeds": self.seeds}
        inputs = [self.save_input(position, brief) for position in range(len(self.inputs))]
        return new_saved(self.stage, self.position, inputs, fields, brief)

    cdef Saved save_input(self, Py_ssize_t position, bint brief):
        while True:
            try:
                return (<Reader>self.inputs[position]).save(brief)
            except _HoldsValues:
                if not (self.stage.spec_is_read or self.stage.spans_machines):
                    raise
                source = self.inputs[position] = (<Reader>self.inputs[position]).journaled()
                if type(source) is JournalReader:
                    (<JournalReader>source).feeds_copier = self.stage.spans_machines

    cdef int restore(self, Saved saved, list later) except -1:
        self.inputs = resume_all(self.inputs, saved, later)
        if self.seeds != saved.fields["seeds"]:
            self.seeds = saved.fields["seeds"]
            self.run(self.reader, "close", ())
            self.make_reader()
        self.run(self.reader, "restore", (saved.fields["own"],))
        return 0


END_OF_SEQUENCE = END  # for Python, which can't see a cdef name
