# What the caller wants of each feature, and reading the list that holds its values.
#
# Programs often make their features anew for each record. So a Column is cheap to make, and none
# is kept from one call to the next.

cdef enum Layout:
    FIXED
    SEQUENCE
    VARIABLE

cdef struct Wanted:
    Span name
    Kind kind
    Layout layout
    Py_ssize_t size  # the values in a FIXED feature, or in one step of a SEQUENCE
    Span default  # a list message, which stands in for a FIXED one or pads a SEQUENCE; or NULL


cdef Py_ssize_t count_values(Span values, Kind kind) noexcept nogil:
    # The number of values in a list message, or -1 if it is malformed.
    cdef Field field
    cdef Py_ssize_t count = 0
    cdef uint64_t unused
    while values.at < values.end:
        if not read_field(&values, &field):
            return -1
        if field.number != 1:
            continue
        if kind == BYTES:
            if field.wire_type != DELIMITED:
                return -1
            count += 1
        elif kind == FLOAT:
            if field.wire_type not in (DELIMITED, FIXED32) or size_of(field.value) & 3:
                return -1
            count += size_of(field.value) >> 2
        else:
            if field.wire_type not in (DELIMITED, VARINT):
                return -1
            while field.value.at < field.value.end:
                if not read_varint(&field.value, &unused):
                    return -1
                count += 1
    return count


cdef void decode_numbers(Span values, Kind kind, char* target) noexcept nogil:
    # The list has passed `count_values`, and the target has room for that many.
    cdef Field field
    cdef uint32_t bits
    while read_field(&values, &field):
        if field.number != 1:
            continue
        if kind == INT64:
            while read_varint(&field.value, <uint64_t*>target):
                target += 8
        else:
            while field.value.at < field.value.end:
                bits = load32(field.value.at)
                memcpy(target, &bits, 4)
                field.value.at += 4
                target += 4


cdef int decode_bytes(Span values, PyObject** target) except -1:
    # The same for a BytesList, into an array of objects.
    cdef Field field
    while read_field(&values, &field):
        if field.number == 1:
            item = bytes_of(field.value)
            Py_INCREF(item)
            Py_XDECREF(target[0])
            target[0] = <PyObject*>item
            target += 1
    return 0


@cython.final
@cython.internal
cdef class Column:
    """One entry of the caller's `features`, checked. It owns what `wanted` points into."""

    cdef Wanted wanted
    cdef object name
    cdef tuple shape
    cdef bytes default

    cdef int configure(self, name, feature) except -1:
        cdef Py_ssize_t length = 0
        cdef const uint8_t* text = <const uint8_t*>PyUnicode_AsUTF8AndSize(name, &length)
        self.name = name
        self.wanted.name = Span(text, text + length)
        if isinstance(feature, FixedLenFeature):
            self.wanted.layout = FIXED
        elif isinstance(feature, VarLenFeature):
            self.wanted.layout = VARIABLE
        elif isinstance(feature, FixedLenSequenceFeature):
            self.wanted.layout = SEQUENCE
            if not feature.allow_missing:
                raise InvalidArgumentError(f"the feature {name!r} needs allow_missing=True")
        else:
            expected = "a FixedLenFeature, FixedLenSequenceFeature or VarLenFeature of data.io"
            raise wrong_type(f"the feature {name!r}", expected, feature)
        self.wanted.kind = known_kind(feature.dtype, name)
        if self.wanted.layout == VARIABLE:
            return self.set_shape(())
        self.set_shape(feature.shape)
        return self.set_default(feature.default_value)

    cdef int set_shape(self, shape) except -1:
        # Only what is plainly right is spared the checks, which are written in Python.
        if type(shape) is list or type(shape) is tuple:
            self.shape = tuple(shape)
            if len(self.shape) == 0:
                self.wanted.size = 1
                return 0
            if len(self.shape) == 1 and type(self.shape[0]) is int and 0 < self.shape[0] < 1 << 30:
                self.wanted.size = self.shape[0]
                return 0
        self.shape, self.wanted.size = checked_shape(shape, self.name)
        return 0

    cdef int set_default(self, value) except -1:
        if value is None:
            if self.wanted.layout == FIXED:
                return 0
            value = b"" if self.wanted.kind == BYTES else 0
        self.default = encode_list(value, &self.wanted.kind, self.name)
        self.wanted.default = span_of(self.default)
        cdef Py_ssize_t count = count_values(self.wanted.default, self.wanted.kind)
        cdef Py_ssize_t expected = self.wanted.size if self.wanted.layout == FIXED else 1
        if count != expected:
            raise InvalidArgumentError(
                f"the default_value of the feature {self.name!r} has {count} values, "
                f"and needs {expected}"
            )
        return 0


# By address, since the `==` of TensorFlow's dtypes is slow. An entry keeps its dtype alive.
cdef dict KINDS_BY_ID = {}


cdef Kind known_kind(dtype, name) except NO_KIND:
    known = KINDS_BY_ID.get(<size_t><PyObject*>dtype)
    if known is None:
        known = kind_of(dtype, name), dtype
        if len(KINDS_BY_ID) < 64:
            KINDS_BY_ID[<size_t><PyObject*>dtype] = known
    return (<tuple>known)[0]
