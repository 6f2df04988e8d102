# Readers that make elements, and `unbatch`, which slices as one of them does.


cdef class RangeReader(Reader):
    # Unsigned, because the step past the last element may wrap around.
    cdef uint64_t value, step, remaining

    cdef int start(self, StageBase stage) except -1:
        self.value = <uint64_t><int64_t>stage.keyword("start")
        self.step = <uint64_t><int64_t>stage.keyword("step")
        self.remaining = stage.keyword("count")
        return 0

    cdef object pull(self):
        cdef int64_t value = <int64_t>self.value
        if self.remaining == 0:
            return END
        self.remaining -= 1
        self.value += self.step
        return value


@cython.final
cdef class TypedRangeReader(RangeReader):
    cdef object scalar_type

    cdef int start(self, StageBase stage) except -1:
        self.scalar_type = stage.keyword("dtype").type
        return RangeReader.start(self, stage)

    cdef object pull(self):
        value = RangeReader.pull(self)
        return END if value is END else self.scalar_type(value)


@cython.final
cdef class SingleReader(Reader):
    cdef object element

    cdef int start(self, StageBase stage) except -1:
        self.element = stage.keyword("element")
        return 0

    cdef object pull(self):
        element, self.element = self.element, END
        return END if element is END else snapshot(element)


cdef class IterableReader(Reader):
    """Reads what `function(*args)` returns. Each read is a step, so `close` can cancel it."""

    cdef Call function
    cdef tuple args
    cdef object iterator, advance

    cdef int start(self, StageBase stage) except -1:
        return self.prepare(ITER, (stage.keyword("iterable"),))

    @cython.final
    cdef int prepare(self, function, tuple args) except -1:
        self.function = Call(function, self.scope)
        self.args = args
        self.advance = ADVANCE._bind(DEFAULT_CONTEXT, self.scope.cancellation)
        return 0

    cdef object pull(self):
        if self.scope.stopped:
            raise Stopped
        if self.iterator is None:
            if self.function is None:
                return END
            function, self.function = self.function, None
            self.iterator = iter((<Call>function).on_element(self.args))
        element = self.advance(self.iterator, END)
        if element is END:
            self.iterator = None
        return element

    cdef int release(self) except -1:
        self.iterator = None
        return 0


cdef object DEFAULT_CONTEXT = IteratorContext()
cdef object ITER = iter
cdef object ADVANCE = CapturedFunction(next)


@cython.final
cdef class GeneratorReader(IterableReader):
    """Copies what is yielded, since generators often fill one buffer again and again."""

    cdef object conform

    cdef int start(self, StageBase stage) except -1:
        self.conform = stage.keyword("declared")
        args = [argument_for_pass(argument) for argument in stage.keyword("args")]
        return self.prepare(stage.keyword("function"), tuple(args))

    cdef object pull(self):
        element = IterableReader.pull(self)
        if element is END:
            return END
        return snapshot(element) if self.conform is None else self.conform(element)


cdef object argument_for_pass(argument):
    # A deque or a namespace may be how the program talks to its generator. What can't be written
    # to needs no copy, and may be a table that is larger than memory.
    if is_scalar(argument):
        return argument
    rules = rules_of(argument)
    if rules.copy is None and (rules.is_wrapper or rules.unshare or isinstance(argument, deque)):
        return argument
    return snapshot(argument)


@cython.final
cdef class ListReader(Reader):
    """The elements of a list that nobody changes; with `copies`, snapshots of them."""

    cdef list elements
    cdef bint copies
    cdef Py_ssize_t index

    cdef int start(self, StageBase stage) except -1:
        self.elements = stage.keyword("elements")
        self.copies = stage.keyword("copies")
        return 0

    cdef object pull(self):
        if self.index >= len(self.elements):
            return END
        element = self.elements[self.index]
        self.index += 1
        return snapshot(element) if self.copies else element


cpdef bint is_keyed(leaf) except -1:
    """Whether this leaf is a Mapping that is sliced and batched as a dict is."""
    return isinstance(leaf, Mapping) and not hasattr(type(leaf), "__array__")


@cython.final
@cython.internal
cdef class RowCounter(Visitor):
    cdef Py_ssize_t rows

    cdef object visit(self, leaf, int depth):
        if cnp.PyArray_CheckExact(leaf):
            is_ready = cnp.PyArray_ISNUMBER(leaf) or cnp.PyArray_ISOBJECT(leaf)
            array = leaf if is_ready else as_array(leaf)
        elif is_keyed(leaf):
            return self.walk(dict(leaf), depth)
        else:
            array = as_rows(leaf)
        if array.ndim == 0:
            raise InvalidArgumentError(f"cannot slice a single {type(leaf).__name__} into rows")
        if self.rows >= 0 and len(array) != self.rows:
            raise InvalidArgumentError(
                f"cannot slice components of {self.rows} and of {len(array)} rows together"
            )
        self.rows = len(array)
        return array


cpdef tuple sliceable(structure):
    """The structure with arrays for leaves, and the number of rows that they all have."""
    cdef RowCounter counter = RowCounter()
    counter.rows = -1
    arrays = counter.walk(structure, 0)
    if counter.rows < 0:
        raise InvalidArgumentError("cannot slice an empty structure into rows")
    return arrays, counter.rows


@cython.final
@cython.internal
cdef class Slicer(Visitor):
    """Hands out copies of the rows, so that a function may write to its argument."""

    cdef object arrays
    cdef Py_ssize_t row, rows

    cdef object visit(self, leaf, int depth):
        piece = leaf[self.row - 1]
        return piece if is_scalar(piece) else snapshot(piece)

    cdef object next_row(self):
        if self.row >= self.rows:
            self.arrays = None
            return END
        self.row += 1
        return self.walk(self.arrays, 0)


@cython.final
cdef class SlicesReader(Reader):
    cdef Slicer slicer

    cdef int start(self, StageBase stage) except -1:
        self.slicer = Slicer()
        self.slicer.arrays = stage.keyword("arrays")
        self.slicer.rows = stage.keyword("rows")
        return 0

    cdef object pull(self):
        return self.slicer.next_row()


@cython.final
cdef class UnbatchReader(Reader):
    cdef Slicer slicer

    cdef int start(self, StageBase stage) except -1:
        self.slicer = Slicer()
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        while True:
            row = self.slicer.next_row()
            if row is not END:
                return row
            self.check_interrupts()
            batch = self.input.pull()
            if batch is END:
                return self.finish()
            self.slicer.arrays, self.slicer.rows = sliceable(batch)
            self.slicer.row = 0
