# TFRecord framing. A record is its length in eight bytes, a checksum of those, the data, and a
# checksum of the data. Numbers are little-endian, and a checksum is a masked CRC-32C.

cdef extern from "crc32c.h" nogil:
    void crc32c_init()
    uint32_t crc32c(const uint8_t* data, size_t size)

crc32c_init()

cdef enum:
    HEADER_BYTES = 12
    FRAME_BYTES = 16  # the header, and the checksum after the data

cdef enum Damage:
    INTACT
    BAD_LENGTH
    BAD_DATA


cdef inline uint32_t checksum(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t crc = crc32c(data, size)
    return (crc >> 15 | crc << 17) + 0xA282EAD8U


cdef Damage skip_sound_records(Span* rest) noexcept nogil:
    # Stops at the first record that is incomplete or damaged.
    cdef uint64_t length
    while size_of(rest[0]) >= HEADER_BYTES:
        if checksum(rest.at, 8) != load32(rest.at + 8):
            return BAD_LENGTH
        length = load64(rest.at)
        if size_of(rest[0]) < FRAME_BYTES or length > <uint64_t>(size_of(rest[0]) - FRAME_BYTES):
            break
        if checksum(rest.at + HEADER_BYTES, length) != load32(rest.at + HEADER_BYTES + length):
            return BAD_DATA
        rest.at += length + FRAME_BYTES
    return INTACT


def split_records(bytes data not None):
    """The whole, sound records at the start of the data, and what is known of the next.

    Returns them, the bytes that they take, the bytes that the next takes at least, and the part of
    it that is damaged: "length", "data" or None.
    """
    cdef Span whole = span_of(data), rest = whole
    cdef Damage damage
    if size_of(whole) < MIN_BYTES_WITHOUT_GIL:
        damage = skip_sound_records(&rest)
    else:
        with nogil:
            damage = skip_sound_records(&rest)
    cdef list records = []
    cdef const uint8_t* at = whole.at
    cdef Py_ssize_t length
    while at < rest.at:
        length = load64(at)
        records.append(PyBytes_FromStringAndSize(<const char*>at + HEADER_BYTES, length))
        at += length + FRAME_BYTES
    needed = <int>HEADER_BYTES
    if size_of(rest) >= HEADER_BYTES:
        needed = <object>load64(rest.at) + <int>FRAME_BYTES
    part = None if damage == INTACT else "length" if damage == BAD_LENGTH else "data"
    return records, rest.at - whole.at, needed, part


cdef void write_frame(uint8_t* frame, Span record) noexcept nogil:
    cdef uint64_t length = size_of(record)
    store32(frame, <uint32_t>length)
    store32(frame + 4, <uint32_t>(length >> 32))
    store32(frame + 8, checksum(frame, 8))
    memcpy(frame + HEADER_BYTES, record.at, length)
    store32(frame + HEADER_BYTES + length, checksum(record.at, length))


def frame_record(bytes record not None):
    """The record as it stands in a file."""
    cdef Span source = span_of(record)
    cdef bytes frame = PyBytes_FromStringAndSize(NULL, size_of(source) + FRAME_BYTES)
    cdef uint8_t* target = <uint8_t*>PyBytes_AS_STRING(frame)
    if size_of(source) < MIN_BYTES_WITHOUT_GIL:
        write_frame(target, source)
    else:
        with nogil:
            write_frame(target, source)
    return frame
