# Writing an Example. These are its messages, with the numbers of their fields:
#
#     Example    1: Features
#     Features   1: any number of entries
#     an entry   1: the name, 2: Feature
#     Feature    one of 1: BytesList, 2: FloatList, 3: Int64List
#     a list     1: any number of values. Numbers may be packed, many to a field.

cdef enum:
    MAX_VARINT_BYTES = 10


cdef inline Py_ssize_t write_varint(uint8_t* target, uint64_t value) noexcept nogil:
    cdef Py_ssize_t size = 0
    while value >= 0x80:
        target[size] = <uint8_t>value | 0x80
        value >>= 7
        size += 1
    target[size] = <uint8_t>value
    return size + 1


cdef bytes delimited(int number, bytes value):
    cdef uint8_t[1 + MAX_VARINT_BYTES] head
    head[0] = number << 3 | DELIMITED
    cdef Py_ssize_t size = 1 + write_varint(&head[1], len(value))
    return PyBytes_FromStringAndSize(<const char*>&head[0], size) + value


cdef bytes packed_integers(const int64_t* values, Py_ssize_t count):
    cdef bytes room = PyBytes_FromStringAndSize(NULL, count * MAX_VARINT_BYTES)
    cdef uint8_t* target = <uint8_t*>PyBytes_AS_STRING(room)
    cdef Py_ssize_t index, size = 0
    for index in range(count):
        size += write_varint(target + size, values[index])
    return room[:size]


cdef bytes packed_floats(const float* values, Py_ssize_t count):
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, count * 4)
    cdef uint32_t bits = 0
    cdef Py_ssize_t index
    for index in range(count):
        memcpy(&bits, values + index, 4)
        store32(<uint8_t*>PyBytes_AS_STRING(packed) + 4 * index, bits)
    return packed


cdef bytes encode_list(value, Kind* kind, name):
    # The list message for a value. Unless `kind` is given, the value decides it.
    cdef int64_t integer
    cdef float real
    # Defaults are encoded on every call of a parser, so the usual ones don't go through NumPy.
    if type(value) is bytes or type(value) is str:
        if kind[0] == NO_KIND or kind[0] == BYTES:
            kind[0] = BYTES
            return delimited(1, value if type(value) is bytes else value.encode())
    elif type(value) is int and kind[0] != FLOAT:
        if kind[0] != BYTES and value.bit_length() < 64:
            kind[0], integer = INT64, value
            return delimited(1, packed_integers(&integer, 1))
    elif type(value) is int or type(value) is float:
        if (kind[0] == NO_KIND or kind[0] == FLOAT) and abs(value) < 1e38:
            kind[0], real = FLOAT, value
            return delimited(1, packed_floats(&real, 1))

    cdef cnp.ndarray values
    kind[0], values = flat_values(value, <int>kind[0], name)
    if len(values) == 0:
        return b""
    if kind[0] == INT64:
        return delimited(1, packed_integers(<int64_t*>cnp.PyArray_DATA(values), len(values)))
    if kind[0] == FLOAT:
        return delimited(1, packed_floats(<float*>cnp.PyArray_DATA(values), len(values)))
    return b"".join([delimited(1, item) for item in values])


cdef int check_features(features) except -1:
    if type(features) is not dict and not isinstance(features, Mapping):
        raise wrong_type("features", "a mapping", features)
    for name in features:
        if not isinstance(name, str):
            raise wrong_type("the name of a feature", "a str", name)
    return 0


def serialize(features):
    """The Example with these values, in the order of their names."""
    cdef Kind kind
    cdef list entries = []
    check_features(features)
    for name in sorted(features):
        kind = NO_KIND
        values = encode_list(features[name], &kind, name)
        feature = b"" if kind == NO_KIND else delimited(kind, values)
        entries.append(delimited(1, delimited(1, name.encode()) + delimited(2, feature)))
    return delimited(1, b"".join(entries))
