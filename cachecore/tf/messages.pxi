# Protocol buffers, one level at a time, for the messages that `_messages.py` reads.


def message_fields(message):
    """The number and the bytes of each field, and whether those had a length before them."""
    cdef Span rest = span_of_text(message)
    cdef Field field
    cdef list fields = []
    while rest.at < rest.end:
        if not read_field(&rest, &field):
            raise InvalidArgumentError("the message is malformed")
        fields.append((field.number, bytes_of(field.value), field.wire_type == DELIMITED))
    return fields


def varints(packed):
    """The integers in these bytes, as an array of int64."""
    cdef Span rest = span_of_text(packed)
    cdef cnp.ndarray values = np.empty(size_of(rest), np.int64)
    cdef Py_ssize_t count = 0
    while rest.at < rest.end:
        if not read_varint(&rest, <uint64_t*>cnp.PyArray_DATA(values) + count):
            raise InvalidArgumentError("the message is malformed")
        count += 1
    return values[:count]
