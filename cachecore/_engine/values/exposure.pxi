# What a caller can still change after a call: the writable things among its arguments, and their
# memory. A stored result must have no part in either.

cdef enum:
    BORROWING_DEPTH = 6
    BORROWING_WIDTH = 10_000


@cython.final
@cython.internal
cdef class Exposure:
    cdef dict values  # By id.
    cdef dict found   # By id, all that is in the arguments.
    cdef list starts, ends  # Of their memory, sorted. Each end is the highest so far.

    cdef bint reaches(self, object value) except -1:
        # Whether changing an argument could change this value, apart from its members.
        if id(value) in self.values:
            return True
        if not can_be_copied(value):
            return False
        if self.starts is None:
            self.map_memory()
        if not self.starts:
            return False
        rules = rules_of(value)
        if rules.borrows is not None and rules.borrows(value):
            return True
        for start, end in memory_of([value]):
            before = bisect.bisect_left(self.starts, end)
            if before > 0 and self.ends[before - 1] > start:
                return True
        return False

    cdef list borrowed_by(self, list objects):
        # The parts of the arguments that these objects, which we can't copy, have kept: a model its
        # configuration, say. It looks no further than such a reference is usually found.
        cdef list borrowed = [], level = objects, opaque
        cdef set seen = {id(value) for value in objects}
        for _ in range(BORROWING_DEPTH):
            members, opaque = [], []
            for value in level:
                if type(value) is types.FunctionType:
                    members += (value.__closure__, value.__defaults__)
                else:
                    opaque.append(value)
            members += gc.get_referents(*opaque)
            level = []
            for value in members[:BORROWING_WIDTH]:
                if is_atom(value) or id(value) in seen or issubclass(type(value), SHARED_BY_ALL):
                    continue
                seen.add(id(value))
                if self.reaches(value):
                    borrowed.append(value)
                elif id(value) not in self.found or container_base(value) is not None:
                    level.append(value)
            if not level:
                break
        return borrowed

    cdef int map_memory(self) except -1:
        cdef list spans = sorted(memory_of(list(self.values.values())))
        self.starts = [start for start, _ in spans]
        self.ends = list(itertools.accumulate([end for _, end in spans], max))
        return 0


cdef Exposure exposure_of(list arguments, object instance):
    cdef Structure structure = new_structure(instance).start(arguments, KEYED)
    cdef Exposure exposure = Exposure.__new__(Exposure)
    exposure.found = structure.values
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
    base = container_base(value)
    if base is None and (rules.key is not None or rules.registration != 0):
        return is_keyed_by_content(rules)
    if base is tuple or base is frozenset:
        return rules.registration != 0 or is_writable(value, False)
    return is_array(value) or base is not None and plain_type(value) is type(value)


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
