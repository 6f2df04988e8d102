# Records of delimited fields. Programs often make their defaults anew for each record, so a Column
# is cheap to make, and none is kept from one call to the next.

cdef enum:
    QUOTE = 34

cdef cnp.dtype OBJECT_DTYPE = np.dtype(object)

cdef union Number:
    int32_t int32
    int64_t int64
    float float32
    double float64


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(64)
cdef class Column:
    cdef Py_ssize_t field
    cdef cnp.dtype dtype
    cdef bint has_default
    cdef Number default
    cdef object default_text
    cdef object values  # an array for a batch, and for a single record its value

    cdef int configure(self, default) except -1:
        cdef cnp.ndarray array
        first = default[0] if type(default) is list and len(<list>default) == 1 else default
        self.has_default = True
        if type(first) is float and -1e38 < <double>first < 1e38:
            self.dtype, self.default.float32 = FLOAT32_DTYPE, <float><double>first
        elif type(first) is int and INT32_MIN <= first <= INT32_MAX:
            self.dtype, self.default.int32 = INT32_DTYPE, first
        elif type(first) is str and (<str>first).isascii():
            self.dtype, self.default_text = OBJECT_DTYPE, (<str>first).encode("ascii")
        elif type(default) is list and not default:
            self.dtype, self.has_default = FLOAT32_DTYPE, False
        else:
            array = tensor(default)
            self.dtype, self.has_default = array.descr, cnp.PyArray_SIZE(array) > 0
            if array.ndim > 1 or cnp.PyArray_SIZE(array) > 1:
                raise InvalidArgumentError(f"field {self.field} has more than one default")
            if self.dtype.kind == b"O":
                self.dtype = OBJECT_DTYPE
                self.default_text = array.item() if self.has_default else None
            elif not is_readable(self.dtype):
                raise InvalidArgumentError(
                    f"the default of field {self.field} must be float32, float64, int32, int64 "
                    f"or text, not {self.dtype}"
                )
            elif self.has_default:
                memcpy(&self.default, cnp.PyArray_DATA(array), self.dtype.itemsize)
        return 0

    cdef int take(self, Span text, bint is_missing, Py_ssize_t row) except -1:
        # The row is -1 for a single record.
        cdef Number number = self.default
        if is_missing and not self.has_default:
            raise InvalidArgumentError(f"field {self.field} is missing, and has no default")
        if self.dtype is OBJECT_DTYPE:
            item = self.default_text if is_missing else bytes_of(text)
            if row < 0:
                self.values = item
            else:
                put_object(<cnp.ndarray>self.values, row, item)
            return 0
        if not is_missing and not read_number(text, self.dtype, &number):
            raise InvalidArgumentError(f"field {self.field} is no {self.dtype}: {quoted(text)}")
        if row < 0:
            self.values = PyArray_Scalar(&number, self.dtype, NULL)
        elif self.dtype.itemsize == 8:
            (<int64_t*>cnp.PyArray_DATA(<cnp.ndarray>self.values))[row] = number.int64
        else:
            (<int32_t*>cnp.PyArray_DATA(<cnp.ndarray>self.values))[row] = number.int32
        return 0


cdef struct Dialect:
    uint8_t delimiter
    bint has_quotes
    bint takes_all_fields
    Span missing


cdef const uint8_t* closing_quote(Span rest, bint* has_doubled) noexcept:
    # Of a field whose opening quote was just before `rest`, or NULL.
    cdef const uint8_t* quote
    while True:
        quote = <const uint8_t*>memchr(rest.at, QUOTE, size_of(rest))
        if quote == NULL or quote + 1 == rest.end or quote[1] != QUOTE:
            return quote
        rest.at, has_doubled[0] = quote + 2, True


cdef int read_record(Span rest, list columns, Dialect* dialect, Py_ssize_t row) except -1:
    cdef Py_ssize_t field = 0, taken = 0, wanted = len(columns)
    cdef bint has_more = rest.at < rest.end, has_doubled, is_missing
    cdef Span text
    cdef uint8_t byte
    while has_more and (dialect.takes_all_fields or taken < wanted):
        while rest.at < rest.end and rest.at[0] in b"\r\n":  # as TensorFlow does
            rest.at += 1
        text.at, has_doubled = rest.at, False
        if dialect.has_quotes and rest.at < rest.end and rest.at[0] == QUOTE:
            text.at += 1
            text.end = closing_quote(Span(text.at, rest.end), &has_doubled)
            if text.end == NULL:
                raise InvalidArgumentError(f"field {field} has no closing quote")
            rest.at = text.end + 1
            if rest.at < rest.end and rest.at[0] != dialect.delimiter:
                raise InvalidArgumentError(f"field {field} goes on after its closing quote")
        else:
            while rest.at < rest.end and rest.at[0] != dialect.delimiter:
                byte = rest.at[0]
                if byte == 10 or byte == 13 or (byte == QUOTE and dialect.has_quotes):
                    raise InvalidArgumentError(
                        f"field {field} has a quote or a line break, and is not in quotes"
                    )
                rest.at += 1
            text.end = rest.at
        has_more = rest.at < rest.end
        rest.at += has_more
        if taken < wanted and (<Column>columns[taken]).field == field:
            if has_doubled:
                unescaped = bytes_of(text).replace(b'""', b'"')
                text = span_of(unescaped)
            is_missing = text.at == text.end or (
                size_of(text) == size_of(dialect.missing)
                and memcmp(text.at, dialect.missing.at, size_of(text)) == 0
            )
            (<Column>columns[taken]).take(text, is_missing, row)
            taken += 1
        field += 1
    if taken < wanted or (dialect.takes_all_fields and field > wanted):
        expected = (<Column>columns[wanted - 1]).field + 1
        raise InvalidArgumentError(f"expected {expected} fields, and found {field}")
    return 0


def parse_csv(records, defaults, uint8_t delimiter, bint has_quotes, missing, fields):
    """A value for each default. For a list of records, each is a 1-D array.

    `fields` are the ascending numbers of those to read, or None for all.
    """
    cdef Dialect dialect
    dialect.delimiter, dialect.has_quotes = delimiter, has_quotes
    dialect.takes_all_fields, dialect.missing = fields is None, span_of_text(missing)
    cdef list columns = []
    cdef Column column
    cdef Py_ssize_t row = -1, rows = len(records) if type(records) is list else -1
    for default in defaults:
        column = Column.__new__(Column)
        column.field = len(columns) if fields is None else fields[len(columns)]
        column.configure(default)
        if rows >= 0:
            column.values = np.empty(rows, column.dtype)
        columns.append(column)
    if not columns:
        raise InvalidArgumentError("record_defaults is empty")
    record = records
    try:
        if rows < 0:
            read_record(span_of_text(record), columns, &dialect, -1)
        for row in range(rows):
            record = (<list>records)[row]
            read_record(span_of_text(record), columns, &dialect, row)
    except InvalidArgumentError as error:
        place = "the record" if row < 0 else f"record {row} of the batch,"
        message = f"{error.message}, in {place} {quoted(span_of_text(record))}"
        raise InvalidArgumentError(message) from None
    return [(<Column>each).values for each in columns]
