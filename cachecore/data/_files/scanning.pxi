# The first pass over a batch of Examples: finding each wanted feature, and checking all of it.

cdef struct Cell:  # one feature of one record
    Span values  # its list message
    Kind kind
    Py_ssize_t count
    char* target  # where its values go in the result
    Py_ssize_t room  # how many values fit there, with the padding

cdef struct Batch:
    Py_ssize_t rows, width
    Span* records
    Wanted* columns
    Cell* cells  # row by row
    # The columns by name, with open addressing: each slot is a column's number plus one, or 0.
    Py_ssize_t* slots
    size_t slot_mask
    # Where the scan stopped:
    Py_ssize_t row, column

cdef enum Fault:
    SOUND
    MALFORMED_RECORD
    MALFORMED_FEATURE
    MISSING
    WRONG_KIND
    WRONG_COUNT


cdef Py_ssize_t* slot_for(Batch* batch, Span name) noexcept nogil:
    # The slot that has this name, or the empty one where it would go.
    cdef Py_ssize_t index, length = size_of(name)
    cdef size_t slot = 0
    cdef Span other
    for index in range(length):
        slot = slot * 31 + name.at[index]
    while batch.slots[slot & batch.slot_mask]:
        other = batch.columns[batch.slots[slot & batch.slot_mask] - 1].name
        if size_of(other) == length and memcmp(other.at, name.at, length) == 0:
            break
        slot += 1
    return &batch.slots[slot & batch.slot_mask]


cdef bint scan_entry(Batch* batch, Span entry, Cell* row) noexcept nogil:
    # Protocol buffers merge a message that comes twice. No writer sends an entry's Feature or a
    # Feature's list that way, and TensorFlow doesn't merge them, so they count as malformed.
    cdef Span name = Span(entry.at, entry.at), feature = Span(NULL, NULL)
    cdef Field field
    while entry.at < entry.end:
        if not read_field(&entry, &field) or (field.number <= 2 and field.wire_type != DELIMITED):
            return False
        if field.number == 1:
            name = field.value
        elif field.number == 2:
            if feature.at != NULL:
                return False
            feature = field.value
    cdef Py_ssize_t column = slot_for(batch, name)[0] - 1
    cdef bint has_list = False
    # As in TensorFlow's parse_example, only here does an entry with no list replace an earlier one.
    if column >= 0 and batch.columns[column].layout == VARIABLE:
        row[column].kind = NO_KIND
    while column >= 0 and feature.at != feature.end:
        if not read_field(&feature, &field):
            return False
        if field.number <= <uint64_t>INT64:
            if has_list or field.wire_type != DELIMITED:
                return False
            has_list = True
            row[column].kind = <Kind>field.number
            row[column].values = field.value
    return True


cdef bint scan_record(Batch* batch, Span record, Cell* row) noexcept nogil:
    # Of entries with the same name the last counts, so Examples can be joined end to end.
    cdef Field features, entry
    while record.at < record.end:
        if not read_field(&record, &features):
            return False
        if features.number != 1:
            continue
        if features.wire_type != DELIMITED:
            return False
        while features.value.at < features.value.end:
            if not read_field(&features.value, &entry):
                return False
            if entry.number != 1:
                continue
            if entry.wire_type != DELIMITED or not scan_entry(batch, entry.value, row):
                return False
    return True


@cython.cdivision(True)
cdef Fault check_cell(Cell* cell, Wanted* wanted) noexcept nogil:
    if cell.kind == NO_KIND:
        if wanted.layout != FIXED:
            cell.values = Span(wanted.name.at, wanted.name.at)  # any empty span
        elif wanted.default.at == NULL:
            return MISSING
        else:
            cell.values, cell.count = wanted.default, wanted.size
        return SOUND
    if cell.kind != wanted.kind:
        return WRONG_KIND
    cell.count = count_values(cell.values, cell.kind)
    if cell.count < 0:
        return MALFORMED_FEATURE
    if wanted.layout == FIXED:
        return SOUND if cell.count == wanted.size else WRONG_COUNT
    return SOUND if cell.count % wanted.size == 0 else WRONG_COUNT


cdef Fault scan(Batch* batch) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef Cell* cells
    cdef Fault fault
    for column in range(batch.width):
        slot_for(batch, batch.columns[column].name)[0] = column + 1
    for row in range(batch.rows):
        batch.row = row
        cells = batch.cells + row * batch.width
        if not scan_record(batch, batch.records[row], cells):
            return MALFORMED_RECORD
        for column in range(batch.width):
            fault = check_cell(&cells[column], &batch.columns[column])
            if fault != SOUND:
                batch.column = column
                return fault
    return SOUND
