# Reading bytes, and the wire format of protocol buffers.

cdef struct Span:
    const uint8_t* at
    const uint8_t* end

cdef enum WireType:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

# The numbers of the three lists in a `Feature`. `features.DTYPES` goes by them too.
cdef enum Kind:
    NO_KIND = 0
    BYTES = 1
    FLOAT = 2
    INT64 = 3

cdef struct Field:
    uint64_t number
    int wire_type
    Span value


cdef inline Span span_of(bytes data) noexcept:
    cdef const uint8_t* start = <const uint8_t*>PyBytes_AS_STRING(data)
    return Span(start, start + PyBytes_GET_SIZE(data))


cdef inline Py_ssize_t size_of(Span span) noexcept nogil:
    return span.end - span.at


cdef inline bytes bytes_of(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.at, size_of(span))


cdef inline uint32_t load32(const uint8_t* at) noexcept nogil:
    # Little-endian on any machine. Compilers make one load of it.
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline uint64_t load64(const uint8_t* at) noexcept nogil:
    return load32(at) | <uint64_t>load32(at + 4) << 32


cdef inline void store32(uint8_t* at, uint32_t value) noexcept nogil:
    cdef int index
    for index in range(4):
        at[index] = <uint8_t>(value >> 8 * index)


cdef inline bint read_varint(Span* source, uint64_t* value) noexcept nogil:
    # False if it is cut short, or has more than ten bytes.
    cdef uint64_t result = 0
    cdef uint8_t byte
    cdef int shift = 0
    while source.at < source.end and shift < 64:
        byte = source.at[0]
        source.at += 1
        result |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            value[0] = result
            return True
        shift += 7
    return False


cdef inline bint read_field(Span* message, Field* field) noexcept nogil:
    # Takes the next field off a message. False if it is malformed.
    cdef uint64_t tag = 0, size = 0
    if not read_varint(message, &tag) or tag < 8:
        return False
    field.number = tag >> 3
    field.wire_type = tag & 7
    if field.wire_type == DELIMITED:
        if not read_varint(message, &size):
            return False
    elif field.wire_type == VARINT:
        field.value.at = message.at
        if not read_varint(message, &size):
            return False
        field.value.end = message.at
        return True
    elif field.wire_type == FIXED32:
        size = 4
    elif field.wire_type == FIXED64:
        size = 8
    else:
        return False
    if size > <uint64_t>size_of(message[0]):
        return False
    field.value = Span(message.at, message.at + size)
    message.at += size
    return True
