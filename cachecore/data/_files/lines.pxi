# Splitting text into lines, which end with "\n" or "\r\n".

cdef struct LineEnds:
    Py_ssize_t* offsets
    Py_ssize_t count, capacity


cdef bint find_line_ends(Span text, LineEnds* ends) noexcept nogil:
    # False if memory ran out.
    cdef const uint8_t* at = text.at
    cdef void* grown
    while True:
        at = <const uint8_t*>memchr(at, c"\n", text.end - at)
        if at == NULL:
            return True
        if ends.count == ends.capacity:
            ends.capacity = 2 * ends.capacity + 1024
            grown = realloc(ends.offsets, ends.capacity * sizeof(Py_ssize_t))
            if grown == NULL:
                return False
            ends.offsets = <Py_ssize_t*>grown
        ends.offsets[ends.count] = at - text.at
        ends.count += 1
        at += 1


def split_lines(bytes data not None, bint as_str):
    """The whole lines in the data, and what follows the last. `as_str` decodes them as UTF-8."""
    cdef Span text = span_of(data)
    cdef LineEnds ends = LineEnds(NULL, 0, 0)
    cdef Py_ssize_t index, size, start = 0
    cdef const char* line
    cdef bint found
    cdef list lines = []
    try:
        if size_of(text) < MIN_BYTES_WITHOUT_GIL:
            found = find_line_ends(text, &ends)
        else:
            with nogil:
                found = find_line_ends(text, &ends)
        if not found:
            raise MemoryError
        for index in range(ends.count):
            line, size = <const char*>text.at + start, ends.offsets[index] - start
            start += size + 1
            if size and line[size - 1] == c"\r":
                size -= 1
            if as_str:
                lines.append(PyUnicode_DecodeUTF8(line, size, "surrogatepass"))
            else:
                lines.append(PyBytes_FromStringAndSize(line, size))
    finally:
        free(ends.offsets)
    return lines, data[start:]
