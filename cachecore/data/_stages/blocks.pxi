# The memory of batches. An array is copied into its batch the moment it is made, by the thread that
# made it: while it is still in the processor's cache, and before its maker can write to it again.

cdef enum:
    # A batch may turn out far shorter than its size, so more than this is not set aside unseen.
    MAX_BLOCK_BYTES = 1 << 30
    MIN_RECYCLED_BYTES = 1 << 20
    MIN_BYTES_WITHOUT_GIL = 1 << 16
    MAX_SPARES = 4


@cython.final
@cython.internal
cdef class BlockPool:
    """Makes the arrays of one stage's batches, from the memory of dead ones where it can.

    The allocator hands large blocks back to the system, and faulting their pages in again takes
    longer than filling them.
    """

    cdef object spares
    cdef object __weakref__

    def __cinit__(self):
        self.spares = deque(maxlen=MAX_SPARES)

    cdef cnp.ndarray new_block(self, Py_ssize_t rows, cnp.ndarray like):
        shape = (rows, *(<object>like).shape)
        cdef Py_ssize_t size = rows * cnp.PyArray_NBYTES(like)
        if size < MIN_RECYCLED_BYTES:
            return np.empty(shape, like.dtype)
        cdef Loan loan = Loan.__new__(Loan)
        loan.memory = self.take_spare(size)
        loan.pool = weakref.ref(self)
        return np.ndarray(shape, like.dtype, loan)

    cdef cnp.ndarray take_spare(self, Py_ssize_t size):
        for _ in range(MAX_SPARES):
            try:
                memory = self.spares.pop()
            except IndexError:
                break
            if len(memory) == size:
                return memory
            self.spares.appendleft(memory)
        return np.empty(size, np.uint8)


@cython.final
@cython.internal
cdef class Loan:
    """The base of a batch's array and of all its views. When they are gone, it is too."""

    cdef cnp.ndarray memory
    cdef object pool

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, cnp.PyArray_DATA(self.memory), len(self.memory), 0, flags)

    def __dealloc__(self):
        # Not in `__del__`, after which another finalizer of the same cycle could still use it.
        pool = None if self.pool is None else self.pool()
        if pool is not None and self.memory is not None and (<BlockPool>pool).spares is not None:
            (<BlockPool>pool).spares.append(self.memory)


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

    cdef BlockPool pool
    cdef dict blocks  # the batch's, by the position of the leaf; each made by whoever comes first
    cdef Py_ssize_t row, size, position
    cdef object element  # on its way to a map function

    cdef object visit(self, leaf, int depth):
        self.position += 1
        if is_scalar(leaf):
            return leaf
        if not cnp.PyArray_CheckExact(leaf):
            is_numpy = cnp.PyArray_Check(leaf) or cnp.PyArray_IsAnyScalar(leaf)
            if is_numpy or not hasattr(type(leaf), "__array__"):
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
            block = self.blocks.setdefault(self.position, self.pool.new_block(self.size, array))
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


cdef Seat new_seat(BlockPool pool, dict blocks, Py_ssize_t row, Py_ssize_t size):
    cdef Seat seat = Seat.__new__(Seat)
    seat.pool = pool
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
