# Telling whether a value is the one that was seen before, perhaps by another process.
#
# States hold fingerprints, so this is a stored format. One takes bounded time: of a large value it
# reads evenly spaced samples. It finds accidents, and is no defence against anyone.

cdef enum:
    MAX_FINGERPRINT_DEPTH = 8
    MAX_FINGERPRINT_VISITS = 4096  # at each depth: the items of a container share what it may have
    FINGERPRINT_SAMPLES = 256
    BYTES_PER_SAMPLE = 64
    # Which elements of a pass are worth one: the first few, and then one in so many.
    FIRST_CHECKED = 8
    CHECK_STRIDE = 32

cdef uint64_t NO_CONTENT = <uint64_t>1 << 63  # unlike any usual integer


cpdef uint64_t fingerprint(value) except? 0:
    """A digest of a value's content, which is the same in every process and release."""
    return fold_value(0, value, 0, MAX_FINGERPRINT_VISITS)


cdef inline bint is_checked(uint64_t position) noexcept:
    return position < FIRST_CHECKED or position % CHECK_STRIDE == 0


cdef inline uint64_t fold(uint64_t digest, uint64_t word) noexcept nogil:
    digest = ((digest ^ word) + 1) * <uint64_t>0x9E3779B97F4A7C15ULL
    return digest ^ (digest >> 29)


cdef uint64_t fold_bytes(uint64_t digest, const char* data, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0, gap = 0, words = 0
    cdef uint64_t word
    if size > FINGERPRINT_SAMPLES * BYTES_PER_SAMPLE:
        gap = size // FINGERPRINT_SAMPLES - BYTES_PER_SAMPLE
    while at + 8 <= size:
        memcpy(&word, data + at, 8)
        digest, words = fold(digest, word), words + 1
        at += 8 if words % (BYTES_PER_SAMPLE // 8) else 8 + gap
    word = 0
    if at < size:
        memcpy(&word, data + at, size - at)
    return fold(fold(digest, word), size)


cdef uint64_t fold_value(uint64_t digest, value, int depth, Py_ssize_t visits) except? 0:
    cdef type kind = type(value)
    cdef double number
    if kind is int or kind is bool:
        return fold(digest, PyLong_AsUnsignedLongLongMask(value))
    if kind is float:
        number = value
        return fold_bytes(digest, <char*>&number, sizeof(double))
    if kind is bytes:
        return fold_bytes(digest, <bytes>value, len(<bytes>value))
    if kind is str:
        return fold_bytes(digest, PyUnicode_DATA(value), len(<str>value) * PyUnicode_KIND(value))
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_IS_C_CONTIGUOUS(value):
        # Other kinds of items may have padding, which holds anything.
        if cnp.PyArray_ISNUMBER(value) and cnp.PyArray_ITEMSIZE(value) <= 8:
            return fold_bytes(digest, cnp.PyArray_BYTES(value), cnp.PyArray_NBYTES(value))
    if value is None or depth > MAX_FINGERPRINT_DEPTH:
        return fold(digest, NO_CONTENT)
    if kind is tuple or kind is list or kind is dict or kind is set or kind is frozenset:
        return fold_items(fold(digest, len(value)), value, depth + 1, visits)
    if is_numpy_scalar(value):
        return fold_value(digest, value.item(), depth + 1, visits)
    if isinstance(value, SHARED_KINDS):
        return fold(digest, NO_CONTENT)
    return fold_value(digest, stand_in(value, FINGERPRINT_SAMPLES), depth + 1, visits)


cdef uint64_t fold_items(uint64_t digest, items, int depth, Py_ssize_t visits) except? 0:
    cdef Py_ssize_t count = len(items), samples = min(count, visits, FINGERPRINT_SAMPLES)
    cdef Py_ssize_t index
    cdef uint64_t total = 0
    if type(items) is tuple or type(items) is list:
        for index in range(samples):
            digest = fold_value(digest, items[index * count // samples], depth, visits // samples)
        return digest
    # The order of these may depend on the process, so it must not count, nor choose samples.
    if samples == count and type(items) is dict:
        for key, item in list((<dict>items).items()):
            total += fold_value(fold_value(0, key, depth, 1), item, depth, visits // samples)
    elif samples == count:
        for item in list(items):
            total += fold_value(0, item, depth, visits // samples)
    return fold(digest, total)


cdef bint shares_objects(value, copy, int depth, dict found=None) except -1:
    # Whether a snapshot has objects in common with its original whose attributes could be changed.
    # With `found`, it puts them all there instead, by id, and images too, which can be seeked.
    if is_scalar(copy) or copy is None or type(value) is not type(copy) or depth > MAX_TREE_DEPTH:
        return False
    if cnp.PyArray_Check(copy):
        if cnp.PyArray_TYPE(copy) != cnp.NPY_OBJECT:
            return False
        value, copy = value.ravel().tolist(), copy.ravel().tolist()
    elif isinstance(copy, dict):
        value, copy = value.values(), copy.values()
    elif not isinstance(copy, (tuple, list)):
        has_attributes = hasattr(copy, "__dict__") or hasattr(type(copy), "__slots__")
        if value is not copy or not has_attributes or isinstance(copy, SHARED_KINDS):
            return False
        is_shared = rules_of(copy).copy is None and rules_of(copy).unshare is None
        if found is not None and (is_shared or is_image(copy)):
            found[id(copy)] = copy
        return is_shared and found is None
    for part, twin in zip(value, copy):
        if shares_objects(part, twin, depth + 1, found):
            return True
    return False
