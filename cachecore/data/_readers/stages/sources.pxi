# Readers that make elements, and `unbatch`, which slices as one of them does.


cdef class RangeReader(StatelessReader):
    cdef uint64_t first, step, count  # unsigned, so that the sum may wrap around

    cdef int start(self, StageBase stage) except -1:
        self.first = <uint64_t><int64_t>stage.keyword("start")
        self.step = <uint64_t><int64_t>stage.keyword("step")
        self.count = stage.keyword("count")
        return 0

    cdef object pull(self):
        if self.position >= self.count:
            return END
        return <int64_t>(self.first + self.step * self.position)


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
cdef class SingleReader(StatelessReader):
    cdef object pull(self):
        return END if self.position else snapshot(self.stage.keyword("element"))


@cython.final
cdef class ListReader(StatelessReader):
    """The elements of a list that nobody changes; with `copies`, snapshots of them."""

    cdef list elements
    cdef bint copies

    cdef int start(self, StageBase stage) except -1:
        self.elements = stage.keyword("elements")
        self.copies = stage.keyword("copies")
        return 0

    cdef object pull(self):
        if self.position >= <uint64_t>len(self.elements):
            return END
        element = self.elements[self.position]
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

    cdef Py_ssize_t row

    cdef object visit(self, leaf, int depth):
        piece = leaf[self.row]
        return piece if is_scalar(piece) else snapshot(piece)

    cdef inline object row_of(self, arrays, Py_ssize_t row):
        self.row = row
        return self.walk(arrays, 0)


cdef object row_of(arrays, Py_ssize_t row):
    return (<Slicer>Slicer.__new__(Slicer)).row_of(arrays, row)


@cython.final
cdef class SlicesReader(StatelessReader):
    cdef Slicer slicer
    cdef object arrays
    cdef uint64_t rows

    cdef int start(self, StageBase stage) except -1:
        self.slicer = Slicer()
        self.arrays = stage.keyword("arrays")
        self.rows = stage.keyword("rows")
        return 0

    cdef object pull(self):
        return END if self.position >= self.rows else self.slicer.row_of(self.arrays, self.position)


@cython.final
cdef class UnbatchReader(Reader):
    cdef Slicer slicer
    cdef object arrays
    cdef Py_ssize_t row, rows

    cdef int start(self, StageBase stage) except -1:
        self.slicer = Slicer()
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        cdef bint failed = True
        while self.row >= self.rows:
            self.arrays = None
            self.check_interrupts()
            batch = self.input.next()
            if batch is END:
                return self.finish()
            try:
                self.arrays, self.rows = sliceable(batch)
            except BaseException:
                self.put_back_if_interrupted(batch)
                raise
            self.row = 0
        self.row += 1
        try:
            element = self.slicer.row_of(self.arrays, self.row - 1)
            failed = False
        finally:
            if failed and is_interrupted():
                self.row -= 1
        return element

    cdef uint64_t culprit(self) noexcept:
        return last_of(self.input)

    cdef Saved save(self, bint brief):
        if self.row >= self.rows:
            return self.saved(brief)
        if brief:
            raise _HoldsValues
        rest = map_leaves(itemgetter(slice(self.row, None)), self.arrays)
        return self.saved(brief, {"rest": rest})

    cdef int restore(self, Saved saved, list later) except -1:
        if "rest" in saved.fields:
            self.arrays, self.rows = sliceable(saved.fields["rest"])
        return Reader.restore(self, saved, later)
