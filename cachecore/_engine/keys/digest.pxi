# What stands for a large content in a key: its 128-bit XXH3, seeded anew in each process. While a
# store's key is made, `digest_algorithm` has one that gives the same everywhere.

cdef enum:
    CHEAPER_TO_COPY = 448  # Up to here, bytes come from a pool and cost less than a memoryview.
    BYTES_IN_A_CHUNK = 1 << 21  # The most that is copied at once to be digested.
    OBJECTS_IN_A_CHUNK = 1 << 12

cdef object DIGEST_SEED = int.from_bytes(os.urandom(8))
cdef object xxh3_digest = xxhash.xxh3_128_digest
cdef object algorithm_variable = contextvars.ContextVar("cachecore.digest", default=None)
digest_algorithm = algorithm_variable


def new_hasher():
    """For content that comes in pieces: it has `update(piece)` and `digest()`."""
    algorithm = value_of(algorithm_variable)
    return xxhash.xxh3_128(seed=DIGEST_SEED) if algorithm is None else algorithm()


cpdef bytes digest_of_bytes(object buffer):
    algorithm = value_of(algorithm_variable)
    return xxh3_digest(buffer, DIGEST_SEED) if algorithm is None else algorithm(buffer).digest()


cpdef bytes digest_at(size_t address, Py_ssize_t size):
    """The digest of memory that the caller keeps alive."""
    return digest_of_bytes(bytes_at(<char*>address, size))


cdef inline object bytes_at(char* data, Py_ssize_t size):
    # An array's own buffer costs more to ask for, and datetimes have none.
    if size <= CHEAPER_TO_COPY:
        return <object>data[:size]
    return PyMemoryView_FromMemory(data, size, PyBUF_READ)


cpdef bytes digest_of_array(object array):
    """The digest of the items of an array without fields or pointers, in C order."""
    if not (numpy_in_use() and np_is_array(array)):
        raise wrong_type("array", "a NumPy array", array)
    cdef bint is_padded = not np_has_dense_dtype(array) and array.dtype.char in "gG"
    if not is_padded and (np_is_contiguous(array) or np_nbytes(array) <= BYTES_IN_A_CHUNK):
        array = np_contiguous(array)
        return digest_at(<size_t>np_data(array), np_nbytes(array))
    hasher = new_hasher()
    for chunk in chunks_of(numpy.asarray(array), max(1, BYTES_IN_A_CHUNK // array.itemsize)):
        if is_padded:
            native = numpy.ascontiguousarray(chunk, chunk.dtype.type).reshape(-1).view(numpy.uint8)
            chunk = native.reshape(-1, numpy.dtype("g").itemsize)[:, :NP_LONG_DOUBLE_BYTES]
        chunk = np_contiguous(chunk)
        hasher.update(bytes_at(np_data(chunk), np_nbytes(chunk)))
    return hasher.digest()


def chunks_of(array, most):
    """Views of at most that many items, which cover the array in C order."""
    if array.size <= most:
        yield array
        return
    rows = most // (array.size // len(array))
    for start in range(0, len(array), max(1, rows)):
        if rows > 0:
            yield array[start:start + rows]
        else:
            yield from chunks_of(array[start], most)
