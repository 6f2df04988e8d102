# Parts for NumPy's dtypes, scalars and arrays.

cdef enum:
    CHEAPER_THAN_A_DIGEST = 128  # An array of up to so many bytes is keyed by a copy of them.


cdef bint key_add_numpy(Key* key, object value, Scheme scheme, str argument, int depth) except -1:
    # Returns False if the value is not NumPy's, or is an array where only hashables are taken.
    cdef unsigned long long bits
    cdef bytes text
    cdef uint64_t hash_before = key.hash
    if np_is_dtype(value):
        key_add_dtype(key, value, argument, depth)
        return True
    if np_is_array(value):
        if scheme == HASHABLE:
            return False
        if not np_is_plain_array(value) and type(value) is not numpy.memmap:
            raise unkeyable_array(value, "may hold more than its elements", scheme, argument)
        key_add_ndarray(key, value, scheme, argument, depth)
        return True
    if np_is_scalar(value):
        key_open(key, type(value), argument, depth)
        if np_scalar_bits(value, &bits):
            key_push(key, bits, scrambled(bits))
        elif isinstance(value, str):  # As an array, it would lose the zeros at its end.
            key_push_text(key, PyUnicode_FromObject(value))
        elif isinstance(value, bytes):
            text = PyBytes_AS_STRING(<PyObject*>value)[:size_of(<PyObject*>value)]
            key_push(key, text, hash(text))
        else:
            key_add_array(key, numpy.asarray(value), scheme, argument, depth + 1)
        key_push_identity(key, CLOSE)
        if scheme >= ARGUMENT and (plain := plain_scalar(value)) is not None:
            key.hash = hash_before
            key_rehash(key, plain)
        return True
    return False


cdef object plain_scalar(object scalar):
    # The int, float, bool, str or bytes that a NumPy scalar stands for, or None.
    if np_is_integer(scalar):
        return PyNumber_Index(scalar)
    if np_is_floating(scalar):
        return float(scalar)
    return scalar.item() if isinstance(scalar, (numpy.bool_, str, bytes)) else None


cdef inline int key_rehash(Key* key, object plain) except -1:
    # Takes the step that the plain value would. See `forget` in memoized.pxi for why.
    cdef uint64_t hash_
    if not atom_hash(plain, &hash_):
        hash_ = ~hash(plain)
    key.hash = hash_step(key.hash, hash_)
    return 0


cdef int key_add_ndarray(Key* key, object array, Scheme scheme, str argument, int depth) except -1:
    key_open(key, np_array_type(), argument, depth)
    key_add_array(key, array, scheme, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef object unkeyable_array(object array, str reason, Scheme scheme, str argument):
    if scheme >= ARGUMENT:
        return Unkeyable(array, reason)
    return TypeError(
        f"{argument} can't be a key: this {type(array).__name__} {reason}. "
        f"Pass a plain ndarray of numbers, or a list"
    )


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
    if dtype.metadata:  # NumPy 1 unpickles a datetime dtype with an empty dict for None.
        key_add(key, dict(dtype.metadata), ATTR, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef int key_add_array(Key* key, object array, Scheme scheme, str argument, int depth) except -1:
    cdef int axis
    cdef Py_ssize_t size
    dtype = np_dtype(array)
    if pf_likely(np_is_singleton(dtype)):
        key_push_identity(key, dtype)
    else:
        key_add_dtype(key, dtype, argument, depth)
    for axis in range(np_ndim(array)):
        key_push(key, np_dim(array, axis), np_dim(array, axis))
    if np_has_dense_dtype(array):
        size = np_nbytes(array)
        if size <= CHEAPER_THAN_A_DIGEST:
            if not pf_likely(np_is_contiguous(array)):
                array = np_contiguous(array)
            return key_push_copy(key, np_data(array), size)
        if pf_likely(np_is_contiguous(array)):
            return key_push_digest(key, digest_at(<size_t>np_data(array), size))
        return key_push_digest(key, digest_of_array(array))
    if scheme < ARGUMENT and array.dtype.hasobject:
        raise unkeyable_array(array, "holds pointers", scheme, argument)
    return key_add_content(key, numpy.asarray(array), scheme, argument, depth)


cdef int key_add_content(Key* key, object array, Scheme scheme, str argument, int depth) except -1:
    # Field by field, to leave out padding, which differs between an array and its copy.
    dtype = array.dtype
    if dtype.names is not None:
        for name in dtype.names:
            key_add_content(key, array[name], scheme, argument, depth)
    elif dtype.hasobject:
        for chunk in chunks_of(array, OBJECTS_IN_A_CHUNK):
            key_add_objects(key, chunk.reshape(-1).tolist(), scheme, argument, depth)
    else:
        key_push_digest(key, digest_of_array(array))
    return 0


cdef int key_add_objects(Key* key, list items, Scheme scheme, str argument, int depth) except -1:
    for item in items:
        if not is_atom(item):
            return key_add(key, items, ARGUMENT if scheme == FIELD else scheme, argument, depth)
    # A column of text would make a key as large as itself. Version 2 of marshal writes the type and
    # the bits of each atom, and nothing about which of them are one object.
    return key_push_digest(key, digest_of_bytes(marshal.dumps(items, 2)))


cdef inline int key_push_copy(Key* key, char* data, Py_ssize_t size) except -1:
    # The halves are hashed apart, so that the processor works on both at once.
    cdef size_t half = <size_t>size // 2
    key.hash = hash_step(key.hash, raw_key(data, half).hash)
    cdef uint64_t rest = raw_key(data + half, size - half).hash
    return key_push(key, <bytes>data[:size], rest)


cdef inline int key_push_digest(Key* key, bytes digest) except -1:
    cdef uint64_t hash_
    memcpy(&hash_, <char*>digest, sizeof(hash_))
    return key_push(key, digest, hash_)
