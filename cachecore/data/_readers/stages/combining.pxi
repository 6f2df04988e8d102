# Readers that put sequences together.


@cython.final
cdef class ConcatenateReader(Reader):
    cdef list waiting  # stages, the next one last
    cdef Py_ssize_t begun

    cdef int start(self, StageBase stage) except -1:
        self.waiting = [stage]
        return 0

    cdef StageBase next_part(self):
        cdef StageBase stage = self.waiting.pop()
        # Unfolded here, so that joining any number of datasets takes one reader.
        while stage.reader_class is ConcatenateReader:
            self.waiting.extend(reversed(stage.inputs))
            stage = self.waiting.pop()
        self.begun += 1
        return stage

    cdef object pull(self):
        while True:
            element = self.input.next()
            if element is not END:
                return element
            self.finish()
            if not self.waiting:
                return END
            self.check_interrupts()
            part = self.next_part()
            try:
                self.input = self.open_or_undo(part)
            except BaseException:
                if is_interrupted():
                    self.waiting.append(part)
                    self.begun -= 1
                raise

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"begun": self.begun})

    cdef int restore(self, Saved saved, list later) except -1:
        parts = [self.next_part() for _ in range(saved.fields["begun"])]
        if saved.inputs[0] is not None:
            self.input = self.open(parts[-1])
        return Reader.restore(self, saved, later)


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
        # They may have one maker, whose next element must not overwrite the one before.
        lent = [place for place, source in enumerate(stage.inputs) if (<StageBase>source).is_lent]
        for place in lent[:-1]:
            self.inputs[place] = securing(self.inputs[place])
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
                element = (<Reader>self.inputs[len(values)]).next()
            except Exception as error:
                element = None
                if self.error is None or is_unignorable(error):
                    self.error = error
            if element is END:
                self.release()
            values.append(element)
        try:
            if self.error is not None:
                raise self.error
            if not self.inputs:
                return END
            return tuple(values) if self.gives_indices else self.filler.walk(self.layout, 0)
        except BaseException:
            if is_interrupted():
                values = []  # They stay for the next call.
            raise
        finally:
            self.error = None
            values.clear()

    cdef Saved save(self, bint brief):
        if not self.inputs:
            return None
        if brief and self.filler.values:
            raise _HoldsValues
        # There are values only after Ctrl-C.
        fields = {"values": self.filler.values, "error": self.error} if self.filler.values else None
        inputs = [(<Reader>source).save(brief) for source in self.inputs]
        return new_saved(self.stage, self.position, inputs, fields, brief)

    cdef int restore(self, Saved saved, list later) except -1:
        self.filler.values, self.error = saved.fields.get("values", []), saved.fields.get("error")
        self.inputs = resume_all(self.inputs, saved, later)
        return 0


@cython.final
cdef class EnumerateReader(StatelessReader):
    cdef object first

    cdef int start(self, StageBase stage) except -1:
        self.first = stage.keyword("start")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        element = self.input.next()
        return END if element is END else (self.first + self.position, element)
