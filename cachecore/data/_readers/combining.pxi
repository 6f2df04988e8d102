# Readers that put sequences together.


@cython.final
cdef class ConcatenateReader(Reader):
    cdef list waiting  # stages, the next one last

    cdef int start(self, StageBase stage) except -1:
        self.waiting = [stage]
        return 0

    cdef object pull(self):
        cdef StageBase stage
        while True:
            element = self.input.pull()
            if element is not END:
                return element
            self.finish()
            if not self.waiting:
                return END
            self.check_interrupts()
            stage = self.waiting.pop()
            # Unfolded here, so that joining any number of datasets takes one reader.
            if stage.reader_class is ConcatenateReader:
                self.waiting.extend(reversed(stage.inputs))
            else:
                self.input = self.open(stage)


@cython.final
@cython.internal
cdef class LayoutFiller(Visitor):
    cdef list values

    cdef object visit(self, leaf, int depth):
        return self.values[leaf]


@cython.final
cdef class ZipReader(Reader):
    """Reads every input once for each element, also when one fails, so that they stay in step."""

    cdef list inputs
    cdef object layout  # the structure of an element, with the inputs' positions for leaves
    cdef LayoutFiller filler
    cdef object error

    cdef int start(self, StageBase stage) except -1:
        self.layout = stage.keyword("layout")
        self.filler = LayoutFiller()
        self.filler.values = []
        self.inputs = [self.open(source) for source in stage.inputs]
        return 0

    cdef int release(self) except -1:
        inputs, self.inputs = self.inputs, []
        for source in inputs:
            (<Reader>source).release()
        return 0

    cdef object pull(self):
        cdef list values = self.filler.values
        while len(values) < len(self.inputs):
            try:
                element = (<Reader>self.inputs[len(values)]).pull()
            except Exception as error:
                element = None
                if self.error is None or isinstance(error, BrokenExecutor):
                    self.error = error
            if element is END:
                self.release()
            values.append(element)
        try:
            if self.error is not None:
                raise self.error
            return self.filler.walk(self.layout, 0) if self.inputs else END
        finally:
            self.error = None
            values.clear()


@cython.final
cdef class EnumerateReader(Reader):
    cdef object index

    cdef int start(self, StageBase stage) except -1:
        self.index = stage.keyword("start")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        index = self.index
        try:
            element = self.input.pull()
        except Exception:
            self.index += 1
            raise
        if element is END:
            return END
        self.index += 1
        return index, element
