# How much memory a value keeps alive, as far as that can be seen.

cdef enum:
    LINKS_OF_A_CHAIN = 8  # From here on a result keeps its Tally, which takes room, for the next.
    # The limits of an estimate. A value may refer to anything, itself included.
    DEEPEST_ESTIMATE = 10
    MOST_VISITS = 4096  # At each depth: the items of a container share what it may have.
    SEQUENCE_SAMPLES = 32  # Of a longer container, the other items are taken to be like these.
    FIELD_SAMPLES = 512

cdef tuple SHARED_BY_ALL = (type, types.ModuleType, types.BuiltinFunctionType, types.FrameType)
cdef object size_of_object = object.__sizeof__


cdef int64_t checked_weight(object weight, str source) except -1:
    if not isinstance(weight, numbers.Integral):
        raise wrong_type(f"what {source} returns", "an int", weight)
    if not 0 <= weight <= MAX_WEIGHT:
        raise InvalidArgumentError(f"{source} must return 0 to 2**48 bytes, not {weight}")
    return weight


@cython.final
@cython.internal
cdef class Tally:
    # Bytes by the id of an object, and by the inverted address of a buffer, which several objects
    # of different libraries may share.
    cdef dict sizes
    cdef dict counted_elsewhere
    cdef int64_t total
    cdef Py_ssize_t links  # As in Stored.
    cdef bint joins_chains

    cdef int count(self, object place, object size) except -1:
        cdef int64_t more
        if place not in self.counted_elsewhere:
            more = min(size, MAX_WEIGHT) - self.sizes.setdefault(place, 0)
            if more > 0:
                self.sizes[place] = min(size, MAX_WEIGHT)
                self.total = min(self.total + more, MAX_WEIGHT)
        return 0

    cdef int add(self, list level, tuple left_out) except -1:
        # Follows what the collector can see, short of code and globals, which live on anyway. It
        # goes level by level: where there is no GIL, each call to get_referents stops all threads.
        cdef list following, opaque
        while level:
            following, opaque = [], []
            for value in level:
                identity = id(value)
                if identity in self.sizes or identity in self.counted_elsewhere:
                    continue
                if is_atom(value):
                    self.count(identity, sys.getsizeof(value))
                elif not issubclass(type(value), left_out) and not self.join_chain(identity):
                    self.count(identity, self.look_inside(value, following, opaque))
            level = following + gc.get_referents(*opaque) if opaque else following
        return 0

    cdef bint join_chain(self, object identity) except -1:
        # Returns True if the value is an earlier result, whose tally we can go on from.
        cdef Stored sealed = seal_of(identity) if self.joins_chains else None
        cdef Tally earlier
        if sealed is None:
            return False
        self.links = max(self.links, sealed.links + 1)
        try:
            earlier = sealed.tallies.pop()
        except IndexError:
            return False
        ours = self.sizes
        self.sizes, self.total, self.joins_chains = earlier.sizes, earlier.total, False
        for place, size in ours.items():
            self.count(place, size)
        return True

    cdef object look_inside(self, object value, list contents, list opaque):
        # Returns the value's own size. It adds what the value refers to to `contents`, or the value
        # itself to `opaque` if only the collector can tell.
        kind, rules = plain_type(value), rules_of(value)
        if rules.weigh is not None:
            return checked_weight(rules.weigh(value), "weigh")
        if kind is dict:
            contents += value.keys()
            contents += value.values()
        elif kind is list or kind is tuple or kind is set or kind is frozenset:
            contents += value
        elif kind is types.FunctionType:
            contents += (value.__closure__, value.__defaults__)
        elif is_array(value):
            return self.look_inside_array(value, contents, opaque)
        elif rules.buffers is not None:
            for address, size in rules.buffers(value):
                self.count(~address, size)
            opaque.append(value)
            return size_of_object(value)
        else:
            declared = None if kind is memoryview else declared_bytes(value)
            if declared is not None:
                return max(declared + size_of_object(value), sys.getsizeof(value))
            opaque.append(value)
        return sys.getsizeof(value)

    cdef object look_inside_array(self, object array, list contents, list opaque):
        cdef Py_ssize_t below, span
        size, base = sys.getsizeof(array), array.base
        contents.append(base)
        if not np_is_array(array):
            return size
        if not np_is_plain_array(array):
            opaque.append(array)
        # A base that has no buffer, such as a capsule, says nothing about its memory.
        if np_owns_data(array) or not (PyObject_CheckBuffer(base) or rules_of(base).buffers):
            span = np_span(array, &below)
            self.count(~<object><size_t>(np_data(array) - below), span)
            size -= np_nbytes(array) if np_owns_data(array) else 0
        if array.dtype.kind == "T" and np_owns_data(array):  # Its text lies apart from its items.
            size += sum([len(text) for text in array.flat if isinstance(text, str)])
        elif array.dtype.hasobject and np_owns_data(array):
            contents += numpy.asarray(array).reshape(-1).tolist()
        return max(0, size)


cdef Tally new_tally(dict counted_elsewhere, bint joins_chains=False):
    cdef Tally tally = Tally.__new__(Tally)
    tally.sizes, tally.counted_elsewhere, tally.joins_chains = {}, counted_elsewhere, joins_chains
    return tally


cdef object declared_bytes(object value):
    try:
        return max(0, operator.index(value.nbytes)) if py_type_defines(value, "nbytes") else None
    except Exception:  # Elsewhere `nbytes` may mean something else.
        return None


def estimate_weight(value, tuple left_out not None):
    """About how many bytes one more value like this would take, found in bounded time.

    A view counts for what it shows, and not for all that it keeps alive. Instances of the classes
    in `left_out` count for nothing.
    """
    return estimate(value, left_out, 0, MOST_VISITS)


cdef double estimate(object value, tuple left_out, int depth, Py_ssize_t visits) noexcept:
    if is_atom(value):
        return len(value) if type(value) is str or type(value) is bytes else 0
    if depth > DEEPEST_ESTIMATE:
        return 0
    try:
        return estimate_inside(value, left_out, depth + 1, visits)
    except Exception:  # A value's own methods may do anything.
        return 0


cdef double estimate_inside(object value, tuple left_out, int depth, Py_ssize_t visits) except -1:
    cdef Py_ssize_t samples = SEQUENCE_SAMPLES
    cdef double own = 0, sampled = 0
    cdef Tally buffers
    kind = type(value)
    if kind is tuple or kind is list:
        items = value
    elif isinstance(value, dict):
        items, samples = value.values(), FIELD_SAMPLES
    elif numpy_in_use() and np_is_number(value):
        return 0
    elif numpy_in_use() and np_is_plain_array(value):
        if np_has_dense_dtype(value) or not value.dtype.hasobject:
            return np_nbytes(value)
        items = value.flat
    elif isinstance(value, (tuple, list, set, frozenset)) or kind is deque:
        items = value
    elif (declared := declared_bytes(value)) is not None and rules_of(value).weigh is None:
        return declared
    elif issubclass(kind, left_out) or issubclass(kind, SHARED_BY_ALL):
        return 0
    else:
        buffers, items, opaque, samples = new_tally({}), [], [], FIELD_SAMPLES
        own = buffers.look_inside(value, items, opaque)
        own += buffers.total
        # Where there is no GIL, asking the collector would stop all threads for each element.
        if opaque and PY_FREE_THREADED and compiled_base(kind) is object:
            items += attributes_of(value).values()
        elif opaque and gc.is_tracked(value):
            items += gc.get_referents(value)
    cdef Py_ssize_t count = len(items)
    samples = min(samples, visits, count)
    for item in items if samples == count else itertools.islice(items, samples):
        sampled += sizeof(PyObject*) + estimate(item, left_out, depth, visits // samples)
    return own + sampled * count / samples if samples else own
