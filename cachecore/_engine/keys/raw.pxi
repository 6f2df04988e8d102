# Keys that are runs of bytes, above all for native tables. Nothing here needs the interpreter.

cdef enum:
    MAX_RAW_BYTES = 1 << 20
    WORD = 8
    SHORT_RAW_BYTES = 64  # Up to here, a loop beats a call to memcmp.

cdef struct RawKey:
    const char* data
    size_t size
    uint64_t hash


# Drawn anew in each process, since a key may be a stranger's text. Both factors of every product in
# the hash have a secret in them, so keys that collide can't be prepared without it.
cdef uint64_t raw_secrets[3]
raw_secrets[:] = [int.from_bytes(os.urandom(WORD)) for _ in range(3)]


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


cdef inline uint64_t mix_words(uint64_t state, uint64_t first, uint64_t second) noexcept nogil:
    return pf_folded_product(first ^ raw_secrets[0], second ^ state)


cdef inline RawKey raw_key(const void* data, size_t size) noexcept nogil:
    cdef const char* text = <const char*>data
    cdef uint64_t state = raw_secrets[1] + size * raw_secrets[2]
    cdef size_t at = 0
    while at + 2 * WORD < size:
        state = mix_words(state, word_at(text + at), word_at(text + at + WORD))
        at += 2 * WORD
    state = mix_words(state, word_at(text + at) if at + WORD < size else 0, last_word(text, size))
    return RawKey(text, size, scrambled(state))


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


def _raw_hash(bytes key not None):
    """For tests. Also gives the first word with which a key's second doesn't count."""
    return raw_key(<const char*>key, len(key)).hash, raw_secrets[0]
