# The counter-based random generator behind every seed.


cdef void philox_block(uint64_t key, uint64_t stream, uint64_t block, uint32_t* out) noexcept nogil:
    # The four words of Philox4x32-10 (Salmon and others, 2011) for one counter value.
    cdef uint32_t a = <uint32_t>block, b = <uint32_t>(block >> 32)
    cdef uint32_t c = <uint32_t>stream, d = <uint32_t>(stream >> 32)
    cdef uint32_t low = <uint32_t>key, high = <uint32_t>(key >> 32)
    cdef uint64_t left, right
    for _ in range(10):
        left = <uint64_t>0xD2511F53U * a
        right = <uint64_t>0xCD9E8D57U * c
        a, b = <uint32_t>(right >> 32) ^ b ^ low, <uint32_t>right
        c, d = <uint32_t>(left >> 32) ^ d ^ high, <uint32_t>left
        low += 0x9E3779B9U
        high += 0xBB67AE85U
    out[0], out[1], out[2], out[3] = a, b, c, d


cpdef uint32_t philox(uint64_t key, uint64_t stream, uint64_t position) noexcept:
    """The random 32 bits that tf.data draws at this position for these seeds."""
    cdef uint32_t[4] words
    philox_block(key, stream, position >> 2, words)
    return words[position & 3]


cdef tuple derived_seeds(uint64_t key, uint64_t stream, uint64_t number):
    # From the top of the counter's range, which no pass gets to.
    cdef uint32_t[4] words
    philox_block(key, stream, ~number, words)
    return <uint64_t>words[0] << 32 | words[1], <uint64_t>words[2] << 32 | words[3]
