# Keys that are runs of bytes, above all for native tables. Nothing here needs the interpreter.

cdef enum:
    MAX_RAW_BYTES = 1 << 20
    WORD = 8
    SHORT_RAW_BYTES = 64  # Up to here, a loop beats a call to memcmp.

cdef struct RawKey:
    const char* data
    size_t size
    uint64_t hash


cdef inline uint64_t word_at(const char* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, WORD)
    return word


cdef inline uint64_t last_word(const char* data, size_t size) noexcept nogil:
    # It overlaps the word before it, unless the size is a multiple of a word's.
    cdef uint64_t word = 0
    cdef size_t i
    if pf_likely(size >= WORD):
        return word_at(data + size - WORD)
    for i in range(size):
        word = word << 8 | <uint8_t>data[i]
    return word


cdef inline RawKey raw_key(const void* data, size_t size) noexcept nogil:
    cdef RawKey key = RawKey(<const char*>data, size, <uint64_t>size << 40)
    cdef size_t at = 0
    while at + WORD < size:
        key.hash = hash_step(key.hash, word_at(key.data + at))
        at += WORD
    key.hash = hash_step(key.hash, last_word(key.data, size))
    return key


cdef inline bint raw_key_is(RawKey* key, const char* data, size_t size) noexcept nogil:
    cdef size_t at = 0
    if not pf_likely(size == key.size):
        return False
    if size > SHORT_RAW_BYTES:
        return memcmp(key.data, data, size) == 0
    while at + WORD < size:
        if not pf_likely(word_at(key.data + at) == word_at(data + at)):
            return False
        at += WORD
    return last_word(key.data, size) == last_word(data, size)
