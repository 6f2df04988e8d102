# Stages with more than one input.


@cython.final
cdef class ConcatenateStage(Stage):
    cdef list waiting  # recipes, the next one last

    cdef int start(self, Recipe recipe) except -1:
        self.waiting = [recipe]
        return 0

    cdef object pull(self):
        cdef Recipe recipe
        while True:
            element = self.input.pull()
            if element is not END:
                return element
            self.finish()
            if not self.waiting:
                return END
            self.keep_going()
            recipe = self.waiting.pop()
            # Unfolded here, so that joining any number of datasets makes one stage.
            if recipe._kind is ConcatenateStage:
                self.waiting.extend(reversed(recipe._inputs))
            else:
                self.input = self.open(recipe)


@cython.final
@cython.internal
cdef class Placer(Visitor):
    cdef list values

    cdef object visit(self, leaf, int depth):
        return self.values[leaf]


@cython.final
cdef class ZipStage(Stage):
    """Reads every input once for each element, also when one fails, so that they stay in step."""

    cdef list inputs
    cdef object layout  # the structure of an element, with the inputs' positions for leaves
    cdef Placer placer
    cdef object error

    cdef int start(self, Recipe recipe) except -1:
        (self.layout,) = recipe._options
        self.placer = Placer()
        self.placer.values = []
        self.inputs = [self.open(source) for source in recipe._inputs]
        return 0

    cdef int release(self) except -1:
        inputs, self.inputs = self.inputs, []
        for source in inputs:
            (<Stage>source).release()
        return 0

    cdef object pull(self):
        cdef list values = self.placer.values
        while len(values) < len(self.inputs):
            try:
                element = (<Stage>self.inputs[len(values)]).pull()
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
            return self.placer.walk(self.layout, 0) if self.inputs else END
        finally:
            self.error = None
            values.clear()


@cython.final
cdef class EnumerateStage(Stage):
    cdef object index

    cdef int start(self, Recipe recipe) except -1:
        (self.index,) = recipe._options
        self.input = self.open(recipe._inputs[0])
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
