# The index path. Where every source can be read by position, the readers from there through
# `shuffle`, `repeat`, `shard`, `skip`, `take` and `zip` are opened to give indices: an integer for
# a source, and a tuple for a `zip`. They are the usual readers, so the order is the usual one. A
# Rows object then makes an element of an index, or a whole batch of many.

cdef extern from "_readers/batches/prefetch.h":
    void prefetch_line(const char* address) noexcept nogil

cdef enum:
    ROWS_AHEAD = 4


cdef bint is_fetched_late(StageBase stage) noexcept:
    # Whether that saves work even if no batch follows.
    if stage.indexing & FROM_SEQUENCE or stage.reader_class is ShuffleReader:
        return True
    return stage.indexing & FROM_ARRAYS and stage.indexing & HOLDS_OR_DROPS


@cython.final
cdef class IndexReader(StatelessReader):
    """Stands in for a source."""

    cdef uint64_t count

    cdef int start(self, StageBase stage) except -1:
        self.count = stage.cardinality
        return 0

    cdef object pull(self):
        if self.position >= self.count:
            return END
        return self.position

    cdef Py_ssize_t at_hand(self, Py_ssize_t wanted) noexcept:
        # How many of the next indices a reader may take by moving `position` on.
        if self.is_timed or self.position >= self.count:
            return 0
        return min(<uint64_t>wanted, self.count - self.position)


cdef type index_reader_class(StageBase stage):
    if not stage.inputs:
        return IndexReader
    if stage.reader_class is ShuffleReader and not stage.indexing & HAS_TUPLES:
        return IndexShuffleReader
    return stage.reader_class


@cython.internal
cdef class Rows:
    """The elements of a source, or of a `zip` of them, by index. Any thread may use it."""

    cdef StageBase source  # the first, to which the profile counts the fetching
    cdef Py_ssize_t workers  # 0 for none, or AUTOTUNE

    cdef object element(self, index):
        raise NotImplementedError

    cdef object batch(self, list indices, Joiner joiner, BufferPool pool, tuple path):
        return joiner.merge([self.element(index) for index in indices], path)


@cython.final
@cython.internal
cdef class RangeRows(Rows):
    cdef uint64_t start, step
    cdef object scalar_type  # None for int

    cdef object element(self, index):
        value = <int64_t>(self.start + self.step * <uint64_t>index)
        return value if self.scalar_type is None else self.scalar_type(value)


@cython.final
@cython.internal
cdef class SequenceRows(Rows):
    cdef Call call

    cdef object element(self, index):
        return self.call.on_element(index)


@cython.final
@cython.internal
cdef class SliceRows(Rows):
    cdef object arrays

    cdef object element(self, index):
        return row_of(self.arrays, index)

    cdef object batch(self, list indices, Joiner joiner, BufferPool pool, tuple path):
        cdef Gatherer gatherer = Gatherer.__new__(Gatherer)
        gatherer.indices, gatherer.joiner, gatherer.pool = indices, joiner, pool
        gatherer.positions = scalars_as_array(indices)
        if gatherer.positions is None or type(indices[0]) is not int:
            raise damaged(self.source.label)
        return gatherer.walk(self.arrays, path)


@cython.final
@cython.internal
cdef class ZipRows(Rows):
    cdef list parts
    cdef object layout

    cdef object element(self, index):
        cdef LayoutFiller filler = LayoutFiller.__new__(LayoutFiller)
        filler.values = [(<Rows>part).element(index[n]) for n, part in enumerate(self.parts)]
        return filler.walk(self.layout, 0)

    cdef object batch(self, list indices, Joiner joiner, BufferPool pool, tuple path):
        cdef ZipGatherer gatherer = ZipGatherer.__new__(ZipGatherer)
        gatherer.indices, gatherer.joiner, gatherer.pool = indices, joiner, pool
        gatherer.parts = self.parts
        return gatherer.walk(self.layout, path)


@cython.internal
cdef class Gatherer:
    """Makes one batch of a structure of arrays."""

    cdef list indices
    cdef cnp.ndarray positions  # the same, as int64
    cdef Joiner joiner
    cdef BufferPool pool

    @cython.final
    cdef object walk(self, value, tuple path):
        if is_tuple(value):
            keys = range(len(value))
        elif isinstance(value, dict):
            keys = value
        else:
            return self.gather(value, path)
        return with_children(value, [self.walk(value[key], (*path, key)) for key in keys])

    cdef object gather(self, leaf, tuple path):
        cdef Py_ssize_t count = len(self.indices)
        if type(leaf) is NUMPY_MEMMAP:
            leaf = np.asarray(leaf)
        if cnp.PyArray_CheckExact(leaf) and cnp.PyArray_ISNUMBER(leaf):
            if cnp.PyArray_ISNOTSWAPPED(leaf):
                return self.copy_rows(leaf)
        # Anything else is batched as `batch` does it for any input.
        buffers, rows = {}, []
        for index in self.indices:
            row = row_of(leaf, index)
            if not is_scalar(row):
                row = new_slot(self.pool, buffers, len(rows), count).walk(row, 0)
            rows.append(row)
        return self.joiner.merge(rows, path)

    @cython.final
    cdef object copy_rows(self, cnp.ndarray array):
        cdef Py_ssize_t count = len(self.indices), rows = len(array)
        if not cnp.PyArray_IS_C_CONTIGUOUS(array) or rows == 0:
            return np.ascontiguousarray(array[self.positions])
        cdef int64_t* positions = <int64_t*>cnp.PyArray_DATA(self.positions)
        cdef Py_ssize_t row, size = cnp.PyArray_NBYTES(array) // rows
        for row in range(count):
            if not 0 <= positions[row] < rows:  # Its owner may have reshaped it.
                raise IndexError(f"row {positions[row]} is not among the array's {rows}")
        cdef cnp.ndarray batch = self.pool.new_rows(count, array, 1)
        cdef char* source = cnp.PyArray_BYTES(array)
        cdef char* target = cnp.PyArray_BYTES(batch)
        if count * size < MIN_RECYCLED_BYTES:
            gather_rows(target, source, positions, count, size)
        else:
            with nogil:
                gather_rows(target, source, positions, count, size)
        return batch


cdef void gather_rows(
    char* target, char* source, int64_t* positions, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t row, offset
    # A copy whose size the compiler knows is one instruction.
    if size == 8:
        for row in range(count):
            memcpy(target + row * 8, source + positions[row] * 8, 8)
    elif size == 4:
        for row in range(count):
            memcpy(target + row * 4, source + positions[row] * 4, 4)
    else:
        for row in range(count):
            # The processor can't guess where a shuffled row begins, and would wait for each.
            if row + ROWS_AHEAD < count:
                for offset in range(0, min(size, 1024), 64):
                    prefetch_line(source + positions[row + ROWS_AHEAD] * size + offset)
            memcpy(target + row * size, source + positions[row] * size, size)


cdef object NUMPY_MEMMAP = np.memmap


@cython.final
@cython.internal
cdef class ZipGatherer(Gatherer):
    """Makes one batch of the layout of a `zip`."""

    cdef list parts

    cdef object gather(self, leaf, tuple path):
        indices = [(<tuple?>index)[leaf] for index in self.indices]
        return (<Rows>self.parts[leaf]).batch(indices, self.joiner, self.pool, path)


cdef Rows rows_by_index(StageBase stage, Scope scope):
    cdef Rows rows, part
    while stage.inputs and stage.reader_class is not ZipReader:
        stage = stage.inputs[0]
    if stage.inputs:
        rows = ZipRows.__new__(ZipRows)
        (<ZipRows>rows).layout = stage.keyword("layout")
        (<ZipRows>rows).parts = [rows_by_index(source, scope) for source in stage.inputs]
        for part in (<ZipRows>rows).parts:
            if rows.source is None or part.source.indexing > rows.source.indexing:
                rows.source = part.source
            rows.workers = rows.workers or part.workers
        return rows
    if stage.indexing & FROM_SEQUENCE:
        rows = SequenceRows.__new__(SequenceRows)
        (<SequenceRows>rows).call = Call(stage.element_at, scope)
        rows.workers = stage.workers
    elif stage.indexing & FROM_ARRAYS:
        rows = SliceRows.__new__(SliceRows)
        (<SliceRows>rows).arrays = stage.keyword("arrays")
    else:
        rows = RangeRows.__new__(RangeRows)
        (<RangeRows>rows).start = <uint64_t><int64_t>stage.keyword("start")
        (<RangeRows>rows).step = <uint64_t><int64_t>stage.keyword("step")
        if stage.reader_class is TypedRangeReader:
            (<RangeRows>rows).scalar_type = stage.keyword("dtype").type
    rows.source = stage
    return rows


cdef Reader open_indices(Reader parent, StageBase stage):
    cdef Reader place = parent.helper(Reader)
    place.gives_indices = True
    return place.open(stage)


@cython.final
@cython.internal
cdef class FetchCall(Call):
    cdef Rows rows
    cdef Record record

    cdef object transform(self, index):
        cdef Stopwatch stopwatch = None if self.record is None else Stopwatch()
        try:
            return self.rows.element(index)
        except Exception as error:
            halts(error)  # After the note, that no longer looks for a signal's handler.
            add_note(error, self.rows.source, index if type(index) is int else 0)
            raise
        finally:
            if stopwatch is not None:
                stopwatch.stop(self.record, 0, False)


@cython.final
@cython.internal
cdef class FetchReader(MapReader):
    """Turns indices into elements. A state does not show it."""

    cdef Saved save(self, bint brief):
        # Outcomes that are held beneath the fetching are indices, and must not pass for elements.
        cdef Saved source = self.save_arguments(brief)
        return as_indices(self, source) if is_of_elements(source) else source

    cdef int restore(self, Saved saved, list later) except -1:
        self.input = resume(self.input, of_indices(saved), later)
        return 0


cdef Saved as_indices(Reader reader, Saved saved):
    return new_saved(reader.stage, reader.position, [saved], {"indices": True}, True)


cdef Saved of_indices(Saved saved):
    return saved.inputs[0] if "indices" in saved.fields else saved


@cython.final
@cython.internal
cdef class ParallelFetchReader(ThreadedReader):
    cdef Saved save(self, bint brief):
        if self.queue is None:
            return None
        held, source = self.queue.save(brief)
        if source is not None:
            source = as_indices(self, source)
        return holding(self.stage, self.position, held, source)

    cdef int restore(self, Saved saved, list later) except -1:
        return self.queue.feed.restore(of_indices(saved), later)


cdef inline bint is_fetching(Reader reader) noexcept:
    return type(reader) is FetchReader or type(reader) is ParallelFetchReader


cdef Reader open_fetching(Reader parent, StageBase stage):
    cdef Rows rows = rows_by_index(stage, parent.scope)
    cdef Reader reader = parent.helper(ParallelFetchReader if rows.workers else FetchReader)
    cdef WorkQueue queue = None
    reader.stage = stage
    if parent.record is not None:
        reader.record = parent.record.beside(rows.source)
    if rows.workers:
        queue = WorkQueue(reader, rows.workers, 0, True)
        (<ThreadedReader>reader).queue = queue
        queue.feed.attach(open_indices(queue.feed.place, stage))
        rows = rows_by_index(stage, queue.scope)
    else:
        reader.input = open_indices(reader, stage)
    cdef FetchCall call = FetchCall(None, reader.scope)
    call.rows, call.record = rows, reader.record
    if queue is None:
        (<FetchReader>reader).call = call
    else:
        queue.call = call
    return reader
