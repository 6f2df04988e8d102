# Splitting text into lines, which end with "\n" or "\r\n".

cdef struct LineEnds:
    Py_ssize_t* offsets
    Py_ssize_t count, capacity


cdef int find_line_ends(Span text, LineEnds* ends) except -1 nogil:
    cdef const uint8_t* at = text.at
    cdef void* grown
    while True:
        at = <const uint8_t*>memchr(at, c"\n", text.end - at)
        if at == NULL:
            return 0
        if ends.count == ends.capacity:
            ends.capacity = 2 * ends.capacity + 1024
            grown = realloc(ends.offsets, ends.capacity * sizeof(Py_ssize_t))
            if grown == NULL:
                raise MemoryError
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
    cdef list lines = []
    try:
        if size_of(text) < MIN_BYTES_WITHOUT_GIL:
            find_line_ends(text, &ends)
        else:
            with nogil:
                find_line_ends(text, &ends)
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
