# Readers that are written in Python.


@cython.final
@cython.internal
cdef class PythonCall(Call):
    def __call__(self, element):
        return self.on_element(element)


cdef class PythonReader:
    """One pass over a `PythonStage`. A subclass defines `read()`, and may define `__init__(stage)`.

    `read` returns the next element, or END_OF_SEQUENCE. After that it is not called again and the
    inputs are released at once, so that is also how to end early. An Exception from it takes an
    element's place, and `read` is called again. It must let other BaseExceptions through.

    The methods below work only while `__init__` or `read` is running.
    """

    # Set only during those calls. An exception's traceback holds this object, and must not keep
    # the threads and sources of a dropped iterator alive through it.
    cdef PythonAdapter adapter

    def __init__(self, stage):
        pass

    def read_input(self, Py_ssize_t position=0):
        """The next element of an input, or END_OF_SEQUENCE. It also does `check_interrupts`."""
        cdef PythonAdapter adapter = self.running_adapter()
        adapter.check_interrupts()
        return (<Reader>adapter.inputs[position]).pull()

    def check_interrupts(self):
        """Answers `close()` and Ctrl-C. Call it in any long loop that reads no input."""
        self.running_adapter().check_interrupts()

    def bind(self, function):
        """A callable that runs the user's function on an element as a step, unpacking a tuple."""
        return PythonCall(function, self.running_adapter().scope)

    cdef PythonAdapter running_adapter(self):
        if self.adapter is None:
            raise FailedPreconditionError("a reader works only inside its __init__ and read")
        return self.adapter


@cython.final
cdef class PythonAdapter(Reader):
    """Runs the stage's `Reader`, a PythonReader, and owns its inputs."""

    cdef PythonReader reader  # None once it has ended
    cdef list inputs

    cdef int start(self, StageBase stage) except -1:
        cdef type kind = stage.Reader
        cdef PythonReader reader = kind.__new__(kind)
        cdef int depth = self.depth + stage.levels
        self.inputs = [open_reader(source, self.scope, depth) for source in stage.inputs]
        reader.adapter = self
        try:
            (<object>reader).__init__(stage)
        finally:
            reader.adapter = None
        self.reader = reader
        return 0

    cdef object pull(self):
        cdef PythonReader reader = self.reader
        if reader is None:
            return END
        reader.adapter = self
        try:
            element = reader.read()
        finally:
            reader.adapter = None
        if element is END:
            self.release()
        return element

    cdef int release(self) except -1:
        self.reader = None
        inputs, self.inputs = self.inputs, []
        for source in inputs:
            (<Reader>source).release()
        return 0


END_OF_SEQUENCE = END  # for Python, which can't see a cdef name
