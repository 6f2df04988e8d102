# What a caller can still change after a call: the writable things among its arguments, and their
# memory. A stored result must have no part in either.


@cython.final
@cython.internal
cdef class Exposure:
    cdef dict values  # By id.
    cdef list starts, ends  # Of their memory, sorted. Each end is the highest so far.

    cdef bint reaches(self, object value) except -1:
        # Whether changing an argument could change this value, apart from its members.
        if id(value) in self.values:
            return True
        rules = rules_of(value)
        if not (is_array(value) or rules.copy is not None or rules.unshare is not None):
            return False
        if self.starts is None:
            self.map_memory()
        if not self.starts:
            return False
        if rules.borrows is not None and rules.borrows(value):
            return True
        for start, end in memory_of([value]):
            before = bisect.bisect_left(self.starts, end)
            if before > 0 and self.ends[before - 1] > start:
                return True
        return False

    cdef int map_memory(self) except -1:
        cdef list spans = sorted(memory_of(list(self.values.values())))
        self.starts = [start for start, _ in spans]
        self.ends = list(itertools.accumulate([end for _, end in spans], max))
        return 0


cdef Exposure exposure_of(list arguments, object instance):
    cdef Structure structure = structure_of(arguments, KEYED, instance)
    cdef Exposure exposure = Exposure.__new__(Exposure)
    exposure.values = {
        identity: value for identity, value in structure.values.items()
        if value is not arguments and is_mutable_by_content(value)
    }
    return exposure


cdef bint is_mutable_by_content(object value) except -1:
    # An object that is keyed by its identity stays the same argument whatever is done to it.
    rules = rules_of(value)
    if rules.is_immutable:
        return False
    if rules.key is not None or rules.registration != 0:
        return True
    base = container_base(value)
    return is_array(value) or not (base is None or base is tuple or base is frozenset)


cdef list memory_of(list values):
    # The start and the end of each buffer that these values have themselves, not through members.
    cdef Tally tally = new_tally({})
    cdef list spans = []
    cdef Py_buffer view
    cdef Py_ssize_t below, span
    for value in values:
        if is_array(value):
            array = numpy.asarray(value)
            span = np_span(array, &below)
            start = <size_t>(np_data(array) - below)
            spans.append((start, start + span))
        elif rules_of(value).buffers is not None:
            tally.add([value], SHARED_BY_ALL)
        elif PyObject_CheckBuffer(value) and rules_of(value).registration == 0:
            PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
            spans.append((<size_t>view.buf, <size_t>view.buf + view.len))
            PyBuffer_Release(&view)
    spans += [(~place, ~place + size) for place, size in tally.sizes.items() if place < 0]
    return [(first, end) for first, end in spans if end > first]
