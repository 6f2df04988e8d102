# Going through all keys a few at a time, so that other callers never wait for long. A *cursor* is
# the lowest hash still to come. Buckets are in the order of hashes, so it outlasts a resize.

cdef enum:
    KEYS_IN_A_STEP = 256
    BUCKETS_IN_A_STEP = 4096

cdef struct Scanned:
    uint64_t hash
    Py_ssize_t size


cdef list scan_keys(Table* table, uint64_t* cursor):
    # Pairs of a hash and a tuple of parts, builds included. The cursor is 0 again after the last.
    cdef Key parts
    cdef Scanned* found = NULL
    cdef Py_ssize_t count, start = 0, i
    cdef list keys = []
    key_init(&parts)
    key_own(&parts)
    try:
        write_lock_open(table)
        count = copy_next_keys_locked(table, cursor, &parts, &found)
        write_unlock(table)
        if count < 0:
            raise MemoryError
        for i in range(count):
            keys.append((found[i].hash, py_tuple_of(parts.parts + start, found[i].size)))
            start += found[i].size
    finally:
        free(found)
        key_free(&parts)
    return keys


cdef Py_ssize_t copy_next_keys_locked(Table* table, uint64_t* cursor, Key* parts,
                                      Scanned** found) noexcept nogil:
    # Returns how many, or -1 for want of memory.
    cdef uint64_t end = cursor[0], bucket = cursor[0]
    cdef Py_ssize_t count = 0, buckets = 0
    cdef Entry* entry
    while buckets == 0 or end != 0 and buckets < BUCKETS_IN_A_STEP and count < KEYS_IN_A_STEP:
        entry, end, buckets = bucket_of(table, end)[0], after_bucket(table, end), buckets + 1
        while entry != NULL:
            entry, count = entry.next_in_bucket, count + 1
    found[0] = <Scanned*>calloc(count + 1, sizeof(Scanned))
    if found[0] == NULL:
        return -1
    count = 0
    for _ in range(buckets):
        entry, bucket = bucket_of(table, bucket)[0], after_bucket(table, bucket)
        while entry != NULL:
            if entry.hash >= cursor[0] and not has_expired_locked(table, entry):
                if not copy_parts(entry, parts):
                    return -1
                found[0][count] = Scanned(entry.hash, entry.size)
                count += 1
            entry = entry.next_in_bucket
    cursor[0] = end
    return count
