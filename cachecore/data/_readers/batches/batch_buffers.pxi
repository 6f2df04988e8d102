# The memory of batches. An array is copied into its batch the moment it is made, by the thread that
# made it: while it is still in the processor's cache, and before its maker can write to it again.

cdef enum:
    # A batch may turn out far shorter than its size, so more than this is not set aside unseen.
    FIRST_BUFFER_BYTES = 1 << 20
    BUFFER_GROWTH = 8
    MAX_BUFFER_BYTES = 1 << 30
    MIN_RECYCLED_BYTES = 1 << 20
    MIN_BYTES_WITHOUT_GIL = 1 << 16
    MAX_SPARES = 4


@cython.final
@cython.internal
cdef class BufferPool:
    """Makes the arrays of one reader's batches, from the memory of dead ones where it can.

    The allocator hands large blocks back to the system, and faulting their pages in again takes
    longer than filling them.
    """

    cdef object spares
    cdef dict labels  # by the position of a leaf, the first that the pass has seen
    cdef Py_ssize_t expected_rows  # as many as a batch has had, or the input is known to give
    cdef object __weakref__

    def __cinit__(self):
        self.spares, self.labels = deque(maxlen=MAX_SPARES), {}

    cdef cnp.ndarray new_rows(self, Py_ssize_t rows, cnp.ndarray like, int first_axis):
        # Each row has the shape of `like` from that axis on.
        shape = (rows, *(<object>like).shape[first_axis:])
        cdef Py_ssize_t axis, size = rows * cnp.PyArray_ITEMSIZE(like)
        for axis in range(first_axis, like.ndim):
            size *= like.shape[axis]
        if size < MIN_RECYCLED_BYTES:
            return NUMPY_EMPTY(shape, like.dtype)
        cdef PooledBuffer pooled = PooledBuffer.__new__(PooledBuffer)
        pooled.memory = self.take_spare(size)
        pooled.pool = weakref.ref(self)
        return np.ndarray(shape, like.dtype, pooled)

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
cdef class PooledBuffer:
    """The base of a batch's array and of all its views. When they are gone, it is too."""

    cdef cnp.ndarray memory
    cdef object pool

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, cnp.PyArray_DATA(self.memory), len(self.memory), 0, flags)

    def __dealloc__(self):
        # Not in `__del__`, after which another finalizer of the same cycle could still use it.
        pool = None if self.pool is None else self.pool()
        if pool is not None and self.memory is not None and (<BufferPool>pool).spares is not None:
            (<BufferPool>pool).spares.append(self.memory)


@cython.final
@cython.internal
cdef class StoredRow:
    """Stands in an element for an array that is now `buffer[row]`."""

    cdef cnp.ndarray buffer
    cdef Py_ssize_t row

    @property
    def nbytes(self):
        return cnp.PyArray_NBYTES(self.buffer) // len(self.buffer)


@cython.final
@cython.internal
cdef class HeldMapping:
    """Stands in an element for a Mapping that is no dict.

    Only the other elements can tell whether it is batched by its items, or as one object.
    """

    cdef object whole
    cdef object items  # a dict, or None if they can't be batched

    @property
    def nbytes(self):
        return bytes_in(self.whole)


cdef object NUMPY_EMPTY = np.empty


cdef bint fits(cnp.ndarray buffer, cnp.ndarray array) noexcept:
    return (
        buffer.ndim == array.ndim + 1
        and cnp.PyArray_EquivArrTypes(buffer, array)
        and (
            array.ndim == 0
            or memcmp(buffer.shape + 1, array.shape, array.ndim * sizeof(cnp.npy_intp)) == 0
        )
    )


@cython.final
@cython.internal
cdef class BatchSlot(Visitor):
    """The place of one element in a batch. Walking the element stores it there."""

    cdef BufferPool pool
    cdef dict buffers  # the batch's, by the position of the leaf; each made by whoever comes first
    cdef Py_ssize_t row, position
    cdef Py_ssize_t size  # of the batch; 0 if it is padded, and so has no buffers
    cdef object element  # on its way to a map function

    cdef object visit(self, leaf, int depth):
        self.position += 1
        if is_scalar(leaf):
            return leaf
        if not cnp.PyArray_CheckExact(leaf):
            if is_numpy_scalar(leaf) or leaf is None:
                return leaf
            if type(leaf) is list or cnp.PyArray_Check(leaf) or isinstance(leaf, NUMPY_RECORD):
                return snapshot(leaf)
            if not hasattr(type(leaf), "__array__"):
                return self.hold(leaf, depth) if isinstance(leaf, Mapping) else snapshot(leaf)
            if (labels := labels_of(leaf)) is not None:
                check_labels(self.pool.labels.setdefault(self.position, labels), labels)
            leaf = as_array(leaf)
            if not cnp.PyArray_CheckExact(leaf):
                return snapshot(leaf)
        buffer = self.buffer_for(leaf)
        return snapshot(leaf) if buffer is None else self.store(buffer, leaf)

    cdef HeldMapping hold(self, mapping, int depth):
        cdef HeldMapping held = HeldMapping.__new__(HeldMapping)
        held.whole = snapshot(mapping)
        try:
            held.items = self.walk(dict(mapping), depth)
        except Exception:
            # It can still be an item of an array, but that would leave it unpadded.
            if self.size == 0:
                raise
        return held

    cdef object buffer_for(self, cnp.ndarray array):
        cdef cnp.ndarray buffer = self.buffers.get(self.position)
        if buffer is not None and self.row < buffer.shape[0]:
            return buffer if fits(buffer, array) else None
        if self.size == 0 or not cnp.PyArray_ISNUMBER(array):
            return None
        cdef Py_ssize_t row_bytes = max(cnp.PyArray_NBYTES(array), 1)
        cdef Py_ssize_t rows = max(FIRST_BUFFER_BYTES // row_bytes, BUFFER_GROWTH * (self.row + 1))
        rows = min(max(rows, self.pool.expected_rows), self.size)
        if row_bytes > MAX_BUFFER_BYTES // rows:
            return None
        if buffer is None:
            buffer = self.buffers.setdefault(self.position, self.pool.new_rows(rows, array, 0))
        else:  # The rows so far stay where they are, and this one batch is stacked from its rows.
            buffer = self.buffers[self.position] = self.pool.new_rows(rows, array, 0)
        return buffer if self.row < buffer.shape[0] and fits(buffer, array) else None

    cdef StoredRow store(self, cnp.ndarray buffer, cnp.ndarray array):
        cdef size_t count = cnp.PyArray_NBYTES(array)
        cdef char* source = cnp.PyArray_BYTES(array)
        cdef char* target = cnp.PyArray_BYTES(buffer) + self.row * count
        cdef StoredRow stored = StoredRow.__new__(StoredRow)
        if not cnp.PyArray_IS_C_CONTIGUOUS(array):
            buffer[self.row] = array
        elif count < MIN_BYTES_WITHOUT_GIL:
            memcpy(target, source, count)
        else:
            with nogil:
                memcpy(target, source, count)
        stored.buffer = buffer
        stored.row = self.row
        return stored


cdef BatchSlot new_slot(BufferPool pool, dict buffers, Py_ssize_t row, Py_ssize_t size):
    cdef BatchSlot slot = BatchSlot.__new__(BatchSlot)
    slot.pool = pool
    slot.buffers = buffers
    slot.row = row
    slot.size = size
    return slot


cdef inline object unstored(leaf):
    if type(leaf) is not StoredRow:
        return (<HeldMapping>leaf).whole if type(leaf) is HeldMapping else leaf
    return (<StoredRow>leaf).buffer[(<StoredRow>leaf).row, ...]


def _unstored_leaf(leaf):
    return (<BatchSlot>leaf).element if type(leaf) is BatchSlot else unstored(leaf)


cdef object unstored_element(element):
    return map_leaves(_unstored_leaf, element)


cdef object stored_batch(list leaves):
    # None unless the leaves are the rows of one buffer, in order.
    cdef Py_ssize_t row = 0
    cdef StoredRow stored
    for leaf in leaves:
        if type(leaf) is not StoredRow:
            return None
        stored = leaf
        if stored.row != row or stored.buffer is not (<StoredRow>leaves[0]).buffer:
            return None
        row += 1
    return stored.buffer if row == len(stored.buffer) else stored.buffer[:row].copy()
