# Parts for NumPy's dtypes, scalars and arrays.

cdef enum:
    CHEAPER_TO_COPY = 448  # Up to here, bytes come from a pool and cost less than a memoryview.

cdef object DIGEST_SEED = int.from_bytes(os.urandom(8))
cdef object digest_of = xxhash.xxh3_128_digest


cdef bint key_add_numpy(Key* key, object value, Scheme scheme, str argument, int depth) except -1:
    # Returns False if the value is not NumPy's, or is an array where only hashables are taken.
    cdef unsigned long long bits
    if np_is_dtype(value):
        key_add_dtype(key, value, argument, depth)
        return True
    if np_is_array(value):
        if scheme == HASHABLE:
            return False
        if not np_is_plain_array(value) and type(value) is not numpy.memmap:
            raise TypeError(
                f"{argument} can't be a key: a {type(value).__name__} may hold more than its "
                f"elements. Pass a plain ndarray"
            )
        key_open(key, numpy.ndarray, argument, depth)
        key_add_array(key, value, argument, depth + 1)
    elif np_is_scalar(value):
        key_open(key, type(value), argument, depth)
        if np_scalar_bits(value, &bits):
            key_push(key, bits, scrambled(bits))
        else:
            key_add_array(key, numpy.asarray(value), argument, depth + 1)
    else:
        return False
    key_push_identity(key, CLOSE)
    return True


cdef int key_add_dtype(Key* key, object dtype, str argument, int depth) except -1:
    if np_is_singleton(dtype):
        return key_push_identity(key, dtype)
    key_own(key)
    if dtype.fields is None and dtype.metadata is None and dtype.isnative:
        # An unpickled dtype is a copy of the singleton.
        usual = numpy.dtype(dtype.type)
        if np_is_singleton(usual):
            return key_push_identity(key, usual)
    key_open(key, type(dtype), argument, depth)
    key_push_text(key, str(dtype))
    for name in dtype.names or ():  # The text leaves out their metadata.
        key_add_dtype(key, dtype[name].base, argument, depth + 1)
    if dtype.metadata is not None:
        key_add(key, dict(dtype.metadata), ATTR, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef int key_add_array(Key* key, object array, str argument, int depth) except -1:
    cdef int axis
    key_add_dtype(key, np_dtype(array), argument, depth)
    for axis in range(np_ndim(array)):
        key_push(key, np_dim(array, axis), np_dim(array, axis))
    if np_has_dense_dtype(array):
        return key_push_digest(key, array)
    if array.dtype.hasobject:
        raise TypeError(
            f"{argument} can't be a key: an array of dtype {array.dtype} holds pointers. "
            f"Pass its tolist()"
        )
    return key_add_content(key, numpy.asarray(array))


cdef int key_add_content(Key* key, object array) except -1:
    # Leaves out padding, which differs between an array and its copy.
    dtype = array.dtype
    if dtype.names is not None:
        for name in dtype.names:
            key_add_content(key, array[name])
        return 0
    if dtype.char in "gG":
        native = numpy.ascontiguousarray(array, dtype.type).reshape(-1).view(numpy.uint8)
        array = native.reshape(-1, numpy.dtype("g").itemsize)[:, :NP_LONG_DOUBLE_BYTES]
    return key_push_digest(key, array)


cdef int key_push_digest(Key* key, object array) except -1:
    cdef uint64_t hash_
    array = np_contiguous(array)
    # The array's own buffer costs more to ask for, and datetimes have none.
    if np_nbytes(array) <= CHEAPER_TO_COPY:
        memory = <object>np_data(array)[:np_nbytes(array)]
    else:
        memory = PyMemoryView_FromMemory(np_data(array), np_nbytes(array), PyBUF_READ)
    cdef bytes digest = digest_of(memory, DIGEST_SEED)
    memcpy(&hash_, <char*>digest, sizeof(hash_))
    return key_push(key, digest, hash_)
