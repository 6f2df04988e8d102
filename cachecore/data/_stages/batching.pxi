# Batching. An array is copied into its batch the moment it is made, by the thread that made it:
# while it is still in the processor's cache, and before its maker can write to it again.

cdef enum:
    # A batch may turn out far shorter than its size, so more than this is not set aside unseen.
    MAX_BLOCK_BYTES = 1 << 30
    MIN_BYTES_WITHOUT_GIL = 1 << 16


@cython.final
@cython.internal
cdef class Stored:
    """Stands in an element for an array that is now `block[row]`."""

    cdef cnp.ndarray block
    cdef Py_ssize_t row


cdef bint fits(cnp.ndarray block, cnp.ndarray array) noexcept:
    return (
        block.ndim == array.ndim + 1
        and cnp.PyArray_EquivArrTypes(block, array)
        and (
            array.ndim == 0
            or memcmp(block.shape + 1, array.shape, array.ndim * sizeof(cnp.npy_intp)) == 0
        )
    )


@cython.final
@cython.internal
cdef class Seat(Visitor):
    """The place of one element in a batch. Walking the element stores it there."""

    cdef dict blocks  # the batch's, by the position of the leaf; each made by whoever comes first
    cdef Py_ssize_t row, size, position
    cdef object element  # on its way to a map function

    cdef object visit(self, leaf, int depth):
        self.position += 1
        if is_scalar(leaf) or isinstance(leaf, np.generic):
            return leaf.copy() if isinstance(leaf, np.void) else leaf
        if not cnp.PyArray_CheckExact(leaf):
            if cnp.PyArray_Check(leaf) or not hasattr(type(leaf), "__array__"):
                return COPIER.visit(leaf, depth)
            leaf = np.asarray(leaf)
        block = self.block_for(leaf)
        return leaf.copy() if block is None else self.store(block, leaf)

    cdef object block_for(self, cnp.ndarray array):
        block = self.blocks.get(self.position)
        if block is None:
            if self.size == 0 or not cnp.PyArray_ISNUMBER(array):
                return None
            if max(cnp.PyArray_NBYTES(array), 1) > MAX_BLOCK_BYTES // self.size:
                return None
            block = np.empty((self.size, *(<object>array).shape), array.dtype)
            block = self.blocks.setdefault(self.position, block)
        return block if fits(block, array) else None

    cdef Stored store(self, cnp.ndarray block, cnp.ndarray array):
        cdef size_t count = cnp.PyArray_NBYTES(array)
        cdef char* source = cnp.PyArray_BYTES(array)
        cdef char* target = cnp.PyArray_BYTES(block) + self.row * count
        cdef Stored stored = Stored.__new__(Stored)
        if not cnp.PyArray_IS_C_CONTIGUOUS(array):
            block[self.row] = array
        elif count < MIN_BYTES_WITHOUT_GIL:
            memcpy(target, source, count)
        else:
            with nogil:
                memcpy(target, source, count)
        stored.block = block
        stored.row = self.row
        return stored


cdef Seat new_seat(dict blocks, Py_ssize_t row, Py_ssize_t size):
    cdef Seat seat = Seat.__new__(Seat)
    seat.blocks = blocks
    seat.row = row
    seat.size = size
    return seat


def _join_stored(list leaves, tuple path):
    cdef Py_ssize_t row = 0
    cdef Stored stored
    for leaf in leaves:
        if type(leaf) is not Stored:
            break
        stored = leaf
        if stored.row != row or stored.block is not (<Stored>leaves[0]).block:
            break
        row += 1
    else:
        return stored.block if row == len(stored.block) else stored.block[:row].copy()
    return stack(
        [
            (<Stored>leaf).block[(<Stored>leaf).row, ...] if type(leaf) is Stored else leaf
            for leaf in leaves
        ],
        path,
    )


cdef class GatheringStage(Stage):
    cdef list rows
    cdef Py_ssize_t size
    cdef bint drop_remainder
    cdef object join

    @cython.final
    cdef int configure(self, Recipe recipe) except -1:
        self.size, self.drop_remainder = recipe._options[:2]
        self.join = _join_stored
        self.rows = []
        return 0

    @cython.final
    cdef object hand_over(self):
        rows, self.rows = self.rows, []
        if not rows or (self.drop_remainder and len(rows) < self.size):
            return END
        return merge(rows, self.join, ())


@cython.final
cdef class BatchStage(GatheringStage):
    """`batch`, and with a join of its own `padded_batch`. An error costs the rows so far."""

    cdef dict blocks
    cdef Py_ssize_t block_rows

    cdef int start(self, Recipe recipe) except -1:
        self.configure(recipe)
        if recipe._options[2] is None:
            self.block_rows = self.size
        else:
            self.join = recipe._options[2]
        self.blocks = {}
        self.input = self.open(recipe._inputs[0])
        return 0

    cdef object pull(self):
        cdef Seat seat
        try:
            while len(self.rows) < self.size:
                self.keep_going()
                element = self.input.pull()
                if element is END:
                    self.finish()
                    break
                if not is_scalar(element):
                    seat = new_seat(self.blocks, len(self.rows), self.block_rows)
                    element = seat.walk(element, 0)
                self.rows.append(element)
        except Exception:
            self.rows, self.blocks = [], {}
            raise
        self.blocks = {}
        return self.hand_over()


@cython.final
@cython.internal
cdef class SeatingStage(Stage):
    """Gives each element its Seat, before anything can change their order. An error takes one."""

    cdef dict blocks
    cdef Py_ssize_t row, size

    cdef Seat next_seat(self):
        cdef Seat seat = new_seat(self.blocks, self.row, self.size)
        self.row += 1
        if self.row == self.size:
            self.row, self.blocks = 0, {}
        return seat

    cdef object pull(self):
        try:
            element = self.input.pull()
        except Exception:
            self.next_seat()
            raise
        if element is END:
            return END
        cdef Seat seat = self.next_seat()
        seat.element = element
        return seat


@cython.final
@cython.internal
cdef class SeatingCall(Call):
    cdef object transform(self, element):
        cdef Seat seat = element
        result = Call.transform(self, seat.element)
        return result if result is END or is_scalar(result) else seat.walk(result, 0)


@cython.final
cdef class MapAndBatchStage(GatheringStage):
    """Batches keep their boundaries: an error spoils its whole batch and no other."""

    cdef object error

    cdef int start(self, Recipe recipe) except -1:
        cdef Scope scope = self.scope
        cdef MapStage inline_map
        cdef ThreadedStage front
        cdef Window window = None
        self.configure(recipe)
        function, workers = recipe._options[2:]
        if workers:
            # A whole batch ahead keeps the workers busy while the consumer uses the last one.
            window = Window(scope, Pace(self.size + 2 * workers, True), workers, True)
            self.input = front = new_stage(ThreadedStage, scope, self.depth)
            front.window = window
            scope = window.scope
        cdef SeatingStage seating = new_stage(SeatingStage, scope, self.depth)
        seating.size, seating.blocks = self.size, {}
        seating.input = seating.open(recipe._inputs[0])
        if window is None:
            self.input = inline_map = new_stage(MapStage, scope, self.depth)
            inline_map.input, inline_map.call = seating, SeatingCall(function, scope)
        else:
            window.input, window.call = seating, SeatingCall(function, scope)
        return 0

    cdef object pull(self):
        while len(self.rows) < self.size:
            self.keep_going()
            try:
                row = self.input.pull()
            except Exception as error:
                row = None
                if self.error is None:
                    self.error = error
            if row is END:
                self.finish()
                break
            self.rows.append(row)
        if self.error is None:
            return self.hand_over()
        failure, self.error, self.rows = self.error, None, []
        raise failure
