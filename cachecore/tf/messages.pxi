# The parts of protocol buffers, one level at a time, and of a JPEG's header.

cdef enum:
    JPEG_SCAN = 0xDA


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


def jpeg_segments(content):
    """The marker and the place of each part of the header. The first scan runs to the end."""
    cdef Span whole = span_of_text(content)
    cdef Py_ssize_t at = 2, end, size = size_of(whole)
    cdef list segments = []
    while at + 4 <= size:
        if whole.at[at] != 0xFF or whole.at[at + 1] in (0, 0xFF):  # a stray byte
            at += 1
            continue
        end = at + 2 + (whole.at[at + 2] << 8 | whole.at[at + 3])
        if whole.at[at + 1] == JPEG_SCAN:
            end = size
        segments.append((bytes_of(Span(whole.at + at, whole.at + at + 2)), slice(at, end)))
        at = end
    return segments
