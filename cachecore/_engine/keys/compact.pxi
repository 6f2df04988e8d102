# Shortens a long run of parts to two, so that an entry doesn't take as much memory as its
# arguments: the digest of the numbers, short strings and structure, and a tuple of the other parts.

cdef enum:
    WORTH_COMPACTING = 1024  # Parts of one argument.
    WORTH_SHARING = 16       # The same for one that all the items of a batch have.
    LONG_TEXT_BYTES = 256    # A longer string stays a part: that is compared by identity first.
    COMPACTING_BUFFER = 1 << 16


cdef int key_compact(Key* key, Py_ssize_t start) except -1:
    # The key's hash stays as it is.
    cdef bytearray buffer = bytearray(min(COMPACTING_BUFFER, 32 * (key.size - start) + 1024))
    cdef char* first = buffer
    cdef char* end = first
    cdef char* following
    cdef list others = []
    cdef dict classes = {}
    cdef PyObject* part
    cdef Py_ssize_t i
    hasher = new_hasher()
    for i in range(start, key.size):
        part = key.parts[i]
        following = write_atom(end, part)
        if following == NULL:
            if isinstance(<object>part, type):
                classes[<size_t>part] = <object>part  # Kept alive, so that its address is its own.
                following = write_tagged(end, c"a", &part, sizeof(part))
            else:
                others.append(<object>part)
                following = write_tagged(end, c"o", NULL, 0)
        end = following
        if end - first > len(buffer) - 2 * LONG_TEXT_BYTES:
            hasher.update(bytes_at(first, end - first))
            end = first
    hasher.update(bytes_at(first, end - first))
    digest, rest = hasher.digest(), (*classes.values(), *others)
    key_own(key)
    key_rewind(key, start, key.hash)
    key_append(key, <PyObject*>digest)
    return key_append(key, <PyObject*>rest)


cdef inline char* write_tagged(char* to, char tag, const void* data, size_t size) noexcept:
    cdef uint16_t length = <uint16_t>size
    to[0] = tag
    memcpy(to + 1, &length, sizeof(length))
    if size > 0:
        memcpy(to + 1 + sizeof(length), data, size)
    return to + 1 + sizeof(length) + size


cdef inline char* write_atom(char* to, PyObject* part) noexcept:
    # Returns where it ends, or NULL if the part is nothing that is worth writing.
    cdef PyTypeObject* kind = type_of(part)
    cdef size_t size
    if kind == &PyUnicode_Type:
        size = py_text_bytes(part)
        if size <= LONG_TEXT_BYTES:
            return write_tagged(to, PyUnicode_KIND(part), PyUnicode_DATA(part), size)
    elif kind == &PyLong_Type:
        size = magnitude(py_int_size(part)) * sizeof(digit)
        if size <= LONG_TEXT_BYTES:
            return write_tagged(
                to, c"-" if py_int_size(part) < 0 else c"+", py_int_digits(part), size
            )
    elif kind == &PyFloat_Type:
        return write_tagged(to, c"f", py_float_value(part), sizeof(double))
    elif kind == &PyBytes_Type:
        if size_of(part) <= LONG_TEXT_BYTES:
            return write_tagged(to, c"b", PyBytes_AS_STRING(part), size_of(part))
    elif <object>part is None or type(<object>part) is bool or part == <PyObject*>OPEN or (
        part == <PyObject*>CLOSE
    ):
        return write_tagged(to, c"a", &part, sizeof(part))
    return NULL
