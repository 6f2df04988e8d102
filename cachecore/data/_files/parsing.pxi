# Parsing Examples: scan them, make arrays of the sizes found, and decode the values into those.


cdef inline Py_ssize_t item_bytes(Kind kind) noexcept nogil:
    return sizeof(PyObject*) if kind == BYTES else 4 if kind == FLOAT else 8


cdef cnp.ndarray new_array(tuple shape, Kind kind):
    cdef cnp.npy_intp[32] sizes  # `checked_shape` leaves room for the batch and the sequence
    cdef int axis
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    cdef int dtype = (
        cnp.NPY_OBJECT if kind == BYTES else cnp.NPY_FLOAT32 if kind == FLOAT else cnp.NPY_INT64
    )
    return cnp.PyArray_EMPTY(len(shape), sizes, dtype, 0)


cdef void decode_all_numbers(Batch* batch) noexcept nogil:
    cdef Py_ssize_t row, column, index, size
    cdef Cell* cell
    cdef Wanted* wanted
    cdef char* padding
    for row in range(batch.rows):
        for column in range(batch.width):
            cell, wanted = &batch.cells[row * batch.width + column], &batch.columns[column]
            if wanted.kind != BYTES:
                decode_numbers(cell.values, wanted.kind, cell.target)
                if cell.count < cell.room:
                    size = item_bytes(wanted.kind)
                    padding = cell.target + cell.count * size
                    decode_numbers(wanted.default, wanted.kind, padding)
                    for index in range(1, cell.room - cell.count):
                        memcpy(padding + index * size, padding, size)


cdef int decode_all_bytes(Batch* batch) except -1:
    cdef Py_ssize_t row, column, index
    cdef Cell* cell
    for column in range(batch.width):
        if batch.columns[column].kind == BYTES:
            for row in range(batch.rows):
                cell = &batch.cells[row * batch.width + column]
                decode_bytes(cell.values, <PyObject**>cell.target)
                for index in range(cell.count, cell.room):
                    decode_bytes(batch.columns[column].default, <PyObject**>cell.target + index)
    return 0


@cython.final
@cython.internal
cdef class Parse:
    """One call of a parser. It owns the memory of its Batch, and all that points into."""

    cdef Batch batch
    cdef tuple records
    cdef list columns
    cdef bint is_single, is_large

    def __dealloc__(self):
        free(self.batch.records)
        free(self.batch.columns)
        free(self.batch.cells)
        free(self.batch.slots)

    cdef int prepare(self, tuple records, features) except -1:
        cdef Batch* batch = &self.batch
        cdef Column column
        cdef Py_ssize_t index, total = 0
        check_features(features)
        self.records, self.columns = records, []
        for name, feature in features.items():
            column = Column.__new__(Column)
            column.configure(name, feature)
            self.columns.append(column)
        if not self.columns:
            raise InvalidArgumentError("features must name at least one feature")

        batch.rows, batch.width = len(records), len(self.columns)
        batch.slot_mask = 3
        while batch.slot_mask < 2 * <size_t>batch.width:
            batch.slot_mask = 2 * batch.slot_mask + 1
        batch.records = <Span*>allocate(batch.rows, sizeof(Span))
        batch.columns = <Wanted*>allocate(batch.width, sizeof(Wanted))
        batch.cells = <Cell*>allocate(batch.rows, batch.width * sizeof(Cell))
        batch.slots = <Py_ssize_t*>allocate(batch.slot_mask + 1, sizeof(Py_ssize_t))
        for index in range(batch.width):
            batch.columns[index] = (<Column>self.columns[index]).wanted
        for index in range(batch.rows):
            batch.records[index] = span_of(records[index])
            total += size_of(batch.records[index])
        self.is_large = total >= MIN_BYTES_WITHOUT_GIL
        return 0

    cdef dict run(self, names):
        cdef Batch* batch = &self.batch
        cdef Fault fault
        cdef Py_ssize_t index
        if self.is_large:
            with nogil:
                fault = scan(batch)
        else:
            fault = scan(batch)
        if fault != SOUND:
            raise InvalidArgumentError(self.describe(fault, names))

        cdef list results = [self.make_room(index) for index in range(batch.width)]
        if self.is_large:
            with nogil:
                decode_all_numbers(batch)
        else:
            decode_all_numbers(batch)
        decode_all_bytes(batch)

        cdef dict parsed = {}
        for index in range(batch.width):
            result = results[index]
            if self.is_single and cnp.PyArray_NDIM(result) == 0:
                result = result[()]
            parsed[(<Column>self.columns[index]).name] = result
        return parsed

    cdef object make_room(self, Py_ssize_t index):
        # The result for one column, still empty, with its cells pointing into it.
        cdef Column column = self.columns[index]
        cdef Wanted* wanted = &column.wanted
        cdef Cell* cells = self.batch.cells + index
        cdef Py_ssize_t row, width = self.batch.width, room = wanted.size
        cdef cnp.ndarray array
        if wanted.layout == VARIABLE and not self.is_single:
            arrays = []
            for row in range(self.batch.rows):
                array = new_array((cells[row * width].count,), wanted.kind)
                cells[row * width].target = cnp.PyArray_BYTES(array)
                arrays.append(array)
            return arrays
        shape = column.shape
        if wanted.layout != FIXED:
            room = 0
            for row in range(self.batch.rows):
                room = max(room, cells[row * width].count)
            shape = (room // wanted.size,) + shape
        array = new_array(shape if self.is_single else (self.batch.rows,) + shape, wanted.kind)
        for row in range(self.batch.rows):
            cells[row * width].target = (
                cnp.PyArray_BYTES(array) + row * room * item_bytes(wanted.kind)
            )
            cells[row * width].room = room
        return array

    cdef str describe(self, Fault fault, names):
        cdef Column column = self.columns[self.batch.column]
        cdef Cell* cell = &self.batch.cells[self.batch.row * self.batch.width + self.batch.column]
        record = "the record" if self.is_single else f"record {self.batch.row} of the batch"
        if names is not None:
            record += f" ({names[self.batch.row]!r})"
        feature = f"the feature {column.name!r}"
        if fault == MALFORMED_RECORD:
            return f"{record} is not a serialized Example"
        if fault == MALFORMED_FEATURE:
            return f"{feature} is malformed in {record}"
        if fault == MISSING:
            return f"{feature} is missing from {record}, and has no default_value"
        if fault == WRONG_KIND:
            found, expected = DTYPES[<int>cell.kind], DTYPES[<int>column.wanted.kind]
            return f"{feature} holds {found} in {record}, but {expected} was asked for"
        multiple = "" if column.wanted.layout == FIXED else "a multiple of "
        return (
            f"{feature} has {cell.count} values in {record}, "
            f"but its shape {list(column.shape)} needs {multiple}{column.wanted.size}"
        )


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(count or 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef bytes as_record(record):
    if type(record) is bytes:
        return record
    if isinstance(record, (bytes, bytearray, memoryview)):
        return bytes(memoryview(record))
    raise wrong_type("a serialized Example", "bytes", record)


def parse(serialized, features, example_names, bint may_be_batch):
    """The features of one serialized Example or, where that is allowed, of a batch of them."""
    cdef Parse call = Parse.__new__(Parse)
    if type(serialized) is not bytes and hasattr(serialized, "__array__"):
        # Not through `asarray`, where NumPy's own bytes would lose the zeros at their end.
        if not isinstance(serialized, bytes):
            serialized = np.asarray(serialized).tolist()
    call.is_single = not isinstance(serialized, (list, tuple))
    if call.is_single:
        records = (as_record(serialized),)
    elif may_be_batch:
        records = tuple([as_record(record) for record in serialized])
    else:
        raise InvalidArgumentError("parse_single_example takes one record: use parse_example")
    names = None
    if example_names is not None:
        names = np.asarray(example_names, object).ravel().tolist() or None
        if names is not None and len(names) != len(records):
            raise InvalidArgumentError(f"{len(names)} example_names for {len(records)} records")
    call.prepare(records, features)
    return call.run(names)
