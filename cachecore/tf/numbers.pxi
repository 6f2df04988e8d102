# Numbers that are written as text.

cdef enum:
    MAX_EXACT_POWER = 22  # of ten, in a double
    MAX_EXACT_DIGITS = 15

cdef double[MAX_EXACT_POWER + 1] POWERS_OF_TEN
POWERS_OF_TEN[:] = [float(10**power) for power in range(MAX_EXACT_POWER + 1)]


cdef inline bint is_space(uint8_t byte) noexcept:
    return byte == 32 or 9 <= byte <= 13


cdef inline Span stripped(Span text) noexcept:
    while text.at < text.end and is_space(text.at[0]):
        text.at += 1
    while text.at < text.end and is_space(text.end[-1]):
        text.end -= 1
    return text


cdef inline bint take_sign(Span* text) noexcept:
    # Whether it was a minus.
    if text.at == text.end or text.at[0] not in b"+-":
        return False
    text.at += 1
    return text.at[-1] == ord("-")


@cython.cdivision(True)
cdef bint read_integer(Span text, int bits, int64_t* value) noexcept:
    cdef bint is_negative = take_sign(&text)
    cdef uint64_t most = (<uint64_t>1 << (bits - 1)) - 1 + is_negative, size = 0
    cdef uint8_t digit
    if text.at == text.end:
        return False
    while text.at < text.end:
        digit = text.at[0] - ord("0")
        if digit > 9 or size > (most - digit) // 10:
            return False
        size = size * 10 + digit
        text.at += 1
    value[0] = <int64_t>(0 - size if is_negative else size)
    return True


@cython.cdivision(True)
cdef bint read_plain_decimal(Span text, double* value) noexcept:
    # The digits and the power of ten are both exact, so the one division rounds correctly.
    cdef bint is_negative = take_sign(&text)
    cdef int digits = 0, before_point = -1
    cdef int64_t size = 0
    while text.at < text.end:
        if ord("0") <= text.at[0] <= ord("9") and digits < MAX_EXACT_DIGITS:
            size = size * 10 + (text.at[0] - ord("0"))
            digits += 1
        elif text.at[0] == ord(".") and before_point < 0:
            before_point = digits
        else:
            return False
        text.at += 1
    value[0] = size / POWERS_OF_TEN[0 if before_point < 0 else digits - before_point]
    if is_negative:
        value[0] = -value[0]
    return digits > 0


cdef bint read_float(Span text, double* value) except -1:
    if read_plain_decimal(text, value):
        return True
    if memchr(text.at, ord("_"), size_of(text)) != NULL:  # Only Python allows those.
        return False
    try:
        value[0] = float(bytes_of(text))
    except ValueError:
        return False
    return True


cdef bint read_number(Span text, cnp.dtype dtype, void* target) except -1:
    # The dtype is an integer or a float, of 32 or 64 bits.
    cdef int64_t integer = 0
    cdef double number = 0
    cdef bint is_wide = dtype.itemsize == 8
    if dtype.kind == b"i":
        if not read_integer(stripped(text), 64 if is_wide else 32, &integer):
            return False
        if is_wide:
            (<int64_t*>target)[0] = integer
        else:
            (<int32_t*>target)[0] = <int32_t>integer
    elif not read_float(stripped(text), &number):
        return False
    elif is_wide:
        (<double*>target)[0] = number
    else:
        (<float*>target)[0] = <float>number
    return True


cdef bint is_readable(cnp.dtype dtype) except -1:
    return dtype in (FLOAT32_DTYPE, INT32_DTYPE, INT64_DTYPE, FLOAT64_DTYPE)


cdef str quoted(Span text):
    if size_of(text) <= 40:
        return repr(bytes_of(text))[1:]
    return repr(bytes_of(Span(text.at, text.at + 40)))[1:] + "..."


cdef inline Span span_of_text(text) except *:
    if not isinstance(text, bytes):
        raise TypeError(f"expected text, not {type(text).__name__}")
    return span_of(<bytes>text)


def to_numbers(list texts not None, cnp.dtype dtype not None):
    """A 1-D array of the numbers that these `bytes` spell."""
    if not is_readable(dtype):
        raise InvalidArgumentError(
            f"out_type must be float32, float64, int32 or int64, not {dtype_name(dtype)}"
        )
    cdef cnp.ndarray numbers = np.empty(len(texts), dtype)
    cdef Py_ssize_t index
    for index in range(len(numbers)):
        text = texts[index]
        if not read_number(span_of_text(text), dtype, cnp.PyArray_GETPTR1(numbers, index)):
            raise InvalidArgumentError(f"{quoted(span_of_text(text))} is no {dtype}")
    return numbers
